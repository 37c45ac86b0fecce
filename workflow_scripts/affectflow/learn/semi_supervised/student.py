"""The linear student: LDA on the teacher's pseudo-labels, mixed with logistic regression."""

from typing import NamedTuple

import numpy as np
from sklearn.linear_model import Ridge

from affectflow.learn._preprocessing import compute_unit_scale
from affectflow.learn.estimator import compute_logit_scale
from affectflow.learn.layers import split_columns
from affectflow.learn.semi_supervised.teacher import compute_pseudo_labels
from affectflow.learn.supervised import Layer, fit_logistic_layer
from affectflow.learn.transfer import TransferProjection
from affectflow.learn.view_weights import compute_effective_rank_weights, fit_ridge_view_weights

RIDGE, SMALL_SAMPLE_RIDGE = 1e-3, 1.5  # LDA's loading per view is the first + the second / n_rows.
LOGISTIC_WEIGHT = 0.5  # The logistic regression's weight is this times the labelled fraction.
STACKING_LABEL_RANGE, MAX_STACKING_WEIGHT = (150, 400), 0.95
"""Over this range of label counts, cross-validated view weights ramp in up to this weight."""


class Student(NamedTuple):
    coef: np.ndarray
    intercept: np.ndarray
    targets: np.ndarray  # Each row's soft label or pseudo-label.
    embedding: np.ndarray | None  # The teacher's, if any row was unlabelled.


def fit_student(
    features: np.ndarray,
    rows: np.ndarray,
    soft_labels: np.ndarray,
    view_sizes: np.ndarray,
    groups: np.ndarray,
    transfer: TransferProjection | None,
) -> Student:
    """`features` are scaled. They and `rows` are as `stack_augmented` returns them."""
    count, labelled_mask = len(soft_labels), soft_labels.any(axis=1)
    views = split_columns(features[:count], view_sizes)
    targets, view_weights, embedding = soft_labels, compute_effective_rank_weights(views), None
    if not labelled_mask.all():
        targets, view_weights, embedding = compute_pseudo_labels(
            features[:count], soft_labels, groups, view_sizes, view_weights, transfer
        )
    ramp = np.interp(labelled_mask.sum(), STACKING_LABEL_RANGE, (0, MAX_STACKING_WEIGHT))
    if ramp and len(views) > 1:
        views = [view[labelled_mask] for view in views]
        stacked = fit_ridge_view_weights(views, soft_labels[labelled_mask], groups[labelled_mask])
        view_weights = (1 - ramp) * view_weights + ramp * stacked

    features, rows = impute_augmented_rows(features, rows, count)
    design = DesignMatrix(features, view_sizes, view_weights, transfer)
    coef, intercept = design.fit_discriminant(targets[rows], count)
    logistic_coef, logistic_intercept = design.fit_logistic(soft_labels[rows])
    weight = LOGISTIC_WEIGHT * labelled_mask.mean() * (1 - 0.8 * ramp)
    logistic_scale = compute_logit_scale(features @ logistic_coef.T)
    gain = (1 - weight) * logistic_scale / compute_logit_scale(features @ coef.T)
    intercept = gain * intercept + weight * logistic_intercept
    return Student(gain * coef + weight * logistic_coef, intercept, targets, embedding)


def impute_augmented_rows(
    features: np.ndarray, rows: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Extend the result of `stack_augmented` on `count` rows, so that every row has a copy.

    Each feature's change in the real copies is regressed on its original value. An imputed copy
    takes the predicted change plus the residual of a real copy. Each residual then occurs in
    several classes, so a linear model learns to ignore it.
    """
    copied_rows, missing_rows = rows[count:], np.setdiff1d(rows, rows[count:])
    if not len(copied_rows):
        return features, rows
    changes = features[count:] - features[copied_rows]
    centred = features[copied_rows] - features[copied_rows].mean(axis=0)
    # A slope of 0 preserves the feature, and one of -1 erases it.
    slopes = ((centred * changes).sum(axis=0) / ((centred**2).sum(axis=0) + 1e-9)).clip(-1, 0)
    residuals = changes - slopes * features[copied_rows]
    # The rows' order may follow their classes, so the residuals are assigned at random.
    donors = np.random.default_rng(0).permutation(len(missing_rows)) % len(copied_rows)
    imputed = (1 + slopes) * features[missing_rows] + residuals[donors]
    return np.vstack([features, imputed]), np.r_[rows, missing_rows]


class DesignMatrix:
    """Weighted views, and transferred directions with at most the views' variance.

    Those directions are linear in the features. They only lower the penalty on a model that uses
    them, so the labels can overrule the sources. Fitted layers apply to the original `features`.
    """

    def __init__(
        self,
        features: np.ndarray,
        view_sizes: np.ndarray,
        view_weights: np.ndarray,
        transfer: TransferProjection | None,
    ) -> None:
        self._view_count = count = len(view_sizes)
        self._scales = np.repeat(np.sqrt(count * view_weights, dtype=np.float32), view_sizes)
        directions = transfer.directions if transfer else np.zeros((features.shape[1], 0), "f4")
        variance = count * transfer.weight if transfer else 0
        self._projection = directions * (compute_unit_scale(features @ directions) * variance**0.5)
        self._values = np.hstack([features * self._scales, features @ self._projection])

    def fit_discriminant(self, soft_labels: np.ndarray, sample_count: int) -> Layer:
        """`sample_count` excludes augmented rows."""
        ridge = self._view_count * (RIDGE + SMALL_SAMPLE_RIDGE / sample_count)
        return self._to_feature_space(*fit_discriminant_layer(self._values, soft_labels, ridge))

    def fit_logistic(self, soft_labels: np.ndarray) -> Layer:
        return self._to_feature_space(*fit_logistic_layer(self._values, soft_labels))

    def _to_feature_space(self, coef: np.ndarray, intercept: np.ndarray) -> Layer:
        view_coef, transfer_coef = np.split(coef, [len(self._scales)], axis=1)
        return view_coef * self._scales + transfer_coef @ self._projection.T, intercept


def fit_discriminant_layer(features: np.ndarray, soft_labels: np.ndarray, ridge: float) -> Layer:
    """Fit LDA with a uniform prior and `ridge` on the within-class covariance's diagonal."""
    class_prior, centre = soft_labels.mean(axis=0), features.mean(axis=0)
    targets = (soft_labels / class_prior).astype(features.dtype)
    means = targets.T @ features / len(features) - centre
    # Ridge regression applies the inverse total covariance, in its primal or dual form. The
    # Woodbury identity converts that to the inverse within-class covariance.
    ridge_coef = Ridge(ridge * len(features), solver="cholesky").fit(features, targets).coef_
    coef = np.linalg.solve(np.eye(len(means)) - ridge_coef @ means.T * class_prior, ridge_coef)
    return coef, -(coef * (centre + means / 2)).sum(axis=1)
