"""Train the model of `protocol: train`, and label the corpus with it."""

from itertools import chain
from pathlib import Path

import pandas as pd

from affectflow.datasets.source_corpora import (
    attach_source_corpora,
    load_source_statistics,
    summarise_target,
)
from affectflow.experiments.loading import load_experiment
from affectflow.experiments.train.run import train_model
from affectflow.experiments.train.settings import TrainExperiment
from affectflow.model.sources import SOURCES_FILE, write_sources
from affectflow.storage import write_table
from affectflow.tables.writing import write_csv
from affectflow.workflow.tasks import ExperimentTask


def run(
    task: ExperimentTask,
    model: Path,
    labels: Path,
    label_next: Path,
    scores: Path,
    predictions: Path,
) -> None:
    settings = task.experiment
    assert isinstance(settings, TrainExperiment)
    dataset = load_experiment(task.sources, settings)
    statistics = load_source_statistics(task.sources, skipped=dataset.sources)
    result = train_model(attach_source_corpora(dataset, statistics, settings), settings)
    result.model.save(model)
    if warning := describe_sharing_risk(result.labels):
        print(f"{', '.join(settings.corpus_names)}: {warning}")
    parts = [summarise_target(s, dataset.labels.select_corpus(s.name)) for s in dataset.sources]
    write_sources(list(chain(*parts, *statistics.values())), model / SOURCES_FILE)
    write_csv(result.labels, labels)
    write_csv(result.label_next, label_next)
    write_table(result.held_out.scores, scores, {"versions": task.versions})
    write_table(result.held_out.predictions, predictions)


def describe_sharing_risk(labels: pd.DataFrame) -> str | None:
    """Return a warning if one speaker has over half of the rows of `labels`, or of one class.

    `labels` is the table of labels.csv. The stored feature means, or that class's coefficients,
    are then close to that speaker's mean, and no low-rank basis can prevent it.
    """
    subsets = {"the segments": labels["speaker"]}
    if "given_label" in labels:
        classes = labels["given_label"].mask(labels["given_label"] == "", labels["label"])
        for name, speakers in labels["speaker"].groupby(classes):
            subsets[f"the segments of class '{name}'"] = speakers
    for subset, speakers in subsets.items():
        if speakers.value_counts(normalize=True).max() > 0.5:
            return (
                f"one speaker has over half of {subset}, so the stored model may reveal that "
                "speaker's mean features. Share it only as you would share a feature table."
            )
    return None
