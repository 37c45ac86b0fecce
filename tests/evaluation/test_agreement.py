import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from affectflow.evaluation.agreement import compute_nominal_alpha, compute_rater_confusion

ANSWERS = st.lists(st.lists(st.integers(0, 2), min_size=1, max_size=6), min_size=1, max_size=8)


def count_votes(answers, classes):
    return np.array([np.bincount(item, minlength=classes) for item in answers], dtype=float)


def test_nominal_alpha_matches_krippendorffs_published_example():
    """Four observers, twelve units, missing data: "Computing Krippendorff's Alpha-Reliability"."""
    units = "111 2232 3333 3333 2222 1234 4444 1121 2222 555 11 3"
    answers = [[int(value) - 1 for value in unit] for unit in units.split()]
    assert compute_nominal_alpha(count_votes(answers, 5)) == pytest.approx(0.743, abs=5e-4)


@pytest.mark.parametrize("votes", [[[1, 0], [0, 1]], [[3, 0], [2, 0]]])
def test_alpha_needs_pairs_and_two_classes(votes):
    assert np.isnan(compute_nominal_alpha(np.array(votes)))


@given(ANSWERS)
def test_rater_confusion_equals_leaving_each_rater_out(answers):
    expected = np.zeros((3, 3))
    for item in answers:
        for rater, answer in enumerate(item if len(item) > 1 else []):
            other_rater_votes = np.bincount(np.delete(item, rater), minlength=3)
            top = other_rater_votes == other_rater_votes.max()
            expected[:, answer] += top / top.sum() / len(item)
    counts, truth = compute_rater_confusion(count_votes(answers, 3))
    np.testing.assert_allclose(counts, expected, atol=1e-12)
    np.testing.assert_allclose(truth.sum(axis=0), expected.sum(axis=1), atol=1e-12)
