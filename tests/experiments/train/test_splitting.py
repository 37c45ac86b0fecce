from dataclasses import replace

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from affectflow.config.corpora import ManifestCorpus
from affectflow.datasets.labels import read_target
from affectflow.errors import InputError
from affectflow.experiments.train.settings import TrainExperiment
from affectflow.experiments.train.splitting import assign_item_folds, split_speakers
from train_corpus import make_labels

SETTINGS = TrainExperiment(corpus="c", folds=3)


def get_speaker_folds(target):
    return split_speakers(target, SETTINGS).set_index("speaker")["fold"].fillna(-1).to_dict()


def get_item_folds(target):
    return assign_item_folds(target, split_speakers(target, SETTINGS), SETTINGS)


@given(st.lists(st.tuples(st.integers(-1, 2), st.sampled_from("abcdef")), min_size=2, max_size=30))
def test_labelled_items_span_two_folds_and_each_speaker_has_one(rows):
    y, speakers = map(np.array, zip(*rows, strict=True))
    assume(len(set(y) - {-1}) > 1)
    unit, folds = get_item_folds(make_labels(y, speakers))
    assert folds[y >= 0].min() >= 0 and 2 <= len(set(folds[y >= 0])) <= 3
    assert (unit == "speaker") == (len(set(speakers[y >= 0])) > 1)
    if unit == "speaker":
        assert all(len(set(folds[speakers == name])) == 1 for name in speakers)


def test_partners_share_a_fold_and_unlabelled_speakers_have_none():
    folds = get_speaker_folds(make_labels([0, -1, 1, 0, -1], list("abcde"), dyad=list("xxyyz")))
    assert folds["a"] == folds["b"] != folds["c"] == folds["d"] != folds["e"] == -1


def test_a_single_dyad_is_held_out_by_recording():
    target = make_labels([0, 1, 0, 1], list("aabb"), dyad="x")
    assert get_speaker_folds(target) == {"a": -1, "b": -1}
    assert get_item_folds(target)[0] == "recording"


@pytest.mark.parametrize("recordings", ["abcdef", "aaaaaa"])
def test_overlapping_and_duplicate_items_share_a_fold(recordings):
    target = make_labels([0, 1] * 3, "s", recording=list(recordings), audio_group=list("xxyzyx"))
    _, folds = get_item_folds(target)
    assert folds[0] == folds[1] == folds[5] != folds[2] == folds[4] != folds[3]
    with pytest.raises(InputError, match="overlap"):
        get_item_folds(replace(target, items=target.items.assign(audio_group="x")))


def test_the_two_speakers_of_a_rare_class_are_in_different_folds():
    folds = get_speaker_folds(make_labels([0] * 6 + [1, 1], list("abcdefad")))
    assert folds["a"] != folds["d"]


@pytest.mark.parametrize(("recordings", "unit"), [(list("rrss"), "recording"), ("r", "segment")])
def test_one_speaker_is_held_out_by_recording_or_else_by_segment(recordings, unit):
    assert get_item_folds(make_labels([0, 1, 0, 1], "a", recording=recordings))[0] == unit


@pytest.mark.parametrize(("y", "message"), [([-1, -1], "no labels"), ([1, 1], "only 'calm'")])
def test_fewer_than_two_classes_are_rejected(y, message):
    with pytest.raises(InputError, match=message):
        split_speakers(make_labels(y, list("ab")), SETTINGS)


def test_too_many_classes_are_rejected():
    segments = make_labels(np.zeros(70), "a").items.assign(label=np.arange(70))
    with pytest.raises(InputError, match="70 classes"):
        read_target(SETTINGS, segments, ManifestCorpus(path="m.csv"))


def test_leave_one_speaker_out_has_a_fold_for_each_speaker(lab):
    lab.add("c", ["angry", "calm", "sad"], speakers=7)
    run = lab.run(corpus="c", folds="speakers")
    assert sorted(run.read_csv("split")["fold"]) == list("0123456")
    assert (run.published.groupby("fold")["speaker"].nunique() == 1).all()
    with pytest.raises(ValueError, match="`speakers`"):
        TrainExperiment(corpus="c", folds="all")
