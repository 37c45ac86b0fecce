"""A table's cells as text, for the page and for LaTeX."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd
from pydantic import BaseModel

from affectflow.report.summary import Headline, Table

MAX_DECIMALS = 4
MAX_PAGE_ROWS = 30
"""The page shows the `QUANTILES` of a longer table. Its CSV file has every row."""
MAX_ROW_GROUPS = 12
QUANTILES = {"Lowest": 0, "Lower quartile": 25, "Median": 50, "Upper quartile": 75, "Highest": 100}
LEADING_NUMBER = re.compile(r"[+-]?\d[\d,]*(?:\.\d+)?(?=%?$|%? [(±])")
"""A number alone or before its deviation or interval, but not the start of `57.0 to 66.8`."""
MAX_LATEX_CHARACTERS = 75
"""A wider table is scaled to the line width."""
LATEX_ESCAPES = str.maketrans(
    {
        **{character: f"\\{character}" for character in "&%$#_{}"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        # At the start of a row, LaTeX would parse these as options of the preceding line break.
        **{character: f"{{{character}}}" for character in "[]*"},
        "\n": " ",
        "\r": " ",
        "\N{MINUS SIGN}": "$-$",
        "\N{LESS-THAN OR EQUAL TO}": r"$\leq$",
        "\N{GREATER-THAN OR EQUAL TO}": r"$\geq$",
        "\N{GREEK CAPITAL LETTER DELTA}": r"$\Delta$",
        "\N{GREEK SMALL LETTER ALPHA}": r"$\alpha$",
    }
)

Rows = list[list[str]]


class Cells(NamedTuple):
    header: list[str]
    rows: Rows
    numeric: list[bool]
    """Whether each column is right-aligned."""


class PageTable(NamedTuple):
    name: str
    caption: str
    cells: Cells
    note: str = ""
    """What the page omits from the CSV file."""


class Findings(BaseModel):
    """An experiment's part of the page, except for its figures."""

    headline: Headline
    caveats: list[str] = []
    answers: list[str]
    corpora: list[str]
    """The corpora that its items come from."""
    methods: str
    tables: list[PageTable]
    target: str
    target_type: str | None = None
    segments: int
    lacking: dict[str, int]
    """By view, the number of segments that were dropped because they lack it."""
    versions: dict[str, str] = {}


def format_cells(frame: pd.DataFrame) -> Cells:
    def is_numeric(text: str) -> bool:
        return text in ("N/A", "") or text.lstrip("+-<[\N{MINUS SIGN} ")[:1].isdigit()

    columns = [_format_column(column) for _, column in frame.items()]
    numeric = [all(map(is_numeric, column)) for column in columns]
    return Cells([*map(str, frame.columns)], [*map(list, zip(*columns, strict=True))], numeric)


def render_latex(cells: Cells, caption: str) -> str:
    """Return a table to `\\input`, which needs the packages booktabs and graphicx."""
    header, *rows = (
        " & ".join(cell.translate(LATEX_ESCAPES) for cell in row) + r" \\"
        for row in (cells.header, *cells.rows)
    )
    alignment = "".join("r" if is_numeric else "l" for is_numeric in cells.numeric)
    tabular = [rf"\begin{{tabular}}{{{alignment}}}", r"\toprule", header, r"\midrule"]
    tabular += [*rows, r"\bottomrule", r"\end{tabular}"]
    columns = zip(cells.header, *cells.rows, strict=True)
    if sum(max(map(len, column)) + 2 for column in columns) > MAX_LATEX_CHARACTERS:
        tabular = [r"\resizebox{\linewidth}{!}{%", *tabular[:-1], r"\end{tabular}}"]
    preamble = [r"\begin{table}", r"\centering", rf"\caption{{{caption.translate(LATEX_ESCAPES)}}}"]
    return "\n".join([*preamble, *tabular, r"\end{table}", ""])


def to_page_table(table: Table) -> PageTable:
    """Format `table` for the page, reducing a long one to the quantiles of its columns."""
    cells = format_cells(table.frame)
    row_count = len(cells.rows)
    if table.shows_all_rows or row_count <= MAX_PAGE_ROWS:
        return PageTable(table.name, table.caption, cells)
    groups, name_index = _group_rows(cells.rows)
    max_group_rows = max(MAX_PAGE_ROWS // len(groups), len(QUANTILES))
    rows: Rows = []
    for group in groups:
        rows += group if len(group) <= max_group_rows else _summarise_rows(group, name_index)
    # A table this wide is a confusion matrix, whose quantiles are meaningless.
    if len(cells.header) > MAX_PAGE_ROWS or not any(any(row[name_index + 1 :]) for row in rows):
        note = f"With {row_count:,} rows, this table is too large to show."
        return PageTable(table.name, table.caption, Cells([], [], []), note)
    indices = [index for index in range(len(cells.header)) if any(row[index] for row in rows)]
    summary = Cells(
        [cells.header[index] for index in indices],
        [[row[index] for index in indices] for row in rows],
        [cells.numeric[index] and index > name_index for index in indices],
    )
    note = f"This table has {row_count:,} rows, so the page sums up each column on its own."
    return PageTable(table.name, table.caption, summary, note)


def _group_rows(rows: Rows) -> tuple[list[Rows], int]:
    """Group `rows` by a first column with few values. Also return the index of the name column."""
    groups: dict[str, Rows] = {}
    for row in rows:
        groups.setdefault(row[0], []).append(row)
    if len(groups) <= MAX_ROW_GROUPS and len(rows[0]) > 2:
        return list(groups.values()), 1
    return [rows], 0


def _summarise_rows(rows: Rows, name_index: int) -> Rows:
    columns = list(map(_format_quantiles, list(zip(*rows, strict=True))[name_index + 1 :]))
    return [
        [*rows[0][:name_index], f"{name} of {len(rows):,}", *(column[index] for column in columns)]
        for index, name in enumerate(QUANTILES)
    ]


def _format_quantiles(cells: tuple[str, ...]) -> list[str]:
    """Return `QUANTILES` with the cells' precision, or empty strings if they hold no numbers."""
    numbers = [match[0].replace(",", "") for match in map(LEADING_NUMBER.match, cells) if match]
    if not numbers:
        return [""] * len(QUANTILES)
    decimals = max(len(number.partition(".")[2]) for number in numbers)
    sign = "+" * any(number.startswith("+") for number in numbers)
    values = np.percentile(np.array(numbers, float), list(QUANTILES.values()))
    return [f"{value:{sign}z.{decimals}f}" for value in values]


def _format_column(column: pd.Series) -> list[str]:
    """Format floats with the fewest decimals that represent all, so that 50.0 aligns with 61.3."""
    if column.dtype.kind != "f":
        return ["N/A" if pd.isna(value) else str(value) for value in column]
    values = column.dropna().to_numpy(float)
    exact = (n for n in range(MAX_DECIMALS) if np.allclose(values, values.round(n), 1e-6, 0))
    decimals = next(exact, None)
    style = f".{MAX_DECIMALS}g" if decimals is None else f".{decimals}f"
    return ["N/A" if pd.isna(value) else format(value + 0.0, style) for value in column]
