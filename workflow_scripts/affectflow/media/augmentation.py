"""Training-time audio augmentation: reverberation, coloured noise, babble and a telephone band."""

import numpy as np
from scipy import fft

from affectflow.media.audio import SAMPLE_RATE
from affectflow.media.loudness import measure_level, trim_silence

# One combination is drawn uniformly for each clip. On the training speakers of
# benchmarks/augmentation.py, copies without any added sound taught less, even about rooms.
EFFECT_COMBINATIONS = [["noise"], ["babble"], ["room", "noise"], ["noise", "telephone"]]
RESPONSE_SAMPLES = SAMPLE_RATE // 2
BABBLE_VOICE_COUNT = 6


def augment_waveform(clip: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Apply a random combination of effects. The result has the length and level of `clip`."""
    effects = EFFECT_COMBINATIONS[rng.integers(len(EFFECT_COMBINATIONS))]
    size = fft.next_fast_len(len(clip) + RESPONSE_SAMPLES, real=True)
    spectrum, bin_hz = fft.rfft(clip, size), fft.rfftfreq(size, 1 / SAMPLE_RATE)
    if "room" in effects:
        spectrum = spectrum * fft.rfft(_sample_impulse_response(rng), size)
    if "noise" in effects:
        tilt = np.maximum(bin_hz, 50) ** -rng.uniform(0, 0.9)  # From white to nearly brown.
        spectrum = _add_noise(spectrum, tilt * fft.rfft(rng.standard_normal(size)), bin_hz, rng)
    if "babble" in effects:
        babble = _synthesise_babble(trim_silence(clip), size, rng)
        spectrum = _add_noise(spectrum, fft.rfft(babble), bin_hz, rng)
    if "telephone" in effects:
        low = (rng.uniform(150, 400) / np.maximum(bin_hz, 1)) ** rng.choice([4, 30])
        high = (bin_hz / rng.uniform(3100, 3900)) ** rng.choice([30, 150])
        spectrum = spectrum / np.sqrt((1 + low) * (1 + high))
    output = fft.irfft(spectrum, size)[: len(clip)]
    return np.asarray(output * measure_level(clip) / max(measure_level(output), 1e-12), np.float32)


def _sample_impulse_response(rng: np.random.Generator) -> np.ndarray:
    """Return a unit direct path and a tail of decaying noise, with an RT60 of 0.2 to 0.9 s."""
    times = np.arange(RESPONSE_SAMPLES) / SAMPLE_RATE
    tail = rng.standard_normal(RESPONSE_SAMPLES) * 10 ** (-3 * times / rng.uniform(0.2, 0.9))
    tail *= 10 ** (rng.uniform(-10, 5) / 20) / np.linalg.norm(tail)
    return np.append(1, tail[1:])


def _synthesise_babble(speech: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    """Sum reversed, resampled copies of `speech`. Other clips could leak across folds."""
    babble = np.zeros(size)
    for speed in 2 ** rng.uniform(-0.5, 0.5, BABBLE_VOICE_COUNT):
        positions = (speed * np.arange(size) + rng.integers(len(speech))) % len(speech)
        babble += np.interp(positions, np.arange(len(speech)), speech[::-1])
    return babble


def _add_noise(
    spectrum: np.ndarray, noise: np.ndarray, bin_hz: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Add the spectrum `noise`, randomly equalised, at an SNR of 4 to 20 dB."""
    gains_db = np.interp(np.log(bin_hz + 50), np.linspace(3.9, 9, 8), rng.normal(0, 4, 8))
    noise = noise * 10 ** (gains_db / 20)
    gain = 10 ** (-rng.uniform(4, 20) / 20) / max(float(np.linalg.norm(noise)), 1e-12)
    return spectrum + noise * gain * np.linalg.norm(spectrum)
