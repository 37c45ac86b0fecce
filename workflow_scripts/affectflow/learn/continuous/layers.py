"""The forward pass of a fitted regressor, from raw features to a rating and its interval.

Like learn/layers.py, this is part of the stored model format, and imports only NumPy.
"""

from typing import NamedTuple, Self

import numpy as np

from affectflow.learn.layers import compute_rbf_kernel, compute_z_scores, split_columns, split_rows

COVERAGE = 0.9  # Of the prediction intervals.
MIN_RELATIVE_VARIANCE = 0.2  # The floor on a predicted rater variance, relative to its mean.


class KernelFeatureMap(NamedTuple):
    """Maps features to blocks of columns, each with a kernel: the views, then their projections."""

    mean: np.ndarray
    inverse_scale: np.ndarray
    projection: np.ndarray  # (n_features, n_directions), of the z-scores.
    scales: np.ndarray  # (n_features + n_directions,)
    widths: np.ndarray  # (n_blocks,)

    def transform(self, features: np.ndarray) -> np.ndarray:
        z_scores = compute_z_scores(features, self.mean, self.inverse_scale)
        return np.hstack([z_scores, z_scores @ self.projection]) * self.scales

    def compute_block_kernels(self, points: np.ndarray, landmarks: np.ndarray) -> np.ndarray:
        """Return `(n_blocks, n_points, n_landmarks)` kernel values of transformed rows."""
        blocks = (split_columns(rows, self.widths) for rows in (points, landmarks.astype(float)))
        return np.array(list(map(compute_rbf_kernel, *blocks, strict=True)))

    def compute_kernel(
        self, amplitudes: np.ndarray, points: np.ndarray, landmarks: np.ndarray
    ) -> np.ndarray:
        """Return the sum of the blocks' kernels, weighted by `amplitudes`."""
        return np.tensordot(amplitudes, self.compute_block_kernels(points, landmarks), axes=1)


class KernelRegressionHead(NamedTuple):
    """A kernel expansion with two outputs: the expected rating and the raters' variance."""

    amplitudes: np.ndarray
    landmarks: np.ndarray
    weights: np.ndarray
    intercept: np.ndarray

    def compute_outputs(self, feature_map: KernelFeatureMap, features: np.ndarray) -> np.ndarray:
        blocks = map(feature_map.transform, split_rows(features))
        kernels = (feature_map.compute_kernel(self.amplitudes, X, self.landmarks) for X in blocks)
        return np.vstack([kernel @ self.weights for kernel in kernels]) + self.intercept


class WindowIndex(NamedTuple):
    """Each window's recording, and its position in that recording in steps of `step` seconds."""

    recordings: np.ndarray
    steps: np.ndarray
    step: float

    @classmethod
    def from_times(cls, recordings: np.ndarray, times: np.ndarray, step: float) -> Self:
        codes = np.unique(np.asarray(recordings, dtype=str), return_inverse=True)[1]
        return cls(codes, np.rint(np.asarray(times, dtype=float) / step).astype(int), step)

    def take(self, rows: np.ndarray | slice) -> WindowIndex:
        return self._replace(recordings=self.recordings[rows], steps=self.steps[rows])

    def compute_sort_keys(self, offset: int = 0) -> np.ndarray:
        """Return integers that order the windows by recording and time, `offset` steps later."""
        return np.asarray(self.recordings.astype(np.int64) * 2**32 + self.steps + offset)


class TraceFilter(NamedTuple):
    """A delayed moving average of the windows' outputs."""

    lag: float = 0  # The raters' reaction time, in seconds.
    smoothing: float = 0  # The average's half-width, in seconds.

    def apply(self, values: np.ndarray, window_index: WindowIndex | None) -> np.ndarray:
        """Filter `values` within each recording. Its first window fills the time before `lag`."""
        if window_index is None or not any(self):
            return values
        lag, half_width = (round(seconds / window_index.step) for seconds in self)
        keys = window_index.compute_sort_keys()
        order = np.argsort(keys, kind="stable")
        sums = np.cumsum(np.insert(values[order], 0, 0, axis=0), axis=0, dtype=float)
        starts = np.searchsorted(keys[order], keys - lag - half_width)
        stops = np.searchsorted(keys[order], keys - lag + half_width, side="right")
        stops = np.maximum(stops, starts + 1)
        return ((sums[stops] - sums[starts]).T / (stops - starts)).T


class RegressionCalibration(NamedTuple):
    """Converts a regression's outputs to ratings and intervals. It is fitted out of fold."""

    centre: float
    scale_factor: float  # Expands predictions about `centre`, to undo the regression's shrinkage.
    interval_half_width: float
    error_sd: float  # Of the model's error, without the sampling error of the raters' mean.
    rater_variance: float | None  # The mean over rows, if any had two raters.
    value_range: tuple[float, float] | None  # Of the scale, if there were enough ratings.

    def compute_columns(self, outputs: np.ndarray) -> dict[str, np.ndarray]:
        """Return `rating`, `low`, `high` and `rater_sd` for `(n_samples, 2)` outputs."""
        expected, rater_sd = outputs[:, 0], np.full(len(outputs), np.nan)
        low, high = expected - self.interval_half_width, expected + self.interval_half_width
        rating = np.clip(self.centre + self.scale_factor * (expected - self.centre), low, high)
        rating, low, high = np.clip([rating, low, high], *(self.value_range or (-np.inf, np.inf)))
        if self.rater_variance is not None:
            rater_sd = np.maximum(outputs[:, 1], MIN_RELATIVE_VARIANCE * self.rater_variance) ** 0.5
        return {"rating": rating, "low": low, "high": high, "rater_sd": rater_sd}
