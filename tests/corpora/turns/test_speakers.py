"""The speakers that tiers and turns give the segments."""

import pytest

from affectflow.core.groups import compute_dyads
from affectflow.errors import InputError
from annotated import (
    format_rttm,
    format_textgrid,
    list_rows,
)
from conversations import BY_SPEAKER, COLUMNS, build_grids, read_segments


def test_a_diarised_speaker_takes_the_name_of_the_overlapping_tier(tmp_path):
    turns = format_rttm("a", (1, 4, "SPEAKER_01"), (4, 8, "SPEAKER_00"), (20, 22, "SPEAKER_01"))
    files = {"a.rttm": turns, "a.TextGrid": format_textgrid({"anna_emotion": [(1, 4, "sad")]})}
    assert list_rows(read_segments(tmp_path, files, **BY_SPEAKER)[0], *COLUMNS) == [
        (1, 4, "anna", "sad"),
        (4, 8, "a/SPEAKER_00", ""),
        (20, 22, "anna", ""),
    ]


def test_turns_assign_speakers_to_manifest_rows(tmp_path):
    files = {"a.rttm": format_rttm("a", (0, 5, "anna"), (5, 9, "ben"))}
    manifest = "file,start,end,label\na.wav,1,4,sad\na.wav,4.5,8,happy\n"
    assert list_rows(read_segments(tmp_path, files, manifest)[0], *COLUMNS) == [
        (1, 4, "anna", "sad"),
        (4.5, 8, "ben", "happy"),
    ]


@pytest.mark.parametrize(
    ("speaker_lists", "speakers", "dyads", "expected_note"),
    [
        ([["spk0", "spk1"], ["spk2", "spk3"], ["spk2", "spk3"]], 4, 2, ""),
        ([["P01", "P02"], ["P03", "P04"], ["P1", "P05"]], 5, 2, ""),
        ([["P01", "P02"]] * 3, 2, 1, "taken for one person"),
        ([["P1"], ["P1"], ["P1"], ["P2"]], 2, 2, "taken for one person"),
        ([["interviewer", "anna"], ["interviewer", "ben"]], 3, 1, "taken for one person"),
        ([["Kind", "Mutter"]] * 3, 2, 1, "taken for one person"),
    ],
)
def test_speaker_names_are_merged_across_recordings(
    tmp_path, speaker_lists, speakers, dyads, expected_note
):
    segments, inventory = read_segments(tmp_path, *build_grids(*speaker_lists), **BY_SPEAKER)
    assert (segments["speaker"].nunique(), compute_dyads(segments).nunique()) == (speakers, dyads)
    assert [expected_note in note for note in inventory.notes] == [True] * bool(expected_note)


def test_a_manifest_without_speakers_needs_annotations_that_name_them(tmp_path):
    with pytest.raises(InputError, match="needs a column 'speaker'"):
        read_segments(tmp_path, {"a.TextGrid": format_textgrid({"mood": [(1, 2, "sad")]})})


def test_a_tier_speaker_matches_the_manifest_speaker_of_the_same_name(tmp_path):
    manifest = "file,speaker\nr0.wav,A\nr1.wav,A\n"
    segments, _ = read_segments(tmp_path, build_grids(["A"], ["A"])[0], manifest, **BY_SPEAKER)
    assert segments["speaker"].tolist() == ["A", "A"]


def test_a_turn_of_an_unidentified_speaker_is_kept_beside_the_named_ones(tmp_path):
    files = {"a.rttm": format_rttm("a", (0, 5, "anna"), (0, 5.1, "SPEECH"), (6, 9, "UNKNOWN"))}
    segments, _ = read_segments(tmp_path, files)
    assert list_rows(segments, "start", "end", "speaker") == [(0, 5, "anna"), (6, 9, "a/unknown")]
