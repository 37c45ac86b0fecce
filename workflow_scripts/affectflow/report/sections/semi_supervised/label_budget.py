"""Scores and gains by label count. `analyses` has one element for each label budget."""

import pandas as pd

from affectflow.config.experiments import UNBORROWED
from affectflow.core.formatting import COLUMN_INCHES
from affectflow.experiments.semi_supervised.analysis import Analysis
from affectflow.report.formatting import format_heading
from affectflow.report.plots import add_shared_legend, create_figure
from affectflow.report.sections.semi_supervised import wording
from affectflow.report.sections.verdicts import VERDICTS
from affectflow.report.summary import CaptionedFigure, Table


def build_curve_table(analyses: list[Analysis]) -> Table:
    metric, budget_heading, rows = analyses[0].metric, _format_budget_heading(analyses), []
    for analysis in analyses if len(analyses) > 1 else []:
        for run in analysis.find_featured_runs():
            score = wording.format_mean_and_sd(analysis, analysis.get_seed_scores(run))
            row = {budget_heading: analysis.label_count, "Method": wording.format_run_key(run)}
            row[format_heading(metric)] = score
            if baseline := analysis.find_supervised_control(run):
                row |= wording.format_gain_cells(analysis.compare_runs(run, baseline))
            rows.append(row)
    caption = (
        f"How the {metric.name} changes with the number of labels. The gain is what the "
        "unlabelled recordings added."
    )
    return Table("labels_curve", caption, pd.DataFrame(rows))


def build_borrowing_table(analyses: list[Analysis]) -> Table:
    heading, rows = format_heading(analyses[0].metric), []
    for analysis in analyses:
        if comparison := analysis.compare_borrowing():
            row: dict[str, object] = {_format_budget_heading(analyses): analysis.label_count}
            for method in ("auto", UNBORROWED):
                [run] = analysis.find_runs(method=method, views=analysis.all_views)
                scores = analysis.get_seed_scores(run)
                row[f"{heading}, {method}"] = wording.format_mean_and_sd(analysis, scores)
            row |= wording.format_gain_cells(comparison)
            rows.append(row | {"Borrowing": VERDICTS[comparison.sign]})
    caption = (
        f"The recommended model's {heading} with borrowing (auto) and without (auto_unborrowed). "
        "The verdict follows the same rule as that on the unlabelled recordings."
    )
    return Table("borrowing", caption, pd.DataFrame(rows))


def draw_curve(analyses: list[Analysis]) -> CaptionedFigure:
    last, label_counts = analyses[-1], [analysis.label_count for analysis in analyses]
    runs, scale = last.find_featured_runs(), last.metric.display_scale
    figure = create_figure(1.3 * COLUMN_INCHES, 2.7 + 0.18 * len(runs))
    axes = figure.subplots()
    for run, marker in zip(runs, "osD^vx+*", strict=False):
        means = [scale * analysis.get_seed_scores(run).mean() for analysis in analyses]
        axes.plot(label_counts, means, marker=marker, label=wording.format_run_label(last, run))
    y_label = wording.get_terms(last).axis_label
    axes.set(xscale="log", xlabel=_format_budget_heading(analyses), ylabel=y_label)
    axes.set_xticks(label_counts, map(str, label_counts))
    axes.minorticks_off()
    add_shared_legend(figure, column_count=1)
    caption = f"How the {last.metric.name} changes with the number of labels"
    return CaptionedFigure("labels_curve", f"{caption}, averaged over the draws.", figure)


def _format_budget_heading(analyses: list[Analysis]) -> str:
    return analyses[0].target.budget_unit.capitalize()
