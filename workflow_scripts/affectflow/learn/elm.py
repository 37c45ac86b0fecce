"""The extreme learning machine of Kim and Kim (2018), which learns distributions of votes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.special import softmax

from affectflow.core.votes import normalise_rows
from affectflow.learn._preprocessing import Standardiser, sample_validation_mask
from affectflow.learn.estimator import Classifier
from affectflow.learn.readouts import tune_readout


class HiddenLayer(NamedTuple):
    weights: np.ndarray
    biases: np.ndarray

    @classmethod
    def draw(cls, inputs: int, units: int, gain: float, rng: np.random.Generator) -> HiddenLayer:
        """Draw weights that give z-scored features pre-activations with the deviation `gain`."""
        weights = rng.standard_normal((inputs, units)) * gain / np.sqrt(inputs)
        return cls(weights.astype(np.float32), rng.uniform(-1, 1, units).astype(np.float32))

    def activate(self, standardised: np.ndarray) -> np.ndarray:
        """Return the sigmoid activations, via tanh, which is vectorised and cannot overflow."""
        values = standardised @ self.weights
        values += self.biases
        values *= 0.5
        np.tanh(values, out=values)
        values += 1
        values *= 0.5
        return values


def to_probabilities(outputs: np.ndarray, loss: str, floor: float) -> np.ndarray:
    if loss == "squared":
        return normalise_rows(np.maximum(outputs, floor))
    return softmax(outputs, axis=-1)


@dataclass(eq=False, repr=False)
class ElmClassifier(Classifier):
    """Extreme learning machine: a linear readout of random sigmoid units.

    Parameters
    ----------
    units : int, default 500
        Width of the hidden layer.
    gain : float, default 1
        Standard deviation of a unit's pre-activation.
    loss : {"squared", "cross_entropy"}, default "squared"
        Loss of the readout.
    penalties : sequence of float
        Candidate L2 penalties, which are validated on a quarter of the `groups`.
    floor : float, default 0.001
        Lower bound on the outputs of the squared loss, before they are normalised.
    random_state : int or None, default 0
        Seed of the hidden layer and of the validation split.

    References
    ----------
    Kim and Kim (2018), Human-like emotion recognition: multi-label learning from noisy labeled
    audio-visual expressive speech. ICASSP.

    Examples
    --------
    >>> X, votes = np.repeat([[0], [1]], 20, axis=0), np.repeat([[4, 1], [1, 4]], 20, axis=0)
    >>> ElmClassifier().fit(X, votes).predict_proba([[0]]).round(1)
    array([[0.8, 0.2]])
    """

    units: int = 500
    gain: float = 1.0
    loss: str = "squared"
    penalties: Sequence[float] = (0.1, 0.3, 1, 3, 10, 30, 100, 300, 1000)
    floor: float = 1e-3
    random_state: int | None = 0

    def fit(self, X: np.ndarray, y: np.ndarray, groups: np.ndarray | None = None) -> Self:
        """See `AutoClassifier.fit`. Unlabelled rows are ignored."""
        if self.loss not in ("squared", "cross_entropy"):
            raise ValueError(f"loss must be 'squared' or 'cross_entropy', not {self.loss!r}.")
        X, votes, groups = self._validate_training_data(X, y, groups)
        X, votes, groups = (array[votes.any(axis=1)] for array in (X, votes, groups))

        rng = np.random.default_rng(self.random_state)
        self.scaler_ = Standardiser.fit(X)
        self.layer_ = HiddenLayer.draw(X.shape[1], self.units, self.gain, rng)
        hidden, targets = self.layer_.activate(self.scaler_.transform(X)), normalise_rows(votes)
        validation_mask = sample_validation_mask(groups, rng)
        grid = tune_readout(hidden, targets, validation_mask, self.penalties, self.loss)
        self.coef_, self.penalty_ = grid.fit_weights()[0, 0], grid.tuned[0][0].penalty
        return self

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        X = self._validate_features(X)
        hidden = self.layer_.activate(self.scaler_.transform(X).astype(float))
        return to_probabilities(hidden @ self.coef_, self.loss, self.floor)
