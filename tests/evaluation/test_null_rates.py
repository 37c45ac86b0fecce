"""Small seeded draws of benchmarks/null_rates.py: noise must yield no verdict."""

import pytest

from null_rates import compute_claim_rates

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    "scenario", ["five speakers", "uneven", "six, one class", "partners", "families"]
)
def test_intervals_cover_a_known_uar(scenario):
    assert compute_claim_rates("intervals", scenario, draws=100).max() <= 0.07


def test_intervals_cover_a_known_kl():
    assert compute_claim_rates("kl", "five speakers", draws=60)["a KL is missed"] <= 0.1


@pytest.mark.parametrize(
    ("part", "scenario", "draws", "claim_count"),
    [
        ("train", "one class each", 10, 3),
        ("train", "joined corpora", 2, 2),
        ("train", "families", 3, 3),
        ("benchmark", "speaker effects", 1, 3),
        ("ssl", "one class each", 5, 5),
        ("ssl", "joined corpora", 2, 3),
        ("soft_labels", "joined corpora", 1, 7),
        ("soft_labels", "families", 1, 8),
        ("soft_labels", "plain", 2, 8),
        ("soft_labels", "six, one class", 2, 8),
        ("zhang", "speaker effects", 2, 18),
        ("borrowing", "speaker effects", 1, 3),
        ("ratings", "one class each", 2, 8),
        ("ratings", "joined corpora", 1, 8),
        ("traces", "speaker effects", 1, 8),
        ("even_spread", "speaker effects", 2, 2),
    ],
)
def test_noise_yields_no_claim(part, scenario, draws, claim_count):
    uncorrected_tests = ["(the t-test over seeds alone)", "a p behind Table 1 is below 0.05"]
    rates = (
        compute_claim_rates(part, scenario, draws).drop(uncorrected_tests, errors="ignore").dropna()
    )
    assert len(rates) == claim_count
    assert rates.max() <= 0.1, rates
