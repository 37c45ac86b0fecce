"""In-process jobs extract only uncached rows, and their tables equal those of a clean run."""

import json
import os
import shutil
import warnings
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import soundfile

from affectflow.config.corpora import WindowSettings
from affectflow.config.views import EncoderView, MeshView
from affectflow.core.types import Recording, Span
from affectflow.errors import InputError
from affectflow.features.base import Features, Frames
from affectflow.features.stored_frames import read_frames
from affectflow.storage import read_job_metadata, read_table
from affectflow.workflow import state
from affectflow.workflow.config import load_config
from affectflow.workflow.jobs import audio_features, cuts, features, probe_features, video_frames
from affectflow.workflow.listings import format_listing, get_input_contents
from affectflow.workflow.planning import make_plan
from affectflow.workflow.shards import get_leaf_shard
from affectflow.workflow.tasks import CutsTask, ViewTask
from workflow_helpers import write_clips

NAMES = list("abcdef")
NO_WORK = {"cut": 0, "extracted": 0}
ALL_WORK = {"cut": len(NAMES), "extracted": len(NAMES)}


def write_noise(name, seed, gain=0.1, subtype="PCM_16"):
    noise = np.random.default_rng(seed).uniform(-gain, gain, 8000)
    soundfile.write(f"clips/{name}.wav", noise, 16000, subtype)


def write_listing(recordings, source):
    text = format_listing(recordings, source, get_input_contents("c", recordings, [source]))
    return Path(state.write_content_addressed(source, text))


def remove_output(path):
    """Delete an output, as Snakemake does before it starts the job."""
    Path(path).unlink(missing_ok=True)
    return Path(path)


class Jobs:
    """Runs the jobs on a directory of wavs, with a stub extractor that counts its clips."""

    def __init__(self):
        self.directory, self.spans, self.counts = "clips", {}, dict(NO_WORK)
        self.channel, self.cuts_task, self.recorded = 0, CutsTask(vad=None), []
        self.task, self.weights = ViewTask(view=EncoderView()), "first"

    def describe(self, clips):
        self.counts["extracted"] += len(clips)
        return [Features(("mean", "spread"), np.array([c.mean(), c.std()])) for c in clips]

    def run(self, shards=("s",), output_directory="results"):
        """Return how many recordings were cut and extracted. The tables are in `outputs`."""
        self.counts, self.outputs = dict(NO_WORK), {"cuts": [], "features": [], "excluded": []}
        weights = Path("weights.json")
        weights.write_text(json.dumps({"directory": ".", "weights": self.weights}))
        files = sorted(Path(self.directory).iterdir())
        recordings = [
            Recording(f.stem, {"audio": str(f)}, self.spans.get(f.stem, ()), channel=self.channel)
            for f in files
        ]
        for shard in shards:
            listing = write_listing(
                [r for r in recordings if get_leaf_shard(r.id).startswith(shard)], "audio"
            )
            cut, rows = (
                remove_output(f"{output_directory}/{job}/{shard}.parquet")
                for job in ("cuts", "features")
            )
            cuts.run(self.cuts_task, listing, cut)
            audio_features.run(self.task, listing, cut, [weights], self.recorded, rows)
            self.outputs["cuts"].append(read_table(cut))
            self.outputs["features"].append(read_table(rows))
            self.outputs["excluded"] += (
                read_job_metadata(cut).excluded + read_job_metadata(rows).excluded
            )
        return self.counts

    def rerun(self, shards=("s",)):
        """Like `run`, and assert that the tables equal those of a run without a cache."""
        counts, outputs = self.run(shards), self.outputs
        shutil.rmtree("clean", ignore_errors=True)
        self.run(output_directory="clean")
        for name in ("cuts", "features"):
            actual, clean = (
                pd.concat(tables[name]).sort_values("segment", ignore_index=True)
                for tables in (outputs, self.outputs)
            )
            pd.testing.assert_frame_equal(actual, clean, check_exact=True)
        assert sorted(outputs["excluded"]) == sorted(self.outputs["excluded"])
        return counts


@pytest.fixture(autouse=True)
def directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("clips").mkdir()


@pytest.fixture
def jobs(monkeypatch):
    jobs, cut_recording = Jobs(), cuts.cut_recording

    def cut_and_count(*arguments):
        jobs.counts["cut"] += 1
        return cut_recording(*arguments)

    monkeypatch.setattr(cuts, "cut_recording", cut_and_count)
    for job in (audio_features, probe_features):
        monkeypatch.setattr(job, "load_extractor", lambda view, weights: jobs)
    for seed, name in enumerate(NAMES):
        write_noise(name, seed)
    assert jobs.run() == ALL_WORK
    return jobs


@pytest.mark.parametrize("sampled", [["b", "e"], []])
def test_only_sampled_segments_get_an_augmented_copy(jobs, monkeypatch, sampled):
    monkeypatch.setattr(audio_features, "is_augmented", lambda cut: cut.recording in sampled)
    jobs.task = jobs.task.model_copy(update={"condition": "degraded"})
    assert jobs.rerun()["extracted"] == len(sampled) and not jobs.outputs["excluded"]
    features.run(jobs.task, [Path("results/features/s.parquet")], Path("joined"), Path("facts"))
    assert read_table(Path("joined"))["segment"].tolist() == sampled


def test_levelled_rows_need_no_second_pass_if_the_features_are_linear_in_the_gain(jobs):
    def describe_in_decibels(clips):
        jobs.counts["extracted"] += len(clips)
        return [Features(("level",), 20 * np.log10([clip.std()])) for clip in clips]

    jobs.describe, jobs.gain_response, jobs.weights = describe_in_decibels, np.ones(1), "second"
    write_noise("a", 0, gain=0.003)
    jobs.run(output_directory="recorded")
    jobs.task = jobs.task.model_copy(update={"condition": "levelled"})
    assert jobs.run(output_directory="alone")["extracted"] == len(NAMES)
    alone, jobs.recorded = jobs.outputs["features"][0], [Path("recorded/features/s.parquet")]
    assert jobs.run(output_directory="shared")["extracted"] == 0
    pd.testing.assert_frame_equal(jobs.outputs["features"][0], alone, check_exact=True)
    np.testing.assert_allclose(alone["level"], -30, atol=0.1)


def test_a_copied_corpus_reuses_all_rows_under_its_new_paths(jobs):
    jobs.spans["a"] = (Span("good", 0, 0.3), Span("late", 0.3, 9))
    jobs.run()
    jobs.directory = shutil.copytree("clips", "elsewhere")
    shutil.rmtree("clips")
    assert jobs.rerun() == NO_WORK
    assert "elsewhere/a.wav" in jobs.outputs["excluded"][0].reason


def test_only_a_new_recording_is_extracted_and_a_removed_one_is_dropped(jobs):
    write_noise("new", 10)
    Path("clips/a.wav").unlink()
    assert jobs.rerun() == {"cut": 1, "extracted": 1}


def test_other_audio_of_the_same_size_and_date_is_extracted_again(jobs):
    before = Path("clips/a.wav").stat()
    write_noise("a", 10)
    os.utime("clips/a.wav", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert Path("clips/a.wav").stat().st_size == before.st_size
    assert jobs.rerun() == {"cut": 1, "extracted": 1}


def test_audio_that_differs_only_below_16_bits_is_extracted_again(jobs):
    write_noise("a", 0, gain=0.002, subtype="FLOAT")
    jobs.run()
    samples, rate = soundfile.read("clips/a.wav", dtype="float32")
    soundfile.write("clips/a.wav", np.rint(samples * 32768).astype(np.int16), rate)
    assert jobs.rerun() == {"cut": 1, "extracted": 1}


def test_rows_follow_the_audio_when_names_are_swapped(jobs):
    for old, new in [("a", "spare"), ("b", "a"), ("spare", "b")]:
        Path(f"clips/{old}.wav").rename(f"clips/{new}.wav")
    assert jobs.rerun() == {"cut": 2, "extracted": 0}


def test_a_moved_boundary_recomputes_its_segment(jobs):
    jobs.spans["a"] = (Span("one", 0, 0.2), Span("two", 0.2, 0.5))
    jobs.run()
    jobs.spans["a"] = (Span("one", 0, 0.2), Span("two", 0.3, 0.5))
    assert jobs.rerun() == {"cut": 1, "extracted": 1}


def test_resharding_reuses_rows_and_old_shards_restore_no_stale_rows(jobs):
    assert jobs.rerun(["s0", "s1"]) == NO_WORK
    write_noise("a", 10)
    write_noise("new", 11)
    Path("clips/b.wav").unlink()
    assert jobs.rerun(["s0", "s1"]) == {"cut": 2, "extracted": 2}
    assert jobs.rerun(["s"]) == NO_WORK


@pytest.mark.parametrize(
    "change",
    [
        {"view": EncoderView(layers=[1])},
        {"condition": "levelled"},
        {"code": "edited"},
        {"versions": {"torch": "newer"}},
        {"state": "another config.json"},
    ],
)
def test_nothing_is_reused_from_another_task(jobs, change):
    jobs.task = jobs.task.model_copy(update=change)
    assert jobs.rerun()["extracted"] == len(NAMES)
    assert jobs.rerun(["s0", "s1"]) == NO_WORK


def test_nothing_is_reused_from_other_weights(jobs):
    jobs.weights = "second"
    assert jobs.rerun()["extracted"] == len(NAMES)


def test_every_table_of_a_view_depends_on_its_checkpoints_config():
    write_clips(Path("clips")).to_csv("clips/list.csv", index=False)
    Path("mine").mkdir()
    views = {"v": {"extractor": "encoder", "model": "mine"}}
    corpora = {"c": {"format": "manifest", "path": "clips/list.csv", "views": views}}
    config = load_config(
        {"corpora": corpora, "experiments": {"e": {"corpus": "c", "protocol": "train"}}}
    )
    planned = []
    for text in ("true", "false"):
        Path("mine/preprocessor_config.json").write_text(f'{{"do_normalize": {text}}}')
        planned.append(make_plan(config, check_extras=False).task_files)
    changed = {name for name in planned[0] if planned[0][name] != planned[1][name]}
    assert {name for name in changed if name.startswith("audio_features")} == {
        f"audio_features c/v{condition}" for condition in ("", "~levelled", "~degraded")
    }
    assert "probe_features c/v" in changed


def test_corrupt_tables_are_recomputed(jobs):
    for path in Path("results").rglob("*.parquet"):
        path.write_text("PAR1")
    assert jobs.rerun() == ALL_WORK


def test_a_file_system_without_links_reuses_rows_too(jobs, monkeypatch):
    def raise_permission_error(*_):
        raise PermissionError

    monkeypatch.setattr(Path, "hardlink_to", raise_permission_error)
    write_noise("new", 10)
    jobs.run()
    assert jobs.rerun() == NO_WORK


def test_a_file_that_changes_during_a_run_leaves_no_reusable_rows(jobs, monkeypatch):
    def load_and_modify_file(view, weights):
        write_noise("new", 11)
        # File timestamps have a coarse resolution.
        for path in state.STATE_DIRECTORY.glob("audio.*"):
            os.utime(path, (0, 0))
        return jobs

    write_noise("new", 10)
    with monkeypatch.context() as patch, pytest.raises(InputError, match=r"new\.wav: changed"):
        patch.setattr(audio_features, "load_extractor", load_and_modify_file)
        jobs.run()
    write_noise("new", 10)
    assert jobs.rerun() == {"cut": 0, "extracted": 1}


def test_a_file_is_read_once_unless_the_read_failed(monkeypatch):
    Path("a").write_text("abc")
    with monkeypatch.context() as patch:
        patch.setattr(state, "hash_file", lambda path: "")
        assert state.get_file_contents("c", ["a"])["a"].digest == ""
    # The start of SHA-256's published digest of "abc".
    expected = {"a": (3, "ba7816bf8f01cfea414140de")}
    assert state.get_file_contents("c", ["a"]) == expected
    monkeypatch.setattr(state, "hash_file", None)
    assert state.get_file_contents("c", ["a"]) == expected


def test_a_link_to_another_file_of_the_same_size_and_dates_is_read_again(monkeypatch):
    for name in ("one", "two"):
        Path(name).write_text(name)
    real_stat, contents = os.stat, []

    def stat_with_equal_times(path):
        status = real_stat(path)
        return SimpleNamespace(
            st_size=3, st_mtime_ns=1, st_ctime_ns=1, st_ino=status.st_ino, st_mode=status.st_mode
        )

    monkeypatch.setattr(state, "os", SimpleNamespace(stat=stat_with_equal_times))
    for name in ("one", "two"):
        remove_output("link").symlink_to(name)
        contents.append(state.get_file_contents("c", ["link"]))
    assert contents[0] != contents[1]


@pytest.mark.filterwarnings("always:unlucky")
def test_only_new_videos_and_those_with_new_frame_times_or_a_warning_are_tracked(monkeypatch):
    tracked = []

    def frames(files):
        tracked.append(Path(files["video"]).stem)
        number = sum(int(Path(path).read_text()) for path in files.values())
        if number == 13:
            warnings.warn_explicit("unlucky", UserWarning, video_frames.__file__, 1)
        return Frames(np.zeros(1), ("x",), np.full((1, 1), number))

    def run(**numbers):
        for name, number in numbers.items():
            Path(f"clips/{name}.mp4").write_text(str(number))
        files = {name: {"video": f"clips/{name}.mp4"} for name in numbers}
        files["a"]["frame_times"] = "times"
        tracked.clear()
        listing = write_listing([Recording(*pair) for pair in files.items()], "video")
        output = remove_output("results/s.parquet")
        video_frames.run(ViewTask(view=MeshView()), listing, [], [], output)
        stored = {name: rows.values.item() for name, rows in read_frames(output, "abcd")}
        return "".join(tracked), stored, read_job_metadata(output).notes

    extractor = SimpleNamespace(extract_frames=frames)
    monkeypatch.setattr(video_frames, "load_extractor", lambda view, weights: extractor)
    Path("times").write_text("0")
    assert run(a=1, b=2, c=3) == ("abc", {"a": 1, "b": 2, "c": 3}, [])
    assert run(a=1, b=13, d=4) == ("bd", {"a": 1, "b": 13, "d": 4}, ["unlucky"])
    Path("times").write_text("5")
    assert run(a=1, b=13, d=4) == ("ab", {"a": 6, "b": 13, "d": 4}, ["unlucky"])


def test_corrupted_features_are_reused_and_do_not_depend_on_the_shards(jobs):
    def extract_corrupted(output_directory, shards):
        jobs.run(shards, output_directory)
        jobs.counts["extracted"], output = 0, remove_output(f"{output_directory}/probes/s.parquet")
        parts = [Path(f"{output_directory}/cuts/{shard}.parquet") for shard in shards]
        probe_features.run(jobs.task, [], parts, [Path("weights.json")], output)
        return jobs.counts["extracted"], read_table(output)

    assert extract_corrupted("results", ["s"])[0] == 3 * len(NAMES)
    write_noise("new", 10)
    Path("clips/a.wav").unlink()
    extracted_count, table = extract_corrupted("results", ["s0", "s1"])
    assert extracted_count == 3
    pd.testing.assert_frame_equal(table, extract_corrupted("clean", ["s"])[1], check_exact=True)


def test_two_channels_of_one_file_are_cached_separately(jobs):
    for name in NAMES:
        waveform, rate = soundfile.read(f"clips/{name}.wav")
        soundfile.write(f"clips/{name}.wav", np.column_stack([waveform, waveform[::-1] / 2]), rate)
    for jobs.channel in (2, 1):
        assert jobs.rerun() == ALL_WORK
    assert jobs.rerun() == NO_WORK


def test_windows_are_reused_whatever_the_shards_but_not_under_another_length(jobs):
    jobs.cuts_task = CutsTask(vad=None, windows=WindowSettings(length=0.3, step=0.1))
    first_counts = jobs.rerun()
    assert first_counts["extracted"] > 5 * len(NAMES)
    assert jobs.rerun(("s0", "s1")) == NO_WORK
    jobs.cuts_task = CutsTask(vad=None, windows=WindowSettings(length=0.4, step=0.1))
    assert jobs.rerun() == first_counts
