"""Running an extractor on cuts, to fill a view's table. The workflow and `predict` both use it."""

import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby

import numpy as np
import pandas as pd

from affectflow.config.views import FrameView
from affectflow.core.types import Cut, Exclusion
from affectflow.errors import UnusableError
from affectflow.features.base import (
    AudioExtractor,
    Chunk,
    Condition,
    Features,
    Frames,
    WindowExtractor,
)
from affectflow.features.registry import load_summariser
from affectflow.media.audio import SAMPLE_RATE, cut_clips, quantise_samples, stream_audio
from affectflow.media.loudness import TARGET_LEVEL, normalise_loudness, trim_silence

# Audio per extractor call: enough to batch by length, and small in memory.
BATCH_SAMPLES = 600 * SAMPLE_RATE


@dataclass
class FeatureRows:
    """Accumulator of a view's features by segment, and of its excluded segments."""

    features: dict[str, Features] = field(default_factory=dict)
    excluded: list[Exclusion] = field(default_factory=list)

    def add(self, cut: Cut, features: Features, empty_reason: str) -> None:
        """Store `features`, or exclude `cut` with `empty_reason` if no value is finite."""
        if np.isfinite(features.values).any():
            # An hour has thousands of windows, so rows share one tuple of names and are float32.
            first = next(iter(self.features.values()), features)
            names = first.names if first.names == features.names else features.names
            self.features[cut.segment] = Features(names, np.asarray(features.values, np.float32))
        else:
            self.exclude(cut, empty_reason)

    def exclude(self, cut: Cut, reason: str) -> None:
        self.excluded.append(Exclusion(cut.segment, "", reason))

    def to_table(self) -> pd.DataFrame:
        """Return the column `segment`, then float32 features with NaN for missing values."""
        rows = list(self.features.values())
        names = rows[0].names if rows else ()
        if any(row.names != names for row in rows):
            raise ValueError("an extractor gave two segments different columns")
        values = np.array([row.values for row in rows], np.float32).reshape(len(rows), len(names))
        values[np.isinf(values)] = np.nan
        table = pd.DataFrame(values, columns=list(names), copy=False)
        table.insert(0, "segment", pd.array(list(self.features), dtype="str"))
        return table


def extract_audio_features(
    extractor: AudioExtractor,
    cuts: Iterable[Cut],
    rows: FeatureRows,
    condition: Condition = "recorded",
) -> None:
    """Add to `rows` the features of `cuts`, which are grouped by recording and sorted by start."""

    def add_rows(batch_cuts: Iterable[Cut], outputs: list[Features]) -> None:
        for cut, features in zip(batch_cuts, outputs, strict=True):
            rows.add(cut, features, f"no feature could be measured ({cut.file})")

    for is_window, group in groupby(_exclude_silent(cuts, rows), key=lambda cut: cut.window > 0):
        if is_window:
            for windows, waveform in iter_chunks(group):
                waveform = preprocess_waveform(windows[0], waveform, condition)
                add_rows(windows, extract_chunk_features(extractor, windows, waveform))
        else:
            for batch in _iter_batches(group):
                add_rows((cut for cut, _ in batch), _describe_batch(extractor, batch, condition))


def get_gain_response(extractor: AudioExtractor) -> np.ndarray | None:
    """Return the change of a clip's features per dB, if `extractor` is linear in the gain.

    Such an extractor also ignores outer pauses and DC offsets. So one pass gives a clip's features
    as recorded, and through `normalise_features` those of the condition `levelled`.
    """
    return getattr(extractor, "gain_response", None)


def normalise_features(recorded: Features, gain_response: np.ndarray, level: float) -> Features:
    """Return the features of a clip whose recording is scaled from `level` to `TARGET_LEVEL`."""
    gain_db = 20 * np.log10(TARGET_LEVEL / max(level, 1e-9))
    return Features(recorded.names, recorded.values.astype(np.float32) + gain_db * gain_response)


def summarise_frames(
    settings: FrameView, frames: Frames, cuts: Iterable[Cut], rows: FeatureRows
) -> None:
    """Add to `rows` the functionals of one recording's `frames` over each of its `cuts`."""
    summarise = load_summariser(settings)
    reason = "no face was found" if settings.source == "video" else "all its frames are gaps"
    select = frames.select_nearest if settings.source == "video" else frames.select_interval
    for cut in cuts:
        cut_frames = frames if cut.is_full_file else select(cut.start, cut.end)
        try:
            if not len(cut_frames.times):
                raise UnusableError(f"the {settings.source} file has no frame in this segment")
            rows.add(cut, summarise(cut_frames), reason)
        except UnusableError as error:
            rows.exclude(cut, str(error))


def extract_chunk_features(
    extractor: AudioExtractor, windows: list[Cut], waveform: np.ndarray
) -> list[Features]:
    """Return the features of `windows`, which share the chunk whose samples are `waveform`."""
    origin = round(windows[0].chunk_start * SAMPLE_RATE)
    file_edges = ((round(cut.start * SAMPLE_RATE), round(cut.end * SAMPLE_RATE)) for cut in windows)
    edges = [(first - origin, last - origin) for first, last in file_edges]
    if isinstance(extractor, WindowExtractor):
        window_samples = round(windows[0].window * SAMPLE_RATE)
        return extractor.describe_windows(Chunk(waveform, edges, window_samples))
    return extractor.describe([waveform[first:last] for first, last in edges])


def preprocess_waveform(cut: Cut, clip: np.ndarray, condition: Condition) -> np.ndarray:
    """Apply `condition` to the samples of `cut`, or to those of its chunk if it is a window."""
    if condition == "recorded":
        return clip
    # The samples seed the augmentation, so that every view and shard gets the same one.
    seed = zlib.crc32(quantise_samples(clip)) if cut.window else int(cut.sample_digest, 16)
    # Normalisation would amplify a quiet recorder's DC offset until the signal clipped.
    clip = clip - clip.mean()
    if condition == "degraded":
        from affectflow.media.augmentation import augment_waveform

        clip = augment_waveform(clip, np.random.default_rng(seed))
    # A chunk is not trimmed, since its windows are aligned in time.
    return normalise_loudness(clip if cut.window else trim_silence(clip), cut.level)


def iter_chunks(windows: Iterable[Cut]) -> Iterator[tuple[list[Cut], np.ndarray]]:
    """Yield the windows of each chunk, with the chunk's samples."""
    for cuts, blocks in iter_recordings(windows):
        by_chunk = defaultdict(list)
        for cut in cuts:
            by_chunk[cut.chunk_start, cut.chunk_end].append(cut)
        spans = sorted(by_chunk)
        yield from zip(map(by_chunk.__getitem__, spans), cut_clips(blocks, spans), strict=True)


def iter_recordings(cuts: Iterable[Cut]) -> Iterator[tuple[list[Cut], Iterator[np.ndarray]]]:
    """Yield each recording's cuts, with a lazy stream of its audio."""
    for (_, file, channel), group in groupby(cuts, key=lambda c: (c.recording, c.file, c.channel)):
        yield list(group), stream_audio(file, channel)


def _describe_batch(
    extractor: AudioExtractor, batch: list[tuple[Cut, np.ndarray]], condition: Condition
) -> list[Features]:
    if condition != "levelled" or (response := get_gain_response(extractor)) is None:
        return extractor.describe([preprocess_waveform(*pair, condition) for pair in batch])
    outputs = zip(batch, extractor.describe([clip for _, clip in batch]), strict=True)
    return [normalise_features(features, response, cut.level) for (cut, _), features in outputs]


def _exclude_silent(cuts: Iterable[Cut], rows: FeatureRows) -> Iterator[Cut]:
    for cut in cuts:
        if cut.sample_digest:
            yield cut
        else:
            rows.exclude(cut, f"there is no sound ({cut.file})")


def _iter_batches(cuts: Iterable[Cut]) -> Iterator[list[tuple[Cut, np.ndarray]]]:
    batch, sample_count = [], 0
    for group, blocks in iter_recordings(cuts):
        clips = cut_clips(blocks, [(cut.start, cut.end) for cut in group])
        for cut, clip in zip(group, clips, strict=True):
            batch.append((cut, clip.copy()))  # A view would keep its whole block in memory.
            sample_count += len(clip)
            if sample_count >= BATCH_SAMPLES:
                yield batch
                batch, sample_count = [], 0
    if batch:
        yield batch
