"""Summary statistics of a source corpus, for transfer learning. See docs/borrowing.md."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri

from affectflow.core.votes import normalise_rows
from affectflow.learn._linalg import compute_truncated_svd, fit_within_speaker_pca
from affectflow.learn._preprocessing import Standardiser, centre_speakers, centre_within_speakers
from affectflow.learn.layers import LINEAR_CLIP

# These constants are conventions, which no benchmark tunes. benchmarks/recovery.py measures how
# much the statistics reveal under them.
MAX_RANK = 256  # Of the within-class covariance.
MIN_SPEAKERS_PER_MEAN = 3  # No speaker contributes more than its reciprocal to a class mean.
MAX_TEST_RANK, ROWS_PER_TEST_COMPONENT = 64, 4  # Bound the principal components in Pillai's test.
SIGNIFICANCE_LEVEL = 1e-4  # Of Pillai's test: how often random labels may pass for real classes.


class SourceStatistics(NamedTuple):
    """Class means and low-rank covariances of one view of one corpus, in its z-scores.

    It holds no single row's or speaker's features. A factor `F` stands for the covariance `F'F`.
    """

    class_means: np.ndarray  # (n_classes, n_features), and 0 unless they differ significantly.
    class_sizes: np.ndarray
    within_factor: np.ndarray  # Within speaker and class.
    between_factor: np.ndarray  # Between speakers. It reveals them, so only format 1 has rows.
    residual_variance: np.ndarray  # A scalar on the diagonal, as in probabilistic PCA.


class Lender(NamedTuple):
    """A source corpus, for the `lenders` of `AutoClassifier.fit` and `AutoRegressor.fit`.

    Parameters
    ----------
    loans : sequence of SourceStatistics or None
        The result of `lend` for each of the target's views, or None if the source lacks it.
    classes : sequence of int
        For each source class, the index of the same class in the target, or -1.
    """

    loans: Sequence[SourceStatistics | None]
    classes: Sequence[int] | np.ndarray


def lend(features: np.ndarray, votes: np.ndarray, speakers: np.ndarray) -> SourceStatistics:
    """Summarise one view of a source corpus for linear discriminant analysis.

    Parameters
    ----------
    features : array of shape (n_samples, n_features)
        Raw features, which may contain NaN.
    votes : array of shape (n_samples, n_classes)
        Vote counts or one-hot labels. Rows without votes are ignored.
    speakers : array of shape (n_samples,)
        Each row's speaker.

    References
    ----------
    Tipping and Bishop (1999), Probabilistic principal component analysis.

    Examples
    --------
    >>> y = np.arange(60) % 2
    >>> source = lend(y[:, None] + np.eye(60, 4), np.eye(2)[y], np.arange(60) // 10)
    >>> Lender([source], classes=[0, 1]).loans[0].class_means.shape
    (2, 4)
    """
    voted_mask = votes.any(axis=1)
    features, speakers = features[voted_mask], np.asarray(speakers)[voted_mask]
    soft_labels = normalise_rows(votes[voted_mask]).astype(np.float32)
    points = Standardiser.fit(features).transform(features).clip(-LINEAR_CLIP, LINEAR_CLIP)
    points -= points.mean(axis=0)
    means = _compute_class_means(points, soft_labels, speakers)
    residuals = centre_within_speakers(points - soft_labels @ means, speakers)
    deviations, components = fit_within_speaker_pca(residuals, speakers, MAX_RANK)
    omitted_variance = residuals.var(axis=0).sum() - (residuals @ components.T).var(axis=0).sum()
    residual_variance = max(omitted_variance, 0) / max(points.shape[1] - len(components), 1)
    factor = np.sqrt(np.maximum(deviations**2 - residual_variance, 0))[:, None] * components
    means *= _compute_shrinkage_factor(points, soft_labels)
    class_sizes = soft_labels.sum(axis=0)
    return SourceStatistics(means, class_sizes, factor, factor[:0], np.array(residual_variance))


def _compute_class_means(
    points: np.ndarray, labels: np.ndarray, speakers: np.ndarray
) -> np.ndarray:
    """Return each class's mean minus the overall mean, with every speaker's weight capped.

    A class with fewer than `MIN_SPEAKERS_PER_MEAN` speakers takes the mean of its speaker-centred
    rows instead, which holds nothing of those speakers' means. `labels` are soft.
    """
    weights = _cap_speaker_weights(labels, speakers)
    supported_mask = weights.any(axis=0)
    capped_means = weights.T @ points
    # Without this, their weighted sum would be a multiple of the capped speakers' means.
    capped_means -= normalise_rows(labels.sum(axis=0) * supported_mask) @ capped_means
    centred_means = normalise_rows(labels.T) @ centre_speakers(points, speakers)
    return np.where(supported_mask[:, None], capped_means, centred_means).astype(np.float32)


def _cap_speaker_weights(soft_labels: np.ndarray, speakers: np.ndarray) -> np.ndarray:
    """Return `(n_samples, n_classes)` weights that sum to 1, or to 0 with too few speakers.

    If one speaker dominates a class, totals are capped at the `MIN_SPEAKERS_PER_MEAN`-th largest.
    """
    names, speaker_ids = np.unique(speakers, return_inverse=True)
    totals = np.zeros((max(len(names), MIN_SPEAKERS_PER_MEAN), soft_labels.shape[1]))
    np.add.at(totals, speaker_ids, soft_labels)
    dominated_mask = MIN_SPEAKERS_PER_MEAN * totals.max(axis=0) > totals.sum(axis=0)
    caps = np.where(dominated_mask, np.sort(totals, axis=0)[-MIN_SPEAKERS_PER_MEAN], np.inf)
    factors = np.minimum(totals, caps) / np.maximum(totals, 1e-12)
    return normalise_rows((soft_labels * factors[speaker_ids]).T).T.astype(np.float32)


def _compute_shrinkage_factor(points: np.ndarray, soft_labels: np.ndarray) -> float:
    """Return the fraction of Pillai's trace above its null expectation, or 0 if insignificant."""
    rank = max(min(MAX_TEST_RANK, len(points) // ROWS_PER_TEST_COMPONENT), 1)
    feature_basis = _compute_column_basis(points, rank)
    centred_labels = soft_labels - soft_labels.mean(axis=0)
    class_basis = _compute_column_basis(centred_labels, soft_labels.shape[1])
    statistic = len(points) * float(((feature_basis.T @ class_basis) ** 2).sum())
    dof = feature_basis.shape[1] * class_basis.shape[1]
    return 1 - dof / statistic if dof and statistic > chdtri(dof, SIGNIFICANCE_LEVEL) else 0.0


def _compute_column_basis(centred: np.ndarray, max_rank: int) -> np.ndarray:
    scores, singular_values, _ = compute_truncated_svd(centred, max_rank, iteration_count=3)
    return scores[:, singular_values > 1e-4 * singular_values[0]]
