"""Reading of user-supplied tables: delimited text, ARFF, workbooks and Parquet."""

import csv
import io
import json
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple, TextIO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from affectflow.errors import UnusableError
from affectflow.tables.cells import NUMBER, format_cell, strip_cells
from affectflow.tables.workbooks import WORKBOOK_SUFFIXES, read_workbook_rows

SEPARATORS = (";", ",", "\t", "|")
HEADER_SEARCH_ROWS = 30
MAX_TITLE_CELLS = 100
MAX_TABLE_BYTES = 4 * 2**30
ARFF_START = re.compile(r"(\s*%.*\n)*\s*@(relation|attribute)\s", re.IGNORECASE)
ATTRIBUTE = re.compile(r"""\s*@attribute\s+('.*?'|".*?"|\S.*?)\s+(\{|\w+\s*$)""", re.IGNORECASE)

Row = tuple[int, list[str]]
"""A line number and its cells."""


class NoHeaderError(UnusableError):
    """No row contains any of the expected column names."""


class Dialect(NamedTuple):
    encoding: str
    separator: str
    quote: str
    decimal: str


class Request(NamedTuple):
    expected: Collection[str]
    numbers: bool
    only: Callable[[str], object] | None

    def is_text(self, name: str) -> bool:
        """Return whether column `name` is read as text, which preserves a key's leading zeros."""
        return not self.numbers or (name in self.expected and not self.only)

    def select_columns(self, header: list[str]) -> dict[int, str]:
        """Return the names of the requested columns, by index in `header`."""
        names = [name.lower() if name.lower() in self.expected else name for name in header]
        if repeated := [name for name, count in Counter(names).items() if name and count > 1]:
            raise ValueError(f"the header names the column '{repeated[0]}' twice.")
        named = ((index, name or f"column_{index + 1}") for index, name in enumerate(names))
        return {index: name for index, name in named if not self.only or self.only(name)}


def read_user_table(
    path: Path,
    expected: Collection[str] = (),
    numbers: bool = False,
    only: Callable[[str], object] | None = None,
) -> pd.DataFrame:
    """Return a table of stripped strings ("" for a blank cell), indexed by line number.

    The header is the first row with the most lower-case `expected` names or, without `expected`,
    the row above the first number. Those names match in any case and are returned in lower case.
    Blank rows and rows above the header are dropped.

    With `numbers`, other columns may be floats, since strings are too slow for openSMILE's 6,373
    columns. `only` filters columns by name, and undecodable bytes in the other columns are ignored.
    """
    request = Request(expected, numbers, only)
    try:
        if path.stat().st_size > MAX_TABLE_BYTES:
            raise ValueError(f"it is over the limit of {MAX_TABLE_BYTES // 2**30} GB for a table.")
        if path.suffix.lower() == ".parquet":
            return _read_parquet(path, request)
        if path.suffix.lower() in WORKBOOK_SUFFIXES:
            return _build_from_rows(*_split_header(read_workbook_rows(path), expected), request)
        return _read_text(path, request)
    except UnicodeError as error:
        raise UnusableError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8' or xlsx.") from error
    except NoHeaderError as error:
        raise NoHeaderError(f"{path}: {error}") from None
    except (OSError, ValueError, csv.Error, pa.ArrowException) as error:
        raise UnusableError(f"{path}: {getattr(error, 'strerror', None) or error}") from error


def open_text(path: Path, errors: str = "strict") -> io.TextIOWrapper:
    """Open `path` as UTF-8, or as UTF-16 if it has that byte order mark."""
    raw = path.open("rb")
    return io.TextIOWrapper(raw, json.detect_encoding(raw.peek(4)[:4]), errors)


def iter_unquoted_rows(lines: Iterable[str], separator: str) -> Iterator[Row]:
    """Yield the non-blank rows of a format that has no header and no quoting."""
    return _iter_nonblank(_iter_text_rows(lines, separator, quote=None))


def _read_parquet(path: Path, request: Request) -> pd.DataFrame:
    import pyarrow.parquet as pq

    # Without its metadata, a pandas index such as openSMILE's (file, start, end) is plain columns.
    arrow_table = pq.ParquetFile(path).read(use_threads=False)
    names = request.select_columns(strip_cells(arrow_table.column_names))
    return _build_from_arrow(arrow_table.select(list(names)), list(names.values()), 1, request)


def _read_text(path: Path, request: Request) -> pd.DataFrame:
    with open_text(path, "replace" if request.only else "strict") as file:
        first_lines = list(islice(filter(str.strip, file), HEADER_SEARCH_ROWS))
        file.seek(0)
        if ARFF_START.match("".join(first_lines)):
            separator, quote, header = ",", "'", _read_arff_header(file)
            rows = _iter_text_rows(file, separator, quote, line_offset=header[0])
            body = _iter_nonblank(row for row in rows if not "".join(row[1][:1]).startswith("%"))
        else:
            separator, quote = _detect_separator(first_lines, request.expected), '"'
            header, body = _split_header(_iter_text_rows(file, separator, quote), request.expected)
        decimal = "," if separator != "," and re.search(r"\d,\d", first_lines[-1]) else "."
        dialect = Dialect(file.encoding, separator, quote, decimal)
        table = _read_with_arrow(path, dialect, header, request) if request.numbers else None
        return _build_from_rows(header, body, request) if table is None else table


def _detect_separator(lines: list[str], expected: Collection[str]) -> str:
    """Return the separator that gives the header with the most `expected` names."""
    if expected:  # Skip the other lines, which may have thousands of cells.
        lines = [line for line in lines if any(name in line.lower() for name in expected)]

    def score(separator: str) -> tuple[int, int]:
        rows = [[cell.strip("\"' \n") for cell in line.split(separator)] for line in lines]
        if expected:
            return max(((_count_expected(row, expected), len(row)) for row in rows), default=(0, 0))
        first = _find_first_numeric_row(rows)
        return (0, 0) if first is None else (1, len(rows[max(first - 1, 0)]))

    return max(SEPARATORS, key=score)


def _iter_text_rows(
    lines: Iterable[str], separator: str, quote: str | None, line_offset: int = 0
) -> Iterator[Row]:
    reader = csv.reader(lines, delimiter=separator, quotechar=quote, skipinitialspace=True)
    embedded_rows, last_line = re.compile(f"\n.*{re.escape(separator)}.*\n"), 0
    for cells in reader:
        if reader.line_num > last_line + 1 and any(map(embedded_rows.search, cells)):
            raise ValueError(f"a quote on line {line_offset + last_line + 1} is not closed")
        last_line = reader.line_num
        yield line_offset + last_line, cells


def _read_arff_header(file: TextIO) -> Row:
    names: list[str] = []
    for line, text in enumerate(file, start=1):
        if attribute := ATTRIBUTE.match(text):
            names.append(attribute[1].strip("'\""))
        elif text.lstrip().lower().startswith("@data"):
            return line, names
    raise ValueError("it has no @data line")


def _split_header(rows: Iterator[Row], expected: Collection[str]) -> tuple[Row, Iterator[Row]]:
    """Return the header row and an iterator over the following rows."""
    rows = _iter_nonblank(rows)
    first_rows = []
    for row in islice(rows, HEADER_SEARCH_ROWS):
        first_rows.append(row)
        # A row this wide with an expected name is the header. Scanning further would be slow.
        if len(set(row[1])) > MAX_TITLE_CELLS and _count_expected(row[1], expected):
            break
    if not expected:
        if (first := _find_first_numeric_row([cells for _, cells in first_rows])) is None:
            raise ValueError("it holds no numbers.")
        header = first_rows[first - 1] if first else (0, [""] * len(first_rows[0][1]))
        return header, chain(first_rows[first:], rows)
    match_counts = [_count_expected(cells, expected) for _, cells in first_rows]
    if not any(match_counts):
        start = ", ".join(first_rows[0][1])[:200] if first_rows else "nothing"
        names = " or ".join(list(expected)[:2])
        raise NoHeaderError(f"found no header with {names}. It starts with: {start}")
    # A title, or a heading over several columns, has fewer names than the real header.
    widths = [len({"", *cells}) for _, cells in first_rows]
    best = max(range(len(first_rows)), key=lambda row: (match_counts[row], widths[row]))
    return first_rows[best], chain(first_rows[best + 1 :], rows)


def _iter_nonblank(rows: Iterator[Row]) -> Iterator[Row]:
    return (row for row in ((line, strip_cells(cells)) for line, cells in rows) if any(row[1]))


def _find_first_numeric_row(rows: list[list[str]]) -> int | None:
    return next((n for n, cells in enumerate(rows) if any(map(NUMBER.fullmatch, cells))), None)


def _count_expected(cells: list[str], expected: Collection[str]) -> int:
    return len(set(map(str.lower, cells)).intersection(expected))


def _build_from_rows(header: Row, body: Iterator[Row], request: Request) -> pd.DataFrame:
    names, width = request.select_columns(header[1]), len(header[1])
    widths, records = {}, []
    for line, cells in body:
        if any(cells[width:]):
            raise _build_width_error(line, len(cells), width)
        if cells != header[1]:  # Files that were joined end to end repeat their header.
            widths[line] = len(cells)
            cells += [""] * (width - len(cells))
            records.append([cells[index] for index in names] if request.only else cells[:width])
    # A trailing separator on most rows is accepted. On a single row it suggests shifted cells.
    modal_width = max([width, *(cells for cells, _ in Counter(widths.values()).most_common(1))])
    for line in (line for line, cells in widths.items() if cells > modal_width):
        raise _build_width_error(line, widths[line], width)
    grid = np.array(records, dtype=object).reshape(len(records), len(names))
    table = pd.DataFrame(grid, index=list(widths), columns=list(names.values()), dtype=object)
    unnamed = [name for index, name in names.items() if not header[1][index]]
    return table.drop(columns=[name for name in unnamed if not table[name].any()])


def _build_width_error(line: int, cell_count: int, width: int) -> ValueError:
    return ValueError(
        f"line {line} has {cell_count} cells, more than its header's {width}. Name every column, "
        "and put quotes around a value that holds the separator, such as a decimal comma."
    )


def _read_with_arrow(
    path: Path, dialect: Dialect, header: Row, request: Request
) -> pd.DataFrame | None:
    """Parse a regular file with Arrow's reader. Return None if it needs the general parser."""
    encoding, separator, quote, decimal = dialect
    columns = request.select_columns(header[1])
    indices = [str(index) for index in columns]
    keys = {str(index) for index, name in columns.items() if request.is_text(name)}
    try:
        arrow_table = pyarrow.csv.read_csv(
            path,
            pyarrow.csv.ReadOptions(
                use_threads=False,
                block_size=2**26,
                skip_rows=header[0],
                column_names=[str(index) for index in range(len(header[1]))],
                encoding=encoding.removesuffix("-sig"),
            ),
            pyarrow.csv.ParseOptions(
                delimiter=separator, quote_char=quote, ignore_empty_lines=False
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(keys, pa.string()),
                null_values=["", "?", "NA", "--undefined--"],
                include_columns=indices,
                decimal_point=decimal,
            ),
        )
    except ValueError, pa.ArrowException:
        return None
    # Mixed decimal marks, non-numeric cells, repeated headers and bad quoting give string columns.
    for index, dtype in zip(indices, arrow_table.schema.types, strict=True):
        if pa.types.is_binary(dtype):
            return None
        cells = arrow_table[index].to_pylist() if pa.types.is_string(dtype) else ()
        for cell in map(str.strip, cells):
            is_number = index not in keys and NUMBER.fullmatch(cell)
            if is_number or cell.startswith(quote) or "\n" in cell:
                return None
    return _build_from_arrow(arrow_table, list(columns.values()), header[0] + 1, request)


def _build_from_arrow(
    arrow_table: pa.Table, names: list[str], first_line: int, request: Request
) -> pd.DataFrame:
    """Convert to pandas with one float block, since thousands of separate blocks are slow."""
    numbers, text, dtypes = {}, {}, arrow_table.schema.types
    for name, column, dtype in zip(names, arrow_table.columns, dtypes, strict=True):
        is_numeric = pa.types.is_floating(dtype) or pa.types.is_integer(dtype)
        is_castable = is_numeric or pa.types.is_boolean(dtype) or pa.types.is_null(dtype)
        if is_castable and not request.is_text(name):
            numbers[name] = column.to_numpy()
        else:
            text[name] = strip_cells([format_cell(cell) for cell in column.to_pylist()])
    lines = pd.RangeIndex(first_line, first_line + len(arrow_table))
    block = np.array(list(numbers.values()), dtype=float).reshape(len(numbers), len(lines))
    parts = [
        pd.DataFrame(text, index=lines, dtype=object),
        pd.DataFrame(block.T, index=lines, columns=list(numbers), copy=False),
    ]
    table = pd.concat(parts, axis=1)[names] if text else parts[1]
    is_nonblank = ~np.isnan(block).all(axis=0) | parts[0].to_numpy().astype(bool).any(axis=1)
    return table if is_nonblank.all() else table[is_nonblank]
