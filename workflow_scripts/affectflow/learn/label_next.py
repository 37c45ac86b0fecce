"""Active learning for `AutoClassifier`."""

import numpy as np
import pandas as pd
from scipy.special import softmax
from sklearn.preprocessing import normalize

from affectflow.core.votes import normalise_rows
from affectflow.learn._gaussian_process import (
    MAX_CANDIDATES,
    GaussianProcess,
    select_by_variance_reduction,
)
from affectflow.learn.auto import AutoClassifier
from affectflow.learn.estimator import compute_logit_scale, find_unlabelled, is_votes
from affectflow.learn.semi_supervised.clustering import compute_cluster_embedding
from affectflow.learn.semi_supervised.nuisance import iter_normalised_variants
from affectflow.learn.semi_supervised.teacher import (
    LABEL_NOISE,
    compute_cosine_kernel,
    select_labelled_rows,
)

INVERSE_TEMPERATURE = 2.0  # Converts logits of unit scale to probabilities, for the uncertainty.


def label_next(
    model: AutoClassifier, X: np.ndarray, y: np.ndarray, groups: np.ndarray | None, count: int
) -> np.ndarray:
    """Return the indices of up to `count` unlabelled rows, the most informative first.

    Each row greedily minimises the posterior variance of the teacher's Gaussian process, weighted
    by the model's Gini impurity, which avoids outliers and near duplicates. After 500 rows, the
    order is by impurity alone.

    Parameters
    ----------
    model : AutoClassifier
        A model that was fitted or adapted to `X`.
    X, y, groups
        As in `AutoClassifier.fit`, but `y` may have no label.
    count : int
        The maximum number of indices.

    References
    ----------
    Cohn, Ghahramani and Jordan (1996), Active learning with statistical models.

    Examples
    --------
    >>> X, y = [[0], [4], [9]], [0, -1, 1]
    >>> label_next(AutoClassifier().fit(X, y), X, y, None, count=5)
    array([1])
    """
    votes = np.asarray(y, float) if is_votes(y) else _encode_one_hot(y, model.classes_)
    unlabelled = np.flatnonzero(~votes.any(axis=1))
    if count < 1 or len(unlabelled) == 0:
        return unlabelled[:0]
    logits = model.logits(X)[:, model.observed_classes_]
    probabilities = softmax(INVERSE_TEMPERATURE * logits / compute_logit_scale(logits), axis=1)
    uncertainty, embedding = 1 - (probabilities**2).sum(axis=1), model.embedding_
    if embedding is None or len(embedding) != len(votes):
        speakers = np.arange(len(votes)) if groups is None else np.asarray(groups)
        *_, normalised = iter_normalised_variants(model.scale_features(X), speakers)
        embedding = compute_cluster_embedding(normalised)
    embedding = normalize(embedding)

    candidates = np.random.default_rng(0).permutation(unlabelled)[:MAX_CANDIDATES]
    test, train = embedding[candidates], embedding[select_labelled_rows(normalise_rows(votes))]
    process = GaussianProcess(compute_cosine_kernel(train @ train.T), LABEL_NOISE)
    prior, cross = compute_cosine_kernel(test @ test.T), compute_cosine_kernel(test @ train.T)
    covariance = process.compute_posterior_covariance(prior, cross)
    best = select_by_variance_reduction(covariance, LABEL_NOISE, uncertainty[candidates], count)
    remaining = np.setdiff1d(unlabelled, candidates[best])
    remaining = remaining[np.argsort(-uncertainty[remaining], kind="stable")]
    return np.concatenate([candidates[best], remaining])[:count]


def _encode_one_hot(y: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """One-hot encode `y`, which may have no label. -1 is a label only if it is in `classes`."""
    labels = pd.Series(np.asarray(y, dtype=object).ravel(), dtype=object)
    codes, _ = pd.factorize(labels.mask(find_unlabelled(y) & ~labels.isin(classes)), sort=True)
    return np.asarray(codes[:, None] == np.arange(max(codes.max(), 0) + 1), float)
