"""Zhang et al.'s loop as a scikit-learn classifier, for use outside the workflow."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from sklearn.utils import check_random_state

from affectflow.learn._preprocessing import validate_view_sizes
from affectflow.learn.cotraining.ensemble import (
    build_paper_loops,
    build_trainers,
    split_into_pseudo_views,
)
from affectflow.learn.cotraining.loop import Samples, run_loops
from affectflow.learn.cotraining.settings import LOOP_METHODS, RnnSettings, SvmSettings
from affectflow.learn.estimator import Classifier, is_votes


@dataclass(eq=False, repr=False)
class CollaborativeClassifier(Classifier):
    """Enhanced collaborative semi-supervised learning: iterative pseudo-labelling by an ensemble.

    After `fit`, `pseudo_labels_` holds the last round's pseudo-label of each row, or -1.

    Parameters
    ----------
    view_sizes : sequence of int, optional
        Widths of the views that are concatenated in `X`. A single view is split in two.
    method, models, enhanced, rounds, per_round, rnn, svm
        The settings of `protocol: ssl`; see docs/config.md. The first of `models` predicts.
    random_state : int, RandomState or None, default 0
        Seed of the networks.

    References
    ----------
    Zhang et al. (2018), Leveraging unlabeled data for emotion recognition with enhanced
    collaborative semi-supervised learning. IEEE Access.

    Examples
    --------
    >>> X, y = [[0, 0], [1, 1], [8, 8], [9, 9]], [0, -1, -1, 1]
    >>> CollaborativeClassifier(models=["svm"], rounds=1).fit(X, y).pseudo_labels_
    array([-1,  0,  1, -1])
    """

    view_sizes: Sequence[int] | None = None
    method: str = "multi_modality_model"
    models: Sequence[str] = ("rnn", "svm")
    enhanced: bool = True
    rounds: int = 20
    per_round: int = 40
    rnn: RnnSettings | dict | None = None
    svm: SvmSettings | dict | None = None
    random_state: int | np.random.RandomState | None = 0

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        """See `AutoClassifier.fit`. `y` must hold labels, not votes."""
        if is_votes(y):
            raise ValueError("y must hold one label per row, since co-training takes no votes")
        X, votes, _ = self._validate_training_data(X, y, None)
        pool = Samples(X.astype(np.float32, copy=False))
        labels = np.where(votes.any(axis=1), votes.argmax(axis=1), -1)
        sizes = validate_view_sizes(self.view_sizes, self.n_features_in_).tolist()
        if self.method not in LOOP_METHODS:
            raise ValueError(f"method must be one of {', '.join(LOOP_METHODS)}")
        if isinstance(self.models, str) or not len(self.models) or self.rounds < 0:
            raise ValueError("models must be a list of names, and rounds must not be negative")
        if self.per_round < len(self.classes_):
            raise ValueError("per_round must be at least the number of classes")

        ends = np.cumsum(sizes)
        views = [tuple(range(end - size, end)) for size, end in zip(sizes, ends, strict=True)]
        if len(views) == 1:
            views = split_into_pseudo_views(getattr(self, "feature_names_in_", [""] * sizes[0]))
        loop = build_paper_loops(self.method, views, self.models, self.enhanced)[0]
        loop = loop._replace(scored=loop.scored[:1])
        rnn, svm = RnnSettings(**dict(self.rnn or {})), SvmSettings(**dict(self.svm or {}))
        trainers = build_trainers([loop], pool, sizes, rnn, svm)
        seed = self.random_state
        if not isinstance(seed, int | np.integer):
            seed = check_random_state(seed).randint(2**31)
        schedule = {"rounds": self.rounds, "per_round": self.per_round, "seed": int(seed)}
        [last_round] = deque(run_loops([loop], trainers, labels, **schedule), maxlen=1)
        [member] = loop.scored
        self.trainer_, self.predictor_ = trainers[member], last_round.predictors[member]
        names = self.classes_ if self.classes_.dtype.kind in "if" else self.classes_.astype(object)
        self.pseudo_labels_ = np.append(names, -1)[last_round.pseudo_labels]
        return self

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        # In float32, a row's last digits would depend on the other rows in the batch.
        samples = Samples(self._validate_features(X).astype(float))
        return self.predictor_(self.trainer_.prepare(samples))
