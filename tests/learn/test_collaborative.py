import numpy as np
import pytest
from sklearn.base import clone

from affectflow.learn.collaborative import CollaborativeClassifier
from affectflow.learn.supervised import SupervisedClassifier

TRUTH = np.array([2, 5, 7])[np.arange(90) % 3]
X = np.random.default_rng(0).normal(size=(90, 12)) + 4 * (TRUTH[:, None] == np.tile([2, 5, 7], 4))
Y = np.where(np.arange(90) < 12, TRUTH, -1)


def test_it_learns_any_views_models_and_classes():
    model = CollaborativeClassifier(
        [3, 6, 3], models=["svm", "rnn", "logistic"], rounds=2, per_round=9
    )
    model = clone(model).fit(X[:60], Y[:60])
    picked = np.flatnonzero(model.pseudo_labels_ >= 0)
    assert len(picked) == 18 and picked.min() >= 12
    assert (model.pseudo_labels_[picked] == TRUTH[picked]).all()
    assert model.score(X[60:], TRUTH[60:]) == 1


@pytest.mark.parametrize(("rounds", "y"), [(0, Y), (2, TRUTH)])
def test_no_rounds_or_nothing_unlabelled_is_the_supervised_model(rounds, y):
    model = CollaborativeClassifier([9, 3], models=["logistic"], rounds=rounds).fit(X, y)
    expected = SupervisedClassifier([9, 3]).fit(X, y).predict_proba(X)
    assert np.allclose(model.predict_proba(X), expected, atol=1e-4)


@pytest.mark.parametrize(
    "wrong", [{"view_sizes": [5]}, {"method": "gan"}, {"models": ["tree"]}, {"per_round": 2}]
)
def test_wrong_parameters_are_named(wrong):
    with pytest.raises(ValueError, match=next(iter(wrong)).rstrip("s")):
        CollaborativeClassifier(**wrong).fit(X, Y)


def test_a_single_view_is_cut_in_two():
    def picks(*parameters):
        model = CollaborativeClassifier(*parameters, models=["logistic"], rounds=1, per_round=21)
        return model.fit(X, Y).pseudo_labels_.tolist()

    halved = picks(None, "multi_modality")
    assert halved == picks([6, 6], "multi_modality") != picks(None, "self_training")
