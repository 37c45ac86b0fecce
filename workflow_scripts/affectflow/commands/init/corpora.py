"""Detects a corpus's format and views, and resolves the sources that `--borrow-from` names."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import get_args

import av
import numpy as np

from affectflow.commands.init.config import Entry, UsedNames, find_unused_name, parse_corpus
from affectflow.config.corpora import AnyCorpus
from affectflow.config.views import AnyView, migrate_view_settings
from affectflow.core.types import Recording
from affectflow.corpora.annotations.files import TABLE_SUFFIXES
from affectflow.corpora.annotations.long_tables import RATER_ID_COLUMN
from affectflow.corpora.inventory import Inventory
from affectflow.corpora.manifest import REQUIRED_COLUMNS
from affectflow.corpora.registry import load_reader, scan_corpus
from affectflow.errors import InputError
from affectflow.media.containers import open_container
from affectflow.media.file_types import detect_track_types, sample_paths
from affectflow.model.format import Model, find_model_directory
from affectflow.model.sources import find_sources_file
from affectflow.tables.reading import read_user_table

# Recordings with a longer median duration are taken to contain more than one utterance.
MAX_UTTERANCE_SECONDS = 25
# A view is chosen only if this fraction of recordings has its source, since it excludes the others.
MIN_COVERAGE = 0.9


def detect_format(path: Path) -> Entry | None:
    """Return the corpus's `format` and `path`, or None for a directory without a manifest."""
    if not path.exists():
        raise InputError(f"{path}: no such file or folder (paths are relative to {Path.cwd()}).")
    for settings in get_args(get_args(AnyCorpus)[0]):
        if load_reader(settings(path=path)).recognise_path(path):
            return {"format": str(settings.model_fields["format"].default), "path": str(path)}
    suffixes = {*TABLE_SUFFIXES} - {".txt"}
    tables = [file for file in sorted(path.iterdir()) if file.suffix.lower() in suffixes]
    manifests = list(filter(_is_manifest, tables[:20]))
    if len(manifests) > 1:
        names = ", ".join(file.name for file in manifests)
        raise InputError(f"{path} holds several manifests: {names}. Name one, or give a --pattern.")
    return {"format": "manifest", "path": str(manifests[0])} if manifests else None


def _is_manifest(path: Path) -> bool:
    def is_relevant(name: str) -> bool:
        return name in REQUIRED_COLUMNS or bool(RATER_ID_COLUMN.fullmatch(name))

    with suppress(InputError):
        header = read_user_table(path, REQUIRED_COLUMNS, only=is_relevant).columns
        return set(header) == set(REQUIRED_COLUMNS)
    return False


def are_long_recordings(files: list[str]) -> bool:
    """Return whether a sample of `files` has a median duration over `MAX_UTTERANCE_SECONDS`."""
    seconds = []
    for file in filter(os.path.isfile, sample_paths(files)):
        with suppress(av.FFmpegError, ValueError), open_container(Path(file)) as container:
            seconds.append((container.duration or 0) / 1e6)
    return bool(seconds) and bool(np.median(seconds) > MAX_UTTERANCE_SECONDS)


def scan_entry(corpus: Entry) -> Inventory:
    return scan_corpus(parse_corpus(corpus).drop_views())


def choose_views(recordings: list[Recording]) -> dict[str, Entry]:
    """Return the default views for the media that MIN_COVERAGE of the recordings have."""

    def has_files(source: str) -> bool:
        return sum(source in r.files for r in recordings) > MIN_COVERAGE * len(recordings)

    def has_tracks(track: str) -> bool:
        files = sample_paths([r.files[track] for r in recordings if track in r.files])
        matches = (track in detect_track_types(file) for file in files)
        return has_files(track) and sum(matches) >= MIN_COVERAGE * len(files)

    if not has_files("audio") and has_files("shipped_audio"):
        return {"audio": {"extractor": "shipped", "modality": "audio"}}
    audio = {"audio": {"extractor": "compare"}, "speech": {"extractor": "encoder"}}
    if not has_tracks("video"):
        return audio
    return (audio if has_tracks("audio") else {}) | {"face": {"extractor": "mesh"}}


def adopt_model_views(
    paths: Sequence[Path], views: dict[str, Entry]
) -> tuple[dict[str, Entry], bool]:
    """Return the views of the first stored model in `paths`, and the matching `robust` setting.

    Only views with the media source of one of `views` count. Without a model, return `views`.
    """
    sources = _get_view_sources(views)
    for path in filter(_is_model, paths):
        description = Model.load(find_model_directory(path)).description
        stored = {view.name: migrate_view_settings(view.settings) for view in description.views}
        adopted = {}
        for name, view in _parse_views(stored).items():
            # A run would import the code of a custom view, which only the user may ask for.
            if view.source in sources and view.extractor != "custom":
                settings = view.model_dump(mode="json", exclude_defaults=True)
                adopted[name] = {"extractor": view.extractor} | settings
        if not adopted:
            raise InputError(
                f"--borrow-from: none of the views of {path} ({', '.join(stored)}) can be made "
                "from these recordings."
            )
        return adopted, description.normalises_loudness or "audio" not in _get_view_sources(adopted)
    return views, True


def _parse_views(views: dict[str, Entry]) -> dict[str, AnyView]:
    return parse_corpus({"format": "manifest", "path": "", "views": views}).views


def _get_view_sources(views: dict[str, Entry]) -> set[str]:
    return {view.source for view in _parse_views(views).values()}


def resolve_borrow_from(
    paths: Sequence[Path], views: dict[str, Entry], used_names: UsedNames
) -> tuple[dict[str, Entry], list[str]]:
    """Return the source corpora by name, with the `views` that each allows, and the model paths."""
    corpora: dict[str, Entry] = {}
    models = []
    for path in {p.resolve(): p for p in paths}.values():
        if _is_model(path):
            models.append(str(find_sources_file(path).parent))
            continue
        if not (corpus := detect_format(path)):
            raise InputError(
                f"--borrow-from: {path} is no corpus that affectflow knows, and has no manifest. "
                "Write one with `affectflow init` and a --pattern, and name that table."
            )
        sources = _get_view_sources(choose_views(scan_entry(corpus).recordings))
        view_names = [name for name, view in _parse_views(views).items() if view.source in sources]
        corpus["views"] = {name: dict(views[name]) for name in view_names}
        if not corpus["views"]:
            raise InputError(f"--borrow-from: {path} allows none of the views {', '.join(views)}.")
        used = used_names | {("corpora", name) for name in corpora}
        corpora[find_unused_name("corpora", _derive_corpus_name(corpus), used)] = corpus
    return corpora, models


def _is_model(path: Path) -> bool:
    with suppress(InputError):
        return bool(find_model_directory(path))
    return False


def _derive_corpus_name(corpus: Entry) -> str:
    path = Path(corpus["path"]).resolve()
    stem = path.parent.name if path.stem.lower() in ("manifest", "affectflow") else path.stem
    name = stem if corpus["format"] == "manifest" else corpus["format"]
    return re.sub(r"\W+", "-", name.lower()).strip("-")[:80] or "lender"
