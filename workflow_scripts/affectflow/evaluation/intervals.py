"""Cluster bootstrap intervals over speakers, whose items are not independent samples."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtr, stdtr, stdtrit

RESAMPLE_COUNT = 2000
MIN_SPEAKERS = 5
"""Fewer get no interval: under the null, four speakers share a sign one time in eight."""
TOLERANCE = 1e-7
"""Differences below this are rounding error."""

Statistic = Callable[[np.ndarray], np.ndarray]


class Interval(NamedTuple):
    """A point estimate and its 95% bounds, which are NaN if there are too few speakers."""

    estimate: float
    low: float = np.nan
    high: float = np.nan

    @property
    def has_bounds(self) -> bool:
        return not np.isnan(self.low)

    @property
    def sign(self) -> int:
        """1 or -1 if the whole interval lies on that side of zero, else 0."""
        return int(self.low > TOLERANCE) - int(self.high < -TOLERANCE)

    def clip(self, minimum: float, maximum: float) -> Interval:
        """Clip the bounds to the statistic's range, which a small sample's t interval can leave."""
        low, high = np.clip([self.low, self.high], minimum, maximum)
        return Interval(self.estimate, float(low), float(high))

    def widen_as_loss(self) -> Interval:
        """Raise the upper bound to that on a log scale, since speakers' losses are right-skewed."""
        high = self.estimate * np.exp(min(self.high / max(self.estimate, TOLERANCE) - 1, 5))
        return self._replace(high=max(self.high, high))

    def widen_as_proportion(self, speaker_count: int) -> Interval:
        """Widen to Wilson's interval, since the bootstrap's variance vanishes near 0 and 1.

        Wilson's z^2 / n follows from this interval's width or, at 0 and 1, from `speaker_count`.
        """
        if not self.has_bounds:
            return self
        rate, half_width = self.estimate, (self.high - self.low) / 2
        variance = rate * (1 - rate)
        shrinkage = half_width**2 / variance if variance > TOLERANCE else 1.96**2 / speaker_count
        margin = np.sqrt(shrinkage * variance + shrinkage**2 / 4)
        low, high = ((rate + shrinkage / 2 + side) / (1 + shrinkage) for side in (-margin, margin))
        return Interval(rate, min(self.low, low), max(self.high, high)).clip(0, 1)


class BootstrapDesign(NamedTuple):
    """The dependence between the test speakers' scores. Arrays are sorted by speaker name."""

    groups: np.ndarray
    """Each speaker's resampling cluster. Partners who were tested in one fold share it."""
    cross_validated: bool = False
    comparisons: int = 1
    """The number of intervals in the Bonferroni correction."""
    corpora: np.ndarray | None = None
    """Each speaker's corpus, if corpora are joined."""

    @classmethod
    def from_items(cls, items: pd.DataFrame, folds: np.ndarray | int = 0) -> BootstrapDesign:
        """Build the design from the scored rows of `Target.items` and the fold of each."""
        rows = np.unique(items["speaker"].to_numpy(), return_index=True)[1]
        corpora = items["corpus"].to_numpy()[rows] if "corpus" in items else None
        dyads = np.unique(items["dyad"].to_numpy()[rows], return_inverse=True)[1]
        fold_ids, folds = np.unique(np.broadcast_to(folds, len(items))[rows], return_inverse=True)
        return cls(dyads * len(fold_ids) + folds, len(fold_ids) > 1, corpora=corpora)

    @property
    def has_multiple_corpora(self) -> bool:
        return self.corpora is not None and len(np.unique(self.corpora)) > 1

    def select_speakers(self, speaker_mask: np.ndarray) -> BootstrapDesign:
        corpora = None if self.corpora is None else self.corpora[speaker_mask]
        return self._replace(groups=self.groups[speaker_mask], corpora=corpora)


def compute_speaker_interval(
    totals: np.ndarray,
    statistic: Statistic,
    sizes: np.ndarray | None = None,
    design: BootstrapDesign | None = None,
) -> Interval:
    """Return the 95% interval of `statistic` of the `totals` summed over speakers.

    `totals` has shape `(n_speakers, ...)`, and `statistic` maps `(n_resamples, ...)` to
    `(n_resamples,)`. For a paired difference, stack both runs' totals. `sizes` has shape
    `(n_speakers, n_strata)` and counts the items of each equally weighted stratum, such as a class
    in UAR. By default, speakers are independent and of one size.
    """
    estimate = float(statistic(totals.sum(axis=0)[None])[0])
    design = design or BootstrapDesign(np.arange(len(totals)))
    membership = (np.unique(design.groups)[:, None] == design.groups).astype(float)
    count = len(membership)
    if len(totals) < MIN_SPEAKERS or count < 2:
        return Interval(estimate)
    sizes = np.ones((len(totals), 1)) if sizes is None else sizes
    # A single-class speaker can score 0 or 1, however similar the sampled speakers are. So the
    # margin is at least the shift that two more such speakers could cause.
    is_single_class = sizes.shape[1] > 1 and np.median(np.count_nonzero(sizes, axis=1)) == 1
    min_margin = 2 / (count + 2) if is_single_class else 0
    totals = np.tensordot(membership, totals, axes=1)

    draws = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), RESAMPLE_COUNT)
    resampled = statistic(np.tensordot(draws, totals, axes=1))
    # Hesterberg's expanded percentiles, since plain ones are too narrow for few clusters.
    tail_alpha = 0.025 / design.comparisons
    tail = ndtr(np.sqrt(count / (count - 1)) * stdtrit(count - 1, tail_alpha))
    low, high = np.nanquantile(resampled, [tail, 1 - tail]) - estimate
    # No resample leaves the sample's range, so the jackknife's t interval is the minimum width.
    leave_one_out = statistic(totals.sum(axis=0) - totals)
    standard_error = np.sqrt((count - 1) * np.nanvar(leave_one_out))
    degrees_of_freedom = _compute_degrees_of_freedom(membership @ sizes)
    t_margin = stdtrit(degrees_of_freedom, 1 - tail_alpha) * standard_error
    # In cross-validation each speaker trains the models that score the others. That covariance can
    # double the variance, and resampling the scores does not capture it.
    inflation = np.sqrt(2) if design.cross_validated else 1
    below, above = np.fmax(inflation * np.fmax([-low, high], t_margin), min_margin)
    return Interval(estimate, float(estimate - below), float(estimate + above))


def _compute_degrees_of_freedom(sizes: np.ndarray) -> float:
    """Return Kish's effective number of clusters minus one, from their sizes by stratum."""
    weights = (sizes / np.maximum(sizes.sum(axis=0), TOLERANCE)).sum(axis=1)
    return float(max(weights.sum() ** 2 / (weights**2).sum() - 1, 1))


def compute_paired_p_value(differences: np.ndarray) -> float:
    """Return the two-sided p-value of a paired t-test, or NaN if `differences` are constant."""
    count = len(differences)
    if count < 2 or np.ptp(differences) < TOLERANCE:
        return np.nan
    standard_error = differences.std(ddof=1) / np.sqrt(count)
    return float(2 * stdtr(count - 1, -abs(differences.mean()) / standard_error))
