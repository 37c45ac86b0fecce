"""Directory traversal, and atomic writes."""

import errno
import os
import platform
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from affectflow.errors import InputError

# A temporary file is named after its writer, so that a later run can tell whether that is alive.
HOST_ID = f"{zlib.crc32(platform.node().encode(errors='replace')):08x}"
TEMPORARY_NAME = re.compile(r"\.(?P<pid>\d{1,9})(?:-(?P<host>[0-9a-f]{8}))?\.partial\.")
FULL_DISK_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
FULL_DISK_MESSAGE = "cannot write to the disk: {}. Free some space, and run the same command."


@contextmanager
def replace_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path that is renamed to `path` once the block has succeeded."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{os.getpid()}-{HOST_ID}.partial.{path.name}")
    try:
        yield temporary_path
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replace_atomically(path) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8", errors="backslashreplace")


def describe_full_disk(error: BaseException | None) -> str:
    """Return a message for the user if a full disk or quota led to `error`, and otherwise ''."""
    while error:
        if isinstance(error, OSError) and error.errno in FULL_DISK_ERRNOS:
            return FULL_DISK_MESSAGE.format(os.strerror(error.errno))
        # `tempfile` tries to write in each candidate directory, and discards their errors.
        if isinstance(error, FileNotFoundError) and "No usable temporary directory" in str(error):
            return FULL_DISK_MESSAGE.format(error.strerror)
        error = error.__cause__ or error.__context__
    return ""


def iter_numbered_paths(path: Path) -> Iterator[Path]:
    """Yield `path`, and then `talk (2).eaf`, `talk (3).eaf` and so on without end."""
    yield path
    yield from (path.with_stem(f"{path.stem} ({number})") for number in count(2))


def iter_files(root: Path) -> Iterator[os.DirEntry[str]]:
    """Yield every file below `root` in a fixed order. Links are followed, each directory once."""
    if not root.is_dir():
        raise InputError(f"{root}: no such folder (paths are relative to {Path.cwd()}).")
    visited: set[Path] = set()
    pending = [root]
    while pending:
        directory = pending.pop()
        if (real_path := directory.resolve()) in visited:
            continue
        visited.add(real_path)
        entries = sorted(os.scandir(directory), key=lambda entry: entry.name)
        yield from (entry for entry in entries if not entry.is_dir())
        pending += [Path(e.path) for e in reversed(entries) if e.is_dir() and e.name[0] != "."]
