"""The intervals of tier files as flat entries, each with its recording, speaker and rater."""

import math
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from affectflow.core.file_index import FileIndex
from affectflow.core.names import is_placeholder, normalise_label
from affectflow.corpora.schema import MAX_CLASSES
from affectflow.errors import InputError
from affectflow.tables.cells import NUMBER
from affectflow.tables.tier_files import AUDACITY, RTTM, Tier, read_tier_file

MODEL_TIER = "(model)"
# `{speaker}` is greedy, since its name more often contains the separator, as in `P_01_anna`.
PLACEHOLDERS = {"{speaker}": "(?P<speaker>.+)", "{rater}": "(?P<rater>.+?)", "*": "(.*?)"}
# What pyannote calls a recording that it was given as samples.
ANONYMOUS_RECORDINGS = ("waveform", "stream", "<NA>")
MAX_TYPICAL_CLASSES, MAX_CLASS_WORDS, MIN_SENTENCE_WORDS = 20, 2, 5
TRANSCRIPT_TIER = re.compile(
    r"(?i)(?!.*(emo|affe[ck]t|label)).*(?<![^\W\d_])(words?|phone(me)?s?|syllables?|silences|"
    r"trans[ck]ri[a-z]*|translation|text|tx|ortho?[a-z]*|ipa|gloss)(?![^\W\d_]).*"
)
PAUSE = re.compile(r"(?i)<?(silent|sil|sp|spn|eps|p:)>?")
JSON_OR_TIME = re.compile(r"\[\s*[\"'{]|\{|\d+:\d\d|\d{4}-\d\d-\d\d|\d+([.,]\d+ ?| )(m?s|sec\w*)$")
MAX_WORD_SECONDS = 0.5
MAX_NAMES_LISTED = 20


class TierEntry(NamedTuple):
    """One interval or point of a tier. A name that the file does not specify is blank."""

    recording: str
    """The recording's stem."""
    tier: str
    speaker: str
    """The raw name. `resolve_speakers` determines identity across recordings."""
    rater: str
    start: float
    end: float
    """In seconds. A point ends where it starts. An empty tier has one entry with NaN times."""
    text: str
    """Blank for a diariser's turn, or for an interval that is not yet labelled."""
    source: str
    """The path of the tier file."""
    is_label: bool
    """Otherwise it is a turn or a transcript, which only says that somebody speaks."""


def read_tier_entries(
    paths: Iterable[Path], pattern: str | None, index: FileIndex
) -> tuple[list[TierEntry], list[str]]:
    """Return the entries of the tiers that match `pattern`, and the names of the other tiers."""
    regex = compile_tier_pattern(pattern or "*")
    by_kind: dict[str, list[TierEntry]] = defaultdict(list)
    skipped: Counter[str] = Counter()
    is_any_read = False
    for path in paths:
        tiers = read_tier_file(path, index)
        for tier in (tier for tier in tiers if MODEL_TIER not in tier.name):
            name = unicodedata.normalize("NFC", tier.name.strip())
            has_name = name not in (AUDACITY, RTTM)
            if not (match := regex.fullmatch(name)) and has_name:
                skipped[name] += any(text.strip() for *_, text in tier.intervals)
                continue
            is_any_read |= has_name
            named = match.groupdict() if match and has_name else {}
            speaker, rater = named.get("speaker", tier.speaker), named.get("rater", tier.rater)
            kind = strip_person_names(name, speaker, rater) if has_name else name
            speaker = "" if is_placeholder(speaker) else speaker
            stem = _get_recording_stem(path, tier, tiers, index)
            tier = Tier(name, tier.intervals, speaker, rater, stem)
            if match and has_name and pattern:
                # What each `*` stands for.
                kind = " ".join(group for group in match.groups() if group not in named.values())
            by_kind[kind] += _build_entries(tier, path)
    unread = [name for name, count in skipped.most_common() if count]
    if unread and not is_any_read:
        raise InputError(
            f"no tier is named like `tiers: {pattern}`. There are: {format_names(unread)}."
        )
    entries = []
    for group in by_kind.values():
        texts = [entry.text for entry in group if entry.text and not _is_transcript_tier(entry)]
        is_speech = is_free_text(texts) or _are_aligned_words(group)
        for entry in group:
            if not (is_speech or _is_transcript_tier(entry)):
                entries.append(entry)
            elif not PAUSE.fullmatch(entry.text):
                entries.append(entry._replace(is_label=False))
    return entries, unread


def _is_transcript_tier(entry: TierEntry) -> bool:
    return bool(TRANSCRIPT_TIER.fullmatch(entry.tier))


def _are_aligned_words(entries: list[TierEntry]) -> bool:
    """Return whether most are short, and start where one with another text ends."""
    word_count = sum(
        0 < entry.end - entry.start <= MAX_WORD_SECONDS and abs(entry.start - previous.end) < 0.05
        for previous, entry in pairwise(entries)
        if entry.text != previous.text and not NUMBER.fullmatch(entry.text)
    )
    return 2 * word_count > len(entries)


def compile_tier_pattern(pattern: str) -> re.Pattern[str]:
    parts = re.split(r"(\{[^{}]*\}|\*)", unicodedata.normalize("NFC", pattern.strip()))
    for part in (part for part in parts[1::2] if part != "*"):
        if part not in PLACEHOLDERS or parts.count(part) > 1:
            raise InputError(f"`tiers: {pattern}` may hold {{speaker}} and {{rater}}, once each.")
    flags = re.IGNORECASE | re.DOTALL
    return re.compile("".join(PLACEHOLDERS.get(part) or re.escape(part) for part in parts), flags)


def is_free_text(texts: Sequence[str]) -> bool:
    """Return whether `texts` are transcripts, comments or times, and not classes or numbers."""
    words = [text for text in texts if not NUMBER.fullmatch(text)]
    # If most texts are non-numeric, numbers count as words too.
    words = list(texts) if 2 * len(words) > len(texts) else words
    distinct = {normalise_label(part) for text in set(words) for part in text.split(";")}
    never_classes = (len(t.split()) >= MIN_SENTENCE_WORDS or JSON_OR_TIME.match(t) for t in words)
    if len(distinct) > MAX_CLASSES or 2 * sum(map(bool, never_classes)) > len(texts):
        return True
    are_long = 2 * sum(len(text.split()) > MAX_CLASS_WORDS for text in words) > len(texts)
    seldom_repeated, are_many = 2 * len(distinct) > len(texts), len(distinct) > MAX_TYPICAL_CLASSES
    return seldom_repeated + are_many + are_long >= 2


def strip_person_names(tier: str, speaker: str, rater: str) -> str:
    """Return the tier's name without its people, which `anna_mood` and `ben_mood` share."""
    return tier.casefold().replace(speaker.casefold(), "", 1).replace(rater.casefold(), "", 1)


def format_names(names: Sequence[str]) -> str:
    return ", ".join(names[:MAX_NAMES_LISTED]) + ", ..." * (len(names) > MAX_NAMES_LISTED)


def _get_recording_stem(path: Path, tier: Tier, tiers: list[Tier], index: FileIndex) -> str:
    """Return the recording that an RTTM file names, or else the stem of `path`."""
    if not tier.recording or tier.recording in ANONYMOUS_RECORDINGS:
        return path.stem
    is_misnamed = not index.find(tier.recording) and index.find(path.stem)
    is_only_recording = is_misnamed and all(other.recording == tier.recording for other in tiers)
    return path.stem if is_only_recording else tier.recording


def _build_entries(tier: Tier, path: Path) -> list[TierEntry]:
    names = tier.recording, tier.name, tier.speaker.strip(), tier.rater.strip()
    entries, source = [], str(path)
    for start, end, raw_text in tier.intervals:
        text = " ".join(raw_text.split())
        has_no_time = math.isnan(start + end)
        if not text and (start == end or has_no_time):
            continue
        if not start <= end:
            problem = "has no time" if has_no_time else f"at {start:g} s ends before it starts"
            raise InputError(f"{path}: '{text or tier.speaker}' in '{tier.name}' {problem}.")
        times = round(max(start, 0), 6), round(max(end, 0), 6)
        entries.append(TierEntry(*names, *times, text, source, bool(text)))
    return entries or [TierEntry(*names, math.nan, math.nan, "", source, False)]
