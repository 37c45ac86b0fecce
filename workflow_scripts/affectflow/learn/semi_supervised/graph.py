"""Label spreading and label propagation on a sparse kNN graph."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import cg
from sklearn.neighbors import NearestNeighbors

from affectflow.learn._preprocessing import Standardiser

MIN_WEIGHT = 1e-6  # Keeps an outlier connected to its neighbours.
TREE_COUNT, LEAF_SIZE = 8, 2000  # Up to their product of rows, an exact search costs no more.

type Neighbours = tuple[np.ndarray, np.ndarray]  # Distances and row indices, (n_queries, count).


class NeighbourGraph:
    """A symmetric kNN graph, with Gaussian weights as wide as the median neighbour distance."""

    def __init__(self, pool: np.ndarray, neighbour_count: int) -> None:
        self.standardiser = Standardiser.fit(pool)
        self.points = self.standardiser.transform(pool)
        self.count = min(neighbour_count, len(pool) - 1)
        distances, rows = find_neighbours(self.points, self.count)
        self.bandwidth = float(np.median(distances)) or 1.0
        directed = self._to_weights(distances, rows)
        self.weights = directed.maximum(directed.T)

    def compute_weights(self, features: np.ndarray) -> sparse.csr_array:
        """Return `(n_samples, n_pool)` edge weights from new rows to their neighbours."""
        queries = self.standardiser.transform(features)
        return self._to_weights(*find_neighbours(self.points, self.count, queries))

    def _to_weights(self, distances: np.ndarray, rows: np.ndarray) -> sparse.csr_array:
        weights = np.exp(-0.5 * (distances.astype(float) / self.bandwidth) ** 2).clip(MIN_WEIGHT)
        starts, shape = np.arange(len(rows) + 1) * rows.shape[1], (len(rows), len(self.points))
        return sparse.csr_array((weights.ravel(), rows.ravel(), starts), shape=shape)


def spread_labels(weights: sparse.csr_array, soft_labels: np.ndarray, alpha: float) -> np.ndarray:
    """Return the fixed point of Zhou et al. (2003), in which labelled rows may change too."""
    inverse_root = sparse.diags_array(weights.sum(axis=1) ** -0.5)
    system = sparse.eye_array(len(soft_labels)) - alpha * inverse_root @ weights @ inverse_root
    return _to_probabilities(_solve_sparse(system, soft_labels))


def propagate_labels(weights: sparse.csr_array, soft_labels: np.ndarray) -> np.ndarray:
    """Return the harmonic solution: each unlabelled row is its neighbours' weighted mean."""
    rows, scores = np.flatnonzero(~soft_labels.any(axis=1)), soft_labels.copy()
    laplacian = sparse.diags_array(weights.sum(axis=1)) - weights
    scores[rows] = _solve_sparse(laplacian.tocsr()[rows][:, rows], (weights @ soft_labels)[rows])
    return _to_probabilities(scores)


def _solve_sparse(system: sparse.csr_array, columns: np.ndarray) -> np.ndarray:
    jacobi = sparse.diags_array(1 / system.diagonal())
    return np.stack([cg(system, column, rtol=1e-10, M=jacobi)[0] for column in columns.T], axis=1)


def _to_probabilities(scores: np.ndarray) -> np.ndarray:
    """A row that is connected to no label gets the uniform distribution."""
    scores = np.maximum(scores, 1e-300)
    return scores / scores.sum(axis=1, keepdims=True)


def find_neighbours(pool: np.ndarray, count: int, queries: np.ndarray | None = None) -> Neighbours:
    """Find `count` neighbours in `pool` for `queries`, or by default for the pool's own rows.

    A large pool is searched approximately, in the leaves of a random projection forest.
    """
    if len(pool) <= TREE_COUNT * LEAF_SIZE:
        return _search_exactly(pool, count, queries)
    points = pool if queries is None else queries
    distances = np.empty((len(points), TREE_COUNT, count))
    rows, rng = np.empty(distances.shape, int), np.random.default_rng(0)
    root = np.arange(len(pool)), np.arange(0 if queries is None else len(queries))
    for tree in range(TREE_COUNT):
        for pool_rows, query_rows in _iter_leaves(pool, points, *root, rng):
            if len(leaf := pool_rows if queries is None else query_rows):
                subset = None if queries is None else queries[leaf]
                distances[leaf, tree], indices = _search_exactly(pool[pool_rows], count, subset)
                rows[leaf, tree] = pool_rows[indices]
    return _merge_trees(distances.reshape(len(points), -1), rows.reshape(len(points), -1), count)


def _merge_trees(distances: np.ndarray, rows: np.ndarray, count: int) -> Neighbours:
    """Keep each query's `count` nearest distinct rows."""
    distances, rows = np.take_along_axis(distances, rows.argsort(axis=1), 1), np.sort(rows, axis=1)
    distances[:, 1:][rows[:, 1:] == rows[:, :-1]] = np.inf
    best = distances.argsort(axis=1)[:, :count]
    return np.take_along_axis(distances, best, axis=1), np.take_along_axis(rows, best, axis=1)


def _search_exactly(pool: np.ndarray, count: int, queries: np.ndarray | None) -> Neighbours:
    index = NearestNeighbors(n_neighbors=count, algorithm="brute").fit(pool)
    return tuple(index.kneighbors(queries))


def _iter_leaves(
    pool: np.ndarray,
    queries: np.ndarray,
    pool_rows: np.ndarray,
    query_rows: np.ndarray,
    rng: np.random.Generator,
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield each leaf's rows of `pool` and of `queries`. Only `pool` determines the splits."""
    if len(pool_rows) <= LEAF_SIZE:
        yield pool_rows, query_rows
        return
    direction = np.subtract(*pool[rng.choice(pool_rows, 2, replace=False)])
    projected = pool[pool_rows] @ direction
    lower, upper = np.array_split(pool_rows[projected.argsort(kind="stable")], 2)
    upper_mask = queries[query_rows] @ direction > np.median(projected)
    yield from _iter_leaves(pool, queries, lower, query_rows[~upper_mask], rng)
    yield from _iter_leaves(pool, queries, upper, query_rows[upper_mask], rng)
