"""Plan face tracking: shard short videos, split long ones into parts, and estimate job times.

The estimates decide only the jobs and their time requests. No frame's values depend on them.
"""

import json
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from heapq import nlargest, nsmallest
from math import ceil
from pathlib import Path

from pydantic import BaseModel

from affectflow.config.views import FaceView, PyfeatView, ViewSettings
from affectflow.core.files import write_text
from affectflow.core.types import Recording
from affectflow.errors import UnusableError
from affectflow.features.base import CHUNK_FRAMES
from affectflow.media.video_index import VideoSummary, scan_packets
from affectflow.workflow.listings import format_listing
from affectflow.workflow.shards import get_leaf_shard, make_shards
from affectflow.workflow.state import STATE_DIRECTORY, FileContent, write_content_addressed

# CPU seconds, from benchmarks/faces.py on one core of an AMD EPYC. A GPU is assumed to be as slow.
DECODING_SECONDS_PER_PIXEL = 6e-9
MESH_SECONDS_PER_FRAME = 0.012
PYFEAT_SECONDS_PER_FRAME, PYFEAT_SECONDS_PER_PIXEL = 0.2, 1.15e-6
# The work of a part, and the most of a shard. Starting a job takes a few per cent of this at most.
PART_SECONDS, JOB_OVERHEAD_SECONDS = 600, 10
# A request allows for start-up, and for a slower processor or several faces in a frame.
STARTUP_MINUTES, SAFETY_FACTOR = 10, 4
# Opening a video takes up to 20 ms. So only this many random videos, as many of the largest, and
# those whose size suggests at least `MIN_SCAN_SECONDS` of work are opened.
SAMPLE_SIZE, MIN_SCAN_SECONDS = 100, PART_SECONDS / 4


class VideoJobs(BaseModel):
    """The jobs of one face view. A part is named `<leaf shard>-<start frame>-<stop frame>`."""

    minutes: dict[str, int] = {}
    """The time request of each shard and each part."""
    parts: dict[str, list[str]] = {}
    """The parts that each shard joins, in order."""
    listings: dict[str, str] = {}
    """The listing of each part."""


def plan_video_jobs(
    views: Mapping[str, ViewSettings],
    videos: Sequence[Recording],
    contents: Mapping[str, FileContent],
) -> tuple[dict[str, list[Recording]], dict[str, VideoJobs]]:
    """Return the shards of `videos` and each face view's jobs. Write the listings of the parts."""
    files = {video.files["video"]: contents[video.files["video"]] for video in videos}
    estimates = {
        name: _estimate_parts(view, files)
        for name, view in views.items()
        if isinstance(view, FaceView)
    }
    # The views share their listings, so the slowest one decides the shards.
    costs = [
        max(sum(parts[video.files["video"]].values()) for parts in estimates.values())
        for video in videos
    ]
    shards = make_shards(videos, costs, JOB_OVERHEAD_SECONDS, PART_SECONDS)
    return shards, {name: _plan_view(shards, parts, contents) for name, parts in estimates.items()}


def _plan_view(
    shards: Mapping[str, Sequence[Recording]],
    parts_by_path: Mapping[str, Mapping[str, float]],
    contents: Mapping[str, FileContent],
) -> VideoJobs:
    jobs = VideoJobs()
    for shard, recordings in shards.items():
        shard_seconds, jobs.parts[shard] = 0.0, []
        for recording in recordings:
            if len(parts := parts_by_path[recording.files["video"]]) == 1:
                shard_seconds += sum(parts.values())
                continue
            text = format_listing([recording], "video", contents)
            listing = write_content_addressed("video_part", text)
            for frame_range, seconds in parts.items():
                part = f"{get_leaf_shard(recording.id)}-{frame_range}"
                jobs.parts[shard].append(part)
                jobs.minutes[part], jobs.listings[part] = _request_minutes(seconds), listing
        jobs.minutes[shard] = _request_minutes(shard_seconds)
    return jobs


def _estimate_parts(
    view: FaceView, files: Mapping[str, FileContent]
) -> dict[str, dict[str, float]]:
    """Return `_split_video` for each path. One that is not opened is a part, costed by its size."""
    sample = nsmallest(SAMPLE_SIZE, files, key=lambda path: files[path].digest)
    summaries = _scan_videos(sample, files)
    sample_seconds = sum(v.frame_count * _estimate_frame_cost(view, v) for v in summaries.values())
    seconds_per_byte = sample_seconds / max(sum(files[path].size for path in summaries), 1)
    large = [path for path in files if files[path].size * seconds_per_byte > MIN_SCAN_SECONDS]
    largest = nlargest(SAMPLE_SIZE, files, key=lambda path: files[path].size)
    summaries |= _scan_videos([*large, *largest], files)
    parts = {path: {"0-end": file.size * seconds_per_byte} for path, file in files.items()}
    return parts | {path: _split_video(view, summary) for path, summary in summaries.items()}


def _split_video(view: FaceView, video: VideoSummary) -> dict[str, float]:
    """Return each part's estimated CPU seconds, by `<start>-<stop>`. The last stop is `end`."""
    frame_cost = _estimate_frame_cost(view, video)
    decoding_cost = DECODING_SECONDS_PER_PIXEL * video.pixel_count
    # Without key frames to start from, short parts would spend most of their time on the preroll.
    part_seconds = max(PART_SECONDS, video.max_preroll * decoding_cost)
    part_count = round(video.frame_count * frame_cost / part_seconds) if view.split_videos else 1
    length = CHUNK_FRAMES * max(ceil(video.frame_count / max(part_count, 1) / CHUNK_FRAMES), 1)
    return {
        f"{start}-{start + length if start + length < video.frame_count else 'end'}": (
            min(length, video.frame_count - start) * frame_cost
            + min(start, video.max_preroll) * decoding_cost
        )
        for start in range(0, max(video.frame_count, 1), length)
    }


def _estimate_frame_cost(view: FaceView, video: VideoSummary) -> float:
    """Return the mean CPU seconds for a frame of `video`, measured or not."""
    seconds = MESH_SECONDS_PER_FRAME
    if isinstance(view, PyfeatView):
        pixel_count = min(video.pixel_count, (view.detection_size or video.pixel_count) ** 2)
        seconds = PYFEAT_SECONDS_PER_FRAME + PYFEAT_SECONDS_PER_PIXEL * pixel_count
    stride = video.compute_stride(view.frame_rate)
    return DECODING_SECONDS_PER_PIXEL * video.pixel_count + seconds / stride


def _request_minutes(seconds: float) -> int:
    return STARTUP_MINUTES + ceil(SAFETY_FACTOR * seconds / 60)


def _scan_videos(paths: Iterable[str], files: Mapping[str, FileContent]) -> dict[str, VideoSummary]:
    """Return the summaries of the readable `paths`, which are cached by content."""
    cache_path = STATE_DIRECTORY / "video_summaries.json"
    cache = json.loads(cache_path.read_bytes()) if cache_path.exists() else {}
    cached_count, summaries = len(cache), {}
    for path in paths:
        # The digest is empty for what is not a readable regular file. Its job reports the cause.
        if (digest := files[path].digest) and digest not in cache:
            from affectflow.media.video import open_video

            with suppress(UnusableError), open_video(Path(path)) as (container, stream):
                cache[digest] = scan_packets(container, stream).summary
        if digest in cache:
            summaries[path] = VideoSummary(*cache[digest])
    if len(cache) > cached_count:
        write_text(cache_path, json.dumps(cache))
    return summaries
