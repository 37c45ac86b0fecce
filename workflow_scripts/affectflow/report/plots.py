"""The plots that sections share. Importing this module does not load Matplotlib."""

import textwrap
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from affectflow.core.formatting import COLOURS, COLUMN_INCHES
from affectflow.evaluation.intervals import Interval
from affectflow.report.formatting import explain_missing_interval

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from affectflow.core.figures import FallbackFontFigure

MAX_TICK_LABELS = 16
MAX_VECTOR_SHAPES = 150
"""More marks than this are rasterised, to keep the page small."""
CHART_INCHES, CHART_CHARACTERS = 3.8, 56
"""A chart's width. Labels stand above their intervals, so that it is legible on a phone."""
LINE_INCHES, BAR_INCHES, FRAME_INCHES = 0.15, 0.23, 0.62
GREY = "#5F6873"


class Estimate(NamedTuple):
    """One row of a `Chart`."""

    label: str
    interval: Interval
    text: str
    """Printed at the right, such as `62.1%` or `+2.0, unclear`."""
    is_highlighted: bool = False


class Chart(NamedTuple):
    """A forest plot of estimates on one scale."""

    title: str
    axis: str
    rows: list[Estimate]
    reference: tuple[float, str] | None = None
    """The position and label of a dashed line, such as `(0.25, "chance")`."""
    scale: float = 1
    """The factor for the intervals and the reference: 100 shows proportions as percentages."""


def create_figure(width: float = COLUMN_INCHES, height: float = 2.6) -> FallbackFontFigure:
    from affectflow.core.figures import FallbackFontFigure

    return FallbackFontFigure(figsize=(width, height), layout="constrained")


def add_shared_legend(figure: FallbackFontFigure, column_count: int) -> None:
    """Add one legend below all axes, with an entry for each distinct line label."""
    lines = {str(line.get_label()): line for axes in figure.axes for line in axes.lines}
    figure.legend(lines.values(), lines, loc="outside lower center", ncols=column_count)


def draw_confusion(axes: Axes, counts: np.ndarray, classes: list[str], title: str) -> None:
    """Draw the confusion matrix `counts` with each row normalised to 100%."""
    percentages = 100 * counts / np.maximum(counts.sum(axis=1, keepdims=True), 1e-12)
    axes.pcolormesh(percentages, vmin=0, vmax=100, rasterized=counts.size > MAX_VECTOR_SHAPES)
    stride = -(-len(classes) // MAX_TICK_LABELS)
    centres, names = np.arange(0, len(classes), stride) + 0.5, classes[::stride]
    axes.set_xticks(centres, names, rotation=45, ha="right", rotation_mode="anchor")
    axes.set_yticks(centres, names)
    axes.set(title=title, aspect="equal", ylim=(len(classes), 0))
    style: dict[str, Any] = {"ha": "center", "va": "center", "size": 6.5, "in_layout": False}
    for (row, column), percentage in np.ndenumerate(percentages):
        # A class without items has no percentages.
        if len(classes) <= 12 and counts[row].any():
            colour = "white" if percentage > 55 else "black"
            axes.text(column + 0.5, row + 0.5, f"{percentage:.0f}", color=colour, **style)


def draw_estimates(*charts: Chart) -> FallbackFontFigure:
    """Stack the `charts` that have rows vertically on one figure."""
    charts = tuple(chart for chart in charts if chart.rows)
    heights = [sum(map(_get_row_height, chart.rows)) + LINE_INCHES for chart in charts]
    figure = create_figure(CHART_INCHES, sum(heights) + FRAME_INCHES * len(charts))
    figure.set_layout_engine("constrained", hspace=0.08)
    column = figure.subplots(len(charts), squeeze=False, height_ratios=heights)[:, 0]
    for axes, chart in zip(column, charts, strict=True):
        _draw_chart(axes, chart)
    return figure


def describe_chart(score: Interval, speaker_count: int, has_differences: bool) -> str:
    """Return a caption's opening for a chart of scores like `score`, and maybe of differences."""
    if not score.has_bounds:
        return f"Dots are scores on new speakers; {explain_missing_interval(speaker_count)}."
    text = "Dots are scores on new speakers, and lines are 95% intervals."
    advice = " Judge a difference by the lower chart, which compares the same speakers."
    return text + advice * has_differences


def _draw_chart(axes: Axes, chart: Chart) -> None:
    """Draw `chart` with a y axis in inches from the top."""
    from matplotlib.ticker import MaxNLocator

    top = 0.0
    for row in chart.rows:
        colour, text_colour = (COLOURS[0], "black") if row.is_highlighted else (GREY, GREY)
        style: dict[str, Any] = {"transform": axes.get_yaxis_transform(), "in_layout": False}
        style |= {"bbox": {"color": "white", "pad": 0.5}, "color": text_colour, "va": "top"}
        axes.text(0, top, "\n".join(_wrap_label(row)), **style)
        axes.text(1, top, row.text, ha="right", weight="bold", **style)
        top += _get_row_height(row)
        y = top - 0.7 * BAR_INCHES
        estimate, low, high = chart.scale * np.array(row.interval)
        axes.axhline(y, color="0.92", linewidth=0.6, zorder=0)
        axes.plot([low, high], [y, y], color=colour, linewidth=2, solid_capstyle="round")
        axes.plot(estimate, y, "o", color=colour, markersize=6.5, markeredgecolor="white")
    if chart.reference:
        _draw_reference(axes, chart.scale * chart.reference[0], chart.reference[1])
    axes.set_title(chart.title, loc="left", weight="bold", size=8.5)
    axes.set(xlabel=chart.axis, yticks=[], ylim=(top + LINE_INCHES, -0.02))
    axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    axes.spines["left"].set_visible(False)


def _draw_reference(axes: Axes, x: float, label: str) -> None:
    axes.axvline(x, color=GREY, linewidth=0.8, linestyle="--", zorder=1)
    # axvline does not rescale for a line inside the limits, which would leave it no margin.
    axes.update_datalim([(x, 0)])
    axes.autoscale_view()
    offset, alignment = (3, "left") if x < np.mean(axes.get_xlim()) else (-3, "right")
    style: dict[str, Any] = {"ha": alignment, "color": GREY, "style": "italic"}
    axes.annotate(label, (x, 0), (offset, 3), axes.get_xaxis_transform(), "offset points", **style)


def _wrap_label(row: Estimate) -> list[str]:
    return textwrap.wrap(row.label, max(CHART_CHARACTERS - round(1.2 * len(row.text)), 20)) or [""]


def _get_row_height(row: Estimate) -> float:
    return LINE_INCHES * len(_wrap_label(row)) + BAR_INCHES
