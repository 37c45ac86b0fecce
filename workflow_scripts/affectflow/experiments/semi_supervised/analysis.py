"""The runs of a finished experiment at one label budget, and which ones to compare."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from affectflow.config.experiments import UNBORROWED
from affectflow.evaluation.comparison import Comparison
from affectflow.evaluation.run_table import RunTable
from affectflow.experiments.results import Results
from affectflow.experiments.semi_supervised.runs import SslRun
from affectflow.experiments.semi_supervised.settings import (
    LINEAR_METHODS,
    LONGER_TRAINING_CONTROL,
    METHODS,
    SslExperiment,
)
from affectflow.learn.cotraining.settings import LOOP_METHODS

MAX_FEATURED_RUNS = 6
"""With more runs, figures and wide tables show only the linear methods and one loop method."""


class Ablation(NamedTuple):
    """A run against the same model without the unlabelled data."""

    run: SslRun
    baseline: SslRun
    comparison: Comparison


class Analysis:
    """Indexes the runs of `results` at `label_count`, by default the largest budget.

    `table` scores the predictions by speaker. The values by seed come from scores.parquet, which
    alone has a loop's intermediate rounds.
    """

    def __init__(self, results: Results[SslExperiment], label_count: int | None = None) -> None:
        self.settings, self.split = results.settings, results.split
        self.label_count = label_count or self.settings.label_counts[-1]
        self.hides_labels = self.settings.method_names != ["all_labels"]
        self.target = results.labels.drop_unobserved_classes()
        self.metric = self.target.primary_metric.average_seeds()
        scores, predictions = (
            table[table["labels_per_class"] == self.label_count]
            for table in (results.scores, results.predictions)
        )
        # A loop beats chance if it does so before its first round or after its last.
        self.table = RunTable(
            self.target, predictions, SslRun, lambda run: {run, run._replace(iteration=0)}
        )
        self.test = self.target.select_rows(self.table.test_rows)
        """The labelled test items."""
        self.all_views: str = max(scores["views"].unique(), key=len)
        self.view_sets = [*sorted(set(scores["views"]) - {self.all_views}), self.all_views]
        self._scores = scores.sort_values("seed", kind="stable")
        self._score_rows = self._scores.groupby(list(SslRun._fields), observed=True).indices
        rounds, runs = self.settings.rounds, self.table.runs
        final_runs = [r for r in runs if r.method not in LOOP_METHODS or r.iteration == rounds]
        self._final_runs = sorted(final_runs, key=self._get_sort_key)

    def find_runs(self, **fields: object) -> list[SslRun]:
        """Return the runs with those `fields` in display order, each loop at its last round."""
        return [run for run in self._final_runs if fields.items() <= run._asdict().items()]

    def find_run(self, method: str, views: str) -> SslRun | None:
        return next(iter(self.find_runs(method=method, views=views)), None)

    def find_primary_runs(self, **fields: object) -> list[SslRun]:
        """Return `find_runs` without the plain variant of a loop that also ran enhanced."""
        runs = self.find_runs(**fields)
        return [run for run in runs if run.enhanced or run._replace(enhanced=True) not in runs]

    def find_featured_runs(self) -> list[SslRun]:
        """Return a few runs on all views, selected by method and never by score."""
        runs = self.find_primary_runs(views=self.all_views)
        loop_methods = [run.method for run in runs if run.method in LOOP_METHODS]
        methods = {*LINEAR_METHODS, *loop_methods[-1:]}
        return [run for run in runs if run.method in methods or len(runs) <= MAX_FEATURED_RUNS]

    def find_supervised_control(self, run: SslRun) -> SslRun | None:
        """Return the same learner fitted to the sampled labels only, if it was run."""
        if run.method in LOOP_METHODS:
            return run._replace(iteration=0)
        if run.method == "auto":
            return self.find_run("auto_labels_only", run.views)
        # A tanh RNN without context has the architecture of the network baselines.
        rnn = self.settings.rnn
        if run.model == "network" and (rnn.cell, rnn.context) == ("tanh", 0):
            return self.find_run(LONGER_TRAINING_CONTROL, run.views)
        return None

    def find_longer_training_control(self, run: SslRun) -> SslRun | None:
        """Return, for an RNN's loop, the supervised RNN with as many gradient steps."""
        is_rnn_loop = run.model == "rnn" and run.method in LOOP_METHODS
        return self.find_run(LONGER_TRAINING_CONTROL, run.views) if is_rnn_loop else None

    def get_seed_scores(self, run: SslRun, column: str | None = None) -> np.ndarray:
        """Return a `column` of scores.parquet, by default the metric's, for each seed."""
        values = self._scores[column or self.metric.key].to_numpy()
        return np.asarray(values[self._score_rows[run]], dtype=float)

    def get_learning_curve(self, run: SslRun, column: str | None = None) -> np.ndarray:
        """Return a loop's `column` in shape `(1 + n_rounds, n_seeds)`."""
        rounds = (run._replace(iteration=index) for index in range(run.iteration + 1))
        return np.array([self.get_seed_scores(key, column) for key in rounds])

    def compare_runs(
        self, run: SslRun, baseline: SslRun, controls: Sequence[Comparison] = ()
    ) -> Comparison:
        """Compare test scores. A verdict must hold over both speakers and seeds."""
        differences = self.get_seed_scores(run) - self.get_seed_scores(baseline)
        return self.table.compare_runs(
            run, baseline, self.metric, seed_differences=differences, controls=controls
        )

    def compare_borrowing(self) -> Comparison | None:
        """Compare `auto` with and without its source corpora, if it has any."""
        control = self.find_run(UNBORROWED, self.all_views)
        return control and self.compare_runs(control._replace(method="auto"), control)

    def compare_unlabelled_data(self) -> list[Ablation]:
        """Return the ablations of `auto`, and of the last loop method with the first model."""
        runs, ablations = self.find_featured_runs(), []
        loops = [r for r in runs if r.method in LOOP_METHODS and r.model == self.settings.models[0]]
        for run in [run for run in runs if run.method == "auto"] + loops[-1:]:
            if baseline := self.find_supervised_control(run):
                control = self.find_longer_training_control(run)
                controls = [self.compare_runs(run, control)] if control else []
                comparison = self.compare_runs(run, baseline, controls)
                ablations.append(Ablation(run, baseline, comparison))
        return ablations

    def _get_sort_key(self, run: SslRun) -> tuple[int, ...]:
        models, method_index = self.settings.models, [*METHODS, run.method].index(run.method)
        model_index = models.index(run.model) if run.model in models else 0
        return method_index, model_index, self.view_sets.index(run.views), not run.enhanced
