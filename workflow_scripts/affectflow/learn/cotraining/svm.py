"""SVMs on a shared kernel matrix, with LibSVM's solver, Platt scaling and pairwise coupling."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from affectflow.core.compiling import compile_lazily
from affectflow.learn.cotraining.loop import Predictor, Samples, Scale
from affectflow.learn.cotraining.pairwise import Pairwise, PairwiseMatrix

# LibSVM's defaults.
FOLD_COUNT = 5
MIN_PROBABILITY = 1e-7
TOLERANCE = 1e-3
MIN_CURVATURE = 1e-12
MAX_STEPS = 10_000_000


def compute_linear_kernel(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    return rows.astype(float) @ columns.T


def compute_cubic_kernel(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """LibSVM's default polynomial: degree 3, gamma 1 / width, no constant."""
    products = compute_linear_kernel(rows, columns) / rows.shape[1]
    return products * products * products


@dataclass(frozen=True)
class CalibratedSvm:
    """An SVM and a sigmoid for each pair of classes, in the order of `np.triu_indices`."""

    support: np.ndarray
    weights: np.ndarray
    biases: np.ndarray
    sigmoids: np.ndarray

    def compute_decisions(self, kernel: PairwiseMatrix) -> np.ndarray:
        """Return `(n_samples, n_pairs)` margins, which are positive for a pair's first class."""
        if kernel.function is compute_linear_kernel:
            normals = kernel.rows[self.support].T @ self.weights
            return kernel.columns @ normals.astype(kernel.columns.dtype) + self.biases
        blocks = [block.T @ self.weights for block in kernel.iter_column_blocks(self.support)]
        return np.concatenate(blocks) + self.biases

    def __call__(self, kernel: PairwiseMatrix) -> np.ndarray:
        return compute_class_probabilities(self.compute_decisions(kernel), self.sigmoids)


class SvmTrainer:
    def __init__(self, pool: Samples, scale: Scale, kernel: Pairwise, penalty: float) -> None:
        self.scale, self.penalty = scale, float(penalty)
        scaled = scale(pool.features)
        self.pool = PairwiseMatrix(kernel, scaled, scaled)

    def prepare(self, samples: Samples) -> PairwiseMatrix:
        return PairwiseMatrix(self.pool.function, self.pool.rows, self.scale(samples.features))

    def fit(self, labellings: Sequence[np.ndarray], seed: Sequence[int]) -> list[Predictor]:
        """The fits are deterministic, so `seed` is unused."""
        return [self._fit(labelling) for labelling in labellings]

    def _fit(self, labelling: np.ndarray) -> Predictor:
        rows = np.flatnonzero(labelling >= 0)
        y = labelling[rows]
        folds = assign_stratified_folds(y)
        pairs = np.transpose(np.triu_indices(y.max() + 1, k=1))
        weights, biases = np.zeros((len(rows), len(pairs))), np.zeros(len(pairs))
        sigmoids = np.zeros((len(pairs), 2))
        for pair, (first, second) in enumerate(pairs):
            mask = (y == first) | (y == second)
            kernel = self.pool.get_block(rows[mask], rows[mask])
            signs = np.where(y[mask] == first, 1, -1)
            weights[mask, pair], biases[pair] = solve_svm(kernel, signs, self.penalty)
            decisions = self._predict_out_of_fold(kernel, signs, folds[mask])
            sigmoids[pair] = fit_sigmoid(decisions, signs > 0)
            # With few labels, out-of-fold margins can give a sigmoid that inverts the SVM.
            # LibSVM keeps it; we fit it to the training margins instead.
            if sigmoids[pair, 0] <= 0:
                sigmoids[pair] = fit_sigmoid(kernel @ weights[mask, pair] + biases[pair], signs > 0)
        support = weights.any(axis=1)
        return CalibratedSvm(rows[support], weights[support], biases, sigmoids)

    def _predict_out_of_fold(
        self, kernel: np.ndarray, signs: np.ndarray, folds: np.ndarray
    ) -> np.ndarray:
        """Return out-of-fold margins, or training margins if a one-row class allows one fold."""
        decisions = np.zeros(len(signs))
        for fold in range(folds.max() + 1):
            test_mask = folds == fold
            train_signs = signs if test_mask.all() else signs * ~test_mask
            weights, bias = solve_svm(kernel, train_signs, self.penalty)
            decisions[test_mask] = kernel[test_mask] @ weights + bias
        return decisions


def assign_stratified_folds(y: np.ndarray) -> np.ndarray:
    """Assign each class's rows to folds round-robin.

    LibSVM's folds are unstratified. With few labels, a fold's bias then opposes its test rows,
    which can invert the sigmoid.
    """
    ranks = (y[:, None] == np.arange(y.max() + 1)).cumsum(axis=0)[np.arange(len(y)), y] - 1
    return ranks % min(FOLD_COUNT, np.bincount(y).min())


def compute_class_probabilities(decisions: np.ndarray, sigmoids: np.ndarray) -> np.ndarray:
    """`decisions` is `(n_samples, n_pairs)`, in the order of `np.triu_indices`."""
    pair_probs = expit(decisions * sigmoids[:, 0] + sigmoids[:, 1])
    if len(sigmoids) == 1:
        return np.hstack([pair_probs, 1 - pair_probs])
    classes = int(np.ceil(np.sqrt(2 * len(sigmoids))))
    blocks = np.split(pair_probs, range(1024, len(pair_probs), 1024))
    return np.concatenate([_couple_pairwise(block, classes) for block in blocks])


def fit_sigmoid(decisions: np.ndarray, positive: np.ndarray) -> np.ndarray:
    """Fit Platt scaling's coefficient and offset, by Newton's method on smoothed targets."""
    positives, negatives = positive.sum(), (~positive).sum()
    targets = np.where(positive, (positives + 1) / (positives + 2), 1 / (negatives + 2))
    centre, scale = decisions.mean(), decisions.std() or 1.0
    design = np.stack([(decisions - centre) / scale, np.ones(len(decisions))], axis=1)

    def compute_loss(coef: np.ndarray) -> float:
        logits = design @ coef
        return float(np.logaddexp(0, logits).sum() - targets @ logits)

    coef = np.zeros(2)
    for _ in range(100):
        predicted = expit(design @ coef)
        hessian = (design.T * (predicted * (1 - predicted))) @ design + 1e-12 * np.eye(2)
        step = np.linalg.solve(hessian, design.T @ (targets - predicted))
        while np.abs(step).max() > 1 and compute_loss(coef + step) > compute_loss(coef):
            step /= 2
        coef += step
        if np.abs(step).max() < 1e-4:
            break
    return np.array([coef[0] / scale, coef[1] - coef[0] * centre / scale])


def _couple_pairwise(pair_probs: np.ndarray, classes: int) -> np.ndarray:
    """Solve the second pairwise coupling method of Wu, Lin and Weng (2004) exactly."""
    first, second = np.triu_indices(classes, k=1)
    pairwise = np.zeros((len(pair_probs), classes, classes))
    pairwise[:, first, second] = np.clip(pair_probs, MIN_PROBABILITY, 1 - MIN_PROBABILITY)
    pairwise[:, second, first] = 1 - pairwise[:, first, second]
    quadratic = -pairwise * pairwise.mT
    quadratic[:, range(classes), range(classes)] = (pairwise**2).sum(axis=1)
    # Adding 1 throughout moves no minimum among vectors that sum to 1, and makes it invertible.
    solution = np.maximum(np.linalg.solve(quadratic + 1, np.ones(classes)), 0)
    return solution / solution.sum(axis=1, keepdims=True)


@compile_lazily
def solve_svm(kernel: np.ndarray, signs: np.ndarray, penalty: float) -> tuple[np.ndarray, float]:
    """Return the dual weights and bias of an SVM, by LibSVM's SMO (Fan, Chen and Lin 2005).

    `signs` holds the labels 1 and -1, or 0 for rows to ignore. Through scikit-learn, copying and
    checking the kernel for each of a calibrated SVM's six solves costs several times the solve.
    """
    count = len(signs)
    weights, diagonal, residuals = np.zeros(count), np.zeros(count), np.zeros(count)
    lower, upper = np.zeros(count), np.zeros(count)
    for row in range(count):
        diagonal[row], residuals[row] = kernel[row, row], signs[row]
        lower[row], upper[row] = penalty * min(signs[row], 0), penalty * max(signs[row], 0)

    for _ in range(MAX_STEPS):
        # Working set selection: the maximal violator, then the best second-order gain.
        rising, max_residual = 0, -np.inf
        for row in range(count):
            if residuals[row] >= max_residual and weights[row] < upper[row]:
                rising, max_residual = row, residuals[row]
        falling, min_residual, gain, curvature = 0, np.inf, 0.0, 1.0
        for row in range(count):
            if weights[row] > lower[row]:
                min_residual = min(min_residual, residuals[row])
                gap = max(max_residual - residuals[row], 0.0)
                pair_curvature = diagonal[rising] + diagonal[row] - 2 * kernel[rising, row]
                pair_curvature = max(pair_curvature, MIN_CURVATURE)
                if gap * gap * curvature >= gain * pair_curvature:
                    falling, gain, curvature = row, gap * gap, pair_curvature
        if max_residual - min_residual < TOLERANCE:
            break
        max_rise, max_fall = upper[rising] - weights[rising], weights[falling] - lower[falling]
        step = min((max_residual - residuals[falling]) / curvature, max_rise, max_fall)
        weights[rising] = upper[rising] if step == max_rise else weights[rising] + step
        weights[falling] = lower[falling] if step == max_fall else weights[falling] - step
        for row in range(count):
            residuals[row] -= step * (kernel[rising, row] - kernel[falling, row])

    total, on_margin = 0.0, 0
    for row in range(count):
        if lower[row] < weights[row] < upper[row]:
            total, on_margin = total + residuals[row], on_margin + 1
    return weights, total / on_margin if on_margin else (max_residual + min_residual) / 2
