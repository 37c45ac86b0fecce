"""Recorded rooms and noises, which are independent of the augmentation in `protocol: train`."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy import signal

from affectflow.media.audio import read_audio
from timing import load_clips

CORPORA = ["ravdess", "crema-d", "nemo", "emotale", "shemo"]
SNR_DB = 10


def split_clips(data: Path, corpus: str, test_count: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Sample twice `test_count` training clips, and `test_count` of every third speaker."""
    clips = load_clips(data, corpus).sample(frac=1, random_state=0)
    test_mask = clips["speaker"].isin(sorted(set(clips["speaker"]))[2::3])
    return clips[~test_mask].head(2 * test_count), clips[test_mask].head(test_count)


class Degrader:
    """Applies a random impulse response of `data`/rooms, or a random sound of `data`/noises."""

    def __init__(self, data: Path) -> None:
        self.responses, self.noises = (
            [read_audio(file) for file in sorted((data / name).glob("*.wav"))]
            for name in ("rooms", "noises")
        )

    def add_room(self, clip: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return the reverberant clip, with the timing, length and power of `clip`."""
        response = self.responses[rng.integers(len(self.responses))]
        output = signal.fftconvolve(clip, response)[np.abs(response).argmax() :][: len(clip)]
        return (output * clip.std() / output.std()).astype(np.float32)

    def add_noise(self, clip: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Add an excerpt of a noise at `SNR_DB`. A nearly silent excerpt is drawn again."""
        while True:
            source = self.noises[rng.integers(len(self.noises))]
            noise = np.resize(np.roll(source, rng.integers(len(source))), len(clip))
            if noise.std() > source.std() / 10:
                return clip + noise * clip.std() / noise.std() * 10 ** (-SNR_DB / 20)
