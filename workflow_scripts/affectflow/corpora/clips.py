"""Corpora that are directories of clips whose file names hold their labels."""

import os
import re
from collections import defaultdict
from pathlib import Path

from affectflow.core.file_index import AUDIO_SUFFIXES, VIDEO_SUFFIXES
from affectflow.core.files import iter_files
from affectflow.core.types import Exclusion
from affectflow.errors import InputError
from affectflow.media.file_types import NOT_UTF8_REASON, escape_path, select_media_files

RESOURCE_FORK = "a hidden file, such as macOS leaves beside the real one"


def has_clips(root: Path, name: re.Pattern[str]) -> bool:
    return root.is_dir() and bool(
        select_media_files([e.path for e in iter_files(root) if _matches_name(e, name)])
    )


def find_clips(
    root: Path, name: re.Pattern[str], example: str
) -> tuple[dict[str, dict[str, str]], list[Exclusion]]:
    """Return the paths by clip and form, and exclusions for the unused media files.

    `name` matches a file's stem and has a group `clip`. Its group `form` defaults to the suffix.
    """
    clips: dict[str, dict[str, str]] = defaultdict(dict)
    excluded = []
    # This runs at every start, so only files with a media suffix or a clip's name are probed.
    files = [
        e
        for e in iter_files(root)
        if e.name.lower().endswith(AUDIO_SUFFIXES + VIDEO_SUFFIXES) or _matches_name(e, name)
    ]
    media = set(select_media_files([entry.path for entry in files]))
    for entry in (entry for entry in files if entry.path in media):
        stem, _, suffix = entry.name.rpartition(".")
        if (printable_path := escape_path(entry.path)) != entry.path:
            excluded.append(Exclusion(printable_path, "", NOT_UTF8_REASON))
        elif entry.name.startswith("."):
            excluded.append(Exclusion(entry.path, "", RESOURCE_FORK))
        elif not (match := name.fullmatch(stem)):
            excluded.append(Exclusion(entry.path, "", f"not named like {example}"))
        else:
            form = match.groupdict().get("form", suffix.lower())
            if (first := clips[match["clip"]].setdefault(form, entry.path)) != entry.path:
                excluded.append(Exclusion(entry.path, "", f"a second copy of {first}"))
    if not clips:
        contents = ", ".join(sorted(entry.name for entry in root.iterdir())[:8]) or "nothing"
        raise InputError(f"{root}: found no file named like {example}. The folder has: {contents}.")
    return dict(sorted(clips.items())), excluded


def _matches_name(entry: os.DirEntry[str], name: re.Pattern[str]) -> bool:
    return bool(name.fullmatch(entry.name.rpartition(".")[0]))
