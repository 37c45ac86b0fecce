"""Unions and differences of time intervals."""

import math
from bisect import bisect_right
from collections.abc import Iterable

Interval = tuple[float, float]


def merge_intervals(intervals: Iterable[Interval], max_gap: float = 0) -> list[Interval]:
    """Return the intervals in order, merged where they are at most `max_gap` apart."""
    merged: list[Interval] = []
    for start, end in sorted(intervals):
        if merged and start <= merged[-1][1] + max_gap:
            merged[-1] = merged[-1][0], max(merged[-1][1], end)
        else:
            merged.append((start, end))
    return merged


def subtract_intervals(removed: list[Interval], start: float, end: float) -> list[Interval]:
    """Return the parts of `start` to `end` outside `removed`, which is sorted and disjoint."""
    parts = []
    for index in range(max(bisect_right(removed, (start, math.inf)) - 1, 0), len(removed)):
        removed_start, removed_end = removed[index]
        if removed_start >= end:
            break
        parts.append((start, removed_start))
        start = max(start, removed_end)
    return [part for part in [*parts, (start, end)] if part[1] > part[0]]
