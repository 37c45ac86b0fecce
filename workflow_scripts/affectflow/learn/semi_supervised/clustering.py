"""Refinement of pseudo-labels by a semi-supervised Gaussian mixture with tied covariance."""

import numpy as np
from scipy.special import softmax

from affectflow.learn._linalg import compute_truncated_svd
from affectflow.learn._preprocessing import stack_weighted_blocks
from affectflow.learn.estimator import compute_logit_scale

RANK = 30  # Of the embedding. In more dimensions, pseudo-labels would confirm themselves.
INVERSE_TEMPERATURE = 4.0  # Converts scores of unit scale to responsibilities.
RIDGE, ITERATION_COUNT = 0.15, 8  # The covariance's diagonal loading, and the EM iterations.
PRIOR_EXPONENT = 0.5  # Tempers the mixing weights. At 1, large clusters absorb small ones.


def compute_cluster_embedding(
    centred: np.ndarray, transferred: np.ndarray | None = None
) -> np.ndarray:
    """Return PCA scores beside any `transferred` features, with a mean column variance of 1."""
    scores, singular_values, _ = compute_truncated_svd(centred, RANK)
    blocks = [scores * singular_values, *([] if transferred is None else [transferred])]
    embedding = stack_weighted_blocks(blocks, np.full(len(blocks), 1 / len(blocks)))
    return (embedding - embedding.mean(axis=0)) * embedding.shape[1] ** 0.5


def refine_labels(
    points: np.ndarray, initial_scores: np.ndarray, soft_labels: np.ndarray, anchor_weight: float
) -> np.ndarray:
    """Return `(n_samples, n_classes)` responsibilities after EM on the centred `points`.

    `initial_scores` keep `anchor_weight` in every iteration, so that classes cannot drift. The
    non-zero rows of `soft_labels` are fixed.
    """
    labelled_mask = soft_labels.any(axis=1, keepdims=True)
    covariance = points.T @ points / len(points) + RIDGE * np.eye(points.shape[1])
    anchor = initial_scores / compute_logit_scale(initial_scores)
    posteriors = np.where(labelled_mask, soft_labels, softmax(INVERSE_TEMPERATURE * anchor, axis=1))
    for _ in range(ITERATION_COUNT):
        sizes = posteriors.sum(axis=0) + 1e-6
        means = posteriors.T @ points / sizes[:, None]
        coef = np.linalg.solve(covariance - means.T * (sizes / len(points)) @ means, means.T)
        discriminants = points @ coef - (means.T * coef).sum(axis=0) / 2
        # Without labels, `anchor` is centred on the data, not on the midpoint of the class means.
        bias = (posteriors.T @ anchor / sizes[:, None]).mean(axis=0) - anchor.mean(axis=0)
        scores = anchor_weight * (anchor - bias * (not labelled_mask.any()))
        scores = scores + (1 - anchor_weight) * discriminants / compute_logit_scale(discriminants)
        logits = INVERSE_TEMPERATURE * scores / compute_logit_scale(scores)
        logits += PRIOR_EXPONENT * np.log(sizes)
        posteriors = np.where(labelled_mask, soft_labels, softmax(logits, axis=1))
    return posteriors + 1e-9  # The student divides by the class sizes.
