"""The linear model of a clip's gain under `approximate: true`. Stored models depend on it."""

from collections.abc import Callable

import numpy as np

from affectflow.media.audio import SAMPLE_RATE
from affectflow.media.loudness import TARGET_LEVEL, measure_level, normalise_loudness, trim_silence

# -100 dBFS, below the noise of 16-bit audio. It bounds the extrapolation for digital silence.
MIN_LEVEL = 1e-5
# Half of the central difference's interval. Untuned: recordings often differ by this much.
STEP_DB = 10
# The slope of whisper-small's mean response to real speech on its response to the synthetic voice,
# by least squares on training speakers of four corpora. The two correlate at 0.68.
RESPONSE_SCALE = 0.43


def separate_gain(clip: np.ndarray) -> tuple[np.ndarray, float]:
    """Return `clip` trimmed and at `TARGET_LEVEL`, and its recorded level in dB above that."""
    level = max(measure_level(clip), MIN_LEVEL)
    normalised = normalise_loudness(trim_silence(clip - clip.mean()), level)
    return normalised, float(20 * np.log10(level / TARGET_LEVEL))


def estimate_gain_response(
    pool_clips: Callable[[list[np.ndarray]], list[np.ndarray]],
) -> np.ndarray:
    """Return the change per dB of the output of `pool_clips`, on a fixed synthetic voice."""
    voice, factor = separate_gain(_synthesise_voice())[0], 10 ** (STEP_DB / 20)
    quiet, loud = pool_clips([voice / factor, voice * factor])
    return RESPONSE_SCALE * (loud - quiet) / (2 * STEP_DB)


def _synthesise_voice() -> np.ndarray:
    """Return 3 s of harmonics with gliding pitch and formants, in four syllables a second."""
    times = np.arange(3 * SAMPLE_RATE) / SAMPLE_RATE

    def compute_sine(hz: float) -> np.ndarray:
        return np.sin(2 * np.pi * hz * times)

    pitch = 160 + 50 * compute_sine(0.7)
    formants = 550 + 250 * compute_sine(1.3), 1600 + 600 * compute_sine(1.9), 2700
    phase, harmonics = 2 * np.pi * np.cumsum(pitch) / SAMPLE_RATE, np.arange(1, 31)[:, None]
    resonances = sum(1 / (1 + ((harmonics * pitch - hz) / 120) ** 2) for hz in formants)
    vowels = (resonances / harmonics * np.sin(harmonics * phase)).sum(axis=0)
    # Unlike `Generator`, `RandomState` gives the same stream in every release of NumPy.
    noise = np.random.RandomState(0).standard_normal(len(times))
    return vowels * (compute_sine(4) + 0.5).clip(min=0) + noise / 300
