"""Parsing of start and end times, in the column names and notations of common tools."""

import re
from collections.abc import Iterator
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from affectflow.errors import InputError
from affectflow.tables.cells import ERROR, NUMBER, parse_number_columns

SIDES = {
    "start": "start|beg|begin|beginning|onset|tmin|xmin|beginn|anfangs?|d[eé]but|inicio",
    "end": "end|stop|offset|finish|tmax|xmax|ende|fin",
    "duration": "duration|dur",
}
# ELAN's names end like "Begin Time - ss.msec" and "Begin Time - hh:mm:ss.ms".
TIME_COLUMN_TEMPLATE = (
    "(t|time|seg|segment|turn|utt|utterance)?({})(time)?(in)?"
    "(s|secs?|seconds|ssmsec|hhmmss(ms)?|(?P<milli>ms|msecs?|milliseconds))?"
)
AMBIGUOUS_SIDES = {
    "start": "from|von|in|t0|time|timestamp|timecode|interval",
    "end": "to|until|bis|out|t1",
}
UNITS = "time|timestamp|zeit|point|s|secs?|seconds|ms|msec|min|minutes|frames?|samples?"
DURATION_COLUMN = re.compile(
    rf"(?i)(.+[ _.])?(duration|dur|length|len|seconds)(\W*_?({UNITS})\W*)?"
)
WORD = re.compile(r"[A-Z]+(?![a-z])\d?|[^\W\d_][^\W_A-Z]*")
TIMESTAMP_OR_RANGE = re.compile(r"(\d+:)+[\d.,]+|\d+[:.,][\d:.,]+ ?[-\N{EN DASH}] ?\d[\d:.,]*")
# As audformat and openSMILE write it, "0 days 00:00:02.5", or a clock with hours.
TIMESTAMP = re.compile(r"(?:(\d+) days?,? ?)?(?:(\d+):([0-5]\d):([0-5]\d(?:[.,]\d+)?))?")
TRACE_TIME = re.compile(
    r"time(\W*_?(in\W*_?)?(s|secs?|seconds|(?P<milli>ms|milliseconds))\W*)?", re.IGNORECASE
)
# Names of a trace's sample index whose unit is unspecified.
SAMPLE_INDEX = re.compile(r"t|s|secs?|seconds?|ms|msec|frames?|samples?|bin|zeit|temps", re.I)
# A design may repeat a clip, or give each of a rater's classes a row. More rows are a trace.
MAX_REPEATED_ANSWERS = 4
TOLERANCE_SECONDS = 0.002


def find_time_columns(side: str, table: pd.DataFrame) -> dict[str, float]:
    """Return the columns named for `side` (start, end or duration), and their unit in seconds."""
    if side in table:
        return {side: 1}
    pattern = re.compile(TIME_COLUMN_TEMPLATE.format(SIDES[side]))
    matches = {name: pattern.fullmatch(re.sub(r"[\W_]", "", name.lower())) for name in table}
    return {name: 0.001 if match["milli"] else 1 for name, match in matches.items() if match}


def read_times(table: pd.DataFrame, path: Path) -> np.ndarray:
    """Return each row's start and end in seconds, or NaN. An unparsed time column is an error."""
    starts, ends = find_time_columns("start", table), find_time_columns("end", table)
    # `offset` is the end only if there is an `onset` column. Otherwise it may be the start.
    if not any("onset" in name.lower() for name in starts):
        ends = {name: unit for name, unit in ends.items() if "offset" not in name.lower()}
    durations = find_time_columns("duration", table) if starts and not ends else {}
    start, end = parse_seconds(table, starts, path), parse_seconds(table, ends, path)
    duration = parse_seconds(table, durations, path)
    # The two columns must agree on the decimal mark too.
    boundaries = table[[*starts, *ends]].map(lambda cell: cell if NUMBER.fullmatch(cell) else "")
    parse_number_columns(boundaries, list(boundaries), path)
    other_columns = table.drop(columns=[*starts, *ends, *durations])
    for name in _find_unparsed_times(other_columns, bool(starts), bool(ends or durations)):
        raise InputError(
            f"{path}: the column '{name}' looks like a time, but is not read as one. "
            "Give parts of a file as `start` and `end`, in seconds. If the column is "
            "something else, rename it."
        )
    return np.column_stack([start, start + duration if durations else end])


def parse_seconds(table: pd.DataFrame, units: dict[str, float], path: Path) -> np.ndarray:
    """Return the time on which the columns in `units` agree, or NaN if there are none."""
    times = [_parse_time_column(table[name], unit, path) for name, unit in units.items()]
    for name, other in zip(units, times, strict=True):
        if not np.allclose(other, times[0], rtol=0, atol=TOLERANCE_SECONDS, equal_nan=True):
            raise InputError(
                f"{path}: the columns '{next(iter(units))}' and '{name}' give different times. "
                "Name those that count `start` and `end`."
            )
    return times[0] if times else np.full(len(table), np.nan)


def _parse_time_column(cells: pd.Series, unit: float, path: Path) -> np.ndarray:
    timestamps = {}
    for line, cell in cells.items() if cells.dtype.kind != "f" else ():
        # Read as a blank, an error cell would mean the whole file.
        if ":" in cell or "day" in cell or ERROR.fullmatch(cell):
            if not (match := TIMESTAMP.fullmatch(cell)):
                raise InputError(
                    f"{path}, line {line}, column '{cells.name}': '{cell}' is not a time in the "
                    "recording. Write seconds or h:mm:ss, or rename the column."
                )
            parts = [float(part.replace(",", ".")) for part in match.groups("0")]
            timestamps[line] = float(np.dot(parts, [86400, 3600, 60, 1]))
    clock_lines = [line for line, time in timestamps.items() if time and "days" not in cells[line]]
    if clock_lines and all(timestamps[line] % 60 == 0 for line in clock_lines):
        line = clock_lines[0]
        raise InputError(
            f"{path}, line {line}, column '{cells.name}': '{cells[line]}' may be minutes and "
            "seconds that a spreadsheet took for hours and minutes. Write seconds."
        )
    is_timestamp = cells.index.isin(list(timestamps))
    seconds = np.empty(len(cells))
    seconds[is_timestamp] = list(timestamps.values())
    numbers = parse_number_columns(cells[~is_timestamp].to_frame(), [str(cells.name)], path)
    seconds[~is_timestamp] = unit * numbers[:, 0]
    return seconds


def _find_unparsed_times(table: pd.DataFrame, has_start: bool, has_end: bool) -> Iterator[str]:
    """Yield columns that may hold a missing time, as `start_frame` but not `age_of_onset`."""
    starts = {} if has_start else _find_time_like("start", table)
    ends = {} if has_end else _find_time_like("end", table)
    yield from (name for name, is_certain in (starts | ends).items() if is_certain)
    # Integer columns count as times only if each row's end exceeds its start.
    for start, end in product(starts, ends):
        first, last = (pd.to_numeric(table[name], errors="coerce") for name in (start, end))
        if (first < last).any() and not (first >= last).any():
            yield start
    if has_start and not has_end:
        durations = filter(DURATION_COLUMN.fullmatch, table)
        yield from (name for name in durations if _select_times(table[name]))


def _find_time_like(side: str, table: pd.DataFrame) -> dict[str, bool]:
    """Return the time columns whose names hint at `side`, and whether each is certain."""
    columns, ambiguous_pattern = {}, f"({UNITS})?({AMBIGUOUS_SIDES[side]})({UNITS})?"
    for name in table:
        words = [word.lower() for word in WORD.findall(name)]
        side_words = [word for word in words if re.fullmatch(f"({SIDES[side]})({UNITS})?", word)]
        is_ambiguous = re.fullmatch(ambiguous_pattern, "".join(words))
        if (side_words or is_ambiguous) and (times := _select_times(table[name])):
            has_unit = len(words) > 1 and any(re.fullmatch(UNITS, word) for word in words)
            is_bare = words in (side_words, ["from"], ["to"])
            columns[name] = has_unit or is_bare or not "".join(times).isdigit()
    return columns


def _select_times(cells: pd.Series) -> list[str]:
    """Return the cells that match a time notation, or [] unless most non-blank cells do."""
    times = [cell for cell in cells if NUMBER.fullmatch(cell) or TIMESTAMP_OR_RANGE.fullmatch(cell)]
    return times if 2 * len(times) > (cells != "").sum() else []


def find_sample_time_columns(table: pd.DataFrame) -> dict[str, float]:
    """Return the columns named like `time`, and their unit in seconds."""
    matches = filter(None, map(TRACE_TIME.fullmatch, table))
    return {match[0]: 0.001 if match["milli"] else 1 for match in matches}


def is_timing_column(name: str) -> bool:
    """Return whether a column of that name holds a time or a duration, and so no answer."""
    header, patterns = pd.DataFrame(columns=[name]), (TRACE_TIME, DURATION_COLUMN, SAMPLE_INDEX)
    is_boundary = any(find_time_columns(side, header) for side in SIDES)
    return is_boundary or any(pattern.fullmatch(name) for pattern in patterns)


def read_answer_times(
    table: pd.DataFrame, keys: pd.DataFrame, path: Path
) -> tuple[np.ndarray, bool]:
    """Return each answer's start and end in seconds, or NaN, and whether they form a trace.

    Rows with equal `keys` are by one rater on one recording or segment.
    """
    time_units = find_sample_time_columns(table)
    row_counts = keys.groupby(list(keys)).transform("size").to_numpy()
    # With one answer per segment, `time` is a wall-clock time or a reaction time.
    is_trace = not table.columns.isin(["segment", "item"]).any() or (row_counts > 2).any()
    if time_units and is_trace and not find_time_columns("start", table):
        sample_times = parse_seconds(table, time_units, path)
        for line in table.index[~np.isfinite(sample_times)][:1]:
            raise InputError(f"{path}, line {line}: the time is missing.")
        return np.column_stack([sample_times, sample_times]), True

    times = read_times(table.drop(columns=list(time_units)), path)
    # Several rows without an end would each cover the others, and be averaged.
    is_open = np.isnan(times[:, 1])
    open_counts = keys[is_open].groupby(list(keys)).transform("size")
    has_index = any(map(SAMPLE_INDEX.fullmatch, table)) or find_time_columns("start", table)
    max_count = 1 if has_index else len(table) if "answered" in table else MAX_REPEATED_ANSWERS
    for line in open_counts.index[open_counts > max_count][:1]:
        raise InputError(
            f"{path}, line {line}: one rater has {open_counts[line]} rows on this recording, and "
            "no `end` says which part each is about. For a trace, name the column of seconds "
            "`time`. For intervals, give `start` and `end`."
        )
    return times, False
