import subprocess
import sys
import tracemalloc
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist, squareform
from sklearn.metrics import balanced_accuracy_score

from affectflow.errors import InputError
from affectflow.experiments.semi_supervised import paper_methods
from affectflow.experiments.semi_supervised.problem import find_previous_segments, make_problem
from affectflow.experiments.semi_supervised.run import run_seed
from affectflow.experiments.semi_supervised.runs import SslRun
from affectflow.learn.cotraining.pairwise import PairwiseMatrix, compute_distances
from affectflow.targets.classes import ClassTarget, sample_labels
from ssl_corpus import make_dataset, make_settings, make_target

ALL_METHODS = make_settings(methods=["paper", "auto"], test_speakers=[1, 3], each_view=False)


@pytest.fixture(scope="module")
def dataset():
    return make_dataset(ALL_METHODS, speaker_count=8, dyads=True)


@pytest.fixture(scope="module")
def result(dataset):
    return run_seed(dataset, ALL_METHODS, 0)


def test_scores_are_the_uar_of_the_stored_predictions(dataset, result):
    y_true = pd.Series(dataset.labels.y, dataset.labels.items["segment"])
    scores = result.scores.set_index(list(SslRun._fields))["uar"]
    assert scores.index.is_unique and set(result.predictions["iteration"]) == {0, 2}
    assert set(result.scores["method"]) == {*ALL_METHODS.method_names, "longer_training"}
    for key, rows in result.predictions.groupby(list(SslRun._fields)):
        y = y_true[rows["segment"]].to_numpy()
        y_pred = rows["predicted"].cat.codes[y >= 0]
        assert scores[key] == pytest.approx(balanced_accuracy_score(y[y >= 0], y_pred))


def test_hidden_labels_affect_only_all_labels(dataset, result, monkeypatch):
    target, pool = dataset.labels, make_problem(dataset, ALL_METHODS).pool
    visible_mask = pool.sample_label_mask(3, 0)
    monkeypatch.setattr(ClassTarget, "sample_label_mask", lambda *_: visible_mask)
    is_visible = target.items["segment"].isin(pool.items["segment"][visible_mask])
    flipped = replace(target, votes=np.eye(2)[np.where(is_visible, target.y, target.y == 0)])
    predictions = run_seed(replace(dataset, labels=flipped), ALL_METHODS, 0).predictions
    differs = predictions["predicted"] != result.predictions["predicted"]
    assert set(predictions["method"][differs]) == {"all_labels"}


@pytest.mark.parametrize(
    "overrides",
    [{}, {"normalise": "speaker", "rnn": {"context": 2, "epochs": 1, "min_steps": 1}}],
)
@pytest.mark.slow
def test_features_of_test_speakers_and_partners_do_not_leak(dataset, overrides):
    settings = make_settings(**ALL_METHODS.model_dump() | overrides)
    altered_mask = np.isin(dataset.labels.speakers, ["02", "03", "04"])[:, None]
    views = {
        name: view._replace(values=np.where(altered_mask, 9 - 50 * view.values, view.values))
        for name, view in dataset.views.items()
    }
    first, second = (run_seed(d, settings, 0) for d in (dataset, replace(dataset, views=views)))
    differs = first.predictions["predicted"] != second.predictions["predicted"]
    assert set(first.predictions["segment"][differs].str[:2]) == {"03"}
    assert first.scores.drop(columns="uar").equals(second.scores.drop(columns="uar"))


def test_scores_are_independent_of_other_methods_and_seed_count(dataset, result):
    settings = make_settings(methods=["multi_modality", "gan"], models=["rnn"], seeds=25)
    scores = run_seed(dataset, settings, 0).scores
    assert len(scores.merge(result.scores)) == len(scores) == 5


def test_every_loop_starts_from_the_same_model(result):
    initial = result.scores.query("iteration == 0 and selected == 0")
    assert len(initial) == 18 and (initial.groupby("model")["uar"].nunique() == 1).all()


def test_a_round_records_its_selection_statistics(dataset, monkeypatch):
    settings = make_settings(methods=["self_training"], models=["logistic"], per_round=30, rounds=3)
    history, run_loops = [], paper_methods.run_loops

    def flip_and_record(*arguments, **options):
        for state in run_loops(*arguments, **options):
            labels = state.pseudo_labels.copy()
            labels[np.flatnonzero(labels >= 0)[: state.iteration % 2 * 3]] ^= 1
            history.append(labels)
            yield state._replace(pseudo_labels=labels)

    monkeypatch.setattr(paper_methods, "run_loops", flip_and_record)
    last = run_seed(dataset, settings, 0).scores.iloc[-1]
    y_true, (before, after) = make_problem(dataset, settings).pool.y, history[-2:]
    mask = (after >= 0) & (y_true >= 0)
    assert last["selected"] == (after >= 0).sum()
    assert last["selected_uar"] == pytest.approx(balanced_accuracy_score(y_true[mask], after[mask]))
    assert last["changed"] == np.count_nonzero((before + after == 1) & (before * after == 0)) > 0


def test_diversity_is_the_mean_distance_and_equation_6():
    X, rows = np.random.default_rng(0).normal(size=(1200, 3)), np.arange(100, 1200)
    expected = pdist(X[rows]).mean(), np.sqrt((squareform(pdist(X[rows])) ** 2).sum() / 1100)
    distances = PairwiseMatrix(compute_distances, X, X)
    assert paper_methods.compute_diversity(distances, rows) == pytest.approx(expected)


def test_label_samples_are_balanced_nested_and_differ_by_seed():
    y = make_target(classes="abc").y
    small, large = (sample_labels(y, count, 0) for count in (2, 5))
    assert np.bincount(large[large >= 0]).tolist() == [5, 5, 5]
    assert (small == large)[small >= 0].all() and (large == y)[large >= 0].all()
    assert (sample_labels(y, 5, 1) != large).any()


@pytest.mark.parametrize(("pool", "size"), [("all", 4 * 18), ("labelled_only", 4 * 17)])
def test_the_pool_can_exclude_unlabelled_items(dataset, pool, size):
    assert len(make_problem(dataset, make_settings(pool=pool)).pool.items) == size


def test_context_follows_time_within_one_speaker_of_a_recording():
    items = {"recording": [*"aaaab"], "speaker": [*"xxyxx"], "start": [10, 2, 5, 30, 40]}
    assert find_previous_segments(pd.DataFrame(items)).tolist() == [1, -1, -1, 0, -1]


def test_the_label_budget_is_validated_again_in_each_seed(dataset):
    with pytest.raises(InputError, match="labels_per_class is 33"):
        run_seed(dataset, make_settings(labels_per_class=33), 0)


def test_an_unobserved_class_is_dropped(dataset):
    votes = np.insert(dataset.labels.votes, 1, 0, axis=1)
    target = replace(dataset.labels, votes=votes, classes=["a", "unused", "b"])
    result = run_seed(replace(dataset, labels=target), make_settings(methods="supervised"), 0)
    assert set(result.predictions["predicted"]) == {"a", "b"}


@pytest.mark.slow
def test_a_large_pool_needs_no_square_matrix():
    methods = ["multi_modality_model", "label_propagation"]
    settings = make_settings(methods=methods, test_speakers=[1])
    dataset = make_dataset(settings, speaker_count=21, item_count=500)
    tracemalloc.start()
    run_seed(dataset, settings, 0)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 10_000**2


@pytest.mark.slow
def test_the_default_methods_load_neither_torch_nor_numba():
    code = "import sys, ssl_corpus as c; c.make_results(c.make_settings(seeds=1))"
    command = [sys.executable, "-c", f"{code}; print(*sys.modules)"]
    modules = subprocess.check_output(command, cwd=Path(__file__).parents[2], text=True).split()
    assert "affectflow.learn.auto" in modules and not {"torch", "numba"} & set(modules)
