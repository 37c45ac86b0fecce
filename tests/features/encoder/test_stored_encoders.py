"""What was stored before `approximate` existed keeps its features, and never mixes with new ones.

Commit 3a42121 wrote format_4/encoder/ from `make_waveforms`, with the view's defaults. Its
features.csv has those 8-bit features. approximate.csv has the first release of `approximate: true`.
Never regenerate these files.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile

from affectflow.commands.init.corpora import adopt_model_views
from affectflow.config.views import EncoderView
from affectflow.datasets.views import find_view_mismatch
from affectflow.errors import InputError
from affectflow.features.encoder import Extractor
from affectflow.features.registry import describe_extractor, resolve_view_defaults
from affectflow.model.predict import predict
from affectflow.model.sources import SOURCES_FILE, SourceView, read_sources
from affectflow.workflow.config import load_config
from affectflow.workflow.sources import _find_model_statistics

TESTS = Path(__file__).parents[2]
STORED = TESTS / "format_4/encoder"


def make_waveforms():
    rng, times = np.random.default_rng(0), np.arange(24_000) / 16_000
    tones = (np.sin(2 * np.pi * frequency * times) for frequency in np.geomspace(120, 2000, 6))
    return [np.float32(tone / 10 + rng.normal(0, 0.003, len(times))) for tone in tones]


def copy_checkpoint(directory):
    """The tiny checkpoint of format 1, with whisper-small's depth and so with its defaults."""
    shutil.copytree(TESTS / "format_1/checkpoint", directory)
    config = json.loads((directory / "config.json").read_bytes()) | {"encoder_layers": 12}
    (directory / "config.json").write_text(json.dumps(config))
    return directory


@pytest.fixture
def checkpoint(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return copy_checkpoint(Path("checkpoint"))


@pytest.mark.parametrize(("approximate", "name"), [(False, "features"), (None, "approximate")])
def test_features_equal_the_frozen_ones(checkpoint, approximate, name):
    extractor = Extractor(EncoderView(model=str(checkpoint), approximate=approximate), checkpoint)
    actual = [features.values for features in extractor.describe(make_waveforms())]
    np.testing.assert_allclose(actual, pd.read_csv(STORED / f"{name}.csv"), atol=0.01)


def test_an_earlier_model_predicts_as_before(checkpoint):
    files = [f"{index}.wav" for index in range(6)]
    for file, waveform in zip(files, make_waveforms(), strict=True):
        soundfile.write(file, waveform, 16_000, "FLOAT")
    expected = pd.read_csv(STORED / "predicted.csv")
    actual = predict(STORED, files).table[expected.columns]
    pd.testing.assert_frame_equal(actual, expected, atol=0.005)


def test_an_earlier_loan_matches_only_a_view_without_approximation(checkpoint):
    [stored] = read_sources(STORED / SOURCES_FILE)[0].metadata.views

    def find_mismatch(**options):
        view = resolve_view_defaults(EncoderView(model=str(checkpoint), **options), checkpoint)
        fields = stored.model_dump() | {"settings": view.model_dump(mode="json")}
        return find_view_mismatch(SourceView(**fields), stored)

    assert "approximate" in find_mismatch()
    assert not find_mismatch(approximate=False)


def test_init_adopts_an_earlier_model_with_its_own_features():
    views, _ = adopt_model_views([STORED], {"speech": {"extractor": "encoder"}})
    assert [view["approximate"] for view in views.values()] == [False]


def test_the_methods_paragraph_tells_the_two_kinds_of_features_apart():
    exact, approximate = (
        describe_extractor(EncoderView(), {"approximate": v}) for v in (False, True)
    )
    assert approximate.startswith(exact) and "approximation" in approximate.removeprefix(exact)


def test_the_default_view_refuses_an_earlier_loan_and_names_the_line_to_add():
    def find_statistics(**options):
        corpus = {"format": "ravdess", "path": "c", "views": {"v": {"extractor": "encoder"}}}
        corpus["views"]["v"] |= options
        experiment = {"corpus": "c", "protocol": "train", "robust": False}
        experiment["borrow_from"] = str(STORED)
        config = load_config({"corpora": {"c": corpus}, "experiments": {"e": experiment}})
        return _find_model_statistics(config, "e", str(STORED))

    with pytest.raises(InputError, match="`approximate: false`"):
        find_statistics()
    assert find_statistics(approximate=False) == STORED / SOURCES_FILE
