"""Learning curves of the training loops by round, including Figures 2 to 5 of Zhang et al."""

import textwrap
from typing import TYPE_CHECKING, Any

import numpy as np

from affectflow.core.formatting import COLOURS, PAGE_INCHES
from affectflow.experiments.semi_supervised.analysis import Analysis
from affectflow.experiments.semi_supervised.claims import pair_loop_variants
from affectflow.experiments.semi_supervised.runs import SslRun
from affectflow.experiments.semi_supervised.settings import LONGER_TRAINING_CONTROL
from affectflow.learn.cotraining.settings import LOOP_METHODS
from affectflow.report.formatting import format_interval
from affectflow.report.plots import add_shared_legend, create_figure
from affectflow.report.sections.semi_supervised import wording
from affectflow.report.sections.semi_supervised.wording import METHOD_NAMES, MODEL_NAMES, PAPER
from affectflow.report.summary import CaptionedFigure

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from affectflow.core.figures import FallbackFontFigure

# As in the paper: self-training red, views green, models blue, and both black.
LOOP_STYLES = {
    method: {"color": COLOURS[index], "marker": marker, "label": METHOD_NAMES[method].capitalize()}
    for method, index, marker in zip(LOOP_METHODS, (1, 4, 2, 0, 3), "ox^sD", strict=True)
}
REFERENCE_STYLES = {
    "all_labels": ("0.55", "-"),
    "auto": (COLOURS[5], "-"),
    "supervised": ("0.55", "--"),
    LONGER_TRAINING_CONTROL: ("0.55", ":"),
}
AXIS_LABELS = {
    "uar": "Test UAR (%)",
    "selected_uar": "Picked items' UAR (%)",
    "diversity": "Picked items' diversity",
}


def draw_learning_curves(analysis: Analysis) -> CaptionedFigure:
    models, figure = analysis.settings.models, create_figure(PAGE_INCHES, 3.5)
    row = figure.subplots(1, len(models), sharey=True, squeeze=False)[0]
    for axes, model in zip(row, models, strict=True):
        for run in analysis.find_primary_runs(views=analysis.all_views, model=model):
            if run.method in LOOP_METHODS:
                _plot_loop(axes, analysis, run, "uar")
        for method, (colour, style) in REFERENCE_STYLES.items():
            reference = analysis.find_run(method, analysis.all_views)
            if reference and (method != LONGER_TRAINING_CONTROL or model == "rnn"):
                score = 100 * analysis.get_seed_scores(reference).mean()
                label = wording.format_run_label(analysis, reference)
                axes.axhline(score, color=colour, linestyle=style, label=label, zorder=1)
        axes.set(title=MODEL_NAMES[model].capitalize(), xlabel="Round")
    row[0].set_ylabel(wording.get_terms(analysis).axis_label)
    add_shared_legend(figure, column_count=2)
    caption = (
        "How the test score changes as each loop learns from more unlabelled items. Round 0 has "
        "the few labels alone. Flat lines are methods without rounds. "
        f"{wording.describe_conditions(analysis)}"
    )
    return CaptionedFigure("learning_curves", caption, figure)


def draw_variants(analysis: Analysis, model: str) -> CaptionedFigure | None:
    """Draw the enhanced against the plain loops of `model`, if both were run."""
    pairs = [pair for pair in pair_loop_variants(analysis) if pair[0].model == model]
    if not pairs:
        return None
    methods = list(dict.fromkeys(run.method for run, _ in pairs))
    figure, grid, view_sets = _create_grid(analysis, [run for run, _ in pairs], len(methods))
    twins = []
    for pair in pairs:
        axes = grid[methods.index(pair[0].method), view_sets.index(pair[0].views)]
        twins.append(twin := axes.twinx())
        twin.sharey(twins[0])
        twin.spines["right"].set_visible(True)
        twin.tick_params(colors=COLOURS[0], labelright=axes in grid[:, -1])
        for run, variant, dashes in zip(pair, ("enhanced", "plain"), ("-", "--"), strict=True):
            style = {"linestyle": dashes, "marker": ""}
            _plot_loop(axes, analysis, run, "uar", color="black", label=f"test, {variant}", **style)
            label = f"picked items, {variant}"
            _plot_loop(twin, analysis, run, "selected_uar", color=COLOURS[0], label=label, **style)
        note = format_interval(analysis.compare_runs(*pair).difference, analysis.metric)
        axes.text(0.03, 0.03, note or "", transform=axes.transAxes, size=6.5)
        if axes in grid[:, -1]:
            twin.set_ylabel(AXIS_LABELS["selected_uar"], color=COLOURS[0])
    for axes, method in zip(grid[:, 0], methods, strict=True):
        method_name = textwrap.fill(METHOD_NAMES[method].capitalize(), 22)
        axes.set_ylabel(f"{method_name}\n{AXIS_LABELS['uar']}")
    add_shared_legend(figure, column_count=4)
    number = 2 if model == "rnn" else 3
    caption = (
        f"Enhanced and plain loops with {MODEL_NAMES[model]}, as in Figure {number} of {PAPER}. "
        "Black lines are test scores. Blue lines show how well the loop labelled the items that it "
        "picked. Each panel prints the enhanced loop's final lead, with its 95% interval."
    )
    return CaptionedFigure(f"figure{number}_{model}", caption, figure)


def draw_collaboration(analysis: Analysis, model: str) -> CaptionedFigure | None:
    """Draw the loop methods of `model` against each other, if there are several."""
    runs = [run for run in analysis.find_primary_runs(model=model) if run.method in LOOP_METHODS]
    if len({run.method for run in runs}) < 2:
        return None
    figure, grid, view_sets = _create_grid(analysis, runs, len(AXIS_LABELS), sharey=False)
    for row, (column, label) in zip(grid, AXIS_LABELS.items(), strict=True):
        row[0].set_ylabel(label)
        for run in runs:
            _plot_loop(row[view_sets.index(run.views)], analysis, run, column)
    add_shared_legend(figure, column_count=3)
    number = 4 if model == "rnn" else 5
    caption = (
        f"The kinds of loop with {MODEL_NAMES[model]}, as in Figure {number} of {PAPER}. The rows "
        "show the test score, how well each loop labelled the items that it picked, and how "
        "diverse those were (their mean distance, in standardised features)."
    )
    return CaptionedFigure(f"figure{number}_{model}", caption, figure)


def _plot_loop(axes: Axes, analysis: Analysis, run: SslRun, column: str, **style: Any) -> None:
    """Plot the mean over seeds of a `column` of scores.parquet against the round."""
    curve = analysis.get_learning_curve(run, column) * (1 if column == "diversity" else 100)
    style = LOOP_STYLES[run.method] | style
    axes.plot(curve.mean(axis=1), markevery=max(1, run.iteration // 5), **style)
    axes.locator_params("x", nbins=5, integer=True, steps=[1, 2, 5, 10])


def _create_grid(
    analysis: Analysis, runs: list[SslRun], row_count: int, sharey: bool = True
) -> tuple[FallbackFontFigure, np.ndarray, list[str]]:
    """Return a figure, its axes with a column for each set of views in `runs`, and those sets."""
    view_sets = [views for views in analysis.view_sets if any(run.views == views for run in runs)]
    figure = create_figure(PAGE_INCHES, 0.7 + 1.7 * row_count)
    grid = figure.subplots(row_count, len(view_sets), sharex=True, sharey=sharey, squeeze=False)
    for top, bottom, views in zip(grid[0], grid[-1], view_sets, strict=True):
        top.set_title(views)
        bottom.set_xlabel("Round")
    return figure, grid, view_sets
