"""The one rule for a verdict on the difference between two runs."""

from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from affectflow.evaluation.intervals import TOLERANCE, Interval, compute_paired_p_value
from affectflow.evaluation.metrics import Metric

SIGNIFICANCE_LEVEL = 0.05


class Inconclusive(Enum):
    """The reasons for giving no verdict, in the order in which they are tested."""

    NO_INTERVAL = auto()
    NOT_ABOVE_CHANCE = auto()
    INCLUDES_ZERO = auto()
    NEGLIGIBLE = auto()
    BETWEEN_CORPORA = auto()
    SINGLE_SEED = auto()
    SEED_VARIATION = auto()
    CONTROL = auto()


@dataclass(frozen=True, eq=False)
class Comparison:
    """A run against a baseline. `RunTable.compare_runs` builds it."""

    metric: Metric
    score: float
    baseline_score: float
    difference: Interval
    """`score - baseline_score`, divided by `baseline_score` if the metric `is_relative`."""
    speaker_count: int
    """The number of speakers for whom both runs have a score."""
    beats_chance: bool = True
    """Whether the better run does. Two runs at chance have no order."""
    holds_within_corpora: bool = True
    """Whether the difference remains after subtracting each run's within-corpus chance level."""
    seed_differences: np.ndarray | None = None
    """If set, the difference for each seed, whose t-test must agree with the interval."""
    control_signs: tuple[int, ...] = ()
    """The `sign` of each control comparison, all of which must agree."""

    @property
    def inconclusive_reason(self) -> Inconclusive | None:
        """The first condition of a verdict that fails, or None if there is a verdict."""
        difference, by_seed = self.difference, self.seed_differences
        sign = difference.sign * self.metric.direction
        failures = {
            Inconclusive.NO_INTERVAL: not difference.has_bounds,
            Inconclusive.NOT_ABOVE_CHANCE: not self.beats_chance,
            Inconclusive.INCLUDES_ZERO: not sign,
            Inconclusive.NEGLIGIBLE: max(difference.low, -difference.high)
            <= self.metric.min_difference,
            Inconclusive.BETWEEN_CORPORA: not self.holds_within_corpora,
            Inconclusive.SINGLE_SEED: by_seed is not None and len(by_seed) == 1,
            Inconclusive.SEED_VARIATION: by_seed is not None
            and compute_seed_sign(by_seed) != difference.sign,
            Inconclusive.CONTROL: any(control != sign for control in self.control_signs),
        }
        return next((reason for reason, has_failed in failures.items() if has_failed), None)

    @property
    def sign(self) -> int:
        """The verdict: 1 if the run is better than the baseline, -1 if worse, 0 if inconclusive."""
        return 0 if self.inconclusive_reason else self.difference.sign * self.metric.direction


def compute_seed_sign(differences: np.ndarray) -> int:
    """Return the sign of the mean of `differences` if a paired t-test confirms it, else 0."""
    # Differences that are constant over seeds have no p-value, and no other seed would undo them.
    is_constant = len(differences) > 1 and np.ptp(differences) < TOLERANCE
    is_significant = is_constant or compute_paired_p_value(differences) < SIGNIFICANCE_LEVEL
    mean = differences.mean()
    return int(np.sign(mean)) if is_significant and abs(mean) > TOLERANCE else 0
