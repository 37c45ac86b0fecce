"""RECOLA's small files: ratings, speech turns and dyads."""

import re
from pathlib import Path

import numpy as np

from affectflow.errors import InputError
from affectflow.tables.arff import are_frame_times, find_frame_times, read_arff
from affectflow.tables.cells import is_missing_number, parse_number_columns
from affectflow.tables.reading import read_user_table

RATER = re.compile(r"F[MF]\d", re.IGNORECASE)
USERS = ("user", "user_id", "user id", "userid")
GROUPS = ("group_id", "group id", "groupid", "group")


def read_ratings(path: Path) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """Return sorted times, ratings `(n_times, n_raters)` and raters (one for a gold standard)."""
    if path.suffix.lower() == ".arff":
        table, raters = read_arff(path), ["gold standard"]
        times, ratings = find_frame_times(table, path), table.to_numpy()[:, 1:][:, -1:]
    else:
        table = read_user_table(path, {"time"})
        columns = [name for name in table.columns if name != "time"]
        raters = list(filter(RATER.fullmatch, columns)) or columns
        numbers = parse_number_columns(table, ["time", *raters], path)
        if (invalid := table.index[np.isnan(numbers[:, 0]) | np.isinf(numbers).any(axis=1)]).size:
            raise InputError(
                f"{path}, line {invalid[0]}: the time is missing, or a value is infinite."
            )
        numbers = numbers[np.argsort(numbers[:, 0], kind="stable")]
        times, ratings = numbers[:, 0], numbers[:, 1:]
    if np.isnan(ratings).all():
        raise InputError(f"{path} holds no ratings.")
    if not are_frame_times(times):
        raise InputError(f"{path}: the times should be seconds, 0.04 apart, not {times[:3]}.")
    return times, ratings, raters


def read_turns(path: Path) -> list[list[float]]:
    """Return the start and stop of each speech turn, sorted by start."""
    table = read_user_table(path, {"start", "stop", "end"}).rename(columns={"end": "stop"})
    if sorted(name for name in table.columns if name in ("start", "stop")) != ["start", "stop"]:
        raise InputError(f"{path} should have the columns start and stop: {list(table.columns)}.")
    turns = parse_number_columns(table, ["start", "stop"], path)
    return list(turns[np.argsort(turns[:, 0], kind="stable")].tolist())


def read_dyads(path: Path) -> dict[int, str]:
    """Return each participant's group, keyed by the number in the participant's id."""
    table = read_user_table(path, USERS + GROUPS, only=lambda name: name in USERS + GROUPS)
    users, groups = (next((n for n in aliases if n in table), None) for aliases in (USERS, GROUPS))
    if not users or not groups:
        raise InputError(f"{path} has no columns User and Group_id, only {list(table.columns)}.")
    return {
        int(number[1]): group
        for user, group in table[[users, groups]].to_numpy()
        if (number := re.fullmatch(r"[Pp]?(\d+)([.,]0+)?", user)) and not is_missing_number(group)
    }
