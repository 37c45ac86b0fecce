"""The `encoder` view: a pretrained speech encoder's hidden states, mean-pooled over time."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from pickle import UnpicklingError
from typing import Any, NamedTuple

import numpy as np
from safetensors import SafetensorError

from affectflow.config.views import EncoderView
from affectflow.errors import InputError
from affectflow.features.base import Chunk, Features
from affectflow.features.encoder.base import Network
from affectflow.features.encoder.gain import estimate_gain_response, separate_gain
from affectflow.features.encoder.weights import OFFLINE_ADVICE, inspect_checkpoint, resolve_defaults
from affectflow.media.audio import MIN_CLIP_SAMPLES, SAMPLE_RATE, validate_clip

# A CPU slows down once a batch outgrows its cache. A GPU needs more to be saturated.
CPU_BATCH_SAMPLES, GPU_BATCH_SAMPLES = 8 * SAMPLE_RATE, 240 * SAMPLE_RATE


class Overlap(NamedTuple):
    """The intersection of a window with a tile, in samples of the chunk, and its weight."""

    tile: tuple[int, int]
    first: int
    last: int
    weight: float


class Extractor:
    def __init__(self, settings: EncoderView, weights: Path) -> None:
        settings = resolve_defaults(settings, weights)
        self._network = _load_network(settings, weights)
        self._batch_samples = GPU_BATCH_SAMPLES if settings.uses_gpu else CPU_BATCH_SAMPLES
        # The features' change per dB; see `get_gain_response` in features/extract.py.
        self.gain_response = (
            estimate_gain_response(self._pool_clips) if settings.approximate else None
        )

    def describe(self, clips: Sequence[np.ndarray]) -> list[Features]:
        clips = [validate_clip(clip) for clip in clips]
        if (response := self.gain_response) is None:
            return _to_features(self._pool_clips(clips))
        separated = [separate_gain(clip) for clip in clips]
        means = zip(self._pool_clips([clip for clip, _ in separated]), separated, strict=True)
        return _to_features([mean + gain_db * response for mean, (_, gain_db) in means])

    def describe_windows(self, chunk: Chunk) -> list[Features]:
        by_window = [find_overlaps(window, chunk) for window in chunk.windows]
        tiles = sorted({overlap.tile for overlaps in by_window for overlap in overlaps})
        parts = defaultdict(list)
        for index, part in self._iter_frames([chunk.waveform[a:b] for a, b in tiles]):
            parts[tiles[index]].append(part)
        frames = {tile: np.concatenate(arrays) for tile, arrays in parts.items()}
        return _to_features([average_overlaps(overlaps, frames) for overlaps in by_window])

    def _pool_clips(self, clips: list[np.ndarray]) -> list[np.ndarray]:
        """Return the mean over time of each clip's encoded frames."""
        sums: list[Any] = [0] * len(clips)
        counts = [0] * len(clips)
        for index, frames in self._iter_frames(clips):
            sums[index] += frames.sum(axis=0)
            counts[index] += len(frames)
        return [total / count for total, count in zip(sums, counts, strict=True)]

    def _iter_frames(self, clips: list[np.ndarray]) -> Iterator[tuple[int, np.ndarray]]:
        """Yield a clip's index and its encoded frames, in order of length. A long clip is split."""
        indices: list[int] = []
        batch: list[np.ndarray] = []
        for index in sorted(range(len(clips)), key=lambda index: len(clips[index])):
            # Splitting into equal parts avoids a remainder that is too short to encode.
            count = -(-len(clips[index]) // self._network.max_samples)
            for samples in np.array_split(clips[index], count):
                indices.append(index)
                batch.append(samples)
                if sum(map(len, batch)) >= self._batch_samples:
                    yield from zip(indices, self._network.encode_clips(batch), strict=True)
                    indices, batch = [], []
        if batch:
            yield from zip(indices, self._network.encode_clips(batch), strict=True)


def find_overlaps(window: tuple[int, int], chunk: Chunk) -> list[Overlap]:
    """Intersect `window` with the chunk's tiles, which are one window long and overlap by half.

    A hidden state encodes its position in its tile. So a window takes the end of one tile and the
    start of the adjacent one, and has each position once, as if it were encoded alone. Two such
    pairs cover it, and the one whose boundary is nearer to the window's edge has more weight.
    """
    (first, last), hop = window, -(-chunk.window_samples // 2)
    index, offset = divmod(first, hop)
    odd_weight = offset / hop if index else 0
    overlaps = []
    for step in (-1, 0, 1, 2):
        start, weight = (index + step) * hop, odd_weight if step % 2 else 1 - odd_weight
        end = min(start + 2 * hop, len(chunk.waveform))
        if weight and start < last and end - start >= MIN_CLIP_SAMPLES:
            overlaps.append(Overlap((start, end), max(first, start), min(last, end), weight))
    return overlaps


def average_overlaps(
    overlaps: list[Overlap], frames: Mapping[tuple[int, int], np.ndarray]
) -> np.ndarray:
    """Return the weighted mean of the frames in `overlaps`, given each tile's `frames`."""
    total, count = np.zeros(1), 0.0
    for (start, end), first, last, weight in overlaps:
        rate = len(frames[start, end]) / (end - start)
        part = frames[start, end][round((first - start) * rate) : round((last - start) * rate)]
        total, count = total + weight * part.sum(axis=0), count + weight * len(part)
    return total / count


def _to_features(means: list[np.ndarray]) -> list[Features]:
    names = tuple(f"dim{unit}__mean" for unit in range(len(means[0]))) if means else ()
    return [Features(names, mean) for mean in means]


def _load_network(settings: EncoderView, directory: Path) -> Network:
    model_type, depth = inspect_checkpoint(directory, settings)
    layers = sorted(set(settings.layers or ()))
    # Only the backend in use is imported, and fetching the weights imports neither.
    backend: Any
    if settings.precision == "int8":
        from affectflow.features.encoder.int8_backend import Int8Backend

        backend = Int8Backend()
    else:
        from affectflow.features.encoder.torch_backend import TorchBackend

        backend = TorchBackend(settings.device, is_bf16=settings.precision == "bf16")
    try:
        if model_type == "whisper":
            from affectflow.features.encoder.whisper import WhisperEncoder

            return WhisperEncoder(directory, layers, backend, bool(settings.approximate))
        from affectflow.features.encoder.wav2vec2 import Wav2Vec2Encoder

        return Wav2Vec2Encoder(directory, layers, backend, is_top_selected=depth in layers)
    except KeyError as error:
        key = error.args[0]
        raise InputError(f"{directory}: the checkpoint lacks weights, such as {key}.") from error
    except (OSError, EOFError, ValueError, RuntimeError, SafetensorError, UnpicklingError) as error:
        raise InputError(
            f"{directory}: cannot load the checkpoint ({error}). {OFFLINE_ADVICE}"
        ) from error
