"""Export a view's table as CSV, on request."""

from pathlib import Path

from affectflow.features.table.export import write_features_csv
from affectflow.storage import read_table
from affectflow.workflow.tasks import Task


def run(task: Task, segments: Path, features: Path, csv: Path) -> None:
    write_features_csv(read_table(segments), features, features.stem, csv)
