"""Formulas of the classification and regression metrics, on plain arrays."""

import numpy as np
from scipy.special import ndtr, rel_entr


def divide_or_nan(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """Divide elementwise, with NaN where `denominator` is not positive."""
    return np.asarray(numerator / np.where(denominator > 0, denominator, np.nan))


def sum_by_group(terms: np.ndarray, group_indices: np.ndarray, group_count: int) -> np.ndarray:
    """Sum `terms` of shape `(n_rows, n_terms)` into shape `(group_count, n_terms)`."""
    return np.column_stack([np.bincount(group_indices, term, group_count) for term in terms.T])


def compute_confusion_matrix(
    y_true: np.ndarray, y_pred: np.ndarray, class_count: int
) -> np.ndarray:
    """Return counts by true class (rows) and predicted class, ignoring a `y_true` of -1."""
    labelled_mask = y_true >= 0
    cells = y_true[labelled_mask].astype(np.intp) * class_count + y_pred[labelled_mask]
    return np.bincount(cells, minlength=class_count**2).reshape(class_count, class_count)


def compute_mean_recall(hits: np.ndarray, support: np.ndarray) -> np.ndarray:
    """Average `hits / support` over the classes (last axis) that have support, or return NaN."""
    recall_sum = np.nansum(divide_or_nan(hits, support), axis=-1)
    return divide_or_nan(recall_sum, (support > 0).sum(axis=-1))


def compute_uar(confusions: np.ndarray) -> np.ndarray:
    """Return the unweighted average recall of the confusion matrices on the last two axes."""
    return compute_mean_recall(np.diagonal(confusions, axis1=-2, axis2=-1), confusions.sum(axis=-1))


def compute_kl_divergence(
    soft_labels: np.ndarray, probabilities: np.ndarray, floor: float = 1e-30
) -> np.ndarray:
    """Return each row's KL(soft_labels || probabilities) in nats, with `floor` as the minimum."""
    return np.asarray(rel_entr(soft_labels, np.maximum(probabilities, floor)).sum(axis=1))


def compute_moment_terms(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return the columns `1, x, y, xx, yy, xy`. A row whose `x` is NaN holds zeros."""
    terms = np.column_stack([np.ones(len(x)), x, y, x * x, y * y, x * y])
    return np.where(np.isnan(x)[:, None], 0, terms)


def sum_rating_moments(y_true: np.ndarray, y_pred: np.ndarray) -> np.ndarray:
    """Return the moment terms summed over the items whose `y_true` is not NaN."""
    # Centring avoids catastrophic cancellation on a scale that is far from zero.
    origin = 0 if np.isnan(y_true).all() else np.nanmean(y_true)
    return np.asarray(compute_moment_terms(y_true - origin, y_pred - origin).sum(axis=0))


def compute_ccc(moment_sums: np.ndarray) -> np.ndarray:
    """Return Lin's (1989) concordance correlation from summed moment terms on the last axis."""
    bias, true_variance, predicted_variance, covariance = compute_central_moments(moment_sums)
    return divide_or_nan(2 * covariance, true_variance + predicted_variance + bias**2)


def compute_pearson(moment_sums: np.ndarray) -> np.ndarray:
    """Return Pearson's r from summed moment terms, or NaN if either variable is constant."""
    _, true_variance, predicted_variance, covariance = compute_central_moments(moment_sums)
    return divide_or_nan(covariance, np.sqrt(true_variance * predicted_variance))


def compute_rmse(moment_sums: np.ndarray) -> np.ndarray:
    """Return the root mean squared error from summed moment terms."""
    bias, true_variance, predicted_variance, covariance = compute_central_moments(moment_sums)
    error_variance = np.maximum(true_variance + predicted_variance - 2 * covariance, 0)
    return np.asarray(np.sqrt(error_variance + bias**2))


def compute_central_moments(moment_sums: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return the difference of the means, both variances and the covariance."""
    x, y, xx, yy, xy = np.moveaxis(divide_or_nan(moment_sums[..., 1:], moment_sums[..., :1]), -1, 0)
    # The rounding error in a constant's variance would otherwise give a spurious correlation.
    x_variance, y_variance = (
        np.where(square - mean**2 > 1e-12 * square, square - mean**2, 0)
        for mean, square in ((x, xx), (y, yy))
    )
    return x - y, x_variance, y_variance, (xy - x * y) * (x_variance * y_variance > 0)


def compute_concordance(y_true: np.ndarray, y_pred: np.ndarray) -> float:
    """Return the CCC of two vectors, ignoring the items whose `y_true` is NaN."""
    return float(compute_ccc(sum_rating_moments(y_true, y_pred)))


def compute_crps(ratings: np.ndarray, mean: np.ndarray, sd: np.ndarray) -> np.ndarray:
    """Return each item's mean CRPS under a normal forecast (Gneiting and Raftery 2007).

    `ratings` has shape `(n_items, n_raters)` and is padded with NaN.
    """
    sd = np.maximum(sd, 1e-12)[:, None]
    z = (ratings - mean[:, None]) / sd
    scores = sd * (z * (2 * ndtr(z) - 1) + np.sqrt(2 / np.pi) * np.exp(-z * z / 2) - np.pi**-0.5)
    return divide_or_nan(np.nansum(scores, axis=1), (~np.isnan(ratings)).sum(axis=1))


def compute_marginal_crps(ratings: np.ndarray) -> np.ndarray:
    """Return each item's CRPS under the empirical distribution of all `ratings`.

    It is E|X - y| - E|X - X'| / 2 with equal item weights, which no constant forecast beats.
    """
    rated_mask = ~np.isnan(ratings)
    item_indices, rating_counts = np.nonzero(rated_mask)[0], rated_mask.sum(axis=1)
    points, point_indices = np.unique(ratings[rated_mask], return_inverse=True)
    points = points - points.mean()
    mass = np.bincount(point_indices, 1 / rating_counts[item_indices]) / len(ratings)
    cdf, partial_mean = np.cumsum(mass), np.cumsum(mass * points)
    distances = points * (2 * cdf - 1) + partial_mean[-1] - 2 * partial_mean
    item_distances = np.bincount(item_indices, distances[point_indices]) / rating_counts
    return np.asarray(item_distances - mass @ distances / 2)
