"""Logistic regression and SVM baselines, tuned by grouped cross-validation."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import Any, Self

import numpy as np
from scipy.linalg import solve_triangular
from sklearn import config_context
from sklearn.svm import SVC

from affectflow.learn._preprocessing import ViewScaler, assign_folds
from affectflow.learn.estimator import ABSENT_LOGIT, Classifier
from affectflow.learn.supervised import Layer, fit_logistic_layer

# These constants are conventions, which no benchmark tunes. Each fit searches the two grids, which
# step by decades. Rows have a squared norm of about 1, so C is that for z-scores times n_features.
# The first setting of each grid is the default where cross-validation is impossible.
PENALTIES = (1.0, 0.1, 0.01, 1e-3, 1e-4)
SVM_SETTINGS = (
    *(("linear", c) for c in (1.0, 0.1, 10.0, 100.0)),
    *(("rbf", c) for c in (1.0, 10.0, 100.0)),
)
INNER_FOLDS, MAX_TUNING_ROWS = 3, 1500  # They bound the cost of the search.
MAX_STEPS = 300  # Of L-BFGS. The weakest penalties converge long after their predictions have.
MAX_ROWS_PER_SVM = 5000  # An SVM's cost is quadratic, so more rows are split over an ensemble.


class TunedClassifier(Classifier):
    """Learns each labelled row's top class, with balanced class weights.

    `best_setting_` is the one of `settings` with the highest cross-validated UAR.
    """

    settings: Sequence

    def __init__(self, view_sizes: Sequence[int] | None = None) -> None:
        self.view_sizes = view_sizes

    def fit(self, X: np.ndarray, y: np.ndarray, groups: np.ndarray | None = None) -> Self:
        X, votes, groups = self._validate_training_data(X, y, groups)
        rng = np.random.default_rng(0)
        rows = rng.permutation(np.flatnonzero(votes.any(axis=1)))
        # Ties are broken at random, since argmax would always choose the first class.
        labels = (votes[rows] + 1e-9 * rng.random(votes[rows].shape)).argmax(axis=1)
        self.scaler_ = ViewScaler.fit(X[rows], self.view_sizes)
        self.observed_classes_ = np.unique(labels)
        points, subset = self._scale(X[rows]), slice(MAX_TUNING_ROWS)
        fold_ids = assign_folds(groups[rows][subset], INNER_FOLDS, rng)
        with config_context(assume_finite=True, skip_parameter_validation=True):
            self.best_setting_ = self._select_setting(points[subset], labels[subset], fold_ids)
        if len(self.observed_classes_) > 1:
            self._fit(points, labels)
        return self

    def logits(self, X: np.ndarray) -> np.ndarray:
        points, observed = self._scale(self._validate_features(X)), self.observed_classes_
        logits = np.full((len(points), len(self.classes_)), ABSENT_LOGIT)
        logits[:, observed] = self._compute_scores(points) if len(observed) > 1 else 0
        return logits

    def _scale(self, X: np.ndarray) -> np.ndarray:
        return self.scaler_.transform(X) / len(self.scaler_.view_sizes) ** 0.5

    def _select_setting(self, points: np.ndarray, y: np.ndarray, fold_ids: np.ndarray) -> Any:
        predicted, gram = np.full((len(self.settings), len(y)), -1), _compute_gram(points, points)
        for test_mask in (fold_ids == fold for fold in np.unique(fold_ids)):
            if len(np.unique(y[~test_mask])) > 1:
                predicted[:, test_mask] = list(self._iter_predictions(points, gram, y, test_mask))
        recalls = [(predicted[:, y == label] == label).mean(axis=1) for label in np.unique(y)]
        return self.settings[int(np.argmax(np.mean(recalls, axis=0)))]

    def _iter_predictions(
        self, points: np.ndarray, gram: np.ndarray, y: np.ndarray, test_mask: np.ndarray
    ) -> Iterator[np.ndarray]:
        """For each setting, fit the rows outside `test_mask` and yield predictions for it."""
        raise NotImplementedError

    def _fit(self, points: np.ndarray, y: np.ndarray) -> None:
        raise NotImplementedError

    def _compute_scores(self, points: np.ndarray) -> np.ndarray:
        raise NotImplementedError


class TunedLogistic(TunedClassifier):
    """Logistic regression with a tuned L2 penalty."""

    settings = PENALTIES

    def _iter_predictions(
        self, points: np.ndarray, gram: np.ndarray, y: np.ndarray, test_mask: np.ndarray
    ) -> Iterator[np.ndarray]:
        train, test = points[~test_mask], points[test_mask]
        if len(train) < points.shape[1]:
            train = _factorise_gram(gram[np.ix_(~test_mask, ~test_mask)])
            test = solve_triangular(train, gram[np.ix_(~test_mask, test_mask)], lower=True).T
        classes, layer = np.unique(y[~test_mask]), None
        for penalty in self.settings:
            coef, intercept = layer = self._fit_layer(train, y[~test_mask], penalty, layer)
            yield classes[(test @ coef.T + intercept).argmax(axis=1)]

    def _fit(self, points: np.ndarray, y: np.ndarray) -> None:
        if len(points) < points.shape[1]:
            factor = _factorise_gram(_compute_gram(points, points))
            coef, self.intercept_ = self._fit_layer(factor, y, self.best_setting_)
            dual_coef = solve_triangular(factor, coef.T, trans="T", lower=True)
            self.coef_ = dual_coef.T.astype(np.float32) @ points
        else:
            self.coef_, self.intercept_ = self._fit_layer(points, y, self.best_setting_)

    def _compute_scores(self, points: np.ndarray) -> np.ndarray:
        return np.asarray(points @ self.coef_.T + self.intercept_)

    def _fit_layer(
        self, X: np.ndarray, y: np.ndarray, penalty: float, initial: Layer | None = None
    ) -> Layer:
        # This restores unit variance per feature. On smaller values, the solver stops too early.
        scale, one_hot = self.n_features_in_**0.5, (y[:, None] == np.unique(y)).astype(float)
        initial = initial and (initial[0] / scale, initial[1])
        X = (scale * X).astype(np.float32)
        coef, intercept = fit_logistic_layer(X, one_hot, penalty * scale**2, initial, MAX_STEPS)
        return scale * coef, intercept


class TunedSvm(TunedClassifier):
    """A support vector machine with a tuned kernel (linear or RBF) and C."""

    settings = SVM_SETTINGS

    def _iter_predictions(
        self, points: np.ndarray, gram: np.ndarray, y: np.ndarray, test_mask: np.ndarray
    ) -> Iterator[np.ndarray]:
        kernels = {"linear": gram, "rbf": _gram_to_rbf(gram, gram.diagonal(), gram.diagonal())}
        for name, c in self.settings:
            model = _build_svm(c).fit(kernels[name][np.ix_(~test_mask, ~test_mask)], y[~test_mask])
            yield model.predict(kernels[name][np.ix_(test_mask, ~test_mask)])

    def _fit(self, points: np.ndarray, y: np.ndarray) -> None:
        count = -(-len(y) // MAX_ROWS_PER_SVM)
        self.machines_ = []
        for index in range(count):
            # Every SVM gets all rows of a class that is too small to split.
            mask = (np.arange(len(y)) % count == index) | (np.bincount(y)[y] < 20 * count)
            kernel_matrix = self._compute_kernel(points[mask], points[mask])
            model = _build_svm(self.best_setting_[1]).fit(kernel_matrix, y[mask])
            self.machines_.append((points[mask], model))

    def _compute_scores(self, points: np.ndarray) -> np.ndarray:
        """Sum each class's one-vs-one margins, squashed by tanh so that no easy pair dominates."""
        identity = np.eye(len(self.observed_classes_))
        signs = np.array([first - second for first, second in combinations(identity, 2)])
        margins = np.zeros((len(points), len(signs)))
        for train, model in self.machines_:
            for rows in np.array_split(np.arange(len(points)), -(-len(points) // MAX_ROWS_PER_SVM)):
                decisions = model.decision_function(self._compute_kernel(points[rows], train))
                # scikit-learn gives the second class's margin for two classes, else the first's.
                margins[rows] += -decisions[:, None] if decisions.ndim == 1 else decisions
        return np.tanh(2 * margins / len(self.machines_)) @ signs

    def _compute_kernel(self, points: np.ndarray, train: np.ndarray) -> np.ndarray:
        gram = _compute_gram(points, train)
        if self.best_setting_[0] == "linear":
            return gram
        return _gram_to_rbf(gram, *(np.einsum("ij,ij->i", rows, rows) for rows in (points, train)))


def _compute_gram(points: np.ndarray, train: np.ndarray) -> np.ndarray:
    return np.asarray(points @ train.T, float)


def _gram_to_rbf(gram: np.ndarray, row_norms: np.ndarray, column_norms: np.ndarray) -> np.ndarray:
    """The norms are squared. The width equals scikit-learn's default for z-scores."""
    return np.exp(2 * gram - row_norms[:, None] - column_norms)


def _factorise_gram(gram: np.ndarray) -> np.ndarray:
    """Return `n_samples` features with this Gram matrix, which are quicker to fit for wide data."""
    return np.linalg.cholesky(gram + 1e-4 * np.eye(len(gram)))


def _build_svm(c: float) -> SVC:
    return SVC(C=c, kernel="precomputed", class_weight="balanced", decision_function_shape="ovo")
