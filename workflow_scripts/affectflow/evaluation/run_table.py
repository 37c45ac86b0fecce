"""An experiment's held-out predictions, indexed by run, and their scores and comparisons."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd

from affectflow.evaluation.chance import ChanceTest
from affectflow.evaluation.comparison import Comparison, compute_seed_sign
from affectflow.evaluation.formulas import compute_confusion_matrix, sum_by_group
from affectflow.evaluation.intervals import BootstrapDesign, Interval, compute_speaker_interval
from affectflow.evaluation.metrics import (
    AssociationMetric,
    GroundTruth,
    LossMetric,
    Metric,
    find_indices,
    get_predicted_classes,
)


class RunTable[Run: tuple[Any, ...], TargetT: GroundTruth]:
    """The predictions of several runs for the items of one target.

    `run_type` is a NamedTuple whose fields are the columns that identify a run. A missing column or
    value takes the field's default. An unknown run has no predictions, so its scores are NaN.
    `get_chance_variants` maps a run to the runs of which any may beat chance on its behalf.
    `comparison_count` is always the number of intervals in a Bonferroni correction.
    """

    def __init__(
        self,
        target: TargetT,
        predictions: pd.DataFrame,
        run_type: type[Run],
        get_chance_variants: Callable[[Run], Iterable[Run]] = lambda run: [run],
    ) -> None:
        self.target, self._predictions = target, predictions
        self._get_chance_variants = get_chance_variants
        self._rows = find_indices(predictions["segment"], target.items["segment"])
        self._positions: dict[Run, np.ndarray] = _group_by_run(predictions, run_type)
        self.runs = list(self._positions)
        """In the order of their first predictions."""
        self.seed_count: int = predictions["seed"].nunique() if "seed" in predictions else 1
        is_predicted = np.bincount(self._rows, minlength=len(target.items)) > 0
        self.test_rows = np.flatnonzero(is_predicted & target.labelled_mask)
        """The labelled rows of the target that any run predicts."""
        self.speakers = np.unique(target.speakers[self.test_rows])
        """The speakers of `test_rows`, sorted. They are the first axis of all totals."""
        self._speaker_indices = np.searchsorted(self.speakers, target.speakers)
        self._cache: dict[tuple[Any, ...], Any] = {}
        self._unrestricted = self

    def __contains__(self, run: object) -> bool:
        return run in self._positions

    def select_items(self, item_mask: np.ndarray) -> Self:
        """Return the table restricted to a mask of the target's rows. `speakers` is unchanged."""
        table = copy(self)
        table.test_rows, table._cache = self.test_rows[item_mask[self.test_rows]], {}
        table._positions = {
            run: positions[item_mask[self._rows[positions]]]
            for run, positions in self._positions.items()
        }
        return table

    def get_predictions(
        self, run: Run, labelled_only: bool = True
    ) -> tuple[np.ndarray, pd.DataFrame]:
        """Return the target's row for each of the run's predictions, and those predictions."""
        positions = self._positions.get(run, np.zeros(0, int))
        if labelled_only:
            positions = positions[self.target.labelled_mask[self._rows[positions]]]
        return self._rows[positions], self._predictions.iloc[positions]

    def get_totals(self, run: Run, metric: Metric) -> np.ndarray:
        """Return the metric's terms summed by speaker and averaged over seeds."""
        if (key := ("totals", run, metric)) not in self._cache:
            rows, predictions = self.get_predictions(run)
            terms = metric.compute_terms(self.target, rows, predictions)
            speaker_indices = self._speaker_indices[rows]
            totals = metric.sum_terms(terms, predictions, speaker_indices, len(self.speakers))
            self._cache[key] = totals / self.seed_count
        return np.asarray(self._cache[key])

    def get_design(self, run: Run) -> BootstrapDesign:
        """Return the design over `speakers`. One that the run does not predict has group -1."""
        if (key := ("design", run)) not in self._cache:
            rows, predictions = self.get_predictions(run)
            present, first = np.unique(self._speaker_indices[rows], return_index=True)
            folds = predictions["fold"].to_numpy()[first] if "fold" in predictions else 0
            design = BootstrapDesign.from_items(self.target.items.iloc[rows[first]], folds)
            groups, corpora = np.full(len(self.speakers), -1), None
            groups[present] = design.groups
            if design.corpora is not None and len(present):
                corpora = np.full(len(groups), design.corpora[0], object)
                corpora[present] = design.corpora
            self._cache[key] = design._replace(groups=groups, corpora=corpora)
        return BootstrapDesign(*self._cache[key])

    def count_speakers(self, run: Run, metric: Metric) -> int:
        """Return the number of speakers who have an item that `metric` scores."""
        return int(metric.get_scored_mask(self.get_totals(run, metric)).sum())

    def count_items(self, run: Run, metric: Metric) -> np.ndarray:
        """Return each speaker's number of scored items in one seed."""
        return np.rint(self.get_totals(run, metric)[:, 0]).astype(int)

    def compute_score(self, run: Run, metric: Metric) -> float:
        """Return the score over all speakers, without an interval."""
        return float(metric.compute_score(self.get_totals(run, metric).sum(axis=0)))

    def score_by_speaker(self, run: Run, metric: Metric) -> np.ndarray:
        """Return the score of each of `speakers`, or NaN for one without a scored item."""
        return metric.compute_score(self.get_totals(run, metric))

    def score_by_group(self, run: Run, metric: Metric, groups: str | np.ndarray) -> pd.Series:
        """Return scores by a column of the predictions, or by an array over the target's rows."""
        rows, predictions = self.get_predictions(run)
        keys = predictions[groups].to_numpy() if isinstance(groups, str) else groups[rows]
        names, group_indices = np.unique(keys, return_inverse=True)
        terms = metric.compute_terms(self.target, rows, predictions)
        totals = metric.sum_terms(terms, predictions, group_indices, len(names))
        return pd.Series(metric.compute_score(totals), names)

    def compute_confusion(self, run: Run) -> np.ndarray:
        """Return the confusion matrix over the target's classes, summed over seeds."""
        rows, predictions = self.get_predictions(run)
        y_pred = get_predicted_classes(self.target, predictions)
        return compute_confusion_matrix(self.target.y[rows], y_pred, len(self.target.classes))

    def estimate_score(self, run: Run, metric: Metric, comparison_count: int = 1) -> Interval:
        """Return the score with its 95% interval over speakers."""
        if (key := ("interval", run, metric, comparison_count)) not in self._cache:
            totals, design = self._align(run, metric, [self.get_totals(run, metric)])
            interval = _estimate_sum(metric, totals, [1], design, comparison_count)
            self._cache[key] = metric.adjust_interval(interval, design)
        return Interval(*self._cache[key])

    def estimate_contrast(self, weights: Mapping[Run, int], metric: Metric) -> Interval:
        """Return a weighted sum of runs' scores, paired on the speakers that all of them score."""
        run_totals = [self.get_totals(run, metric) for run in weights]
        totals, design = self._align(next(iter(weights)), metric, run_totals)
        return _estimate_sum(metric, totals, list(weights.values()), design)

    def compute_chance_level(self, run: Run, metric: Metric) -> float:
        """Return the score to expect without features, stratified by corpus."""
        if isinstance(metric, LossMetric):
            return float(metric.compute_score(self._get_chance_totals(run, metric).sum(axis=0)))
        return self._build_chance_test(run, metric).compute_level()

    def compare_with_chance(self, run: Run, metric: LossMetric) -> Comparison:
        """Compare the run's loss with that of the best constant prediction for each corpus."""
        return self._compare(run, metric, self._get_chance_totals(run, metric))

    def beats_chance(self, run: Run, metric: Metric, comparison_count: int = 1) -> bool:
        """Return whether the run, or one of its chance variants, is significantly above chance."""

        def is_above_chance(variant: Run) -> bool:
            if isinstance(metric, LossMetric):
                return self.compare_with_chance(variant, metric).difference.sign < 0
            score = self.estimate_score(variant, metric, comparison_count)
            return self._build_chance_test(variant, metric).is_passed(score, comparison_count)

        if (key := ("beats chance", run, metric, comparison_count)) not in self._cache:
            variants = filter(self.__contains__, self._get_chance_variants(run))
            self._cache[key] = any(map(is_above_chance, variants))
        return bool(self._cache[key])

    def compare_runs(
        self,
        run: Run,
        baseline: Run,
        metric: Metric,
        *,
        comparison_count: int = 1,
        controls: Sequence[Comparison | Interval] = (),
        seed_differences: np.ndarray | None = None,
        chance_metric: Metric | None = None,
    ) -> Comparison:
        """Compare two runs, paired by speaker. `Comparison.sign` is the verdict.

        Each of `controls`, a comparison or an interval of a difference in `metric`, must agree with
        a verdict, and so must a t-test of `seed_differences`. If `chance_metric` is set, it alone
        tests the better run against chance, on all items regardless of `select_items`.
        """
        comparison = self._compare(run, metric, self.get_totals(baseline, metric), comparison_count)
        difference, is_confirmed = comparison.difference, True
        if isinstance(metric, AssociationMetric) and not chance_metric:
            test, other_test = (self._build_chance_test(key, metric) for key in (run, baseline))
            is_confirmed = test.confirms_difference(other_test, difference.sign, comparison_count)
        better_run = run if metric.direction * difference.estimate > 0 else baseline
        chance_table = self._unrestricted if chance_metric else self
        return replace(
            comparison,
            beats_chance=chance_table.beats_chance(better_run, chance_metric or metric),
            holds_within_corpora=is_confirmed,
            seed_differences=seed_differences,
            control_signs=tuple(
                control.sign * (metric.direction if isinstance(control, Interval) else 1)
                for control in controls
            ),
        )

    def compute_seed_verdict(
        self, run: Run, baseline: Run, metric: Metric, seed_differences: np.ndarray
    ) -> int:
        """Return the verdict on a quantity that has a value by seed and none by speaker.

        Positive `seed_differences` favour `run`. The favoured run must beat chance in `metric`.
        """
        sign = compute_seed_sign(seed_differences)
        return sign * self.beats_chance(run if sign > 0 else baseline, metric)

    def _compare(
        self, run: Run, metric: Metric, baseline_totals: np.ndarray, comparison_count: int = 1
    ) -> Comparison:
        totals, design = self._align(run, metric, [self.get_totals(run, metric), baseline_totals])
        score, baseline_score = map(float, metric.compute_score(totals.sum(axis=0)))
        difference = _estimate_sum(metric, totals, [1, -1], design, comparison_count)
        span = metric.value_range[1] - metric.value_range[0]
        difference = difference.clip(-1 if metric.is_relative else -span, span)
        return Comparison(metric, score, baseline_score, difference, len(totals))

    def _align(
        self, run: Run, metric: Metric, run_totals: list[np.ndarray]
    ) -> tuple[np.ndarray, BootstrapDesign]:
        """Return shape `(n_speakers, n_runs, n_terms)` and the design, for the shared speakers."""
        totals = np.stack(run_totals, axis=1)
        speaker_mask = metric.get_scored_mask(totals).all(axis=1)
        return totals[speaker_mask], self.get_design(run).select_speakers(speaker_mask)

    def _build_chance_test(self, run: Run, metric: Metric) -> ChanceTest:
        assert isinstance(metric, AssociationMetric), f"{metric.key} has no chance level"
        stacked, design = self._align(run, metric, [self.get_totals(run, metric)])
        totals = stacked[:, 0]
        sizes, level = metric.get_sizes(totals), metric.get_chance_level(totals)
        statistic, permute = metric.compute_score, metric.get_chance_totals
        return ChanceTest(totals, design, statistic, permute, sizes, level)

    def _get_chance_totals(self, run: Run, metric: LossMetric) -> np.ndarray:
        rows = np.unique(self.get_predictions(run)[0])
        losses = metric.compute_chance_losses(self.target, rows) if len(rows) else np.zeros(0)
        terms = np.column_stack([np.ones(len(rows)), losses])
        return sum_by_group(terms, self._speaker_indices[rows], len(self.speakers))


def _estimate_sum(
    metric: Metric,
    totals: np.ndarray,
    weights: list[int],
    design: BootstrapDesign,
    comparison_count: int = 1,
) -> Interval:
    """Return the interval of the weighted sum of the scores of the runs on axis 1 of `totals`."""

    def compute_sum(resampled_totals: np.ndarray) -> np.ndarray:
        scores = metric.compute_score(resampled_totals)
        is_ratio = metric.is_relative and len(weights) > 1
        return np.asarray(scores @ weights / (np.maximum(scores[:, 1], 1e-300) if is_ratio else 1))

    design = design._replace(comparisons=comparison_count)
    return compute_speaker_interval(totals, compute_sum, metric.get_sizes(totals[:, 0]), design)


def _group_by_run[Run](predictions: pd.DataFrame, run_type: Any) -> dict[Run, np.ndarray]:
    """Return the positions of each run's predictions, in the order of first appearance."""
    keys, defaults = {}, run_type._field_defaults
    for field in (field for field in run_type._fields if field in predictions):
        column = predictions[field]
        keys[field] = column.astype(object).fillna(defaults[field]) if column.hasnans else column
    codes = np.zeros(len(predictions), int)
    for column in keys.values():
        column_codes, values = pd.factorize(column)
        codes = pd.factorize(codes * len(values) + column_codes)[0]
    groups = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes)))[:-1]
    first_positions = [positions[0] for positions in groups]
    key_values = {field: column.iloc[first_positions].tolist() for field, column in keys.items()}
    return {
        run_type(**{field: values[index] for field, values in key_values.items()}): positions
        for index, positions in enumerate(groups)
    }
