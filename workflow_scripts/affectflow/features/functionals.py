"""Functionals: statistics over `(n_frames, n_descriptors)` arrays. NaN marks a missing value."""

from functools import cache

import numpy as np

from affectflow.features.base import Features, Frames

FIVE_FUNCTIONALS = ("min", "max", "range", "mean", "var")
EIGHT_FUNCTIONALS = ("mean", "std", "q25", "q75", "iqr", "poly1", "poly2", "poly3")


@cache
def build_feature_names(names: tuple[str, ...], functionals: tuple[str, ...]) -> tuple[str, ...]:
    """Return `<descriptor>__<functional>` for each of the descriptor `names` in turn."""
    return tuple(f"{name}__{functional}" for name in names for functional in functionals)


def compute_five_functionals(names: tuple[str, ...], values: np.ndarray) -> Features:
    """Return each column's minimum, maximum, range, mean and variance, as in Zhang et al."""
    low = np.fmin.reduce(values, axis=0, initial=np.nan)
    high = np.fmax.reduce(values, axis=0, initial=np.nan)
    stacked = np.stack([low, high, high - low, *_compute_mean_and_variance(values)], axis=1)
    return Features(build_feature_names(names, FIVE_FUNCTIONALS), stacked.ravel())


def compute_eight_functionals(
    names: tuple[str, ...], times: np.ndarray, values: np.ndarray
) -> Features:
    """Return each column's mean, SD, quartiles, IQR and cubic coefficients, as in Kim and Kim."""
    feature_names = build_feature_names(names, EIGHT_FUNCTIONALS)
    if len(values) == 0:
        return Features(feature_names, np.full(len(feature_names), np.nan))
    mean, variance = _compute_mean_and_variance(values)
    lower, upper = _compute_quartiles(values)
    stacked = [mean, np.sqrt(variance), lower, upper, upper - lower, *_fit_cubic(times, values)]
    return Features(feature_names, np.stack(stacked, axis=1).ravel())


def compute_deltas(values: np.ndarray, times: np.ndarray | None = None) -> np.ndarray:
    """Return openSMILE's regression deltas over two frames either side, within contiguous runs.

    A run ends at a NaN and where `times` skip two or more frames. It is padded with its edges.
    """
    is_valid = ~np.isnan(values)
    is_contiguous = is_valid[1:] & is_valid[:-1]
    if times is not None and len(times) > 1:
        steps = np.diff(times)
        is_contiguous &= (steps < 2.5 * np.median(steps))[:, None]

    def get_next(rows: np.ndarray) -> np.ndarray:
        return np.vstack([np.where(is_contiguous, rows[1:], rows[:-1]), rows[-1:]])

    def get_previous(rows: np.ndarray) -> np.ndarray:
        return np.vstack([rows[:1], np.where(is_contiguous, rows[:-1], rows[1:])])

    after, before = get_next(values), get_previous(values)
    return (after - before + 2 * (get_next(after) - get_previous(before))) / 10


def summarise_with_deltas(frames: Frames) -> Features:
    """Return the five functionals of each descriptor and of its delta, `<descriptor>_de`."""
    times, names, values = frames
    all_names = (*names, *(f"{name}_de" for name in names))
    return compute_five_functionals(all_names, np.hstack([values, compute_deltas(values, times)]))


def _compute_mean_and_variance(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    is_missing = np.isnan(values)
    counts = len(values) - is_missing.sum(axis=0)
    filled = values.astype(np.float64)
    filled[is_missing] = 0
    with np.errstate(invalid="ignore"):
        mean = filled.sum(axis=0) / counts
        filled -= mean
        filled[is_missing] = 0
        return mean, np.einsum("ij,ij->j", filled, filled) / counts


def _compute_quartiles(values: np.ndarray) -> np.ndarray:
    # np.nanquantile loops over columns in Python. Sorting puts each column's NaNs last.
    ordered = np.sort(values, axis=0)
    last_index = np.maximum((~np.isnan(values)).sum(axis=0) - 1, 0)
    position = np.array([[0.25], [0.75]]) * last_index
    index = position.astype(np.intp)
    low = np.take_along_axis(ordered, index, axis=0)
    high = np.take_along_axis(ordered, np.minimum(index + 1, last_index), axis=0)
    return low + (high - low) * (position - index)


def _fit_cubic(times: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return the least-squares coefficients of t, t^2 and t^3, with `times` scaled to [0, 1]."""
    design = np.vander((times - times[0]) / (times[-1] - times[0] or 1), 4, increasing=True)
    is_valid = ~np.isnan(values)
    # Columns with the same missing rows, usually all of them, share one pseudoinverse.
    columns_by_mask: dict[bytes, list[int]] = {}
    for column, mask in enumerate(np.packbits(is_valid, axis=0).T):
        columns_by_mask.setdefault(mask.tobytes(), []).append(column)
    coefficients = np.full((4, values.shape[1]), np.nan)
    for columns in columns_by_mask.values():
        if (rows := is_valid[:, columns[0]]).sum() >= 4:
            coefficients[:, columns] = np.linalg.pinv(design[rows]) @ values[rows][:, columns]
    return coefficients[1:]
