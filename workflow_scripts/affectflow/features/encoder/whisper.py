"""Whisper's encoder on packed, unpadded clips, for any `Backend`.

That of `transformers` takes only padded clips and cannot merge frames. The tests compare the two.
"""

import json
import math
import re
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import ml_dtypes  # noqa: F401  # It registers bfloat16 with NumPy, for checkpoints of that type.
import numpy as np
from safetensors import safe_open

from affectflow.features.encoder.approximation import merge_frame_pairs, prune_mlp
from affectflow.features.encoder.base import Affine, Array, Backend, Operation, enumerate_frames
from affectflow.features.encoder.weights import list_weight_files
from affectflow.media.audio import SAMPLE_RATE

FFT_SIZE, HOP = 400, 160
BLOCK_SIZE = 80  # It divides both, so an STFT frame is a run of blocks.
# With `approximate`, pairs of frames are averaged after this fraction of the checkpoint's layers.
# docs/encoder.md has the alternatives' scores.
MERGE_DEPTH = 1 / 4
WeightReader = Callable[[str], np.ndarray]


class WhisperEncoder:
    def __init__(
        self, directory: Path, layers: Sequence[int], backend: Backend, approximate: bool
    ) -> None:
        """Load the checkpoint's front end, and its layers up to the highest of `layers`."""
        config = json.loads((directory / "config.json").read_bytes())
        read_weight, heads = _open_checkpoint(directory), config["encoder_attention_heads"]
        self._backend, self._selected, depth = backend, layers, config["encoder_layers"]
        self._front_end = _FrontEnd(read_weight, backend)
        self._layers = [
            _EncoderLayer(read_weight, f"layers.{index}", backend, heads, is_pruned=approximate)
            for index in range(max(layers))
        ]
        gain, shift = _read_affine(read_weight, "layer_norm")
        # The normalisation of a layer's output before pooling, by layer, where there is one.
        self._output_norms = {depth: backend.build_layer_norm(gain, shift)}
        if approximate:  # Standardising each frame recovers most of the UAR that merging loses.
            standardise = backend.build_layer_norm(np.ones_like(gain), np.zeros_like(shift))
            self._output_norms = dict.fromkeys(layers, standardise)
        self._merge_index = math.ceil(MERGE_DEPTH * depth) if approximate else None
        self.max_samples = len(self._front_end.positions) * 2 * HOP

    def encode_clips(self, clips: list[np.ndarray]) -> list[np.ndarray]:
        backend = self._backend
        # A float matmul's rounding depends on its shape, and quantisation would amplify that.
        batches = [clips] if backend.is_gpu else [[clip] for clip in clips]
        frames = backend.xp.concatenate([self._front_end.embed_clips(batch) for batch in batches])
        lengths = np.array([(len(clip) // HOP + 1) // 2 for clip in clips])
        clip_ends = np.cumsum(lengths)
        rows = np.arange(len(frames))  # For each input frame, the row of `frames` that covers it.
        total = self._normalise_output(frames, 0) if 0 in self._selected else 0
        for index, layer in enumerate(self._layers):
            if index == self._merge_index:
                frames, lengths, rows = merge_frame_pairs(frames, lengths)
            frames = layer(frames, lengths)
            if index + 1 in self._selected:
                total = total + self._normalise_output(frames, index + 1)[rows]
        return np.split(backend.to_numpy(total / len(self._selected)), clip_ends[:-1])

    def _normalise_output(self, frames: Array, layer: int) -> Array:
        return self._output_norms[layer](frames) if layer in self._output_norms else frames


class _FrontEnd:
    """The log-Mel spectrogram, two convolutions and the positional embedding."""

    def __init__(self, read_weight: WeightReader, backend: Backend) -> None:
        def build_convolution(name: str, float32: bool) -> Operation:
            weight, bias = _read_affine(read_weight, name)
            matrix = weight.swapaxes(1, 2).reshape(len(weight), -1)
            return backend.build_linear(matrix, bias, gelu=True, float32=float32)

        self._backend = backend
        self._conv1 = build_convolution("conv1", float32=True)
        self._conv2 = build_convolution("conv2", float32=False)
        self._filters = backend.from_numpy(build_mel_filters(read_weight("conv1.weight").shape[1]))
        self._hann = backend.from_numpy(np.hanning(FFT_SIZE + 1)[:-1].astype(np.float32))
        self.positions = backend.from_numpy(read_weight("embed_positions.weight"))

    def embed_clips(self, clips: list[np.ndarray]) -> Array:
        """Return the concatenated inputs of the first layer."""
        lengths = np.array([len(clip) // HOP for clip in clips])
        frames = self._conv1(self._unfold_frames(self._compute_log_mel(clips, lengths), lengths, 1))
        frames = self._conv2(self._unfold_frames(frames, lengths, 2))
        return frames + self.positions[enumerate_frames((lengths + 1) // 2)]

    def _compute_log_mel(self, clips: list[np.ndarray], lengths: np.ndarray) -> Array:
        backend, xp = self._backend, self._backend.xp
        padded = [np.pad(clip, FFT_SIZE // 2, "reflect") for clip in clips]
        padded = [clip[: len(clip) // BLOCK_SIZE * BLOCK_SIZE] for clip in padded]
        blocks = backend.from_numpy(np.concatenate(padded).reshape(-1, BLOCK_SIZE))
        offsets = np.cumsum([0, *map(len, padded[:-1])]).repeat(lengths)
        first_blocks = (offsets + HOP * enumerate_frames(lengths)) // BLOCK_SIZE
        windows = blocks[first_blocks[:, None] + np.arange(FFT_SIZE // BLOCK_SIZE)]
        spectra = xp.fft.rfft(windows.reshape(-1, FFT_SIZE) * self._hann)
        bands = xp.log10(((spectra.real**2 + spectra.imag**2) @ self._filters).clip(min=1e-10))
        # Each clip has its own floor, 80 dB below its peak.
        frame_peaks = backend.to_numpy(xp.amax(bands, 1))
        floors = np.maximum.reduceat(frame_peaks, np.cumsum(lengths) - lengths).repeat(lengths) - 8
        return (xp.maximum(bands, backend.from_numpy(floors[:, None])) + 4) / 4

    def _unfold_frames(self, frames: Array, lengths: np.ndarray, stride: int) -> Array:
        """Stack each frame with its neighbours in its clip, so that a convolution is a matmul."""
        xp, positions = self._backend.xp, enumerate_frames(lengths)
        indices = np.arange(len(frames))[:, None] + [-1, 0, 1]
        indices[positions == 0, 0] = indices[np.cumsum(lengths) - 1, 2] = len(frames)
        padded = xp.concatenate([frames, xp.zeros_like(frames[:1])])
        return padded[indices[positions % stride == 0]].reshape(-1, 3 * frames.shape[1])


class _EncoderLayer:
    def __init__(
        self, read_weight: WeightReader, prefix: str, backend: Backend, heads: int, is_pruned: bool
    ) -> None:
        def read_affine(name: str) -> Affine:
            return _read_affine(read_weight, f"{prefix}.{name}")

        query, value = read_affine("self_attn.q_proj"), read_affine("self_attn.v_proj")
        key = read_weight(f"{prefix}.self_attn.k_proj.weight"), np.zeros_like(query[1])
        weights, biases = zip(query, key, value, strict=True)
        self._qkv = backend.build_linear(np.concatenate(weights), np.concatenate(biases))
        self._out_proj = backend.build_linear(*read_affine("self_attn.out_proj"))
        norm, fc1, fc2 = map(read_affine, ("final_layer_norm", "fc1", "fc2"))
        if is_pruned:
            fc1, fc2 = prune_mlp(norm, fc1, fc2)
        self._fc1, self._fc2 = backend.build_linear(*fc1, gelu=True), backend.build_linear(*fc2)
        self._attention_norm = backend.build_layer_norm(*read_affine("self_attn_layer_norm"))
        self._mlp_norm = backend.build_layer_norm(*norm)
        self._backend, self._heads = backend, heads

    def __call__(self, frames: Array, lengths: np.ndarray) -> Array:
        qkv = self._qkv(self._attention_norm(frames)).reshape(len(frames), 3, self._heads, -1)
        frames = frames + self._out_proj(self._backend.compute_attention(qkv, lengths))
        return frames + self._fc2(self._fc1(self._mlp_norm(frames)))


def build_mel_filters(bands: int) -> np.ndarray:
    """Return Slaney's area-normalised Mel filter bank, of shape `(n_bins, bands)`."""
    step = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(SAMPLE_RATE / 2 / 1000) / step, bands + 2)
    edges = np.where(mels < 15, mels * 200 / 3, 1000 * np.exp(step * (mels - 15)))
    bin_hz = np.fft.rfftfreq(FFT_SIZE, 1 / SAMPLE_RATE)
    triangles = [np.interp(bin_hz, edges[band : band + 3], [0, 1, 0]) for band in range(bands)]
    return np.asarray(np.transpose(triangles) * 2 / (edges[2:] - edges[:-2]), np.float32)


def _read_affine(read_weight: WeightReader, name: str) -> Affine:
    return read_weight(f"{name}.weight"), read_weight(f"{name}.bias")


def _open_checkpoint(directory: Path) -> WeightReader:
    """Return a function that reads a float32 weight by its name without the encoder's prefix."""
    loaders: dict[str, Callable[[], np.ndarray]] = {}
    for file in list_weight_files(directory):
        if file.suffix == ".safetensors":
            tensors = safe_open(file, "numpy")
            loaders |= {name: partial(tensors.get_tensor, name) for name in tensors.offset_keys()}
        else:
            import torch

            pickled = torch.load(file, "cpu", weights_only=True, mmap=True)
            loaders |= {name: tensor.float for name, tensor in pickled.items()}
    loaders = {re.sub(r"^(model\.)?encoder\.", "", name): load for name, load in loaders.items()}
    return lambda name: np.asarray(loaders[name](), np.float32)
