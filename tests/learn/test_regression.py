import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm
from sklearn.linear_model import Ridge
from sklearn.utils.estimator_checks import parametrize_with_checks

from affectflow.evaluation.formulas import compute_concordance, compute_crps
from affectflow.learn._ridge import CrossValidatedRidge
from affectflow.learn.continuous.estimator import fit_regression_calibration
from affectflow.learn.continuous.layers import TraceFilter, WindowIndex
from affectflow.learn.continuous.rater_bias import estimate_rater_bias
from affectflow.learn.continuous.rating_matrix import RatingMatrix
from affectflow.learn.lending import Lender, lend
from affectflow.learn.regression import AutoRegressor, RidgeRegressor

WIDTH = 60
LOADINGS = np.random.default_rng(0).normal(size=WIDTH)
SIZES = [20, 40]


def generate_corpus(seed, speakers=12, each=20, signal=0.3):
    """Return features, the latent rating behind them, and the speakers."""
    rng, speaker = np.random.default_rng(seed), np.repeat(np.arange(speakers), each)
    latent = rng.normal(size=len(speaker))
    X = signal * np.outer(latent, LOADINGS) + rng.normal(size=(len(speaker), WIDTH))
    return X + 0.5 * rng.normal(size=(speakers, WIDTH))[speaker], latent, speaker


def simulate_ratings(latent, seed, raters=3, sd=0.5):
    noise = np.random.default_rng(seed + 99).normal(size=(len(latent), raters))
    return latent[:, None] + np.reshape(sd, (-1, 1)) * noise


@parametrize_with_checks([AutoRegressor(), RidgeRegressor()])
def test_scikit_learns_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", [AutoRegressor, RidgeRegressor])
def test_copies_of_some_rows_take_the_ratings_of_those_rows(estimator):
    X, latent, speakers = generate_corpus(0, speakers=4, signal=1)
    copies, ratings = np.full_like(X, np.nan), np.where(np.arange(80) < 10, np.nan, latent)
    expected = estimator().fit(X, ratings, speakers).predict(X)
    np.testing.assert_array_equal(
        estimator().fit(X, ratings, speakers, copies).predict(X), expected
    )
    # The copies are so far from the originals that only their own ratings predict them.
    shifted = np.roll(X, 30, axis=1) + 5
    copies[1::2] = shifted[1::2]
    predicted = estimator().fit(X, ratings, speakers, copies).predict(shifted[::2])
    assert np.corrcoef(predicted, latent[::2])[0, 1] > 0.8


def test_out_of_fold_predictions_equal_scikit_learns_ridge():
    X, y, speakers = generate_corpus(0, speakers=3)
    sample_weight = np.linspace(0.5, 2, len(y))
    reference = Ridge(7).fit(X[speakers > 0], y[speakers > 0], sample_weight[speakers > 0])
    actual = CrossValidatedRidge(X, sample_weight, speakers).predict_out_of_fold(y, 7)[
        speakers == 0
    ]
    np.testing.assert_allclose(actual, reference.predict(X[speakers == 0]), atol=1e-6)


@pytest.mark.parametrize("estimator", [AutoRegressor, RidgeRegressor])
def test_intervals_have_nominal_coverage_on_unseen_speakers(estimator):
    (X, latent, speakers), (new, new_latent, _) = (
        generate_corpus(1, speakers=20),
        generate_corpus(2, speakers=100),
    )
    model = estimator(SIZES).fit(X, simulate_ratings(latent, 1), speakers)
    table, y_true = model.predict_table(new), simulate_ratings(new_latent, 2)
    assert 0.86 < pd.Series(y_true.mean(axis=1)).between(table["low"], table["high"]).mean() < 0.94
    assert compute_concordance(y_true.mean(axis=1), table["rating"].to_numpy()) > 0.75
    assert table["rater_sd"].mean() == pytest.approx(0.5, abs=0.04)
    z = (y_true - table[["expected"]].to_numpy()) / table[["sd"]].to_numpy()
    assert z.std() == pytest.approx(1, abs=0.08)
    np.testing.assert_allclose(model.predict_table(new[:1]), table[:1], atol=1e-5)


def test_the_scale_of_the_ratings_changes_nothing():
    X, latent, speakers = generate_corpus(3, speakers=6)
    y = simulate_ratings(latent, 3)
    y[::2, 0], y[1::3] = np.nan, np.nan
    small, large = (
        AutoRegressor().fit(X, ratings, speakers) for ratings in (y / 100, 500 + 20 * y)
    )
    np.testing.assert_allclose(500 + 2000 * small.predict(X), large.predict(X), atol=0.01)


def test_rater_variance_is_learnt_from_individual_ratings_only():
    def sd(latent):
        return np.where(latent > 0, 1.2, 0.2)

    (X, latent, speakers), (new, new_latent, _) = (
        generate_corpus(4, signal=1),
        generate_corpus(5, signal=1),
    )
    y, y_true = (
        simulate_ratings(latent, 4, 5, sd(latent)),
        simulate_ratings(new_latent, 5, 5, sd(new_latent)),
    )
    per_rater, mean = (
        AutoRegressor(SIZES).fit(X, ratings, speakers).predict_table(new)
        for ratings in (y, y.mean(axis=1))
    )
    assert (
        per_rater["rater_sd"][new_latent > 0.5].mean()
        > 2 * per_rater["rater_sd"][new_latent < -0.5].mean()
    )
    assert mean["rater_sd"].isna().all()
    losses = [
        compute_crps(y_true, *table[["expected", "sd"]].to_numpy().T).mean()
        for table in (per_rater, mean)
    ]
    assert losses[0] < losses[1]


def test_rater_bias_is_not_confounded_with_item_assignment():
    # Each pair of neighbouring raters shares some items. The first has the lowest items.
    latent, bias = np.linspace(-3, 3, 300), np.array([0.5, -1, 0.5])
    y = simulate_ratings(latent, 0, sd=0.2) + bias
    y[130:, 0] = y[:80, 1] = y[220:, 1] = y[:170, 2] = np.nan
    offsets = estimate_rater_bias(RatingMatrix.from_array(y), np.zeros(300))
    # The raters' plain means are wrong by 1.7.
    np.testing.assert_allclose(offsets - offsets[1], bias - bias[1], atol=0.35)


def test_raters_of_disjoint_items_are_compared_through_the_features():
    (X, latent, speakers), (new, new_latent, _) = (
        generate_corpus(6, signal=0.6),
        generate_corpus(7, signal=0.6),
    )
    raters = speakers % 3
    y = latent + np.array([-1.5, 0, 1.5])[raters]
    with_raters, without_raters = (
        AutoRegressor(SIZES).fit(X, y, speakers, raters=rater_ids) for rater_ids in (raters, None)
    )
    np.testing.assert_allclose(with_raters.rater_bias_, [-1.5, 0, 1.5], atol=0.4)
    assert (
        compute_concordance(new_latent, with_raters.predict(new))
        > compute_concordance(new_latent, without_raters.predict(new)) + 0.1
    )


def test_transfer_helps_a_small_sample_and_shuffled_sources_do_no_harm():
    # The unrated rows alone would reveal a stronger signal.
    X, latent, speakers = generate_corpus(8, speakers=40, signal=0.15)
    votes = np.eye(3)[np.digitize(latent, [-0.5, 0.5])]
    lenders = [
        [Lender([lend(X, source_votes, speakers)], [-1] * 3)]
        for source_votes in (votes, np.random.default_rng(0).permutation(votes))
    ]
    new, new_latent, _ = generate_corpus(9, signal=0.15)
    scores = []
    for seed in range(10, 14):
        X, latent, speakers = generate_corpus(seed, signal=0.15)
        y = np.where(np.arange(len(X)) % 16 == 0, latent, np.nan)
        models = [
            AutoRegressor().fit(X, y, speakers, lenders=sources) for sources in (*lenders, ())
        ]
        scores.append([np.corrcoef(new_latent, model.predict(new))[0, 1] for model in models])
    transferred, shuffled, baseline = np.mean(scores, axis=0)
    assert transferred > baseline + 0.03 and shuffled > baseline - 0.01


def test_unrated_rows_improve_the_cca():
    new, new_latent, _ = generate_corpus(20)
    scores = []
    for seed in range(21, 25):
        X, latent, speakers = generate_corpus(seed, speakers=30)
        rated_mask = np.arange(len(X)) % 31 == 0
        pooled = AutoRegressor(SIZES).fit(X, np.where(rated_mask, latent, np.nan), speakers)
        baseline = AutoRegressor(SIZES).fit(X[rated_mask], latent[rated_mask], speakers[rated_mask])
        scores.append(
            [np.corrcoef(new_latent, model.predict(new))[0, 1] for model in (pooled, baseline)]
        )
    assert np.subtract(*np.mean(scores, axis=0)) > 0.03


def test_the_trace_filter_matches_a_manual_calculation():
    # The rows are out of order, and the first recording lacks its step 3.
    window_index = WindowIndex.from_times(list("abaaab"), [0.8, 0.4, 0, 0.4, 1.6, 0], 0.4)
    values = np.array([3.0, 20, 1, 2, 5, 10])
    assert TraceFilter(lag=0.4).apply(values, window_index).tolist() == [2, 10, 1, 1, 5, 10]
    assert TraceFilter(0.4, 0.4).apply(values, window_index).tolist() == [2, 15, 1, 1.5, 4, 10]


@pytest.mark.parametrize(("lag", "speakers"), [(0, 5), (3, 5), (11, 5), (6, 1)])
def test_a_simulated_lag_is_recovered_and_noisy_windows_are_smoothed(lag, speakers):
    rng, steps = np.random.default_rng(lag), 500 // speakers
    walks = rng.normal(size=(speakers, steps + lag + 8))
    latent = np.array([np.convolve(walk, np.ones(9) / 3, "valid") for walk in walks])
    X = 0.2 * np.outer(latent[:, lag:], LOADINGS) + rng.normal(size=(500, WIDTH))
    y, names = (
        simulate_ratings(latent[:, :steps].ravel(), 0, sd=0.3),
        np.repeat(range(speakers), steps),
    )
    window_index = WindowIndex.from_times(names, 0.4 * np.tile(np.arange(steps), speakers), 0.4)
    model = AutoRegressor(SIZES).fit(X, y, names, window_index=window_index)
    assert (
        abs(model.trace_filter_.lag - 0.4 * lag) < 0.41
        and 0.4 <= model.trace_filter_.smoothing <= 1.2
    )
    assert compute_concordance(y.mean(axis=1), model.predict(X, window_index)) > 0.8


def test_adaptation_corrects_a_feature_shift():
    (X, latent, speakers), (new, new_latent, _) = generate_corpus(30), generate_corpus(31)
    model, shifted = AutoRegressor(SIZES).fit(X, latent, speakers), new + LOADINGS / 2
    before = compute_concordance(new_latent, model.predict(shifted))
    assert compute_concordance(new_latent, model.adapted(shifted).predict(shifted)) > before + 0.2
    assert compute_concordance(new_latent, model.predict(shifted)) == before


def test_active_learning_starts_with_each_unrated_cluster():
    rng = np.random.default_rng(0)
    kinds = np.repeat(np.arange(5), 20)
    X = 3 * rng.normal(size=(5, 10))[kinds] + 0.3 * rng.normal(size=(100, 10))
    unrated = (kinds > 1) | (np.arange(100) % 2 == 0)
    model = AutoRegressor().fit(X, np.where(unrated, np.nan, kinds))
    chosen = model.select_rows_to_rate(X[unrated], 500)
    assert sorted(kinds[unrated][chosen[:3]]) == [2, 3, 4] and sorted(chosen) == list(range(80))


def test_intervals_keep_their_coverage_with_five_speakers():
    rng, speakers, coverages = np.random.default_rng(0), np.repeat(np.arange(5), 40), []
    for _ in range(200):
        errors = rng.normal(size=5)[speakers] + 0.3 * rng.normal(size=200)
        calibration = fit_regression_calibration(
            np.zeros(200), errors, RatingMatrix.from_array(errors), speakers
        )
        coverages.append(2 * norm.cdf(calibration.interval_half_width / np.hypot(1, 0.3)) - 1)
    # The errors' own quantile holds 85%.
    assert 0.88 < np.mean(coverages) < 0.94
