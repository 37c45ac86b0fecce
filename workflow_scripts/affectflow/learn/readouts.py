"""Tuned linear readouts of a hidden layer, for many training sets, label forms and folds at once.

Least squares needs only Gram matrices. Overlapping sets share their terms, a fold subtracts its
rows from the total, and all label forms are solved together, which makes Kim and Kim's grid cheap.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax

from affectflow.learn._ridge import solve_ridge, solve_softmax


class TunedReadout(NamedTuple):
    penalty: float
    weights: np.ndarray  # (n_units, n_classes), fitted without the validation rows.


class ReadoutGrid:
    """A readout for each training set and label form.

    `set_masks` is `(n_samples, n_sets)` and `targets` is `(n_samples, n_forms, n_classes)`.
    `tuned[set][form]` has the penalty whose fit on `train_mask` has the lowest loss on
    `validation_mask`, or the middle penalty if either is empty. Other rows can be test rows.
    """

    def __init__(
        self,
        hidden: np.ndarray,
        targets: np.ndarray,
        set_masks: np.ndarray,
        train_mask: np.ndarray,
        validation_mask: np.ndarray,
        penalties: Sequence[float],
        loss: str,
    ) -> None:
        self._hidden, self._targets, self._set_masks, self._loss = hidden, targets, set_masks, loss
        self._penalties = sorted(penalties, reverse=True)
        grams, products = self._compute_sums(train_mask)
        self.tuned = [
            self._tune(mask & train_mask, mask & validation_mask, gram, product)
            for mask, gram, product in zip(set_masks.T, grams, products, strict=True)
        ]
        self._unused_mask = ~(train_mask | validation_mask)
        validation_grams, validation_products = self._compute_sums(validation_mask)
        self._tuning_sums = grams + validation_grams, products + validation_products
        self._total_sums: tuple[np.ndarray, np.ndarray] | None = None

    def fit_weights(self, test_mask: np.ndarray | None = None) -> np.ndarray:
        """Refit without `test_mask`: `(n_sets, n_forms, n_units, n_classes)`, NaN without rows."""
        test_mask = np.zeros_like(self._unused_mask) if test_mask is None else test_mask
        form_count, class_count = shape = self._targets.shape[1:]
        weights = np.full((len(self.tuned), form_count, self._hidden.shape[1], class_count), np.nan)
        for index, (gram, products) in enumerate(zip(*self._sum_without(test_mask), strict=True)):
            row_mask, readouts = self._set_masks[:, index] & ~test_mask, self.tuned[index]
            if not row_mask.any():
                continue
            if self._loss == "squared":
                for penalty in {readout.penalty for readout in readouts}:
                    form_mask = [readout.penalty == penalty for readout in readouts]
                    solved = solve_ridge(gram, products, penalty).reshape(-1, *shape)
                    weights[index, form_mask] = solved.swapaxes(0, 1)[form_mask]
                continue
            X, targets = self._hidden[row_mask], self._targets
            for form, readout in enumerate(readouts):
                weights[index, form] = solve_softmax(X, targets[row_mask, form], gram, *readout)
        return weights

    def _sum_without(self, test_mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if np.array_equal(test_mask, self._unused_mask):
            return self._tuning_sums
        if self._total_sums is None:
            grams, products = self._compute_sums(self._unused_mask)
            self._total_sums = grams + self._tuning_sums[0], products + self._tuning_sums[1]
        grams, products = self._compute_sums(test_mask)
        return np.subtract(self._total_sums[0], grams, out=grams), self._total_sums[1] - products

    def _compute_sums(self, row_mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each set's `H'H` and `H'T` over `row_mask`, multiplying shared rows only once."""
        set_count, unit_count = self._set_masks.shape[1], self._hidden.shape[1]
        targets = self._targets.reshape(len(row_mask), -1)
        grams = np.zeros((set_count, unit_count, unit_count))
        products = np.zeros((set_count, unit_count, targets.shape[1]))
        set_bits = row_mask * (self._set_masks @ (1 << np.arange(set_count)))
        for bits in np.unique(set_bits[set_bits > 0]):
            rows = np.flatnonzero(set_bits == bits)
            hidden = self._hidden[rows].astype(np.float64)
            gram, product = hidden.T @ hidden, hidden.T @ targets[rows]
            for index in np.flatnonzero(self._set_masks[rows[0]]):
                grams[index] += gram
                products[index] += product
        return grams, products

    def _tune(
        self, train: np.ndarray, validation: np.ndarray, gram: np.ndarray, products: np.ndarray
    ) -> list[TunedReadout]:
        (_, form_count, class_count), penalties = self._targets.shape, self._penalties
        if not (train.any() and validation.any()):
            penalty = penalties[len(penalties) // 2]
            return [TunedReadout(penalty, np.zeros((len(gram), class_count)))] * form_count
        if self._loss != "squared":
            return [self._tune_softmax(train, validation, gram, form) for form in range(form_count)]
        path = np.hstack([solve_ridge(gram, products, penalty) for penalty in penalties])
        shape = (-1, len(penalties), form_count, class_count)
        errors = (self._hidden[validation] @ path).reshape(shape) - self._targets[validation, None]
        best, path = np.einsum("ipfc,ipfc->pf", errors, errors).argmin(axis=0), path.reshape(shape)
        return [TunedReadout(penalties[i], path[:, i, form]) for form, i in enumerate(best)]

    def _tune_softmax(
        self, train: np.ndarray, validation: np.ndarray, gram: np.ndarray, form: int
    ) -> TunedReadout:
        """Lower the penalty, with warm starts, until the validation cross-entropy rises."""
        X_train, X_validation = self._hidden[train], self._hidden[validation]
        targets = self._targets[:, form]
        min_loss, best = np.inf, TunedReadout(np.nan, np.zeros((len(gram), targets.shape[1])))
        for penalty in self._penalties:
            weights = solve_softmax(X_train, targets[train], gram, penalty, best.weights)
            loss = -np.vdot(targets[validation], log_softmax(X_validation @ weights, axis=1))
            if loss >= min_loss:
                break
            min_loss, best = loss, TunedReadout(penalty, weights)
        return best


def tune_readout(
    X: np.ndarray, y: np.ndarray, validation: np.ndarray, penalties: Sequence[float], loss: str
) -> ReadoutGrid:
    """Return a grid of one set of all rows and one label form: `y` is `(n_samples, n_classes)`."""
    all_rows = np.ones((len(X), 1), dtype=bool)
    return ReadoutGrid(X, y[:, None], all_rows, ~validation, validation, penalties, loss)
