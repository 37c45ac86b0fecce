"""The outputs of every protocol, and the published table of predictions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import pandas as pd

from affectflow.evaluation.metrics import find_indices
from affectflow.targets.base import Target, strip_corpus_prefix


class SeedResult(NamedTuple):
    scores: pd.DataFrame
    predictions: pd.DataFrame
    """A row for each run and test item, as `evaluation` describes it."""


@dataclass(frozen=True, eq=False)
class Results[SettingsT]:
    """All runs and seeds of an experiment. Its tables and figures share one cached analysis."""

    settings: SettingsT
    labels: Target
    split: pd.DataFrame
    scores: pd.DataFrame
    predictions: pd.DataFrame
    tested: dict[str, Target] = field(default_factory=dict)
    """The targets of the corpora in `test_on`."""
    extractors: dict[str, str] = field(default_factory=dict)
    """By view."""


def build_published_predictions(
    table: pd.DataFrame, target: Target, test_targets: Mapping[str, Target]
) -> pd.DataFrame:
    """Return predictions.parquet: `table` with each item's label and its ids in its own corpus."""
    if "predicted" not in table:
        probabilities = table.filter(regex="^p_")
        classes = [name.removeprefix("p_") for name in probabilities]
        y_pred = pd.Categorical.from_codes(probabilities.to_numpy().argmax(1), classes)
        table = table.assign(predicted=y_pred)
    parts, rows = [_list_items(target)], find_indices(table["segment"], target.items["segment"])
    for name, test_target in test_targets.items():
        mask, offset = table["tested_on"].eq(name).to_numpy(), sum(map(len, parts))
        rows[mask] = offset + find_indices(table["segment"][mask], test_target.items["segment"])
        corpus_column = {} if target.corpora is None else {"corpus": name}
        parts.append(_list_items(test_target).assign(**corpus_column))
    # Categoricals keep millions of rows small.
    items = pd.concat(parts, ignore_index=True)
    items = items.astype(dict.fromkeys(items.select_dtypes(exclude="number"), "category"))
    items = items.iloc[rows].reset_index(drop=True).assign(predicted=table["predicted"])
    return items.join(table.drop(columns=["segment", "predicted"]))


def concat_tables(tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Concatenate `tables`, keeping the first one's categorical columns categorical."""
    dtypes = dict.fromkeys(tables[0].select_dtypes("category"), "category")
    return pd.concat([*filter(len, tables)] or tables, ignore_index=True).astype(dtypes)


def _list_items(target: Target) -> pd.DataFrame:
    items = strip_corpus_prefix(target.items.filter(["corpus", "segment", "speaker"]))
    return items.assign(given=target.format_labels())
