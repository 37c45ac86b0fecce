"""How `predict` segments long recordings: by VAD, turns, tiers and channels."""

import dataclasses
import shutil

import numpy as np
import pandas as pd
import pytest
import soundfile
from parselmouth.praat import call

from affectflow.errors import InputError
from affectflow.model.format import Model
from affectflow.model.predict import predict
from trained_models import RATE, get_model_path, synthesise_speech

pytestmark = pytest.mark.slow


def test_a_long_recording_becomes_a_timeline(tmp_path):
    soundfile.write(tmp_path / "long.flac", synthesise_speech([0, 1, 1, 0], 2, voice=50), RATE)
    table, _ = predict(get_model_path("voice"), tmp_path)
    assert table["label"].tolist() == ["calm", "excited", "excited", "calm"]
    # Each second of speech is widened to the 1.6 s of the clips that were trained on.
    np.testing.assert_allclose(table["start"], 1.7 + 3 * np.arange(4), atol=0.15)
    np.testing.assert_allclose(table["end"] - table["start"], 1.6, atol=0.001)


def test_a_model_of_conversations_cuts_a_new_one_however_long_its_turns_were(long_talk):
    loaded = Model.load(get_model_path("voice"))
    assert not loaded.description.has_speaker_turns
    for in_turns, segments in ((False, 1), (True, 4)):
        description = loaded.description.model_copy(
            update={"longest_segment": 60, "has_speaker_turns": in_turns}
        )
        table, _ = predict(dataclasses.replace(loaded, description=description), long_talk)
        assert len(table) == segments


def write_rttm(directory, *turns):
    lines = [
        f"SPEAKER talk 1 {onset} {offset - onset} <NA> <NA> {speaker} <NA> <NA>"
        for speaker, onset, offset in turns
    ]
    (directory / "talk.rttm").write_text("\n".join(lines))
    return directory / "talk.rttm"


def test_turns_without_a_pause_stay_apart_and_a_long_one_is_cut(tmp_path):
    quick = synthesise_speech([0, 1, 0], 0, voice=50)
    soundfile.write(
        tmp_path / "talk.wav", np.concatenate([quick, synthesise_speech([1] * 4, 2, 50)]), RATE
    )
    turns = [("SPEAKER_00", 0, 1), ("SPEAKER_01", 1, 2), ("SPEAKER_00", 2, 3)]
    path = write_rttm(tmp_path, *turns, ("SPEAKER_01", 3, 17), ("SPEAKER_00", 6, 6.05))
    table, skipped = predict(get_model_path("voice"), tmp_path, annotations=path)
    assert list(table)[:5] == ["file", "speaker", "start", "end", "label"]
    assert list(table[["speaker", "start", "end"]][:3].itertuples(index=False)) == turns
    assert table["speaker"][3:].tolist() == ["SPEAKER_01"] * 4
    assert ((table["start"] + table["end"])[3:] // 2).tolist() == [5, 8, 11, 14]
    assert skipped[["start", "end"]].to_numpy().tolist() == [[6, 6.05]]


def test_windows_end_where_the_speaker_changes(tmp_path):
    shutil.copy("audio/0.wav", tmp_path / "talk.wav")
    path = write_rttm(tmp_path, ("anna", 0, 1.8), ("ben", 1.8, 3.8))
    table, _ = predict(get_model_path("traces"), tmp_path, annotations=path)
    spans = table.groupby("speaker").agg({"start": "min", "end": "max", "time": "count"})
    assert spans.to_numpy().tolist() == [[0, 1.8, 4], [1.8, 3.8, 4]]


def test_tiers_name_the_speakers_and_predicted_tiers_are_ignored(long_talk, tmp_path):
    grid = call("Create TextGrid", 0, 14, "Zoë_words Al_words", "")
    for tier, start in ((1, 1.8), (2, 4.8)):
        call(grid, "Insert boundary", tier, start)
        call(grid, "Insert boundary", tier, start + 1.4)
        call(grid, "Set interval text", tier, 2, "well, I do not know")
    grid.save(str(long_talk.with_suffix(".TextGrid")))
    data, out = long_talk.parent, tmp_path / "out"
    with pytest.raises(InputError, match=r"names no speaker.*Zoë_words, Al_words"):
        predict(get_model_path("voice"), data, annotations=data)
    with pytest.warns(match="does not say who speaks in clips/00.wav"):
        table, skipped = predict(
            get_model_path("voice"),
            [data, "clips/00.wav"],
            annotations=data,
            tiers="{speaker}_words",
            format="eaf",
            output=out,
        )
    assert table["speaker"].tolist() == ["Zoë", "Al", "", "", ""] and skipped.empty
    np.testing.assert_allclose(table["start"], [1.8, 4.8, 8, 11, 0], atol=0.15)
    assert 'TIER_ID="Zoë (model)"' in (out / "talk.eaf").read_text(encoding="utf-8")
    with pytest.raises(InputError, match="says nothing of who speaks"):
        predict(get_model_path("voice"), data, annotations=out, tiers="{speaker}")


def test_each_channel_is_one_person_and_a_file_that_lacks_one_is_skipped(tmp_path):
    anna, ben = (
        np.pad(synthesise_speech([0, 0], 3, 50), (0, 2 * RATE)),
        np.pad(synthesise_speech([1, 1], 3, 51), (2 * RATE, 0)),
    )
    both = np.column_stack([anna, ben])
    soundfile.write(tmp_path / "talk.wav", both + 10 ** (-15 / 20) * both[:, ::-1], RATE)
    table, skipped = predict(
        get_model_path("voice"), [tmp_path, "clips/00.wav"], channels="anna, ben"
    )
    assert table["speaker"].tolist() == ["anna", "ben", "anna", "ben"]
    np.testing.assert_allclose(table["start"], [3, 5, 7, 9], atol=0.15)
    assert skipped["reason"].tolist() == ["there is no channel 2: the sound has only 1"]
    second, _ = predict(get_model_path("voice"), tmp_path, channels=["", "ben"])
    pd.testing.assert_frame_equal(second, table[1::2].reset_index(drop=True))
