"""The types in which a section returns its content. Text is plain, and the writers escape it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import pandas as pd

if TYPE_CHECKING:
    from affectflow.core.figures import FallbackFontFigure


class Table(NamedTuple):
    name: str
    """The stem of its CSV and LaTeX files."""
    caption: str
    frame: pd.DataFrame
    """Ready for display: flat headers, rounded values and no index. NaN is shown as N/A."""
    shows_all_rows: bool = False
    """If false, the page shows only the quartiles of a long table."""


class CaptionedFigure(NamedTuple):
    name: str
    """The stem of its PDF, PNG and SVG files."""
    caption: str
    figure: FallbackFontFigure


class Headline(NamedTuple):
    """An experiment's main result, for the terminal and the report's overview table."""

    sentence: str
    """One plain sentence, with no method's name as its subject and at most one interval."""
    measure: str
    """The metric's heading, such as `UAR (%)`."""
    score: str
    """With its interval, such as `62.1 (57.0 to 66.8)`."""
    against: str
    """The reference score, such as `16.7 by chance`."""
    finding: str
    """The sentence in a few words, such as `Unlabelled recordings helped`."""


class Summary(NamedTuple):
    answers: list[str]
    """The other findings, the most important first. The report collapses them."""
    tables: list[Table]
    methods: str
    """A paragraph to adapt for a paper."""
    headline: Headline
    caveats: Sequence[str] = ()
    """Qualifications of the headline, which are always shown beside it."""

    def drop_empty(self) -> Summary:
        """Return the summary without empty sentences and tables."""
        return self._replace(
            answers=[*filter(None, self.answers)],
            tables=[table for table in self.tables if not table.frame.empty],
            caveats=[*filter(None, self.caveats)],
        )
