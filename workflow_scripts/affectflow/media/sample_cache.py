"""Decoded audio that the jobs of one local run share, so that each file is decoded once.

Decoding a video's audio track costs a third as much as extracting `compare` from it. The fork
server provides a private directory in memory and deletes it, so no recording is copied to a disk.
"""

import hashlib
import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import IO

import numpy as np

DIRECTORY_VARIABLE = "AFFECTFLOW_SAMPLE_CACHE"
MAX_BYTES = 2**30  # 4.6 hours. Files that do not fit are decoded by each job.
BLOCK_SAMPLES = 2**18


def cache_samples(file: Path, channel: int, blocks: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
    """Yield the cached float32 samples of `file`, or else cache and yield the lazy `blocks`."""
    directory = os.environ.get(DIRECTORY_VARIABLE, "")
    # A system may empty /dev/shm when the user logs out.
    if not (os.access(directory, os.W_OK) and file.is_file()):
        yield from blocks
        return
    key = repr([file.absolute(), channel, file.stat().st_ino, file.stat().st_ctime_ns])
    path = Path(directory, hashlib.sha256(key.encode()).hexdigest())
    if path.exists():
        with path.open("rb") as cached:
            while len(block := np.fromfile(cached, np.float32, BLOCK_SAMPLES)):
                yield block
        return
    with NamedTemporaryFile(buffering=0, dir=directory) as copy:
        is_complete = True
        for block in blocks:
            is_complete = is_complete and _append_block(copy, block)
            yield block
        if is_complete:
            with suppress(OSError):  # Another job may have decoded the same file.
                path.hardlink_to(copy.name)


def _append_block(copy: IO[bytes], block: np.ndarray) -> bool:
    """Append `block` to `copy`, or else empty `copy` and return False."""
    with suppress(OSError):
        usage = shutil.disk_usage(copy.name)
        has_room = usage.used + block.nbytes <= min(MAX_BYTES, usage.total // 4)
        if has_room and copy.write(block.tobytes()) == block.nbytes:
            return True
    copy.truncate(0)
    return False
