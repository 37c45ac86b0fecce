"""Face boxes, their association across frames, and the optical flow around them."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import cos, dist, sin
from typing import NamedTuple

import cv2
import numpy as np

# A face with this many times the side of the primary track's is measured instead of it.
SWITCH_SIZE_RATIO = 1.5
# A track is dropped after this many frames that show the primary track without it.
MAX_TRACK_AGE = 100
FLOW_NAMES = ("flow_mean", "flow_std")
# Flow is computed on a box of this many face sides, resized so that resolution does not matter.
HEAD_SCALE, HEAD_PIXELS = 1.5, 64
FARNEBACK = dict(pyr_scale=0.5, levels=1, winsize=9, iterations=2, poly_n=5, poly_sigma=1.1)  # noqa: C408


class RotatedBox(NamedTuple):
    """A square's centre and side in pixels, and its clockwise angle in radians."""

    x: float
    y: float
    side: float
    angle: float = 0.0

    def measure_distance(self, other: RotatedBox) -> float:
        """Return the Euclidean distance in `(x, y, side)`, in units of the mean side."""
        return 2 * dist(self[:3], other[:3]) / (self.side + other.side)

    def scale_side(self, factor: float) -> RotatedBox:
        return self._replace(side=self.side * factor)

    def to_affine(self) -> np.ndarray:
        """Return the 2 x 3 matrix that maps `(u, v, 1)` in the unit square to pixels."""
        c, s = self.side * cos(self.angle), self.side * sin(self.angle)
        return np.array([[c, -s, self.x - (c - s) / 2], [s, c, self.y - (s + c) / 2]])

    def crop_image(
        self, image: np.ndarray, size: int, border: int = cv2.BORDER_REPLICATE
    ) -> np.ndarray:
        """Return the box's contents, upright and resampled to `size` x `size` pixels."""
        (height, width), (x, y, side, angle) = image.shape[:2], self
        radius = side * (abs(cos(angle)) + abs(sin(angle))) / 2 + 2 + side / size
        left = min(max(int(x - radius), 0), width - 1)
        top = min(max(int(y - radius), 0), height - 1)
        patch = image[top : max(int(y + radius), top + 1), left : max(int(x + radius), left + 1)]
        matrix = self.to_affine()
        matrix[:, :2] /= size
        matrix[:, 2] -= left, top
        # Halving first avoids aliasing, which would make a face's values depend on its size.
        while side >= 2 * size and min(patch.shape[:2]) >= 2:
            rows, columns = patch.shape[0] // 2, patch.shape[1] // 2
            even = patch[: 2 * rows, : 2 * columns]
            patch = cv2.resize(even, (columns, rows), interpolation=cv2.INTER_AREA)
            matrix, side = matrix / 2, side / 2
        # OpenCV's coordinates refer to pixel centres, and a box's to pixel corners.
        matrix[:, 2] += matrix[:, :2].sum(axis=1) / 2 - 0.5
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(patch, matrix, (size, size), None, flags, border)


def is_candidate(box: RotatedBox, boxes: Sequence[RotatedBox]) -> bool:
    """Return whether any history could make `FaceTracker` select `box` in a frame with `boxes`."""
    return all(other.side < SWITCH_SIZE_RATIO * box.side for other in boxes)


@dataclass(eq=False)
class _Track:
    box: RotatedBox
    total_area: float = 0.0
    age: int = 0


class FaceTracker:
    """Associates faces across frames by position and size, and selects one in each frame.

    The primary track has the largest cumulative area so far. It is selected unless it is absent
    or another face is `SWITCH_SIZE_RATIO` times as large. The final primary track is the speaker.
    """

    def __init__(self, stride: float = 1) -> None:
        """One frame in `stride` is measured, which must not prolong a passer-by's ambiguity."""
        self._stride = stride
        self._tracks: list[_Track] = []
        self._history: list[_Track | None] = []
        self._primary: _Track | None = None
        self._ambiguous_count = 0
        self.is_candidate_missing = False
        """Whether the last frame lacked a known track that is large enough to be selected."""

    def select_face(self, boxes: Sequence[RotatedBox]) -> int | None:
        """Advance by one frame. Return the index of the box to measure, or None without boxes."""
        if not (visible := self._associate_boxes(boxes)):
            self._history.append(None)
            return None
        selected = max(visible, key=lambda track: track.box.side)
        if (primary := self._primary) and primary in visible:
            if selected.box.side < SWITCH_SIZE_RATIO * primary.box.side:
                selected = primary
            for track in self._tracks:
                track.age = 0 if track in visible else track.age + 1
            self._tracks = [track for track in self._tracks if track.age < MAX_TRACK_AGE]
        selected.total_area += selected.box.side**2
        if primary is None or selected.total_area > primary.total_area:
            self._primary = selected
        self._history.append(selected)
        absent_boxes = (track.box for track in self._tracks if track not in visible)
        self.is_candidate_missing = any(is_candidate(box, boxes) for box in absent_boxes)
        recent_tracks = (t for t in self._tracks if t.age * self._stride < MAX_TRACK_AGE)
        other_boxes = (track.box for track in recent_tracks if track is not selected)
        is_ambiguous = any(SWITCH_SIZE_RATIO * box.side > selected.box.side for box in other_boxes)
        self._ambiguous_count += is_ambiguous
        return visible.index(selected)

    def rescale_tracks(self, old_shape: Sequence[int], new_shape: Sequence[int]) -> None:
        """Map the tracks to a new image shape: scaled by height, and centred horizontally."""
        scale = new_shape[0] / old_shape[0]
        for track in self._tracks:
            x, y, side, angle = track.box
            x = (x - old_shape[1] / 2) * scale + new_shape[1] / 2
            track.box = RotatedBox(x, y * scale, side * scale, angle)
            track.total_area *= scale**2

    @property
    def is_ambiguous(self) -> bool:
        """Whether most frames had a second track of similar size."""
        return self._ambiguous_count > len(self._history) / 2

    def get_speaker_mask(self) -> np.ndarray:
        """Return, for each frame so far, whether it selected the current primary track."""
        return np.array([track is not None and track is self._primary for track in self._history])

    def _associate_boxes(self, boxes: Sequence[RotatedBox]) -> list[_Track]:
        """Match greedily by distance. A box starts a new track only if all tracks are matched."""
        pairs = [(index, track) for index in range(len(boxes)) for track in self._tracks]
        matches: dict[int, _Track] = {}
        for index, track in sorted(pairs, key=lambda p: boxes[p[0]].measure_distance(p[1].box)):
            if index not in matches and track not in matches.values():
                matches[index], track.box = track, boxes[index]
        for index, box in enumerate(boxes):
            if index not in matches:
                matches[index] = _Track(box)
                self._tracks.append(matches[index])
        return [matches[index] for index in range(len(boxes))]


def compute_head_flow(
    image: np.ndarray, previous: np.ndarray | None, box: RotatedBox
) -> np.ndarray:
    """Return the mean and SD of the Farneback flow magnitude around `box`, in face heights."""
    if previous is None:
        return np.full(len(FLOW_NAMES), np.nan)
    heads = (box.scale_side(HEAD_SCALE).crop_image(rgb, HEAD_PIXELS) for rgb in (previous, image))
    old, new = (cv2.cvtColor(head, cv2.COLOR_RGB2GRAY) for head in heads)
    flow = cv2.calcOpticalFlowFarneback(old, new, None, flags=0, **FARNEBACK)
    magnitudes = np.hypot(flow[..., 0], flow[..., 1]) * (HEAD_SCALE / HEAD_PIXELS)
    return np.array([magnitudes.mean(), magnitudes.std()])
