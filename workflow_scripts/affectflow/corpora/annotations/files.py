"""The files under `annotations`."""

import re
from pathlib import Path

from affectflow.core.file_index import AUDIO_SUFFIXES, VIDEO_SUFFIXES
from affectflow.core.files import iter_files
from affectflow.tables.workbooks import WORKBOOK_SUFFIXES

TIER_FILE_SUFFIXES = (".eaf", ".textgrid", ".rttm", ".txt")
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".parquet", *WORKBOOK_SUFFIXES)
# Hidden files, Excel's locks, READMEs, and ELAN's preferences and automatic backups.
IGNORED_FILE = re.compile(
    r"(\.|~\$).*|readme(\..*)?|thumbs\.db|desktop\.ini|.*\.(pfsx|eaf\.\d+)", re.I
)


def list_annotation_files(path: Path) -> list[Path]:
    """Return `[path]` for a file, or the files below it except media and `IGNORED_FILE` matches."""
    if path.is_file():
        return [path]
    # If `path` contains the results directory, skip the workflow's output tables.
    results, root = Path("results").resolve(), path.resolve()
    skipped = path / results.relative_to(root) if root in results.parents else None
    files = (
        Path(entry.path)
        for entry in iter_files(path)
        if not (
            IGNORED_FILE.fullmatch(entry.name)
            or entry.name.lower().endswith(AUDIO_SUFFIXES + VIDEO_SUFFIXES)
        )
    )
    return [file for file in files if not (skipped and file.is_relative_to(skipped))]
