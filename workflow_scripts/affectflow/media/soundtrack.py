"""FFmpeg decoding of a file's default audio track, aligned to its presentation timestamps."""

from collections import deque
from collections.abc import Iterator
from itertools import chain, groupby, islice
from pathlib import Path
from typing import Any

import numpy as np

from affectflow.errors import UnusableError
from affectflow.media.containers import get_start_time, iter_packets, open_container

BLOCK_FRAMES = 2**16
# Timestamps jitter, so audio is shifted only if this many frames in a row exceed the tolerance.
LOOKAHEAD_FRAMES, JITTER_SECONDS = 16, 0.015
# A larger step is a timestamp reset, as in concatenated files, and causes no shift.
MAX_OVERLAP_SECONDS, MAX_GAP_SECONDS = 0.5, 3600
# FFmpeg's limit for MPEG streams. With a video track, the video's limit above applies.
MAX_BROADCAST_GAP_SECONDS = 10
# These have no timestamps, and those that FFmpeg generates ignore a change of sample rate.
RAW_AAC_FORMATS = ("aac", "loas")

# Samples with their rate. Their shape is `(n_channels, n_samples)` until the downmix.
type Blocks = Iterator[tuple[np.ndarray, int]]
# FFmpeg frames, each with a time offset in seconds.
type OffsetFrames = Iterator[tuple[Any, float]]


class NoAudioTrackError(UnusableError):
    """The file has no audio track. Its video track may still be usable."""


def decode_with_ffmpeg(path: Path, **options: str) -> Blocks:
    """Decode the default audio track with the demuxer `options`. Raises `UnusableError`."""
    import av

    try:
        with open_container(path, **options) as container:
            is_broadcast = container.format.name.startswith("mpeg") and not container.streams.video
            max_gap = MAX_BROADCAST_GAP_SECONDS if is_broadcast else MAX_GAP_SECONDS
            frames = _measure_offsets(_decode_frames(container), get_start_time(container))
            yield from _apply_delays(_filter_offsets(frames, max_gap))
    except (av.FFmpegError, ValueError) as error:
        cause = getattr(error, "strerror", error)
        raise UnusableError(f"the audio cannot be decoded: {cause}") from error


def _decode_frames(container: Any) -> Iterator[Any]:
    """Yield the default track's frames, skipping corrupt packets unless they are the majority."""
    import av

    if not container.streams.audio:
        raise NoAudioTrackError("the file has no audio track")
    if not (decodable := [track for track in container.streams.audio if track.codec_context]):
        raise UnusableError("the audio cannot be decoded: its codec is unknown")
    track = max(decodable, key=lambda track: av.stream.Disposition.default in track.disposition)
    track.codec_context.thread_count = 1
    total = corrupt = 0
    for packet in iter_packets(container):
        if packet.stream is track:
            total += packet.size > 0
            if container.format.name in RAW_AAC_FORMATS:
                packet.pts = packet.dts = None
            try:
                yield from packet.decode()
            except av.FFmpegError:
                corrupt += 1
    if corrupt > total / 2:
        raise UnusableError(f"the audio cannot be decoded: {corrupt} of {total} packets are bad")


def _measure_offsets(frames: Iterator[Any], origin: float) -> OffsetFrames:
    """Pair each frame with its timestamp minus the duration of the samples before it."""
    elapsed = offset = 0.0
    for frame in frames:
        if frame.time is not None:
            offset = frame.time - origin - elapsed
        yield frame, offset
        elapsed += frame.samples / frame.sample_rate


def _filter_offsets(frames: OffsetFrames, max_gap: float) -> OffsetFrames:
    """Reduce each offset to the delay to apply, by removing jitter and timestamp resets."""
    lookahead = deque(islice(frames, LOOKAHEAD_FRAMES))
    tracked_offset = delay = 0.0
    while lookahead:
        frame, offset = lookahead[0]
        if abs(offset - tracked_offset) > JITTER_SECONDS:
            steps = [next_offset - tracked_offset for _, next_offset in lookahead]
            common_step = min(max(0, min(steps)), max(steps))
            # The last frames have a shorter lookahead, so their threshold is higher.
            if abs(common_step) > JITTER_SECONDS * LOOKAHEAD_FRAMES / len(lookahead):
                tracked_offset += common_step
                delay += common_step if -MAX_OVERLAP_SECONDS < common_step < max_gap else 0
        yield frame, delay
        lookahead.popleft()
        lookahead.extend(islice(frames, 1))


def _apply_delays(frames: OffsetFrames) -> Blocks:
    """Convert to float. Insert silence where the delay grows, and drop samples where it shrinks."""
    import av

    def get_run_key(pair: tuple[Any, float]) -> tuple[float, int, int, str, str]:
        frame, delay = pair
        layout = frame.layout
        return delay, frame.sample_rate, layout.nb_channels, layout.name, frame.format.name

    applied_delay = 0.0
    for (delay, rate, channel_count, *_), run in groupby(frames, key=get_run_key):
        while (missing := min(round((delay - applied_delay) * rate), BLOCK_FRAMES)) > 0:
            yield np.zeros((channel_count, missing), np.float32), rate
            applied_delay += missing / rate
        converter = av.AudioResampler(format="fltp", frame_size=BLOCK_FRAMES)
        for raw_frame in chain((frame for frame, _ in run), [None]):
            for frame in converter.resample(raw_frame):
                trim_count = min(max(round((applied_delay - delay) * rate), 0), frame.samples)
                applied_delay -= trim_count / rate
                if trim_count < frame.samples:
                    yield frame.to_ndarray()[:, trim_count:], rate
