"""Targets over a set of classes, and the one with a single label for each item."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from affectflow.config.corpora import CorpusSettings
from affectflow.core.names import (
    describe_ambiguous_label,
    find_missing_labels,
    normalise_label,
    unify_labels,
)
from affectflow.corpora.label_columns import parse_ratings
from affectflow.corpora.schema import MAX_CLASSES, get_target_specs
from affectflow.errors import InputError
from affectflow.targets.base import Target, read_items, to_one_hot

if TYPE_CHECKING:
    from affectflow.evaluation.metrics import LossMetric, Metric
    from affectflow.learn.lending import Lender


class CategoricalTarget(Target):
    """What `ClassTarget` and `VoteTarget` share: classifiers and their metrics."""

    @property
    def metrics(self) -> list[Metric]:
        from affectflow.evaluation.metrics import ACCURACY, MACRO_F1, UAR

        return [UAR, MACRO_F1, ACCURACY]

    @property
    def loss_metric(self) -> LossMetric:
        from affectflow.evaluation.metrics import CLIPPED_KL

        return CLIPPED_KL

    @property
    @abstractmethod
    def estimator_labels(self) -> np.ndarray:
        """The `y` of a classifier's `fit`."""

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
        if method in ("logistic", "svm"):
            from affectflow.learn.tuned import TunedLogistic, TunedSvm

            rows = np.arange(len(X))[rows][self.labelled_mask[rows]]
            estimator = (TunedSvm if method == "svm" else TunedLogistic)(view_sizes)
            return estimator.fit(X[rows], self.votes[rows], self.speakers[rows])
        from affectflow.learn.auto import AutoClassifier
        from affectflow.learn.supervised import SupervisedClassifier

        data = X[rows], self.estimator_labels[rows], self.speakers[rows]
        if method == "supervised":
            return SupervisedClassifier(view_sizes).fit(*data)
        augmented = None if augmented_features is None else augmented_features[rows]
        return AutoClassifier(view_sizes, **auto_options).fit(*data, augmented, lenders)

    def predict(self, estimator: Any, X: np.ndarray) -> np.ndarray:
        return np.asarray(estimator.predict(X))

    def predict_distribution(self, estimator: Any, X: np.ndarray) -> pd.DataFrame:
        probabilities = np.zeros((len(X), len(self.classes)))
        probabilities[:, estimator.classes_] = estimator.predict_proba(X)
        return pd.DataFrame(probabilities, columns=[f"p_{name}" for name in self.classes])

    def format_predictions(self, y_pred: np.ndarray) -> pd.DataFrame:
        predicted = pd.Categorical.from_codes(y_pred, self.classes)
        return self.items[["segment"]].assign(predicted=predicted)

    def format_labels(self) -> np.ndarray:
        return np.array([*self.classes, None], object)[self.y]

    def sample_label_mask(self, count: int, seed: int) -> np.ndarray:
        """Sample `count` items of each class."""
        return sample_labels(self.y, count, seed) >= 0


class ClassTarget(CategoricalTarget):
    """One label for each item."""

    target_type, noun = "classes", "labels"

    @property
    def loss_metric(self) -> LossMetric:
        return replace(super().loss_metric, name="Log loss")

    @property
    def estimator_labels(self) -> np.ndarray:
        return np.where(self.labelled_mask, self.votes.argmax(axis=1), -1)

    def get_lender_classes(self, rows: np.ndarray | slice = slice(None)) -> list[str]:
        return [self.classes[index] for index in np.flatnonzero(self.votes[rows].any(axis=0))]

    def merge_classes(self, aliases: Mapping[str, Iterable[str]]) -> Self:
        """Also reduce the votes from `attach_votes` to the majority of the merged classes."""
        merged = super().merge_classes(aliases)
        return replace(merged, votes=to_one_hot(merged.y, len(aliases)), multi_label_counts=None)


def sample_labels(y: np.ndarray, count: int, seed: int) -> np.ndarray:
    """Return `y` with all but `count` random labels of each class replaced by -1."""
    rng, y_sampled = np.random.default_rng(seed), np.full_like(y, -1)
    for label in range(y.max() + 1):
        y_sampled[rng.permutation(np.flatnonzero(y == label))[:count]] = label
    return y_sampled


def read_classes(segments: pd.DataFrame, corpus: CorpusSettings, name: str | None) -> ClassTarget:
    """Read the column `name`, by default the corpus's usual target, as one label for each item."""
    name, specs = name or corpus.default_target, get_target_specs(segments, corpus)
    columns = [column for column in specs if column.casefold() == name.casefold()]
    if not columns:
        raise InputError(f"the corpus has no column '{name}'. Its labels: {[*specs] or 'none'}.")
    spec = specs[name if name in columns else columns[0]]
    labels = unify_labels(segments[spec.name].astype("str"))
    keys = set(map(normalise_label, spec.classes))
    unlisted = [label for label in labels.dropna().unique() if normalise_label(label) not in keys]
    missing, ambiguous = find_missing_labels(unlisted, getattr(corpus, "missing_labels", []))
    if ambiguous:
        reason = describe_ambiguous_label(ambiguous[0])
        raise InputError(f"{corpus.path}, column '{name}': {reason}")
    labels = labels.mask(labels.isin(missing))
    classes = sorted(labels.dropna().unique(), key=normalise_label)
    numbers = parse_ratings(labels.str.removesuffix("%"))
    if numbers.count() > labels.count() / 2 and len(fractions := labels[numbers % 1 > 0]):
        raise InputError(
            f"'{name}' holds fractions such as {fractions.iloc[0]}, and those are never classes. "
            "Learn them with `target_type: ratings`, or add a column that names classes."
        )
    validate_class_count(name, classes)
    votes = to_one_hot(pd.Index(classes, dtype="str").get_indexer(labels), len(classes))
    return ClassTarget(read_items(segments), name, classes, votes, corpus.format)


def read_unlabelled(segments: pd.DataFrame, corpus: CorpusSettings, name: str) -> ClassTarget:
    """Return a target without classes or labels. Windows keep their `time`."""
    items = read_items(segments)
    if corpus.segmentation == "windows" and "time" in segments:
        items["time"] = segments["time"].to_numpy()
    return ClassTarget(items, name, [], np.zeros((len(segments), 0)), corpus.format)


def validate_class_count(name: str, classes: list[str]) -> None:
    if len(classes) > MAX_CLASSES:
        raise InputError(
            f"'{name}' has {len(classes)} classes, such as '{classes[0]}'; the limit is "
            f"{MAX_CLASSES}. If these are ratings, set `target_type: ratings`."
        )
