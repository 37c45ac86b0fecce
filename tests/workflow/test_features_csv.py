"""Requesting a view as CSV from the real workflow."""

import pytest

from affectflow.workflow.config import load_config
from affectflow.workflow.publishing import find_requested_csvs
from workflow_helpers import Project, write_clips

pytestmark = pytest.mark.slow

CSV = "corpora/c/features/audio.csv"
CORPUS = {"format": "manifest", "path": "clips/list.csv"}


def test_a_requested_csv_tracks_label_changes_and_backs_up_edits(tmp_path):
    project = Project(tmp_path, {"corpora": {"c": CORPUS}})
    rows = write_clips(tmp_path / "clips", speakers=1, clips=2)
    rows.to_csv(tmp_path / CORPUS["path"], index=False)
    project.run(f"results/{CSV}")
    assert project.read_table(CSV)["label"].tolist() == ["calm", "lively"]

    (project.results / CSV).write_text("mine")
    rows.assign(label=["sad", "lively"]).to_csv(tmp_path / CORPUS["path"], index=False)
    _, output = project.try_run("results/corpora/c/segments.parquet")
    assert f"results/{CSV} is out of date" in output
    assert "audio_features" not in project.run()
    assert project.read_table(CSV)["label"].tolist() == ["sad", "lively"]
    assert [path.read_text() for path in project.results.glob("kept/**/*.csv")] == ["mine"]

    assert list(find_requested_csvs(load_config(project.config), tmp_path)) == [f"results/{CSV}"]
    (project.results / CSV).unlink()
    assert not find_requested_csvs(load_config(project.config), tmp_path)
