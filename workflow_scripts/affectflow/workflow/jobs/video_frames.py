"""Track the faces in one shard of videos. No segment is involved, so new cuts do not redo this."""

from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import NamedTuple

from affectflow.config.views import FrameView
from affectflow.core.job_metadata import JobMetadata
from affectflow.features.base import Frames
from affectflow.features.face.extractor import select_speaker
from affectflow.features.registry import load_extractor
from affectflow.features.stored_frames import read_frames, write_frames
from affectflow.storage import read_job_metadata
from affectflow.workflow.jobs.extraction import (
    cache_table,
    create_job_metadata,
    get_weights_directory,
    iter_cached_tables,
    iter_recording_frames,
    iter_with_progress,
)
from affectflow.workflow.jobs.video_part import read_part
from affectflow.workflow.listings import check_files_unchanged, read_listing
from affectflow.workflow.tasks import ViewTask


class _PartJoiner(NamedTuple):
    """The `FrameExtractor` of a video whose parts other jobs have measured."""

    paths: list[Path]

    def extract_frames(self, files: Mapping[str, str]) -> Frames:
        return select_speaker(files, [read_part(path) for path in self.paths])


def run(
    task: ViewTask, listing: Path, weights: list[Path], parts: list[Path], frames: Path
) -> None:
    """`parts` has the parts of each long video in the shard, in order."""
    metadata = create_job_metadata(task, weights)
    write_frames(_iter_frames(task, listing, weights, parts, frames, metadata), frames, metadata)
    cache_table(frames)


def _iter_frames(
    task: ViewTask,
    listing: Path,
    weights: list[Path],
    parts: list[Path],
    output: Path,
    metadata: JobMetadata,
) -> Iterator[tuple[str, Frames]]:
    assert isinstance(task.view, FrameView)
    pending = {recording.id: recording for recording in read_listing(listing)}
    for path, cached in iter_cached_tables(output, metadata):
        unchanged = [v.id for v in pending.values() if cached.keys.get(v.id) == v.content]
        for name, frames in read_frames(path, unchanged):
            metadata.keys[name] = pending.pop(name).content
            yield name, frames
    joiners: dict[str, _PartJoiner] = {}
    for path in parts:
        (name,) = read_job_metadata(path).keys
        joiners.setdefault(name, _PartJoiner([])).paths.append(path)
    get_extractor = cache(lambda: load_extractor(task.view, get_weights_directory(weights)))
    for video in iter_with_progress(list(pending.values()), output):
        extractor, note_count = joiners.get(video.id) or get_extractor(), len(metadata.notes)
        yield from iter_recording_frames(extractor, [video], "video", metadata)
        # A video that raised a warning is not cached, so that the next run warns again.
        if len(metadata.notes) == note_count:
            metadata.keys[video.id] = video.content
    check_files_unchanged(listing, "video")
