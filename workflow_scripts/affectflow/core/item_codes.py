"""Item codes, by which a labelling page refers to a recording's content and a time interval."""

import hashlib
import re
from collections.abc import Iterable
from pathlib import Path

from affectflow.core.names import normalise_speaker

# Hexadecimal, with times in milliseconds. The letter keeps spreadsheets from seeing a number.
ITEM = re.compile(r"i(?P<content>\w{16})(?P<channel>\w\w)(?P<speaker>\w{4})(\w{8})(\w{8})")


def encode_item(content_id: str, channel: int, speaker: str, start: float, end: float) -> str:
    times = f"{round(1000 * start):08x}{round(1000 * end):08x}"
    return f"i{content_id}{channel:02x}{hash_speaker(speaker)}{times}"


def hash_speaker(speaker: str) -> str:
    """Return a 4-digit hexadecimal digest that distinguishes simultaneous speakers."""
    name = normalise_speaker(speaker).rpartition("/")[2]
    return hashlib.sha256(name.encode(errors="surrogateescape")).hexdigest()[:4]


def format_content_id(size: int, sha256: str = "") -> str:
    return f"{size % 0x10000:04x}{sha256[:12]}"


def compute_content_id(file: str) -> str:
    with Path(file).open("rb") as stream:
        sha256 = hashlib.file_digest(stream, "sha256").hexdigest()
        return format_content_id(stream.tell(), sha256)


def find_files_by_content(content_ids: set[str], files: Iterable[str]) -> dict[str, list[str]]:
    """Return the `files` that have each content id. Only files of a matching size are hashed."""
    sizes = {content_id[:4] for content_id in content_ids}
    matches: dict[str, list[str]] = {}
    for file in filter(lambda file: Path(file).is_file(), files if sizes else ()):
        if format_content_id(Path(file).stat().st_size) in sizes:
            matches.setdefault(compute_content_id(file), []).append(file)
    return matches
