"""Transfer learning: the source corpora's linear discriminants, as a projection of the target.

The constants were set on the design corpora: RAVDESS, nEMO and most of CREMA-D.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve

from affectflow.learn.lending import Lender, SourceStatistics

NOISE_FLOOR = 0.002  # Diagonal loading of the sources' covariance, relative to a view's variance.
BETWEEN_SPEAKER_WEIGHT = 0.25  # Under 1, since emotion and speaker vary in the same directions.
MAX_DIRECTIONS = 32
HALF_WEIGHT_LABEL_COUNT = 250  # At this many target labels, the projection's weight is 0.5.
HALF_RELIABILITY_SIZE = 20  # At this many rows, a source class's mean counts half.


class TransferProjection(NamedTuple):
    """Linear maps of the target's z-scores."""

    directions: np.ndarray  # (n_features, rank): the LDA directions of all source classes.
    matched_class_weights: np.ndarray
    """`(n_features, n_classes)`: each target class's discriminant in the sources, or 0."""
    weight: float = 1.0

    def adapt_to_target(self, divisors: np.ndarray, votes: np.ndarray) -> TransferProjection:
        """Rescale for features divided by `divisors`, and keep the classes that have `votes`."""
        class_mask, label_count = votes.any(axis=0), int(votes.any(axis=1).sum())
        weight = 1 / (1 + (label_count / HALF_WEIGHT_LABEL_COUNT) ** 2)
        factors = divisors[:, None].astype(np.float32)
        class_weights = factors * self.matched_class_weights[:, class_mask]
        return TransferProjection(factors * self.directions, class_weights, weight)


def fit_transfer_projection(
    lenders: Sequence[Lender], view_sizes: Sequence[int] | np.ndarray, class_count: int
) -> TransferProjection | None:
    """Fit LDA to the pooled classes of `lenders`. Return None if no source's classes differ."""
    sources = [s for s in lenders if any(view and view.class_means.any() for view in s.loans)]
    if not sources:
        return None
    class_sizes = [next(view.class_sizes for view in source.loans if view) for source in sources]
    # The square root discounts a large corpus, which is still one language, script and microphone.
    source_weights = np.sqrt([sizes.sum() for sizes in class_sizes])
    source_weights /= source_weights.sum()
    view_means, view_filters = [], []
    for index, width in enumerate(view_sizes):
        statistics = [source.loans[index] for source in sources]
        pairs = zip(statistics, class_sizes, strict=True)
        means = np.vstack([s.class_means if s else np.zeros((len(n), width)) for s, n in pairs])
        view_means.append(means)
        view_filters.append(_apply_precision(means, statistics, source_weights))
    means, filters = np.hstack(view_means), np.hstack(view_filters)

    reliabilities = (sizes / (sizes + HALF_RELIABILITY_SIZE) for sizes in class_sizes)
    weighted = zip(source_weights, reliabilities, strict=True)
    class_weights = np.concatenate([weight * values / len(values) for weight, values in weighted])
    roots = np.sqrt(class_weights)[:, None]
    eigenvalues, eigenvectors = np.linalg.eigh((roots * means) @ (roots * filters).T)
    top = np.flatnonzero(eigenvalues > 1e-6 * eigenvalues[-1])[-MAX_DIRECTIONS:]
    # Each direction has unit noise variance, times the square root of its signal fraction.
    directions = (roots * filters).T @ eigenvectors[:, top] / np.sqrt(1 + eigenvalues[top])

    target_classes = np.concatenate([source.classes for source in sources])
    matches = class_weights[:, None] * (target_classes[:, None] == np.arange(class_count))
    matched_weights = filters.T @ (matches / np.maximum(matches.sum(axis=0), 1e-12))
    return TransferProjection(directions.astype(np.float32), matched_weights.astype(np.float32))


def _apply_precision(
    means: np.ndarray, statistics: list[SourceStatistics | None], weights: np.ndarray
) -> np.ndarray:
    """Multiply `means` by the inverse of the sources' pooled within-class covariance.

    The target's covariance is left out: it contains the class directions, and would cancel them.
    """
    sources = [(view, weight) for view, weight in zip(statistics, weights, strict=True) if view]
    if not sources:
        return means
    total, factors = sum(weight for _, weight in sources), []
    for view, weight in sources:
        rows = np.vstack([view.within_factor, BETWEEN_SPEAKER_WEIGHT**0.5 * view.between_factor])
        factors.append(rows * float(weight / total) ** 0.5)
    factor = np.vstack(factors)
    residual_variance = sum(view.residual_variance * weight for view, weight in sources) / total
    floor = NOISE_FLOOR * means.shape[1] + float(residual_variance)
    # The Woodbury identity avoids a solve in thousands of dimensions.
    inner = factor @ factor.T + floor * np.eye(len(factor), dtype=factor.dtype)
    explained = solve(inner, factor @ means.T.astype(factor.dtype), assume_a="pos").T @ factor
    return (means - explained) / floor
