import numpy as np
import pandas as pd
import pytest
from scipy.stats import chi2_contingency, ttest_rel

from affectflow.evaluation.comparison import Inconclusive
from affectflow.evaluation.intervals import compute_paired_p_value
from affectflow.experiments.semi_supervised import claims
from affectflow.experiments.semi_supervised.analysis import Analysis
from ssl_corpus import AUTO, LABELS_ONLY, make_scripted_results


def test_a_verdict_must_hold_over_seeds_too():
    results = make_scripted_results({AUTO: 2, LABELS_ONLY: 6})
    assert Analysis(results).compare_runs(AUTO, LABELS_ONLY).sign == 1
    results.scores.loc[results.scores["method"] == "auto", "uar"] = [1, 0.7, 1]
    comparison = Analysis(results).compare_runs(AUTO, LABELS_ONLY)
    assert comparison.inconclusive_reason == Inconclusive.SEED_VARIATION


def test_intervals_are_clipped_to_the_metrics_range():
    error_counts = {AUTO: [0, 0, 0, 20, 20, 20], LABELS_ONLY: [20, 20, 20, 0, 0, 0]}
    analysis = Analysis(make_scripted_results(error_counts))
    assert analysis.table.estimate_score(AUTO, analysis.metric) == (0.5, 0, 1)
    assert analysis.compare_runs(AUTO, LABELS_ONLY).difference == (0, -1, 1)


def test_the_papers_tests_match_scipy():
    first, second = np.random.default_rng(0).normal(size=(2, 20))
    assert compute_paired_p_value(first - second) == pytest.approx(ttest_rel(first, second).pvalue)
    two_tailed_p = chi2_contingency([[108, 12], [84, 36]], correction=False).pvalue
    assert claims.compute_z_test_p_value(0.9, 0.7, 120) == pytest.approx(two_tailed_p / 2)


@pytest.mark.parametrize(("signs", "expected"), [([1, 1, -1], 1), ([1, 0, 0], 0), ([-1], -1)])
def test_a_claim_needs_a_majority_of_its_cases(signs, expected):
    assert claims.compute_majority_sign(pd.Series(signs)) == expected


@pytest.mark.parametrize(("error_count", "signs"), [(2, [1, 1, 1]), ([0, *[6] * 5], [1, 1, 0])])
def test_a_case_must_hold_over_speakers_too(error_count, signs):
    loop = AUTO._replace(method="self_training", enhanced=True, model="svm")
    error_counts = {loop: 6, loop._replace(iteration=2): error_count}
    analysis = Analysis(make_scripted_results(error_counts, methods="self_training"))
    assert claims.evaluate_claims(analysis).to_numpy().tolist() == [["gain", *signs]]
