"""Unsupervised domain adaptation: a logit shift, and self-training on the target's clusters."""

from typing import NamedTuple, Self

import numpy as np
from scipy.special import softmax

from affectflow.learn._preprocessing import stack_weighted_blocks
from affectflow.learn.layers import split_columns
from affectflow.learn.semi_supervised.clustering import compute_cluster_embedding, refine_labels
from affectflow.learn.semi_supervised.nuisance import (
    compute_speaker_means,
    estimate_lexical_component,
)
from affectflow.learn.semi_supervised.student import DesignMatrix
from affectflow.learn.view_weights import compute_effective_rank_weights

SPEAKER_VARIANCE_RANGE = (0.3, 0.5)
"""Speaker centring ramps out over this between-speaker fraction of the logits' variance, since
larger differences between speakers indicate that they have different classes."""
GAIN_MEAN, GAIN_VARIANCE = 0.7, 0.01  # The prior of the class separation, relative to training.
SHIFT_VARIANCE = 0.25  # The shift's prior variance, relative to the between-class variance.
MAX_EFFECTIVE_COUNT = 30  # Caps the target's weight against the priors, as its errors correlate.
ITERATION_COUNT = 60  # Of the mixture's EM.
SHIFT_BALANCE_RANGE = (0.1, 0.3)  # The shift ramps in over this class balance (1 is uniform).
CLUSTER_BALANCE_RANGE, CLUSTER_COUNT_RANGE = (0.45, 0.75), (10, 40)
"""Self-training ramps in over this class balance and this row count."""
ANCHOR_WEIGHT = 0.4  # The source model's weight in the GMM.
RETAINED_BIAS = 0.4  # The fraction of the training logits' centre that is restored after centring.


class LogitMixture(NamedTuple):
    """Class-conditional Gaussians of the training logits. `means` are centred and whitened."""

    centre: np.ndarray
    whitening: np.ndarray
    means: np.ndarray

    @classmethod
    def fit(cls, logits: np.ndarray, soft_labels: np.ndarray) -> Self:
        logits = logits - logits.mean(axis=1, keepdims=True)
        sizes = soft_labels.sum(axis=0)
        means = soft_labels.T @ logits / sizes[:, None]
        scatter = logits.T * (soft_labels.sum(axis=1) / sizes.sum()) @ logits
        variances, axes = np.linalg.eigh(scatter - means.T * (sizes / sizes.sum()) @ means)
        # Each row sums to 0, so the first axis has no variance.
        whitening = axes[:, 1:] / np.sqrt(variances[1:].clip(0) + 1e-3 * scatter.trace() + 1e-12)
        centre = means.mean(axis=0)
        return cls(centre, whitening, (means - centre) @ whitening)

    def estimate_shift(self, logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the offset of a target corpus's `logits` and its class frequencies, by joint EM.

        Mean centring alone would spread a corpus of a single class over all classes.
        """
        points, means = (logits - self.centre) @ self.whitening, self.means
        count = min(len(points), MAX_EFFECTIVE_COUNT)
        shift_variance = SHIFT_VARIANCE * (means**2).mean()
        shift, gain, noise = points.mean(axis=0) / 2, GAIN_MEAN, 1.3
        class_prior = np.full(len(means), 1 / len(means))
        for _ in range(ITERATION_COUNT):
            distances = ((points[:, None] - shift - gain * means) ** 2).sum(axis=2)
            posteriors = softmax(np.log(class_prior) - distances / (2 * noise), axis=1)
            class_prior = (count * posteriors.mean(axis=0) + 2 / len(means)) / (count + 2)
            noise = max((posteriors * distances).sum() / points.size, 0.1)
            expected, precision = posteriors @ means, count / noise
            shift = (points - gain * expected).mean(axis=0)
            shift *= precision * shift_variance / (precision * shift_variance + 1)
            covariance = precision * ((points - shift) * expected).sum(axis=1).mean()
            variance = precision * (posteriors @ (means**2).sum(axis=1)).mean()
            gain = (covariance + GAIN_MEAN / GAIN_VARIANCE) / (variance + 1 / GAIN_VARIANCE)
        return shift @ np.linalg.pinv(self.whitening), posteriors.mean(axis=0)


class Adaptation(NamedTuple):
    """A `shift` to subtract from the logits, and a self-trained layer to mix in with `weight`."""

    shift: np.ndarray
    coef: np.ndarray
    intercept: np.ndarray
    weight: float
    embedding: np.ndarray


def fit_adaptation(
    features: np.ndarray,
    logits: np.ndarray,
    groups: np.ndarray,
    view_sizes: np.ndarray,
    mixture: LogitMixture,
) -> Adaptation:
    """Adapt to a target corpus, given its scaled `features` and the source model's `logits`."""
    logits, count = logits - logits.mean(axis=1, keepdims=True), len(logits)
    speaker_fraction = compute_between_speaker_fraction(logits, groups)
    centring = float(np.interp(speaker_fraction, SPEAKER_VARIANCE_RANGE, (1, 0)))
    logits = logits - centring * compute_speaker_means(logits - logits.mean(axis=0), groups)
    shift, frequencies = mixture.estimate_shift(logits)
    # The normalised Gini-Simpson index. Near 0, the shift cannot be told from the class.
    class_balance = (1 - frequencies @ frequencies) / (1 - 1 / len(frequencies))
    shift *= np.interp(class_balance, SHIFT_BALANCE_RANGE, (0, 1))
    shift *= np.interp(count, (0, CLUSTER_COUNT_RANGE[0]), (0, 1))
    weight = np.interp(class_balance, CLUSTER_BALANCE_RANGE, (0, 1))
    weight *= np.interp(count, CLUSTER_COUNT_RANGE, (0, 1))

    centred = features - features.mean(axis=0)
    speaker_means = compute_speaker_means(centred, groups)
    lexical = estimate_lexical_component(centred - speaker_means, groups)
    views = split_columns(centred - centring * speaker_means - lexical, view_sizes)
    view_weights = compute_effective_rank_weights(views)
    embedding = compute_cluster_embedding(stack_weighted_blocks(views, view_weights))
    scores = logits - logits.mean(axis=0) + RETAINED_BIAS * mixture.centre
    pseudo_labels = refine_labels(embedding, scores, np.zeros(logits.shape), ANCHOR_WEIGHT)
    design = DesignMatrix(features, view_sizes, view_weights, None)
    coef, intercept = design.fit_discriminant(pseudo_labels, count)
    return Adaptation(shift, coef, intercept, float(weight), embedding)


def compute_between_speaker_fraction(logits: np.ndarray, groups: np.ndarray) -> float:
    """Return the fraction of the variance of `logits` that `groups` explain, as adjusted R^2."""
    _, speaker_ids, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    centred = logits - logits.mean(axis=0)
    if len(sizes) == len(logits) or not centred.any():
        return 1.0
    sums = np.transpose([np.bincount(speaker_ids, column) for column in centred.T])
    residuals = centred - (sums / sizes[:, None])[speaker_ids]
    within_variance = (residuals**2).sum() / (len(logits) - len(sizes))
    return float(1 - within_variance / ((centred**2).sum() / (len(logits) - 1)))
