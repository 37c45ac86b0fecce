"""Which jobs of the real workflow rerun after a change to the code, config or files."""

import copy
import os
from contextlib import ExitStack, contextmanager

import numpy as np
import pandas as pd
import pytest
import soundfile

from affectflow.demo.face import write_face_video
from workflow_helpers import Project, copy_source, synthesise_speech, write_clips

pytestmark = pytest.mark.slow

CONFIG = {
    "corpora": {
        "c": {
            "format": "manifest",
            "path": "clips/list.csv",
            "views": {"audio": {"extractor": "compare"}, "face": {"extractor": "mesh"}},
        }
    },
    "experiments": {
        "e": {
            "corpus": "c",
            "protocol": "ssl",
            "views": ["audio"],
            "methods": ["supervised"],
            "labels_per_class": 2,
            "test_speakers": ["s3"],
            "seeds": 1,
        }
    },
}
SHARDS = 2
PAGE = {"report": 1, "publish": 1}
EXCLUDED = {"excluded": 1, "publish_excluded": 1}
PRESENTATION = {"scores": 1, "summary": 1, **PAGE}
EXPERIMENT = {"seed": 1, **PRESENTATION}
ONE_VIEW = {"features": 1, **EXCLUDED, **PAGE}


def count_jobs_after_new_cuts(shards):
    per_shard = dict.fromkeys(["cuts", "audio_features", "frame_features"], shards)
    return {**per_shard, "segments": 1, **ONE_VIEW, "features": 2, **EXPERIMENT}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    directory = tmp_path_factory.mktemp("reruns")
    source = copy_source(directory / "source")
    # So that a tiny corpus has two shards.
    shards = source / "workflow_scripts/affectflow/workflow/shards.py"
    shards.write_text(
        shards.read_text().replace("JOB_OVERHEAD_SECONDS = 400", "JOB_OVERHEAD_SECONDS = 10")
    )
    clips = directory / "work" / "clips"
    rows = write_clips(clips)
    write_face_video(clips / "face.mp4", np.linspace(0, 1, 8), np.arange(8) / 12, seed=0)
    rows.assign(video=["face.mp4"] + [""] * 23).to_csv(clips / "list.csv", index=False)
    project = Project(directory / "work", CONFIG, source)
    assert project.run() == {**count_jobs_after_new_cuts(SHARDS), "weights": 1, "video_frames": 1}
    return project


@pytest.fixture
def project(finished):
    finished.config = copy.deepcopy(CONFIG)
    return finished


@contextmanager
def append_line(path, line="EDITED = 1"):
    original = path.read_text()
    path.write_text(f"{original}\n{line}\n")
    try:
        yield
    finally:
        path.write_text(original)


def test_a_second_run_does_nothing_even_after_a_chmod_and_a_touch(project):
    for path in (project.directory / "clips").iterdir():
        path.chmod(0o600)
        path.touch()
    assert project.run() == {}


@pytest.mark.parametrize(
    "module, expected",
    [
        ("features/compare.py", {"audio_features": SHARDS, **ONE_VIEW, **EXPERIMENT}),
        ("features/face/summary.py", {"frame_features": SHARDS, **ONE_VIEW}),
        ("media/video.py", {"weights": 1, "video_frames": 1, "frame_features": SHARDS, **ONE_VIEW}),
        ("media/audio.py", count_jobs_after_new_cuts(SHARDS)),
        ("report/plots.py", {"summary": 1, **PAGE}),
        ("report/page.css", PAGE),
        ("report/sections/semi_supervised/loops.py", {"summary": 1, **PAGE}),
    ],
)
def test_an_edit_to_code_reruns_what_imports_it(project, module, expected):
    with append_line(project.source / "workflow_scripts/affectflow" / module):
        assert project.run("-n") == expected


def test_edits_to_registrations_and_to_what_the_config_does_not_use_rerun_nothing(project):
    package = project.source / "workflow_scripts/affectflow"
    names = ["config/corpora.py", "config/views.py", "config/base.py", "workflow/config.py"]
    names += ["features/prosody.py", "corpora/ravdess.py", "experiments/train/settings.py"]
    with ExitStack() as edits:
        for name in names:
            edits.enter_context(append_line(package / name))
        edits.enter_context(append_line(package / "media/audio.py", "# A comment."))
        assert project.run("-n") == {}


def test_a_feature_setting_reruns_its_view(project):
    project.config["corpora"]["c"]["views"]["face"]["frame_rate"] = 5
    assert project.run("-n") == {
        "weights": 1,
        "video_frames": 1,
        "frame_features": SHARDS,
        **ONE_VIEW,
    }


def test_new_cuts_do_not_rerun_face_tracking(project):
    project.config["corpora"]["c"]["segmentation"] = "vad"
    assert project.run("-n") == count_jobs_after_new_cuts(SHARDS)


def test_a_model_setting_reruns_its_experiment(project):
    project.config["experiments"]["e"]["normalise"] = "speaker"
    assert project.run("-n") == EXPERIMENT


def test_training_extracts_normalised_and_augmented_features_and_detects_speech(project):
    project.config["experiments"]["own"] = {"corpus": "c", "protocol": "train", "views": ["audio"]}
    planned = project.run("-n")
    assert (planned["audio_features"], planned["prepared_features"]) == (3 * SHARDS, 3)
    assert not planned.keys() & {"cuts", "features", "seed", "probe_features"}


def test_more_seeds_run_only_the_new_ones(project):
    project.config["experiments"]["e"]["seeds"] = 5
    assert project.run("results/work/experiments/e/seeds-0-4.scores.parquet") == {"seed": 1}
    project.config["experiments"]["e"]["seeds"] = 11
    assert project.run("-n") == {"seed": 2, **PRESENTATION}


def test_changed_files_rerun_only_their_shard_and_match_a_clean_run(project, tmp_path):
    clips = project.directory / "clips"
    rows = pd.read_csv(clips / "list.csv")
    rows.loc[2, "label"] = "lively"
    rows.to_csv(clips / "list.csv", index=False)
    assert project.run("-n") == {"segments": 1, **EXCLUDED, **EXPERIMENT}

    # Different audio, with the same size and mtime.
    replaced = clips / rows["file"][5]
    before = replaced.stat()
    soundfile.write(replaced, synthesise_speech(seed=777), 16000)
    os.utime(replaced, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert replaced.stat().st_size == before.st_size
    assert project.run() == count_jobs_after_new_cuts(1)

    soundfile.write(clips / "new.wav", synthesise_speech(seed=778), 16000)
    rows.loc[24] = ["new.wav", "s1", "calm", None]
    rows.to_csv(clips / "list.csv", index=False)
    assert project.run() == count_jobs_after_new_cuts(1)

    (clips / rows["file"][9]).unlink()
    assert project.run() == count_jobs_after_new_cuts(1)

    clean = Project(tmp_path, CONFIG)
    (tmp_path / "clips").symlink_to(clips)
    clean.run()
    tables = ["segments.parquet", "excluded.csv", "features/audio.parquet", "features/face.parquet"]
    for path in [*(f"corpora/c/{name}" for name in tables), "experiments/e/scores.parquet"]:
        pd.testing.assert_frame_equal(
            project.read_table(path), clean.read_table(path), check_exact=True
        )
    assert (project.results / "report.html").read_text() == (
        clean.results / "report.html"
    ).read_text()
