"""Inter-rater agreement, for vote counts and for ratings."""

import numpy as np

from affectflow.core.votes import VOTE_TOLERANCE, compute_plurality_labels
from affectflow.evaluation.formulas import compute_concordance


def compute_nominal_alpha(votes: np.ndarray) -> float:
    """Return Krippendorff's nominal alpha from `votes` of shape `(n_items, n_classes)`.

    Items with fewer than two votes are ignored. The result is NaN if none remains or only one
    class occurs. The parts of a split vote count as disagreeing, which lowers alpha slightly.
    """
    counts = np.asarray(votes, dtype=np.float64)
    counts = counts[counts.sum(axis=1) > 2 - VOTE_TOLERANCE]
    rater_counts, class_counts = counts.sum(axis=1), counts.sum(axis=0)
    if np.count_nonzero(class_counts) < 2:
        return float("nan")
    observed = ((rater_counts**2 - (counts**2).sum(axis=1)) / (rater_counts - 1)).sum()
    expected = (class_counts.sum() ** 2 - (class_counts**2).sum()) / (class_counts.sum() - 1)
    return float(1 - observed / expected)


def compute_rater_confusion(votes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Compare each rater in turn with the plurality class of the item's other raters.

    Return the confusion matrix (rows: the others' class), and the reference's weights of shape
    `(n_items, n_classes)`, with which a model can be scored against the same reference.
    """
    class_count, rater_counts = votes.shape[1], votes.sum(axis=1)
    confusion, reference = np.zeros((class_count, class_count)), np.zeros(votes.shape)
    has_second_rater = rater_counts > 2 - VOTE_TOLERANCE
    for label in range(class_count):
        # The probability that a random rater chose `label`.
        probability = has_second_rater * votes[:, label] / np.maximum(rater_counts, 1)
        other_votes = np.maximum(votes - np.eye(class_count)[label], 0)
        weights = probability[:, None] * compute_plurality_labels(other_votes)
        confusion[:, label] = weights.sum(axis=0)
        reference += weights
    return confusion, reference


def compute_rater_ccc(ratings: np.ndarray) -> float:
    """Return the CCC of each rating with the mean of its item's other ratings (NaN-padded rows)."""
    counts = (~np.isnan(ratings)).sum(axis=1, keepdims=True)
    ratings, counts = ratings[counts[:, 0] > 1], counts[counts[:, 0] > 1]
    other_means = (np.nansum(ratings, axis=1, keepdims=True) - ratings) / (counts - 1)
    return compute_concordance(other_means.ravel(), ratings.ravel())


def compute_interval_alpha(ratings: np.ndarray) -> float:
    """Return Krippendorff's interval alpha of NaN-padded rows, or NaN if none has two ratings."""
    counts = (~np.isnan(ratings)).sum(axis=1)
    ratings, counts = ratings[counts > 1], counts[counts > 1]
    if not len(ratings) or np.nanmin(ratings) == np.nanmax(ratings):
        return float("nan")
    observed = np.average(np.nanvar(ratings, axis=1, ddof=1), weights=counts)
    return float(1 - observed / np.nanvar(ratings, ddof=1))
