"""Find duplicates across an experiment's corpora, and validate its selection before training."""

from pathlib import Path

from affectflow.datasets.duplicates import find_duplicate_recordings
from affectflow.datasets.labels import build_targets
from affectflow.errors import InputError
from affectflow.experiments.registry import split_speakers
from affectflow.storage import read_table, write_table
from affectflow.workflow.tasks import ExperimentTask


def run(task: ExperimentTask, experiment: str, shared: Path) -> None:
    pairs = find_duplicate_recordings(task.sources)
    tables = {corpus.name: read_table(corpus.segments) for corpus in task.sources.corpora}
    try:
        targets = build_targets(task.sources, tables, task.experiment, pairs)
        for note in targets.notes:
            print(f"{experiment}: {note}")
        split_speakers(task.experiment, targets.labels)
    except InputError as error:
        raise InputError(f"experiments.{experiment}: {error}") from None
    write_table(pairs, shared)
