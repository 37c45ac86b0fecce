"""The contracts between an extractor and the code that runs it.

A feature that cannot be measured is NaN. A recording or segment that cannot be used at all raises
`UnusableError` or is NaN throughout, and is listed in excluded.csv.
"""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Literal, NamedTuple, Protocol, runtime_checkable

import numpy as np

Condition = Literal["recorded", "levelled", "degraded"]
"""The preprocessing of a clip: none, loudness normalisation, or augmentation and normalisation."""

# A face's functionals need two frames. A shorter segment takes its nearest ones, if they lie within
# two frame intervals of it and within this many seconds, which is enough at 4 frames a second.
MIN_FACE_FRAMES, MAX_FRAME_DISTANCE_SECONDS = 2, 0.5
# A face extractor resets its state at every multiple of this frame index, so a video may be split
# there without a change to any value. Unthinned, `pyfeat` takes about an hour for as many frames.
CHUNK_FRAMES = 1800


class Features(NamedTuple):
    """One segment's feature vector `values`, of shape `(len(names),)`."""

    names: tuple[str, ...]
    values: np.ndarray


class Frames(NamedTuple):
    """Frame-level descriptors `values`, of shape `(len(times), len(names))`, with NaN for gaps."""

    times: np.ndarray
    """Presentation times in seconds, ascending."""
    names: tuple[str, ...]
    values: np.ndarray

    def select_interval(self, start: float, end: float) -> Frames:
        first, last = np.searchsorted(self.times, [start, end])
        return Frames(self.times[first:last], self.names, self.values[first:last])

    def select_nearest(self, start: float, end: float) -> Frames:
        """Return the interval's frames, extended by the nearest until `MIN_FACE_FRAMES` are valid.

        An interval whose frames, or whose nearest frame, are all NaN is not extended.
        """
        inside = self.select_interval(start, end)
        valid_count = np.isfinite(inside.values[:, 0]).sum()
        is_too_short = 0 < valid_count < MIN_FACE_FRAMES or not len(inside.times)
        if not is_too_short or len(self.times) < MIN_FACE_FRAMES:
            return inside
        margin = min(2 * float(np.median(np.diff(self.times))), MAX_FRAME_DISTANCE_SECONDS)
        times, names, values = self.select_interval(start - margin, end + margin)
        order = np.argsort(abs(times - (start + end) / 2), stable=True)
        valid_ranks = np.flatnonzero(np.isfinite(values[order, 0]))
        if len(valid_ranks) < MIN_FACE_FRAMES or valid_ranks[0] >= max(len(inside.times), 1):
            return inside
        rows = np.sort(order[: valid_ranks[MIN_FACE_FRAMES - 1] + 1])
        return Frames(times[rows], names, values[rows])


class AudioExtractor(Protocol):
    """The extractor of an `AudioView`."""

    def describe(self, clips: Sequence[np.ndarray]) -> list[Features]:
        """Return the features of each mono float32 clip at 16 kHz, 0.1 s to 10 min long.

        Users call this directly too, so an implementation validates each clip.
        """


class Chunk(NamedTuple):
    """A waveform, in the format of a clip, that contains overlapping windows."""

    waveform: np.ndarray
    windows: list[tuple[int, int]]
    """The half-open sample range of each window."""
    window_samples: int
    """The length of a window that is not truncated."""

    def slice_frames(self, track: np.ndarray, hop: int) -> list[np.ndarray]:
        """Return each window's rows of `track`, which has a frame every `hop` samples."""
        # Counting from both ends drops the frames that extend beyond the window.
        margins = ((first, len(self.waveform) - last) for first, last in self.windows)
        return [track[before // hop : len(track) - after // hop] for before, after in margins]


@runtime_checkable
class WindowExtractor(Protocol):
    """An audio extractor that shares frames between windows. Others get each window as a clip."""

    def describe_windows(self, chunk: Chunk) -> list[Features]:
        """Approximate `describe` for each window, independently of the other windows."""


class FrameExtractor(Protocol):
    """The extractor of a `FrameView`. Video frames are stored, so new segments reuse them."""

    def extract_frames(self, files: Mapping[str, str]) -> Frames:
        """Return the descriptors of a whole recording, given its `Recording.files`."""


Summariser = Callable[[Frames], Features]


class Fetcher[SettingsT](Protocol):
    """A module that locates or downloads a view's weights."""

    def fetch_weights(self, settings: SettingsT) -> Path:
        """Return the directory of the weights. No other code may use the network."""

    def list_weight_files(self, directory: Path) -> list[Path]:
        """Return the files in `directory` that the extractor loads."""
