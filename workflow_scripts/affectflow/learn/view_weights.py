"""Weights of the views, which sum to 1: by effective rank, or by stacking."""

import numpy as np
from scipy.optimize import nnls
from sklearn.linear_model import Ridge
from sklearn.model_selection import PredefinedSplit, cross_val_predict

from affectflow.core.votes import normalise_rows
from affectflow.learn._preprocessing import assign_folds

# These constants are conventions, which no benchmark tunes.
FOLD_COUNT, PENALTY = 4, 1.0  # Of the ridge regression on each view of unit variance.
MAX_RIDGE_ROWS, MAX_RANK_ROWS = 4000, 500  # Subsample sizes, which bound the cost.
MAX_RANK_RATIO = 4  # Caps a view's weight, as a multiple of the smallest.


def compute_effective_rank_weights(views: list[np.ndarray]) -> np.ndarray:
    """Weigh scaled `views` by their participation ratio, so that redundant ones count less."""
    rows = np.random.default_rng(0).permutation(len(views[0]))[:MAX_RANK_ROWS]
    ranks = []
    for view in views:
        centred = view[rows] - view[rows].mean(axis=0)
        gram = (centred @ centred.T).astype(float)
        ranks.append(max(gram.trace() ** 2 / max((gram**2).sum(), 1e-30), 1))
    return normalise_rows(np.minimum(ranks, MAX_RANK_RATIO * min(ranks)))


def fit_ridge_view_weights(
    views: list[np.ndarray], targets: np.ndarray, groups: np.ndarray
) -> np.ndarray:
    """Weigh scaled `views` by stacking the out-of-fold predictions of a ridge on each."""
    rng = np.random.default_rng(0)
    rows = rng.permutation(len(targets))[:MAX_RIDGE_ROWS]
    folds = PredefinedSplit(assign_folds(groups[rows], FOLD_COUNT, rng))
    centred = (targets - targets.mean(axis=0))[rows].astype(np.float32)
    # scikit-learn solves the dual problem where a view has more columns than rows.
    ridge = Ridge(PENALTY, solver="cholesky")
    predictions = [cross_val_predict(ridge, view[rows], centred, cv=folds) for view in views]
    return fit_stacking_weights(predictions, centred)


def fit_stacking_weights(predictions: list[np.ndarray], targets: np.ndarray) -> np.ndarray:
    """Weigh each view's `predictions` by non-negative least squares, or evenly if none helps."""
    if not predictions:
        return np.ones(1)
    coef, _ = nnls(np.column_stack([view.ravel() for view in predictions]), targets.ravel())
    # A heavily penalised view has small predictions, which inflates its coefficient.
    return normalise_rows(coef * np.std(predictions, axis=(1, 2)) + 1e-6)
