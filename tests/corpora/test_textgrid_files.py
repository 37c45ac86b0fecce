"""TextGrid files, written by Praat itself wherever it can write the form."""

import string
import unicodedata

import parselmouth
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from parselmouth.praat import call

from affectflow.core.file_index import FileIndex
from affectflow.errors import InputError
from affectflow.tables.tier_files import read_tier_file
from annotated import format_textgrid

FORMS = ["text", "short text", "chronological text", "binary"]
ENCODINGS = ["try ASCII, then UTF-16", "try ISO Latin-1, then UTF-16", "UTF-8"]
TIERS = {"emotion": [(1, 2, 'glücklich "1" ! 2')], "beeps": [(1.25, "x")]}
EXPECTED = [("emotion", TIERS["emotion"]), ("beeps", [(1.25, 1.25, "x")])]


def read_intervals(path):
    return [(tier.name, tier.intervals) for tier in read_tier_file(path, FileIndex([]))]


def create_grid(boundaries, label, name="emotion"):
    """Return a grid from -5 to 60 s with `label` in its second interval and in one point."""
    grid = call("Create TextGrid", -5, 60, "a b c", "b")
    for time in boundaries:
        call(grid, "Insert boundary", 1, time)
    call(grid, "Set interval text", 1, 2, label)
    call(grid, "Insert point", 2, boundaries[0], label)
    for tier_number in (1, 2):
        call(grid, "Set tier name", tier_number, name)
    return grid


def save_grid(grid, directory, form, encoding=ENCODINGS[0]):
    path = directory / "talk.TextGrid"
    call("Text writing preferences", encoding)
    try:
        call(grid, f"Save as {form} file", str(path))
    finally:
        call("Text writing preferences", ENCODINGS[0])
    return path


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("form", FORMS)
def test_reads_every_form_and_encoding(tmp_path, form, encoding):
    for label in ["sad", "wütend", "高兴 슬픔 😀!", 'say "no"\nxmin = 3 ! [1]\n"']:
        path = save_grid(create_grid([-0.5, 6.25e-05], label, "Gefühl"), tmp_path, form, encoding)
        assert read_intervals(path) == [
            ("Gefühl", [(-0.5, 6.25e-05, label)]),
            ("Gefühl", [(-0.5, -0.5, label)]),
            ("c", []),
        ]


@settings(max_examples=80, deadline=None, derandomize=True)
@given(
    st.lists(st.floats(-4, 59, allow_subnormal=False), min_size=2, max_size=2, unique=True),
    st.text('ab1 "=\n!<[]ü高😀', min_size=1).filter(str.strip),
    st.sampled_from(FORMS),
    st.sampled_from(ENCODINGS),
)
def test_round_trips_times_and_labels(tmp_path_factory, times, label, form, encoding):
    start, end = sorted(times)
    grid = create_grid([start, end], label)
    path = save_grid(grid, tmp_path_factory.mktemp("grid"), form, encoding)
    intervals = [intervals for _, intervals in read_intervals(path)]
    assert intervals == [[(start, end, label)], [(start, start, label)], []]


@pytest.mark.parametrize("form", ["text", "binary"])
def test_converts_trigraphs_as_praat_does(tmp_path, form):
    suffixes = "\"'`^~!o:<,;"
    trigraphs = [f"\\{letter}{suffix}" for letter in string.ascii_letters for suffix in suffixes]
    trigraphs += ["\\" + key for key in ("ss", "ae", "Ae", "oe", "o/", "O/", "l/", "L/", "d-")]
    grid = create_grid([1, 2], " ".join(trigraphs), 'Gef\\u"hl')
    name, [(_, _, label)] = read_intervals(save_grid(grid, tmp_path, form))[0]
    call(grid, "Convert to Unicode")
    converted = call(grid, "Get label of interval", 1, 2).split()
    # Phonetic and mathematical symbols stay as typed.
    expected = [
        text if unicodedata.name(text[0]).startswith("LATIN") and text < "\u0250" else trigraph
        for trigraph, text in zip(trigraphs, converted, strict=True)
    ]
    assert (name, label.split()) == ("Gefühl", expected)


@pytest.mark.parametrize(
    "text",
    [
        format_textgrid(TIERS).replace("xmax = 2 ", 'xmax = 2 ! was 2.5 "sad'),
        format_textgrid(TIERS, short=True).replace("\n2\n", "\n2 ! 7\n! 8\n").strip(),
        format_textgrid(TIERS, short=True).replace('File"', 'File short"'),
        "\ufeff" + format_textgrid(TIERS).replace("\n", "\r\n\r\n"),
        format_textgrid(TIERS).replace("\n", "\r"),
    ],
)
def test_reads_edited_text(tmp_path, text):
    (path := tmp_path / "talk.TextGrid").write_bytes(text.encode())
    assert call(parselmouth.read(str(path)), "Get end time of interval", 1, 2) == 2
    assert read_intervals(path) == EXPECTED


def test_reads_a_grid_without_tiers(tmp_path):
    (path := tmp_path / "talk.TextGrid").write_text(format_textgrid({}))
    assert read_intervals(path) == []


@pytest.mark.parametrize("form", FORMS)
def test_rejects_every_truncation(tmp_path, form):
    grid = parselmouth.TextGrid(0, 25, ["emotion"], [])
    call(grid, "Insert boundary", 1, 1.5)
    call(grid, "Set interval text", 1, 2, "wütend")
    path = save_grid(grid, tmp_path, form, "UTF-8")
    data = path.read_bytes().rstrip()
    for size in range(len(data)):
        path.write_bytes(data[:size])
        with pytest.raises(InputError, match=r"talk\.TextGrid is cut off"):
            read_intervals(path)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("points: size = 1", "points: size = 0", "1.25 follows the last tier"),
        ("intervals: size = 3", "intervals: size = 2", "expected a string, found 2"),
        ("1.25", "1.2.5", "expected a number, found 1.2.5"),
        ("TextTier", "PitchTier", "PitchTier"),
    ],
)
def test_reports_the_cause_of_a_malformed_file(tmp_path, old, new, cause):
    (path := tmp_path / "talk.TextGrid").write_bytes(
        format_textgrid(TIERS).replace(old, new).encode()
    )
    with pytest.raises(InputError, match=f"talk.TextGrid.*{cause}"):
        read_intervals(path)
