"""The input of every protocol: a target and its features, joined on `segment`."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from affectflow.config.corpora import CorpusSettings
from affectflow.datasets.files import CorpusFiles
from affectflow.targets.base import Target

if TYPE_CHECKING:
    from affectflow.learn.lending import SourceStatistics


class View(NamedTuple):
    values: np.ndarray
    """Raw float32 features of shape `(n_items, n_features)`. Single values may be NaN."""
    columns: list[str]
    metadata: dict[str, Any]
    """The table's metadata: `settings` (with `extractor`) and `versions`."""


class SourceCorpus(NamedTuple):
    """The statistics of one target of a corpus in `borrow_from`."""

    statistics: dict[str, SourceStatistics]
    """By the experiment's name for the view."""
    classes: list[str]
    aliases: dict[str, list[str]]
    """The experiment's setting `classes`, used to match `classes` to the experiment's."""


class ConditionSample(NamedTuple):
    """A sample of the items under a simulated acoustic condition. It is used only for testing."""

    rows: np.ndarray
    """Indices into the dataset's items."""
    views: dict[str, np.ndarray]
    """The features of `rows`, for each view that is extracted from audio."""


@dataclass(frozen=True)
class Dataset:
    """The items that have every view. Augmentation and speech need `robust: true`."""

    labels: Target
    views: dict[str, View]
    split: pd.DataFrame
    """The protocol's split of the speakers, made before items without a view were dropped."""
    corpus: CorpusSettings
    augmented: dict[str, np.ndarray] = field(default_factory=dict)
    """By audio view, the features of each item's augmented copy, or NaN if it has none."""
    speech: np.ndarray | None = None
    """The voice activity detector's probability that each item holds speech."""
    test_conditions: dict[str, ConditionSample] = field(default_factory=dict)
    """By test condition: `noise`, `reverberation` or `telephone`."""
    sources: list[CorpusFiles] = field(default_factory=list)
    """The corpora that the items come from."""
    source_corpora: list[SourceCorpus] = field(default_factory=list)
    """`source_corpora.get_lenders` converts these for an estimator."""
    tested: dict[str, Dataset] = field(default_factory=dict)
    """The corpora in `test_on`, with the same classes and views."""
