"""Gaussian process regression: posterior, marginal likelihood and active learning."""

import numpy as np
from scipy.linalg import cho_solve
from scipy.optimize import minimize

from affectflow.learn._linalg import compute_cholesky

MAX_CANDIDATES = 1500  # Active learning subsamples a larger pool, as it stores all covariances.
MAX_GREEDY_STEPS = 500  # It ranks at most this many candidates greedily.
MAX_LOG_DEVIATION = 6  # Bounds a log hyperparameter around its prior mean, in prior deviations.


class GaussianProcess:
    """A zero-mean process, conditioned on noisy observations with the given kernel matrix."""

    def __init__(self, kernel_matrix: np.ndarray, noise_variance: float) -> None:
        self._factor = compute_cholesky(kernel_matrix, noise_variance)
        self.log_determinant = 2 * float(np.log(self._factor.diagonal()).sum())

    def solve(self, targets: np.ndarray) -> np.ndarray:
        """Return `inv(K + noise I) @ targets`, the dual weights of the posterior mean."""
        return cho_solve((self._factor, True), targets, check_finite=False)

    def compute_posterior_covariance(self, prior: np.ndarray, cross: np.ndarray) -> np.ndarray:
        """`prior` is the test points' kernel matrix, and `cross` is `(n_test, n_observed)`."""
        return prior - cross @ self.solve(cross.T)


def fit_kernel_amplitudes(
    kernels: np.ndarray, targets: np.ndarray, prior_amplitudes: np.ndarray, prior_noise: float
) -> tuple[np.ndarray, float]:
    """Return the MAP amplitude of each of `kernels`, and the noise variance.

    `kernels` is `(n_kernels, n_samples, n_samples)` and `targets` are standardised. Each value has
    a log-normal prior of unit deviation, with the median `prior_amplitudes` or `prior_noise`.
    """
    identity, medians = np.eye(len(targets)), np.append(prior_amplitudes, prior_noise)
    terms = np.concatenate([kernels, identity[None]]).reshape(len(medians), -1)

    def compute_loss(log_ratios: np.ndarray) -> tuple[float, np.ndarray]:
        amplitudes = medians * np.exp(log_ratios)
        process = GaussianProcess((amplitudes @ terms).reshape(identity.shape), 0)
        precision = process.solve(identity)
        weights = precision @ targets
        loss = (weights @ targets + process.log_determinant + log_ratios @ log_ratios) / 2
        gradient = amplitudes * (terms @ (precision - np.outer(weights, weights)).ravel()) / 2
        return loss, gradient + log_ratios

    start, bounds = np.zeros(len(medians)), [(-MAX_LOG_DEVIATION, MAX_LOG_DEVIATION)] * len(medians)
    result = minimize(compute_loss, start, jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-4)
    amplitudes = medians * np.exp(result.x)
    return amplitudes[:-1], float(amplitudes[-1])


def select_by_variance_reduction(
    covariance: np.ndarray, noise_variance: float, weights: np.ndarray, count: int
) -> list[int]:
    """Greedy A-optimal design: return up to `count` indices into `covariance`, best first.

    Each is the point whose noisy observation most reduces the `weights`-weighted sum of variances.
    """
    covariance, weights = covariance.astype(np.float32), weights.astype(np.float32)
    selected: list[int] = []
    for _ in range(min(count, MAX_GREEDY_STEPS, len(covariance))):
        variances = covariance.diagonal() + noise_variance
        gains = covariance**2 @ weights / variances
        gains[selected] = -np.inf
        best = int(gains.argmax())
        covariance -= np.outer(covariance[best], covariance[best] / variances[best])
        selected.append(best)
    return selected
