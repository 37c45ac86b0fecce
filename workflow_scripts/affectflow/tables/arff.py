"""ARFF files with a row for each frame, as openSMILE and AVEC write them."""

from pathlib import Path

import numpy as np
import pandas as pd

from affectflow.errors import InputError, UnusableError
from affectflow.tables.cells import find_text_columns, parse_number_columns
from affectflow.tables.reading import read_user_table

# RECOLA steps by 0.04 s. Frame numbers and milliseconds step by 1 or more.
MAX_STEP_SECONDS = 0.5


def read_arff(path: Path | str) -> pd.DataFrame:
    """Return the numeric attributes, without the `class` that openSMILE adds."""
    try:
        table = read_user_table(Path(path), numbers=True, only=bool)
        names = table.columns.difference(["class", *find_text_columns(table)], sort=False).tolist()
        return pd.DataFrame(parse_number_columns(table, names, Path(path)), columns=names)
    except InputError as error:
        raise UnusableError(f"not a readable ARFF file: {error}") from error


def find_frame_times(table: pd.DataFrame, path: Path | str) -> np.ndarray:
    """Return the first column that passes `are_frame_times`. Its name varies by package."""
    for _, column in table.items():
        if are_frame_times(column.to_numpy(float)):
            return np.asarray(column, dtype=float)
    raise UnusableError(f"{path} has no column of rising seconds among {list(table.columns[:4])}")


def are_frame_times(times: np.ndarray) -> bool:
    steps = np.diff(times)
    return bool(len(steps) and (steps >= 0).all() and 0 < np.median(steps) <= MAX_STEP_SECONDS)
