"""A categorical GAN and a semi-supervised autoencoder, as wide as the RNN and trained like it.

Gradients are hand-written, since a framework would cost several times the arithmetic. Each step
takes a batch of labelled rows and a batch of the pool; an epoch is a pass over the pool. `features`
are z-scores, and `y` holds class indices or -1.
"""

from collections.abc import Iterator

import numpy as np

from affectflow.learn.cotraining import batching
from affectflow.learn.cotraining.compiled import apply_adam_step
from affectflow.learn.cotraining.settings import RnnSettings


class Perceptron:
    """A tanh layer and a linear one, with all their weights in one vector for Adam."""

    def __init__(self, rng: np.random.Generator, inputs: int, units: int, outputs: int) -> None:
        first = batching.draw_glorot_weights(rng, units, inputs, biases=0)
        second = batching.draw_glorot_weights(rng, outputs, units, biases=0)
        initial = [first, np.zeros(units), second, np.zeros(outputs)]
        ends = np.cumsum([part.size for part in initial])
        self.state = np.zeros((3, ends[-1]), dtype=np.float32)
        self.state[0] = np.concatenate([part.ravel() for part in initial])
        self.gradient = np.zeros_like(self.state[0])
        spans = [(slice(end - p.size, end), p.shape) for end, p in zip(ends, initial, strict=True)]
        self.parameters = [self.state[0, span].reshape(shape) for span, shape in spans]
        self.gradients = [self.gradient[span].reshape(shape) for span, shape in spans]
        self.steps = 0

    def __call__(self, x: np.ndarray) -> np.ndarray:
        first, first_bias, second, second_bias = self.parameters
        self.x, self.hidden = x, np.tanh(x @ first.T + first_bias)
        return self.hidden @ second.T + second_bias

    def backpropagate(self, error: np.ndarray, rows: slice = slice(None)) -> np.ndarray:
        """Backpropagate `error`, the gradient at the last call's outputs, through the tanh."""
        return (error @ self.parameters[2]) * (1 - self.hidden[rows] ** 2)

    def update_weights(self, error: np.ndarray, rate: float) -> None:
        """Take one Adam step, given the loss's gradient at the last call's outputs."""
        hidden_error = self.backpropagate(error)
        first, first_bias, second, second_bias = self.gradients
        np.dot(hidden_error.T, self.x, out=first)
        hidden_error.sum(axis=0, out=first_bias)
        np.dot(error.T, self.hidden, out=second)
        error.sum(axis=0, out=second_bias)
        self.steps += 1
        apply_adam_step(self.state, self.gradient, rate, self.steps)


def train_autoencoder(
    features: np.ndarray, y: np.ndarray, settings: RnnSettings, weight: float, seed: int
) -> Perceptron:
    """After Deng et al. (2018). The first outputs are logits, and the rest reconstruct `x`."""
    rng, classes, width = np.random.default_rng(seed), y.max() + 1, features.shape[1]
    network = Perceptron(rng, width, settings.units, classes + width)
    for labelled, pool_rows in iter_batch_pairs(rng, y, settings):
        x = features[np.concatenate([labelled, pool_rows])]
        outputs = network(x)
        error = np.zeros_like(outputs)
        count = len(labelled)
        probs = _softmax(outputs[:count, :classes])
        error[:count, :classes] = _compute_label_gradient(probs, y[labelled])
        error[:, classes:] = (outputs[:, classes:] - x) * (2 * weight / x.size)
        network.update_weights(error, settings.learning_rate)
    return network


def train_gan(
    features: np.ndarray, y: np.ndarray, settings: RnnSettings, weight: float, seed: int
) -> Perceptron:
    """Return the classifier of CatGAN (Springenberg 2016).

    It minimises the entropy on real rows and maximises it on generated ones, where the generator
    minimises it. Both maximise the entropy of the mean prediction.
    """
    rng, units, width = np.random.default_rng(seed), settings.units, features.shape[1]
    classifier = Perceptron(rng, width, units, y.max() + 1)
    generator = Perceptron(rng, units, units, width)
    for labelled, pool_rows in iter_batch_pairs(rng, y, settings):
        generated = generator(rng.standard_normal((settings.batch_size, units), dtype=np.float32))
        x = np.concatenate([generated, features[labelled], features[pool_rows]])
        probs = _softmax(classifier(x))
        fake = slice(len(generated))
        supervised, real = slice(fake.stop, -len(pool_rows)), slice(-len(pool_rows), None)
        entropy_error = _compute_entropy_gradient(probs[fake], probs[fake])
        marginal_error = _compute_entropy_gradient(probs[fake], probs[fake].mean(axis=0))
        generator_error = entropy_error - marginal_error
        generated_error = classifier.backpropagate(generator_error, fake) @ classifier.parameters[0]
        label_error = weight * _compute_label_gradient(probs[supervised], y[labelled])
        real_error = _compute_entropy_gradient(probs[real], probs[real] / probs[real].mean(axis=0))
        errors = [-entropy_error, label_error, real_error]
        generator.update_weights(generated_error, settings.learning_rate)
        classifier.update_weights(np.concatenate(errors), settings.learning_rate)
    return classifier


def iter_batch_pairs(
    rng: np.random.Generator, y: np.ndarray, settings: RnnSettings
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield the rows of each step's labelled batch and pool batch."""
    labelled, size = np.flatnonzero(y >= 0), settings.batch_size
    steps = batching.count_training_steps(len(y), settings)
    labelled_batches = batching.draw_shuffled_batches(rng, len(labelled), size, steps)
    pool_batches = batching.draw_shuffled_batches(rng, len(y), size, steps)
    for indices, pool_rows in zip(labelled_batches, pool_batches, strict=True):
        yield labelled[indices[indices >= 0]], pool_rows[pool_rows >= 0]


def _softmax(logits: np.ndarray) -> np.ndarray:
    """A strictly positive softmax. SciPy's takes longer than a whole layer of this size."""
    powers = np.exp(np.maximum(logits - logits.max(axis=1, keepdims=True), -40))
    return powers / powers.sum(axis=1, keepdims=True)


def _compute_label_gradient(probs: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return the gradient of the mean cross-entropy with respect to the logits."""
    return (probs - (labels[:, None] == np.arange(probs.shape[1]))) / len(labels)


def _compute_entropy_gradient(probs: np.ndarray, argument: np.ndarray) -> np.ndarray:
    """Return an entropy's gradient with respect to the logits.

    `argument` is `probs` for the mean entropy, their mean for the entropy of the mean, or the
    quotient of those two for the difference.
    """
    logs = np.log(argument)
    return probs * ((probs * logs).sum(axis=1, keepdims=True) - logs) / len(probs)
