"""Small synthetic datasets and scripted results for `protocol: ssl`."""

import numpy as np
import pandas as pd

from affectflow.datasets.dataset import Dataset, View
from affectflow.experiments.registry import join_runs
from affectflow.experiments.results import Results
from affectflow.experiments.semi_supervised.run import run_seed
from affectflow.experiments.semi_supervised.runs import SslRun
from affectflow.experiments.semi_supervised.settings import SslExperiment
from affectflow.experiments.semi_supervised.split import split_speakers
from affectflow.targets.base import to_one_hot
from affectflow.targets.classes import ClassTarget

FAST_SETTINGS = {"corpus": "c", "seeds": 2, "labels_per_class": 3, "rounds": 2, "per_round": 6}
FAST_SETTINGS |= {"rnn": {"units": 5, "epochs": 2, "min_steps": 30, "learning_rate": 0.01}}
COLUMNS = {
    "audio": ["mfcc[1]__mean", "f0__mean", "mfcc[1]_de__mean", "f0_de__mean"],
    "face": ["brow__mean", "brow_de__mean", "jaw__mean"],
}
AUTO = SslRun("auto", False, "audio", "auto", 0)
LABELS_ONLY = AUTO._replace(method="auto_labels_only")


def make_settings(**overrides):
    return SslExperiment(**(FAST_SETTINGS | overrides))


def make_target(speaker_count=6, item_count=18, classes=("negative", "positive"), dyads=False):
    """Each speaker has `item_count` items that cycle through `classes`. The last is unlabelled."""
    speakers, indices = np.divmod(np.arange(speaker_count * item_count), item_count)
    names = [f"{speaker + 1:02}" for speaker in speakers]
    items = pd.DataFrame({"speaker": names, "recording": names, "start": indices})
    items["segment"] = [f"{name}_{index:05}" for name, index in zip(names, indices, strict=True)]
    items["dyad"] = (speakers // 2).astype(str) if dyads else names
    y = np.where(indices == item_count - 1, -1, indices % len(classes))
    return ClassTarget(items, "arousal", list(classes), to_one_hot(y, len(classes)), "recola")


def make_dataset(settings, **target_options):
    target, rng, views = make_target(**target_options), np.random.default_rng(0), {}
    for name in settings.views or COLUMNS:
        means = rng.normal(size=(len(target.classes), len(COLUMNS[name])))[target.y]
        values = (means + rng.normal(size=means.shape)).astype("f4")
        values[5, 0] = np.nan
        views[name] = View(values, COLUMNS[name], {})
    return Dataset(target, views, split_speakers(target, settings), {})


def make_results(settings, **target_options):
    dataset = make_dataset(settings, **target_options)
    seed_results = [run_seed(dataset, settings, seed) for seed in range(settings.seeds)]
    tables = (join_runs(settings, parts) for parts in zip(*seed_results, strict=True))
    return Results(settings, dataset.labels, dataset.split, *tables)


def make_scripted_results(error_counts, **overrides):
    """Each run misclassifies `error_counts[run]` of each of six test speakers' 20 items."""
    settings = make_settings(test_speakers=[1, 2, 3, 4, 5, 6], seeds=3, **overrides)
    target = make_target(speaker_count=8, item_count=21)
    items, y, scores, predictions = target.items[:126], target.y[:126], [], []
    for seed in range(3):
        for run, error_count in error_counts.items():
            key = {"seed": seed, **run._asdict(), "labels_per_class": 3}
            error_mask = items["start"] < np.repeat(np.broadcast_to(error_count, 6), 21)
            predicted = np.array(target.classes)[np.where(error_mask, 1 - y, y) % 2]
            predictions.append(items[["segment"]].assign(**key, predicted=predicted))
            scores.append({**key, "uar": 1 - np.mean(error_count) / 20})
    table = pd.concat(predictions).sample(frac=1, random_state=0)
    return Results(settings, target, split_speakers(target, settings), pd.DataFrame(scores), table)
