"""`protocol: soft_labels` on ratings, through its jobs."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import norm

from affectflow.errors import InputError
from affectflow.evaluation.formulas import compute_marginal_crps
from affectflow.experiments.registry import run_seed
from affectflow.learn.continuous.rating_matrix import RatingMatrix
from rated_corpus import add_rated_corpus, compute_lin_ccc, draw_figures
from several_corpora import Lab

EXPERIMENT = {"corpus": "c", "protocol": "soft_labels", "target": "arousal", "seeds": 1, "folds": 3}


@pytest.fixture
def lab(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Lab()


@pytest.mark.slow
def test_every_rater_helps_where_features_show_the_disagreement(lab):
    ratings = add_rated_corpus(
        lab, speakers=9, per_class=16, noise_sd=lambda X: np.where(X["f1"] > 1.5, 1.2, 0.1)
    )
    run = lab.run(**EXPERIMENT)
    assert run.read_csv("tables/gains")["Verdict"].tolist() == ["helped"]
    assert "rater helped:" in run.report_text and "is clearly better" in run.report_text
    table = run.read_csv("tables/measures").set_index("Method")
    assert table.index.tolist() == ["prior", "auto_mean", "auto"]
    correlations = table["Shared doubt (r)"]
    assert float(correlations["auto"]) > 0.5 and correlations["auto_mean"] == ""
    assert draw_figures(lab, **EXPERIMENT) == ["answer", "spread", "speakers"]

    fold = run.predictions.query("method == 'auto' and fold == 0")
    ratings = ratings[fold["segment"].str[4:].astype(int)]
    # The definition: the integral of the squared distance between two distribution functions.
    grid = np.arange(-6, 12, 0.005)
    predicted = norm.cdf(grid, fold[["expected"]], fold[["sd"]])[:, None]
    crps = 0.005 * ((predicted - (grid >= ratings[..., None])) ** 2).sum(axis=-1).mean()
    scores = run.scores.query("method == 'auto' and fold == 0").iloc[0]
    assert scores["crps"] == pytest.approx(crps, rel=2e-3)
    assert scores["ccc"] == pytest.approx(compute_lin_ccc(ratings.mean(axis=1), fold["predicted"]))


@pytest.mark.parametrize("lag", [None, 3])
def test_auto_mean_matches_auto_if_the_rater_variance_is_constant(lab, lag):
    add_rated_corpus(lab, per_class=16, lag=lag)
    lab.add("lender", ["calm", "sad", "angry"], per_class=10)
    run = lab.run(**EXPERIMENT, borrow_from="lender")
    scores = run.scores.groupby("method")[["crps", "coverage"]].mean()
    assert scores["coverage"].between(0.87, 0.94).all()
    assert scores["crps"]["auto_mean"] == pytest.approx(scores["crps"]["auto"], rel=0.01)
    assert (
        scores["crps"]["auto"] != scores["crps"]["auto_unborrowed"] < 0.6 * scores["crps"]["prior"]
    )
    assert run.read_csv("tables/gains")["Verdict"][0] == "unclear"
    assert run.read_csv("tables/gains")["Compared with"].tolist() == [
        "auto_mean",
        "auto_unborrowed",
    ]


def test_auto_mean_has_one_rater_variance_for_each_corpus(lab):
    ratings = {
        name: add_rated_corpus(lab, name, noise_sd=lambda _, sd=sd: sd)
        for name, sd in (("c", 0.2), ("d", 0.8))
    }
    options = EXPERIMENT | {"corpus": ["c", "d"], "folds": None, "test_speakers": ["c/01", "d/01"]}
    predictions = run_seed(
        lab.prepare_task(**options).experiment, lab.load_dataset(**options), 0
    ).predictions
    control = predictions.query("method == 'auto_mean'")
    variances = (control["sd"] ** 2).groupby(control["segment"].str[0])
    assert (variances.std() < 1e-6).all()
    # The error on mean ratings is common to both. The first 15 items are the test speaker's.
    rater_variances = {name: values[15:].var(axis=1).mean() for name, values in ratings.items()}
    expected = rater_variances["d"] - rater_variances["c"]
    assert variances.mean()["d"] - variances.mean()["c"] == pytest.approx(expected, rel=1e-4)


def test_test_speakers_ratings_do_not_leak_into_predictions(lab):
    add_rated_corpus(lab)
    options = EXPERIMENT | {"folds": None, "test_speakers": [1, 2]}
    data, experiment = lab.load_dataset(**options), lab.prepare_task(**options).experiment
    values = data.labels.matrix.values * np.where(data.labels.speakers < "03", 5, 1)[:, None]
    other = replace(data, labels=replace(data.labels, matrix=RatingMatrix.from_array(values)))
    assert run_seed(experiment, data, 0).predictions.equals(
        run_seed(experiment, other, 0).predictions
    )


@settings(max_examples=30, derandomize=True)
@given(st.lists(st.lists(st.integers(-5, 5), min_size=1, max_size=3), min_size=1, max_size=6))
def test_the_marginal_crps_matches_its_definition(items):
    points = np.concatenate(items)
    mass = np.concatenate([[1 / len(row) / len(items)] * len(row) for row in items])
    steps = np.arange(-5, 6)
    below = (points <= steps[:, None]) @ mass
    expected = [np.mean([((below - (steps >= y)) ** 2).sum() for y in row]) for row in items]
    ratings = np.array([row + [np.nan] * (3 - len(row)) for row in items])
    np.testing.assert_allclose(compute_marginal_crps(ratings), expected, atol=1e-9)


def test_a_corpus_with_only_mean_ratings_is_rejected(lab):
    add_rated_corpus(lab)
    add_rated_corpus(lab, "means")
    lab.write_segments(
        "means", lab.segments("means").drop(columns=["arousal_ratings", "arousal_raters"])
    )
    for corpus, name in (("means", "the corpus"), (["c", "means"], "means")):
        with pytest.raises(InputError, match=f"{name} has only one number an item for 'arousal'"):
            lab.load_dataset(**EXPERIMENT | {"corpus": corpus})


@pytest.mark.parametrize(
    "options", [{"methods": "paper"}, {"methods": ["elm_soft", "auto"]}, {"noisy_class": "high"}]
)
def test_options_for_classes_are_rejected(lab, options):
    add_rated_corpus(lab)
    with pytest.raises(InputError, match="holds ratings, and these are only for classes"):
        lab.load_dataset(**EXPERIMENT | options)
