"""The keys of a soft-label experiment: its runs, its subsets of items and its metrics."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from affectflow.core.votes import AGREEMENT_LEVELS, classify_agreement
from affectflow.evaluation.metrics import ACCURACY, BALANCED_UAR, UAR, ClassificationMetric
from affectflow.experiments.soft_labels.settings import SoftLabelsExperiment
from affectflow.targets.base import Target

SUBSETS = {level: [index] for index, level in enumerate(AGREEMENT_LEVELS)}
"""Each subset's indices into `AGREEMENT_LEVELS`, in the order of Kim and Kim's Table 1."""
SUBSETS |= {"majority": [0, 1], "all": [0, 1, 2]}
PAPER_CLASSES = ("anger", "happiness", "neutral", "sadness", "frustration")
"""The IEMOCAP classes over which Kim and Kim take accuracy."""
ALTERNATIVE_FLOORS = (1e-2, 1e-4, 1e-6)
"""The values of `elm.floor` in the sensitivity analysis, since the paper states none."""

# The values of `SoftLabelRun.variant`, which predictions.parquet publishes.
DEFAULT_VARIANT = ""
TEMPERED, EQUAL_SIZE = "with a temperature", "equal size"
VIEW, FLOOR, LOSS = "view {}", "floor {:g}", "loss {}"


class SoftLabelRun(NamedTuple):
    """One training configuration, which predicts each test item once for each seed."""

    method: str
    trained_on: str = "all"
    """A key of `SUBSETS`."""
    variant: str = DEFAULT_VARIANT

    @property
    def noise_control(self) -> SoftLabelRun:
        """The same run with Gaussian noise for features."""
        return self._replace(variant=f"{self.variant} on noise".strip())


def get_subset_masks(target: Target) -> np.ndarray:
    """Return each item's membership of `SUBSETS`, with shape `(n_items, n_subsets)`."""
    levels = classify_agreement(target.votes, target.rater_counts)
    return np.column_stack([np.isin(levels, indices) for indices in SUBSETS.values()])


def get_scored_class_mask(target: Target, settings: SoftLabelsExperiment) -> np.ndarray:
    """Return a mask of the classes over which accuracy and UAR are taken."""
    if settings.accuracy_classes:
        return np.isin(target.classes, settings.accuracy_classes)
    paper_mask = np.isin(target.classes, PAPER_CLASSES)
    if target.corpus_format == "iemocap" and not settings.classes and paper_mask.sum() > 1:
        return paper_mask
    return np.ones(len(target.classes), dtype=bool)


def build_class_metrics(
    target: Target, settings: SoftLabelsExperiment
) -> list[ClassificationMetric]:
    """Return accuracy, UAR and balanced UAR over the scored classes, with tied items split."""
    classes = tuple(np.array(target.classes)[get_scored_class_mask(target, settings)].tolist())
    metrics = ACCURACY, UAR, BALANCED_UAR
    return [replace(metric, classes=classes, splits_ties=True) for metric in metrics]
