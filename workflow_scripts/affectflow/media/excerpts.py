"""Random access to short audio and video excerpts of a long recording."""

from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice, pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import av
import numpy as np
import soundfile
from av.video.reformatter import VideoReformatter

from affectflow.media.audio import cut_clips, read_audio, stream_audio
from affectflow.media.containers import get_start_time, open_container
from affectflow.media.video import FrameRenderer, Region, open_video

# Their timestamps are valid after a seek. Other formats are decoded from the start.
SEEKABLE_FORMATS = ("wav", "w64", "aiff", "caf", "flac", "mp3", "mov", "matroska")
# Decoding up to this time costs no more than seeking.
MIN_SEEK_SECONDS = 30
# A lossy decoder needs preceding packets to converge.
PREROLL_SECONDS = 0.5
TOLERANCE_SECONDS = 0.03
LAST_FRAME_SECONDS = 0.1
# From this height and frame rate, only reference frames (every second or third) are decoded.
MIN_SKIP_HEIGHT, MIN_SKIP_RATE = 700, 29


def read_audio_excerpts(
    path: Path, spans: Sequence[tuple[float, float]], channel: int
) -> list[np.ndarray]:
    """Return `stream_audio`'s samples for `spans`, sorted by start. Raises `UnusableError`."""
    if spans[-1][0] > MIN_SEEK_SECONDS:
        with suppress(av.FFmpegError, ValueError), open_container(path) as container:
            is_seekable = container.format.name.startswith(SEEKABLE_FORMATS)
            if is_seekable and len(container.streams.audio) == 1:
                return [_seek_audio(container, start, end, channel) for start, end in spans]
    return list(cut_clips(stream_audio(path, channel), spans))


def _seek_audio(container: Any, start: float, end: float, channel: int) -> np.ndarray:
    """Decode from `start` to `end`. Raise `ValueError` unless the track is contiguous there."""
    track, origin = container.streams.audio[0], get_start_time(container)
    container.seek(int((origin + max(start - PREROLL_SECONDS, 0)) / track.time_base), stream=track)
    converter, rate = av.AudioResampler(format="fltp"), getattr(track.codec_context, "rate", 0)
    blocks: list[np.ndarray] = []
    first_time = next_time = 0.0
    for frame in container.decode(track):
        time = np.nan if frame.time is None else frame.time - origin
        if not blocks:
            first_time = next_time = time
        if not abs(time - next_time) < TOLERANCE_SECONDS or frame.sample_rate != rate:
            raise ValueError(f"the track is discontinuous at {time} s")
        blocks += [block.to_ndarray() for block in converter.resample(frame)]
        if (next_time := next_time + frame.samples / rate) >= end:
            break
    if first_time > start + TOLERANCE_SECONDS or next_time < end - TOLERANCE_SECONDS:
        raise ValueError(f"the track does not cover {start} to {end} s")
    offset = round((start - first_time) * rate)
    samples = np.pad(np.hstack(blocks), [(0, 0), (max(-offset, 0), 0)])[:, max(offset, 0) :]
    # A temporary file lets `read_audio` do the downmix and the resampling.
    with TemporaryDirectory() as directory:
        excerpt = Path(directory, "excerpt.wav")
        soundfile.write(excerpt, samples.T[: round((end - start) * rate)], rate, "FLOAT")
        return read_audio(excerpt, channel)


def iter_video_excerpt(
    path: Path, start: float, end: float, region: Region, max_side: int, frame_rate: int
) -> Iterator[np.ndarray]:
    """Yield upright RGB images of `region` at `frame_rate`, downscaled to about `max_side`."""
    # Timestamps are rounded, so a frame that is due at a tick may be stamped just after it.
    ticks = deque(np.arange(start, end, 1 / frame_rate) + 1e-3)
    left, top, right, bottom = region
    renderer, reformatter = None, VideoReformatter()
    with open_video(path) as (container, track):
        # Deblocking is invisible after downscaling.
        (decoder := track.codec_context).options = {"skip_loop_filter": "all"}
        side = max(decoder.width * (right - left), decoder.height * (bottom - top), max_side)
        sentinel: tuple[float, Any] = np.nan, None
        frames = chain(_seek_video(container, track, start), [sentinel])
        for (time, frame), (next_time, next_frame) in pairwise(frames):
            renderer = renderer or FrameRenderer(frame, track, region)
            w, h = (max(round(n * max_side / side), 2) for n in (frame.width, frame.height))
            image = None
            while ticks and ticks[0] < (next_time if next_frame else time + LAST_FRAME_SECONDS):
                ticks.popleft()
                if image is None:
                    scaled = reformatter.reformat(frame, w, h, "rgb24", threads=1)
                    image = renderer.render_frame(scaled)
                yield image
            if not ticks:
                return


def _seek_video(container: Any, track: Any, start: float) -> Iterator[tuple[float, Any]]:
    """Return `(time, frame)` pairs from a key frame at or before `start`."""
    origin, backoff = get_start_time(container), 0.0
    while start > 0:
        # Without an index, a seek may land on a later key frame, or on none.
        seek_time = origin + start - backoff if backoff < start else -1
        container.seek(int(seek_time / track.time_base), stream=track)
        frames = _decode_frames(container, track, start)
        first = list(islice(frames, 1))
        if backoff >= start or (first and first[0][0] <= start + TOLERANCE_SECONDS):
            return chain(first, frames)
        backoff = 4 * backoff + 1
    return _decode_frames(container, track, start)


def _decode_frames(container: Any, track: Any, start: float) -> Iterator[tuple[float, Any]]:
    origin, decoder = get_start_time(container), track.codec_context
    is_costly = decoder.height >= MIN_SKIP_HEIGHT and (track.average_rate or 0) >= MIN_SKIP_RATE
    for packet in container.demux(track):
        # Before `start`, only reference frames are needed.
        is_early = packet.pts is not None and packet.pts * track.time_base < origin + start - 0.1
        decoder.skip_frame = "NONREF" if is_early or is_costly else "DEFAULT"
        with suppress(av.FFmpegError):
            for frame in packet.decode():
                if (ticks := frame.dts if frame.pts is None else frame.pts) is not None:
                    yield float(ticks * track.time_base) - origin, frame
