"""Plans and messages for unusual settings and files."""

import os
import warnings
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile

from affectflow.core.job_metadata import JobMetadata
from affectflow.core.types import Recording
from affectflow.corpora.inventory import Inventory
from affectflow.errors import InputError
from affectflow.workflow.checks import check_corpus
from affectflow.workflow.config import load_config
from affectflow.workflow.jobs import extraction
from affectflow.workflow.plan import is_demo
from affectflow.workflow.planning import make_plan
from workflow_helpers import ROOT, Project, synthesise_speech, write_clips


@pytest.mark.slow
def test_corpora_from_the_command_line_replace_the_demo(tmp_path):
    write_clips(tmp_path).to_csv(tmp_path / "list.csv", index=False)
    planned = Project(tmp_path).run(
        "-n", "--config=corpora={c: {format: manifest, path: list.csv}}"
    )
    assert planned["segments"] == 1 and "seed" not in planned
    assert is_demo({"corpora": {"demo_recola": {"vad": {"min_gap": 1}}}}, ROOT / "config.yaml")


@pytest.mark.slow
def test_a_non_utf8_path_is_excluded_and_planning_continues(tmp_path):
    names = [f"Actor_01/03-01-0{emotion}-01-01-01-01.wav" for emotion in (1, 2, 3)]
    non_utf8_names = [b"Jos\xe9/03-01-01-01-01-01-02.wav", b"Actor_01/caf\xe9.wav"]
    for seed, name in enumerate([*names, *map(os.fsdecode, non_utf8_names)]):
        (tmp_path / "data" / name).parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(os.fsencode(tmp_path / "data" / name), synthesise_speech(seed=seed), 16000)
    corpus = {"format": "ravdess", "path": "data", "views": {"v": {"extractor": "prosody"}}}
    project = Project(tmp_path, {"corpora": {"c": corpus}})
    project.run()
    assert len(project.read_table("corpora/c/features/v.parquet")) == 3
    excluded_items = " ".join(project.read_table("corpora/c/excluded.csv")["item"])
    assert r"Jos\xe9" in excluded_items and r"caf\xe9" in excluded_items


def test_a_view_without_files_is_rejected_with_the_readers_notes():
    corpus = {"format": "ravdess", "path": ".", "views": {"face": {"extractor": "mesh"}}}
    inventory = Inventory([Recording("a", {"audio": "a.wav"})], notes=["AVIs are not read."])
    with pytest.raises(InputError, match=r"has a video file\. AVIs are not read"):
        check_corpus("c", load_config({"corpora": {"c": corpus}}).corpora["c"], inventory)


def test_only_the_packages_warnings_become_notes():
    def frames(files):
        warnings.simplefilter("always")
        library = "/home/me/affectflow/.venv/lib/torch/nn.py"
        warnings.warn_explicit("theirs", UserWarning, library, 1)
        package_file = Path(extraction.__file__).parents[2] / "features/mesh.py"
        warnings.warn_explicit("ours", UserWarning, str(package_file), 1)
        return SimpleNamespace(times=np.zeros(1))

    metadata, recordings = JobMetadata(), [Recording("a", {"video": "a.mp4"})]
    list(
        extraction.iter_recording_frames(
            SimpleNamespace(extract_frames=frames), recordings, "video", metadata
        )
    )
    assert metadata.notes == ["ours"]


def test_editing_groups_does_not_retrain(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_clips(tmp_path).to_csv("list.csv", index=False)

    def plan_tasks(groups):
        experiments = {"e": {"corpus": "c", "protocol": "train", "groups": groups}}
        corpora = {"c": {"format": "manifest", "path": "list.csv"}}
        config = load_config({"corpora": corpora, "experiments": experiments})
        return make_plan(config, check_extras=False).task_files

    before, after = plan_tasks([]), plan_tasks(["speaker"])
    changed = {job.split()[0] for job in before if before[job] != after[job]}
    assert changed == {"scores", "summary", "report"}
