"""No user edit in results/ is lost, and the last good results survive a failure."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from affectflow.model.format import Model
from affectflow.workflow import run_state
from affectflow.workflow.publishing import is_any_result_deleted, publish_results
from workflow_helpers import Project, write_clips

STAGED_PATHS = [Path("results/work/e/label_next.csv"), Path("results/work/e/tables")]
LABELS = Path("results/e/label_next.csv")


def write_file(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


def stage_results(labels="first", **tables):
    shutil.rmtree("results/work", ignore_errors=True)
    write_file(STAGED_PATHS[0], labels)
    for name, text in tables.items():
        write_file(STAGED_PATHS[1] / f"{name}.csv", text)


def read_files(directory):
    return {path.name: path.read_text() for path in Path(directory).rglob("*") if path.is_file()}


@pytest.fixture
def published(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    stage_results(a="a1", b="b1", c="c1")
    publish_results(STAGED_PATHS)


def test_only_untouched_files_are_replaced_or_removed(published, capsys):
    write_file(LABELS, "typed")
    write_file("results/e/tables/c.csv", "edited")
    write_file("results/e/tables/mine.csv", "mine")
    stage_results("second", a="a2")
    publish_results(STAGED_PATHS)
    expected = {"label_next.csv": "second", "a.csv": "a2", "c.csv": "edited", "mine.csv": "mine"}
    assert read_files("results/e") == expected
    (backup,) = Path("results/kept").rglob("*.csv")
    output = capsys.readouterr().out
    assert backup.read_text() == "typed" and str(backup) in output and "manifest" in output


def test_an_edit_is_kept_while_the_output_is_unchanged(published, capsys):
    write_file(LABELS, "typed")
    publish_results(STAGED_PATHS)
    assert LABELS.read_text() == "typed" and not Path("results/kept").exists()
    assert str(LABELS) in capsys.readouterr().out


def test_each_edit_has_a_separate_backup(published):
    for turn in "123":
        write_file(LABELS, f"typed {turn}")
        stage_results(turn)
        publish_results(STAGED_PATHS)
    backup = sorted(path.read_text() for path in Path("results/kept").rglob("*.csv"))
    assert backup == ["typed 1", "typed 2", "typed 3"]


@pytest.mark.parametrize("suffix", [".eaf", ".TextGrid"])
def test_a_corrected_tier_file_is_not_moved(published, capsys, suffix):
    staged_path, numbered_path = (
        STAGED_PATHS[1] / f"{stem}{suffix}" for stem in ("talk", "talk (2)")
    )
    edited_path = Path("results/e/tables", staged_path.name)

    def run(text):
        stage_results()
        write_file(staged_path, text)
        publish_results(STAGED_PATHS)
        return read_files(edited_path.parent)

    run("first")
    write_file(edited_path, "corrected")
    assert run("first") == {staged_path.name: "corrected"}
    for text in ("second", "second", "third"):
        assert run(text) == {staged_path.name: "corrected", numbered_path.name: text}
    assert numbered_path.name in capsys.readouterr().out and not Path("results/kept").exists()
    edited_path.unlink()
    assert run("third") == {staged_path.name: "third"}


def test_files_without_a_record_are_kept_if_they_differ(published):
    shutil.rmtree("results/.published")
    stage_results("second", a="a1")
    publish_results(STAGED_PATHS)
    assert read_files("results/kept") == {"label_next.csv": "first"}


def test_a_deleted_file_is_restored(published):
    assert not is_any_result_deleted(STAGED_PATHS)
    Path("results/e/tables/b.csv").unlink()
    assert is_any_result_deleted(STAGED_PATHS)
    publish_results(STAGED_PATHS)
    assert read_files("results/e/tables")["b.csv"] == "b1"


def test_a_full_disk_changes_nothing(published, monkeypatch):
    before, copy = read_files("results/e"), shutil.copyfile

    def copy_to_full_disk(source, target):
        if source.name == "b.csv":
            raise OSError("No space left on device")
        copy(source, target)

    stage_results("second", a="a2", b="b2")
    monkeypatch.setattr(shutil, "copyfile", copy_to_full_disk)
    with pytest.raises(OSError, match="No space"):
        publish_results(STAGED_PATHS)
    assert read_files("results/e") == before


def test_only_the_temporary_files_of_dead_processes_are_removed(tmp_path, monkeypatch):
    script = "import sys, pathlib, affectflow.core.files as f\n"
    script += (
        "with f.replace_atomically(pathlib.Path(sys.argv[1])) as p: p.touch(); print(); input()"
    )
    command = [sys.executable, "-uc", script, tmp_path / "model/model.json"]
    other_host = tmp_path / ".999999999-00000000.partial.a.csv"
    unrelated = tmp_path / ".my.partial.notes"
    other_host.touch()
    unrelated.touch()

    def list_remaining_files():
        run_state.remove_stale_temporary_files(tmp_path, tmp_path / "missing")
        return {path for path in tmp_path.rglob("*") if path.is_file()}

    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
        writer.stdout.readline()
        assert len(list_remaining_files()) == 3
        writer.kill()
    assert list_remaining_files() == {other_host, unrelated}
    monkeypatch.setattr(run_state, "OTHER_HOST_EXPIRY_SECONDS", -1)
    assert list_remaining_files() == {unrelated}


@pytest.mark.slow
def test_user_labels_and_the_model_survive_a_failed_and_a_successful_rerun(tmp_path):
    rows = write_clips(tmp_path)
    rows.loc[rows.index % 3 == 2, "label"] = ""
    rows.assign(z=rows["label"]).to_csv(tmp_path / "list.csv", index=False)
    table = rows[["file"]].join(pd.DataFrame(np.random.default_rng(0).normal(size=(24, 2))))
    table.set_axis(["file", "x", "z"], axis=1).to_csv(tmp_path / "own.csv", index=False)
    views = {"own": {"extractor": "table", "path": "own.csv"}}
    experiment = {"corpus": "c", "protocol": "train"}
    corpus = {"format": "manifest", "path": "list.csv", "views": views}
    project = Project(tmp_path, {"corpora": {"c": corpus}, "experiments": {"e": experiment}})
    # This experiment fails, because a feature is named like its target.
    project.config["experiments"]["leaky"] = experiment | {"target": "z"}
    status, output = project.try_run()
    directory, report = project.results / "experiments/e", project.results / "report.html"
    assert status != 0 and "Did not finish: leaky." in output and "would leak" in output
    assert Model.load(directory) and not (project.results / "experiments/leaky").exists()
    page = report.read_text()
    assert "lacks experiments/leaky" in page and 'id="experiment-e"' in page

    del project.config["experiments"]["leaky"]
    write_file(directory / "label_next.csv", "typed")
    write_file(directory / "model/notes.txt", "mine")

    def read_results():
        return {f: f.read_bytes() for f in [*directory.rglob("*.*"), report]}

    # The new model is complete, but its summary fails, because the log path is a directory.
    before, blocked_log = read_results(), project.results / "logs/experiments/e/summary.log"
    blocked_log.unlink()
    write_file(blocked_log / "in the way", "")
    experiment |= {"prior": "balanced", "label_next": 2}
    assert project.try_run()[0] != 0
    assert Model.load(project.results / "work/experiments/e").description.prior == "balanced"
    assert read_results() == before

    shutil.rmtree(blocked_log)
    write_file(leftover := directory / "model/.999999999.partial.model.json", "")
    status, output = project.try_run()
    assert not leftover.exists() and 'id="incomplete"' not in report.read_text()
    (backup,) = project.results.glob("kept/*/experiments/e/*")
    assert (
        status == 0
        and backup.read_text() == "typed"
        and str(backup.relative_to(tmp_path)) in output
    )
    assert Model.load(directory).description.prior == "balanced"

    (directory / "labels.csv").unlink()
    assert project.run("results/experiments/e/labels.csv") == {"publish_model": 1}
    (directory / "model/model.json").unlink()
    assert project.run() == {"publish": 1}
    assert (directory / "model/notes.txt").read_text() == "mine" and Model.load(directory)
    assert len(project.read_table("experiments/e/labels.csv")) == 24
