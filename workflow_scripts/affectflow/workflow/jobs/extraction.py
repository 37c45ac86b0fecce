"""The row cache, and other code that the extraction jobs share."""

import json
import shutil
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from affectflow.core.files import replace_atomically
from affectflow.core.job_metadata import JobMetadata
from affectflow.core.types import Cut, Recording
from affectflow.errors import InputError, UnusableError
from affectflow.features.base import Features, FrameExtractor, Frames
from affectflow.storage import read_job_metadata, read_table
from affectflow.workflow.state import hash_text
from affectflow.workflow.tasks import Task

PROGRESS_INTERVAL_SECONDS = 60
CACHE_DIRECTORY_NAME = "cache"


def create_job_metadata(task: Task, weights: Sequence[Path] = ()) -> JobMetadata:
    """Return metadata whose task digest identifies the rows that `task` may reuse."""
    metadata = JobMetadata(versions=task.versions).add(map(read_job_metadata, weights))
    metadata.task_digest = hash_text(f"{task.model_dump_json()} {metadata.weights}")
    return metadata


def cache_table(output: Path) -> None:
    """Hard-link `output` into the cache, since Snakemake deletes it before its job runs again.

    Its `update()` would copy each table first, and restore the old one after a failure.
    """
    with replace_atomically(output.parent / CACHE_DIRECTORY_NAME / output.name) as temporary_path:
        try:
            temporary_path.hardlink_to(output)
        except OSError:  # Some file systems have no links.
            shutil.copyfile(output, temporary_path)


def iter_cached_tables(output: Path, metadata: JobMetadata) -> Iterator[tuple[Path, JobMetadata]]:
    """Yield the cached tables of overlapping shards that have the same task digest."""
    for path in sorted((output.parent / CACHE_DIRECTORY_NAME).glob(f"s*{output.suffix}")):
        if output.stem.startswith(path.stem) or path.stem.startswith(output.stem):
            with suppress(OSError, ValueError, InputError):  # A corrupt table is recomputed.
                if (cached_metadata := read_job_metadata(path)).task_digest == metadata.task_digest:
                    yield path, cached_metadata


def read_cached_rows(output: Path, metadata: JobMetadata) -> dict[str, Features]:
    """Return the cached feature rows for the shard of `output`, by cache key."""
    return {
        cached_metadata.keys[segment]: features
        for path, cached_metadata in iter_cached_tables(output, metadata)
        for segment, features in read_rows(path).items()
    }


def read_rows(path: Path) -> dict[str, Features]:
    table = read_table(path).set_index("segment")
    names, rows = tuple(table.columns), zip(table.index, table.to_numpy(), strict=True)
    return {segment: Features(names, values) for segment, values in rows}


def get_cache_key(cut: Cut) -> str:
    # The digest covers 16 bits per sample. The level distinguishes files that differ below that.
    return f"{cut.sample_digest} at {cut.level!r}"


def get_weights_directory(weights: list[Path]) -> Path | None:
    """Return the directory that the `weights` job fetched, or None for a view without weights."""
    for path in weights:
        if not (directory := Path(json.loads(path.read_bytes())["directory"])).is_dir():
            raise InputError(
                f"the weights are no longer in {directory}. Delete {path} to fetch them."
            )
        return directory
    return None


def iter_recording_frames(
    extractor: FrameExtractor, recordings: Iterable[Recording], source: str, metadata: JobMetadata
) -> Iterator[tuple[str, Frames]]:
    """Yield each recording's frames, and record failures and warnings in `metadata`."""
    for recording in (recording for recording in recordings if source in recording.files):
        try:
            with metadata.record_warnings():
                frames = extractor.extract_frames(recording.files)
            if not len(frames.times):
                raise UnusableError("the file holds no frames")
        except UnusableError as error:
            metadata.unusable[recording.id] = f"{error} ({recording.files[source]})"
        else:
            yield recording.id, frames


def iter_with_progress[Item](items: Sequence[Item], label: object) -> Iterator[Item]:
    """Yield `items`, and print the progress under `label` every `PROGRESS_INTERVAL_SECONDS`."""
    last_report_time = time.monotonic()
    for index, item in enumerate(items):
        if time.monotonic() - last_report_time > PROGRESS_INTERVAL_SECONDS:
            print(f"{label}: {index} of {len(items)} done", flush=True)
            last_report_time = time.monotonic()
        yield item
