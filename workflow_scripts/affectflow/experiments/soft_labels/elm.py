"""The extreme learning machines of Kim and Kim (2018) on one block of folds, and their controls."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from affectflow.core.votes import compute_plurality_labels, normalise_rows
from affectflow.experiments.soft_labels import runs
from affectflow.experiments.soft_labels.runs import SUBSETS, SoftLabelRun, get_subset_masks
from affectflow.experiments.soft_labels.settings import ElmSettings, SoftLabelsExperiment
from affectflow.learn._preprocessing import Standardiser, sample_validation_mask
from affectflow.learn.calibration import apply_temperature, fit_temperature
from affectflow.learn.elm import HiddenLayer, to_probabilities
from affectflow.learn.readouts import ReadoutGrid
from affectflow.targets.base import Target

SOFT, ONE_HOT = 0, 1
"""The indices of the label forms in `build_label_forms`."""


class Forecast(NamedTuple):
    """Arrays of shape `(n_test_items, n_classes)`, with NaN if a fold has no training item."""

    probabilities: np.ndarray
    prior: np.ndarray
    """The mean training label of each item's model."""


class Block(NamedTuple):
    """Folds that share one scaling and tuning, made on the other items. All items have votes."""

    target: Target
    folds: np.ndarray
    """Each item's fold, or -1 outside the block."""

    @property
    def test_mask(self) -> np.ndarray:
        return np.asarray(self.folds >= 0)

    def iter_fold_masks(self) -> Iterator[np.ndarray]:
        """Yield a mask over all items for each fold of the block."""
        return (self.folds == fold for fold in np.unique(self.folds[self.test_mask]))


class Grid(NamedTuple):
    """Readout outputs before the floor or softmax: `(n_subsets, n_forms, n_items, n_classes)`."""

    test_outputs: np.ndarray
    priors: np.ndarray
    validation_outputs: np.ndarray
    """From readouts fitted without the validation items."""
    loss: str

    def get_forecast(self, cell: tuple[int, int], floor: float) -> Forecast:
        """Return the probabilities of one `(subset, form)`."""
        probabilities = to_probabilities(self.test_outputs[cell], self.loss, floor)
        return Forecast(probabilities, self.priors[cell])


class BlockElm:
    """One random hidden layer for a block, standardised and tuned on the speakers outside it."""

    def __init__(self, features: np.ndarray, block: Block, elm: ElmSettings, seed: int) -> None:
        self._block, self._elm = block, elm
        train_mask, rng = ~block.test_mask, np.random.default_rng(seed)
        layer = HiddenLayer.draw(features.shape[1], elm.units, elm.gain, rng)
        self.hidden = layer.activate(Standardiser.fit(features[train_mask]).transform(features))
        if len(features) < elm.units:
            # L2-penalised readouts lie in the row space, so its coordinates give the same outputs.
            self.hidden = np.linalg.qr(self.hidden.T, mode="r").T
        self.validation_mask, speakers = np.zeros_like(train_mask), block.target.speakers
        self.validation_mask[train_mask] = sample_validation_mask(speakers[train_mask], rng)

    def fit_grid(
        self, labels: np.ndarray, subset_masks: np.ndarray, loss: str, per_fold: bool = True
    ) -> Grid:
        """Fit a readout for each column of `subset_masks` and each form (axis 1) of `labels`.

        With `per_fold`, each fold's readouts also train on the block's other folds.
        """
        hidden, test_mask, penalties = self.hidden, self._block.test_mask, self._elm.penalties
        tuning_masks = ~test_mask & ~self.validation_mask, self.validation_mask
        readouts = ReadoutGrid(hidden, labels, subset_masks, *tuning_masks, penalties, loss)
        shape = (subset_masks.shape[1], labels.shape[1], test_mask.sum(), labels.shape[2])
        outputs, priors = np.empty(shape), np.empty(shape)
        for fold_mask in self._block.iter_fold_masks() if per_fold else [test_mask]:
            fold_weights = readouts.fit_weights(fold_mask)
            outputs[:, :, fold_mask[test_mask]] = hidden[fold_mask] @ fold_weights
            label_sums = np.tensordot(subset_masks.T & ~fold_mask, labels, axes=1)
            priors[:, :, fold_mask[test_mask]] = normalise_rows(label_sums)[:, :, None]
        weights = np.array([[choice.weights for choice in row] for row in readouts.tuned])
        validation_outputs = hidden[self.validation_mask] @ weights.astype(hidden.dtype)
        return Grid(outputs, priors, validation_outputs, loss)

    def predict_soft(self, subset_mask: np.ndarray) -> Forecast:
        """Return the forecast of `elm_soft` alone, trained on the items of `subset_mask`."""
        soft_labels = normalise_rows(self._block.target.votes)[:, None]
        grid = self.fit_grid(soft_labels, subset_mask[:, None], self._elm.loss)
        return grid.get_forecast((0, SOFT), self._elm.floor)


def build_label_forms(target: Target, ties: str, seed: int) -> np.ndarray:
    """Return the soft and the plurality labels, with shape `(n_items, 2, n_classes)`."""
    plurality = compute_plurality_labels(target.votes, target.rater_counts)
    if ties == "random":
        priorities = np.random.default_rng([seed, 1]).random(plurality.shape)
        winners = np.where(plurality > 0, priorities, -1).argmax(axis=1)
        plurality = np.eye(plurality.shape[1])[winners]
    return np.stack([normalise_rows(target.votes), plurality], axis=1)


def sample_equal_size(target: Target, seed: int) -> np.ndarray:
    """Return a mask of random items: for each speaker, as many as have a majority."""
    priorities = np.random.default_rng([seed, 2]).random(len(target.y))
    sample_mask = np.empty(len(priorities), dtype=bool)
    # This permutes the majority mask within each speaker.
    majority_mask = target.y[np.argsort(target.speakers, kind="stable")] >= 0
    sample_mask[np.lexsort((priorities, target.speakers))] = majority_mask
    return sample_mask


def sample_noise_features(target: Target, feature_count: int, seed: int) -> np.ndarray:
    """Return Gaussian features with an offset for each corpus, which real ones also reveal."""
    rng = np.random.default_rng([seed, 3])
    noise = rng.standard_normal((len(target.items), feature_count), dtype=np.float32)
    for corpus in target.labelled_corpora:
        noise[target.get_corpus_mask(corpus)] += rng.standard_normal(feature_count)
    return noise


def iter_elm_forecasts(
    features: np.ndarray, block: Block, settings: SoftLabelsExperiment, seed: int
) -> Iterator[tuple[SoftLabelRun, Forecast]]:
    """Yield the ELM runs, then their noise controls, which isolate the effect of the label form."""
    if settings.elm_methods:
        yield from _iter_variants(features, block, settings, seed, is_control=False)
    if "elm_soft" in settings.elm_methods:
        noise = sample_noise_features(block.target, features.shape[1], seed)
        for run, forecast in _iter_variants(noise, block, settings, seed, is_control=True):
            yield run.noise_control, forecast


def _iter_variants(
    features: np.ndarray, block: Block, settings: SoftLabelsExperiment, seed: int, is_control: bool
) -> Iterator[tuple[SoftLabelRun, Forecast]]:
    """A control omits the other floors and the other loss, on which no verdict depends."""
    elm, methods = settings.elm, settings.elm_methods
    model, subset_masks = BlockElm(features, block, elm, seed), get_subset_masks(block.target)
    labels = build_label_forms(block.target, settings.ties, seed)
    grid = model.fit_grid(labels, subset_masks, elm.loss)
    for method in methods:
        for subset in SUBSETS:
            if (method, subset) != ("elm_onehot", "no_majority"):
                cell = _get_cell(method, subset)
                yield SoftLabelRun(method, subset), grid.get_forecast(cell, elm.floor)

    for method in methods:
        cell = _get_cell(method, "all")
        probabilities, prior = grid.get_forecast(cell, elm.floor)
        validation = to_probabilities(grid.validation_outputs[cell], elm.loss, elm.floor)
        temperature = fit_temperature(validation, labels[model.validation_mask, SOFT])
        calibrated = Forecast(apply_temperature(probabilities, temperature), prior)
        yield SoftLabelRun(method, variant=runs.TEMPERED), calibrated
        for floor in runs.ALTERNATIVE_FLOORS if elm.loss == "squared" and not is_control else ():
            run = SoftLabelRun(method, variant=runs.FLOOR.format(floor))
            yield run, grid.get_forecast(cell, floor)

    if "elm_soft" in methods:
        sample_mask = sample_equal_size(block.target, seed)
        yield SoftLabelRun("elm_soft", variant=runs.EQUAL_SIZE), model.predict_soft(sample_mask)

    forms = {method: _get_cell(method, "all")[1] for method in methods if method != "elm_onehot"}
    if settings.both_losses and forms and not is_control:
        # A softmax regression for each fold would take longer than the whole grid above.
        labels, loss = labels[:, list(forms.values())], settings.other_loss
        grid = model.fit_grid(labels, subset_masks[:, -1:], loss, per_fold=False)
        for index, method in enumerate(forms):
            run = SoftLabelRun(method, variant=runs.LOSS.format(loss))
            yield run, grid.get_forecast((0, index), elm.floor)


def _get_cell(method: str, subset: str) -> tuple[int, int]:
    """Return the grid's `(subset, form)` indices. `elm_onehot` needs items with a majority."""
    subset = "majority" if (method, subset) == ("elm_onehot", "all") else subset
    return list(SUBSETS).index(subset), SOFT if method == "elm_soft" else ONE_HOT
