"""Video decoder: any media file to upright RGB images and their timestamps."""

from collections.abc import Container, Iterator, Mapping
from contextlib import contextmanager, suppress
from math import ceil
from pathlib import Path
from typing import Any

import av
import cv2
import numpy as np
from av.video.reformatter import VideoReformatter

from affectflow.errors import UnusableError
from affectflow.media.containers import LFS_POINTER, get_start_time, iter_packets, open_container
from affectflow.media.video_index import MAX_STEP_SECONDS, MIN_STEP_SECONDS, scan_packets

# Twice the width of 4K. A header can state any size, and a whole frame is held in memory.
MAX_SIDE = 8192

Region = tuple[float, float, float, float]  # Left, top, right and bottom, from 0 to 1.


class VideoReader:
    """Reader of every n-th frame, for about `frame_rate` frames a second. Raises `UnusableError`.

    Iteration yields `(image, previous)`, cropped to `region`. `previous` is the directly preceding
    frame of the file, or None if there is none of the same size. With `start` and `stop`, it yields
    those items of the whole video whose frame index is in that half-open range.
    """

    def __init__(
        self,
        files: Mapping[str, str],
        frame_rate: float,
        region: Region = (0, 0, 1, 1),
        start: int = 0,
        stop: int | None = None,
    ) -> None:
        self._path, self._region = Path(files["video"]), region
        self._start, self._stop = start, stop
        # A truncated file is rejected here, before any face is tracked.
        with open_video(self._path) as (container, stream):
            self._index = scan_packets(container, stream)
            self._is_silent_avi = container.format.name == "avi" and not container.streams.audio
        self._stride = self._index.summary.compute_stride(frame_rate)
        self._timestamps: list[float] = []
        self.frame_indices: list[int] = []
        """The frame index of each image that has been yielded."""

    def __iter__(self) -> Iterator[tuple[np.ndarray, np.ndarray | None]]:
        self._timestamps, self.frame_indices = [], []
        renderer, previous, previous_index = None, None, -1
        with open_video(self._path) as (container, stream):
            self._origin = get_start_time(container)
            iter_frames = self._seek_frames if self._index.frame_ticks else self._count_frames
            for index, frame in iter_frames(container, stream):
                if self._stop is not None and index >= self._stop:
                    break
                renderer = renderer or FrameRenderer(frame, stream, self._region)
                if not self._is_needed(index):
                    renderer.update_aspect(frame)
                    continue
                image = renderer.render_frame(frame)
                if index % self._stride == 0 and index >= self._start:
                    self.frame_indices.append(index)
                    is_same_size = previous is not None and previous.shape == image.shape
                    yield image, previous if is_same_size and previous_index == index - 1 else None
                previous, previous_index = image, index
        if renderer is None:
            raise UnusableError("the video holds no frame that can be decoded")

    def get_timestamps(self) -> np.ndarray:
        """After iteration, return the seconds of all frames from `start` to `stop`, unsorted."""
        # AVI stamps frames late, by the decoder's delay.
        offset = min(self._timestamps) if self._is_silent_avi else 0
        return np.array(self._timestamps[self._start : self._stop]) - offset

    def _is_needed(self, index: int) -> bool:
        return index >= self._start - 1 and index % self._stride in (0, self._stride - 1)

    def _seek_frames(self, container: Any, stream: Any) -> Iterator[tuple[int, Any]]:
        """Yield the first frame and the needed ones, among others, indexed by their timestamps."""
        ticks = self._index.frame_ticks
        self._timestamps = [float(tick * stream.time_base) - self._origin for tick in ticks]
        indices = {tick: index for index, tick in enumerate(ticks)}
        # Of the common codecs, only H.264 flags frames that no other frame refers to.
        can_skip = stream.codec_context.name == "h264"
        skippable = {t for t, i in indices.items() if can_skip and i and not self._is_needed(i)}
        start_packet = self._index.find_start_packet(max(self._start - 1, 0))
        last_index = -1
        for frame in _decode_frames(container, stream, skippable, start_packet):
            if (index := indices.get(frame.pts, -1)) > last_index:
                last_index = index
                yield index, frame
            if last_index >= (len(ticks) - 1) // self._stride * self._stride:
                return

    def _count_frames(self, container: Any, stream: Any) -> Iterator[tuple[int, Any]]:
        """Decode and yield every frame, for a video whose packets do not identify its frames."""
        for index, frame in enumerate(_decode_frames(container, stream)):
            self._timestamps.append(self._compute_timestamp(frame, stream))
            yield index, frame

    def _compute_timestamp(self, frame: Any, stream: Any) -> float:
        ticks = frame.dts if frame.pts is None else frame.pts
        if ticks is None and not self._timestamps:
            raise UnusableError("the video has no timestamps; put it in a container such as MP4")
        if ticks is None:
            return self._timestamps[-1] + self._index.summary.frame_interval
        raw_time = float(ticks * stream.time_base)
        last_time = self._timestamps[-1] if self._timestamps else raw_time - self._origin
        if not MIN_STEP_SECONDS < raw_time - self._origin - last_time < MAX_STEP_SECONDS:
            self._origin = raw_time - last_time - self._index.summary.frame_interval
        return raw_time - self._origin


class FrameRenderer:
    """Converts frames to RGB arrays, applying the pixel aspect ratio, rotation and `region`."""

    def __init__(self, first_frame: Any, stream: Any, region: Region) -> None:
        self._decoder = stream.codec_context
        self._pixel_aspect = stream.sample_aspect_ratio
        # The container's pixel aspect ratio overrides the codec's, until the codec's changes.
        self._aspect_overrides = {self._decoder.sample_aspect_ratio: stream.sample_aspect_ratio}
        self._region = region
        self._reformatter = VideoReformatter()
        # A phone stores the sensor's image, and a matrix that maps (x, y) to (ax+cy, bx+dy).
        matrix = first_frame.side_data.get("DISPLAYMATRIX")
        a, b, _, c, d = np.frombuffer(matrix, np.int32)[:5].tolist() if matrix else (1, 0, 0, 0, 1)
        self._is_transposed = abs(b) > abs(a)
        x_sign, y_sign = (c, b) if self._is_transposed else (a, d)
        self._flip_axes = [axis for axis, sign in enumerate((y_sign, x_sign)) if sign < 0]

    def update_aspect(self, frame: Any) -> None:
        # The ratio can change only at a key frame, and the decoder reads ahead of its output.
        if frame.key_frame:
            codec_aspect = self._decoder.sample_aspect_ratio
            self._pixel_aspect = self._aspect_overrides.get(codec_aspect, codec_aspect)

    def render_frame(self, frame: Any) -> np.ndarray:
        self.update_aspect(frame)
        size = round(frame.width * (self._pixel_aspect or 1)), frame.height
        _check_size(*size)
        image = self._reformatter.reformat(frame, *size, "rgb24", threads=1).to_ndarray()
        if self._is_transposed:
            image = cv2.transpose(image)
        for axis in self._flip_axes:
            image = cv2.flip(image, axis)
        height, width = image.shape[:2]
        left, top, right, bottom = self._region
        rows = slice(int(top * height), ceil(bottom * height))
        return image[rows, int(left * width) : ceil(right * width)]


@contextmanager
def open_video(path: Path) -> Iterator[tuple[Any, Any]]:
    """Yield the container and its default video track. Raises `UnusableError`."""
    try:
        with path.open("rb") as file:
            if file.read(64).startswith(LFS_POINTER):
                raise UnusableError("the video is a Git LFS pointer; run `git lfs pull`")
        with open_container(path) as container:
            flags = av.stream.Disposition
            tracks = [t for t in container.streams.video if flags.attached_pic not in t.disposition]
            if not tracks:
                raise UnusableError("the file has no video track")
            track = max(tracks, key=lambda track: flags.default in track.disposition)
            if (decoder := track.codec_context) is None:
                raise UnusableError("the video cannot be decoded: its codec is unknown")
            _check_size(decoder.width, decoder.height)
            decoder.thread_count = 1
            yield container, track
    except (av.FFmpegError, OSError) as error:
        raise UnusableError(f"the video cannot be decoded: {error.strerror}") from error


def _decode_frames(
    container: Any, stream: Any, skippable: Container[int] = (), start_packet: int = 0
) -> Iterator[Any]:
    """Skip corrupt packets, and non-reference frames whose timestamp is in `skippable`.

    After the first frame, continue at `start_packet`. Unlike a seek, this needs no container index.
    """
    decoder, packet_index, has_output = stream.codec_context, -1, False
    for packet in iter_packets(container):
        if packet.stream is not stream:
            continue
        packet_index += packet.size > 0
        if has_output and packet_index < start_packet:
            decoder.flush_buffers()
            continue
        decoder.skip_frame = "NONREF" if packet.pts in skippable else "DEFAULT"
        with suppress(av.FFmpegError):
            frames = packet.decode()
            has_output |= bool(frames)
            yield from frames


def _check_size(width: int, height: int) -> None:
    if max(width, height) > MAX_SIDE:
        raise UnusableError(f"the video is {width} x {height}; the limit is {MAX_SIDE} a side")
