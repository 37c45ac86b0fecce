"""The output directory of `predict`, which overwrites only its own unmodified files."""

import hashlib
import json
import os
import shutil
import tempfile
import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import pandas as pd

from affectflow.core.files import iter_numbered_paths, replace_atomically, write_text
from affectflow.core.types import Recording
from affectflow.errors import InputError
from affectflow.model.format import ModelDescription
from affectflow.model.timelines.intervals import LabelledSegments
from affectflow.model.timelines.writer import (
    TIER_FILE_SUFFIXES,
    TimelineWriter,
    make_unique_names,
    select_timeline_files,
)
from affectflow.tables.writing import write_csv

FORMATS = ("csv", *TIER_FILE_SUFFIXES)
DEFAULT_DIRECTORY = Path("timelines")
# Holds a digest of each written file's content, target, classes and input files.
DIGEST_DIRECTORY = ".written"


def resolve_output_directory(format: str, output: Path | str | None) -> Path | None:
    if format not in FORMATS:
        raise InputError(f"the format '{format}' is none of {', '.join(FORMATS)}.")
    if output is not None:
        return Path(output)
    return None if format == "csv" else DEFAULT_DIRECTORY


def check_output_directory(
    directory: Path, input_paths: Iterable[Path], recordings: Sequence[Recording]
) -> None:
    """Raise `InputError` if `directory` is among the inputs or is not writable."""
    resolved = directory.resolve()
    files = (Path(file) for recording in recordings for file in recording.files.values())
    is_beside_input = resolved in map(Path.resolve, {file.parent for file in files})
    if is_beside_input or any(resolved.is_relative_to(path.resolve()) for path in input_paths):
        raise InputError(
            f"{directory} lies among your recordings or annotations, which are never written to. "
            "Give --output a folder outside them."
        )
    nearest = next(path for path in (resolved, *resolved.parents) if path.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise InputError(f"{nearest} is no folder that can be written to. Give --output another.")


def write_output_directory(
    table: pd.DataFrame,
    recordings: Sequence[Recording],
    model: ModelDescription,
    format: str,
    directory: Path,
) -> None:
    files = list(table["file"].unique())
    rows = table.assign(recording=table["file"].map(make_unique_names(files)), annotation=None)
    rows["speaker"] = table.get("speaker", "")
    rows["step"] = model.windows.step if "time" in table else None
    segments = LabelledSegments(rows, model.target, model.classes)
    timelines = TimelineWriter(segments, files, recordings)

    with tempfile.TemporaryDirectory() as scratch:
        staging = Path(scratch)
        write_csv(table, staging / "labels.csv")
        timelines.write_totals(staging)
        if plotted_files := select_timeline_files(rows):
            timelines.write_figure(plotted_files, staging, model.synthetic)
        input_files = {Path(path.name): files for path in staging.iterdir()}
        if format in TIER_FILE_SUFFIXES:
            written = timelines.write_tiers(format, staging, directory)
            input_files |= {name: [file] for name, file in written.items()}
        _copy_outputs(staging, input_files, model, directory)


def _copy_outputs(
    staging: Path, input_files: Mapping[Path, list[str]], model: ModelDescription, directory: Path
) -> None:
    """Copy each output to its name, or to the next numbered one. `input_files` has its sources."""
    for name, files in input_files.items():
        # Output for another recording of the same name, or another target, must not replace it.
        identity = json.dumps([model.target, model.classes, sorted(map(os.path.abspath, files))])
        candidates = iter_numbered_paths(name)
        destination = next(path for path in candidates if _can_overwrite(directory, path, identity))
        with replace_atomically(directory / destination) as partial:
            shutil.copyfile(staging / name, partial)
        digest = _compute_digest(directory / destination, identity)
        write_text(_get_digest_path(directory, destination), digest)
        if destination != name:
            warnings.warn(
                f"{directory / name} is yours, was edited, or holds other results. It stays as it "
                f"is, and the new one is {directory / destination}.",
                stacklevel=4,
            )


def _can_overwrite(directory: Path, name: Path, identity: str) -> bool:
    path, digest_path = directory / name, _get_digest_path(directory, name)
    if not os.path.lexists(path):
        return True
    has_digest = path.is_file() and digest_path.is_file()
    return has_digest and digest_path.read_text() == _compute_digest(path, identity)


def _get_digest_path(directory: Path, name: Path) -> Path:
    return directory / DIGEST_DIRECTORY / f"{name}.sha256"


def _compute_digest(path: Path, identity: str) -> str:
    return hashlib.sha256(identity.encode() + path.read_bytes()).hexdigest()
