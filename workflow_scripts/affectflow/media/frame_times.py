"""The times of a video's frames, which RECOLA and AVEC list in a separate file."""

import warnings
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from affectflow.errors import UnusableError

# Bounds on the median frame interval in seconds. Outside them, the column has another unit.
MIN_INTERVAL, MAX_INTERVAL = 0.001, 0.9


def resolve_frame_times(
    files: Mapping[str, str], timestamps: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each frame's time and its interval from the preceding frame, in seconds.

    `timestamps` are those of all frames of `files["video"]`. An interval is NaN if it is unknown or
    if two or more frames were dropped.
    """
    # Frames are decoded in presentation order, but AVI stamps them in storage order.
    times = np.sort(timestamps)
    if timing_file := files.get("frame_times"):
        if len(listed_times := read_frame_times(timing_file)) == len(times):
            times = listed_times
        else:
            warnings.warn(
                f"{timing_file} lists {len(listed_times)} frames but {files['video']} has"
                f" {len(times)}, so the video's own timestamps are used.",
                stacklevel=2,
            )
    steps = np.diff(times, prepend=np.nan)
    if len(times) > 1:
        steps[(steps <= 0) | (steps > 2.5 * np.median(steps[1:]))] = np.nan
    return times, steps


def read_frame_times(path: Path | str) -> np.ndarray:
    """Return each frame's time in seconds, from the column named like "time" or the second one."""
    # Most videos have no such file, and their jobs need not load pandas.
    from affectflow.tables.cells import parse_number_columns
    from affectflow.tables.reading import read_user_table

    table = read_user_table(Path(path))
    column = next((name for name in table if "time" in name.lower()), table.columns[:2][-1])
    times = parse_number_columns(table, [column], Path(path))[:, 0]
    for line in table.index[~np.isfinite(times)][:1]:
        raise UnusableError(f"{path}, line {line}: the time is missing")
    steps = np.diff(times)
    if (steps < 0).any():
        raise UnusableError(f"{path}: the times in '{column}' do not rise")
    if len(steps) and not MIN_INTERVAL < (step := np.median(steps)) < MAX_INTERVAL:
        raise UnusableError(f"{path}: '{column}' steps by {step:g}, so it is not seconds")
    return times
