"""Speaker assignment for `predict`'s recordings, from channels or annotations."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from affectflow.config.corpora import ManifestCorpus
from affectflow.core.types import Recording, Span
from affectflow.corpora.annotations.reading import Annotations
from affectflow.corpora.annotations.tiers import format_names
from affectflow.corpora.inventory import Inventory
from affectflow.corpora.manifest.turns import UNKNOWN_SPEAKER, cut_into_turns
from affectflow.errors import InputError, UnusableError
from affectflow.media.audio import stream_audio
from affectflow.model.format import ModelDescription


class SpeakerAssignment(NamedTuple):
    recordings: list[Recording]
    """One per channel, with a span for each turn and for the audio between turns."""
    speakers: dict[str, str] | None
    """By span, or by recording if it has no spans. None without speaker information."""


def assign_speakers(
    recordings: list[Recording],
    model: ModelDescription,
    annotations: Path | None,
    tiers: str | None,
    channels: Sequence[str] | str | None,
    has_row_tables: bool,
) -> SpeakerAssignment:
    """Split `recordings` by `channels`, and then by the speaker turns in `annotations`."""
    if tiers is not None and annotations is None:
        raise InputError("--tiers picks among the tiers of --annotations, which is missing.")
    if channels is not None and has_row_tables:
        raise InputError("--channels cannot be used with a --table of rows, which cuts the files.")
    assignment = SpeakerAssignment(recordings, None)
    if channels is not None:
        assignment = _split_channels(recordings, channels)
    if annotations and recordings:
        assignment = _split_turns(assignment, annotations, tiers, model)
    return assignment


def _split_channels(
    recordings: list[Recording], channels: Sequence[str] | str
) -> SpeakerAssignment:
    """`channels` names each channel's speaker. A channel with a blank name is skipped."""
    names = channels.split(",") if isinstance(channels, str) else channels
    speakers = {number: name.strip() for number, name in enumerate(names, start=1) if name.strip()}
    if not speakers or len(set(speakers.values())) < len(speakers):
        raise InputError("--channels takes a different name for each channel, such as anna,ben.")
    tracks = [
        recording._replace(id=f"{recording.id}_channel{number}", channel=number)
        for recording in recordings
        # With too few channels, the speakers are unknown. Cutting the missing one reports it.
        for number in (speakers if _has_channel(recording, len(names)) else [len(names)])
    ]
    track_speakers = {track.id: speakers.get(track.channel, "") for track in tracks}
    return SpeakerAssignment(tracks, track_speakers)


def _has_channel(recording: Recording, channel: int) -> bool:
    try:
        return next(stream_audio(recording.files["audio"], channel)) is not None
    except UnusableError:
        return False


def _split_turns(
    assignment: SpeakerAssignment, path: Path, tiers: str | None, model: ModelDescription
) -> SpeakerAssignment:
    """Split by the tier files or RTTM files at `path`. Their text does not affect any label."""
    if not path.exists():
        raise InputError(f"{path}: no such annotations (paths are relative to {Path.cwd()}).")
    # Unannotated speech is segmented too, whatever the model's own segmentation.
    segmentation = "windows" if model.segmentation == "windows" else "vad"
    settings = ManifestCorpus(
        path=path, annotations=path, tiers=tiers or "*", segmentation=segmentation, vad=model.vad
    )
    tracks, track_speakers = assignment.recordings, assignment.speakers or {}
    annotations = Annotations(settings, [track.files for track in tracks])
    _check_annotations(annotations, list(dict.fromkeys(track.files["audio"] for track in tracks)))

    spanned = [track._replace(spans=track.spans or (Span(track.id, 0, None),)) for track in tracks]
    # There is no train-test split, so each recording can be a separate dyad.
    dyads = {span.segment: recording.id for recording in spanned for span in recording.spans}
    span_speakers = {segment: track_speakers.get(segment) for segment in dyads}
    inventory = Inventory(spanned, details=pd.DataFrame({"speaker": span_speakers, "dyad": dyads}))
    cut_into_turns(inventory, annotations, settings)
    turn_speakers = inventory.details["speaker"].fillna("")
    speakers = {}
    for recording in inventory.recordings:
        for span in recording.spans:
            # A corpus prefixes speakers with their recording. Here, `file` distinguishes them.
            name = turn_speakers[span.segment].removeprefix(f"{recording.id}/")
            speakers[span.segment] = "" if name == UNKNOWN_SPEAKER else name
    uncut = {track.id: track for track in tracks if track.files["audio"] not in annotations.entries}
    recordings = [uncut.get(recording.id, recording) for recording in inventory.recordings]
    return SpeakerAssignment(recordings, speakers)


def _check_annotations(annotations: Annotations, files: list[str]) -> None:
    path = annotations.root
    if not annotations.entries:
        cause = "".join(f" In {item}, {reason}." for item, _, reason in annotations.excluded[:1])
        raise InputError(
            f"{path} says nothing of who speaks in these recordings. An ELAN, TextGrid or RTTM "
            f"file belongs to the recording with its stem, and a model's tiers are not read.{cause}"
        )
    entries = [entry for file_entries in annotations.entries.values() for entry in file_entries]
    if not any(entry.speaker for entry in entries):
        raise InputError(
            f"{path} names no speaker. Say where in a tier's name the speaker is, such as --tiers "
            f"'{{speaker}}' or '{{speaker}}_words'. It has: "
            f"{format_names(list(dict.fromkeys(entry.tier for entry in entries)))}."
        )
    if unannotated := [file for file in files if file not in annotations.entries]:
        names = format_names(unannotated)
        warnings.warn(f"{path} does not say who speaks in {names}.", stacklevel=5)
