"""The tables that affectflow writes: Parquet, with a format version and settings inside."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from affectflow.core.files import replace_atomically
from affectflow.core.job_metadata import JobMetadata
from affectflow.errors import InputError

FORMAT_VERSION = 1
METADATA_KEY = b"affectflow"
TARGETS_KEY = "targets"
"""A segments table's `TargetSpec`s, in its metadata and, as JSON, in `DataFrame.attrs`."""
COLUMN_BATCH_SIZE = 128


def write_table(frame: pd.DataFrame, path: Path, metadata: dict[str, Any] | None = None) -> None:
    table = pa.Table.from_pandas(frame, preserve_index=False, nthreads=1)
    stored = json.dumps({"format_version": FORMAT_VERSION, **(metadata or {})})
    table = table.replace_schema_metadata({METADATA_KEY: stored})
    with replace_atomically(path) as partial:
        # Dictionaries and statistics slow wide float tables down and save nothing.
        pq.write_table(table, partial, use_dictionary=False, write_statistics=False)


def read_table(path: Path, columns: list[str] | None = None) -> pd.DataFrame:
    metadata = read_metadata(path)
    table = pq.ParquetFile(path).read(columns, use_threads=False).to_pandas(use_threads=False)
    if TARGETS_KEY in metadata:
        # pandas deep-copies `attrs` in every operation, which is quick for a string.
        table.attrs[TARGETS_KEY] = json.dumps(metadata[TARGETS_KEY])
    return table


def read_segment_ids(path: Path) -> pd.Series:
    return pq.ParquetFile(path).read(["segment"], use_threads=False)["segment"].to_pandas()


def read_matrix(path: Path, rows: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """Return `rows` of a feature table as float32, and the column names. Reads in batches."""
    file = pq.ParquetFile(path)
    names = [name for name in file.schema_arrow.names if name != "segment"]
    matrix = np.empty((len(rows), len(names)), np.float32)
    for first in range(0, len(names), COLUMN_BATCH_SIZE):
        part = file.read(names[first : first + COLUMN_BATCH_SIZE], use_threads=False)
        values = np.array([column.to_numpy() for column in part.columns])
        matrix[:, first : first + len(values)] = values[:, rows].T
    return matrix, names


def read_metadata(path: Path) -> dict[str, Any]:
    stored = pq.read_metadata(path).metadata or {}
    metadata: dict[str, Any] = json.loads(stored.get(METADATA_KEY, "{}"))
    if metadata.get("format_version", FORMAT_VERSION) > FORMAT_VERSION:
        raise InputError(f"{path} was written by a newer affectflow. Upgrade to read it.")
    return metadata


def read_job_metadata(path: Path) -> JobMetadata:
    """Read `JobMetadata` from a JSON file or from a Parquet table's metadata."""
    return JobMetadata(
        **(json.loads(path.read_bytes()) if path.suffix == ".json" else read_metadata(path))
    )
