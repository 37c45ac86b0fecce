"""CSV output with protection against spreadsheet formula injection."""

from pathlib import Path

import pandas as pd

from affectflow.core.files import write_text

# A spreadsheet evaluates a cell with this prefix as a formula, unless it is a number.
FORMULA_START = r"^(?=[=+\-@\t\r])(?![+-]?\d+(?:\.\d+)?$)"


def format_csv(frame: pd.DataFrame, header: bool = True) -> str:
    """Return `frame` as CSV, with an apostrophe before text that matches `FORMULA_START`."""
    escaped = frame.copy()
    for name in escaped.select_dtypes(exclude=["number", "bool"]):
        escaped[name] = escaped[name].astype(object).replace(FORMULA_START, "'", regex=True)
    escaped.columns = escaped.columns.astype(str).str.replace(FORMULA_START, "'", regex=True)
    return str(escaped.to_csv(index=False, header=header, lineterminator="\n"))


def write_csv(frame: pd.DataFrame, path: Path) -> None:
    write_text(path, format_csv(frame))
