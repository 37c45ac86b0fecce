"""Write a trained corpus's timelines: tier files, a figure and the time in each class."""

import json
from pathlib import Path

import pandas as pd

from affectflow.core.figures import export_figure
from affectflow.core.files import write_text
from affectflow.model.format import Model
from affectflow.model.timelines.figure import PANELS_PER_PAGE, format_caption
from affectflow.model.timelines.intervals import LabelledSegments
from affectflow.model.timelines.tier_files import UNFAMILIAR
from affectflow.model.timelines.writer import (
    FIGURE_FILENAME,
    TIER_FILE_SUFFIXES,
    TimelineWriter,
    select_timeline_files,
)
from affectflow.storage import read_table
from affectflow.tables.writing import FORMULA_START
from affectflow.workflow.listings import read_listing
from affectflow.workflow.publishing import RESULTS_DIRECTORY, WORK_DIRECTORY
from affectflow.workflow.tasks import ExperimentTask

NUMERIC_COLUMNS = ["start", "end", "rating", "low", "high", "given_rating"]


def run(
    task: ExperimentTask,
    model: Path,
    labels: Path,
    listings: list[Path],
    timelines: Path,
    drawings: Path,
) -> None:
    description, rows = Model.load(model).description, _add_window_times(_read_labels(labels), task)
    labelled = LabelledSegments(rows, description.target, description.classes)
    recordings = [recording for path in listings for recording in read_listing(path)]
    files = select_timeline_files(rows)
    writer, exported = TimelineWriter(labelled, files, recordings), []

    timelines.mkdir(exist_ok=True)
    writer.write_totals(timelines)
    if files:
        published_directory = RESULTS_DIRECTORY / timelines.relative_to(WORK_DIRECTORY)
        for format in TIER_FILE_SUFFIXES:
            writer.write_tiers(format, timelines, published_directory)
        first_page = writer.write_figure(files, timelines, description.synthetic)
        is_truncated = len(files) > PANELS_PER_PAGE
        extent = f"the first {PANELS_PER_PAGE} of {len(files):,}" if is_truncated else "the"
        text = (
            f"Who speaks when in {extent} recordings. {format_caption(labelled)} The folder "
            f"timelines/ has every recording in {FIGURE_FILENAME}, and as a file for Praat and "
            "for ELAN."
        )
        exported.append(export_figure("timelines", text, first_page, timelines))
    write_text(drawings, json.dumps(exported))


def _read_labels(path: Path) -> pd.DataFrame:
    """Read labels.csv, and undo its escaping of spreadsheet formulas."""
    rows = pd.read_csv(path, dtype=str, keep_default_na=False, na_values=[""])
    rows = rows.replace("^'" + FORMULA_START.removeprefix("^"), "", regex=True)
    rows = rows.astype({name: float for name in NUMERIC_COLUMNS if name in rows})
    if UNFAMILIAR in rows:
        rows[UNFAMILIAR] = rows[UNFAMILIAR] == "True"
    # Some corpora come without media, and two of them may have the same ids.
    corpus = rows["corpus"] + "/" if "corpus" in rows else ""
    rows["file"] = rows["file"].fillna(corpus + rows["recording"])
    return rows.assign(annotation=rows["given_label" if "label" in rows else "given_rating"])


def _add_window_times(rows: pd.DataFrame, task: ExperimentTask) -> pd.DataFrame:
    """Return `rows` with the columns `time` and `step` for those that are windows."""
    keys = ["segment", "file"]
    windows = [
        read_table(corpus.segments)[[*keys, "time"]].assign(step=corpus.settings.windows.step)
        for corpus in task.sources.training
        if corpus.settings.segmentation == "windows"
    ]
    if not windows:
        return rows
    window_rows = pd.concat(windows).drop_duplicates(keys)
    return rows.drop(columns="time", errors="ignore").merge(window_rows, "left", on=keys)
