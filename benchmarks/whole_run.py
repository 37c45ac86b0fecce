"""Time whole runs with the default settings, beside another checkout of affectflow.

`demo` is the demo, `shemo` is `init` and `run` on 300 clips of ShEMO, and `nemo` is the same on
all of nEMO. `scheduler` gives Snakemake's own share of a run of 1,000 jobs, and has no baseline.
Run the demo once in each checkout beforehand, so that neither is timed while it compiles.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import psutil
import yaml

from affectflow import WORKFLOW_DIRECTORY
from timing import Timing, build_parser, load_clips, measure_time, print_speedup

CLIP_COUNTS = {"shemo": 300, "nemo": None}


def start_affectflow(checkout: Path, directory: Path, *argv: str) -> subprocess.Popen:
    code = "import sys; from affectflow.cli import main; sys.exit(main())"
    environment = os.environ | {"PYTHONPATH": str(checkout.absolute() / "workflow_scripts")}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    command = [sys.executable, "-P", "-c", code, *argv]
    return subprocess.Popen(command, cwd=directory, env=environment, stdout=subprocess.DEVNULL)


def run_affectflow(checkout: Path, directory: Path, *argv: str) -> None:
    if status := start_affectflow(checkout, directory, *argv).wait():
        raise RuntimeError(f"`affectflow {' '.join(argv)}` exited with status {status}")


def write_manifest(data: Path, corpus: str, directory: Path) -> None:
    """Copy evenly spaced clips into `directory`, where `init` finds no other file of `corpus`."""
    clips = load_clips(data, corpus)[["file", "speaker", "label"]]
    rows = np.linspace(0, len(clips) - 1, CLIP_COUNTS[corpus] or len(clips)).round()
    paths = [Path(file) for file in clips["file"].iloc[rows]]
    for path in paths:
        shutil.copy(path, directory)
    clips = clips.iloc[rows].assign(file=[path.name for path in paths])
    clips.to_csv(directory / "clips.csv", index=False)


def time_run(part: str, checkout: Path, data: Path, directory: Path) -> Timing:
    directory.mkdir(parents=True)
    if part != "demo":
        write_manifest(data, part, directory)
    with measure_time() as seconds:
        if part != "demo":
            run_affectflow(checkout, directory, "init", "clips.csv")
        run_affectflow(checkout, directory, "run")
    return seconds


def time_scheduler(data: Path, directory: Path) -> None:
    """Run five `ssl` experiments of 200 jobs each, on the default view of ShEMO's 300 clips."""
    directory.mkdir(parents=True)
    write_manifest(data, "shemo", directory)
    settings = {"corpus": "c", "protocol": "ssl", "seeds": 1000}
    experiments = {f"e{count}": settings | {"labels_per_class": count} for count in range(2, 7)}
    corpus = {"format": "manifest", "path": "clips.csv"}
    config = {"corpora": {"c": corpus}, "experiments": experiments}
    (directory / "affectflow.yaml").write_text(yaml.safe_dump(config))
    with measure_time() as seconds:
        process = start_affectflow(WORKFLOW_DIRECTORY, directory, "run", "--until=seed")
        # A process that has exited keeps its own CPU time until it is reaped.
        os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
        own_seconds = sum(psutil.Process(process.pid).cpu_times()[:2])
        assert process.wait() == 0
    share = own_seconds / seconds.cpu
    print(f"scheduler: {own_seconds:.1f} of {seconds.cpu:.0f} CPU s, {share:.1%}", flush=True)


if __name__ == "__main__":
    parser = build_parser(__doc__)
    parser.add_argument("parts", nargs="+", choices=["demo", *CLIP_COUNTS, "scheduler"])
    parser.add_argument("--baseline", type=Path, help="a checkout of another commit")
    parser.add_argument("--output", type=Path, help="a new directory that keeps the results")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        output = options.output or Path(temporary)
        for part in options.parts:
            if part == "scheduler":
                time_scheduler(options.data, output / part)
                continue
            timing = time_run(part, WORKFLOW_DIRECTORY, options.data, output / part)
            print(f"{part}: {timing.cpu:.1f} CPU s, {timing.wall:.0f} s", flush=True)
            if options.baseline:
                baseline = time_run(part, options.baseline, options.data, output / f"{part}-old")
                print_speedup(part, baseline, timing)
