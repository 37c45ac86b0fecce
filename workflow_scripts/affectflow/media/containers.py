"""Opening and demuxing of media containers, and detection of truncated files."""

import os
import struct
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

from affectflow.errors import UnusableError

LFS_POINTER = b"version https://git-lfs"
# Lossy codecs pad or trim their last frames, so a header's duration is only this exact.
DURATION_TOLERANCE_SECONDS = 0.5
# These state no duration. FFmpeg derives one from the last timestamps, which may be discontinuous.
STREAMED_FORMATS = ("mpeg", "mpegts", "ogg")
# FFmpeg reads the duration of these from the header, and never estimates it.
STATED_DURATION_FORMATS = ("matroska", "mov", "flv", "flac", "tta", "wv", "ape")
# A writer that cannot seek back to the header, such as one to a pipe, states at least this size.
UNKNOWN_SIZE_32 = 0x7F000000
UNKNOWN_SIZE_64 = 2**48
SIZE_TOLERANCE_BYTES = 64
AUDIO_CHUNK_IDS = (b"data", b"SSND", b"BODY")
ASF_HEADER_GUID = bytes.fromhex("3026b2758e66cf11a6d900aa0062ce6c")
ASF_FILE_PROPERTIES_GUID = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")
ASF_BROADCAST_FLAG = 1


def open_container(path: Path, **options: str) -> Any:
    """Open `path` with PyAV. It is never parsed as a URL, and a playlist may name only files."""
    import av

    return av.open(str(path.absolute()), options={"protocol_whitelist": "file", **options})


def get_start_time(container: Any) -> float:
    """Return the timestamp, in seconds, that a player shows as 0:00."""
    return float((container.start_time or 0) / 1e6)


def get_video_duration(path: Path) -> float:
    """Return the duration in seconds from the packets, as a browser's header states none."""
    import av

    try:
        with open_container(path) as container:
            return max(map(_get_end_time, iter_packets(container))) - get_start_time(container)
    except (av.FFmpegError, ValueError) as error:
        cause = getattr(error, "strerror", "it has no track")
        raise UnusableError(f"the video cannot be opened: {cause}") from error


def iter_packets(container: Any) -> Iterator[Any]:
    """Yield all tracks' packets. Raise `UnusableError` if they end before the stated duration."""
    with Path(container.name).open("rb") as file:
        check_truncation(file)
    end_time, first_byte, is_finished = 0.0, 0, False
    while not is_finished:
        # FFmpeg returns EAGAIN after skipping bytes that are not a packet.
        with suppress(BlockingIOError):
            for packet in container.demux():
                end_time = max(end_time, _get_end_time(packet))
                first_byte = first_byte or packet.pos or 0
                yield packet
            is_finished = True
    duration = _get_stated_duration(container, container.size - first_byte)
    if end_time < duration - DURATION_TOLERANCE_SECONDS:
        raise UnusableError(f"the file is cut off: {end_time:.1f} of {duration:.1f} s")


def _get_end_time(packet: Any) -> float:
    ticks = packet.dts if packet.pts is None else packet.pts
    # A camera's timecode track is one packet that spans the whole file.
    if ticks is None or packet.stream.type == "data":
        return 0.0
    unit = packet.time_base
    return float((ticks + (packet.duration or 0)) * unit.numerator / unit.denominator)


def _get_stated_duration(container: Any, packet_bytes: int) -> float:
    """Return the header's duration in seconds, or 0 if FFmpeg may have estimated it."""
    name, tracks = container.format.name, (*container.streams.audio, *container.streams.video)
    if name == "avi":
        # FFmpeg clamps an AVI's duration to its size. A writer to a pipe states 2**30 frames.
        return float(max((track.frames % 2**30 * track.time_base for track in tracks), default=0))
    durations = [track.duration * track.time_base for track in tracks if track.duration]
    duration = float(max(durations, default=(container.duration or 0) / 1e6))
    # An estimate is size over bit rate, so a longer duration must come from a header.
    bit_rate = sum(track.codec_context.bit_rate or 0 for track in tracks if track.codec_context)
    is_too_small = name not in STREAMED_FORMATS and 8 * packet_bytes < 0.99 * bit_rate * duration
    return duration if is_too_small or name.startswith(STATED_DURATION_FORMATS) else 0


def check_truncation(file: BinaryIO) -> None:
    """Raise `UnusableError` if `file` ends before the end of the media data that its header states.

    FFmpeg and libsndfile clamp that size silently. A malformed header is left to the decoder.
    """
    file_size = file.seek(0, os.SEEK_END)
    with suppress(EOFError):
        offset, stated_size = _locate_data(file)
        actual_size = max(file_size - offset, 0)
        is_placeholder = UNKNOWN_SIZE_32 <= stated_size < 2**32 or stated_size >= UNKNOWN_SIZE_64
        if actual_size + SIZE_TOLERANCE_BYTES < stated_size and not is_placeholder:
            raise UnusableError(f"the file is cut off: {actual_size} of {stated_size} bytes")


def _locate_data(file: BinaryIO) -> tuple[int, int]:
    """Return the offset and stated size of the media data. The size is 0 if none is stated."""
    match _unpack_at(file, 0, "4s")[0]:
        case b"RIFF":
            return _find_audio_chunk(file, 12, "<4sI", alignment=2)
        case b"RIFX" | b"FORM":
            return _find_audio_chunk(file, 12, ">4sI", alignment=2)
        case b"RF64" | b"BW64":
            offset, _ = _find_audio_chunk(file, 12, "<4sI", alignment=2)
            return offset, _unpack_at(file, 28, "<Q")[0]
        case b"riff":  # Wave64
            return _find_audio_chunk(file, 40, "<4s12xQ", alignment=8, includes_header=True)
        case b"caff":
            return _find_audio_chunk(file, 8, ">4sQ", alignment=1)
        case b".snd":
            return _unpack_at(file, 4, ">II")
        case b".SoX":
            offset, sample_count = _unpack_at(file, 4, "<IQ")
            return offset, 4 * sample_count
        case b"2BIT":  # AVR. The channel count is ignored, so the size is a lower bound.
            bit_depth, frame_count = _unpack_at(file, 14, ">H10xI")
            return 128, frame_count * bit_depth // 8
        case b"Crea":  # VOC. The first block has a type of 1 byte and a size of 3 bytes.
            return 30, _unpack_at(file, 26, "<I")[0] >> 8
        case magic if magic == ASF_HEADER_GUID[:4]:
            return _locate_asf_data(file)
    return 0, 0


def _find_audio_chunk(
    file: BinaryIO, offset: int, header_format: str, alignment: int, includes_header: bool = False
) -> tuple[int, int]:
    """Scan the chunks from `offset`. Return the offset and size of the audio chunk's body."""
    header_size = struct.calcsize(header_format)
    while True:
        chunk_id, size = _unpack_at(file, offset, header_format)
        size -= header_size * includes_header
        offset += header_size
        if chunk_id in AUDIO_CHUNK_IDS:
            return offset, size
        if size < 0 or not chunk_id.strip(b"\0"):
            return 0, 0
        offset += size + -size % alignment


def _locate_asf_data(file: BinaryIO) -> tuple[int, int]:
    """Locate the data object of a WMA or WMV file. The index that may follow it is optional."""
    (header_size,) = _unpack_at(file, 16, "<Q")
    file.seek(0)
    properties_offset = file.read(min(header_size, 2**20)).find(ASF_FILE_PROPERTIES_GUID)
    # The sizes in the header of a broadcast are invalid.
    if _unpack_at(file, properties_offset + 88, "<I")[0] & ASF_BROADCAST_FLAG:
        return 0, 0
    return header_size, _unpack_at(file, header_size + 16, "<Q")[0]


def _unpack_at(file: BinaryIO, offset: int, struct_format: str) -> tuple[Any, ...]:
    size = struct.calcsize(struct_format)
    if offset + size > file.seek(0, os.SEEK_END):
        raise EOFError
    file.seek(offset)
    return struct.unpack(struct_format, file.read(size))
