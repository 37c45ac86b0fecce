"""Small synthetic datasets for `protocol: train`, and an in-memory experiment on them."""

import numpy as np
import pandas as pd

from affectflow.config.corpora import ManifestCorpus
from affectflow.datasets.dataset import Dataset, View
from affectflow.experiments.registry import summarise_results
from affectflow.experiments.results import Results
from affectflow.experiments.train.run import run_baselines, train_model
from affectflow.experiments.train.settings import TrainExperiment
from affectflow.experiments.train.splitting import split_speakers
from affectflow.tables.writing import write_csv
from affectflow.targets.base import to_one_hot
from affectflow.targets.classes import ClassTarget
from affectflow.targets.votes import VoteTarget

CLASSES = ["angry", "calm", "sad"]


def make_speakers(item_count, speaker_count=10):
    return [f"s{index % speaker_count}" for index in range(item_count)]


def make_labels(y, speakers, votes=None, classes=CLASSES, **columns):
    """Return a `VoteTarget` of `votes` or, without them, a `ClassTarget` of `y`."""
    names = [f"clip{index:05}" for index in range(len(y))]
    items = {"segment": names, "recording": names, "file": names, "speaker": speakers}
    items = pd.DataFrame(items | {"dyad": speakers, "start": 0.0, "end": 1.0} | columns)
    if votes is not None:
        return VoteTarget(items, "label", list(classes), votes, "manifest")
    return ClassTarget(
        items, "label", [*classes], to_one_hot(np.array(y), len(classes)), "manifest"
    )


def make_table_view(values, prefix="f"):
    settings = {"extractor": "table", "path": "features.csv"}
    columns = [f"{prefix}{index}" for index in range(values.shape[1])]
    return View(values.astype(np.float32), columns, {"settings": settings, "versions": {}})


def make_blobs(count, prior=(1 / 3,) * 3, distance=1.5, seed=0):
    """Return `y` and 6 features of unit variance, with class k's mean `distance` along axis k."""
    rng = np.random.default_rng(seed)
    y = rng.choice(len(prior), count, p=prior)
    return y, rng.standard_normal((count, 6)) + distance * np.eye(6)[y]


def make_non_speech_sounds():
    """Return three waveforms of 1.5 s at 16 kHz, by name."""
    phase, noise = 2 * np.pi * np.arange(24000) / 16000, np.random.default_rng(0).normal(size=24000)
    return {
        "hiss": noise / 20,
        "hum": sum(np.sin(50 * n * phase) / n for n in (1, 2, 3)) / 10 + noise / 1e4,
        "chord": sum(np.sin(frequency_hz * phase) for frequency_hz in (262, 330, 392)) / 10
        + noise / 1e4,
    }


def run_experiment(
    directory, target, views, copies=None, speech=None, test_conditions=None, **options
):
    """Write the model and label files to `directory`. An array of `views` is split into two.

    With `copies`, every item holds speech by default. `compared=True` also runs the baselines.
    """
    runs_baselines = options.pop("compared", False)
    settings = TrainExperiment(corpus="c", **options)
    if not isinstance(views, dict):
        views = {"one": make_table_view(views[:, :2]), "two": make_table_view(views[:, 2:], "g")}
    if copies and speech is None:
        speech = np.ones(len(target.items))
    split = split_speakers(target, settings)
    corpus = ManifestCorpus(path="m.csv")
    dataset = Dataset(target, views, split, corpus, copies or {}, speech, test_conditions or {})
    result = train_model(dataset, settings)
    result.model.save(directory / "model")
    write_csv(result.labels, directory / "labels.csv")
    write_csv(result.label_next, directory / "label_next.csv")
    runs = [result.held_out]
    if runs_baselines:
        single_views = list(views) if len(views) > 1 else []
        runs += [run_baselines(dataset, settings, view) for view in ["", *single_views]]
    tables = (pd.concat(parts, ignore_index=True) for parts in zip(*runs, strict=True))
    return Results(settings, target, split, *tables)


def summarise(results):
    """Return all sentences of the report as one string, and its tables by name."""
    summary = summarise_results(results)
    text = " ".join([summary.headline.sentence, *summary.caveats, *summary.answers])
    return text, {table.name: table.frame for table in summary.tables}
