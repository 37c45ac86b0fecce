"""Tier files as Praat itself and a plain XML parser read them, and totals computed by hand."""

import xml.etree.ElementTree as ET
from itertools import groupby
from pathlib import Path

import numpy as np
import pandas as pd
import parselmouth
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st
from parselmouth.praat import call

from affectflow.core.types import Recording
from affectflow.model.timelines.figure import iter_pages
from affectflow.model.timelines.intervals import LabelledSegments, compute_totals
from affectflow.model.timelines.writer import (
    TimelineWriter,
    make_unique_names,
    select_timeline_files,
)

CLASSES = ["calm", "sad", "angry"]


def make_segments(rows, classes=CLASSES, file="talk.wav", **columns):
    column = "label" if classes else "rating"
    table = pd.DataFrame(rows, columns=["speaker", "start", "end", column])
    table = table.assign(**{"recording": "talk", "file": str(file), "annotation": None} | columns)
    return LabelledSegments(table, "mood", classes)


def read_praat_tiers(path):
    grid = parselmouth.read(str(path))
    parts = "start time", "end time", "label"
    return {
        call(grid, "Get tier name", tier): [
            tuple(call(grid, f"Get {part} of interval", tier, number) for part in parts)
            for number in range(1, call(grid, "Get number of intervals", tier) + 1)
        ]
        for tier in range(1, call(grid, "Get number of tiers") + 1)
    }


def check_eaf_structure(root):
    """Assert the constraints of EAF 2.8 on the elements that are written."""
    required = {
        "ANNOTATION_DOCUMENT": {"AUTHOR", "DATE", "VERSION"},
        "MEDIA_DESCRIPTOR": {"MEDIA_URL", "MIME_TYPE"},
        "TIER": {"TIER_ID", "LINGUISTIC_TYPE_REF"},
        "ALIGNABLE_ANNOTATION": {"ANNOTATION_ID", "TIME_SLOT_REF1", "TIME_SLOT_REF2"},
    }
    assert all(node.attrib.keys() >= required.get(node.tag, set()) for node in root.iter())
    order = ["HEADER", "TIME_ORDER", "TIER", "LINGUISTIC_TYPE", "CONSTRAINT"]
    assert [tag for tag, _ in groupby(node.tag for node in root)] == order
    header_tags = [tag for tag, _ in groupby(node.tag for node in root[0])]
    assert header_tags == ["MEDIA_DESCRIPTOR", "PROPERTY"]
    for key in ("TIME_SLOT_ID", "ANNOTATION_ID", "TIER_ID"):
        ids = [node.get(key) for node in root.iter() if key in node.attrib]
        assert len(set(ids)) == len(ids) > 0
    types = {node.get("LINGUISTIC_TYPE_ID") for node in root.iter("LINGUISTIC_TYPE")}
    assert {node.get("LINGUISTIC_TYPE_REF") for node in root.iter("TIER")} <= types
    assert all(node.get("TIME_VALUE").isdigit() for node in root.iter("TIME_SLOT"))


def read_elan_tiers(path):
    root = ET.parse(path).getroot()
    check_eaf_structure(root)
    assert not any(tier.get("ANNOTATOR") for tier in root.iter("TIER"))
    slots = root.iter("TIME_SLOT")
    seconds = {slot.get("TIME_SLOT_ID"): int(slot.get("TIME_VALUE")) / 1000 for slot in slots}
    return {
        tier.get("TIER_ID"): [
            (seconds[node.get("TIME_SLOT_REF1")], seconds[node.get("TIME_SLOT_REF2")], node[0].text)
            for node in tier.iter("ALIGNABLE_ANNOTATION")
        ]
        for tier in root.iter("TIER")
    }


def round_trip_tiers(segments, directory):
    """Assert that both formats agree. Return the tiers without and with Praat's empty intervals."""
    (file,) = segments.rows["file"].unique()
    writer = TimelineWriter(segments, [file])
    (grid,), (eaf,) = (writer.write_tiers(f, directory, directory) for f in ("textgrid", "eaf"))
    praat_tiers = read_praat_tiers(directory / grid)
    tiers = {name: [entry for entry in tier if entry[2]] for name, tier in praat_tiers.items()}
    assert read_elan_tiers(directory / eaf) == tiers
    return tiers, praat_tiers


def test_each_speaker_has_a_marked_tier_spanning_the_recording(tmp_path):
    soundfile.write(tmp_path / "talk.wav", np.zeros(80000), 8000)
    rows = [("Zoë", 4, 6.5, "sad"), ("Al", 1, 5, "calm"), ("Zoë", 2, 3, "sad"), ("", 7, 8, "sad")]
    _, praat_tiers = round_trip_tiers(
        make_segments(rows, file=tmp_path / "talk.wav"), tmp_path / "out"
    )
    assert praat_tiers == {
        "mood (model)": [(0, 7, ""), (7, 8, "sad"), (8, 10, "")],
        "Al (model)": [(0, 1, ""), (1, 5, "calm"), (5, 10, "")],
        "Zoë (model)": [(0, 2, ""), (2, 3, "sad"), (3, 4, ""), (4, 6.5, "sad"), (6.5, 10, "")],
    }


def test_an_overlap_is_split_and_a_nested_segment_shows(tmp_path):
    rows = [("a", 0, 4, "calm"), ("a", 2, 6, "sad"), ("b", 0, 10, "calm"), ("b", 4, 6, "sad")]
    assert round_trip_tiers(make_segments(rows), tmp_path)[0] == {
        "a (model)": [(0, 3, "calm"), (3, 6, "sad")],
        "b (model)": [(0, 4, "calm"), (4, 6, "sad"), (6, 10, "calm")],
    }


def test_a_window_covers_its_step_and_equal_neighbours_merge(tmp_path):
    # Windows of 4 s in a recording of 5.8 s. The one at 3 s has no label.
    times, labels = [0, 1, 2, 4, 5], ["calm", "calm", "sad", "sad", "sad"]
    rows = [("a", max(t - 2, 0), min(t + 2, 5.8), a) for t, a in zip(times, labels, strict=True)]
    assert round_trip_tiers(make_segments(rows, step=1, time=times), tmp_path)[0] == {
        "a (model)": [(0, 1.5, "calm"), (1.5, 2.5, "sad"), (3.5, 5.8, "sad")]
    }


def test_unfamiliar_windows_have_a_separate_tier(tmp_path):
    rows = [("a", t - 0.5, t + 0.5, "sad") for t in (1, 2, 3, 4)] + [("b", 0.5, 1.5, "calm")]
    is_unfamiliar = [False, True, True, False, False]
    assert round_trip_tiers(
        make_segments(rows, step=1, time=[1, 2, 3, 4, 1], unfamiliar=is_unfamiliar), tmp_path
    )[0] == {
        "a (model)": [(0.5, 4.5, "sad")],
        "a unfamiliar (model)": [(1.5, 3.5, "unfamiliar")],
        "b (model)": [(0.5, 1.5, "calm")],
    }


TEXT = st.text(st.characters(exclude_categories=["Cs", "Cc", "Z", "Cn"]), min_size=1, max_size=8)


@settings(max_examples=25, derandomize=True, deadline=None)
@given(TEXT, TEXT | st.sampled_from(['say "hi"', '""', "<a & b>", "! no", "悲しい😢", "a\\b"]))
def test_any_text_round_trips(tmp_path_factory, speaker, label):
    segments = make_segments([(speaker, 1, 2, label)], [label])
    tiers, _ = round_trip_tiers(segments, tmp_path_factory.mktemp("text"))
    assert tiers == {f"{speaker} (model)": [(1, 2, label)]}


def test_control_characters_become_spaces_and_merge_no_speakers(tmp_path):
    rows = [("a\x0bb", 0, 1, "x\ny"), ("a b", 0, 1, "calm")]
    tiers, _ = round_trip_tiers(make_segments(rows), tmp_path)
    assert sorted(tiers.values()) == [[(0, 1, "calm")], [(0, 1, "x y")]]


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 30), st.integers(1, 12), st.booleans()), min_size=1))
def test_every_instant_counts_once_and_annotations_have_priority(spans):
    rows = [("a", start, start + length, CLASSES[start % 3]) for start, length, _ in spans]
    annotations = ["sad" if is_annotated else None for *_, is_annotated in spans]
    table = compute_totals(make_segments(rows, annotation=annotations))
    covered = {second for start, length, _ in spans for second in range(start, start + length)}
    annotated = {s for start, length, flag in spans if flag for s in range(start, start + length)}
    assert table["seconds"].sum() == pytest.approx(len(covered))
    assert table["seconds_by_people"].tolist() == [0, len(annotated), 0]
    assert table["share"].sum() == pytest.approx(1, abs=1e-5)


def test_the_table_has_a_row_for_every_class_of_every_speaker():
    rows = [("b", 0, 2, "sad"), ("a", 1, 4, "calm"), ("a", 5, 6, "calm")]
    table = compute_totals(make_segments(rows, annotation=[None, None, "angry"]))
    assert list(table)[2:] == [
        "speaker", "label", "seconds", "seconds_by_people", "seconds_by_model", "share"
    ]  # fmt: skip
    assert table.iloc[:, 2:].to_numpy().tolist() == [
        ["a", "calm", 3, 0, 3, 0.75],
        ["a", "sad", 0, 0, 0, 0],
        ["a", "angry", 1, 1, 0, 0.25],
        ["b", "calm", 0, 0, 0, 0],
        ["b", "sad", 2, 0, 2, 1],
        ["b", "angry", 0, 0, 0, 0],
    ]


def test_the_table_tells_one_speaker_id_in_two_corpora_apart():
    rows = make_segments([("03", 0, 2, "sad"), ("03", 0, 1, "sad")], corpus=["a", "b"])
    rows.rows["file"] = ["a.wav", "b.wav"]
    table = compute_totals(rows).query("label == 'sad'")
    assert table[["corpus", "seconds"]].to_numpy().tolist() == [["a", 2], ["b", 1]]


def test_ratings_are_numbers_on_a_tier_and_a_mean_over_time(tmp_path):
    rows = [("a", 0, 3, 1.0), ("a", 4, 5, -0.25)]
    rated = make_segments(rows, [], low=-1.0, high=2.0, annotation=[np.nan, 5.0])
    tiers, _ = round_trip_tiers(rated, tmp_path)
    assert tiers == {"a mood (model)": [(0, 3, "1.000"), (4, 5, "-0.250")]}
    assert compute_totals(rated).iloc[0, 3:].tolist() == pytest.approx([4, 1, 3, 2, 3**0.5])
    (page,) = iter_pages(rated, {"talk.wav": "talk"}, lambda file: 5)
    np.testing.assert_array_equal(page.axes[0].lines[0].get_xdata(), [0, 3, np.nan, 4, 5, np.nan])


def test_media_links_are_relative_to_the_final_directory(tmp_path):
    audio, video = (str(tmp_path / "data" / f"José 1{suffix}") for suffix in (".wav", ".mp4"))
    recording = Recording("a", {"audio": audio, "video": video})
    writer = TimelineWriter(make_segments([("a", 0, 1, "sad")], file=audio), [audio], [recording])
    (name,) = writer.write_tiers("eaf", tmp_path / "work", tmp_path / "a" / "b")
    links = ET.parse(tmp_path / "work" / name).iter("MEDIA_DESCRIPTOR")
    assert [tuple(link.attrib.values()) for link in links] == [
        (f"file://{video}", "../../data/José 1.mp4", "video/*"),
        (f"file://{audio}", "../../data/José 1.wav", "audio/x-wav"),
    ]


def test_colliding_stems_get_unique_names():
    files = ["x/a/take.wav", "x/b/Take.wav", "x/b/s.1.wav", "x/b/c.wav", "x/b/c.mp4", "x/c.wav.mp3"]
    names = ["a/take", "b/Take", "s.1", "c.wav", "c.mp4", "c.wav_"]
    assert make_unique_names(files) == dict(zip(files, names, strict=True))


def test_single_segment_files_have_no_timeline():
    def select_files(files):
        return select_timeline_files(pd.DataFrame({"file": list(files)}))

    assert list(map(select_files, ["abc", "abcdd", "aabbc"])) == [[], ["d"], ["a", "b", "c"]]


def test_the_figure_has_a_lane_per_speaker_and_several_pages(tmp_path):
    rows = [("Al", 0, 2, "calm"), ("Bo", 1, 3, "sad")] * 7
    files = [f"{number // 2}.wav" for number in range(14)]
    segments = make_segments(rows)
    segments.rows["file"] = files
    writer = TimelineWriter(segments, files)
    first = writer.write_figure(list(writer.names), tmp_path, synthetic=False)
    assert [axes.get_title("left") for axes in first.axes] == list("012345")
    assert [text.get_text() for text in first.axes[0].get_yticklabels()] == ["Al", "Bo"]
    (bar,) = first.axes[0].collections[2].get_paths()
    assert tuple(bar.get_extents().intervalx) == (1, 3)
    assert b"/Count 2" in Path(tmp_path / "timelines.pdf").read_bytes()
