"""Finds the annotation files beside recordings, and creates the config's annotations directory.

A corpus is never written to, so raters' tables go in a new directory with links to those files.
"""

import os
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from affectflow.commands.init.tiers import guess_tiers, is_affect_name
from affectflow.core.file_index import FileIndex
from affectflow.corpora.annotations.files import TABLE_SUFFIXES, list_annotation_files
from affectflow.corpora.annotations.long_tables import (
    PER_RATER_COLUMN,
    RATER_ID_COLUMN,
    RESERVED_COLUMNS,
    NoAnswersError,
    read_answers,
)
from affectflow.corpora.annotations.tiers import TierEntry, format_names, read_tier_entries
from affectflow.errors import InputError
from affectflow.tables.exports import (
    SUBTITLE_SUFFIXES,
    UnsupportedExportError,
    describe_unread_file,
    refuse_export,
)
from affectflow.tables.reading import NoHeaderError, read_user_table
from affectflow.tables.tier_files import AUDACITY, RTTM
from affectflow.workflow.paths import REPORT

# A larger table is taken to contain features, not annotations.
MAX_TABLE_BYTES, MAX_TABLE_COLUMNS = 10**8, 40
MAX_MESSAGES = 8
SEGMENT_SUFFIX = r"(_channel\d+)?(_[\d.]+-\S+|_\d{8})?$"
README = """Put here the tables that raters save from `affectflow label`, and any ELAN, TextGrid,
Audacity or RTTM files. The next run reads them. Links here lead to files beside the recordings.
"""


class AnnotationScan(NamedTuple):
    files: list[Path]
    """The files to read."""
    unused_files: list[Path]
    """Files that a run would read too if their directory were linked."""
    tiers: str | None
    entries: pd.DataFrame
    answers: pd.DataFrame
    messages: list[str]

    @property
    def has_speakers(self) -> bool:
        return any((rows["speaker"] != "").any() for rows in (self.entries, self.answers))

    @property
    def has_turns(self) -> bool:
        """Whether any tier has several entries, which indicates unsegmented recordings."""
        return bool(self.entries.duplicated(["source", "recording", "tier"]).any())


def find_annotations(
    roots: list[Path], recordings: list[str], manifest: Path, tiers: str | None, target: str | None
) -> AnnotationScan:
    """Scan `roots` for tier files and rater tables. `tiers` is inferred if it is None."""
    results = Path(REPORT).parent.absolute()
    paths = [path for root in roots for path in list_annotation_files(root)]
    # A file that an earlier link leads to counts once, under the first root.
    by_file = {path.resolve(): path for path in paths[::-1] if not path.is_relative_to(results)}
    by_file.pop(manifest.resolve(), None)
    paths = sorted(path for path in by_file.values() if path.exists())
    index = FileIndex(recordings)
    all_entries = _read_entries(paths, None, index)
    is_named = ~all_entries["tier"].isin([AUDACITY, RTTM])
    tiers = tiers or guess_tiers(all_entries[is_named], target)
    entries = _read_entries(paths, tiers, index) if tiers else all_entries[~is_named]

    messages = _describe_tiers(all_entries[is_named], entries, tiers)
    subtitles = [path for path in paths if path.suffix.lower() in SUBTITLE_SUFFIXES]
    messages += [f"Not read: {describe_unread_file(path)}" for path in subtitles[:1]]
    sources = set(all_entries["source"])
    other_paths = (path for path in paths if str(path) not in sources)
    candidates = {path: _read_rater_table(path, target, messages, index) for path in other_paths}
    tables = {path: table for path, table in candidates.items() if table is not None}
    read_files = set(map(Path, sources if tiers else entries["source"]))
    files = [path for path in paths if path in read_files or path in tables]
    if files:
        names = ", ".join(path.name for path in files[:5]) + ", ..." * (len(files) > 5)
        messages.insert(0, f"Annotation files, {len(files):,} in all: {names}")
    answers = pd.concat([pd.DataFrame(columns=["speaker", "name", "is_trace"]), *tables.values()])
    unused_files = sorted({*paths} - {*files})
    return AnnotationScan(files, unused_files, tiers, entries, answers, messages[:MAX_MESSAGES])


def _read_entries(paths: list[Path], tiers: str | None, index: FileIndex) -> pd.DataFrame:
    entries = pd.DataFrame(read_tier_entries(paths, tiers, index)[0], columns=TierEntry._fields)
    return entries.astype(TierEntry.__annotations__)


def _read_rater_table(
    path: Path, target: str | None, messages: list[str], index: FileIndex
) -> pd.DataFrame | None:
    """Return the table's annotations of the recordings, or None with any reason in `messages`."""
    if path.suffix.lower() not in TABLE_SUFFIXES or path.stat().st_size > MAX_TABLE_BYTES:
        return None
    try:
        refuse_export(path)
        header = read_user_table(path, RESERVED_COLUMNS).columns
    except InputError as error:
        is_text = path.suffix.lower() == ".txt" and not isinstance(error, UnsupportedExportError)
        if not (isinstance(error, NoHeaderError) or is_text):
            messages.append(f"Not read: {error}")
        return None
    has_rater = any(RATER_ID_COLUMN.fullmatch(n) or PER_RATER_COLUMN.fullmatch(n) for n in header)
    has_labels = has_rater or any(is_affect_name(name) or name == target for name in header)
    if not has_labels or len(header) > MAX_TABLE_COLUMNS:
        return None
    try:
        answers, _ = read_answers(path, path, "label", partial(index.find, may_be_raters=True))
    except NoAnswersError:
        return None
    answers = answers[answers["text"] != ""]
    names = {*answers["file"], *answers["segment"].str.replace(SEGMENT_SUFFIX, "", regex=True)}
    names_a_recording = any(index.find(name, may_be_raters=True) for name in names if name)
    if answers.empty or not (names_a_recording or has_rater):
        messages.append(f"Not read: {path} holds no answer on these recordings.")
        return None
    return answers


def _describe_tiers(named: pd.DataFrame, selected: pd.DataFrame, tiers: str | None) -> list[str]:
    counts = named[named["text"] != ""]["tier"].value_counts().sort_index()
    if counts.empty:
        return []
    names = format_names([f"{name} ({count:,})" for name, count in counts.items()])
    message = f"Tiers, {len(counts):,} in all: {names}"
    if not tiers:
        hint = "None looks like labels or speakers' turns. If one is, name it with --tiers."
        return [message, hint]
    content = "labels" if selected["is_label"].any() else "turns, and no labels,"
    return [message, f"The {content} come from the tiers '{tiers}'; --tiers chooses others."]


def link_annotations(
    directory: Path, scan: AnnotationScan, roots: list[Path], rollback: ExitStack, relative: bool
) -> list[str]:
    """Link each scanned file, or its highest ancestor without unused files, into `directory`.

    Links are `relative` if the recordings' paths are, so that a move breaks both or neither.
    """
    _make_directories(directory, rollback)
    if not any(directory.iterdir()):
        # Git and some archives drop an empty directory.
        (readme := directory / "README.md").write_text(README)
        rollback.callback(readme.unlink)
    destination = make_absolute(directory)
    already_linked = [path.resolve() for path in scan.files if destination in path.parents]
    excluded = [*scan.unused_files, *already_linked, destination]
    unlinkable = {Path.cwd()}.union(*(path.parents for path in [*excluded, Path.cwd()]))
    outside = [root for root in roots if root != destination]

    def find_link_target(file: Path) -> Path:
        inside = [path for path in file.parents if any(map(path.is_relative_to, outside))]
        return next((path for path in inside[::-1] if path not in unlinkable), file)

    unlinked = (path for path in scan.files if destination not in path.parents)
    linked = list(dict.fromkeys(map(find_link_target, unlinked)))
    base = Path(os.path.commonpath([path.parent for path in linked])) if linked else destination
    for original in linked:
        link = directory / original.relative_to(base)
        _make_directories(link.parent, rollback)
        relative_target = os.path.relpath(original.resolve(), link.parent.resolve())
        link.symlink_to(relative_target if relative else original)
        rollback.callback(link.unlink)
    message = f"Raters' tables and new annotation files go in the folder {directory}."
    return [message + " It links to those that were found." * bool(linked)]


def make_absolute(path: Path) -> Path:
    """Return the absolute path without `..`, leaving symbolic links unresolved."""
    return Path(os.path.abspath(path))  # noqa: PTH100


def _make_directories(directory: Path, rollback: ExitStack) -> None:
    for path in [*directory.parents[::-1], directory]:
        if not path.is_dir():
            path.mkdir()
            rollback.callback(path.rmdir)
