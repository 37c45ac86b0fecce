"""Acoustic fingerprints: a clip's spectrogram peaks, which are robust to gain and lossy codecs."""

from collections.abc import Iterable

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

# The hop is 8 ms at 16 kHz, so a shifted copy's peaks are at most one frame off.
FFT_SIZE, HOP = 512, 128
# Bins up to 4 kHz, the Nyquist frequency of telephone audio.
MIN_BIN, BIN_COUNT = 4, 128
HANN_WINDOW = np.hanning(FFT_SIZE).astype(np.float32)
# A peak is the maximum within this many frames and bins.
PEAK_RADIUS = 3
# It exceeds twice its bin's mean over 0.5 s, which a stationary hum never does.
BACKGROUND_FRAMES = 63
# It is within 36 dB of the maximum within 1.5 s, since codecs discard quieter components.
MIN_RELATIVE_MAGNITUDE, ENVELOPE_FRAMES = 1 / 64, 375


def compute_fingerprint(clip: np.ndarray) -> bytes:
    """Return the peaks of a 16 kHz clip as sorted int32 values of `frame * BIN_COUNT + bin`."""
    from scipy.fft import rfft
    from scipy.ndimage import maximum_filter1d, uniform_filter1d

    if len(clip) < FFT_SIZE:
        return b""
    frames = sliding_window_view(clip, FFT_SIZE)[::HOP]
    batches = (frames[first : first + 1024] for first in range(0, len(frames), 1024))
    magnitudes = np.concatenate([np.abs(rfft(b * HANN_WINDOW)[:, :BIN_COUNT]) for b in batches])
    is_peak = magnitudes == _dilate_rows(_dilate_rows(magnitudes).T).T
    is_peak &= magnitudes > 2 * uniform_filter1d(magnitudes, BACKGROUND_FRAMES, axis=0)
    envelope = maximum_filter1d(magnitudes[:, MIN_BIN:].max(axis=1), ENVELOPE_FRAMES)
    is_peak &= magnitudes > MIN_RELATIVE_MAGNITUDE * envelope[:, None]
    is_peak[:, :MIN_BIN] = False
    return np.flatnonzero(is_peak).astype("<i4").tobytes()


def merge_fingerprints(parts: Iterable[tuple[int, bytes]]) -> bytes:
    """Concatenate `(sample offset, fingerprint)` pairs, without repeating peaks in overlaps."""
    merged, last_peak = [], -1
    for offset, fingerprint in parts:
        peaks = np.frombuffer(fingerprint, "<i4") + round(offset / HOP) * BIN_COUNT
        merged.append(peaks[peaks > last_peak].astype("<i4").tobytes())
        last_peak = peaks.max(initial=last_peak)
    return b"".join(merged)


def _dilate_rows(values: np.ndarray) -> np.ndarray:
    """Return the maximum within `PEAK_RADIUS` rows. Several times faster than SciPy's filter."""
    maxima = values.copy(order="K")
    for step in range(1, PEAK_RADIUS + 1):
        np.maximum(maxima[step:], values[:-step], out=maxima[step:])
        np.maximum(maxima[:-step], values[step:], out=maxima[:-step])
    return maxima
