"""The trainer for classes and votes, which calibrates logits under each class prior."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import softmax

from affectflow.core.groups import assign_group_folds
from affectflow.core.votes import normalise_rows
from affectflow.evaluation.metrics import get_probabilities
from affectflow.evaluation.run_table import RunTable
from affectflow.experiments.train.runs import Run, drop_perturbed_rows, score_classifier
from affectflow.experiments.train.settings import PRIORS
from affectflow.experiments.train.trainer import ModelTrainer, concatenate_views
from affectflow.learn.calibration import Calibration, compute_class_prior, fit_calibration
from affectflow.learn.estimator import compute_logit_scale
from affectflow.learn.label_next import label_next
from affectflow.model.format import Model
from affectflow.targets.base import Target

SCALE_SAMPLE_SIZE = 1000
"""The maximum number of items on which a baseline's logit scale is measured."""


class ScaledClassifier(NamedTuple):
    """A classifier whose logits are divided by their standard deviation on its training items.

    Logits grow with the number of labels. Scaled, the folds' calibration holds for all the data.
    """

    estimator: Any
    """None if the training items have fewer than two classes."""
    class_mask: np.ndarray
    """The target's classes that it can predict."""
    logit_scale: float = 1

    def compute_logits(self, X: np.ndarray) -> np.ndarray:
        """Return shape `(len(X), n_classes)`, with -inf outside `class_mask`."""
        logits = np.zeros((len(X), len(self.class_mask)))
        if self.estimator:
            logits[:, self.estimator.classes_] = self.estimator.logits(X) / self.logit_scale
        return np.where(self.class_mask, logits, -np.inf)


class ClassifierTrainer(ModelTrainer[Target, ScaledClassifier]):
    """Its raw outputs are logits, in the columns `p_<class>`."""

    baseline_methods = ("logistic", "svm")

    @cached_property
    def priors(self) -> list[str]:
        """`PRIORS`, with the stored model's first."""
        return sorted(PRIORS, key=lambda prior: prior != self.settings.prior)

    @cached_property
    def soft_labels(self) -> np.ndarray:
        """The normalised votes of the scored items."""
        return normalise_rows(self.target.votes[self.scored_mask])

    def fit_predictor(self, train_mask: np.ndarray, method: str = "auto") -> ScaledClassifier:
        class_mask = self.target.votes[train_mask].any(axis=0)
        if class_mask.sum() < 2:
            return ScaledClassifier(None, class_mask | ~class_mask.any())
        estimator, scale = self.fit_estimator(train_mask, method), 1.0
        if method in self.baseline_methods:
            class_mask = np.isin(np.arange(len(class_mask)), estimator.observed_classes_)
            rows = np.flatnonzero(train_mask & self.target.labelled_mask)
            X = self.X[rows[:: 1 + len(rows) // SCALE_SAMPLE_SIZE]]
            scale = compute_logit_scale(estimator.logits(X)[:, class_mask])
        elif not self.target.is_self_calibrating:
            X = self.X if train_mask.all() else self.X[train_mask]
            scale = compute_logit_scale(estimator.logits(X))
        return ScaledClassifier(estimator, class_mask, scale or 1)

    def adapt_predictor(
        self, predictor: ScaledClassifier, test: Target, X: np.ndarray
    ) -> ScaledClassifier:
        """Keep `logit_scale`. Measured on a few similar items, it would inflate their logits."""
        estimator = predictor.estimator and predictor.estimator.adapted(X, test.speakers)
        return predictor._replace(estimator=estimator)

    def compute_outputs(
        self, predictor: ScaledClassifier, test: Target, X: np.ndarray, is_sample: bool = False
    ) -> pd.DataFrame:
        logits = predictor.compute_logits(X)
        table = pd.DataFrame(logits, columns=self.target.classes).add_prefix("p_")
        return table.assign(segment=test.items["segment"], fold=0, prior="", held_out="")

    def predict_folds(self) -> Iterator[pd.DataFrame]:
        """Calibrate each fold on the others. Only the stored model's prior has perturbed runs."""
        for method, outputs in self.fold_outputs.groupby("method", sort=False):
            by_run = outputs.groupby(["condition", "shuffled"], sort=False)
            tables = [table.sort_index() for _, table in by_run]
            fold_ids = tables[0]["fold"]
            for prior in self.priors:
                calibrations = {
                    fold: self._fit_calibration(tables[0][fold_ids != fold], method, prior)
                    for fold in fold_ids.unique()
                }
                for table in tables if prior == self.settings.prior else tables[:1]:
                    yield self._calibrate_run(table, calibrations, prior)

    def predict_corpus(self, test: Target, X: np.ndarray, adapted: bool) -> Iterator[pd.DataFrame]:
        predictor = self.stored_predictor
        if adapted:
            predictor = self.adapt_predictor(self.full_predictor, test, X)
        for prior in self.priors:
            model = self._convert_to_model(predictor, prior)
            # The corpus is in distribution for a model that is adapted to it.
            model = model if adapted else replace(model, novelty_detector=self.novelty_detector)
            table = model.predict_table(X).filter(regex="^p_")
            yield table.assign(segment=test.items["segment"], fold=0, prior=prior)

    def predict_across_corpora(self) -> Iterator[pd.DataFrame]:
        """Add to leave-one-corpus-out the predictions of a model of each single corpus."""
        for (corpus, adapted), outputs in self.left_out_outputs.items():
            corpus_mask = self.target.get_corpus_mask(corpus)
            yield self._apply_balanced_prior(outputs, ~corpus_mask)
            if adapted:
                for table in self._predict_from_corpus(corpus, corpus_mask):
                    yield table.assign(trained_on=corpus)

    def score_run(self, table: RunTable[Run, Target], run: Run) -> dict[str, float]:
        return score_classifier(table, run)

    def build_model(self) -> Model:
        model = self._convert_to_model(self.stored_predictor, self.settings.prior)
        return replace(model, novelty_detector=self.novelty_detector)

    def label_items(self, model: Model) -> pd.DataFrame:
        table = model.predict_table(self.X[self.output_mask])
        y_true = np.array([*self.target.classes, ""])[self.target.y[self.output_mask]]
        return pd.DataFrame({"given_label": y_true}).join(table)

    def suggest_items(self, count: int) -> tuple[np.ndarray, str]:
        rows, estimator = np.flatnonzero(self.output_mask), self.stored_predictor.estimator
        votes, speakers = self.target.votes[rows], self.target.speakers[rows]
        return rows[label_next(estimator, self.X[rows], votes, speakers, count)], "label"

    def _fit_calibration(self, outputs: pd.DataFrame, method: str, prior: str) -> Calibration:
        """Fit a temperature and class offsets to the held-out logits `outputs`, indexed by row.

        The class prior comes from all scored rows. The training folds' prior is negatively
        correlated with the test fold's, which would bias the score downwards.
        """
        frequencies = compute_class_prior(self.soft_labels, prior == "balanced")
        if self.target.is_self_calibrating and method not in self.baseline_methods:
            natural_frequencies = compute_class_prior(self.soft_labels, False)
            return Calibration(1, np.log(frequencies / natural_frequencies))
        soft_labels = normalise_rows(self.target.votes[outputs.index])
        return fit_calibration(get_probabilities(self.target, outputs), soft_labels, frequencies)

    def _calibrate_run(
        self, outputs: pd.DataFrame, calibrations: dict[int, Calibration], prior: str
    ) -> pd.DataFrame:
        """Apply each fold's calibration to one run, and shrink `auto`'s novel items to `prior`."""
        logits = get_probabilities(self.target, outputs).copy()
        for fold, (inverse_temperature, offsets) in calibrations.items():
            fold_mask = outputs["fold"].to_numpy() == fold
            logits[fold_mask] = inverse_temperature * logits[fold_mask] + offsets
        method, condition = outputs[["method", "condition"]].iloc[0]
        if method not in self.baseline_methods and self.novelty_thresholds:
            frequencies = compute_class_prior(self.soft_labels, prior == "balanced")
            novelty = self.novelty_scores[condition][outputs.index]
            logits = self.novelty_thresholds.shrink_logits(logits, novelty, frequencies)
        return self._set_probabilities(outputs, logits, prior)

    def _convert_to_model(self, predictor: ScaledClassifier, prior: str) -> Model:
        """Fold the logit scale and the calibration into the linear layer of `predictor`."""
        outputs = drop_perturbed_rows(self.fold_outputs).query("method == 'auto'")
        # Left-out corpora show how confident an adapted model should be on a new one.
        if predictor is not self.full_predictor and self.left_out_outputs:
            outputs = pd.concat(self.left_out_outputs.values()).query("adapted")
        outputs = outputs[self.scored_mask[outputs.index]].sort_index()
        inverse_temperature, offsets = self._fit_calibration(outputs, "auto", prior)
        layer = predictor.estimator.to_linear_layer()
        gain = inverse_temperature / predictor.logit_scale
        layer = layer._replace(coef=gain * layer.coef, intercept=gain * layer.intercept + offsets)
        description = self.build_description(
            classes=self.target.classes,
            prior=prior,
            class_frequencies=self.soft_labels.mean(axis=0).tolist(),
            class_prior=compute_class_prior(self.soft_labels, prior == "balanced").tolist(),
        )
        return Model(description, layer, predictor.estimator.kernel_)

    def _predict_from_corpus(self, corpus: str, corpus_mask: np.ndarray) -> Iterator[pd.DataFrame]:
        """Cross-validate within `corpus`, then predict every other corpus from all of it."""

        def predict(test: Target, X: np.ndarray, train_mask: np.ndarray) -> pd.DataFrame:
            outputs = self.compute_outputs(predictor, test, X)[test.labelled_mask]
            return self._apply_balanced_prior(outputs, train_mask).assign(held_out="corpus")

        target, fold_ids = self.target, np.full(len(self.X), -1)
        dyads, votes = target.items["dyad"].to_numpy(str)[corpus_mask], target.votes[corpus_mask]
        fold_ids[corpus_mask] = assign_group_folds(dyads, self.settings.max_folds, votes)
        for fold in range(fold_ids.max() + 1):
            test_mask, train_mask = fold_ids == fold, corpus_mask & (fold_ids != fold)
            if (predictor := self.fit_predictor(train_mask)).estimator:
                table = predict(target.select_rows(test_mask), self.X[test_mask], train_mask)
                yield table.assign(tested_on=corpus, fold=fold, held_out="speaker")
        if not (predictor := self.fit_predictor(corpus_mask)).estimator:
            return
        for name in target.labelled_corpora:
            test_mask = target.get_corpus_mask(name) & ~self.expand_to_dyads(corpus_mask)
            if test_mask.any():
                table = predict(target.select_rows(test_mask), self.X[test_mask], corpus_mask)
                yield table.assign(tested_on=name)
        for name, tested in self.dataset.tested.items():
            table = predict(tested.labels, concatenate_views(tested), corpus_mask)
            yield table.assign(tested_on=name)

    def _apply_balanced_prior(self, outputs: pd.DataFrame, train_mask: np.ndarray) -> pd.DataFrame:
        """Return uncalibrated predictions. The prior of `train_mask` holds for no other corpus."""
        logits = get_probabilities(self.target, outputs)
        if self.target.is_self_calibrating:
            soft_labels = normalise_rows(self.target.votes[train_mask & self.target.labelled_mask])
            balanced, natural = (compute_class_prior(soft_labels, flag) for flag in (True, False))
            logits = logits + np.log(balanced / natural)
        return self._set_probabilities(outputs, logits, "balanced")

    def _set_probabilities(
        self, outputs: pd.DataFrame, logits: np.ndarray, prior: str
    ) -> pd.DataFrame:
        table = outputs.assign(prior=prior)
        table[[f"p_{name}" for name in self.target.classes]] = softmax(logits, axis=1)
        return table
