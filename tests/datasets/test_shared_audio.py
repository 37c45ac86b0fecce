import numpy as np
import pandas as pd
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse.csgraph import connected_components

from affectflow.config.corpora import ManifestCorpus
from affectflow.core.groups import join_groups
from affectflow.corpora import manifest
from affectflow.corpora.segments import label_segments
from affectflow.datasets.labels import read_target
from affectflow.datasets.shared_audio import resolve_shared_audio
from affectflow.demo.speech import utterance
from affectflow.experiments.train.settings import TrainExperiment
from affectflow.media.cuts import cut_with_settings

RATE = 16000


@pytest.fixture(scope="module")
def resolve_clips(tmp_path_factory):
    """A function from rows of `segment,file,speaker,start,end,dyad` to labels and exclusions."""
    directory, rng = tmp_path_factory.mktemp("audio"), np.random.default_rng(0)
    talk = utterance(8, 0.5, 1, rng)
    waveforms = {"talk": talk, "quiet": talk[300:] / 3, "part": talk[2 * RATE : 4 * RATE]}
    for name, waveform in (waveforms | {"distinct": utterance(2, 0.5, 1, rng)}).items():
        soundfile.write(directory / f"{name}.wav", waveform, RATE)
    (directory / "link.wav").symlink_to("talk.wav")

    def run(*rows, **settings):
        lines = ["segment,file,speaker,start,end,dyad", *rows, "z,distinct.wav,zoe,,,"]
        (directory / "m.csv").write_text("".join(f"{line},label\n" for line in lines))
        corpus = ManifestCorpus(path=directory / "m.csv", **settings)
        inventory = manifest.scan_recordings(corpus)
        cuts = pd.DataFrame(
            c for r in inventory.recordings for c in cut_with_settings(r, corpus)[0]
        )
        segments, excluded, _ = resolve_shared_audio(label_segments(corpus, inventory, cuts), cuts)
        labels = read_target(TrainExperiment(corpus="c"), segments, corpus)
        return labels, {line.item: line.reason for line in excluded}

    return run


@pytest.mark.parametrize(
    "rows",
    [
        ("a,talk.wav,ann,0,1.5,", "b,talk.wav,bob,0.01,1.5,"),
        ("a,talk.wav,ann,,,", "b,quiet.wav,bob,,,"),
        ("a,talk.wav,ann,,,", "b,part.wav,bob,,,"),
        ("a,talk.wav,ann,2,4,pair", "b,part.wav,bob,,,pair"),
    ],
)
def test_duplicates_under_two_speakers_are_excluded(resolve_clips, rows):
    labels, excluded = resolve_clips(*rows)
    assert labels.items["segment"].tolist() == ["z"]
    assert excluded == {
        "a": "the same audio as another speaker's (b of bob)",
        "b": "the same audio as another speaker's (a of ann)",
    }


@pytest.mark.parametrize(
    "rows",
    [
        ("a,talk.wav,ann,0,3,", "b,talk.wav,bob,2.8,5,"),
        ("a,talk.wav,ann,0,3,", "b,link.wav,bob,1,1.3,"),
        ("a,talk.wav,ann,0,4,", "b,quiet.wav,bob,2,7,"),
        ("a,talk.wav,ann,,,pair", "b,part.wav,bob,,,pair"),
    ],
)
def test_overlapping_turns_are_kept_and_share_a_dyad(resolve_clips, rows):
    labels, excluded = resolve_clips(*rows)
    ann, bob, zoe = labels.items["dyad"]
    assert ann == bob != zoe
    assert not excluded


def test_adjacent_turns_do_not_share_a_dyad(resolve_clips):
    labels, _ = resolve_clips("a,talk.wav,ann,0,3.01,", "b,talk.wav,bob,3,5,")
    assert labels.items["dyad"].tolist() == ["ann", "bob", "zoe"]


def test_duplicates_of_one_speaker_share_a_group(resolve_clips):
    labels, _ = resolve_clips("a,talk.wav,ann,0,5,", "b,part.wav,ann,,,", "c,talk.wav,ann,5,8,")
    assert pd.factorize(labels.items["audio_group"].to_numpy())[0].tolist() == [0, 0, 1, 2]
    assert labels.items["dyad"].tolist() == ["ann", "ann", "ann", "zoe"]


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 19), st.integers(20, 39)), min_size=1, max_size=40))
def test_groups_are_scipys_connected_components(pairs):
    members, groups = np.transpose(pairs)
    graph = np.zeros((40, 40))
    graph[members, groups] = 1
    expected = connected_components(graph, directed=False)[1][members]
    joined = join_groups(pd.Series(members), pd.Series(groups))[members]
    assert pd.factorize(joined)[0].tolist() == pd.factorize(expected)[0].tolist()


WINDOWS = {"segmentation": "windows", "windows": {"length": 2, "step": 0.5}}


def test_the_windows_of_a_recording_are_kept_together(resolve_clips):
    labels, excluded = resolve_clips("a,talk.wav,ann,,,", **WINDOWS)
    groups = labels.items.groupby("speaker")["audio_group"].agg(["size", "nunique"])
    assert groups["size"].tolist() == [17, 5]
    assert groups["nunique"].tolist() == [1, 1]
    assert labels.items["dyad"].nunique() == labels.items["audio_group"].nunique() == 2
    assert not excluded


def test_all_windows_of_a_duplicate_are_excluded(resolve_clips):
    labels, excluded = resolve_clips("a,talk.wav,ann,,,", "b,quiet.wav,bob,,,", **WINDOWS)
    assert set(labels.speakers) == {"zoe"}
    assert len(excluded) == 17 + 16


def test_windows_of_overlapping_turns_share_a_dyad(resolve_clips):
    labels, excluded = resolve_clips("a,talk.wav,ann,0,4,", "b,quiet.wav,bob,2,7,", **WINDOWS)
    dyads = labels.items.groupby("speaker")["dyad"].first()
    assert dyads["ann"] == dyads["bob"] != dyads["zoe"]
    assert not excluded
