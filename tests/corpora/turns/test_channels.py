"""Recordings with one speaker on each channel."""

import numpy as np
import pytest
import soundfile

from affectflow.core.groups import compute_dyads
from affectflow.corpora.registry import scan_corpus
from affectflow.errors import InputError
from annotated import (
    format_textgrid,
    list_rows,
    write_corpus,
)
from conversations import BY_SPEAKER, COLUMNS, TALK_TIERS, read_segments


def test_each_channel_is_a_separate_recording(tmp_path):
    manifest = "file,speaker,Channel\na.wav,anna,left\na.wav,ben,2\nb.wav,cleo,\n"
    segments, inventory = read_segments(
        tmp_path, {"a.TextGrid": format_textgrid(TALK_TIERS)}, manifest, **BY_SPEAKER
    )
    channels = {recording.id: recording.channel for recording in inventory.recordings}
    assert channels == {"a_channel1": 1, "a_channel2": 2, "b": 0}
    assert list_rows(segments, "recording", "start", "label")[:3] == [
        ("a_channel1", 1, "happy"),
        ("a_channel1", 10, "sad"),
        ("a_channel2", 3, "sad"),
    ]
    assert compute_dyads(segments[:3]).nunique() == 1


@pytest.mark.parametrize(
    ("speakers", "tiers"),
    [(("a/child", "a/mother"), ("child", "mother")), ("xy", ("left", "right"))],
)
def test_a_tier_matches_its_channel_by_role_or_side(tmp_path, speakers, tiers):
    manifest = f"file,speaker,channel\na.wav,{speakers[0]},1\na.wav,{speakers[1]},2\n"
    grid = format_textgrid({tiers[0]: [(1, 4, "happy")], tiers[1]: [(3, 8, "sad")]})
    segments, _ = read_segments(tmp_path, {"a.TextGrid": grid}, manifest, tiers="{speaker}")
    assert list_rows(segments, *COLUMNS) == [
        (1, 4, speakers[0], "happy"),
        (3, 8, speakers[1], "sad"),
    ]


def test_a_non_numeric_channel_column_is_metadata(tmp_path):
    segments, inventory = read_segments(tmp_path, {}, "file,speaker,channel\na.wav,1,phone\n")
    assert (inventory.recordings[0].channel, segments["channel"].tolist()) == (0, ["phone"])
    with pytest.raises(InputError, match="line 2: '0' is no channel"):
        read_segments(tmp_path, {}, "file,speaker,channel\na.wav,1,0\na.wav,2,1\n")


@pytest.mark.parametrize(
    ("noise_columns", "channel_values", "channels"),
    [
        ([0], ("01", "02"), {"a": 0, "b": 0}),
        ([0], ("0", "1"), {"a": 0, "b": 0}),
        ([0, 0], ("1", "2"), {"a": 0, "b": 0}),
        ([0, 1], ("4", "7"), {"a": 0, "b": 0}),
        ([0, 1], ("1", "2"), {"a_channel1": 1, "b_channel2": 2}),
    ],
)
def test_numbers_are_channels_only_if_the_files_have_them(
    tmp_path, noise_columns, channel_values, channels
):
    corpus = write_corpus(
        tmp_path, "file,speaker,channel\na.wav,1,{}\nb.wav,2,{}\n".format(*channel_values), {}
    )
    noise = np.random.default_rng(0).normal(0, 0.1, (8000, 2))
    for name in "ab":
        soundfile.write(tmp_path / f"{name}.wav", noise[:, noise_columns], 16000)
    inventory = scan_corpus(corpus)
    assert {recording.id: recording.channel for recording in inventory.recordings} == channels
    assert inventory.details["channel"].tolist() == list(channel_values)
    assert len(inventory.notes) == ("a" in channels)
