"""A corpus's speakers and labels, as far as they are known without decoding any audio."""

from argparse import Namespace
from functools import cached_property

import pandas as pd

from affectflow.commands.init.config import Entry, parse_corpus
from affectflow.commands.init.tiers import CLASS_NAME, DIMENSION_NAME
from affectflow.corpora.inventory import Inventory
from affectflow.corpora.label_columns import parse_ratings
from affectflow.corpora.manifest.speakers import GROUP_COLUMN
from affectflow.corpora.manifest.turns import UNKNOWN_SPEAKER
from affectflow.corpora.schema import get_target_specs
from affectflow.corpora.segments import label_segments, list_uncut_spans
from affectflow.errors import InputError
from affectflow.workflow.checks import check_inventory

MAX_COUNTS_LISTED = 30


class CorpusSummary:
    def __init__(self, name: str, corpus: Entry, inventory: Inventory) -> None:
        self.settings, self._inventory = parse_corpus(corpus), inventory
        check_inventory(name, self.settings, inventory)
        scan_notes = list(inventory.notes)
        self.segments = label_segments(self.settings, inventory, list_uncut_spans(inventory))
        self.specs = get_target_specs(self.segments, self.settings)
        # Notes on matching annotations to segments are invalid before segmentation.
        self.notes = inventory.notes if self.settings.segmentation == "given" else scan_notes

    def get_values(self, column: str) -> pd.Series:
        """Return the non-blank values of `column`, or its not yet segmented annotations."""
        name = next((c for c in self.segments if c.casefold() == column.casefold()), None)
        values = self.segments[name].dropna() if name else pd.Series()
        values = values[values != ""]
        is_complete = len(values) and self.settings.segmentation != "windows"
        return values if is_complete else self._annotations_by_name.get(column.casefold(), values)

    @cached_property
    def _annotations_by_name(self) -> dict[str, pd.Series]:
        if self.settings.segmentation == "given" or not self._inventory.annotations:
            return {}
        answers = self._inventory.annotations.list_answers().query("text != ''")
        return dict(iter(answers["text"].groupby(answers["name"].str.casefold())))

    @cached_property
    def targets(self) -> list[str]:
        """The columns that could be a target, the likeliest first."""
        named = [n for regex in (CLASS_NAME, DIMENSION_NAME) for n in self.specs if regex.search(n)]
        names = dict.fromkeys([self.settings.default_target, *named])
        return [name for name in names if len(self.get_values(name))]

    @property
    def other_columns(self) -> list[str]:
        """The non-constant columns whose names do not indicate labels or groups."""
        names = (n for n in self.specs if n not in ("channel", *self.targets))
        names = (name for name in names if not GROUP_COLUMN.fullmatch(name))
        return [n for n in names if self.get_values(n).nunique() > 1]

    def choose_target(self, flags: Namespace) -> tuple[str, Entry]:
        """Return the target column, and the experiment's settings for it that are not defaults."""
        default = self.settings.default_target
        name = flags.target or [*self.targets, default][0]
        tiers = self.settings.tiers or ""
        # The text of tiers goes into the default column, whatever their names.
        is_tier_name = name.casefold() in tiers.casefold() and not len(self.get_values(name))
        target = default if is_tier_name else name
        numbers = parse_ratings(self.get_values(target))
        if self.targets and numbers.empty and not (flags.classes or flags.ratings):
            raise InputError(f"nothing has a '{target}'. There are: {', '.join(self.targets)}.")
        # Whole numbers may be codes for classes, so they are ratings only by name or by the flag.
        is_dimension = DIMENSION_NAME.search(tiers if target == default and tiers else target)
        is_rated = flags.ratings or (is_dimension and numbers.notna().mean() > 0.5)
        custom_target = target != default and target
        target_type = is_rated and not flags.classes and "ratings"
        settings = {"target": custom_target, "target_type": target_type, "classes": flags.classes}
        return target, {key: value for key, value in settings.items() if value}

    def describe_labels(self, target: str, is_rated: bool) -> list[str]:
        speakers, values = self.get_values("speaker"), self.get_values(target)
        messages = [note for note in self.notes if "do not fit `tiers`" not in note]
        is_unknown = speakers.str.endswith(f"/{UNKNOWN_SPEAKER}")
        messages += _format_counts(speakers[~is_unknown], "Speakers")
        numbers = parse_ratings(values)
        spec = next((s for s in self.specs.values() if s.name.lower() == target.lower()), None)
        if numbers.count() and (is_rated or (spec and spec.target_type == "ratings")):
            scale = f"from {numbers.min():g} to {numbers.max():g}"
            messages.append(f"Ratings of '{target}', {numbers.count():,} in all: {scale}")
        else:
            hint = "These numbers are taken for classes. If they are on a scale, add --ratings."
            messages += _format_counts(values, "Classes")
            messages += [hint] if 0 < numbers.count() == len(values) else []
        if names := ", ".join(n for n in self.targets if n.casefold() != target.casefold()):
            messages.append(f"Also judged: {names}. --target learns one of those instead.")
        return messages


def _format_counts(values: pd.Series, title: str) -> list[str]:
    """List the value counts, in which a wrong --pattern shows as extra speakers or classes."""
    counts = [f"{value} ({count:,})" for value, count in values.value_counts().sort_index().items()]
    text = ", ".join(counts[:MAX_COUNTS_LISTED]) + ", ..." * (len(counts) > MAX_COUNTS_LISTED)
    return [f"{title}, {len(counts):,} in all: {text}"] if counts else []
