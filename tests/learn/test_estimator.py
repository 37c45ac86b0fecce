import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from affectflow.learn.auto import AutoClassifier
from affectflow.learn.collaborative import CollaborativeClassifier
from affectflow.learn.cotraining.settings import RnnSettings
from affectflow.learn.elm import ElmClassifier
from affectflow.learn.estimator import encode_labels
from affectflow.learn.kernel_votes import KernelVoteClassifier
from affectflow.learn.supervised import SupervisedClassifier

PUBLIC = [
    AutoClassifier(),
    SupervisedClassifier(),
    ElmClassifier(units=50),
    KernelVoteClassifier(),
    CollaborativeClassifier(rounds=1, rnn=RnnSettings(learning_rate=0.01, min_steps=100)),
]


@pytest.mark.filterwarnings("ignore:y holds only")
@parametrize_with_checks(PUBLIC)
def test_scikit_learns_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("model", PUBLIC, ids=lambda model: type(model).__name__)
def test_two_named_classes_get_an_area_under_the_curve(model):
    y = np.tile(["calm", "angry"], 30)
    X = np.random.default_rng(0).normal(size=(60, 4)) + (y == "calm")[:, None]
    expected = [
        roc_auc_score(y[test] == "calm", model.fit(X[train], y[train]).predict_proba(X[test])[:, 1])
        for train, test in StratifiedKFold(2).split(X, y)
    ]
    assert cross_val_score(model, X, y, cv=2, scoring="roc_auc") == pytest.approx(expected)
    assert min(expected) > 0.7


@pytest.mark.parametrize(
    "y",
    [
        [7, -1, 3],
        [7.0, -1.0, 3.0],
        np.array([7, None, 3]),
        ["sad", "", "calm"],
        ["sad", -1, "calm"],
        np.array(["sad", -1, "calm"], dtype=object),
        ["sad", None, "calm"],
        ["sad", np.nan, "calm"],
        [7, np.nan, 3],
        pd.Series([7, None, 3], dtype="Int64"),
        pd.Series(["sad", np.nan, "calm"]),
        pd.Categorical(["sad", None, "calm"]),
    ],
)
def test_each_way_to_leave_an_item_unlabelled(y):
    classes, votes = encode_labels(y)
    assert classes.tolist() in ([3, 7], ["calm", "sad"])
    assert votes.tolist() == [[0, 1], [0, 0], [1, 0]]


def test_minus_one_is_a_class_with_a_warning_if_the_other_label_is_one():
    with pytest.warns(UserWarning, match="taken for a class"):
        assert encode_labels([1, -1, 1])[0].tolist() == [-1, 1]


@pytest.mark.parametrize(
    "parameters",
    [
        {"models": ["svm_paper", "rnn"]},
        {"random_state": None},
        {"random_state": np.random.RandomState(0)},
        {"rnn": {"units": 3, "learning_rate": 0.01}, "svm": {"linear_c": 2}},
    ],
)
def test_the_loop_takes_standard_parameters_and_can_be_pickled(parameters):
    y = np.arange(40) % 2
    X = np.random.default_rng(0).normal(size=(40, 4)) + 6 * y[:, None]
    model = CollaborativeClassifier(rounds=1, **parameters).fit(
        X, np.where(np.arange(40) < 20, y, -1)
    )
    assert pickle.loads(pickle.dumps(model)).score(X, y) > 0.9


@pytest.mark.parametrize("parameters", [{"models": "svm"}, {"models": []}, {"rounds": -1}])
def test_the_loop_names_a_wrong_parameter(parameters):
    with pytest.raises(ValueError, match=f"{next(iter(parameters))} must"):
        CollaborativeClassifier(**parameters).fit(np.eye(4), [0, 1, 0, 1])
