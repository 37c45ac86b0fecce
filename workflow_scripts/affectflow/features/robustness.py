"""Features of a sample of a corpus under each test condition, to measure a model's robustness."""

import hashlib
from collections.abc import Iterable, Iterator
from itertools import count, takewhile
from math import ceil

import numpy as np
import pandas as pd

from affectflow.core.types import Cut
from affectflow.features.base import AudioExtractor
from affectflow.features.extract import (
    FeatureRows,
    extract_chunk_features,
    iter_chunks,
    iter_recordings,
    preprocess_waveform,
)
from affectflow.media.audio import cut_clips
from affectflow.media.corruptions import CORRUPTIONS, format_condition_id
from affectflow.media.loudness import TARGET_LEVEL, measure_level

# Sampling stops at whichever limit it reaches first.
MAX_SEGMENTS, MAX_SECONDS = 180, 900
MAX_EXCERPT_SECONDS = 60


def sample_cuts(cuts: pd.DataFrame) -> list[Cut]:
    """Return a deterministic sample of `cuts`, grouped by recording and sorted by start.

    Cuts are ranked by a hash of their ids, so a new recording changes few, and drawn round-robin
    over recordings. Labels and speakers are not used, since editing them must extract nothing.
    """
    cuts = cuts[cuts["sample_digest"] != ""].sort_values(["start", "segment"], ignore_index=True)
    # Windows are extracted by chunk, so a chunk is their sampling unit.
    chunk_ids = cuts.groupby(["recording", "span", "chunk_start"])["segment"].transform("first")
    cuts["unit"] = chunk_ids.where(cuts["window"] > 0, cuts["segment"])
    units = cuts.drop_duplicates("unit").sort_values("unit", key=lambda ids: ids.map(_hash_id))
    rounds = units.groupby("recording").cumcount().to_numpy()
    unit_ids = units["unit"].iloc[np.argsort(rounds, kind="stable")[:MAX_SEGMENTS]]

    cuts_by_unit = cuts[cuts["unit"].isin(unit_ids)].groupby("unit")
    sample: list[Cut] = []
    total_seconds = 0.0
    for unit_id in unit_ids:
        records = cuts_by_unit.get_group(unit_id).drop(columns="unit").to_dict("records")
        first = _assign_chunk(Cut(**records[0]))
        duration = first.chunk_end - first.chunk_start
        # Neighbouring windows are nearly identical, so a few evenly spaced ones are taken.
        size = min(ceil(duration / max(MAX_SECONDS / MAX_SEGMENTS, first.window)), len(records))
        sample += [Cut(**records[int((n + 0.5) * len(records) / size)]) for n in range(size)]
        total_seconds += duration
        if len(sample) >= MAX_SEGMENTS or total_seconds >= MAX_SECONDS:
            break
    return sorted(sample[:MAX_SEGMENTS], key=lambda cut: (cut.recording, cut.start, cut.segment))


def extract_corrupted_features(
    extractor: AudioExtractor, cuts: Iterable[Cut], rows: FeatureRows
) -> None:
    """Add a row for each cut and test condition, preprocessed as `predict` would preprocess it."""
    for recording_cuts, blocks in iter_recordings(cuts):
        levels = _measure_corrupted_levels(_subsample_seconds(blocks))
        for group, waveform in iter_chunks(map(_assign_chunk, recording_cuts)):
            first = group[0]
            clean = _scale_to_target(waveform, first.level)
            variants = [
                preprocess_waveform(first._replace(level=levels[name]), corrupt(clean), "levelled")
                for name, corrupt in CORRUPTIONS.items()
            ]
            if first.window:
                outputs = [extract_chunk_features(extractor, group, v) for v in variants]
            else:
                outputs = [[features] * len(group) for features in extractor.describe(variants)]
            for name, output in zip(CORRUPTIONS, outputs, strict=True):
                for cut, features in zip(group, output, strict=True):
                    corrupted = cut._replace(segment=format_condition_id(name, cut.segment))
                    rows.add(corrupted, features, "no feature could be measured")


def _hash_id(segment: str) -> str:
    return hashlib.sha256(f"probe {segment}".encode()).hexdigest()


def _assign_chunk(cut: Cut) -> Cut:
    return cut if cut.window else cut._replace(chunk_start=cut.start, chunk_end=cut.end)


def _scale_to_target(waveform: np.ndarray, level: float) -> np.ndarray:
    return (waveform - waveform.mean()) * (TARGET_LEVEL / max(level, 1e-9))


def _measure_corrupted_levels(excerpt: np.ndarray) -> dict[str, float]:
    """Return the level under each corruption of `excerpt`, first scaled to `TARGET_LEVEL`."""
    if not (clean := _scale_to_target(excerpt, measure_level(excerpt))).any():
        return dict.fromkeys(CORRUPTIONS, TARGET_LEVEL)
    return {name: measure_level(corrupt(clean)) for name, corrupt in CORRUPTIONS.items()}


def _subsample_seconds(blocks: Iterator[np.ndarray]) -> np.ndarray:
    """Concatenate up to `MAX_EXCERPT_SECONDS` evenly spaced one-second clips of a stream."""
    clips = cut_clips(blocks, ((start, start + 1) for start in count()))
    selected, stride = [], 1
    for index, clip in enumerate(takewhile(len, clips)):
        if index % stride == 0:
            selected.append(clip.copy())
        if len(selected) > MAX_EXCERPT_SECONDS:
            selected, stride = selected[::2], 2 * stride
    return np.concatenate(selected)
