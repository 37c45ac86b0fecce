import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import jensenshannon
from scipy.stats import entropy, pearsonr
from sklearn.metrics import accuracy_score, log_loss, mean_squared_error, recall_score

from affectflow.evaluation.metrics import BRIER, CROSS_ENTROPY, ENTROPY_R, JS, KL
from affectflow.experiments.soft_labels.runs import build_class_metrics
from voted_corpus import make_labels, make_settings


def compute_scores(probabilities, votes, accuracy_classes=None):
    target = make_labels(votes, "s0", "abcdefg"[: votes.shape[1]])
    table = pd.DataFrame(probabilities, columns=target.classes)
    predicted = table[accuracy_classes or target.classes].idxmax(axis=1)
    table = table.add_prefix("p_").assign(predicted=predicted, predicted_balanced=predicted)
    class_metrics = build_class_metrics(target, make_settings(accuracy_classes=accuracy_classes))
    metrics, rows = [CROSS_ENTROPY, KL, JS, BRIER, ENTROPY_R, *class_metrics], np.arange(len(votes))
    totals = {metric: metric.compute_terms(target, rows, table).sum(axis=0) for metric in metrics}
    return {metric.key: float(metric.compute_score(totals[metric])) for metric in metrics}


@given(st.integers(0, 10_000), st.integers(2, 7))
def test_metrics_match_scipy_and_scikit_learn(seed, class_count):
    rng = np.random.default_rng(seed)
    predicted = rng.dirichlet(np.ones(class_count), 40)
    votes = rng.multinomial(rng.integers(1, 9, 40), rng.dirichlet(np.ones(class_count), 40)) * 1.0
    soft_labels = votes / votes.sum(axis=1, keepdims=True)
    # scikit-learn takes a distribution as one weighted row for each class.
    y_true, y_pred = np.tile(range(class_count), 40), predicted.argmax(axis=1).repeat(class_count)
    top_mask = votes == votes.max(axis=1, keepdims=True)
    weights = (top_mask / top_mask.sum(axis=1, keepdims=True)).ravel()
    observed = np.flatnonzero(top_mask.any(axis=0))
    uar = recall_score(y_true, y_pred, labels=observed, average="macro", sample_weight=weights)
    expected = {
        "ce": log_loss(
            y_true, predicted.repeat(class_count, axis=0), sample_weight=soft_labels.ravel()
        ),
        "kl": entropy(soft_labels, predicted, axis=1).mean(),
        "js": (jensenshannon(soft_labels, predicted, axis=1) ** 2).mean(),
        "brier": class_count * mean_squared_error(soft_labels, predicted),
        "accuracy": accuracy_score(y_true, y_pred, sample_weight=weights),
        "uar": uar,
        "uar_balanced": uar,
        "entropy_r": pearsonr(entropy(soft_labels, axis=1), entropy(predicted, axis=1)).statistic,
    }
    assert compute_scores(predicted, votes) == pytest.approx(expected)


def test_accuracy_is_taken_over_the_scored_classes():
    votes = np.array([[3, 0, 0], [0, 0, 3], [0, 1, 1]], dtype=float)
    predicted = np.array([[0.3, 0.1, 0.6], [0.1, 0.1, 0.8], [0.5, 0.3, 0.2]])
    scores = compute_scores(predicted, votes, ["a", "b"])
    assert scores["accuracy"] == pytest.approx(1 / 1.5)
    assert scores["uar"] == 0.5


def test_no_items_give_nan_and_a_zero_probability_gives_a_finite_loss():
    assert np.isnan(list(compute_scores(np.empty((0, 2)), np.empty((0, 2))).values())).all()
    assert 50 < compute_scores(np.array([[1.0, 0]]), np.array([[0, 2.0]]))["kl"] < 100
