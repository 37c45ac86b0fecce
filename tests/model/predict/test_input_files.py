"""The files that `predict` reads, and the reasons for which it skips others."""

import io
import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile

from affectflow.commands import predict as command
from affectflow.errors import InputError
from affectflow.model.predict import predict
from trained_models import COLUMNS, RATE, get_model_path, read_labels, synthesise_speech

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    "samples", [synthesise_speech([1], 0)[1600:3200], np.eye(1, 1700, 1650)[0] / 2]
)
def test_the_shortest_clips_get_a_label_or_a_reason(tmp_path, samples):
    soundfile.write(tmp_path / "short.wav", samples, RATE)
    table, skipped = predict(get_model_path("voice"), tmp_path)
    assert len(table) + len(skipped) == 1 and table[COLUMNS].notna().all(axis=None)


def test_files_of_one_name_stay_apart_and_a_file_counts_once(tmp_path):
    for directory, clip in (("anna", "00"), ("bob", "01")):
        (tmp_path / directory).mkdir()
        shutil.copy(f"clips/{clip}.wav", tmp_path / directory / "Take 1.WAV")
    (tmp_path / "bob" / "._Take 1.WAV").write_text("a resource fork")
    table, skipped = predict(get_model_path("voice"), [tmp_path, tmp_path / "bob" / "Take 1.WAV"])
    assert skipped.empty
    np.testing.assert_allclose(table[COLUMNS], read_labels("voice")[COLUMNS][:2], atol=1e-5)


def test_the_command_prints_csv_and_lists_what_it_cannot_use(tmp_path, capsys):
    (tmp_path / "empty.wav").touch()
    (tmp_path / "nothing").mkdir()
    (tmp_path / "phone.amr").write_text("broken")
    soundfile.write(tmp_path / "silent.wav", np.zeros(RATE), RATE)
    soundfile.write(tmp_path / "short.wav", synthesise_speech([1], 0)[:480], RATE)
    bad = [tmp_path, tmp_path / "nothing", Path("absent.wav")]
    assert command.run_predict(get_model_path("voice"), [*bad, Path("clips/03.wav")], []) == 0
    printed, captured = capsys.readouterr()
    table = pd.read_csv(io.StringIO(printed))
    assert list(table) == ["file", "start", "end", "label", *COLUMNS, "unfamiliar"]
    assert table["file"].tolist() == ["clips/03.wav"]
    for line in ("empty.wav: the file is empty.", "silent.wav: the audio is", "short.wav: too"):
        assert line in captured
    assert "phone.amr: it is no audio or video" in captured
    assert "absent.wav: the file cannot" in captured and "nothing: the folder holds no" in captured
    assert command.run_predict(get_model_path("voice"), bad, []) == 1
    assert capsys.readouterr().out == "file,start,end,label,p_calm,p_excited,unfamiliar\n"


def test_an_unusual_suffix_is_read_and_a_name_that_is_not_utf8_is_reported(tmp_path, capsys):
    soundfile.write(tmp_path / "anna.caf", *soundfile.read("clips/03.wav"))
    shutil.copy("clips/03.wav", tmp_path / os.fsdecode(b"Jos\xe9.wav"))
    for name in ("notes.txt", "more.txt"):
        (tmp_path / name).write_text("what was said\n" * 200)
    assert command.run_predict(get_model_path("voice"), [tmp_path], []) == 0
    printed, captured = capsys.readouterr()
    table = pd.read_csv(io.StringIO(printed))
    np.testing.assert_allclose(table[COLUMNS], read_labels("voice")[COLUMNS][3:4], atol=1e-5)
    assert r"Jos\xe9.wav: its name is not UTF-8" in captured
    assert captured.count("Skipped") == 2 and "(files like it: 2)" in captured


def test_a_face_model_skips_audio_only_files():
    table, skipped = predict(get_model_path("talks"), "audio/0.wav")
    assert table.empty and set(skipped["reason"]) == {
        "the model needs video, and this file is audio"
    }


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"channels": "anna,anna"}, "a different name"),
        ({"tiers": "{speaker}"}, "--annotations, which is missing"),
        ({"annotations": "absent.rttm"}, "no such annotations"),
        ({"format": "elan"}, "none of csv, textgrid, eaf"),
        ({"output": "units.csv/out"}, "no folder that can be written to"),
    ],
)
def test_wrong_flags_are_refused(flags, message):
    with pytest.raises(InputError, match=message):
        predict(get_model_path("voice"), "clips/00.wav", **flags)
