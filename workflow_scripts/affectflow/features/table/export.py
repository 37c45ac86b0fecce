"""CSV export of a view's table, with each segment's times and labels before its features."""

import re
from collections.abc import Iterator
from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from affectflow.core.files import replace_atomically
from affectflow.features.table import SEPARATOR_COLUMN
from affectflow.storage import read_matrix, read_segment_ids
from affectflow.tables.writing import format_csv

LEADING_COLUMNS = ["segment", "file", "speaker", "start", "end"]
# Block sizes. Parquet is columnar, so each block of rows costs a scan of the whole table.
MAX_VALUES_READ = 2**26
MAX_VALUES_FORMATTED = 2**18
CSV_ROW = re.compile(r'((?:[^"\n]|"[^"]*")*)\n')


def write_features_csv(segments: pd.DataFrame, features: Path, view: str, path: Path) -> None:
    """Write to `path` a row for each of the `segments` that the Parquet file `features` has."""
    indices = pd.Index(read_segment_ids(features)).get_indexer(segments["segment"])
    segments, indices = segments[indices >= 0], indices[indices >= 0]
    names = read_matrix(features, indices[:0])[1]
    metadata = _build_metadata_columns(segments, view, names)
    with (
        replace_atomically(path) as temporary,
        temporary.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        file.write(format_csv(pd.DataFrame(columns=[*metadata, *names])))
        for block in _iter_slices(len(indices), MAX_VALUES_READ // len(names)):
            prefixes = CSV_ROW.findall(format_csv(metadata[block], header=False))
            # Only the generator refers to the block, which is freed before the next one is read.
            number_rows = _format_rows(read_matrix(features, indices[block])[0])
            rows = zip(prefixes, number_rows, strict=True)
            file.writelines(f"{prefix},{numbers}\n" for prefix, numbers in rows)


def _build_metadata_columns(segments: pd.DataFrame, view: str, features: list[str]) -> pd.DataFrame:
    """Return the leading columns. One that is named like a feature, in any case, gets a suffix."""
    other_columns = [name for name in segments if name not in LEADING_COLUMNS]
    # Times are sums, and would show as 21.150000000000002. A microsecond is less than a sample.
    metadata = segments[LEADING_COLUMNS + other_columns].round({"start": 6, "end": 6})
    used_names = {name.casefold() for name in [*features, SEPARATOR_COLUMN]}
    columns = {}
    for name, column in metadata.items():
        candidates = (f"{name}_{number}" if number > 1 else name for number in count(1))
        unique_name = next(c for c in candidates if c.casefold() not in used_names)
        used_names.add(unique_name.casefold())
        columns[unique_name] = column.map(_join_list) if column.dtype == object else column
    return pd.DataFrame(columns | {SEPARATOR_COLUMN: view})


def _join_list(value: object) -> object:
    """Join a list, such as the raters' ratings or names, into one field."""
    return "; ".join(map(str, value)) if isinstance(value, np.ndarray | list) else value


def _format_rows(values: np.ndarray) -> Iterator[str]:
    """Yield CSV rows in the shortest digits that round-trip float32, with NaN as empty."""
    width = values.shape[1]
    for block in _iter_slices(len(values), MAX_VALUES_FORMATTED // width):
        texts = pa.array(values[block].ravel(), from_pandas=True).cast(pa.string()).fill_null("")
        rows = pa.ListArray.from_arrays(range(0, len(texts) + 1, width), texts)
        yield from pc.binary_join(rows, ",").to_pylist()


def _iter_slices(count: int, size: int) -> Iterator[slice]:
    return (slice(first, first + max(size, 1)) for first in range(0, count, max(size, 1)))
