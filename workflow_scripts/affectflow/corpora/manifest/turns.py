"""Segmentation of a manifest's long recordings into annotated speaker turns."""

from collections import Counter, defaultdict
from itertools import chain

import pandas as pd

from affectflow.config.corpora import ManifestCorpus
from affectflow.core.names import is_same_speaker, normalise_speaker, parse_channel, unify_speakers
from affectflow.core.types import Exclusion, Recording
from affectflow.corpora.annotations.items import DETECTED_SEGMENT_SUFFIX
from affectflow.corpora.annotations.reading import LABEL, Annotations
from affectflow.corpora.annotations.speakers import resolve_speakers
from affectflow.corpora.annotations.tiers import TierEntry
from affectflow.corpora.inventory import Inventory
from affectflow.corpora.manifest.portions import Portion, is_open, iter_portions
from affectflow.corpora.manifest.rows import is_labelled

UNKNOWN_SPEAKER = "unknown"
"""The speaker of unannotated intervals, who joins the dyad of the recording's other speakers."""


def cut_into_turns(
    inventory: Inventory, annotations: Annotations, settings: ManifestCorpus
) -> list[tuple[str, str]]:
    """Replace the inventory's spans and `details`. Return every `(file, speaker)` pair."""
    if inventory.details["speaker"].isna().any():
        _fill_speakers_from_tables(inventory, annotations)
    details, recordings = inventory.details, inventory.recordings
    span_speakers = details["speaker"].fillna("").to_dict()
    uncut = {
        r.files["audio"]
        for r in recordings
        if all(map(is_open, r.spans))
        and (settings.segmentation == "given" or not span_speakers[r.spans[0].segment])
    }
    if not (by_audio := _build_table_entries(annotations, uncut, settings) | annotations.entries):
        return []

    recording_counts = Counter(recording.files["audio"] for recording in recordings)
    active = {entry.speaker for entry in chain(*by_audio.values()) if entry.end >= entry.start}
    active = set(filter(annotations.is_included, active))
    portions, names, manifest_names, dyads = {}, {}, {}, {}
    span_dyads = details["dyad"].dropna().to_dict() if "dyad" in details else {}
    for recording in recordings:
        entries = by_audio.get(file := recording.files["audio"], [])
        spans = [span.segment for span in recording.spans]
        manifest_names[recording.id] = set(map(span_speakers.get, spans)) - {""}
        for span in filter(span_dyads.__contains__, spans):
            dyads[recording.id] = span_dyads[span]
        if recording_counts[file] > 1:
            entries = _select_entries(entries, manifest_names[recording.id], recording.channel)
        portions[recording.id] = [
            portion
            for portion in iter_portions(recording, entries, settings)
            if annotations.is_included(portion.speaker) or span_speakers.get(portion.span.segment)
        ]
        # An empty tier still identifies a participant.
        silent = active & {entry.speaker for entry in entries if not entry.end > entry.start}
        names[recording.id] = (silent | {p.speaker for p in portions[recording.id]}) - {""}

    resolved, notes = resolve_speakers(names, manifest_names, dyads)
    rows, file_speakers = [], []
    for recording in recordings:
        renames = {name: resolved[recording.id, name] for name in names[recording.id]}
        local_portions = portions[recording.id]
        speakers = _assign_speakers(recording, local_portions, renames, span_speakers)
        if renames or recording.id in dyads:
            speakers = [speaker or f"{recording.id}/{UNKNOWN_SPEAKER}" for speaker in speakers]
        for portion, speaker in zip(local_portions, speakers, strict=True):
            is_in_tier = portion.is_labelled and recording.files["audio"] in annotations.entries
            rows.append((portion.span.segment, portion.origin, speaker, is_in_tier))
        if renames:
            participants = {*renames.values(), *manifest_names[recording.id], *speakers}
            file_speakers += [(recording.files["audio"], person) for person in participants]

    if settings.segmentation == "given" and annotations.entries:
        _convert_unannotated_to_remainders(portions, is_labelled(details).to_dict())
    inventory.notes += notes
    inventory.details = _expand_details(details, rows)
    inventory.recordings = [
        r._replace(spans=tuple(sorted(portion.span for portion in portions[r.id])))
        for r in recordings
        if portions[r.id]
    ]
    empty = (name for name, parts in portions.items() if not parts)
    inventory.excluded += [Exclusion(name, "", "no part of it is annotated") for name in empty]
    return file_speakers


def _select_entries(entries: list[TierEntry], speakers: set[str], channel: int) -> list[TierEntry]:
    """Return the entries of one channel's or camera's `speakers`, matched by name or by side."""
    tier_names = {entry.speaker for entry in entries} - {""}
    names = {
        name: speaker
        for name in tier_names
        for speaker in sorted(speakers)
        if is_same_speaker(speaker, name)
    }
    if channel and len(speakers) == 1 and not names:
        names = {name: min(speakers) for name in tier_names if parse_channel(name) == channel}
    return [
        entry._replace(speaker=names[entry.speaker]) for entry in entries if entry.speaker in names
    ]


def _assign_speakers(
    recording: Recording,
    portions: list[Portion],
    renames: dict[str, str],
    span_speakers: dict[str, str],
) -> list[str]:
    """Return each portion's speaker, or "". A remainder is the manifest's only speaker's."""
    spans, keys = set(recording.spans), set(map(normalise_speaker, renames.values()))
    is_only_speaker = {name: keys <= {normalise_speaker(span_speakers[name])} for name, *_ in spans}
    return [
        span_speakers[origin] or renames.get(name, "")
        if span in spans
        else renames.get(name, span_speakers[origin] if is_only_speaker[origin] else "")
        for span, origin, name, _ in portions
    ]


def _convert_unannotated_to_remainders(
    portions: dict[str, list[Portion]], has_label: dict[str, bool]
) -> None:
    """Set `is_remainder` on each uncut, unlabelled recording, so that VAD segments it."""
    for parts in portions.values():
        if len(parts) == 1 and is_open(span := parts[0].span) and not has_label[parts[0].origin]:
            parts[0] = parts[0]._replace(span=span._replace(is_remainder=True))


def _expand_details(details: pd.DataFrame, rows: list[tuple[str, str, str, bool]]) -> pd.DataFrame:
    """Return for each portion the columns of the manifest row that contains it."""
    portions = pd.DataFrame(rows, columns=["span", "origin", "speaker", "is_labelled"])
    portions = portions.drop_duplicates("span").set_index("span")
    details = details.loc[portions["origin"]].set_axis(portions.index)
    details["speaker"] = unify_speakers(portions["speaker"].astype("str"))
    if LABEL in details:
        # A tier's label overrides the file-level label.
        details[LABEL] = details[LABEL].mask(portions["is_labelled"])
    return details


def _fill_speakers_from_tables(inventory: Inventory, annotations: Annotations) -> None:
    """Fill in missing speakers from the long tables' rows that refer to an entire clip."""
    if (rows := annotations.tables).empty:
        return
    rows = rows[(rows["speaker"] != "") & (rows["is_trace"] | rows["start"].isna())]
    speakers_by_key = defaultdict(set)
    columns = ["source", "segment", "file", "speaker"]
    for source, segment, file, speaker in set(rows[columns].itertuples(index=False)):
        if len(files := annotations.find_audio(file or segment)) == 1 or not file:
            speakers_by_key[files[0] if len(files) == 1 else segment].add(speaker)
            annotations.used_sources.add(source)
    speakers = {}
    for recording in inventory.recordings:
        for span in recording.spans:
            names = speakers_by_key.get(span.segment) or speakers_by_key[recording.files["audio"]]
            if len(set(map(normalise_speaker, names))) == 1:
                speakers[span.segment] = min(names)
    details = inventory.details
    details["speaker"] = unify_speakers(details["speaker"].fillna(speakers))


def _build_table_entries(
    annotations: Annotations, uncut: set[str], settings: ManifestCorpus
) -> dict[str, list[TierEntry]]:
    """Return the tables' intervals in the `uncut` files, except those that VAD detected."""
    if not (uncut := uncut.difference(annotations.entries)) or annotations.tables.empty:
        return {}
    rows = annotations.tables
    # A page's clips were cut by this workflow, unless `segmentation` has become `given` since.
    is_searched = settings.segmentation != "given" or bool(annotations.entries)
    is_detected = rows["segment"].str.contains(DETECTED_SEGMENT_SUFFIX)
    is_detected |= (rows["item"] != "") & is_searched
    rows = rows[(rows["end"] > rows["start"]) & ~is_detected]
    # An interval from 0 is an entire clip, unless its table also has rows with `start > 0`.
    has_parts = rows["start"].gt(0).groupby(rows["source"]).transform("any")
    is_part = rows["start"].gt(0) | (has_parts & rows["segment"].eq("") & rows["item"].eq(""))
    uncut &= {file for name in set(rows["file"][is_part]) for file in annotations.find_audio(name)}
    from_tables: dict[str, list[TierEntry]] = defaultdict(list)
    from_pages = from_tables.copy()
    columns = ["source", "item", "file", "speaker", "start", "end"]
    for source, item, name, speaker, start, end in set(rows[columns].itertuples(index=False)):
        if len(files := annotations.find_audio(name)) == 1 and files[0] in uncut:
            entry = TierEntry("", "", speaker, "", max(start, 0), end, "", "", True)
            (from_pages if item else from_tables)[files[0]].append(entry)
            annotations.used_sources.add(source)
    return dict(from_pages | from_tables)
