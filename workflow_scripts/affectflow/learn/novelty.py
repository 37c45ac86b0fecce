"""Fitting of the out-of-distribution detector and its thresholds.

The constants were set on the training speakers of docs/robustness.md.
"""

import numpy as np

from affectflow.learn._linalg import fit_within_speaker_pca
from affectflow.learn._preprocessing import ViewScaler
from affectflow.learn.layers import NON_SPEECH_THRESHOLD, NoveltyDetector, NoveltyThresholds

MAX_RANK, MAX_ROWS = 32, 10_000  # Of the PCA.
SHRINK_QUANTILE, FLAG_QUANTILE = 0.75, 0.99  # Of the out-of-fold distances.
MAX_REJECTION_RATE = 0.003  # The fraction of labelled rows that may be rejected as non-speech.
REJECTION_MARGIN = 1.25  # The factor on the distance that meets that rate.


def fit_novelty_detector(
    features: np.ndarray, view_sizes: list[int], view_mask: list[bool], speakers: np.ndarray
) -> NoveltyDetector:
    """Fit a within-speaker PCA to the views in `view_mask`, which are those of the audio."""
    scaler, column_mask = ViewScaler.fit(features, view_sizes), np.repeat(view_mask, view_sizes)
    rows = np.random.default_rng(0).permutation(len(features))[:MAX_ROWS]
    points = scaler.transform(features[rows]) * column_mask
    rank = min(MAX_RANK, column_mask.sum() // 2)
    _, directions = fit_within_speaker_pca(points, speakers[rows], rank)
    return NoveltyDetector(*scaler.standardiser, column_mask / scaler.divisors, directions)


def fit_novelty_thresholds(
    distances: np.ndarray, speech: np.ndarray, labelled_mask: np.ndarray
) -> NoveltyThresholds:
    """Fit thresholds to out-of-fold `distances` and the VAD probabilities `speech`.

    `reject` uses only labelled rows, since others may be noise. It is their median distance, raised
    until nearly all labelled non-speech, such as laughter, is accepted.
    """
    shrink, flag = np.quantile(distances, [SHRINK_QUANTILE, FLAG_QUANTILE])
    non_speech = np.sort(distances[labelled_mask & (speech < NON_SPEECH_THRESHOLD)])[::-1]
    accepted = non_speech[int(MAX_REJECTION_RATE * labelled_mask.sum()) :]
    reject = max([np.median(distances[labelled_mask]), *(REJECTION_MARGIN * accepted[:1])])
    return NoveltyThresholds(float(shrink), float(flag), float(reject))
