"""Transfer learning and domain adaptation on synthetic corpora."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import balanced_accuracy_score, log_loss

from affectflow.learn import transfer
from affectflow.learn.auto import AutoClassifier
from affectflow.learn.label_next import label_next
from affectflow.learn.lending import Lender, lend
from affectflow.learn.semi_supervised.domain_adaptation import (
    LogitMixture,
    compute_between_speaker_fraction,
)
from affectflow.learn.semi_supervised.nuisance import estimate_lexical_component

SIZES = [80, 40]
RNG = np.random.default_rng(0)
MEANS = RNG.normal(size=(6, 3)) @ RNG.normal(0, 0.17, (3, 120))
VOICES = RNG.normal(0, 0.3, (8, 120))


def generate_corpus(
    seed, classes=(0, 1, 2, 3), priors=None, speakers=12, one_class_each=False, shift=0
):
    """Six classes differ in the same three directions. `shift` simulates another microphone."""
    rng = np.random.default_rng(seed)
    groups = np.repeat(np.arange(speakers), 40)
    y = groups % len(classes) if one_class_each else rng.choice(len(classes), len(groups), p=priors)
    voices = rng.normal(size=(speakers, 8)) @ VOICES
    X = MEANS[list(classes)][y] + voices[groups] + rng.normal(size=(len(y), 120))
    return (X + shift * (MEANS[2] - MEANS[3])).astype(np.float32), y, groups


def build_lender(classes, target_classes, shuffled=False, views=(0, 1)):
    X, y, groups = generate_corpus(50, classes, speakers=40)
    votes = np.eye(len(classes))[np.random.default_rng(0).permutation(y) if shuffled else y]
    view_statistics = [lend(view, votes, groups) for view in np.split(X, [80], axis=1)]
    return Lender(
        [
            statistics if index in views else None
            for index, statistics in enumerate(view_statistics)
        ],
        target_classes,
    )


def keep_first_labels(y, count):
    ranks = np.array([(y[:row] == label).sum() for row, label in enumerate(y)])
    return np.where(ranks < count, y, -1)


def measure_uar(lenders, count, pool=True):
    test, y_true, _ = generate_corpus(99, speakers=40)
    scores = []
    for seed in range(4):
        X, y, groups = generate_corpus(seed)
        order = np.random.default_rng(0).permutation(len(y))
        X, y, groups = X[order], keep_first_labels(y[order], count), groups[order]
        rows = slice(None) if pool else y >= 0
        model = AutoClassifier(SIZES).fit(X[rows], y[rows], groups[rows], lenders=lenders)
        scores.append(balanced_accuracy_score(y_true, model.predict(test)))
    return np.mean(scores)


@pytest.mark.parametrize("pool", [True, False])
def test_a_source_corpus_helps_though_no_class_name_matches(pool):
    assert (
        measure_uar([build_lender((2, 3, 4, 5), [-1] * 4)], 2, pool)
        > measure_uar([], 2, pool) + 0.05
    )


@pytest.mark.slow
def test_matching_names_help_more_and_wrong_ones_do_little_harm():
    right, none, wrong = (
        measure_uar([build_lender(range(4), target_classes)], 2)
        for target_classes in ([0, 1, 2, 3], [-1] * 4, [1, 2, 3, 0])
    )
    assert right > none + 0.01 and wrong > none - 0.02


def test_a_source_corpus_may_lack_a_view():
    assert (
        measure_uar([build_lender(range(4), [0, 1, 2, 3], views=[0])], 2)
        > measure_uar([], 2) + 0.03
    )


def test_shuffled_labels_lend_nothing():
    X, y, groups = generate_corpus(0)
    shuffled = [build_lender(range(4), [0, 1, 2, 3], shuffled=True)]
    models = [
        AutoClassifier(SIZES).fit(X, keep_first_labels(y, 5), groups, lenders=lenders)
        for lenders in ([], shuffled)
    ]
    np.testing.assert_array_equal(models[0].coef_, models[1].coef_)


def test_transfer_does_no_harm_when_all_rows_are_labelled():
    assert measure_uar([build_lender((4, 5), [-1, -1])], 1000) > measure_uar([], 1000) - 0.01


def test_transfer_lowers_the_log_loss_of_a_small_vote_sample():
    (X, y, groups), (test, y_true, _) = generate_corpus(0), generate_corpus(99)
    rows = np.arange(0, len(y), 12)
    votes = 1 + 6 * np.eye(4)[y[rows]]
    baseline, transferred = (
        AutoClassifier(SIZES).fit(X[rows], votes, groups[rows], lenders=lenders).predict_proba(test)
        for lenders in ([], [build_lender(range(6), [0, 1, 2, 3, -1, -1])])
    )
    assert log_loss(y_true, transferred) < log_loss(y_true, baseline) - 0.03


def test_source_statistics_equal_the_sample_means_and_covariance():
    X, y, groups = generate_corpus(0)
    standard = ((X - X.mean(axis=0)) / X.std(axis=0))[:, :10]
    statistics = lend(X[:, :10], np.eye(4)[y], groups)
    means = np.array([standard[y == label].mean(axis=0) for label in range(4)])
    shrunk = (statistics.class_means * means).sum() / (means**2).sum()
    assert 0.7 < shrunk < 1
    np.testing.assert_allclose(statistics.class_means, shrunk * means, atol=1e-4)
    residuals = standard - means[y]
    residuals -= np.array([residuals[groups == group].mean(axis=0) for group in range(12)])[groups]
    np.testing.assert_allclose(
        statistics.within_factor.T @ statistics.within_factor,
        np.cov(residuals.T, bias=True),
        atol=1e-3,
    )


def test_a_truncated_covariance_keeps_the_total_variance():
    X, y, groups = generate_corpus(0)
    statistics = lend(X, np.eye(4)[y], groups)
    total_variance = (statistics.within_factor**2).sum() + 120 * statistics.residual_variance
    # The noise has variance 1, and centring 40 rows per speaker removes 1/40 of it.
    assert len(statistics.within_factor) == 30
    assert total_variance == pytest.approx(39 / 40 * (1 / X.var(axis=0)).sum(), rel=0.03)


def test_two_classes_lend_fishers_direction():
    source = build_lender((0, 1), [0, 1], views=[0])
    statistics = source.loans[0]
    noise = (
        statistics.within_factor.T @ statistics.within_factor
        + statistics.residual_variance * np.eye(80)
    )
    fisher = np.linalg.solve(
        noise + transfer.NOISE_FLOOR * 80 * np.eye(80), np.diff(statistics.class_means.T)
    )
    projection = transfer.fit_transfer_projection([source], SIZES, 2)
    for direction in projection.directions[:, -1], np.diff(projection.matched_class_weights)[:, 0]:
        assert abs(np.corrcoef(direction[:80], fisher[:, 0])[0, 1]) > 0.999
        assert not direction[80:].any()


def test_the_lexical_component_is_recovered_and_near_zero_without_repeats():
    rng = np.random.default_rng(0)
    X, _, groups = generate_corpus(0)
    lexical = rng.normal(size=(10, 120))[rng.integers(0, 10, len(X))]
    lexical -= lexical.mean(axis=0)
    X = X - np.array([X[groups == group].mean(axis=0) for group in range(12)])[groups]
    assert (estimate_lexical_component(X + lexical, groups) - lexical).var() < 0.1 * lexical.var()
    assert estimate_lexical_component(X, groups).var() < 0.02 * X.var()


def measure_accuracies(**design):
    """Return the accuracy before and after adapting to a target corpus with this `design`."""
    model = AutoClassifier(SIZES).fit(*generate_corpus(50, speakers=40))
    X, y, groups = generate_corpus(1, **design)
    before = model.predict(X)
    adapted = model.adapted(X, groups).predict(X)
    np.testing.assert_array_equal(model.predict(X), before)
    return np.mean(before == y), np.mean(adapted == y)


@pytest.mark.parametrize("one_class_each", [False, True])
def test_adaptation_corrects_a_feature_shift(one_class_each):
    stored, adapted = measure_accuracies(shift=0.6, one_class_each=one_class_each)
    assert adapted > stored + 0.1


@pytest.mark.parametrize("priors", [(0.05, 0.05, 0.85, 0.05), (0, 0, 1, 0)])
def test_adaptation_keeps_a_single_class_corpus_in_its_class(priors):
    # Taking away the corpus's mean would leave 40 to 70% right.
    assert measure_accuracies(priors=priors)[1] > 0.8


def test_the_mixture_finds_a_planted_shift_and_how_common_the_classes_are():
    rng = np.random.default_rng(0)

    def sample_logits(y):
        raw = 6 * np.eye(3)[y] + rng.normal(size=(len(y), 3))
        return raw - raw.mean(axis=1, keepdims=True)

    trained, new = np.arange(900) % 3, rng.choice(3, 2000, p=[0.7, 0.2, 0.1])
    shift, frequencies = LogitMixture.fit(
        sample_logits(trained), np.eye(3)[trained]
    ).estimate_shift(sample_logits(new) + np.array([1, -1, 0]))
    np.testing.assert_allclose(shift, [1, -1, 0], atol=0.25)
    np.testing.assert_allclose(frequencies, [0.7, 0.2, 0.1], atol=0.04)


def test_between_speaker_fraction_matches_a_manual_calculation():
    # Within speakers the squares add up to 4 on 2 degrees of freedom; in all, to 20 on 3.
    assert compute_between_speaker_fraction(
        np.array([[0.0], [2], [4], [6]]), np.array([*"aabb"])
    ) == pytest.approx(0.7)


@pytest.mark.slow
@given(st.integers(0, 99), st.integers(1, 70), st.integers(1, 5), st.booleans())
def test_any_small_corpus_can_lend_borrow_and_be_adapted_to(seed, items, speakers, voted):
    rng = np.random.default_rng(seed)
    X = rng.choice([0, 0, 1, 2.5, np.nan], (items + 4, 5))
    y, groups = np.arange(items + 4) % 2, rng.integers(0, speakers, items + 4)
    X[:, 0] = y * (seed % 2)
    lenders = [Lender([lend(X, np.eye(3)[y], groups)], [1, -1, 0])]
    targets = (
        2 * (keep_first_labels(y, 2)[:, None] == np.arange(3)) if voted else keep_first_labels(y, 2)
    )
    model = AutoClassifier().fit(X, targets, groups, lenders=lenders)
    adapted = model.adapted(X[:items], groups[:items])
    np.testing.assert_allclose(adapted.predict_proba(X).sum(axis=1), 1)
    assert sorted(label_next(adapted, X, targets, groups, 99)) == list(range(4, items + 4))


@pytest.mark.parametrize("unlabelled", [[0, 0, 0, 0], -1, None, np.nan, ""])
def test_an_adapted_model_suggests_items_of_a_corpus_without_any_label(unlabelled):
    X, y, groups = generate_corpus(1, shift=0.6)
    model = AutoClassifier(SIZES).fit(*generate_corpus(50)).adapted(X, groups)
    chosen = label_next(model, X, np.array([unlabelled] * len(X)), groups, 40)
    assert len(set(chosen)) == 40 and len(set(y[chosen])) == 4


def test_an_adapted_model_suggests_the_other_rows_when_one_class_is_labelled():
    X, _, groups = generate_corpus(1, speakers=2)
    model = AutoClassifier(SIZES).fit(*generate_corpus(50)).adapted(X, groups)
    y = np.where(np.arange(len(X)) < 3, 1, -1)
    assert sorted(label_next(model, X, y, groups, 99)) == list(range(3, len(X)))
