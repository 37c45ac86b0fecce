"""Several corpora in one experiment, with `classes` and `where`."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from affectflow.errors import InputError
from affectflow.targets.base import match_classes
from affectflow.workflow.config import load_config
from several_corpora import Lab
from train_corpus import make_labels

SSL = {"protocol": "ssl", "seeds": 1, "labels_per_class": 2}


@pytest.fixture
def lab(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lab = Lab()
    lab.add("a", ["angry", "sad", "calm", None], language=["en", "en", "en", "en", "DE"])
    lab.add("b", ["ANGER", "Sad", "bored"])
    return lab


def test_equal_ids_in_two_corpora_stay_distinct_and_keep_their_features(lab):
    dataset = lab.load_dataset(corpus=["b", "a"])
    for column, count in (("speaker", 12), ("dyad", 12), ("recording", 120), ("segment", 120)):
        assert dataset.labels.items[column].nunique() == count
    for name in "ab":
        features = lab.read_features(name).set_index("segment")
        expected = features.loc[dataset.labels.select_corpus(name).items["segment"]]
        np.testing.assert_array_equal(
            dataset.views["v"].values[dataset.labels.corpora == name], expected
        )


@pytest.mark.slow
def test_without_classes_only_shared_classes_are_kept_and_dropped_ones_reported(lab):
    result = lab.run(corpus=["a", "b"], **SSL, test_speakers=["a/1", "b/2"])
    assert set(result.predictions["predicted"]) == {"angry", "sad"}
    assert (
        "Left out of a" in result.report_text
        and "calm" in result.report_text
        and "bored" in result.report_text
    )
    assert result.read_csv("split").query("role == 'test'")["speaker"].tolist() == ["a/01", "b/02"]


@pytest.mark.slow
def test_the_order_of_the_corpora_changes_nothing(lab):
    forward, reverse = (lab.run(corpus=order).scores for order in (["a", "b"], ["b", "a"]))
    pd.testing.assert_frame_equal(forward, reverse)


def test_excluded_classes_are_dropped_and_unlabelled_items_kept(lab, capsys):
    labels = lab.load_dataset(
        corpus="a", classes={"High": "ANGRY", "low": ["sad", "depressed"]}
    ).labels
    assert labels.classes == ["High", "low"] and "corpus" not in labels.items
    assert labels.y.tolist() == [0, 1, -1] * 24
    assert "match no label of a: depressed" in capsys.readouterr().out


def test_votes_merge_and_an_item_is_dropped_with_most_of_its_votes():
    votes = np.array([[2, 2, 1, 0], [0, 1, 1, 3], [1, 0, 1, 2], [1, 1, 2, 1], [0, 0, 0, 0.0]])
    labels = make_labels(votes[:, 0], list("abcde"), votes, ["Happy", "excited", "sad", "other"])
    merged = labels.merge_classes({"happy": ["EXCITED"], "sad": []})
    assert merged.speakers.tolist() == ["a", "d", "e"]
    assert merged.votes.tolist() == [[4, 1], [2, 2], [0, 0]]
    assert merged.y.tolist() == [0, -1, -1]


def test_a_majority_is_taken_after_merging(lab):
    votes = np.resize([[2, 2, 1, 0], [0, 0, 5, 0], [1, 0, 2, 2], [1, 1, 1, 3]], (72, 4))
    counts = pd.DataFrame(votes, columns=["happy", "excited", "sad", "other"]).add_prefix("votes_")
    labels = pd.Series([None, "sad", None, None] * 18, dtype="str")
    lab.write_segments("b", lab.segments("b").assign(label=labels).join(counts))
    labels = lab.load_dataset(corpus="b", **SSL, classes={"happy": "excited", "sad": []}).labels
    assert labels.votes.tolist() == [[1, 0], [0, 1], [0, 1]] * 18


def test_a_corpus_that_has_two_synonyms_keeps_them_distinct():
    assert match_classes(["joy", "happy"], {"Happy": []}).tolist() == [-1, 0]
    assert match_classes(["joy", "anger"], {"angry": [], "happy": []}).tolist() == [1, 0]


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.permutations(["anger", "joy", "happy", "sad", "x y"]))
def test_classes_match_themselves_in_any_order_and_case(names):
    aliases = dict.fromkeys(sorted(names), ())
    indices = match_classes([name.upper() for name in names], aliases)
    assert [sorted(names)[index] for index in indices] == list(names)


def test_where_filters_only_the_corpora_that_have_the_column(lab, capsys):
    where = {"Language": "de", "speaker": [1, 2, "b/3"]}
    labels = lab.load_dataset(
        corpus=["a", "b"], where=where, classes=["angry", "sad", "calm"]
    ).labels
    expected = lab.segments("a").query("language == 'DE' and speaker in ['01', '02']")["segment"]
    assert labels.select_corpus("a").items["segment"].tolist() == expected.tolist()
    assert set(labels.select_corpus("b").speakers) == {"01", "02", "03"}
    assert "no 'Language' in b" in capsys.readouterr().out


@pytest.mark.slow
def test_votes_are_learnt_only_if_every_corpus_has_them(lab):
    for name, expected_type in (("a", "classes"), ("b", "votes")):
        table = lab.segments(name)
        lab.write_segments(
            name, table.join(3 * pd.get_dummies(table["label"], "votes", dtype=float))
        )
        assert lab.load_dataset(corpus=["a", "b"]).labels.target_type == expected_type
    result = lab.run(corpus=["a", "b"], protocol="soft_labels", seeds=1, folds=2, methods="auto")
    assert result.predictions["segment"].nunique() == 96


@pytest.mark.slow
def test_a_recording_in_two_corpora_keeps_its_speakers_in_one_fold(lab):
    lab.copy_row("a", 0, "b", 30)
    result = lab.run(corpus=["a", "b"], folds=11)
    folds = result.read_csv("split").set_index("speaker")["fold"]
    assert folds["a/01"] == folds["b/03"] and folds.nunique() == 11
    test_segments = result.predictions.query("trained_on == 'a' and tested_on == 'b'")["segment"]
    assert len(test_segments) == 40 and "b/clip0031" not in set(test_segments)


def test_a_duplicated_corpus_is_rejected(lab):
    lab.add("again", ["angry", "sad", "calm", None])
    lab.write_features("again", lab.read_features("a"))
    for roles in ({"corpus": ["a", "again"]}, {"borrow_from": "again"}, {"test_on": "again"}):
        with pytest.raises(InputError, match="only one of the two"):
            lab.prepare_task(**{"corpus": "a"} | roles)


def test_columns_are_taken_by_name_and_must_be_the_same(lab):
    before = lab.load_dataset(corpus=["a", "b"]).views["v"].values
    lab.write_features("b", lab.read_features("b").iloc[:, ::-1])
    np.testing.assert_array_equal(lab.load_dataset(corpus=["a", "b"]).views["v"].values, before)
    lab.write_features("b", lab.read_features("b").drop(columns="f3"))
    with pytest.raises(InputError, match=r"'v' of b must hold the same.*'f3'"):
        lab.load_dataset(corpus=["a", "b"])


@pytest.mark.parametrize(
    ("experiment", "message"),
    [
        ({"classes": {"angry": [], "hapy": []}}, "'hapy' matches no label. a has angry, calm, sad"),
        ({"classes": {"angry": ["x"], "sad": ["X"]}}, "belongs to both angry and sad"),
        ({"where": {"langauge": "en"}}, "Did you mean 'language'"),
        ({"where": {"language": ["en", "fr"]}}, "no 'language' is 'fr'. There are: en, DE"),
        ({"corpus": ["a", "codes"]}, "share fewer than two classes"),
        ({"corpus": ["a", "codes"], "classes": ["angry", "sad"]}, "none matches a label of codes"),
        ({"corpus": ["a", "blank"], **SSL}, "blank has no labels"),
        ({"corpus": ["a", "c"]}, "unknown corpus 'c'"),
        ({"test_on": "codes"}, "codes has fewer than two of the model's classes"),
        ({"test_on": "a"}, "'a' is named twice"),
        ({"borrow_from": "code"}, "Did you mean 'codes'"),
        ({"borrow_from": "results/experiments/e/model"}, "would lend to itself"),
        ({"borrow_from": "blank"}, "blank has nothing to lend"),
        ({"borrow_from": "b", **SSL, "methods": "supervised"}, "only `auto` borrows"),
    ],
)
def test_invalid_settings_are_rejected_with_their_cause(lab, experiment, message):
    lab.add("codes", ["W", "T"])
    lab.add("blank", [None, None])
    with pytest.raises(InputError, match=message):
        lab.prepare_task(**{"corpus": "a"} | experiment)


def test_views_are_matched_by_their_settings():
    def load_views(reverse, **experiment):
        views = {"voice": {"extractor": "compare"}, "deep": {"extractor": "encoder", "layers": [3]}}
        corpora = {"a": {"views": views}, "b": {"views": reverse}}
        corpora = {name: c | {"format": "manifest", "path": name} for name, c in corpora.items()}
        experiments = {"e": {"corpus": "a", "protocol": "train"} | experiment}
        return load_config({"corpora": corpora, "experiments": experiments})

    swapped = {"voice": {"extractor": "prosody"}, "deep": {"extractor": "compare"}}
    config = load_views(swapped, borrow_from="b")
    assert config.match_views("e", "b") == {"voice": "deep"}
    assert list(config.get_prepared_views("b")) == ["deep~levelled"]
    higher = {"voice": {"extractor": "compare"}, "deep": {"extractor": "encoder", "layers": [4]}}
    with pytest.raises(InputError, match="'deep' has another layers in b than in a"):
        load_views(higher, corpus=["a", "b"])
    with pytest.raises(InputError, match="b has no view like 'deep'"):
        load_views({"other": {"extractor": "compare"}}, test_on="b")
