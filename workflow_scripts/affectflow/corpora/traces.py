"""Time-continuous ratings, averaged over segments or interpolated at windows."""

import numpy as np

# Ratings that cancel, such as 0.1 + 0.2 - 0.3, must come to exactly zero.
DECIMALS = 9
# An interval between samples that exceeds both (in median steps, in seconds) is unrated.
GAP_STEPS, GAP_SECONDS = 5, 2


def average_trace(times: np.ndarray, ratings: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Return each rater's mean over each closed interval of `edges`, or NaN.

    `times` increase, and `ratings` has shape `(len(times), n_raters)`.
    """
    edges = edges.round(DECIMALS)
    first = np.searchsorted(times, edges[:, 0], side="left")
    last = np.searchsorted(times, edges[:, 1], side="right")
    inside = [ratings[begin:end] for begin, end in zip(first, last, strict=True)]
    with np.errstate(invalid="ignore"):
        means = [np.nansum(part, axis=0) / np.isfinite(part).sum(axis=0) for part in inside]
    return np.round(means, DECIMALS)


def interpolate_trace(
    times: np.ndarray, ratings: np.ndarray, query_times: np.ndarray
) -> np.ndarray:
    """Return each rater's linearly interpolated rating at `query_times`, or NaN in a gap."""
    times, query_times = times.round(6), query_times.round(6)
    before = np.searchsorted(times, query_times, side="right") - 1
    after = np.searchsorted(times, query_times, side="left")
    is_inside = (before >= 0) & (after < len(times))
    before, after = before.clip(0), after.clip(before, len(times) - 1)
    gap = times[after] - times[before]
    median_step = np.median(np.diff(times)) if len(times) > 1 else 0
    weight = np.divide(query_times - times[before], gap, out=np.zeros(len(gap)), where=gap > 0)
    values = ratings[before] + weight[:, None] * (ratings[after] - ratings[before])
    is_rated = is_inside & (gap <= max(GAP_STEPS * median_step, GAP_SECONDS))
    return np.where(is_rated[:, None], values, np.nan).round(DECIMALS)
