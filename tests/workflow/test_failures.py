"""Input errors are reported before any job starts, and an interrupted run can be finished."""

import os
import shutil
import signal
import subprocess
import time

import pandas as pd
import pytest
import soundfile

from workflow_helpers import Project, synthesise_speech, write_clips

pytestmark = pytest.mark.slow

FEATURES = "corpora/c/features/audio.parquet"
TARGET = f"results/{FEATURES}"


def make_project(directory, **experiment):
    write_clips(directory).to_csv(directory / "list.csv", index=False)
    config = {"corpora": {"c": {"format": "manifest", "path": "list.csv"}}}
    if experiment:
        config["experiments"] = {"e": {"corpus": "c", "protocol": "ssl", **experiment}}
    return Project(directory, config)


@pytest.fixture(scope="module")
def clean_features(tmp_path_factory):
    project = make_project(tmp_path_factory.mktemp("clean"))
    project.run(TARGET)
    return project.read_table(FEATURES)


@pytest.mark.parametrize(
    "experiment, cause",
    [
        ({"label_per_class": 2}, "Did you mean 'labels_per_class'?"),
        ({"labels_per_class": 2, "test_speakers": ["s9"]}, "unknown test speaker s9"),
        ({"labels_per_class": 50}, "labels_per_class"),
        ({"target": "mood"}, "no column 'mood'"),
    ],
)
def test_an_error_in_the_config_stops_the_run_before_any_job(tmp_path, experiment, cause):
    project = make_project(tmp_path, **experiment)
    assert cause in project.get_error()
    assert not project.results.exists()


def test_a_mistyped_path_gets_a_suggestion(tmp_path):
    write_clips(tmp_path, 1, 2).to_csv(tmp_path / "list.csv", index=False)
    # Plain Snakemake finds this config without --configfile.
    (tmp_path / "affectflow.yaml").write_text("corpora: {mine: {format: manifest, path: list.csv}}")
    assert "unknown corpus 'mien'. Did you mean 'mine'?" in Project(tmp_path).get_error(
        "results/corpora/mien/segments.parquet"
    )


def test_a_missing_extra_is_named_with_its_command(monkeypatch):
    from affectflow.errors import InputError
    from affectflow.workflow.config import load_config
    from affectflow.workflow.planning import make_plan

    monkeypatch.setattr("affectflow.features.registry.find_spec", lambda name: None)
    corpus = {"format": "ravdess", "path": ".", "views": {"face": {"extractor": "pyfeat"}}}
    with pytest.raises(InputError, match=r"pip install '\.\[pyfeat\]'"):
        make_plan(load_config({"corpora": {"c": corpus}}), check_extras=True)


def test_a_mostly_unusable_corpus_stops_with_the_cause(tmp_path):
    project = make_project(tmp_path)
    for path in sorted(tmp_path.glob("*.wav"))[:20]:
        path.write_text("version https://git-lfs.github.com/spec/v1\n")
    message = project.get_error("results/corpora/c/segments.parquet")
    assert "only 4 of 24" in message and "git lfs pull" in message


def test_a_corpus_whose_files_are_mostly_missing_stops_before_any_job(tmp_path):
    project = make_project(tmp_path)
    for path in sorted(tmp_path.glob("*.wav"))[:13]:
        path.unlink()
    assert "only 11 of 24" in project.get_error()
    assert not project.results.exists()


def test_a_failed_job_names_its_cause_and_the_next_run_finishes(tmp_path):
    project = make_project(tmp_path)
    project.config["corpora"]["c"]["views"] = {"own": {"extractor": "table", "path": "own.csv"}}
    table = "file;size\n" + "".join(f"{path.name};1,5\n" for path in sorted(tmp_path.glob("*.wav")))
    (tmp_path / "own.csv").write_text(table.replace("1,5", "big", 1))
    target = "corpora/c/features/own.parquet"
    assert "own.csv, line 2, column 'size'" in project.get_error(f"results/{target}")
    (tmp_path / "own.csv").write_text(table)
    assert project.run(f"results/{target}") == {"table_features": 1, "features": 1}
    assert project.read_table(target)["size"].tolist() == [1.5] * 24


def test_old_results_do_not_outlive_a_failure_once_it_is_fixed(tmp_path):
    project, target = make_project(tmp_path), "corpora/c/excluded.csv"
    project.config["corpora"]["c"]["views"] = {"own": {"extractor": "table", "path": "own.csv"}}
    lines = ["file,size", *(f"{path.name},1" for path in sorted(tmp_path.glob("*.wav")))]
    # A job whose output only passes to others, and one whose old output is put back.
    for missing_count, log in enumerate(["", "own/table_features.log", "publish_excluded.log"]):
        (tmp_path / "own.csv").write_text("\n".join(lines[: len(lines) - missing_count]))
        if log:
            blocked_log = project.results / "logs/corpora/c" / log
            blocked_log.unlink()
            (blocked_log / "in the way").mkdir(parents=True)
            assert project.try_run(f"results/{target}")[0] != 0
            shutil.rmtree(blocked_log)
        project.run(f"results/{target}")
        assert len(project.read_table(target)) == missing_count


def test_the_run_after_a_kill_finishes_with_the_same_results(tmp_path, clean_features):
    project = make_project(tmp_path)
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    run = subprocess.Popen(
        project.build_command(TARGET), cwd=tmp_path, start_new_session=True, **quiet
    )
    while not list(project.results.glob("logs/**/audio_features.*.log")):
        assert run.poll() is None
        time.sleep(0.01)
    os.killpg(run.pid, signal.SIGKILL)
    run.wait()
    # As if the kill had come half way through a write that was not atomic.
    (project.results / "work/corpora/c/views/audio/audio_features/s.parquet").write_text("PAR1")
    assert list((tmp_path / ".snakemake/locks").iterdir())

    assert project.run(TARGET) == {"audio_features": 1, "features": 1}
    pd.testing.assert_frame_equal(project.read_table(FEATURES), clean_features, check_exact=True)


@pytest.mark.parametrize("has_previous_run", [False, True])
def test_the_run_after_a_full_disk_finishes_with_the_same_results(
    tmp_path, clean_features, has_previous_run
):
    project = make_project(tmp_path)
    if has_previous_run:
        # The table of that run must not be mistaken for the output of the failed job.
        soundfile.write(tmp_path / "s0_calm_0.wav", synthesise_speech(seed=777), 16000)
        project.run(TARGET)
        write_clips(tmp_path)
    # A limit on the size of files fails a write half way, as a full disk does, and needs no root.
    file_size_limit = ["bash", "-c", 'ulimit -f 64; exec "$@"', "-"]
    assert "File too large" in project.get_error(
        TARGET, prefix=file_size_limit, PYTHONDONTWRITEBYTECODE="1"
    )
    assert not list(project.results.glob("**/audio_features/*.parquet"))
    project.run(TARGET)
    pd.testing.assert_frame_equal(project.read_table(FEATURES), clean_features, check_exact=True)
