"""Weight initialisation and batching, shared by all trainers of the small networks."""

from typing import NamedTuple

import numpy as np

from affectflow.learn.cotraining.settings import RnnSettings


class Sequences(NamedTuple):
    features: np.ndarray
    """Standardised, then two columns of ones: torch's cells have two biases."""
    steps: np.ndarray
    """`(n_samples, length)` rows of each sample's sequence, which it ends. -1 pads the start."""


class Weights(NamedTuple):
    """Each matrix is `(n_outputs, n_inputs)`, with any biases in its last columns."""

    input: np.ndarray
    output: np.ndarray
    recurrent: np.ndarray


def draw_glorot_weights(
    rng: np.random.Generator, outputs: int, inputs: int, biases: int
) -> np.ndarray:
    """Glorot-uniform weights, TensorFlow's default as in the paper, and `biases` zero columns."""
    limit = np.sqrt(6 / (inputs + outputs))
    weights = np.zeros((outputs, inputs + biases), dtype=np.float32)
    weights[:, :inputs] = rng.uniform(-limit, limit, (outputs, inputs))
    return weights


def draw_shuffled_batches(
    rng: np.random.Generator, count: int, size: int, steps: int
) -> np.ndarray:
    """Return `(steps, size)` indices below `count`, reshuffled each epoch and padded with -1."""
    per_epoch = -(-count // size)
    indices = np.full((-(-steps // per_epoch), per_epoch * size), -1)
    indices[:, :count] = np.arange(count)
    rng.permuted(indices[:, :count], axis=1, out=indices[:, :count])
    return indices.reshape(-1, size)[:steps]


def count_training_steps(count: int, settings: RnnSettings) -> int:
    """Return the number of optimiser steps on `count` samples."""
    return max(settings.min_steps, settings.epochs * -(-count // settings.batch_size))
