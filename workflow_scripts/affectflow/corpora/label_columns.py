"""The columns of segments.parquet that hold several raters' votes or ratings.

`votes_<class>` counts votes. `arousal` is the raters' mean, `arousal_ratings` lists each one's
number, and `arousal_raters` their names in the same order.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from affectflow.tables.cells import is_missing_number, parse_number

RATINGS_SUFFIX, RATERS_SUFFIX = "_ratings", "_raters"


def build_rating_columns(name: str, ratings: pd.DataFrame, row_count: int) -> pd.DataFrame:
    """Return the mean and the two list columns, from each rating's `row`, `rater` and `value`."""
    ratings = ratings[ratings["value"].notna()].sort_values(["row", "rater"], kind="stable")
    rows, values = ratings["row"].to_numpy(int), ratings["value"].to_numpy(float)
    counts = np.bincount(rows, minlength=row_count)
    with np.errstate(invalid="ignore"):
        means = np.bincount(rows, values, minlength=row_count) / counts
    ends = np.cumsum(counts).tolist()

    def split_by_row(cells: list) -> pd.Series:
        return pd.Series([cells[a:b] for a, b in zip([0, *ends], ends, strict=False)], dtype=object)

    columns = pd.DataFrame({name: means})
    columns[name + RATINGS_SUFFIX] = split_by_row(values.tolist())
    columns[name + RATERS_SUFFIX] = split_by_row(ratings["rater"].tolist())
    return columns


def to_long_ratings(numbers: np.ndarray, raters: Sequence[str]) -> pd.DataFrame:
    """Return `row`, `rater` and `value` for `numbers` of shape `(n_segments, n_raters)`."""
    rows, columns = np.nonzero(~np.isnan(numbers))
    names = np.array(raters, dtype=object)[columns]
    return pd.DataFrame({"row": rows, "rater": names, "value": numbers[rows, columns]})


def parse_ratings(cells: pd.Series) -> pd.Series:
    """Return a numeric or text column as floats, with NaN for what is no number."""
    if cells.dtype.kind in "fiu":
        return cells.astype(float)
    # Missing cells have the code -1, which selects the final NaN.
    codes, texts = cells.array.factorize()
    numbers = np.array([*(parse_number(str(text)) for text in texts), np.nan])
    return pd.Series(numbers[codes], cells.index, name=cells.name)


def find_non_numeric(cells: pd.Series) -> pd.Series:
    """Return the cells that hold neither a number nor a missing value such as NA."""
    texts = cells[parse_ratings(cells).isna() & cells.notna()].astype("str")
    return texts[~texts.isin(list(filter(is_missing_number, texts.unique())))]


def find_rated_columns(segments: pd.DataFrame) -> list[str]:
    """Return the columns that have each rater's ratings beside them."""
    names = (n.removesuffix(RATINGS_SUFFIX) for n in segments if n.endswith(RATINGS_SUFFIX))
    return [name for name in names if name + RATERS_SUFFIX in segments and name in segments]


def get_long_ratings(segments: pd.DataFrame, name: str) -> pd.DataFrame:
    """Return each rating's `row`, `rater` and `value`: the inverse of `build_rating_columns`."""
    values, raters = segments[name + RATINGS_SUFFIX], segments[name + RATERS_SUFFIX]
    rows = np.repeat(np.arange(len(segments)), [len(items) for items in values])
    names = pd.Series([rater for items in raters for rater in items], dtype="str")
    numbers = np.array([value for items in values for value in items], dtype=float)
    return pd.DataFrame({"row": rows, "rater": names, "value": numbers})


def count_votes(answers: pd.Series) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the votes and the rater counts by item and class. Several classes share one vote.

    `answers` is indexed by item and rater.
    """
    named = answers.rename("answer").rename_axis(["item", "rater"]).reset_index().drop_duplicates()
    named["weight"] = 1 / named.groupby(["item", "rater"])["answer"].transform("size")
    weights = named.groupby(["item", "answer"])["weight"]
    votes, rater_counts = weights.sum(), weights.size().astype(float)
    return votes.unstack(fill_value=0.0), rater_counts.unstack(fill_value=0.0)


def get_vote_counts(segments: pd.DataFrame, prefix: str) -> pd.DataFrame:
    """Return the numeric columns that start with `prefix`, named by class."""
    columns = [name for name in segments.select_dtypes("number") if name.startswith(prefix)]
    return segments[columns].rename(columns=lambda name: name.removeprefix(prefix)).fillna(0)


def get_rater_counts(segments: pd.DataFrame, votes: pd.DataFrame) -> np.ndarray:
    """Return how many raters name each class. It equals `votes` where each names one class."""
    named = get_vote_counts(segments, "named_").reindex(columns=votes.columns, fill_value=0)
    return np.maximum(named.to_numpy(float), votes.to_numpy(float))
