"""Resolves overlapping segments into disjoint intervals per speaker, and sums their durations."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd

# Times are rounded to microseconds, so that adjacent boundaries compare equal.
DECIMALS = 6
GROUP_COLUMNS = ["corpus", "recording", "file", "speaker"]
DURATION_COLUMNS = ["seconds", "seconds_by_people", "seconds_by_model"]


@dataclass(frozen=True)
class LabelledSegments:
    """Segments with a model's predictions and any human annotations."""

    rows: pd.DataFrame
    """`recording, file, speaker, start, end`, and either `label` or `rating, low, high`.
    `annotation` may be missing. Windows also have a centre `time` and a hop `step`."""
    target: str
    classes: Sequence[str]
    """Empty for ratings."""

    def compute_intervals(self, prefer_annotations: bool = False) -> pd.DataFrame:
        """Return `rows` cut into time-ordered intervals that are disjoint per file and speaker.

        The new column `value` is the prediction. With `prefer_annotations`, it is the annotation
        wherever there is one, which the column `is_annotated` marks.
        """
        rows = self.rows.reset_index(drop=True)
        predictions = rows["label" if self.classes else "rating"]
        rows["is_annotated"] = rows["annotation"].notna() & prefer_annotations
        rows["value"] = predictions
        if prefer_annotations:
            rows["value"] = rows["annotation"].where(rows["is_annotated"], predictions)
        start, end = rows["start"].to_numpy(float), rows["end"].to_numpy(float)
        # A window covers one step around its centre. The outermost extend to the recording's ends.
        time, step = rows.reindex(columns=["time", "step"]).to_numpy(float).T
        centre = np.where(step > 0, time, (start + end) / 2)
        start = np.where(time - start > step, time - step / 2, start)
        end = np.where(end - time > step, time + step / 2, end)
        times = np.column_stack([start, end, centre]).round(DECIMALS).tolist()
        has_priority = rows["is_annotated"].tolist()
        intervals: list[list[float]] = []
        for indices in rows.groupby(["file", "speaker"], sort=False).indices.values():
            for index, onset, offset in _resolve_overlaps(indices.tolist(), times, has_priority):
                if intervals and intervals[-1][0] == index and intervals[-1][2] == onset:
                    intervals[-1][2] = offset
                else:
                    intervals.append([index, onset, offset])
        row_indices, start, end = np.reshape(intervals, (-1, 3)).T
        rows = rows.iloc[row_indices.astype(int)]
        return rows.assign(start=start, end=end).reset_index(drop=True)


def _resolve_overlaps(
    indices: list[int], times: list[list[float]], has_priority: list[bool]
) -> Iterator[tuple[int, float, float]]:
    """Yield (row index, start, end), giving each instant to the covering row of nearest centre.

    `times` has each row's start, end and centre. Rows with `has_priority` exclude the others.
    """
    pending = sorted(indices, key=lambda index: times[index][0], reverse=True)
    active: list[int] = []
    for onset, offset in pairwise(sorted({time for i in indices for time in times[i][:2]})):
        while pending and times[pending[-1]][0] <= onset:
            active.append(pending.pop())
        active = [index for index in active if times[index][1] > onset]
        # Among rows with one centre the last to start wins, as it is the shortest.
        candidates = [index for index in active if has_priority[index]] or active
        by_centre = {times[index][2]: index for index in candidates}
        centres = sorted(by_centre)
        midpoints = (round((left + right) / 2, DECIMALS) for left, right in pairwise(centres))
        edges = [onset, *(min(max(edge, onset), offset) for edge in midpoints), offset]
        for centre, (start, end) in zip(centres, pairwise(edges), strict=False):
            if start < end:
                yield by_centre[centre], start, end


def merge_adjacent_intervals(intervals: pd.DataFrame) -> pd.DataFrame:
    """Merge each run of touching intervals that have the same file, speaker and value."""
    keys = intervals[["file", "speaker", "value"]]
    continues = keys.eq(keys.shift()).all(axis=1) & intervals["start"].eq(intervals["end"].shift())
    ends = intervals["end"].groupby((~continues).cumsum()).max()
    return intervals[~continues].assign(end=ends.to_numpy())


def compute_totals(segments: LabelledSegments) -> pd.DataFrame:
    """Return the time in each class, or the duration-weighted mean and SD of the rating.

    Rows are per recording and speaker. Annotations take precedence over predictions.
    """
    intervals = segments.compute_intervals(prefer_annotations=True)
    keys = [name for name in GROUP_COLUMNS if name in intervals]
    intervals["seconds"] = seconds = intervals["end"] - intervals["start"]
    intervals["seconds_by_people"] = seconds * intervals["is_annotated"]
    intervals["seconds_by_model"] = seconds * ~intervals["is_annotated"]
    if segments.classes:
        labels = list(dict.fromkeys([*segments.classes, *intervals["value"]]))
        groups = intervals[keys].drop_duplicates().sort_values(keys)
        table = groups.merge(pd.DataFrame({"label": labels}), how="cross")
        by_label = intervals.assign(label=intervals["value"]).groupby([*keys, "label"])
        table = table.join(by_label[DURATION_COLUMNS].sum(), on=[*keys, "label"])
        table = table.fillna(dict.fromkeys(DURATION_COLUMNS, 0.0))
        table["share"] = table["seconds"] / table.groupby(keys)["seconds"].transform("sum")
    else:
        ratings = intervals["value"].astype(float)
        intervals = intervals.assign(mean=seconds * ratings, square=seconds * ratings**2)
        sums = intervals.groupby(keys)[[*DURATION_COLUMNS, "mean", "square"]].sum()
        mean = sums["mean"] / sums["seconds"]
        sd = np.sqrt((sums["square"] / sums["seconds"] - mean**2).clip(lower=0))
        table = sums[DURATION_COLUMNS].assign(mean_rating=mean, sd_over_time=sd).reset_index()
    return table.round(dict.fromkeys(DURATION_COLUMNS, 3)).round(DECIMALS)
