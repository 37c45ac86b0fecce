"""Regressors of continuous ratings: `auto` and the ridge baseline. See docs/ratings.md."""

import copy
from collections.abc import Sequence
from functools import partial
from typing import Self

import numpy as np

from affectflow.learn._gaussian_process import (
    MAX_CANDIDATES,
    GaussianProcess,
    fit_kernel_amplitudes,
    select_by_variance_reduction,
)
from affectflow.learn._linalg import NystroemMap, fit_multiview_cca, fit_within_speaker_pca
from affectflow.learn._preprocessing import ViewScaler, compute_column_means
from affectflow.learn.continuous.estimator import Regressor
from affectflow.learn.continuous.layers import KernelFeatureMap, KernelRegressionHead, WindowIndex
from affectflow.learn.distillation import distil_regression_head
from affectflow.learn.layers import LINEAR_CLIP, split_columns, split_rows
from affectflow.learn.lending import Lender
from affectflow.learn.transfer import fit_transfer_projection

LANDMARK_COUNT, JITTER = 1000, 1e-4  # Of the Nystroem map. The jitter is relative to the amplitude.
MAX_LIKELIHOOD_ROWS = 400  # The marginal likelihood, whose cost is cubic, uses this many ratings.
PRIOR_NOISE = 0.25  # The noise variance's prior median, relative to the ratings' variance.
NOISE_FACTORS = 3.0 ** np.arange(7)
"""The likelihood assumes independent rows. For windows or many rows, cross-validation chooses one
of these factors on the noise variance."""
RIDGE_PENALTIES = np.logspace(3, -4, 15)
MAX_PCA_ROWS, MAX_RANK = 4000, 100  # Of each view's PCA, and of the CCA.
ROWS_PER_COMPONENT, WHITENING_RIDGE = 8, 0.02
"""Of the whitening, with the ridge relative to a view's variance. Both were cross-validated."""
VIEWS_AMPLITUDE, CCA_AMPLITUDE, TRANSFER_AMPLITUDE = 1.6, 0.6, 2.0  # The kernels' prior medians.


class AutoRegressor(Regressor):
    """Multiple-kernel Gaussian process regression of ratings, with prediction intervals.

    There is an RBF kernel for each view, for the views' CCA and for the directions of `lenders`.
    The marginal likelihood sets their amplitudes. Rater bias and reaction lag are estimated too.

    `regression_head_` is distilled onto synthetic landmarks, and holds no training row. The
    estimator, and so a pickle of it, keeps up to 1,000 rated rows for `select_rows_to_rate`.

    Parameters
    ----------
    view_sizes : sequence of int, optional
        Widths of the views that are concatenated in `X`. By default, `X` is one view.
    random_state : int or None, default 0
        Seed of the folds and landmarks.

    References
    ----------
    Rasmussen and Williams (2006), Gaussian Processes for Machine Learning, chapters 5 and 8.

    Examples
    --------
    >>> X = np.linspace(0, 4, 41)[:, None]
    >>> AutoRegressor().fit(X, 1 + X[:, 0]).predict([[1], [3]]).round()
    array([2., 4.])
    """

    def fit(
        self,
        X: np.ndarray,
        y: np.ndarray,
        groups: np.ndarray | None = None,
        augmented_features: np.ndarray | None = None,
        lenders: Sequence[Lender] = (),
        raters: np.ndarray | None = None,
        window_index: WindowIndex | None = None,
    ) -> Self:
        """Fit the model to rated and unrated rows.

        Parameters
        ----------
        X, groups, augmented_features, lenders
            As in `AutoClassifier.fit`.
        y : array of shape (n_samples,) or (n_samples, n_raters)
            Ratings, with NaN where there is none.
        raters : int array in the shape of `y`, optional
            The rater of each rating. By default, each column is one rater.
        window_index : WindowIndex, optional
            Marks the rows as windows of traces. The lag and smoothing are then fitted, and
            `predict` needs a `window_index` too.
        """
        data = self._validate_training_data(X, y, groups, augmented_features, raters, window_index)
        X_all, all_rows = data.stack_features(slice(None))
        speakers = data.groups[all_rows]
        feature_map, prior = _fit_feature_map(X_all, self.view_sizes, speakers, lenders)
        self.feature_map_, self.centre_ = feature_map, compute_column_means(data.X)

        rng, means = np.random.default_rng(self.random_state), data.aligned_ratings.means
        rated_rows = rng.permutation(np.flatnonzero(~np.isnan(means)))
        subset = rated_rows[:MAX_LIKELIHOOD_ROWS]
        points = feature_map.transform(data.X[subset])
        targets = (means[subset] - means[subset].mean()) / (means[subset].std() or 1)
        kernels = feature_map.compute_block_kernels(points, points)
        amplitudes, self.noise_ = fit_kernel_amplitudes(kernels, targets, prior, PRIOR_NOISE)

        candidates = rng.permutation(data.stack_features(rated_rows[:LANDMARK_COUNT])[0])
        landmarks = feature_map.transform(candidates[:LANDMARK_COUNT]).astype(np.float32)
        kernel = partial(feature_map.compute_kernel, amplitudes, landmarks=landmarks)
        nystroem = NystroemMap.fit(kernel(landmarks.astype(float)), JITTER * amplitudes.sum())
        X_used, rows = data.stack_features(data.fold_ids >= 0)
        design_blocks = [
            nystroem.transform(kernel(feature_map.transform(block))).astype(np.float32)
            for block in split_rows(X_used)
        ]
        tunes_noise = window_index or len(rated_rows) > len(subset)
        penalties = self.noise_ * (NOISE_FACTORS if tunes_noise else NOISE_FACTORS[:1])
        coef, intercept = self._fit_ridge(data, np.vstack(design_blocks), rows, penalties)
        weights = nystroem.to_kernel_weights(coef)
        self._teacher = KernelRegressionHead(amplitudes, landmarks, weights, intercept)
        sample = rng.permutation(len(X_all))[:LANDMARK_COUNT]
        self.regression_head_ = distil_regression_head(
            self._teacher, feature_map, X_all[sample], speakers[sample], rng
        )
        return self

    def _compute_outputs(self, X: np.ndarray) -> np.ndarray:
        return self.regression_head_.compute_outputs(self.feature_map_, X)

    def adapted(self, X: np.ndarray) -> Self:
        """Return a copy for another corpus, which maps the mean of `X` to the training mean."""
        model = copy.copy(self)
        model.centre_ = np.where(np.isnan(X).all(axis=0), self.centre_, compute_column_means(X))
        mean = self.feature_map_.mean + model.centre_ - self.centre_
        model.feature_map_ = self.feature_map_._replace(mean=mean)
        return model

    def select_rows_to_rate(self, X: np.ndarray, count: int) -> np.ndarray:
        """Return up to `count` indices into the unrated `X`, by greedy variance reduction."""
        rows = np.random.default_rng(0).permutation(len(X))[: max(count, MAX_CANDIDATES)]
        if count < 1 or len(rows) == 0:
            return rows[:0]
        kernel = partial(self.feature_map_.compute_kernel, self._teacher.amplitudes)
        train = self._teacher.landmarks.astype(float)
        test = self.feature_map_.transform(X[rows[:MAX_CANDIDATES]])
        process = GaussianProcess(kernel(train, train), self.noise_)
        covariance = process.compute_posterior_covariance(kernel(test, test), kernel(test, train))
        best = select_by_variance_reduction(covariance, self.noise_, np.ones(len(test)), count)
        return np.concatenate([rows[best], np.delete(rows, best)])[:count]


class RidgeRegressor(Regressor):
    """Ridge regression on the scaled views, with a penalty tuned by grouped cross-validation.

    It has `AutoRegressor`'s parameters, and its corrections for rater bias, lag and shrinkage.

    Examples
    --------
    >>> X = np.linspace(0, 4, 41)[:, None]
    >>> RidgeRegressor().fit(X, 1 + X[:, 0]).predict([[1], [3]]).round()
    array([2., 4.])
    """

    def fit(
        self,
        X: np.ndarray,
        y: np.ndarray,
        groups: np.ndarray | None = None,
        augmented_features: np.ndarray | None = None,
        raters: np.ndarray | None = None,
        window_index: WindowIndex | None = None,
    ) -> Self:
        """See `AutoRegressor.fit`. Unrated rows affect only the scaling."""
        data = self._validate_training_data(X, y, groups, augmented_features, raters, window_index)
        self.scaler_ = ViewScaler.fit(data.stack_features(slice(None))[0], self.view_sizes)
        X_used, rows = data.stack_features(data.fold_ids >= 0)
        scaled = self.scaler_.transform(X_used)
        # The coefficients lie in the row space, which is the smaller space for wide data.
        basis = np.linalg.qr(scaled[: scaled.shape[1]].T)[0]
        coef, intercept = self._fit_ridge(
            data, scaled @ basis, rows, RIDGE_PENALTIES, max_failures=4
        )
        self.coef_, self.intercept_ = (basis @ coef).T, intercept
        return self

    def _compute_outputs(self, X: np.ndarray) -> np.ndarray:
        return self.scaler_.transform(X) @ self.coef_.T + self.intercept_


def _fit_feature_map(
    X: np.ndarray, view_sizes: Sequence[int] | None, groups: np.ndarray, lenders: Sequence[Lender]
) -> tuple[KernelFeatureMap, np.ndarray]:
    """Return a map to the views, their CCA and any transferred directions, and prior amplitudes."""
    rows = np.random.default_rng(0).permutation(len(X))[:MAX_PCA_ROWS]
    # The difference of two stored means would reveal the rows that only one of them covers.
    standardiser, sizes = ViewScaler.fit(X, view_sizes)
    z_scores, groups = standardiser.transform(X[rows]).clip(-LINEAR_CLIP, LINEAR_CLIP), groups[rows]
    views = split_columns(z_scores, sizes)
    whiteners = [_fit_whitener(view, groups) for view in views]
    projections = [fit_multiview_cca(views, whiteners, MAX_RANK, groups)]
    amplitudes = [*[VIEWS_AMPLITUDE / len(views)] * len(views), CCA_AMPLITUDE]
    if transfer := fit_transfer_projection(lenders, sizes, 0):
        projections.append(transfer.directions)
        amplitudes.append(TRANSFER_AMPLITUDE)

    blocks = [*views, *(z_scores @ projection for projection in projections)]
    widths = np.array([block.shape[1] for block in blocks])
    scales = np.repeat([_compute_variance_scale(block) for block in blocks], widths)
    feature_map = KernelFeatureMap(*standardiser, np.hstack(projections), scales, widths)
    return feature_map, np.array(amplitudes)


def _fit_whitener(view: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Project `view` onto its within-speaker PCA, and whiten by the total covariance there."""
    view = np.asfortranarray(view)
    scale = _compute_variance_scale(view)
    _, components = fit_within_speaker_pca(view, groups, MAX_RANK, ROWS_PER_COMPONENT)
    scores = scale * view @ components.T
    variances, axes = np.linalg.eigh(scores.T @ scores / len(view))
    return (scale * components.T @ axes / np.sqrt(variances + WHITENING_RIDGE)).astype(float)


def _compute_variance_scale(points: np.ndarray) -> float:
    """Return the factor that brings the total variance of `points` to 1, or 0 without variance."""
    deviation = float(np.sqrt(points.var(axis=0).sum()))
    return 1 / deviation if deviation > 1e-9 else 0.0
