"""The `table` view: precomputed features, in one table or in a directory of per-frame files."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from affectflow.config.views import TableView
from affectflow.core.types import Exclusion
from affectflow.errors import InputError
from affectflow.features.table.frames import summarise_directory
from affectflow.features.table.keys import match_rows
from affectflow.tables.cells import find_text_columns, parse_number_columns
from affectflow.tables.reading import read_user_table
from affectflow.tables.times import find_time_columns, parse_seconds

KEY_COLUMNS, TIME_COLUMNS = {"segment", "file"}, {"start", "end"}
# In an exported table, this column separates the labels from the features that follow it.
SEPARATOR_COLUMN = "affectflow_view"
# Labels would leak the target. So would ids and row numbers, since tables tend to be sorted.
# An unnamed first column is read as column_1.
NON_FEATURE_NAME = re.compile(
    r"(label|class|target|emotion|perceived|arousal|valence|dominance|category|y)s?"
    r"([ _.-]?(id|index|idx|code|num|encoded|label|class|true|rating))?"
    r"|(speaker|actor|subject|participant|dyad|session|recording|clip|row)([ _.-]?id)?"
    r"|(\w+_)?votes_.+|rater_.+|id|index|fold|split|__index_level_\d+__|unnamed: \d+|column_1"
    r"|frame(time|index)|(start|begin|end|stop)[ _]?time",
    re.IGNORECASE,
)
# With fewer rows, or fewer equal steps, a real feature could be mistaken for a row index.
MIN_ROWS, MIN_EQUAL_STEPS = 10, 20


def read_table_view(
    settings: TableView,
    cuts: pd.DataFrame,
    required_columns: Collection[str] = (),
    table: pd.DataFrame | None = None,
) -> tuple[pd.DataFrame, list[Exclusion]]:
    """Return the features of those `cuts` that have a row, and the unused rows and columns.

    `cuts` has `segment, recording, file, start, end, is_full_file`, and for per-frame files
    optionally `video` and `frame_times`. `required_columns` are never dropped as empty or as ids.
    `table` is the result of `read_feature_table`, if the caller has it.
    """
    if settings.path.is_dir():
        features, excluded = summarise_directory(settings.path, cuts, settings.frame_rate)
    else:
        features, excluded = _join_table(table, settings.path, cuts, required_columns)
    is_empty = np.isnan(features.iloc[:, 1:].to_numpy()).all(axis=1)
    reason = f"has no value in {settings.path}"
    excluded += [Exclusion(segment, "", reason) for segment in features["segment"][is_empty]]
    return features[~is_empty].reset_index(drop=True), excluded


def read_feature_table(path: Path, extra_keys: Sequence[str] = ()) -> pd.DataFrame:
    """Return the table indexed by line number, with keys as text and times in seconds."""
    if not path.is_file():
        raise InputError(f"{path}: no such table (paths are relative to {Path.cwd()}).")
    text_columns = ("file", "segment", "name", *TIME_COLUMNS, *extra_keys)
    table = read_user_table(path, text_columns, numbers=True)
    if SEPARATOR_COLUMN in table:
        labels = table.columns[: table.columns.get_loc(SEPARATOR_COLUMN) + 1]
        table = table.drop(columns=labels.difference([*KEY_COLUMNS, *TIME_COLUMNS, *extra_keys]))
    if not KEY_COLUMNS & set(table.columns):
        if "name" not in table:
            raise InputError(
                f"{path} needs a column named 'segment' or 'file'. "
                f"It has: {', '.join(table.columns[:8])}."
            )
        table["file"] = table.pop("name").str.strip("'")  # As SMILExtract writes it.
    if "segment" in table:
        return table
    # With one row per file, an `onset` is more likely a feature than the start of a segment.
    is_segmented = len(table) > table["file"].nunique()
    for side in ("start", "end"):
        if (side in table or is_segmented) and (units := find_time_columns(side, table)):
            seconds = parse_seconds(table, units, path)
            table = table.drop(columns=list(units)).assign(**{side: seconds})
    return table


def _join_table(
    table: pd.DataFrame | None, path: Path, cuts: pd.DataFrame, required: Collection[str]
) -> tuple[pd.DataFrame, list[Exclusion]]:
    # These two are keys only in a corpus that has windows or channels.
    extra_keys = [name for name in ("time", "channel") if name in cuts and (cuts[name] > 0).any()]
    if table is None or extra_keys:
        table = read_feature_table(path, extra_keys)
    keys = table.loc[:, table.columns.isin({*KEY_COLUMNS, *TIME_COLUMNS, *extra_keys})]
    table = table.drop(columns=keys.columns)
    names, values, excluded = _select_features(table, ~keys.duplicated().to_numpy(), path, required)
    cut_indices, unmatched = match_rows(keys, cuts, path)
    rows = np.flatnonzero(cut_indices >= 0)
    rows = rows[_deduplicate_rows(cut_indices[rows], values[rows], keys.iloc[rows], path)]
    features = pd.DataFrame(values[rows], columns=names, copy=False)
    features.insert(0, "segment", cuts["segment"].to_numpy()[cut_indices[rows]])
    return features, excluded + unmatched


def _select_features(
    table: pd.DataFrame, unique_mask: np.ndarray, path: Path, required: Collection[str]
) -> tuple[list[str], np.ndarray, list[Exclusion]]:
    """Return the feature columns' names and float32 values, and the columns that are dropped."""
    columns = table.columns.tolist()
    optional = set(columns).difference(required)
    reasons = dict.fromkeys(find_text_columns(table) & optional, "holds no number")
    for name in filter(NON_FEATURE_NAME.fullmatch, optional):
        reasons[name] = "named like a label, an id or a row number; rename it if it is a feature"
    names = [name for name in columns if name not in reasons]
    values = parse_number_columns(table, names, path)
    is_empty = np.isnan(values).all(axis=0)
    is_row_index = _detect_row_indices(values if unique_mask.all() else values[unique_mask])
    for index in np.flatnonzero(is_empty | is_row_index):
        if names[index] in optional:
            leakage = "counts the rows as an id does, and their order may give the label away"
            reasons[names[index]] = "holds no number" if is_empty[index] else leakage

    dropped = [name for name in columns if name in reasons]
    excluded = [Exclusion(f"column '{name}' of {path.name}", "", reasons[name]) for name in dropped]
    if not (selected := [index for index, name in enumerate(names) if name not in reasons]):
        details = "".join(f" The {item}: {reason}." for item, _, reason in excluded[:3])
        raise InputError(f"{path} has no column of features.{details}")
    with np.errstate(over="ignore"):
        values = values.astype(np.float32)[:, selected]
    values[np.isinf(values)] = np.nan
    return [names[index] for index in selected], values, excluded


def _detect_row_indices(values: np.ndarray) -> np.ndarray:
    """Return a mask of columns that number the rows, even if shuffled, filtered or restarting.

    A feature that is coarse enough to have many equal steps between its values also has ties.
    """
    mask = np.zeros(values.shape[1], bool)
    for first in range(0, values.shape[1] if len(values) >= MIN_ROWS else 0, 256):
        columns = values[:, first : first + 256].T
        with np.errstate(invalid="ignore"):
            is_consecutive = (np.diff(columns) == 1).mean(axis=1) >= 0.75
            steps = np.diff(np.sort(columns))
        min_steps = np.fmin.reduce(steps, axis=1, keepdims=True)
        is_even = (steps <= 1.05 * min_steps).sum(axis=1) >= min(MIN_EQUAL_STEPS, len(values) - 1)
        mask[first : first + 256] = is_consecutive | (is_even & (min_steps[:, 0] > 0))
    # If most columns qualify, the features themselves are rank-transformed.
    return mask & (mask.sum() <= max(3, len(mask) / 2))


def _deduplicate_rows(
    cut_indices: np.ndarray, values: np.ndarray, keys: pd.DataFrame, path: Path
) -> np.ndarray:
    """Return each cut's first row, in the cuts' order. Raise `InputError` if duplicates differ."""
    _, first_rows, groups = np.unique(cut_indices, return_index=True, return_inverse=True)
    for row in np.flatnonzero(first_rows[groups] != np.arange(len(groups))):
        first = first_rows[groups[row]]
        if not np.array_equal(values[row], values[first], equal_nan=True):
            key = keys["segment" if "segment" in keys else "file"].iloc[row]
            raise InputError(
                f"{path}: lines {keys.index[first]} and {keys.index[row]} give different "
                f"features for '{key}'. A table has one row a segment; for per-frame files, "
                "point `path` at their directory."
            )
    return first_rows
