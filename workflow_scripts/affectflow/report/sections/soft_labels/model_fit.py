"""Fit and calibration of each method's predicted distribution against the raters'."""

from collections.abc import Callable, Sequence
from typing import cast

import numpy as np
import pandas as pd

from affectflow.core.formatting import PAGE_INCHES
from affectflow.core.votes import AGREEMENT_LEVELS, classify_agreement, normalise_rows
from affectflow.evaluation import metrics
from affectflow.evaluation.formulas import compute_kl_divergence
from affectflow.experiments.soft_labels.analysis import AUTO, SoftLabelAnalysis
from affectflow.experiments.soft_labels.runs import SoftLabelRun
from affectflow.report import formatting
from affectflow.report.plots import create_figure
from affectflow.report.sections.soft_labels.wording import LOSS_WORDING, STYLES, SUBSET_NAMES, Row
from affectflow.report.summary import CaptionedFigure, Table
from affectflow.targets.ratings import RatingTarget

CHANCE_BASELINE = "the best guess that ignores the recording"
PROBABILITY_BINS, SPREAD_BINS, MAX_BARS = 10, 5, 10
EXAMPLE_QUANTILES = {"good": 0.1, "typical": 0.5, "poor": 0.9}


def describe_fit(analysis: SoftLabelAnalysis) -> str:
    """Return whether the main run's loss is below that of the best constant prediction."""
    run, loss = analysis.main_run, analysis.loss
    comparison = analysis.table.compare_with_chance(run, loss)
    prefix = (
        f"On new speakers, the {LOSS_WORDING[loss.key].description} ({loss.name}) was "
        f"{comparison.score:.3f} for {STYLES[run.method].phrase}"
    )
    if run.method == "prior":
        return f"{prefix}, and no model that uses the recordings was trained."
    chance = f"the {comparison.baseline_score:.3f} of {CHANCE_BASELINE}"
    if not comparison.difference.has_bounds:
        reason = formatting.explain_missing_interval(comparison.speaker_count)
        return f"{prefix}, against {chance}, but {reason}."
    adverb = "clearly" if comparison.difference.sign < 0 else "not clearly"
    return f"{prefix}, which is {adverb} better than {chance}."


def describe_margin(analysis: SoftLabelAnalysis) -> str:
    """Return the difference that `describe_fit` judges, if it has an interval."""
    comparison = analysis.table.compare_with_chance(analysis.main_run, analysis.loss)
    if analysis.main_run.method == "prior" or not comparison.difference.has_bounds:
        return ""
    difference = formatting.describe_difference(comparison)
    return f"Its {analysis.loss.name} differed from that guess's by {difference}."


def describe_auto_against_elm(analysis: SoftLabelAnalysis) -> str:
    if len(analysis.featured_runs) < 2:
        return ""
    comparison = analysis.table.compare_runs(AUTO, SoftLabelRun("elm_soft"), analysis.loss)
    sentence = (
        f"The recommended model's KL divergence was {comparison.score:.3f}, and that of the simple "
        f"network as published (every vote, not calibrated) was {comparison.baseline_score:.3f}"
    )
    if analysis.table.beats_chance(AUTO, analysis.loss):
        sentence += f", a difference of {formatting.describe_difference(comparison)}"
    return f"{sentence}."


def describe_coverage(analysis: SoftLabelAnalysis) -> str:
    coverage = analysis.table.compute_score(AUTO, metrics.RATER_COVERAGE)
    return (
        f"The model's 90% ranges held {coverage:.0%} of the single ratings, which ran from "
        f"{cast(RatingTarget, analysis.test_target).format_range()}."
    )


def build_vote_metrics_table(analysis: SoftLabelAnalysis) -> Table:
    def correlate_entropies(run: SoftLabelRun) -> float:
        # The prior's entropy varies only with the held-out fold.
        is_constant = run.method == "prior"
        return np.nan if is_constant else analysis.table.compute_score(run, metrics.ENTROPY_R)

    caption = (
        "How closely each method's probabilities match the shares of the raters' votes, on all "
        "test items. The Kullback-Leibler (KL) divergence, with its 95% interval, is the main "
        "measure. For it and the next three, lower is better. Shared doubt is a correlation (of "
        "entropies) that is high if the model is unsure on the items where the raters disagree."
    )
    columns = metrics.CROSS_ENTROPY, metrics.JS, metrics.BRIER
    return _build_metrics_table(analysis, caption, columns, correlate_entropies)


def build_rating_metrics_table(analysis: SoftLabelAnalysis) -> Table:
    agreement = cast(RatingTarget, analysis.test_target).compute_agreement()
    texts = {key: formatting.format_number(value) or "N/A" for key, value in agreement.items()}
    caption = (
        "How well each method predicts single ratings. The continuous ranked probability score "
        "(CRPS), with its 95% interval, is an error in points of the rating scale. The concordance "
        "correlation (CCC) is with the raters' mean. Shared doubt is a correlation that is high if "
        "the model knows on which items the raters disagree. For comparison, one rater has a CCC "
        f"of {texts['rater_ccc']} with the others, and Krippendorff's alpha is {texts['alpha']}."
    )
    columns = metrics.RATER_COVERAGE, metrics.CCC
    return _build_metrics_table(analysis, caption, columns, analysis.compute_spread_correlation)


def draw_calibration(analysis: SoftLabelAnalysis) -> CaptionedFigure:
    """Draw each method's reliability diagram against the soft labels."""
    figure = create_figure(height=3.2 + 0.16 * len(analysis.runs))
    axes = figure.subplots()
    axes.plot([0, 1], [0, 1], color="0.8", linestyle="--")
    for run in [run for run in analysis.runs if run.method != "prior"] or analysis.runs:
        rows, probabilities = analysis.get_probabilities(run)
        bins = (probabilities.ravel() * PROBABILITY_BINS).astype(int).clip(max=PROBABILITY_BINS - 1)
        counts, style = np.bincount(bins), STYLES[run.method]
        bin_mask = counts >= min(5 * analysis.table.seed_count, int(counts.max()))
        distributions = probabilities, normalise_rows(analysis.target.votes[rows])
        means = [np.bincount(bins, p.ravel())[bin_mask] / counts[bin_mask] for p in distributions]
        axes.plot(*means, color=style.colour, marker=style.marker, label=style.label)
    axes.set(xlabel="Predicted probability", ylabel="Share of the votes", aspect="equal")
    figure.legend(loc="outside lower center")
    caption = (
        "Whether the probabilities can be taken at face value (calibration). On the dashed line, a "
        "class that is given a probability of 0.6 gets 60% of the votes. Predictions are grouped "
        "in steps of 0.1, and groups of fewer than five are not shown."
    )
    return CaptionedFigure("calibration", caption, figure)


def draw_spread(analysis: SoftLabelAnalysis) -> CaptionedFigure | None:
    """Draw the observed against the predicted SD of the ratings, if there are enough items."""
    spreads = analysis.compute_rater_spreads(AUTO).sort_values("predicted", kind="stable")
    if len(spreads) < SPREAD_BINS:
        return None
    # Variances are averaged, since the sample SD of a few raters is biased downwards.
    bins = np.array_split(spreads[["predicted", "observed"]].to_numpy() ** 2, SPREAD_BINS)
    predicted, observed = np.sqrt([variances.mean(axis=0) for variances in bins]).T
    figure = create_figure(height=3.2)
    axes = figure.subplots()
    limits = [0, 1.15 * max(*predicted, *observed) or 1]
    axes.plot(limits, limits, color="0.8", linestyle="--")
    axes.plot(predicted, observed, color=STYLES["auto"].colour, marker="o")
    axes.set(xlabel="Predicted disagreement (standard deviation)", aspect="equal")
    axes.set_ylabel("The raters' real disagreement")
    caption = (
        "Whether the model knows where raters disagree. Each dot is a fifth of the test items, "
        "sorted by how far the model expected their raters to differ. If it knows, the dots spread "
        "out along the dashed line."
    )
    return CaptionedFigure("spread", caption, figure)


def draw_examples(analysis: SoftLabelAnalysis) -> CaptionedFigure:
    """Draw votes and predictions at `EXAMPLE_QUANTILES` of the KL, for each agreement level."""
    target, style = analysis.target, STYLES[analysis.main_run.method]
    rows, probabilities = analysis.get_probabilities(analysis.main_run)
    rows, first_indices = np.unique(rows, return_index=True)
    y_true, y_pred = normalise_rows(target.votes[rows]), probabilities[first_indices]
    levels = classify_agreement(target.votes[rows], target.rater_counts[rows])
    divergences, level_count = compute_kl_divergence(y_true, y_pred), len(np.unique(levels))
    has_all_classes = len(target.classes) <= MAX_BARS
    figure = create_figure(PAGE_INCHES, 0.9 + (1.2 if has_all_classes else 1.7) * level_count)
    shape = level_count, len(EXAMPLE_QUANTILES)
    grid = figure.subplots(*shape, sharex=has_all_classes, sharey=True, squeeze=False)
    x = np.arange(min(len(target.classes), MAX_BARS))
    for axes_row, level in zip(grid, np.unique(levels), strict=True):
        ranking = np.flatnonzero(levels == level)[np.argsort(divergences[levels == level])]
        axes_row[0].set(ylabel=SUBSET_NAMES[AGREEMENT_LEVELS[level]], ylim=(0, 1))
        for axes, (quality, quantile) in zip(axes_row, EXAMPLE_QUANTILES.items(), strict=True):
            index = ranking[int(quantile * len(ranking))]
            columns = np.sort(np.argsort(-y_true[index] - y_pred[index])[:MAX_BARS])
            axes.bar(x - 0.2, y_true[index, columns], 0.4, color="0.6", label="Share of the votes")
            axes.bar(x + 0.2, y_pred[index, columns], 0.4, color=style.colour, label="Prediction")
            segment = target.items["segment"].iloc[rows[index]]
            axes.set_title(f"{segment[-30:]}\n{quality} match: KL {divergences[index]:.2f}", size=7)
            names = [target.classes[column] for column in columns]
            axes.set_xticks(x, names, rotation=45, ha="right", rotation_mode="anchor")
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=2)
    caption = (
        f"Examples of the raters' votes beside the predictions of {style.phrase}. The rows "
        "differ in how far the raters agreed. The columns show a good, a typical and a poor match: "
        "the test items at the 10th, 50th and 90th percentile of the KL divergence."
    )
    caption += f" Each panel has the {MAX_BARS} likeliest classes." * (not has_all_classes)
    return CaptionedFigure("examples", caption, figure)


def _build_metrics_table(
    analysis: SoftLabelAnalysis,
    caption: str,
    secondary_metrics: Sequence[metrics.Metric],
    correlate_uncertainty: Callable[[SoftLabelRun], float],
) -> Table:
    rows, table, loss = [], analysis.table, analysis.loss
    for run in analysis.runs:
        row: Row = {"Method": run.method, "What it is": STYLES[run.method].label}
        row[loss.name] = formatting.format_interval(table.estimate_score(run, loss), loss)
        for metric in secondary_metrics:
            score = table.compute_score(run, metric)
            row[formatting.format_heading(metric)] = formatting.format_score(score, metric)
        row[metrics.ENTROPY_R.name] = formatting.format_number(correlate_uncertainty(run))
        rows.append(row)
    return Table("measures", caption, pd.DataFrame(rows))
