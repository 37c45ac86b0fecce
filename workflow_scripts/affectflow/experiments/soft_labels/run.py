"""One seed of `protocol: soft_labels`: `auto` and its baselines, cross-validated by speaker."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import cast

import numpy as np
import pandas as pd

from affectflow.config.experiments import UNBORROWED
from affectflow.core.votes import normalise_rows
from affectflow.datasets.dataset import Dataset
from affectflow.datasets.source_corpora import get_lenders
from affectflow.errors import InputError
from affectflow.evaluation import metrics
from affectflow.evaluation.formulas import sum_by_group
from affectflow.evaluation.run_table import RunTable
from affectflow.experiments.results import SeedResult
from affectflow.experiments.soft_labels.elm import Block, BlockElm, iter_elm_forecasts
from affectflow.experiments.soft_labels.runs import (
    SUBSETS,
    VIEW,
    SoftLabelRun,
    build_class_metrics,
    get_scored_class_mask,
    get_subset_masks,
)
from affectflow.experiments.soft_labels.settings import MEAN_ONLY_CONTROL, SoftLabelsExperiment
from affectflow.experiments.soft_labels.split import assign_item_folds, iter_block_folds
from affectflow.learn._preprocessing import centre_speakers
from affectflow.learn.continuous.rating_matrix import RatingMatrix
from affectflow.targets.base import Target
from affectflow.targets.ratings import RatingTarget

MIN_PRIOR = 0.02
"""The floor of the class prior that divides the probabilities for `predicted_balanced`. Without
it, noise in the probability of a class with a few stray votes would win every item."""
RATING_COLUMNS = ["predicted", "expected", "sd", "rater_sd"]

type Forecasts = Iterator[tuple[SoftLabelRun, np.ndarray]]
"""Each run's outputs, with a row for each labelled test item of a block."""


def run_seed(dataset: Dataset, settings: SoftLabelsExperiment, seed: int) -> SeedResult:
    """Return the scores by fold and the held-out predictions of every run, for one `seed`."""
    validator = CROSS_VALIDATORS[dataset.labels.target_type](dataset, settings, seed)
    blocks = iter_block_folds(validator.folds, settings.blocks)
    tables = [validator.predict_block(block_folds) for block_folds in blocks]
    return validator.build_result(pd.concat(tables, ignore_index=True))


class CrossValidator(ABC):
    """The protocol for any target. A subclass adds the baselines and the layout of the tables."""

    def __init__(self, dataset: Dataset, settings: SoftLabelsExperiment, seed: int) -> None:
        self.dataset, self.settings, self.seed = dataset, settings, seed
        self.target = dataset.labels
        self.used_mask, self.folds = assign_item_folds(self.target, dataset.split)
        self.views = {name: view.values for name, view in dataset.views.items()}
        if settings.normalise == "speaker":
            speakers = self.target.speakers
            self.views = {name: centre_speakers(X, speakers) for name, X in self.views.items()}
        self.single_views = list(self.views) if settings.each_view and len(self.views) > 1 else []

    @abstractmethod
    def iter_baselines(self, block_folds: np.ndarray) -> Forecasts:
        """Yield `prior` and the runs that only this type of target has."""

    @abstractmethod
    def to_outputs(self, distribution: pd.DataFrame, block_folds: np.ndarray) -> np.ndarray:
        """Convert the result of `predict_auto` to the layout of the baselines' outputs."""

    @abstractmethod
    def format_outputs(self, outputs: np.ndarray, rows: np.ndarray) -> pd.DataFrame:
        """Return `segment` and the prediction columns, for the `outputs` of the target's `rows`."""

    @abstractmethod
    def build_result(self, predictions: pd.DataFrame) -> SeedResult:
        """Score all blocks' `predictions`, and lay out both tables as they are published."""

    def predict_block(self, block_folds: np.ndarray) -> pd.DataFrame:
        """Return every run's predictions for the items whose `block_folds` is not -1."""
        forecasts = dict(self.iter_baselines(block_folds))
        view_names = {SoftLabelRun(name): list(self.views) for name in (UNBORROWED, "auto")}
        view_names |= {SoftLabelRun("auto", "all", VIEW.format(n)): [n] for n in self.single_views}
        for run, names in view_names.items():
            if run.method in self.settings.method_names:
                distribution = self.predict_auto(self.target, block_folds, names, run.method)
                forecasts[run] = self.to_outputs(distribution, block_folds)
        test_rows = np.flatnonzero(block_folds >= 0)
        rows = np.tile(test_rows, len(forecasts))
        run_keys = pd.DataFrame(list(forecasts)).loc[np.arange(len(rows)) // len(test_rows)]
        outputs = np.vstack(list(forecasts.values()))
        keys = pd.DataFrame({"seed": self.seed, "fold": block_folds[rows]})
        table = keys.join([run_keys.reset_index(drop=True), self.format_outputs(outputs, rows)])
        return table[~np.isnan(outputs[:, 0])]

    def predict_auto(
        self, target: Target, block_folds: np.ndarray, view_names: list[str], method: str
    ) -> pd.DataFrame:
        """Fit `auto` to `target` outside the block, and predict the block's labelled items.

        As in `protocol: train`, it also learns from the unlabelled items of other dyads.
        """
        test_mask, dyads = block_folds >= 0, target.items["dyad"]
        unlabelled_mask = ~target.labelled_mask & ~dyads.isin(dyads[test_mask]).to_numpy()
        train_mask = (self.used_mask & ~test_mask) | unlabelled_mask
        views = [self.views[name] for name in view_names]
        X, view_sizes = np.hstack(views), [view.shape[1] for view in views]
        classes = target.get_lender_classes(train_mask)
        lenders = [] if method == UNBORROWED else get_lenders(self.dataset, classes, view_names)
        estimator = target.fit_estimator(
            "auto", X, train_mask, view_sizes=view_sizes, lenders=lenders, random_state=self.seed
        )
        # A trace is smoothed over its unrated windows too.
        speaker_mask = np.isin(target.speakers, target.speakers[test_mask])
        table = target.select_rows(speaker_mask).predict_distribution(estimator, X[speaker_mask])
        return table[test_mask[speaker_mask]]

    def score_folds(
        self,
        predictions: pd.DataFrame,
        runs: list[SoftLabelRun],
        subset_masks: dict[str, np.ndarray],
        fold_metrics: Sequence[metrics.Metric],
    ) -> tuple[pd.DataFrame, dict[metrics.Metric, np.ndarray]]:
        """Return the scores by run, subset and fold (NaN without items), and those rows' totals."""
        table = RunTable(self.target, predictions, SoftLabelRun)
        fold_ids = np.unique(self.folds[self.folds >= 0])
        parts: dict[metrics.Metric, list[np.ndarray]] = {metric: [] for metric in fold_metrics}
        for rows, run_predictions in map(table.get_predictions, runs):
            indices = np.searchsorted(fold_ids, self.folds[rows])
            for metric in fold_metrics:
                terms = metric.compute_terms(self.target, rows, run_predictions)
                for mask in (subset_mask[rows] for subset_mask in subset_masks.values()):
                    parts[metric].append(sum_by_group(terms[mask], indices[mask], len(fold_ids)))
        totals = {metric: np.vstack(arrays) for metric, arrays in parts.items()}
        keys = [
            (self.seed, fold, run.method, run.trained_on, subset)
            for run, subset, fold in product(runs, subset_masks, fold_ids)
        ]
        scores = pd.DataFrame(keys, columns=["seed", "fold", "method", "trained_on", "tested_on"])
        scores = scores.assign(**{m.key: m.compute_score(sums) for m, sums in totals.items()})
        return scores.assign(items=totals[fold_metrics[0]][:, 0].astype(int)), totals


class VoteCrossValidator(CrossValidator):
    """Adds the ELMs. An output row holds the class probabilities and then the training prior."""

    def iter_baselines(self, block_folds: np.ndarray) -> Forecasts:
        """Yield forecasts of `prior`, of the ELMs on all views, and of `elm_soft` on each view."""
        used_mask, settings = self.used_mask, self.settings
        block = Block(self.target.select_rows(used_mask), block_folds[used_mask])
        if "prior" in settings.method_names:
            soft_labels = normalise_rows(block.target.votes)
            prior = np.empty_like(soft_labels)
            for fold_mask in block.iter_fold_masks():
                # One uniform pseudo-item keeps the loss finite for a class that training lacks.
                label_sums = soft_labels[~fold_mask].sum(axis=0) + 1 / soft_labels.shape[1]
                prior[fold_mask] = normalise_rows(label_sums)
            yield SoftLabelRun("prior"), np.tile(prior[block.test_mask], 2)
        features = np.hstack(list(self.views.values()))[used_mask]
        for run, forecast in iter_elm_forecasts(features, block, settings, self.seed):
            yield run, np.hstack(forecast)
        for name in self.single_views if "elm_soft" in settings.method_names else ():
            model = BlockElm(self.views[name][used_mask], block, settings.elm, self.seed)
            forecast = model.predict_soft(block.target.labelled_mask)
            yield SoftLabelRun("elm_soft", variant=VIEW.format(name)), np.hstack(forecast)

    def to_outputs(self, distribution: pd.DataFrame, block_folds: np.ndarray) -> np.ndarray:
        prior = normalise_rows(self.target.votes[self.used_mask & (block_folds < 0)]).mean(axis=0)
        return np.hstack([distribution, np.broadcast_to(prior, distribution.shape)])

    def format_outputs(self, outputs: np.ndarray, rows: np.ndarray) -> pd.DataFrame:
        target, (probabilities, prior) = self.target, np.hsplit(outputs, 2)
        ratios = np.where(prior > 0, probabilities / np.maximum(prior, MIN_PRIOR), 0)
        table = pd.DataFrame({"segment": pd.Categorical.from_codes(rows, target.items["segment"])})
        for column, values in (("predicted", probabilities), ("predicted_balanced", ratios)):
            y_pred = np.where(get_scored_class_mask(target, self.settings), values, -1).argmax(1)
            table[column] = pd.Categorical.from_codes(y_pred, target.classes)
        table[[f"p_{name}" for name in target.classes]] = probabilities.astype(np.float32)
        return table

    def build_result(self, predictions: pd.DataFrame) -> SeedResult:
        if predictions.empty:
            raise InputError(
                "no training item has a majority, which elm_onehot needs. Add elm_soft."
            )
        key_columns = list(SoftLabelRun._fields)
        predictions = predictions.astype(dict.fromkeys(key_columns, "category"))
        run_indices = predictions.groupby(key_columns, sort=False).ngroup()
        predictions = predictions.iloc[np.argsort(run_indices, kind="stable")]
        runs = [
            SoftLabelRun(method, subset)
            for method in self.settings.method_names
            for subset in (SUBSETS if method in self.settings.elm_methods else ["all"])
        ]
        subset_masks = dict(zip(SUBSETS, get_subset_masks(self.target).T, strict=True))
        accuracy, uar, balanced_uar = build_class_metrics(self.target, self.settings)
        losses = metrics.CROSS_ENTROPY, metrics.KL, metrics.JS, metrics.BRIER
        fold_metrics = *losses, accuracy, uar, balanced_uar, metrics.ENTROPY_R
        scores, totals = self.score_folds(predictions, runs, subset_masks, fold_metrics)
        recall_columns = [f"recall_{name}" for name in self.target.classes]
        scores[recall_columns] = uar.compute_recalls(totals[uar])
        return SeedResult(scores, predictions.reset_index(drop=True))


class RatingCrossValidator(CrossValidator):
    """Adds `auto_mean`. An output row holds `RATING_COLUMNS`: a normal forecast of one rating."""

    def iter_baselines(self, block_folds: np.ndarray) -> Forecasts:
        target, test_mask = cast(RatingTarget, self.target), block_folds >= 0
        train = target.select_rows(self.used_mask & ~test_mask)
        if len(train.items) < 2:
            raise InputError("a fold leaves fewer than two rated items to train on.")
        item_variances = np.nanvar(train.ratings, axis=1)
        if "prior" in self.settings.method_names:
            mean, sd = train.means.mean(), np.sqrt(train.means.var() + item_variances.mean())
            yield SoftLabelRun("prior"), np.full((test_mask.sum(), 4), [mean, mean, sd, np.nan])
        # With one variance for joined corpora, `auto` would gain just by identifying the corpus.
        rater_variances = np.full(len(test_mask), item_variances.mean())
        for corpus in train.labelled_corpora:
            corpus_variance = item_variances[train.get_corpus_mask(corpus)].mean()
            rater_variances[target.get_corpus_mask(corpus)] = corpus_variance
        mean_target = replace(target, matrix=RatingMatrix.from_array(target.means))
        table = self.predict_auto(mean_target, block_folds, list(self.views), MEAN_ONLY_CONTROL)
        # Its `sd` is the held-out error on mean ratings, which is too small for single ones.
        table = table.assign(sd=np.sqrt(table["sd"] ** 2 + rater_variances[test_mask]))
        yield SoftLabelRun(MEAN_ONLY_CONTROL), self.to_outputs(table, block_folds)

    def to_outputs(self, distribution: pd.DataFrame, block_folds: np.ndarray) -> np.ndarray:
        return np.asarray(distribution.reindex(columns=RATING_COLUMNS), dtype=float)

    def format_outputs(self, outputs: np.ndarray, rows: np.ndarray) -> pd.DataFrame:
        segments = self.target.items["segment"].to_numpy()[rows]
        return pd.DataFrame(outputs, columns=RATING_COLUMNS).assign(segment=segments)

    def build_result(self, predictions: pd.DataFrame) -> SeedResult:
        runs = [SoftLabelRun(method) for method in predictions["method"].unique()]
        fold_metrics = metrics.CRPS, metrics.RATER_COVERAGE, metrics.CCC
        scores, _ = self.score_folds(predictions, runs, {"all": self.used_mask}, fold_metrics)
        scores = scores.sort_values(["fold", "method"], ignore_index=True)
        subset_columns = ["trained_on", "tested_on"]
        return SeedResult(
            scores.drop(columns=subset_columns).join(scores[subset_columns]),
            predictions[["seed", "fold", "segment", "method", "variant", *RATING_COLUMNS]],
        )


CROSS_VALIDATORS: dict[str, type[CrossValidator]] = {
    "votes": VoteCrossValidator,
    "ratings": RatingCrossValidator,
}
