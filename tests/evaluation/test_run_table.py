"""Metrics against reference implementations, and each condition of a verdict."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import jensenshannon
from sklearn import metrics as reference

from affectflow.evaluation import metrics
from affectflow.evaluation.comparison import Comparison, Inconclusive
from affectflow.evaluation.formulas import compute_concordance
from affectflow.evaluation.intervals import Interval
from affectflow.evaluation.run_table import RunTable
from affectflow.learn.continuous.rating_matrix import RatingMatrix
from affectflow.targets.base import to_one_hot
from affectflow.targets.classes import ClassTarget
from affectflow.targets.ratings import RatingTarget, to_rank_votes

SPEAKERS = np.arange(240) % 12
ITEMS = pd.DataFrame({"segment": range(240), "speaker": SPEAKERS, "dyad": SPEAKERS}).astype(str)


class Run(NamedTuple):
    method: str = "auto"


def make_rating_table(y_true, y_preds, column="method"):
    ranks = ["low", "high"], to_rank_votes(y_true)
    target = RatingTarget(
        ITEMS, "arousal", *ranks, "manifest", matrix=RatingMatrix.from_array(y_true)
    )
    tables = (target.format_predictions(y).assign(**{column: key}) for key, y in y_preds.items())
    return RunTable(target, pd.concat(tables), Run)


def test_class_metrics_match_their_references_on_the_labelled_items():
    rng, classes = np.random.default_rng(0), ["a", "b", "c"]
    y, probabilities = rng.integers(-1, 3, 240), rng.dirichlet(np.ones(3), 240)
    target = ClassTarget(ITEMS, "label", classes, to_one_hot(y, 3), "manifest")
    predictions = ITEMS.join(pd.DataFrame(probabilities, columns=classes).add_prefix("p_"))
    table = RunTable(target, predictions, Run)
    y_true, probabilities = y[y >= 0], probabilities[y >= 0]
    y_pred, one_hot = probabilities.argmax(axis=1), to_one_hot(y_true, 3)
    expected_scores = {
        metrics.UAR: reference.balanced_accuracy_score(y_true, y_pred),
        metrics.MACRO_F1: reference.f1_score(y_true, y_pred, average="macro"),
        metrics.ACCURACY: reference.accuracy_score(y_true, y_pred),
        replace(metrics.RECALL, classes=("b",)): np.mean(y_pred[y_true == 1] == 1),
        metrics.KL: reference.log_loss(y_true, probabilities),
        metrics.BRIER: reference.brier_score_loss(y_true, probabilities),
        metrics.JS: np.mean(jensenshannon(one_hot, probabilities, axis=1) ** 2),
    }
    for metric, expected in expected_scores.items():
        assert table.compute_score(Run(), metric) == pytest.approx(expected), metric.key
    subset_score = table.select_items(y == 1).compute_score(Run(), metrics.ACCURACY)
    assert subset_score == pytest.approx(np.mean(y_pred[y_true == 1] == 1))
    missing = table.compare_runs(Run("absent"), Run(), metrics.UAR)
    assert missing.speaker_count == missing.sign == 0 and np.isnan(missing.score)


def test_seeds_are_pooled_unless_the_metric_averages_them():
    y_true, *noise = np.random.default_rng(0).normal(size=(3, 240))
    y_preds = [y_true + noise[0], y_true + 3 * noise[1]]
    table = make_rating_table(y_true, dict(enumerate(y_preds)), "seed")
    pooled = compute_concordance(np.tile(y_true, 2), np.concatenate(y_preds))
    averaged = np.mean([compute_concordance(y_true, y_pred) for y_pred in y_preds])
    assert table.compute_score(Run(), metrics.CCC) == pytest.approx(pooled)
    assert table.compute_score(Run(), metrics.CCC.average_seeds()) == pytest.approx(averaged)


def test_intervals_cover_the_true_ccc_and_a_true_difference_of_zero():
    rng, errors = np.random.default_rng(0), []
    for _ in range(100):
        y_true, *noise = rng.normal(size=(3, 240)) + rng.normal(size=(3, 12))[:, SPEAKERS]
        table = make_rating_table(y_true, {"auto": y_true + noise[0], "other": y_true + noise[1]})
        score = table.estimate_score(Run(), metrics.CCC)
        difference = table.estimate_contrast({Run(): 1, Run("other"): -1}, metrics.CCC)
        errors.append([not score.low < 2 / 3 < score.high, difference.sign])
    assert (np.abs(errors).mean(axis=0) <= 0.09).all()


@pytest.mark.parametrize(
    ("changes", "expected_reason"),
    [
        ({}, None),
        ({"seed_differences": np.array([-0.1, -0.11, -0.09]), "control_signs": (1,)}, None),
        ({"difference": Interval(-0.1)}, Inconclusive.NO_INTERVAL),
        ({"beats_chance": False}, Inconclusive.NOT_ABOVE_CHANCE),
        ({"difference": Interval(-0.1, -0.3, 0.1)}, Inconclusive.INCLUDES_ZERO),
        ({"difference": Interval(-2e-4, -3e-4, -1e-4)}, Inconclusive.NEGLIGIBLE),
        ({"holds_within_corpora": False}, Inconclusive.BETWEEN_CORPORA),
        ({"seed_differences": np.array([-0.1])}, Inconclusive.SINGLE_SEED),
        ({"seed_differences": np.array([-0.5, 0.3, -0.1])}, Inconclusive.SEED_VARIATION),
        ({"control_signs": (1, 0)}, Inconclusive.CONTROL),
    ],
)
def test_a_lower_loss_is_better_only_if_every_condition_holds(changes, expected_reason):
    lower_loss = Comparison(metrics.CRPS, 0.9, 1.0, Interval(-0.1, -0.15, -0.05), 8)
    comparison = replace(lower_loss, **changes)
    assert comparison.inconclusive_reason == expected_reason
    assert comparison.sign == (expected_reason is None)
