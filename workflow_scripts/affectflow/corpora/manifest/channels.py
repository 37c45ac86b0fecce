"""A manifest's column `channel`, which selects an audio channel or is an ordinary column."""

from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from affectflow.core.names import describe_invalid_channel, parse_channel
from affectflow.errors import InputError, UnusableError

SAMPLE_FILES, SAMPLE_BLOCKS = 5, 16
# Channels that differ by less than this fraction of their power (-30 dB) are duplicates.
MIN_CHANNEL_VARIANCE = 1e-3


def read_channels(cells: pd.Series, rows: pd.DataFrame, path: Path) -> tuple[pd.Series, list[str]]:
    """Return each row's 1-based channel (0 for all), and notes. `rows` has the files and times.

    Text such as `phone` selects no channel, nor do codes such as RAVDESS's for speech and song.
    """
    numbers = {cell: parse_channel(cell) for cell in cells.unique()}
    if not any(numbers.values()):
        return pd.Series(0, cells.index), []
    channels = cells.map(numbers).fillna(0).astype(int)
    selections = rows[["file", "start", "end"]].assign(channel=channels)
    selections = selections[channels > 0].drop_duplicates()
    # An interval that is listed twice implies that the values are audio channels.
    if not selections.duplicated(["file", "start", "end"]).any() and _are_codes(selections):
        return pd.Series(0, cells.index), [
            "The column 'channel' does not choose a channel of the sound, since the recordings "
            "have no separate channels of those numbers."
        ]
    for cell in (cell for cell, number in numbers.items() if cell and not number):
        line = (cells == cell).idxmax()
        raise InputError(f"{path}, line {line}: {describe_invalid_channel(cell)}")
    return channels, []


def _are_codes(selections: pd.DataFrame) -> bool:
    """Return whether most sampled files lack the channels. Only their starts are decoded."""
    max_channels = selections.groupby("file")["channel"].max()
    indices = np.unique(np.linspace(0, len(max_channels) - 1, SAMPLE_FILES).astype(int))
    has_channel = [_has_distinct_channel(*pair) for pair in max_channels.iloc[indices].items()]
    return has_channel.count(False) > has_channel.count(True)


def _has_distinct_channel(file: str, channel: int) -> bool | None:
    """Return whether `file` has that channel and unequal channels, or None if unreadable."""
    from affectflow.media.audio import stream_channels

    try:
        if not (blocks := list(islice(stream_channels(file), SAMPLE_BLOCKS))):
            return None
    except UnusableError:
        return None
    samples = np.concatenate(blocks)
    if samples.shape[1] < max(channel, 2):
        return False
    return bool(samples.var(axis=1).mean() >= MIN_CHANNEL_VARIANCE * (samples**2).mean())
