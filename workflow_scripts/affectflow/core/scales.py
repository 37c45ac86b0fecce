"""Inference and validation of rating scales and missing-value codes from observed ratings."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from affectflow.errors import InputError

Scale = tuple[float, float]
"""The minimum and maximum valid rating."""

COMMON_MISSING_CODES = (-9999, -999, -99, -9, 9, 99, 999, 9999)
RARE_MISSING_CODES = (-98, -97, -88, -77, -66, -8, -7, -1, 66, 77, 88, 97, 98, 777, 888, 997, 998)
# Sample sizes from which the observed range approximates the scale, and contains both its ends.
MIN_RATINGS_FOR_RANGE, MIN_RATINGS_FOR_ENDS = 20, 100
MAX_LIKERT_POINTS = 21
# Uniform ratings from 1 to 7 have 29% above 5. A lenient rater on the same scale has far fewer.
MAX_OUTSIDE_FRACTION = 0.25


def find_missing_codes(ratings: np.ndarray) -> list[float]:
    """Return the values that surveys use for a missing answer and that lie off the scale."""
    codes = COMMON_MISSING_CODES + RARE_MISSING_CODES * (len(ratings) >= MIN_RATINGS_FOR_RANGE)
    valid = ratings[~np.isin(ratings, codes)]
    low, high = (valid.min(), valid.max()) if len(valid) else (0, 0)

    def is_off_scale(code: float) -> bool:
        if code == 9:
            # 9 is also the end of a common scale, on which 6, 7 or 8 would occur too.
            max_rating = 7 if len(valid) >= MIN_RATINGS_FOR_ENDS / 2 else 5
            return bool(len(valid) >= 4 and low < high <= max_rating)
        if code < -9 and code < 2 * low:
            return True
        # On a scale around zero, -1 is a rating, and may be the lowest that was given.
        has_range = len(valid) >= MIN_RATINGS_FOR_RANGE
        if code < 0 <= low and has_range and (low - code >= 2 or high > 10):
            return bool(high > low)
        return bool(high > low and code != -1 and abs(valid - code).min() > 2 * (high - low))

    return [code for code in np.intersect1d(ratings, codes).tolist() if is_off_scale(code)]


def check_scale(ratings: pd.DataFrame, name: str, scale: Scale | None, corpus_path: Path) -> str:
    """Raise `InputError` unless each `rater`'s `value`s fit the `scale`.

    Without a `scale`, return how the raters' ranges conflict, or an empty string. That is no error
    yet, since the column may hold reaction times or ages that no experiment learns.
    """
    by_rater = {rater: values.to_numpy() for rater, values in ratings.groupby("rater")["value"]}
    if scale:
        outside = ratings[~ratings["value"].between(*scale)]
        for rater, value in outside[["rater", "value"]][:1].to_numpy():
            raise InputError(
                f"{corpus_path}: the rater '{rater}' gave '{name}' {value:g}, which is outside its "
                f"scale of {format_scale(*scale)}. If it means a missing answer, give the corpus "
                f'`missing_labels: ["{value:g}"]`.'
            )
    if not scale and (rater := find_rater_off_scale(by_rater)) is not None:
        other_ratings = ratings["value"][ratings["rater"] != rater]
        low, high = ratings["value"].min(), ratings["value"].max()
        return (
            f"The rater '{rater}' gave '{name}' from "
            f"{format_scale(by_rater[rater].min(), by_rater[rater].max())}, and the others from "
            f"{format_scale(other_ratings.min(), other_ratings.max())}, which look like two "
            "scales. Convert them to one. If it is one already, state it in the corpus's settings: "
            f"`scales: {{{name}: [{low:g}, {high:g}]}}`."
        )
    return ""


def find_rater_off_scale(ratings_by_rater: Mapping[str, np.ndarray]) -> str | None:
    """Return a rater whose ratings cannot be on the other raters' scale, or None.

    A rater is compared with the range of all others, which catches a single rater, and with the
    narrowest well-sampled range widened by its own width, which catches a group of them.
    """
    if len(ratings_by_rater) < 2:
        return None
    total_count = sum(map(len, ratings_by_rater.values()))
    lows = sorted(ratings.min() for ratings in ratings_by_rater.values())
    highs = sorted(ratings.max() for ratings in ratings_by_rater.values())
    well_sampled = [
        ratings
        for ratings in ratings_by_rater.values()
        if len(ratings) >= MIN_RATINGS_FOR_RANGE and len(np.unique(ratings)) >= 4
    ]
    narrowest = min(well_sampled, key=np.ptp, default=None)
    for rater, ratings in ratings_by_rater.items():
        low = lows[1] if ratings.min() == lows[0] else lows[0]
        high = highs[-2] if ratings.max() == highs[-1] else highs[-1]
        count = min(len(ratings), total_count - len(ratings))
        # A few ratings show another scale only if they lie far outside, as 80 beside 1 to 5.
        margin = 0 if count >= MIN_RATINGS_FOR_RANGE else 2 * max(high - low, abs(high), 5)
        if _is_outside(ratings, low - margin, high + margin):
            return rater
        if narrowest is not None and len(ratings) >= MIN_RATINGS_FOR_RANGE:
            width = np.ptp(narrowest)
            if _is_outside(ratings, narrowest.min() - width, narrowest.max() + width):
                return rater
    return None


def are_on_same_scale(first: np.ndarray, second: np.ndarray) -> bool:
    """Return whether two corpora's ratings can be on one scale, judging by their ranges."""
    lows, highs = (first.min(), second.min()), (first.max(), second.max())
    total_range = max(highs) - min(lows)
    for ratings, other_ratings in ((first, second), (second, first)):
        is_likert = len(np.unique(ratings)) <= MAX_LIKERT_POINTS
        # Means may stay inside a scale's ends, but they cannot lie beyond them.
        if len(ratings) >= MIN_RATINGS_FOR_ENDS and is_likert:
            has_conflict = np.ptp(ratings) <= 0.8 * total_range
        else:
            # Only a bipolar scale has more than a few negative ratings.
            has_conflict = ratings.min() >= 0 > np.quantile(other_ratings, 0.1)
        if has_conflict and len(ratings) >= MIN_RATINGS_FOR_RANGE:
            return False
    return bool(min(highs) - max(lows) > 0.3 * total_range)


def format_scale(low: float, high: float) -> str:
    return f"{low:g} to {high:g}"


def _is_outside(ratings: np.ndarray, low: float, high: float) -> bool:
    return bool(((ratings < low) | (ratings > high)).mean() > MAX_OUTSIDE_FRACTION)
