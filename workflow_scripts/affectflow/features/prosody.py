"""Kim and Kim's 232 speech features: eight functionals of pitch, intensity and 27 Mel bands.

The three analyses reimplement Praat's. Parselmouth is under the GPL, which is incompatible with
openSMILE's non-commercial licence, so only the tests call it, as a reference.
"""

from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

import numpy as np
import scipy.fft
from numpy.lib.stride_tricks import sliding_window_view

from affectflow.config.views import ProsodyView
from affectflow.features.base import Chunk, Features
from affectflow.features.functionals import (
    EIGHT_FUNCTIONALS,
    build_feature_names,
    compute_eight_functionals,
)
from affectflow.media.audio import SAMPLE_RATE, validate_clip

HOP, BAND_COUNT, BLOCK_FRAMES = SAMPLE_RATE // 40, 27, 128
MEL_NAMES = tuple(f"mel{band:02d}" for band in range(1, BAND_COUNT + 1))
NAMES = build_feature_names(("pitch", "energy", *MEL_NAMES), EIGHT_FUNCTIONALS)
# Decibels are relative to 20 micropascals, with a sample of 1 taken as 1 pascal.
REFERENCE_POWER = 4e-10
# Below the quantisation noise of 16-bit audio, so it affects only digital silence.
FLOOR_DB = -20
INTENSITY_WINDOW = np.kaiser(round(0.064 * SAMPLE_RATE), 2 * np.pi**2 + 0.5)
INTENSITY_WINDOW = (INTENSITY_WINDOW / INTENSITY_WINDOW.sum()).astype(np.float32)

MIN_PITCH_HZ, MAX_PITCH_HZ, SMOOTHING_HZ, CANDIDATE_COUNT = 30, 600, 10, 10
# Praat's defaults. It states the two transition costs for a hop of 10 ms.
SILENCE_THRESHOLD, VOICING_THRESHOLD, OCTAVE_COST = 0.03, 0.45, 0.01
JUMP_COST, VOICING_COST = np.array([0.35, 0.14]) * (0.01 * SAMPLE_RATE / HOP)
MAX_PERIOD = SAMPLE_RATE // MIN_PITCH_HZ
PITCH_WINDOW = np.hanning(3 * SAMPLE_RATE // MIN_PITCH_HZ).astype(np.float32)
# Offsets of the lags from which a peak's height is sinc-interpolated.
TAPS = np.arange(-8, 9)
LAG_COUNT = MAX_PERIOD + len(TAPS)
PITCH_FFT_SIZE = scipy.fft.next_fast_len(len(PITCH_WINDOW) + LAG_COUNT, real=True)


class Extractor:
    def __init__(self, settings: ProsodyView, weights: Path | None = None) -> None:
        pass

    def describe(self, clips: Sequence[np.ndarray]) -> list[Features]:
        return [_summarise_tracks(*_compute_tracks(validate_clip(clip))) for clip in clips]

    def describe_windows(self, chunk: Chunk) -> list[Features]:
        parts = (chunk.slice_frames(track, HOP) for track in _compute_tracks(chunk.waveform))
        return list(map(_summarise_tracks, *parts, strict=True))


def compute_intensity(clip: np.ndarray) -> np.ndarray:
    """Return `(n_frames,)` decibels, as Praat's `To Intensity: 100, 0.025, "no"`."""
    blocks = _iter_frame_blocks(clip**2, len(INTENSITY_WINDOW))
    return _to_decibels(np.concatenate([block @ INTENSITY_WINDOW for block in blocks]))


def compute_mel_bands(clip: np.ndarray) -> np.ndarray:
    """Return `(n_frames, 27)` decibels, as Praat's `To MelFilter: 0.05, 0.025, 100, 100, 0`."""
    window, filters = _build_mel_analysis()
    size = 2 * (len(filters) - 1)
    spectra = (scipy.fft.rfft(b * window, size) for b in _iter_frame_blocks(clip, len(window)))
    return _to_decibels(np.concatenate([(s.real**2 + s.imag**2) @ filters for s in spectra]))


def estimate_pitch(clip: np.ndarray) -> np.ndarray:
    """Return each frame's F0 in Hz, or NaN if unvoiced, by autocorrelation (Boersma 1993)."""
    peak = np.abs(clip - clip.mean()).max() or 1
    blocks = [_find_candidates(b, peak) for b in _iter_frame_blocks(clip, len(PITCH_WINDOW))]
    f0, strengths = (np.concatenate(parts) for parts in zip(*blocks, strict=True))
    return f0[np.arange(len(f0)), _find_viterbi_path(f0, strengths)]


def smooth_pitch(f0: np.ndarray) -> np.ndarray:
    """Apply Praat's `Smooth` and `Interpolate`, from the first voiced frame to the last."""
    count, voiced = len(f0), np.flatnonzero(~np.isnan(f0))
    if not voiced.size:
        return np.zeros(0)
    extended = np.interp(np.arange(-count, 2 * count), voiced, f0[voiced])
    low_pass = np.exp(-((np.fft.rfftfreq(3 * count, HOP / SAMPLE_RATE) / SMOOTHING_HZ) ** 2))
    smoothed = np.fft.irfft(np.fft.rfft(extended) * low_pass, 3 * count)[count:]
    return np.interp(np.arange(voiced[0], voiced[-1] + 1), voiced, smoothed[voiced])


def _compute_tracks(clip: np.ndarray) -> tuple[np.ndarray, ...]:
    return estimate_pitch(clip), compute_intensity(clip), compute_mel_bands(clip)


def _summarise_tracks(f0: np.ndarray, energy: np.ndarray, bands: np.ndarray) -> Features:
    # The tracks differ in length, so each is summarised separately.
    tracks = {("pitch",): smooth_pitch(f0)[:, None], ("energy",): energy[:, None], MEL_NAMES: bands}
    parts = [compute_eight_functionals(names, np.arange(len(v)), v) for names, v in tracks.items()]
    return Features(NAMES, np.concatenate([part.values for part in parts]))


def _iter_frame_blocks(clip: np.ndarray, width: int) -> Iterator[np.ndarray]:
    """Yield all frames that fit, centred on the clip as in Praat, in blocks to bound memory."""
    frames = sliding_window_view(clip[(len(clip) - width) % HOP // 2 :], width)[::HOP]
    for first in range(0, len(frames), BLOCK_FRAMES):
        yield frames[first : first + BLOCK_FRAMES]


def _to_decibels(power: np.ndarray) -> np.ndarray:
    return 10 * np.log10(np.maximum(power / REFERENCE_POWER, 10 ** (FLOOR_DB / 10)))


@cache
def _build_mel_analysis() -> tuple[np.ndarray, np.ndarray]:
    """Return a 100 ms Gaussian window (50 ms effective), and triangular filters 100 mel apart."""
    width, size = SAMPLE_RATE // 10, 2048
    phase = (np.arange(width) + 0.5) / width - 0.5
    window = (np.exp(-48 * phase**2) - np.exp(-12)) / (1 - np.exp(-12))
    edges = 700 * (10 ** (100 * np.arange(BAND_COUNT + 2) / 2595) - 1)
    bin_hz = np.fft.rfftfreq(size, 1 / SAMPLE_RATE)
    triangles = [np.interp(bin_hz, edges[band : band + 3], [0, 1, 0]) for band in range(BAND_COUNT)]
    filters = np.transpose(triangles) * 2 / (size * (window**2).sum())
    return window.astype(np.float32), filters.astype(np.float32)


def _find_candidates(frames: np.ndarray, clip_peak: float) -> tuple[np.ndarray, np.ndarray]:
    """Return each frame's F0 candidates and their strengths. Column 0, NaN, means unvoiced."""
    centre, period = len(PITCH_WINDOW) // 2, MAX_PERIOD
    frames = frames - frames[:, centre - period : centre + period].mean(axis=1, keepdims=True)
    frames *= PITCH_WINDOW
    peaks = np.abs(frames[:, centre - period // 2 : centre + period // 2]).max(axis=1) / clip_peak
    f0 = np.full((len(frames), 1 + CANDIDATE_COUNT), np.nan)
    strengths = np.full(f0.shape, -np.inf)
    silence = np.maximum(0, 2 - peaks * (1 + VOICING_THRESHOLD) / SILENCE_THRESHOLD)
    strengths[:, 0] = VOICING_THRESHOLD + silence

    frame, lag, height = _find_peaks(_autocorrelate(frames) / WINDOW_AUTOCORRELATION)
    strength = height - OCTAVE_COST * np.log2(MAX_PITCH_HZ * lag / SAMPLE_RATE)
    order = np.lexsort((-strength, frame))
    rank = 1 + np.arange(len(frame)) - np.searchsorted(frame, frame)
    mask = rank <= CANDIDATE_COUNT
    f0[frame[mask], rank[mask]] = SAMPLE_RATE / lag[order][mask]
    strengths[frame[mask], rank[mask]] = strength[order][mask]
    return f0, strengths


def _find_peaks(acf: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the frame, fractional lag and height of each autocorrelation peak in the F0 range."""
    min_lag = SAMPLE_RATE // MAX_PITCH_HZ + 1
    left, mid, right = (acf[:, min_lag + shift : MAX_PERIOD + 1 + shift] for shift in (-1, 0, 1))
    frame, index = peak = np.nonzero((mid > VOICING_THRESHOLD / 2) & (mid > left) & (mid >= right))
    rise, fall = mid[peak] - left[peak], mid[peak] - right[peak]
    offset = 0.5 * (rise - fall) / (rise + fall)
    distance = TAPS.astype(np.float32) - offset[:, None]
    weights = np.sinc(distance) * np.cos(distance * (np.pi / len(TAPS))) ** 2
    lag = min_lag + index
    height = (acf[frame[:, None], lag[:, None] + TAPS] * weights).sum(axis=1)
    # Heights above 1 come from dividing by the window's autocorrelation. Praat reflects them.
    return frame, lag + offset, np.where(height > 1, 1 / height, height)


def _find_viterbi_path(f0: np.ndarray, strengths: np.ndarray) -> np.ndarray:
    """Return each frame's candidate index, maximising total strength minus transition costs."""
    octaves = np.nan_to_num(np.log2(f0))
    costs = JUMP_COST * np.abs(octaves[1:, :, None] - octaves[:-1, None, :])
    costs[:, 0, 1:] = costs[:, 1:, 0] = VOICING_COST
    totals = strengths[1:, :, None] - costs
    best = strengths[0]
    for total in totals:
        total += best
        best = total.max(axis=1)
    path = [int(best.argmax())]
    for backpointers in totals.argmax(axis=2)[::-1].tolist():
        path.append(backpointers[path[-1]])
    return np.array(path[::-1])


def _autocorrelate(frames: np.ndarray) -> np.ndarray:
    spectrum = scipy.fft.rfft(frames, PITCH_FFT_SIZE)
    products = scipy.fft.irfft(spectrum * spectrum.conj(), PITCH_FFT_SIZE)[:, :LAG_COUNT]
    return products / np.maximum(products[:, :1], np.finfo(np.float32).tiny)


WINDOW_AUTOCORRELATION = _autocorrelate(PITCH_WINDOW[None])
