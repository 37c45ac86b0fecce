import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest, ttest_1samp
from sklearn.metrics import recall_score

from affectflow.evaluation.formulas import compute_confusion_matrix, compute_uar
from affectflow.evaluation.intervals import (
    BootstrapDesign,
    Interval,
    compute_paired_p_value,
    compute_speaker_interval,
)


def compute_mean(sums):
    return sums[:, 0] / sums[:, 1]


@pytest.mark.parametrize("speakers", [5, 8, 30])
def test_an_interval_covers_the_true_mean_about_95_times_in_100(speakers):
    samples = np.random.default_rng(speakers).normal(size=(300, speakers))
    signs = [
        compute_speaker_interval(np.c_[sample, np.ones(speakers)], compute_mean).sign
        for sample in samples
    ]
    assert 0.92 <= signs.count(0) / len(signs) <= 0.99


def test_four_speakers_give_no_interval():
    interval = compute_speaker_interval(np.array([[3.0, 2.0]] * 4), compute_mean)
    assert interval.estimate == 1.5 and np.isnan(interval.low) and interval.sign == 0


def test_partners_who_are_tested_together_count_once():
    scores = np.array([1.0, 2, 3, 4, 5])
    totals = np.c_[scores.repeat(2), np.ones(10)]
    items = pd.DataFrame({"speaker": range(10), "dyad": np.arange(10) // 2})
    interval = compute_speaker_interval(
        totals, compute_mean, design=BootstrapDesign.from_items(items)
    )
    assert interval[1:] == pytest.approx(ttest_1samp(scores, 0).confidence_interval(), abs=0.05)


def test_folds_double_the_variance():
    totals = np.c_[np.arange(8.0), np.ones(8)]
    items = pd.DataFrame({"speaker": range(8), "dyad": range(8)})
    without_folds, with_folds = (
        compute_speaker_interval(
            totals, compute_mean, design=BootstrapDesign.from_items(items, folds)
        )
        for folds in (0, np.arange(8))
    )
    assert (with_folds.high - with_folds.low) ** 2 == pytest.approx(
        2 * (without_folds.high - without_folds.low) ** 2
    )


def test_a_perfect_score_gets_wilsons_interval():
    expected = binomtest(8, 8).proportion_ci(method="wilson")
    assert Interval(1, 1, 1).widen_as_proportion(8)[1:] == pytest.approx(expected, abs=1e-4)


def test_differences_that_do_not_vary_have_no_p():
    assert np.isnan(compute_paired_p_value(np.full(20, -0.003) + np.arange(20) * 1e-17))


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3)), min_size=1))
def test_uar_equals_scikit_learns_over_the_classes_that_occur(pairs):
    y_true, y_pred = np.array(pairs).T
    expected = recall_score(y_true, y_pred, labels=np.unique(y_true), average="macro")
    with_unlabelled = compute_confusion_matrix(np.append(y_true, -1), np.append(y_pred, 0), 4)
    assert compute_uar(with_unlabelled) == pytest.approx(expected)


def test_a_loss_extends_upwards_on_a_log_scale():
    assert Interval(0.4, 0.2, 0.6).widen_as_loss() == pytest.approx((0.4, 0.2, 0.4 * np.exp(0.5)))
    assert Interval(0.0, 0.0, 0.0).widen_as_loss() == (0, 0, 0)
    assert np.isnan(Interval(0.4).widen_as_loss()[1:]).all()
