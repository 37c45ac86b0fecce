"""Load an experiment's labels, dataset or results from the workflow's files."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from affectflow.config.corpora import CorpusSettings
from affectflow.config.experiments import ExperimentSettings
from affectflow.datasets.dataset import Dataset
from affectflow.datasets.files import CorpusFiles, ExperimentFiles
from affectflow.datasets.labels import ExperimentTargets, build_targets
from affectflow.datasets.loading import drop_incomplete_items, read_dataset
from affectflow.datasets.speaker_leakage import NO_DUPLICATES
from affectflow.experiments.registry import join_runs, split_speakers
from affectflow.experiments.results import Results
from affectflow.storage import read_metadata, read_table


class ExperimentLabels(NamedTuple):
    targets: ExperimentTargets
    """Restricted to the items that have every view."""
    split: pd.DataFrame
    missing_counts: dict[str, int]
    """By view, the number of items that lack it."""


def load_labels(files: ExperimentFiles, settings: ExperimentSettings) -> ExperimentLabels:
    tables = {corpus.name: read_table(corpus.segments) for corpus in files.corpora}
    duplicates = read_table(files.shared) if files.shared else NO_DUPLICATES
    targets = build_targets(files, tables, settings, duplicates)
    # Splitting first makes the split independent of the choice of views.
    split = split_speakers(settings, targets.labels)
    targets, missing_counts = drop_incomplete_items(targets, files)
    return ExperimentLabels(targets, split, missing_counts)


def load_experiment(files: ExperimentFiles, settings: ExperimentSettings) -> Dataset:
    """Return the dataset without source corpora, which `attach_source_corpora` adds."""
    targets, split, _ = load_labels(files, settings)
    return read_dataset(targets, split, files)


def load_single_corpus(
    segments: Path, tables: Mapping[str, Path], corpus: CorpusSettings, settings: ExperimentSettings
) -> Dataset:
    """Return the dataset of the file `segments` and the feature `tables`, keyed by view."""
    fields = {"name": settings.corpus, "settings": corpus, "segments": segments, "tables": tables}
    return load_experiment(ExperimentFiles(training=[CorpusFiles.model_validate(fields)]), settings)


def load_results(
    settings: ExperimentSettings, labels: ExperimentLabels, scores: Path, predictions: list[Path]
) -> Results:
    """Read the joined `scores` and each run's `predictions`."""
    target, corpora, test_targets, _ = labels.targets
    tables = read_table(scores), join_runs(settings, list(map(read_table, predictions)))
    extractors = {
        view: read_metadata(path)["settings"]["extractor"]
        for view, path in corpora[0].tables.items()
    }
    return Results(settings, target, labels.split, *tables, test_targets, extractors)
