import numpy as np
import pytest

from affectflow.errors import InputError
from affectflow.experiments.soft_labels.split import split_speakers
from voted_corpus import draw_votes, make_labels, make_settings

_, VOTES, SPEAKERS = draw_votes(items=4)
PAIRED = make_labels(VOTES, SPEAKERS, dyads=np.repeat(list("abc"), 8))


def test_each_speaker_with_votes_is_left_out_in_turn():
    table = split_speakers(
        make_labels(VOTES * (SPEAKERS != "s1")[:, None], SPEAKERS), make_settings()
    )
    assert list(table["role"]) == ["test", "unused", *["test"] * 4]
    assert list(table["fold"].dropna()) == [0, 1, 2, 3, 4]


def test_partners_share_a_fold():
    folds = split_speakers(PAIRED, make_settings(folds=3))["fold"].to_numpy()
    assert list(folds[::2]) == list(folds[1::2])
    assert set(folds) == {0, 1, 2}


def test_a_test_speakers_partner_does_not_train():
    table = split_speakers(PAIRED, make_settings(test_speakers=["S2"]))
    assert list(table["role"]) == ["train", "train", "test", "unused", "train", "train"]


@pytest.mark.parametrize(
    ("labels", "settings", "message"),
    [
        (make_labels(0 * VOTES, SPEAKERS), {}, "needs raters' votes"),
        (make_labels(VOTES * [1, 0, 0, 0], SPEAKERS), {}, "one class"),
        (make_labels(VOTES, ["s"] * 24), {}, "two speakers"),
        (make_labels(VOTES, list(map(str, range(24)))), {"methods": "paper"}, "one item"),
        (PAIRED, {"folds": 4}, "only 3"),
        (PAIRED, {"test_speakers": ["s0", "s2", "s4"]}, "no votes to train on"),
        (PAIRED, {"test_speakers": ["s9"]}, "unknown test speaker"),
        (PAIRED, {"noisy_class": "fear"}, "unknown class fear"),
    ],
)
def test_an_impossible_split_is_rejected(labels, settings, message):
    with pytest.raises(InputError, match=message):
        split_speakers(labels, make_settings(**settings))


def test_partners_are_left_out_together_except_as_in_the_paper():
    _, votes, speakers = draw_votes(speakers=4, items=5)
    labels = make_labels(votes, speakers, dyads=np.repeat(list("xyxy"), 5))
    assert split_speakers(labels, make_settings())["fold"].tolist() == [0, 1, 0, 1]
    assert split_speakers(labels, make_settings(methods="paper"))["fold"].tolist() == [0, 1, 2, 3]
    with pytest.raises(InputError, match="all speakers with votes are partners"):
        split_speakers(make_labels(votes, speakers, dyads=["x"] * 20), make_settings())
