"""In joined corpora, identifying the corpus yields no verdict, and a real signal still does."""

from itertools import permutations, product

import numpy as np
import pandas as pd
import pytest
from scipy.stats import entropy
from sklearn.metrics import balanced_accuracy_score

from affectflow.evaluation.comparison import Inconclusive
from affectflow.evaluation.metrics import CCC, KL, UAR
from affectflow.evaluation.run_table import RunTable
from affectflow.experiments.semi_supervised.settings import SslExperiment
from affectflow.experiments.soft_labels.settings import SoftLabelsExperiment
from affectflow.experiments.train.runs import Run
from affectflow.experiments.train.settings import TrainExperiment
from affectflow.learn.continuous.rating_matrix import RatingMatrix
from affectflow.targets.base import to_one_hot
from affectflow.targets.classes import ClassTarget
from affectflow.targets.ratings import RatingTarget, to_rank_votes
from noise_corpora import DESIGNS, run_on_noise
from rated_corpus import compute_lin_ccc

JOINED_CORPORA = DESIGNS["joined corpora"]


def make_items(speaker_count, items_per_speaker):
    """The first half of the speakers is in corpus a, and the second in b."""
    speaker_indices = np.repeat(np.arange(speaker_count), items_per_speaker)
    corpora = np.where(speaker_indices < speaker_count / 2, "a", "b")
    items = pd.DataFrame({"speaker": speaker_indices, "dyad": speaker_indices, "corpus": corpora})
    return items.assign(segment=items.index).astype(str)


def make_table(results):
    return RunTable(results.labels, results.predictions, Run)


@pytest.mark.parametrize(
    ("metric", "reference_metric"), [(UAR, balanced_accuracy_score), (CCC, compute_lin_ccc)]
)
def test_chance_level_is_the_mean_score_over_permutations_within_corpora(metric, reference_metric):
    items = make_items(speaker_count=4, items_per_speaker=2)
    y_true, y_pred = np.array([0, 0, 0, 1, 1, 2, 2, 1]), np.array([0, 1, 0, 0, 2, 2, 1, 0])
    target = ClassTarget(items, "label", list("abc"), to_one_hot(y_true, 3), "manifest")
    if metric is CCC:
        ranks = ["low", "high"], to_rank_votes(y_true)
        target = RatingTarget(
            items, "label", *ranks, "manifest", matrix=RatingMatrix.from_array(y_true)
        )
    table = RunTable(target, target.format_predictions(y_pred), Run)
    orders = product(set(permutations(y_pred[:4])), set(permutations(y_pred[4:])))
    expected_level = np.mean([reference_metric(y_true, first + second) for first, second in orders])
    assert table.compute_chance_level(Run(), metric) == pytest.approx(expected_level)


def test_a_difference_that_comes_from_identifying_the_corpus_gets_no_verdict():
    rng, items = np.random.default_rng(0), make_items(speaker_count=20, items_per_speaker=100)
    in_second_corpus = (items["corpus"] == "b").to_numpy()
    y_true = rng.binomial(1, np.where(in_second_corpus, 0.9, 0.1))
    target = ClassTarget(items, "label", ["calm", "sad"], to_one_hot(y_true, 2), "manifest")
    noisy_signal = y_true - 0.5 + rng.standard_normal(len(items))
    offsets = {"signal": 0, "corpus": in_second_corpus - 0.5, "more signal": 2 * y_true - 1}
    predictions = pd.concat(
        target.format_predictions((noisy_signal + offset > 0).astype(int)).assign(method=method)
        for method, offset in offsets.items()
    )
    table = RunTable(target, predictions, Run)
    assert table.beats_chance(Run("signal"), UAR) and table.beats_chance(Run("corpus"), UAR)
    comparison = table.compare_runs(Run("corpus"), Run("signal"), UAR)
    assert comparison.difference.low > 0.05 and comparison.sign == 0
    assert comparison.inconclusive_reason == Inconclusive.BETWEEN_CORPORA
    assert table.compare_runs(Run("more signal"), Run("signal"), UAR).sign == 1


@pytest.mark.slow
@pytest.mark.parametrize("has_signal", [False, True])
@pytest.mark.parametrize("target_type", ["classes", "ratings"])
@pytest.mark.parametrize("protocol", ["train", "ssl"])
def test_uar_and_ccc_beat_chance_only_with_a_signal(protocol, target_type, has_signal):
    rng, options = np.random.default_rng(0), {"corpus": "noise", "target_type": target_type}
    effect = {"signal" if target_type == "ratings" else "class_effect": 1.5 * has_signal}
    if protocol == "train":
        table = make_table(run_on_noise(JOINED_CORPORA, rng, TrainExperiment(**options), **effect))
        run, metric = Run(prior="natural" * (target_type == "classes")), table.target.primary_metric
    else:
        options |= {"test_speakers": list(range(16)), "methods": "all_labels", "each_view": False}
        settings = SslExperiment(seeds=2, labels_per_class=5, **options)
        table = make_table(run_on_noise(JOINED_CORPORA, rng, settings, pool_size=8, **effect))
        (run,), metric = table.runs, table.target.primary_metric.average_seeds()
    score = table.estimate_score(run, metric)
    assert score.low > (0 if target_type == "ratings" else 0.5)
    assert table.beats_chance(run, metric) == has_signal
    assert (score.low < table.compute_chance_level(run, metric) < score.high) != has_signal


@pytest.mark.slow
@pytest.mark.parametrize("has_signal", [False, True])
@pytest.mark.parametrize("target_type", [None, "ratings"])
def test_kl_and_crps_beat_chance_only_with_a_signal(target_type, has_signal):
    options = {"methods": ["auto"], "each_view": False, "seeds": 1, "folds": 3}
    effect = {"signal" if target_type else "class_effect": 2 * has_signal}
    settings = SoftLabelsExperiment(corpus="noise", target_type=target_type, **options)
    table = make_table(run_on_noise(JOINED_CORPORA, np.random.default_rng(0), settings, **effect))
    (run,) = (run for run in table.runs if run.method == "auto")
    assert table.beats_chance(run, table.target.loss_metric) == has_signal
    if not target_type:
        votes = pd.DataFrame(table.target.votes)
        corpus_means = votes.groupby(table.target.corpora).transform("mean")
        expected_kl = entropy(votes, corpus_means, axis=1).mean()
        assert table.compare_with_chance(run, KL).baseline_score == pytest.approx(expected_kl)
