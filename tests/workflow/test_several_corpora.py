"""One run of the real workflow in which corpora are joined, lend and are tested on."""

import shutil

import pandas as pd
import pytest
import soundfile

from affectflow.model.predict import predict
from affectflow.model.sources import SOURCES_FILE, read_sources
from workflow_helpers import Project, synthesise_speech

pytestmark = pytest.mark.slow

MODEL = "results/experiments/both/model"


def write_corpus(directory, seed, labels):
    """The corpora share file and speaker names, but have different audio."""
    directory.mkdir()
    rows = []
    for speaker in range(5):
        for clip in range(4):
            name = f"s{speaker}_{clip}.wav"
            soundfile.write(
                directory / name, synthesise_speech(2, clip % 2, seed + 10 * speaker + clip), 16000
            )
            rows.append({"file": name, "speaker": f"s{speaker}", "label": labels[clip % 2]})
    pd.DataFrame(rows).to_csv(directory / "list.csv", index=False)
    views = {"v": {"extractor": "prosody"}}
    return {"format": "manifest", "path": f"{directory.name}/list.csv", "views": views}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    directory = tmp_path_factory.mktemp("several")
    corpora = {
        "a": write_corpus(directory / "a", 100, ["sad", "angry"]),
        "b": write_corpus(directory / "b", 200, ["Sadness", "ANGER"]),
        "c": write_corpus(directory / "c", 300, ["SAD", "Angry"]),
        "mine": write_corpus(directory / "mine", 400, ["", ""]),
    }
    # A quieter MP3 of one of b's clips.
    soundfile.write(directory / "c/s0_0.mp3", synthesise_speech(2, 0, 210) / 3, 16000)
    manifest = (directory / "c/list.csv").read_text()
    (directory / "c/list.csv").write_text(manifest.replace("s0_0.wav", "s0_0.mp3"))
    ssl_experiment = {"corpus": "c", "protocol": "ssl", "seeds": 1, "labels_per_class": 2}
    experiments = {
        "both": {"corpus": ["a", "b"], "protocol": "train", "test_on": ["c"], "folds": 2}
        | {"conditions": True},
        "first": {"corpus": "mine", "protocol": "train", "borrow_from": ["a", "b"], "folds": 2},
        "few": ssl_experiment | {"borrow_from": [MODEL]},
    }
    project = Project(directory, {"corpora": corpora, "experiments": experiments})
    project.jobs = project.run()
    return project


def test_a_duplicate_excludes_its_speaker_from_every_score(project):
    page = (project.results / "report.html").read_text()
    assert "s0_0, which is s1_0 there" in page
    assert set(project.read_table("experiments/few/split.csv")["speaker"]) == {
        "s1",
        "s2",
        "s3",
        "s4",
    }
    assert project.read_table("experiments/both/tables/test_on.csv")["Items"].tolist() == [
        "16",
        "16",
    ]


def test_the_first_estimate_is_what_its_model_predicts(project):
    labels = project.read_table("experiments/first/labels.csv")
    assert set(labels["corpus"]) == {"mine"} and len(labels) == 20
    truth = ["sad", "angry"] * 10
    assert (labels["label"] == truth).mean() > 0.8
    predictions = predict(
        project.results / "experiments/first/model", [project.directory / "mine"]
    )[0]
    assert predictions["p_sad"].tolist() == pytest.approx(labels["p_sad"].astype(float), abs=1e-4)
    page = (project.results / "report.html").read_text()
    assert "other speakers and not for yours" in page and "the drop between corpora" in page


def test_only_a_training_corpus_is_augmented(project):
    degraded = project.results.glob("work/corpora/*/views/v~degraded")
    assert {path.parts[-3] for path in degraded} == {"a", "b", "mine"}
    probed = project.results.glob("work/corpora/*/views/v/probe_features")
    assert {path.parts[-4] for path in probed} == {"a", "b"}
    tables = project.results.glob("experiments/*/tables/conditions.csv")
    assert [path.parts[-3] for path in tables] == ["both"]
    assert project.jobs["loans"] == 2
    page = (project.results / "report.html").read_text()
    assert (page.count("brought to one level"), page.count("also got a copy")) == (2, 1)


def test_a_source_model_is_read_from_any_path_and_nothing_reruns(project):
    assert [
        entry.metadata.corpus for entry in read_sources(project.directory / MODEL / SOURCES_FILE)
    ] == [
        "a",
        "b",
    ]
    assert "auto_unborrowed" in set(project.read_table("experiments/few/scores.parquet")["method"])
    assert project.run("-n") == {}

    shutil.copytree(project.directory / MODEL, project.directory / "shared model")
    experiment = {"corpus": "a", "protocol": "train", "borrow_from": "shared model"}
    other = Project(project.directory, project.config | {"experiments": {"again": experiment}})
    assert "among those that shared model learnt from" in other.get_error()
    (project.directory / "shared model" / SOURCES_FILE).unlink()
    assert "has nothing to lend" in other.get_error()
