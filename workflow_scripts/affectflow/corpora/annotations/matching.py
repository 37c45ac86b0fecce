"""Matching of answers to segments by item code, name, file, speaker and time."""

import math
from collections import defaultdict
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from affectflow.core.item_codes import ITEM, hash_speaker
from affectflow.core.names import is_same_speaker, normalise_speaker, parse_channel
from affectflow.corpora.annotations.items import DETECTED_SEGMENT_SUFFIX, item_code
from affectflow.corpora.annotations.reading import Annotations
from affectflow.corpora.annotations.utterances import find_target_speakers

KEY = ["item", "segment", "file", "speaker", "channel", "start", "end"]
# An interval equals a segment if their overlap is at least this fraction of each.
MIN_OVERLAP_FRACTION = 0.8
NO_ROWS = np.array([], dtype=int)


class SegmentIndex:
    """Finds segments by an answer's `file` and times, and by its `segment` within that file."""

    def __init__(self, segments: pd.DataFrame, annotations: Annotations, is_cut: bool) -> None:
        """Unless `is_cut`, a row of `segments` is a span that may yield several segments."""
        self._annotations, self.is_cut = annotations, is_cut
        self.start = segments["start"].to_numpy(float)
        self.end = segments["end"].fillna(np.inf).to_numpy(float)
        self.time = segments["time"].to_numpy(float) if is_cut and "time" in segments else None
        self._channel = segments["channel"].to_numpy()
        self._speaker = segments["speaker"].to_numpy(object)
        names = segments["segment"].tolist()
        self._by_item = {item_code(name): row for row, name in enumerate(names)}
        self._by_segment = {name: row for row, name in enumerate(names)}
        self._by_file = segments.groupby("file").indices
        self._by_parent = segments.groupby("span").indices | segments.groupby("recording").indices
        self.find_rows = cache(self._find_rows)
        # A spreadsheet turns the name 007 into 7.
        self._names_by_key = defaultdict(list)
        for name in {
            *self._by_parent,
            *(segment for segment in names if not DETECTED_SEGMENT_SUFFIX.search(segment)),
        }:
            self._names_by_key[normalise_speaker(name)].append(name)

    def match(self, answers: pd.DataFrame) -> pd.DataFrame:
        """Return a table of `answer` index, matched segment `row` and that row's `coverage`."""
        keys = answers.groupby(KEY, dropna=False, sort=False).ngroup()
        distinct = answers[KEY].assign(key=keys).drop_duplicates("key")
        part_counts = distinct.groupby("file")["segment"].nunique().to_dict()
        matches = [
            (answer.key, row, coverage)
            for answer in distinct.itertuples(index=False)
            for row, coverage in self._find_coverage(answer, part_counts[answer.file])
        ]
        rows = pd.DataFrame(matches, columns=["key", "row", "coverage"])
        rows = rows.astype({"key": int, "row": int, "coverage": float})
        return pd.DataFrame({"answer": answers.index, "key": keys.to_numpy()}).merge(rows)

    def _find_rows(self, segment: str, file: str, speaker: str, channel: str) -> np.ndarray:
        """Return the rows of `segment` or `file`, filtered by `speaker` and `channel`."""
        rows = self._by_parent.get(self._resolve_name(segment), NO_ROWS)
        if file or (segment and not len(rows)):
            # A segment's name chooses among the files that `file` could mean, and among no others.
            files = self._annotations.find_audio(file or segment)
            in_files = [self._by_file.get(path, NO_ROWS) for path in files]
            if len(rows):
                rows = np.intersect1d(rows, np.concatenate([NO_ROWS, *in_files]))
            if not len(rows):
                rows = in_files[0] if len(files) == 1 else self._by_parent.get(file, NO_ROWS)
        if number := parse_channel(channel):
            rows = rows[np.isin(self._channel[rows], (0, number))]
        return self._filter_speaker(speaker, rows) if speaker and len(rows) else rows

    def _filter_speaker(self, speaker: str, rows: np.ndarray) -> np.ndarray:
        names = pd.unique(self._speaker[rows])
        if matches := [name for name in names if is_same_speaker(str(name), speaker)]:
            return rows[np.isin(self._speaker[rows], matches)]
        if (number := parse_channel(speaker)) and self._channel[rows].all():
            return rows[self._channel[rows] == number]
        # A recording's only speaker may have an alias, unless answers also use the corpus's name.
        is_other = len(names) > 1 or self._has_answers(str(names[0]))
        return NO_ROWS if is_other else rows

    def _has_answers(self, speaker: str) -> bool:
        key = normalise_speaker(speaker)
        return not self._annotations.annotated_speakers.isdisjoint((key, key.rpartition("/")[2]))

    def _resolve_name(self, name: str) -> str:
        if not name or name in self._by_segment or name in self._by_parent:
            return name
        stem = name if self.is_cut else DETECTED_SEGMENT_SUFFIX.sub("", name)
        candidates = self._names_by_key.get(normalise_speaker(stem), [])
        return candidates[0] if len(candidates) == 1 else name

    def _find_coverage(self, answer: Any, part_count: int) -> list[tuple[int, float]]:
        """Return `(row, coverage)` pairs. `part_count` segments are named in the answer's file."""
        item, segment, file, speaker, channel, start, end, _ = answer
        is_timed = not (math.isnan(start) and math.isnan(end))
        start, end = 0 if math.isnan(start) else start, math.inf if math.isnan(end) else end
        row = self._by_item.get(item.lower(), self._by_segment.get(self._resolve_name(segment), -1))
        # After resegmentation, a name may refer to a different segment.
        is_in_file = row >= 0 and (not file or row in self.find_rows(segment, file, "", ""))
        if is_in_file and (
            not is_timed or self._compute_coverage(np.array([row]), start, end) >= 0.5
        ):
            return [(row, 1)]
        rows = self.find_rows(segment, file, speaker, channel)
        if not is_timed:
            # An answer on a removed segment does not apply to the remainder of its file.
            is_part = len(rows) > 1 or part_count > 1 or DETECTED_SEGMENT_SUFFIX.search(segment)
            is_unknown = self._resolve_name(segment) not in self._by_parent
            is_removed = file and (item or segment) and is_unknown
            return [] if is_removed and is_part else [(row, 1) for row in rows.tolist()]
        if code := ITEM.match(item):
            rows = rows[(self.start[rows] < end) & (self.end[rows] > start)]
            is_speaker = [hash_speaker(name) == code["speaker"] for name in self._speaker[rows]]
            rows = rows[is_speaker] if any(is_speaker) else rows
            is_exact = abs(self.start[rows] - start) + abs(self.end[rows] - end) < 0.002
            if is_exact.any():
                return [(row, 1) for row in rows[is_exact].tolist()]
        if start == end:
            return [(row, 1) for row in self._find_rows_at(rows, start).tolist()]

        coverage = self._compute_coverage(rows, start, end)
        rows, coverage = rows[coverage > 0], coverage[coverage > 0]
        seconds = np.minimum(self.end[rows], end) - np.maximum(self.start[rows], start)
        is_same = coverage >= MIN_OVERLAP_FRACTION
        is_same &= seconds >= MIN_OVERLAP_FRACTION * (end - start)
        speakers = self._speaker[rows]
        if self.time is None and is_same.sum() == 1:
            rows, coverage = rows[is_same], coverage[is_same]
        elif len(set(speakers)) > 1:
            if self.time is not None:
                seconds = np.full(len(rows), (end - start) / len(set(self.time[rows])))
            totals = {name: seconds[speakers == name].sum() for name in set(speakers)}
            is_target = np.isin(speakers, list(find_target_speakers(totals, end - start)))
            rows, coverage = rows[is_target], coverage[is_target]
        return list(zip(rows.tolist(), coverage.tolist(), strict=True))

    def _compute_coverage(self, rows: np.ndarray, start: float, end: float) -> np.ndarray:
        """Return the covered fraction of each segment. Of a window, only its `time` counts."""
        if self.time is not None:
            return np.asarray((self.time[rows] >= start) & (self.time[rows] < end), dtype=float)
        starts, ends = self.start[rows], self.end[rows]
        covered = np.minimum(ends, end) - np.maximum(starts, start)
        return (covered / (ends - starts)).clip(0) if self.is_cut else (covered > 0).astype(float)

    def _find_rows_at(self, rows: np.ndarray, time: float) -> np.ndarray:
        """Return the segment that contains `time`, or the nearest window."""
        rows = rows[(self.start[rows] <= time) & (time < self.end[rows])]
        if self.time is not None and len(rows):
            return rows[[np.abs(self.time[rows] - time).argmin()]]
        return rows if len(set(self._speaker[rows])) == 1 else NO_ROWS
