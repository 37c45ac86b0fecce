"""Measure the wall time of `--help`, of planning, and of a run whose outputs are up to date."""

import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd
import yaml

from timing import build_parser, measure_time

AFFECTFLOW = Path(sys.executable).with_name("affectflow")


def time_command(label: str, directory: Path, *flags: str) -> None:
    with measure_time() as seconds:
        subprocess.run([AFFECTFLOW, *flags], cwd=directory, check=True, capture_output=True)
    print(f"{label}: {seconds.wall:.2f} s, {seconds.cpu:.2f} CPU s", flush=True)


def write_config(directory: Path, corpus: dict) -> None:
    experiment = {"corpus": "c", "protocol": "ssl", "seeds": 2}
    config = {"corpora": {"c": corpus}, "experiments": {"e": experiment}}
    (directory / "my.yaml").write_text(yaml.safe_dump(config))


def time_planning(clip_count: int) -> None:
    """Time a dry run on `clip_count` sparse files of a 3 s clip's size, which it reads once."""
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        rows = [(f"{n % 200}/{n}.wav", n % 200, n // 200 % 6) for n in range(clip_count)]
        for file, *_ in rows:
            (directory / file).parent.mkdir(exist_ok=True)
            with (directory / file).open("wb") as clip:
                clip.truncate(96_000)
        table = pd.DataFrame(rows, columns=["file", "speaker", "label"])
        table.to_csv(directory / "list.csv", index=False)
        write_config(directory, {"format": "manifest", "path": "list.csv"})
        for run in ("first", "again"):
            time_command(
                f"DAG of {clip_count:,} clips, {run}",
                directory,
                "run",
                "-n",
                "--configfile=my.yaml",
            )


def time_noop_run(data: Path) -> None:
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        write_config(directory, {"format": "cremad", "path": str(data / "crema-d")})
        time_command(
            "CREMA-D from the wavs to the report", directory, "run", "--configfile=my.yaml"
        )
        time_command("CREMA-D, nothing to do", directory, "run", "--configfile=my.yaml")


if __name__ == "__main__":
    parser = build_parser(__doc__)
    parser.add_argument("--no-corpus", action="store_true", help="skip the run on CREMA-D")
    options = parser.parse_args()
    time_command("--help", Path(), "--help")
    time_planning(10_000)
    time_planning(100_000)
    if not options.no_corpus:
        time_noop_run(options.data.resolve())
