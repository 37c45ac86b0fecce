"""Gated RMS level, loudness normalisation and silence trimming.

Stored models depend on these constants, so they must not change.
"""

from collections.abc import Iterable, Iterator

import numpy as np

from affectflow.media.audio import SAMPLE_RATE

FRAME_SAMPLES = SAMPLE_RATE // 40
# -30 dBFS leaves headroom for a shout in a quiet conversation.
TARGET_LEVEL = 10 ** (-30 / 20)
# Kept on either side when trimming, to preserve soft onsets and offsets.
MARGIN_SAMPLES = SAMPLE_RATE // 4


class LevelMeter:
    """Streaming equivalent of `measure_level`."""

    def __init__(self) -> None:
        self._powers, self._remainder = [np.zeros(0)], np.zeros(0, np.float32)

    def measure_blocks(self, blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """Yield `blocks` unchanged, and accumulate their frame powers for `level`."""
        for block in blocks:
            buffer = np.concatenate([self._remainder, block])
            self._powers.append(_compute_frame_powers(buffer))
            self._remainder = buffer[len(buffer) // FRAME_SAMPLES * FRAME_SAMPLES :]
            yield block

    @property
    def level(self) -> float:
        return _compute_gated_rms(np.concatenate(self._powers))


def measure_level(clip: np.ndarray) -> float:
    """Return the RMS amplitude of `clip`, excluding pauses."""
    return _compute_gated_rms(_compute_frame_powers(clip))


def normalise_loudness(clip: np.ndarray, recording_level: float) -> np.ndarray:
    """Scale `recording_level` to `TARGET_LEVEL`. One recording's clips keep their differences."""
    gain = TARGET_LEVEL / max(recording_level, 1e-9)
    return np.asarray(np.clip(gain * clip, -1, 1), np.float32)


def trim_silence(clip: np.ndarray) -> np.ndarray:
    """Remove leading and trailing pauses, which reflect only the room and the segmentation."""
    powers = _compute_frame_powers(clip)
    # Active frames are within 7 dB of the clip's power, which excludes background voices. The
    # quantile prevents a click from setting that power.
    threshold = min(_compute_gated_rms(powers) ** 2, np.quantile(powers, 0.9)) / 5
    active = np.flatnonzero(np.convolve(powers, np.ones(3) / 3, "same") > threshold)
    if not len(active):
        return clip
    start, end = active[0] * FRAME_SAMPLES, (active[-1] + 1) * FRAME_SAMPLES
    return clip[max(start - MARGIN_SAMPLES, 0) : end + MARGIN_SAMPLES]


def _compute_frame_powers(samples: np.ndarray) -> np.ndarray:
    frames = samples[: len(samples) // FRAME_SAMPLES * FRAME_SAMPLES].reshape(-1, FRAME_SAMPLES)
    return frames.var(axis=1, dtype=float)


def _compute_gated_rms(powers: np.ndarray) -> float:
    """Return the root mean of `powers` after two passes of a relative gate at -10 dB."""
    mean = powers.mean() if len(powers) else 0
    for _ in range(2 if mean else 0):
        mean = powers[powers >= mean / 10].mean()
    return float(np.sqrt(mean))
