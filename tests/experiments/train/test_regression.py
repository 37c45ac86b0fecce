"""`protocol: train` on ratings, through its jobs."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.spatial.distance import cdist

from affectflow.errors import InputError
from affectflow.experiments.train.regression import compute_reference_ratings
from affectflow.learn.continuous.layers import WindowIndex
from affectflow.model.format import Model
from annotated import build_ratings
from rated_corpus import compute_lin_ccc, draw_figures
from several_corpora import WIDTH

COLUMNS = ["rating", "low", "high", "rater_sd"]
OPTIONS = {"corpus": "c", "target": "arousal", "folds": 2}
FIRST_ESTIMATE = OPTIONS | {"corpus": "new"}


def add_ratings(lab, name, transform=lambda ratings: ratings, speakers=8, signal=1, **options):
    """Add a corpus with three raters' ratings of `f0 - f2`, and return them after `transform`."""
    lab.add(name, ["calm", "sad", "angry"], speakers=speakers, **{"per_class": 8} | options)
    table, rng = lab.segments(name), np.random.default_rng(1)
    latent = lab.read_features(name)[["f0", "f1", "f2"]].to_numpy() @ [0.3, 0, -0.3]
    latent = signal * latent + (1 - signal) * rng.normal(size=len(table))
    ratings = transform(3 + latent[:, None] + rng.normal(0, 0.4, (len(table), 3)))
    lab.write_segments(name, table.join(build_ratings("arousal", ratings, list("abc"))))
    return ratings


def drop_one_rater_per_item(ratings, rater_bias=(-1, 0, 1)):
    return np.where(np.eye(3)[np.arange(len(ratings)) % 3], np.nan, ratings + np.array(rater_bias))


def convert_to_windows(lab, name, step=0.4):
    table = lab.segments(name)
    times = step * table.groupby("speaker").cumcount()
    lab.write_segments(name, table.assign(recording=table["speaker"], time=times))
    lab.corpora[name] |= {"segmentation": "windows", "windows": {"length": 4, "step": step}}
    return WindowIndex.from_times(table["speaker"], times, step)


def get_features(lab, name):
    return lab.read_features(name).iloc[:, :WIDTH].to_numpy()


def assert_model_reproduces_labels(X, window_index=None):
    """Return labels.csv, after checking it against the stored model's predictions for `X`."""
    labels, predictions = (
        pd.read_csv("e/labels.csv"),
        Model.load("e").predict_table(X, window_index),
    )
    np.testing.assert_allclose(labels[COLUMNS], predictions, atol=1e-6)
    return labels


def test_scores_label_files_and_stored_model_agree(lab):
    ratings = add_ratings(lab, "c", lambda r: np.where(np.c_[: len(r)] % 4 > 0, r, np.nan))
    run = lab.run(**OPTIONS, label_next=7, compared=True)
    scores = run.scores.iloc[0]
    assert run.scores["method"].tolist() == ["auto", "supervised"]
    assert scores["ccc_low"] < scores["ccc"] < scores["ccc_high"] and scores["ccc"] > 0.85
    assert 0.8 < scores["coverage"] < 0.97 and "may be guessing" not in run.report_text

    y_true = ratings.mean(axis=1)[~np.isnan(ratings[:, 0])]
    y_pred = run.predictions.query("method == 'auto'").sort_values("segment")["predicted"]
    assert scores["ccc"] == pytest.approx(compute_lin_ccc(y_true, y_pred))
    assert scores["pearson"] == pytest.approx(stats.pearsonr(y_true, y_pred).statistic)
    assert f"{scores['ccc']:.3f}" in run.report_text

    labels, suggested = assert_model_reproduces_labels(get_features(lab, "c")), run.read_csv("next")
    np.testing.assert_allclose(labels["given_rating"], ratings.mean(axis=1), atol=1e-6)
    assert labels["rater_sd"].mean() == pytest.approx(0.4, abs=0.05)
    assert len(suggested) == 7 and (suggested["arousal"] == "").all() and "rating" not in suggested
    assert labels.set_index("segment")["given_rating"][suggested["segment"]].isna().all()


def test_a_test_speakers_ratings_do_not_leak_into_their_fold(lab):
    tables = []
    for shift in (0, np.outer(np.arange(192) < 24, [2, 0, -1])):
        lab.corpora.clear()
        add_ratings(lab, "c", lambda ratings, shift=shift: drop_one_rater_per_item(ratings, shift))
        predictions = lab.run(**OPTIONS).predictions.query("segment < 'clip0024'")
        tables.append(predictions[["predicted", *COLUMNS[1:]]])
    pd.testing.assert_frame_equal(*tables)


def test_rater_bias_is_corrected_with_one_rating_per_item(lab):
    rater_mask = np.eye(3)[np.random.default_rng(0).integers(3, size=192)]
    add_ratings(lab, "c", lambda r: np.where(rater_mask, r + np.array([-1.5, 0, 1.5]), np.nan))
    run = lab.run(**OPTIONS)
    assert run.scores["ccc"][0] > 0.75 and "uncorrected" in run.report_text
    assert run.read_csv("labels")["rater_sd"].eq("").all() and "cannot say" in run.report_text


@pytest.mark.slow
def test_reference_ratings_depend_on_neither_features_nor_method(lab):
    add_ratings(lab, "c", drop_one_rater_per_item, per_class=3)
    with_signal = lab.run(**OPTIONS, compared=True).predictions
    table = lab.read_features("c")
    lab.write_features("c", table.assign(segment=np.roll(table["segment"], 1)))
    with_noise = lab.run(**OPTIONS).predictions
    references = pd.concat([with_signal, with_noise]).groupby("segment")["rated"]
    assert (references.size() == 3).all() and (references.nunique() == 1).all()


def test_reference_ratings_remove_rater_bias_and_use_no_other_test_rating(lab):
    ratings = add_ratings(lab, "a", drop_one_rater_per_item)
    add_ratings(lab, "b", lambda ratings: ratings + 1)
    target = lab.load_dataset(corpus=["a", "b"], target="arousal").labels
    train_mask, first_mask = np.arange(len(target.items)) >= 24, target.get_corpus_mask("a")
    reference = compute_reference_ratings(target, train_mask)
    expected = np.nanmean(ratings - np.array([-1, 0, 1]), axis=1)
    np.testing.assert_allclose(reference[first_mask], expected, atol=0.1)
    np.testing.assert_allclose(reference[~first_mask], target.means[~first_mask], atol=0.1)

    target.matrix.values[:12, 0] += 100
    np.testing.assert_equal(compute_reference_ratings(target, train_mask)[12:], reference[12:])


def test_intervals_cover_if_biased_raters_reach_the_ends_of_the_scale(lab):
    def discretise(ratings):
        points = np.rint(3 + 2.5 * (ratings - 3) + np.array([-1, 0, 1])).clip(1, 5)
        return np.where(np.eye(3)[np.arange(len(ratings)) // 3 % 3], np.nan, points)

    add_ratings(lab, "c", discretise, speakers=12)
    run = lab.run(**OPTIONS)
    assert run.predictions["rated"].between(1, 5).all()
    assert 0.86 <= run.scores["coverage"][0] <= 0.94


def test_noise_gets_no_verdict(lab):
    add_ratings(lab, "c", signal=0)
    lab.add("source", ["calm", "sad", "angry"], per_class=10)
    run = lab.run(**OPTIONS, borrow_from="source", compared=True)
    assert run.scores["method"].tolist() == ["auto", "auto_unborrowed", "supervised"]
    assert run.read_csv("tables/learner_differences")["Verdict"].tolist() == ["unclear"]
    assert "may be guessing" in run.report_text and "not clear whether" in run.report_text


def test_another_scale_is_scored_by_correlation_and_never_joined(lab):
    add_ratings(lab, "c")
    add_ratings(lab, "same")
    add_ratings(lab, "wide", lambda ratings: 20 * ratings)
    run = lab.run(**OPTIONS, test_on=["same", "wide"])
    scores = run.scores[~run.scores["adapted"]].set_index("tested_on")
    assert scores["ccc"]["same"] > 0.85 and scores["pearson"]["wide"] > 0.85
    assert scores.loc["wide", ["ccc", "rmse", "coverage"]].isna().all()
    assert "another scale" in run.report_text and run.report_text.count("two scales") == 1
    with pytest.raises(InputError, match="two scales"):
        lab.run(corpus=["c", "wide"], target="arousal")


@pytest.mark.slow
def test_corpora_are_joined_and_an_unrated_one_gets_a_first_estimate(lab):
    add_ratings(lab, "c")
    add_ratings(lab, "ints")
    table = lab.segments("ints").drop(columns=["arousal_ratings", "arousal_raters"])
    lab.write_segments(
        "ints", table.assign(arousal=table["arousal"].round().astype(int).astype("str"))
    )
    lab.add("new", [None] * 3, shift=2)
    assert len(lab.load_dataset(corpus=["c", "ints"], target="arousal").labels.means) == 2 * len(
        table
    )
    run = lab.run(**FIRST_ESTIMATE, target_type="ratings", borrow_from=["c", "ints"])
    assert "first estimate" in run.report_text
    assert set(run.scores["tested_on"]) == {"", "c", "ints"} and (run.scores["ccc"] > 0.7).all()
    labels, model = assert_model_reproduces_labels(X := get_features(lab, "new")), Model.load("e")
    assert set(labels["corpus"]) == {"new"}
    assert stats.pearsonr(labels["rating"], X[:, :3] @ [1, 0, -1])[0] > 0.85
    points = model.feature_map.transform(np.vstack([get_features(lab, c) for c in ("c", "ints")]))
    assert cdist(model.regression_head.landmarks, points).min() > 0.1


def test_a_first_estimate_has_the_scale_of_the_first_source_and_borrows_from_the_rest(lab):
    add_ratings(lab, "c")
    ratings = add_ratings(lab, "wide", lambda ratings: 20 * ratings)
    lab.add("new", [None] * 3)
    run = lab.run(**FIRST_ESTIMATE, borrow_from=["wide", "c"])
    assert set(run.published["corpus"]) == {"wide"}
    assert "auto_unborrowed" in set(run.scores["method"])
    assert pd.read_csv("e/labels.csv")["rating"].mean() == pytest.approx(ratings.mean(), abs=3)


def test_test_on_scores_the_first_estimate_that_is_stored(lab):
    add_ratings(lab, "c")
    add_ratings(lab, "other")
    lab.add("new", [None] * 3, shift=2)
    run = lab.run(**FIRST_ESTIMATE, borrow_from="c", test_on="other")
    predicted = Model.load("e").predict_table(get_features(lab, "other"))["rating"]
    expected = compute_lin_ccc(predicted, lab.segments("other")["arousal"])
    score = run.scores.query("tested_on == 'other' and not adapted")["ccc"].item()
    assert score == pytest.approx(expected, abs=1e-3)


def test_a_first_estimate_of_traces_applies_the_stored_lag_at_its_own_step(lab):
    add_ratings(lab, "c", lambda ratings: np.roll(ratings, 4, axis=0), per_class=20, distance=1)
    convert_to_windows(lab, "c")
    lab.add("new", [None] * 3, per_class=20, speakers=2)
    window_index = convert_to_windows(lab, "new", step=0.2)
    lab.run(**FIRST_ESTIMATE, borrow_from="c")
    labels = assert_model_reproduces_labels(get_features(lab, "new"), window_index)
    assert Model.load("e").description.trace_filter.lag == 1.6 and labels["time"][1] == 0.2


def test_the_report_counts_the_rated_windows_that_lack_a_view(lab):
    add_ratings(lab, "c")
    convert_to_windows(lab, "c")
    lab.write_features("c", lab.read_features("c")[7:])
    assert "7 of the 192" in lab.run(**OPTIONS).report_text


def test_a_feature_that_equals_the_rating_is_rejected(lab):
    ratings = add_ratings(lab, "c")
    lab.write_features("c", lab.read_features("c").assign(f5=ratings.mean(axis=1).astype("f4")))
    with pytest.raises(InputError, match=r"'f5' .* leak"):
        lab.run(**OPTIONS)


def test_too_few_ratings_are_rejected(lab):
    add_ratings(lab, "c", lambda ratings: np.where(np.c_[: len(ratings)] < 3, ratings, np.nan))
    with pytest.raises(InputError, match=r"5 rated items .* 'arousal' has 3"):
        lab.run(**OPTIONS)


def test_traces_are_delayed_by_the_raters_lag_and_drawn(lab):
    add_ratings(lab, "c", lambda ratings: np.roll(ratings, 4, axis=0), per_class=20, distance=1)
    window_index = convert_to_windows(lab, "c")
    run = lab.run(**OPTIONS)
    assert run.scores["lag"][0] == 1.6 and run.scores["ccc"][0] > 0.7
    assert "lag at 1.6 s" in run.report_text
    assert_model_reproduces_labels(get_features(lab, "c"), window_index)
    assert draw_figures(lab, **OPTIONS) == ["ratings", "traces"]
