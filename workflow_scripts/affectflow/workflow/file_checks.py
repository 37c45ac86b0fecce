"""Checks of a corpus's annotations and manifest against the files on disk."""

import os
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from affectflow.config.corpora import CorpusSettings
from affectflow.core.file_index import AUDIO_SUFFIXES, VIDEO_SUFFIXES
from affectflow.corpora.annotations.files import IGNORED_FILE
from affectflow.corpora.annotations.reading import Annotations
from affectflow.corpora.annotations.tiers import format_names
from affectflow.corpora.inventory import Inventory
from affectflow.errors import InputError, UnusableError
from affectflow.media.file_types import escape_path

# A rating tool keeps sampling briefly after playback has ended.
TRACE_OVERRUN_SECONDS = 5
ANNOTATION_SUFFIXES = (".eaf", ".textgrid", ".rttm", ".vtt", ".srt")
MAX_LISTED_FILES = 5


def check_annotation_times(annotations: Annotations, min_durations: dict[str, float]) -> None:
    """Raise `InputError` for an annotation that ends after its recording does.

    A file is decoded only if an annotation exceeds its known lower bound in `min_durations`.
    """
    from affectflow.media.audio import SAMPLE_RATE, stream_audio
    from affectflow.media.cuts import OVERRUN_SECONDS

    # By audio file: the shortest duration that fits, the time itself, and its location.
    ends: dict[str, list[tuple[float, float, str]]] = defaultdict(list)
    for file, entries in annotations.entries.items():
        ends[file] += [
            (entry.end - OVERRUN_SECONDS, entry.end, f"{entry.source}, tier '{entry.tier}'")
            for entry in entries
            if entry.end > 0
        ]
    rows = annotations.tables.query("item == ''")
    rows = rows.assign(time=rows[["start", "end"]].max(axis=1)).dropna(subset="time")
    rows = rows.sort_values("time").drop_duplicates(["file", "segment", "is_trace"], keep="last")
    for row in rows.itertuples():
        if len(files := annotations.find_audio(row.file or row.segment)) == 1:
            tolerance = TRACE_OVERRUN_SECONDS if row.is_trace else OVERRUN_SECONDS
            ends[files[0]].append((row.time - tolerance, row.time, f"{row.source}, {row.where}"))
    for file, candidates in ends.items():
        min_seconds, time, location = max(candidates, default=(0, 0, ""))
        if min_seconds <= min_durations.get(file, 0):
            continue
        # A file that cannot be decoded is listed and skipped when it is cut.
        with suppress(UnusableError):
            if min_seconds > (seconds := sum(map(len, stream_audio(file))) / SAMPLE_RATE):
                raise InputError(
                    f"{location}: the times run to {time:g}, but {file} ends at {seconds:.1f} s. "
                    "Give the times in seconds, and check that they are about this recording."
                )


def describe_unlisted_files(corpus: CorpusSettings, inventory: Inventory) -> str:
    """Return a note on unread recordings and tier files in the manifest's media directories."""
    files = {path for recording in inventory.recordings for path in recording.files.values()}
    stems = {os.path.splitext(path)[0] for path in files}  # noqa: PTH122 (pathlib is slower)
    unlisted, media_suffixes = [], AUDIO_SUFFIXES + VIDEO_SUFFIXES
    for directory in sorted({path.rpartition("/")[0] for path in files}):
        with suppress(OSError):
            for name in sorted(os.listdir(directory or ".")):  # noqa: PTH208
                stem, suffix = os.path.splitext(path := os.path.join(directory, name))  # noqa: PTH118, PTH122
                if path in files or IGNORED_FILE.fullmatch(name):
                    continue
                # Another format of a listed recording is not reported, nor is an unrelated table.
                suffixes = (".txt", ".csv", ".tsv") if stem in stems else media_suffixes
                unlisted += [path] * (suffix.lower() in suffixes + ANNOTATION_SUFFIXES)
    if unlisted:
        tables = [getattr(view, "path", None) for view in corpus.views.values()]
        used_paths = {Path(path).resolve() for path in [*inventory.label_files, *tables] if path}
        excluded = {exclusion.item.rpartition("/")[2] for exclusion in inventory.excluded}
        unlisted = [
            escape_path(name)
            for name in unlisted
            for path in [Path(name).resolve()]
            if used_paths.isdisjoint([path, path.parent]) and path.name not in excluded
        ]
    names = format_names(unlisted[:MAX_LISTED_FILES]) + ", ..." * (len(unlisted) > MAX_LISTED_FILES)
    return (
        f"Files beside the recordings that are not read, {len(unlisted):,} in all: {names}. Give "
        "a recording a row in the manifest, and put annotations under `annotations`."
    ) * bool(unlisted)
