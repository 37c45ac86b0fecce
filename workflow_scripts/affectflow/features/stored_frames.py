"""Storage of per-frame video descriptors: Parquet, with one row group for each recording."""

import json
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from affectflow.core.files import replace_atomically
from affectflow.core.job_metadata import JobMetadata
from affectflow.features.base import Frames
from affectflow.storage import METADATA_KEY, read_metadata


def write_frames(tracked: Iterable[tuple[str, Frames]], path: Path, metadata: JobMetadata) -> None:
    """Stream `(recording, frames)` pairs to `path`. `metadata` is read after the last of them."""
    recordings: list[str] = []
    with replace_atomically(path) as temporary, ExitStack() as stack:
        writer = None
        for recording, frames in tracked:
            values = np.ascontiguousarray(frames.values.T, dtype=np.float32)
            table = pa.table([frames.times.astype(float), *values], ["time", *frames.names])
            writer = writer or stack.enter_context(_open_writer(temporary, table.schema))
            writer.write_table(table, row_group_size=len(table))
            recordings.append(recording)
        empty_schema = pa.schema([("time", "float64")])
        writer = writer or stack.enter_context(_open_writer(temporary, empty_schema))
        entries = {"recordings": recordings, **metadata.model_dump()}
        writer.add_key_value_metadata({METADATA_KEY: json.dumps(entries)})


def read_frames(path: Path, recording_ids: Iterable[str]) -> Iterator[tuple[str, Frames]]:
    file, recording_ids = pq.ParquetFile(path), set(recording_ids)
    for group, recording in enumerate(read_metadata(path)["recordings"]):
        if recording in recording_ids:
            table = file.read_row_group(group, use_threads=False)
            times, *values = (column.to_numpy() for column in table.columns)
            yield recording, Frames(times, tuple(table.column_names[1:]), np.column_stack(values))


def _open_writer(path: Path, schema: pa.Schema) -> pq.ParquetWriter:
    return pq.ParquetWriter(path, schema, use_dictionary=False, write_statistics=False)
