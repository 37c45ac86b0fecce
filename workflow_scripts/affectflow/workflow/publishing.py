"""Copy finished results from results/work to results/, and preserve the user's edits there.

Snakemake deletes a job's outputs before it runs, so jobs write to a staging directory. A record of
each published file's digest distinguishes our files from edited ones. Each `name` below is a
path relative to both directories.
"""

import hashlib
import os
import shutil
import tempfile
import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

from affectflow.core.files import iter_numbered_paths, replace_atomically, write_text
from affectflow.workflow.paths import FEATURES, FEATURES_CSV, SEGMENTS, get_staging_path

if TYPE_CHECKING:
    from affectflow.workflow.config import Config

RESULTS_DIRECTORY = Path("results")
WORK_DIRECTORY = RESULTS_DIRECTORY / "work"
BACKUP_DIRECTORY = RESULTS_DIRECTORY / "kept"
# It lies outside results/work, so that deleting that loses no record.
DIGEST_DIRECTORY = RESULTS_DIRECTORY / ".published"
TIER_FILE_SUFFIXES = (".TextGrid", ".eaf")
LABEL_FILE_HINT = " Labels typed there count once you copy them into your manifest."


def publish_results(staged_paths: list[Path]) -> None:
    """Publish these files and directories, and delete their unedited, outdated files."""
    staged = {name: _hash(WORK_DIRECTORY / name) for name in _iter_names(staged_paths)}
    origins = {_choose_destination(name, staged): name for name in staged}
    digests = {name: staged[origin] for name, origin in origins.items()}
    published_names = {path.with_suffix("") for path in _iter_names(staged_paths, DIGEST_DIRECTORY)}
    old_digests = {name: _read_digests(name) for name in digests}
    changed = [
        name
        for name, digest in digests.items()
        if old_digests[name] != [digest] or not (RESULTS_DIRECTORY / name).exists()
    ]
    # All copies are made before the first rename, so that a full disk changes nothing.
    with ExitStack() as renames:
        for name in changed:
            temporary_path = renames.enter_context(replace_atomically(RESULTS_DIRECTORY / name))
            shutil.copyfile(WORK_DIRECTORY / origins[name], temporary_path)
        for name in changed:
            # Until all renames are done, a kill may leave either version.
            write_text(_get_digest_path(name), " ".join([*old_digests[name], digests[name]]))
        edited = list(filter(_is_edited, digests))
        _back_up([name for name in edited if name in changed])
    for name in changed:
        write_text(_get_digest_path(name), digests[name])
    for name in published_names - digests.keys():
        if not _is_edited(name):
            (RESULTS_DIRECTORY / name).unlink(missing_ok=True)
        _get_digest_path(name).unlink()
    for name in (name for name in changed if name != origins[name]):
        old_path, new_path = RESULTS_DIRECTORY / origins[name], RESULTS_DIRECTORY / name
        print(f"{old_path} was edited, and stays. The new one is {new_path}.")
    for name in (name for name in edited if name not in changed):
        print(f"{RESULTS_DIRECTORY / name} was edited, and stays as it is.{_get_hint(name)}")


def is_any_result_deleted(staged_paths: Iterable[Path]) -> bool:
    return not all((RESULTS_DIRECTORY / name).exists() for name in _iter_names(staged_paths))


def find_requested_csvs(config: Config, directory: Path = Path()) -> dict[str, list[str]]:
    """Map each feature CSV that was published and still exists to the tables that it joins."""
    tables_by_csv = {}
    for corpus, settings in config.corpora.items():
        for view in settings.views:
            patterns = FEATURES_CSV, FEATURES, SEGMENTS
            csv, *tables = (pattern.format(corpus=corpus, view=view) for pattern in patterns)
            digest_path = _get_digest_path(Path(csv).relative_to(RESULTS_DIRECTORY))
            if (directory / csv).exists() and (directory / digest_path).exists():
                tables_by_csv[csv] = tables
    return tables_by_csv


def find_stale_csvs(config: Config, directory: Path, current_paths: Collection[str]) -> list[str]:
    """Return the feature CSVs outside `current_paths` that are older than their tables."""

    def get_mtime(path: str) -> float:
        return (directory / path).stat().st_mtime if (directory / path).exists() else 0

    # Editing the published file does not change the staged file's mtime.
    return [
        csv
        for csv, tables in find_requested_csvs(config, directory).items()
        if csv not in current_paths
        and get_mtime(get_staging_path(csv)) < max(map(get_mtime, tables))
    ]


def _iter_names(staged_paths: Iterable[Path], root: Path = WORK_DIRECTORY) -> Iterator[Path]:
    """Yield the files that `root` has for `staged_paths`, relative to `root`."""
    for path in (root / path.relative_to(WORK_DIRECTORY) for path in staged_paths):
        for file in filter(Path.is_file, [path, *sorted(path.rglob("[!.]*"))]):
            yield file.relative_to(root)


def _choose_destination(name: Path, digests: dict[Path, str]) -> Path:
    """Number a tier file whose old version was edited, since that may be in use as annotations."""
    if name.suffix not in TIER_FILE_SUFFIXES:
        return name
    candidates = (path for path in iter_numbered_paths(name) if path == name or path not in digests)
    return next(p for p in candidates if not _is_edited(p) or _read_digests(p) == [digests[name]])


def _hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _get_digest_path(name: Path) -> Path:
    return DIGEST_DIRECTORY / f"{name}.sha256"


def _read_digests(name: Path) -> list[str]:
    path = _get_digest_path(name)
    return path.read_text().split() if path.exists() else []


def _is_edited(name: Path) -> bool:
    """Return whether the file differs from its recorded digest, or has none."""
    path = RESULTS_DIRECTORY / name
    return os.path.lexists(path) and not (path.is_file() and _hash(path) in _read_digests(name))


def _back_up(names: list[Path]) -> None:
    if not names:
        return
    BACKUP_DIRECTORY.mkdir(exist_ok=True)
    unique_path = tempfile.mkdtemp(prefix=time.strftime("%F_%H%M_"), dir=BACKUP_DIRECTORY)
    directory = BACKUP_DIRECTORY / Path(unique_path).name
    shutil.copymode(BACKUP_DIRECTORY, directory)
    for name in names:
        path, backup_path = RESULTS_DIRECTORY / name, directory / name
        backup_path.parent.mkdir(parents=True, exist_ok=True)
        # A file is copied, so that it exists until the new one replaces it.
        (shutil.copy2 if path.is_file() else shutil.move)(path, backup_path)
        print(f"{path} may hold your edits, and is kept as {backup_path}.{_get_hint(name)}")


def _get_hint(name: Path) -> str:
    return LABEL_FILE_HINT if name.name in ("label_next.csv", "labels.csv") else ""
