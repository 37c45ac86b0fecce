"""Long tables and traces, as one row for each answer that a rater gave."""

import re
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from affectflow.corpora.rater_columns import RATER_COLUMN, parse_rater_columns
from affectflow.errors import InputError
from affectflow.tables.cells import clear_missing_markers
from affectflow.tables.exports import refuse_export
from affectflow.tables.reading import NoHeaderError, read_user_table
from affectflow.tables.times import (
    find_sample_time_columns,
    find_time_columns,
    is_timing_column,
    read_answer_times,
)

KEYS = ["segment", "file", "item"]
RATER_ID_COLUMN = re.compile(
    r"(rater|annotator|coder|judge|listener)([ _.]?(id|name))?", re.IGNORECASE
)
PER_RATER_COLUMN = re.compile(
    rf"{RATER_COLUMN.pattern}|(rater|annotator|coder|judge)[ _.]?(?P<number>\d+)", re.IGNORECASE
)
CONTEXT = ["speaker", "channel", "suggested", "answered", "options", "browser_id"]
FILES = ("filename", "file_name", "file name")
TIMES = ("time", "time_s", "time (s)", "time_ms", "time (ms)", "start", "start_time", "onset")
ELAN_TIMES = ("begin time - ss.msec", "begin time - msec", "begin time - hh:mm:ss.ms")
LOCATION_COLUMNS = (*KEYS, *FILES, *TIMES, *ELAN_TIMES, "end")
RESERVED_COLUMNS = (*LOCATION_COLUMNS, "rater", *CONTEXT, "recording", "dyad")
PREDICTION = re.compile(r"p_.+|predicted.*|.+_by_model|unfamiliar|rater_sd")
NON_TARGET_COLUMN = re.compile(
    r"(rater.*[ _])?(comment|note|remark)s?|column_\d+|video|browser.?id"
    r"|text|transcri\w*|words?|sentence|utterance",
    re.IGNORECASE,
)
# The suffix that browsers and file managers add to a duplicate file name.
COPY_SUFFIX = re.compile(r"( ?\(\d+\)|( -)? (copy|kopie|copie|copia)( \d+)?)+$", re.IGNORECASE)
ANSWER = {
    **dict.fromkeys(["source", "where", *KEYS, *CONTEXT, "rater", "name", "text"], ""),
    **{"start": np.nan, "end": np.nan, "is_trace": False, "is_tier": False, "is_page": False},
}
"""The columns of a table of answers, with their default values."""


class NoAnswersError(InputError):
    """The table contains no answers. Unrelated tables may share the annotations' directory."""


def read_answers(
    path: Path, root: Path, default_target: str, find_recordings: Callable[[str], list[str]]
) -> tuple[pd.DataFrame, list[str]]:
    """Return the columns of `ANSWER`, and notes. `name` is the target; a blank `text` is a skip."""
    refuse_export(path)
    no_key = NoAnswersError(f"{path} has no column 'segment' or 'file' to say what was judged.")
    try:
        table = read_user_table(path, RESERVED_COLUMNS)
    except NoHeaderError as error:
        raise no_key from error
    if table.empty:
        raise NoAnswersError(f"{path} has no rows under its header.")
    aliases = {
        "rater": filter(RATER_ID_COLUMN.fullmatch, table),
        "file": filter(FILES.__contains__, table),
    }
    table = table.rename(
        columns={next(names, name): name for name, names in aliases.items() if name not in table}
    )
    if "rater" not in table and any(map(PREDICTION.fullmatch, table)):
        raise NoAnswersError(f"{path} holds a model's labels, which are never taken for a rater's.")
    stem, has_keys = str(path.with_suffix("")), table.columns.isin(KEYS).any()
    is_timed = bool(find_sample_time_columns(table)) or bool(find_time_columns("start", table))
    if "file" not in table and "recording" in table:
        table["file"] = table["recording"]
    elif "file" not in table and is_timed and (not has_keys or find_recordings(stem)):
        table["file"] = stem  # Like a tier file, it belongs to the recording with its stem.
    elif not has_keys:
        raise no_key

    rows = table.reindex(columns=[*KEYS, *CONTEXT, "rater"], fill_value="")
    if "rater" not in table:
        # The path below `annotations`, without the part that names the recording.
        name = Path(path.name) if path == root else path.relative_to(root)
        is_stem = (rows["file"] == stem).all()
        rows["rater"] = (
            str(name.parent) if is_stem else COPY_SUFFIX.sub("", str(name.with_suffix("")))
        )
    keys = rows[[*KEYS, "speaker", "channel", "rater"]]
    rows[["start", "end"]], is_trace = read_answer_times(table, keys, path)
    rows = rows.assign(source=str(path), where="line " + table.index.astype("str"))
    rows = rows.assign(is_trace=is_trace, is_tier=False, is_page=False, name="", text="")

    # A labelling page writes its answer after `item` and `rater`, under any name.
    is_page = list(table)[:2] == ["item", "rater"] and rows["item"].str.match("i[0-9a-f]{12}").all()
    page_target = next((name for name in list(table)[2:3] if is_page), None)
    names = [name for name in table if name not in RESERVED_COLUMNS and not is_timing_column(name)]
    targets = [n for n in names if n == page_target or not NON_TARGET_COLUMN.fullmatch(n)]
    if "rater" not in table:
        _refuse_repeats(rows, table[targets], path)
    cells, notes = clear_missing_markers(table[targets])
    answers, rater_columns = [], parse_rater_columns(cells)
    for name in targets:
        target, rater = name.lower(), rows["rater"]
        if "rater" not in table and (wide := PER_RATER_COLUMN.fullmatch(name)):
            default = default_target, wide["rater"] or wide["number"]
            target, rater = rater_columns.get(name, default)
        is_page_target = name == page_target
        text = table[name] if is_page_target else cells[name]
        answers.append(rows.assign(name=target, rater=rater, text=text, is_page=is_page_target))
    # Rows without an answer may still define speaker turns.
    return pd.concat(answers or [rows], ignore_index=True), [f"{path}: {note}" for note in notes]


def _refuse_repeats(rows: pd.DataFrame, answers: pd.DataFrame, path: Path) -> None:
    keys = rows[[*KEYS, "speaker", "channel", "answered", "start", "end"]]
    differs = keys.duplicated() & ~pd.concat([keys, answers], axis=1).duplicated()
    for line in rows.index[differs][:1]:
        raise InputError(
            f"{path}, line {line}: this was judged on an earlier line too. Name the column that "
            "says who judged it `rater`."
        )
