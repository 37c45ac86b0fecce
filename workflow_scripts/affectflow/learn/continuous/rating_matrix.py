"""Several raters' ratings of each item. Planning imports this, so it must not import SciPy."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import pandas as pd


class RatingMatrix(NamedTuple):
    """`(n_items, n_slots)` ratings, padded with NaN, and the index of each one's rater."""

    values: np.ndarray
    raters: np.ndarray

    @classmethod
    def from_array(cls, y: np.ndarray, raters: np.ndarray | None = None) -> Self:
        """`y` is 1-D or 2-D. By default, each column is one rater."""
        values = np.asarray(y, dtype=float).reshape(len(y), -1)
        raters = np.arange(values.shape[1]) if raters is None else np.reshape(raters, values.shape)
        return cls(values, np.broadcast_to(raters, values.shape))

    @classmethod
    def from_long_table(cls, table: pd.DataFrame, item_count: int) -> Self:
        """`table` has the columns `row`, `rater` and `value`, and is sorted by `row`."""
        items, raters = table["row"].to_numpy(), table["rater"].factorize(sort=True)[0]
        slots = np.arange(len(items)) - np.searchsorted(items, items)
        shape = item_count, slots.max(initial=0) + 1
        matrix = cls(np.full(shape, np.nan), np.zeros(shape, int))
        matrix.values[items, slots], matrix.raters[items, slots] = table["value"], raters
        return matrix

    @classmethod
    def concatenate(cls, matrices: Sequence[RatingMatrix]) -> Self:
        """Concatenate the items of `matrices`, whose raters are taken to be distinct."""
        width = max(matrix.values.shape[1] for matrix in matrices)
        values, raters, rater_offset = [], [], 0
        for matrix in matrices:
            padding = (0, 0), (0, width - matrix.values.shape[1])
            values.append(np.pad(matrix.values, padding, constant_values=np.nan))
            raters.append(np.pad(rater_offset + matrix.raters, padding))
            rater_offset += matrix.raters.max(initial=0) + 1
        return cls(np.vstack(values), np.vstack(raters))

    @property
    def rated_mask(self) -> np.ndarray:
        return ~np.isnan(self.values)

    @property
    def counts(self) -> np.ndarray:
        return self.rated_mask.sum(axis=1)

    @property
    def means(self) -> np.ndarray:
        """Each item's mean, or NaN without a rating."""
        counts = self.counts
        return np.nansum(self.values, axis=1) / np.where(counts, counts, np.nan)

    @property
    def variances(self) -> np.ndarray:
        """Each item's sample variance, or NaN with fewer than two ratings."""
        squares = np.nansum((self.values - self.means[:, None]) ** 2, axis=1)
        return squares / np.where(self.counts > 1, self.counts - 1, np.nan)

    @property
    def value_range(self) -> tuple[float, float]:
        return float(np.nanmin(self.values)), float(np.nanmax(self.values))

    @property
    def is_fully_crossed(self) -> bool:
        """Whether every rater rated every rated item, so that rater bias cancels out."""
        counts = self.counts
        return bool((counts[counts > 0] == len(np.unique(self.raters[self.rated_mask]))).all())

    def take(self, rows: np.ndarray | slice) -> RatingMatrix:
        """Select `rows`. The index -1 gives an item without ratings."""
        values = np.vstack([self.values, np.full(self.values.shape[1], np.nan)])
        indices = rows if np.asarray(rows).dtype.kind == "i" else np.arange(len(self.values))[rows]
        return RatingMatrix(values[indices], self.raters[indices])

    def subtract_rater_bias(self, bias: np.ndarray) -> RatingMatrix:
        """`bias` is indexed by rater, and is taken to be 0 beyond its length."""
        offsets = np.append(bias, 0)[self.raters.clip(max=len(bias))]
        return self._replace(values=self.values - offsets)
