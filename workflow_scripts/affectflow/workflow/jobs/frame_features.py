"""Pool one shard's frames per segment: of video, motion capture or shipped descriptors."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from affectflow.config.views import FrameView
from affectflow.core.job_metadata import JobMetadata
from affectflow.core.types import Cut, Exclusion
from affectflow.features.base import Frames
from affectflow.features.extract import FeatureRows, summarise_frames
from affectflow.features.registry import load_extractor
from affectflow.features.stored_frames import read_frames
from affectflow.storage import read_job_metadata, read_table, write_table
from affectflow.workflow.jobs.extraction import iter_recording_frames
from affectflow.workflow.listings import read_listing
from affectflow.workflow.tasks import ViewTask


def run(task: ViewTask, cuts: Path, sources: list[Path], features: Path) -> None:
    view, rows, metadata = task.view, FeatureRows(), JobMetadata(versions=task.versions)
    assert isinstance(view, FrameView)
    cuts_by_recording = defaultdict(list)
    for cut in map(Cut._make, read_table(cuts).to_numpy()):
        cuts_by_recording[cut.recording].append(cut)

    if view.source == "video":
        metadata.add(map(read_job_metadata, sources))
        recordings = _iter_stored_frames(sources, set(cuts_by_recording), metadata)
    else:
        listed = [r for r in read_listing(sources[0]) if r.id in cuts_by_recording]
        recordings = iter_recording_frames(load_extractor(view), listed, view.source, metadata)
    for recording, frames in recordings:
        summarise_frames(view, frames, cuts_by_recording.pop(recording), rows)
    for cut in (cut for pending_cuts in cuts_by_recording.values() for cut in pending_cuts):
        if cut.recording in metadata.unusable:
            rows.exclude(cut, metadata.unusable[cut.recording])
        else:
            metadata.absent.append(Exclusion(cut.segment, "", f"has no {view.source} file"))
    metadata.excluded = rows.excluded
    write_table(rows.to_table(), features, metadata.model_dump())


def _iter_stored_frames(
    paths: list[Path], recording_ids: set[str], metadata: JobMetadata
) -> Iterator[tuple[str, Frames]]:
    for path in paths:
        for recording, frames in read_frames(path, recording_ids):
            metadata.frames += len(frames.times)
            metadata.faces += int(np.isfinite(frames.values[:, 0]).sum())
            yield recording, frames
