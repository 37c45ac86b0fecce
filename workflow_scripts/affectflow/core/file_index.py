"""Resolution of a user-supplied stem, file name or path to a recording's file."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from itertools import takewhile
from pathlib import Path

AUDIO_SUFFIXES = (".wav", ".flac", ".aif", ".aiff", ".mp3", ".opus", ".m4a", ".aac", ".wma", ".sph")
MPEG_SUFFIXES = (".mp4", ".m4v", ".mpg", ".mpeg", ".mts")
VIDEO_SUFFIXES = (*MPEG_SUFFIXES, ".mov", ".avi", ".mkv", ".webm", ".flv", ".wmv")


class FileIndex:
    """Finds recordings' files by a stem, a name, or a path whose directories agree with theirs."""

    def __init__(self, files: Iterable[str], base_directory: Path = Path()) -> None:
        self._base_directory = base_directory
        self._by_stem: dict[str, list[str]] = defaultdict(list)
        for file in dict.fromkeys(files):
            self._by_stem[os.path.splitext(_split(file)[-1])[0]].append(file)  # noqa: PTH122

    @cached_property
    def _directories(self) -> set[Path]:
        return {Path(file).absolute().parent for files in self._by_stem.values() for file in files}

    def find(self, name: str, may_be_raters: bool = False) -> list[str]:
        """Return the files with the stem of `name` that share the longest path suffix with it.

        With `may_be_raters`, the directories in `name` need not occur in a recording's path.
        """
        *directories, base_name = _split(name)
        stem, suffix = os.path.splitext(base_name)  # noqa: PTH122 (pathlib is slower)
        # `.2` in `take.2` is not a suffix. A media suffix may differ after a format conversion.
        files = self._by_stem.get(base_name) or [
            file
            for file in self._by_stem.get(stem, ())
            if suffix in AUDIO_SUFFIXES + VIDEO_SUFFIXES or _split(file)[-1] == base_name
        ]

        def rank(file: str) -> tuple[int, bool, bool]:
            *parents, file_name = _split(os.path.abspath(file))  # noqa: PTH100
            pairs = map(str.__eq__, parents[::-1], directories[::-1], strict=False)
            is_same_case = Path(name).stem == Path(file).stem
            return sum(takewhile(bool, pairs)), file_name == base_name, is_same_case

        if not directories and len(files) < 2:
            return files
        ranks = {file: rank(file) for file in files}
        best = max(ranks.values(), default=(0, False, False))
        files = [file for file in files if ranks[file] == best]
        return [file for file in files if self._is_compatible(name, file, best[0], may_be_raters)]

    def _is_compatible(self, name: str, file: str, shared_count: int, may_be_raters: bool) -> bool:
        """Return whether `name` can refer to `file`. Their last `shared_count` parents match."""
        directories = [part for part in re.split(r"[/\\]", name)[:-1] if part.strip(".")]
        if shared_count >= len(directories):
            return True
        # If `name` resolves to an existing file, it must be `file` or a link to it.
        parents = Path(file).absolute().parents
        differing = directories[len(directories) - shared_count - 1 :]
        sibling = parents[min(shared_count + 1, len(parents) - 1)].joinpath(*differing)
        for other in (Path(name), sibling / Path(file).name):
            if os.path.isfile(other):  # noqa: PTH113 (false for a name that is too long)
                return other.samefile(file) if Path(file).exists() else False
        # A directory of other recordings is neither a rater's nor another machine's.
        if sibling in self._directories:
            return False
        # An absolute path is from another machine, so only the part inside the corpus counts.
        depth = len(_split(os.path.relpath(file, self._base_directory))) - 1
        is_absolute = re.match(r"[/\\~]|\w+:", name)
        return may_be_raters or bool(is_absolute and shared_count >= min(depth, 2))


def _split(path: str) -> list[str]:
    parts = re.split(r"[/\\]", unicodedata.normalize("NFC", path).casefold())
    return [part for part in parts[:-1] if part.strip(".")] + parts[-1:]
