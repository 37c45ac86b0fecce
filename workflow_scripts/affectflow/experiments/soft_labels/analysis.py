"""The comparisons and significance tests of a finished soft-label experiment."""

from functools import cached_property

import numpy as np
import pandas as pd

from affectflow.config.experiments import UNBORROWED
from affectflow.core.votes import compute_plurality_labels
from affectflow.evaluation.agreement import compute_rater_confusion
from affectflow.evaluation.comparison import Comparison
from affectflow.evaluation.intervals import Interval, compute_paired_p_value
from affectflow.evaluation.metrics import CRPS, KL, LossMetric, Metric, get_probabilities
from affectflow.evaluation.run_table import RunTable
from affectflow.experiments.results import Results
from affectflow.experiments.soft_labels.runs import (
    SUBSETS,
    TEMPERED,
    SoftLabelRun,
    build_class_metrics,
    get_scored_class_mask,
    get_subset_masks,
)
from affectflow.experiments.soft_labels.settings import MEAN_ONLY_CONTROL, SoftLabelsExperiment
from affectflow.targets.base import Target

AUTO = SoftLabelRun("auto")
LOSSES: dict[str, LossMetric] = {"votes": KL, "ratings": CRPS}


class SoftLabelAnalysis:
    """All seeds of an experiment as a `RunTable`, with the protocol's metrics and controls."""

    def __init__(self, results: Results[SoftLabelsExperiment]) -> None:
        self.settings, self.target, self._split = results.settings, results.labels, results.split
        self.table = RunTable(self.target, results.predictions, SoftLabelRun, _get_chance_variants)
        self.test_target = self.target.select_rows(self.table.test_rows)
        self.fold_count: int = results.predictions["fold"].nunique()
        self.loss = LOSSES[self.target.target_type]
        self.accuracy, self.uar, self.balanced_uar = build_class_metrics(self.target, self.settings)
        self.scored_class_mask = get_scored_class_mask(self.target, self.settings)
        methods = "prior", *self.settings.elm_methods, MEAN_ONLY_CONTROL, UNBORROWED, "auto"
        self.runs = [run for run in map(SoftLabelRun, methods) if run in self.table]
        """The default run of each method that made a prediction, with `auto` last."""
        featured_runs = [run for run in self.runs if run.method in ("elm_soft", "auto")]
        self.featured_runs = featured_runs or self.runs[-1:]
        """The runs that the report describes. They are chosen regardless of their scores."""
        self.main_run = self.featured_runs[-1]

    @cached_property
    def subsets(self) -> dict[str, RunTable[SoftLabelRun, Target]]:
        """`table` restricted to the test items of each of `SUBSETS`."""
        tables = map(self.table.select_items, get_subset_masks(self.target).T)
        return dict(zip(SUBSETS, tables, strict=True)) | {"all": self.table}

    @cached_property
    def has_partner_leakage(self) -> bool:
        """Whether any speaker was tested by a model that had trained on their partner."""
        speakers = self._split[self._split["role"].isin(["train", "test"])].set_index("speaker")
        dyads = self.target.items.groupby("speaker")["dyad"].first()
        return bool((speakers["fold"].groupby(dyads).nunique(dropna=False) > 1).any())

    def compare_borrowing(self) -> Comparison | None:
        """Compare the loss of `auto` with and without lenders. Return None if there are none."""
        control = SoftLabelRun(UNBORROWED)
        return self.table.compare_runs(AUTO, control, self.loss) if control in self.table else None

    def compare_with_noise_control(
        self, run: SoftLabelRun, baseline: SoftLabelRun, metric: Metric, subset: str
    ) -> tuple[Comparison, Interval]:
        """Return a comparison on `subset`, and its difference minus that of the noise controls.

        A verdict requires both to have one sign, and the better run's loss to beat chance.
        """
        table = self.subsets[subset]
        weights = {run: 1, baseline: -1, run.noise_control: -1, baseline.noise_control: 1}
        excess = table.estimate_contrast(weights, metric)
        comparison = table.compare_runs(
            run, baseline, metric, controls=[excess], chance_metric=self.loss
        )
        return comparison, excess

    def run_paired_test(
        self, baseline: SoftLabelRun, metric: Metric, subset: str
    ) -> tuple[float, float, float]:
        """Test `elm_soft` minus `baseline` over speakers, as for Kim and Kim's Table 1.

        Return the mean difference, its excess over that of the noise controls, and the larger of
        their p-values, which is 1 if their signs differ. Partners in one fold count once.
        """
        soft = baseline._replace(method="elm_soft")
        runs = soft, baseline, soft.noise_control, baseline.noise_control
        scores = [pd.Series(self.subsets[subset].score_by_speaker(run, metric)) for run in runs]
        difference = scores[0] - scores[1]
        excess = difference - (scores[2] - scores[3])
        groups = self.table.get_design(self.main_run).groups
        group_means = (series.groupby(groups).mean().dropna() for series in (difference, excess))
        p_value = np.max([compute_paired_p_value(means.to_numpy()) for means in group_means])
        has_opposite_signs = difference.mean() * excess.mean() < 0
        return difference.mean(), excess.mean(), 1 if has_opposite_signs else p_value

    def get_probabilities(self, run: SoftLabelRun) -> tuple[np.ndarray, np.ndarray]:
        """Return the target's row and the class probabilities of each prediction, of all seeds."""
        rows, predictions = self.table.get_predictions(run)
        return rows, get_probabilities(self.target, predictions)

    def compute_model_confusion(self, run: SoftLabelRun, use_top_class: bool) -> np.ndarray:
        """Return `compute_rater_confusion` with the run in the place of the held-out rater."""
        rows, probabilities = self.get_probabilities(run)
        _, y_true = compute_rater_confusion(self.target.votes)
        y_pred = compute_plurality_labels(probabilities) if use_top_class else probabilities
        return np.asarray(y_true[rows].T @ y_pred)

    def compute_rater_spreads(self, run: SoftLabelRun) -> pd.DataFrame:
        """Return the `fold` and the `predicted` and `observed` SD of items with several ratings."""
        rows, predictions = self.table.get_predictions(run)
        items = predictions.groupby(rows).agg(predicted=("rater_sd", "mean"), fold=("fold", "min"))
        observed = pd.DataFrame(self.target.ratings[items.index], items.index).std(axis=1)
        return items.assign(observed=observed).dropna()

    def compute_spread_correlation(self, run: SoftLabelRun) -> float:
        """Correlate `compute_rater_spreads` within folds, since even a constant varies by fold."""
        spreads = self.compute_rater_spreads(run)
        centred = (spreads - spreads.groupby("fold").transform("mean"))[["predicted", "observed"]]
        return float(centred.corr().iloc[0, 1]) if (centred.std() > 1e-9).all() else np.nan


def _get_chance_variants(run: SoftLabelRun) -> set[SoftLabelRun]:
    """Overconfidence can hide what a run learned, so its calibrated variant counts for it."""
    return {run, SoftLabelRun(run.method, variant=TEMPERED)}
