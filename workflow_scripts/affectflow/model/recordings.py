"""Discovery of the recordings in `predict`'s paths, and their segmentation."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import pairwise
from pathlib import Path

from affectflow.core.files import iter_files
from affectflow.core.types import Cut, Exclusion, Recording, Span
from affectflow.errors import UnusableError
from affectflow.media.audio import SAMPLE_RATE, cut_clips, stream_audio
from affectflow.media.cuts import MAX_SEGMENT_SECONDS, cut_recording, cut_with_settings
from affectflow.media.file_types import (
    NOT_UTF8_REASON,
    detect_track_types,
    escape_path,
    is_video,
    select_media_files,
)
from affectflow.model.format import ModelDescription

# For a model of clips, a file is long if it exceeds both this and the ratio to the longest clip.
LONG_SECONDS = 10
LONG_DURATION_RATIO = 1.5
# The maximum padding on either side of speech.
MARGIN_SECONDS = 1
NO_MEDIA_REASON = "the folder holds no audio or video"


def find_recordings(
    paths: Iterable[Path], needs_video: bool
) -> tuple[list[Recording], list[Exclusion]]:
    """Return the distinct media files in `paths` and below its directories, in order."""
    files: dict[str, str] = {}
    skipped: list[Exclusion] = []
    for path in paths:
        media_files = [str(path)]
        if path.is_dir():
            descendants = [entry.path for entry in iter_files(path) if entry.name[0] != "."]
            media_files = select_media_files(descendants)
            skipped += _iter_non_media_exclusions(sorted(set(descendants) - set(media_files)))
        if not media_files:
            skipped.append(Exclusion(escape_path(str(path)), "", NO_MEDIA_REASON))
        for file in media_files:
            if escape_path(file) != file:
                skipped.append(Exclusion(escape_path(file), "", NOT_UTF8_REASON))
            else:
                files.setdefault(os.path.abspath(file), file)  # noqa: PTH100 (links keep names)
    sources = _pair_audio_and_video(list(files.values()), needs_video)
    stems = Counter(Path(source["audio"]).stem for source in sources)
    recordings = []
    for source in sources:
        stem = Path(source["audio"]).stem
        recordings.append(Recording(stem if stems[stem] == 1 else source["audio"], source))
    return recordings, skipped


def cut_like_training(
    recording: Recording, model: ModelDescription, by_rows: bool
) -> tuple[list[Cut], list[Exclusion]]:
    """Cut by the model's VAD or windows, or else by file or turn, with VAD for long ones.

    With `by_rows`, a feature table has a row per segment, and so fixes the segmentation.
    """
    if by_rows and (recording.spans or model.segmentation == "given"):
        return cut_recording(recording, None)
    if model.segmentation != "given":
        return cut_with_settings(recording, model)
    limit = min(max(LONG_SECONDS, LONG_DURATION_RATIO * model.longest_segment), MAX_SEGMENT_SECONDS)
    if recording.spans or recording.channel:
        return _cut_by_turn(recording, model, limit)
    # For a model of turns, one long training turn must not make a conversation one segment.
    if not _is_longer(recording.files["audio"], LONG_SECONDS if model.has_speaker_turns else limit):
        return cut_recording(recording, None)
    cuts, skipped = cut_recording(recording, model.vad)
    return _pad_cuts(cuts, model.median_segment, recording.files["audio"]), skipped


def _cut_by_turn(
    recording: Recording, model: ModelDescription, limit: float
) -> tuple[list[Cut], list[Exclusion]]:
    """Cut turns longer than `limit` by VAD, without padding, which could hold another speaker."""
    spans = recording.spans or (Span(recording.id, 0, None),)
    short = [s for s in spans if s.end and not s.is_remainder and s.end - s.start <= limit]
    long = sorted(set(spans).difference(short), key=lambda span: (span.start, span.segment))
    long = [span._replace(is_annotated=False) for span in long]
    cuts: list[Cut] = []
    skipped: list[Exclusion] = []
    for group, vad in ((short, None), (long, model.vad)):
        if group:
            group_cuts, excluded = cut_recording(recording._replace(spans=tuple(group)), vad)
            cuts, skipped = cuts + group_cuts, skipped + excluded
    return sorted(cuts, key=lambda cut: cut.start), skipped


def _iter_non_media_exclusions(files: list[str]) -> Iterator[Exclusion]:
    """Yield one exclusion per suffix, so that many transcripts do not hide a broken recording."""
    first = {Path(file).suffix.lower(): file for file in reversed(files)}
    for suffix, count in Counter(Path(file).suffix.lower() for file in files).items():
        reason = f"it is no audio or video that can be decoded (files like it: {count})"
        yield Exclusion(escape_path(first[suffix]), "", reason)


def _pair_audio_and_video(files: list[str], needs_video: bool) -> list[dict[str, str]]:
    """Return each recording's files. Separate audio and video files with one stem are paired."""
    files_by_key = defaultdict(list)
    for file in files:
        directory = re.sub("audio|video", "", str(Path(file).absolute().parent).lower())
        files_by_key[(directory, Path(file).stem) if needs_video else file].append(file)
    sources = []
    for group in files_by_key.values():
        videos = [file for file in group if is_video(file) and "video" in detect_track_types(file)]
        if len(group) == 2 and len(videos) == 1:
            sources.append({"audio": min(group, key=videos.count), "video": videos[0]})
        else:
            sources += [{"audio": f, "video": f} if f in videos else {"audio": f} for f in group]
    return sources


def _is_longer(file: str, seconds: float) -> bool:
    try:
        return len(next(cut_clips(stream_audio(file), [(seconds, seconds + 0.01)]))) > 0
    except UnusableError:
        return False  # Cutting the file reports the error.


def _pad_cuts(cuts: list[Cut], target_seconds: float, file: str) -> list[Cut]:
    """Pad short cuts with the adjacent pauses, towards the training clips' duration."""
    if not cuts:
        return []
    end = sum(map(len, stream_audio(file))) / SAMPLE_RATE
    midpoints = ((left.end + right.start) / 2 for left, right in pairwise(cuts))
    boundaries = [0, *midpoints, end]
    padded = []
    for cut, (earliest, latest) in zip(cuts, pairwise(boundaries), strict=True):
        margin = min(max(target_seconds - (cut.end - cut.start), 0) / 2, MARGIN_SECONDS)
        start, end = max(cut.start - margin, earliest), min(cut.end + margin, latest)
        padded.append(cut._replace(start=start, end=end))
    return padded
