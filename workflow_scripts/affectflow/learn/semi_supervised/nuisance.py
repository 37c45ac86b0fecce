"""Removal of two nuisance factors from unlabelled features: speaker and lexical content."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize

from affectflow.learn._linalg import compute_truncated_svd
from affectflow.learn.layers import split_rows

SPEAKER_PRIOR_COUNT = 3  # Pseudo-observations that shrink a speaker's mean to the global mean.
RANK, GRAPH_RANK = 100, 40  # Principal components that are diffused, and that define the graph.
WHITENING = 0.75
"""The kNN graph scales PCA scores by `singular_value ** (1 - WHITENING)`. Lexical content spans
many low-variance components, so partial whitening makes neighbours share a sentence."""
NEIGHBOUR_COUNT, EDGE_DECAY = 4, 10  # An edge's weight is exp(EDGE_DECAY * (cosine - 1)).
DIFFUSION_STEPS = 24
MAX_ANCHORS, BATCH_SIZE = 4000, 1024  # Only anchors can be neighbours, so the search is linear.
MIN_ROWS = 50  # With fewer, the lexical component is 0.


def iter_normalised_variants(features: np.ndarray, groups: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the centred `features`, with and without speaker means and lexical component.

    Either may carry the class, so the caller weighs the variants by the labels. The last variant
    is the most normalised.
    """
    centred = features - features.mean(axis=0)
    variants = [centred]
    if 1 < len(np.unique(groups)) < len(features):
        variants.append(centred - compute_speaker_means(centred, groups))
    yield from variants
    if (lexical := estimate_lexical_component(variants[-1], groups)).any():
        yield from (variant - lexical for variant in variants)


def compute_speaker_means(centred: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Return the shrunken mean of each row's speaker, in the shape of `centred`."""
    _, speaker_ids, row_counts = np.unique(groups, return_inverse=True, return_counts=True)
    weights = (1 / (row_counts + SPEAKER_PRIOR_COUNT))[speaker_ids].astype(centred.dtype)
    averaging = sparse.csr_array((weights, (speaker_ids, np.arange(len(speaker_ids)))))
    return (averaging @ centred)[speaker_ids]


def estimate_lexical_component(centred: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Return each row's sentence mean, estimated by diffusion on a cross-speaker kNN graph.

    Readings of one sentence form a cluster that a random walk does not leave. If no sentence is
    repeated, the walk mixes over all rows, and the result is near 0.
    """
    if len(centred) < MIN_ROWS:
        return np.zeros_like(centred)
    scores, singular_values, components = compute_truncated_svd(centred, RANK)
    whitened = (scores * singular_values ** (1 - WHITENING))[:, :GRAPH_RANK]
    transitions = _build_transition_matrix(normalize(whitened), groups)
    diffused = scores * singular_values
    for _ in range(DIFFUSION_STEPS):
        diffused = transitions @ diffused
    return diffused @ components


def _build_transition_matrix(points: np.ndarray, groups: np.ndarray) -> sparse.csr_array:
    """Return the random walk on the symmetrised kNN graph of the unit vectors `points`."""
    count, speaker_ids = len(points), np.unique(groups, return_inverse=True)[1]
    anchors = np.random.default_rng(0).permutation(count)[:MAX_ANCHORS]
    neighbours, cosines = [], []
    for rows in split_rows(np.arange(count), BATCH_SIZE):
        similarity = points[rows] @ points[anchors].T
        # Same-speaker neighbours share an emotion rather than a sentence, so they are penalised.
        distances = (speaker_ids[rows, None] == speaker_ids[anchors]) - similarity
        distances[rows[:, None] == anchors] = np.inf
        indices = np.argpartition(distances, NEIGHBOUR_COUNT, axis=1)[:, :NEIGHBOUR_COUNT]
        neighbours.append(anchors[indices])
        cosines.append(np.take_along_axis(similarity, indices, axis=1))
    weights = np.exp(EDGE_DECAY * (np.vstack(cosines).ravel() - 1))
    starts = np.arange(count + 1) * NEIGHBOUR_COUNT
    edges = sparse.csr_array((weights, np.vstack(neighbours).ravel(), starts), shape=(count, count))
    edges += edges.T
    return sparse.diags_array(1 / edges.sum(axis=1)) @ edges
