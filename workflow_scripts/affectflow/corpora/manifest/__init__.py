"""Users' own recordings, listed in a table."""

import math
import os
import unicodedata
from collections import Counter
from collections.abc import Callable
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from affectflow.config.corpora import ManifestCorpus
from affectflow.core.names import MISSING_SPELLINGS
from affectflow.core.types import Exclusion, Recording, Span
from affectflow.corpora.annotations.reading import Annotations
from affectflow.corpora.clips import RESOURCE_FORK
from affectflow.corpora.inventory import Inventory
from affectflow.corpora.manifest.channels import read_channels
from affectflow.corpora.manifest.labels import read_labels
from affectflow.corpora.manifest.rows import (
    RECORDING,
    is_labelled,
    is_suggested,
    merge_pasted_rows,
    subtract_covered,
)
from affectflow.corpora.manifest.speakers import (
    NO_SPEAKER,
    add_partners,
    exclude_unnamed,
    scope_recurring_names,
)
from affectflow.corpora.manifest.turns import cut_into_turns
from affectflow.errors import InputError
from affectflow.media.file_types import is_video
from affectflow.tables.cells import clear_missing_markers
from affectflow.tables.reading import read_user_table
from affectflow.tables.times import read_times

REQUIRED_COLUMNS = ("file", "speaker")
OPTIONAL_COLUMNS = ("video", "start", "end", "label", "dyad", "segment", "suggested", "channel")
LOCATION = ["file", "video", "start", "end"]
DUPLICATE_REASON = "repeats an earlier row"


def recognise_path(path: Path) -> bool:
    return path.is_file()


def scan_recordings(settings: ManifestCorpus) -> Inventory:
    path = settings.path
    if path.is_dir():
        raise InputError(f"{path} is a folder. `affectflow init` writes a manifest for one.")
    table = read_user_table(path, REQUIRED_COLUMNS + OPTIONAL_COLUMNS)
    if settings.annotations and "file" in table and "speaker" not in table:
        table["speaker"] = ""
    if missing := [name for name in REQUIRED_COLUMNS if name not in table]:
        raise InputError(f"{path} needs a column '{missing[0]}'. It has: {', '.join(table)}.")
    if table.empty:
        raise InputError(f"{path} has no rows under its header.")
    times = read_times(table, path)
    table, notes = clear_missing_markers(table)
    labels = read_labels(table.drop(columns=LOCATION, errors="ignore"), settings)
    rows = _resolve_locations(table, times, path)
    cells = table.get("channel", pd.Series("", table.index))
    rows["channel"], channel_notes = read_channels(cells, rows, path)
    notes += channel_notes
    scope_recurring_names(rows["file"], labels)
    files = ({"audio": a, "video": v} for a, v in zip(rows["file"], rows["video"], strict=True))
    annotations = Annotations(settings, files) if settings.annotations else None
    uses_vad = settings.segmentation != "given" or bool(annotations and annotations.entries)
    rows, labels = merge_pasted_rows(rows, labels, uses_vad)
    problems = _find_problems(rows, labels, uses_vad, settings)
    excluded = [
        Exclusion(table["file"][line] or f"line {line}", "", f"{problem} ({path}, line {line})")
        for line, problem in problems.dropna().items()
    ]
    harmless_reasons = RESOURCE_FORK, DUPLICATE_REASON
    unusable = [line for line in excluded if not line.reason.startswith(harmless_reasons)]
    rows, labels = rows[problems.isna()].fillna({"start": 0}), labels[problems.isna()]

    custom_ids = labels.get("segment", pd.Series("", rows.index)).fillna("")
    labels = labels.drop(columns="segment", errors="ignore")
    if custom_ids[custom_ids != ""].duplicated().any():
        raise InputError(
            f"{path}: the column 'segment' must give each row an id of its own. Rename the "
            "column if it is something else."
        )
    if uses_vad:
        rows = subtract_covered(rows, is_labelled(labels), settings.vad.min_length)
    recordings, spans = _build_recordings(rows, custom_ids[rows.index].tolist())
    details = labels.loc[rows.index].set_axis(spans)
    inventory = Inventory(recordings, excluded, unusable, [path], notes, details, annotations)
    inventory.explicit_targets = list(table)
    present = cut_into_turns(inventory, annotations, settings) if annotations else []
    if annotations:
        exclude_unnamed(inventory, settings)
    add_partners(inventory, present)
    return inventory


def annotate_segments(
    settings: ManifestCorpus, inventory: Inventory, segments: pd.DataFrame
) -> pd.DataFrame:
    return inventory.details.loc[segments["span"]].reset_index(drop=True)


def _resolve_locations(table: pd.DataFrame, times: np.ndarray, path: Path) -> pd.DataFrame:
    """Return each row's paths relative to the working directory, and its times or NaN."""
    # pathlib is several times slower than os.path, which shows at 100,000 rows.
    exists, directory = cache(os.path.isfile), str(path.parent)

    def locate(raw_path: str, base: str = directory) -> str:
        joined = os.path.join(base, raw_path.replace("\\", "/"))  # noqa: PTH118
        # Normalising ".." would be wrong if the manifest's directory is a symbolic link.
        joined = joined if ".." in joined else os.path.normpath(joined)
        # macOS may store file names in decomposed Unicode form (NFD).
        forms = [] if joined.isascii() or exists(joined) else _list_unicode_forms(joined)
        return raw_path and next(filter(exists, forms), joined)

    rows = table.reindex(columns=LOCATION, fill_value="")
    rows[["start", "end"]] = times
    rows["video"] = [
        locate(name) if name.lower() not in MISSING_SPELLINGS else ""
        for name in rows["video"].tolist()
    ]
    raw_paths = rows["file"].tolist()
    files = [locate(name) for name in raw_paths]
    # Paths in the workflow's output are relative to the working directory. A row pasted from it
    # resolves to a file of another row, even if the path also exists relative to the manifest.
    pasted = is_suggested(table).tolist()
    manifest_files = {file for file, is_pasted in zip(files, pasted, strict=True) if not is_pasted}
    ambiguous = [n for n, file in enumerate(files) if file and (pasted[n] or not exists(file))]
    existing_files = filter(exists, manifest_files) if ambiguous else ()
    by_real_path = {os.path.realpath(file): file for file in existing_files}
    for n in ambiguous:
        cwd_path = locate(raw_paths[n], "")
        matches = (by_real_path.get(os.path.realpath(file)) for file in (cwd_path, files[n]))
        fallback = cwd_path if pasted[n] and exists(cwd_path) and not exists(files[n]) else files[n]
        files[n] = next(filter(None, matches), fallback)
    return rows.assign(file=files, exists=[exists(file) for file in files])


def _list_unicode_forms(file: str) -> list[str]:
    """Return `file` with each component in composed or decomposed Unicode form."""
    forms = [
        {part, unicodedata.normalize("NFC", part), unicodedata.normalize("NFD", part)}
        for part in file.split("/")
    ]
    return sorted(map("/".join, product(*forms)))


def _find_problems(
    rows: pd.DataFrame, labels: pd.DataFrame, uses_vad: bool, settings: ManifestCorpus
) -> pd.Series:
    """Return why each row cannot be used, or None. Contradicting rows raise `InputError`."""
    repeated = rows.duplicated()
    if repeated.any():
        values = labels.drop(columns="segment", errors="ignore")
        differs = repeated & ~pd.concat([rows, values], axis=1).duplicated() & (rows["file"] != "")
        for line in rows.index[differs][:1]:
            raise InputError(
                f"{settings.path}, line {line}: {rows['file'][line]} is listed again with other "
                "values. Give each segment one row, with `start` and `end` for parts of a file, "
                "and a `rater_<id>` column for each rater."
            )
    lacks_times = _find_missing_times(rows[~repeated]).reindex(rows.index, fill_value=False)
    if uses_vad:  # An unlabelled row then covers the remainder of its file.
        lacks_times &= is_labelled(labels)
    files, start, end = rows["file"].tolist(), rows["start"], rows["end"]
    has_invalid_times = np.isinf(start) | np.isinf(end) | (start < 0) | (end <= start.fillna(0))
    checks = {
        "no file is named": rows["file"] == "",
        RESOURCE_FORK: [file.rpartition("/")[2].startswith("._") for file in files],
        "no such file; paths are relative to the manifest": ~rows["exists"],
        NO_SPEAKER: labels["speaker"].isna() & (not settings.annotations),
        "start and end are not a stretch of time": has_invalid_times,
        "a time is missing, so it would take in other rows' audio": lacks_times,
        DUPLICATE_REASON: repeated,
    }
    failed = np.array(list(checks.values()), dtype=bool)
    reasons = np.array(list(checks), dtype=object)[failed.argmax(axis=0)]
    reasons[~failed.any(axis=0)] = None
    return pd.Series(reasons, index=rows.index, dtype=object)


def _find_missing_times(rows: pd.DataFrame) -> pd.Series:
    """Return a mask of rows that share a file and lack a start or, unless last, an end."""
    if rows["file"].is_unique:
        return pd.Series(False, rows.index)
    starts = rows.groupby(RECORDING)["start"]
    open_ended = rows["end"].isna() & (rows["start"] < starts.transform("max"))
    return (starts.transform("size") > 1) & (rows["start"].isna() | open_ended)


def _build_recording_ids(rows: pd.DataFrame) -> list[str]:
    """Return each file's stem, made unique by its directories, suffix, video or channel."""

    def get_tail(file: str, parts: int) -> str:
        return "/".join(os.path.splitext(file)[0].split("/")[-parts:])  # noqa: PTH122

    id_builders: list[Callable[[str, str], str]] = [
        lambda file, _: get_tail(file, 2),
        lambda file, _: get_tail(file, 3),
        lambda file, _: "/".join(file.split("/")[-3:]),
        lambda file, video: f"{get_tail(file, 1)}+{get_tail(video, 1)}" if video else file,
        lambda file, video: f"{file}+{video}",
    ]
    pairs = list(zip(rows["file"].tolist(), rows["video"].tolist(), strict=True))
    ids = {pair: get_tail(pair[0], 1) for pair in pairs}
    for build_id in id_builders:
        id_counts = Counter(ids.values())
        if len(id_counts) == len(ids):
            break
        ids |= {pair: build_id(*pair) for pair, name in ids.items() if id_counts[name] > 1}
    suffixes = [f"_channel{channel}" if channel else "" for channel in rows["channel"]]
    return [ids[pair] + suffix for pair, suffix in zip(pairs, suffixes, strict=True)]


def _build_recordings(rows: pd.DataFrame, row_ids: list[str]) -> tuple[list[Recording], list[str]]:
    """Return the recordings, and the name of each row's span. `row_ids` is the column `segment`."""
    ids = _build_recording_ids(rows)
    recordings: dict[str, Recording] = {}
    spans: dict[str, list[Span]] = {}
    names, id_counts, row_id_counts = [], Counter(ids), Counter(row_ids)
    is_remainder = rows["is_remainder"].tolist() if "is_remainder" in rows else [False] * len(rows)
    records = zip(ids, *(rows[name].tolist() for name in [*LOCATION, "channel"]), strict=True)
    for row, (recording, file, video, start, end, channel) in enumerate(records):
        end = None if math.isnan(end) else end
        name = row_ids[row] or recording
        if is_remainder[row]:
            name += f"_rest_{start:.10g}" + (f"-{end:.10g}" if end else "")
        elif (row_id_counts if row_ids[row] else id_counts)[name] > 1:
            name += f"_{start:.10g}-" + (f"{end:.10g}" if end else "end")
        names.append(name)
        spans.setdefault(recording, []).append(Span(name, start, end, bool(is_remainder[row])))
        video = video or (file if is_video(file) else "")
        files = {"audio": file, "video": video} if video else {"audio": file}
        recordings[recording] = Recording(recording, files, channel=channel)
    return [r._replace(spans=tuple(sorted(spans[r.id]))) for r in recordings.values()], names
