"""What the first release stored must go on giving the same answers.

format_1/ was written by commit b0488fc, from synthetic speech and a tiny random checkpoint. Only
the checkpoint's path in model.json was shortened. predicted.csv is what that commit's `predict`
gives for `write_recordings`. Never make these files with later code.
"""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile

from affectflow.config.corpora import ManifestCorpus
from affectflow.demo.speech import utterance
from affectflow.experiments.loading import load_single_corpus
from affectflow.experiments.train.settings import TrainExperiment
from affectflow.model.predict import predict
from affectflow.storage import read_metadata, read_table

STORED = Path(__file__).with_name("format_1")


def write_recordings(directory):
    """Synthetic babble from calm to lively, so that not all probabilities are 0 or 1."""
    directory.mkdir()
    for number, arousal in enumerate([0.2, 0.4, 0.5, 0.6, 0.8]):
        waveform = utterance(0.6, arousal, 5, np.random.default_rng(number))
        soundfile.write(directory / f"{number}.flac", waveform, 16_000)


def test_its_model_labels_recordings_as_it_did(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED, tmp_path / "stored"))
    write_recordings(Path("new"))
    expected = pd.read_csv("predicted.csv")
    table, skipped = predict("model", "new")
    assert skipped.empty
    pd.testing.assert_frame_equal(table[expected.columns], expected, atol=1e-4)


def test_its_tables_load_completely():
    for name in ("segments", "speech", "scores"):
        path = STORED / f"{name}.parquet"
        pd.testing.assert_frame_equal(read_table(path), pd.read_parquet(path))
        assert read_metadata(path)["format_version"] == 1
    assert read_metadata(STORED / "speech.parquet")["settings"]["layers"] == [7, 8, 9, 10]


def test_its_tables_still_make_a_dataset_with_the_labels_that_it_had():
    settings = ManifestCorpus(path="m.csv"), TrainExperiment(corpus="c")
    data = load_single_corpus(
        STORED / "segments.parquet", {"speech": STORED / "speech.parquet"}, *settings
    )
    expected = pd.read_csv(STORED / "labels.csv")["given_label"]
    assert np.array(data.labels.classes)[data.labels.y].tolist() == expected.tolist()
    features = pd.read_parquet(STORED / "speech.parquet").drop(columns="segment")
    np.testing.assert_array_equal(data.views["speech"].values, features)
