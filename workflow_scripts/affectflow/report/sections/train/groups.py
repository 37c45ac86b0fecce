"""For whom does the model work? Its scores by each column of the setting `groups`."""

from typing import Any

import numpy as np
import pandas as pd

from affectflow.core.formatting import format_list
from affectflow.datasets.selection import GROUP_PREFIX
from affectflow.evaluation.intervals import MIN_SPEAKERS
from affectflow.report.formatting import describe_score
from affectflow.report.sections.train.analysis import TrainAnalysis, format_score_cells
from affectflow.report.summary import Table

MISSING_GROUP = "(not given)"
MAX_LISTED_GROUPS = 4


def summarise_groups(analysis: TrainAnalysis[Any]) -> tuple[list[str], Table]:
    """Return a sentence for each group column, and the table of all groups."""
    sentences, rows, main, metric = [], [], analysis.main, analysis.metric
    for key, values in analysis.target.items.filter(regex=f"^{GROUP_PREFIX}").items():
        column, groups = key.removeprefix(GROUP_PREFIX), values.fillna(MISSING_GROUP).to_numpy()
        names = _sort_group_names(groups[analysis.rows])
        tables = {name: analysis.table.select_items(groups == name) for name in names}
        for name, table in tables.items():
            row = {"Column": column, "Group": name, "Items": table.count_items(main, metric).sum()}
            row["Speakers"] = table.count_speakers(main, metric)
            rows.append(row | format_score_cells(table, main, analysis.target.metrics))
        tables = {n: t for n, t in tables.items() if not np.isnan(t.compute_score(main, metric))}
        tables.pop(MISSING_GROUP, None)
        sentences.append(_describe_column(analysis, column, groups[analysis.rows], tables))
    caption = (
        "Held-out scores by group, with 95% intervals over the group's speakers where it has five "
        "or more. A group is scored on the items that it has, so groups that differ in their "
        "classes or ratings are not comparable."
    )
    return sentences, Table("groups", caption, pd.DataFrame(rows))


def _sort_group_names(groups: np.ndarray) -> list[str]:
    """Return numbers in numerical order, then words, then `MISSING_GROUP`."""
    names = pd.Series(sorted({*groups}, key=lambda name: (name == MISSING_GROUP, name.casefold())))
    return list(names[pd.to_numeric(names, errors="coerce").sort_values(kind="stable").index])


def _describe_column(
    analysis: TrainAnalysis[Any], column: str, groups: np.ndarray, tables: dict[str, Any]
) -> str:
    """`groups` is by `analysis.rows`, and `tables` has the `RunTable` of each scored group."""
    if len(tables) < 2:
        return f"Fewer than two groups in '{column}' have a score, so there are none to compare."
    metric, target = analysis.metric, analysis.target
    scores = {name: table.estimate_score(analysis.main, metric) for name, table in tables.items()}
    texts = {name: describe_score(score.estimate, metric) for name, score in scores.items()}
    summary = f"was {format_list([f'{text} for {name}' for name, text in texts.items()])}"
    if len(scores) > MAX_LISTED_GROUPS:
        order = sorted(scores, key=lambda name: scores[name].estimate)
        summary = f"ran from {texts[order[0]]} to {texts[order[-1]]}"
    text = f"By {column}, the {metric.name} {summary}."
    class_masks = {(*target.votes[analysis.rows[groups == name]].any(axis=0),) for name in tables}
    if len(class_masks) > 1 or not analysis.varies_within_groups(groups):
        return f"{text} These are hard to compare, since the groups' {target.noun} differ."
    if any(score.has_bounds for score in scores.values()):
        return f"{text} Groups differ by chance too, so see their intervals in the table `groups`."
    return (
        f"{text} Groups differ by chance too, and none has the {MIN_SPEAKERS} speakers that an "
        "interval takes."
    )
