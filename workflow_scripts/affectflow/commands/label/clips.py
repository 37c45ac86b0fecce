"""Encodes segments as small clips that every browser plays: MP3, or MP4 if there is video."""

import io
import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import av
import numpy as np

from affectflow.errors import UnusableError
from affectflow.media.audio import SAMPLE_RATE, SILENCE_THRESHOLD
from affectflow.media.excerpts import iter_video_excerpt, read_audio_excerpts
from affectflow.media.loudness import measure_level
from affectflow.media.soundtrack import NoAudioTrackError
from affectflow.media.video import Region

# Keeps a page of 100 base64-encoded clips under 10 MB.
BITS_PER_CLIP = 8 * 68_000
AUDIO_BIT_RATES = (16_000, 24_000, 32_000, 40_000, 48_000)
# Facial expressions are illegible at lower bit rates, so the page grows instead.
MIN_VIDEO_BIT_RATE = 32_000
FRAME_RATE = 15
MAX_FRAME_SIDE = 480
TARGET_LEVEL = 10 ** (-22 / 20)  # The median clip is scaled to -22 dBFS.
# A clip below this fraction of the median level is amplified to it.
MIN_RELATIVE_LEVEL = 0.2


class Item(NamedTuple):
    """The media files and the time interval of a segment."""

    segment: str
    start: float
    end: float
    audio: str | None
    channel: int = 0
    video: str | None = None
    region: Region = (0, 0, 1, 1)
    suggested: bool = False
    """Whether label_next.csv lists it."""
    speaker: str = ""


class Clip(NamedTuple):
    item: Item
    media_type: str
    media: bytes


def encode_clips(items: Sequence[Item]) -> tuple[list[Clip], list[str]]:
    """Return the clips in the order of `items`, and a message for each item that failed."""
    items_by_channel = defaultdict(list)
    for item in sorted(items, key=lambda item: item.start):
        items_by_channel[item.audio, item.channel].append(item)
    # The decoders and encoders release the GIL.
    with ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as pool:
        waveforms = dict(chain.from_iterable(pool.map(_read_waveforms, items_by_channel.values())))
        levels = [measure_level(w) for w in waveforms.values() if isinstance(w, np.ndarray)]
        page_level = float(np.median([level for level in levels if level] or [1]))
        # The extra 0.6 s accounts for a file's header and its first key frame.
        bit_rate = BITS_PER_CLIP / np.mean([item.end - item.start + 0.6 for item in items])
        encode = partial(_encode_clip, page_level=page_level, bit_rate=bit_rate)
        results = list(pool.map(encode, items, map(waveforms.__getitem__, items)))
    errors = [
        f"Left out {item.segment}: {failure} ({item.audio or item.video or 'it has no media'})."
        for item, failure in zip(items, results, strict=True)
        if not isinstance(failure, Clip)
    ]
    return [clip for clip in results if isinstance(clip, Clip)], errors


def _read_waveforms(items: list[Item]) -> Iterable[tuple[Item, np.ndarray | UnusableError]]:
    """Read `items` of one file and channel. Without an audio track the waveforms are empty."""
    waveforms: Sequence[np.ndarray | UnusableError] = [np.zeros(0, np.float32)] * len(items)
    try:
        if file := items[0].audio:
            with suppress(NoAudioTrackError):
                spans = [(item.start, item.end) for item in items]
                waveforms = read_audio_excerpts(Path(file), spans, items[0].channel)
    except UnusableError as error:
        waveforms = [error] * len(items)
    return zip(items, waveforms, strict=True)


def _encode_clip(
    item: Item, waveform: np.ndarray | UnusableError, page_level: float, bit_rate: float
) -> Clip | UnusableError:
    """Encode `item` as video if possible, else as audio, else return the error."""
    if isinstance(waveform, UnusableError):
        return waveform
    is_audible = len(waveform) > 0 and np.ptp(waveform) >= SILENCE_THRESHOLD
    if is_audible:
        # Clips share one gain, since loudness is a cue for the rater.
        level = min(page_level, max(measure_level(waveform), 1e-5) / MIN_RELATIVE_LEVEL)
        waveform = waveform * np.float32(min(TARGET_LEVEL / level, 0.95 / np.abs(waveform).max()))
    failure = UnusableError("there is nothing to hear")
    if item.video:
        try:
            return Clip(item, "video/mp4", _encode_mp4(item, item.video, waveform, bit_rate))
        except UnusableError as error:
            failure = error
    return Clip(item, "audio/mpeg", _encode_mp3(waveform, bit_rate)) if is_audible else failure


def _encode_mp3(waveform: np.ndarray, bit_rate: float) -> bytes:
    file = io.BytesIO()
    with av.open(file, "w", "mp3") as container:
        stream = _add_audio_stream(container, "mp3", bit_rate, compression_level="7")
        _write_audio(container, stream, waveform)
    return file.getvalue()


def _encode_mp4(item: Item, video: str, waveform: np.ndarray, bit_rate: float) -> bytes:
    side = MAX_FRAME_SIDE if bit_rate > 100_000 else MAX_FRAME_SIDE * 2 // 3
    images = iter_video_excerpt(Path(video), item.start, item.end, item.region, side, FRAME_RATE)
    if (first := next(images, None)) is None:
        raise UnusableError("the video has no picture at that time")
    file = io.BytesIO()
    with av.open(file, "w", "mp4") as container:
        audio_stream = None
        if len(waveform):
            audio_stream = _add_audio_stream(container, "aac", bit_rate / 4, aac_coder="fast")
            bit_rate -= audio_stream.codec_context.bit_rate
        max_rate = int(max(bit_rate, MIN_VIDEO_BIT_RATE))
        limits = {"crf": "26", "maxrate": str(max_rate), "bufsize": str(max_rate // 2)}
        options = {"preset": "superfast", "threads": "1", **limits}
        video_stream = container.add_stream("h264", FRAME_RATE, options)
        codec = video_stream.codec_context
        codec.height, codec.width = (max(length // 2 * 2, 2) for length in first.shape[:2])
        if audio_stream:
            _write_audio(container, audio_stream, waveform)
        for index, image in enumerate(chain([first], images)):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(image), "rgb24")
            frame.pts = index
            container.mux(video_stream.encode(frame))
        container.mux(video_stream.encode())
    return file.getvalue()


def _add_audio_stream(container: Any, codec: str, bit_rate: float, **options: str) -> Any:
    stream = container.add_stream(codec, SAMPLE_RATE, options, layout="mono")
    rates = [rate for rate in AUDIO_BIT_RATES if rate <= bit_rate]
    stream.codec_context.bit_rate = max(rates, default=AUDIO_BIT_RATES[0])
    return stream


def _write_audio(container: Any, stream: Any, waveform: np.ndarray) -> None:
    frame = av.AudioFrame.from_ndarray(waveform[None], "fltp", "mono")
    frame.sample_rate, frame.pts = SAMPLE_RATE, 0
    container.mux(stream.encode(frame) + stream.encode())
