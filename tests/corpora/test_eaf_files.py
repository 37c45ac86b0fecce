"""ELAN files, in the forms that the EAF schema allows."""

import pytest

from affectflow.core.file_index import FileIndex
from affectflow.errors import InputError
from affectflow.tables.tier_files import Tier, read_tier_file
from annotated import format_eaf

TIERS = {'TIER_ID="emotion"': [("a1", 0, 1, "müde")]}
DOCUMENT = format_eaf([500, 2500], TIERS)
END_TAG = "</ANNOTATION_DOCUMENT>"


def read_document(directory, document, corpus_files=(), stem="talk", encoding="utf-8"):
    (path := directory / f"{stem}.eaf").write_bytes(document.encode(encoding))
    return read_tier_file(path, FileIndex(corpus_files))


def link_media(offsets):
    descriptors = (
        f'<MEDIA_DESCRIPTOR MEDIA_URL="file:///C:/study/{name}" MIME_TYPE="unknown"'
        + (f' TIME_ORIGIN="{offset}"/>' if offset else "/>")
        for name, offset in offsets.items()
    )
    return format_eaf([500, 2500], TIERS, "".join(descriptors))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("<HEADER", "<LICENSE>CC0</LICENSE><HEADER"),
        ("</HEADER>", "<PROPERTY>text</PROPERTY></HEADER>"),
        (END_TAG, '<CONSTRAINT STEREOTYPE="Included_In"/>' + END_TAG),
        (END_TAG, '<REF_LINK_SET LINK_SET_ID="links"/>' + END_TAG),
        (' TIME_UNITS="milliseconds"', ""),
        ('"a1"', '"first"'),
        ('"ts1"', '"end"'),
        ("müde", "m&#252;<!-- comment --><![CDATA[de]]>"),
    ],
)
def test_reads_optional_parts_of_the_schema(tmp_path, old, new):
    assert old in DOCUMENT
    tiers = read_document(tmp_path, DOCUMENT.replace(old, new))
    assert tiers == [Tier("emotion", [(0.5, 2.5, "müde")])]


@pytest.mark.parametrize("encoding", ["UTF-16", "ISO-8859-1", "windows-1252"])
def test_reads_the_declared_encoding_and_entities(tmp_path, encoding):
    declaration = f'{encoding}"?><!DOCTYPE ANNOTATION_DOCUMENT [<!ENTITY tired "müde">]>'
    document = DOCUMENT.replace("müde", "&tired; &amp; sad").replace('UTF-8"?>', declaration)
    [tier] = read_document(tmp_path, document, encoding=encoding)
    assert tier.intervals == [(0.5, 2.5, "müde & sad")]


@pytest.mark.parametrize(
    ("units", "expected"), [("PAL-frames", (12, 120)), ("NTSC-frames", (10.01, 100.1))]
)
def test_converts_frames_to_seconds(tmp_path, units, expected):
    [tier] = read_document(tmp_path, format_eaf([300, 3000], TIERS).replace("milliseconds", units))
    assert tier.intervals[0][:2] == pytest.approx(expected)


def test_dependent_tiers_inherit_times_and_speaker(tmp_path):
    tiers = {
        'TIER_ID="pos" PARENT_REF="parts"': [("a9", "a3", None, "noun")],
        'TIER_ID="phones" PARENT_REF="parts"': [("a7", 1, 4, "p"), ("a8", 4, 2, "q")],
        'TIER_ID="turn" PARTICIPANT="anna"': [("a1", 0, 3, "")],
        'TIER_ID="parts" PARENT_REF="turn"': [
            ("a3", 1, 2, "2"),
            ("a2", 0, 1, "1"),
            ("a4", 2, 3, "3"),
        ],
        'TIER_ID="mood" PARENT_REF="turn" ANNOTATOR="rita"': [
            ("a6", "a1", "a5", "late"),
            ("a5", "a1", None, "early"),
        ],
        'TIER_ID="empty"': [],
    }
    assert read_document(tmp_path, format_eaf([1000, None, None, 4000, None], tiers)) == [
        Tier("pos", [(2, 3, "noun")], "anna"),
        Tier("phones", [(2, 2.5, "p"), (2.5, 3, "q")], "anna"),
        Tier("turn", [(1, 4, "")], "anna"),
        Tier("parts", [(2, 3, "2"), (1, 2, "1"), (3, 4, "3")], "anna"),
        Tier("mood", [(2.5, 4, "late"), (1, 2.5, "early")], "anna", "rita"),
        Tier("empty", []),
    ]


@pytest.mark.parametrize(
    ("stem", "offsets", "corpus_files"),
    [
        ("mic2", {"mic1.wav": 0, "mic2.wav": 3000}, ["data/mic1.wav", "data/mic2.wav"]),
        ("camera", {"recorder.wav": 0, "camera.mp4": 3000}, ["data/camera.wav"]),
        ("talk", {"talk.wav": 500, "talk.mp4": 3000}, ["data/talk.mp4"]),
        ("talk", {"talk.mp4": 500, "talk.wav": 3000}, []),
        ("Zoë 1.2", {"other.wav": 0, "zoe%CC%88%201.2.WAV": 3000}, ["Zoë 1.2.wav"]),
        ("renamed", {"take.wav": 3000, "take.mp4": 3000}, ["renamed.wav"]),
    ],
)
def test_adds_the_offset_of_the_annotated_recording(tmp_path, stem, offsets, corpus_files):
    [tier] = read_document(tmp_path, link_media(offsets), corpus_files, stem)
    assert tier.intervals == [(3.5, 5.5, "müde")]


@pytest.mark.parametrize(
    ("offsets", "corpus_files"),
    [
        ({"left.wav": 0, "right.wav": 3000}, ["talk.wav"]),
        ({"talk.wav": 0, "talk.mp4": 3000}, ["talk.flac"]),
        ({"talk.wav": 0, "talk.mp4": 3000}, ["talk.wav", "talk.mp4"]),
    ],
)
def test_rejects_an_ambiguous_offset(tmp_path, offsets, corpus_files):
    with pytest.raises(InputError, match=r"talk\.eaf.*different offsets"):
        read_document(tmp_path, link_media(offsets), corpus_files)


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        (DOCUMENT[:-9], "cut off"),
        ("<html/>", "HEADER"),
        (DOCUMENT.replace("milliseconds", "seconds"), "seconds"),
        (format_eaf([0], TIERS), "ts1"),
        (format_eaf([0, 1, 2], {'TIER_ID="t"': [("a1", 0, 1, "x"), ("a1", 1, 2, "y")]}), "a1"),
        (format_eaf([], {'TIER_ID="t" PARENT_REF="t"': [("a1", "a7", None, "x")]}), "a7"),
    ],
)
def test_reports_the_cause_of_a_malformed_file(tmp_path, document, cause):
    with pytest.raises(InputError, match=f"talk.eaf.*{cause}"):
        read_document(tmp_path, document)
