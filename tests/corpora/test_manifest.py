import datetime
import unicodedata

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from affectflow.config.corpora import ManifestCorpus
from affectflow.core.types import Span
from affectflow.corpora import manifest
from affectflow.corpora.segments import label_segments, list_uncut_spans
from affectflow.datasets.labels import read_target
from affectflow.errors import InputError
from affectflow.experiments.semi_supervised.settings import SslExperiment
from affectflow.experiments.train.settings import TrainExperiment
from affectflow.tables.cells import is_missing_marker
from affectflow.tables.writing import format_csv

CLEAN = "file,speaker,start,end,label\nx/a.wav,03,0.5,1.5,happy\nx/b.wav,03,,,happy\nx/c.wav,4,,,\n"
FILES = {"audio": "a.wav", "video": "a.mp4"}
MISSING_MARKERS = [
    ".",
    "--undefined--",
    "#NULL!",
    "#REF!",
    "#DIV/0!",
    "#N/A",
    "#BEZUG!",
    "Err:502",
    "<NA>",
]
MISSING_MARKERS += ["#ЗНАЧ!", "#BAŞV!", "#NOM ?", ".a", "<missing>", "\\N"]


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("manifest")
    for name in ("x/a.wav", "x/b.wav", "x/c.wav", "y/a.wav", "y/a.mp4", "y/._a.wav"):
        (directory / name).parent.mkdir(exist_ok=True)
        (directory / name).touch()
    return directory


def read_segments(directory, text, name="m.csv", **settings):
    if text is not None:
        (directory / name).write_bytes(text.encode() if isinstance(text, str) else text)
    corpus = ManifestCorpus(path=directory / name, **settings)
    inventory = manifest.scan_recordings(corpus)
    return label_segments(corpus, inventory, list_uncut_spans(inventory)), inventory


def test_a_clean_manifest_gives_segments_speakers_and_labels(directory):
    segments, inventory = read_segments(directory, CLEAN)
    assert segments["segment"].tolist() == ["a", "b", "c"]
    assert segments["speaker"].tolist() == ["03", "03", "4"]
    assert segments["label"].fillna("").tolist() == ["happy", "happy", ""]
    assert inventory.recordings[0].spans == (Span("a", 0.5, 1.5),)


@pytest.mark.parametrize(
    "text_variant",
    [
        CLEAN.replace(",", ";").replace(".5", ",5"),
        CLEAN.replace(",", "\t"),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "Study 2, pilot\n\n" + CLEAN.replace("\n", "\n,,,,\n"),
        CLEAN.replace("file,speaker,start", "File, SPEAKER ,Start"),
        CLEAN.replace(",,,happy", ",,,Happy "),
        CLEAN.replace(",,,happy", ",,,happy."),
        CLEAN.replace("03,,", "3,,"),
        CLEAN.replace("x/", ".\\x\\"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.replace("03,,", "0\u200b3,,").replace("x/a", "\u202ax/a"),
        *(CLEAN.replace("4,,,", f"4,.,.,{marker}") for marker in MISSING_MARKERS),
    ],
)
def test_csv_dialects_and_spelling_variants_give_the_same_segments(directory, text_variant):
    pd.testing.assert_frame_equal(
        read_segments(directory, text_variant)[0], read_segments(directory, CLEAN)[0]
    )


@pytest.mark.parametrize("name", ["m.xlsx", "m.parquet"])
def test_workbooks_and_parquet_read_the_same(directory, name):
    expected = read_segments(directory, CLEAN)[0]
    table = pd.read_csv(directory / "m.csv", dtype={"speaker": str})
    (table.to_excel if name.endswith("xlsx") else table.to_parquet)(directory / name, index=False)
    pd.testing.assert_frame_equal(read_segments(directory, None, name)[0], expected)


@pytest.mark.parametrize("label", ["NA", "None"])
def test_a_label_like_a_missing_value_raises(directory, label):
    text = CLEAN.replace("4,,,", f"4,,,{label}")
    with pytest.raises(InputError, match=f"line 4: '{label}' could be"):
        read_segments(directory, text)
    assert read_segments(directory, text, missing_labels=[])[0]["label"][2] == label
    assert pd.isna(read_segments(directory, text, missing_labels=[label])[0]["label"][2])


def test_raters_become_votes_and_a_majority(directory):
    text = (
        "file,speaker,rater_1,Rater_2,rater_3\nx/a.wav,1,sad,Sad ,sad;happy\nx/b.wav,1,sad,happy,\n"
    )
    segments, _ = read_segments(directory, text + "x/c.wav,1,,,\n")
    assert segments[["votes_happy", "votes_sad"]].to_numpy().tolist() == [
        [0.5, 2.5],
        [1, 1],
        [0, 0],
    ]
    assert segments["label"].fillna("").tolist() == ["sad", "", ""]


def test_training_counts_a_label_without_votes_as_one_vote(directory):
    text = (
        "file,speaker,label,Votes_Sad,votes_happy\nx/a.wav,1,,3,1\nx/b.wav,1,Calm,,\nx/c.wav,2,,,\n"
    )
    corpus = ManifestCorpus(path="m.csv")
    labels = read_target(TrainExperiment(corpus="c"), read_segments(directory, text)[0], corpus)
    assert labels.classes == ["Calm", "happy", "sad"]
    np.testing.assert_array_equal(labels.votes, [[0, 1, 3], [1, 0, 0], [0, 0, 0]])


def test_dyads_that_share_a_speaker_are_merged(directory):
    rows = ["a.wav,0,1,ann,1", "a.wav,1,2,bob,1", "b.wav,0,1,bob,2", "b.wav,1,2,cy,2", "c.wav,,,1,"]
    segments, _ = read_segments(
        directory, "\nx/".join(["file,start,end,speaker,dyad,label", *rows])
    )
    labels = read_target(SslExperiment(corpus="c"), segments, ManifestCorpus(path="m.csv"))
    assert labels.items["dyad"].tolist() == ["1", "1", "1", "1", "1 alone"]


def test_ids_are_extended_only_where_they_collide(directory):
    rows = ["x/a.wav,1,,", "y/a.wav,2,,", "x/b.wav,1,0,1", "x/b.wav,2,1.5,", "x/c.wav,1,,"]
    segments, _ = read_segments(directory, "\n".join(["file,speaker,start,end", *rows]))
    assert segments["segment"].tolist() == ["b_0-1", "b_1.5-end", "c", "x/a", "y/a"]
    assert segments["speaker"].tolist() == ["1", "2", "1", "1", "2"]


def test_every_excluded_row_has_a_reason_and_a_line_number(directory):
    rows = ["gone.wav,1,,", "x/b.wav,,,", "x/c.wav,1,2,1", "y/._a.wav,1,,", *["x/a.wav,1,,"] * 2]
    segments, inventory = read_segments(directory, "\n".join(["file,speaker,start,end", *rows]))
    assert segments["segment"].tolist() == ["a"]
    causes = ["no such file", "no speaker", "start and end", "a hidden file", "repeats"]
    for line, (exclusion, cause) in zip([2, 3, 4, 5, 7], zip(inventory.excluded, causes)):  # noqa: B905
        assert exclusion.reason.startswith(cause) and exclusion.reason.endswith(f"line {line})")
    assert len(inventory.excluded) == 5


@pytest.mark.parametrize(
    "text, cause",
    [
        ("file,label\nx/a.wav,sad", "needs a column 'speaker'"),
        ("file,speaker\n", "no rows"),
        ("file,speaker,label\nx/a.wav,1,sad\nx/a.wav,1,calm", "line 3: .* listed again"),
        ("file,speaker,start\nx/a.wav,1,0:05", "line 2, column 'start'"),
        ("file;speaker;start;end\nx/a.wav;1;1.000;2,5", "may group thousands"),
        ("file,speaker,label,mood\nx/a.wav,1,,low\nx/a.wav,1,sad,high", "listed again"),
        ("file,speaker,start\nx/a.wav,1,#REF!", "'#REF!' is not a time"),
        ("file,speaker,start\nx/a.wav,1,01:30:00", "took for hours"),
        ("file,speaker,start_frame\nx/a.wav,1,25", "'start_frame' looks like a time"),
        ("file,speaker,speechOnset\nx/a.wav,1,2.5", "'speechOnset' looks like a time"),
        ("file,speaker,offset,duration\nx/a.wav,1,2,1", "'offset' looks like a time"),
        ("file,speaker,timestamp\nx/a.wav,1,1:05", "'timestamp' looks like a time"),
        ("file,speaker,from,to\nx/a.wav,1,1,2", "'from' looks like a time"),
        ("file,speaker,clip_start,clip_end\nx/a.wav,1,1,2", "'clip_start' looks like a time"),
        ("file,speaker,Startzeit,Endzeit\nx/a.wav,1,1,2", "'Startzeit' looks like a time"),
        ("file,speaker,in,out\nx/a.wav,1,1,2", "'in' looks like a time"),
        ("file,speaker,time_from\nx/a.wav,1,1", "'time_from' looks like a time"),
        ("file,speaker,start,Length (s)\nx/a.wav,1,1,2", "'Length .s.' looks like a time"),
        ("file,speaker,interval\nx/a.wav,1,0:01 - 0:05", "'interval' looks like a time"),
        ("file,speaker,label\nx/a.wav,1,-99", "'-99' could be"),
        ("file,speaker,begin,onset\nx/a.wav,1,1,2", "different times"),
        ("file,speaker\nx/a.wav,Lee, J", "line 2 has 3 cells"),
        ("file,speaker,label\nx/a.wav,1,sad\nx/b.wav,Lee, J,", "line 3 has 4 cells"),
        ("file,speaker,votes_a\nx/a.wav,1,-1", "not a number of votes"),
        ("file,speaker,votes_a,rater_1\nx/a.wav,1,1,a", "Keep one kind"),
        ("file,speaker\nx/a.wav,NA", "line 2: 'NA' could be"),
        ("file,speaker,votes_a,votes_b,votes_n\nx/a.wav,1,1,2,3", "'votes_n' is the sum"),
        ("file,speaker,rater_1,rater_1_confidence\nx/a.wav,1,sad,4", "share no label"),
        ('file,speaker,rater_1,rater_2,rater_3\nx/a.wav,1,a,b,"a, b"', "Put ';' between"),
        ("file,speaker\nx/a.wav,Zoë".encode("cp1252"), "not UTF-8"),
    ],
)
def test_a_manifest_that_cannot_be_read_names_the_cause(directory, text, cause):
    with pytest.raises(InputError, match=cause):
        read_segments(directory, text)


def test_one_name_in_two_unicode_forms_is_one_speaker_and_one_class(directory):
    text = "file,speaker,label,self\nx/a.wav,Jos\u00e9,1.50,a\nx/b.wav,Jose\u0301,1.5,b"
    segments, _ = read_segments(directory, text)
    assert segments["speaker"].nunique() == segments["label"].nunique() == 1


def test_a_missing_value_is_not_a_class_of_another_target(directory):
    text = "file,speaker,mood\nx/a.wav,1,low\nx/b.wav,1,high\nx/c.wav,1,NA"
    experiment = SslExperiment(corpus="c", target="mood")
    with pytest.raises(InputError, match="column 'mood': 'NA' could be"):
        read_target(experiment, read_segments(directory, text)[0], ManifestCorpus(path="m.csv"))
    corpus = ManifestCorpus(path="m.csv", missing_labels=["NA"])
    labels = read_target(
        experiment, read_segments(directory, text, missing_labels=["NA"])[0], corpus
    )
    assert labels.y.tolist() == [1, 0, -1]


def test_a_row_without_times_is_excluded_beside_timed_rows_of_its_file(directory):
    rows = ["x/a.wav,1,0,", "x/a.wav,2,2,4", "x/a.wav,3,NA,NA", "x/a.wav,4,4,"]
    segments, inventory = read_segments(directory, "\n".join(["file,speaker,start,end", *rows]))
    assert segments["speaker"].tolist() == ["2", "4"] and len(inventory.unusable) == 2


def test_an_uncomputed_workbook_formula_is_rejected(directory):
    table = pd.DataFrame({"file": ["x/a.wav"], "speaker": [1], "label": ["=LOWER(D2)"]})
    table.to_excel(directory / "m.xlsx", index=False)
    with pytest.raises(InputError, match="formula in C2"):
        read_segments(directory, None, "m.xlsx")


@given(st.text(st.characters(categories=["L", "P", "S"]), min_size=1), st.sampled_from(",;\t"))
def test_any_label_round_trips(directory, label, separator):
    assume(not is_missing_marker(label) and not label.startswith("'"))
    table = pd.DataFrame({"file": ["x/a.wav"], "speaker": ["1"], "label": [label]})
    text = table.to_csv(sep=separator, index=False)
    assert read_segments(directory, text, missing_labels=[])[0]["label"].tolist() == [label]


@pytest.mark.parametrize(
    "names, times",
    [
        ("start_time,end_time", "61.5,63"),
        ("onset,offset", "61.5,63"),
        ("onset,duration", "61.5,1.5"),
        ("tmin,tmax", "61.5,63"),
        ("start,Stop (s)", "61.5,63"),
        ("startMs,endMs", "61500,63000"),
        ("start,end", "0 days 00:01:01.500000,0 days 00:01:03"),
        (
            "Begin Time - hh:mm:ss.ms,Begin Time - msec,End Time - ss.msec,Duration - ss.msec",
            "00:01:01.500,61500,63.0,1.5",
        ),
    ],
)
def test_time_columns_of_other_tools_are_parsed(directory, names, times):
    _, inventory = read_segments(directory, f"file,speaker,{names}\nx/a.wav,1,{times}")
    assert inventory.recordings[0].spans == (Span("a", 61.5, 63),)


def test_columns_with_time_like_names_do_not_set_the_span(directory):
    names, cells = "age_of_onset,StartDate,time,duration,weekend", "23,2024-01-02 10:00,2,3.5,1.5"
    _, inventory = read_segments(directory, f"file,speaker,{names}\nx/a.wav,1,{cells}")
    assert inventory.recordings[0].spans == (Span("a", 0, None),)


def test_integer_columns_are_not_times_if_an_end_precedes_its_start(directory):
    _, inventory = read_segments(directory, "file,speaker,t0,t1\nx/a.wav,1,3,5\nx/b.wav,2,4,2")
    assert [recording.spans[0].end for recording in inventory.recordings] == [None, None]


@pytest.mark.parametrize("count", [6, 250])
def test_integer_slider_values_are_ratings_and_not_votes(directory, count):
    rows = [f"x/a.wav,1,{n},{n + 1},{2 * n},{2 * n + 1}" for n in range(count)]
    segments, _ = read_segments(
        directory, "\n".join(["file,speaker,start,end,rater_1,rater_2", *rows])
    )
    assert sorted(segments["label"]) == [2 * n + 0.5 for n in range(count)]
    assert segments.filter(like="votes_").empty


def test_dyad_id_is_an_alias_of_dyad(directory):
    segments, _ = read_segments(directory, "file,speaker,Dyad_ID\nx/a.wav,1,07\nx/b.wav,2,7")
    assert segments["dyad"].tolist() == ["07", "07"]


def test_missing_markers_are_not_speakers_votes_or_classes(directory):
    rows = ["x/a.wav,1,sad,#N/A,.", "x/b.wav,#NULL!,sad,sad,low", "x/c.wav,1,.,sad;.,#REF!"]
    text = "\n".join(["file,speaker,rater_1,rater_2,mood", *rows])
    segments, inventory = read_segments(directory, text, missing_labels=[])
    assert segments.filter(like="votes_").to_dict("list") == {"votes_sad": [1, 1]}
    assert segments["mood"].tolist() == ["", ""]
    assert inventory.excluded[0].reason.startswith("no speaker")
    assert "first on line 2. Lines with one: 3" in inventory.notes[0]
    segments, _ = read_segments(
        directory, "file,speaker,votes_sad,votes_NA,votes_#N/A\nx/a.wav,1,1,2,4"
    )
    assert segments.filter(like="votes_").columns.tolist() == ["votes_sad"]


def test_merged_and_error_cells_of_a_workbook(directory):
    workbook = openpyxl.Workbook()
    rows = [["Speaker"], ["file", "speaker", "label", "start"], ["x/a.wav", 3, "sad"], ["x/b.wav"]]
    for row in [*rows, ["x/c.wav", 4, "#REF!", datetime.time(0, 1, 2)]]:
        workbook.active.append(row)
    for cells in ("A1:D1", "B3:B4", "C3:C4"):
        workbook.active.merge_cells(cells)
    workbook.save(directory / "m.xlsx")
    segments, _ = read_segments(directory, None, "m.xlsx")
    actual = segments[["speaker", "label", "start"]].fillna("").to_numpy().tolist()
    assert actual == [["3", "sad", 0], ["3", "sad", 0], ["4", "", 62]]


def test_formula_escaping_round_trips(directory):
    table = pd.DataFrame({"file": ["x/a.wav"], "speaker": ["@bo"], "label": ["+1"]})
    segments, _ = read_segments(directory, format_csv(table) + "x/b.wav,@bo,1\n")
    assert segments[["speaker", "label"]].to_numpy().tolist() == [["@bo", "1"]] * 2


def test_file_names_match_under_unicode_normalisation(tmp_path):
    (tmp_path / "Zoë").mkdir()
    (tmp_path / "Zoë" / unicodedata.normalize("NFD", "é.wav")).touch()
    assert len(read_segments(tmp_path, "file,speaker\nZoë/é.wav,1")[0]) == 1


def list_vad_spans(segments):
    return sorted(
        segments[["start", "end", "label"]].fillna({"end": -1, "label": ""}).values.tolist()
    )


@pytest.mark.parametrize("file_times", [",", "0,"])
def test_vad_searches_only_the_gaps_between_annotated_turns(directory, file_times):
    rows = [f"{file_times},1,", "0,2,1,sad", "5,7,2,calm", "6,8,1,", "8.01,9,1,sad"]
    text = "\nx/a.wav,".join(["file,start,end,speaker,label", *rows])
    segments, inventory = read_segments(directory, text, segmentation="vad")
    assert list_vad_spans(segments) == [
        [0, 2, "sad"],
        [2, 5, ""],
        [5, 7, "calm"],
        [7, 8, ""],
        [8.01, 9, "sad"],
        [9, -1, ""],
    ]
    assert not inventory.excluded


@pytest.mark.parametrize("segmentation", ["given", "vad"])
@pytest.mark.parametrize("absolute", [False, True])
def test_pasted_label_next_rows_match_their_recording(
    tmp_path, monkeypatch, segmentation, absolute
):
    monkeypatch.chdir(tmp_path)
    # The pasted path also fits a file beside the manifest, which is another recording.
    (tmp_path / "data/data").mkdir(parents=True)
    for name in ("a.wav", "a.mp4", "data/a.wav"):
        (tmp_path / "data" / name).touch()
    pasted = tmp_path / "data/a.wav" if absolute else "data/a.wav"
    text = "file,video,speaker,start,end,label,suggested,segment\na.wav,a.mp4,1,,,,,\n"
    text += f"{pasted},,1,0.0,2.5,sad,yes,a\n"
    segments, inventory = read_segments(tmp_path / "data", text, segmentation=segmentation)
    (recording,) = inventory.recordings
    assert recording.files == {k: str(tmp_path / "data" / v) for k, v in FILES.items()}
    expected = {"given": [[0, -1, "sad"]], "vad": [[0, 2.5, "sad"], [2.5, -1, ""]]}
    assert list_vad_spans(segments) == expected[segmentation]
    assert segments["suggested"][segments["label"] == "sad"].tolist() == ["yes"]
    assert not inventory.excluded


def test_a_duplicate_row_supplies_the_missing_label(directory):
    rows = ["0,1,1,,low", "1,2,1,,high", "1.0,2.0,1,sad,"]
    segments, _ = read_segments(
        directory, "\nx/a.wav,".join(["file,start,end,speaker,label,mood", *rows])
    )
    assert list_vad_spans(segments) == [[0, 1, ""], [1, 2, "sad"]]
    assert segments["mood"].tolist() == ["low", "high"]
