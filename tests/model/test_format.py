import hashlib
import json

import numpy as np
import pytest
import safetensors.numpy
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from affectflow.errors import InputError
from affectflow.model.format import Model
from affectflow.model.predict import predict

# Version 1 as it was released. Never edit this: users have such folders.
ARRAYS_1 = {
    "mean": np.array([1.0, 2.0]),
    "inverse_scale": np.array([0.5, 1.0]),
    "coef": np.array([[0.0, 0.0], [1.0, -1.0]]),
    "intercept": np.array([0.0, np.log(3)]),
}
DESCRIPTION_1 = {
    "format_version": 1,
    "target": "label",
    "classes": ["calm", "angry"],
    "prior": "natural",
    "class_shares": [0.25, 0.75],
    "synthetic": False,
    "segmentation": "given",
    "vad": {"min_length": 0.25, "max_length": 20, "min_gap": 0.5, "threshold": 0.5},
    "median_segment": 2.0,
    "longest_segment": 3.0,
    "clip": 5.0,
    "views": [
        {
            "name": "face",
            "settings": {"extractor": "table", "path": "units.csv", "frame_rate": None},
            "versions": {},
            "weights": None,
            "columns": ["brow", "lip"],
        }
    ],
}
ARRAYS_2 = ARRAYS_1 | {
    "familiarity.mean": np.array([1.0, 2.0]),
    "familiarity.inverse_scale": np.ones(2),
    "familiarity.weights": np.ones(2),
    "familiarity.directions": np.array([[1.0, 0.0]]),
}
ADDED_IN_3 = ("in_turns", "windows", "gauge", "timing")
ADDED_IN_2 = {
    "format_version": 2,
    "levelled": True,
    "limits": [2, 9, 3],
    "expected_shares": [0.5, 0.5],
}


def write_version_2(directory, **changes):
    return write_version_1(directory, ARRAYS_2, **ADDED_IN_2 | changes)


def write_version_1(directory, arrays=ARRAYS_1, **changes):
    weights = safetensors.numpy.save(arrays)
    (directory / "weights.safetensors").write_bytes(weights)
    stored = DESCRIPTION_1 | {"weights_sha256": hashlib.sha256(weights).hexdigest()} | changes
    (directory / "model.json").write_text(json.dumps(stored))
    return directory


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return Model.load(write_version_1(tmp_path_factory.mktemp("model")))


def test_version_1_matches_a_manual_calculation(model):
    table = model.predict_table(np.array([[1, 2], [3, np.nan], [1, 100]]))
    odds = 3 * np.exp([0, 1, -5])
    np.testing.assert_allclose(table["p_angry"], odds / (1 + odds), atol=1e-6)
    assert table["label"].tolist() == ["angry", "angry", "calm"]


def test_version_1s_view_settings_still_run(model, tmp_path):
    soundfile.write(tmp_path / "a.wav", np.sin(np.arange(8000)) / 2, 16000)
    (tmp_path / "units.csv").write_text("file,lip,brow\na.wav,2,1\n")
    table, _ = predict(model, tmp_path / "a.wav", {"face": tmp_path / "units.csv"})
    assert table.iloc[0, 1:].tolist() == [0, 0.5, "angry", 0.25, 0.75]


@given(st.lists(st.tuples(st.floats(width=32), st.floats(width=32)), max_size=5))
def test_the_label_is_the_argmax_of_the_probabilities(model, rows):
    table = model.predict_table(np.array(rows).reshape(-1, 2))
    assert ((table["label"] == "angry") == (table["p_angry"] > table["p_calm"])).all()
    np.testing.assert_allclose(table["p_angry"] + table["p_calm"], 1, atol=2e-6)


def test_a_saved_model_loads_from_each_accepted_path(model, tmp_path):
    model.save(tmp_path / "model")
    for path in (tmp_path, tmp_path / "model", tmp_path / "model" / "model.json"):
        assert Model.load(path).description == model.description
    stored = json.loads((tmp_path / "model" / "model.json").read_bytes())
    digests = "weights_sha256", "description_sha256"
    assert stored.keys() == {*DESCRIPTION_1, *digests, *ADDED_IN_2, *ADDED_IN_3} - {"clip"}
    assert not stored["levelled"] and stored["limits"] is None


def test_version_2_shrinks_flags_and_rejects_distant_rows(tmp_path):
    model = Model.load(write_version_2(tmp_path))
    model.save(tmp_path / "again")
    # The distance is the square of the standardised `lip`: 0, 4 and 16.
    features = np.array([[3.0, 2], [3, 4], [3, 6]])
    for loaded in (model, Model.load(tmp_path / "again")):
        table = loaded.predict_table(features)
        odds = (3 * np.exp([1, -1, -3])) ** np.array([1, 1 / 2, 1 / 8])
        np.testing.assert_allclose(table["p_angry"], odds / (1 + odds), atol=1e-6)
        assert table["unfamiliar"].tolist() == [False, False, True]
        assert loaded.should_reject(features, np.zeros(3)).tolist() == [False, True, True]
        assert not loaded.should_reject(features, np.ones(3)).any()
        assert loaded.description.normalises_loudness


@pytest.mark.parametrize("changes", [{"limits": None}, {"expected_shares": [1]}])
def test_version_2_without_its_limits_is_refused(tmp_path, changes):
    with pytest.raises(InputError, match=f"damaged: {next(iter(changes))} is"):
        Model.load(write_version_2(tmp_path, **changes))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format_version": 99, "views": "in another form"}, "newer affectflow"),
        ({"weights_sha256": "0"}, "weights.safetensors is damaged: its SHA-256"),
        ({"classes": ["calm"]}, r"coef has shape \(2, 2\), expected \(classes=1, features=2"),
        ({"clip": 3}, "clip is 3, expected 5"),
        ({"format_version": 0}, "format_version is 0"),
        ({"prior": "flat"}, "damaged: prior"),
    ],
)
def test_an_edited_model_is_refused(tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        Model.load(write_version_1(tmp_path, **changes))


@pytest.mark.parametrize("content", ["", "[]", "{}", '{"format_version": "1"}'])
def test_another_json_file_is_refused(tmp_path, content):
    with pytest.raises(InputError, match="is not a model"):
        Model.load(tmp_path)
    (tmp_path / "model.json").write_text(content)
    with pytest.raises(InputError, match="damaged"):
        Model.load(tmp_path)


def test_an_unknown_key_among_the_vad_settings_is_named(tmp_path):
    with pytest.raises(InputError, match="unknown key 'pad'"):
        Model.load(write_version_1(tmp_path, vad={"pad": 1}))
