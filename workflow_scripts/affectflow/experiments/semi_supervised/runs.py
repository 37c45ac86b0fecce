"""The key and the output of a run, and the concatenation of the seeds' tables."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from affectflow.experiments.results import concat_tables
from affectflow.experiments.semi_supervised.settings import FEW_LABEL_METHODS

SELECTION_COLUMNS = ["selected", "selected_uar", "changed", "diversity", "diversity_eq6"]
"""The columns of scores.parquet that describe a round's pseudo-labelled items."""


class SslRun(NamedTuple):
    """The key of a row of scores.parquet, apart from `seed` and `labels_per_class`."""

    method: str
    enhanced: bool
    views: str
    model: str
    iteration: int

    @classmethod
    def from_method(cls, method: str, views: Sequence[str], model: str) -> SslRun:
        """Return the key of a method without rounds."""
        return cls(method, False, "+".join(views), model, 0)


class RunOutput(NamedTuple):
    run: SslRun
    y_pred: np.ndarray
    """A class index or a rating for each test item."""
    selection_statistics: Mapping[str, float] = {}
    """For a loop, the values of `SELECTION_COLUMNS`."""


def get_shared_methods(seed: int) -> list[str]:
    """Return the methods that `seed` fits for all seeds, because they use no sample of labels."""
    return ["all_labels"] if seed == 0 else []


def join_seeds(tables: Sequence[pd.DataFrame], seed_count: int) -> pd.DataFrame:
    """Concatenate scores or predictions, copying the shared methods' rows to every seed."""
    table = concat_tables(tables)
    seed_rows = table.groupby("seed").indices
    parts = [first := table.iloc[seed_rows[0]]]
    shared = first[first["method"].isin(get_shared_methods(0))]
    for seed in range(1, seed_count):
        copied = shared.assign(seed=first["seed"].dtype.type(seed))
        part = pd.concat([copied, table.iloc[seed_rows.get(seed, [])]])
        order = np.lexsort([~part["method"].isin(FEW_LABEL_METHODS), part["labels_per_class"]])
        parts.append(part.iloc[order])
    return pd.concat(parts, ignore_index=True)
