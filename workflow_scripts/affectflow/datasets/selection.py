"""Apply an experiment's `where`, `groups` and `classes`. Functions append messages to `notes`."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from affectflow.config.base import describe_unknown_name
from affectflow.core import names
from affectflow.core.votes import normalise_rows
from affectflow.datasets.files import CorpusFiles
from affectflow.errors import InputError
from affectflow.targets.base import ID_COLUMNS, Target, match_classes

MAX_LISTED_VALUES = 30
GROUP_PREFIX = "group:"
"""The prefix of a column of `groups` in `Target.items`."""
MAX_GROUPS = 2000
"""The most values that a column of `groups` may have. It is a convention, and is not tuned."""
BOOLEAN_SPELLINGS = {"true": "yes", "false": "no"}
"""YAML parses both spellings as the same boolean."""

Aliases = Mapping[str, list[str]]


def filter_segments(
    tables: Mapping[str, pd.DataFrame], where: Mapping[str, list[str]], notes: list[str]
) -> dict[str, np.ndarray]:
    """Return each corpus's row mask. A condition applies to the corpora that have its column."""
    masks = {name: np.full(len(table), True) for name, table in tables.items()}
    for column, values in where.items():
        columns = {name: _get_column(table, column) for name, table in tables.items()}
        cells = {name: series for name, series in columns.items() if series is not None}
        if not cells:
            available_columns = dict.fromkeys(name for table in tables.values() for name in table)
            raise InputError(f"where: {describe_unknown_name('column', column, available_columns)}")
        if unfiltered := [name for name in tables if name not in cells]:
            notes.append(f"There is no '{column}' in {', '.join(unfiltered)}, so all of it stays.")
        matches = {name: _match_values(name, series, values) for name, series in cells.items()}
        for value in np.array(values)[~np.vstack(list(matches.values())).any(axis=0)]:
            available = ", ".join(pd.concat(cells.values()).dropna().unique()[:MAX_LISTED_VALUES])
            raise InputError(f"where: no '{column}' is '{value}'. There are: {available}.")
        for name, is_match in matches.items():
            masks[name] &= is_match.any(axis=1)
    for name, mask in masks.items():
        if not mask.any():
            raise InputError(f"where: no segment of {name} meets every condition.")
    return masks


def filter_test_segments(
    name: str, table: pd.DataFrame, where: Mapping[str, list[str]], notes: list[str]
) -> np.ndarray:
    """Return the row mask of a `test_on` corpus, skipping conditions on ids or with no match."""
    mask = np.full(len(table), True)
    for column, values in where.items():
        if column.casefold() in ID_COLUMNS or (cells := _get_column(table, column)) is None:
            continue
        if (narrowed_mask := mask & _match_values(name, cells, values).any(axis=1)).any():
            mask = narrowed_mask
        else:
            notes.append(f"{name} is scored whatever its '{column}', since none of it fits.")
    return mask


def read_groups(
    corpora: list[CorpusFiles], tables: Mapping[str, pd.DataFrame], column: str
) -> dict[str, np.ndarray]:
    """Return each segment's value of `column` in one spelling, for the corpora that have it.

    A value in `MISSING_SPELLINGS` is missing, unless it is an id or `missing_labels` is `[]`.
    """
    parts = {}
    for corpus in corpora:
        name, cells = corpus.name, _get_column(tables[corpus.name], column)
        if cells is None:
            if column.casefold() == "corpus":
                parts[name] = pd.Series(name, tables[name].index)
        elif cells.name in ID_COLUMNS:
            parts[name] = f"{name}/" + cells if len(corpora) > 1 else cells
        elif getattr(corpus.settings, "missing_labels", None) == []:
            parts[name] = cells
        else:
            keys = cells.map(names.normalise_label, na_action="ignore")
            parts[name] = cells.mask(keys.isin(names.MISSING_SPELLINGS))
    if not parts:
        columns = dict.fromkeys(name for corpus in corpora for name in tables[corpus.name])
        raise InputError(f"groups: {describe_unknown_name('column', column, columns)}")
    groups = pd.concat(parts)
    groups = groups if column.casefold() in ID_COLUMNS else names.unify_labels(groups)
    if (count := groups.nunique()) > MAX_GROUPS:
        raise InputError(
            f"groups: '{column}' has {count:,} values, and the limit is {MAX_GROUPS:,}. Add a "
            "column that puts them in a few bands."
        )
    return {name: groups[name].to_numpy() for name in parts}


def resolve_classes(
    parts: Mapping[str, Target], requested: Aliases | None, notes: list[str]
) -> dict[str, list[str]]:
    """Return the experiment's classes and their aliases: `requested`, or those of every corpus."""
    observed = {name: part.observed_classes for name, part in sorted(parts.items())}
    listing = "; ".join(f"{n} has {', '.join(c[:MAX_LISTED_VALUES])}" for n, c in observed.items())
    aliases = requested or {name: [] for name in next(iter(observed.values()))}
    indices = {name: match_classes(classes, aliases) for name, classes in observed.items()}
    corpora_without = {
        label: [name for name in observed if index not in indices[name]]
        for index, label in enumerate(aliases)
    }
    for label, corpora in corpora_without.items() if requested else ():
        if len(corpora) == len(parts):
            raise InputError(f"classes: '{label}' matches no label. {listing}.")
        if corpora:
            notes.append(f"The class {label} has no item in {', '.join(corpora)}.")
    if not requested:
        # A class that only some corpora have would be confounded with their recording conditions.
        aliases = {label: [] for label, corpora in corpora_without.items() if not corpora}
        if len(aliases) < 2:
            raise InputError(
                f"the corpora share fewer than two classes: {listing}. Say which are the same, "
                "as in `classes: {angry: [anger, W], sad: [sadness, T]}`."
            )
    for name, classes in observed.items():
        dropped = np.array(classes)[match_classes(classes, aliases) < 0]
        if len(dropped) == len(classes):
            raise InputError(f"classes: none matches a label of {name}. {listing}.")
        if len(dropped):
            reason = "`classes` does not name" if requested else "not every corpus has"
            dropped_names = ", ".join(dropped[:MAX_LISTED_VALUES])
            notes.append(f"Left out of {name} are the classes that {reason}: {dropped_names}.")
    return {label: list(aliases[label]) for label in sorted(aliases, key=names.normalise_label)}


def find_compatible_corpora(parts: Mapping[str, Target], requested: Aliases | None) -> list[str]:
    """Return the most corpora that each have two of `requested`, or of one corpus's classes."""
    observed = {name: part.observed_classes for name, part in parts.items()}
    candidates = [requested] if requested else [{n: [] for n in c} for c in observed.values()]
    groups = [
        [name for name in parts if len({*match_classes(observed[name], aliases)} - {-1}) > 1]
        for aliases in candidates
    ]
    return max(groups, key=len, default=[]) or list(parts)


def validate_speaker_normalisation(target: Target, normalise: str) -> None:
    """Raise `InputError` if `normalise: speaker` would remove the features or the class signal."""
    if normalise != "speaker":
        return
    if target.items["speaker"].value_counts().median() < 2:
        raise InputError(
            "most speakers have one item, whose features `normalise: speaker` would turn to "
            "zeros. Set `normalise: none`."
        )
    counts = pd.crosstab(target.speakers[target.y >= 0], target.y[target.y >= 0]).to_numpy()
    counts = counts[counts.sum(axis=1) > 1]
    single_class_count = int((np.count_nonzero(counts, axis=1) == 1).sum())
    # A speaker with few labels may have one class by chance, so only the excess counts.
    expected_count = (normalise_rows(counts.sum(axis=0)) ** counts.sum(axis=1)[:, None]).sum()
    if single_class_count - expected_count > (len(counts) - expected_count) / 2:
        raise InputError(
            f"{single_class_count} of {len(counts)} speakers have one class of '{target.name}' "
            "each, so `normalise: speaker` would take away what tells the classes apart. "
            "Set `normalise: none`."
        )


def _get_column(table: pd.DataFrame, column: str) -> pd.Series | None:
    """Return `column` as text, matching its name case-insensitively, or None."""
    matches = [name for name in table if name.casefold() == column.casefold()]
    return table[column if column in matches else matches[0]].astype("str") if matches else None


def _match_values(corpus: str, cells: pd.Series, values: list[str]) -> np.ndarray:
    """Return a mask of shape `(n_segments, n_values)`. An id may have the prefix `<corpus>/`."""

    def normalise_value(text: str) -> str:
        if cells.name in ID_COLUMNS:
            return names.normalise_speaker(text.removeprefix(f"{corpus}/"))
        key = names.normalise_label(text)
        return BOOLEAN_SPELLINGS.get(key, (key.lstrip("0") or "0") if key.isdigit() else key)

    keys = cells.map({text: normalise_value(text) for text in cells.dropna().unique()})
    return np.column_stack([keys == normalise_value(value) for value in values])
