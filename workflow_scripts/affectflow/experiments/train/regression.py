"""The trainer for ratings, which scores against means that are corrected for rater bias."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from affectflow.evaluation.chance import compute_corpus_means
from affectflow.evaluation.run_table import RunTable
from affectflow.experiments.train.runs import Run, score_regressor
from affectflow.experiments.train.trainer import ModelTrainer
from affectflow.learn.continuous.rater_bias import estimate_rater_bias
from affectflow.model.format import DECIMALS, Model
from affectflow.targets.ratings import RatingTarget


class RegressorTrainer(ModelTrainer[RatingTarget, Any]):
    """Its predictors are `AutoRegressor` and `RidgeRegressor`, which calibrate themselves."""

    baseline_methods = ("supervised",)
    # Traces are delayed and smoothed over all their windows, rated or not.
    permutes_unscored_items = True
    scores_cross_corpus_runs = True

    def fit_predictor(self, train_mask: np.ndarray, method: str = "auto") -> Any:
        if self.target.labelled_mask[train_mask].sum() < 2:
            return None
        return self.fit_estimator(train_mask, method)

    def adapt_predictor(self, predictor: Any, test: RatingTarget, X: np.ndarray) -> Any:
        return predictor.adapted(X)

    def compute_outputs(
        self, predictor: Any, test: RatingTarget, X: np.ndarray, is_sample: bool = False
    ) -> pd.DataFrame:
        test = replace(test, step=None) if is_sample else test
        table = test.items[["segment"]].join(test.predict_distribution(predictor, X))
        timing = predictor.trace_filter_._asdict() if test.step else {}
        table = table.assign(rated=test.means, fold=0, **Run()._asdict(), **timing)
        return table.drop(columns="prior")

    def predict_folds(self) -> Iterator[pd.DataFrame]:
        """Set `rated` to the reference ratings that each fold's training items give."""
        for fold, table in self.fold_outputs.groupby("fold"):
            reference = compute_reference_ratings(self.target, self.fold_ids != fold)
            yield table.assign(rated=reference[table.index])

    def predict_corpus(
        self, test: RatingTarget, X: np.ndarray, adapted: bool
    ) -> Iterator[pd.DataFrame]:
        predictor = self.full_predictor.adapted(X) if adapted else self.stored_predictor
        yield self.compute_outputs(predictor, test, X)

    def score_run(self, table: RunTable[Run, RatingTarget], run: Run) -> dict[str, float]:
        return score_regressor(table, run, self.target.has_same_scale(table.target))

    def get_fitted_settings(self) -> dict[str, float]:
        return self.full_predictor.trace_filter_._asdict() if self.target.step else {}

    def build_model(self) -> Model:
        regressor = self.stored_predictor
        calibration, trace_filter = regressor.calibration_, regressor.trace_filter_
        return Model(
            self.build_description(classes=[], calibration=calibration, trace_filter=trace_filter),
            novelty_detector=self.novelty_detector,
            feature_map=regressor.feature_map_,
            regression_head=regressor.regression_head_,
        )

    def label_items(self, model: Model) -> pd.DataFrame:
        # The corpus of a first estimate may be segmented differently from its source corpora.
        corpus = self.dataset.corpus
        step = corpus.windows.step if corpus.segmentation == "windows" else None
        target = replace(self.target.select_rows(self.output_mask), step=step)
        table = model.predict_table(self.X[self.output_mask], target.window_index)
        return pd.DataFrame({"given_rating": target.means.round(DECIMALS)}).join(table)

    def suggest_items(self, count: int) -> tuple[np.ndarray, str]:
        # Traces are rated for whole recordings, so no single window is suggested.
        is_clips = self.dataset.corpus.segmentation != "windows"
        rows = np.flatnonzero(self.output_mask & ~self.target.labelled_mask & is_clips)
        indices = self.stored_predictor.select_rows_to_rate(self.X[rows], count)
        return rows[indices], self.target.name


def compute_reference_ratings(target: RatingTarget, train_mask: np.ndarray) -> np.ndarray:
    """Return each item's mean rating net of rater bias, which every method is scored against.

    The biases are estimated from the ratings in `train_mask` alone, without features or a learner.
    """
    train = target.select_rows(train_mask & target.labelled_mask)
    # Each corpus has different raters, whose biases must not absorb the corpus's mean rating.
    corpus_means = compute_corpus_means(train.means, train.corpora)
    rater_biases = estimate_rater_bias(train.matrix, corpus_means)
    low, high = train.matrix.value_range
    corrected_means = target.matrix.subtract_rater_bias(rater_biases).means
    return np.asarray(corrected_means.clip(np.fmin(low, target.means), np.fmax(high, target.means)))
