"""The value types that corpora, media and features share."""

import re
from collections import Counter
from math import nan
from typing import NamedTuple

from affectflow.errors import InputError


class Span(NamedTuple):
    """A segment whose times the corpus gives, in seconds. No `end` means the end of the file."""

    segment: str
    start: float
    end: float | None
    is_remainder: bool = False
    """Whether it is the complement of the file's other spans. VAD always searches it."""
    is_annotated: bool = False
    """Whether a tier or a diariser gave its boundaries. VAD splits it only if it is too long."""


class Recording(NamedTuple):
    """The files of one performance. It has no label or speaker, so editing one extracts nothing."""

    id: str
    files: dict[str, str]
    """Paths by source: `audio` (may be a video file), `video`, `frame_times`, `mocap`..."""
    spans: tuple[Span, ...] = ()
    """With none, the file is one segment, named `id`. Under VAD they limit the search. Under
    windows, each gets the windows whose times lie in it, truncated at its boundaries."""
    content: str = ""
    """In a job's listing: a digest of the files that the job reads, independent of their paths."""
    channel: int = 0
    """The 1-based channel of the audio file, or 0 for the mean of all.

    A file with a channel for each person is several recordings, each with its own `id`. VAD
    suppresses crosstalk by comparing all of the file's channels, listed or not.
    """

    def get_source_files(self, source: str) -> dict[str, str]:
        """Return the files whose keys start with `source`, and for video also the frame times."""
        prefixes = source if source == "audio" else (source, "frame_times")
        return {key: path for key, path in self.files.items() if key.startswith(prefixes)}


class Cut(NamedTuple):
    """A segment's position in its file, as decoding confirmed it. It has no label."""

    segment: str
    recording: str
    span: str
    """The name of the parent span or recording."""
    file: str
    start: float
    end: float
    is_full_file: bool
    sample_digest: str
    """Empty if the audio is silent but another source is usable. A window's covers all that its
    features depend on, and is empty only if the entire file is silent."""
    fingerprint: bytes = b""
    """Spectral peaks, by which copies and overlaps are found. Of a span's windows only the first
    has one, which covers the span, so copies among windows are detected span by span."""
    level: float = 0
    """The loudness of the entire recording."""
    channel: int = 0
    """As in `Recording`. Crosstalk makes the fingerprints of two channels match, so only an equal
    `sample_digest` shows that they are copies."""
    time: float = nan
    """The time that a window stands for, which is `time` in segments.parquet. NaN for others."""
    window: float = 0
    """The duration of an untruncated window in seconds, or 0 if this is no window."""
    chunk_start: float = 0
    chunk_end: float = 0
    """The interval that is processed at once for this window and its neighbours."""


class Exclusion(NamedTuple):
    """A line of excluded.csv. `view` is blank where the whole item is left out."""

    item: str
    view: str
    reason: str


def check_usable_fraction(source: object, usable_count: int, excluded: list[Exclusion]) -> None:
    """Raise `InputError` if fewer items of `source` are usable than are `excluded`."""
    if usable_count and usable_count >= len(excluded):
        return
    total_count = usable_count + len(excluded)
    examples = "; ".join(
        f"{n} like {first.item}: {first.reason}" for first, n in count_by_cause(excluded)[:3]
    )
    raise InputError(f"{source}: only {usable_count} of {total_count} items are usable. {examples}")


def count_by_cause(excluded: list[Exclusion]) -> list[tuple[Exclusion, int]]:
    """Return the first exclusion of each cause with its count, in descending order of count."""
    # Group reasons that differ only in numbers, paths or a parenthesised detail.
    causes = [(view, re.sub(r" \(.*|\S*[\d/]\S*", "", reason)) for _, view, reason in excluded]
    first = dict(zip(reversed(causes), reversed(excluded), strict=True))
    return [(first[cause], count) for cause, count in Counter(causes).most_common()]
