"""One seed of `protocol: ssl`: sample labels, fit each method and score it on the test speakers."""

from collections.abc import Iterator
from itertools import chain

import numpy as np
import pandas as pd

from affectflow.config.experiments import UNBORROWED
from affectflow.datasets.dataset import Dataset
from affectflow.datasets.source_corpora import get_lenders
from affectflow.experiments.results import SeedResult
from affectflow.experiments.semi_supervised import runs
from affectflow.experiments.semi_supervised.problem import Problem, make_problem
from affectflow.experiments.semi_supervised.runs import RunOutput, SslRun
from affectflow.experiments.semi_supervised.settings import (
    FEW_LABEL_METHODS,
    LINEAR_METHODS,
    SslExperiment,
)
from affectflow.experiments.semi_supervised.split import validate_split
from affectflow.targets.base import Target

SUPERVISED_MODELS = {"classes": "logistic", "ratings": "ridge"}
SCORE_COLUMNS = {"classes": ["uar", *runs.SELECTION_COLUMNS], "ratings": ["ccc", "pearson", "rmse"]}


def run_seed(dataset: Dataset, settings: SslExperiment, seed: int) -> SeedResult:
    """Return the scores of every round, and the predictions of the first and the last."""
    # Items that lack a view have been dropped since the split was validated.
    validate_split(dataset.labels, dataset.split, settings)
    problem = make_problem(dataset, settings)
    pool, test, test_rows = problem.pool, problem.test, np.arange(len(problem.test.items))
    score_columns = SCORE_COLUMNS[test.target_type]
    metrics = [metric for metric in test.metrics if metric.key in score_columns]
    shared_outputs = list(_run_linear(dataset, problem, runs.get_shared_methods(seed), pool))
    scores, keys, predictions = [], [], []
    for label_count in settings.label_counts:
        training_target = pool.hide_labels(pool.sample_label_mask(label_count, seed))
        for run, y_pred, selection_statistics in chain(
            _run_linear(dataset, problem, FEW_LABEL_METHODS, training_target),
            shared_outputs,
            _run_paper_methods(problem, training_target, seed),
        ):
            key = {"seed": seed, **run._asdict(), "labels_per_class": label_count}
            table = test.format_predictions(y_pred)
            scores.append({**key, **selection_statistics})
            for metric in metrics:
                totals = metric.compute_terms(test, test_rows, table).sum(axis=0)
                scores[-1][metric.key] = float(metric.compute_score(totals))
            if run.iteration in (0, settings.rounds):
                keys.append(key)
                predictions.append(table)
    if not scores:
        return SeedResult(pd.DataFrame(), pd.DataFrame())
    score_table = pd.DataFrame(scores).reindex(columns=[*keys[0], *score_columns])
    return SeedResult(score_table, _join_predictions(pd.DataFrame(keys), predictions))


def _run_linear(
    dataset: Dataset, problem: Problem, methods: list[str], target: Target
) -> Iterator[RunOutput]:
    """Fit the supervised baseline or `auto` for each of `methods` to the labels of `target`."""
    for method, views in problem.iter_cases(methods):
        X_pool, X_test = problem.get_features(views)
        is_auto, classes = method.startswith("auto"), target.get_lender_classes()
        # Without the context, the control would be worse for missing the raters' lag, not the pool.
        is_control = method == "auto_labels_only"
        estimator = target.fit_estimator(
            "auto" if is_auto else "supervised",
            X_pool,
            np.flatnonzero(target.get_context_mask()) if is_control else slice(None),
            view_sizes=problem.get_view_sizes(views),
            lenders=[] if method == UNBORROWED else get_lenders(dataset, classes, views),
        )
        model = "auto" if is_auto else SUPERVISED_MODELS[target.target_type]
        y_pred = problem.test.predict(estimator, X_test)
        yield RunOutput(SslRun.from_method(method, views, model), y_pred)


def _run_paper_methods(problem: Problem, target: Target, seed: int) -> Iterator[RunOutput]:
    """Import the compiled learners only if a method needs them."""
    if set(problem.settings.method_names) - set(LINEAR_METHODS):
        from affectflow.experiments.semi_supervised import paper_methods

        yield from paper_methods.run_loop_methods(problem, target.y, seed)
        yield from paper_methods.run_graph_baselines(problem, target.y)
        yield from paper_methods.run_network_baselines(problem, target.y, seed)


def _join_predictions(keys: pd.DataFrame, predictions: list[pd.DataFrame]) -> pd.DataFrame:
    """Concatenate `predictions`, each with its row of `keys`, in compact dtypes."""
    keys = keys.astype(dict.fromkeys(["method", "views", "model"], "category"))
    keys = keys.astype(dict.fromkeys(["seed", "iteration", "labels_per_class"], "int32"))
    table = pd.concat(predictions, ignore_index=True).astype({"segment": "category"})
    return keys.loc[keys.index.repeat(len(predictions[0]))].reset_index(drop=True).join(table)
