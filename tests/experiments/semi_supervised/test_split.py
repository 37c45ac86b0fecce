from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from affectflow.errors import InputError
from affectflow.experiments.semi_supervised.split import split_speakers
from ssl_corpus import make_settings, make_target


def get_roles(target, **settings):
    split = split_speakers(target, make_settings(**settings))
    return split.groupby("role")["speaker"].agg(list).to_dict()


def test_a_test_speakers_partner_is_excluded_from_the_pool():
    roles = get_roles(make_target(dyads=True), test_speakers=[3])
    assert roles == {"test": ["03"], "partner": ["04"], "pool": ["01", "02", "05", "06"]}


@given(st.integers(3, 30), st.booleans(), st.integers(0, 99))
def test_the_default_test_set_is_a_third_in_complete_dyads(speaker_count, dyads, seed):
    roles = get_roles(make_target(speaker_count, dyads=dyads), split_seed=seed)
    assert set(roles) == {"test", "pool"}
    assert 0 <= len(roles["test"]) - round(speaker_count / 3) <= dyads


def test_only_split_seed_changes_the_split():
    roles = get_roles(target := make_target(12))
    assert get_roles(target, seeds=9, labels_per_class=1) == roles
    assert get_roles(target, split_seed=1) != roles


def test_speakers_without_labels_join_the_pool():
    target = make_target()
    target = replace(target, votes=target.votes * (target.speakers <= "02")[:, None])
    assert get_roles(target)["test"] in (["01"], ["02"])
    with pytest.raises(InputError, match="04 has no labels"):
        get_roles(target, test_speakers=[1, 4])


@pytest.mark.parametrize(
    ("target_options", "settings", "message"),
    [
        ({}, {"test_speakers": [1, 9]}, "unknown test speaker 9"),
        ({}, {"labels_per_class": [2, 33]}, "is 33, but the pool's speakers have 32 of 'positive'"),
        ({}, {"test_speakers": [1, 2, 3, 4, 5, 6]}, "have 0 of 'negative'"),
        ({"speaker_count": 2, "dyads": True}, {}, "two speakers or more who are not partners"),
        ({"classes": ["a"]}, {}, "two classes or more, and 'arousal' has one"),
        ({"classes": "abc"}, {"methods": "multi_model", "per_round": 2}, "than the 3 classes"),
        ({"item_count": 3000}, {"methods": "paper", "per_round": 5000}, "the limit is 8000"),
    ],
)
def test_infeasible_settings_are_rejected(target_options, settings, message):
    with pytest.raises(InputError, match=message):
        get_roles(make_target(**target_options), **settings)


def test_a_test_set_of_one_class_is_rejected():
    target = make_target()
    votes = np.where(target.speakers[:, None] == "01", [1, 0], target.votes)
    with pytest.raises(InputError, match="fewer than two classes"):
        get_roles(replace(target, votes=votes), test_speakers=[1])


def test_paper_changes_defaults_but_not_explicit_settings():
    assert make_settings(methods="paper").models == ["rnn", "svm_paper"]
    assert make_settings(methods=["paper", "auto"], enhanced=True).enhanced is True
    assert make_settings().method_names == ["supervised", "auto", "auto_labels_only", "all_labels"]


def test_multi_model_needs_two_distinct_models():
    with pytest.raises(ValidationError, match="multi_model needs two models"):
        make_settings(methods=["multi_model"], models=["rnn", "rnn"])
