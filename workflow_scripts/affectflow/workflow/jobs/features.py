"""Join a view's shards into its table."""

from pathlib import Path

import pandas as pd

from affectflow.core.job_metadata import JobMetadata
from affectflow.core.types import check_usable_fraction
from affectflow.storage import read_job_metadata, read_table, write_table
from affectflow.workflow.tasks import ViewTask


def run(task: ViewTask, parts: list[Path], features: Path, metadata: Path) -> None:
    job_metadata = JobMetadata().add(map(read_job_metadata, parts))
    tables = [table for table in map(read_table, parts) if len(table)]
    if task.condition != "degraded":  # A small corpus may have no augmented copy.
        check_usable_fraction(f"the view {task.name}", sum(map(len, tables)), job_metadata.excluded)
    if any(list(table) != list(tables[0]) for table in tables):
        raise ValueError(f"the shards of {task.name} have different columns")
    table = pd.concat(tables or [read_table(parts[0])], ignore_index=True)
    tables.clear()

    provenance = job_metadata.model_dump(include={"versions", "weights"}, exclude_none=True)
    settings = job_metadata.resolved_settings or task.view.model_dump(mode="json")
    table_metadata = {"settings": settings, "condition": task.condition, **provenance}
    write_table(table.sort_values("segment"), features, table_metadata)
    job_metadata.excluded += job_metadata.absent
    job_metadata.notes, job_metadata.columns = sorted(set(job_metadata.notes)), table.shape[1] - 1
    job_metadata.save(metadata)
    # A prepared table repeats the notes of its view.
    for note in job_metadata.notes if "~" not in task.name else ():
        print(f"{task.name}: {note}")
