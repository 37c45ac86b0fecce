import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax

from affectflow.learn.calibration import apply_temperature, fit_calibration, fit_temperature


def generate_gaussian_logits(frequencies):
    """Logits for which Bayes' rule gives softmax(2 * logits + log(prior))."""
    rng = np.random.default_rng(0)
    y_true = np.eye(3)[rng.choice(3, 20_000, p=frequencies)]
    return rng.standard_normal(y_true.shape) + 2 * y_true, y_true


@pytest.mark.parametrize("prior", [[0.7, 0.2, 0.1], [1 / 3] * 3])
def test_it_finds_bayes_rule_under_either_prior(prior):
    logits, y_true = generate_gaussian_logits([0.7, 0.2, 0.1])
    bias = np.array([0.2, -0.2, 0])
    fitted = fit_calibration(logits + bias, y_true, np.array(prior))
    expected = softmax(2 * logits + np.log(prior), axis=1)
    assert fitted.inverse_temperature == pytest.approx(2, abs=0.06)
    assert np.abs(fitted.predict_proba(logits + bias) - expected).mean() < 0.005


def test_the_prior_limits_confidence_from_four_samples():
    logits, y_true = np.array([[1.0, -1], [-1, 1]] * 2), np.array([[1.0, 0], [0, 1]] * 2)
    assert 0.8 < fit_calibration(logits, y_true, np.full(2, 0.5)).predict_proba(logits).max() < 0.97


def test_a_class_that_its_fold_did_not_know_changes_nothing():
    logits, y_true = (part[:200] for part in generate_gaussian_logits([0.4, 0.3, 0.3]))
    prior = np.full(3, 1 / 3)
    more = np.vstack([logits, [3, -3, -np.inf]]), np.vstack([y_true, [0, 0, 1]])
    assert fit_calibration(*more, prior).inverse_temperature == pytest.approx(
        fit_calibration(logits, y_true, prior)[0]
    )


@given(st.integers(0, 12), st.integers(2, 5), st.floats(0, 100), st.integers(0, 99))
def test_any_logits_give_probabilities(items, classes, scale, seed):
    rng = np.random.default_rng(seed)
    logits = scale * rng.standard_normal((items, classes))
    logits[:, 1:][rng.random((items, classes - 1)) < 0.3] = -np.inf
    y_true = np.eye(classes)[rng.integers(classes, size=items)]
    fitted = fit_calibration(logits, y_true, rng.dirichlet(np.full(classes, 5)))
    assert fitted.inverse_temperature > 0
    np.testing.assert_allclose(fitted.predict_proba(logits).sum(axis=1), 1)


@given(st.floats(0.3, 7))
def test_the_generating_temperature_is_recovered(temperature):
    logits = np.random.default_rng(0).standard_normal((50, 4))
    probabilities, targets = softmax(logits, axis=1), softmax(logits / temperature, axis=1)
    assert fit_temperature(probabilities, targets) == pytest.approx(temperature, rel=5e-3)
    np.testing.assert_allclose(apply_temperature(probabilities, temperature), targets)
