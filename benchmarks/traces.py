"""Check that `protocol: train` recovers the raters' lag.

The speech and the ratings are EmoTale's, but the timing is SIMULATED: each speaker's clips are
concatenated, and each clip's ratings are delayed by `--lag` seconds.
"""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile
import yaml

from affectflow.media.audio import SAMPLE_RATE
from affectflow.storage import read_table
from timing import build_parser, load_clips

PAUSE_SECONDS, RATING_STEP = 0.3, 0.1
TARGETS = ["arousal", "valence"]


def write_trace_corpus(data, directory, lag):
    ratings = pd.read_csv(data / "emotale/ratings.csv").set_index("segment")
    recordings, traces = [], []
    for speaker, speaker_clips in load_clips(data, "emotale").groupby("speaker"):
        files, name = (
            np.random.default_rng(speaker).permutation(speaker_clips["file"]),
            f"{speaker}.wav",
        )
        clips = [
            np.pad(soundfile.read(file)[0], round(PAUSE_SECONDS / 2 * SAMPLE_RATE))
            for file in files
        ]
        soundfile.write(directory / name, np.concatenate(clips), SAMPLE_RATE)
        ends = np.cumsum([len(clip) / SAMPLE_RATE for clip in clips])
        times = np.arange(0, ends[-1], RATING_STEP).round(3)
        segments = [Path(file).stem for file in files[np.searchsorted(ends, times - lag)]]
        trace = pd.DataFrame({"file": name, "time": times}, segments).join(
            ratings[["rater", *TARGETS]]
        )
        traces.append(trace.sort_values(["rater", "time"]))
        recordings.append({"file": name, "speaker": speaker})
    pd.DataFrame(recordings).to_csv(directory / "manifest.csv", index=False)
    pd.concat(traces).to_csv(directory / "traces.csv", index=False)


def main():
    parser = build_parser(__doc__)
    parser.add_argument(
        "directory", type=Path, help="working directory, which also gets the report"
    )
    parser.add_argument("--lag", type=float, default=2.4, help="in seconds")
    parser.add_argument("--views", nargs="+", default=["compare", "encoder"])
    options = parser.parse_args()
    (directory := options.directory / "corpus").mkdir(parents=True, exist_ok=True)
    write_trace_corpus(options.data, directory, options.lag)
    corpus = {
        "format": "manifest",
        "path": "corpus/manifest.csv",
        "annotations": "corpus/traces.csv",
        "segmentation": "windows",
        "windows": {"length": 2, "step": 0.4},
        "views": {name: {"extractor": name} for name in options.views},
    }
    experiments = {n: {"corpus": "joined", "protocol": "train", "target": n} for n in TARGETS}
    config = {"corpora": {"joined": corpus}, "experiments": experiments}
    (options.directory / "my.yaml").write_text(yaml.safe_dump(config))
    command = [Path(sys.executable).with_name("affectflow"), "run", "--configfile=my.yaml"]
    subprocess.run([*command, "--cores=1"], cwd=options.directory, check=True)
    for name in TARGETS:
        directory = options.directory / "results/experiments" / name
        scores = read_table(directory / "scores.parquet").set_index("method")
        print(name, scores[["ccc", "ccc_by_recording", "coverage", "lag", "smoothing"]], sep="\n")


if __name__ == "__main__":
    main()
