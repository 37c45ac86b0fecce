"""Run the seeds `first` to `last` of an experiment."""

from pathlib import Path

from affectflow.config.experiments import SeededExperiment
from affectflow.datasets.source_corpora import attach_source_corpora, load_source_statistics
from affectflow.experiments.loading import load_experiment
from affectflow.experiments.registry import run_seed
from affectflow.experiments.results import concat_tables
from affectflow.storage import write_table
from affectflow.workflow.tasks import ExperimentTask


def run(task: ExperimentTask, first: int, last: int, scores: Path, predictions: Path) -> None:
    settings = task.experiment
    assert isinstance(settings, SeededExperiment)
    dataset = load_experiment(task.sources, settings)
    dataset = attach_source_corpora(dataset, load_source_statistics(task.sources), settings)
    results = [run_seed(settings, dataset, seed) for seed in range(first, last + 1)]
    score_table = concat_tables([result.scores for result in results])
    write_table(score_table, scores, {"versions": task.versions})
    write_table(concat_tables([result.predictions for result in results]), predictions)
