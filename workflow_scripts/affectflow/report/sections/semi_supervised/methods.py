"""Each method's scores: overall, by view, by speaker and by class."""

import textwrap

import numpy as np
import pandas as pd

from affectflow.core.formatting import COLOURS, PAGE_INCHES, format_list
from affectflow.experiments.semi_supervised.analysis import Analysis
from affectflow.experiments.semi_supervised.settings import BASELINE_METHODS
from affectflow.report.formatting import format_bounds, format_heading
from affectflow.report.plots import MAX_VECTOR_SHAPES, create_figure, draw_confusion
from affectflow.report.sections.semi_supervised import wording
from affectflow.report.summary import CaptionedFigure, Table


def describe_baselines(analysis: Analysis, includes_first_run: bool) -> str:
    """List the baselines' scores. A headline against chance already reports the first run."""
    methods = {"supervised", "all_labels", *BASELINE_METHODS * (not analysis.settings.runs_loops)}
    scores = [
        f"{wording.describe_run_score(analysis, run)} for {wording.describe_run(analysis, run)}"
        for run in analysis.find_primary_runs(views=analysis.all_views)[not includes_first_run :]
        if run.method in methods
    ]
    return f"For comparison, the {analysis.metric.name} was {format_list(scores)}." * bool(scores)


def build_methods_table(analysis: Analysis) -> Table:
    table, metric, rows = analysis.table, analysis.metric, []
    for run in analysis.find_primary_runs(views=analysis.all_views):
        score = wording.format_mean_and_sd(analysis, analysis.get_seed_scores(run))
        bounds = format_bounds(table.estimate_score(run, metric), metric.is_percentage)
        label = wording.format_run_label(analysis, run)
        rows.append([wording.format_run_key(run), label, score, bounds])
    caption = (
        f"Each method's {wording.get_terms(analysis).metric} on the test speakers, using "
        f"{analysis.all_views.replace('+', ' and ')} features. After the ± is the standard "
        f"deviation between draws of labels. {wording.describe_conditions(analysis)}"
    )
    columns = ["Method", "What it is", format_heading(metric), "95% interval"]
    return Table("methods", caption, pd.DataFrame(rows, columns=columns))


def build_views_table(analysis: Analysis) -> Table:
    heading, rows = format_heading(analysis.metric), []
    for run in analysis.find_primary_runs(views=analysis.all_views):
        view_runs = [run._replace(views=views) for views in analysis.view_sets]
        if len(view_runs) == 1 or not all(key in analysis.table for key in view_runs):
            continue
        row = {"Method": wording.format_run_key(run)}
        for key in view_runs:
            scores = analysis.get_seed_scores(key)
            row[f"{heading}, {key.views}"] = wording.format_mean_and_sd(analysis, scores)
        best_view_run = max(view_runs[:-1], key=lambda key: analysis.get_seed_scores(key).mean())
        comparison = analysis.compare_runs(run, best_view_run)
        rows.append(row | wording.format_gain_cells(comparison, "Gain over the best view"))
    caption = (
        "Each view alone, and all views together. The best single view is picked by its test "
        f"score, which favours it a little. {wording.describe_conditions(analysis)}"
    )
    return Table("views", caption, pd.DataFrame(rows))


def build_speakers_table(analysis: Analysis) -> Table:
    test, metric = analysis.test, analysis.metric
    by_speaker = pd.Series(test.y).groupby(test.speakers)
    columns = {"Speaker": analysis.table.speakers, "Items": by_speaker.size().to_numpy()}
    if test.scored_classes:
        columns["Classes"] = by_speaker.nunique().to_numpy()
    for run in analysis.find_featured_runs():
        scores = metric.display_scale * analysis.table.score_by_speaker(run, metric)
        columns[wording.format_run_key(run)] = scores.round(1 if metric.is_percentage else 3)
    scope = "the classes that they have" if test.scored_classes else "their own items"
    caption = f"Each method's {format_heading(metric)} for each test speaker, over {scope}. "
    return Table("speakers", caption + wording.describe_conditions(analysis), pd.DataFrame(columns))


def draw_scores(analysis: Analysis) -> CaptionedFigure:
    table, metric, scale = analysis.table, analysis.metric, analysis.metric.display_scale
    runs = analysis.find_primary_runs(views=analysis.all_views)
    figure = create_figure(PAGE_INCHES, 0.9 + 0.2 * len(runs))
    axes, is_dense = figure.subplots(), len(table.speakers) > MAX_VECTOR_SHAPES
    for row, run in enumerate(runs):
        estimate, *bounds = scale * np.array(table.estimate_score(run, metric))
        scores = scale * table.score_by_speaker(run, metric)
        axes.plot(scores, np.full(len(scores), row), "|", color="0.7", ms=6, rasterized=is_dense)
        axes.plot(bounds, [row, row], color=COLOURS[0])
        axes.plot(estimate, row, "o", color=COLOURS[0], ms=5)
    axes.set_yticks(range(len(runs)), [wording.format_run_label(analysis, run) for run in runs])
    axes.set(xlabel=wording.get_terms(analysis).axis_label, ylim=(len(runs) - 0.5, -0.5))
    caption = (
        f"Every method's {metric.name} with its 95% interval, and a grey tick for each test "
        "speaker. All methods are tested on the same speakers, so a difference can be clear "
        f"although two intervals overlap. {wording.describe_conditions(analysis)}"
    )
    return CaptionedFigure("methods", caption, figure)


def draw_confusions(analysis: Analysis) -> CaptionedFigure:
    runs, classes = analysis.find_featured_runs(), analysis.target.classes
    runs = [run for run in runs if run.method != "auto_labels_only"] or runs
    column_count = min(len(runs), 4 if len(classes) < 6 else 2)
    row_count = -(-len(runs) // column_count)
    inches = min(PAGE_INCHES / column_count, 1.8 + 0.2 * len(classes))
    figure = create_figure(inches * column_count, (inches + 0.4) * row_count)
    for index, run in enumerate(runs):
        axes = figure.add_subplot(row_count, column_count, index + 1)
        title = textwrap.fill(wording.format_run_label(analysis, run), 28)
        draw_confusion(axes, analysis.table.compute_confusion(run), classes, title)
        y_label = "" if index % column_count else "The given label"
        axes.set(xlabel="The model's label", ylabel=y_label)
    caption = (
        "Which classes are mistaken for which. Each row shows, in percent, how the test items of "
        "one class were labelled, so the diagonal is what the model got right."
    )
    return CaptionedFigure("confusions", caption, figure)
