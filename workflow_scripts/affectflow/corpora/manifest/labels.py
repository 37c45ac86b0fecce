"""Parsing of a manifest's speaker, label, vote and rating columns."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from affectflow.config.corpora import ManifestCorpus
from affectflow.core.names import (
    PLACEHOLDER,
    describe_ambiguous_label,
    find_missing_labels,
    normalise_label,
    unify_labels,
    unify_speakers,
)
from affectflow.core.votes import find_majority_names
from affectflow.corpora.label_columns import build_rating_columns, count_votes, parse_ratings
from affectflow.corpora.manifest.speakers import GROUP_COLUMN, join_group_columns
from affectflow.corpora.rater_columns import RATER_COLUMN, parse_rater_columns
from affectflow.corpora.schema import are_ratings, may_be_class_codes
from affectflow.errors import InputError
from affectflow.tables.cells import is_missing_marker, parse_number_columns

VOTES = re.compile(r"votes[_ ](?!(total|count|sum)$)(?P<class>.+)", re.IGNORECASE)
MAX_DISTINCT_ANSWERS = 200


def read_labels(table: pd.DataFrame, settings: ManifestCorpus) -> pd.DataFrame:
    """Return `speaker`, `dyad`, `label` with its votes or ratings, and the other columns."""
    vote_classes = {
        name: match["class"].lower() for name in table if (match := VOTES.fullmatch(name))
    }
    raters = rater_columns = [name for name in table if RATER_COLUMN.fullmatch(name)]
    targets = parse_rater_columns(table)
    # If all rater columns have the same target, they also provide `label`.
    if vote_classes or len({targets[name][0] if name in targets else "" for name in raters}) > 1:
        raters = [name for name in raters if name not in targets]
    if vote_classes and raters:
        raise InputError(f"{settings.path} has both votes_ and rater_ columns. Keep one kind.")
    labels = table.drop(columns=[*vote_classes, *rater_columns])
    # A table of counts made from raters' answers has a column for the missing ones too.
    missing = ["na", "nan"] if settings.missing_labels is None else settings.missing_labels
    vote_classes = {
        name: label
        for name, label in vote_classes.items()
        if not is_missing_marker(name[len("votes_") :])
        and label not in map(normalise_label, missing)
    }
    reserved = ["recording", "span", *["time"] * (settings.segmentation == "windows")]
    labels = labels.rename(columns={name: f"manifest_{name}" for name in reserved})
    # Without annotations, a participant is the speaker.
    grouping = list(filter(GROUP_COLUMN.fullmatch, labels))
    grouping = [n for n in grouping if settings.annotations or "participant" not in n.lower()]
    speakers = labels[["speaker", *grouping]].apply(lambda cells: _read_names(cells, settings))
    for name in labels.columns.difference(["label", "segment"]) if settings.missing_labels else ():
        labels[name] = _drop_missing(labels[name], settings, reject_ambiguous=False)
    labels["speaker"] = speakers["speaker"]
    if grouping:
        labels["dyad"] = join_group_columns(speakers[grouping], speakers["speaker"])

    for target in dict.fromkeys(target for target, _ in targets.values() if target != "label"):
        names = {column: rater for column, (other, rater) in targets.items() if other == target}
        cells = _drop_missing(table[list(names)].stack().astype("str"), settings)
        if raters == list(names) and not _are_ratings(cells):
            continue
        rated = _parse_rating_columns(target, cells, names, table, settings.path)
        labels = labels.join(rated.drop(columns=labels.columns, errors="ignore"))

    if not (raters or vote_classes):
        if "label" in table:
            labels["label"] = unify_labels(_drop_missing(table["label"], settings))
        return labels

    # Labels, raters' answers and the names of vote columns all share one spelling of a class.
    answers = table[raters].stack().astype("str").str.split(";").explode().str.strip()
    raw = {
        "label": _drop_missing(table["label"] if "label" in table else answers[:0], settings),
        "answers": _drop_missing(answers, settings),
        "vote_classes": pd.Series(list(vote_classes.values()), dtype="str"),
    }
    if _are_ratings(raw["answers"]):
        names = {column: column[len("rater_") :] for column in raters}
        ratings = _parse_rating_columns("label", raw["answers"], names, table, settings.path)
        mean = ratings.pop("label")
        labels = labels.join(ratings)
        # Integers may be class codes, so they are also counted as votes.
        if not may_be_class_codes(parse_ratings(raw["answers"])):
            labelled = unify_labels(raw["label"])
            numbers = parse_ratings(labelled)
            are_classes = numbers.isna().any() or (len(labelled) and (numbers % 1 == 0).all())
            return labels.assign(label=labelled if are_classes else mean.fillna(numbers))
    all_labels = pd.Series(np.concatenate([cells.unique() for cells in raw.values()]))
    spelling = dict(zip(all_labels, unify_labels(all_labels), strict=True))
    unified = {kind: cells.map(spelling) for kind, cells in raw.items()}

    if vote_classes:
        classes = unified["vote_classes"].tolist()
        votes = named = _parse_vote_counts(table, list(vote_classes), classes, settings.path)
    else:
        tallies = _count_answers(unified["answers"], settings.path)
        votes, named = (counts.reindex(table.index, fill_value=0.0) for counts in tallies)
    votes, named = (counts[sorted(counts, key=normalise_label)] for counts in (votes, named))
    if "label" in table:
        labels["label"] = unified["label"].reindex(table.index)
    elif len(votes.columns):
        labels["label"] = find_majority_names(votes.to_numpy(), list(votes), named.to_numpy())
    if not named.equals(votes):
        labels[list(named.add_prefix("named_"))] = named.to_numpy()
    return pd.concat([labels, votes.add_prefix("votes_")], axis=1)


def _drop_missing(
    cells: pd.Series, settings: ManifestCorpus, reject_ambiguous: bool = True
) -> pd.Series:
    missing, ambiguous = find_missing_labels(cells.unique(), settings.missing_labels)
    for text in ambiguous[:1] if reject_ambiguous else ():
        line = cells.index.get_level_values(0)[(cells == text).argmax()]
        raise InputError(f"{settings.path}, line {line}: {describe_ambiguous_label(text)}")
    return cells[~cells.isin([*missing, *filter(is_missing_marker, cells.unique())])]


def _read_names(cells: pd.Series, settings: ManifestCorpus) -> pd.Series:
    """Return unified names. Placeholders become NaN, unless all speakers are, as after `init`."""
    unknown = [name for name in cells.unique() if PLACEHOLDER.fullmatch(normalise_label(name))]
    if cells.name != "speaker" or not cells.isin(unknown).all():
        cells = _drop_missing(cells[~cells.isin(unknown)], settings).reindex(cells.index)
    return unify_speakers(cells)


def _check_raters(answers: pd.Series, path: Path) -> None:
    """Raise `InputError` for an unsplit list of classes or a column that shares no label."""
    by_rater = {str(rater): set(group) for rater, group in answers.groupby(level=1, sort=False)}
    classes = {normalise_label(answer) for labels in by_rater.values() for answer in labels}
    for answer in sorted(classes):
        if len(parts := re.split(r" ?[,/|+] ?", answer)) > 1 and classes.issuperset(parts):
            raise InputError(
                f"{path}: a rater's '{answer}' names several classes. Put ';' between them."
            )
    shared = by_rater.pop(first := next(iter(by_rater)))
    while joined := [rater for rater, labels in by_rater.items() if labels & shared]:
        shared = shared.union(*map(by_rater.pop, joined))
    if by_rater:
        raise InputError(
            f"{path}: the columns '{first}' and '{next(iter(by_rater))}' share no label, so one "
            "is no rater's. Rename it, since each rater_ column counts as votes."
        )


def _parse_vote_counts(
    table: pd.DataFrame, columns: list[str], classes: list[str], path: Path
) -> pd.DataFrame:
    if len(set(classes)) < len(classes):
        raise InputError(f"{path}: two of {', '.join(columns)} name the same class.")
    counts = parse_number_columns(table, columns, path)
    for row, column in np.argwhere((counts < 0) | np.isinf(counts))[:1]:
        location = f"{path}, line {table.index[row]}, column '{columns[column]}'"
        raise InputError(f"{location}: {counts[row, column]:g} is not a number of votes.")
    counts = np.nan_to_num(counts)
    for column in np.flatnonzero((2 * counts == counts.sum(axis=1)[:, None]).all(axis=0))[:1]:
        if np.count_nonzero(counts.any(axis=0)) > 2:
            raise InputError(
                f"{path}: '{columns[column]}' is the sum of the other votes. Rename it, "
                "since each votes_ column counts as a class."
            )
    return pd.DataFrame(counts, index=table.index, columns=classes)


def _count_answers(answers: pd.Series, path: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the votes and the rater counts, by line and class."""
    if answers.empty:
        return pd.DataFrame(), pd.DataFrame()
    if answers.nunique() > MAX_DISTINCT_ANSWERS:
        raise InputError(
            f"{path}: the rater_ columns hold {answers.nunique()} different labels, and "
            f"the limit is {MAX_DISTINCT_ANSWERS}. They must hold classes, not scores or comments."
        )
    _check_raters(answers, path)
    return count_votes(answers)


def _are_ratings(answers: pd.Series) -> bool:
    """Return whether `answers` are ratings. A duplicate index means a cell with several classes."""
    return are_ratings(answers, may_be_codes=True) and not answers.index.has_duplicates


def _parse_rating_columns(
    name: str, answers: pd.Series, raters: dict[str, str], table: pd.DataFrame, path: Path
) -> pd.DataFrame:
    """Convert `answers` (by line and column) to rating columns. `raters` is keyed by column."""
    numbers = parse_ratings(answers)
    for (line, column), text in answers[numbers.isna()][:1].items():
        raise InputError(f"{path}, line {line}, column '{column}': '{text}' is not a plain number.")
    long_ratings = {
        "row": table.index.get_indexer(answers.index.get_level_values(0)),
        "rater": answers.index.get_level_values(1).map(raters),
        "value": numbers.to_numpy(),
    }
    rated = build_rating_columns(name, pd.DataFrame(long_ratings), len(table)).set_axis(table.index)
    # Duplicate detection needs hashable cells.
    return rated.assign(**{column: rated[column].map(tuple) for column in rated.columns[1:]})
