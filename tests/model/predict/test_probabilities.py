"""`predict` gives the workflow's probabilities again, and flags unfamiliar audio."""

import dataclasses
import io
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile

from affectflow.commands import predict as command
from affectflow.config.views import CompareView
from affectflow.errors import InputError
from affectflow.features.registry import load_extractor
from affectflow.media.audio import read_audio
from affectflow.model.format import Model
from affectflow.model.predict import REJECTION_REASON, predict
from train_corpus import make_non_speech_sounds
from trained_models import COLUMNS, RATE, get_model_path, read_labels, synthesise_speech

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("name", "files", "tables"),
    [
        ("voice", "clips", None),
        ("plain", "clips", None),
        ("both", "clips", {"units": "units.csv"}),
        ("units", "clips", {"units": "units.csv"}),
        ("talks", ["video", "audio"], None),
        ("traces", "audio", None),
    ],
)
def test_raw_files_give_the_probabilities_in_labels_csv(name, files, tables):
    table, skipped = predict(get_model_path(name), files, tables)
    expected = read_labels(name)
    assert skipped.empty and len(table) == {"talks": 8, "traces": 32}.get(name, 18)
    assert expected["p_calm"].std() > 0.01
    numbers = ["start", "end", *COLUMNS]
    np.testing.assert_allclose(table[numbers], expected[numbers], atol=1e-5)
    assert table["label"].tolist() == expected["label"].tolist()
    pd.testing.assert_frame_equal(*(frame.filter(["unfamiliar"]) for frame in (table, expected)))


def test_a_views_published_table_is_of_unprocessed_audio():
    stored = pd.read_parquet("results/corpora/clips/features/audio.parquet")
    (expected,) = load_extractor(CompareView()).describe([read_audio("clips/00.wav")])
    np.testing.assert_allclose(stored.iloc[0, 1:].astype(float), expected.values, rtol=1e-6)


def test_only_the_robust_model_ignores_gain(tmp_path):
    for number in range(18):
        samples, rate = soundfile.read(f"clips/{number:02}.wav")
        soundfile.write(tmp_path / f"{number:02}.wav", samples / 4, rate, "FLOAT")
    robust, non_robust = (
        predict(get_model_path(name), tmp_path).table for name in ("voice", "plain")
    )
    np.testing.assert_allclose(robust[COLUMNS], read_labels("voice")[COLUMNS], atol=1e-3)
    assert (non_robust["p_calm"] - read_labels("plain")["p_calm"]).abs().mean() > 0.05
    assert "unfamiliar" not in non_robust


def test_a_prediction_does_not_depend_on_other_files():
    table, _ = predict(get_model_path("voice"), "clips/17.wav")
    np.testing.assert_allclose(table[COLUMNS], read_labels("voice")[COLUMNS][17:], atol=1e-5)


def test_out_of_distribution_non_speech_is_skipped(tmp_path, capsys):
    for name, samples in make_non_speech_sounds().items():
        soundfile.write(tmp_path / f"{name}.wav", samples, RATE)
    assert command.run_predict(get_model_path("voice"), [tmp_path], []) == 1
    printed, captured = capsys.readouterr()
    assert len(printed.splitlines()) == 1
    for name in make_non_speech_sounds():
        assert f"{name}.wav: no label: this is no speech" in captured
    table, skipped = predict(get_model_path("voice"), [tmp_path, "clips/03.wav"])
    assert table["file"].tolist() == ["clips/03.wav"] and len(skipped) == len(
        make_non_speech_sounds()
    )

    (tmp_path / "units.csv").write_text("file,brow,lip\nhiss.wav,0.5,0.5\n")
    table, skipped = predict(
        get_model_path("both"), tmp_path / "hiss.wav", {"units": tmp_path / "units.csv"}
    )
    assert table.empty and skipped["reason"].tolist() == [REJECTION_REASON]


def test_speech_from_another_setting_is_labelled_and_marked(tmp_path, capsys):
    # Played faster, it is the voice of a much smaller speaker.
    soundfile.write(tmp_path / "child.wav", synthesise_speech([0.5, 0.5], 0.3, 60), int(1.5 * RATE))
    assert command.run_predict(get_model_path("voice"), [tmp_path, Path("clips/03.wav")], []) == 0
    printed, captured = capsys.readouterr()
    assert pd.read_csv(io.StringIO(printed))["unfamiliar"].tolist() == [True, False]
    assert "1 of 2 segments sound unfamiliar" in captured


def load_edited_model(name, **changes):
    """The model with changes to its last view's recipe."""
    loaded = Model.load(get_model_path(name))
    *views, last = loaded.description.views
    update = {"views": [*views, last.model_copy(update=changes)]}
    return dataclasses.replace(loaded, description=loaded.description.model_copy(update=update))


def test_other_features_than_those_trained_on_are_refused():
    columns = Model.load(get_model_path("voice")).description.views[0].columns
    with pytest.raises(InputError, match="no longer gives the features"):
        predict(load_edited_model("voice", columns=columns[::-1]), "clips/00.wav")
    with pytest.raises(InputError, match="not understood"):
        predict(load_edited_model("voice", settings={"extractor": "future"}), "clips/00.wav")
    with pytest.warns(match=r"trained with opensmile 1\.0"):
        predict(load_edited_model("voice", versions={"opensmile": "1.0"}), "clips/00.wav")


def test_predicting_from_audio_imports_nothing_heavy():
    script = (
        "import sys; from affectflow.model.predict import predict;"
        f"assert len(predict('{get_model_path('voice')}', 'clips/00.wav').table) == 1;"
        "assert not {'torch', 'sklearn', 'snakemake', 'matplotlib'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
