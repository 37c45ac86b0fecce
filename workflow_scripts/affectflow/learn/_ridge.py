"""L2-penalised linear models, solved from Gram matrices: ridge and softmax regression."""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import cho_solve, solve_triangular
from scipy.optimize import minimize

from affectflow.learn._linalg import compute_cholesky

CURVATURE = 0.12  # A typical p(1 - p), for the preconditioner. It does not change the optimum.


def solve_ridge(
    gram: np.ndarray, cross_products: np.ndarray, penalty: np.ndarray | float
) -> np.ndarray:
    """Return the `W` that minimises `|XW - Y|^2 + penalty |W|^2`, given `X'X` and `X'Y`."""
    factor = compute_cholesky(gram, penalty)
    return cho_solve((factor, True), cross_products, check_finite=False)


def compute_log_softmax(logits: np.ndarray) -> np.ndarray:
    """Normalise finite `(n_classes, n_samples)` logits. SciPy's checks would double the cost."""
    shifted = logits - logits.max(axis=0)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(axis=0)))


def solve_softmax(
    X: np.ndarray, targets: np.ndarray, gram: np.ndarray, penalty: float, initial: np.ndarray
) -> np.ndarray:
    """Return the `W` that minimises the summed cross-entropy plus `penalty |W|^2 / 2`.

    The search starts at `initial`. A row's weight is the sum of its `targets`. `gram` approximates
    `X'X`, and preconditions L-BFGS, which then takes tens of steps on correlated features.
    """
    factor = compute_cholesky(CURVATURE * gram, penalty)
    sample_weight = targets.sum(axis=1)

    def solve_factor(values: np.ndarray, transposed: bool) -> np.ndarray:
        values = values.reshape(initial.shape).astype(factor.dtype)
        solved = solve_triangular(factor, values, int(transposed), lower=True, check_finite=False)
        return np.asarray(solved, dtype=np.float64)

    def compute_loss(whitened: np.ndarray) -> tuple[float, np.ndarray]:
        weights = solve_factor(whitened, transposed=True)
        # Classes are the first axis, since NumPy reduces a short last axis slowly.
        log_probs = compute_log_softmax((weights.T.astype(X.dtype) @ X.T).astype(np.float64))
        errors = (sample_weight * np.exp(log_probs) - targets.T).astype(X.dtype)
        gradient = (errors @ X).T + penalty * weights
        loss = penalty * np.vdot(weights, weights) / 2 - (targets.T * log_probs).sum()
        return loss, solve_factor(gradient, transposed=False).ravel()

    # Half the squared whitened gradient estimates the excess loss, so this bounds it per row.
    options = {"gtol": 3e-4 * np.sqrt(sample_weight.sum()), "ftol": 0, "maxiter": 500}
    start = (factor.T @ initial).ravel()
    result = minimize(compute_loss, start, jac=True, method="L-BFGS-B", options=options)
    return solve_factor(result.x, transposed=True)


class CrossValidatedRidge:
    """Weighted ridge regression with an unpenalised intercept and a cached Gram matrix per fold."""

    def __init__(self, X: np.ndarray, sample_weight: np.ndarray, fold_ids: np.ndarray) -> None:
        self._sample_weight = sample_weight
        masks = (fold_ids == fold for fold in np.unique(fold_ids))
        self._folds = [(mask, np.insert(X[mask], X.shape[1], 1, axis=1)) for mask in masks]
        weighted = (np.sqrt(sample_weight[mask, None]) * design for mask, design in self._folds)
        self._fold_grams = [design.T @ design for design in weighted]
        self._gram = np.sum(self._fold_grams, axis=0)

    def fit_weights(self, y: np.ndarray, penalty: float) -> np.ndarray:
        """Return the coefficients on all rows, followed by the intercept. `y` may be 2-D."""
        return self._solve(self._gram, self._compute_cross_products(y).sum(axis=0), penalty)

    def predict_out_of_fold(self, y: np.ndarray, penalty: float) -> np.ndarray:
        predictions, products = np.zeros(y.shape), self._compute_cross_products(y)
        for fold, (mask, design) in enumerate(self._folds):
            training = self._gram - self._fold_grams[fold], products.sum(axis=0) - products[fold]
            predictions[mask] = design @ self._solve(*training, penalty)
        return predictions

    def tune_penalty(
        self, y: np.ndarray, penalties: Sequence[float] | np.ndarray, max_failures: int = 1
    ) -> tuple[float, np.ndarray]:
        """Return the best of `penalties` and its out-of-fold predictions.

        The search stops after `max_failures` consecutive penalties without an improvement.
        """
        candidates: list[tuple[float, float, np.ndarray]] = []
        for penalty in penalties:
            predictions = self.predict_out_of_fold(y, penalty)
            candidates.append((self._sample_weight @ (predictions - y) ** 2, penalty, predictions))
            best = int(np.argmin([loss for loss, _, _ in candidates]))
            if len(candidates) - best > max_failures:
                break
        return candidates[best][1:]

    def _compute_cross_products(self, y: np.ndarray) -> np.ndarray:
        weights = self._sample_weight
        return np.array([(weights[mask] * y[mask].T @ design).T for mask, design in self._folds])

    @staticmethod
    def _solve(gram: np.ndarray, cross_products: np.ndarray, penalty: float) -> np.ndarray:
        return solve_ridge(gram, cross_products, np.append(np.full(len(gram) - 1, penalty), 1e-9))
