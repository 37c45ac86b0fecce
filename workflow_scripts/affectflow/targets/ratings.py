"""The target that holds numeric ratings, of clips or as traces over time."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from affectflow.config.corpora import CorpusSettings
from affectflow.core.scales import Scale, are_on_same_scale, find_missing_codes
from affectflow.corpora.label_columns import (
    find_non_numeric,
    find_rated_columns,
    get_long_ratings,
    parse_ratings,
)
from affectflow.corpora.schema import get_target_specs
from affectflow.errors import InputError
from affectflow.learn.continuous.layers import WindowIndex
from affectflow.learn.continuous.rating_matrix import RatingMatrix
from affectflow.targets.base import Target
from affectflow.targets.classes import read_unlabelled

if TYPE_CHECKING:
    from affectflow.evaluation.metrics import LossMetric, Metric
    from affectflow.learn.lending import Lender

COLUMN_SYNONYMS = {"arousal": "activation", "activation": "arousal"}
MIN_RATED_ITEMS = 5
LABEL_UNIT_SECONDS = 10
"""A label budget buys traces in spans of this length, since nobody rates single windows."""


@dataclass(frozen=True, kw_only=True)
class RatingTarget(Target):
    """Ratings by item and rater.

    `classes` are low and high, and `votes` come from `to_rank_votes`. They serve only to lend to
    other corpora and to detect leakage.
    """

    matrix: RatingMatrix = field(repr=False)
    step: float | None = None
    """Seconds between windows if the ratings are traces, in which case `items` has `time`."""
    value_range: Scale | None = None
    """The scale, if the corpus states it."""

    target_type = noun = "ratings"

    @property
    def ratings(self) -> np.ndarray:
        return self.matrix.values

    @property
    def scored_classes(self) -> list[str]:
        return []

    @property
    def budget_unit(self) -> str:
        return f"rated stretches of {LABEL_UNIT_SECONDS} s" if self.step else "rated items"

    @property
    def window_index(self) -> WindowIndex | None:
        """Each window's trace and time step, or None for clips."""
        if not self.step:
            return None
        return WindowIndex.from_times(self.trace_names, self.items["time"].fillna(0), self.step)

    @property
    def trace_names(self) -> np.ndarray:
        """Each window's recording, with its speaker if the recording has several."""
        items = self.items
        is_shared = items.groupby("recording")["speaker"].transform("nunique") > 1
        names = items["recording"].mask(is_shared, items["recording"] + ", " + items["speaker"])
        # A clip of an unrated corpus that is joined to windows is a trace of length one.
        return np.asarray(names.where(items["time"].notna(), items["segment"]), dtype=str)

    @property
    def metrics(self) -> list[Metric]:
        from affectflow.evaluation.metrics import CCC, PEARSON, RMSE

        return [CCC, PEARSON, RMSE]

    @property
    def loss_metric(self) -> LossMetric:
        from affectflow.evaluation.metrics import CRPS

        return CRPS

    def fit_estimator(
        self,
        method: str,
        X: np.ndarray,
        rows: np.ndarray | slice = slice(None),
        *,
        view_sizes: Sequence[int],
        augmented_features: np.ndarray | None = None,
        lenders: Sequence[Lender] = (),
        **auto_options: Any,
    ) -> Any:
        from affectflow.learn.regression import AutoRegressor, RidgeRegressor

        matrix, windows = self.matrix.take(rows), self.window_index
        augmented = None if augmented_features is None else augmented_features[rows]
        data = X[rows], matrix.values, self.speakers[rows], augmented
        structure = matrix.raters, windows and windows.take(rows)
        if method == "supervised":
            return RidgeRegressor(view_sizes).fit(*data, *structure)
        return AutoRegressor(view_sizes, **auto_options).fit(*data, lenders, *structure)

    def get_lender_classes(self, rows: np.ndarray | slice = slice(None)) -> list[str]:
        return []

    def predict(self, estimator: Any, X: np.ndarray) -> np.ndarray:
        return np.asarray(estimator.predict(X, self.window_index))

    def predict_distribution(self, estimator: Any, X: np.ndarray) -> pd.DataFrame:
        return estimator.predict_table(X, self.window_index).rename(columns={"rating": "predicted"})

    def format_predictions(self, y_pred: np.ndarray) -> pd.DataFrame:
        return self.items[["segment"]].assign(predicted=y_pred)

    def format_labels(self) -> np.ndarray:
        return self.means

    def format_range(self) -> str:
        """Return the stated or else the observed scale, as in `1 to 5`."""
        return " to ".join(f"{end:.3g}" for end in self.value_range or self.matrix.value_range)

    def assign_label_units(self) -> np.ndarray:
        """Return an id for each item, shared within `LABEL_UNIT_SECONDS` of a trace, or -1."""
        unit_ids = np.arange(len(self.items))
        if windows := self.window_index:
            spans = windows.steps // max(round(LABEL_UNIT_SECONDS / windows.step), 1)
            unit_ids = pd.factorize(windows._replace(steps=spans).compute_sort_keys())[0]
        return np.where(self.labelled_mask, unit_ids, -1)

    def sample_label_mask(self, count: int, seed: int) -> np.ndarray:
        """Sample `count` rated items, or spans of traces."""
        unit_ids = self.assign_label_units()
        shuffled_ids = np.random.default_rng(seed).permutation(np.unique(unit_ids[unit_ids >= 0]))
        return np.isin(unit_ids, shuffled_ids[:count])

    def get_context_mask(self) -> np.ndarray:
        """In traces, include the windows that precede a rated one by up to the maximum lag."""
        from affectflow.learn.continuous.timing import MAX_LAG_SECONDS, find_lagged_rows

        context_mask, padded_mask = self.labelled_mask, np.append(self.labelled_mask, False)
        if windows := self.window_index:
            for lag in range(1, round(MAX_LAG_SECONDS / windows.step) + 1):
                context_mask |= padded_mask[find_lagged_rows(windows, lag)]
        return context_mask

    def compute_agreement(self) -> dict[str, float]:
        """Return the leave-one-rater-out `rater_ccc` and Krippendorff's interval `alpha`."""
        from affectflow.evaluation.agreement import compute_interval_alpha, compute_rater_ccc

        ratings = self.ratings
        return {"rater_ccc": compute_rater_ccc(ratings), "alpha": compute_interval_alpha(ratings)}

    def has_same_scale(self, other: Self) -> bool:
        if self.value_range and other.value_range:
            return self.value_range == other.value_range
        return are_on_same_scale(*(r[np.isfinite(r)] for r in (self.ratings, other.ratings)))

    def validate_ratings(self, location: str = "") -> None:
        """Raise `InputError`, prefixed with `location`, if the ratings are too few or constant."""
        means = self.means[np.isfinite(self.means)]
        if len(means) < MIN_RATED_ITEMS or np.ptp(means) == 0:
            actual = len(means) if len(means) < MIN_RATED_ITEMS else f"only {means[0]:g}"
            raise InputError(
                f"{location}it takes {MIN_RATED_ITEMS} rated items that are not all alike, and "
                f"'{self.name}' has {actual}."
            )

    def compute_strata(self) -> np.ndarray:
        """Return one stratum of all rated items, after `validate_ratings`."""
        self.validate_ratings()
        return self.labelled_mask[:, None].astype(float)

    def get_transfer_metric(self, other: Self) -> Metric:
        """Return the CCC, or Pearson's r if `other` has another scale."""
        from affectflow.evaluation.metrics import CCC, PEARSON

        return CCC if self.has_same_scale(other) else PEARSON

    def select_rows(self, rows: np.ndarray) -> Self:
        return replace(super().select_rows(rows), matrix=self.matrix.take(rows))

    def hide_labels(self, visible_mask: np.ndarray) -> Self:
        rows = np.where(visible_mask, np.arange(len(visible_mask)), -1)
        return replace(super().hide_labels(visible_mask), matrix=self.matrix.take(rows))

    def merge_classes(self, aliases: Mapping[str, Iterable[str]]) -> Self:
        return self

    def create_unlabelled(self, items: pd.DataFrame) -> Self:
        matrix = self.matrix.take(np.full(len(items), -1))
        return replace(super().create_unlabelled(items), matrix=matrix)

    def concatenate(self, parts: Mapping[str, Self]) -> Self:
        """Join corpora with one scale and step. Each corpus's raters are distinct."""
        rated_parts = {name: part for name, part in parts.items() if part.labelled_mask.any()}
        for (name, part), (other_name, other) in combinations(rated_parts.items(), 2):
            if not part.has_same_scale(other):
                raise InputError(
                    f"'{self.name}' runs from {part.format_range()} in {name} and from "
                    f"{other.format_range()} in {other_name}, which look like two scales. Put "
                    "them on one, or name one corpus in `borrow_from` or `test_on`, which take any "
                    "scale. If it is one scale, state it in the `scales` of both."
                )
            if part.step != other.step:
                raise InputError(
                    f"{name} and {other_name} must both be in windows of one step, or none."
                )
        matrix = RatingMatrix.concatenate([part.matrix for part in parts.values()])
        return Target.concatenate(replace(self, matrix=matrix), parts)


def to_rank_votes(ratings: np.ndarray) -> np.ndarray:
    """Return soft labels `(1 - q, q)` for each rating's quantile q, or zeros for NaN."""
    ranks = pd.Series(ratings).rank()
    quantiles = ((ranks - 0.5) / ranks.count()).to_numpy()
    return np.nan_to_num(np.column_stack([1 - quantiles, quantiles])) * (ranks.nunique() > 1)


def filter_by_first_scale(parts: Mapping[str, Target]) -> dict[str, Target]:
    """Return the first `RatingTarget` of `parts`, and those with the same scale and step."""
    compatible: dict[str, RatingTarget] = {}
    for name, part in parts.items():
        if isinstance(part, RatingTarget) and all(
            part.step == other.step and part.has_same_scale(other) for other in compatible.values()
        ):
            compatible[name] = part
    return dict(compatible)


def read_rating_matrix(segments: pd.DataFrame, column: str) -> RatingMatrix:
    """Return each rater's ratings of `column` if the corpus has them, else the column's numbers."""
    if column in find_rated_columns(segments):
        return RatingMatrix.from_long_table(get_long_ratings(segments, column), len(segments))
    return RatingMatrix.from_array(parse_ratings(segments[column]).to_numpy())


def read_ratings(
    segments: pd.DataFrame, corpus: CorpusSettings, name: str | None, force: bool
) -> RatingTarget | None:
    """Read the column `name`. Return None if its `TargetSpec` has another type, unless `force`."""
    key = (name or corpus.default_target).casefold()
    columns = {column.casefold(): column for column in segments}
    column = name if name in segments else columns.get(key)
    column = column or columns.get(COLUMN_SYNONYMS.get(key, ""))
    if column is None:
        return None
    spec = get_target_specs(segments, corpus).get(column)
    if not force and not (spec and spec.target_type == "ratings"):
        return None
    if spec and spec.scale_conflict:
        raise InputError(f"{corpus.path}: {spec.scale_conflict}")
    non_numeric = find_non_numeric(segments[column])
    if len(non_numeric) and column not in find_rated_columns(segments):
        raise InputError(
            f"'{column}' is read as ratings, but {segments['segment'][non_numeric.index[0]]} has "
            f"'{non_numeric.iloc[0]}', which is no number. Correct it, or leave the cell empty."
        )
    matrix, scale = read_rating_matrix(segments, column), spec.value_range if spec else None
    _reject_missing_codes(column, matrix.values[np.isfinite(matrix.values)], scale)
    is_trace = corpus.segmentation == "windows" and "time" in segments
    return RatingTarget(
        items=read_unlabelled(segments, corpus, column).items,
        name=column,
        classes=["low", "high"],
        votes=to_rank_votes(matrix.means),
        corpus_format=corpus.format,
        matrix=matrix,
        step=corpus.windows.step if is_trace else None,
        value_range=scale,
    )


def _reject_missing_codes(name: str, values: np.ndarray, scale: Scale | None) -> None:
    codes = values[values != values.clip(*scale)].tolist() if scale else find_missing_codes(values)
    if len(codes):
        valid, code = values[~np.isin(values, codes)], codes[0]
        context = f" among ratings from {valid.min():g} to {valid.max():g}" if len(valid) else ""
        raise InputError(
            f"'{name}' has {code:g}{context}, which looks like a code for a missing value. Empty "
            f'those cells, or give a manifest `missing_labels: ["{code:g}"]`. If it is a rating, '
            "state the scale in the corpus's `scales`."
        )
