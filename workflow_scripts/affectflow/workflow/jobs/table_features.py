"""Match a feature table from another tool to the segments."""

from pathlib import Path

import pandas as pd

from affectflow.config.views import TableView
from affectflow.core.job_metadata import JobMetadata
from affectflow.core.types import Exclusion, check_usable_fraction
from affectflow.features.table import read_table_view
from affectflow.storage import read_table, write_table
from affectflow.workflow.listings import read_listing
from affectflow.workflow.tasks import ViewTask


def run(task: ViewTask, cuts: list[Path], listings: list[Path], features: Path) -> None:
    view, metadata = task.view, JobMetadata(versions=task.versions)
    assert isinstance(view, TableView)
    cut_table = pd.concat(map(read_table, cuts)).sort_values("segment", ignore_index=True)
    files = {r.id: r.files for path in listings for r in read_listing(path)}
    for key in ("video", "frame_times"):
        cut_table[key] = [files[recording].get(key, "") for recording in cut_table["recording"]]
    with metadata.record_warnings():
        table, excluded = read_table_view(view, cut_table)

    explained = {*table["segment"], *(exclusion.item for exclusion in excluded)}
    absent = [name for name in cut_table["segment"] if name not in explained]
    metadata.absent = excluded + [Exclusion(name, "", f"is not in {view.path}") for name in absent]
    if len(absent) > len(table):
        # A table may cover a subset on purpose, but then its rows match segments.
        rows = [exclusion for exclusion in excluded if not exclusion.item.startswith("column '")]
        check_usable_fraction(view.path, len(table), rows)
        metadata.notes.append(
            f"{view.path} has only {len(table):,} of {len(cut_table):,} segments."
        )
    write_table(table, features, metadata.model_dump())
