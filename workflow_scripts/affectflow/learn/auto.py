"""The recommended classifier, for labels and for votes. See docs/auto.md.

Its constants were set on the design corpora: RAVDESS, nEMO and most of CREMA-D.
"""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Self

import numpy as np
from sklearn.utils import check_consistent_length

from affectflow.core.votes import normalise_rows
from affectflow.learn._preprocessing import ViewScaler, stack_augmented
from affectflow.learn.estimator import LinearClassifier, compute_logit_scale, is_votes
from affectflow.learn.kernel_votes import KernelVoteClassifier
from affectflow.learn.layers import KernelLayers, LinearLayer
from affectflow.learn.lending import Lender
from affectflow.learn.semi_supervised.domain_adaptation import LogitMixture, fit_adaptation
from affectflow.learn.semi_supervised.student import fit_student
from affectflow.learn.transfer import fit_transfer_projection

MAX_STUDENT_WEIGHT = 0.6
"""The student's weight in a model of votes is this, times the raters' agreement, times the
unlabelled fraction. Where raters disagree, the unlabelled data has no class clusters."""
EQUAL_WEIGHT_COUNT = 200  # With lenders, student and kernel weigh equally at this many voted rows.


@dataclass(eq=False, repr=False)
class AutoClassifier(LinearClassifier):
    """Semi-supervised teacher-student classifier with transfer learning.

    A Gaussian process, refined by a Gaussian mixture, pseudo-labels the unlabelled rows once. A
    linear discriminant learns from those, so predicting needs only one row of a new speaker.

    From labels, probabilities assume a uniform prior and are uncalibrated. From votes, they are
    the expected vote distribution: the student's logits are mixed with `KernelVoteClassifier`'s.

    Parameters
    ----------
    view_sizes : sequence of int, optional
        Widths of the views that are concatenated in `X`. By default, `X` is one view.
    random_state : int or None, default 0
        Seed of the kernel model of votes. Learning from labels is deterministic.

    References
    ----------
    The method is affectflow's own; see docs/auto.md. The teacher follows Rasmussen and Williams
    (2006), Gaussian Processes for Machine Learning, section 6.5.

    Examples
    --------
    >>> AutoClassifier().fit([[0], [1], [8], [9]], [0, -1, -1, 1]).predict([[2], [7]])
    array([0, 1])
    """

    view_sizes: Sequence[int] | None = None
    random_state: int | None = 0

    def fit(
        self,
        X: np.ndarray,
        y: np.ndarray,
        groups: np.ndarray | None = None,
        augmented_features: np.ndarray | None = None,
        lenders: Sequence[Lender] = (),
    ) -> Self:
        """Fit the model to labelled and unlabelled rows.

        Parameters
        ----------
        X : array of shape (n_samples, n_features)
            Raw features, which may contain NaN.
        y : array of shape (n_samples,) or (n_samples, n_classes)
            Labels (-1, None, NaN or "" if unlabelled), or vote counts (all 0 if unlabelled).
        groups : array of shape (n_samples,), optional
            Each row's speaker. By default, each row has a different one.
        augmented_features : array of shape (n_samples, n_features), optional
            Features of a degraded copy of each row, which shares its label. A row that is all NaN
            has no copy.
        lenders : sequence of Lender
            Source corpora to transfer from.
        """
        X, votes, groups = self._validate_training_data(X, y, groups)
        X_all, rows = stack_augmented(X, augmented_features)
        self.scaler_ = scaler = ViewScaler.fit(X_all, self.view_sizes)
        self.kernel_: KernelLayers | None = None
        self.embedding_: np.ndarray | None = None  # The teacher's, for `label_next`.
        self.observed_classes_ = observed = votes.sum(axis=0) > 0
        targets, sizes = normalise_rows(votes[:, observed]), scaler.view_sizes
        transfer = fit_transfer_projection(lenders, sizes, len(observed))
        transfer = transfer.adapt_to_target(scaler.divisors, votes) if transfer else None
        student_weight = _compute_student_weight(votes, bool(transfer)) if is_votes(y) else 1.0

        self.coef_, self.intercept_ = np.zeros((len(observed), X.shape[1])), np.zeros(len(observed))
        if student_weight:
            student = fit_student(scaler.transform(X_all), rows, targets, sizes, groups, transfer)
            self._set_layer(student.coef, student.intercept, observed)
            targets, self.embedding_ = student.targets, student.embedding
        self._log_prior = np.zeros(observed.sum())
        if is_votes(y):
            self._log_prior = np.log(normalise_rows(votes.sum(axis=0))[observed])
            self._fit_kernel(X_all, rows, votes, groups, student_weight)
        logits = self._compute_logits(X)[:, observed] - self._log_prior
        self._mixture = LogitMixture.fit(logits, targets)
        return self

    def adapted(self, X: np.ndarray, groups: np.ndarray | None = None) -> Self:
        """Return a copy after unsupervised domain adaptation to another corpus.

        `X` is `(n_samples, n_features)` and `groups` holds its speakers, as in `fit`.
        """
        features, observed = self.scale_features(X), self.observed_classes_
        logits = self.logits(X)[:, observed] - self._log_prior
        groups = np.arange(len(features)) if groups is None else np.asarray(groups)
        check_consistent_length(features, groups)
        model = deepcopy(self)
        if observed.sum() < 2:
            return model
        target = fit_adaptation(features, logits, groups, self.scaler_.view_sizes, self._mixture)
        # The new layer takes this model's logit scale and prior, so a calibration remains valid.
        target_scale = compute_logit_scale(features @ target.coef.T)
        gain = target.weight * compute_logit_scale(logits) / target_scale
        retained = 1 - target.weight
        intercept = retained * (self.intercept_[observed] - target.shift)
        intercept += gain * target.intercept + target.weight * self._log_prior
        model._set_layer(retained * self.coef_[observed] + gain * target.coef, intercept, observed)
        model.kernel_ = self.kernel_.scale_logits(retained) if self.kernel_ and retained else None
        model.embedding_ = target.embedding
        return model

    def logits(self, X: np.ndarray) -> np.ndarray:
        return self._compute_logits(self._validate_features(X))

    def to_linear_layer(self) -> LinearLayer:
        """Return the layer whose logits, plus those of `kernel_`, are this model's."""
        scaler = self.scaler_
        return LinearLayer(*scaler.standardiser, self.coef_ / scaler.divisors, self.intercept_)

    def _compute_logits(self, X: np.ndarray) -> np.ndarray:
        linear = self.scaler_.transform(X) @ self.coef_.T + self.intercept_
        return linear + self.kernel_.compute_logits(X) if self.kernel_ else linear

    def _fit_kernel(
        self,
        X_all: np.ndarray,
        rows: np.ndarray,
        votes: np.ndarray,
        groups: np.ndarray,
        student_weight: float,
    ) -> None:
        """Fit `kernel_`, and rescale the student. `X_all, rows` are from `stack_augmented`."""
        X = X_all[: len(votes)]
        model = KernelVoteClassifier(self.view_sizes, self.random_state)
        # A single speaker is split by row, which must not separate a row from its augmented copy.
        fold_groups = rows if len(np.unique(groups[votes.any(axis=1)])) == 1 else groups[rows]
        # The difference of two stored means would reveal the rows that only one of them covers.
        model.fit(X_all, votes[rows], fold_groups, self.scaler_.standardiser)
        self.kernel_ = model.layers_.scale_logits(1 - student_weight)
        if student_weight:
            # The student takes the kernel model's logit scale and prior, which are calibrated.
            target = student_weight * model.layers_.compute_logits(X)
            logits, observed = self.scaler_.transform(X) @ self.coef_.T, self.observed_classes_
            target_scale = compute_logit_scale(target[:, observed])
            gain = target_scale / compute_logit_scale(logits[:, observed])
            self.coef_, self.intercept_ = gain * self.coef_, (target - gain * logits).mean(axis=0)


def _compute_student_weight(votes: np.ndarray, has_transfer: bool) -> float:
    if votes.any(axis=0).sum() < 2:
        return 0.0
    voted_mask = votes.any(axis=1)
    if has_transfer:
        return float(EQUAL_WEIGHT_COUNT / (EQUAL_WEIGHT_COUNT + voted_mask.sum()))
    agreement = (normalise_rows(votes[voted_mask]) ** 2).sum(axis=1).mean()
    return float(MAX_STUDENT_WEIGHT * agreement * (1 - voted_mask.mean()))
