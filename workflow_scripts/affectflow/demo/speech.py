"""Source-filter synthesis of babble that the real VAD classifies as speech."""

import numpy as np

from affectflow.media.audio import SAMPLE_RATE

# The first three formants of a, e, i, o and u, in Hz.
VOWELS = np.array(
    [[730, 1090, 2440], [530, 1840, 2480], [300, 2200, 2950], [570, 840, 2410], [320, 870, 2240]]
)
BANDWIDTHS = np.array([90, 110, 160])
HARMONICS = np.arange(1, 33)
# Pitch and formants are set once in this many samples.
HOP = 80


def utterance(seconds: float, arousal: float, voice: int, rng: np.random.Generator) -> np.ndarray:
    """Return `seconds` of float32 babble at 16 kHz. `voice` seeds the speaker and `rng` the vowels.

    `arousal`, from 0 to 1, raises the level, the pitch and the syllable rate.
    """
    count = round(seconds * SAMPLE_RATE)
    time = np.arange(count // HOP + 1) * HOP / SAMPLE_RATE
    pitch_offset, tract_size = np.random.default_rng(voice).uniform(-1, 1, 2)
    syllables = max(round(seconds * (4.2 + 1.2 * arousal)), 1)
    edges = np.concatenate([[0], np.cumsum(rng.uniform(0.75, 1.25, syllables))])
    edges *= seconds / edges[-1]

    def interpolate(targets: np.ndarray) -> np.ndarray:
        return np.interp(time, edges, targets)

    vowels = VOWELS[np.cumsum(rng.integers(1, len(VOWELS), syllables + 1)) % len(VOWELS)]
    formants = np.stack([interpolate(track) for track in vowels.T], axis=1)
    formants *= 1 + 0.04 * tract_size
    intonation = interpolate(rng.uniform(-1, 1, syllables + 1)) * (0.08 + 0.06 * arousal)
    pitch = (108 + 8 * pitch_offset + 24 * arousal) * (1.05 + intonation - 0.1 * time / seconds)

    # Glottal pulses through three resonators, built harmonic by harmonic.
    hz = pitch[:, None, None] * HARMONICS[:, None]
    centre = formants[:, None, :]
    response = (centre**2 / (centre**2 - hz**2 + 1j * hz * BANDWIDTHS)).prod(axis=2)
    response = (response * HARMONICS ** (0.3 * arousal - 0.9)).astype(np.complex64)
    cycles = np.cumsum(np.repeat(pitch, HOP)) / SAMPLE_RATE % 1
    phasor = np.exp(2j * np.pi * cycles).astype(np.complex64).reshape(-1, HOP)
    voiced = np.zeros_like(phasor)
    for weight in response.T[::-1]:
        voiced = (voiced + weight[:, None]) * phasor
    wave = voiced.real.ravel()[:count]

    syllable_phase = np.interp(np.arange(count) / SAMPLE_RATE, edges, np.arange(syllables + 1)) % 1
    frication = np.diff(rng.standard_normal(count + 1)) * np.clip(1 - syllable_phase / 0.15, 0, 1)
    samples = wave / wave.std() * np.sin(np.pi * syllable_phase) ** 0.7 + 0.12 * frication
    return np.asarray(samples * (0.04 + 0.05 * arousal), dtype=np.float32)
