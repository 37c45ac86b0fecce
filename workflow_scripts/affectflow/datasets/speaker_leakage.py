"""Prevent leakage through a speaker whose recording occurs in two corpora."""

from collections.abc import Collection
from dataclasses import replace

import pandas as pd

from affectflow.core.groups import join_groups
from affectflow.errors import InputError
from affectflow.targets.base import Target

DUPLICATE_COLUMNS = ["corpus", "segment", "other_corpus", "other_segment"]
"""Each pair occurs in both orders. For a stored model, `other_segment` is empty."""
NO_DUPLICATES = pd.DataFrame(columns=DUPLICATE_COLUMNS, dtype="str")
MAX_LISTED_SPEAKERS = 10


def drop_seen_speakers(
    part: Target,
    name: str,
    seen_corpora: Collection[str],
    duplicates: pd.DataFrame,
    notes: list[str],
) -> Target:
    """Drop the dyads of the corpus `name` that have a duplicate in one of `seen_corpora`."""
    pairs = duplicates[
        (duplicates["corpus"] == name) & duplicates["other_corpus"].isin(seen_corpora)
    ]
    pairs = pairs[pairs["segment"].isin(part.items["segment"])]
    if pairs.empty:
        return part
    dyads, summary = part.items["dyad"], _describe_pairs(pairs)
    is_seen = dyads.isin(dyads[part.items["segment"].isin(pairs["segment"])]).to_numpy()
    if is_seen.mean() > 0.5:
        raise InputError(
            f"{summary}. Their speakers have {is_seen.sum():,} of its {len(is_seen):,} items, so "
            "the model would have heard most of what it is scored on. Use only one of the two."
        )
    speakers = sorted(set(part.speakers[is_seen]))
    notes.append(
        f"{summary}. So all {is_seen.sum():,} items of these speakers are left out of it: "
        f"{', '.join(speakers[:MAX_LISTED_SPEAKERS])}"
        f"{' and others' * (len(speakers) > MAX_LISTED_SPEAKERS)}."
    )
    return part.select_rows(~is_seen)


def merge_dyads(target: Target, duplicates: pd.DataFrame, notes: list[str]) -> Target:
    """Merge the dyads of joined corpora that share a recording, so that no split parts them."""
    dyads = target.items.set_index("segment")["dyad"]
    first, second = (
        (duplicates[f"{side}corpus"] + "/" + duplicates[f"{side}segment"]).map(dyads)
        for side in ("", "other_")
    )
    if not (mask := first.notna() & second.notna()).any():
        return target
    for (name, other_name), pairs in duplicates[mask].groupby(["corpus", "other_corpus"]):
        summary = _describe_pairs(pairs)
        if pairs["segment"].nunique() > (target.corpora == name).sum() / 2:
            raise InputError(f"{summary}. That is most of it; use only one of the two.")
        if name < other_name:
            notes.append(f"{summary}. Their speakers stay on one side of each split.")
    components = join_groups(pd.concat([first[mask], second[mask]]), pd.concat([first[mask]] * 2))
    merged_dyads = target.items["dyad"].map(components).fillna(target.items["dyad"])
    return replace(target, items=target.items.assign(dyad=merged_dyads))


def _describe_pairs(pairs: pd.DataFrame) -> str:
    example, other_corpora = pairs.iloc[0], ", ".join(pairs["other_corpus"].unique())
    location, counterpart = f"among those that {other_corpora} learnt from", ""
    if example.other_segment:
        location, counterpart = f"in {other_corpora}", f", which is {example.other_segment} there"
    return (
        f"{pairs['segment'].nunique():,} of the segments of {example.corpus} are also {location}, "
        f"such as {example.segment}{counterpart}"
    )
