"""The effect of training on all raters' votes: the headline, its caveat and the main figure."""

from collections.abc import Callable
from typing import NamedTuple

import pandas as pd

from affectflow.config.experiments import UNBORROWED
from affectflow.experiments.soft_labels.analysis import AUTO, SoftLabelAnalysis
from affectflow.experiments.soft_labels.runs import SoftLabelRun
from affectflow.experiments.soft_labels.settings import MEAN_ONLY_CONTROL
from affectflow.report import formatting
from affectflow.report.plots import Chart, Estimate, describe_chart, draw_estimates
from affectflow.report.sections import verdicts
from affectflow.report.sections.soft_labels.model_fit import CHANCE_BASELINE, describe_fit
from affectflow.report.sections.soft_labels.paper import NOISE_REASON, Contrast, evaluate_hypotheses
from affectflow.report.sections.soft_labels.wording import CITATION, LOSS_WORDING, STYLES
from affectflow.report.summary import CaptionedFigure, Headline, Table

INGREDIENT = "learning from every rater"
FINDINGS = {
    1: "Learning from every rater helped",
    0: "Not clear whether learning from every rater helps",
    -1: "Learning from every rater hurt",
}
MEAN_ONLY = SoftLabelRun(MEAN_ONLY_CONTROL)


class AblationSpec(NamedTuple):
    """How a type of target answers the question, and the phrases for its two runs."""

    evaluate: Callable[[SoftLabelAnalysis], Contrast]
    model: str
    all_labels: str
    reduced_label: str
    short_reduced_label: str
    chart_labels: dict[SoftLabelRun, str]
    """Overrides of the methods' labels."""


def _compare_with_mean_only(analysis: SoftLabelAnalysis) -> Contrast:
    comparison = analysis.table.compare_runs(AUTO, MEAN_ONLY, analysis.loss)
    return Contrast(INGREDIENT, (AUTO, MEAN_ONLY), analysis.loss, comparison=comparison)


ABLATIONS = {
    "votes": AblationSpec(
        lambda analysis: evaluate_hypotheses(analysis)["H2"][0],
        "a simple network",
        "every vote",
        "the class with the most votes",
        "the winning class",
        {},
    ),
    "ratings": AblationSpec(
        _compare_with_mean_only,
        "the model",
        "every rater",
        "the mean rating",
        "the mean rating",
        {MEAN_ONLY: "Learning from the mean rating alone", AUTO: "Learning from every rater"},
    ),
}


def evaluate_ablation(analysis: SoftLabelAnalysis) -> Contrast:
    """Compare the loss of learning every rater's label with that of learning their consensus."""
    return ABLATIONS[analysis.target.target_type].evaluate(analysis)


def build_headline(analysis: SoftLabelAnalysis, contrast: Contrast) -> Headline:
    """Return the verdict on `contrast` or, if it is missing, on the main run against chance."""
    table, loss, comparison = analysis.table, analysis.loss, contrast.comparison
    run = contrast.runs[0] if comparison else analysis.main_run
    score = formatting.format_interval(table.estimate_score(run, loss), loss) or "N/A"
    if comparison is None:
        chance = table.compare_with_chance(run, loss)
        rank = "Better" if chance.difference.sign < 0 else "Not clearly better"
        finding = f"{rank} than guessing"
        reference = f"{chance.baseline_score:.3f} by guessing"
        return Headline(describe_fit(analysis), loss.name, score, reference, finding)
    ablation, sign = ABLATIONS[analysis.target.target_type], comparison.sign
    relation = f"against {comparison.baseline_score:.3f}"
    # A significant relative change can be too small to show in the scores, so its size is given.
    if sign and loss.is_relative:
        change = comparison.difference.estimate
        relation = f"{abs(change):.1%} {'lower' if change < 0 else 'higher'} than"
    sentence = (
        f"{verdicts.describe_effect(INGREDIENT, sign)}: {ablation.model}'s "
        f"{LOSS_WORDING[loss.key].description} ({loss.name}) was {comparison.score:.3f}, "
        f"{relation} when it learnt only {ablation.reduced_label}."
    )
    reference = f"{comparison.baseline_score:.3f} from {ablation.short_reduced_label} alone"
    headline = Headline(sentence, loss.name, score, reference, FINDINGS[sign])
    return verdicts.add_rmse_warning(headline, table, run)


def describe_effect_size(contrast: Contrast) -> str:
    """Return the difference behind the headline and, for the ELM, its excess over noise."""
    comparison, excess = contrast.comparison, contrast.excess
    if comparison is None:
        return ""
    difference = formatting.describe_difference(comparison)
    if excess is None:
        return f"With every rater, the error changed by {difference}."
    sentence = f"That simple network is the extreme learning machine of {CITATION}."
    # If both runs may be at chance, the interval of their difference would mislead.
    if not comparison.beats_chance:
        return sentence
    return (
        f"{sentence} Learning from every vote changed its KL divergence by {difference}, of which "
        f"{formatting.format_number(excess.estimate, sign='+')} goes beyond the change seen with "
        "random numbers for features."
    )


def describe_missing_verdict(contrast: Contrast) -> str:
    if contrast.comparison:
        return verdicts.describe_caveat(contrast.comparison, "guessing", NOISE_REASON)
    return f"This experiment cannot say whether {INGREDIENT} helps, because {contrast.skip_reason}."


def build_gains_table(analysis: SoftLabelAnalysis) -> Table:
    """Return `auto` against each of its ablations."""
    rows, loss = [], analysis.loss
    for method, component in ((MEAN_ONLY_CONTROL, "every rater"), (UNBORROWED, "borrowing")):
        if SoftLabelRun(method) in analysis.table:
            comparison = analysis.table.compare_runs(AUTO, SoftLabelRun(method), loss)
            heading = f"Change in {loss.name} (%)"
            change = formatting.format_difference_cells(comparison.difference, loss, heading)
            keys = {"Ingredient": component, "Compared with": method}
            rows.append({**keys, **change, "Verdict": verdicts.VERDICTS[comparison.sign]})
    caption = (
        "The recommended model (auto) compared with itself without one ingredient. A change below "
        "zero is better. A verdict needs an interval that excludes zero, and the better of the two "
        f"must beat {CHANCE_BASELINE}."
    )
    return Table("gains", caption, pd.DataFrame(rows))


def draw_ablation(analysis: SoftLabelAnalysis) -> CaptionedFigure:
    """Draw the compared runs' losses above the paired differences."""
    table, loss, contrast = analysis.table, analysis.loss, evaluate_ablation(analysis)
    ablation, wording = ABLATIONS[analysis.target.target_type], LOSS_WORDING[loss.key]
    comparison, excess, main_run = contrast.comparison, contrast.excess, analysis.main_run
    runs = [run for run in analysis.runs if run.method != "prior"] or analysis.runs
    if comparison:
        main_run, baseline = contrast.runs
        runs = [run for run in dict.fromkeys([baseline, main_run, AUTO]) if run in table]
    scores = []
    for run in runs:
        label = ablation.chart_labels.get(run, STYLES[run.method].label)
        interval = table.estimate_score(run, loss)
        scores.append(Estimate(label, interval, f"{interval.estimate:.3f}", run == main_run))

    differences, notes = [], ""
    # As in `describe_effect_size`, two ELMs that may be at chance get no difference.
    if comparison and (comparison.beats_chance or not excess):
        label = f"Learning from {ablation.all_labels}"
        differences.append(verdicts.to_chart_row(label, comparison, is_highlighted=True))
        if excess:
            text = formatting.format_number(excess.estimate, sign="+") or "N/A"
            differences.append(Estimate("The same, less what random features give", excess, text))
            notes = " Part of a difference appears even with random numbers for features."
    if transfer_comparison := analysis.compare_borrowing():
        differences.append(verdicts.to_chart_row("Adding borrowed data", transfer_comparison))
    if any(run.method.startswith("elm") for run in runs):
        notes += f" The simple network is that of {CITATION}{', calibrated' * bool(comparison)}."

    chance = table.compute_chance_level(main_run, loss), "guessing"
    scale = 100 if loss.is_relative else 1
    figure = draw_estimates(
        Chart(wording.description.capitalize(), f"{loss.name} (lower is better)", scores, chance),
        Chart("The difference", wording.change_axis, differences, (0, "no change"), scale),
    )
    caption = describe_chart(scores[0].interval, len(table.speakers), bool(differences))
    return CaptionedFigure("answer", caption + notes, figure)
