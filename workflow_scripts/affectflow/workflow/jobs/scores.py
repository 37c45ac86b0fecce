"""Reduce an experiment's runs to one table of scores, and one of predictions."""

from pathlib import Path

from affectflow.experiments.loading import load_labels
from affectflow.experiments.registry import join_runs, select_predictions
from affectflow.experiments.results import build_published_predictions
from affectflow.storage import read_job_metadata, read_table, write_table
from affectflow.tables.writing import write_csv
from affectflow.workflow.tasks import ExperimentTask


def run(
    task: ExperimentTask,
    runs: list[Path],
    run_predictions: list[Path],
    scores: Path,
    predictions: Path,
    split: Path,
) -> None:
    targets, speakers, _ = load_labels(task.sources, task.experiment)
    settings = task.experiment.model_dump(mode="json")
    provenance = {"settings": settings, "versions": read_job_metadata(runs[0]).versions}
    write_table(join_runs(task.experiment, list(map(read_table, runs))), scores, provenance)
    table = join_runs(task.experiment, list(map(read_table, run_predictions)))
    table = select_predictions(task.experiment, table)
    table = build_published_predictions(table, targets.labels, targets.tested)
    write_table(table, predictions, provenance)
    write_csv(speakers, split)
