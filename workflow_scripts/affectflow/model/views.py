"""Extraction of a model's views from new files, with checks that they match training."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from importlib import metadata
from itertools import groupby
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic import TypeAdapter, ValidationError

from affectflow.config.views import (
    AnyView,
    AudioView,
    FrameView,
    TableView,
    ViewSettings,
    migrate_view_settings,
)
from affectflow.core.types import Cut, Exclusion, Recording, Span
from affectflow.errors import InputError, UnusableError
from affectflow.features.base import Condition
from affectflow.features.extract import FeatureRows, extract_audio_features, summarise_frames
from affectflow.features.registry import check_extra_installed, load_extractor, load_fetcher
from affectflow.features.weights_digest import has_weights_digest
from affectflow.model.format import ViewDescription

MEDIA_SOURCES = ("audio", "video")
# Libraries that define their features, so that another version may change them.
DEFINING_LIBRARIES = {"opensmile", "py-feat"}


class MediaView:
    """A view that is extracted from audio or video."""

    def __init__(
        self, stored: ViewDescription, settings: AudioView | FrameView, normalises_loudness: bool
    ) -> None:
        check_extra_installed(settings, f"the model's view '{stored.name}'")
        for library in sorted(DEFINING_LIBRARIES & set(stored.versions)):
            if (installed := metadata.version(library)) != stored.versions[library]:
                warnings.warn(
                    f"the view '{stored.name}' was trained with {library} "
                    f"{stored.versions[library]}; with {installed}, its features may differ.",
                    stacklevel=3,
                )
        if settings.uses_gpu:
            import torch

            if not torch.cuda.is_available():
                settings = settings.model_copy(update={"device": "cpu"})
        weights = load_fetcher(settings).fetch_weights(settings) if settings.checkpoint else None
        files = load_fetcher(settings).list_weight_files(weights) if weights else []
        if weights and stored.weights and not has_weights_digest(weights, files, stored.weights):
            raise InputError(
                f"{settings.checkpoint}: these are not the weights that the model's view "
                f"'{stored.name}' was trained with. Restore those, or train again."
            )
        self.description, self._settings = stored, settings
        self._condition: Condition = "levelled" if normalises_loudness else "recorded"
        self._extractor: Any = load_extractor(settings, weights)

    def extract_features(
        self, cuts: Sequence[Cut], recordings: Mapping[str, Recording]
    ) -> tuple[pd.DataFrame, list[Exclusion]]:
        """Return the model's columns, indexed by segment, and the cuts that were excluded."""
        rows = FeatureRows()
        if isinstance(self._settings, AudioView):
            extract_audio_features(self._extractor, cuts, rows, self._condition)
        else:
            for name, recording_cuts in groupby(cuts, key=lambda cut: cut.recording):
                self._extract_video(self._settings, recordings[name], list(recording_cuts), rows)
        table = rows.to_table().set_index("segment")
        if len(table) and list(table.columns) != self.description.columns:
            raise InputError(
                f"the extractor '{self._settings.extractor}' no longer gives the features that "
                f"the model's view '{self.description.name}' was trained on. Train it again."
            )
        return table, rows.excluded

    def _extract_video(
        self, view: FrameView, recording: Recording, cuts: list[Cut], rows: FeatureRows
    ) -> None:
        try:
            if "video" not in recording.files:
                raise UnusableError("the model needs video, and this file is audio")
            frames = self._extractor.extract_frames(recording.get_source_files("video"))
            summarise_frames(view, frames, cuts, rows)
        except UnusableError as error:
            for cut in cuts:
                rows.exclude(cut, str(error))


def parse_view_settings(stored: ViewDescription, trust_custom_code: bool = False) -> Any:
    """Return the view's settings. A custom extractor requires `trust_custom_code`."""
    if stored.settings.get("extractor") == "custom" and not trust_custom_code:
        raise InputError(
            f"the model's view '{stored.name}' would import and run the Python class "
            f"{stored.settings.get('class')!r}. If you trust that code, add --trust-custom-code, "
            "or trust_custom_code=True in Python."
        )
    # A model without the key was trained before videos were split.
    defaults = {"split_videos": False} if stored.settings.get("extractor") == "mesh" else {}
    settings = defaults | migrate_view_settings(stored.settings)
    try:
        return TypeAdapter(AnyView).validate_python(settings)
    except ValidationError as error:
        raise InputError(
            f"the settings of the model's view '{stored.name}' are not understood: "
            f"{error.errors()[0]['msg']}. A newer affectflow may have written them."
        ) from error


def check_tables(settings: Mapping[str, ViewSettings], tables: Mapping[str, Path]) -> None:
    """Check that `tables` has exactly the views that cannot be extracted from media."""
    needed = [name for name, view in settings.items() if view.source not in MEDIA_SOURCES]
    for name, path in tables.items():
        if name not in settings:
            raise InputError(f"the model has no view '{name}'. It has: {', '.join(settings)}.")
        if name not in needed:
            raise InputError(f"the view '{name}' is extracted from the files, and takes no table.")
        if not path.exists():
            raise InputError(f"{path}: no such table (paths are relative to {Path.cwd()}).")
    for name in needed:
        if name not in tables:
            raise InputError(
                f"the model's view '{name}' ({settings[name].extractor}) cannot be extracted "
                f"from audio or video. Give its features with --table {name}=FILE."
            )


def read_row_tables(paths: Iterable[Path]) -> dict[Path, pd.DataFrame]:
    """Read the tables with a row per segment. Directories of frame tables are read later."""
    if not (files := dict.fromkeys(path for path in paths if not path.is_dir())):
        return {}
    from affectflow.features.table import read_feature_table

    return {path: read_feature_table(path) for path in files}


def add_table_spans(recordings: list[Recording], path: Path, rows: pd.DataFrame) -> list[Recording]:
    """Return `recordings` with a span for each of `rows` that has a start and an end."""
    from affectflow.features.table.keys import get_spans_by_file

    times = get_spans_by_file(rows, [r.files["audio"] for r in recordings], path)

    def build_spans(recording: Recording) -> tuple[Span, ...]:
        intervals = enumerate(times.get(recording.files["audio"], []))
        return tuple(Span(f"{recording.id}_{number}", *span) for number, span in intervals)

    return [recording._replace(spans=build_spans(recording)) for recording in recordings]


def read_table_features(
    stored: ViewDescription,
    path: Path,
    cuts: Sequence[Cut],
    recordings: Mapping[str, Recording],
    row_tables: Mapping[Path, pd.DataFrame],
) -> pd.DataFrame:
    """Return the model's columns, indexed by segment. Other columns and rows are dropped."""
    from affectflow.features.table import read_table_view

    segments = pd.DataFrame(cuts).assign(frame_times="")
    segments["video"] = [recordings[cut.recording].files.get("video", "") for cut in cuts]
    settings = TableView(path=path, frame_rate=stored.settings.get("frame_rate"))
    table, _ = read_table_view(settings, segments, stored.columns, row_tables.get(path))
    if missing := [name for name in stored.columns if name not in table]:
        raise InputError(
            f"{path} lacks {len(missing)} of the {len(stored.columns)} features that the model's "
            f"view '{stored.name}' was trained on, such as '{missing[0]}'."
        )
    return table.set_index("segment")[stored.columns]
