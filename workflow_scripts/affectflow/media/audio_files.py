"""Decoding of an audio file at its native sample rate, with all its channels."""

import mmap
import os
import re
import struct
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO

import soundfile

from affectflow.errors import UnusableError
from affectflow.media.containers import LFS_POINTER, check_truncation
from affectflow.media.soundtrack import Blocks, decode_with_ffmpeg

BLOCK_FRAMES = 2**18
# Fewer bytes than this after a WAV's stated end are ignored, whether they are audio or a tag.
MIN_TRAILING_BYTES = 1024
# File headers by magic number. Ogg's pattern also consumes the first pages of further tracks.
HEADER_PATTERNS = {
    b"RIFF": rb"(?s)RIFF....WAVE",
    b"fLaC": rb"fLaC[\0\x80]\0\0\x22",
    b"OggS": rb"(?s)OggS\0\x02.{0,500}",
}


def decode_audio(path: Path) -> Blocks:
    """Decode the default track, whose rate and channel count may change. Raises `UnusableError`."""
    try:
        with path.open("rb") as file:
            head = file.read(64)
            if not head:
                raise UnusableError("the file is empty")
            if head.startswith(LFS_POINTER):
                raise UnusableError("the file is a Git LFS pointer; run `git lfs pull`")
            if head.startswith(b"OggS") and _is_last_page_truncated(file):
                raise UnusableError("the file is cut off within its last page")
            check_truncation(file)
            is_wav = head.startswith(b"RIFF") and head[8:12] == b"WAVE"
            exceeds_header = is_wav and _has_audio_past_stated_size(file)
            if exceeds_header or head.startswith((b"fLaC", b"OggS")):
                content = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
                headers = re.finditer(HEADER_PATTERNS[head[:4]], content)
                if offsets := [header.start() for header in headers if header.start()]:
                    return _decode_concatenated(content, offsets)
            if exceeds_header:
                return decode_with_ffmpeg(path, ignore_length="1")
    except OSError as error:
        raise UnusableError(f"the file cannot be opened: {error.strerror}") from error
    if is_wav or head.startswith((b"fLaC", b"FORM")):
        return _decode_with_sndfile(path)
    return decode_with_ffmpeg(path)


def _decode_concatenated(content: memoryview, offsets: list[int]) -> Blocks:
    """Split `content` at `offsets`, where a decoder would stop or keep the previous rate."""
    with TemporaryDirectory() as directory:
        for first, last in pairwise([0, *offsets, len(content)]):
            Path(directory, "part").write_bytes(content[first:last])
            yield from decode_audio(Path(directory, "part"))


def _is_last_page_truncated(file: BinaryIO) -> bool:
    """Ogg states no total size, but each page states its own, which is under 64 kB."""
    file.seek(max(file.seek(0, os.SEEK_END) - 2**16, 0))
    _, magic, page = file.read().rpartition(b"OggS\0")
    body_offset = 22 + sum(page[21:22])
    return bool(magic) and len(page) < body_offset + sum(page[22:body_offset])


def _has_audio_past_stated_size(file: BinaryIO) -> bool:
    """Detect a WAV header that a recorder never finalised. Both decoders would stop silently."""
    file_size, end, chunk_id = file.seek(0, os.SEEK_END), 12, b""
    while chunk_id != b"data":
        file.seek(end + end % 2)
        if len(header := file.read(8)) < 8:
            return False
        chunk_id, stated_size = struct.unpack("<4sI", header)
        end = file.tell() + stated_size
    if file_size - end < MIN_TRAILING_BYTES:
        return False
    file.seek(end)
    trailer = file.read(16)
    chunk = re.match(rb"\0?(?!RIFF)[\w ]{4}(....)", trailer, re.DOTALL)
    is_chunk = chunk and int.from_bytes(chunk[1], "little") <= file_size - end
    if is_chunk or trailer.lstrip(b"\0").startswith((b"ID3", b"APETAGEX")):
        return False
    # Some recorders only zero-fill the space that they had reserved.
    return any(part.strip(b"\0") for part in iter(lambda: file.read(2**20), b""))


def _decode_with_sndfile(path: Path) -> Blocks:
    """libsndfile opens a file several times faster than FFmpeg, which resumes where it fails."""
    position = 0
    try:
        with soundfile.SoundFile(os.fsencode(path)) as file:
            while len(block := file.read(BLOCK_FRAMES, dtype="float32", always_2d=True)):
                position += len(block)
                yield block.T, file.samplerate
                if position >= file.frames:
                    return
    except soundfile.LibsndfileError:
        pass
    for block, rate in decode_with_ffmpeg(path):
        if position < block.shape[1]:
            yield block[:, position:], rate
        position = max(position - block.shape[1], 0)
