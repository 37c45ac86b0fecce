"""Segments that share audio, which must never lie on both sides of a split."""

import os
from collections.abc import Iterator

import pandas as pd

from affectflow.core.groups import compute_dyads, join_groups
from affectflow.core.types import Exclusion
from affectflow.media.matching import find_matches

# Tolerance in seconds for the overlap of consecutive turns with rounded times.
MAX_ROUNDING_OVERLAP = 0.02
MIN_COPY_FRACTION = 0.8

Link = tuple[int, int, bool]
"""Two rows that share audio, and whether they are copies rather than a partial overlap."""


def resolve_shared_audio(
    segments: pd.DataFrame, cuts: pd.DataFrame
) -> tuple[pd.DataFrame, list[Exclusion], list[str]]:
    """Return the segments to keep, the exclusions, and notes.

    Copies under different speakers are all excluded, since the true speaker is unknown. Other
    segments that share audio get one `audio_group`, which makes partners of their speakers.
    """
    segments = segments.drop(columns="audio_group", errors="ignore").reset_index(drop=True)
    cuts = cuts.set_index("segment").loc[segments["segment"]].reset_index()
    if "time" in cuts and cuts["time"].notna().any():
        return _resolve_windows(segments, cuts)
    identical = list(_link_identical(cuts["sample_digest"]))
    similar = [*_link_overlapping(cuts), *_link_fingerprints(cuts)]
    # Crosstalk puts one partner's turn inside the other's, so matches within a dyad are not copies.
    dyad = compute_dyads(segments).tolist()
    has_audio = (cuts["sample_digest"] != "").tolist()
    copies = identical + [
        (a, b, copy) for a, b, copy in similar if copy and has_audio[a] and dyad[a] != dyad[b]
    ]

    excluded = list(_exclude_copies(segments, copies))
    keep_mask = (~segments["segment"].isin([line.item for line in excluded])).to_numpy()

    links = [(a, b, copy) for a, b, copy in identical + similar if keep_mask[a] and keep_mask[b]]
    if not links:
        return segments[keep_mask], excluded, []
    segments = segments.assign(audio_group=_label_components(links, segments))[keep_mask]
    note = (
        f"{segments['audio_group'].count():,} segments overlap or repeat another's audio. "
        "They are kept, on one side of each split"
    )
    if joined := int((segments.groupby("audio_group")["speaker"].nunique() > 1).sum()):
        note += f"; in {joined:,} places the speakers differ, and count as partners"
    return segments, excluded, [f"{note}."]


def _resolve_windows(
    segments: pd.DataFrame, cuts: pd.DataFrame
) -> tuple[pd.DataFrame, list[Exclusion], list[str]]:
    """Apply `resolve_shared_audio` to each run of windows, which overlap by design."""
    sorted_cuts = cuts.sort_values(["span", "time"])
    # Unannotated intervals may share a span name. Only the first window of each has a fingerprint.
    is_first = (sorted_cuts["fingerprint"].map(len) > 0) | ~sorted_cuts["span"].duplicated()
    spans = sorted_cuts.groupby(is_first.cumsum())
    runs = cuts.loc[spans.head(1).index].drop(columns="time")
    runs["end"] = spans["end"].transform("max")
    selected_runs, excluded_runs, notes = resolve_shared_audio(segments.loc[runs.index], runs)

    first = spans["segment"].transform("first").sort_index()
    groups = first.map(selected_runs.set_index("segment").get("audio_group", {})).astype("str")
    segments = segments.assign(audio_group=groups.fillna(first))
    reasons = first.map({line.item: line.reason for line in excluded_runs}).dropna()
    excluded = [Exclusion(segments["segment"][row], "", reason) for row, reason in reasons.items()]
    notes = [note.replace("segments", "runs of windows", 1) for note in notes]
    return segments.drop(index=reasons.index), excluded, notes


def _exclude_copies(segments: pd.DataFrame, copies: list[Link]) -> Iterator[Exclusion]:
    """Yield an exclusion for each segment in a component of `copies` with several speakers."""
    rows = segments[["segment", "speaker"]].assign(group=_label_components(copies, segments))
    rows = rows[rows.groupby("group")["speaker"].transform("nunique") > 1]
    for _, group in rows.groupby("group"):
        first, second, *_ = group.drop_duplicates("speaker").itertuples()
        for row in group.itertuples():
            other = second if row.speaker == first.speaker else first
            reason = f"the same audio as another speaker's ({other.segment} of {other.speaker})"
            yield Exclusion(row.segment, "", reason)


def _label_components(links: list[Link], segments: pd.DataFrame) -> pd.Series:
    """Return the representative segment of each row's connected component, or NaN if unlinked."""
    pairs = pd.DataFrame(links, columns=["one", "other", "copy"], dtype=int)
    rows = join_groups(pd.concat([pairs["one"], pairs["other"]]), pd.concat([pairs["one"]] * 2))
    return rows.map(segments["segment"]).reindex(segments.index).astype("str")


def _link_identical(digests: pd.Series) -> Iterator[Link]:
    first: dict[str, int] = {}
    for row, digest in enumerate(digests):
        if digest and first.setdefault(digest, row) != row:
            yield first[digest], row, True


def _link_overlapping(cuts: pd.DataFrame) -> Iterator[Link]:
    """Link segments of one file by time. Only nearly equal intervals are copies."""
    intervals = cuts[["start", "end"]].assign(file=_resolve_paths(cuts))
    active: list[tuple[int, float, float, str]] = []
    for row, start, end, file in intervals.sort_values(["file", "start"]).itertuples():
        min_end = start + MAX_ROUNDING_OVERLAP
        active = [entry for entry in active if entry[3] == file and entry[2] > min_end]
        for other, other_start, other_end, _ in active:
            overlap, union = min(end, other_end) - start, max(end, other_end) - other_start
            yield other, row, overlap >= MIN_COPY_FRACTION * union
        active.append((row, start, end, file))


def _link_fingerprints(cuts: pd.DataFrame) -> Iterator[Link]:
    """Link segments by audio fingerprint. A clip that lies inside another is a copy."""
    files, starts, ends = _resolve_paths(cuts), cuts["start"].tolist(), cuts["end"].tolist()
    for (a, b), fraction in find_matches(cuts["fingerprint"]).items():
        if files[a] != files[b] or min(ends[a], ends[b]) <= max(starts[a], starts[b]):
            yield a, b, fraction >= MIN_COPY_FRACTION


def _resolve_paths(cuts: pd.DataFrame) -> list[str]:
    files = cuts["file"].where(cuts["file"] != "", cuts["recording"])
    return list(files.map({file: os.path.realpath(file) for file in files.unique()}))
