"""The labels and raters' votes that tiers give the segments."""

import pytest

from affectflow.errors import InputError
from annotated import (
    format_eaf,
    format_rttm,
    format_textgrid,
    list_rows,
)
from conversations import BY_SPEAKER, COLUMNS, TALK_TIERS, read_segments


def test_raters_with_different_boundaries_vote_on_the_same_segments(tmp_path):
    tiers = {
        "anna_rita": [(1, 5, "sad"), (10, 20, "happy")],
        "anna_sam": [(1.2, 5.4, "sad"), (10.1, 14, "angry"), (14, 19.8, "happy"), (30, 32, "sad")],
    }
    segments, inventory = read_segments(
        tmp_path, {"a.TextGrid": format_textgrid(tiers)}, tiers="{speaker}_{rater}"
    )
    assert list_rows(segments, "start", "end", "votes_angry", "votes_happy", "votes_sad") == [
        (1, 5, 0, 0, 2),
        (10.1, 14, 1, 1, 0),
        (14, 19.8, 0, 2, 0),
        (30, 32, 0, 0, 1),
    ]
    assert inventory.excluded == []


def test_a_directory_for_each_rater_gives_votes_and_an_export_does_not(tmp_path):
    grid = format_textgrid({"mood": [(1, 2, "sad")]})
    files = {"rita/a.TextGrid": grid, "rita/a.txt": "1\t2\tsad\n", "sam/a.TextGrid": grid}
    segments, _ = read_segments(tmp_path, files, "file,speaker\na.wav,anna\n")
    assert list_rows(segments, "speaker", "votes_sad") == [("anna", 2)]


def test_raters_who_share_a_template_are_identified_by_directory(tmp_path):
    files = {
        f"{rater}/a.eaf": format_eaf(
            [1000, 3000], {'TIER_ID="mood" ANNOTATOR="lab"': [("a1", 0, 1, label)]}
        )
        for rater, label in {"rita": "sad", "sam": "sad", "tom": "happy"}.items()
    }
    segments, inventory = read_segments(tmp_path, files, "file,speaker\na.wav,anna\n")
    assert list_rows(segments, "label", "votes_happy", "votes_sad") == [("sad", 1, 2)]
    assert "each counts as a rater: rita, sam, tom" in inventory.notes[0]


def test_files_of_one_stem_are_identified_by_directory(tmp_path):
    files = {"x/a.txt": "1\t2\tsad\n", "y/a.txt": "1\t2\thappy\n", "a.txt": "1\t2\tangry\n"}
    segments, inventory = read_segments(tmp_path, files, "file,speaker\nx/a.wav,1\ny/a.wav,2\n")
    assert list_rows(segments, "speaker", "label") == [("1", "sad"), ("2", "happy")]
    assert "could be about" in inventory.excluded[0].reason


def test_a_tier_may_mix_numeric_codes_and_text_labels(tmp_path):
    files = {"a.txt": "1\t2\t1\n3\t4\t2\n5\t6\tother\n"}
    segments, _ = read_segments(tmp_path, files, "file,speaker\na.wav,anna\n")
    assert segments["label"].tolist() == ["1", "2", "other"]


def test_without_a_pattern_one_class_tier_is_read_and_several_raise(tmp_path):
    tiers = {"words": [(1, 2, "so what do you think")], "mood": [(1, 2, "sad")]}
    manifest = "file,speaker\na.wav,anna\n"
    assert read_segments(tmp_path, {"a.TextGrid": format_textgrid(tiers)}, manifest)[0][
        "label"
    ].tolist() == ["sad"]
    with pytest.raises(InputError, match=r"several tiers.*mood, gaze"):
        read_segments(
            tmp_path, {"a.TextGrid": format_textgrid(tiers | {"gaze": [(1, 2, "away")]})}, manifest
        )


def test_labels_are_assigned_to_speakers_by_turn_overlap(tmp_path):
    turns = format_rttm("a", (0, 5, "anna"), (2, 2.6, "ben"), (4.8, 9, "ben"), (10, 30, "anna"))
    segments, inventory = read_segments(
        tmp_path, {"a.rttm": turns, "a.txt": "0.1\t5.2\tsad\n15\t18\thappy\n"}
    )
    assert list_rows(segments, *COLUMNS) == [
        (0.1, 5, "anna", "sad"),
        (2, 2.6, "ben", ""),
        (4.8, 9, "ben", ""),
        (10, 15, "anna", ""),
        (15, 18, "anna", "happy"),
        (18, 30, "anna", ""),
    ]
    assert inventory.excluded == []


def test_a_point_labels_the_turn_that_contains_it(tmp_path):
    files = {"a.rttm": format_rttm("a", (0, 5, "anna")), "a.txt": "2\t2\tsad\n7\t7\tsad\n"}
    segments, inventory = read_segments(tmp_path, files)
    assert list_rows(segments, *COLUMNS) == [(0, 5, "anna", "sad")]
    assert "at 7 s" in inventory.excluded[0].item


def test_a_partners_label_is_not_assigned_to_the_manifest_speaker(tmp_path):
    manifest = "file,speaker,start,end\na.wav,anna,1,4\na.wav,anna,5,7\n"
    segments, inventory = read_segments(
        tmp_path, {"a.TextGrid": format_textgrid(TALK_TIERS)}, manifest, **BY_SPEAKER
    )
    assert list_rows(segments, "label") == [("happy",), ("",)]
    assert any("ben in" in line.reason for line in inventory.excluded)
