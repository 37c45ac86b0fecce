"""The steps of `protocol: train` that are the same for every target."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, cast

import numpy as np
import pandas as pd

from affectflow.config.experiments import UNBORROWED
from affectflow.datasets.dataset import Dataset, View
from affectflow.datasets.source_corpora import get_lenders
from affectflow.evaluation.run_table import RunTable
from affectflow.experiments.train.perturbations import Perturbation, iter_perturbations
from affectflow.experiments.train.runs import OTHER_CORPORA, Run
from affectflow.experiments.train.settings import TrainExperiment
from affectflow.experiments.train.splitting import assign_item_folds
from affectflow.learn._preprocessing import stack_augmented
from affectflow.learn.layers import NoveltyDetector, NoveltyThresholds
from affectflow.learn.novelty import fit_novelty_detector, fit_novelty_thresholds
from affectflow.model.format import CHECKPOINT_SETTINGS, Model, ModelDescription, ViewDescription
from affectflow.targets.base import Target


class ModelTrainer[TargetT: Target, PredictorT](ABC):
    """Fits and cross-validates `methods` on `dataset`. Each fit happens once, when it is needed.

    A subclass converts a predictor's raw outputs to predictions, and a predictor to a `Model`.
    """

    baseline_methods: ClassVar[tuple[str, ...]]
    permutes_unscored_items: ClassVar[bool] = False
    """Whether permutation importance permutes features among all of a fold's items."""
    scores_cross_corpus_runs: ClassVar[bool] = False
    """Whether scores.parquet includes the runs of `predict_across_corpora`."""

    def __init__(
        self, dataset: Dataset, settings: TrainExperiment, methods: Sequence[str] = ("auto",)
    ) -> None:
        self.dataset, self.settings, self.methods = dataset, settings, methods
        self.target = target = cast(TargetT, dataset.labels.drop_unobserved_classes())
        self.X = concatenate_views(dataset)
        self.view_sizes = [len(view.columns) for view in dataset.views.values()]
        self.augmented_features = _concatenate_augmented(dataset) if dataset.augmented else None
        """In the rows of `X`, so that an item and its augmentation are always in one fold."""
        self.train_mask = np.full(len(self.X), True)
        """Excludes unlabelled corpora, which a semi-supervised learner would take for a class."""
        for corpus in target.unlabelled_corpora:
            self.train_mask &= ~target.get_corpus_mask(corpus)
        self.output_mask = self.train_mask if self.train_mask.all() else ~self.train_mask
        """The items of labels.csv: those of the unlabelled corpora if there are any, else all."""
        self.unit, self.fold_ids = assign_item_folds(target, dataset.split, settings)
        self.scored_mask = _get_scored_mask(target, self.fold_ids)

    @abstractmethod
    def fit_predictor(self, train_mask: np.ndarray, method: str = "auto") -> PredictorT | None:
        """Fit `method` to the rows of `train_mask`. None means that they give no predictions."""

    @abstractmethod
    def adapt_predictor(self, predictor: PredictorT, test: TargetT, X: np.ndarray) -> PredictorT:
        """Adapt `predictor` to the items `test`, whose features are `X`, without their labels."""

    @abstractmethod
    def compute_outputs(
        self, predictor: PredictorT, test: TargetT, X: np.ndarray, is_sample: bool = False
    ) -> pd.DataFrame:
        """Return `segment` and raw outputs. If `is_sample`, `test` lacks neighbouring windows."""

    @abstractmethod
    def predict_folds(self) -> Iterator[pd.DataFrame]:
        """Yield `fold_outputs` as predictions, starting with those of the stored model's run."""

    @abstractmethod
    def predict_corpus(self, test: TargetT, X: np.ndarray, adapted: bool) -> Iterator[pd.DataFrame]:
        """Yield the model's predictions for all items of a `test_on` corpus."""

    def predict_across_corpora(self) -> Iterator[pd.DataFrame]:
        """Yield the predictions of models that are fitted to some of the joined corpora."""
        yield from self.left_out_outputs.values()

    @abstractmethod
    def score_run(self, table: RunTable[Run, TargetT], run: Run) -> dict[str, float]:
        """Return the metric columns of scores.parquet."""

    def get_fitted_settings(self) -> dict[str, float]:
        """Return the stored model's tuned settings that scores.parquet lists."""
        return {}

    @abstractmethod
    def build_model(self) -> Model:
        """Return `stored_predictor` in the stored format."""

    @abstractmethod
    def label_items(self, model: Model) -> pd.DataFrame:
        """Return the true label and the prediction of `model` for each item of `output_mask`."""

    @abstractmethod
    def suggest_items(self, count: int) -> tuple[np.ndarray, str]:
        """Return up to `count` rows to label next, and the column that annotators are to fill."""

    @cached_property
    def full_predictor(self) -> PredictorT:
        """`auto`, fitted to all training items."""
        return cast(PredictorT, self.fit_predictor(self.train_mask))

    @cached_property
    def stored_predictor(self) -> PredictorT:
        """`full_predictor`, adapted to the unlabelled corpora if there are any."""
        if self.train_mask.all():
            return self.full_predictor
        test, X = self.target.select_rows(self.output_mask), self.X[self.output_mask]
        return self.adapt_predictor(self.full_predictor, test, X)

    @cached_property
    def perturbations(self) -> list[Perturbation]:
        # Unlabelled items take part in a condition, to measure how many predictions it changes.
        condition_mask = self.scored_mask | ~self.target.labelled_mask
        condition_mask &= np.isin(self.fold_ids, self.fold_ids[self.scored_mask])
        permutation_mask = self.scored_mask | self.permutes_unscored_items
        return list(iter_perturbations(self.dataset, condition_mask, permutation_mask))

    @cached_property
    def fold_outputs(self) -> pd.DataFrame:
        """The out-of-fold outputs of `methods`, and of `auto` under `perturbations`, by row."""
        tables, identity = [], Perturbation(np.full(len(self.X), True))
        for fold in np.unique(self.fold_ids[self.scored_mask]):
            test_mask = self.fold_ids == fold
            fitted = {m: self.fit_predictor(self.train_mask & ~test_mask, m) for m in self.methods}
            runs = [(method, identity) for method in self.methods]
            runs += [("auto", change) for change in self.perturbations if "auto" in fitted]
            for method, change in runs:
                rows, predictor = np.flatnonzero(change.row_mask & test_mask), fitted[method]
                if predictor is None or not len(rows):
                    continue
                test, X = self.target.select_rows(rows), change.apply(self.X, test_mask)
                table = self.compute_outputs(predictor, test, X, bool(change.condition))
                table = table.set_axis(rows).assign(
                    fold=fold, method=method, condition=change.condition, shuffled=change.shuffled
                )
                tables.append(table if change.condition else table[self.scored_mask[rows]])
        return pd.concat(tables)

    @cached_property
    def left_out_outputs(self) -> dict[tuple[str, bool], pd.DataFrame]:
        """The leave-one-corpus-out outputs of labelled rows, keyed by `tested_on` and `adapted`."""
        tables, corpora = {}, self.target.labelled_corpora
        for corpus in corpora if len(corpora) > 1 else ():
            test_mask = self.target.get_corpus_mask(corpus)
            test, X = self.target.select_rows(test_mask), self.X[test_mask]
            predictor = self.fit_predictor(self.train_mask & ~self.expand_to_dyads(test_mask))
            if predictor is None:
                continue
            for adapted in (False, True):
                variant = self.adapt_predictor(predictor, test, X) if adapted else predictor
                table = self.compute_outputs(variant, test, X).set_axis(np.flatnonzero(test_mask))
                tables[corpus, adapted] = table[test.labelled_mask].assign(
                    held_out="corpus", trained_on=OTHER_CORPORA, tested_on=corpus, adapted=adapted
                )
        return tables

    @cached_property
    def novelty_scores(self) -> dict[str, np.ndarray]:
        """Each item's out-of-fold novelty by `condition`, which is "" for the original audio."""
        changes = [change for change in self.perturbations if change.condition]
        changes.append(Perturbation(np.full(len(self.X), True)))
        scores = {change.condition: np.zeros(len(self.X)) for change in changes}
        for test_mask in (self.fold_ids == fold for fold in np.unique(self.fold_ids)):
            if detector := self.fit_novelty_detector(~test_mask):
                for change in changes:
                    distances = detector.compute_distances(change.apply(self.X, test_mask))
                    scores[change.condition][change.row_mask & test_mask] = distances
        return scores

    @cached_property
    def novelty_thresholds(self) -> NoveltyThresholds | None:
        if (speech := self.dataset.speech) is None:
            return None
        return fit_novelty_thresholds(self.novelty_scores[""], speech, self.target.labelled_mask)

    @cached_property
    def novelty_detector(self) -> NoveltyDetector | None:
        return self.fit_novelty_detector(slice(None))

    def fit_novelty_detector(self, rows: np.ndarray | slice) -> NoveltyDetector | None:
        """Fit to the audio views of `rows` and their augmentations. Without those, return None."""
        if self.augmented_features is None:
            return None
        X, indices = stack_augmented(self.X[rows], self.augmented_features[rows])
        is_audio_view = [name in self.dataset.augmented for name in self.dataset.views]
        speakers = self.target.speakers[rows][indices]
        return fit_novelty_detector(X, self.view_sizes, is_audio_view, speakers)

    def fit_estimator(self, train_mask: np.ndarray, method: str) -> Any:
        """Call `Target.fit_estimator` with this dataset's features and source corpora."""
        # A slice avoids a copy of the features.
        rows = slice(None) if train_mask.all() else train_mask
        classes = self.target.get_lender_classes(rows)
        lenders = get_lenders(self.dataset, classes, list(self.dataset.views))
        return self.target.fit_estimator(
            method,
            self.X,
            rows,
            view_sizes=self.view_sizes,
            augmented_features=self.augmented_features,
            lenders=[] if method == UNBORROWED else lenders,
        )

    def expand_to_dyads(self, row_mask: np.ndarray) -> np.ndarray:
        """Return a mask of all items, in any corpus, of the dyads that occur in `row_mask`."""
        dyads = self.target.items["dyad"].to_numpy(str)
        return np.isin(dyads, dyads[row_mask])

    def build_description(self, **fitted_fields: Any) -> ModelDescription:
        """Return the content of model.json, given the fields that depend on the predictor."""
        dataset, corpus, items = self.dataset, self.dataset.corpus, self.target.items
        items = items[self.output_mask]
        durations = (items["end"] - items["start"]).fillna(0)
        speakers_per_file = items.groupby("file")["speaker"].nunique()
        return ModelDescription(
            target=self.target.name,
            normalises_loudness=bool(dataset.augmented),
            synthetic=corpus.synthetic or any(s.settings.synthetic for s in dataset.sources),
            segmentation=corpus.segmentation,
            vad=corpus.vad,
            windows=corpus.windows,
            median_segment=durations.median(),
            longest_segment=durations.max(),
            has_speaker_turns=bool(corpus.annotations and (speakers_per_file > 1).any()),
            views=[_build_view_description(name, view) for name, view in dataset.views.items()],
            novelty_thresholds=self.novelty_thresholds,
            **fitted_fields,
        )


def concatenate_views(dataset: Dataset) -> np.ndarray:
    """Return the features of all views, of shape `(n_items, n_features)`."""
    return np.hstack([view.values for view in dataset.views.values()])


def _concatenate_augmented(dataset: Dataset) -> np.ndarray:
    """Return the copies' features of all views, and NaN for an item that an audio view lacks."""
    features = np.hstack(
        [dataset.augmented.get(k, view.values) for k, view in dataset.views.items()]
    )
    for values in dataset.augmented.values():
        features[np.isnan(values).all(axis=1)] = np.nan
    return features


def _get_scored_mask(target: Target, fold_ids: np.ndarray) -> np.ndarray:
    """Return the items to score and calibrate on.

    Those from label_next.csv are the hardest, so they are excluded if two folds and classes remain.
    """
    mask = target.labelled_mask & ~np.asarray(target.items.get("suggested", False))
    is_sufficient = len(np.unique(fold_ids[mask])) > 1 and target.votes[mask].any(axis=0).sum() > 1
    return np.asarray(mask if is_sufficient else target.labelled_mask)


def _build_view_description(name: str, view: View) -> ViewDescription:
    fields = {**view.metadata, "name": name, "columns": view.columns}
    description = ViewDescription.model_validate(fields)
    # A table's path may name a person. `predict` takes a new one, but the setting is required.
    if "path" in description.settings:
        description.settings = {**description.settings, "path": name}
    # A checkpoint is relative to the workflow's directory, and `predict` may run anywhere.
    for key in CHECKPOINT_SETTINGS:
        if (checkpoint := description.settings.get(key)) and Path(checkpoint).is_dir():
            description.settings = {**description.settings, key: str(Path(checkpoint).absolute())}
    return description
