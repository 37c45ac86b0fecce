"""Numba kernels for networks so small that a framework's overhead would dominate.

They share one file because Numba's cache notices edits only to a function's own file.
"""

from typing import Any

import numpy as np

from affectflow.core.compiling import compile_lazily

BATCH = 8
"""`train_one_step_rnn` is unrolled for batches of this size."""
LANES = 8
"""Rows are padded to a multiple of this SIMD width, so that no loop has a scalar remainder."""
BETA1, BETA2, EPSILON = 0.9, 0.999, 1e-8

f4 = np.float32


@compile_lazily
def _compute_adam_constants(rate: float, step: int) -> tuple[np.float32, np.float32]:
    """Return Adam's step size and epsilon, with the bias corrections folded in."""
    root = np.sqrt((1 - BETA2 ** float(step)) / (1 - BETA2))
    return f4(rate * root * (1 - BETA1) / (1 - BETA1 ** float(step))), f4(EPSILON * root)


@compile_lazily
def _update_weight(
    weight: Any, mean: Any, square: Any, gradient: Any, size: Any, epsilon: Any
) -> Any:
    """Adam's update. The moments are decaying sums, which the step size normalises."""
    mean = f4(BETA1) * mean + gradient
    square = f4(BETA2) * square + gradient * gradient
    return weight - size * (mean / (np.sqrt(square) + epsilon)), mean, square


@compile_lazily
def apply_adam_step(state: np.ndarray, gradient: np.ndarray, rate: float, step: int) -> None:
    """Update `state` in place. Its three rows are the weights and Adam's two moments."""
    size, epsilon = _compute_adam_constants(rate, step)
    weights, means, squares = state[0], state[1], state[2]
    for i in range(len(gradient)):
        weights[i], means[i], squares[i] = _update_weight(
            weights[i], means[i], squares[i], gradient[i], size, epsilon
        )


@compile_lazily
def _tanh(value: Any) -> Any:
    """Approximate tanh by Lambert's continued fraction at `value / 4`, doubled twice.

    It is accurate to float32 rounding and, unlike the C library's, it vectorises.
    """
    x = min(max(value, f4(-9)), f4(9)) * f4(0.25)
    s = x * x
    t = x * (f4(135135) + s * (f4(17325) + s * (f4(378) + s)))
    t /= f4(135135) + s * (f4(62370) + s * (f4(3150) + s * f4(28)))
    t = (t + t) / (f4(1) + t * t)
    return (t + t) / (f4(1) + t * t)


@compile_lazily
def _project(weights: np.ndarray, x: np.ndarray, out: np.ndarray) -> None:
    """`out[:, :len(weights)] = x @ weights.T`, with the batch's sums held in registers."""
    for unit in range(len(weights)):
        s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = f4(0)
        for i in range(x.shape[1]):
            w = weights[unit, i]
            s0, s1, s2, s3 = s0 + w * x[0, i], s1 + w * x[1, i], s2 + w * x[2, i], s3 + w * x[3, i]
            s4, s5, s6, s7 = s4 + w * x[4, i], s5 + w * x[5, i], s6 + w * x[6, i], s7 + w * x[7, i]
        out[0, unit], out[1, unit], out[2, unit], out[3, unit] = s0, s1, s2, s3
        out[4, unit], out[5, unit], out[6, unit], out[7, unit] = s4, s5, s6, s7


@compile_lazily
def _update_layer(
    state: np.ndarray, x: np.ndarray, error: np.ndarray, size: Any, epsilon: Any
) -> None:
    """Apply Adam's update for the gradient `error.T @ x`, without storing that gradient."""
    weights, means, squares = state[0], state[1], state[2]
    for unit in range(len(weights)):
        e0, e1, e2, e3 = error[0, unit], error[1, unit], error[2, unit], error[3, unit]
        e4, e5, e6, e7 = error[4, unit], error[5, unit], error[6, unit], error[7, unit]
        for i in range(x.shape[1]):
            gradient = e0 * x[0, i] + e1 * x[1, i] + e2 * x[2, i] + e3 * x[3, i]
            gradient += e4 * x[4, i] + e5 * x[5, i] + e6 * x[6, i] + e7 * x[7, i]
            weights[unit, i], means[unit, i], squares[unit, i] = _update_weight(
                weights[unit, i], means[unit, i], squares[unit, i], gradient, size, epsilon
            )


@compile_lazily
def _build_padded_state(weights: np.ndarray) -> np.ndarray:
    rows, columns = weights.shape
    state = np.zeros((3, rows, (columns + LANES - 1) // LANES * LANES), f4)
    for row in range(rows):
        for column in range(columns):
            state[0, row, column] = weights[row, column]
    return state


@compile_lazily
def train_one_step_rnn(
    input_weights: np.ndarray,
    output_weights: np.ndarray,
    features: np.ndarray,
    labels: np.ndarray,
    batches: np.ndarray,
    rate: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Train a tanh layer and a softmax layer by cross-entropy, and return their weights.

    The first layer's biases are the weights of constant columns in `features`, and the second's are
    its last column. `batches` is `(n_steps, BATCH)` row indices, padded with -1.
    """
    units, classes = len(input_weights), len(output_weights)
    first, second = _build_padded_state(input_weights), _build_padded_state(output_weights)
    x, hidden = np.zeros((BATCH, first.shape[2]), f4), np.zeros((BATCH, second.shape[2]), f4)
    error, hidden_error = np.zeros((BATCH, classes), f4), np.zeros((BATCH, units), f4)
    for item in range(BATCH):
        hidden[item, units] = 1
    for step in range(len(batches)):
        rows = batches[step]
        count = 0
        for item in range(BATCH):
            count += rows[item] >= 0
            source = features[max(rows[item], 0)]
            for i in range(len(source)):
                x[item, i] = source[i]
        _project(first[0], x, hidden)
        for item in range(BATCH):
            for unit in range(units):
                hidden[item, unit] = _tanh(hidden[item, unit])
        _project(second[0], hidden, error)

        for item in range(BATCH):
            max_logit, total = error[item, 0], f4(0)
            for label in range(classes):
                max_logit = max(max_logit, error[item, label])
            for label in range(classes):
                error[item, label] = np.exp(error[item, label] - max_logit)
                total += error[item, label]
            row_weight = f4(rows[item] >= 0) / f4(count)
            for unit in range(units):
                hidden_error[item, unit] = 0
            for label in range(classes):
                target = f4(label == labels[rows[item]])
                gradient = row_weight * (error[item, label] / total - target)
                error[item, label] = gradient
                for unit in range(units):
                    hidden_error[item, unit] += gradient * second[0, label, unit]
            for unit in range(units):
                hidden_error[item, unit] *= f4(1) - hidden[item, unit] * hidden[item, unit]

        size, epsilon = _compute_adam_constants(rate, step + 1)
        _update_layer(second, hidden, error, size, epsilon)
        _update_layer(first, x, hidden_error, size, epsilon)
    return first[0, :, : features.shape[1]], second[0, :, : units + 1]
