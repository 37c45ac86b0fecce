"""Resolution of one recording's tier entries into utterances, disjoint for each speaker.

The labels' texts are not used, so editing one moves no boundary.
"""

from bisect import insort
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from affectflow.core.intervals import Interval, merge_intervals, subtract_intervals
from affectflow.corpora.annotations.tiers import TierEntry

# The remainder after subtracting an interval is discarded as boundary jitter, unless it lasts
# `LONG_REMAINDER` seconds, or `MIN_SECONDS` and `MIN_FRACTION` of its interval.
LONG_REMAINDER, MIN_SECONDS, MIN_FRACTION = 2, 0.5, 1 / 3
# An interval that one person's speech fills to `DOMINANT_FRACTION` is about that person alone.
DOMINANT_FRACTION, RELEVANT_FRACTION = 0.75, 0.25
# A transcript may give each word an interval. A pause of more seconds than this ends a turn.
MAX_WORD_GAP = 0.3


class Utterance(NamedTuple):
    start: float
    end: float
    speaker: str
    """The raw name, or blank."""
    is_labelled: bool


def resolve_utterances(entries: Iterable[TierEntry]) -> list[Utterance]:
    """Return sorted utterances. Labelled intervals take priority, and turns keep the remainder.

    Where raters drew different boundaries, the shorter interval is taken, since both judged it.
    """
    timed, words = set(), defaultdict(list)
    for entry in (entry for entry in entries if entry.end > entry.start):
        if entry.is_label or len(entry.text.split()) != 1:
            timed.add(Utterance(entry.start, entry.end, entry.speaker, entry.is_label))
        else:
            words[entry.speaker].append((entry.start, entry.end))
    for speaker, intervals in words.items():
        merged = merge_intervals(intervals, MAX_WORD_GAP)
        timed |= {Utterance(start, end, speaker, False) for start, end in merged}
    labels = sorted(u for u in timed if u.is_labelled)
    turns = _rename_diarised(sorted(timed.difference(labels)), labels)
    if any(turn.speaker for turn in turns):
        labels = [part for label in labels for part in _split_by_speaker(label, turns)]

    occupied: dict[str, list[Interval]] = defaultdict(list)
    utterances = []
    # A label that names nobody may be about the same speech as one that does.
    named = merge_intervals(u[:2] for u in labels if u.speaker)
    for label in sorted(labels, key=lambda u: (u.end - u.start, u)):
        avoided = [] if label.speaker else named
        utterances += _claim_free_parts(label, occupied[label.speaker], avoided)
    # A speaker with labels but no turns may be an alias of any speaker with turns.
    speakers = {turn.speaker for turn in turns}
    unattributed = merge_intervals(s[:2] for s in utterances if s.speaker not in speakers)
    for turn in (turn for turn in turns if turn.speaker):
        utterances += _claim_free_parts(turn, occupied[turn.speaker], unattributed)
    # A turn that names nobody may repeat any of the others.
    covered = merge_intervals(u[:2] for u in utterances)
    for turn in (turn for turn in turns if not turn.speaker):
        utterances += _claim_free_parts(turn, occupied[""], covered)
    return sorted(utterances)


def find_target_speakers(seconds: Mapping[str, float], length: float) -> set[str]:
    """Return the speakers that an unattributed interval refers to, from their `seconds` in it."""
    maximum = max(seconds.values(), default=0)
    threshold = maximum if maximum >= DOMINANT_FRACTION * length else RELEVANT_FRACTION * maximum
    return {speaker for speaker, total in seconds.items() if total >= threshold and total > 0}


def find_main_speaker(utterances: list[Utterance], start: float, end: float) -> str:
    """Return the speaker with the most speech between `start` and `end`, or an empty string."""
    seconds = _sum_by_speaker(_intersect(Utterance(start, end, "", False), utterances))
    return max(filter(None, seconds), key=seconds.__getitem__, default="")


def _claim_free_parts(
    utterance: Utterance, occupied: list[Interval], avoided: list[Interval]
) -> list[Utterance]:
    """Return the long parts outside `occupied` and `avoided`, and add them to `occupied`."""
    start, end = interval = utterance[:2]
    gaps = subtract_intervals(occupied, start, end)
    free = [part for gap in gaps for part in subtract_intervals(avoided, *gap)]
    min_length = min(LONG_REMAINDER, max(MIN_SECONDS, MIN_FRACTION * (end - start)))
    parts = [part for part in free if part[1] - part[0] >= min_length or part == interval]
    for part in parts:
        insort(occupied, part)
    return [utterance._replace(start=start, end=end) for start, end in parts]


def _intersect(window: Utterance, utterances: list[Utterance]) -> list[Utterance]:
    """Return the part of each of `utterances` that lies in `window`."""
    start, end = window.start, window.end
    return [
        Utterance(max(a, start), min(b, end), speaker, window.is_labelled)
        for a, b, speaker, _ in utterances
        if a < end and b > start
    ]


def _sum_by_speaker(parts: Iterable[Utterance]) -> dict[str, float]:
    seconds: dict[str, float] = defaultdict(float)
    for part in parts:
        seconds[part.speaker] += part.end - part.start
    return seconds


def _split_by_speaker(label: Utterance, turns: list[Utterance]) -> list[Utterance]:
    """Intersect a `label` that has no speaker with the `turns` of its target speakers."""
    if label.speaker:
        return [label]
    parts = [part for part in _intersect(label, turns) if part.speaker]
    speakers = find_target_speakers(_sum_by_speaker(parts), label.end - label.start)
    parts = [part for part in parts if part.speaker in speakers]
    # Discard short overlaps with neighbouring turns.
    long_parts = [part for part in parts if part.end - part.start >= MIN_SECONDS]
    return long_parts or parts or [label]


def _rename_diarised(turns: list[Utterance], labels: list[Utterance]) -> list[Utterance]:
    """Rename a diariser's speaker to the person whose labels they cover for most of the time."""
    diarised, labelled = ({u.speaker for u in group} - {""} for group in (turns, labels))
    unnamed = [turn for turn in turns if turn.speaker in diarised - labelled]
    overlaps = []
    for name in labelled - diarised if unnamed else ():
        times = merge_intervals(u[:2] for u in labels if u.speaker == name)
        parts = (p for span in times for p in _intersect(Utterance(*span, name, True), unnamed))
        total, seconds = sum(end - start for start, end in times), _sum_by_speaker(parts)
        overlaps += [(seconds[speaker] / total, speaker, name) for speaker in seconds]
    names: dict[str, str] = {}
    for fraction, speaker, name in sorted(overlaps, reverse=True):
        if fraction > 0.5 and speaker not in names and name not in names.values():
            names[speaker] = name
    return [turn._replace(speaker=names.get(turn.speaker, turn.speaker)) for turn in turns]
