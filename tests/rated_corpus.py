"""Ratings for a corpus of `several_corpora.Lab`, and the figures of an experiment on it."""

from pathlib import Path

import numpy as np

from affectflow.experiments.loading import load_labels, load_results
from affectflow.workflow.jobs.summary import write_figures
from annotated import build_ratings


def add_rated_corpus(
    lab, name="c", speakers=8, per_class=5, noise_sd=lambda features: 0.4, lag=None
):
    """Add three raters' `arousal`, linear in two features. With a `lag` in steps, add windows."""
    lab.add(name, ["calm", "sad", "angry"], per_class, speakers)
    table, features = lab.segments(name), lab.read_features(name)
    noise = np.random.default_rng(1).standard_normal((len(table), 3))
    true_rating = (3 + 0.3 * (features["f0"] - features["f2"])).to_numpy(float)
    ratings = np.roll(true_rating[:, None] + np.c_[noise_sd(features)] * noise, lag or 0, axis=0)
    table = table.join(build_ratings("arousal", ratings, list("abc")))
    if lag is not None:
        table = table.assign(
            recording=table["speaker"], time=0.4 * table.groupby("speaker").cumcount()
        )
        lab.corpora[name] |= {"segmentation": "windows"}
    lab.write_segments(name, table)
    return ratings


def draw_figures(lab, **experiment):
    """Draw the figures of the experiment `e`, and return their names."""
    inputs = Path("e/scores.parquet"), sorted(Path("e").glob("*.predictions"))
    task = lab.prepare_task(**experiment)
    results = load_results(task.experiment, load_labels(task.sources, task.experiment), *inputs)
    return [figure["name"] for figure in write_figures(task, results, Path("figures"))]


def compute_lin_ccc(x, y):
    """Return 1 minus the ratio of the mean squared distance of matched pairs to that of all."""
    x, y = np.asarray(x), np.asarray(y)
    return 1 - np.mean((x - y) ** 2) / np.mean((x[:, None] - y) ** 2)
