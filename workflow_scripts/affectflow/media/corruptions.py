"""Fixed test-time corruptions of a waveform at `TARGET_LEVEL`.

They are implemented independently of augmentation.py, so that no model is trained on them.
"""

import io
import zlib
from collections.abc import Callable
from functools import cache
from itertools import product

import numpy as np
import soundfile

from affectflow.media.audio import SAMPLE_RATE, quantise_samples
from affectflow.media.loudness import TARGET_LEVEL

# In the report, each description follows "simulated with".
TEST_CONDITIONS = {
    "noise": "white noise 10 dB below the speech",
    "reverberation": "a room whose echoes die away in 0.4 s (RT60), heard from two metres",
    "telephone": "a telephone line (300 to 3,400 Hz, mu-law at 8 kHz)",
}
NOISE_SNR_DB = 10
SPEED_OF_SOUND, WALL_REFLECTION = 343, 0.85


def format_condition_id(condition: str, segment: str) -> str:
    """Return the row id of `segment` under the test condition `condition`."""
    return f"{condition}: {segment}"


def add_white_noise(waveform: np.ndarray) -> np.ndarray:
    """Add stationary noise. The samples seed it, so every view gets the same realisation."""
    rng = np.random.default_rng(zlib.crc32(quantise_samples(waveform)))
    return waveform + rng.normal(0, TARGET_LEVEL * 10 ** (-NOISE_SNR_DB / 20), len(waveform))


def add_reverberation(waveform: np.ndarray) -> np.ndarray:
    from scipy import signal

    return signal.fftconvolve(waveform, _simulate_room_response())[: len(waveform)]


def simulate_telephone(waveform: np.ndarray) -> np.ndarray:
    """Band-pass to 300 to 3,400 Hz, and round-trip through G.711 mu-law at 8 kHz."""
    from scipy import signal

    band_pass = signal.ellip(4, 1, 50, [300, 3400], "bandpass", fs=SAMPLE_RATE, output="sos")
    narrowband = signal.resample_poly(signal.sosfilt(band_pass, waveform), 1, 2).clip(-1, 1)
    soundfile.write(buffer := io.BytesIO(), narrowband, SAMPLE_RATE // 2, "ULAW", format="WAV")
    buffer.seek(0)
    return signal.resample_poly(soundfile.read(buffer)[0], 2, 1)[: len(waveform)]


CORRUPTIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "noise": add_white_noise,
    "reverberation": add_reverberation,
    "telephone": simulate_telephone,
}


@cache
def _simulate_room_response() -> np.ndarray:
    """Image-source impulse response (Allen and Berkley 1979) at 2 m in a 6 x 4.5 x 2.8 m room."""
    size, source, receiver = np.array([[6, 4.5, 2.8], [1.9, 1.6, 1.5], [3.7, 2.5, 1.1]])
    images = np.array(list(product(range(-10, 11), repeat=3)))
    response = np.zeros(SAMPLE_RATE)
    for flips in np.array(list(product((0, 1), repeat=3))):
        distances = np.linalg.norm((1 - 2 * flips) * source + 2 * images * size - receiver, axis=1)
        reflection_counts = (np.abs(images - flips) + np.abs(images)).sum(axis=1)
        delays = (distances / SPEED_OF_SOUND * SAMPLE_RATE).astype(int)
        np.add.at(response, delays, (-WALL_REFLECTION) ** reflection_counts / distances)
    return response
