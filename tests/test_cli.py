import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import soundfile
import yaml

from affectflow.cli import main
from affectflow.demo import iemocap, recola
from affectflow.demo.face import write_face_video
from workflow_helpers import write_clips

COMMAND = [sys.executable, "-c", "import sys, affectflow.cli as c; sys.exit(c.main())"]


@pytest.fixture(autouse=True)
def enter_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # Neither `init` nor a dry run may need the encoder's weights.
    monkeypatch.setenv("HF_HOME", str(tmp_path / "no weights"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")


def test_help_loads_no_library():
    process = subprocess.run(
        [COMMAND[0], "-Ximporttime", *COMMAND[1:], "--help"], capture_output=True
    )
    assert b"predict" in process.stdout
    assert not any(name in process.stderr for name in (b"numpy", b"pydantic", b"snakemake"))


@pytest.mark.slow
def test_init_makes_a_manifest_and_a_config_that_run_plans(tmp_path):
    expected = write_clips(tmp_path / "my clips", clips=12)
    (tmp_path / "my clips" / "notes.wav").touch()
    assert main(["init", "my clips", "--pattern", "{speaker}_{label}_*"]) == 0
    rows = pd.read_csv("affectflow.csv").set_index("file")
    assert rows.loc["./my clips/notes.wav"].isna().all()
    for file, *labels in expected.to_numpy():
        assert rows.loc[f"./my clips/{file}"].tolist() == labels
    config = yaml.safe_load((tmp_path / "affectflow.yaml").read_text())
    assert [entry["protocol"] for entry in config["experiments"].values()] == ["ssl", "train"]
    views = config["corpora"]["mine"]["views"].values()
    assert [entry["extractor"] for entry in views] == ["compare", "encoder"]

    flags = ["run", "--configfile", "affectflow.yaml", "-n"]
    planned = subprocess.run([*COMMAND, *flags], capture_output=True, text=True, check=True).stdout
    assert "results/corpora/mine/features/audio.parquet" in planned and "demo" not in planned


@pytest.mark.slow
@pytest.mark.parametrize("form", ["ravdess", "cremad", "recola", "iemocap"])
def test_init_recognises_a_corpus(tmp_path, form):
    (tmp_path / "corpus").mkdir()
    if clip := {"ravdess": "03-01-05-02-01-01-12.wav", "cremad": "1001_IEO_HAP_LO.wav"}.get(form):
        (tmp_path / "corpus" / clip).touch()
    else:
        {"recola": recola, "iemocap": iemocap}[form].generate_corpus(tmp_path / "corpus")
    assert main(["init", "corpus"]) == 0
    config = yaml.safe_load((tmp_path / "affectflow.yaml").read_text())
    assert config["corpora"][form]["format"] == form


def test_init_overwrites_nothing(tmp_path):
    write_clips(tmp_path / "clips", speakers=1, clips=1)
    (tmp_path / "affectflow.csv").write_text("mine")
    assert main(["init", "clips", "--pattern", "{speaker}_*"]) == 1
    assert (tmp_path / "affectflow.csv").read_text() == "mine"


def run_init(directory, *flags, pattern="{speaker}_{label}_*"):
    assert main(["init", directory, "--pattern", pattern, *flags]) == 0


def test_init_says_how_to_add_recordings(tmp_path, capsys):
    write_clips(tmp_path / "clips")
    run_init("clips")
    manifest, hint = capsys.readouterr().out.splitlines()[:2]
    assert "affectflow.csv" in manifest and "give any later recording a row" in hint


def read_names(path):
    config = yaml.safe_load(path.read_text())
    return [*config["corpora"], *config["experiments"]]


def test_each_init_in_a_directory_gets_unique_names(tmp_path):
    outputs = ["a.yaml", "configs/b/my.yaml", "configs/c/my.yaml", "d.yaml"]
    (tmp_path / "broken.yaml").write_text("corpora: [")
    for number, output in enumerate(outputs):
        write_clips(tmp_path / f"study{number}" / "clips")
        run_init(f"study{number}/clips", "--output", output)
    assert read_names(tmp_path / "a.yaml") == ["mine", "few_labels", "model"]
    assert [read_names(tmp_path / p)[-1] for p in outputs[1:]] == [f"model-{n}" for n in "234"]
    assert len({name for path in outputs for name in read_names(tmp_path / path)}) == 12


def test_names_in_results_are_not_reused(tmp_path, capsys):
    write_clips(tmp_path / "clips")
    (tmp_path / "results/experiments/model").mkdir(parents=True)
    run_init("clips")
    assert read_names(tmp_path / "affectflow.yaml") == ["mine", "few_labels", "model-2"]
    assert "report.html is of the config that ran last" in capsys.readouterr().out


@pytest.mark.parametrize("pattern", ["{label}/{speaker:2}*", "{label}/{speaker}a0?W?.wav"])
def test_patterns_with_fixed_widths_and_the_printed_counts(tmp_path, capsys, pattern):
    for name in ("joy/03a01Wa", "joy/03a02Wb", "joy/10a01Wa", "fear/10a01Wa", "fear/1"):
        (tmp_path / "emo" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "emo" / f"{name}.wav").touch()
    run_init("emo", pattern=pattern)
    output = capsys.readouterr().out
    assert "Speakers, 2 in all: 03 (2), 10 (2)\n" in output
    assert "Classes, 2 in all: fear (1), joy (3)\n" in output
    assert "Passed over 1 (not named like the pattern): fear/1.wav" in output


def test_init_accepts_decodable_files_and_lists_skipped_ones(tmp_path, capsys):
    (directory := tmp_path / "clips").mkdir()
    for name, form in (("a_x_1.caf", "CAF"), ("b_x_1.nist", "NIST"), ("c_x_1", "OGG")):
        soundfile.write(directory / name, np.zeros(8000), 16000, format=form)
    (directory / "a_x_1.txt").write_text("what was said\n" * 200)
    (directory / os.fsdecode(b"Jos\xe9_x_1.wav")).touch()
    run_init("clips")
    assert pd.read_csv("affectflow.csv")["speaker"].tolist() == ["a", "b", "c"]
    output = capsys.readouterr().out
    assert "(no audio or video): a_x_1.txt" in output and r"rename it): Jos\xe9_x_1.wav" in output
    assert "face" not in (tmp_path / "affectflow.yaml").read_text()


def test_videos_without_audio_get_only_a_face_view(tmp_path):
    (tmp_path / "clips").mkdir()
    write_face_video(tmp_path / "clips/a_x_1.3gp", np.zeros(3), np.arange(3) / 25, 0)
    run_init("clips")
    config = yaml.safe_load((tmp_path / "affectflow.yaml").read_text())
    assert list(config["corpora"]["mine"]["views"]) == ["face"]


@pytest.mark.parametrize(
    "content, cause",
    [(b"# donn\xe9es\ncorpora: {}", "line 1: is not UTF-8"), (b"[" * 3000, "nested more than")],
)
def test_run_names_the_cause_of_an_unparsable_config(tmp_path, capsys, content, cause):
    (tmp_path / "my.yaml").write_bytes(content)
    assert main(["run", "--configfile", str(tmp_path / "my.yaml")]) == 1
    assert cause in capsys.readouterr().err
