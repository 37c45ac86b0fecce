"""Measure the UAR that each share of degraded copies gives in real rooms and noises.

It cross-validates `auto` on the training speakers of robustness.py. Every test clip is scored as
it is, and once more in a room or in a noise. Features are cached in `--directory`.
"""

from argparse import Namespace
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import balanced_accuracy_score

from affectflow.config.views import CompareView, EncoderView
from affectflow.core.groups import assign_group_folds
from affectflow.core.types import Cut
from affectflow.features.extract import preprocess_waveform
from affectflow.features.registry import load_extractor, load_fetcher
from affectflow.learn.auto import AutoClassifier
from affectflow.media.audio import read_audio
from affectflow.media.cuts import compute_sample_digest
from affectflow.media.loudness import measure_level
from degradations import CORPORA, Degrader, split_clips
from timing import build_parser

SAMPLING_INTERVALS = {"none": 0, "1/8": 8, "1/4": 4, "1/2": 2, "all": 1}
TEST_CLIP_COUNT, FOLD_COUNT, REPEAT_COUNT = 150, 3, 4


def extract_features(clips: list[np.ndarray], arguments: Namespace) -> dict[str, np.ndarray]:
    """Return the matrices `clean`, `copies` and `real`, and the `view_sizes` of their columns."""
    degrader, encoder = Degrader(arguments.data), EncoderView()
    weights = load_fetcher(encoder).fetch_weights(encoder)
    extractors = load_extractor(CompareView()), load_extractor(encoder, weights)
    real_clips = [
        (degrader.add_noise if n % 2 else degrader.add_room)(clip, np.random.default_rng([n, 0]))
        for n, clip in enumerate(clips)
    ]
    inputs = {"clean": clips, "copies": clips, "real": real_clips}
    features = {}
    for name, waveforms in inputs.items():
        condition = "degraded" if name == "copies" else "levelled"
        prepared = [preprocess_waveform(build_cut(clip), clip, condition) for clip in waveforms]
        views = [[row.values for row in extractor.describe(prepared)] for extractor in extractors]
        features[name] = np.hstack(views, dtype=np.float32)
    return features | {"view_sizes": np.array([len(view[0]) for view in views])}


def build_cut(clip: np.ndarray) -> Cut:
    return Cut("", "", "", "", 0, 0, True, compute_sample_digest(clip), level=measure_level(clip))


def score_corpus(corpus: str, arguments: Namespace) -> pd.Series:
    """Return the mean UAR in per cent, by test condition and share of copies."""
    table = split_clips(arguments.data, corpus, TEST_CLIP_COUNT)[0]
    clips = list(map(read_audio, table["file"]))
    if not (path := arguments.directory / f"{corpus}.npz").exists():
        np.savez(path, **extract_features(clips, arguments))
    features, digests = dict(np.load(path)), [int(compute_sample_digest(c), 16) for c in clips]
    y, speakers = pd.factorize(table["label"], sort=True)[0], table["speaker"].to_numpy(str)
    rows = []
    for (share, interval), repeat in product(SAMPLING_INTERVALS.items(), range(REPEAT_COUNT)):
        # Each repeat has other folds, and copies of other clips.
        fold_ids = assign_group_folds(speakers, FOLD_COUNT, np.random.default_rng(repeat))
        has_copy = [interval and (digest - repeat) % interval == 0 for digest in digests]
        copies = np.where(np.array(has_copy)[:, None], features["copies"], np.nan)
        clean, real = np.zeros((2, len(y)), int)
        for test in (fold_ids == fold for fold in range(FOLD_COUNT)):
            model = AutoClassifier(features["view_sizes"])
            model.fit(features["clean"][~test], y[~test], speakers[~test], copies[~test])
            clean[test], real[test] = (model.predict(features[k][test]) for k in ("clean", "real"))
        pairs = {"clean": (y, clean), "room": (y[::2], real[::2]), "noise": (y[1::2], real[1::2])}
        rows += [(name, share, 100 * balanced_accuracy_score(*pairs[name])) for name in pairs]
    scores = pd.DataFrame(rows, columns=["condition", "share", "UAR"])
    return scores.groupby(["condition", "share"], sort=False)["UAR"].mean()


def main() -> None:
    parser = build_parser(__doc__)
    parser.add_argument("--corpora", nargs="+", choices=CORPORA, default=CORPORA)
    parser.add_argument("--directory", type=Path, default=Path("results/augmentation"))
    arguments = parser.parse_args()
    arguments.directory.mkdir(parents=True, exist_ok=True)
    table = pd.DataFrame({name: score_corpus(name, arguments) for name in arguments.corpora})
    table = table.loc[["clean", "room", "noise"]]
    print(table.assign(mean=table.mean(axis=1)).round(1).to_string())


if __name__ == "__main__":
    main()
