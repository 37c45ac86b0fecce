"""Rater bias, as the random intercepts of a linear mixed model."""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import cg

from affectflow.learn.continuous.rating_matrix import RatingMatrix

PRIOR_BIAS_VARIANCE = 0.25  # Relative to the variance of one rating's residual.
MIN_WITHIN_FRACTION = 0.01  # The floor on the residual variance between one item's raters.
ITERATION_COUNT = 2  # That variance and the biases depend on each other, so they alternate.


def estimate_rater_bias(ratings: RatingMatrix, predicted: np.ndarray) -> np.ndarray:
    """Return each rater's bias, or an empty array if the ratings are fully crossed.

    The residuals from `predicted` have a random effect per item and per rater. Shared items compare
    raters directly, and other items compare them through `predicted`.
    """
    residuals = ratings._replace(values=ratings.values - predicted[:, None])
    if residuals.is_fully_crossed:
        return np.zeros(0)
    # The start relies on direct comparisons, which hold however items were assigned to raters.
    bias = _solve_mixed_model(residuals, MIN_WITHIN_FRACTION)
    for _ in range(ITERATION_COUNT):
        corrected = residuals.subtract_rater_bias(bias)
        total, variances = max(np.nanvar(corrected.values), 1e-300), corrected.variances
        within = np.nanmean(variances) / total if np.isfinite(variances).any() else 1
        bias = _solve_mixed_model(residuals, np.clip(within, MIN_WITHIN_FRACTION, 1))
    return bias


def _solve_mixed_model(residuals: RatingMatrix, within: float) -> np.ndarray:
    """Return the centred rater effects. `within` is the within-item fraction of the variance."""
    items, slots = np.nonzero(residuals.rated_mask)
    values, raters = residuals.values[items, slots], residuals.raters[items, slots]
    values = values - values.mean()
    # An item's effect is its gain times the sum of its residuals.
    gains = (1 - within) / (within + (1 - within) * residuals.counts)
    shape = len(gains), raters.max() + 1
    design = sparse.csr_array((np.ones(len(items)), (items, raters)), shape)
    counts = design.sum(axis=0)
    system = sparse.diags_array(counts + within / PRIOR_BIAS_VARIANCE) - design.T * gains @ design
    item_sums = np.bincount(items, values, len(gains))
    bias = cg(system, np.bincount(raters, values) - design.T @ (gains * item_sums), rtol=1e-10)[0]
    return (bias - np.average(bias, weights=counts)) * (counts > 0)
