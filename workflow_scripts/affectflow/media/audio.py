"""Streaming audio decoder: any media file to blocks of mono float32 samples at 16 kHz."""

from collections.abc import Iterable, Iterator
from itertools import chain, groupby, islice
from pathlib import Path

import numpy as np
import soxr

from affectflow.errors import InputError, UnusableError
from affectflow.media.audio_files import decode_audio
from affectflow.media.sample_cache import cache_samples
from affectflow.media.soundtrack import Blocks

SAMPLE_RATE = 16000
VALID_SAMPLE_RATES = range(1000, 10**7)
MIN_CLIP_SECONDS = 0.1
# Rounding the two ends of a span to samples may lose one.
MIN_CLIP_SAMPLES = MIN_CLIP_SECONDS * SAMPLE_RATE - 1
# Float files may exceed full scale, but by this factor only if they hold unscaled integers.
MAX_PEAK = 16
# Peak-to-peak amplitude below which 16-bit audio is only dither (two quantisation steps).
SILENCE_THRESHOLD = 2.5 / 32768
# Channels with a lower correlation would lose 6 dB in their mean. It is estimated at this stride.
INVERTED_CORRELATION, CORRELATION_STRIDE = -0.5, 31
# A file of fewer blocks is buffered, so that computing its downmix does not decode it twice.
MAX_BUFFERED_BLOCKS = 16


def read_audio(path: Path | str, channel: int = 0) -> np.ndarray:
    """Decode a whole file into one array. Use `stream_audio` if the file may be long.

    Parameters
    ----------
    path, channel
        As in `stream_audio`.

    Returns
    -------
    ndarray of shape (n_samples,)
        Mono float32 samples at 16 kHz.

    Examples
    --------
    >>> right_channel = read_audio("talk.wav", channel=2)
    """
    return np.concatenate(list(stream_audio(path, channel)))


def stream_audio(path: Path | str, channel: int = 0) -> Iterator[np.ndarray]:
    """Decode a file's default audio track block by block, and resample it with libsoxr.

    Parameters
    ----------
    path : Path or str
        An audio or video file. Raises `InputError` if it is missing, truncated or undecodable.
    channel : int, default=0
        The channel to read, from 1. 0 averages the non-silent channels in one polarity.

    Yields
    ------
    ndarray of shape (n_block_samples,)
        Mono float32 samples at 16 kHz.

    Examples
    --------
    >>> duration = sum(map(len, stream_audio("talk.wav"))) / 16000
    """
    return cache_samples(Path(path), channel, _decode_mono(Path(path), channel))


def _decode_mono(path: Path, channel: int) -> Iterator[np.ndarray]:
    sample_count = 0
    blocks = _select_channel(path, channel) if channel else _downmix(path)
    for block in _resample(blocks):
        _check_amplitude(block)
        sample_count += len(block)
        yield block
    if not sample_count:
        raise UnusableError("the file holds no audio samples")


def stream_channels(path: Path | str) -> Iterator[np.ndarray]:
    """Yield `(n_samples, n_channels)` blocks at 16 kHz, with the first block's channel count."""
    blocks = decode_audio(Path(path))
    for first in islice(blocks, 1):
        count = len(first[0])
        padded = (
            (np.pad(block[:count], [(0, max(count - len(block), 0)), (0, 0)]).T.copy(), rate)
            for block, rate in chain([first], blocks)
        )
        yield from (np.nan_to_num(block, posinf=0, neginf=0) for block in _resample(padded, count))


def cut_clips(
    blocks: Iterable[np.ndarray], spans: Iterable[tuple[float, float]]
) -> Iterator[np.ndarray]:
    """Slice a stream of blocks into clips, buffering one span at a time.

    Parameters
    ----------
    blocks : iterable of ndarray
        Consecutive samples at 16 kHz, as `stream_audio` yields them.
    spans : iterable of (float, float)
        Start and end in seconds, sorted by start. Spans may overlap.

    Yields
    ------
    ndarray of shape (n_clip_samples,)
        The samples of each span, truncated at the end of the stream.

    Examples
    --------
    >>> first, second = cut_clips(stream_audio("talk.wav"), [(0, 1.5), (1, 3)])
    """
    blocks = iter(blocks)
    buffer, buffer_start = np.zeros(0, np.float32), 0
    for start, end in spans:
        first, last = round(start * SAMPLE_RATE), round(end * SAMPLE_RATE)
        parts, buffer_end = [buffer], buffer_start + len(buffer)
        while buffer_end < last and (block := next(blocks, None)) is not None:
            if buffer_end <= first:
                parts, buffer_start = [], buffer_end
            parts.append(block)
            buffer_end += len(block)
        buffer = parts[0] if len(parts) == 1 else np.concatenate(parts)
        skip_count = min(first - buffer_start, len(buffer))
        buffer, buffer_start = buffer[skip_count:], buffer_start + skip_count
        yield buffer[: last - first]


def validate_clip(clip: np.ndarray) -> np.ndarray:
    """Return `clip` as contiguous float32. Raise `InputError` unless it is mono float audio."""
    clip = np.asarray(clip).squeeze()
    if clip.dtype.kind != "f":
        raise InputError(f"a clip's samples are {clip.dtype}; they must be floats within -1 and 1")
    if clip.ndim != 1:
        raise InputError(f"a clip has the shape {clip.shape}; give a list of mono clips")
    if len(clip) < MIN_CLIP_SAMPLES:
        raise InputError(f"a clip has {len(clip)} samples, under {MIN_CLIP_SECONDS} s at 16000 Hz")
    _check_amplitude(clip)
    return np.ascontiguousarray(clip, np.float32)


def quantise_samples(samples: np.ndarray) -> np.ndarray:
    """Round to 16-bit steps, as int32, so that a hash ignores floating-point error."""
    return np.asarray(np.rint(samples * 32768), np.int32)


def _check_amplitude(samples: np.ndarray) -> None:
    peak = np.abs(samples).max(initial=0)
    if not np.isfinite(peak):
        raise UnusableError("the audio holds samples that are not finite")
    if peak > MAX_PEAK:
        raise UnusableError(f"samples reach {peak:.0f}; float audio must lie within -1 and 1")


def _resample(blocks: Blocks, channel_count: int = 1) -> Iterator[np.ndarray]:
    for rate, run in groupby(blocks, key=lambda pair: pair[1]):
        if rate not in VALID_SAMPLE_RATES:
            raise UnusableError(f"the file states a rate of {rate} Hz, which no recording has")
        if rate == SAMPLE_RATE:
            yield from (block for block, _ in run)
        else:
            resampler = soxr.ResampleStream(rate, SAMPLE_RATE, channel_count, dtype="float32")
            for block, _ in run:
                yield resampler.resample_chunk(block)
            yield resampler.resample_chunk(block[:0], last=True)


def _select_channel(path: Path, channel: int) -> Blocks:
    for block, rate in decode_audio(path):
        if not 0 < channel <= len(block):
            raise UnusableError(f"there is no channel {channel}: the sound has only {len(block)}")
        yield np.ascontiguousarray(block[channel - 1]), rate


def _downmix(path: Path) -> Blocks:
    """Mix to mono with fixed weights for each channel count, so that the gain is constant."""
    blocks, weights = decode_audio(path), {1: np.ones(1, np.float32)}
    head = list(islice(blocks, MAX_BUFFERED_BLOCKS))
    for block, rate in chain(head, blocks):
        if (count := len(block)) not in weights:
            all_blocks = head if len(head) < MAX_BUFFERED_BLOCKS else decode_audio(path)
            weights[count] = _compute_mix_weights(b for b, _ in all_blocks if len(b) == count)
        weighted = map(np.multiply, weights[count], block, strict=True)
        yield block[0] if count == 1 else np.asarray(sum(weighted)), rate


def _compute_mix_weights(blocks: Iterable[np.ndarray]) -> np.ndarray:
    """Return channel weights for a mean that omits silent channels and corrects polarity."""
    peak_to_peak = covariance = np.zeros(1)
    for block in blocks:
        channels = np.ascontiguousarray(block)
        extremes = np.array([channels.min(axis=1), channels.max(axis=1)])
        _check_amplitude(extremes)
        peak_to_peak = np.maximum(peak_to_peak, np.ptp(extremes, axis=0))
        subsample = channels[:, ::CORRELATION_STRIDE]
        subsample = subsample - subsample.mean(axis=1, keepdims=True)
        covariance = covariance + subsample @ subsample.T
    power = covariance.diagonal()
    is_active = peak_to_peak >= min(SILENCE_THRESHOLD, peak_to_peak.max())
    reference = np.argmax(power >= power.max() / 2)  # The first loud channel keeps its sign.
    is_inverted = covariance[reference] < INVERTED_CORRELATION * np.sqrt(power[reference] * power)
    return np.asarray(np.where(is_inverted, -1, 1) * is_active / is_active.sum(), np.float32)
