"""Connected components of speakers who must stay together, and their assignment to folds."""

import numpy as np
import pandas as pd

NEVER_HELD_OUT = -1


def join_groups(members: pd.Series, groups: pd.Series) -> pd.Series:
    """Return each member's connected component, named after its first group in sort order.

    `members` and `groups` are aligned, with one membership in each row.
    """
    pairs = pd.DataFrame({"member": members.to_numpy(), "group": groups.to_numpy()})
    pairs = pairs.dropna().drop_duplicates()
    component, names = pd.factorize(pairs["group"], sort=True)
    member, group = pd.factorize(pairs["member"])[0], component
    while True:
        by_member = pd.Series(component).groupby(member).transform("min")
        min_component = by_member.groupby(group).min().to_numpy()
        # Pointer jumping: indexing twice makes a long chain converge in few iterations.
        previous, component = component, min_component[min_component][group]
        if (component == previous).all():
            return pd.Series(names[component], index=pairs["member"]).groupby(level=0).first()


def compute_dyads(segments: pd.DataFrame) -> pd.Series:
    """Return each segment's group of speakers, joined by `dyad` and by overlapping audio."""
    speakers = segments["speaker"]
    links = segments.reindex(columns=["speaker", "dyad", "audio_group"])
    if links[["dyad", "audio_group"]].isna().all(axis=None):
        return speakers.astype("str")
    overlaps = links[links.groupby("audio_group")["speaker"].transform("nunique") > 1]
    groups = join_groups(
        pd.concat([speakers, overlaps["speaker"]]),
        pd.concat([links["dyad"].astype("str"), "with " + overlaps["audio_group"].astype("str")]),
    )
    # An unpaired speaker `1` must not collide with the dyad `1`.
    singletons = speakers.mask(speakers.isin(groups), speakers + " alone")
    return speakers.map(groups).astype("str").fillna(singletons)


def assign_group_folds(
    groups: np.ndarray, folds: int, order: np.random.Generator | np.ndarray
) -> np.ndarray:
    """Return each item's fold for grouped k-fold cross-validation, assigned round-robin.

    `order` is a generator that shuffles the groups, or the votes of shape `(n_items, n_classes)`.
    Votes sort the groups by their rarest class, which stratifies it, and a group without votes gets
    `NEVER_HELD_OUT`.
    """
    names, group = np.unique(groups, return_inverse=True)
    if isinstance(order, np.random.Generator):
        return np.asarray(order.permutation(len(names))[group] % folds)
    totals = np.zeros((len(names), order.shape[1]))
    np.add.at(totals, group, order)
    rarest_first = np.argsort((totals > 0).sum(axis=0), kind="stable")
    rarest = (totals[:, rarest_first] > 0).argmax(axis=1)
    group_order = np.lexsort((-totals.sum(axis=1), rarest))
    group_order = group_order[totals[group_order].any(axis=1)]
    fold_ids = np.full(len(names), NEVER_HELD_OUT)
    fold_ids[group_order] = np.arange(len(group_order)) % folds
    return np.asarray(fold_ids[group])
