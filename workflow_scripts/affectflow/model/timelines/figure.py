"""The timeline figure: a panel for each recording, and in it each speaker's labels or ratings."""

from collections.abc import Callable, Iterator, Mapping

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from affectflow.core.figures import FallbackFontFigure
from affectflow.core.formatting import COLOURS, PAGE_INCHES
from affectflow.model.timelines.intervals import LabelledSegments, merge_adjacent_intervals

PANELS_PER_PAGE = 6
LANE_INCHES = 0.26
# A panel with more intervals is rasterised, which looks the same in a smaller file.
MAX_VECTOR_SHAPES = 500
MAX_AXIS_SECONDS = 300  # Longer recordings are plotted in minutes.
UNKNOWN_LABEL = "speaker unknown"


def iter_pages(
    segments: LabelledSegments, titles: Mapping[str, str], get_duration: Callable[[str], float]
) -> Iterator[FallbackFontFigure]:
    """Yield the figures of the files in `titles`. `get_duration` returns a file's seconds."""
    predictions = dict(list(segments.compute_intervals().groupby("file")))
    annotations = segments.compute_intervals(prefer_annotations=True).query("is_annotated")
    colours = _assign_colours(list(dict.fromkeys([*segments.classes, *annotations["value"]])))
    files = list(titles)
    for offset in range(0, len(files), PANELS_PER_PAGE):
        page_files = files[offset : offset + PANELS_PER_PAGE]
        lanes = [predictions[f]["speaker"].nunique() if segments.classes else 4 for f in page_files]
        height = 0.6 + LANE_INCHES * sum(lanes) + 0.45 * len(lanes)
        figure = FallbackFontFigure(figsize=(PAGE_INCHES, height), layout="constrained")
        grid = figure.add_gridspec(len(lanes), height_ratios=lanes)
        panels = grid.subplots(squeeze=False, sharey=not segments.classes)[:, 0]
        in_minutes = max(map(get_duration, page_files)) > MAX_AXIS_SECONDS
        unit = 60 if in_minutes else 1
        for axes, file in zip(panels, page_files, strict=True):
            predicted, annotated = [
                part.assign(start=part["start"] / unit, end=part["end"] / unit)
                for part in (predictions[file], annotations[annotations["file"] == file])
            ]
            if segments.classes:
                _draw_classes(axes, predicted, annotated, colours)
            else:
                _draw_ratings(axes, predicted, annotated, segments.target)
            for shapes in (*axes.collections, *axes.lines):
                shapes.set_rasterized(len(predicted) > MAX_VECTOR_SHAPES)
            axes.set_title(titles[file], loc="left")
            axes.set_xlim(0, get_duration(file) / unit)
        panels[-1].set_xlabel("Minutes" if in_minutes else "Seconds")
        if segments.classes:
            handles = [Patch(color=colour) for colour in colours.values()]
            figure.legend(handles, colours, loc="outside upper center", ncols=min(len(handles), 6))
        yield figure


def format_caption(segments: LabelledSegments) -> str:
    if segments.classes:
        predicted, annotated = "The thick bars are the model's labels", "thin bars above them"
    else:
        predicted, annotated = "The lines are the model's ratings, with their intervals", "dots"
    if segments.rows["annotation"].isna().all():
        return f"{predicted}."
    return f"{predicted}. The {annotated} are what people said, which the model has learnt from."


def _draw_classes(
    axes: Axes, predictions: pd.DataFrame, annotations: pd.DataFrame, colours: Mapping[str, str]
) -> None:
    speakers = sorted(set(predictions["speaker"]))
    for lane, speaker in enumerate(speakers):
        axes.axhline(lane, color="0.85", linewidth=0.5, zorder=0)
        for intervals, offset, height in ((predictions, 0.22, 0.55), (annotations, 0.44, 0.15)):
            merged = merge_adjacent_intervals(intervals[intervals["speaker"] == speaker])
            bars = list(zip(merged["start"], merged["end"] - merged["start"], strict=True))
            fills = [colours[name] for name in merged["value"]]
            axes.broken_barh(bars, (lane - offset, height), facecolors=fills)
    axes.set_yticks(range(len(speakers)), [speaker or UNKNOWN_LABEL for speaker in speakers])
    axes.set_ylim(len(speakers) - 0.5, -0.5)
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)


def _draw_ratings(axes: Axes, predicted: pd.DataFrame, annotated: pd.DataFrame, label: str) -> None:
    lines = {}
    for speaker, rows in predicted.groupby("speaker"):
        # Each interval is a horizontal line. Its third point is NaN where a pause follows.
        gap_times = rows["end"].where(rows["end"] == rows["start"].shift(-1))
        times = np.column_stack([rows["start"], rows["end"], gap_times]).ravel()
        rating, low, high = np.repeat(rows[["value", "low", "high"]].to_numpy(float), 3, axis=0).T
        (line,) = axes.plot(times, rating, solid_capstyle="butt")
        lines[speaker or UNKNOWN_LABEL], colour = line, line.get_color()
        axes.fill_between(times, low, high, color=colour, alpha=0.15, linewidth=0)
        rated = annotated[annotated["speaker"] == speaker]
        axes.scatter((rated["start"] + rated["end"]) / 2, rated["value"], 5, colour, linewidths=0)
    axes.set_ylabel(label)
    axes.yaxis.set_major_locator(MaxNLocator(4))
    axes.legend(lines.values(), lines, loc="center left", bbox_to_anchor=(1, 0.5))


def _assign_colours(classes: list[str]) -> dict[str, str]:
    if len(classes) <= len(COLOURS):
        return dict(zip(classes, COLOURS, strict=False))
    samples = mpl.colormaps["turbo"](np.linspace(0, 1, len(classes)))
    return dict(zip(classes, map(mpl.colors.to_hex, samples), strict=True))
