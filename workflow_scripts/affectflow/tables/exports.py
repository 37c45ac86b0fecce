"""Detection of other tools' export formats, which would be misread as a rater's table."""

import re
from itertools import islice
from pathlib import Path

from affectflow.errors import InputError
from affectflow.tables.reading import HEADER_SEARCH_ROWS, open_text
from affectflow.tables.workbooks import WORKBOOK_SUFFIXES, read_workbook_rows

SUBTITLE_SUFFIXES = (".vtt", ".srt")
INTERVALS_ADVICE = "Save a table with the columns file, start, end (in seconds), rater and label."
TRACE_ADVICE = "Save a table with the columns file, time (in seconds), rater and the rating."
# By a pattern for the start of the file: the format's name, and what to use instead.
EXPORTS = {
    r"(?m)^\W*observation id\W": ("an export of BORIS, with events or START and STOP rows", ""),
    r"(?m)^\W*(time of rating|%%%%%%)": ("an export of CARMA or DARMA", TRACE_ADVICE),
    r"\btime_relative_\w+": ("an export of The Observer XT", ""),
    r"\bannotation_id\b.*\blead_time\b": ("an export of Label Studio", ""),
    r"\btmin\W+tier\W+text\W+tmax\b": ("a table made by Praat", "Use the TextGrid instead."),
    r"(?m)^\W*webvtt|\d --> \d": ("a WebVTT or SRT subtitle file", "Give the turns as RTTM."),
    r"\A(.*file:/.*\n|\s)*[^\t\n\d][^\t\n]*\t([^\t\n]*\t)?([\d:.]+\t){2}": (
        "ELAN's tab-delimited export, or another table without a header",
        "Use the .eaf file instead, or add a header.",
    ),
}


class UnsupportedExportError(InputError):
    """The file holds annotations in a format that is not read."""


def refuse_export(path: Path) -> None:
    """Raise `UnsupportedExportError` if `path` is one of `EXPORTS`."""
    try:
        if path.suffix.lower() in WORKBOOK_SUFFIXES:
            rows = islice(read_workbook_rows(path), HEADER_SEARCH_ROWS)
            head = "\n".join(",".join(cells) for _, cells in rows)
        else:
            with open_text(path, "replace") as file:
                head = file.read(4096)
    except OSError, ValueError:
        return  # The table reader reports the cause.
    for pattern, (name, advice) in EXPORTS.items():
        if re.search(pattern, head.lower()):
            raise UnsupportedExportError(
                f"{path} is {name}, which is not read. {advice or INTERVALS_ADVICE} Keep this file "
                "outside `annotations`."
            )


def describe_unread_file(path: Path) -> str:
    """Return the message for a file under `annotations` that yields no annotation."""
    if not path.exists():
        return f"{path} is a link to {path.readlink()}, which does not exist."
    if not path.stat().st_size:
        return f"{path} is empty."
    if path.suffix.lower() in SUBTITLE_SUFFIXES:
        return f"{path} holds WebVTT or SRT subtitles, which are not read. Give the turns as RTTM."
    return (
        f"{path} has no annotation that is read. The formats are ELAN, TextGrid, Audacity, RTTM, "
        "CSV, TSV, Excel and Parquet, and a model's tiers are never read."
    )
