"""The segments that tiers, turns and VAD give a long recording."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st

from affectflow.core.groups import compute_dyads
from affectflow.corpora.annotations.items import item_code
from affectflow.corpora.annotations.tiers import TierEntry
from affectflow.corpora.annotations.utterances import resolve_utterances
from affectflow.corpora.registry import scan_corpus
from affectflow.corpora.segments import label_segments
from affectflow.demo.speech import utterance
from affectflow.media.cuts import cut_with_settings
from annotated import (
    format_textgrid,
    list_rows,
    write_corpus,
    write_files,
)
from conversations import BY_SPEAKER, COLUMNS, TALK_TIERS, read_segments


def test_tiers_give_segments_speakers_and_partners(tmp_path):
    segments, _ = read_segments(tmp_path, {"a.TextGrid": format_textgrid(TALK_TIERS)}, **BY_SPEAKER)
    assert list_rows(segments, *COLUMNS) == [
        (1, 4, "anna", "happy"),
        (3, 8, "ben", "sad"),
        (10, 12, "anna", "sad"),
    ]
    assert list(segments.index) == ["a_1-4", "a_3-8", "a_10-12"]
    assert compute_dyads(segments).nunique() == 1
    assert not segments.filter(like="votes").size


def test_unannotated_speech_is_segmented_once_and_grouped_with_its_speakers(tmp_path):
    files = {
        "a.TextGrid": format_textgrid(TALK_TIERS),
        "b.TextGrid": format_textgrid({"cleo_emotion": [(1, 4, "sad")]}),
    }
    speech = [(1, 8), (10, 12), (20, 25)]
    manifest = "file\na.wav\nb.wav\nc.wav\n"
    segments, inventory = read_segments(
        tmp_path, files, manifest, speech, segmentation="vad", **BY_SPEAKER
    )
    unlabelled = segments[segments["label"].isna()]
    assert list_rows(unlabelled, "recording", "start", "end") == [
        ("a", 20, 25),
        ("b", 4, 8),
        ("b", 10, 12),
        ("b", 20, 25),
    ]
    assert compute_dyads(segments).groupby(segments["recording"]).nunique().tolist() == [1, 1]
    assert compute_dyads(segments).nunique() == 2
    # The unannotated recording is excluded, because it may contain an annotated speaker.
    assert [line.item for line in inventory.excluded] == ["c"]


def test_adding_or_editing_labels_preserves_spans_and_item_codes(tmp_path):
    options = {"speech": [(1, 4), (20, 25), (30, 33)], "segmentation": "vad", **BY_SPEAKER}
    before, first = read_segments(tmp_path, {"a.TextGrid": format_textgrid(TALK_TIERS)}, **options)
    answer = f"item,rater,label\n{item_code(before.index[-1])},rita,happy\n"
    edited = {
        "a.TextGrid": format_textgrid(TALK_TIERS).replace("happy", "angry"),
        "rita.csv": answer,
    }
    assert read_segments(tmp_path, edited, **options)[1].recordings == first.recordings
    extended_tiers = TALK_TIERS | {"ben_emotion": [(3, 8, "sad"), (20, 25, "sad")]}
    after, _ = read_segments(tmp_path, {"a.TextGrid": format_textgrid(extended_tiers)}, **options)
    assert list_rows(after, *COLUMNS)[-2:] == [
        (20, 25, "ben", "sad"),
        (30, 33, "a/unknown", "happy"),
    ]


def test_a_transcript_gives_turns_and_no_classes(tmp_path):
    words = [(n, n + 1, f"and then we said number {n}") for n in range(0, 40, 2)]
    files = {"a.TextGrid": format_textgrid({"anna_words": words, "anna_emotion": [(2, 3, "sad")]})}
    segments, inventory = read_segments(tmp_path, files, tiers="{speaker}_*")
    assert segments["label"].fillna("").tolist() == ["", "sad"] + [""] * 18
    assert "free text" in inventory.notes[0]


def test_a_transcripts_words_are_joined_into_turns(tmp_path):
    words = [(n / 2, n / 2 + 0.25, f"word{n}") for n in [*range(20), *range(30, 40)]]
    segments, _ = read_segments(
        tmp_path, {"a.TextGrid": format_textgrid({"anna": words})}, tiers="{speaker}"
    )
    assert list_rows(segments, "start", "end") == [(0, 9.75), (15, 19.75)]


def test_labelling_a_blank_interval_changes_no_span(tmp_path):
    manifest, label_template = "file,speaker\na.wav,anna\n", "1\t2\tsad\n3\t5\t{}\n"
    blank, before = read_segments(tmp_path, {"a.txt": label_template.format("")}, manifest)
    assert list_rows(blank, "start", "label") == [(1, "sad"), (3, "")]
    assert (
        read_segments(tmp_path, {"a.txt": label_template.format("sad")}, manifest)[1].recordings
        == before.recordings
    )


def test_windows_cross_label_boundaries_and_take_the_label_at_their_time(tmp_path):
    write_files(tmp_path, {"annotations/a.txt": "0\t25\tsad\n25\t45\thappy\n"})
    options = {"segmentation": "windows", "windows": {"length": 20, "step": 10}}
    segments, _ = read_segments(tmp_path, {}, "file,speaker\na.wav,anna\n", **options)
    assert segments["label"].fillna("").tolist() == ["sad"] * 3 + ["happy"] * 2 + [""] * 2
    assert list_rows(segments, "time", "start", "end")[2] == (20, 10, 30)


@pytest.mark.parametrize("segmentation", ["given", "vad"])
def test_annotated_intervals_keep_their_times_and_vad_searches_the_remainder(
    tmp_path, segmentation
):
    files = {"a.TextGrid": format_textgrid({"anna_emotion": [(0.5, 3.5, "sad")]})}
    manifest = "file,dyad\na.wav,1\nb.wav,2\n"
    corpus = write_corpus(tmp_path, manifest, files, segmentation=segmentation, **BY_SPEAKER)
    rng, pause = np.random.default_rng(0), np.zeros(16000)
    for name in ("a.wav", "b.wav"):
        first, second = (utterance(2, 0.5, 1, rng) for _ in range(2))
        waveform = np.concatenate([pause, first, pause, pause, second, pause])
        soundfile.write(tmp_path / name, waveform, 16000)
    inventory = scan_corpus(corpus)
    cuts = pd.DataFrame(
        cut for recording in inventory.recordings for cut in cut_with_settings(recording, corpus)[0]
    )
    segments = label_segments(corpus, inventory, cuts).sort_values(["recording", "start"])
    assert list_rows(segments, *COLUMNS)[0] == (0.5, 3.5, "anna", "sad")
    np.testing.assert_allclose(segments[["start", "end"]][1:], [(5, 7), (1, 3), (5, 7)], atol=0.3)
    assert segments["label"].count() == 1


ENTRIES = st.tuples(
    st.integers(0, 200), st.integers(1, 60), st.sampled_from(["", "a", "b"]), st.booleans()
)


@settings(max_examples=300, deadline=None, derandomize=True)
@given(st.lists(ENTRIES, max_size=10), st.randoms())
def test_a_speakers_utterances_are_disjoint_in_any_input_order(samples, random):
    entries = [
        TierEntry("r", "t", speaker, "", a / 4, (a + n) / 4, "x y", "", is_label)
        for a, n, speaker, is_label in samples
    ]
    utterances = resolve_utterances(entries)
    assert bool(utterances) == bool(entries)
    for first_turn, second_turn in combinations(utterances, 2):
        may_share_speaker = first_turn.speaker == second_turn.speaker or "" in (
            first_turn.speaker,
            second_turn.speaker,
        )
        assert not may_share_speaker or first_turn.end <= second_turn.start
    assert all(any(m.start <= s.start < s.end <= m.end for m in entries) for s in utterances)
    random.shuffle(entries)
    assert resolve_utterances(entries) == utterances
