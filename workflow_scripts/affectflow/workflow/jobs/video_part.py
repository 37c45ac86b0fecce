"""Measure the faces in one part of a long video. The job `video_frames` joins the parts."""

from pathlib import Path

import pandas as pd

from affectflow.errors import UnusableError
from affectflow.features.face.extractor import VideoPart
from affectflow.features.registry import load_extractor
from affectflow.storage import read_job_metadata, read_table, write_table
from affectflow.workflow.jobs.extraction import (
    cache_table,
    create_job_metadata,
    get_weights_directory,
    iter_cached_tables,
)
from affectflow.workflow.listings import check_files_unchanged, read_listing
from affectflow.workflow.tasks import ViewTask


def run(task: ViewTask, listing: Path, weights: list[Path], part: Path) -> None:
    """`part` is named as in `VideoJobs`. Its table has one row, of the fields of `VideoPart`."""
    (video,) = read_listing(listing)
    metadata = create_job_metadata(task, weights)
    metadata.keys = {video.id: f"{part.stem} {video.content}"}
    for path, cached in iter_cached_tables(part, metadata):
        if cached.keys == metadata.keys and not cached.unusable:
            table = read_table(path)
            break
    else:
        extractor = load_extractor(task.view, get_weights_directory(weights))
        start, stop = (None if n == "end" else int(n) for n in part.stem.split("-")[1:])
        try:
            table = pd.DataFrame([extractor.measure_part(video.files, start, stop)])
        except UnusableError as error:
            table, metadata.unusable[video.id] = pd.DataFrame(), str(error)
    check_files_unchanged(listing, "video")
    write_table(table, part, metadata.model_dump())
    cache_table(part)


def read_part(path: Path) -> VideoPart:
    """Raise the `UnusableError` of the job that wrote `path`, if it had one."""
    for reason in read_job_metadata(path).unusable.values():
        raise UnusableError(reason)
    return VideoPart(**read_table(path).iloc[0])
