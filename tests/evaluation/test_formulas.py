import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, stats

from affectflow.evaluation import agreement, formulas

NAN = np.nan


def test_ccc_of_a_case_worked_by_hand():
    # Variances 2/3 and 8/3, covariance 4/3, and means 2 apart: (8/3) / (10/3 + 4).
    assert formulas.compute_concordance(
        np.array([1, 2, NAN, 3]), np.array([2, 4, 9, 6])
    ) == pytest.approx(4 / 11)


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.integers(0, 999), st.sampled_from([1e-4, 1, 100]), st.sampled_from([0, -3, 1e4]))
def test_the_metrics_match_their_definitions_on_any_scale(seed, unit, origin):
    x, noise = np.random.default_rng(seed).normal(size=(2, 40))
    y = 0.5 * x + noise + 0.3
    sums = formulas.sum_rating_moments(origin + unit * x, origin + unit * y)
    # Lin's own definition: the squared distance from the diagonal, against that of unpaired values.
    lin_ccc = 1 - np.mean((x - y) ** 2) / np.mean((x[:, None] - y) ** 2)
    assert formulas.compute_ccc(sums) == pytest.approx(lin_ccc, abs=1e-6)
    assert formulas.compute_pearson(sums) == pytest.approx(stats.pearsonr(x, y).statistic, abs=1e-6)
    assert formulas.compute_rmse(sums) == pytest.approx(unit * np.mean((x - y) ** 2) ** 0.5)


def test_a_constant_prediction_has_no_concordance_and_no_correlation():
    sums = formulas.sum_rating_moments(np.array([0.1, 0.2, 0.7]), np.full(3, 0.3))
    assert formulas.compute_ccc(sums) == 0 and np.isnan(formulas.compute_pearson(sums))
    assert np.isnan(formulas.compute_concordance(np.array([NAN]), np.array([1.0])))


def test_alpha_of_krippendorffs_published_example():
    # "Computing Krippendorff's alpha-reliability" (2011): four observers and twelve units.
    observers = [
        [1, 2, 3, 3, 2, 1, 4, 1, 2, NAN, NAN, NAN],
        [1, 2, 3, 3, 2, 2, 4, 1, 2, 5, NAN, 3],
        [NAN, 3, 3, 3, 2, 3, 4, 2, 2, 5, 1, NAN],
        [1, 2, 3, 3, 2, 4, 4, 1, 2, 5, 1, NAN],
    ]
    assert agreement.compute_interval_alpha(np.array(observers).T) == pytest.approx(0.849, abs=5e-4)
    assert np.isnan(agreement.compute_interval_alpha(np.array([[1, NAN], [NAN, 2]])))


def test_a_rater_is_held_out_of_the_mean_that_they_are_scored_against():
    ratings = np.array([[1, 2, 3], [4, NAN, 6], [9, NAN, NAN]])
    other_means, ratings_in_order = np.array([2.5, 2, 1.5, 6, 4]), np.array([1, 2, 3, 4, 6])
    assert agreement.compute_rater_ccc(ratings) == pytest.approx(
        formulas.compute_concordance(other_means, ratings_in_order)
    )


def test_crps_is_the_integral_that_defines_it():
    def integrate_crps(rating):
        below = integrate.quad(lambda t: stats.norm.cdf(t, 2, 0.7) ** 2, -20, rating)[0]
        return below + integrate.quad(lambda t: stats.norm.sf(t, 2, 0.7) ** 2, rating, 20)[0]

    scores = formulas.compute_crps(
        np.array([[1, 3.5, NAN], [NAN, NAN, NAN]]), np.full(2, 2), np.full(2, 0.7)
    )
    assert scores[0] == pytest.approx((integrate_crps(1) + integrate_crps(3.5)) / 2) and np.isnan(
        scores[1]
    )
