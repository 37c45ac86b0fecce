"""Permutation importance of views and feature groups."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from affectflow.core.formatting import format_list
from affectflow.evaluation.comparison import Comparison
from affectflow.experiments.train.perturbations import GROUP_SEPARATOR
from affectflow.experiments.train.runs import Run
from affectflow.report.formatting import format_heading, format_score
from affectflow.report.plots import Chart, Estimate, draw_estimates
from affectflow.report.sections.train.analysis import TrainAnalysis, format_comparison_cells
from affectflow.report.summary import CaptionedFigure, Table

MAX_LISTED_LOSSES, MAX_CHART_ROWS = 3, 5
Changes = dict[tuple[str, str], Comparison]
"""Keyed by view and feature group ("" for the whole view), with the largest loss first."""


class PermutationImportance:
    """The change in score when each view or feature group is permuted within the test folds."""

    def __init__(self, analysis: TrainAnalysis[Any]) -> None:
        self._analysis, main = analysis, analysis.main
        # Features are permuted within a fold, which has no effect if its labels are all equal.
        self._is_measurable = not analysis.find_variants("shuffled") or (
            analysis.varies_within_groups(analysis.predictions["fold"].to_numpy())
        )
        self.view_changes = self._compute_changes(main, by_group=False)
        self.group_changes = self._compute_changes(main)
        self._single_view_changes = {
            view: changes
            for view, run in analysis.find_variants("alone").items()
            if (changes := self._compute_changes(run))
        }
        """Beside a stronger view, no group of a weak view matters to the stored model."""

    def describe_losses(self) -> str:
        metric, sentences = self._analysis.metric, []
        if not self._is_measurable:
            return (
                "We cannot tell which features the model leans on, since items that were held out "
                f"together have nearly the same {self._analysis.target.noun}. Fewer `folds` may "
                "help."
            )
        if losses := _select_losses(self.view_changes) | _select_losses(self.group_changes):
            clauses = [
                f"by {format_score(-loss.difference.estimate, metric)}"
                f"{' points' * metric.is_percentage} for {f'{group} in' if group else 'the view'} "
                f"{view}"
                for (view, group), loss in losses.items()
            ]
            sentences.append(
                "To see what the model leans on, features were shuffled between items. The "
                f"{metric.name} fell clearly, {format_list(clauses)}."
            )
        for view, changes in self._single_view_changes.items():
            if groups := [group for _, group in _select_losses(changes)]:
                # The largest loss need not be significant.
                _, top_group = next(iter(changes))
                suffix = f", and perhaps even more on {top_group}" * (top_group not in groups)
                sentences.append(
                    f"A model of {view} alone clearly leans on {format_list(groups)}{suffix}."
                )
        return " ".join(sentences)

    def build_table(self) -> Table:
        models = {"stored": self.view_changes | self.group_changes}
        models |= {f"{view} alone": changes for view, changes in self._single_view_changes.items()}
        rows = [
            {"Model": model, "View": view, "Descriptors": group or "all"}
            | format_comparison_cells(change, "Change")
            for model, changes in models.items()
            for (view, group), change in changes.items()
        ]
        caption = (
            f"The change in {format_heading(self._analysis.metric)} when some features are "
            "shuffled among each fold's held-out items. A small change does not show that they are "
            "useless, since others may say the same. Intervals allow for how many views, or "
            "families, a model has."
        )
        return Table("leaning", caption, pd.DataFrame(rows), shows_all_rows=True)

    def draw_losses(self) -> Iterator[CaptionedFigure]:
        """Yield a chart of the views, and of the groups of each single-view model if possible."""
        metric, charts = self._analysis.metric, []
        panels = {"Which views does the model lean on?": self.view_changes} | (
            {f"What does {v} alone lean on?": c for v, c in self._single_view_changes.items()}
            or {"Which descriptors does the model lean on?": self.group_changes}
        )
        for title, changes in panels.items():
            rows = []
            for key, change in list(changes.items())[:MAX_CHART_ROWS]:
                label, difference = GROUP_SEPARATOR.join(filter(None, key)), change.difference
                text = str(format_score(difference.estimate, metric, "+"))
                rows.append(Estimate(label, difference, text, change.sign < 0))
            axis = f"Change in {format_heading(metric)} when shuffled"
            charts.append(Chart(title, axis, rows, (0, "no change"), metric.display_scale))
        if any(panels.values()):
            caption = "The largest losses when features are shuffled. Those in colour are clear."
            yield CaptionedFigure("leaning", caption, draw_estimates(*charts))

    def _compute_changes(self, base: Run, by_group: bool = True) -> Changes:
        """Compare with `base` the runs that permute one of its feature groups, or of its views."""
        runs = self._analysis.find_variants("shuffled", base) if self._is_measurable else {}
        runs = {name: run for name, run in runs.items() if (GROUP_SEPARATOR in name) == by_group}
        changes = {}
        for name, run in runs.items():
            view, _, group = name.partition(GROUP_SEPARATOR)
            change = self._analysis.compare_runs(run, base, len(runs))
            if not np.isnan(change.difference.estimate):
                changes[view, group] = change
        return dict(sorted(changes.items(), key=lambda item: item[1].difference.estimate))


def _select_losses(changes: Changes) -> Changes:
    """Return the largest significant losses."""
    return dict([item for item in changes.items() if item[1].sign < 0][:MAX_LISTED_LOSSES])
