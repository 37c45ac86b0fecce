"""RECOLA (Ringeval et al. 2013): the public modules or an AVEC package, whichever parts exist."""

from pathlib import Path

import numpy as np
import pandas as pd

from affectflow.config.corpora import RecolaCorpus
from affectflow.core.types import Exclusion, Recording, Span
from affectflow.corpora.inventory import Inventory
from affectflow.corpora.label_columns import build_rating_columns, to_long_ratings
from affectflow.corpora.recola.files import TARGETS, RecolaFiles
from affectflow.corpora.recola.tables import read_dyads, read_ratings, read_turns
from affectflow.corpora.traces import DECIMALS, average_trace, interpolate_trace
from affectflow.errors import InputError

SOURCES = ("audio", "video", "frame_times", "shipped_audio", "shipped_video", "shipped_video_faces")


def recognise_path(path: Path) -> bool:
    return path.is_dir() and bool(RecolaFiles(path).ids)


def scan_recordings(settings: RecolaCorpus) -> Inventory:
    recola_files = RecolaFiles(settings.path)
    _check_parts(recola_files, settings)
    inventory = Inventory()
    sources = {source: recola_files.find_files(source) for source in SOURCES}
    turns = recola_files.find_files("turns") if settings.segmentation == "given" else None
    for name in recola_files.ids:
        files = {source: str(paths[name]) for source, paths in sources.items() if name in paths}
        if "video" in files:
            files.setdefault("audio", files["video"])
        if "audio" not in files and (turns is None or not files):
            inventory.excluded.append(Exclusion(name, "", "has no audio or video recording"))
        elif turns is None:
            inventory.recordings.append(Recording(name, files))
        elif spans := _build_spans(name, turns.get(name), files, inventory.excluded):
            inventory.recordings.append(Recording(name, files, spans))

    has_individual = any(recola_files.has(f"individual_{target}") for target in TARGETS)
    kind = settings.ratings or ("individual" if has_individual else "gold")
    ratings = {target: recola_files.find_files(f"{kind}_{target}") for target in TARGETS}
    inventory.label_files = [path for paths in ratings.values() for path in paths.values()]
    inventory.notes = _describe_counts(recola_files, inventory.recordings, ratings, kind)
    inventory.details = ratings, _find_dyads(recola_files, inventory)
    inventory.excluded += recola_files.unused
    return inventory


def annotate_segments(
    settings: RecolaCorpus, inventory: Inventory, segments: pd.DataFrame
) -> pd.DataFrame:
    (rating_files, dyads), notes = inventory.details, inventory.notes
    labels = pd.DataFrame({"speaker": segments["recording"]})
    if dyads:
        labels["dyad"] = labels["speaker"].map(lambda name: dyads.get(name, name))
    for target, paths in rating_files.items():
        parts = [pd.DataFrame({"row": [], "rater": [], "value": []})]
        for name, rows in segments.groupby("recording").indices.items():
            if name in paths:
                part = _read_segment_ratings(paths[name], segments.iloc[rows], settings, notes)
                parts.append(part.assign(row=rows[part["row"]]))
        ratings = pd.concat(parts)
        rated = build_rating_columns(target, ratings, len(segments)).set_axis(segments.index)
        mean = rated.pop(target).round(DECIMALS)
        labels[target] = np.sign(mean).map({-1: "negative", 1: "positive"}).astype("str")
        labels[f"{target}_rating"] = mean
        if any(path.suffix.lower() == ".csv" for path in paths.values()):
            indices = ratings["row"].astype(int)
            for sign_name, sign in (("negative", -1), ("positive", 1)):
                votes = np.bincount(indices, sign * ratings["value"] > 0, minlength=len(segments))
                labels[f"{target}_votes_{sign_name}"] = votes
        labels = labels.join(rated)
    return labels


def _read_segment_ratings(
    path: Path, segments: pd.DataFrame, settings: RecolaCorpus, notes: list[str]
) -> pd.DataFrame:
    """Return `row`, `rater` and `value`: a segment's mean, or a window's interpolated rating."""
    times, ratings, raters = read_ratings(path)
    if settings.segmentation == "windows":
        query_times = segments["time"].to_numpy(float) + settings.get_lag()
        values = interpolate_trace(times, ratings, query_times)
    else:
        edges = segments[["start", "end"]].fillna(np.inf).to_numpy(float)
        values = average_trace(times, ratings, edges + settings.get_lag())
    if late_count := int((segments["start"] > times[-1]).sum()):
        notes.append(
            f"{path} ends at {times[-1]:g} s, so {late_count} later segments have no label. "
            "Is it cut off?"
        )
    return to_long_ratings(values, raters)


def _check_parts(recola_files: RecolaFiles, settings: RecolaCorpus) -> None:
    """Raise `InputError` if the settings need a part that no recording has."""
    if not recola_files.ids:
        raise recola_files.build_missing_error("audio")
    needed = {view.source: f"The view '{name}' needs it." for name, view in settings.views.items()}
    if settings.segmentation == "vad":
        needed["audio"] = "The VAD needs it; `segmentation: given` takes the shipped turns."
    elif settings.segmentation == "windows":
        needed["audio"] = "`segmentation: windows` needs it."
    else:
        needed["turns"] = "`segmentation: given` needs it; `vad` finds the speech by itself."
    if recola_files.has("video"):
        needed.pop("audio", None)
    for part in ("audio", "turns", "video", "shipped_audio", "shipped_video"):
        if recola_files.is_avec and part in needed and part.startswith("shipped"):
            raise InputError(
                f"{recola_files.root} is an AVEC package, whose features are not the descriptors "
                "that `shipped` reads. Extract them from the media with `compare` and `pyfeat`."
            )
        if part in needed and not recola_files.has(part):
            raise recola_files.build_missing_error(part, needed[part])
    kind = settings.ratings
    if kind and not any(recola_files.has(f"{kind}_{name}") for name in TARGETS):
        raise recola_files.build_missing_error(f"{kind}_arousal", f"`ratings: {kind}` needs it.")


def _build_spans(
    name: str, path: Path | None, files: dict[str, str], excluded: list[Exclusion]
) -> tuple[Span, ...]:
    try:
        turns, problem = (read_turns(path) if path else []), "has no shipped speech turns"
    except InputError as error:
        turns, problem = [], str(error)
    if not turns:
        excluded.append(Exclusion(name, "", problem))
    spans, length = [], _read_duration(files)
    for number, (start, stop) in enumerate(turns):
        segment = f"{name}_{number:04d}"
        if max(start, 0) < min(stop, length):
            spans.append(Span(segment, max(start, 0), min(stop, length)))
        else:
            reason = f"its turn, {start:g} to {stop:g} s, is empty or outside the recording"
            excluded.append(Exclusion(segment, "", reason))
    return tuple(spans)


def _read_duration(files: dict[str, str]) -> float:
    """Return the duration in seconds from the audio header, or infinity if it is unavailable."""
    import soundfile

    try:
        return float(soundfile.info(files["audio"]).duration) or np.inf
    except KeyError, soundfile.LibsndfileError:
        return np.inf


def _find_dyads(recola_files: RecolaFiles, inventory: Inventory) -> dict[str, str]:
    is_avec = recola_files.is_avec
    problem = "AVEC does not name them" if is_avec else "recola_user_info was not found"
    for path in [] if is_avec else sorted(recola_files.metadata, key=lambda path: path.suffix):
        try:
            groups = read_dyads(path)
        except InputError as error:
            problem = str(error).rstrip(".")
            continue
        grouped_ids = [name for name in recola_files.ids if int(name[1:]) in groups]
        if dyads := {name: f"group {groups[int(name[1:])]}" for name in grouped_ids}:
            inventory.label_files.append(path)
            return dyads
        problem = f"{path} names none of these speakers"
    inventory.notes.append(f"Partners are not known ({problem}), so a split may separate them.")
    return {}


def _describe_counts(
    recola_files: RecolaFiles,
    recordings: list[Recording],
    ratings: dict[str, dict[str, Path]],
    kind: str,
) -> list[str]:
    rated = [r for r in recordings if any(r.id in paths for paths in ratings.values())]
    published = "27, 18 rated" if recola_files.is_avec else "23, all rated"
    notes = [
        f"RECOLA, {'an AVEC package' if recola_files.is_avec else 'the public modules'}: "
        f"{len(recordings)} recordings, {len(rated)} rated (published: {published})."
    ]
    if not rated:
        advice = "Every segment is unlabelled."
        notes.append(str(recola_files.build_missing_error("individual_arousal", advice)))
    elif kind == "gold":
        notes.append("Labels are from AVEC's gold standard, not the raters' plain mean. No votes.")
    if turn_count := sum(len(recording.spans) for recording in rated):
        notes.append(
            f"{turn_count} shipped turns are rated (Zhang et al.: 967 segments of 23 speakers)."
        )
    return notes
