"""Detect feature columns that encode the label.

A real feature may separate the classes perfectly too. So a column is rejected only if it also has
a structure that no measurement has (a code, a rank, a vote count), and chance cannot explain it.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import gammaln

from affectflow.core.groups import join_groups
from affectflow.core.votes import normalise_rows
from affectflow.datasets.dataset import View
from affectflow.errors import InputError
from affectflow.storage import read_table
from affectflow.targets.base import Target

FALSE_ALARM_RATE = 1e-4
"""The maximum probability of rejecting a table of noise."""
MAX_CODE_VALUES, MAX_VOTE_VALUES = 16, 100
"""A column with more distinct values is not tested as a class code, or as a vote count."""
MIN_CORRELATION = 0.999
"""Vote fractions that were rounded to two decimals still reach this with the exact ones."""
MIN_VOTED_ITEMS = 12
"""With fewer voted items, no column is tested against the votes. It is an untuned convention."""


def reject_leaking_columns(name: str, view: View, target: Target, segments: Path) -> None:
    """Raise `InputError` if the view `name` leaks `target`. Only a user's table is searched."""
    for column in view.columns:
        if column.casefold() == target.name.casefold():
            raise InputError(
                f"the view '{name}' has a feature named like the target, '{column}', which "
                "would leak the answer. Remove that column from its table."
            )
    is_user_table = view.metadata.get("settings", {}).get("extractor") == "table"
    if not (is_user_table and target.labelled_mask.any()):
        return
    if target.target_type == "ratings":
        judgements = np.column_stack([target.means, target.ratings])
    else:
        table = read_table(segments).set_index("segment").select_dtypes("number")
        judgements = table.filter(regex="(^|_)votes_").loc[target.items["segment"]].to_numpy(float)
    for column, reason in find_leaking_columns(view, target, np.nan_to_num(judgements)):
        raise InputError(
            f"in the view '{name}', the column '{column}' {reason}, which would leak "
            f"'{target.name}'. Remove that column, and any like it, from its table."
        )


def find_leaking_columns(
    view: View, target: Target, votes: np.ndarray
) -> Iterator[tuple[str, str]]:
    """Yield each leaking column and the reason. `votes` holds vote counts or ratings by item."""
    labelled_mask, voted_mask = target.y >= 0, votes.any(axis=1)
    y = np.unique(target.y[labelled_mask], return_inverse=True)[1]
    speakers = pd.factorize(target.speakers[labelled_mask])[0]
    threshold = np.log(len(view.columns) / FALSE_ALARM_RATE)
    vote_columns = _standardise(np.hstack([votes[voted_mask], normalise_rows(votes[voted_mask])]))
    discrete_indices = []
    for index, name in enumerate(view.columns):
        column = view.values[:, index].astype(float)
        values, distinct = column[labelled_mask], np.unique(column)
        if len(distinct) <= MAX_VOTE_VALUES:
            discrete_indices.append(index)
        if len(distinct) <= max(MAX_CODE_VALUES, len(target.classes) + 1):
            if _compute_code_surprisal(values, y) > threshold:
                yield name, "is a code for the class"
        elif (is_rank := _is_evenly_spaced(distinct)) or _are_unique_integers(distinct, column):
            groupings = [speakers * 0, speakers] if is_rank else [speakers * 0]
            if any(_compute_order_surprisal(values, y, groups) > threshold for groups in groupings):
                yield name, "numbers the rows in the order of their classes"
        if voted_mask.sum() >= MIN_VOTED_ITEMS:
            is_match = abs(_standardise(column[voted_mask]) @ vote_columns) > MIN_CORRELATION
            matches = vote_columns.T[is_match]
            if any(_count_log_permutations(match) > threshold for match in matches):
                yield name, "holds what the raters said"
    if _count_log_permutations(y) > threshold:
        names = [view.columns[index] for index in discrete_indices]
        for index in _find_vote_columns(view.values[:, discrete_indices][labelled_mask], y)[:1]:
            yield names[index], "is one of a column a class that count votes"


def _count_log_permutations(values: np.ndarray) -> float:
    """Return the log of the number of distinct orderings of `values`."""
    counts = np.unique(values, return_counts=True)[1]
    return float(gammaln(len(values) + 1) - gammaln(counts + 1).sum())


def _compute_code_surprisal(column: np.ndarray, y: np.ndarray) -> float:
    """Return -log p that the classes fall into groups that share no value of `column`."""
    codes, code_indices = np.unique(column, return_inverse=True)
    pair_codes, pair_classes = np.divmod(np.unique(code_indices * (len(y) + 1) + y), len(y) + 1)
    # Most columns have a value that occurs in every class.
    if not len(y) or np.bincount(pair_codes).max() > y.max():
        return 0
    components = join_groups(pd.Series(pair_classes), pd.Series(pair_codes)).to_numpy()
    return float(_count_log_permutations(components[y]) - len(codes) * np.log(len({*components})))


def _is_evenly_spaced(distinct: np.ndarray) -> bool:
    """Return whether most gaps between the sorted values are equal, as in a scaled rank."""
    gaps = np.diff(distinct[np.isfinite(distinct)])
    return bool(np.mean(gaps < 1.05 * gaps.min()) > 0.5)


def _are_unique_integers(distinct: np.ndarray, column: np.ndarray) -> bool:
    return len(distinct) == len(column) and bool((distinct == np.rint(distinct)).all())


def _compute_order_surprisal(column: np.ndarray, y: np.ndarray, groups: np.ndarray) -> float:
    """Return -log p that sorting each group by a tie-free `column` makes its classes contiguous."""
    rows = pd.DataFrame({"group": groups, "number": column, "y": y}).dropna()
    if rows.duplicated(["group", "number"]).any():
        return 0
    rows = rows.sort_values(["group", "number"])
    run_count = rows[["group", "y"]].diff().ne(0).any(axis=1).sum()
    if run_count > len(rows.drop_duplicates(["group", "y"])):
        return 0
    return sum(
        _count_log_permutations(labels) - gammaln(labels.nunique() + 1)
        for _, labels in rows.groupby("group").y
    )


def _find_vote_columns(columns: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return the indices of counts or fractions, one for each class, whose argmax is always `y`."""
    one_hot = np.eye(y.max() + 1)[y]
    if columns.shape[1] < one_hot.shape[1]:
        return np.zeros(0, int)
    indices = (_standardise(one_hot).T @ _standardise(columns)).argmax(axis=1)
    counts = np.nan_to_num(columns[:, indices])
    are_votes = (counts == np.rint(counts)).all() or (counts.sum(axis=1) < 1.05).all()
    is_label_highest = (counts[one_hot > 0] == counts.max(axis=1)).all() and counts.min() == 0
    is_varying = (counts.max(axis=1) > counts.min(axis=1)).mean() > 0.5
    return np.asarray(indices if are_votes and is_label_highest and is_varying else indices[:0])


def _standardise(values: np.ndarray) -> np.ndarray:
    """Centre the columns and scale them to unit norm, after setting non-finite values to 0."""
    values = np.nan_to_num(values.astype(float), posinf=0, neginf=0)
    centred = values - values.sum(axis=0) / max(len(values), 1)
    return np.asarray(centred / np.maximum(np.linalg.norm(centred, axis=0), 1e-30))
