import pytest

from affectflow.core.file_index import FileIndex
from affectflow.corpora.annotations.tiers import is_free_text
from affectflow.errors import InputError
from affectflow.tables.tier_files import read_tier_file
from annotated import format_eaf, format_rttm, format_textgrid, list_rows, read_tiers, write_files


def read_rows(directory, files, *columns, **options):
    write_files(directory, files)
    return list_rows(read_tiers(directory, **options), *(columns or ("start", "end", "text")))


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.eaf", format_eaf([0, None], {'TIER_ID="t"': [("a1", 0, 1, "sad")]}), "has no time"),
        ("a.txt", "1\t2\tsad\n3 happy\n", "line 2"),
        ("a.txt", "My labels\n1\t2\tsad\n", "line 1"),
        ("a.txt", "1\t#REF!\tsad\n3\t4\tsad\n", "line 1"),
        ("a.txt", "3\t2\tsad\n", "ends before it starts"),
        ("a.txt", "1\t2\tmüde\n".encode("latin-1"), "line 1.*UTF-8"),
        ("a.txt", "1\t2\tP01\n3\t4\tP01\n1\t2\tsad\n", "line 3.*several label tracks"),
        ("a.txt", "1\t2\t5\n3\t4\t6\n1\t2\t2\n3\t4\t7\n", "line 3.*several label tracks"),
        ("a.rttm", format_rttm("a", (0, 1, "Anna B")), "line 1"),
        ("a.rttm", format_rttm("a", (0, 1, "Speaker 1")), "line 1"),
        ("a.rttm", "SPEAKER my talk 1 0.5 2 <NA> <NA> anna <NA>\n", "line 1"),
        ("a.rttm", format_rttm("a", (0, 1, "x")).replace("1.000", "nan"), "line 1"),
        ("a.rttm", format_rttm("a", (2, 1, "SPEECH")), "line 1"),
        ("a.rttm", format_rttm("a", (0, 1, "x"), (2, 3, "y"))[:-20], "line 2"),
    ],
)
def test_reports_the_cause_of_a_malformed_file(tmp_path, name, content, cause):
    with pytest.raises(InputError, match=f"{name}.*{cause}"):
        read_rows(tmp_path, {name: content})


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (
            "0,5\t1,5\tsad\r\n\\\t100.0\t900.0\r\n2\t2\tsigh\r\n3\t4\t\r\n5\t6",
            [(0.5, 1.5, "sad"), (2, 2, "sigh"), (3, 4, ""), (5, 6, "")],
        ),
        ("1\t2\t\n3\t4\t\n", [(1, 2, ""), (3, 4, "")]),
        ("0\t2.1\t4\n2\t5\t1\n6\t6\t3\n", [(0, 2.1, "4"), (2, 5, "1"), (6, 6, "3")]),
        ("0\t9\tsad\n1\t1\t+\n2\t2\t+\n", [(0, 9, "sad"), (1, 1, "+"), (2, 2, "+")]),
    ],
)
def test_reads_audacity_labels(tmp_path, content, expected):
    assert read_rows(tmp_path, {"a.txt": content}) == expected


@pytest.mark.parametrize(
    "content",
    [
        "Grüße\n".encode("latin-1"),
        "",
        "from\tto\temotion\n1\t2\tsad\n",
        "0\t0.5\n0.5\t0.7\n",
        "0\t0.5\t\n1\t0.7\t\n",
        "0.5\t2.5\t2.0\tsad\n",
        "0.5 2.5 2.0 sad\n",
        "0.5\t2.5\t2.0\n3\t4.5\t1.5\n",
        "0\t0.5\t0.1\n1\t0.4\tNA\n",
        "0\t50\t20\n1\t55\t21\n2\t60\t25\n",
    ],
)
def test_returns_no_tiers_for_other_text_files(tmp_path, content):
    write_files(tmp_path, {"a.txt": content})
    assert read_tier_file(tmp_path / "a.txt", FileIndex([])) == []


@pytest.mark.parametrize("placeholder", ["SPEECH", "UNKNOWN", "unk", "<NA>"])
def test_rttm_placeholder_keeps_only_the_speech_outside_named_turns(tmp_path, placeholder):
    named = [(0.5, 2.5, "FEM"), (1, 1.5, "KCHI"), (6, 8, "FEM")]
    unnamed = [(0.25, 2.75), (4, 4.25), (6, 10)]
    content = format_rttm("a", *named, *((*times, placeholder) for times in unnamed))
    write_files(tmp_path, {"a.rttm": content + format_rttm("b", (0.5, 2.5, placeholder))})
    tiers = read_tier_file(tmp_path / "a.rttm", FileIndex([]))
    assert {(tier.recording, tier.speaker): tier.intervals for tier in tiers} == {
        ("a", "FEM"): [(0.5, 2.5, ""), (6, 8, "")],
        ("a", "KCHI"): [(1, 1.5, "")],
        ("a", ""): [(4, 4.25, ""), (8, 10, "")],
        ("b", ""): [(0.5, 2.5, "")],
    }


def test_rttm_names_its_recordings_unless_the_file_id_is_a_placeholder(tmp_path):
    files = {
        "all.rttm": ";; two\n" + format_rttm("a", (1, 2, "x")) + format_rttm("b", (0, 3, "y")),
        "c.rttm": format_rttm("waveform", (4, 5, "z")),
    }
    rows = [("a", "x", 1, 2), ("b", "y", 0, 3), ("c", "z", 4, 5)]
    assert read_rows(tmp_path, files, "recording", "speaker", "start", "end") == rows


def test_a_pattern_names_speaker_and_rater_and_never_reads_a_model(tmp_path):
    entry = [(1, 2, "sad")]
    tiers = {"P_01_rita": entry, "P_01_affectflow (model)": entry, "words": entry}
    files = {"a.TextGrid": format_textgrid(tiers)}
    assert read_rows(tmp_path, files, "speaker", "rater", tiers="{speaker}_{rater}") == [
        ("P_01", "rita")
    ]
    assert read_rows(tmp_path, files, "tier") == [("P_01_rita",), ("words",)]
    with pytest.raises(InputError, match="There are: P_01_rita, words"):
        read_tiers(tmp_path, "{speaker}_emotion")
    with pytest.raises(InputError, match="may hold"):
        read_tiers(tmp_path, "{child}_emotion")


def test_free_text_is_distinguished_from_classes():
    assert is_free_text(["how are you today", "fine thank you very much"])
    assert is_free_text([f"word{n % 300}" for n in range(3000)])
    assert is_free_text([word for n in range(300) for word in ("take", "number", str(n))])
    assert not is_free_text(["neutral", "calm", "happy", "sad", "angry", "mild fear"])
    assert not is_free_text(["a little bit angry", "not at all angry"] * 5)
    assert not is_free_text([str(n / 7) for n in range(300)])
