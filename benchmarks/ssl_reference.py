"""Reference implementations of the paper's networks and SVM, in `torch.nn` and scikit-learn.

They use the same initial weights and batches as the package's. ssl_grid.py times them, and the
tests compare the package's outputs with theirs.
"""

import numpy as np
import torch
from sklearn.calibration import CalibratedClassifierCV
from sklearn.model_selection import PredefinedSplit
from sklearn.svm import SVC
from torch import nn
from torch.nn.functional import cross_entropy, mse_loss

from affectflow.learn.cotraining.baselines import Perceptron, iter_batch_pairs
from affectflow.learn.cotraining.ensemble import fit_paper_scaler
from affectflow.learn.cotraining.rnn import RnnTrainer
from affectflow.learn.cotraining.svm import assign_stratified_folds


class RecurrentNetwork(nn.Module):
    def __init__(self, weights, settings):
        super().__init__()
        cell = nn.LSTM if settings.cell == "lstm" else nn.RNN
        self.cell = cell(weights.input.shape[1] - 2, settings.units, batch_first=True)
        self.output = nn.Linear(settings.units, len(weights.output))
        input_weights, output_weights = weights.input, weights.output
        values = [
            input_weights[:, :-2],
            weights.recurrent,
            input_weights[:, -2],
            input_weights[:, -1],
        ]
        copy_weights(self, [*values, output_weights[:, :-1], output_weights[:, -1]])

    def forward(self, features, steps):
        if (steps >= 0).all():
            return self.output(self.cell(features[steps])[0][:, -1])
        return torch.cat([self(features, row[row >= 0][None]) for row in steps])


def copy_weights(module, values):
    for parameter, value in zip(module.parameters(), values, strict=True):
        parameter.data.copy_(torch.as_tensor(value))
    return module


class ReferenceRnn(RnnTrainer):
    def fit(self, labellings, seed, steps=None):
        return [self.fit_labelling(labelling, seed, steps) for labelling in labellings]

    def fit_labelling(self, labelling, seed, steps):
        network = RecurrentNetwork(self.draw_weights(labelling.max() + 1, seed), self.settings)
        optimiser = torch.optim.Adam(network.parameters(), self.settings.learning_rate)
        (features, sequences), labels = self.to_tensors(self.pool), torch.as_tensor(labelling)
        for batch in self.draw_batches(labelling, seed, steps):
            rows = torch.as_tensor(batch[batch >= 0])
            optimiser.zero_grad()
            cross_entropy(network(features, sequences[rows]), labels[rows]).backward()
            optimiser.step()
        return lambda samples: (
            network(*self.to_tensors(samples)).detach().double().softmax(1).numpy()
        )

    @staticmethod
    def to_tensors(samples):
        return torch.tensor(samples.features[:, :-2]), torch.as_tensor(samples.steps)


class ReferenceSvm:
    def __init__(self, pool, settings):
        self.scale = fit_paper_scaler(pool.features, settings.paper_scaling)
        self.penalty = settings.paper_c
        self.pool = self.prepare(pool)

    def prepare(self, samples):
        return self.scale(samples.features)

    def fit(self, labellings, seed):
        return [self.fit_labelling(labelling) for labelling in labellings]

    def fit_labelling(self, y):
        svm = SVC(kernel="poly", gamma="auto", C=self.penalty)
        folds = PredefinedSplit(assign_stratified_folds(y[y >= 0]))
        calibrated = CalibratedClassifierCV(svm, cv=folds, ensemble=False)
        return calibrated.fit(self.pool[y >= 0], y[y >= 0]).predict_proba


def build_perceptron(rng, inputs, units, outputs):
    layers = nn.Sequential(nn.Linear(inputs, units), nn.Tanh(), nn.Linear(units, outputs))
    return copy_weights(layers, Perceptron(rng, inputs, units, outputs).parameters)


def train_reference_autoencoder(features, y, settings, weight, seed):
    rng, class_count, width = np.random.default_rng(seed), y.max() + 1, features.shape[1]
    network = build_perceptron(rng, width, settings.units, class_count + width)
    optimiser = torch.optim.Adam(network.parameters(), settings.learning_rate)
    for labelled, pool_rows in iter_batch_pairs(rng, y, settings):
        x = torch.as_tensor(features[np.concatenate([labelled, pool_rows])])
        outputs = network(x)
        loss = cross_entropy(outputs[: len(labelled), :class_count], torch.as_tensor(y[labelled]))
        optimiser.zero_grad()
        (loss + weight * mse_loss(outputs[:, class_count:], x)).backward()
        optimiser.step()
    return lambda x: network(torch.as_tensor(x)).detach().numpy()


def train_reference_gan(features, y, settings, weight, seed):
    """Equations 7 and 9 of Springenberg (2016), with simultaneous updates of both networks."""
    rng, units, width = np.random.default_rng(seed), settings.units, features.shape[1]
    classifier = build_perceptron(rng, width, units, y.max() + 1)
    generator = build_perceptron(rng, units, units, width)
    parameters = [list(classifier.parameters()), list(generator.parameters())]
    optimiser = torch.optim.Adam(parameters[0] + parameters[1], settings.learning_rate)
    x = torch.as_tensor(features)

    def compute_entropy(probabilities):
        return -(probabilities * probabilities.clamp(min=1e-30).log()).sum(dim=-1).mean()

    for labelled, pool_rows in iter_batch_pairs(rng, y, settings):
        noise = rng.standard_normal((settings.batch_size, units), dtype=np.float32)
        fake = classifier(generator(torch.as_tensor(noise))).softmax(1)
        real = classifier(x[pool_rows]).softmax(1)
        loss = weight * cross_entropy(classifier(x[labelled]), torch.as_tensor(y[labelled]))
        loss = loss + compute_entropy(real) - compute_entropy(real.mean(0)) - compute_entropy(fake)
        optimiser.zero_grad()
        loss.backward(inputs=parameters[0], retain_graph=True)
        (compute_entropy(fake) - compute_entropy(fake.mean(0))).backward(inputs=parameters[1])
        optimiser.step()
    return lambda x: classifier(torch.as_tensor(x)).detach().numpy()
