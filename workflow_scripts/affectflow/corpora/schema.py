"""Inference and storage of each segments.parquet column's type: classes, votes or ratings."""

import json
import re
from collections.abc import Mapping
from typing import Literal, NamedTuple

import pandas as pd
from pydantic import TypeAdapter

from affectflow.config.corpora import CorpusSettings
from affectflow.core.names import find_missing_labels, normalise_label, unify_labels
from affectflow.core.scales import Scale
from affectflow.corpora.label_columns import (
    RATERS_SUFFIX,
    RATINGS_SUFFIX,
    find_non_numeric,
    find_rated_columns,
    get_vote_counts,
    parse_ratings,
)
from affectflow.storage import TARGETS_KEY

MAX_CLASSES = 64
LEADING_COLUMNS = ["segment", "recording", "speaker", "start", "end"]
STRUCTURAL_COLUMNS = {*LEADING_COLUMNS, "file", "dyad", "dialog_start", "audio_group", "suggested"}


class TargetSpec(NamedTuple):
    """A column's target type. It is stored in the metadata of segments.parquet."""

    name: str
    target_type: Literal["classes", "votes", "ratings"]
    classes: tuple[str, ...] = ()
    """Includes those that a labelling page offered and no rater chose."""
    value_range: Scale | None = None
    """The scale as the config, the corpus or a labelling page states it. It is never guessed."""
    scale_conflict: str = ""
    """Why the raters' numbers cannot be pooled, if so. It stops an experiment on this column."""


def get_target_specs(segments: pd.DataFrame, corpus: CorpusSettings) -> dict[str, TargetSpec]:
    """Return the stored specs by column name, or infer them for a table that has none."""
    if TARGETS_KEY not in segments.attrs:
        return infer_target_specs(segments, corpus, {})
    return TypeAdapter(dict[str, TargetSpec]).validate_json(segments.attrs[TARGETS_KEY])


def store_target_specs(segments: pd.DataFrame, specs: Mapping[str, TargetSpec]) -> pd.DataFrame:
    segments.attrs[TARGETS_KEY] = json.dumps({name: spec._asdict() for name, spec in specs.items()})
    return segments


def infer_target_specs(
    segments: pd.DataFrame, corpus: CorpusSettings, page_specs: Mapping[str, TargetSpec]
) -> dict[str, TargetSpec]:
    """Decide each column's type. `page_specs` has what labelling pages asked, by column.

    Numbers are ratings if they have a stated scale, are fractions or are raters' means. Over
    windows, raters' numbers are always ratings. Other whole numbers are class codes.
    """
    specs, rated = {}, find_rated_columns(segments)
    missing_labels = getattr(corpus, "missing_labels", [])
    suffixes = RATINGS_SUFFIX, RATERS_SUFFIX
    skipped = STRUCTURAL_COLUMNS | {name + suffix for name in rated for suffix in suffixes}
    skipped |= {n for n in segments.select_dtypes("number") if re.match("named_|.*votes_|time$", n)}
    for name in (name for name in segments if name not in skipped):
        cells, page_spec = segments[name], page_specs.get(name, TargetSpec(name, "classes"))
        numbers, scale = parse_ratings(cells), corpus.get_scale(name) or page_spec.value_range
        is_numeric = numbers.count() and numbers.count() >= len(find_non_numeric(cells))
        is_mean = name in rated and (cells.dtype.kind == "f" or corpus.segmentation == "windows")
        if is_mean or (is_numeric and (scale or (numbers % 1 > 0).any())):
            specs[name] = TargetSpec(name, "ratings", value_range=scale)
            continue
        voted = get_vote_counts(segments, corpus.get_votes_prefix(name)).columns
        labels = unify_labels(pd.Series(cells.dropna().unique()[: 4 * MAX_CLASSES]).astype("str"))
        missing, ambiguous = find_missing_labels(labels.dropna(), missing_labels)
        names = {*labels.dropna(), *voted}.difference(missing, ambiguous)
        ordered_names = [*page_spec.classes, *sorted(names, key=normalise_label)]
        spellings = {normalise_label(text): text for text in ordered_names}
        classes = tuple(spellings.values()) * (len(spellings) <= MAX_CLASSES)
        specs[name] = TargetSpec(name, "votes" if len(voted) else "classes", classes, scale)
    return specs


def are_ratings(texts: pd.Series, may_be_codes: bool) -> bool:
    """Return whether most `texts` are numeric, so that a non-numeric one is an input error.

    With `may_be_codes`, integers mixed with a label such as `other` are class codes instead.
    """
    numbers, non_numeric = parse_ratings(texts).dropna(), find_non_numeric(texts)
    decorated_count = non_numeric.str.fullmatch(r"\W*\d[\d.,]*\W*").sum()  # Such as (0.5) or 50%.
    if may_be_codes and len(non_numeric) and (numbers % 1 == 0).all():
        return False
    return bool(len(numbers) + decorated_count > len(non_numeric) - decorated_count)


def may_be_class_codes(numbers: pd.Series) -> bool:
    """Return whether `numbers` are integers with few distinct values, unlike a slider's."""
    max_count = min(max(len(numbers) / 2, 10), MAX_CLASSES)
    return bool((numbers % 1 == 0).all() and numbers.nunique() <= max_count)
