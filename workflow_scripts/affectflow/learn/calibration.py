"""Probability calibration by temperature scaling, with or without class offsets."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize, minimize_scalar
from scipy.special import log_softmax, softmax

# These constants are conventions, which no benchmark tunes.
LOG_TEMPERATURE_PRIOR_SD, OFFSET_PRIOR_SD = 1.0, 0.25
"""Normal priors, which regularise a fit to a few labels and hardly affect one to hundreds."""
MIN_RELATIVE_CLASS_SIZE = 0.005  # A class under this fraction of the largest is not balanced.
TEMPERATURE_RANGE = (0.25, 8.0)  # The bounds of `fit_temperature`'s search.
MIN_PROBABILITY = 1e-30  # Keeps the logarithm finite.


class Calibration(NamedTuple):
    inverse_temperature: float
    offsets: np.ndarray

    def predict_proba(self, logits: np.ndarray) -> np.ndarray:
        return softmax(self.inverse_temperature * logits + self.offsets, axis=1)


def compute_class_prior(soft_labels: np.ndarray, balanced: bool) -> np.ndarray:
    """Return smoothed class frequencies. `balanced` equalises all but the negligible classes."""
    sizes = soft_labels.sum(axis=0) + 0.5
    if balanced:
        supported_mask = ~find_negligible_classes(soft_labels)
        sizes[supported_mask] = sizes[supported_mask].mean()
    return np.asarray(sizes / sizes.sum())


def find_negligible_classes(soft_labels: np.ndarray) -> np.ndarray:
    """Return a mask of the classes that are tiny or never a row's top class, such as typos."""
    sizes = soft_labels.sum(axis=0)
    top_mask = (soft_labels == soft_labels.max(axis=1, keepdims=True)).any(axis=0)
    return np.asarray(~top_mask | (sizes < MIN_RELATIVE_CLASS_SIZE * sizes.max()))


def fit_calibration(logits: np.ndarray, soft_labels: np.ndarray, prior: np.ndarray) -> Calibration:
    """Return the MAP calibration of `logits` to `soft_labels`, reweighted to the class `prior`.

    `logits` are out-of-fold, of shape `(n_samples, n_classes)` and with a scale of about 1. They
    are -inf for a class that the fold's model lacked, and such entries are ignored.
    """
    finite_mask = np.isfinite(logits)
    logits, soft_labels = np.where(finite_mask, logits, 0), np.where(finite_mask, soft_labels, 0)
    sizes = soft_labels.sum(axis=0)
    targets = soft_labels * np.divide(prior, sizes, out=np.zeros(len(prior)), where=sizes > 0)
    weights = targets.sum(axis=1, keepdims=True)
    # This scales the total weight to Kish's effective sample size.
    scale = weights.sum() / max((weights**2).sum(), 1e-300)
    targets, weights = scale * targets, scale * weights
    precision = np.array([LOG_TEMPERATURE_PRIOR_SD, *[OFFSET_PRIOR_SD] * len(prior)]) ** -2

    def compute_loss(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        scaled = np.exp(parameters[0]) * logits
        calibrated = np.where(finite_mask, scaled + np.log(prior) + parameters[1:], -np.inf)
        log_probs = log_softmax(calibrated, axis=1)
        errors = weights * np.exp(log_probs) - targets
        gradient = np.array([(errors * scaled).sum(), *errors.sum(axis=0)])
        loss = -(targets[finite_mask] * log_probs[finite_mask]).sum()
        return loss + precision @ parameters**2 / 2, gradient + precision * parameters

    start, bounds = np.zeros(len(precision)), [(-20, 20)] * len(precision)
    best = minimize(compute_loss, start, jac=True, method="L-BFGS-B", bounds=bounds).x
    return Calibration(float(np.exp(best[0])), np.log(prior) + best[1:])


def apply_temperature(probabilities: np.ndarray, temperature: np.ndarray | float) -> np.ndarray:
    """Flatten `probabilities` by a `temperature` above 1, or sharpen them by one below 1."""
    log_probs = np.log(np.maximum(probabilities, MIN_PROBABILITY))
    return softmax(log_probs / temperature, axis=-1)


def fit_temperature(probabilities: np.ndarray, targets: np.ndarray) -> float:
    """Return the temperature that minimises the cross-entropy, or 1 if there are no rows."""
    if not len(targets):
        return 1.0
    log_probs = np.log(np.maximum(probabilities, MIN_PROBABILITY))
    result = minimize_scalar(
        lambda log_t: -np.vdot(targets, log_softmax(log_probs / np.exp(log_t), axis=1)),
        bounds=np.log(TEMPERATURE_RANGE),
        method="bounded",
        options={"xatol": 1e-3},
    )
    return float(np.exp(result.x))
