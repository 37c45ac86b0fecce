import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from affectflow.learn import auto
from affectflow.learn.semi_supervised import student
from affectflow.learn.view_weights import fit_ridge_view_weights, fit_stacking_weights


def generate_views(count, seed=0):
    """Only the first says anything of the class."""
    rng = np.random.default_rng(seed)
    y = np.arange(count) % 3
    views = [rng.normal(size=(count, 10)) + 1.5 * np.eye(10)[y], rng.normal(size=(count, 100))]
    return views, y, rng.integers(0, 12, count)


@given(st.integers(0, 1000), st.floats(0.05, 0.95))
def test_stacking_recovers_the_generating_weights(seed, weight):
    outputs = np.random.default_rng(seed).normal(size=(2, 50, 3))
    outputs /= outputs.std(axis=(1, 2), keepdims=True)
    targets = weight * outputs[0] + (1 - weight) * outputs[1]
    # The size of a view's outputs must not matter.
    actual = fit_stacking_weights([outputs[0], outputs[1] / 50], targets)
    np.testing.assert_allclose(actual, [weight, 1 - weight], atol=1e-4)


@pytest.mark.parametrize("speakers", [1, 2, 12])
def test_the_informative_view_has_the_largest_weight(speakers):
    views, y, groups = generate_views(400)
    weights = fit_ridge_view_weights(views, np.eye(3)[y], groups % speakers)
    assert weights[0] > 0.8 and weights.sum() == pytest.approx(1)


def test_a_view_that_only_knows_the_speakers_counts_little():
    views, y, _ = generate_views(600)
    groups = np.arange(600) % 30  # Each has one class.
    weights = fit_ridge_view_weights([views[0], np.eye(30)[groups]], np.eye(3)[y], groups)
    assert weights[0] > 0.8


def fit_with_and_without_weights(monkeypatch, labelled):
    views, y, groups = generate_views(600)
    y[labelled:] = -1
    weighted = auto.AutoClassifier([10, 100]).fit(np.hstack(views), y, groups)
    monkeypatch.setattr(student, "fit_ridge_view_weights", lambda *_: np.array([0.5, 0.5]))
    return weighted, auto.AutoClassifier([10, 100]).fit(np.hstack(views), y, groups)


def test_stacked_weights_help_auto_with_many_labels(monkeypatch):
    views, y, _ = generate_views(5000, seed=1)
    learners = fit_with_and_without_weights(monkeypatch, 600)
    weighted, even = ((model.predict(np.hstack(views)) == y).mean() for model in learners)
    assert weighted > even + 0.005


def test_stacking_is_not_used_for_a_small_sample(monkeypatch):
    weighted, even = fit_with_and_without_weights(monkeypatch, 30)
    np.testing.assert_array_equal(weighted.coef_, even.coef_)
