"""Long videos are split by their cost, and the jobs of their parts give the unsplit frames."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from affectflow.config.views import MeshView, PyfeatView
from affectflow.core.types import Recording
from affectflow.demo.face import write_face_video
from affectflow.errors import UnusableError
from affectflow.features.face import extractor as extractor_module
from affectflow.features.face.mesh import Extractor
from affectflow.features.stored_frames import read_frames
from affectflow.media.video_index import VideoSummary
from affectflow.storage import read_job_metadata
from affectflow.workflow import video_jobs
from affectflow.workflow.jobs import video_frames, video_part
from affectflow.workflow.listings import format_listing, get_input_contents
from affectflow.workflow.state import FileContent, write_content_addressed
from affectflow.workflow.tasks import ViewTask

VIEW = MeshView(frame_rate=12.5)
CLIP = VideoSummary(frame_count=120, pixel_count=1280 * 720, frame_interval=1 / 30, max_preroll=60)
HOUR = CLIP._replace(frame_count=108_000)


@pytest.fixture(autouse=True)
def change_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def plan_summaries(monkeypatch):
    """A function that plans stub videos, and also returns how many it opened."""

    def plan(view, summaries):
        videos = {f"{index}.mp4": summary for index, summary in enumerate(summaries)}
        contents = {
            path: FileContent(10_000 * summary.frame_count, path[::-1])
            for path, summary in videos.items()
        }
        opened = {}

        def scan_videos(paths, _):
            opened.update(scanned := {path: videos[path] for path in paths})
            return scanned

        monkeypatch.setattr(video_jobs, "_scan_videos", scan_videos)
        recordings = [Recording(path, {"video": path}) for path in videos]
        return video_jobs.plan_video_jobs({"v": view}, recordings, contents)[1]["v"], len(opened)

    return plan


@pytest.mark.parametrize(("frame_rate", "measured_count"), [(30, 108_000), (4, 13_500)])
def test_an_hour_under_pyfeat_is_split_into_jobs_that_request_enough_time(
    plan_summaries, frame_rate, measured_count
):
    jobs, _ = plan_summaries(PyfeatView(frame_rate=frame_rate), [HOUR])
    minutes = [jobs.minutes[part] for part in jobs.parts["s"]]
    # docs/speed.md: 0.8 frames a second at 720p.
    assert 2 < sum(minutes) / (measured_count / 0.8 / 60) < 6
    assert max(minutes) < 180 and jobs.minutes["s"] < 30
    starts, stops = zip(*(part.split("-")[1:] for part in jobs.parts["s"]), strict=True)
    assert (*starts, "end") == ("0", *stops)
    assert all(int(start) % video_jobs.CHUNK_FRAMES == 0 for start in starts)


def test_a_video_without_key_frames_gets_few_parts_whose_requests_include_the_preroll(
    plan_summaries,
):
    seekable = HOUR._replace(frame_count=1_080_000)
    assert len(plan_summaries(MeshView(frame_rate=30), [seekable])[0].parts["s"]) > 20
    jobs, _ = plan_summaries(MeshView(frame_rate=30), [seekable._replace(max_preroll=1_080_000)])
    first, second, third = (jobs.minutes[part] for part in jobs.parts["s"])
    assert first < second < third


def test_without_split_videos_one_job_requests_the_whole_time(plan_summaries):
    jobs, _ = plan_summaries(PyfeatView(frame_rate=4, split_videos=False), [HOUR])
    assert jobs.parts == {"s": []} and jobs.minutes["s"] > 13_500 / 0.8 / 60


def test_few_of_many_short_clips_are_opened(plan_summaries):
    jobs, opened_count = plan_summaries(PyfeatView(frame_rate=4), [CLIP] * 2000 + [HOUR])
    assert opened_count <= 2 * video_jobs.SAMPLE_SIZE
    assert len(set(jobs.listings.values())) == 1
    minutes = [jobs.minutes[shard] for shard in jobs.parts]
    assert sum(minutes) > 2 * 2000 * 15 / 0.8 / 60 and max(minutes) < 60


def test_a_faster_extractor_gets_fewer_shards(plan_summaries):
    mesh, pyfeat = (plan_summaries(view, [CLIP] * 200)[0] for view in (MeshView(), PyfeatView()))
    assert 1 < len(mesh.parts) < len(pyfeat.parts) / 2


@pytest.fixture
def run_jobs(monkeypatch):
    """A function that runs the parts, then one shard. It returns the part count and its output."""
    extractor, task = Extractor(VIEW), ViewTask(view=VIEW)
    for module in (video_jobs, extractor_module):
        monkeypatch.setattr(module, "CHUNK_FRAMES", 5)
    for module in (video_frames, video_part):
        monkeypatch.setattr(module, "load_extractor", lambda *_: extractor)

    def run(files, part_seconds, output_directory):
        monkeypatch.setattr(video_jobs, "PART_SECONDS", part_seconds)
        recordings = [Recording(name, paths) for name, paths in files.items()]
        contents = get_input_contents("c", recordings, ["video"])
        jobs = video_jobs.plan_video_jobs({"v": VIEW}, recordings, contents)[1]["v"]
        names = [name for shard_parts in jobs.parts.values() for name in shard_parts]
        parts = [Path(output_directory, f"parts/{name}.parquet") for name in names]
        for part in reversed(parts):
            video_part.run(task, Path(jobs.listings[part.stem]), [], part)
        listing = write_content_addressed("video", format_listing(recordings, "video", contents))
        output = Path(output_directory, "s.parquet")
        video_frames.run(task, Path(listing), [], parts, output)
        frames = {name: tuple(rows) for name, rows in read_frames(output, files)}
        return len(parts), frames, read_job_metadata(output)

    return run


def test_split_and_unsplit_videos_give_equal_frames_warnings_and_failures(run_jobs):
    smiles = np.r_[np.linspace(0, 1, 5), [np.nan] * 5, np.linspace(1, 0, 5)]
    write_face_video(Path("face.mp4"), smiles, np.arange(15) / 25, 0)
    write_face_video(Path("empty.mp4"), np.full(10, np.nan), np.arange(10) / 25, 0)
    Path("broken.mp4").write_text("not a video")
    Path("short.csv").write_text("frame;time\n1;0.02\n2;0.06\n")
    Path("invalid.csv").write_text("frame;time\n1;20\n2;60\n")
    files = {
        "face": {"video": "face.mp4", "frame_times": "short.csv"},
        "invalid_times": {"video": "face.mp4", "frame_times": "invalid.csv"},
        "empty": {"video": "empty.mp4"},
        "broken": {"video": "broken.mp4"},
    }
    part_count, expected_frames, expected = run_jobs(files, 600, "unsplit")
    assert (part_count, list(expected_frames), len(expected.notes)) == (0, ["face"], 1)
    assert expected.unusable.keys() == {"invalid_times", "empty", "broken"}
    part_count, frames, metadata = run_jobs(files, 0.001, "split")
    assert (part_count, metadata) == (3 + 3 + 2, expected)
    np.testing.assert_equal(frames, expected_frames)


def test_parts_are_reused_until_the_content_changes(run_jobs, monkeypatch):
    def raise_unusable(*_):
        raise UnusableError("measured again")

    write_face_video(Path("a.mp4"), np.zeros(10), np.arange(10) / 25, 0)
    _, expected, _ = run_jobs({"a": {"video": "a.mp4"}}, 0.001, "results")
    shutil.move("a.mp4", "moved.mp4")
    shutil.rmtree("results/cache")
    files = {"a": {"video": "moved.mp4"}}
    with monkeypatch.context() as patch:
        patch.setattr(Extractor, "measure_part", raise_unusable)
        np.testing.assert_equal(run_jobs(files, 0.001, "results")[1], expected)
        write_face_video(Path("moved.mp4"), np.ones(10), np.arange(10) / 25, 0)
        assert run_jobs(files, 0.001, "results")[2].unusable == {"a": "measured again (moved.mp4)"}
    # A failure may be transient, so it is not reused.
    assert "a" in run_jobs(files, 0.001, "results")[1]
