"""The metrics. To add one, subclass `Metric` or a family below, and define its constant here."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import ClassVar, Protocol, Self

import numpy as np
import pandas as pd
from scipy.special import entr, ndtri

from affectflow.core.votes import compute_plurality_labels, normalise_rows
from affectflow.evaluation import formulas
from affectflow.evaluation.chance import compute_corpus_means, get_corpus_masks
from affectflow.evaluation.formulas import compute_kl_divergence
from affectflow.evaluation.intervals import BootstrapDesign, Interval, Statistic
from affectflow.learn.continuous.layers import COVERAGE

type Terms = np.ndarray
"""Shape `(n_predictions, n_terms)`."""


class GroundTruth(Protocol):
    """The attributes of a `targets.base.Target` that metrics read."""

    @property
    def items(self) -> pd.DataFrame: ...
    @property
    def classes(self) -> list[str]: ...
    @property
    def votes(self) -> np.ndarray: ...
    @property
    def rater_counts(self) -> np.ndarray: ...
    @property
    def y(self) -> np.ndarray: ...
    @property
    def ratings(self) -> np.ndarray: ...
    @property
    def means(self) -> np.ndarray: ...
    @property
    def labelled_mask(self) -> np.ndarray: ...
    @property
    def speakers(self) -> np.ndarray: ...
    @property
    def corpora(self) -> np.ndarray | None: ...


@dataclass(frozen=True)
class Metric(ABC):
    """A score that is a function of per-item terms summed over items (the totals).

    Terms lie on the last axis. The first term is 1 for a scored item and 0 for any other.
    """

    key: str
    """The column of scores.parquet."""
    name: str
    """As the report shows it."""

    direction: ClassVar[int] = 1
    """1 if higher is better, and -1 for a loss."""
    value_range: ClassVar[tuple[float, float]] = (-1, 1)
    is_percentage: ClassVar[bool] = False
    is_relative: ClassVar[bool] = False
    """Whether a difference is a fraction of the baseline's score."""
    min_difference: ClassVar[float] = 0
    """The interval of a difference must exceed this for a verdict."""

    @property
    def display_scale(self) -> int:
        return 100 if self.is_percentage else 1

    @abstractmethod
    def compute_terms(self, truth: GroundTruth, rows: np.ndarray, table: pd.DataFrame) -> Terms:
        """Return the terms of the predictions `table` of the target's `rows`."""

    def sum_terms(
        self, terms: Terms, table: pd.DataFrame, group_indices: np.ndarray, group_count: int
    ) -> np.ndarray:
        """Return the totals of each group, from the `terms` of the predictions `table`."""
        return formulas.sum_by_group(terms, group_indices, group_count)

    def compute_score(self, totals: np.ndarray) -> np.ndarray:
        """Reduce totals of shape `(..., n_terms)` to scores. The default is the mean of term 1."""
        return formulas.divide_or_nan(totals[..., 1], totals[..., 0])

    def average_seeds(self) -> Self:
        """Return the variant that averages the seeds' scores. A linear metric is its own."""
        return self

    def get_sizes(self, totals: np.ndarray) -> np.ndarray:
        """Return the `sizes` of `compute_speaker_interval` from totals by speaker."""
        return totals[..., :1]

    def get_scored_mask(self, totals: np.ndarray) -> np.ndarray:
        """Return which speakers have an item that affects the score."""
        return np.asarray(self.get_sizes(totals).any(axis=-1))

    def adjust_interval(self, interval: Interval, design: BootstrapDesign) -> Interval:
        """Adapt the bootstrap interval of a score to the metric's range and skew."""
        if self.is_percentage:
            return interval.widen_as_proportion(len(design.groups))
        # The inflation for cross-validation already exceeds the correction for skew.
        if self.direction < 0 and not design.cross_validated:
            interval = interval.widen_as_loss()
        return interval.clip(*self.value_range)


class AssociationMetric(Metric):
    """A metric whose chance level is its score when the predictions are permuted."""

    @abstractmethod
    def get_chance_totals(self, totals: np.ndarray) -> np.ndarray:
        """Return the expectation of `totals` under a random permutation of the predictions."""

    def get_chance_level(self, totals: np.ndarray) -> float:
        """Return the chance level within a single corpus, from totals by speaker."""
        return 0


class LossMetric(Metric):
    """A metric whose chance level is the loss of the best constant prediction for each corpus."""

    direction, value_range = -1, (0, np.inf)

    @abstractmethod
    def compute_chance_losses(self, truth: GroundTruth, rows: np.ndarray) -> np.ndarray:
        """Return that constant's loss for each of the labelled `rows`."""


@dataclass(frozen=True)
class ClassificationMetric(AssociationMetric):
    """The mean recall by class. After the count, the terms are `split_totals`' three vectors.

    It reads the class names in `column`, or else takes the most probable of the `p_<class>`.
    """

    column: str = "predicted"
    classes: tuple[str, ...] | None = None
    """If set, only items of these classes are scored."""
    splits_ties: bool = False
    """Whether an item without a majority is split among its top classes instead of ignored."""

    value_range, is_percentage = (0, 1), True

    def compute_terms(self, truth: GroundTruth, rows: np.ndarray, table: pd.DataFrame) -> Terms:
        class_indices = np.arange(len(truth.classes))
        if self.splits_ties:
            support = compute_plurality_labels(truth.votes[rows], truth.rater_counts[rows])
        else:
            support = truth.y[rows, None] == class_indices
        counts = support.any(axis=1)
        if self.classes is not None:
            support = support * np.isin(truth.classes, self.classes)
        predicted = get_predicted_classes(truth, table, self.column)[:, None] == class_indices
        weights = support.sum(axis=1, keepdims=True)
        return np.column_stack([counts, support, support * predicted, weights * predicted])

    def split_totals(self, totals: np.ndarray) -> list[np.ndarray]:
        """Return the support, the hits and the predicted counts, each by class on the last axis."""
        return np.split(totals[..., 1:], 3, axis=-1)

    def compute_recalls(self, totals: np.ndarray) -> np.ndarray:
        """Return the recall by class, which is NaN for a class without support."""
        support, hits, _ = self.split_totals(totals)
        return formulas.divide_or_nan(hits, support)

    def compute_score(self, totals: np.ndarray) -> np.ndarray:
        support, hits, _ = self.split_totals(totals)
        return formulas.compute_mean_recall(hits, support)

    def get_sizes(self, totals: np.ndarray) -> np.ndarray:
        support = self.split_totals(totals)[0]
        is_single_class = self.classes is not None and len(self.classes) == 1
        return support.sum(axis=-1, keepdims=True) if is_single_class else support

    def get_scored_mask(self, totals: np.ndarray) -> np.ndarray:
        return np.asarray(self.split_totals(totals)[0].any(axis=-1))

    def get_chance_totals(self, totals: np.ndarray) -> np.ndarray:
        """Return `totals` with each class's hits replaced by their expectation under chance."""
        support, _, predicted = self.split_totals(totals)
        hits = support * predicted / np.maximum(support.sum(axis=-1, keepdims=True), 1e-30)
        return np.concatenate([totals[..., :1], support, hits, predicted], axis=-1)

    def get_chance_level(self, totals: np.ndarray) -> float:
        class_count = self.split_totals(totals)[0].any(axis=0).sum()
        return float(1 / class_count) if class_count else np.nan


class MacroF1(ClassificationMetric):
    """The mean F1 of the classes that occur or are predicted, as in scikit-learn."""

    def compute_score(self, totals: np.ndarray) -> np.ndarray:
        support, hits, predicted = self.split_totals(totals)
        return formulas.compute_mean_recall(2 * hits, support + predicted)


class Accuracy(ClassificationMetric):
    def compute_score(self, totals: np.ndarray) -> np.ndarray:
        support, hits, _ = self.split_totals(totals)
        return formulas.divide_or_nan(hits.sum(axis=-1), support.sum(axis=-1))

    def get_sizes(self, totals: np.ndarray) -> np.ndarray:
        return totals[..., :1]


@dataclass(frozen=True)
class Divergence(LossMetric):
    """The mean loss of the probabilities `p_<class>` against the normalised votes."""

    compute_losses: Callable[[np.ndarray, np.ndarray], np.ndarray]
    """Maps soft labels and probabilities, both `(n_items, n_classes)`, to a loss for each item."""

    def compute_terms(self, truth: GroundTruth, rows: np.ndarray, table: pd.DataFrame) -> Terms:
        distributions = normalise_rows(truth.votes[rows]), get_probabilities(truth, table)
        return _to_mean_terms(self.compute_losses(*distributions), truth.labelled_mask[rows])

    def compute_chance_losses(self, truth: GroundTruth, rows: np.ndarray) -> np.ndarray:
        soft_labels = normalise_rows(truth.votes[rows])
        corpus_means = compute_corpus_means(soft_labels, _get_corpora(truth, rows))
        return self.compute_losses(soft_labels, corpus_means)


class EntropyCorrelation(Metric):
    """Pearson's r between the entropy of the probabilities and that of the votes."""

    def compute_terms(self, truth: GroundTruth, rows: np.ndarray, table: pd.DataFrame) -> Terms:
        distributions = normalise_rows(truth.votes[rows]), get_probabilities(truth, table)
        return formulas.compute_moment_terms(*(entr(p).sum(axis=1) for p in distributions))

    def compute_score(self, totals: np.ndarray) -> np.ndarray:
        # Entropies of float32 probabilities vary by rounding error even where they are constant.
        is_varying = np.minimum(*formulas.compute_central_moments(totals)[1:3]) > 1e-10
        return np.where(is_varying, formulas.compute_pearson(totals), np.nan)


@dataclass(frozen=True)
class RegressionMetric(AssociationMetric):
    """A `statistic` of the moment sums of `predicted` and the reference ratings."""

    statistic: Statistic
    averages_seeds: bool = False
    """Whether the score is the mean of the seeds' scores, not that of their pooled predictions."""

    def compute_terms(self, truth: GroundTruth, rows: np.ndarray, table: pd.DataFrame) -> Terms:
        # Centring avoids catastrophic cancellation on a scale that is far from zero.
        origin = np.nanmean(truth.means)
        y_true, y_pred = get_reference(truth, rows, table), table["predicted"].to_numpy(float)
        return formulas.compute_moment_terms(y_true - origin, y_pred - origin)

    def sum_terms(
        self, terms: Terms, table: pd.DataFrame, group_indices: np.ndarray, group_count: int
    ) -> np.ndarray:
        """If `averages_seeds`, concatenate each seed's totals on the last axis."""
        if not self.averages_seeds:
            return formulas.sum_by_group(terms, group_indices, group_count)
        seeds, seed_indices = np.unique(table["seed"], return_inverse=True)
        indices = group_indices * len(seeds) + seed_indices
        totals = formulas.sum_by_group(terms, indices, group_count * len(seeds))
        return totals.reshape(group_count, -1)

    def compute_score(self, totals: np.ndarray) -> np.ndarray:
        by_seed = totals.reshape(*totals.shape[:-1], totals.shape[-1] // 6, 6)
        return np.asarray(self.statistic(by_seed).mean(axis=-1))

    def average_seeds(self) -> Self:
        return replace(self, averages_seeds=True)

    def get_chance_totals(self, totals: np.ndarray) -> np.ndarray:
        """A permutation changes only the sum of products, to `sum_x * sum_y / n` on average."""
        counts, permuted = np.maximum(totals[..., ::6], 1e-30), totals.astype(float)
        permuted[..., 5::6] = totals[..., 1::6] * totals[..., 2::6] / counts
        return permuted


class RegressionError(RegressionMetric):
    direction, value_range = -1, (0, np.inf)


class Crps(LossMetric):
    """The CRPS of single ratings under the normal distribution with mean `expected` and `sd`."""

    is_relative = True
    min_difference = 5e-4
    """Two nearly equal models can differ consistently by less than the 0.1% that tables show."""

    def compute_terms(self, truth: GroundTruth, rows: np.ndarray, table: pd.DataFrame) -> Terms:
        rater_bias = truth.means[rows] - get_reference(truth, rows, table)
        ratings = truth.ratings[rows] - rater_bias[:, None]
        losses = formulas.compute_crps(ratings, *table[["expected", "sd"]].to_numpy(float).T)
        return _to_mean_terms(losses, truth.labelled_mask[rows])

    def compute_chance_losses(self, truth: GroundTruth, rows: np.ndarray) -> np.ndarray:
        losses = np.empty(len(rows))
        for corpus_mask in get_corpus_masks(_get_corpora(truth, rows), len(rows)):
            losses[corpus_mask] = formulas.compute_marginal_crps(truth.ratings[rows[corpus_mask]])
        return losses


class MeanCoverage(Metric):
    """The fraction of reference ratings that lie between `low` and `high`."""

    value_range, is_percentage = (0, 1), True

    def compute_terms(self, truth: GroundTruth, rows: np.ndarray, table: pd.DataFrame) -> Terms:
        y_true = get_reference(truth, rows, table)
        low, high = table[["low", "high"]].to_numpy(float).T
        # Means of a few integers often equal an end of the scale, up to rounding error.
        return _to_mean_terms((low - 1e-9 <= y_true) & (y_true <= high + 1e-9), ~np.isnan(y_true))


class RaterCoverage(MeanCoverage):
    """The fraction of single ratings in the central `COVERAGE` of the normal forecast."""

    def compute_terms(self, truth: GroundTruth, rows: np.ndarray, table: pd.DataFrame) -> Terms:
        ratings, (mean, sd) = truth.ratings[rows], table[["expected", "sd"]].to_numpy(float).T
        is_covered = abs(ratings - mean[:, None]) <= ndtri((1 + COVERAGE) / 2) * sd[:, None]
        fractions = formulas.divide_or_nan(is_covered.sum(axis=1), np.isfinite(ratings).sum(axis=1))
        return _to_mean_terms(fractions, truth.labelled_mask[rows])


def get_probabilities(truth: GroundTruth, table: pd.DataFrame) -> np.ndarray:
    """Return shape `(len(table), n_classes)`. A class without a column `p_<class>` gets 0."""
    columns = [table.get(f"p_{name}", np.zeros(len(table))) for name in truth.classes]
    return np.column_stack(columns).astype(np.float64)


def get_predicted_classes(
    truth: GroundTruth, table: pd.DataFrame, column: str = "predicted"
) -> np.ndarray:
    """Return the class index of each name in `column` or, without it, of the top probability."""
    if column not in table:
        return np.asarray(get_probabilities(truth, table).argmax(axis=1))
    return find_indices(table[column], truth.classes)


def get_reference(truth: GroundTruth, rows: np.ndarray, table: pd.DataFrame) -> np.ndarray:
    """Return the column `rated` (means net of rater bias) if present, else the mean ratings."""
    return np.asarray(table["rated"] if "rated" in table else truth.means[rows], dtype=float)


def find_indices(names: pd.Series, vocabulary: pd.Series | list[str]) -> np.ndarray:
    """Return the index of each of `names` in `vocabulary`, or -1. Categoricals are not expanded."""
    categorical = pd.Categorical(names)
    return np.asarray(pd.Index(vocabulary).get_indexer(categorical.categories)[categorical.codes])


def _get_corpora(truth: GroundTruth, rows: np.ndarray) -> np.ndarray | None:
    return None if truth.corpora is None else truth.corpora[rows]


def _to_mean_terms(values: np.ndarray, scored_mask: np.ndarray) -> np.ndarray:
    return np.column_stack([scored_mask, np.where(scored_mask, values, 0)])


def _compute_js_divergence(p: np.ndarray, q: np.ndarray) -> np.ndarray:
    mixture = (p + q) / 2
    return (compute_kl_divergence(p, mixture) + compute_kl_divergence(q, mixture)) / 2


UAR = ClassificationMetric("uar", "UAR")
BALANCED_UAR = ClassificationMetric("uar_balanced", "Balanced UAR", "predicted_balanced")
RECALL = ClassificationMetric("recall", "Recall")
"""The recall of one class, which `dataclasses.replace(RECALL, classes=(name,))` selects."""
MACRO_F1 = MacroF1("macro_f1", "Macro F1")
ACCURACY = Accuracy("accuracy", "Accuracy")
KL = Divergence("kl", "KL divergence", compute_kl_divergence)
CLIPPED_KL = Divergence("kl", "KL", lambda p, q: compute_kl_divergence(p, q, floor=1e-6))
"""For models that give probability 0 to a class that their training fold lacks."""
CROSS_ENTROPY = Divergence(
    "ce", "Cross-entropy", lambda p, q: compute_kl_divergence(p, q) + entr(p).sum(1)
)
JS = Divergence("js", "Jensen-Shannon divergence", _compute_js_divergence)
BRIER = Divergence("brier", "Brier score", lambda p, q: ((p - q) ** 2).sum(axis=1))
ENTROPY_R = EntropyCorrelation("entropy_r", "Shared doubt (r)")
CCC = RegressionMetric("ccc", "CCC", formulas.compute_ccc)
PEARSON = RegressionMetric("pearson", "Pearson's r", formulas.compute_pearson)
RMSE = RegressionError("rmse", "RMSE", formulas.compute_rmse)
CRPS = Crps("crps", "CRPS")
MEAN_COVERAGE = MeanCoverage("coverage", "In the 90% interval")
RATER_COVERAGE = RaterCoverage("coverage", "Ratings in the 90% range")
