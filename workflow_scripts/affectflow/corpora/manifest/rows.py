"""Manifest rows that refer to the same audio, as pasted suggestions and turns do."""

import numpy as np
import pandas as pd

from affectflow.corpora.label_columns import RATINGS_SUFFIX, find_rated_columns
from affectflow.tables.cells import is_yes

TOLERANCE_SECONDS = 0.001
RECORDING = ["file", "video", "channel"]


def is_labelled(labels: pd.DataFrame) -> pd.Series:
    votes = labels.filter(regex="^votes_").select_dtypes("number").sum(axis=1) > 0
    for name in find_rated_columns(labels):
        votes |= labels[name + RATINGS_SUFFIX].astype(bool)
    return votes | labels["label"].notna() if "label" in labels else votes


def is_suggested(table: pd.DataFrame) -> pd.Series:
    return is_yes(table.get("suggested", pd.Series("", table.index)))


def merge_pasted_rows(
    rows: pd.DataFrame, labels: pd.DataFrame, uses_vad: bool
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Merge each labelled row into the unlabelled row of the same audio.

    `label_next.csv` names no video or channel, and gives a file's duration as its end. If the
    corpus `uses_vad`, its rows are parts of a file instead.
    """
    if rows["file"].is_unique:
        return rows, labels
    suggested = is_suggested(labels)
    if suggested.any():
        videos = rows[~suggested].groupby("file")["video"].agg(["first", "nunique"])
        file_videos = rows["file"].map(videos["first"][videos["nunique"] == 1]).fillna("")
        rows = rows.assign(video=rows["video"].mask(suggested & (rows["video"] == ""), file_videos))
        keys = [rows["file"], labels["speaker"].fillna("")]
        channels = rows["channel"].groupby(keys).transform("max")
        rows["channel"] = rows["channel"].mask(suggested & (rows["channel"] == 0), channels)

    labelled = is_labelled(labels)
    if labelled.all() or not (labelled | suggested).any():
        return rows, labels
    locations = rows.assign(speaker=labels["speaker"], line=rows.index, labelled=labelled)
    locations["suggested"] = suggested
    locations = locations.fillna({"start": 0, "end": np.inf})
    locations["start"] = (locations["start"] / TOLERANCE_SECONDS).round()
    key_columns = [*RECORDING, "speaker", "start"]
    pairs = locations[~labelled].merge(
        locations[labelled | suggested], on=key_columns, suffixes=("", "_new")
    )
    is_entire_file = np.isinf(pairs["end"]) & pairs["suggested_new"] & (not uses_vad)
    has_same_end = np.isclose(pairs["end"], pairs["end_new"], rtol=0, atol=TOLERANCE_SECONDS)
    pairs = pairs[is_entire_file | has_same_end]
    pairs = pairs[pairs["labelled_new"] | ~pairs["suggested"]]
    pairs = pairs.sort_values("labelled_new", ascending=False).drop_duplicates("line")
    if pairs.empty:
        return rows, labels
    old = labels.loc[pairs["line"]]
    new = labels.loc[pairs["line_new"]].set_axis(old.index)
    is_blank = _is_blank(old) | (old.columns == "suggested")
    # Rows that disagree in another column stay apart, and are refused later.
    is_consistent = (is_blank | _is_blank(new) | (old == new)).all(axis=1).to_numpy()
    labels = labels.copy()
    labels.loc[old.index[is_consistent]] = old.mask(is_blank, new)[is_consistent]
    merged_lines = pairs["line_new"][is_consistent]
    return rows.drop(index=merged_lines), labels.drop(index=merged_lines)


def _is_blank(labels: pd.DataFrame) -> pd.DataFrame:
    return labels.isna() | labels.map(lambda cell: cell in ("", 0, ()))


def subtract_covered(rows: pd.DataFrame, labelled: pd.Series, min_seconds: float) -> pd.DataFrame:
    """Replace each unlabelled row by its parts outside the file's labelled and nested rows.

    VAD then finds no speech twice.
    """
    start, end = rows["start"].to_numpy(), rows["end"].fillna(np.inf).to_numpy()
    is_labelled_row = labelled.to_numpy()
    remainders = [[(row, start[row], end[row])] for row in range(len(rows))]
    for group in rows.groupby(RECORDING).indices.values():
        group = group[np.argsort(start[group])]
        for row in group[~is_labelled_row[group]] if len(group) > 1 else ():
            is_nested = (start[group] >= start[row]) & (end[group] <= end[row]) & (group != row)
            overlaps = (start[group] < end[row]) & (end[group] > start[row])
            if (covering := group[overlaps & (is_nested | is_labelled_row[group])]).size:
                gap_starts = np.maximum.accumulate([start[row], *end[covering]])
                gaps = zip(gap_starts, [*start[covering], end[row]], strict=True)
                remainders[row] = [(row, *gap) for gap in gaps if gap[1] > gap[0] + min_seconds]
    parts = np.array([part for parts in remainders for part in parts]).reshape(-1, 3)
    ends = np.where(np.isinf(parts[:, 2]), np.nan, parts[:, 2])
    origin = parts[:, 0].astype(int)
    is_remainder = (parts[:, 1] > start[origin]) | (parts[:, 2] < end[origin])
    return rows.iloc[origin].assign(start=parts[:, 1], end=ends, is_remainder=is_remainder)
