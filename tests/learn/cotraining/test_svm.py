import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logit
from scipy.stats import spearmanr
from sklearn.calibration import CalibratedClassifierCV
from sklearn.model_selection import PredefinedSplit
from sklearn.svm import SVC

from affectflow.learn.cotraining import pairwise
from affectflow.learn.cotraining.loop import Samples
from affectflow.learn.cotraining.svm import (
    SvmTrainer,
    assign_stratified_folds,
    compute_class_probabilities,
    compute_cubic_kernel,
    compute_linear_kernel,
)

KERNELS = {"linear": compute_linear_kernel, "poly": compute_cubic_kernel}


def build_problem(seed, classes, kernel, penalty, count=48):
    """Our probabilities' inputs and scikit-learn's SVM. The last ten items are unlabelled."""
    rng, y = np.random.default_rng(seed), np.arange(count + 10) % classes
    X = rng.normal(size=(classes, 6))[y] + rng.normal(size=(len(y), 6))
    y[count:] = -1
    trainer = SvmTrainer(Samples(X), np.asarray, KERNELS[kernel], penalty)
    reference = SVC(kernel=kernel, gamma="auto", C=penalty, decision_function_shape="ovo")
    return X, y, trainer, reference


@given(st.integers(0, 999), st.integers(2, 4), st.sampled_from(list(KERNELS)), st.floats(0.01, 2))
def test_decisions_match_libsvm_within_its_tolerance(seed, classes, kernel, penalty):
    X, y, trainer, reference = build_problem(seed, classes, kernel, penalty)
    expected = reference.fit(X[y >= 0], y[y >= 0]).decision_function(X)
    [machine] = trainer.fit([y], ())
    actual = machine.compute_decisions(trainer.pool)
    error = (-actual[:, 0] if classes == 2 else actual) - expected
    # Both stop at a tolerance of 1e-3, and may take tied steps in another order on the way.
    assert np.abs(error).max() < 5e-3 * max(1, np.abs(expected).max())


@pytest.mark.parametrize(("kernel", "penalty"), [("linear", 1), ("poly", 0.05)])
def test_probabilities_match_scikit_learns(kernel, penalty):
    X, y, trainer, reference = build_problem(0, 2, kernel, penalty)
    folds = PredefinedSplit(assign_stratified_folds(y[y >= 0]))
    reference = CalibratedClassifierCV(reference, cv=folds, ensemble=False).fit(
        X[y >= 0], y[y >= 0]
    )
    [machine] = trainer.fit([y], ())
    assert np.allclose(
        machine(trainer.prepare(Samples(X + 1))), reference.predict_proba(X + 1), atol=1e-3
    )


@given(st.integers(0, 999), st.integers(2, 9))
def test_coupling_recovers_probabilities_from_their_pairs(seed, classes):
    y_true = np.random.default_rng(seed).dirichlet(np.full(classes, 2), 5)
    first, second = np.triu_indices(classes, k=1)
    decisions = logit(y_true[:, first] / (y_true[:, first] + y_true[:, second]))
    assert np.allclose(
        compute_class_probabilities(decisions, np.tile([1, 0], (len(first), 1))), y_true
    )


def test_one_label_a_class_is_enough():
    _, y, trainer, _ = build_problem(0, 3, "linear", 1, count=3)
    assert trainer.fit([y], ())[0](trainer.pool)[:3].argmax(axis=1).tolist() == [0, 1, 2]


def test_identical_rows_get_uniform_probabilities():
    trainer = SvmTrainer(Samples(np.zeros((8, 2))), np.asarray, compute_linear_kernel, 1)
    assert np.allclose(trainer.fit([np.arange(8) % 2], ())[0](trainer.pool), 0.5)


def test_a_kernel_too_large_to_store_gives_the_same(monkeypatch):
    _, y, stored, _ = build_problem(0, 3, "poly", 0.05)
    monkeypatch.setattr(pairwise, "MAX_STORED", 200)
    streamed = build_problem(0, 3, "poly", 0.05)[2]
    assert stored.pool.stored is not None and streamed.pool.stored is None
    assert np.allclose(*(each.fit([y], ())[0](each.pool) for each in (stored, streamed)))


@given(st.integers(0, 9999), st.sampled_from(list(KERNELS)))
def test_probabilities_follow_the_svm_even_where_validation_labels_contradict_it(seed, kernel):
    X, y = np.random.default_rng(seed).normal(size=(24, 6)), np.array([0, 1, 0, 1] + [-1] * 20)
    trainer = SvmTrainer(Samples(X), np.asarray, KERNELS[kernel], 0.05)
    reference = SVC(kernel=kernel, gamma="auto", C=0.05).fit(X[:4], y[:4]).decision_function(X)
    [machine] = trainer.fit([y], ())
    assert spearmanr(machine(trainer.pool)[:, 1], reference).statistic > 0.9
