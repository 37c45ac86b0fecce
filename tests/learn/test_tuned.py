"""The tuned baselines, against scikit-learn's own on the same scaled features."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, PredefinedSplit
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from affectflow.learn import tuned
from affectflow.learn.tuned import TunedLogistic, TunedSvm


def generate_corpus(count, width, classes=3, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.choice(classes, count, p=np.arange(1, classes + 1) / sum(range(classes + 1)))
    return rng.standard_normal((count, width)) + 2 * np.eye(width)[y], y, np.arange(count) % 6


def scale_features(X, train):
    return StandardScaler().fit(train).transform(X) / X.shape[1] ** 0.5


@pytest.mark.parametrize(("width", "classes"), [(8, 3), (300, 3), (300, 2)])
def test_the_logistic_regression_equals_scikit_learns_at_its_penalty(width, classes):
    (X, y, speakers), new = (
        generate_corpus(120, width, classes),
        generate_corpus(50, width, classes, 1)[0],
    )
    actual = TunedLogistic().fit(X, y, speakers)
    reference = LogisticRegression(alpha=actual.best_setting_, class_weight="balanced", tol=1e-8)
    expected = reference.fit(scale_features(X, X), y).predict_proba(scale_features(new, X))
    np.testing.assert_allclose(actual.predict_proba(new), expected, atol=0.03)


@pytest.mark.parametrize("classes", [2, 4])
def test_the_svm_matches_a_grid_search(classes, monkeypatch):
    monkeypatch.setattr(tuned, "assign_folds", lambda groups, folds, _: groups % folds)
    (X, y, speakers), new = (
        generate_corpus(240, 10, classes),
        generate_corpus(300, 10, classes, 1)[0],
    )
    grid = [{"kernel": [kind], "C": [c]} for kind, c in tuned.SVM_SETTINGS]
    search = GridSearchCV(
        SVC(class_weight="balanced", gamma=1),
        grid,
        scoring="balanced_accuracy",
        cv=PredefinedSplit(speakers % 3),
    ).fit(scale_features(X, X), y)
    actual = TunedSvm().fit(X, y, speakers)
    # Ours scores all folds joined, and the search takes their mean.
    scores = search.cv_results_["mean_test_score"]
    assert scores[tuned.SVM_SETTINGS.index(actual.best_setting_)] > scores.max() - 0.01
    reference = SVC(
        class_weight="balanced", gamma=1, kernel=actual.best_setting_[0], C=actual.best_setting_[1]
    )
    assert (
        np.mean(
            actual.predict(new)
            == reference.fit(scale_features(X, X), y).predict(scale_features(new, X))
        )
        > 0.95
    )


def test_an_svm_ensemble_learns_a_nonlinear_boundary(monkeypatch):
    monkeypatch.setattr(tuned, "MAX_ROWS_PER_SVM", 150)
    X = np.random.default_rng(0).standard_normal((800, 2))
    y = np.where(np.hypot(*X.T) < 1.1, "inside", "outside")
    y[0] = "stray"
    model = TunedSvm().fit(X[:500], y[:500])
    assert len(model.machines_) == 4 and model.score(X[500:], y[500:]) > 0.9


@pytest.mark.parametrize("estimator", [TunedLogistic, TunedSvm])
def test_unlabelled_rows_and_a_class_that_never_leads_change_nothing(estimator):
    X, y, speakers = generate_corpus(90, 6)
    votes = np.c_[3 * np.eye(3)[y], np.ones(90)]
    more = np.vstack([X, 100 + X]), np.vstack([votes, 0 * votes]), np.tile(speakers, 2)
    expected = estimator().fit(X, y, speakers).predict(X)
    np.testing.assert_array_equal(estimator().fit(*more).predict(X), expected)
