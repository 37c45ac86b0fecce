"""The runs of `protocol: train`, and the lookups and table cells that its sections share."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, cast

import numpy as np
import pandas as pd

from affectflow.core.votes import normalise_rows
from affectflow.evaluation.comparison import Comparison
from affectflow.evaluation.intervals import MIN_SPEAKERS, Interval
from affectflow.evaluation.metrics import CCC, CRPS, MACRO_F1, RMSE, UAR, Metric
from affectflow.evaluation.run_table import RunTable
from affectflow.experiments.results import Results
from affectflow.experiments.train.runs import Run
from affectflow.experiments.train.settings import TrainExperiment
from affectflow.report import formatting
from affectflow.report.summary import CaptionedFigure, Table
from affectflow.targets.base import Target

SHORT_VERDICTS = {1: "higher", 0: "unclear", -1: "lower"}
LONG_VERDICTS = {
    1: "clearly better than",
    0: "not clearly different from",
    -1: "clearly worse than",
}
TOO_FEW_SPEAKERS = (
    f"It takes {MIN_SPEAKERS} held-out speakers to tell a real difference from chance."
)


class TrainAnalysis[TargetT: Target](ABC):
    """An experiment's runs. A subclass answers the questions that only its target has."""

    def __init__(self, results: Results[TrainExperiment]) -> None:
        self.results, self.settings = results, results.settings
        self.target = cast(TargetT, results.labels.drop_unobserved_classes())
        self.metric = self.target.primary_metric
        # A name such as `audio` does not say what was compared, so its extractor is added.
        view_titles = {
            view: f"{view} ({extractor})"
            for view, extractor in results.extractors.items()
            if extractor not in ("table", view.casefold())
        }
        predictions = results.predictions.replace({"alone": view_titles})
        tested_on = predictions.get("tested_on", pd.Series("", predictions.index))
        self.table = RunTable(self.target, predictions[~tested_on.isin([*results.tested])], Run)
        """The runs on the items of `target`."""
        self._test_tables: dict[str, RunTable[Run, Any]] = {
            name: RunTable(target, predictions[tested_on == name], Run)
            for name, target in results.tested.items()
        }
        self.main = self.table.runs[0]
        """The cross-validation of the stored model. `rows` and `predictions` belong to it."""
        self.rows, self.predictions = self.table.get_predictions(self.main)
        self.unit: str = self.predictions["held_out"].iloc[0]
        self.score = self.estimate_score(self.main)
        self.chance_level = self.table.compute_chance_level(self.main, self.metric)
        self.has_multiple_corpora = self.table.get_design(self.main).has_multiple_corpora

    @abstractmethod
    def describe_main_score(self) -> str:
        """Return a clause that can follow "on new speakers, "."""

    @abstractmethod
    def list_caveats(self) -> list[str]:
        """Return the sentences that qualify the headline."""

    @abstractmethod
    def describe_first_estimate(self) -> str:
        """Return the sentences on the model that labels an unlabelled corpus."""

    def describe_test_scale(self, test: TargetT) -> str:
        """Return a caveat on how the labels of a `test_on` corpus differ from the training's."""
        return ""

    @abstractmethod
    def list_findings(self) -> tuple[list[str], list[str]]:
        """Return the answers that precede those on the baselines, and those that come last."""

    @abstractmethod
    def build_tables(self) -> list[Table]: ...

    @abstractmethod
    def draw_figures(self) -> Iterator[CaptionedFigure]: ...

    @abstractmethod
    def describe_methods(self, robustness: str, cross_validation: str) -> str:
        """Return the paragraph on the learners, around the two phrases that all targets share."""

    @abstractmethod
    def format_agreement(self, first: pd.DataFrame, second: pd.DataFrame) -> dict[str, str | None]:
        """Return a cell on the agreement of two runs' predictions for the same items."""

    def get_table(self, run: Run) -> RunTable[Run, TargetT]:
        """Return the table that holds `run`. Each `test_on` corpus has a separate one."""
        return self._test_tables.get(run.tested_on, self.table)

    def get_metric(self, run: Run) -> Metric:
        return self.target.get_transfer_metric(self.get_table(run).target)

    def find_variants(self, field: str, base: Run | None = None) -> dict[str, Run]:
        """Return the runs that differ from `base` (by default `main`) only in `field`, by value."""
        base = base or self.main
        values = [getattr(run, field) for run in self.table.runs]
        variants = {value: base._replace(**{field: value}) for value in values}
        return {value: run for value, run in variants.items() if run != base and run in self.table}

    def estimate_score(self, run: Run) -> Interval:
        return self.get_table(run).estimate_score(run, self.get_metric(run))

    def describe_score(self, run: Run) -> str:
        return formatting.describe_score(self.estimate_score(run).estimate, self.get_metric(run))

    def compare_runs(self, run: Run, baseline: Run, count: int = 1) -> Comparison:
        """Compare two runs, with a Bonferroni correction for `count` comparisons."""
        table, metric = self.get_table(run), self.get_metric(run)
        return table.compare_runs(run, baseline, metric, comparison_count=count)

    def varies_within_groups(self, group_ids: np.ndarray) -> bool:
        """Return whether half of the label variance of `rows` lies within the groups."""
        soft_labels = pd.DataFrame(normalise_rows(self.target.votes[self.rows]))
        residuals = soft_labels - soft_labels.groupby(group_ids).transform("mean")
        return bool(residuals.var(ddof=0).sum() >= soft_labels.var(ddof=0).sum() / 2)


def format_score_cells(
    table: RunTable[Run, Any], run: Run, metrics: Sequence[Metric]
) -> dict[str, str | None]:
    """Return a cell for each of `metrics`. Errors in a scale's units get 3 significant digits."""
    cells = {}
    for metric in metrics:
        heading, score = formatting.format_heading(metric), table.compute_score(run, metric)
        cells[heading] = formatting.format_score(score, metric)
        if metric in (UAR, MACRO_F1, CCC):
            cells[heading] = formatting.format_interval(table.estimate_score(run, metric), metric)
        elif metric in (RMSE, CRPS) and not np.isnan(score):
            cells[heading] = f"{score:.3g}"
    return cells


def format_comparison_cells(comparison: Comparison, heading: str) -> dict[str, str | None]:
    """Return the cells `heading`, `Interval` and `Verdict`."""
    difference, metric = comparison.difference, comparison.metric
    cells = formatting.format_difference_cells(difference, metric, heading, "Interval")
    return cells | {"Verdict": SHORT_VERDICTS[comparison.sign]}


def describe_correction(comparison_count: int) -> str:
    """Return a caption's sentence on the Bonferroni correction."""
    if comparison_count == 1:
        return "The 95% interval pairs the runs by speaker."
    subject = "both" if comparison_count == 2 else f"all {comparison_count}"
    return (
        f"Intervals pair the runs by speaker, and are widened so that {subject} hold "
        "together 95% of the time."
    )
