import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.semi_supervised import LabelPropagation, LabelSpreading

from affectflow.learn.semi_supervised import graph as graph_module
from affectflow.learn.semi_supervised.graph import NeighbourGraph, propagate_labels, spread_labels

TRUTH = np.arange(90) % 3
Y = np.where(np.arange(90) < 9, TRUTH, -1)
SOFT_LABELS = (Y[:, None] == np.arange(3)).astype(float)


def generate_blobs(width, distance):
    rng = np.random.default_rng(0)
    return distance * rng.normal(size=(3, width))[TRUTH] + rng.normal(size=(90, width))


@pytest.mark.parametrize("reference", [LabelSpreading(alpha=0.6), LabelPropagation()])
def test_it_matches_scikit_learn_on_the_same_graph(reference):
    X = generate_blobs(4, 1)
    weights = NeighbourGraph(X, 8).weights
    reference.set_params(kernel=lambda *_: weights.toarray(), tol=1e-9, max_iter=10_000).fit(X, Y)
    actual = (
        spread_labels(weights, SOFT_LABELS, 0.6)
        if reference.alpha
        else propagate_labels(weights, SOFT_LABELS)
    )
    assert np.allclose(actual, reference.label_distributions_, atol=1e-6)


def test_new_rows_and_outliers_are_connected_in_high_dimensions():
    X = generate_blobs(650, 0.5)
    X[-1] *= 1000
    graph = NeighbourGraph(X[:60], 5)
    scores = graph.compute_weights(X[60:]) @ propagate_labels(graph.weights, SOFT_LABELS[:60])
    assert scores.argmax(axis=1)[:-1].tolist() == TRUTH[60:-1].tolist()
    assert scores[-1].sum() > 0


def test_a_component_without_labels_gets_uniform_probabilities():
    soft_labels = np.where(TRUTH[:, None] < 2, SOFT_LABELS[:, :2], 0)
    weights = NeighbourGraph(generate_blobs(4, 100), 3).weights
    for spread in (
        propagate_labels(weights, soft_labels),
        spread_labels(weights, soft_labels, 0.6),
    ):
        assert (spread[TRUTH == 2] == 0.5).all()


@pytest.mark.parametrize("queries_pool", [True, False])
def test_the_approximate_search_has_high_recall(monkeypatch, queries_pool):
    monkeypatch.setattr(graph_module, "LEAF_SIZE", 100)
    pool, queries = np.split(np.random.default_rng(0).normal(size=(1100, 8)), [1000])
    pool[:150] = 5
    distances = cdist(pool if queries_pool else queries, pool)
    if queries_pool:
        np.fill_diagonal(distances, np.inf)
    actual_distances, rows = graph_module.find_neighbours(
        pool, 5, None if queries_pool else queries
    )
    assert np.allclose(actual_distances, np.take_along_axis(distances, rows, axis=1), atol=1e-6)
    assert all(len(set(indices)) == 5 for indices in rows)
    assert 0.85 < np.mean(actual_distances <= np.sort(distances)[:, 4:5] + 1e-6) < 1
