"""Builds a manifest from a directory and a pattern of its file names."""

import os
import re
from pathlib import Path

import pandas as pd

from affectflow.core.files import iter_files
from affectflow.corpora.manifest.speakers import GROUP_COLUMN
from affectflow.errors import InputError
from affectflow.media.file_types import NOT_UTF8_REASON, escape_path, select_media_files

FIELD = r"\{([A-Za-z]\w*)(?::([1-9]\d?))?\}"
LISTED_NAME_COUNT = 5


def list_media_files(directory: Path) -> tuple[list[str], list[str], list[str]]:
    """Return relative paths of media and of other files, and a message on non-UTF-8 names."""
    files = [entry.path for entry in iter_files(directory) if entry.name[0] != "."]
    media = set(select_media_files(files))
    relative = {file: str(Path(file).relative_to(directory)) for file in files}
    non_media = [relative[file] for file in files if file not in media]
    non_utf8 = [relative[file] for file in files if file in media and escape_path(file) != file]
    names = [relative[file] for file in files if file in media and escape_path(file) == file]
    messages = describe_skipped(non_utf8, NOT_UTF8_REASON)
    if not names:
        messages = describe_skipped(non_media, "no audio or video") + messages
        raise InputError(" ".join([f"{directory} holds no recording.", *messages]))
    return names, non_media, messages


def build_manifest(
    directory: Path, names: list[str], pattern: str | None, manifest: Path
) -> tuple[pd.DataFrame, list[str]]:
    """Return the rows, and the `names` that do not match. Their rows lack a speaker, so a run
    lists them in excluded.csv."""
    pattern = pattern or "*"
    search = _compile_pattern(pattern).search
    has_suffix = pattern.lower().endswith(tuple({Path(n).suffix.lower() for n in names} - {""}))
    matches = {n: search(n if has_suffix else str(Path(n).with_suffix(""))) for n in names}
    if not any(matches.values()):
        raise InputError(f"no recording in {directory} fits '{pattern}'. It has: {names[:3]}.")
    root = os.path.relpath(directory.resolve(), manifest.parent.resolve())
    # With "./" first, no path looks like a formula to a spreadsheet.
    root = root if root.startswith(".") else f"./{root}"
    rows = [{"file": f"{root}/{n}", **(m.groupdict() if m else {})} for n, m in matches.items()]
    return pd.DataFrame(rows), [name for name in names if not matches[name]]


def get_recording_names(rows: pd.DataFrame) -> pd.Series:
    """Return each row's file by its stem, or by its path where stems repeat."""
    stems = rows["file"].map(lambda file: Path(file).stem)
    return stems if stems.nunique() == rows["file"].nunique() else rows["file"].str.lstrip("./")


def expand_channels(rows: pd.DataFrame, channels: str) -> tuple[pd.DataFrame, list[str]]:
    """Return a row per file and named channel, and any message. A name is a role or `{column}`."""
    names = [name.strip() for name in channels.split(",")]
    if len(set(filter(None, names))) < len(list(filter(None, names))) or len(names) < 2:
        raise InputError(f"--channels takes a name for each, as in child,parent, not '{channels}'.")
    groups = (name for name in rows if GROUP_COLUMN.fullmatch(name) and "partner" not in name)
    scope = next(groups, "recording")
    scopes = rows[scope] if scope in rows else get_recording_names(rows)
    parts, roles, columns = [], [], []
    for number, name in ((number, name) for number, name in enumerate(names, start=1) if name):
        if field := re.fullmatch(FIELD, name):
            if (column := field[1].lower()) not in rows:
                raise InputError(f"--channels names {name}, which the --pattern does not have.")
            speakers = rows[column]
            columns.append(column)
        else:
            speakers = scopes + f"/{name}" if len(rows) > 1 else name
            roles.append(name)
        parts.append(rows.assign(channel=number, speaker=speakers))
    table = pd.concat(parts).sort_index(kind="stable").drop(columns=list({*columns} - {"speaker"}))
    note = f"The names {', '.join(roles)} are taken for other people in each {scope}."
    return table, [note] * (bool(roles) and len(rows) > 1)


def describe_skipped(names: list[str], reason: str) -> list[str]:
    """List one file per suffix first, so that many transcripts do not hide a skipped recording."""
    examples = list({Path(name).suffix: name for name in reversed(names)}.values())[::-1]
    limit = max(LISTED_NAME_COUNT, min(len(examples), 4 * LISTED_NAME_COUNT))
    selected = list(dict.fromkeys(examples + names))[:limit]
    text = ", ".join(map(escape_path, selected)) + (", ..." if len(selected) < len(names) else "")
    return [f"Passed over {len(names):,} ({reason}): {text}"] if names else []


def _compile_pattern(pattern: str) -> re.Pattern[str]:
    """Compile `pattern`: `{name}` captures a column, `{name:2}` a 2-character column, `*` matches
    any text and `?` any character. None of them matches `/`."""
    parts, columns = [], ["file"]
    for token in re.finditer(f"{FIELD}|.", pattern.replace("\\", "/"), re.DOTALL):
        if token[1]:
            name, width = token[1].lower(), f"{{{token[2]}}}" if token[2] else "+?"
            parts.append(f"(?P={name})" if name in columns[1:] else f"(?P<{name}>[^/]{width})")
            columns.append(name)
        else:
            parts.append({"*": "[^/]*?", "?": "[^/]"}.get(token[0], re.escape(token[0])))
    if "file" in columns[1:]:
        raise InputError(f"the pattern '{pattern}' can have no {{file}}.")
    return re.compile(f"(?:^|/){''.join(parts)}$", re.IGNORECASE)
