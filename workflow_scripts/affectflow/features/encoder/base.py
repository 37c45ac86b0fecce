"""The interfaces of an encoder network, and of the backend that computes Whisper's operations."""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

Array = Any
"""A NumPy array or a PyTorch tensor, depending on the backend."""
Affine = tuple[np.ndarray, np.ndarray]
"""A layer's weight and bias."""
Operation = Callable[[Array], Array]


class Network(Protocol):
    max_samples: int  # The longest clip that `encode_clips` accepts.

    def encode_clips(self, clips: list[np.ndarray]) -> list[np.ndarray]:
        """Return each clip's mean over the selected layers, of shape `(n_frames, width)`."""


class Backend(Protocol):
    """Operations on `(n_frames, width)` arrays. Weights are passed as float32 NumPy arrays."""

    xp: Any  # `numpy` or `torch`, for the functions that both have.
    is_gpu: bool

    def from_numpy(self, array: np.ndarray) -> Array: ...

    def to_numpy(self, array: Array) -> np.ndarray: ...

    def build_linear(
        self, weight: np.ndarray, bias: np.ndarray, gelu: bool = False, float32: bool = False
    ) -> Operation:
        """`gelu` appends that activation, and `float32` overrides the backend's precision."""

    def build_layer_norm(self, weight: np.ndarray, bias: np.ndarray) -> Operation: ...

    def compute_attention(self, qkv: Array, lengths: np.ndarray) -> Array:
        """Return the self-attention within each of the concatenated clips, which have `lengths`.

        `qkv` has shape `(n_frames, 3, n_heads, head_width)`, and the result `(n_frames, width)`.
        """


def enumerate_frames(lengths: np.ndarray) -> np.ndarray:
    """Return each frame's index within its clip, given the `lengths` of the concatenated clips."""
    return np.arange(lengths.sum()) - (np.cumsum(lengths) - lengths).repeat(lengths)
