"""The two approximations of `approximate: true`: MLP pruning and frame merging.

Stored models depend on both, so neither may change without a new setting.
"""

import math

import numpy as np

from affectflow.features.encoder.base import Affine, Array, enumerate_frames

# Chosen by UAR on training speakers; docs/encoder.md has the alternatives' scores.
KEPT_UNIT_FRACTION = 0.5
QUADRATURE_POINTS = 31


def prune_mlp(norm: Affine, fc1: Affine, fc2: Affine) -> tuple[Affine, Affine]:
    """Return `fc1` and `fc2` with only the hidden units that add most variance to the output.

    About 95% of Whisper's units are inactive in any frame, and many nearly always are. The variance
    is estimated from the weights alone, for standard normal input to the affine step of `norm`.
    """
    (gain, shift), (weight1, bias1), (weight2, bias2) = norm, fc1, fc2
    # In float64, a machine's rounding cannot change the ranking.
    means = np.einsum("ui,i->u", weight1, shift, dtype=float) + bias1
    scales = np.sqrt(np.einsum("ui,ui,i->u", weight1, weight1, gain.astype(float) ** 2))
    points, masses = np.polynomial.hermite_e.hermegauss(QUADRATURE_POINTS)
    inputs = means[:, None] + scales[:, None] * points
    activations = inputs * np.vectorize(math.erfc)(-inputs / math.sqrt(2)) / 2
    deviations = activations - np.average(activations, 1, masses, keepdims=True)
    variances = deviations**2 @ masses * np.einsum("ou,ou->u", weight2, weight2, dtype=float)
    kept_count = math.ceil(KEPT_UNIT_FRACTION * len(weight1))
    units = np.sort(np.argsort(-variances, kind="stable")[:kept_count])
    return (weight1[units], bias1[units]), (weight2.take(units, axis=1), bias2)


def merge_frame_pairs(frames: Array, lengths: np.ndarray) -> tuple[Array, np.ndarray, np.ndarray]:
    """Average each clip's frames in consecutive pairs. An odd last frame stays alone.

    Return the merged frames, the clips' new lengths, and each input frame's row in the result.
    """
    is_first = enumerate_frames(lengths) % 2 == 0
    first_rows = np.flatnonzero(is_first)
    last_rows = np.append(first_rows[1:], len(frames)) - 1
    merged = (frames[first_rows] + frames[last_rows]) / 2
    return merged, (lengths + 1) // 2, np.cumsum(is_first) - 1
