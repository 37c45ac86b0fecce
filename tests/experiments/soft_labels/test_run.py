from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import entropy
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import balanced_accuracy_score

from affectflow.core.votes import find_majority
from affectflow.errors import InputError
from affectflow.experiments.soft_labels.elm import (
    Block,
    BlockElm,
    build_label_forms,
    sample_equal_size,
)
from affectflow.experiments.soft_labels.settings import METHODS, ElmSettings
from affectflow.learn.elm import ElmClassifier
from voted_corpus import CLASSES, draw_votes, make_labels, run_experiment

FEATURES, VOTES, SPEAKERS = draw_votes()
LABELS = make_labels(VOTES, SPEAKERS)
COLUMNS = [f"p_{name}" for name in CLASSES]


@pytest.fixture(scope="module")
def results():
    return run_experiment(FEATURES, LABELS)


def get_predictions(results, method, trained_on="all"):
    query = f"method == '{method}' and trained_on == '{trained_on}' and variant == ''"
    return results.predictions.query(query).sort_values("segment")


def test_scores_have_one_row_for_each_key(results):
    scores = results.scores
    assert not scores.duplicated(["seed", "fold", "method", "trained_on", "tested_on"]).any()
    assert set(scores["method"]) == set(METHODS) - {"auto_unborrowed"}
    assert len(scores) == 6 * (3 * 5 + 2) * 5


def test_a_fold_matches_the_estimator_fitted_on_the_other_speakers(results):
    test_mask = SPEAKERS == "s2"
    model = ElmClassifier(30).fit(
        FEATURES[~test_mask], VOTES[~test_mask], groups=SPEAKERS[~test_mask]
    )
    expected = model.predict_proba(FEATURES[test_mask])
    np.testing.assert_allclose(
        get_predictions(results, "elm_soft")[COLUMNS][test_mask], expected, atol=1e-5
    )

    fold_scores = results.scores.query("fold == 2 and method == 'elm_soft' and trained_on == 'all'")
    fold_scores = fold_scores.set_index("tested_on")
    assert fold_scores.loc["all", "kl"] == pytest.approx(
        entropy(VOTES[test_mask], expected, axis=1).mean(), 1e-4
    )
    y_true = find_majority(VOTES[test_mask])
    for name, divisor in (("uar", 1), ("uar_balanced", VOTES[~test_mask].mean(axis=0))):
        y_pred = (expected / divisor).argmax(axis=1)
        uar = balanced_accuracy_score(y_true[y_true >= 0], y_pred[y_true >= 0])
        assert fold_scores.loc["majority", name] == pytest.approx(uar)


@pytest.mark.parametrize("loss", ["squared", "cross_entropy"])
def test_folds_of_one_block_train_on_each_other(loss):
    folds = np.select([SPEAKERS == "s0", SPEAKERS == "s1"], [0, 1], -1)
    subset_masks = np.column_stack([find_majority(VOTES) >= 0, np.ones(len(VOTES), dtype=bool)])
    targets, elm = build_label_forms(LABELS, "random", 0), ElmSettings(units=30, penalties=[1])
    model = BlockElm(FEATURES, Block(LABELS, folds), elm, seed=0)
    outputs = model.fit_grid(targets, subset_masks, loss).test_outputs
    for subset_mask, by_form in zip(subset_masks.T, outputs, strict=True):
        hidden = model.hidden[subset_mask & (folds != 1)].astype(float)
        for form, actual in enumerate(by_form):
            weights = REFERENCE_FITS[loss](hidden, targets[subset_mask & (folds != 1), form])
            np.testing.assert_allclose(actual[30:], model.hidden[folds == 1] @ weights, atol=0.02)


def fit_reference_ridge(hidden, targets):
    return Ridge(1, fit_intercept=False).fit(hidden, targets).coef_.T


def fit_reference_softmax(hidden, targets):
    model = LogisticRegression(fit_intercept=False, tol=1e-8, max_iter=1000)
    model.fit(hidden.repeat(4, axis=0), np.tile(range(4), len(hidden)), targets.ravel())
    return model.coef_.T


REFERENCE_FITS = {"squared": fit_reference_ridge, "cross_entropy": fit_reference_softmax}


@pytest.mark.parametrize("settings", [{}, {"blocks": 2}, {"test_speakers": ["s0", "s3"]}])
@pytest.mark.slow
def test_a_test_speakers_data_does_not_leak_into_their_predictions(settings):
    """Change all of a speaker's votes and all their features but one item's."""
    features, votes = FEATURES.copy(), VOTES.copy()
    features[1:30] = 50 * features[1:30] + 9
    votes[:30] = [5, 0, 0, 0]
    before, after = (
        run_experiment(f, make_labels(v, SPEAKERS), **settings).predictions.query(
            "segment == 'item00000'"
        )
        for f, v in ((FEATURES, VOTES), (features, votes))
    )
    assert len(before) > 30
    np.testing.assert_allclose(before[COLUMNS], after[COLUMNS], atol=1e-4)


def test_onehot_trains_without_items_that_have_no_majority(results):
    on_all, on_majority = (
        get_predictions(results, "elm_onehot", name) for name in ("all", "majority")
    )
    np.testing.assert_array_equal(on_all[COLUMNS], on_majority[COLUMNS])
    assert not np.allclose(
        on_all[COLUMNS], get_predictions(results, "elm_plurality")[COLUMNS], atol=0.01
    )
    empty = results.scores.query("method == 'elm_onehot' and trained_on == 'no_majority'")
    assert empty["ce"].isna().all()
    assert (empty["items"] == 0).all()


def test_a_seed_is_independent_of_the_other_seeds_and_methods(results):
    both = run_experiment(FEATURES, LABELS, seeds=2, methods=["elm_soft"], each_view=False)
    first, second = (
        get_predictions(both, "elm_soft").query(f"seed == {n}")[COLUMNS] for n in (0, 1)
    )
    np.testing.assert_array_equal(first, get_predictions(results, "elm_soft")[COLUMNS])
    assert not np.allclose(first, second, atol=1e-3)


def test_the_papers_normalisation_removes_a_speakers_offset():
    shifted = FEATURES + 5 * (SPEAKERS == "s1")[:, None].astype(np.float32)
    original, shifted_scores = (
        run_experiment(features, LABELS, methods="paper", both_losses=False).scores
        for features in (FEATURES, shifted)
    )
    pd.testing.assert_series_equal(original["kl"], shifted_scores["kl"], atol=1e-3)


def test_the_noise_control_identifies_joined_corpora():
    """The votes depend on the corpus alone, so only features that differ by corpus predict them."""
    is_first_corpus = SPEAKERS < "s3"
    target = make_labels(np.where(is_first_corpus[:, None], [4.0, 1, 0, 0], [1, 4, 0, 0]), SPEAKERS)
    joined = replace(target, items=target.items.assign(corpus=np.where(is_first_corpus, "a", "b")))
    accuracies = []
    for labels in target, joined:
        results = run_experiment(FEATURES, labels, methods=["elm_soft"], both_losses=False)
        control = results.predictions.query("trained_on == 'all' and variant == 'on noise'")
        is_anger = control.sort_values("segment")["predicted"] == "anger"
        accuracies.append(np.mean(is_anger == is_first_corpus))
    assert accuracies[0] < 0.6 < 0.8 < accuracies[1]


def test_equal_size_samples_every_agreement_level():
    sample_mask, majority_mask = (
        sample_equal_size(LABELS, seed=0),
        find_majority(VOTES) >= 0,
    )
    assert list(sample_mask.reshape(6, -1).sum(axis=1)) == list(
        majority_mask.reshape(6, -1).sum(axis=1)
    )
    assert (sample_mask & ~majority_mask).sum() > 0.5 * (~majority_mask).sum()


def test_ties_favour_no_class():
    tied = make_labels(np.tile([2.0, 1, 2], (1000, 1)), "s0", "abc")
    assert build_label_forms(tied, "random", 0)[:, 1].mean(axis=0) == pytest.approx(
        [0.5, 0, 0.5], 0.1
    )
    assert list(build_label_forms(tied, "split", 0)[0, 1]) == [0.5, 0, 0.5]


def test_iemocap_predictions_are_among_the_papers_classes():
    classes = ["anger", "disgust", "frustration", "neutral"]
    labels = make_labels(VOTES, SPEAKERS, classes, corpus_format="iemocap")
    results = run_experiment(FEATURES, labels, methods=["elm_soft"], folds=2)
    assert set(results.predictions["predicted"]) == {"anger", "frustration", "neutral"}
    assert results.predictions["p_disgust"].max() > 0.5


def test_onehot_as_the_only_method_needs_a_majority():
    with pytest.raises(InputError, match="no training item has a majority"):
        run_experiment(FEATURES, make_labels(np.ones((180, 4)), SPEAKERS), methods=["elm_onehot"])


@pytest.mark.slow
def test_a_rare_class_does_not_change_the_balanced_uar():
    features, votes, speakers = draw_votes(items=100)
    rare_votes = np.c_[votes, np.arange(len(votes)) % 200 == 0]
    scores = []
    for labels in (
        make_labels(votes, speakers),
        make_labels(rare_votes, speakers, [*CLASSES, "other"]),
    ):
        table = run_experiment(features, labels, methods=["elm_soft", "auto"], folds=2).scores
        majority_scores = table.query("trained_on == 'all' and tested_on == 'majority'")
        scores.append(majority_scores.groupby("method")["uar_balanced"].mean().tolist())
    assert scores[1] == pytest.approx(scores[0], abs=0.03)
