"""Record the content that each segment name and path referred to in previous runs.

A name changes when recordings are added, moved or segmented differently. With this record, a row
of annotations that has only a name still resolves to the content that the rater heard.
"""

import json
import re
from collections.abc import Collection
from functools import cache, cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from affectflow.core.file_index import FileIndex
from affectflow.core.item_codes import ITEM, encode_item, find_files_by_content, format_content_id
from affectflow.core.types import Exclusion, Recording
from affectflow.corpora.annotations.items import item_code
from affectflow.corpora.annotations.reading import Annotations
from affectflow.corpora.inventory import Inventory
from affectflow.errors import InputError
from affectflow.storage import read_metadata, read_table, write_table
from affectflow.workflow import paths
from affectflow.workflow.state import STATE_DIRECTORY

HISTORY_NAME = ".segment_history.parquet"
COLUMNS = ["segment", "recording", "file", "item"]
CHANNEL_SUFFIX = re.compile(r"_channel(\d+)$")
# Offsets in seconds of one boundary, tried for a name-based item code that the history lacks.
BOUNDARY_SHIFTS = np.arange(-50, 51) / 100


def update_history(corpus_name: str) -> None:
    """Add the last run's segments to the record, before this run replaces them."""
    table = Path(paths.SEGMENTS.format(corpus=corpus_name))
    path = table.with_name(HISTORY_NAME)
    if not table.exists():
        return
    mtime_ns = table.stat().st_mtime_ns
    if path.exists() and read_metadata(path)["stamp"] == mtime_ns:
        return
    # The sizes and digests in the cache are still those of the last run.
    if not (content_ids := _read_content_ids(corpus_name)):
        return
    segments = read_table(table, ["segment", "recording", "file", "speaker", "start", "end"])
    channels = segments["recording"].str.extract(CHANNEL_SUFFIX)[0].fillna("0").astype(int)
    records = segments.assign(channel=channels).itertuples(index=False)
    rows = [
        (segment, recording, file, encode_item(content_ids[file], channel, speaker, start, end))
        for segment, recording, file, speaker, start, end, channel in records
        if file in content_ids
    ]
    history = pd.concat([read_history(path), pd.DataFrame(rows, columns=COLUMNS, dtype="str")])
    write_table(history.drop_duplicates(), path, {"stamp": mtime_ns})


def _read_content_ids(corpus_name: str) -> dict[str, str]:
    """Return each file's content id, from the digest cache of the latest plan."""
    path = STATE_DIRECTORY / f"contents.{corpus_name}.json"
    entries = json.loads(path.read_bytes()) if path.exists() else {}
    return {
        file: format_content_id(entry[0], entry[-1]) for file, entry in entries.items() if entry[-1]
    }


def read_history(path: Path) -> pd.DataFrame:
    """Return the `COLUMNS`, oldest first."""
    return read_table(path) if path.exists() else pd.DataFrame(columns=COLUMNS, dtype="str")


def apply_history(inventory: Inventory, segments_path: Path) -> None:
    """Resolve the annotation rows in `inventory` that use an outdated name to their content."""
    annotations: Annotations | None = inventory.annotations
    if not annotations:
        return
    history = read_history(segments_path.with_name(HISTORY_NAME))
    history["content"] = history["item"].str[1:17]
    stems = StemHistory(history)
    stems.check_tier_files(annotations)
    if (rows := annotations.tables.copy()).empty:
        return
    files = {recording.id: recording.files.get("audio", "") for recording in inventory.recordings}
    is_unresolved = (rows["file"] == "") & ~rows["item"].str.match(ITEM)

    codes = set(rows["item"][is_unresolved]) - {""}
    items = _translate_old_codes(codes, history) if codes else {}
    rows["item"] = rows["item"].replace(items)
    shifted = _find_shifted_intervals(codes - items.keys(), inventory.recordings)
    for code, interval in shifted.items():
        rows.loc[rows["item"] == code, ["file", "start", "end"]] = interval

    is_named = is_unresolved & (rows["item"] == "") & (rows["segment"] != "")
    segment_names = set(rows["segment"][is_named])
    content_ids = _read_content_ids(segments_path.parent.name)
    items, conflicts = _translate_segment_names(segment_names, history, files, content_ids)
    is_translated = is_named & rows["segment"].isin(items) & rows["start"].isna()
    rows.loc[is_translated, "item"] = rows["segment"][is_translated].map(items)
    rows.loc[is_translated, "segment"] = ""
    reasons = rows["segment"].where(is_named).map(conflicts).astype("str")

    # A whole recording may be named in `file` or in `segment`.
    names = rows["file"].mask(is_named, rows["segment"])[~rows["item"].str.match(ITEM)]
    originals, conflicts = stems.translate_names(set(names) - {""}, annotations)
    reasons = reasons.fillna(names.map(conflicts).astype("str"))
    for index, name in names[names.isin(originals)].items():
        rows.loc[index, "file"] = originals[name]
        if rows["segment"][index] == Path(originals[name]).stem:
            rows.loc[index, "segment"] = ""
    for row in rows[reasons.notna()].drop_duplicates(["source", "where"]).itertuples():
        annotations.excluded.append(Exclusion(f"{row.source}, {row.where}", "", reasons[row.Index]))
    rows = rows[reasons.isna()]

    missing = [name for name in rows["file"].unique() if name and not annotations.find_audio(name)]
    rows["file"] = rows["file"].replace(_find_moved_files(missing, history, files.values()))
    is_pending = rows["file"] == ""
    resolved = annotations.resolve_items(rows[is_pending])
    # Report an unresolved item code with its previous file name, which the user can recognise.
    old_files = history.drop_duplicates("content").set_index("content")["file"]
    file_suffix = " in " + resolved["item"].str[1:17].map(old_files).astype("str")
    resolved["where"] += (", a clip" + file_suffix).where(resolved["file"] == "").fillna("")
    annotations.tables = pd.concat([rows[~is_pending], resolved], ignore_index=True)


class StemHistory:
    """Resolves a recording's name where several files have had the same stem."""

    def __init__(self, history: pd.DataFrame) -> None:
        # A recording's id has a directory only while another file has the same stem.
        is_shared = history["recording"].str.contains("/")
        self._shared_files = set(history["file"][is_shared])
        self._unique_files = list(history["file"][~is_shared].unique())
        self._content_ids = history.groupby("file")["content"].agg(set)

    @cached_property
    def _indexes(self) -> tuple[FileIndex, FileIndex]:
        return FileIndex(self._content_ids.index), FileIndex(self._unique_files)

    def _find_previous_files(self, name: str) -> list[str]:
        """Return the files that `name` meant unambiguously in earlier runs, oldest first."""
        files, unique = (index.find(name, may_be_raters=True) for index in self._indexes)
        return [file for file in unique if file in files] if len(files) > 1 else files

    def _describe_conflict(self, name: str, file: str) -> str:
        """Return why `name` may not mean `file`, the only match now, or an empty string."""
        if file not in self._shared_files:
            return ""
        for previous in self._find_previous_files(name)[:1]:
            if self._content_ids[previous].isdisjoint(self._content_ids[file]):
                return f"'{name}' has stood for {previous}, and now matches only {file}"
        return ""

    def check_tier_files(self, annotations: Annotations) -> None:
        """Raise `InputError` for a tier file that would cut and label another recording."""
        for file, entries in annotations.entries.items():
            for source, stem in sorted({(entry.source, entry.recording) for entry in entries}):
                if conflict := self._describe_conflict(f"{Path(source).parent}/{stem}", file):
                    raise InputError(
                        f"{source}: {conflict}. Move it out of `annotations`, or into a directory "
                        f"named '{Path(file).parent.name}' if it is about that recording."
                    )

    def translate_names(
        self, names: set[str], annotations: Annotations
    ) -> tuple[dict[str, str], dict[str, str]]:
        """Return the file of each name that has become ambiguous, and why others conflict."""
        originals, conflicts = {}, {}
        for name in names:
            files = annotations.find_audio(name)
            if len(files) == 1 and (conflict := self._describe_conflict(name, files[0])):
                conflicts[name] = f"{conflict}; give its directory in `file` to say which"
            previous = self._find_previous_files(name) if len(files) > 1 else []
            if len(previous) == 1 and previous[0] in files:
                originals[name] = previous[0]
        return originals, conflicts


def _translate_old_codes(codes: set[str], history: pd.DataFrame) -> dict[str, str]:
    """Map name-based `codes` to items. They predate the history, so a name's first use counts."""
    first = history.drop_duplicates("segment")
    pairs = zip(map(item_code, first["segment"]), first["item"], strict=True)
    return {code: item for code, item in pairs if code in codes}


def _find_shifted_intervals(
    codes: set[str], recordings: list[Recording]
) -> dict[str, tuple[str, float, float]]:
    """Return the file, start and end of the codes that match a span with one boundary shifted."""
    intervals = {}
    codes = codes - {item_code(span.segment) for r in recordings for span in r.spans}
    for recording in recordings if codes else ():
        for name, start, end, *_ in recording.spans:
            end = end or np.inf
            prefix, has_times, suffix = name.rpartition(f"_{start:.10g}-{end:.10g}")
            for shift in BOUNDARY_SHIFTS if has_times else ():
                for onset, offset in ((start + shift, end), (start, end + shift)):
                    code = item_code(f"{prefix}_{onset:.10g}-{offset:.10g}{suffix}")
                    if code in codes:
                        intervals[code] = recording.files["audio"], onset, offset
    return intervals


def _translate_segment_names(
    names: set[str], history: pd.DataFrame, files: dict[str, str], content_ids: dict[str, str]
) -> tuple[dict[str, str], dict[str, str]]:
    """Return the item of each name whose recording was renamed, and why others are ambiguous.

    `files` has the current audio file of each recording, and `content_ids` each file's content.
    """
    history = history[history["segment"].isin(names)]
    history = history.assign(current_file=history["recording"].map(files).astype("str"))
    # A file that was edited in place keeps its annotations, unlike files that were renumbered.
    locations = history["content"].map({key: file for file, key in content_ids.items()})
    is_moved = locations.notna() & (history["content"] != history["file"].map(content_ids))
    history["file"] = history["file"].mask(is_moved & history["file"].isin(content_ids), locations)
    changed = history[history["file"] != history["current_file"]]

    @cache
    def has_content(file: str, content_id: str) -> bool:
        return content_id in find_files_by_content({content_id}, [file])

    items, conflicts = {}, {}
    for name, rows in changed.groupby("segment"):
        current_files = rows["current_file"]
        if current_files.isna().all() and rows["content"].nunique() == 1:
            items[name] = rows["item"].iloc[0]
        elif not all(map(has_content, current_files.fillna(""), rows["content"], strict=True)):
            listing = " and for ".join(dict.fromkeys([*rows["file"], *current_files.dropna()]))
            conflicts[name] = f"'{name}' has stood for {listing}; add a column `file` to say which"
    return items, conflicts


def _find_moved_files(
    names: list[str], history: pd.DataFrame, files: Collection[str]
) -> dict[str, str]:
    """Return the current file of each name that meant exactly one content in earlier runs."""
    if not names:
        return {}
    index, contents = FileIndex(history["file"]), history.groupby("file")["content"].agg(set)
    content_ids = {
        name: ids.pop()
        for name in names
        if len(ids := set().union(*contents[index.find(name)])) == 1
    }
    matches = find_files_by_content(set(content_ids.values()), files)
    return {name: matches[key][0] for name, key in content_ids.items() if key in matches}
