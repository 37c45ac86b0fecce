"""The paper's recurrent network: `torch.nn.RNN` or `LSTM` and a softmax, trained by Adam."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from scipy.special import softmax

from affectflow.learn._preprocessing import Standardiser
from affectflow.learn.cotraining import batching, compiled
from affectflow.learn.cotraining.batching import Sequences, Weights, draw_glorot_weights
from affectflow.learn.cotraining.loop import Predictor, Samples
from affectflow.learn.cotraining.settings import RnnSettings


class RnnTrainer:
    """Each fit depends only on its labelling and seed, not on the fits that run with it."""

    def __init__(self, pool: Samples, settings: RnnSettings) -> None:
        self.settings = settings
        self.standardiser = Standardiser.fit(pool.features)
        self.pool = self.prepare(pool)

    def prepare(self, samples: Samples) -> Sequences:
        steps = [np.arange(len(samples.features))]
        while samples.previous is not None and len(steps) <= self.settings.context:
            steps.append(np.where(steps[-1] >= 0, samples.previous[steps[-1]], -1))
        used = [rows for rows in reversed(steps) if (rows >= 0).any()]
        features = self.standardiser.transform(samples.features)
        features = np.pad(features, ((0, 0), (0, 2)), constant_values=1)
        return Sequences(np.ascontiguousarray(features, samples.features.dtype), np.stack(used, 1))

    def fit(
        self, labellings: Sequence[np.ndarray], seed: Sequence[int], steps: int | None = None
    ) -> list[Predictor]:
        """`steps` overrides the number of optimiser steps that follows from the epochs."""
        settings = self.settings
        initial = self.draw_weights(labellings[0].max() + 1, seed)
        batches = [self.draw_batches(labelling, seed, steps) for labelling in labellings]
        configuration = (settings.cell, settings.context, settings.batch_size, settings.device)
        if configuration == ("tanh", 0, compiled.BATCH, "cpu"):
            return list(map(partial(self._fit_compiled, initial), labellings, batches, strict=True))

        from affectflow.learn.cotraining import torch_rnn

        trained = torch_rnn.train_networks(initial, self.pool, labellings, batches, settings)
        return [partial(torch_rnn.predict_proba, weights, settings) for weights in trained]

    def draw_weights(self, classes: int, seed: Sequence[int]) -> Weights:
        rng = np.random.default_rng([*seed, 1])
        units, width = self.settings.units, len(self.standardiser.mean)
        gates = 4 * units if self.settings.cell == "lstm" else units
        input_weights = draw_glorot_weights(rng, gates, width, biases=2)
        output_weights = draw_glorot_weights(rng, classes, units, biases=1)
        recurrent_weights = draw_glorot_weights(rng, gates, units, biases=0)
        return Weights(input_weights, output_weights, recurrent_weights)

    def draw_batches(
        self, labelling: np.ndarray, seed: Sequence[int], steps: int | None = None
    ) -> np.ndarray:
        """Return `(steps, batch_size)` rows of the pool, padded with -1."""
        rows, size = np.flatnonzero(labelling >= 0), self.settings.batch_size
        steps = steps or batching.count_training_steps(len(rows), self.settings)
        rng = np.random.default_rng([*seed, 2])
        indices = batching.draw_shuffled_batches(rng, len(rows), size, steps)
        return np.append(rows, -1)[indices]

    def _fit_compiled(self, initial: Weights, labels: np.ndarray, batches: np.ndarray) -> Predictor:
        rate = self.settings.learning_rate
        first, second = compiled.train_one_step_rnn(
            initial.input, initial.output, self.pool.features, labels.astype(np.intp), batches, rate
        )
        return partial(_predict_one_step, first.copy(), second.copy())


def _predict_one_step(first: np.ndarray, second: np.ndarray, sequences: Sequences) -> np.ndarray:
    logits = np.tanh(sequences.features @ first.T) @ second[:, :-1].T + second[:, -1]
    return softmax(logits.astype(float), axis=1)
