"""A video's frame count, frame interval and key frames, from its packets and without decoding."""

from bisect import bisect_right
from itertools import pairwise
from math import ceil
from typing import Any, NamedTuple

import numpy as np

from affectflow.media.containers import iter_packets

# Frames may be slightly out of order. A step outside this range is a timestamp reset, as in
# concatenated files, and time continues without a gap, as it does for audio.
MIN_STEP_SECONDS, MAX_STEP_SECONDS = -1, 3600
# These containers store presentation timestamps. AVI, for example, stamps in storage order.
PTS_FORMATS = ("mov", "matroska", "mpegts", "flv")
# FFmpeg's AV_FIELD_UNKNOWN and AV_FIELD_PROGRESSIVE. Interlaced video may have two packets a frame.
PROGRESSIVE_FIELD_ORDERS = (0, 1)


class _Packet(NamedTuple):
    pts: Any
    dts: int | None
    is_keyframe: bool
    is_hidden: bool  # A trimmed MP4 retains frames that it does not display.


class VideoSummary(NamedTuple):
    frame_count: int
    pixel_count: int
    frame_interval: float
    """The median in seconds, or 0 for a single frame. Headers often misstate the frame rate."""
    max_preroll: int
    """An upper bound on the frames that must be decoded to reach an arbitrary one."""

    def compute_stride(self, frame_rate: float) -> int:
        """Return n, such that every n-th frame gives about `frame_rate` frames a second."""
        # The tolerance of 0.25 keeps every frame of a video that is only slightly too fast.
        stride = ceil(1 / (frame_rate * self.frame_interval) - 0.25) if self.frame_interval else 1
        # A very short clip still gets two frames.
        return max(1, min(stride, self.frame_count - 1))


class VideoIndex(NamedTuple):
    summary: VideoSummary
    frame_ticks: list[int]
    """Each frame's timestamp, ascending. Empty unless packets map one-to-one to frames."""
    keyframes: list[tuple[int, int]]
    """The timestamp and packet index of each key frame. Empty if `frame_ticks` is."""

    def find_start_packet(self, frame_index: int) -> int:
        """Return the index of a packet from which `frame_index` decodes exactly."""
        if not self.frame_ticks:
            return 0
        tick = self.frame_ticks[min(frame_index, len(self.frame_ticks) - 1)]
        # One key frame more, as an open GOP or a gradual refresh is not exact from its own.
        position = bisect_right(self.keyframes, tick, key=lambda keyframe: keyframe[0]) - 2
        return self.keyframes[max(position, 0)][1]


def scan_packets(container: Any, stream: Any) -> VideoIndex:
    """Demux the whole file. Raise `UnusableError` if it is truncated."""
    packets = [
        _Packet(packet.pts, packet.dts, packet.is_keyframe, packet.is_discard)
        for packet in iter_packets(container)
        if packet.stream is stream and packet.size
    ]
    ticks = {packet.dts if packet.pts is None else packet.pts for packet in packets}
    steps = np.diff(sorted(tick for tick in ticks if tick is not None))
    interval = float(np.median(steps)) * float(stream.time_base) if len(steps) else 0
    visible = [packet.pts for packet in packets if not packet.is_hidden]
    pixel_count = stream.codec_context.width * stream.codec_context.height
    summary = VideoSummary(len(visible), pixel_count, interval, max_preroll=len(visible))
    is_continuous = steps.max(initial=0) * float(stream.time_base) < MAX_STEP_SECONDS
    if not (is_continuous and _has_frame_timestamps(packets, container, stream)):
        return VideoIndex(summary, [], [])
    keyframes = [(packet.pts, index) for index, packet in enumerate(packets) if packet.is_keyframe]
    max_gap = int(np.diff([index for _, index in keyframes], append=len(packets)).max())
    summary = summary._replace(max_preroll=min(2 * max_gap, len(visible)))
    return VideoIndex(summary, sorted(visible), sorted(keyframes))


def _has_frame_timestamps(packets: list[_Packet], container: Any, stream: Any) -> bool:
    """Return whether each packet is one decodable frame, whose `pts` gives its display order."""
    decoder, ticks = stream.codec_context, [packet.pts for packet in packets]
    decode_ticks = (packet.dts for packet in packets if packet.dts is not None)
    return (
        container.format.name.startswith(PTS_FORMATS)
        and decoder.field_order in PROGRESSIVE_FIELD_ORDERS
        and 0 < len(ticks) == len(set(ticks) - {None})
        and all(earlier <= later for earlier, later in pairwise(decode_ticks))
        # Frames before the first key frame lack their references.
        and packets[0].is_keyframe
        and ticks[0] == min(ticks)
        # A raw stream that was remuxed has B-frames, but timestamps in storage order.
        and not (decoder.has_b_frames and ticks == sorted(ticks))
    )
