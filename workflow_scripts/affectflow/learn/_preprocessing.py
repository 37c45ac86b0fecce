"""Feature scaling, speaker centring and grouped splits. Fit scalers on training speakers only."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np

from affectflow.core.groups import assign_group_folds
from affectflow.learn.layers import LINEAR_CLIP

BLOCK_SIZE = 2**16
"""Values per float64 block. A block stays in the CPU cache, and avoids a full float64 copy."""


class Standardiser(NamedTuple):
    """Z-scores each column. NaN, and every value of a constant column, becomes 0."""

    mean: np.ndarray
    inverse_scale: np.ndarray

    @classmethod
    def fit(cls, features: np.ndarray) -> Self:
        mean = compute_column_means(features)
        squares = ((features[rows] - mean) ** 2 for rows in _iter_row_slices(features))
        scale = np.sqrt(_compute_blockwise_nanmean(squares))
        # Rounding gives a constant float32 column a tiny deviation, which must not be amplified.
        varying_mask = scale > 1e-6 * np.abs(mean)
        return cls(mean, np.divide(1, scale, out=np.zeros_like(scale), where=varying_mask))

    def transform(self, features: np.ndarray) -> np.ndarray:
        scaled = np.empty(features.shape, np.float32)
        for rows in _iter_row_slices(features):
            block = scaled[rows]
            np.multiply(features[rows] - self.mean, self.inverse_scale, out=block)
            block[np.isnan(block)] = 0
        return scaled


class ViewScaler(NamedTuple):
    """Z-scores, clips, and divides by `sqrt(view size)`, so that each view has unit variance."""

    standardiser: Standardiser
    view_sizes: np.ndarray

    @classmethod
    def fit(cls, features: np.ndarray, view_sizes: Sequence[int] | None) -> Self:
        return cls(Standardiser.fit(features), validate_view_sizes(view_sizes, features.shape[1]))

    @property
    def divisors(self) -> np.ndarray:
        return np.sqrt(np.repeat(self.view_sizes, self.view_sizes))

    def transform(self, features: np.ndarray) -> np.ndarray:
        scaled = self.standardiser.transform(features)
        np.clip(scaled, -LINEAR_CLIP, LINEAR_CLIP, out=scaled)
        scaled /= self.divisors
        return scaled


def validate_view_sizes(view_sizes: Sequence[int] | None, feature_count: int) -> np.ndarray:
    """Return `view_sizes` as an array that sums to `feature_count`. None means a single view."""
    sizes = np.array([feature_count] if view_sizes is None else view_sizes)
    if sizes.sum() != feature_count or sizes.min() < 1:
        raise ValueError(
            f"view_sizes {view_sizes} must be positive and sum to the {feature_count} columns of X"
        )
    return sizes


def compute_column_means(features: np.ndarray) -> np.ndarray:
    """Return each column's float64 mean, ignoring NaN. It is 0 for an all-NaN column."""
    return _compute_blockwise_nanmean(features[rows] for rows in _iter_row_slices(features))


def _iter_row_slices(features: np.ndarray) -> Iterator[slice]:
    step = max(BLOCK_SIZE // max(features.shape[1], 1), 1)
    return (slice(start, start + step) for start in range(0, max(len(features), 1), step))


def _compute_blockwise_nanmean(blocks: Iterable[np.ndarray]) -> np.ndarray:
    sums = counts = np.zeros(1)
    for block in blocks:
        nan_mask = np.isnan(block)
        counts = counts + len(block)
        if nan_mask.any():
            block, counts = np.where(nan_mask, 0, block), counts - nan_mask.sum(axis=0)
        sums = sums + block.sum(axis=0, dtype=np.float64)
    return sums / np.maximum(counts, 1)


def compute_unit_scale(points: np.ndarray) -> float:
    """Return the factor that brings the rows' mean squared norm to 1, or 0 if all rows are 0."""
    rms_norm = float(np.sqrt(np.einsum("ij,ij->i", points, points).mean()))
    return 1 / rms_norm if rms_norm > 1e-6 else 0.0


def stack_weighted_blocks(blocks: list[np.ndarray], weights: np.ndarray) -> np.ndarray:
    """Concatenate the columns of `blocks`, scaling each block's mean squared norm to its weight."""
    pairs = zip(blocks, weights, strict=True)
    return np.hstack([b * (float(w) ** 0.5 * compute_unit_scale(b)) for b, w in pairs if w])


def stack_augmented(X: np.ndarray, augmented: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """Return `X` followed by its augmented copies, and each stacked row's index into `X`.

    `augmented` has the shape of `X`. A row that is all NaN has no copy.
    """
    if augmented is None:
        return X, np.arange(len(X))
    augmented = np.reshape(augmented, X.shape)
    copied_rows = np.flatnonzero(~np.isnan(augmented).all(axis=1))
    return np.vstack([X, augmented[copied_rows]]), np.r_[: len(X), copied_rows]


def centre_speakers(features: np.ndarray, speakers: np.ndarray) -> np.ndarray:
    """Subtract each speaker's mean from that speaker's rows."""
    centred = features.copy()
    for speaker in np.unique(speakers):
        speaker_mask = speakers == speaker
        centred[speaker_mask] -= compute_column_means(features[speaker_mask])
    return centred


def centre_within_speakers(points: np.ndarray, speakers: np.ndarray) -> np.ndarray:
    """Like `centre_speakers`, but speakers with a single row are centred as one group."""
    _, speaker_ids, row_counts = np.unique(speakers, return_inverse=True, return_counts=True)
    return centre_speakers(points, np.where(row_counts[speaker_ids] > 1, speaker_ids, -1))


def assign_folds(groups: np.ndarray, fold_count: int, rng: np.random.Generator) -> np.ndarray:
    """Return each row's fold in a shuffled grouped k-fold. A single group is split by row."""
    units = groups if len(np.unique(groups)) > 1 else np.arange(len(groups))
    return assign_group_folds(units, fold_count, rng)


def sample_validation_mask(groups: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return a mask of the rows of a random quarter of `groups`, for tuning."""
    return assign_folds(groups, 4, rng) == 0
