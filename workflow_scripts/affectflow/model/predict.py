"""Prediction on new recordings with a model that `protocol: train` wrote."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import compress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from tqdm import tqdm

from affectflow.config.views import SpeechView
from affectflow.core.types import Cut, Exclusion, Recording
from affectflow.corpora.annotations.files import TIER_FILE_SUFFIXES
from affectflow.features.extract import FeatureRows, extract_audio_features
from affectflow.features.registry import load_extractor
from affectflow.learn.continuous.layers import WindowIndex
from affectflow.model.format import DECIMALS, Model
from affectflow.model.output import (
    check_output_directory,
    resolve_output_directory,
    write_output_directory,
)
from affectflow.model.recordings import cut_like_training, find_recordings
from affectflow.model.speakers import assign_speakers
from affectflow.model.views import (
    MEDIA_SOURCES,
    MediaView,
    add_table_spans,
    check_tables,
    parse_view_settings,
    read_row_tables,
    read_table_features,
)

# The audio duration per batch, and so per update of the progress bar.
BATCH_SECONDS = 60
REJECTION_REASON = (
    "no label: this is no speech, and sounds unlike anything that the model was trained on"
)


class Prediction(NamedTuple):
    table: pd.DataFrame
    """A row per segment: `file`, `speaker` if known, `start`, `end`, a window's `time`, and the
    columns of `Model.predict_table`."""
    skipped: pd.DataFrame
    """`file, start, end, reason` of every input without a row. A whole file has NaN times."""


def predict(
    model: Model | Path | str,
    files: Iterable[Path | str] | Path | str,
    tables: Mapping[str, Path | str] | None = None,
    progress: bool = False,
    *,
    annotations: Path | str | None = None,
    tiers: str | None = None,
    channels: Sequence[str] | str | None = None,
    format: str = "csv",
    output: Path | str | None = None,
    trust_custom_code: bool = False,
) -> Prediction:
    """Predict the classes or ratings of the segments of audio or video files.

    Parameters
    ----------
    model : Model or path
        A model that `protocol: train` wrote, or its directory.
    files : path or iterable of paths
        Media files, or directories to search recursively.
    tables : mapping of str to path, optional
        The feature table of each view that cannot be extracted from media.
    progress : bool, default False
        Whether to show a progress bar on a terminal.
    annotations, tiers, channels : optional
        Speaker turns and the pattern of their tiers' names, or each channel's speaker.
    format, output : optional
        With `output`, or a `format` other than "csv", a directory of timelines is written too.
    trust_custom_code : bool, default False
        Whether to import the class of a `custom` view.

    Raises
    ------
    InputError
        If the model cannot be used on any file.

    Examples
    --------
    >>> table, skipped = predict("results/experiments/mood", "recordings")  # doctest: +SKIP
    """
    directory = resolve_output_directory(format, output)
    model = model if isinstance(model, Model) else Model.load(model)
    description, views = model.description, model.description.views
    settings = {view.name: parse_view_settings(view, trust_custom_code) for view in views}
    table_paths = {name: Path(path) for name, path in (tables or {}).items()}
    check_tables(settings, table_paths)
    row_tables = read_row_tables(table_paths.values())

    paths = [Path(files)] if isinstance(files, str | Path) else list(map(Path, files))
    inputs, unreadable = find_recordings(paths, any(v.source == "video" for v in settings.values()))
    annotations = None if annotations is None else Path(annotations)
    if annotations:
        paths.append(annotations)
        unreadable = [e for e in unreadable if not e.item.lower().endswith(TIER_FILE_SUFFIXES)]
    if directory:
        check_output_directory(directory, paths, inputs)
    inputs = add_table_spans(inputs, *next(iter(row_tables.items()))) if row_tables else inputs
    has_rows = bool(row_tables)
    tracks, speakers = assign_speakers(inputs, description, annotations, tiers, channels, has_rows)
    recordings = {recording.id: recording for recording in tracks}
    media_views = [view for view in views if settings[view.name].source in MEDIA_SOURCES]
    media = [MediaView(v, settings[v.name], description.normalises_loudness) for v in media_views]

    progress_bar = partial(tqdm, leave=False, disable=None if progress else True)
    cuts: list[Cut] = []
    skipped = [(path, np.nan, np.nan, reason) for path, _, reason in unreadable]
    for recording in progress_bar(tracks, "Reading", unit="file"):
        recording_cuts, excluded = cut_like_training(recording, description, has_rows)
        cuts += recording_cuts
        skipped += _iter_uncut(recording, excluded, has_cuts=bool(recording_cuts))
    table_features = {
        view.name: read_table_features(view, table_paths[view.name], cuts, recordings, row_tables)
        for view in views
        if view.name in table_paths and cuts
    }

    labelled, predictions = [], [model.predict_table(_concatenate_views(model, [], {}))]
    with progress_bar(desc="Labelling", total=len(cuts), unit="cut") as bar:
        for batch in _iter_batches(cuts):
            features, reasons = _extract_views(batch, recordings, media, table_features)
            extracted = [cut for cut in batch if cut.segment not in reasons]
            reasons |= _find_rejected(model, extracted, features)
            labelled += (accepted := [cut for cut in extracted if cut.segment not in reasons])
            X = _concatenate_views(model, accepted, features)
            index = _build_window_index(accepted, speakers or {}, description.windows.step)
            predictions.append(model.predict_table(X, index))
            for cut in (cut for cut in batch if cut.segment in reasons):
                times = (np.nan, np.nan) if cut.is_full_file else (cut.start, cut.end)
                skipped.append((cut.file, *times, reasons[cut.segment]))
            bar.update(len(batch))
    table = _build_table(labelled, pd.concat(predictions, ignore_index=True), speakers)
    if directory and len(table):
        write_output_directory(table, inputs, description, format, directory)
    # The file's name has a separate column, so it is removed from the reason.
    skipped = [(f, start, end, reason.removesuffix(f" ({f})")) for f, start, end, reason in skipped]
    skipped_table = pd.DataFrame(skipped, columns=["file", "start", "end", "reason"])
    return Prediction(table, skipped_table.drop_duplicates(ignore_index=True))


def _iter_uncut(recording: Recording, excluded: list[Exclusion], has_cuts: bool) -> Iterator[tuple]:
    """Yield `skipped` rows. A turn has its times, unless the error is the whole file's."""
    file = recording.files["audio"]
    is_file_error = not has_cuts and len({reason for *_, reason in excluded}) == 1
    turns = {s.segment: (s.start, s.end) for s in recording.spans if s.end and not s.is_remainder}
    for item, _, reason in excluded:
        times = turns[item] if item in turns and not is_file_error else (np.nan, np.nan)
        yield file, *times, reason


def _iter_batches(cuts: Sequence[Cut]) -> Iterator[list[Cut]]:
    """Group `cuts` into batches of whole recordings that last at least `BATCH_SECONDS`."""
    batch: list[Cut] = []
    seconds = 0.0
    for cut in cuts:
        if seconds >= BATCH_SECONDS and cut.recording != batch[-1].recording:
            yield batch
            batch, seconds = [], 0.0
        batch.append(cut)
        seconds += cut.end - cut.start
    if batch:
        yield batch


def _extract_views(
    cuts: list[Cut],
    recordings: Mapping[str, Recording],
    media: list[MediaView],
    table_features: dict[str, pd.DataFrame],
) -> tuple[dict[str, pd.DataFrame], dict[str, str]]:
    """Return each view's features, and the reason for each segment that lacks a view."""
    features = dict(table_features)
    reasons: dict[str, str] = {}
    for name, table in table_features.items():
        missing = (cut.segment for cut in cuts if cut.segment not in table.index)
        reasons |= dict.fromkeys(missing, f"the table of the view '{name}' has no values for it")
    for view in media:
        remaining = [cut for cut in cuts if cut.segment not in reasons]
        features[view.description.name], excluded = view.extract_features(remaining, recordings)
        reasons |= {segment: reason for segment, _, reason in excluded}
    return features, reasons


def _find_rejected(
    model: Model, cuts: list[Cut], features: Mapping[str, pd.DataFrame]
) -> dict[str, str]:
    """Return a reason for each out-of-distribution segment without speech."""
    if not model.novelty_detector:
        return {}
    # Only distant cuts can be rejected, so only they need voice activity detection.
    X = _concatenate_views(model, cuts, features)
    distant_mask = model.should_reject(X, np.zeros(len(cuts)))
    distant = list(compress(cuts, distant_mask))
    rows = FeatureRows()
    extract_audio_features(load_extractor(SpeechView()), distant, rows, "levelled")
    speech = np.array([rows.features[cut.segment].values[0] for cut in distant])
    rejected = compress(distant, model.should_reject(X[distant_mask], speech))
    return {cut.segment: REJECTION_REASON for cut in rejected}


def _concatenate_views(
    model: Model, cuts: list[Cut], features: Mapping[str, pd.DataFrame]
) -> np.ndarray:
    """Return the `(n_cuts, n_features)` matrix of the views, in the model's order."""
    views, segments = model.description.views, [cut.segment for cut in cuts]
    if not cuts:
        return np.zeros((0, sum(len(view.columns) for view in views)))
    return np.hstack([features[view.name].loc[segments] for view in views])


def _build_window_index(
    cuts: list[Cut], speakers: dict[str, str], step: float
) -> WindowIndex | None:
    """Return None unless `cuts` are windows. Each speaker of a recording has a separate trace."""
    if not any(cut.window for cut in cuts):
        return None
    traces = [f"{cut.recording}, {speakers.get(cut.span)}" for cut in cuts]
    return WindowIndex.from_times(np.array(traces), np.array([cut.time for cut in cuts]), step)


def _build_table(
    cuts: list[Cut], predictions: pd.DataFrame, speakers: dict[str, str] | None
) -> pd.DataFrame:
    metadata = pd.DataFrame(cuts, columns=Cut._fields)
    times = ["start", "end", "time"] if metadata["window"].any() else ["start", "end"]
    intervals = metadata[times].astype(float).round(DECIMALS)
    table = pd.concat([metadata["file"].astype(str), intervals, predictions], axis=1)
    if speakers is None:
        return table
    table.insert(1, "speaker", metadata["span"].map(speakers).fillna("").astype(str))
    # Channels were processed sequentially, so the rows are sorted by time within each file.
    order = np.lexsort([table["start"], pd.factorize(table["file"])[0]])
    return table.iloc[order].reset_index(drop=True)
