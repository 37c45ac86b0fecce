"""Verdicts on a component's effect, such as borrowing's, in wording that all protocols share."""

from typing import Any

import numpy as np

from affectflow.evaluation.chance import compute_baseline_rmse
from affectflow.evaluation.comparison import Comparison, Inconclusive
from affectflow.evaluation.metrics import RMSE, Metric, get_reference
from affectflow.evaluation.run_table import RunTable
from affectflow.report.formatting import (
    describe_difference,
    describe_score,
    explain_missing_interval,
    format_number,
)
from affectflow.report.plots import Estimate
from affectflow.report.summary import Headline

VERDICTS = {1: "helped", 0: "unclear", -1: "hurt"}
REASONS = {
    Inconclusive.NOT_ABOVE_CHANCE: "even the better of the two did not clearly beat {chance}",
    Inconclusive.INCLUDES_ZERO: "other speakers could reverse the difference",
    Inconclusive.NEGLIGIBLE: "the difference may be too small to matter",
    Inconclusive.BETWEEN_CORPORA: "telling the corpora apart could explain the difference",
    Inconclusive.SINGLE_SEED: "one draw of labels cannot settle it",
    Inconclusive.SEED_VARIATION: "another draw of labels could reverse the difference",
    Inconclusive.CONTROL: "{control}",
}
CENTRING_CAVEAT = (
    "Each speaker's features were centred on their own mean, the test speakers' too. So the scores "
    "hold only where a new speaker has as many recordings, of as varied a kind."
)
CORPUS_CHANCE_CAVEAT = (
    "Chance is taken within each corpus, since a model can raise its score just by telling the "
    "corpora apart."
)


def describe_effect(component: str, sign: int) -> str:
    """Return the opening of a sentence, such as `Borrowing helped`."""
    if sign == 0:
        return f"It is not clear whether {component} helped"
    return f"{component[0].upper()}{component[1:]} {VERDICTS[sign]}"


def describe_ablation(
    component: str, comparison: Comparison, model: str = "the recommended model"
) -> str:
    """Return the verdict on `model` with and without `component`, with scores and interval."""
    metric = comparison.metric
    return (
        f"{describe_effect(component, comparison.sign)}: {model}'s {metric.name} was "
        f"{describe_score(comparison.score, metric)} with it and "
        f"{describe_score(comparison.baseline_score, metric)} without, a "
        f"{'change' if metric.is_relative else 'difference'} of {describe_difference(comparison)}."
    )


def describe_borrowing(comparison: Comparison | None) -> str:
    """Word `auto` against `auto_unborrowed`. `comparison` is None if nothing was borrowed."""
    return describe_ablation("borrowing", comparison) if comparison else ""


def to_chart_row(label: str, comparison: Comparison, is_highlighted: bool = False) -> Estimate:
    """Return a difference as a row of a `Chart`, annotated as in `+2.0, unclear`."""
    metric, difference = comparison.metric, comparison.difference
    size = format_number(difference.estimate, metric.is_percentage or metric.is_relative, "+")
    text = f"{size}{'%' * metric.is_relative}, {VERDICTS[comparison.sign]}"
    return Estimate(label, difference, text, is_highlighted)


def explain_inconclusive(comparison: Comparison, chance: str = "chance", control: str = "") -> str:
    """Return why there is no verdict as a clause, or "". `control` is that of a failed control."""
    reason = comparison.inconclusive_reason
    if reason == Inconclusive.NO_INTERVAL:
        return explain_missing_interval(comparison.speaker_count)
    return REASONS[reason].format(chance=chance, control=control) if reason else ""


def describe_caveat(comparison: Comparison, chance: str = "chance", control: str = "") -> str:
    """Return `explain_inconclusive` as a sentence, unless the chart already shows the reason."""
    if comparison.inconclusive_reason in (None, Inconclusive.INCLUDES_ZERO):
        return ""
    return f"There is no verdict because {explain_inconclusive(comparison, chance, control)}."


def add_rmse_warning(
    headline: Headline, table: RunTable[Any, Any], run: Any, metric: Metric = RMSE
) -> Headline:
    """Extend `headline` if the run's RMSE on ratings exceeds that of each corpus's mean."""
    if RMSE not in table.target.metrics:
        return headline
    rows, predictions = table.get_predictions(run)
    model_rmse, corpora = table.compute_score(run, metric), table.target.select_rows(rows).corpora
    baseline_rmse = compute_baseline_rmse(get_reference(table.target, rows, predictions), corpora)
    if not model_rmse > baseline_rmse or np.isclose(model_rmse, baseline_rmse, atol=0):
        return headline
    digits = next(n for n in range(3, 9) if f"{model_rmse:.{n}g}" != f"{baseline_rmse:.{n}g}")
    mean = "the mean" if corpora is None or len({*corpora}) == 1 else "each corpus's mean"
    warning = (
        f"the model errs more (RMSE {model_rmse:.{digits}g}) than always answering {mean} would "
        f"({baseline_rmse:.{digits}g})"
    )
    return headline._replace(
        sentence=f"{headline.sentence.removesuffix('.')}; {warning}.",
        finding=f"{headline.finding}; errs more than the mean",
    )
