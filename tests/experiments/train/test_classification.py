"""Classes and votes, on Gaussian features whose posterior is known from Bayes' rule."""

import io

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn import metrics

import voted_corpus
from affectflow.core.votes import find_majority
from affectflow.experiments.registry import draw_figures
from affectflow.learn.auto import AutoClassifier
from affectflow.model.format import Model
from train_corpus import (
    CLASSES,
    make_blobs,
    make_labels,
    make_speakers,
    make_table_view,
    run_experiment,
    summarise,
)

COLUMNS = [f"p_{name}" for name in CLASSES]
PRIOR = (0.7, 0.2, 0.1)


def read_csv(path):
    return pd.read_csv(path, keep_default_na=False)


@pytest.mark.parametrize(
    ("prior", "expected_prior"), [("natural", PRIOR), ("balanced", [1 / 3] * 3)]
)
@pytest.mark.slow
def test_probabilities_on_new_data_equal_the_bayes_posterior(tmp_path, prior, expected_prior):
    y, X = make_blobs(2000, PRIOR)
    y[1500:] = -1
    run_experiment(tmp_path, make_labels(y, make_speakers(2000)), X, prior=prior)
    model, X_test = Model.load(tmp_path), make_blobs(1000, PRIOR, seed=1)[1]
    expected = softmax(1.5 * X_test[:, :3] + np.log(expected_prior), axis=1)
    assert np.abs(model.predict_table(X_test)[COLUMNS].to_numpy() - expected).mean() < 0.035
    assert model.description.prior == prior
    np.testing.assert_allclose(model.description.class_frequencies, np.bincount(y[:1500]) / 1500)


def test_uninformative_features_give_the_prior(tmp_path):
    rng = np.random.default_rng(0)
    target = make_labels(rng.choice(3, 300, p=PRIOR), make_speakers(300))
    run_experiment(tmp_path, target, rng.standard_normal((300, 100)))
    assert np.abs(read_csv(tmp_path / "labels.csv")[COLUMNS].to_numpy() - PRIOR).mean() < 0.08


def test_the_stored_model_is_the_estimator_with_a_temperature_and_offsets(tmp_path):
    y, X = make_blobs(200)
    X = X.astype(np.float32)
    X[0, 0], X[1, 3], y[150:] = np.nan, 1e4, -1
    target = make_labels(y, make_speakers(200))
    run_experiment(tmp_path, target, X)
    logits = AutoClassifier([2, 4]).fit(X, y, target.speakers).logits(X)
    stored = read_csv(tmp_path / "labels.csv")[COLUMNS].to_numpy()
    precise_mask = stored.min(axis=1) > 1e-3
    assert precise_mask.sum() > 100
    log_odds = [v[:, 1:] - v[:, :1] for v in (np.log(stored[precise_mask]), logits[precise_mask])]
    assert np.corrcoef(*((v - v.mean(axis=0)).ravel() for v in log_odds))[0, 1] > 0.999999


def test_label_files_list_all_items_and_suggest_unlabelled_ones(tmp_path):
    y, X = make_blobs(120)
    y[40:] = -1
    run_experiment(tmp_path, make_labels(y, make_speakers(120)), X, label_next=7)
    table, suggested = read_csv(tmp_path / "labels.csv"), read_csv(tmp_path / "label_next.csv")
    assert table["given_label"].tolist() == [[*CLASSES, ""][index] for index in y]
    assert ("p_" + table["label"]).equals(table[COLUMNS].idxmax(axis=1))
    assert suggested["segment"].nunique() == 7 and (suggested["label"] == "").all()
    assert suggested["segment"].isin(table["segment"][40:]).all()


def test_no_estimator_is_fitted_to_the_speakers_of_its_test_fold(tmp_path, monkeypatch):
    fitted_speakers, fit = [], AutoClassifier.fit

    def record_fit(self, X, y, groups, *args, **kwargs):
        fitted_speakers.append(set(groups))
        return fit(self, X, y, groups, *args, **kwargs)

    monkeypatch.setattr(AutoClassifier, "fit", record_fit)
    y, X = make_blobs(100)
    y[50:] = -1
    split = run_experiment(tmp_path, make_labels(y, make_speakers(100)), X, label_next=0).split
    speakers, test_speakers = set(split["speaker"]), split.groupby("fold")["speaker"].agg(set)
    assert fitted_speakers == [*(speakers - fold for fold in test_speakers), speakers]


def test_scores_equal_those_of_scikit_learn(tmp_path):
    y, X = make_blobs(300, PRIOR)
    results = run_experiment(tmp_path, make_labels(y, make_speakers(300)), X)
    p = results.predictions.query("prior == 'natural' and shuffled == ''")[COLUMNS].to_numpy()
    scores, y_pred, confidence = results.scores.iloc[0], p.argmax(axis=1), p.max(axis=1)
    assert scores["uar"] == pytest.approx(metrics.balanced_accuracy_score(y, y_pred))
    assert scores["accuracy"] == pytest.approx(metrics.accuracy_score(y, y_pred))
    assert scores["macro_f1"] == pytest.approx(metrics.f1_score(y, y_pred, average="macro"))
    assert scores["kl"] == pytest.approx(metrics.log_loss(y, p))
    bin_errors = np.bincount((confidence * 10).astype(int), confidence - (y_pred == y))
    assert scores["calibration_error"] == pytest.approx(np.abs(bin_errors).sum() / 300)
    text, tables = summarise(results)
    assert f"class {scores['uar']:.1%}" in text
    confusion = tables["confusion"].set_index("Given label")
    np.testing.assert_array_equal(confusion, metrics.confusion_matrix(y, y_pred))
    for *_, figure in draw_figures(results):
        figure.savefig(io.BytesIO(), format="svg")


def test_votes_are_learnt_as_soft_labels_and_a_class_without_votes_is_dropped(tmp_path):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((600, 6))
    expected = softmax(X[:, :3], axis=1)
    votes = np.insert(rng.multinomial(6, expected), 1, 0, axis=1).astype(float)
    votes[500:] = 0
    y, classes = find_majority(votes), ["angry", "bored", "calm", "sad"]
    results = run_experiment(
        tmp_path, make_labels(y, make_speakers(600), votes, classes), X, folds=2
    )
    table = read_csv(tmp_path / "labels.csv")
    assert np.abs(table.filter(like="p_").to_numpy() - expected).mean() < 0.04
    assert read_csv(tmp_path / "label_next.csv")["segment"].isin(table["segment"][500:]).all()
    assert summarise(results)[1]["classes"].set_index("Class")["Items"]["sad"] == (y == 3).sum()


@pytest.mark.parametrize(
    ("y", "speakers", "phrase"),
    [
        ([0, 1, 2] * 4, "a" * 12, "nothing is known"),
        ([0, 1] * 5 + [2, 2], "aabbccddeeee", "labels of sad were"),
        ([0, 1] + [-1] * 10, "aa" + "b" * 10, "labels of angry and calm"),
        ([0] * 6 + [1] * 6, "a" * 6 + "b" * 6, "class 0.0%"),
        ([0, 1], "ab", "2 labelled"),
    ],
)
@pytest.mark.slow
def test_very_few_labels_give_a_model_and_a_caveat(tmp_path, y, speakers, phrase):
    X = make_blobs(len(y), distance=0)[1] + 9 * np.eye(6)[y]
    results = run_experiment(tmp_path, make_labels(y, list(speakers)), X, compared=True)
    table = read_csv(tmp_path / "labels.csv")
    labelled = table[table["given_label"] != ""]
    assert labelled["label"].equals(labelled["given_label"])
    np.testing.assert_allclose(table.filter(like="p_").sum(axis=1), 1, atol=1e-5)
    assert len(read_csv(tmp_path / "label_next.csv")) == y.count(-1)
    assert phrase in summarise(results)[0]
    assert {"confusion", "calibration"} < {figure.name for figure in draw_figures(results)}


@pytest.mark.slow
def test_votes_without_any_majority_have_no_uar(tmp_path):
    votes = np.array([[1.0, 1, 0], [0, 1, 1], [1, 0, 1]] * 4)
    target = make_labels([-1] * 12, make_speakers(12, 4), votes)
    results = run_experiment(tmp_path, target, make_blobs(12)[1], compared=True)
    assert results.scores["uar"].isna().all() and "majority" in summarise(results)[0]
    assert [figure.name for figure in draw_figures(results)] == ["calibration"]


@pytest.mark.slow
def test_the_balanced_prior_does_not_boost_a_class_of_a_few_votes(tmp_path):
    y, X = make_blobs(600)
    votes = np.c_[5 * np.eye(3)[y], np.arange(600) % 200 == 0]
    target = make_labels(y, make_speakers(600), votes, [*CLASSES, "other"])
    results = run_experiment(tmp_path, target, X, prior="balanced")
    assert "other" not in set(read_csv(tmp_path / "labels.csv")["label"])
    assert summarise(results)[0].endswith(": other.")


def test_suggested_items_are_trained_on_but_not_scored(tmp_path):
    y, X = make_blobs(300)
    margins = np.diff(np.sort(X[:, :3], axis=1), axis=1)[:, -1]
    is_hard = margins < np.quantile(margins, 1 / 3)
    results = run_experiment(tmp_path, make_labels(y, make_speakers(300), suggested=is_hard), X)
    assert set(results.predictions["segment"]) == set(results.labels.items["segment"][~is_hard])
    text, _ = summarise(results)
    assert "300 labelled" in text and "out 100 items" in text


def test_speakers_of_one_class_each_do_not_bias_the_estimate(tmp_path):
    y, X = make_blobs(900)
    speakers = [f"s{label}{index % 2}" for index, label in enumerate(y)]
    bayes_uar = metrics.balanced_accuracy_score(y, X[:, :3].argmax(axis=1))
    scores = run_experiment(tmp_path, make_labels(y, speakers), X, folds=6).scores
    assert scores["uar"].tolist() == pytest.approx([bayes_uar] * 2, abs=0.05)


def test_a_relative_weights_directory_is_stored_as_an_absolute_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "nets").mkdir()
    y, X = make_blobs(30)
    view = make_table_view(X)
    view.metadata["settings"] = {"extractor": "pyfeat", "weights": "nets"}
    run_experiment(tmp_path, make_labels(y, list("abc") * 10), {"face": view})
    assert Model.load(tmp_path).description.views[0].settings["weights"] == str(tmp_path / "nets")


@pytest.mark.parametrize("voted_fraction", [1, 0.4])
def test_the_stored_model_predicts_as_auto_does_in_soft_labels(tmp_path, voted_fraction):
    X, votes, speakers = voted_corpus.draw_votes()
    votes[np.random.default_rng(0).random(len(votes)) > voted_fraction] = 0
    target = make_labels(votes[:, 0], speakers, votes, voted_corpus.CLASSES)
    options = {"methods": ["auto"], "test_speakers": ["s5"], "each_view": False}
    expected = voted_corpus.run_experiment(X, target, **options).predictions
    train_mask = speakers != "s5"
    views = {"voice": make_table_view(X[train_mask, :4])}
    views["noise"] = make_table_view(X[train_mask, 4:], "g")
    run_experiment(tmp_path, target.select_rows(train_mask), views, folds=2)
    actual = Model.load(tmp_path).predict_table(X[~train_mask & votes.any(axis=1)])
    np.testing.assert_allclose(actual.filter(like="p_"), expected.filter(like="p_"), atol=1e-5)
