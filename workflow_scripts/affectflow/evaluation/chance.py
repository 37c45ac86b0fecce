"""Chance levels, stratified by corpus.

Joined corpora differ in their features and in their label distributions, so a model that only
identifies the corpus exceeds the usual chance level. The null hypothesis is therefore that
predictions and labels are independent within each corpus.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from affectflow.evaluation import intervals
from affectflow.evaluation.intervals import TOLERANCE, BootstrapDesign, Interval, Statistic


@dataclass(frozen=True)
class ChanceTest:
    """Compares one run's score with its expectation under permutation within each corpus."""

    totals: np.ndarray
    """Shape `(n_speakers, n_terms)`."""
    design: BootstrapDesign
    statistic: Statistic
    permute: Statistic
    """Maps totals to their expectation under a random permutation of the predictions."""
    sizes: np.ndarray
    """As in `compute_speaker_interval`."""
    single_corpus_level: float

    def compute_level(self) -> float:
        """Return the chance level, which is never below `single_corpus_level`."""
        if not self.design.has_multiple_corpora:
            return self.single_corpus_level
        permuted = self.permute(self._split_by_corpus().sum(axis=0)).sum(axis=0)
        return float(np.fmax(self.single_corpus_level, self.statistic(permuted)))

    def is_passed(self, score: Interval, comparison_count: int = 1) -> bool:
        """Return whether the run, whose pooled interval is `score`, beats chance."""
        is_above = score.low > self.single_corpus_level + TOLERANCE
        return bool(is_above and self.confirms_difference(None, 1, comparison_count))

    def confirms_difference(
        self, other: ChanceTest | None, sign: int, comparison_count: int
    ) -> bool:
        """Return whether this run, minus any `other`, has `sign` net of their chance levels too.

        The levels are re-estimated in each resample, so that the interval includes their error.
        """
        if not (sign and self.design.has_multiple_corpora):
            return True
        totals = np.stack([test._split_by_corpus() for test in (self, other) if test], axis=1)

        def compute_excess(sums: np.ndarray) -> np.ndarray:
            observed, permuted = sums.sum(axis=2), self.permute(sums).sum(axis=2)
            excess = self.statistic(observed) - self.statistic(permuted)
            return np.asarray(excess[:, 0] - excess[:, 1:].sum(axis=1))

        design = self.design._replace(comparisons=comparison_count)
        interval = intervals.compute_speaker_interval(totals, compute_excess, self.sizes, design)
        return interval.sign == sign

    def _split_by_corpus(self) -> np.ndarray:
        """Return totals of shape `(n_speakers, n_corpora, n_terms)`, zero in other corpora."""
        one_hot = pd.get_dummies(self.design.corpora).to_numpy(float)
        return np.asarray(one_hot[:, :, None] * self.totals[:, None])


def get_corpus_masks(corpora: np.ndarray | None, row_count: int) -> list[np.ndarray]:
    """Return one row mask for each corpus. `corpora` is None for a single corpus."""
    if corpora is None:
        return [np.full(row_count, True)]
    return [corpora == name for name in np.unique(corpora)]


def compute_corpus_means(values: np.ndarray, corpora: np.ndarray | None) -> np.ndarray:
    """Replace each row by its corpus's mean: the best feature-free prediction under KL or RMSE."""
    means = np.empty(values.shape)
    for mask in get_corpus_masks(corpora, len(values)):
        means[mask] = values[mask].mean(axis=0)
    return means


def compute_baseline_rmse(y_true: np.ndarray, corpora: np.ndarray | None) -> float:
    """Return the RMSE of predicting each corpus's mean rating."""
    return float((y_true - compute_corpus_means(y_true, corpora)).std())
