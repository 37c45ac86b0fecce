"""Parsing of table cells into text, numbers and missing values."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from affectflow.core.names import INVISIBLE_CHARACTERS, MISSING_SPELLINGS
from affectflow.errors import UnusableError

NUMBER = re.compile(r"[-+\N{MINUS SIGN}]?[.,]?\d[\d.,]*([eE][-+]?\d+)?")
# Excel's errors in any language (#REF!, #BEZUG!, #NV), LibreOffice's, and a column too narrow.
ERROR = re.compile(
    r"#[¡¿]?[^\W\d_a-z]([^\Wa-z]|[/.])* ?[!?]|Err:\d{3}|#{3,}"
    r"|#(N/?[ABDV]|I/T|\u041d/\u0414|YOK|HIÁNYZIK|NENÍ_K_DISPOZICI|GETTING_DATA)"
)
# Missing values of SPSS, SAS, Stata, Praat, R, MATLAB, MySQL and pandas. None is a valid name.
NO_VALUE = re.compile(
    r"\.[a-z]?|,|\$sysmis|--undefined--|<(na|missing|undefined)>|na_[a-z]+_|#n/a|\\n", re.IGNORECASE
)
MISSING_NUMBER_SPELLINGS = {"", "undefined", "nat", "-nan(ind)", *MISSING_SPELLINGS}
# Also matches the apostrophe with which `format_csv` escapes formulas.
PADDING = re.compile(rf"^[\s{INVISIBLE_CHARACTERS}]*('(?=[=+\-@]))?|[\s{INVISIBLE_CHARACTERS}]+$")


def format_cell(value: object) -> str:
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return "" if value is None or value != value else str(value)


def strip_cells(cells: list[str]) -> list[str]:
    """Remove whitespace, invisible characters and the formula guard around each cell."""
    return [c.strip() if c.isascii() and "'" not in c else PADDING.sub("", c) for c in cells]


def is_missing_marker(cell: str) -> bool:
    """Return whether `cell` is a program's marker for a missing value or an error."""
    return bool(NO_VALUE.fullmatch(cell) or ERROR.fullmatch(cell))


def is_missing_number(cell: str) -> bool:
    return cell.lower().rstrip(".") in MISSING_NUMBER_SPELLINGS or is_missing_marker(cell)


def clear_missing_markers(table: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """Return `table` with such markers blank, and a note on any spreadsheet errors."""
    markers = list(filter(is_missing_marker, pd.unique(table.to_numpy().ravel())))
    notes = []
    if errors := list(filter(ERROR.fullmatch, markers)):
        lines = table.index[table.isin(errors).any(axis=1)]
        notes.append(
            f"Cells such as {errors[0]} are read as blank, first on line {lines[0]}. "
            f"Lines with one: {len(lines)}."
        )
    return table.mask(table.isin(markers), "") if markers else table, notes


def is_yes(cells: pd.Series) -> pd.Series:
    return cells.astype("str").str.lower().isin(["yes", "y", "true", "1"])


def parse_number(cell: str) -> float:
    """Parse a number with a decimal point or comma. Return NaN for anything else."""
    try:
        normalised = cell.replace(",", ".").replace("\N{MINUS SIGN}", "-")
        return float(normalised) if NUMBER.fullmatch(cell) else np.nan
    except ValueError:
        return np.nan


def find_text_columns(table: pd.DataFrame) -> set[str]:
    """Return the non-numeric columns in which no cell is a number."""
    text = table.select_dtypes(exclude="number")
    return {str(name) for name, cells in text.items() if not any(map(NUMBER.fullmatch, cells))}


def parse_number_columns(table: pd.DataFrame, columns: Sequence[str], path: Path) -> np.ndarray:
    """Return `columns` as floats, with NaN if missing. Mixed decimal marks raise an error."""
    table = table[list(columns)]
    is_text = np.array([dtype.kind not in "fiub" for dtype in table.dtypes], dtype=bool)
    if not is_text.any():
        return np.asarray(table.to_numpy(float, copy=True))
    numbers = np.empty(table.shape, order="F")
    numbers[:, ~is_text] = table.loc[:, ~is_text].to_numpy(float)
    examples: dict[str, str] = {}
    text = table.loc[:, is_text].to_numpy(object).T
    for index, cells in zip(np.flatnonzero(is_text).tolist(), text, strict=True):
        try:
            numbers[:, index] = [float(cell.replace(",", ".")) for cell in cells]
        except ValueError:
            numbers[:, index] = [
                _parse_cell(cell, path, line, columns[index])
                for line, cell in zip(table.index, cells, strict=True)
            ]
        finite_cells = cells[np.isfinite(numbers[:, index])]
        for separator in {".", ","}.difference(examples).intersection("".join(finite_cells)):
            cell = next(cell for cell in finite_cells if separator in cell)
            examples[separator] = f"'{cell}' on line {table.index[(cells == cell).argmax()]}"
    if len(examples) == 2:
        raise UnusableError(
            f"{path} has both {examples['.']} and {examples[',']}, so one of the marks may group "
            "thousands. Write all numbers with one decimal mark and no grouping."
        )
    return numbers


def _parse_cell(cell: str, path: Path, line: int, column: str) -> float:
    try:
        return float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        if is_missing_number(cell):
            return np.nan
    raise UnusableError(f"{path}, line {line}, column '{column}': '{cell}' is not a plain number.")
