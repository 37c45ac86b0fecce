"""The IEMOCAP reader, on synthetic directories that follow the documented layout."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from affectflow.config.corpora import IemocapCorpus
from affectflow.core.votes import classify_agreement, compute_plurality_labels
from affectflow.corpora import iemocap
from affectflow.corpora.segments import label_segments, list_uncut_spans
from affectflow.datasets.labels import read_target
from affectflow.errors import InputError
from affectflow.experiments.soft_labels.settings import SoftLabelsExperiment
from affectflow.report.corpus import build_corpus_tables

APPLE_DOUBLE = b"\x00\x05\x16\x07\xff\xfe"
HEADER = "% [START_TIME - END_TIME] TURN_NAME EMOTION [V, A, D]\n\n"
EMOTIONS = "Neutral Happiness Excited Sadness Anger Frustration Surprise Fear Disgust Other"
MOCAP = {"face": {"extractor": "mocap"}}
FEMALE_TURN, MALE_TURN = "Ses01F_impro01_F000", "Ses01F_impro01_M000"


def write_file(path, content=b""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)


def add_turn(root, turn, answers=("Anger;",) * 3, code="ang", media=("wav", "MOCAP_rotated")):
    session, dialog = root / f"Session{turn[4]}", turn[:-5]
    block = f"[12.3400 - 15.0100]\t{turn}\t{code}\t[2.0000, 3.5000, 3.0000]\n"
    block += "".join(f"C-E{n + 1}:\t{answer}\t()\n" for n, answer in enumerate(answers))
    block += "C-F2:\tFear;\t()\nC-M1:\tFear;\t()\nA-E3:\tval 2; act 4.5; dom  ;\t(tense [sic])\n\n"
    path = session / f"dialog/EmoEvaluation/{dialog}.txt"
    write_file(path, (path.read_bytes() if path.exists() else HEADER.encode()) + block.encode())
    for kind in media:
        write_file(
            session / f"sentences/{kind}/{dialog}/{turn}.{'wav' if kind == 'wav' else 'txt'}"
        )
    return path


def scan_release(root, **settings):
    return iemocap.scan_recordings(IemocapCorpus(path=root, **settings))


def read_labels(root, start=0.0, end=np.nan, **settings):
    inventory = scan_release(root, **settings)
    names = [recording.id for recording in inventory.recordings]
    segments = pd.DataFrame({"segment": names, "recording": names, "start": start, "end": end})
    labels = iemocap.annotate_segments(IemocapCorpus(path=root, **settings), inventory, segments)
    return labels.set_axis(names)


def get_votes(row):
    return {name[6:]: count for name, count in row.filter(like="votes_").items() if count}


def test_speaker_is_parsed_from_the_turn_id_and_only_the_wearer_has_mocap(tmp_path):
    turns = [FEMALE_TURN, MALE_TURN, "Ses01M_impro01_F000", "Ses02M_script01_2_M010"]
    for turn in turns:
        add_turn(tmp_path, turn)
    inventory, labels = scan_release(tmp_path), read_labels(tmp_path)
    assert labels["speaker"].tolist() == ["Ses01F", "Ses01M", "Ses01F", "Ses02M"]
    assert labels["dyad"].tolist() == ["Ses01", "Ses01", "Ses01", "Ses02"]
    assert ["mocap" in r.files for r in inventory.recordings] == [True, False, False, True]
    assert inventory.excluded == [
        (turn, "mocap", "the markers were on the listener") for turn in turns[1:3]
    ]


@pytest.mark.parametrize(
    ("answers", "expected", "emotion", "kind"),
    [
        (["Sadness;"] * 3, {"sadness": 3}, "sadness", "prototypical"),
        (
            ["Excited;", "Happiness;", "Happiness; Excited;"],
            {"happiness": 3},
            "happiness",
            "prototypical",
        ),
        (
            ["Anger;", "Anger;", "Neutral state;"],
            {"anger": 2, "neutral": 1},
            "anger",
            "non_prototypical",
        ),
        (
            ["Frustration;", "Frustration; Anger;", "Other;\t(weary; Anger; a bit (very) smug)"],
            {"frustration": 1.5, "anger": 0.5, "other": 1},
            "frustration",
            "non_prototypical",
        ),
        (
            ["Sadness; Anger;", "Sadness; Fear;", "Sadness; Other;"],
            {"sadness": 1.5, "anger": 0.5, "fear": 0.5, "other": 0.5},
            "sadness",
            "prototypical",
        ),
        # Where two classes have a majority: more raters win, then more votes, or else neither.
        (
            ["Sadness; Anger;", "Sadness; Anger;", "Sadness; Fear;"],
            {"sadness": 1.5, "anger": 1, "fear": 0.5},
            "sadness",
            "prototypical",
        ),
        (
            ["Sadness;", "Sadness; Anger;", "Anger; Fear;"],
            {"sadness": 1.5, "anger": 1, "fear": 0.5},
            "sadness",
            "non_prototypical",
        ),
        (["Sadness; Anger;"] * 3, {"sadness": 1.5, "anger": 1.5}, "", "no_majority"),
        (["Fear;", "Fear;", "Disgust;", "Disgust;"], {"fear": 2, "disgust": 2}, "", "no_majority"),
        ([], {}, "", ""),
    ],
)
def test_external_raters_have_one_vote_each(tmp_path, answers, expected, emotion, kind):
    add_turn(tmp_path, FEMALE_TURN, answers, code="xxx")
    row = read_labels(tmp_path).astype(object).fillna("").loc[FEMALE_TURN]
    assert get_votes(row) == expected
    assert (row["emotion"], row["kind"], row["shipped_emotion"]) == (emotion, kind, "")


def test_merge_excited_false_keeps_excited_as_a_class(tmp_path):
    add_turn(tmp_path, FEMALE_TURN, ["Excited;", "Happiness;", "Happiness; Excited;"])
    row = read_labels(tmp_path, merge_excited=False).loc[FEMALE_TURN]
    assert get_votes(row) == {"excited": 1.5, "happiness": 1.5}


@given(st.lists(st.sets(st.sampled_from(EMOTIONS.split()), min_size=1), min_size=3, max_size=5))
def test_votes_sum_to_the_rater_count(tmp_path_factory, answers):
    root = tmp_path_factory.mktemp("iemocap")
    add_turn(
        root,
        FEMALE_TURN,
        [
            " ".join(f"{emotion_name};" for emotion_name in sorted(emotion_names))
            for emotion_names in answers
        ],
    )
    counts = get_votes(read_labels(root, merge_excited=False).loc[FEMALE_TURN])
    assert sum(counts.values()) == pytest.approx(len(answers))
    assert set(counts) == {
        emotion_name.lower() for emotion_names in answers for emotion_name in emotion_names
    }


def test_four_class_labels_and_turn_counts(tmp_path):
    for number, code in enumerate(["ang", "hap", "exc", "neu", "sad", "fru", "xxx"]):
        add_turn(tmp_path, f"Ses01F_impro01_F{number:03d}", code=code)
    expected = ["anger", "happiness", "happiness", "neutral", "sadness", "", ""]
    assert read_labels(tmp_path)["four_class"].fillna("").tolist() == expected
    notes = " ".join(scan_release(tmp_path).notes)
    assert "7 turns (10,039), 5 in the four-class task (5,531)" in notes
    assert "7 unanimous (1,891)" in notes


def test_times_are_relative_to_the_turn_and_dialog_start_to_the_dialog(tmp_path):
    add_turn(tmp_path, FEMALE_TURN)
    inventory = scan_release(tmp_path)
    cuts = list_uncut_spans(inventory).assign(start=0.5, end=2.0)
    [row] = label_segments(IemocapCorpus(path=tmp_path), inventory, cuts).itertuples()
    assert (row.file[-24:], row.start, row.end) == (f"/{FEMALE_TURN}.wav", 0.5, 2.0)
    assert (row.recording, row.dialog_start) == ("Ses01F_impro01", 12.84)


def test_experiments_and_the_report_count_majorities_by_raters(tmp_path):
    # Sadness has two raters and 2/3 of a vote; neutral has one rater and a whole vote.
    add_turn(
        tmp_path, FEMALE_TURN, ["Sadness; Anger; Fear;", "Sadness; Other; Disgust;", "Neutral;"]
    )
    add_turn(tmp_path, MALE_TURN, ["Sadness;", "Fear;", "Anger; Other;"])
    corpus, inventory = IemocapCorpus(path=tmp_path), scan_release(tmp_path)
    segments = label_segments(corpus, inventory, list_uncut_spans(inventory))
    labels = read_target(SoftLabelsExperiment(corpus="c"), segments, corpus)
    assert labels.y.tolist() == [labels.classes.index("sadness"), -1]
    assert classify_agreement(labels.votes, labels.rater_counts).tolist() == [1, 2]
    top = pd.DataFrame(
        compute_plurality_labels(labels.votes, labels.rater_counts), columns=labels.classes
    )
    assert top[["sadness", "fear"]].to_numpy().tolist() == [[1, 0], [0.5, 0.5]]
    assert labels.select_rows(np.array([True, False])).rater_counts.sum() == 7
    [agreement] = [
        t.frame for t in build_corpus_tables(segments, corpus, {}, {}, []) if t.name == "agreement"
    ]
    assert agreement.loc[0, "Unanimous":].tolist() == [0, 1, 1]


def test_unread_dialog_videos_give_a_note(tmp_path):
    add_turn(tmp_path, FEMALE_TURN)
    assert "not read" not in " ".join(scan_release(tmp_path).notes)
    write_file(tmp_path / "Session1/dialog/avi/DivX/Ses01F_impro01.avi")
    assert "videos in dialog/avi are not read" in scan_release(tmp_path).notes[-1]


def test_irregular_dialogs_are_read_without_another_dialogs_mocap(tmp_path):
    turns = ["Ses03M_impro05a_M001", "Ses03M_impro08b_M002", "Ses05M_script01_1_M000"]
    for turn in turns:
        add_turn(tmp_path, turn)
    add_turn(tmp_path, "Ses05M_script01_1b_M000", media=["wav"])
    inventory = scan_release(tmp_path, views=MOCAP)
    assert len(inventory.recordings) == 4
    assert [r.id for r in inventory.recordings if "mocap" in r.files] == turns
    assert [entry[:2] for entry in inventory.excluded] == [("Ses05M_script01_1b_M000", "mocap")]


def test_unrelated_files_crlf_and_latin1_do_not_change_labels(tmp_path):
    path = add_turn(tmp_path, FEMALE_TURN, ["Anger;", "Anger;\t(agacé)", "Neutral;"])
    clean = read_labels(tmp_path)
    write_file(path, path.read_text().replace("\n", "\r\n").encode("latin-1"))
    session = tmp_path / "Session1"
    for name in (
        "dialog/EmoEvaluation/._Ses01F_impro01.txt",
        "dialog/EmoEvaluation/Categorical/Ses01F_impro01_e2_cat.txt",
        "dialog/EmoEvaluation/Ses01F_impro01.anvil",
        "dialog/transcriptions/Ses01F_impro01.txt",
        f"sentences/wav/Ses01F_impro01/._{FEMALE_TURN}.wav",
        f"sentences/wav/Ses01F_impro01/{FEMALE_TURN}.pk",
        "sentences/wav/Ses01F_impro01/Ses01F_impro01_MXX0.wav",
    ):
        write_file(session / name, APPLE_DOUBLE)
    pd.testing.assert_frame_equal(read_labels(tmp_path), clean)
    assert not scan_release(tmp_path).excluded


def test_every_excluded_turn_has_a_reason(tmp_path):
    add_turn(tmp_path, FEMALE_TURN)
    add_turn(tmp_path, "Ses01F_impro01_F001", media=["MOCAP_rotated"])
    add_turn(tmp_path, "Ses01F_impro01_F002", ["Boredom;"])
    add_turn(tmp_path, "Ses01F_impro01_FXX0")
    write_file(tmp_path / "Session1/dialog/EmoEvaluation/Ses01F_impro02.txt")
    inventory = scan_release(tmp_path)
    assert [recording.id for recording in inventory.recordings] == [FEMALE_TURN]
    reasons = " | ".join(reason for *_, reason in inventory.excluded)
    assert len(inventory.excluded) == 4
    assert all(cause in reasons for cause in ("no wav", "'Boredom'", "not like", "holds no line"))


@pytest.mark.parametrize("path", [".", "IEMOCAP_full_release", "IEMOCAP_full_release/Session1"])
def test_path_may_be_above_or_below_the_release(tmp_path, path):
    add_turn(tmp_path / "IEMOCAP_full_release", FEMALE_TURN)
    write_file(
        tmp_path / "__MACOSX/Session1/dialog/EmoEvaluation/._Ses01F_impro01.txt", APPLE_DOUBLE
    )
    assert iemocap.recognise_path(tmp_path / path)
    assert [recording.id for recording in scan_release(tmp_path / path).recordings] == [FEMALE_TURN]


def test_two_copies_of_the_release_are_rejected(tmp_path):
    add_turn(tmp_path / "a", FEMALE_TURN)
    add_turn(tmp_path / "b", FEMALE_TURN)
    with pytest.raises(InputError, match="one copy"):
        scan_release(tmp_path)


def test_a_missing_directory_is_reported_with_the_existing_contents(tmp_path):
    write_file(tmp_path / "IEMOCAP_full_release.tar.gz")
    assert not iemocap.recognise_path(tmp_path)
    with pytest.raises(InputError, match=r"EmoEvaluation.*holds: IEMOCAP_full_release\.tar\.gz"):
        scan_release(tmp_path)
    add_turn(tmp_path, FEMALE_TURN, media=[])
    with pytest.raises(InputError, match=r"sentences/wav.*holds: dialog/EmoEvaluation"):
        scan_release(tmp_path)
    add_turn(tmp_path, "Ses01F_impro01_F001", media=["wav"])
    with pytest.raises(InputError, match=r"MOCAP_rotated.*sentences/wav"):
        scan_release(tmp_path, views=MOCAP)


def test_external_ratings_are_kept_and_self_ratings_are_dropped(tmp_path):
    path = add_turn(tmp_path, FEMALE_TURN)
    extra_lines = "A-E4:\tval 3; act 3; dom  1;\t(val 5?)\nA-F2:\tval 5; act 5; dom  5;\t()\n"
    path.write_text(path.read_text().rstrip() + "\n" + extra_lines)
    row = read_labels(tmp_path).loc[FEMALE_TURN]
    assert (row["valence"], row["activation"], row["dominance"]) == (2.5, 3.75, 1)
    assert (row["valence_ratings"], row["valence_raters"]) == ([2, 3], ["E3", "E4"])
    assert (row["dominance_ratings"], row["dominance_raters"]) == ([1], ["E4"])
