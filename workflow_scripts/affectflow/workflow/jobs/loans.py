"""Compute a corpus's source statistics, for the experiments that name it in `borrow_from`."""

from pathlib import Path

from affectflow.datasets.source_corpora import summarise_source_corpus
from affectflow.model.sources import write_sources
from affectflow.workflow.tasks import SourceStatisticsTask


def run(task: SourceStatisticsTask, loans: Path) -> None:
    write_sources(summarise_source_corpus(task.source, task.target, task.target_type), loans)
