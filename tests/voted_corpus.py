"""A small synthetic corpus with votes, and a complete soft-label experiment on it."""

import numpy as np
import pandas as pd
from scipy.special import softmax

from affectflow.datasets.dataset import Dataset, View
from affectflow.experiments.results import Results
from affectflow.experiments.soft_labels.run import run_seed
from affectflow.experiments.soft_labels.settings import SoftLabelsExperiment
from affectflow.experiments.soft_labels.split import split_speakers
from affectflow.targets.votes import VoteTarget

CLASSES = ["anger", "frustration", "happiness", "neutral"]


def draw_votes(speakers=6, items=30, raters=5, seed=0):
    """Return features, votes sampled from a softmax of the first four features, and speakers."""
    rng = np.random.default_rng(seed)
    features = rng.standard_normal((speakers * items, 8)).astype(np.float32)
    votes = rng.multinomial(raters, softmax(1.5 * features[:, :4].astype(float), axis=1))
    return features, votes.astype(float), np.repeat([f"s{n}" for n in range(speakers)], items)


def make_labels(votes, speakers, classes=CLASSES, dyads=None, corpus_format="manifest"):
    segments = [f"item{n:05}" for n in range(len(votes))]
    dyads = speakers if dyads is None else dyads
    items = pd.DataFrame({"segment": segments, "speaker": speakers, "dyad": dyads})
    return VoteTarget(items, "label", list(classes), votes, corpus_format)


def make_settings(**settings):
    elm = {"units": 30} | settings.pop("elm", {})
    return SoftLabelsExperiment(corpus="c", **{"seeds": 1, "elm": elm} | settings)


def run_experiment(features, labels, **options):
    """Run all seeds. The first four features are the view `voice`, and the others `noise`."""
    settings = make_settings(**options)
    views = {"voice": View(features[:, :4], [], {}), "noise": View(features[:, 4:], [], {})}
    data = Dataset(labels, views, split_speakers(labels, settings), {})
    seeds = [run_seed(data, settings, seed) for seed in range(settings.seeds)]
    scores, predictions = (pd.concat(part, ignore_index=True) for part in zip(*seeds, strict=True))
    return Results(settings, labels, data.split, scores, predictions)
