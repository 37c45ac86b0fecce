"""The base class of the regressors: everything but the design matrix of their ridge regression."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtrit
from sklearn.base import RegressorMixin
from sklearn.utils import check_array, check_consistent_length, column_or_1d
from sklearn.utils.validation import validate_data

from affectflow.learn._preprocessing import ViewScaler, assign_folds, stack_augmented
from affectflow.learn._ridge import CrossValidatedRidge
from affectflow.learn.continuous.layers import (
    COVERAGE,
    RegressionCalibration,
    TraceFilter,
    WindowIndex,
)
from affectflow.learn.continuous.rater_bias import estimate_rater_bias
from affectflow.learn.continuous.rating_matrix import RatingMatrix
from affectflow.learn.continuous.timing import estimate_lag, find_lagged_rows, fit_trace_filter
from affectflow.learn.estimator import Estimator

FOLD_COUNT = 8
RATER_CORRELATION = 0.6  # Of a model's errors against two raters, so a second one adds little.
VARIANCE_PENALTY_FACTORS = np.array([1e6, 100, 30, 10, 3, 1])
"""Penalties for the raters' variance, relative to the mean's. The first predicts a constant."""
MAX_SCALE_FACTOR, MAX_SMALL_SAMPLE_SCALE_FACTOR = 2.0, 1.5
"""Without a cap, an uninformative model's predictions would be expanded to the whole scale."""
MIN_LARGE_SAMPLE = 100  # From this many rows, the value range and error quantile are empirical.


class TrainingData(NamedTuple):
    X: np.ndarray
    ratings: RatingMatrix
    groups: np.ndarray
    augmented_features: np.ndarray | None
    window_index: WindowIndex | None
    fold_ids: np.ndarray  # -1 for the rows that only serve as unlabelled data.
    lag: int  # In window steps.

    @property
    def aligned_ratings(self) -> RatingMatrix:
        """Each row's targets: the ratings `lag` steps later."""
        index = self.window_index
        return self.ratings.take(find_lagged_rows(index, self.lag)) if index else self.ratings

    def stack_features(self, rows: np.ndarray | slice) -> tuple[np.ndarray, np.ndarray]:
        """Return `stack_augmented` of `rows`."""
        augmented = self.augmented_features
        return stack_augmented(self.X[rows], None if augmented is None else augmented[rows])


@dataclass(eq=False, repr=False)
class Regressor(RegressorMixin, Estimator):
    """A subclass defines `fit` and `_compute_outputs`. See `AutoRegressor` for the arguments."""

    view_sizes: Sequence[int] | None = None
    random_state: int | None = 0

    def predict(self, X: np.ndarray, window_index: WindowIndex | None = None) -> np.ndarray:
        """Return the `(n_samples,)` predicted means of the raters."""
        return np.asarray(self.predict_table(X, window_index)["rating"])

    def predict_table(self, X: np.ndarray, window_index: WindowIndex | None = None) -> pd.DataFrame:
        """Return a row of predictions for each row of `X`.

        `rating` is the raters' mean, `low` to `high` its 90% interval, and `rater_sd` the raters'
        standard deviation. `expected` and `sd` give the normal distribution of one further rating.
        """
        outputs = self._compute_outputs(self._validate_features(X))
        outputs = self.trace_filter_.apply(outputs, window_index)
        table = pd.DataFrame(self.calibration_.compute_columns(outputs))
        sd = np.hypot(self.calibration_.error_sd, table["rater_sd"].fillna(0))
        return table.assign(expected=outputs[:, 0], sd=sd)

    def _compute_outputs(self, X: np.ndarray) -> np.ndarray:
        """Return `(n_samples, 2)`: the unfiltered expected rating and the raters' variance."""
        raise NotImplementedError

    def _validate_training_data(
        self,
        X: np.ndarray,
        y: np.ndarray,
        groups: np.ndarray | None,
        augmented: np.ndarray | None,
        raters: np.ndarray | None,
        window_index: WindowIndex | None,
    ) -> TrainingData:
        """Validate the arguments of `fit`, assign folds and estimate the lag."""
        X = validate_data(self, X, ensure_all_finite="allow-nan")
        if np.asarray(y).shape[1:] < (2,):
            y = column_or_1d(y, warn=raters is None)
        y = check_array(y, ensure_2d=False, dtype=float, ensure_all_finite="allow-nan")
        groups = np.arange(len(X)) if groups is None else np.asarray(groups)
        check_consistent_length(X, y, groups)
        ratings = RatingMatrix.from_array(y, raters)
        augmented = None if augmented is None else np.reshape(augmented, X.shape)
        if np.count_nonzero(ratings.counts) < 2:
            raise ValueError("y has ratings for one sample or none, but needs two or more.")
        fold_ids, lag = self._assign_folds(ratings.counts > 0, groups, window_index), 0
        if window_index:
            scaled = ViewScaler.fit(X, self.view_sizes).transform(X)
            lag = estimate_lag(scaled, ratings.means, window_index, fold_ids)
        return TrainingData(X, ratings, groups, augmented, window_index, fold_ids, lag)

    def _assign_folds(
        self, rated_mask: np.ndarray, groups: np.ndarray, index: WindowIndex | None
    ) -> np.ndarray:
        # Filtering a trace also needs the outputs of its unrated windows.
        mask = np.isin(index.recordings, index.recordings[rated_mask]) if index else rated_mask
        if index and len(np.unique(groups[mask])) in (1, mask.sum()):
            # Adjacent windows overlap, so without speakers the folds are contiguous in time.
            keys, quantiles = index.compute_sort_keys(), np.arange(1, FOLD_COUNT) / FOLD_COUNT
            groups = np.searchsorted(np.quantile(keys[rated_mask], quantiles, method="lower"), keys)
        fold_ids, rng = np.full(len(mask), -1), np.random.default_rng(self.random_state)
        fold_ids[mask] = assign_folds(groups[mask], FOLD_COUNT, rng)
        return fold_ids

    def _fit_ridge(
        self,
        data: TrainingData,
        design: np.ndarray,
        rows: np.ndarray,
        penalties: np.ndarray,
        max_failures: int = 1,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the coefficients and intercepts of both outputs, and fit the post-processing.

        `design` and `rows` correspond to `data.stack_features(data.fold_ids >= 0)`.
        """
        used_rows = np.flatnonzero(data.fold_ids >= 0)
        count = len(used_rows)
        aligned, fold_ids = data.aligned_ratings.take(used_rows), data.fold_ids[used_rows]
        sample_weight = aligned.counts / (1 + (aligned.counts - 1) * RATER_CORRELATION)
        sample_weight *= np.count_nonzero(sample_weight) / sample_weight[rows].sum()
        ridge = CrossValidatedRidge(design, sample_weight[rows], fold_ids[rows])

        targets = _impute_mean(aligned.means)
        penalty, predicted = ridge.tune_penalty(targets[rows], penalties, max_failures)
        self.rater_bias_ = estimate_rater_bias(aligned, predicted[:count])
        ratings = data.ratings.take(used_rows)
        y_true = ratings.means
        if len(self.rater_bias_):
            # Each fold is corrected by the other folds' estimate, as a new speaker would be.
            for mask in (fold_ids == fold for fold in np.unique(fold_ids)):
                bias = estimate_rater_bias(aligned.take(~mask), predicted[:count][~mask])
                targets[mask] = aligned.take(mask).subtract_rater_bias(bias).means
                corrected = ratings.take(mask).subtract_rater_bias(bias)
                y_true[mask] = corrected.means.clip(*ratings.value_range)
            targets = _impute_mean(targets)
            penalty, predicted = ridge.tune_penalty(targets[rows], penalties, max_failures)

        self.trace_filter_, predicted, mask = TraceFilter(), predicted[:count], ratings.counts > 0
        if data.window_index:
            window_index = data.window_index.take(used_rows)
            self.trace_filter_ = fit_trace_filter(predicted, y_true, window_index, data.lag)
            predicted = self.trace_filter_.apply(predicted, window_index)
        self.calibration_ = fit_regression_calibration(
            predicted[mask], y_true[mask], ratings.take(mask), fold_ids[mask]
        )
        weights = np.zeros((design.shape[1] + 1, 2))
        weights[:, 0] = ridge.fit_weights(targets[rows], penalty)
        if self.calibration_.rater_variance:
            variances = _impute_mean(aligned.variances)[rows]
            penalty, _ = ridge.tune_penalty(variances, penalty * VARIANCE_PENALTY_FACTORS)
            weights[:, 1] = ridge.fit_weights(variances, penalty)
        return weights[:-1], weights[-1]


def fit_regression_calibration(
    predicted: np.ndarray, y_true: np.ndarray, ratings: RatingMatrix, fold_ids: np.ndarray
) -> RegressionCalibration:
    """Fit the scale and interval to the out-of-fold predictions of rated rows.

    Matching the variance of `y_true` maximises the concordance.
    """
    errors, variances = predicted - y_true, ratings.variances
    mse = float(np.mean(errors**2))
    rater_variance = float(np.nanmean(variances)) if np.isfinite(variances).any() else None
    sampling_variance = (rater_variance or 0) * np.mean(1 / ratings.counts)
    z, t = stdtrit([np.inf, _estimate_degrees_of_freedom(errors, fold_ids)], (1 + COVERAGE) / 2)
    is_large = len(y_true) >= MIN_LARGE_SAMPLE
    half_width = t / z * np.quantile(abs(errors), COVERAGE) if is_large else t * np.sqrt(mse)
    max_factor = MAX_SCALE_FACTOR if is_large else MAX_SMALL_SAMPLE_SCALE_FACTOR
    return RegressionCalibration(
        centre=float(y_true.mean()),
        scale_factor=float(np.clip(y_true.std() / max(predicted.std(), 1e-300), 1, max_factor)),
        interval_half_width=float(half_width),
        error_sd=float(np.sqrt(max(mse - sampling_variance, 0))),
        rater_variance=rater_variance,
        value_range=ratings.value_range if is_large else None,
    )


def _estimate_degrees_of_freedom(errors: np.ndarray, fold_ids: np.ndarray) -> float:
    """Satterthwaite's estimate, which is low where a few speakers' offsets dominate `errors`."""
    _, folds, sizes = np.unique(fold_ids, return_inverse=True, return_counts=True)
    between = (np.bincount(folds, errors) ** 2 / sizes).sum() / max(errors @ errors, 1e-300)
    return float(1 / (between**2 / len(sizes) + (1 - between) ** 2 / (len(errors) - 1)))


def _impute_mean(values: np.ndarray) -> np.ndarray:
    nan_mask = np.isnan(values)
    return np.where(nan_mask, 0 if nan_mask.all() else values[~nan_mask].mean(), values)
