"""Long tables and traces, and ratings in a manifest."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from affectflow.config.corpora import RavdessCorpus
from affectflow.corpora.annotations.items import item_code
from affectflow.corpora.label_columns import find_rated_columns, get_long_ratings
from affectflow.corpora.traces import interpolate_trace
from affectflow.errors import InputError
from affectflow.storage import read_table, write_table
from annotated import list_rows, read_corpus, write_corpus, write_files

CLIPS_MANIFEST = "file,speaker\n007.wav,1\nb.wav,2\nc.wav,3\n"
TALK_MANIFEST = "file,speaker\ntalk.wav,1\n"
SPEECH = {"speech": [(1, 4), (6, 10), (20, 25)], "segmentation": "vad"}
RATED = "segment,rater,arousal,heard\n007,r1,1.5,sad\n007,r2,2.5,sad\nb,r2,4,happy\nb,r1,,sad\n"


def read_segments(directory, files, manifest=CLIPS_MANIFEST, speech=(), **settings):
    return read_corpus(write_corpus(directory, manifest, files, **settings), speech)


def list_ratings(segments, name):
    return list_rows(get_long_ratings(segments, name), "row", "rater", "value")


@pytest.mark.parametrize(
    "files",
    [
        {"r.csv": RATED},
        {"r.csv": RATED.replace(",", ";").replace(".", ",")},
        {"r.txt": RATED.replace(",", "\t").encode("utf-16")},
        {"r.csv": RATED.replace("007", "7").replace("rater", "Annotator").replace(",,", ",NA,")},
        {"r.csv": RATED.replace("segment", "file").replace("b,", "D:\\study\\b.wav,")},
        {"r.csv": RATED, "r (1).csv": RATED.replace("r1", "R1")},
        {"r.csv": RATED.replace("arousal,heard", "AROUSAL,Heard")},
        {"r1.csv": "segment,arousal,heard\n007,1.5,sad\nb,,sad\n"}
        | {"r2.csv": "segment,Arousal,heard\n007,2.5,Sad\nb,4,happy\n"}
        | {"r2 (1).csv": "segment,Arousal,heard\n007,2.5,Sad\n", "~$r1.xlsx": "locked"},
    ],
)
def test_numeric_columns_are_ratings_and_text_columns_are_votes(tmp_path, files):
    options = (
        {"missing_labels": []} if any("NA" in str(content) for content in files.values()) else {}
    )
    segments, inventory = read_segments(tmp_path, files, **options)
    write_table(segments, tmp_path / "stored.parquet")
    segments = read_table(tmp_path / "stored.parquet")
    assert find_rated_columns(segments) == ["arousal"]
    assert list_rows(segments, "arousal", "heard") == [(2, "sad"), (4, ""), ("", "")]
    actual = [
        (row, rater.lower(), value) for row, rater, value in list_ratings(segments, "arousal")
    ]
    assert actual == [(0, "r1", 1.5), (0, "r2", 2.5), (1, "r2", 4)]
    assert segments.filter(like="votes").to_dict("list") == {
        "heard_votes_happy": [0, 1, 0],
        "heard_votes_sad": [2, 1, 0],
    }
    assert (inventory.excluded, inventory.notes) == ([], [])


def test_the_latest_page_answer_wins_and_a_skip_gives_no_label(tmp_path):
    def format_page(*answers):
        rows = [
            f"{item_code(s)},rita,{answer},yes,2026-05-01T{time}:00Z\n"
            for s, answer, time in answers
        ]
        return "item,rater,label,suggested,answered\n" + "".join(rows)

    files = {
        "second.csv": format_page(("007", "sad", "10:00"), ("b", "sad", "10:01")),
        "first.csv": format_page(
            ("007", "happy", "11:00"), ("b", "sad", "10:01"), ("c", "", "11:01")
        ),
    }
    segments, inventory = read_segments(tmp_path, files)
    assert list_rows(segments, "label", "suggested") == [("happy", "yes"), ("sad", "yes"), ("", "")]
    assert not segments.filter(like="votes").size
    assert inventory.excluded == []


def test_answers_merge_with_manifest_labels_and_votes(tmp_path):
    files = {"r.csv": "segment,rater,label\n007,x,HAPPY\nb,x,HAPPY\n"}
    labelled = "file,speaker,label\n007.wav,1,sad\nb.wav,2,\nc.wav,3,Happy\n"
    segments, inventory = read_segments(tmp_path, files, labelled)
    assert segments["label"].tolist() == ["sad", "Happy", "Happy"]
    assert "kept for 1 segments, such as 007" in inventory.notes[0]
    voted = "file,speaker,votes_sad,votes_happy\n007.wav,1,1,0\nb.wav,2,1,1\n"
    segments, _ = read_segments(tmp_path, files, voted)
    assert list_rows(segments, "label", "votes_happy", "votes_sad") == [("", 1, 1), ("happy", 2, 1)]


def test_ratings_merge_with_manifest_ratings(tmp_path):
    files = {"r.csv": "segment,rater,arousal\n007,x,2\nb,x,3\n"}
    segments, _ = read_segments(
        tmp_path, files, "file,speaker,arousal\n007.wav,1,4.5\nb.wav,2,\nc.wav,3,1\n"
    )
    assert segments["arousal"].tolist() == [3.25, 3, 1]


def test_a_built_in_corpus_keeps_its_classes_beside_ratings_of_the_same_name(tmp_path):
    clip = "03-01-05-02-01-01-12"
    write_files(tmp_path, {f"{clip}.wav": "", "r.csv": f"file,rater,arousal\n{clip}.wav,x,4\n"})
    segments, inventory = read_corpus(RavdessCorpus(path=tmp_path, annotations=tmp_path / "r.csv"))
    assert (segments["arousal"].tolist(), list_ratings(segments, "arousal")) == (
        ["high"],
        [(0, "x", 4)],
    )
    assert inventory.label_files == [tmp_path / "r.csv"]


def test_label_next_rows_match_segments_by_name_or_time(tmp_path):
    table = (
        "segment,recording,file,speaker,start,end,label,suggested\n"
        "talk_00001000,talk,talk.wav,1,1,4,sad,yes\n"
        "talk_00006032,talk,talk.wav,1,6.032,10.1,happy,yes\n"
        "talk_00020000,talk,talk.wav,1,20,25,,yes\n"
    )
    before = read_segments(tmp_path, {}, TALK_MANIFEST, **SPEECH)[1]
    segments, inventory = read_segments(
        tmp_path, {"label_next.csv": table}, TALK_MANIFEST, **SPEECH
    )
    assert list_rows(segments, "label", "suggested") == [("sad", "yes"), ("happy", "yes"), ("", "")]
    assert inventory.recordings == before.recordings


def test_unmatched_rows_are_listed(tmp_path):
    files = {
        "r.csv": "file,start,end,rater,label\ntalk,0,11,x,sad\ntalk,20,21,x,sad\nzz,0,1,x,sad\n",
        "page.csv": "item,rater,label\ni000000000000,x,sad\n",
        "ages.csv": "name,age\nanna,3\n",
        "guess.csv": "file,label,p_sad,p_happy\ntalk.wav,happy,0.1,0.9\n",
        "zz.txt": "1\t2\tsad\n",
    }
    segments, inventory = read_segments(tmp_path, files, TALK_MANIFEST, **SPEECH)
    assert segments["label"].fillna("").tolist() == ["sad", "sad", ""]
    assert sorted(line.item.rpartition("/")[2] for line in inventory.excluded) == [
        "ages.csv",
        "guess.csv",
        "page.csv, line 2",
        "r.csv, line 3",
        "r.csv, line 4",
        "zz.txt",
    ]
    assert "not used: 6," in inventory.notes[0]


def test_intervals_segment_an_unsegmented_file_unless_they_cover_it(tmp_path):
    table = "file,start,end,rater,label\nb.wav,2,4,x,sad\nb.wav,5,9,x,happy\n"
    clips = "file,start,end,rater,label\nc.wav,0,59.9,x,sad\n"
    segments, _ = read_segments(tmp_path, {"r.csv": table, "clips.csv": clips})
    assert segments["label"].dropna().to_dict() == {"b_2-4": "sad", "b_5-9": "happy", "c": "sad"}


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("segment,rater,arousal\nb,x,1\nc,x,2\n007,x,high\n", "line 4, 'arousal': 'high' is no p"),
        ("segment,rater,arousal\nb,x,1\nc,x,-99\n", "line 3, 'arousal': '-99' could be"),
        ("file,time,rater,arousal\nb,0,x,1\nb,0.1,x,999\nb,0.2,x,2\n", "'999' could be"),
        ("segment,rater,arousal\nb,x,(0.1)\nc,x,0.2-\n007,x,1\n", "line 2.*is no plain"),
        ("segment,rater,label\nb,x,sad\nc,x,NA\n", "line 3, 'label': 'NA' could be"),
        ("segment,person,label\nb,x,sad\nb,y,happy\n", "line 3.*`rater`"),
        ("file,rater,label,answered\nb,r,sad,12/03/2024\nb,r,calm,13/03/2024\n", "is later"),
    ],
)
def test_ambiguous_tables_raise(tmp_path, table, cause):
    with pytest.raises(InputError, match=f"r.csv.*{cause}"):
        read_segments(tmp_path, {"r.csv": table})


def test_a_trace_is_averaged_over_segments_and_interpolated_at_windows(tmp_path):
    files = {
        "r.csv": "file,time,rater,arousal\n" + "".join(f"talk,{t},x,{2 * t}\n" for t in range(12)),
        "y/talk.csv": "time (ms),arousal\n" + "".join(f"{t}000,{-t}\n" for t in range(61)),
    }
    segments, _ = read_segments(tmp_path, files, TALK_MANIFEST, **SPEECH)
    assert segments["arousal_ratings"].tolist() == [[5, -2.5], [16, -8], [-22.5]]
    segments, _ = read_segments(
        tmp_path,
        {},
        TALK_MANIFEST,
        segmentation="windows",
        windows={"step": 7.5},
        scales={"arousal": [-60, 60]},
    )
    assert segments["arousal_ratings"].tolist()[:3] == [[0, 0], [15, -7.5], [-15]]
    assert segments["arousal_raters"].tolist()[1:3] == [["x", "y"], ["y"]]


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(st.floats(-1, 1), min_size=1, max_size=30), st.floats(0.04, 3))
def test_trace_interpolation_equals_numpys(values, step):
    times, query_times = (np.arange(len(values)) * step).round(6), np.arange(-2, 40) / 4
    actual = interpolate_trace(times, np.array(values)[:, None], query_times)[:, 0]
    np.testing.assert_allclose(
        actual, np.interp(query_times, times, values, np.nan, np.nan), atol=1e-8
    )


def test_a_trace_is_not_interpolated_across_a_gap():
    times = np.array([0, 1, 2, 3, 50, 51.0])
    assert np.isnan(interpolate_trace(times, np.ones((6, 1)), np.array([2.5, 20]))).tolist() == [
        [0],
        [1],
    ]


def test_fractions_in_a_manifests_rater_columns_are_ratings_and_never_votes(tmp_path):
    manifest = 'file,speaker,rater_a,rater_b\na.wav,1,"1,5",2\nb.wav,2,,"3,25"\nc.wav,3,,\n'
    segments, _ = read_segments(tmp_path, {}, manifest)
    assert list_rows(segments, "label") == [(1.75,), (3.25,), ("",)]
    assert list_ratings(segments, "label") == [(0, "a", 1.5), (0, "b", 2), (1, "b", 3.25)]
    assert not segments.filter(like="votes").size


def test_integers_in_rater_columns_give_votes_and_ratings(tmp_path):
    segments, _ = read_segments(
        tmp_path, {}, "file,speaker,rater_a,rater_b\na.wav,1,1,1\nb.wav,2,2,1\n"
    )
    assert list_rows(segments, "label", "votes_1") == [("1", 2), ("", 1)]
    assert list_ratings(segments, "label")[2:] == [(1, "a", 2), (1, "b", 1)]


@pytest.mark.parametrize("column_template", ["rater_{n}_{target}", "Rater {target} {n}"])
@pytest.mark.parametrize("is_manifest", [True, False])
def test_rater_columns_on_several_targets_rate_each_of_them(tmp_path, column_template, is_manifest):
    names = [
        column_template.format(n=n, target=target)
        for n in (1, 2)
        for target in ("arousal", "valence")
    ]
    table = pd.DataFrame([["a.wav", 1, 1.5, 2, 3, 4]], columns=["file", "speaker", *names])
    text = table.to_csv(index=False)
    files, manifest = ({}, text) if is_manifest else ({"r.csv": text}, "file,speaker\na.wav,1\n")
    segments, _ = read_segments(tmp_path, files, manifest)
    assert list_rows(segments, "arousal", "valence") == [(2.25, 3)]
    assert list_ratings(segments, "valence") == [(0, "1", 2), (0, "2", 4)]
    assert "label" not in segments


def test_numeric_rater_columns_beside_classes_are_not_votes(tmp_path):
    manifest = "file,speaker,rater_a,rater_b,rater_a_sure,rater_b_sure\na.wav,1,sad,sad,2,5\n"
    segments, _ = read_segments(tmp_path, {}, manifest)
    assert list_rows(segments, "label", "sure") == [("sad", 3.5)]
    assert segments.filter(like="votes").to_dict("list") == {"votes_sad": [2]}


def test_raters_surnames_are_not_targets(tmp_path):
    segments, _ = read_segments(
        tmp_path, {}, "file,speaker,rater_al_lee,rater_bo_kim\na.wav,1,1.5,2\n"
    )
    assert find_rated_columns(segments) == ["label"]


def test_manifest_class_codes_are_kept_beside_fractional_ratings(tmp_path):
    segments, _ = read_segments(
        tmp_path, {}, "file,speaker,label,rater_a\na.wav,1,0,0.5\nb.wav,2,1,3\n"
    )
    assert segments["label"].tolist() == ["0", "1"]


def test_a_table_with_a_column_for_each_rater_gives_votes(tmp_path):
    table = "Filename,Coder1,Coder2,rater_notes\nb.wav,sad,sad,noisy\n"
    segments, _ = read_segments(tmp_path, {"r.csv": table})
    assert segments.filter(like="votes").to_dict("list") == {"votes_sad": [0, 2, 0]}


def test_an_elan_export_matches_its_recording_by_stem(tmp_path):
    table = "Begin Time - ss.msec\tEnd Time - ss.msec\tmood\n1.5\t3.0\tsad\n"
    segments, _ = read_segments(tmp_path, {"talk.txt": table}, TALK_MANIFEST)
    assert list_rows(segments, "start", "end", "mood") == [(1.5, 3, "sad")]


def test_a_single_interval_may_start_at_zero(tmp_path):
    segments, _ = read_segments(
        tmp_path, {"r.csv": "file,start,end,label\nb,0,3,sad\nc,4,6,happy\n"}
    )
    assert list_rows(segments, "start", "end", "label")[1:] == [(0, 3, "sad"), (4, 6, "happy")]


def test_a_partners_trace_is_not_assigned_to_the_speaker(tmp_path):
    rows = "".join(f"talk,{t},child,0.9\ntalk,{t},mother,0.1\n" for t in range(60))
    files = {"t.csv": "file,time,speaker,valence\n" + rows}
    segments, inventory = read_segments(tmp_path, files, "file,speaker\ntalk.wav,mother\n")
    assert list_rows(segments, "valence") == [(0.1,)]
    assert "child in talk" in inventory.excluded[0].reason
    with pytest.raises(InputError, match="traces of child and of mother"):
        read_segments(tmp_path, files, TALK_MANIFEST)


def test_a_long_table_may_name_the_speakers(tmp_path):
    files = {
        "clips.csv": "segment,speaker,rater,label\nb,anna,x,sad\nb,Anna,y,sad\n",
        "turns.csv": "file,segment,speaker,start,end,label\nc,1,ben,1,3,sad\nc,2,cleo,3,5,happy\n",
    }
    segments, _ = read_segments(tmp_path, files, "file\nb.wav\nc.wav\n")
    assert list_rows(segments, "speaker", "label") == [
        ("Anna", "sad"),
        ("ben", "sad"),
        ("cleo", "happy"),
    ]


def test_the_results_directory_is_not_read_as_annotations(tmp_path, monkeypatch):
    corpus = write_corpus(
        tmp_path, CLIPS_MANIFEST, {"results/label_next.csv": "segment,label\nb,sad\n"}
    )
    monkeypatch.chdir(corpus.annotations)
    segments, inventory = read_corpus(corpus.model_copy(update={"annotations": Path()}))
    assert ("label" in segments, inventory.label_files) == (False, [corpus.path])
