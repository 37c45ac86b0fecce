"""The two stages that the face extractors share: measure all faces, then select the speaker's.

Only the second stage, which is cheap, needs the whole video. So the first can run in parts.
"""

import os
import warnings
from abc import ABC, abstractmethod
from array import array
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from affectflow.config.views import FaceView
from affectflow.errors import UnusableError
from affectflow.features.base import CHUNK_FRAMES, Frames
from affectflow.features.face.tracking import FLOW_NAMES, FaceTracker, RotatedBox, compute_head_flow
from affectflow.media.frame_times import read_frame_times, resolve_frame_times
from affectflow.media.video import VideoReader

# The descriptors may be None for a face that is not a candidate for the speaker.
type Measurement = tuple[RotatedBox, np.ndarray | None]


class VideoPart(NamedTuple):
    """All faces in a range of a video's frames. Arrays are flat, so that parts concatenate."""

    names: np.ndarray
    timestamps: np.ndarray
    """The seconds of every frame in the range, whether it was measured or not."""
    samples: np.ndarray
    """For each measured frame: its index in the video, its height, width and face count."""
    boxes: np.ndarray
    """For each face, the fields of its `RotatedBox`."""
    values: np.ndarray
    """For each face, the descriptors `names`. Flow is still in face heights a frame."""


class FaceExtractor(ABC):
    def __init__(self, settings: FaceView, names: tuple[str, ...], with_flow: bool = True) -> None:
        self._settings, self._with_flow = settings, with_flow
        self._names = names + FLOW_NAMES if with_flow else names

    def extract_frames(self, files: Mapping[str, str]) -> Frames:
        return select_speaker(files, [self.measure_part(files)])

    def measure_part(
        self, files: Mapping[str, str], start: int = 0, stop: int | None = None
    ) -> VideoPart:
        """Measure the frames from `start` to `stop`, which are multiples of `CHUNK_FRAMES`."""
        cv2.setNumThreads(int(os.environ.get("OMP_NUM_THREADS", "1")))
        if "frame_times" in files:
            read_frame_times(files["frame_times"])  # An invalid file fails before the slow stage.
        video = VideoReader(files, self._settings.frame_rate, self._settings.region, start, stop)
        samples, boxes, values, state_key = array("q"), array("d"), array("f"), None
        for image, previous in video:
            frame_index = video.frame_indices[-1]
            chunk_index = frame_index // CHUNK_FRAMES if self._settings.split_videos else 0
            if (key := (chunk_index, image.shape)) != state_key:
                self._reset_state()
                state_key = key
            measurements = self._measure_faces(image)
            samples.extend([frame_index, *image.shape[:2], len(measurements)])
            for box, descriptors in measurements:
                boxes.extend(box)
                values.extend([np.nan] * len(self._names) if descriptors is None else descriptors)
                if descriptors is not None and self._with_flow:
                    values.extend(compute_head_flow(image, previous, box))
        arrays = self._names, video.get_timestamps(), samples, boxes, values
        return VideoPart._make(map(np.asarray, arrays))

    def _reset_state(self) -> None:  # noqa: B027 (an extractor need not have state)
        """Discard what `_measure_faces` retains from earlier images."""

    @abstractmethod
    def _measure_faces(self, image: np.ndarray) -> list[Measurement]:
        """Return the faces in the next image, with descriptors for each that `is_candidate`."""


def select_speaker(files: Mapping[str, str], parts: Sequence[VideoPart]) -> Frames:
    """Return the speaker's descriptors, with NaN where absent. `parts` cover the video in order."""
    names = tuple(parts[0].names.tolist())
    video = VideoPart._make(map(np.concatenate, zip(*parts, strict=True)))
    samples = video.samples.reshape(-1, 4)
    tracker = FaceTracker(stride=len(video.timestamps) / max(len(samples), 1))
    face_boxes, face_values = video.boxes.reshape(-1, 4), video.values.reshape(-1, len(names))
    values = np.full((len(samples), len(names)), np.nan, np.float32)
    first_face, last_shape = 0, None
    for row, (_, *shape, face_count) in enumerate(samples.tolist()):
        if last_shape and shape != last_shape:
            tracker.rescale_tracks(last_shape, shape)
        boxes = face_boxes[first_face : first_face + face_count].tolist()
        if (index := tracker.select_face([RotatedBox(*box) for box in boxes])) is not None:
            values[row] = face_values[first_face + index]
        first_face, last_shape = first_face + face_count, shape

    times, intervals = (a[samples[:, 0]] for a in resolve_frame_times(files, video.timestamps))
    if not (speaker_mask := tracker.get_speaker_mask()).any():
        raise UnusableError(
            f"no face was found in any of the video's {len(times)} frames; it must be upright, "
            "in the picture from brows to chin, and not too dark"
        )
    values[~speaker_mask] = np.nan
    if FLOW_NAMES[0] in names:
        intervals[1:][~speaker_mask[:-1]] = np.nan  # Flow is undefined where the face reappears.
        values[:, -len(FLOW_NAMES) :] /= intervals[:, None]
    if tracker.is_ambiguous:
        warnings.warn(
            f"{files['video']} shows two faces of about one size, and the first and largest was"
            " followed. Set the view's `region` to say which is the speaker's.",
            stacklevel=2,
        )
    return Frames(times, names, values)
