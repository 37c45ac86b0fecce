"""Formatting of scores and intervals. None stands for a cell that is shown as N/A."""

import numpy as np

from affectflow.core.formatting import format_count
from affectflow.evaluation.comparison import Comparison
from affectflow.evaluation.intervals import MIN_SPEAKERS, Interval
from affectflow.evaluation.metrics import Metric


def format_heading(metric: Metric) -> str:
    """Return a column heading, such as `UAR (%)` or `CCC`."""
    return f"{metric.name} (%)" if metric.is_percentage else metric.name


def format_number(value: float, is_percentage: bool = False, sign: str = "") -> str | None:
    """Return `62.1` for a percentage and `0.621` otherwise. A `sign` of `+` forces the sign."""
    if np.isnan(value):
        return None
    return f"{100 * value:{sign}z.1f}" if is_percentage else f"{value:{sign}z.3f}"


def format_score(score: float, metric: Metric, sign: str = "") -> str | None:
    """Return a score for a table, without a unit."""
    return format_number(score, metric.is_percentage, sign)


def describe_score(score: float, metric: Metric) -> str:
    """Return a score for a sentence: `62.1%`, `0.621` or `undefined`."""
    text = format_score(score, metric)
    return text + "%" * metric.is_percentage if text else "undefined"


def format_bounds(interval: Interval, is_percentage: bool, sign: str = "") -> str | None:
    """Return `57.0 to 66.8`, or None if `interval` has no bounds."""
    if not interval.has_bounds:
        return None
    return " to ".join(str(format_number(bound, is_percentage, sign)) for bound in interval[1:])


def format_interval(interval: Interval, metric: Metric) -> str | None:
    """Return `62.1 (57.0 to 66.8)`, or the estimate alone if `interval` has no bounds."""
    estimate = format_score(interval.estimate, metric)
    bounds = format_bounds(interval, metric.is_percentage)
    return f"{estimate} ({bounds})" if bounds else estimate


def format_difference_cells(
    difference: Interval,
    metric: Metric,
    heading: str = "Difference",
    interval_heading: str = "95% interval",
) -> dict[str, str | None]:
    """Return a signed difference and its bounds apart, lest a spreadsheet see a formula."""
    is_percentage = metric.is_percentage or metric.is_relative
    bounds = format_bounds(difference, is_percentage, "+")
    estimate = format_number(difference.estimate, is_percentage, "+")
    return {heading: estimate, interval_heading: bounds and f"({bounds})"}


def describe_difference(comparison: Comparison) -> str:
    """Return `+2.0 points (95% interval -1.0 to +5.0, from 8 test speakers)`."""
    metric, speaker_count = comparison.metric, comparison.speaker_count
    is_percentage = metric.is_percentage or metric.is_relative
    unit = "%" if metric.is_relative else " points" * is_percentage
    speakers = format_count(speaker_count, "test speaker")
    if bounds := format_bounds(comparison.difference, is_percentage, "+"):
        uncertainty = f"95% interval {bounds}, from {speakers}"
    else:
        reason = f"; it takes {MIN_SPEAKERS}" if speaker_count < MIN_SPEAKERS else ", all partners"
        uncertainty = f"no interval from {speakers}{reason}"
    estimate = format_number(comparison.difference.estimate, is_percentage, "+")
    return f"{estimate + unit if estimate else 'unknown size'} ({uncertainty})"


def explain_missing_interval(speaker_count: int) -> str:
    if speaker_count < MIN_SPEAKERS:
        return f"it takes {MIN_SPEAKERS} test speakers to give an interval, not {speaker_count}"
    return "test speakers who are all partners give no interval"
