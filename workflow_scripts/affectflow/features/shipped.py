"""The descriptor files distributed with RECOLA: Zhang et al.'s 130 of audio or 40 of video."""

import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from affectflow.config.views import ShippedView
from affectflow.errors import UnusableError
from affectflow.features.base import Features, Frames
from affectflow.features.functionals import compute_five_functionals
from affectflow.tables.arff import find_frame_times, read_arff

DESCRIPTOR_COUNTS = {"audio": 130, "video": 40}
# Prefixes may differ between releases, so names are matched by suffix.
AUDIO_PATTERN = re.compile(
    r"(?:.*(?:LLD|25Hz)_)?(.+_sma)(_de)?(\[\d+\])?(?:_amean)?(_de|_delta)?", re.I
)
VIDEO_PATTERN = re.compile(r"(?:.*_)?(?:AU(\d+)|(yaw|pitch|roll)|opt_([a-z]+))(_de|_delta)?", re.I)
FACE_PROBABILITY = re.compile(r"face.*prob", re.I)
# The distributed deltas may span this many frames on either side.
DELTA_RADIUS = 2


class Extractor:
    def __init__(self, settings: ShippedView, weights: Path | None = None) -> None:
        self.settings = settings

    def extract_frames(self, files: Mapping[str, str]) -> Frames:
        path, modality = files[self.settings.source], self.settings.modality
        table = read_arff(path)
        parse_name = _parse_audio_name if modality == "audio" else _parse_video_name
        sources = {name: column for column in table.columns if (name := parse_name(column))}
        if len(sources) != DESCRIPTOR_COUNTS[modality]:
            unused = [column for column in table.columns if column not in sources.values()]
            raise UnusableError(
                f"{path} has {len(sources)} of RECOLA's {DESCRIPTOR_COUNTS[modality]} {modality} "
                f"descriptors. Its other attributes: {', '.join(unused[:45]) or 'none'}"
            )
        names = tuple(sorted(sources, key=lambda name: (name.endswith("_de"), name)))
        values = table[[sources[name] for name in names]].to_numpy(np.float32, copy=True)
        extra = table.drop(columns=list(sources.values()))
        frames = Frames(find_frame_times(extra, path), names, values)
        if modality == "video":
            _mask_missing_faces(frames, _read_face_probability(extra, frames.times, files))
        return frames


def summarise_descriptors(frames: Frames) -> Features:
    return compute_five_functionals(frames.names, frames.values)


def _parse_audio_name(attribute: str) -> str | None:
    if not (match := AUDIO_PATTERN.fullmatch(attribute)):
        return None
    name = match[1].replace("pcm_Mag_", "pcm_fftMag_") + (match[3] or "")
    return name + "_de" * bool(match[2] or match[4])


def _parse_video_name(attribute: str) -> str | None:
    if not (match := VIDEO_PATTERN.fullmatch(attribute)):
        return None
    unit, angle, flow, delta = match.groups()
    name = f"AU{int(unit):02d}" if unit else (angle or f"flow_{flow}").lower()
    return name + "_de" * bool(delta)


def _read_face_probability(
    table: pd.DataFrame, times: np.ndarray, files: Mapping[str, str]
) -> np.ndarray:
    """Return the face probability from `table` or from its separate file, and otherwise 1."""
    if columns := list(filter(FACE_PROBABILITY.search, table.columns)):
        return np.asarray(table[columns[0]])
    if path := files.get("shipped_video_faces"):
        face_table = read_arff(path)
        return np.interp(times, find_frame_times(face_table, path), face_table.iloc[:, -1])
    return np.ones(len(times))


def _mask_missing_faces(frames: Frames, probability: np.ndarray) -> None:
    """Set to NaN the frames without a face, which may be zeros, and the deltas that span them."""
    is_action_unit = [name.startswith("AU") and not name.endswith("_de") for name in frames.names]
    is_missing = (probability < 0.5) | ~np.nan_to_num(frames.values[:, is_action_unit]).any(axis=1)
    frames.values[is_missing] = np.nan
    kernel = np.ones(2 * DELTA_RADIUS + 1)
    is_near_gap = np.convolve(is_missing, kernel)[DELTA_RADIUS:-DELTA_RADIUS] > 0
    frames.values[np.outer(is_near_gap, [name.endswith("_de") for name in frames.names])] = np.nan
