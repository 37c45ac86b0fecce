"""Estimation of the raters' reaction lag and of a trace's smoothing.

As in AVEC's baselines, ratings are shifted earlier for training, and predictions are shifted back.
"""

import numpy as np

from affectflow.learn._ridge import CrossValidatedRidge
from affectflow.learn.continuous.layers import TraceFilter, WindowIndex

MAX_LAG_SECONDS = 8.0
SMOOTHING_SECONDS = (0, 0.2, 0.4, 0.8, 1.2, 1.6, 2.4, 3.2, 4.0)  # Candidate half-widths.
PENALTY_PER_ROW, MAX_WINDOWS = 1e-3, 10_000  # Of the ridge regression that scores a lag.


def find_lagged_rows(window_index: WindowIndex, lag: int) -> np.ndarray:
    """Return the row of the window `lag` steps after each window, or -1."""
    keys = window_index.compute_sort_keys()
    order = np.argsort(keys, kind="stable")
    rows = order[np.searchsorted(keys[order], keys + lag).clip(max=len(keys) - 1)]
    return np.where(keys[rows] == keys + lag, rows, -1)


def estimate_lag(
    X: np.ndarray, ratings: np.ndarray, window_index: WindowIndex, fold_ids: np.ndarray
) -> int:
    """Return the lag, in steps, at which out-of-fold ridge predictions best match `ratings`.

    `X` has a total variance of about 1. A lag must leave more than half of the ratings a window.
    """
    centred = np.append(ratings - np.nanmean(ratings), np.nan)
    lags = range(round(MAX_LAG_SECONDS / window_index.step) + 1)
    targets = np.column_stack([centred[find_lagged_rows(window_index, lag)] for lag in lags])
    mask = ~np.isnan(targets)
    rows = np.random.default_rng(0).permutation(np.flatnonzero(mask.any(axis=1)))[:MAX_WINDOWS]
    targets, mask = np.nan_to_num(targets[rows]), mask[rows]
    ridge = CrossValidatedRidge(X[rows], np.ones(len(targets)), fold_ids[rows])
    predicted = mask * ridge.predict_out_of_fold(targets, 1 + PENALTY_PER_ROW * len(targets))
    norms = np.linalg.norm(predicted, axis=0) * np.linalg.norm(targets, axis=0)
    cosines = (predicted * targets).sum(axis=0) / np.maximum(norms, 1e-300)
    return int(np.where(mask.sum(axis=0) > mask[:, 0].sum() / 2, cosines, -np.inf).argmax())


def fit_trace_filter(
    predicted: np.ndarray, ratings: np.ndarray, window_index: WindowIndex, lag: int
) -> TraceFilter:
    """Return the filter with `lag` steps under which `predicted` correlates best with `ratings`."""
    rated_mask, step = ~np.isnan(ratings), window_index.step
    centred = ratings[rated_mask] - ratings[rated_mask].mean()

    def score_filter(trace_filter: TraceFilter) -> float:
        trace = trace_filter.apply(predicted, window_index)[rated_mask]
        return float(trace @ centred / max(trace.std(), 1e-300))

    widths = sorted({round(seconds / step) for seconds in SMOOTHING_SECONDS})
    candidates = (np.round(step * np.array([lag, width]), 6).tolist() for width in widths)
    return max((TraceFilter(*seconds) for seconds in candidates), key=score_filter)
