"""Infers the `tiers` pattern of a study's ELAN and Praat files from their names and content."""

import re
from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

from affectflow.core.groups import join_groups
from affectflow.core.names import normalise_label
from affectflow.corpora.annotations.tiers import (
    MAX_TYPICAL_CLASSES,
    compile_tier_pattern,
    format_names,
    is_free_text,
)
from affectflow.errors import InputError

# Phones and syllables repeat as classes do, but their median duration is below this.
MIN_LABEL_SECONDS = 0.3
# Heuristics: class labels repeat, and raters' tiers overlap in time while speakers' do not.
MAX_DISTINCT_RATIO, MAX_SPEAKER_OVERLAP = 0.6, 0.6
# Bounds the number of candidate patterns, which is quadratic in a name's tokens.
MAX_NAME_TOKENS = 8


def _compile_keywords(alternatives: str) -> re.Pattern[str]:
    """Match any of `alternatives` where no letter is adjacent, ignoring case."""
    return re.compile(rf"(?<![^\W\d_])({alternatives})(?![^\W\d_])", re.IGNORECASE)


# Common names of tiers and columns. They are only hints, and `init` prints what it inferred.
CLASS_NAME = _compile_keywords(
    r"[eé]mo[ctz]i[a-zóã]*|emo|affe[ck]t|mood|feelings?|sentiment|labels?|class(es)?"
)
DIMENSION_NAME = _compile_keywords(
    "arousal|valence|dominance|activation|pleasantness|intensity|ratings?"
)
SPEECH_NAME = _compile_keywords(
    r"words?|phon[a-z]*|syll[a-z]*|trans[ck]r[a-z]*|transl[a-z]*|text|tx|ortho?[a-z]*|ipa|gloss|"
    r"utt|utterances?|sentences?|speech|turns?|silences?"
)
REMARK_NAME = _compile_keywords("comments?|notes?|remarks?|tones?|pos|id|ref")
RATER_NAME = _compile_keywords(r"(rater|coder|annotator|judge)[\W_]?[^\W_]{0,12}|r\d+")


def is_affect_name(name: str) -> bool:
    return bool(CLASS_NAME.search(name) or DIMENSION_NAME.search(name))


class TierGroup(NamedTuple):
    """The entries of the tiers that match one pattern."""

    pattern: str
    entries: pd.DataFrame

    @property
    def names(self) -> set[str]:
        return set(self.entries["tier"])

    @property
    def literal_text(self) -> str:
        return re.sub(r"\{\w+\}", " ", self.pattern)

    @property
    def has_speakers(self) -> bool:
        return "{speaker}" in self.pattern or bool((self.entries["speaker"] != "").all())

    @property
    def sort_key(self) -> tuple[int, int, bool, int, str]:
        """Prefer more tiers, fewer fields, `Speaker 1` over `1`, and then more literal text."""
        are_numbers = "person" in self.entries and self.entries["person"].str.isdigit().all()
        fields = self.pattern.count("{")
        return -len(self.names), fields, bool(are_numbers), -len(self.literal_text), self.pattern

    @property
    def is_speech(self) -> bool:
        texts = self.entries["text"].tolist()
        return not any(texts) or is_free_text(texts)

    @property
    def has_labels(self) -> bool:
        if self.is_speech or is_affect_name(self.literal_text):
            return not self.is_speech
        if SPEECH_NAME.search(self.literal_text) or REMARK_NAME.search(self.literal_text):
            return False
        seconds = (self.entries["end"] - self.entries["start"]).median()
        keys = self.entries["text"].map(normalise_label)
        return seconds >= MIN_LABEL_SECONDS and 1 < keys.nunique() <= MAX_DISTINCT_RATIO * len(keys)


def guess_tiers(entries: pd.DataFrame, target: str | None) -> str | None:
    """Return the pattern of the label tiers, else of the speakers' turns, else None.

    `entries` has the TierEntry rows of all named tiers. Raise InputError if it is ambiguous.
    """
    non_empty = entries[entries["text"] != ""]
    # Intervals may have been marked, and none labelled yet.
    groups = _group_tiers(non_empty if len(non_empty) else entries.dropna(subset="start"))
    labels = [group for group in groups if group.has_labels]
    target_regexes = [re.compile(re.escape(target), re.IGNORECASE)] if target else []
    for regex in [*target_regexes, CLASS_NAME, DIMENSION_NAME]:
        if named := [group for group in labels if regex.search(group.literal_text)]:
            labels = named
            break
    if len(labels) > 1:
        raise InputError(
            f"several tiers could hold the labels: {format_names([g.pattern for g in labels])}. "
            f"Choose with a flag such as --tiers '{labels[0].pattern}'. "
            f"In all there are: {format_names([group.pattern for group in groups])}."
        )
    if labels:
        return _assign_raters(labels[0])
    turns = [group for group in groups if group.is_speech and group.has_speakers]
    turns = [group for group in turns if not REMARK_NAME.search(group.literal_text)]
    # The greatest total duration selects utterances over their words.
    best = max(turns, key=lambda g: np.sum(g.entries["end"] - g.entries["start"]), default=None)
    return _assign_raters(best) if best else None


def _group_tiers(entries: pd.DataFrame) -> list[TierGroup]:
    """Partition the tiers greedily into groups, in the order of `TierGroup.sort_key`."""
    names = entries["tier"].unique()
    patterns = dict.fromkeys(pattern for name in names for pattern in _iter_patterns(name))
    candidates = filter(None, (_match_group(pattern, entries, names) for pattern in patterns))
    groups: list[TierGroup] = []
    for group in sorted(candidates, key=lambda group: group.sort_key):
        if not any(group.names & other.names for other in groups):
            groups.append(group)
    return groups


def _iter_patterns(name: str) -> Iterator[str]:
    """Yield the patterns that replace a prefix or a suffix of `name` by a speaker or a rater."""
    yield "{speaker}"
    yield re.sub("[{}]", "*", name)
    tokens = list(re.finditer(r"[^\W_]+", name))[:MAX_NAME_TOKENS]
    for first, last in combinations(range(len(tokens) + 1), 2) if "{" not in name else ():
        before = tokens[first - 1].end() if first else 0
        after = tokens[last].start() if last < len(tokens) else len(name)
        start, end = "{speaker}" * bool(first), "{speaker}" * (last < len(tokens))
        if start and end:
            yield "{speaker}" + name[before:after] + "{rater}"
            yield "{rater}" + name[before:after] + "{speaker}"
        else:
            yield start + name[before:after] + end
    if (rater := RATER_NAME.search(name)) and rater.end() == len(name) and rater.start() > 1:
        prefix, separator = name[: rater.start() - 1], name[rater.start() - 1]
        patterns = (p for p in _iter_patterns(prefix) if "{speaker}" in p and "{rater}" not in p)
        yield from (pattern + separator + "{rater}" for pattern in patterns)


def _match_group(pattern: str, entries: pd.DataFrame, names: np.ndarray) -> TierGroup | None:
    """Return the group of `pattern` if its fields match persons with tiers of similar content."""
    match_name = compile_tier_pattern(pattern).fullmatch
    fields = {name: match.groupdict() for name in names if (match := match_name(name))}
    entries = entries[entries["tier"].isin(list(fields))]
    if "{" not in pattern:
        return TierGroup(pattern, entries)
    persons = {person for value in fields.values() for person in value.values()}
    keywords = CLASS_NAME, DIMENSION_NAME, SPEECH_NAME, REMARK_NAME
    if len(persons) < 2 or any(regex.search(person) for regex in keywords for person in persons):
        return None
    speakers = {name: value["speaker"] for name, value in fields.items()}
    looks_like_rater = {bool(RATER_NAME.search(value)) for value in speakers.values()}
    if True in looks_like_rater and (False in looks_like_rater or "{rater}" in pattern):
        return None
    if any(RATER_NAME.search(s) and not RATER_NAME.fullmatch(s) for s in speakers.values()):
        return None
    group = TierGroup(pattern, entries.assign(person=entries["tier"].map(speakers)))
    if is_affect_name(group.literal_text) or SPEECH_NAME.search(group.literal_text):
        return group
    # Label tiers must share classes across persons, and transcripts must all be free text.
    keys = entries["text"].map(normalise_label)
    if group.is_speech:
        by_tier = keys.groupby(entries["tier"])
        max_class_counts = np.minimum(MAX_DISTINCT_RATIO * by_tier.size(), MAX_TYPICAL_CLASSES)
        return None if (by_tier.nunique() <= max_class_counts).any() and any(keys) else group
    components = pd.Series(join_groups(entries["tier"], keys))
    return group if components.value_counts(normalize=True).max() > 0.9 else None


def _assign_raters(group: TierGroup) -> str:
    """Return the group's pattern, with `{rater}` for `{speaker}` if the persons are raters."""
    pattern, entries = group
    if "{speaker}" not in pattern or "{rater}" in pattern:
        return pattern
    as_raters = pattern.replace("{speaker}", "{rater}")
    if all(map(RATER_NAME.fullmatch, entries["person"].unique())):
        return as_raters
    if (entries["speaker"] != "").all():
        # ELAN names each tier's participant. Several tiers of one participant are raters'.
        tier_counts = entries.groupby(["recording", "speaker"])["tier"].nunique()
        return as_raters if tier_counts.max() > 1 else pattern.replace("{speaker}", "*")
    if not group.is_speech and _compute_overlap_fraction(entries) > MAX_SPEAKER_OVERLAP:
        raise InputError(
            f"the tiers {format_names(sorted(group.names))} mark the same times. If they are "
            f"speakers', add --tiers '{pattern}', and if they are raters', --tiers '{as_raters}'."
        )
    return pattern


def _compute_overlap_fraction(entries: pd.DataFrame) -> float:
    """Return the fraction of `entries` whose centre lies in an entry of another tier."""
    overlap_count = 0
    for (recording, tier), rows in entries.groupby(["recording", "tier"]):
        other_rows = entries[(entries["recording"] == recording) & (entries["tier"] != tier)]
        centres = (rows["start"] + rows["end"]).to_numpy() / 2
        begun, ended = (np.searchsorted(np.sort(other_rows[n]), centres) for n in ("start", "end"))
        overlap_count += int((begun > ended).sum())
    return overlap_count / len(entries)
