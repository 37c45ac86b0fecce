"""Ranking of single views against each other and against all views combined."""

from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from affectflow.core.formatting import format_list
from affectflow.report.formatting import format_heading
from affectflow.report.sections.train.analysis import (
    LONG_VERDICTS,
    TOO_FEW_SPEAKERS,
    TrainAnalysis,
    describe_correction,
    format_comparison_cells,
)
from affectflow.report.summary import Table

ALL_VIEWS = "all together"
MAX_LISTED_VIEWS = 5


class ViewRanking:
    """The single-view runs of `auto`, best first. It is falsy if there is nothing to rank."""

    def __init__(self, analysis: TrainAnalysis[Any]) -> None:
        self._analysis, runs = analysis, analysis.find_variants("alone")
        scores = {view: analysis.estimate_score(run).estimate for view, run in runs.items()}
        self.runs = dict(sorted(runs.items(), key=lambda item: -np.nan_to_num(scores[item[0]])))
        # The best view is selected after the fact, so the correction counts every pair.
        pairs = list(combinations(({ALL_VIEWS: analysis.main} | self.runs).items(), 2))
        self._comparisons = {
            (view, other_view): analysis.compare_runs(run, other_run, len(pairs))
            for (view, run), (other_view, other_run) in pairs
        }
        self.beats_chance = any(
            analysis.table.beats_chance(run, analysis.metric, len(runs)) for run in runs.values()
        )
        """Whether any single view does."""

    def __bool__(self) -> bool:
        return bool(self.runs) and not np.isnan(self._analysis.score.estimate)

    def find_best_view(self) -> str | None:
        """Return the view that is significantly better than every other, if there is one."""
        if not self.beats_chance:
            return None
        best, *other_views = self.runs
        return best if all(self._comparisons[best, view].sign > 0 for view in other_views) else None

    def describe_ranking(self) -> str:
        if not self:
            return ""
        analysis, (best, *other_views) = self._analysis, self.runs
        scores = [f"{analysis.describe_score(run)} for {view}" for view, run in self.runs.items()]
        text = (
            f"With one set of features at a time, the {analysis.metric.name} was "
            f"{format_list(scores[:MAX_LISTED_VIEWS])}"
            f"{', and lower for the rest' * (len(scores) > MAX_LISTED_VIEWS)}."
        )
        fusion = self._comparisons[ALL_VIEWS, best]
        if not fusion.difference.has_bounds:
            return f"{text} {TOO_FEW_SPEAKERS}"
        if not self.beats_chance:
            return f"{text} None of these is clearly better than guessing."
        if worse := [view for view in other_views if self._comparisons[best, view].sign > 0]:
            text += f" The lead of {best} over {format_list(worse, MAX_LISTED_VIEWS)} is real."
        if similar := [view for view in other_views if view not in worse]:
            subject = "Its lead" if worse else f"The lead of {best}"
            text += f" {subject} over {format_list(similar, MAX_LISTED_VIEWS)} could be chance."
        return (
            f"{text} All together they reached {analysis.describe_score(analysis.main)}, which is "
            f"{LONG_VERDICTS[fusion.sign]} {best} alone."
        )

    def build_table(self) -> Table:
        rows = [
            {"Features": view, "Against": other} | format_comparison_cells(comparison, "Difference")
            for (view, other), comparison in self._comparisons.items()
        ]
        caption = (
            f"Differences in {format_heading(self._analysis.metric)} between sets of features, "
            f"with the recommended learner. {describe_correction(len(rows))}"
        )
        return Table("view_differences", caption, pd.DataFrame(rows), shows_all_rows=True)
