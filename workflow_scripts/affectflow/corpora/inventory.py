"""The corpus reader protocol and the `Inventory` that it returns."""

from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

import pandas as pd

from affectflow.core.types import Exclusion, Recording


@dataclass
class Inventory:
    recordings: list[Recording] = field(default_factory=list)
    excluded: list[Exclusion] = field(default_factory=list)
    unusable: list[Exclusion] = field(default_factory=list)
    """The subset of `excluded` that counts as failures in `check_usable_fraction`."""
    label_files: list[Path] = field(default_factory=list)
    """Every file that `annotate_segments` reads; a change to one invalidates the labels."""
    notes: list[str] = field(default_factory=list)
    """Sentences for the terminal and the report, such as counts beside the published ones."""
    details: Any = None
    """Reader-specific state that `scan_recordings` passes to `annotate_segments`."""
    annotations: Any = None
    """The corpus's `Annotations`."""
    explicit_targets: Collection[str] = ()
    """The manifest's columns, whose labels take precedence over a majority vote."""


class Reader[Corpus](Protocol):
    """A module with these three functions."""

    def recognise_path(self, path: Path) -> bool:
        """Return whether `affectflow init` should take `path` for a corpus of this format."""

    def scan_recordings(self, settings: Corpus) -> Inventory:
        """List the recordings. It runs at every start, so it opens no media and imports little."""

    def annotate_segments(
        self, settings: Corpus, inventory: Inventory, segments: pd.DataFrame
    ) -> pd.DataFrame:
        """Return a row of labels for each of `segments`, in their order.

        `segments` has `segment, recording, span, start, end`. `span` is the given span or recording
        that it is, or that VAD found it in; `end` is NaN for a whole file that is not decoded yet.
        Under windows it also has `time`.

        The result has `speaker`, then `dyad` where partners are known, the label columns (text;
        missing means unlabelled) and the vote counts: `votes_<class>`, or `<target>_votes_<class>`
        where several targets have votes. Where raters name several classes, `named_<class>` counts
        those who name each. Ratings are as in `label_columns.py`. A column `recording`
        replaces the given one.
        """
