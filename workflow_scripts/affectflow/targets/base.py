"""The interface of a target, and the operations that do not depend on its type."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import numpy as np
import pandas as pd

from affectflow.core.groups import compute_dyads
from affectflow.core.names import normalise_label
from affectflow.core.votes import VOTE_TOLERANCE, find_majority

if TYPE_CHECKING:
    from affectflow.evaluation.metrics import LossMetric, Metric
    from affectflow.learn.lending import Lender

ITEM_COLUMNS = ["segment", "recording", "file", "speaker", "dyad", "start", "end"]
ID_COLUMNS = ("segment", "recording", "speaker", "dyad", "audio_group")
"""Unique only within a corpus. In joined corpora, their values start with `<corpus>/`."""
CLASS_SYNONYMS = """
    anger angry ang
    boredom bored
    calmness calm
    contempt contemptuous
    disgust disgusted dis
    excitement excited exc
    fear fearful afraid fea
    frustration frustrated fru
    happiness happy joy joyful hap
    neutral neutrality neu
    sadness sad
    surprise surprised sur
"""
CANONICAL_NAMES = {
    name: line.split()[0] for line in CLASS_SYNONYMS.splitlines() for name in line.split()
}


@dataclass(frozen=True)
class Target(ABC):
    """An experiment's items, sorted by segment, and their labels."""

    items: pd.DataFrame
    """`ITEM_COLUMNS`, with dyad = speaker if there is no partner. Optional columns: `suggested`
    (from label_next.csv), `dialog_start` (for a recording in several files), `audio_group` (shared
    by overlapping or duplicate items), `time` (of a window) and `corpus` (in joined corpora)."""
    name: str
    classes: list[str]
    votes: np.ndarray
    """Shape `(n_items, n_classes)`. A label is one vote, and an unlabelled item has none."""
    corpus_format: str
    multi_label_counts: np.ndarray | None = None
    """If a rater may split a vote among classes, the number of raters who chose each class."""

    target_type: ClassVar[Literal["classes", "votes", "ratings"]]
    noun: ClassVar[str]
    """What messages call the labels."""
    is_self_calibrating: ClassVar[bool] = False
    """Whether `auto` gives calibrated probabilities without temperature scaling."""

    @cached_property
    def y(self) -> np.ndarray:
        """The class index of each item's label or majority, or -1."""
        if not self.classes:
            return np.full(len(self.items), -1)
        return find_majority(self.votes, self.multi_label_counts)

    @property
    def rater_counts(self) -> np.ndarray:
        """The number of raters who chose each class, in the shape of `votes`."""
        return self.votes if self.multi_label_counts is None else self.multi_label_counts

    @property
    def ratings(self) -> np.ndarray:
        """Numeric ratings of shape `(n_items, n_raters)`, padded with NaN."""
        return np.full((len(self.items), 1), np.nan)

    @cached_property
    def means(self) -> np.ndarray:
        """Each item's mean numeric rating, or NaN."""
        counts = np.isfinite(self.ratings).sum(axis=1)
        return np.asarray(np.nansum(self.ratings, axis=1) / np.where(counts, counts, np.nan))

    @cached_property
    def speakers(self) -> np.ndarray:
        return np.asarray(self.items["speaker"], dtype=str)

    @cached_property
    def corpora(self) -> np.ndarray | None:
        """Each item's corpus, or None if there is only one."""
        return np.asarray(self.items["corpus"], dtype=str) if "corpus" in self.items else None

    @property
    def labelled_mask(self) -> np.ndarray:
        return np.asarray(self.votes.any(axis=1))

    @property
    def observed_classes(self) -> list[str]:
        """The classes that have at least one vote."""
        return [self.classes[index] for index in np.flatnonzero(self.votes.any(axis=0))]

    @property
    def scored_classes(self) -> list[str]:
        """The classes that predictions name and reports tabulate. Ratings have none."""
        return self.observed_classes

    @property
    def budget_unit(self) -> str:
        """What the `count` of `sample_label_mask` counts."""
        return "labels per class"

    @property
    def labelled_corpora(self) -> list[str]:
        return [] if self.corpora is None else np.unique(self.corpora[self.labelled_mask]).tolist()

    @property
    def unlabelled_corpora(self) -> list[str]:
        corpora = self.corpora
        return [] if corpora is None else np.setdiff1d(corpora, self.labelled_corpora).tolist()

    @property
    def training_item_count(self) -> int:
        """The number of items, labelled or not, outside `unlabelled_corpora`."""
        excluded_counts = (self.get_corpus_mask(name).sum() for name in self.unlabelled_corpora)
        return int(len(self.items) - sum(excluded_counts))

    @property
    def primary_metric(self) -> Metric:
        """The metric by which runs are compared."""
        return self.metrics[0]

    @property
    @abstractmethod
    def metrics(self) -> list[Metric]:
        """The metrics of point predictions, with the primary one first."""

    @property
    @abstractmethod
    def loss_metric(self) -> LossMetric:
        """The proper scoring rule for `predict_distribution`."""

    @abstractmethod
    def fit_estimator(
        self,
        method: str,
        X: np.ndarray,
        rows: np.ndarray | slice = slice(None),
        *,
        view_sizes: Sequence[int],
        augmented_features: np.ndarray | None = None,
        lenders: Sequence[Lender] = (),
        **auto_options: Any,
    ) -> Any:
        """Fit an estimator to `rows` of this target, of `X` and of `augmented_features`.

        `method` is `supervised`, `logistic` or `svm` (the last two for classes only). Any other
        name fits `auto`, which alone takes `lenders` and the constructor's `auto_options`.
        """

    @abstractmethod
    def get_lender_classes(self, rows: np.ndarray | slice = slice(None)) -> list[str]:
        """Return the class names of an estimator fitted to `rows`, to match lenders' classes to."""

    @abstractmethod
    def predict(self, estimator: Any, X: np.ndarray) -> np.ndarray:
        """Return a class index or a rating for each item, whose features are `X`."""

    @abstractmethod
    def predict_distribution(self, estimator: Any, X: np.ndarray) -> pd.DataFrame:
        """Return each item's `p_<class>`, or its `predicted` rating, `expected`, `sd` and range."""

    @abstractmethod
    def format_predictions(self, y_pred: np.ndarray) -> pd.DataFrame:
        """Return the columns `segment` and `predicted` for the result of `predict`."""

    @abstractmethod
    def format_labels(self) -> np.ndarray:
        """Return each item's class name or mean rating, with None or NaN if it has none."""

    @abstractmethod
    def sample_label_mask(self, count: int, seed: int) -> np.ndarray:
        """Sample the items whose labels a budget of `count` reveals, nested for one `seed`."""

    def compute_strata(self) -> np.ndarray:
        """Return the weights, of shape `(n_items, n_strata)`, that folds are to share evenly."""
        return self.drop_unobserved_classes().votes

    def get_transfer_metric(self, other: Self) -> Metric:
        """Return the metric for a model of this target that is tested on `other`."""
        return self.primary_metric

    def select_rows(self, rows: np.ndarray) -> Self:
        """Return the items that a mask or an array of indices selects."""
        items, counts = self.items.iloc[rows].reset_index(drop=True), self.rater_counts[rows]
        return replace(self, items=items, votes=self.votes[rows], multi_label_counts=counts)

    def hide_labels(self, visible_mask: np.ndarray) -> Self:
        """Return the same items, unlabelled outside `visible_mask`."""
        votes, counts = (array * visible_mask[:, None] for array in (self.votes, self.rater_counts))
        return replace(self, votes=votes, multi_label_counts=counts)

    def get_context_mask(self) -> np.ndarray:
        """Return the items whose features the labels may refer to."""
        return self.labelled_mask

    def drop_unobserved_classes(self) -> Self:
        """Return the same items with `observed_classes` as their classes."""
        class_mask = self.votes.any(axis=0)
        votes, counts = self.votes[:, class_mask].astype(float), self.rater_counts[:, class_mask]
        return replace(self, classes=self.observed_classes, votes=votes, multi_label_counts=counts)

    def merge_classes(self, aliases: Mapping[str, Iterable[str]]) -> Self:
        """Merge each key of `aliases` with its aliases, and drop the items of other classes.

        An item without a majority is kept if more than half of its votes are.
        """
        indices, class_count = match_classes(self.classes, aliases), len(aliases)
        indices = np.where(indices < 0, class_count + np.arange(len(indices)), indices)
        merge_matrix = to_one_hot(indices, class_count + len(indices))
        votes, vote_totals = self.votes @ merge_matrix, self.votes.sum(axis=1)
        counts = np.minimum(self.rater_counts @ merge_matrix, vote_totals[:, None])
        y, votes = find_majority(votes, counts), votes[:, :class_count]
        retains_most_votes = votes.sum(axis=1) > vote_totals / 2 + VOTE_TOLERANCE
        keep_mask = np.where(y < 0, retains_most_votes, y < class_count)
        counts = np.minimum(counts[:, :class_count], votes.sum(axis=1, keepdims=True))
        merged = replace(self, classes=list(aliases), votes=votes, multi_label_counts=counts)
        return merged.select_rows(keep_mask | (vote_totals == 0))

    def create_unlabelled(self, items: pd.DataFrame) -> Self:
        """Return a target of the same type and classes for the unlabelled `items`."""
        votes = np.zeros((len(items), len(self.classes)))
        return replace(self, items=items, votes=votes, multi_label_counts=None)

    def concatenate(self, parts: Mapping[str, Self]) -> Self:
        """Join targets with this one's classes, keyed by corpus, and prefix their `ID_COLUMNS`."""
        tables = [part.items.assign(corpus=name) for name, part in parts.items()]
        items = pd.concat(tables, ignore_index=True)
        for column, default in (("audio_group", "segment"), ("dialog_start", "start")):
            if column in items:
                items[column] = items[column].fillna(items[default])
        if "suggested" in items:
            items["suggested"] = items["suggested"].eq(True)
        for column in items.columns.intersection(ID_COLUMNS):
            items[column] = items["corpus"] + "/" + items[column]
        votes = np.vstack([part.votes for part in parts.values()])
        counts = np.vstack([part.rater_counts for part in parts.values()])
        joined = replace(self, items=items, votes=votes, multi_label_counts=counts)
        return joined.select_rows(np.argsort(items["segment"].to_numpy(), kind="stable"))

    def get_corpus_mask(self, corpus: str) -> np.ndarray:
        return np.full(len(self.items), True) if self.corpora is None else self.corpora == corpus

    def select_corpus(self, corpus: str) -> Self:
        """Return the items of `corpus`, with their original ids."""
        if self.corpora is None:
            return self
        part = self.select_rows(self.get_corpus_mask(corpus))
        return replace(part, items=strip_corpus_prefix(part.items).drop(columns="corpus"))


def match_classes(classes: Sequence[str], aliases: Mapping[str, Iterable[str]]) -> np.ndarray:
    """Return the index of each of `classes` among the keys of `aliases`, or -1.

    `CLASS_SYNONYMS` apply only to a key without an exact match, since a corpus that has both
    `happy` and `joy` distinguishes them.
    """
    keys = [normalise_label(name) for name in classes]
    alias_keys = [{*map(normalise_label, (name, *synonyms))} for name, synonyms in aliases.items()]
    indices = np.full(len(classes), -1)
    for normalise in (str, lambda key: CANONICAL_NAMES.get(key, key)):
        for index, accepted_keys in enumerate(alias_keys):
            if index not in indices:
                is_match = [normalise(key) in map(normalise, accepted_keys) for key in keys]
                indices[np.array(is_match, bool) & (indices < 0)] = index
    return indices


def read_items(segments: pd.DataFrame) -> pd.DataFrame:
    """Return `Target.items` for a corpus's segments.parquet."""
    items = segments.assign(dyad=compute_dyads(segments))[ITEM_COLUMNS]
    if "dialog_start" in segments.select_dtypes("number"):
        items["dialog_start"] = segments["dialog_start"]
    if "audio_group" in segments:
        items["audio_group"] = segments["audio_group"].fillna(segments["segment"])
    if "suggested" in segments:
        flags = segments["suggested"].astype("str").str.lower()
        items["suggested"] = flags.isin(["yes", "y", "true", "1"])
    return items.reset_index(drop=True)


def strip_corpus_prefix(items: pd.DataFrame) -> pd.DataFrame:
    """Return `items` with the ids that they have in their own corpora."""
    columns = [name for name in ID_COLUMNS if name in items and "corpus" in items]
    return items.assign(**{n: items[n].str.replace("^[^/]*/", "", regex=True) for n in columns})


def to_one_hot(y: np.ndarray, class_count: int) -> np.ndarray:
    """Return shape `(len(y), class_count)`, with a row of zeros for -1."""
    return np.asarray(y[:, None] == np.arange(class_count), dtype=float)
