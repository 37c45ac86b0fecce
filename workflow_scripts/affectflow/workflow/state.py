"""Content-addressed files, and a cache of the digests of the user's files."""

import hashlib
import json
import os
import stat
import sys
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from affectflow.core.files import iter_files, write_text

STATE_DIRECTORY = Path(".snakemake/affectflow")
# Hashing more than this many bytes is announced on the terminal.
MAX_SILENT_BYTES = 2**32
HASH_THREAD_COUNT = 4


class FileContent(NamedTuple):
    size: int
    digest: str


def hash_text(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def write_content_addressed(prefix: str, text: str) -> str:
    """Return the path of a JSON file that contains `text`. An existing one keeps its mtime."""
    path = STATE_DIRECTORY / f"{prefix}.{hash_text(text)}.json"
    if not path.exists():
        write_text(path, text)
    return str(path)


def get_file_contents(cache_name: str, paths: Iterable[str]) -> dict[str, FileContent]:
    """Return each file's size and digest, which neither a copy nor a chmod changes.

    A file is hashed only if its `stat` signature differs from that in the cache `cache_name`.
    """
    cache_path = STATE_DIRECTORY / f"contents.{cache_name.replace('/', '.')}.json"
    cache = json.loads(cache_path.read_bytes()) if cache_path.exists() else {}
    signatures = {path: _get_signature(path) for path in paths}
    # An empty digest is retried, since a disk or mount error may be transient.
    stale = [p for p in signatures if cache.get(p, [])[:-1] != signatures[p] or not cache[p][-1]]
    if stale:
        if (size := sum(signatures[path][0] for path in stale)) > MAX_SILENT_BYTES:
            message = f"{cache_name}: reading {size / 2**30:.0f} GB of new files once."
            print(message, file=sys.stderr)
        batches = [stale[start::HASH_THREAD_COUNT] for start in range(HASH_THREAD_COUNT)]
        with ThreadPoolExecutor(HASH_THREAD_COUNT) as pool:
            for entries in pool.map(
                lambda batch: {p: [*signatures[p], hash_file(p)] for p in batch}, batches
            ):
                cache |= entries
        write_text(cache_path, json.dumps({path: cache[path] for path in signatures}))
    return {path: FileContent(cache[path][0], cache[path][-1]) for path in signatures}


def hash_path(cache_name: str, path: Path) -> str:
    """Return a digest of the file `path`, or of all files under the directory `path`."""
    files = [entry.path for entry in iter_files(path)] if path.is_dir() else [str(path)]
    return hash_text(json.dumps(get_file_contents(cache_name, files)))


def is_modified_since(path: str, timestamp_ns: int) -> bool:
    return _get_signature(path)[-1] >= timestamp_ns


def _get_signature(path: str) -> list[int]:
    """Return size, inode, mtime and ctime. Unlike mtime, ctime cannot be restored after an edit.

    The inode distinguishes files that were unpacked together, when a directory or link is swapped.
    """
    try:
        status = os.stat(path)  # noqa: PTH116 (pathlib is slower)
    except OSError:
        return [0]
    return [status.st_size, status.st_ino, status.st_mtime_ns, status.st_ctime_ns]


def hash_file(path: str) -> str:
    """Return a SHA-256 prefix, or '' for an unreadable file, whose job will report the cause."""
    try:
        # Opening a named pipe would block.
        if stat.S_ISREG(os.stat(path).st_mode):  # noqa: PTH116
            with open(path, "rb", buffering=0) as file:  # noqa: PTH123
                return hashlib.file_digest(file, "sha256").hexdigest()[:24]
    except OSError:
        pass
    return ""
