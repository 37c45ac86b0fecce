"""Segmentation of a recording by its spans, by VAD or into sliding windows. No label is used."""

import hashlib
from collections import deque
from itertools import batched
from math import ceil, floor, inf
from pathlib import Path
from typing import Protocol

import numpy as np

from affectflow.config.corpora import Segmentation, VadSettings, WindowSettings
from affectflow.core.types import Cut, Exclusion, Recording, Span
from affectflow.errors import UnusableError
from affectflow.media.audio import (
    MIN_CLIP_SECONDS,
    SAMPLE_RATE,
    SILENCE_THRESHOLD,
    cut_clips,
    quantise_samples,
    stream_audio,
)
from affectflow.media.containers import get_video_duration
from affectflow.media.file_types import detect_track_types
from affectflow.media.fingerprint import compute_fingerprint, merge_fingerprints
from affectflow.media.loudness import LevelMeter
from affectflow.media.soundtrack import NoAudioTrackError
from affectflow.media.vad import find_speech, speech_probabilities

MAX_SEGMENT_SECONDS = 600
# An annotated end may exceed the file's duration by this much, since annotators round times.
OVERRUN_SECONDS = 0.5
OVERRUN_REASON = "ends at {:g} s, after its file does; times are in seconds"
# Overlapping windows share the frames of a chunk. Chunks overlap by one window, so longer ones
# waste less computation, but each gets only one draw of the augmentation.
MIN_CHUNK_SECONDS, MIN_CHUNK_WINDOW_LENGTHS = 30, 7
TIME_DECIMALS = 6

type CutResult = tuple[list[Cut], list[Exclusion]]


class SegmentationSettings(Protocol):
    """The fields that a corpus's settings and a model's description share."""

    @property
    def segmentation(self) -> Segmentation: ...
    @property
    def vad(self) -> VadSettings: ...
    @property
    def windows(self) -> WindowSettings: ...


def cut_with_settings(recording: Recording, settings: SegmentationSettings) -> CutResult:
    """Cut `recording` as the workflow does under `settings`.

    A window's features are the same in any subset of the cuts, provided its fields are unchanged.
    """
    methods = {"given": None, "vad": settings.vad, "windows": settings.windows}
    return cut_recording(recording, methods[settings.segmentation], settings.vad)


def cut_recording(
    recording: Recording,
    method: VadSettings | WindowSettings | None,
    remainder_vad: VadSettings | None = None,
) -> CutResult:
    """Return the usable segments sorted by start, and the exclusions.

    If `method` is None, the spans are the segments, and `remainder_vad` finds speech between them.
    """
    spans = recording.spans or (Span(recording.id, 0, None),)
    if "audio" not in recording.files:
        cuts, excluded = _cut_without_media(recording, spans)
        if isinstance(method, WindowSettings):
            cuts = [w for cut in cuts for w in split_into_windows(cut, method, len(cuts) == 1)]
        return cuts, excluded
    try:
        if isinstance(method, WindowSettings):
            return _cut_windows(recording, spans, method)
        vad_spans = tuple(span for span in spans if _needs_vad(span, method))
        segments = [(span.segment, span) for span in spans if not _needs_vad(span, method)]
        excluded_spans: list[Exclusion] = []
        try:
            if vad_spans:
                vad = method or remainder_vad or VadSettings()
                speech, excluded_spans = _detect_segments(recording, vad_spans, vad)
                segments += speech
        except NoAudioTrackError:
            if not segments:  # Annotated spans of a video without audio are still usable.
                raise
        cuts, excluded = _build_cuts(recording, segments, method is None) if segments else ([], [])
        return cuts, excluded_spans + excluded
    except UnusableError as error:
        reason = f"{error} ({recording.files['audio']})"
        return [], [Exclusion(span.segment, "", reason) for span in spans]


def split_into_windows(span: Cut, settings: WindowSettings, include_end: bool) -> list[Cut]:
    """Return a window centred on each multiple of `settings.step` in `span`, clipped to the span.

    `include_end` allows a centre at `span.end`. It is false if another span may start there.
    """
    first, last = (round(edge / settings.step, TIME_DECIMALS) for edge in (span.start, span.end))
    times = settings.step * np.arange(ceil(first), floor(last) + 1 if include_end else ceil(last))
    edges = np.add.outer(times, [-settings.length / 2, settings.length / 2]).round(TIME_DECIMALS)
    rows = np.column_stack([times.round(TIME_DECIMALS), edges.clip(span.start, span.end)]).tolist()
    # Windows that overlap by half or less gain nothing from sharing a chunk.
    chunk_seconds = max(MIN_CHUNK_SECONDS, MIN_CHUNK_WINDOW_LENGTHS * settings.length)
    count = ceil(chunk_seconds / settings.step) if settings.length > 2 * settings.step else 1
    windows = []
    template = span._replace(window=float(settings.length))
    for chunk in batched(rows, count, strict=False):
        template = template._replace(chunk_start=chunk[0][1], chunk_end=chunk[-1][2])
        windows += [_build_window(template, *row) for row in chunk]
    return windows


def compute_sample_digest(clip: np.ndarray) -> str:
    """Return a hash of the quantised samples, or an empty string if `clip` is silent."""
    if not len(clip) or np.ptp(clip) < SILENCE_THRESHOLD:
        return ""
    return hashlib.sha256(quantise_samples(clip)).hexdigest()[:24]


def _needs_vad(span: Span, vad: VadSettings | None) -> bool:
    if vad is None:
        return span.is_remainder
    return not span.is_annotated or (span.end or np.inf) - span.start > vad.max_length


def _has_video_track(recording: Recording) -> bool:
    path = recording.files.get("video")
    return bool(path and (path != recording.files["audio"] or "video" in detect_track_types(path)))


def _find_exclusion_reason(
    span: Span, duration: float, has_content: bool, max_duration: float = MAX_SEGMENT_SECONDS
) -> str | None:
    if duration > max_duration:
        return f"longer than {MAX_SEGMENT_SECONDS // 60} minutes; set `segmentation: vad` to cut it"
    if span.end is not None and span.end > span.start + duration + OVERRUN_SECONDS:
        return OVERRUN_REASON.format(span.end)
    if duration < MIN_CLIP_SECONDS:
        return f"too short: {1000 * duration:.0f} ms, and the least is {1000 * MIN_CLIP_SECONDS:g}"
    return None if has_content else "the audio is silent"


def _cut_without_media(recording: Recording, spans: tuple[Span, ...]) -> CutResult:
    """Cut by times alone, for a corpus that is distributed with only descriptor files."""
    file = next(iter(recording.files.values()), "")
    cuts, excluded = [], []
    for name, start, end, *_ in spans:
        if end:
            cuts.append(Cut(name, recording.id, name, file, start, end, False, ""))
        else:
            excluded.append(Exclusion(name, "", "has neither audio nor times"))
    return cuts, excluded


def _detect_segments(
    recording: Recording, spans: tuple[Span, ...], vad: VadSettings
) -> tuple[list[tuple[str, Span]], list[Exclusion]]:
    """Run VAD within `spans`. Return each speech segment with the name of its parent span."""
    file = recording.files["audio"]
    probabilities, duration = speech_probabilities(stream_audio(file, recording.channel))
    if recording.channel:
        from affectflow.media.crosstalk import suppress_crosstalk  # Imports SciPy.

        probabilities = suppress_crosstalk(probabilities, file, recording.channel)
    segments, excluded = [], []
    for name, start, end, is_remainder, _ in spans:
        if end and end > duration + OVERRUN_SECONDS:
            excluded.append(Exclusion(name, "", f"{OVERRUN_REASON.format(end)} ({file})"))
            continue
        speech = find_speech(probabilities, start, min(end or duration, duration), vad)
        for onset, offset in speech:
            segments.append((name, Span(f"{name}_{round(1000 * onset):08d}", onset, offset)))
        if not speech and not is_remainder:
            excluded.append(Exclusion(name, "", f"no speech was found ({file})"))
    return segments, excluded


def _build_cuts(
    recording: Recording, segments: list[tuple[str, Span]], allow_full_file: bool
) -> CutResult:
    """Decode the file once, to validate, hash and fingerprint each `(parent name, span)`."""
    file, has_video = recording.files["audio"], "video" in recording.files
    segments = sorted(segments, key=lambda pair: pair[1].start)
    # Reading one second past the limit suffices to show that a span exceeds it.
    bounds = [(s.start, min(s.end or inf, s.start + MAX_SEGMENT_SECONDS + 1)) for _, s in segments]
    meter = LevelMeter()
    try:
        blocks = meter.measure_blocks(stream_audio(file, recording.channel))
        summaries = [
            (len(clip) / SAMPLE_RATE, compute_sample_digest(clip), compute_fingerprint(clip))
            for clip in cut_clips(blocks, bounds)
        ]
        if any(duration <= MAX_SEGMENT_SECONDS for duration, *_ in summaries):
            deque(blocks, maxlen=0)  # Truncation shows only at the end of the stream.
    except NoAudioTrackError:
        if not has_video:
            raise
        file_duration = get_video_duration(Path(file))
        summaries = [(max(min(end, file_duration) - start, 0), "", b"") for start, end in bounds]

    if has_video and not all(digest for _, digest, _ in summaries):
        has_video = _has_video_track(recording)

    cuts, excluded, level = [], [], meter.level
    for (parent, span), (duration, digest, peaks) in zip(segments, summaries, strict=True):
        if reason := _find_exclusion_reason(span, duration, bool(digest) or has_video):
            excluded.append(Exclusion(span.segment, "", f"{reason} ({file})"))
            continue
        end = span.start + duration
        if span.end is not None and span.end < end + 2 / SAMPLE_RATE:
            end = span.end
        is_full = allow_full_file and span.start == 0 and span.end is None
        names = span.segment, recording.id, parent, file
        cuts.append(Cut(*names, span.start, end, is_full, digest, peaks, level, recording.channel))
    return cuts, excluded


def _cut_windows(
    recording: Recording, spans: tuple[Span, ...], settings: WindowSettings
) -> CutResult:
    file, runs, excluded = recording.files["audio"], [], []
    duration, digest, level = _scan_recording(recording)
    has_content = bool(digest) or _has_video_track(recording)
    template = Cut("", recording.id, "", file, 0, 0, False, digest, b"", level, recording.channel)
    for span in spans:
        name, start, end = span.segment, span.start, min(span.end or duration, duration)
        parent = template._replace(segment=name, span=name, start=start, end=end)
        reason = _find_exclusion_reason(span, end - start, has_content, max_duration=inf)
        if not reason and (run := split_into_windows(parent, settings, end == duration)):
            runs.append(run)
        elif not span.is_remainder:
            reason = reason or f"too short: it lies between two steps of {settings.step:g} s"
            excluded.append(Exclusion(name, "", f"{reason} ({file})"))
    for run, peaks in zip(runs, _fingerprint_runs(runs, recording) if digest else (), strict=False):
        run[0] = run[0]._replace(fingerprint=peaks)
    return sorted((cut for run in runs for cut in run), key=lambda cut: cut.start), excluded


def _build_window(cut: Cut, time: float, start: float, end: float) -> Cut:
    """Return a copy of `cut` at `time`, with a digest of all that its features depend on."""
    key = time, start, end, cut.window, cut.chunk_start, cut.chunk_end
    digest = hashlib.sha256(f"{cut.sample_digest} {key}".encode()).hexdigest()[:24]
    digest = digest if cut.sample_digest else ""
    name = f"{cut.segment}_{round(1000 * time):08d}"
    return cut._replace(segment=name, time=time, start=start, end=end, sample_digest=digest)


def _scan_recording(recording: Recording) -> tuple[float, str, float]:
    """Return the duration in seconds, the sample digest (empty if silent) and the RMS level."""
    file, meter, digest = recording.files["audio"], LevelMeter(), hashlib.sha256()
    sample_count, minimum, maximum = 0, inf, -inf
    try:
        for block in meter.measure_blocks(stream_audio(file, recording.channel)):
            digest.update(quantise_samples(block))
            sample_count += len(block)
            minimum, maximum = block.min(initial=minimum), block.max(initial=maximum)
    except NoAudioTrackError:
        if "video" not in recording.files:
            raise
        return get_video_duration(Path(file)), "", 0
    is_audible = maximum - minimum >= SILENCE_THRESHOLD
    return sample_count / SAMPLE_RATE, digest.hexdigest() if is_audible else "", meter.level


def _fingerprint_runs(runs: list[list[Cut]], recording: Recording) -> list[bytes]:
    """Return one fingerprint for each run of windows, buffering one chunk at a time."""
    chunks = sorted({(w.chunk_start, w.chunk_end, n) for n, run in enumerate(runs) for w in run})
    blocks = stream_audio(recording.files["audio"], recording.channel)
    clips = cut_clips(blocks, [(start, end) for start, end, _ in chunks])
    parts: list[list[tuple[int, bytes]]] = [[] for _ in runs]
    for (start, _, run_index), clip in zip(chunks, clips, strict=True):
        parts[run_index].append((round(start * SAMPLE_RATE), compute_fingerprint(clip)))
    return list(map(merge_fingerprints, parts))
