"""The two jobs of `protocol: train`: the stored model, and the runs that it is compared with."""

from dataclasses import replace
from typing import Any, NamedTuple

import pandas as pd

from affectflow.config.experiments import UNBORROWED
from affectflow.datasets.dataset import Dataset
from affectflow.evaluation.run_table import RunTable
from affectflow.experiments.results import SeedResult
from affectflow.experiments.train.classification import ClassifierTrainer
from affectflow.experiments.train.regression import RegressorTrainer
from affectflow.experiments.train.runs import Run, drop_perturbed_rows, select_published_rows
from affectflow.experiments.train.settings import TrainExperiment
from affectflow.experiments.train.trainer import ModelTrainer, concatenate_views
from affectflow.model.format import Model
from affectflow.targets.base import strip_corpus_prefix

TRAINERS: dict[str, type[ModelTrainer[Any, Any]]] = {
    "classes": ClassifierTrainer,
    "votes": ClassifierTrainer,
    "ratings": RegressorTrainer,
}
LABEL_FILE_COLUMNS = ["corpus", "segment", "recording", "file", "speaker", "start", "end", "time"]


class TrainResult(NamedTuple):
    held_out: SeedResult
    model: Model
    labels: pd.DataFrame
    label_next: pd.DataFrame


def train_model(dataset: Dataset, settings: TrainExperiment) -> TrainResult:
    """Fit the model, score it on held-out speakers and corpora, and label the corpus with it."""
    methods = ["auto", UNBORROWED] if dataset.source_corpora else ["auto"]
    trainer = TRAINERS[dataset.labels.target_type](dataset, settings, methods)
    tables = [table.assign(held_out=trainer.unit) for table in trainer.predict_folds()]
    for name, tested in dataset.tested.items():
        for adapted in (False, True):
            for table in trainer.predict_corpus(tested.labels, concatenate_views(tested), adapted):
                table = table.assign(held_out="corpus", tested_on=name, adapted=adapted)
                tables.append(table[tested.labels.labelled_mask])
    all_tables = [*tables, *trainer.predict_across_corpora()]
    scored_tables = all_tables if trainer.scores_cross_corpus_runs else tables
    scores = _compute_scores(trainer, dataset, _concat_predictions(scored_tables, dataset))
    scores = scores.assign(**trainer.get_fitted_settings())

    model = trainer.build_model()
    items = strip_corpus_prefix(trainer.target.items.filter(LABEL_FILE_COLUMNS))
    rows, label_column = trainer.suggest_items(settings.label_next)
    return TrainResult(
        SeedResult(scores, _concat_predictions(all_tables, dataset)),
        model,
        items[trainer.output_mask].reset_index(drop=True).join(trainer.label_items(model)),
        # It omits the model's prediction, which would anchor the annotators.
        items.iloc[rows].assign(**{label_column: "", "suggested": "yes"}),
    )


def run_baselines(dataset: Dataset, settings: TrainExperiment, view: str = "") -> SeedResult:
    """Cross-validate the baselines on all views or, with `auto`, on `view` alone."""
    trainer_type, subset = TRAINERS[dataset.labels.target_type], dataset
    methods = list(trainer_type.baseline_methods)
    if view:
        augmented = {view: dataset.augmented[view]} if view in dataset.augmented else {}
        views, speech = {view: dataset.views[view]}, dataset.speech if augmented else None
        subset = replace(
            dataset, views=views, augmented=augmented, speech=speech, test_conditions={}
        )
        methods.insert(0, "auto")
    trainer = trainer_type(subset, settings, methods)
    predictions = _concat_predictions(list(trainer.predict_folds()), dataset)
    predictions = predictions.assign(held_out=trainer.unit, alone=view)
    return SeedResult(_compute_scores(trainer, dataset, predictions), predictions)


def _concat_predictions(tables: list[pd.DataFrame], dataset: Dataset) -> pd.DataFrame:
    """Concatenate `tables`, and fill in the defaults of `method` and `adapted`."""
    predictions = pd.concat(tables, ignore_index=True).fillna({"method": "auto"})
    if dataset.tested or "adapted" in predictions:
        predictions["adapted"] = predictions.reindex(columns=["adapted"])["adapted"].eq(True)
    return predictions


def _compute_scores(
    trainer: ModelTrainer[Any, Any], dataset: Dataset, predictions: pd.DataFrame
) -> pd.DataFrame:
    """Return a row of scores.parquet for each unperturbed run, in the order of `predictions`."""
    key_columns = [name for name in predictions if name in (*Run._fields, "held_out")]
    key_columns.sort(key=lambda name: name != "method")
    rows = []
    for _, table in drop_perturbed_rows(predictions).groupby(key_columns, sort=False, dropna=False):
        key = table[key_columns].iloc[0].to_dict()
        tested = dataset.tested.get(key.get("tested_on", ""))
        run_table = RunTable(tested.labels if tested else trainer.target, table, Run)
        rows.append({"seed": 0} | key | trainer.score_run(run_table, run_table.runs[0]))
    scores = select_published_rows(pd.DataFrame(rows), list(dataset.views))
    return scores.assign(robust=bool(dataset.augmented))
