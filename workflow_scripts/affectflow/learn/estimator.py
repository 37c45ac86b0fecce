"""Base classes of the classifiers: input validation and scikit-learn's conventions."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_array, check_consistent_length, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from affectflow.learn._preprocessing import ViewScaler

UNLABELLED = [-1, "-1", ""]
ABSENT_LOGIT = -1e4  # For a class without votes, which is never predicted.


class Estimator(BaseEstimator):
    """An estimator of raw features that may contain NaN."""

    def _validate_features(self, X: np.ndarray) -> np.ndarray:
        check_is_fitted(self)
        return validate_data(self, X, reset=False, ensure_all_finite="allow-nan")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


class Classifier(ClassifierMixin, Estimator):
    """A subclass defines `fit`, and `logits` or `predict_proba`. See `encode_labels` for `y`."""

    classes_: np.ndarray

    def logits(self, X: np.ndarray) -> np.ndarray:
        """Return `(n_samples, n_classes)` log probabilities, up to a constant per row."""
        return np.log(np.maximum(self.predict_proba(X), 1e-300))

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        """Return `(n_samples, n_classes)` probabilities, in the order of `classes_`."""
        return softmax(self.logits(X), axis=1)

    def decision_function(self, X: np.ndarray) -> np.ndarray:
        """Return the logits, or for two classes the second's log odds, as scikit-learn does."""
        logits = self.logits(X)
        return logits[:, 1] - logits[:, 0] if logits.shape[1] == 2 else logits

    def predict(self, X: np.ndarray) -> np.ndarray:
        """Return each row's most probable class."""
        class_indices = self.logits(X).argmax(axis=1)
        return self.classes_[class_indices]

    def _validate_training_data(
        self, X: np.ndarray, y: np.ndarray, groups: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return features, vote counts and groups. By default, each row is a group."""
        X = validate_data(self, X, ensure_all_finite="allow-nan")
        self.classes_, votes = encode_labels(y)
        groups = np.arange(len(X)) if groups is None else np.asarray(groups)
        check_consistent_length(X, votes, groups)
        return X, votes, groups


class LinearClassifier(Classifier):
    """A linear model of the output of a `ViewScaler`."""

    scaler_: ViewScaler
    coef_: np.ndarray
    intercept_: np.ndarray

    def __init__(self, view_sizes: Sequence[int] | None = None) -> None:
        self.view_sizes = view_sizes

    def logits(self, X: np.ndarray) -> np.ndarray:
        return self.scale_features(X) @ self.coef_.T + self.intercept_

    def scale_features(self, X: np.ndarray) -> np.ndarray:
        """Return the scaled features that `coef_` applies to."""
        features = self._validate_features(X)
        return self.scaler_.transform(features)

    def _set_layer(self, coef: np.ndarray, intercept: np.ndarray, class_mask: np.ndarray) -> None:
        """Set `coef_` and `intercept_` from a layer of only the classes in `class_mask`."""
        self.coef_ = np.zeros((len(class_mask), coef.shape[1]))
        self.intercept_ = np.full(len(class_mask), ABSENT_LOGIT)
        self.coef_[class_mask], self.intercept_[class_mask] = coef, intercept


def compute_logit_scale(logits: np.ndarray) -> float:
    """Return the mean standard deviation of the row-centred `logits`, or 1 if that is 0."""
    deviation = (logits - logits.mean(axis=1, keepdims=True)).std(axis=0).mean()
    return float(deviation) if deviation > 1e-6 else 1.0


def is_votes(y: np.ndarray) -> bool:
    return np.asarray(y).shape[1:] > (1,)


def find_unlabelled(y: np.ndarray) -> np.ndarray:
    """Return a mask of the labels in `y` that are -1, None, NaN or an empty string."""
    # In an array of strings, NaN would turn into "nan".
    labels = pd.Series(np.asarray(y, dtype=object).ravel(), dtype=object)
    return np.array(labels.isin(UNLABELLED) | labels.isna())


def encode_labels(y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the classes and `(n_samples, n_classes)` vote counts, which are 0 where unlabelled.

    `y` holds such vote counts, or one label per sample, which counts as one vote.
    """
    if is_votes(y):
        votes = check_array(y, dtype=np.float64, input_name="y", ensure_non_negative=True)
        classes = np.arange(votes.shape[1])
    else:
        y, labelled_mask = column_or_1d(y, warn=True), ~find_unlabelled(y)
        if y.dtype.kind in "if" and set(y) == {-1, 1}:
            warnings.warn("y holds only -1 and 1, so -1 is taken for a class.", stacklevel=4)
            labelled_mask[:] = True
        labels = y[labelled_mask].tolist() or [0]
        labels = check_array(labels, ensure_2d=False, dtype=None, input_name="y")
        check_classification_targets(labels)
        classes = np.unique(labels)
        votes = (pd.Index(classes).get_indexer(y)[:, None] == range(len(classes))).astype(float)
    if not votes.any() or len(classes) < 2:
        raise ValueError("y contains one class or none, but must contain two classes or more.")
    return classes, votes
