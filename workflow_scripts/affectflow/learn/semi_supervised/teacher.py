"""Pseudo-labelling by Gaussian processes, averaged by their marginal likelihood."""

from itertools import product
from typing import NamedTuple, Self

import numpy as np
from scipy.special import softmax
from sklearn.preprocessing import normalize

from affectflow.learn._gaussian_process import GaussianProcess
from affectflow.learn._linalg import compute_truncated_svd, fit_multiview_cca
from affectflow.learn._preprocessing import compute_unit_scale, stack_weighted_blocks
from affectflow.learn.estimator import compute_logit_scale
from affectflow.learn.layers import split_columns, split_rows
from affectflow.learn.semi_supervised.clustering import compute_cluster_embedding, refine_labels
from affectflow.learn.semi_supervised.nuisance import iter_normalised_variants
from affectflow.learn.transfer import TransferProjection

KERNEL_DECAY, LABEL_NOISE = 0.3, 0.06  # The inverse squared length scale, and the noise variance.
MAX_LABELS, MAX_TUNING_LABELS = 2000, 300  # For the process, whose cost is cubic, and its weights.
PRIOR_MEAN_WEIGHT, PRIOR_MEAN_WEIGHT_SD = 0.3, 0.3  # The normal prior of `prior_mean_weight`.
CCA_RANK, CCA_RIDGE = 100, 5e-4  # Of each view's whitening. The ridge is relative to its variance.
VIEW_BOOST = 5  # The candidate weights multiply one view's weight by this.
CCA_WEIGHTS, TRANSFER_WEIGHTS = (0, 0.6), (0.1, 0.6)  # Candidate weights of these blocks.
ANCHOR_WEIGHTS, LABELS_PER_CLASS = (0.4, 0.7), (5, 50)  # The GMM's anchor ramps with the labels.


class LabelRegression(NamedTuple):
    """Gaussian process regression from unit vectors to soft labels."""

    weights: np.ndarray
    prior_mean_weight: float
    log_evidence: float  # The log marginal likelihood, up to a constant.

    @classmethod
    def fit(
        cls, cosines: np.ndarray, soft_labels: np.ndarray, prior_mean: np.ndarray | None = None
    ) -> Self:
        """`prior_mean` is `(n_samples, n_classes)` with unit deviation, and gets a MAP weight."""
        class_prior = soft_labels.mean(axis=0)
        # Centring and scaling by the prior removes the advantage of frequent classes.
        targets = (soft_labels - class_prior) / np.sqrt(class_prior)
        process = GaussianProcess(compute_cosine_kernel(cosines), LABEL_NOISE)
        weights, mean_weight = process.solve(targets), 0.0
        if prior_mean is not None:
            solved = process.solve(prior_mean)
            precision = np.vdot(weights, targets) / targets.size / PRIOR_MEAN_WEIGHT_SD**2 + 1e-12
            numerator = np.vdot(solved, targets) + precision * PRIOR_MEAN_WEIGHT
            mean_weight = max(float(numerator / (np.vdot(solved, prior_mean) + precision)), 0)
            targets, weights = targets - mean_weight * prior_mean, weights - mean_weight * solved
        # The kernel's amplitude is profiled out.
        loss = len(targets) * np.log(max(np.vdot(weights, targets), 1e-12))
        log_evidence = -(len(class_prior) - 1) / 2 * (loss + process.log_determinant)
        return cls(weights, mean_weight, float(log_evidence))

    def predict(
        self, X: np.ndarray, train: np.ndarray, prior_mean: np.ndarray | None
    ) -> np.ndarray:
        """Return the posterior mean at `X`. `train` holds the rows that were fitted."""
        kernels = (compute_cosine_kernel(block @ train.T) for block in split_rows(X))
        scores = np.vstack([kernel_matrix @ self.weights for kernel_matrix in kernels])
        return scores if prior_mean is None else scores + self.prior_mean_weight * prior_mean


def compute_cosine_kernel(cosines: np.ndarray) -> np.ndarray:
    """Return the RBF kernel of unit vectors, plus a constant that acts as an intercept."""
    return np.exp(KERNEL_DECAY * (cosines - 1), dtype=float) + 1


def select_labelled_rows(soft_labels: np.ndarray, max_count: int = MAX_LABELS) -> np.ndarray:
    """Return up to `max_count` labelled rows, dropping those of the largest classes first."""
    rows = np.random.default_rng(0).permutation(np.flatnonzero(soft_labels.any(axis=1)))
    # Ranking within each class also keeps the best rows of a class that is never a row's top one.
    ranks = np.argsort(np.argsort(-soft_labels[rows], axis=0, kind="stable"), axis=0)
    best_ranks = np.where(soft_labels[rows] > 0, ranks, len(rows)).min(axis=1)
    return np.sort(rows[np.argsort(best_ranks, kind="stable")[:max_count]])


def compute_pseudo_labels(
    features: np.ndarray,
    soft_labels: np.ndarray,
    groups: np.ndarray,
    view_sizes: np.ndarray,
    view_weights: np.ndarray,
    transfer: TransferProjection | None,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return `soft_labels` with the zero rows filled in, view weights and the clustered embedding.

    Each normalised variant of `features` gets a process on its views, their CCA and the transferred
    directions. A GMM refines the evidence-weighted mean of the processes' scores.
    """
    rows = select_labelled_rows(soft_labels)
    variants = list(iter_normalised_variants(features, groups))
    projections = [transfer.directions] if transfer else []
    if len(view_sizes) > 1:
        projections.insert(0, fit_cca_projection(split_columns(variants[-1], view_sizes)))
    candidates = _build_weight_candidates(view_weights, transfer)
    scores, log_evidences, weights = [], [], []
    for points in variants:
        blocks = [*split_columns(points, view_sizes), *(points @ matrix for matrix in projections)]
        prior_mean = _compute_prior_mean(points, transfer)
        weights.append(_average_weights(blocks, candidates, soft_labels, prior_mean))
        X = normalize(stack_weighted_blocks(blocks, weights[-1]), copy=False)
        train, train_mean = X[rows], None if prior_mean is None else prior_mean[rows]
        model = LabelRegression.fit(train @ train.T, soft_labels[rows], train_mean)
        predicted = model.predict(X, train, prior_mean)
        scores.append(predicted / compute_logit_scale(predicted))
        log_evidences.append(model.log_evidence)

    best, posterior = variants[int(np.argmax(log_evidences))], softmax(log_evidences)
    view_weights = (posterior @ weights)[: len(view_sizes)]
    view_weights /= view_weights.sum()
    weighted = stack_weighted_blocks(split_columns(best, view_sizes), view_weights)
    transferred = best @ transfer.directions if transfer else None
    embedding = compute_cluster_embedding(weighted, transferred)
    anchor_weight = np.interp(len(rows) / soft_labels.shape[1], LABELS_PER_CLASS, ANCHOR_WEIGHTS)
    mean_scores = np.tensordot(posterior, scores, axes=1)
    refined = refine_labels(embedding, mean_scores, soft_labels, anchor_weight)
    return refined, view_weights, embedding


def fit_cca_projection(views: list[np.ndarray]) -> np.ndarray:
    """Return the multi-view CCA of centred `views`, each whitened by its own truncated SVD."""
    whiteners = []
    for view in views:
        scale = compute_unit_scale(view)
        _, singular_values, components = compute_truncated_svd(view, CCA_RANK)
        variances = (scale * singular_values) ** 2 / len(view)
        whiteners.append(scale * components.T / np.sqrt(variances + CCA_RIDGE))
    return fit_multiview_cca(views, whiteners)


def _compute_prior_mean(X: np.ndarray, transfer: TransferProjection | None) -> np.ndarray | None:
    """Return the sources' standardised class scores, or None if no class name matches."""
    if not transfer or not transfer.matched_class_weights.any():
        return None
    scores = X @ transfer.matched_class_weights
    scores -= scores.mean(axis=1, keepdims=True)
    return scores / max(float(scores.std()), 1e-12)


def _build_weight_candidates(
    view_weights: np.ndarray, transfer: TransferProjection | None
) -> np.ndarray:
    """Return `(n_candidates, n_blocks)` weights of the views, the CCA and the transfer block."""
    count = len(view_weights)
    boosts = 1 + (VIEW_BOOST - 1) * np.eye(count + (count > 1), count)
    candidates = normalize(view_weights * boosts, "l1")
    grids = [np.array(CCA_WEIGHTS)] if count > 1 else []
    grids += [transfer.weight * np.array(TRANSFER_WEIGHTS)] if transfer else []
    for grid in grids:
        candidates = np.array([[*(1 - new) * old, new] for old, new in product(candidates, grid)])
    return candidates


def _average_weights(
    blocks: list[np.ndarray],
    candidates: np.ndarray,
    soft_labels: np.ndarray,
    prior_mean: np.ndarray | None,
) -> np.ndarray:
    """Return the posterior mean of the `candidates` for the weights of `blocks`."""
    rows = select_labelled_rows(soft_labels, MAX_TUNING_LABELS)
    grams = np.array([X[rows] @ X[rows].T * compute_unit_scale(X) ** 2 for X in blocks])
    log_evidences, train_mean = [], None if prior_mean is None else prior_mean[rows]
    for weights in candidates:
        gram = np.tensordot(weights, grams, axes=1)
        norms = np.sqrt(np.maximum(gram.diagonal(), 1e-12))
        model = LabelRegression.fit(gram / np.outer(norms, norms), soft_labels[rows], train_mean)
        log_evidences.append(model.log_evidence)
    return softmax(log_evidences) @ candidates
