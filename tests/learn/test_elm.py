import numpy as np
import pytest
from scipy.special import expit
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GroupKFold, cross_val_predict

from affectflow.learn._preprocessing import sample_validation_mask
from affectflow.learn.elm import ElmClassifier, HiddenLayer
from voted_corpus import draw_votes

FEATURES, VOTES, SPEAKERS = draw_votes()
SOFT_LABELS = VOTES / 5


def compute_activations(model):
    standardised = (FEATURES - FEATURES.mean(axis=0)) / FEATURES.std(axis=0)
    return expit(standardised.astype(float) @ model.layer_.weights + model.layer_.biases)


@pytest.mark.parametrize("units", [40, 500])
def test_weights_are_the_closed_form_solution(units):
    model = ElmClassifier(units, penalties=[2.0]).fit(FEATURES, VOTES)
    hidden = compute_activations(model)
    expected = np.linalg.inv(hidden.T @ hidden + 2 * np.eye(units)) @ hidden.T @ SOFT_LABELS
    np.testing.assert_allclose(model.coef_, expected, atol=1e-5)
    raised = np.maximum(hidden @ expected, 1e-3)
    assert (raised == 1e-3).any()
    probabilities = raised / raised.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(model.predict_proba(FEATURES), probabilities, atol=1e-5)


def test_cross_entropy_is_logistic_regression_on_the_hidden_layer():
    model = ElmClassifier(40, loss="cross_entropy", penalties=[2.0]).fit(FEATURES, VOTES)
    hidden = compute_activations(model)
    reference = LogisticRegression(alpha=2, fit_intercept=False, tol=1e-8, max_iter=1000)
    reference.fit(hidden.repeat(4, axis=0), np.tile(range(4), len(hidden)), SOFT_LABELS.ravel())
    np.testing.assert_allclose(
        model.predict_proba(FEATURES), reference.predict_proba(hidden), atol=3e-3
    )


def test_the_penalty_minimises_the_validation_loss():
    model = ElmClassifier(40).fit(FEATURES, VOTES, groups=SPEAKERS)
    rng = np.random.default_rng(0)
    HiddenLayer.draw(8, 40, 1, rng)
    validation_mask, hidden = sample_validation_mask(SPEAKERS, rng), compute_activations(model)
    assert not set(SPEAKERS[validation_mask]) & set(SPEAKERS[~validation_mask])

    def error(penalty):
        ridge = Ridge(penalty, fit_intercept=False).fit(
            hidden[~validation_mask], SOFT_LABELS[~validation_mask]
        )
        return ((ridge.predict(hidden[validation_mask]) - SOFT_LABELS[validation_mask]) ** 2).sum()

    assert model.penalty_ == min(model.penalties, key=error)


def test_units_do_not_saturate_on_wide_features():
    rng = np.random.default_rng(0)
    hidden = HiddenLayer.draw(1552, 500, 1, rng).activate(rng.standard_normal((50, 1552)))
    assert np.mean((hidden < 0.02) | (hidden > 0.98)) < 0.01


def test_labels_are_one_hot_votes_and_minus_one_is_unlabelled():
    labels = VOTES.argmax(axis=1) + 10
    labels[:20] = -1
    by_label = ElmClassifier(20).fit(FEATURES, labels)
    by_votes = ElmClassifier(20).fit(FEATURES[20:], np.eye(4)[labels[20:] - 10])
    np.testing.assert_array_equal(by_label.coef_, by_votes.coef_)
    np.testing.assert_array_equal(by_label.predict(FEATURES), by_votes.predict(FEATURES) + 10)


def test_it_works_in_scikit_learns_tools():
    names = np.array(list("abcd"))[VOTES.argmax(axis=1)]
    model = clone(ElmClassifier(30))
    predicted = cross_val_predict(model, FEATURES, names, groups=SPEAKERS, cv=GroupKFold(3))
    assert np.mean(predicted == names) > 0.55


@pytest.mark.parametrize(
    ("model", "votes"),
    [(ElmClassifier(loss="hinge"), VOTES), (ElmClassifier(), -VOTES), (ElmClassifier(), 0 * VOTES)],
)
def test_invalid_arguments_raise(model, votes):
    with pytest.raises(ValueError, match=r"must|Negative"):
        model.fit(FEATURES, votes)
