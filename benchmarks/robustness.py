"""Score the model of `init`'s config in real rooms and noises, and on unfamiliar sounds.

Every third speaker of a corpus is withheld from the workflow, and `affectflow predict` labels their
clips. A clip without a label counts as wrong. Only the command line is used, so `--checkout` can be
any version of affectflow.
"""

import io
import os
import subprocess
import sys
from argparse import Namespace
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile
import yaml
from sklearn.metrics import recall_score

from affectflow.media.audio import SAMPLE_RATE, read_audio
from degradations import CORPORA, Degrader, split_clips
from timing import build_parser

OTHER_CORPUS_CLIP_COUNT, NOISE_STRIDE = 30, 3


def run_command(checkout: Path, directory: Path, *arguments: str) -> str:
    """Run the `affectflow` command of `checkout` in `directory`, and return its standard output."""
    command = [Path(sys.executable).with_name("affectflow"), *arguments]
    environment = os.environ | {"PYTHONPATH": str(checkout.absolute() / "workflow_scripts")}
    return subprocess.check_output(command, cwd=directory, env=environment, text=True)


def write_config(clips: pd.DataFrame, directory: Path, robust: bool) -> None:
    clips[["file", "speaker", "label"]].to_csv(directory / "clips.csv", index=False)
    views = {"audio": {"extractor": "compare"}, "speech": {"extractor": "encoder"}}
    config = {
        "corpora": {"training": {"format": "manifest", "path": "clips.csv", "views": views}},
        "experiments": {"model": {"corpus": "training", "protocol": "train", "robust": robust}},
    }
    (directory / "affectflow.yaml").write_text(yaml.safe_dump(config))


def write_test_files(clips: pd.DataFrame, degrader: Degrader, directory: Path) -> pd.DataFrame:
    """Write each clip with a room and with a noise. Return `condition`, `file` and `expected`."""
    rows = []
    for index, (file, label) in enumerate(clips[["file", "label"]].itertuples(index=False)):
        clip = read_audio(file)
        rows.append(("clean", file, label))
        for condition, waveform in {
            "room": degrader.add_room(clip, np.random.default_rng([index, 1])),
            "noise": degrader.add_noise(clip, np.random.default_rng([index, 2])),
        }.items():
            path = directory / f"{condition}-{index}.wav"
            soundfile.write(path, waveform, SAMPLE_RATE, "FLOAT")
            rows.append((condition, str(path), label))
    return pd.DataFrame(rows, columns=["condition", "file", "expected"])


def list_unfamiliar_files(corpus: str, arguments: Namespace) -> pd.DataFrame:
    """Return `condition` and `file` for clips of the other corpora, and for noises alone."""
    count = min(OTHER_CORPUS_CLIP_COUNT, arguments.clips)
    others = [split_clips(arguments.data, name, count)[1] for name in CORPORA if name != corpus]
    noises = sorted((arguments.data.absolute() / "noises").glob("*.wav"))[::NOISE_STRIDE]
    rows = [("other corpora", file) for file in pd.concat(others)["file"]]
    rows += [("noises alone", str(file)) for file in noises]
    return pd.DataFrame(rows, columns=["condition", "file"])


def summarise_condition(table: pd.DataFrame) -> pd.Series:
    scores = {"unfamiliar": table["unfamiliar"].eq(True).mean()}
    scores["refused"] = table["label"].isna().mean()
    if table["expected"].notna().all():
        y_true, y_pred = table["expected"], table["label"].fillna("")
        scores["UAR"] = recall_score(y_true, y_pred, labels=y_true.unique(), average="macro")
    return 100 * pd.Series(scores)


def score_corpus(corpus: str, degrader: Degrader, arguments: Namespace) -> pd.DataFrame:
    (directory := arguments.directory.absolute() / corpus).mkdir(parents=True, exist_ok=True)
    train, test = split_clips(arguments.data, corpus, arguments.clips)
    write_config(train, directory, robust=not arguments.plain)
    run_command(arguments.checkout, directory, "run", "--configfile=affectflow.yaml", "--cores=1")
    files = write_test_files(test, degrader, directory)
    files = pd.concat([files, list_unfamiliar_files(corpus, arguments)])
    model = "results/experiments/model/model"
    text = run_command(arguments.checkout, directory, "predict", model, *files["file"])
    predictions = pd.read_csv(io.StringIO(text)).reindex(columns=["file", "label", "unfamiliar"])
    table = files.merge(predictions.drop_duplicates("file"), "left", on="file")
    groups = table.groupby("condition", sort=False)
    return pd.DataFrame({name: summarise_condition(rows) for name, rows in groups})


def main() -> None:
    parser = build_parser(__doc__)
    parser.add_argument("--corpora", nargs="+", choices=CORPORA, default=CORPORA)
    parser.add_argument("--checkout", type=Path, default=Path(__file__).parents[1])
    parser.add_argument("--directory", type=Path, default=Path("results/robustness"))
    parser.add_argument("--clips", type=int, default=150, help="test clips; twice as many train")
    parser.add_argument("--plain", action="store_true", help="train with `robust: false`")
    arguments = parser.parse_args()
    degrader = Degrader(arguments.data)
    scores = {name: score_corpus(name, degrader, arguments).stack() for name in arguments.corpora}
    table = pd.DataFrame(scores).dropna()
    print(table.assign(mean=table.mean(axis=1)).round(1).to_string())


if __name__ == "__main__":
    main()
