"""`supervised`, `auto` and `label_next` on synthetic speakers. See docs/auto.md for real data."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from sklearn.base import clone
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score, log_loss
from sklearn.preprocessing import StandardScaler, normalize

from affectflow.learn._gaussian_process import select_by_variance_reduction
from affectflow.learn._preprocessing import stack_augmented
from affectflow.learn.auto import AutoClassifier
from affectflow.learn.kernel_votes import KernelVoteClassifier
from affectflow.learn.label_next import label_next
from affectflow.learn.semi_supervised import teacher
from affectflow.learn.semi_supervised.student import fit_discriminant_layer, impute_augmented_rows
from affectflow.learn.semi_supervised.teacher import fit_cca_projection
from affectflow.learn.supervised import SupervisedClassifier, fit_logistic_layer

SIZES = [40, 20]
ESTIMATORS = pytest.mark.parametrize("estimator", [SupervisedClassifier, AutoClassifier])


def generate_corpus(
    seed, speakers=16, each=40, priors=(0.25,) * 4, voice=1.0, one_class_each=False
):
    """Classes and speakers each shift the features; speakers do so along a few directions."""
    world, rng = np.random.default_rng(0), np.random.default_rng(seed + 1)
    means, voices = world.normal(0, 0.35, (len(priors), 60)), world.normal(0, voice, (6, 60))
    groups = np.repeat(np.arange(speakers), each)
    y = rng.choice(len(priors), len(groups), p=priors)
    y = groups % len(priors) if one_class_each else y
    offsets = rng.normal(0, 0.5, (speakers, 6)) @ voices
    X = means[y] + offsets[groups] + rng.normal(size=(len(y), 60))
    return X.astype(np.float32), y, groups.astype(str)


def sample_labels(y, per_class, seed=0):
    rng = np.random.default_rng(seed)
    partial_labels = np.full(len(y), -1)
    for label in np.unique(y):
        partial_labels[rng.permutation(np.flatnonzero(y == label))[:per_class]] = label
    return partial_labels


def measure_gain(hide, regroup=lambda groups: groups, **design):
    """Return the mean UAR difference on unseen speakers, over four training sets."""
    test, y_true, _ = generate_corpus(99, **{**design, "speakers": 100, "each": 20})
    gains = []
    for seed in range(4):
        X, y, groups = generate_corpus(seed, **design)
        auto, supervised = (
            balanced_accuracy_score(y_true, model.fit(X, hide(y), regroup(groups)).predict(test))
            for model in (AutoClassifier(SIZES), SupervisedClassifier(SIZES))
        )
        gains.append(auto - supervised)
    return np.mean(gains)


@pytest.mark.parametrize("priors", [(0.8, 0.2), (0.6, 0.3, 0.1)])
def test_supervised_is_balanced_logistic_regression_on_scaled_views(priors):
    X, y, _ = generate_corpus(0, priors=priors)
    y[100:] = -1
    scaled = np.clip(StandardScaler().fit_transform(X), -5, 5) / np.sqrt([40] * 40 + [20] * 20)
    reference = LogisticRegression(alpha=0.2, class_weight="balanced").fit(scaled[:100], y[:100])
    actual = SupervisedClassifier(SIZES).fit(X, y)
    np.testing.assert_allclose(actual.predict_proba(X), reference.predict_proba(scaled), atol=1e-3)


@given(st.integers(0, 1000), st.integers(1, 60), st.integers(2, 4))
def test_split_votes_count_as_weighted_items_of_each_class(seed, width, classes):
    rng = np.random.default_rng(seed)
    X, soft_labels = rng.normal(size=(30, width)), rng.dirichlet(np.ones(classes), 30)
    soft_labels[:5] = 0
    rows, y = np.nonzero(soft_labels)
    weights = soft_labels[rows, y] * 25 / classes / soft_labels.sum(axis=0)[y]
    reference = LogisticRegression(alpha=0.2, max_iter=1000).fit(X[rows], y, sample_weight=weights)
    coef, intercept = fit_logistic_layer(X, soft_labels)
    actual = softmax(X @ coef.T + intercept, axis=1)
    np.testing.assert_allclose(actual, reference.predict_proba(X), atol=5e-3)


@given(st.integers(0, 1000), st.integers(6, 30), st.integers(1, 30), st.integers(2, 4))
def test_the_student_equals_regularised_lda(seed, items, width, classes):
    rng = np.random.default_rng(seed)
    X, soft_labels = rng.normal(1, 1, (items, width)), rng.dirichlet(np.ones(classes), items)
    means = soft_labels.T @ X / soft_labels.sum(axis=0)[:, None]
    within = sum((X - m).T * s @ (X - m) for m, s in zip(means, soft_labels.T, strict=True)) / items
    precision = np.linalg.inv(within + 0.1 * np.eye(width))
    expected = np.transpose([-((X - m) @ precision * (X - m)).sum(axis=1) / 2 for m in means])
    coef, intercept = fit_discriminant_layer(X, soft_labels, 0.1)
    logits = X @ coef.T + intercept
    np.testing.assert_allclose(np.diff(logits), np.diff(expected), atol=1e-7)


def test_the_teacher_equals_scikit_learns_gaussian_process():
    X, y, _ = generate_corpus(0, speakers=2, priors=(0.5, 0.5))
    space, partial_labels = normalize(X.astype(float)), sample_labels(y, 6)
    kernel = RBF(teacher.KERNEL_DECAY**-0.5) + ConstantKernel(1)
    reference = GaussianProcessRegressor(kernel, alpha=teacher.LABEL_NOISE, optimizer=None)
    expected = reference.fit(
        space[partial_labels >= 0], 2.0 * partial_labels[partial_labels >= 0] - 1
    ).predict(space)
    train, soft_labels = space[partial_labels >= 0], np.eye(2)[partial_labels[partial_labels >= 0]]
    scores = teacher.LabelRegression.fit(train @ train.T, soft_labels).predict(space, train, None)
    np.testing.assert_allclose(scores[:, 1], expected / 2**0.5, atol=1e-6)


def test_the_teacher_drops_labels_of_common_classes_first():
    soft_labels = np.array([[1, 0, 0]] * 50 + [[0, 1, 0]] * 3 + [[0.9, 0, 0.1], [0, 0, 0]])
    rows = teacher.select_labelled_rows(soft_labels, 10)
    assert len(rows) == 10 and rows[-4:].tolist() == [50, 51, 52, 53]


def test_cca_prefers_a_shared_factor_to_one_views_high_variance_noise():
    rng = np.random.default_rng(0)
    common = rng.normal(size=(2000, 1))
    views = [rng.normal(size=(2000, 5)) * [0.3, 1, 1, 1, 8] for _ in range(2)]
    for view in views:
        view[:, :1] += common
    views = [view - view.mean(axis=0) for view in views]
    shared = np.hstack(views) @ fit_cca_projection(views)
    strongest = shared.var(axis=0).argmax()
    assert abs(np.corrcoef(shared[:, strongest], common[:, 0])[0, 1]) > 0.95
    assert shared[:, strongest].var() > 0.99 * shared.var(axis=0).sum()


def test_speaker_ids_increase_the_gain_from_unlabelled_data():
    with_speakers = measure_gain(lambda y: sample_labels(y, 5))
    without_speakers = measure_gain(lambda y: sample_labels(y, 5), regroup=lambda groups: None)
    assert with_speakers > 0.15 and with_speakers > without_speakers + 0.15


@pytest.mark.parametrize(
    ("hide", "design"),
    [
        pytest.param(lambda y: y, {}, id="every label"),
        pytest.param(
            lambda y: sample_labels(y, 5), {"priors": (0.85, 0.1, 0.05)}, id="uneven pool"
        ),
        pytest.param(
            lambda y: np.where(np.arange(len(y)) % 5, -1, y),
            {"priors": (0.85, 0.1, 0.05)},
            id="uneven labels",
        ),
        pytest.param(
            lambda y: sample_labels(y, 10),
            {"one_class_each": True, "voice": 0.3},
            id="a class a speaker",
        ),
        pytest.param(lambda y: sample_labels(y, 5), {"speakers": 1, "each": 400}, id="one speaker"),
        pytest.param(
            lambda y: sample_labels(y, 5), {"speakers": 400, "each": 1}, id="a clip a speaker"
        ),
    ],
)
def test_auto_is_no_worse_than_supervised(hide, design):
    assert measure_gain(hide, **design) > -0.01


@ESTIMATORS
def test_a_prediction_does_not_depend_on_the_batch(estimator):
    X, y, groups = generate_corpus(0, speakers=4)
    X[::7, 3] = np.nan
    model = clone(estimator(SIZES)).fit(X, sample_labels(10 * y, 3), groups)
    np.testing.assert_allclose(model.predict_proba(X[:1]), model.predict_proba(X)[:1], atol=1e-6)
    assert set(model.predict(X)) == {0, 10, 20, 30}


def test_to_supervised_unanimous_votes_are_labels_and_a_class_without_votes_is_never_predicted():
    X, y, groups = generate_corpus(0, speakers=4)
    partial_labels = sample_labels(y, 3)
    votes = 3 * (partial_labels[:, None] == np.arange(5))
    by_votes = SupervisedClassifier(SIZES).fit(X, votes, groups).predict_proba(X)
    by_labels = SupervisedClassifier(SIZES).fit(X, partial_labels, groups).predict_proba(X)
    np.testing.assert_allclose(by_votes, np.pad(by_labels, [(0, 0), (0, 1)]), atol=1e-6)


def test_with_votes_on_every_item_auto_is_the_kernel_model():
    X, y, groups = generate_corpus(0, speakers=4)
    votes = 1 + 3 * (y[:, None] == np.arange(4))
    actual, kernel = (
        each(SIZES).fit(X, votes, groups) for each in (AutoClassifier, KernelVoteClassifier)
    )
    np.testing.assert_allclose(actual.predict_proba(X), kernel.predict_proba(X))


def test_items_without_votes_help_and_a_class_without_votes_is_never_predicted():
    (X, y, groups), (test, y_true, _) = (
        generate_corpus(0),
        generate_corpus(99, speakers=100, each=20),
    )
    votes = 3 * (sample_labels(y, 5)[:, None] == np.arange(5))
    actual, kernel = (
        each(SIZES).fit(X, votes, groups).predict_proba(test)
        for each in (AutoClassifier, KernelVoteClassifier)
    )
    assert actual.argmax(axis=1).max() == 3
    assert np.mean(actual.argmax(axis=1) == y_true) > np.mean(kernel.argmax(axis=1) == y_true) + 0.1
    assert log_loss(y_true, actual, labels=range(5)) < log_loss(y_true, kernel, labels=range(5))


@ESTIMATORS
def test_split_votes_count_proportionally(estimator):
    X = np.repeat([[-1.0], [0], [1]], 10, axis=0)
    votes = np.repeat([[3, 2], [1, 1], [2, 3]], 10, axis=0)
    first = estimator().fit(X, votes).predict_proba(X[::10])[:, 0]
    np.testing.assert_allclose(first, [0.6, 0.5, 0.4], atol=0.01)


@given(st.data(), st.integers(2, 8), st.lists(st.integers(1, 3), min_size=1, max_size=3))
def test_tiny_constant_and_missing_inputs_give_probabilities_and_a_list(data, items, sizes):
    def draw_values(values, count):
        return data.draw(st.lists(st.sampled_from(values), min_size=count, max_size=count))

    X = np.reshape(draw_values([0.0, 0.0, 1.0, -3e8, np.nan], items * sum(sizes)), (items, -1))
    y, groups = np.array([0, 1, *draw_values([-1, -1, 0, 2], items - 2)]), draw_values("ab", items)
    model = AutoClassifier(sizes).fit(X, y, groups)
    np.testing.assert_allclose(model.predict_proba(X).sum(axis=1), 1)
    assert sorted(label_next(model, X, y, groups, 99)) == np.flatnonzero(y < 0).tolist()


@pytest.mark.slow
def test_memory_is_subquadratic_in_the_row_count():
    X, y, groups = generate_corpus(0, speakers=100, each=200)
    partial_labels = sample_labels(y, 5)
    tracemalloc.start()
    label_next(AutoClassifier(SIZES).fit(X, partial_labels, groups), X, partial_labels, groups, 5)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < len(X) ** 2 / 2


@pytest.mark.parametrize(
    ("sizes", "y", "groups", "message"),
    [
        ([1, 2], [0, 1, -1], None, "view_sizes"),
        ([2], [0, 0, -1], None, "two classes"),
        ([2], [0, 1], None, "inconsistent numbers"),
        ([2], [0.5, 1.5, 2], None, "Unknown label type"),
        ([2], [0, 1, -1], ["a"], "inconsistent numbers"),
    ],
)
def test_bad_arguments_are_named(sizes, y, groups, message):
    with pytest.raises(ValueError, match=message):
        AutoClassifier(sizes).fit(np.eye(3, 2), y, groups)


def test_variance_reduction_prefers_clusters_to_outliers_and_skips_duplicates():
    clusters = np.array([0, 1, 1, 2, 2, 2])
    covariance = (clusters[:, None] == clusters).astype(float)
    assert clusters[select_by_variance_reduction(covariance, 0.06, np.ones(6), 3)].tolist() == [
        2,
        1,
        0,
    ]
    assert select_by_variance_reduction(covariance, 0.06, np.array([9, 1, 1, 1, 1, 1]), 1) == [0]


def test_a_longer_list_starts_with_the_shorter_and_names_each_unlabelled_item_once():
    X, y, groups = generate_corpus(0)
    partial_labels = sample_labels(y, 3)
    model = AutoClassifier(SIZES).fit(X, partial_labels, groups)
    short, full = (label_next(model, X, partial_labels, groups, count) for count in (10, 10_000))
    assert full[:10].tolist() == short.tolist()
    assert sorted(full) == np.flatnonzero(partial_labels < 0).tolist()
    assert len(set(groups[short])) >= 6


@pytest.mark.parametrize("seed", range(3))
def test_imputed_copies_follow_an_affine_degradation_of_each_feature(seed):
    rng = np.random.default_rng(seed)
    X, gains, offsets = rng.normal(size=(20, 5)), rng.random(5), rng.normal(size=5)
    copies = np.where(np.arange(20)[:, None] % 4, np.nan, gains * X + offsets)
    features, rows = impute_augmented_rows(*stack_augmented(X, copies), 20)
    np.testing.assert_allclose(features, np.vstack([X, gains * X[rows[20:]] + offsets]), atol=1e-6)


@pytest.mark.parametrize("copy_count", [0, 1, 3, 12])
def test_imputed_copies_reuse_the_residuals_of_real_ones_evenly(copy_count):
    rng = np.random.default_rng(copy_count)
    X, offsets = np.ones((12, 4)), 10.0 * np.arange(1, copy_count + 1)
    copies = np.full_like(X, np.nan)
    copied_rows = rng.permutation(12)[:copy_count]
    copies[copied_rows] = X[copied_rows] + offsets[:, None]
    features, rows = impute_augmented_rows(*stack_augmented(X, copies), 12)
    assert np.bincount(rows).tolist() == [2 if copy_count else 1] * 12
    expected = np.r_[np.zeros(12), np.repeat(offsets, 12 // max(copy_count, 1))]
    np.testing.assert_allclose(np.sort(features - X[rows], axis=0), np.tile(expected, (4, 1)).T)
