"""Every annotation file and row is used or excluded with a reason, and free text is ignored."""

import pytest

from affectflow.errors import InputError
from annotated import format_textgrid, list_rows, read_corpus, write_corpus, write_files

CLIPS_MANIFEST = "file,speaker\nanna/take1.wav,anna\nanna/take2.wav,anna\n"
TALK_MANIFEST = "file,speaker\ntalk.wav,anna\n"
VALID_ANNOTATIONS = {"rita.csv": "file,rater,label\nanna/take2.wav,rita,sad\n"}


def read_segments(directory, files, manifest=TALK_MANIFEST, **settings):
    return read_corpus(write_corpus(directory, manifest, files, **settings))


@pytest.mark.parametrize(
    ("path", "is_match"),
    [
        ("take1", True),
        ("./anna/take1.wav", True),
        ("..\\ANNA\\take1.flac", True),
        ("D:\\study\\anna\\take1.wav", True),
        ("ben/take1.wav", False),
        ("cleo/take1.wav", False),
        ("visit2/anna/take1.wav", False),
        ("D:\\study\\cleo\\take1.wav", False),
    ],
)
def test_a_path_matches_only_if_its_directories_agree(tmp_path, path, is_match):
    write_files(tmp_path, {"ben/take1.wav": ""})
    table = f"file,rater,label\n{path},sam,angry\n"
    segments, inventory = read_segments(
        tmp_path, VALID_ANNOTATIONS | {"sam.csv": table}, CLIPS_MANIFEST
    )
    assert list_rows(segments, "label") == [("angry" * is_match,), ("sad",)]
    assert len(inventory.excluded) == (not is_match)


def test_a_dropped_speakers_directory_is_not_a_rater_directory(tmp_path):
    write_files(tmp_path, {"ben/take1.wav": ""})
    files = {"ben/take1.txt": "1\t2\tangry\n", "rita/take2.txt": "1\t2\tsad\n"}
    segments, inventory = read_segments(tmp_path, files, CLIPS_MANIFEST)
    assert list_rows(segments, "recording", "label") == [("take2", "sad")]
    assert [line.item.rpartition("annotations/")[2] for line in inventory.excluded] == [
        "ben/take1.txt"
    ]


@pytest.mark.parametrize("is_named_by_stem", [False, True])
def test_the_file_takes_precedence_over_a_segment_number(tmp_path, is_named_by_stem):
    def format_rows(number, prefix):
        return "".join(f"{prefix}{k},{4 * k - 4},{4 * k - 1},x,{number}.5\n" for k in (1, 2, 3))

    header = "segment,start,end,rater,arousal\n"
    files = {"r.csv": f"file,{header}" + "".join(format_rows(n, f"0{n}.wav,") for n in (1, 2, 3))}
    if is_named_by_stem:
        files = {f"0{n}.csv": header + format_rows(n, "") for n in (1, 2, 3)}
    segments, _ = read_segments(
        tmp_path, files, "file,speaker\n01.wav,anna\n02.wav,ben\n03.wav,cleo\n"
    )
    assert segments["arousal"].tolist() == [1.5] * 3 + [2.5] * 3 + [3.5] * 3


def test_numbered_parts_without_times_do_not_label_the_file(tmp_path):
    table = "file,segment,rater,label\ntake1.wav,1,x,sad\ntake1.wav,2,x,happy\n"
    segments, inventory = read_segments(
        tmp_path, VALID_ANNOTATIONS | {"x.csv": table}, CLIPS_MANIFEST
    )
    assert (segments["label"].count(), len(inventory.excluded)) == (1, 2)


def test_each_file_that_is_not_read_is_listed(tmp_path):
    unread = {"sam.zip": "PK", "tom.ods": "PK", "a.vtt": "WEBVTT", "b.json": "{}", "empty.csv": ""}
    unread["blank.csv"] = "file,rater,label\ntake1,x,\n"
    unread["take1.TextGrid"] = format_textgrid({"label (model)": [(1, 2, "sad")]})
    corpus = write_corpus(
        tmp_path, CLIPS_MANIFEST, VALID_ANNOTATIONS | unread | {"README.md": "a", ".DS_Store": "b"}
    )
    (corpus.annotations / "uma").symlink_to("../unplugged/uma")
    _, inventory = read_corpus(corpus)
    reasons = {line.item.rpartition("/")[2]: line.reason for line in inventory.excluded}
    assert sorted(reasons) == sorted([*unread, "uma"])
    assert "../unplugged/uma" in reasons["uma"] and "not used: 8" in inventory.notes[0]


@pytest.mark.parametrize(
    "files", [{"talk.vtt": "WEBVTT"}, {"r.csv": "file,rater,label\nother.wav,x,sad\n"}]
)
def test_annotations_that_yield_nothing_stop_the_run(tmp_path, files):
    with pytest.raises(InputError, match=f"gives no label, speaker or turn.*{next(iter(files))}"):
        read_segments(tmp_path, files)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("talk.tsv", "Observation id\tBehavior\tStart (s)\tStop (s)\na\tsad\t1\t2\n", "BORIS"),
        ("talk.csv", '"Time of Rating","now"\n"Second","Rating"\n1,10\n', "CARMA"),
        ("talk.txt", "label\tP01\t00:00:00.500\t0.5\t00:00:02.500\t2.5\tsad\n", r"ELAN.*\.eaf"),
        ("talk.txt", "tmin\ttier\ttext\ttmax\n1\tmood\tsad\t2\n", "Praat"),
        ("r.csv", "annotation_id,annotator,file,label,lead_time\n1,1,talk,sad,2\n", "Label Studio"),
        ("talk.csv", "time,label,status\n1,sad,START\n3,sad,STOP\n", "event marker"),
        ("talk.txt", "1\t1\tstart\n2\t4\tsad\n", "event marker"),
        ("r.csv", 'file,rater,label\ntalk,x,"[""sad""]"\n', "JSON"),
        ("r.csv", "file,Second,rater,valence\ntalk,1,x,0.1\ntalk,2,x,0.2\n", "`time`"),
        ("r.csv", "file,onset,rater,valence\ntalk,1,x,0.1\ntalk,2,x,0.2\n", "`time`"),
        (
            "r.csv",
            "file,tick,rater,v\n" + "".join(f"talk,{t},x,0.{t}\n" for t in range(9)),
            "`time`",
        ),
    ],
)
def test_an_unsupported_format_is_rejected_by_name(tmp_path, name, content, cause):
    with pytest.raises(InputError, match=f"{name}.*{cause}"):
        read_segments(tmp_path, {name: content, "ok.csv": "file,rater,mood\ntalk,x,calm\n"})


def test_duration_and_transcript_columns_are_not_targets(tmp_path):
    header = "Begin Time - msec\tEnd Time - msec\tDuration - msec\ttext\tlabel\n"
    segments, _ = read_segments(tmp_path, {"talk.txt": header + "500\t2500\t2000\tyes\tsad\n"})
    assert list_rows(segments, "start", "end", "label") == [(0.5, 2.5, "sad")]
    assert list(segments) == ["recording", "speaker", "start", "end", "file", "label"]


def test_a_table_of_turns_gives_speakers_without_any_answer(tmp_path):
    files = {"talk.csv": "start,end,speaker\n1,3,anna\n3,5,ben\n5,7,Unknown\n"}
    segments, inventory = read_segments(tmp_path, files, "file\ntalk.wav\n")
    assert segments["speaker"].tolist() == ["anna", "ben", "talk/unknown"]
    assert inventory.excluded == []


@pytest.mark.parametrize("tier", ["{} - words", "{}"])
def test_an_aligners_words_give_turns_and_no_classes(tmp_path, tier):
    def align_words(offset):
        words = ["kids", "are", "by", "the", "door", "sil"]
        return [(offset + n / 4, offset + (n + 1) / 4, word) for n, word in enumerate(words)]

    grid = format_textgrid(
        {tier.format("P01"): align_words(0) + align_words(6), tier.format("P02"): align_words(3)}
    )
    options = {"tiers": tier.format("{speaker}")}
    segments, _ = read_segments(tmp_path, {"talk.TextGrid": grid}, "file\ntalk.wav\n", **options)
    expected = [(0, 1.25, "P01"), (3, 4.25, "P02"), (6, 7.25, "P01")]
    assert list_rows(segments, "start", "end", "speaker") == expected and "label" not in segments


def test_a_repeated_sentence_is_not_a_class(tmp_path):
    grid = format_textgrid(
        {"transcript": [(n, n + 1, "kids are talking by the door") for n in range(0, 9, 2)]}
    )
    assert "label" not in read_segments(tmp_path, {"talk.TextGrid": grid})[0]


def test_a_placeholder_is_neither_a_speaker_nor_a_class(tmp_path):
    manifest = "file,speaker,label\na.wav,1,sad\nb.wav,2,Unknown\nc.wav,Unknown_1,sad\n"
    segments, inventory = read_segments(tmp_path, {}, manifest)
    assert list_rows(segments, "speaker", "label") == [("1", "sad"), ("2", "")]
    assert [line.item for line in inventory.excluded] == ["c"]
    assert read_segments(tmp_path, {}, manifest, missing_labels=[])[0]["label"].tolist() == [
        "sad",
        "Unknown",
    ]
    unknown_speakers_manifest = "file,speaker\na.wav,unknown\nb.wav,unknown\n"
    assert len(read_segments(tmp_path, {}, unknown_speakers_manifest)[0]) == 2


@pytest.mark.parametrize("copy", ["backup 2026/talk.txt", "rita_old/talk.txt"])
def test_a_backup_copy_is_not_a_second_rater(tmp_path, copy):
    with pytest.raises(InputError, match="earlier copy"):
        read_segments(tmp_path, {"rita/talk.txt": "1\t2\tsad\n", copy: "1\t2\thappy\n"})


def test_a_directory_of_other_recordings_is_not_a_rater_directory(tmp_path):
    manifest = "file,speaker\nben/take1.wav,ben\nanna/take2.wav,anna\n"
    files = VALID_ANNOTATIONS | {
        "anna/take1.TextGrid": format_textgrid({"emotion": [(1, 3, "angry")]})
    }
    segments, inventory = read_segments(tmp_path, files, manifest)
    assert segments["label"].dropna().tolist() == ["sad"]
    assert "take1.TextGrid" in inventory.excluded[0].item


def test_a_table_without_rows_stops_the_run(tmp_path):
    with pytest.raises(InputError, match="no rows"):
        read_segments(tmp_path, {"r.csv": "file,rater,label\n"})


def test_a_placeholder_among_several_classes_gets_no_vote(tmp_path):
    segments, _ = read_segments(
        tmp_path, {"r.csv": "file,rater,label\ntalk.wav,rita,sad;Unknown\n"}
    )
    assert segments["label"].tolist() == ["sad"] and "votes_Unknown" not in segments


def test_durations_with_a_unit_are_not_classes(tmp_path):
    grid = format_textgrid({"length": [(1, 3, "2 s"), (4, 6.5, "2.5s")]})
    assert "label" not in read_segments(tmp_path, {"talk.TextGrid": grid})[0]


def test_a_name_in_the_rater_column_is_never_taken_for_a_backup(tmp_path):
    segments, _ = read_segments(tmp_path, {"r.csv": "file,rater,label\ntalk.wav,Jan Bak,sad\n"})
    assert segments["label"].tolist() == ["sad"]
