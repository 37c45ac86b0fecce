"""A rater's label stays with its audio content when names and boundaries change."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st

from affectflow.core.item_codes import ITEM, encode_item
from affectflow.corpora.annotations.items import item_code
from affectflow.demo.speech import utterance
from affectflow.errors import InputError
from annotated import list_rows
from segment_jobs import get_labels, run_segments, write_noise, write_page

pytestmark = pytest.mark.slow

ANNA, BEN = "anna/take1.wav,anna\n", "ben/take1.wav,ben\n"
HEADER, CLEO = "file,speaker\n", "cleo.wav,cleo\n"
OTHER_ANNOTATIONS = {"other.csv": "file,rater,mood\ncleo.wav,sam,calm\n"}


@pytest.fixture(autouse=True)
def recordings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed, file in enumerate(["anna/take1.wav", "ben/take1.wav", "cleo.wav"]):
        write_noise(file, seed)


def label_page(label="sad"):
    """Label every clip of a new page, and return its segments."""
    clips = write_page("--classes", "sad", "happy")["clips"]
    rows = "".join(f"{clip['item']},rita,{label}\n" for clip in clips)
    Path("annotations/answers.csv").write_text("item,rater,label\n" + rows)
    return json.loads(Path("results/corpora/c/.pages.json").read_text())[-1]["segments"]


def label_anna(form):
    """Label Anna's clip while it was the only `take1`."""
    run_segments(HEADER + ANNA)
    if form == "page":
        label_page()
        shutil.rmtree("results")  # A page's labels need no record of earlier runs.
        return
    column, key = {
        "old page": ("item", item_code("take1")),
        "segment": ("segment", "take1"),
        "file": ("file", "anna/take1.wav"),
    }[form]
    Path("annotations/answers.csv").write_text(f"{column},rater,label\n{key},rita,sad\n")


@pytest.mark.parametrize("form", ["page", "old page", "segment", "file"])
def test_a_label_survives_added_and_moved_files_and_never_reaches_one_of_the_same_name(form):
    label_anna(form)
    assert get_labels(run_segments(HEADER + ANNA + BEN)[0]) == {"anna/take1.wav": "sad"}

    Path("anna/take1.wav").rename("first.wav")
    table, _ = run_segments(HEADER + "first.wav,anna\nben/second.wav,ben\n" + CLEO)
    assert get_labels(table) == {"first.wav": "sad"}

    table, metadata = run_segments(HEADER + BEN + CLEO, OTHER_ANNOTATIONS)
    assert get_labels(table) == {}
    [exclusion] = metadata.excluded
    assert (
        "answers.csv, line 2" in exclusion.item
        and "anna/take1.wav" in exclusion.item + exclusion.reason
    )


@pytest.mark.parametrize("form", ["page", "old page"])
def test_a_new_recording_under_the_old_name_does_not_inherit_the_label(form):
    label_anna(form)
    write_noise("anna/take1.wav", seed=9)
    table, metadata = run_segments(HEADER + ANNA)
    assert get_labels(table) == {} and "content has changed" in metadata.excluded[0].reason


def test_a_label_survives_each_change_of_segmentation():
    rng, pause = np.random.default_rng(0), np.zeros(24000)
    speech = [utterance(2, 0.5, 1, rng) for _ in range(2)]
    soundfile.write("talk.wav", np.concatenate([pause, speech[0], pause, speech[1], pause]), 16000)
    manifest = "file,speaker\ntalk.wav,anna\n"
    run_segments(manifest, segmentation="vad")
    clip = write_page("--classes", "sad", "happy", "--count", "1")["clips"][0]
    [name] = json.loads(Path("results/corpora/c/.pages.json").read_text())[0]["segments"]
    files = {"a.csv": f"item,rater,label\n{clip['item']},rita,sad\n"}
    table, _ = run_segments(manifest, files, segmentation="vad")
    assert table["label"].dropna().index.tolist() == [name]
    start, end = table.loc[name, ["start", "end"]]

    for options in ({"segmentation": "vad", "vad": {"threshold": 0.8}}, {}):
        table, metadata = run_segments(manifest, **options)
        labelled = table[table["label"].notna()]
        np.testing.assert_allclose(labelled[["start", "end"]], [[start, end]], atol=0.3)
        assert metadata.excluded == []
    table, _ = run_segments(manifest, segmentation="windows")
    assert table["label"].notna().tolist() == table["time"].between(start, end, "left").tolist()


def test_a_label_on_a_window_or_a_channel_applies_only_to_it():
    soundfile.write("both.wav", np.random.default_rng(0).normal(0, 0.1, (96000, 2)), 16000)
    manifest = "file,speaker,channel\nboth.wav,anna,1\nboth.wav,ben,2\n"
    run_segments(manifest, segmentation="windows")
    clips = write_page("--classes", "sad", "happy", "--count", "5")["clips"]
    names = json.loads(Path("results/corpora/c/.pages.json").read_text())[0]["segments"]
    rows = "".join(f"{clip['item']},rita,sad\n" for clip in clips)
    table, _ = run_segments(
        manifest, {"a.csv": "item,rater,label\n" + rows}, segmentation="windows"
    )
    assert sorted(table["label"].dropna().index) == sorted(names)


@pytest.mark.parametrize("form", ["page", "old page"])
def test_a_label_follows_a_boundary_that_shifts(form):
    write_noise("talk.wav", 0, seconds=9)
    manifest = "file,speaker\ntalk.wav,anna\n"
    if form == "page":
        run_segments(manifest, {"talk.txt": "1\t3\t\n"})
        label_page()
    else:
        files = f"item,rater,label\n{item_code('talk_1-3')},rita,sad\n"
        Path("annotations").mkdir()
        Path("annotations/answers.csv").write_text(files)
    table, _ = run_segments(manifest, {"talk.txt": "1.01\t3\t\n5\t8\t\n"})
    assert list_rows(table, "start", "label") == [(1.01, "sad"), (5, "")]


@pytest.mark.parametrize(
    ("rows", "name"),
    [
        ("file,time,rater,valence\n" + "".join(f"cleo,{t},x,0.{t}\n" for t in range(9)), "t.csv"),
        ("file,start,end,rater,label\ncleo.wav,100,900,x,sad\n", "t.csv"),
        ("0.1\t0.4\tsad\n500\t900\tsad\n", "cleo.txt"),
    ],
)
def test_times_past_the_end_of_the_recording_stop_the_run(rows, name):
    with pytest.raises(InputError, match=rf"{name}.*cleo.wav ends at 1.0 s"):
        run_segments(HEADER + ANNA + CLEO, {name: rows})


def test_an_annotated_recording_that_is_unreadable_is_only_skipped():
    Path("cleo.wav").write_text("no audio")
    manifest = "file,speaker,label\nanna/take1.wav,anna,sad\nben/take1.wav,ben,sad\n" + CLEO
    table, metadata = run_segments(manifest, {"cleo.txt": "0\t9\tsad\n"})
    assert len(table) == 2 and any("cleo" in exclusion.item for exclusion in metadata.excluded)


def test_unread_files_beside_the_recordings_are_named(capsys):
    run_segments(HEADER + ANNA)
    assert capsys.readouterr().err == ""
    for name in ("take2.wav", "take1.txt", "take1.flac", "notes.txt", "._take1.wav"):
        Path("anna", name).touch()
    run_segments(HEADER + ANNA)
    assert "2 in all: anna/take1.txt, anna/take2.wav." in capsys.readouterr().err


@settings(max_examples=100, deadline=None, derandomize=True, database=None)
@given(st.integers(0, 255), st.text(), st.floats(0, 1e6), st.floats(0, 1e6))
def test_an_item_code_keeps_its_channel_and_its_times_to_a_millisecond(channel, name, start, end):
    match = ITEM.fullmatch(encode_item("0123456789abcdef", channel, name, start, end))
    decoded = [int(match[group], 16) for group in (2, 4, 5)]
    np.testing.assert_allclose(decoded, [channel, 1000 * start, 1000 * end], atol=0.501, rtol=0)


@pytest.mark.parametrize(
    ("columns", "row"),
    [
        ("file", "take1.wav"),
        ("segment,file", "take1,take1.wav"),
        ("segment,start,end", "take1,0,1"),
    ],
)
def test_a_name_without_a_directory_stays_with_its_first_recording(columns, row):
    files = OTHER_ANNOTATIONS | {"a.csv": f"{columns},rater,label\n{row},rita,sad\n"}
    run_segments(HEADER + ANNA + CLEO, files)
    for _ in range(2):
        assert get_labels(run_segments(HEADER + ANNA + BEN + CLEO)[0]) == {"anna/take1.wav": "sad"}
    table, metadata = run_segments(HEADER + BEN + CLEO)
    assert get_labels(table) == {} and "anna/take1.wav" in metadata.excluded[0].reason


def test_a_tier_file_does_not_pass_to_a_recording_of_the_same_stem():
    header, anna, ben = "file,speaker,label\n", "anna/take1.wav,anna,a\n", "ben/take1.wav,ben,b\n"
    run_segments(header + anna, {"take1.txt": "0\t0.9\tsad\n"})
    run_segments(header + anna + ben + "cleo.wav,cleo,c\n", OTHER_ANNOTATIONS)
    with pytest.raises(InputError, match=r"take1.txt.*has stood for anna/take1.wav"):
        run_segments(header + ben)
    Path("annotations/ben").mkdir()
    Path("annotations/take1.txt").rename("annotations/ben/take1.txt")
    assert get_labels(run_segments(header + ben)[0]) == {"ben/take1.wav": "sad"}


@pytest.mark.parametrize("is_renumbered", [True, False])
def test_a_segment_name_conflicts_after_renumbering_but_not_after_an_edit(is_renumbered):
    label_anna("segment")
    if is_renumbered:
        Path("anna/take1.wav").rename("anna/take2.wav")
    else:
        write_noise("anna/take2.wav", seed=8)
    write_noise("anna/take1.wav", seed=9)
    for _ in range(2):
        table, metadata = run_segments(
            HEADER + ANNA + "anna/take2.wav,anna\n" + CLEO, OTHER_ANNOTATIONS
        )
        assert get_labels(table) == ({} if is_renumbered else {"anna/take1.wav": "sad"})
        assert len(metadata.excluded) == is_renumbered
