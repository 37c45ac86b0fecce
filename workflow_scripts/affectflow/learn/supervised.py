"""The supervised baseline: class-balanced logistic regression with a fixed penalty."""

from typing import Self

import numpy as np
from scipy.optimize import minimize
from sklearn.linear_model import LogisticRegression

from affectflow.core.votes import normalise_rows
from affectflow.learn._preprocessing import ViewScaler
from affectflow.learn._ridge import compute_log_softmax
from affectflow.learn.estimator import LinearClassifier

PENALTY, MAX_STEPS = 0.2, 1000
"""The L2 penalty on views of unit variance, and L-BFGS's limit. Both are conventions, which no
benchmark tunes. `TunedLogistic` is the baseline that searches for its penalty."""

type Layer = tuple[np.ndarray, np.ndarray]  # Coefficients (n_classes, n_features), and intercepts.


def build_logistic_regression() -> LogisticRegression:
    """Return the baseline as a scikit-learn estimator of `ViewScaler`'s output."""
    return LogisticRegression(alpha=PENALTY, class_weight="balanced", max_iter=MAX_STEPS)


def fit_logistic_layer(
    X: np.ndarray,
    soft_labels: np.ndarray,
    penalty: float = PENALTY,
    initial: Layer | None = None,
    max_steps: int = MAX_STEPS,
) -> Layer:
    """Return the baseline's coefficients and intercepts. The search starts at `initial`, or at 0.

    This matches `build_logistic_regression()`, which would need a float64 copy of each row for each
    class that it has votes for, and take three times as long or more.
    """
    if not (labelled_mask := soft_labels.any(axis=1)).all():
        X, soft_labels = X[labelled_mask], soft_labels[labelled_mask]
    class_count = soft_labels.shape[1]
    targets = (soft_labels / soft_labels.sum(axis=0) / class_count).T
    sample_weight, penalty = targets.sum(axis=0), penalty / soft_labels.sum()
    # For two classes, scikit-learn fits only the difference between the logits.
    to_classes = np.array([[-0.5], [0.5]]) if class_count == 2 else np.eye(class_count)
    start = np.zeros((to_classes.shape[1], X.shape[1] + 1))
    if initial:
        start = np.linalg.pinv(to_classes) @ np.column_stack(initial)

    def compute_loss(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        layer = parameters.reshape(start.shape)
        coef, intercept = layer[:, :-1], layer[:, -1:]
        log_probs = compute_log_softmax(to_classes @ (coef.astype(X.dtype) @ X.T + intercept))
        errors = to_classes.T @ (sample_weight * np.exp(log_probs) - targets)
        gradient = errors.astype(X.dtype) @ X + penalty * coef
        loss = penalty / 2 * np.vdot(coef, coef) - np.vdot(targets, log_probs)
        return loss, np.column_stack([gradient, errors.sum(axis=1)]).ravel()

    options = {"maxiter": max_steps, "maxls": 50, "gtol": 1e-4, "ftol": 64 * np.finfo(float).eps}
    result = minimize(compute_loss, start.ravel(), jac=True, method="L-BFGS-B", options=options)
    layer = to_classes @ result.x.reshape(start.shape)
    return layer[:, :-1], layer[:, -1]


class SupervisedClassifier(LinearClassifier):
    """Class-balanced, L2-penalised logistic regression, equal to scikit-learn's on scaled views.

    Parameters
    ----------
    view_sizes : sequence of int, optional
        Widths of the views that are concatenated in `X`. By default, `X` is one view.

    Examples
    --------
    >>> SupervisedClassifier().fit([[0], [1], [8], [9]], [0, -1, -1, 1]).predict([[2], [7]])
    array([0, 1])
    """

    def fit(self, X: np.ndarray, y: np.ndarray, groups: np.ndarray | None = None) -> Self:
        """See `AutoClassifier.fit`. Unlabelled rows affect only the scaling; `groups` is unused."""
        X, votes, _ = self._validate_training_data(X, y, groups)
        self.scaler_, observed = ViewScaler.fit(X, self.view_sizes), votes.sum(axis=0) > 0
        layer = fit_logistic_layer(self.scaler_.transform(X), normalise_rows(votes[:, observed]))
        self._set_layer(*layer, observed)
        return self
