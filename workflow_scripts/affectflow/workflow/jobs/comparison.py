"""Cross-validate the baselines of `protocol: train`, on all views or on a single one."""

from pathlib import Path

from affectflow.datasets.source_corpora import attach_source_corpora, load_source_statistics
from affectflow.experiments.loading import load_experiment
from affectflow.experiments.train.run import run_baselines
from affectflow.experiments.train.settings import TrainExperiment
from affectflow.storage import write_table
from affectflow.workflow.paths import SINGLE_VIEW_PREFIX
from affectflow.workflow.tasks import ExperimentTask


def run(task: ExperimentTask, compared: str, scores: Path, predictions: Path) -> None:
    settings = task.experiment
    assert isinstance(settings, TrainExperiment)
    dataset = load_experiment(task.sources, settings)
    statistics = load_source_statistics(task.sources, skipped=dataset.sources)
    view = compared.removeprefix(SINGLE_VIEW_PREFIX) * compared.startswith(SINGLE_VIEW_PREFIX)
    result = run_baselines(attach_source_corpora(dataset, statistics, settings), settings, view)
    write_table(result.scores, scores, {"versions": task.versions})
    write_table(result.predictions, predictions)
