"""Splitting of a manifest recording's spans at the boundaries of its annotations."""

import math
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from affectflow.config.corpora import ManifestCorpus
from affectflow.core.intervals import merge_intervals, subtract_intervals
from affectflow.core.types import Recording, Span
from affectflow.corpora.annotations.tiers import TierEntry
from affectflow.corpora.annotations.utterances import (
    Utterance,
    find_main_speaker,
    resolve_utterances,
)
from affectflow.tables.tier_files import RTTM


class Portion(NamedTuple):
    span: Span
    origin: str
    """The name of the manifest row's span that contains it."""
    speaker: str = ""
    """The name in the annotation, before `resolve_speakers`."""
    is_labelled: bool = False


def is_open(span: Span) -> bool:
    """Return whether annotations may cut `span`: it is a remainder, or a whole recording."""
    return span.is_remainder or (span.start == 0 and span.end is None)


def iter_portions(
    recording: Recording, entries: list[TierEntry], settings: ManifestCorpus
) -> Iterator[Portion]:
    if settings.segmentation == "windows":
        utterances = _merge_turns(entries)
        covered = merge_intervals(u[:2] for u in utterances)
    else:
        utterances = resolve_utterances(entries)
        timed = [(entry.start, entry.end) for entry in entries if entry.end > entry.start]
        covered = merge_intervals([*(u[:2] for u in utterances), *timed])
    # A diariser has already processed the entire recording.
    adds_remainder = not any(entry.tier == RTTM for entry in entries)
    interval_counts, min_length = Counter(u[:2] for u in utterances), settings.vad.min_length
    for span in recording.spans:
        name, start, end = span.segment, span.start, span.end or math.inf
        if not is_open(span) or not utterances:
            yield Portion(span, name, find_main_speaker(utterances, start, end))
            continue
        for utterance in utterances:
            first, last = max(utterance.start, start), min(utterance.end, end)
            if (first, last) == utterance[:2] or last - first > min_length:
                suffix = f"_{utterance.speaker}" if interval_counts[utterance[:2]] > 1 else ""
                segment = f"{name}_{first:.10g}-{last:.10g}{suffix}"
                yield Portion(Span(segment, first, last, is_annotated=True), name, *utterance[2:])
        # Remainders keep the row's name, so their segments' names survive further annotation.
        for first, last in subtract_intervals(covered, start, end) if adds_remainder else ():
            if last - first > min_length:
                remainder = Span(name, first, None if math.isinf(last) else last, is_remainder=True)
                yield Portion(remainder, name)


def _merge_turns(entries: list[TierEntry]) -> list[Utterance]:
    """Merge each speaker's adjacent turns, since windows step across label boundaries."""
    turns = resolve_utterances(entry for entry in entries if entry.speaker)
    return sorted(
        Utterance(start, end, speaker, False)
        for speaker in {turn.speaker for turn in turns}
        for start, end in merge_intervals(turn[:2] for turn in turns if turn.speaker == speaker)
    )
