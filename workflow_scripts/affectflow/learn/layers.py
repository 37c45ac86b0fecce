"""The forward pass of a fitted classifier, from raw features to logits and novelty.

The classes and constants here are part of the stored model format, so their results must not
change. The module imports only NumPy, which keeps `predict` quick to start.
"""

from typing import NamedTuple

import numpy as np

LINEAR_CLIP, KERNEL_CLIP = 5.0, 3.0  # Bounds on z-scores.
GAMMA = 0.25  # At a mean squared norm of 1, this makes the RBF kernel smooth and nearly linear.
BLOCK_ROWS = 4096  # Rows per kernel block, which bounds memory.
NON_SPEECH_THRESHOLD, SPEECH_THRESHOLD = 0.2, 0.5
"""A clip is non-speech below the first VAD probability, and speech from the second."""


class LinearLayer(NamedTuple):
    """An affine map of z-scores. `coef` is `(n_classes, n_features)`."""

    mean: np.ndarray
    inverse_scale: np.ndarray
    coef: np.ndarray
    intercept: np.ndarray

    def compute_logits(self, features: np.ndarray) -> np.ndarray:
        points = compute_z_scores(features, self.mean, self.inverse_scale)
        return points @ self.coef.T + self.intercept


class KernelLayers(NamedTuple):
    """A kernel ridge regression per view and a joint one, and two kernel softmax regressions."""

    mean: np.ndarray
    inverse_scale: np.ndarray
    landmarks: np.ndarray  # In z-scores. They are synthetic, or training rows before format 4.
    column_scales: np.ndarray  # (n_ridges, n_features), and 0 outside a ridge's view.
    ridge_weights: np.ndarray  # (n_ridges, n_landmarks, n_classes). The joint ridge is last.
    direct_weights: np.ndarray  # Of the softmax regression on the joint kernel.
    stack_landmarks: np.ndarray
    stack_weights: np.ndarray  # Of the softmax regression on the ridges' outputs.

    def compute_logits(self, features: np.ndarray) -> np.ndarray:
        return np.vstack([self._compute_block_logits(block) for block in split_rows(features)])

    def _compute_block_logits(self, features: np.ndarray) -> np.ndarray:
        points, outputs = compute_z_scores(features, self.mean, self.inverse_scale, KERNEL_CLIP), []
        for scales, weights in zip(self.column_scales, self.ridge_weights, strict=True):
            landmarks = scale_columns(self.landmarks, scales)
            kernel_matrix = compute_rbf_kernel(scale_columns(points, scales), landmarks)
            outputs.append(kernel_matrix @ weights)
        stacked = compute_rbf_kernel(np.hstack(outputs), self.stack_landmarks) @ self.stack_weights
        return kernel_matrix @ self.direct_weights + stacked

    def scale_logits(self, factor: float) -> KernelLayers:
        """Return a copy whose logits are multiplied by `factor`."""
        direct_weights, stack_weights = factor * self.direct_weights, factor * self.stack_weights
        return self._replace(direct_weights=direct_weights, stack_weights=stack_weights)


class NoveltyDetector(NamedTuple):
    """Out-of-distribution detection by PCA reconstruction error."""

    mean: np.ndarray
    inverse_scale: np.ndarray
    weights: np.ndarray  # Per column, and 0 for those that are ignored.
    directions: np.ndarray  # (n_components, n_features)

    def compute_distances(self, features: np.ndarray) -> np.ndarray:
        """Return each row's squared distance from the span of `directions`."""
        points = compute_z_scores(features, self.mean, self.inverse_scale) * self.weights
        residuals = points - points @ self.directions.T @ self.directions
        return (residuals**2).sum(axis=1)


class NoveltyThresholds(NamedTuple):
    """Thresholds on `NoveltyDetector.compute_distances`."""

    shrink: float  # Above it, logits shrink towards the prior.
    flag: float  # Above it, a prediction is marked `unfamiliar`.
    reject: float  # Above it, non-speech gets no prediction.

    def shrink_logits(
        self, logits: np.ndarray, distances: np.ndarray, prior: np.ndarray
    ) -> np.ndarray:
        """Mix `logits` with `log(prior)`, giving them the weight `min(1, shrink / distance)`."""
        weights = np.minimum(1, (self.shrink + 1e-12) / (distances + 1e-12))[:, None]
        return np.asarray(weights * logits + (1 - weights) * np.log(prior))

    def should_reject(self, distances: np.ndarray, speech: np.ndarray) -> np.ndarray:
        """Return a mask of the distant rows without speech. `speech` holds VAD probabilities."""
        limit = np.where(speech < NON_SPEECH_THRESHOLD, self.reject, max(self.reject, self.flag))
        return np.asarray((speech < SPEECH_THRESHOLD) & (distances > limit))


def compute_z_scores(
    features: np.ndarray, mean: np.ndarray, inverse_scale: np.ndarray, clip: float = LINEAR_CLIP
) -> np.ndarray:
    """Return z-scores clipped to `[-clip, clip]`, with 0 for NaN."""
    return np.nan_to_num((features - mean) * inverse_scale).clip(-clip, clip)


def compute_rbf_kernel(points: np.ndarray, landmarks: np.ndarray) -> np.ndarray:
    """Return `1 + exp(-GAMMA * squared_distance)`. The constant acts as an intercept."""
    values = points @ (2 * GAMMA * landmarks).T
    values -= GAMMA * np.einsum("ij,ij->i", points, points)[:, None]
    values -= GAMMA * np.einsum("ij,ij->i", landmarks, landmarks)
    np.exp(values, out=values)
    values += 1
    return values


def scale_columns(points: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """Multiply the columns by `scales`, and drop those whose scale is 0."""
    return points.compress(scales > 0, axis=1) * scales[scales > 0]


def split_rows(array: np.ndarray, block_rows: int = BLOCK_ROWS) -> list[np.ndarray]:
    return np.split(array, range(block_rows, len(array), block_rows))


def split_columns(array: np.ndarray, widths: np.ndarray) -> list[np.ndarray]:
    return np.split(array, np.cumsum(widths)[:-1], axis=1)
