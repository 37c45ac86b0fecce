"""The loss by view and by test speaker."""

import numpy as np
import pandas as pd

from affectflow.core.formatting import PAGE_INCHES
from affectflow.evaluation.intervals import Interval
from affectflow.evaluation.metrics import ACCURACY, CCC, Metric
from affectflow.experiments.soft_labels.analysis import SoftLabelAnalysis
from affectflow.experiments.soft_labels.runs import VIEW, SoftLabelRun
from affectflow.report.formatting import format_difference_cells, format_heading, format_score
from affectflow.report.plots import MAX_VECTOR_SHAPES, create_figure
from affectflow.report.sections.soft_labels.wording import LOSS_WORDING, STYLES, Row
from affectflow.report.summary import CaptionedFigure, Table

MAX_SPEAKER_LABELS = 60


def build_vote_views_table(analysis: SoftLabelAnalysis) -> Table:
    rows = [
        {"Method": run.method, "View": view}
        | _format_scores(analysis, run, [analysis.loss])
        | format_difference_cells(difference, analysis.loss, "Difference from all views")
        | _format_scores(analysis, run, [analysis.uar, analysis.balanced_uar], "majority")
        for run, view, difference in _compare_views(analysis)
    ]
    caption = (
        "Each view alone, and all views together. A positive difference means that the view alone "
        "matches the votes worse. The KL divergence is on all test items, and UAR on those with a "
        "majority."
    )
    return Table("views", caption, pd.DataFrame(rows), shows_all_rows=True)


def build_rating_views_table(analysis: SoftLabelAnalysis) -> Table:
    rows = [
        {"View": view}
        | _format_scores(analysis, run, [CCC, analysis.loss])
        | format_difference_cells(difference, analysis.loss, "CRPS above all views (%)")
        for run, view, difference in _compare_views(analysis)
    ]
    caption = "The recommended model with each view alone, and with all views together."
    return Table("views", caption, pd.DataFrame(rows))


def build_speakers_table(analysis: SoftLabelAnalysis) -> Table:
    table = analysis.table
    item_counts = np.max([table.count_items(run, analysis.loss) for run in analysis.runs], axis=0)
    frame = pd.DataFrame({"Speaker": table.speakers, "Items": item_counts})
    columns: list[tuple[SoftLabelRun, Metric]] = [(run, analysis.loss) for run in analysis.runs]
    if ACCURACY in analysis.target.metrics:
        columns += [(run, analysis.accuracy) for run in analysis.featured_runs]
    for run, metric in columns:
        scores = [format_score(score, metric) for score in table.score_by_speaker(run, metric)]
        frame[f"{format_heading(metric)}, {run.method}"] = scores
    return Table("speakers", "Each test speaker's scores, on all of the speaker's items.", frame)


def draw_speakers(analysis: SoftLabelAnalysis) -> CaptionedFigure:
    """Draw each method's loss by speaker, sorted by that of the main run."""
    table, loss, wording = analysis.table, analysis.loss, LOSS_WORDING[analysis.loss.key]
    order = np.argsort(table.score_by_speaker(analysis.main_run, loss))
    figure = create_figure(PAGE_INCHES, 3)
    axes = figure.subplots()
    for run in analysis.runs:
        style, losses = STYLES[run.method], table.score_by_speaker(run, loss)[order]
        (line,) = axes.plot(losses, style.marker, color=style.colour, label=style.label)
        line.set_rasterized(len(order) > MAX_VECTOR_SHAPES)
    names = table.speakers[order].tolist() if len(order) <= MAX_SPEAKER_LABELS else []
    axes.set_xticks(range(len(names)), names)
    axes.tick_params("x", labelsize=6, rotation=90 if len(order) > 10 else 0)
    axes.set(xlabel="Test speaker", ylabel=wording.speaker_axis, ylim=(0, None))
    figure.legend(loc="outside upper center", ncols=2)
    caption = (
        f"The {wording.short_description} for each test speaker; lower is better. Speakers are "
        f"sorted by the score of {STYLES[analysis.main_run.method].phrase}."
    )
    return CaptionedFigure("speakers", caption, figure)


def _compare_views(analysis: SoftLabelAnalysis) -> list[tuple[SoftLabelRun, str, Interval]]:
    """Return `(run, view, difference in loss from all views)` for the featured methods."""
    rows, table, prefix = [], analysis.table, VIEW.format("")
    for fused in analysis.featured_runs:
        runs = [r for r in table.runs if r.method == fused.method and r.variant.startswith(prefix)]
        for run in runs:
            difference = table.compare_runs(run, fused, analysis.loss).difference
            rows.append((run, run.variant.removeprefix(prefix), difference))
        if runs:
            rows.append((fused, "all views", Interval(np.nan)))
    return rows


def _format_scores(
    analysis: SoftLabelAnalysis, run: SoftLabelRun, metrics: list[Metric], subset: str = "all"
) -> Row:
    table = analysis.subsets[subset]
    return {format_heading(m): format_score(table.compute_score(run, m), m) for m in metrics}
