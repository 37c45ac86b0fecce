"""Stacked kernel regressions that predict the distribution of raters' votes.

The constants were fixed by cross-validation on CREMA-D's training speakers.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from affectflow.core.votes import normalise_rows
from affectflow.learn._linalg import NystroemMap
from affectflow.learn._preprocessing import (
    Standardiser,
    assign_folds,
    compute_unit_scale,
    sample_validation_mask,
    validate_view_sizes,
)
from affectflow.learn.distillation import distil_kernel_layers
from affectflow.learn.estimator import Classifier
from affectflow.learn.layers import KERNEL_CLIP, KernelLayers, compute_rbf_kernel, scale_columns
from affectflow.learn.readouts import tune_readout
from affectflow.learn.view_weights import fit_stacking_weights

LANDMARK_COUNT, STACK_LANDMARK_COUNT, JITTER = 1000, 300, 1e-3  # Of the Nystroem maps.
FOLD_COUNT = 8  # For the out-of-fold ridge outputs that are stacked.
RIDGE_PENALTIES = (0.03, 0.1, 0.3, 1, 3, 10)
SOFTMAX_PENALTIES = tuple(0.0125 * 2.0 ** np.arange(9))
RATER_CORRELATION = 0.1  # n raters of one row count as n / (1 + (n - 1) * this) independent ones.
RELEVANCE_POWER, MIN_RELEVANCE = 0.35, 6  # See `_compute_relevance`.

type Embedding = tuple[NystroemMap, np.ndarray]


@dataclass(eq=False, repr=False)
class KernelVoteClassifier(Classifier):
    """Predicts the distribution of raters' votes by stacked RBF kernel regression.

    A kernel ridge is fitted to each view, and one to all views, weighted by their out-of-fold
    accuracy. The logits average two kernel softmax regressions: on all views, and on the ridges'
    out-of-fold outputs. `layers_` is distilled onto synthetic landmarks, and holds no training row.

    Parameters
    ----------
    view_sizes : sequence of int, optional
        Widths of the views that are concatenated in `X`. By default, `X` is one view.
    random_state : int or None, default 0
        Seed of the folds and landmarks.

    References
    ----------
    Wolpert (1992), Stacked generalization. See also docs/soft-labels.md.

    Examples
    --------
    >>> X, votes = np.repeat([[0], [1]], 20, axis=0), np.repeat([[4, 1], [1, 4]], 20, axis=0)
    >>> KernelVoteClassifier().fit(X, votes).predict_proba([[0]]).round(1)
    array([[0.8, 0.2]])
    """

    view_sizes: Sequence[int] | None = None
    random_state: int | None = 0

    def fit(
        self,
        X: np.ndarray,
        y: np.ndarray,
        groups: np.ndarray | None = None,
        standardiser: Standardiser | None = None,
    ) -> Self:
        """See `AutoClassifier.fit`. Rows weigh more with more raters, and nothing without votes.

        `standardiser` replaces the default one, which is fitted to the rows that have votes.
        """
        X, votes, groups = self._validate_training_data(X, y, groups)
        sizes, voted_mask = validate_view_sizes(self.view_sizes, X.shape[1]), votes.any(axis=1)
        rng = np.random.default_rng(self.random_state)
        trainer = _Trainer(votes[voted_mask], groups[voted_mask], rng)
        standardiser = standardiser or Standardiser.fit(X[voted_mask])
        points = np.clip(standardiser.transform(X[voted_mask]), -KERNEL_CLIP, KERNEL_CLIP)

        view_masks = np.repeat(np.eye(len(sizes), dtype=np.float32), sizes, axis=1)
        view_scales = _compute_relevance(points, trainer.ridge_targets) * view_masks
        view_scales *= [[compute_unit_scale(scale_columns(points, row))] for row in view_scales]
        ridge_scales = list(view_scales) if len(sizes) > 1 else []
        ridges = [trainer.fit_ridge(trainer.embed(scale_columns(points, s))) for s in ridge_scales]
        self.view_weights_ = fit_stacking_weights([oof for _, oof in ridges], trainer.ridge_targets)
        joint_scales = np.sqrt(self.view_weights_, dtype=np.float32) @ view_scales
        joint = trainer.embed(scale_columns(points, joint_scales))
        weights, outputs = zip(*ridges, trainer.fit_ridge(joint), strict=True)

        stack_scale = compute_unit_scale(np.hstack(outputs))
        stack, landmark_rows = stack_scale * np.hstack(outputs), trainer.order[:LANDMARK_COUNT]
        teacher = KernelLayers(
            *standardiser,
            landmarks=points[landmark_rows],
            column_scales=np.array([*ridge_scales, joint_scales], dtype=float),
            ridge_weights=stack_scale * np.array(weights),
            direct_weights=trainer.fit_softmax(joint),
            stack_landmarks=stack[trainer.order[:STACK_LANDMARK_COUNT]].astype(float),
            stack_weights=trainer.fit_softmax(trainer.embed(stack, STACK_LANDMARK_COUNT)),
        ).scale_logits(1 / 2)
        speakers = groups[voted_mask][landmark_rows]
        self.layers_ = distil_kernel_layers(teacher, speakers, sizes, STACK_LANDMARK_COUNT, rng)
        return self

    def logits(self, X: np.ndarray) -> np.ndarray:
        features = self._validate_features(X)
        return self.layers_.compute_logits(features)


class _Trainer:
    """Fits kernel regressions that share their votes, validation split, folds and landmarks."""

    def __init__(self, votes: np.ndarray, groups: np.ndarray, rng: np.random.Generator) -> None:
        self._soft_labels = normalise_rows(votes)
        rater_counts = votes.sum(axis=1, keepdims=True)
        effective_counts = rater_counts / (1 + (rater_counts - 1) * RATER_CORRELATION)
        self._sample_weight = effective_counts / effective_counts.mean()
        self._validation_mask = sample_validation_mask(groups, rng)
        self._fold_ids = assign_folds(groups, FOLD_COUNT, rng)
        self.order = rng.permutation(len(votes))  # The first rows are the landmarks.
        # The square root stabilises the sampling variance of a proportion.
        self.ridge_targets = np.sqrt(self._soft_labels) - np.sqrt(self._soft_labels).mean(axis=0)

    def embed(self, points: np.ndarray, landmark_count: int = LANDMARK_COUNT) -> Embedding:
        """Return a Nystroem map of `points`, and their features under it."""
        landmarks = points[self.order[:landmark_count]]
        nystroem = NystroemMap.fit(compute_rbf_kernel(landmarks, landmarks), JITTER)
        return nystroem, nystroem.transform(compute_rbf_kernel(points, landmarks))

    def fit_ridge(self, embedding: Embedding) -> tuple[np.ndarray, np.ndarray]:
        """Return the kernel weights and the out-of-fold outputs."""
        (nystroem, X), root = embedding, np.sqrt(self._sample_weight, dtype=np.float32)
        targets = root * self.ridge_targets
        grid = tune_readout(root * X, targets, self._validation_mask, RIDGE_PENALTIES, "squared")
        outputs = np.empty(self.ridge_targets.shape, dtype=np.float32)
        for test_mask in (self._fold_ids == fold for fold in np.unique(self._fold_ids)):
            outputs[test_mask] = X[test_mask] @ np.nan_to_num(grid.fit_weights(test_mask)[0, 0])
        return nystroem.to_kernel_weights(grid.fit_weights()[0, 0]), outputs

    def fit_softmax(self, embedding: Embedding) -> np.ndarray:
        """Return the kernel weights."""
        (nystroem, X), targets = embedding, self._sample_weight * self._soft_labels
        grid = tune_readout(X, targets, self._validation_mask, SOFTMAX_PENALTIES, "cross_entropy")
        return nystroem.to_kernel_weights(grid.fit_weights()[0, 0])


def _compute_relevance(standardised: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Weigh each column by its squared covariance with the centred `targets`, relative to chance.

    `MIN_RELEVANCE` is a floor, since weights fitted to noise would bias the validation scores.
    """
    covariances = ((targets.T.astype(standardised.dtype) @ standardised) ** 2).sum(axis=0)
    chance = max(float((targets**2).sum()), 1e-12)
    return np.maximum(covariances / chance, MIN_RELEVANCE) ** RELEVANCE_POWER
