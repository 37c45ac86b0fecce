"""Fuzzy matching of a table's keys (segment ids, or paths and times) to a corpus's cuts."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from affectflow.core.names import describe_invalid_channel, parse_channel
from affectflow.core.types import Exclusion
from affectflow.errors import InputError
from affectflow.tables.cells import parse_number_columns

TOLERANCE_SECONDS = 0.05  # Between a row's times and a segment's.
EXTENSION = re.compile(r"(\.[a-z][a-z\d]{1,3})+$")
# RAVDESS's first field says audio-visual, video or audio. All three are one performance.
RAVDESS_MODALITY = re.compile(r"^0[123](?=(-\d\d){6}$)")


def match_rows(
    keys: pd.DataFrame, cuts: pd.DataFrame, path: Path
) -> tuple[np.ndarray, list[Exclusion]]:
    """Return each row's index in `cuts`, or -1, and an exclusion for each unmatched row."""
    key = "segment" if "segment" in keys else "file"
    names = keys[key].tolist()
    if key == "segment":
        indices = _match_segments(names, cuts["segment"].tolist())
    else:
        indices = _match_cuts(keys, cuts, path)
    if not (indices >= 0).any():
        advice = ""
        if key == "file" and not cuts["is_full_file"].any():
            advice = (
                " Its recordings are cut into segments, so key the table by `segment`, or by "
                "`file`, `start` and `end`."
            )
        raise InputError(
            f"{path}: no row matches the corpus. The column '{key}' has {names[:2]}, where the "
            f"corpus has {cuts[key].head(2).tolist()}.{advice}"
        )
    return indices, [
        Exclusion(names[row], "", f"line {keys.index[row]} of {path.name} matches no segment")
        for row in np.flatnonzero(indices < 0)
    ]


def match_files(names: Sequence[str], files: Collection[str], path: Path) -> dict[str, str]:
    """Map those `names` that identify one of `files` to it. They are relative to the table `path`.

    Case and extension are ignored, and the longest common path suffix decides. A tie raises
    `InputError`. Of two names for one file, only the better match is kept.
    """
    exact = {os.path.normpath(Path(file).absolute()): file for file in files}
    parts = {name: _split_path(name) for name in (*names, *files)}
    files_by_suffix: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for file in files:
        for depth in range(1, len(parts[file]) + 1):
            files_by_suffix[parts[file][:depth]].append(file)
    corpus_parts = {part for file in files for part in enumerate(parts[file])}
    table_parts = {part for name in names for part in enumerate(parts[name])}
    base = (path if path.is_dir() else path.parent).absolute()

    matches: dict[str, tuple[str, tuple[float, ...]]] = {}
    for name in dict.fromkeys(names):
        posix_name = name.replace("\\", "/")
        if file := exact.get(os.path.normpath(os.path.join(base, posix_name)), ""):  # noqa: PTH118
            matches[name] = file, (np.inf,)
            continue
        name_parts = parts[name]
        depth = sum(name_parts[: n + 1] in files_by_suffix for n in range(len(name_parts)))
        if depth == 0:
            continue
        # anna/1.wav is not bob/1.wav if the corpus has an anna, or the table a bob.
        if depth < len(name_parts) and (depth, name_parts[depth]) in corpus_parts:
            continue
        candidates = files_by_suffix[name_parts[:depth]]
        scores = [_score_name_match(posix_name, file) for file in candidates]
        file = candidates[scores.index(max(scores))]
        common_depth = min(len(name_parts), len(parts[file]))
        if depth < common_depth and (depth, parts[file][depth]) in table_parts:
            continue
        if scores.count(max(scores)) > 1:
            raise InputError(
                f"{path}: '{name}' could be {candidates[0]} or {candidates[1]}. "
                "Name the directory too."
            )
        matches[name] = file, (depth, *max(scores))

    best: dict[str, tuple[float, ...]] = {}
    for file, score in matches.values():
        best[file] = max(score, best.get(file, ()))
    return {name: file for name, (file, score) in matches.items() if score == best[file]}


def get_spans_by_file(
    table: pd.DataFrame, files: Collection[str], path: Path
) -> dict[str, list[tuple[float, float]]]:
    """Return the sorted spans of each of `files` in a `table` keyed by `file, start, end`."""
    if "segment" in table or "file" not in table:
        return {}
    matches = match_files(table["file"].tolist(), files, path)
    times = table.reindex(columns=["start", "end"]).to_numpy(float)
    spans = defaultdict(set)
    for name, (start, end) in zip(table["file"], times, strict=True):
        if name in matches and 0 <= start < end < np.inf:
            spans[matches[name]].add((float(start), float(end)))
    return {file: sorted(file_spans) for file, file_spans in spans.items()}


def _split_path(path: str) -> tuple[str, ...]:
    """Return the normalised stem, then the parent directories from the nearest outwards."""
    *parents, name = re.split(r"[\\/]", unicodedata.normalize("NFC", path).casefold())
    stem = RAVDESS_MODALITY.sub("03", EXTENSION.sub("", name))
    return stem, *(parent for parent in reversed(parents) if parent not in ("", ".", ".."))


def _score_name_match(path: str, file: str) -> tuple[bool, bool, bool]:
    name, file_name = path.rpartition("/")[2], file.rpartition("/")[2]
    same_stem = os.path.splitext(name)[0] == os.path.splitext(file_name)[0]  # noqa: PTH122
    # Trackers are often run on both of RAVDESS's copies of a video, 01 and 02.
    return same_stem, name == file_name, not name.startswith("02-")


def _match_segments(names: list[str], segments: list[str]) -> np.ndarray:
    indices = {segment: index for index, segment in enumerate(segments)}
    unmatched: dict[str, list[int]] = defaultdict(list)
    for segment in indices.keys() - set(names):
        unmatched[_normalise_id(segment)].append(indices[segment])
    for name in sorted(set(names) - indices.keys()):
        if len(candidates := unmatched.pop(_normalise_id(name), [])) == 1:
            indices[name] = candidates[0]
    return np.array([indices.get(name, -1) for name in names], dtype=np.intp)


def _normalise_id(segment: str) -> str:
    """Remove what a spreadsheet may change in an id: case, and leading and trailing zeros."""
    folded = RAVDESS_MODALITY.sub("03", unicodedata.normalize("NFC", segment).casefold())
    return re.sub(r"^0*(\d+)([.,]0+)?$", r"\1", folded)


def _match_cuts(keys: pd.DataFrame, cuts: pd.DataFrame, path: Path) -> np.ndarray:
    cuts_by_file = cuts.groupby("file").indices
    matches = match_files(keys["file"].tolist(), cuts_by_file.keys(), path)
    sides = ["start", "end", *(["time"] if "time" in keys else [])]
    is_full_file, times = cuts["is_full_file"].to_numpy(bool), cuts[sides].to_numpy(float)
    spans = parse_number_columns(keys.reindex(columns=sides), sides, path)
    channels = keys.get("channel", pd.Series("", keys.index)).tolist()
    cut_channels, cut_times = cuts.reindex(columns=["channel", "time"]).to_numpy(float).T
    indices = np.full(len(keys), -1)
    for row, name in enumerate(keys["file"]):
        if name not in matches:
            continue
        candidates = cuts_by_file[matches[name]]
        if channels[row] and cut_channels[candidates].any():
            # Channel 0 is rejected: a zero-based table would shift features between speakers.
            if not (channel := parse_channel(channels[row])):
                cause = describe_invalid_channel(channels[row])
                raise InputError(f"{path}, line {keys.index[row]}: {cause}")
            candidates = candidates[cut_channels[candidates] == channel]
        if np.isnan(spans[row]).all():
            hits = candidates[is_full_file[candidates]]
        else:
            # The negated comparison lets a NaN on either side match.
            is_too_far = np.abs(times[candidates] - spans[row]) > TOLERANCE_SECONDS
            hits = candidates[~is_too_far.any(axis=1)]
        if len(hits) > 1 and not np.isnan(cut_times[hits]).any():
            # Windows may be closer together than the tolerance.
            distances = np.nansum(np.abs(times[hits] - spans[row]), axis=1)
            hits = hits[distances == distances.min()]
        if len(hits) == 1:
            indices[row] = hits[0]
    return indices
