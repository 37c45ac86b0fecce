"""The cross-validation folds of `protocol: train`. The stored model is fitted to all of them."""

import numpy as np
import pandas as pd

from affectflow.core.groups import NEVER_HELD_OUT, assign_group_folds, join_groups
from affectflow.errors import InputError
from affectflow.experiments.train.settings import DEFAULT_FOLDS, TrainExperiment
from affectflow.targets.base import Target


def split_speakers(target: Target, settings: TrainExperiment) -> pd.DataFrame:
    """Return the columns `speaker`, `role` and `fold`. A `test` speaker trains the other folds."""
    # Partners are audible in each other's recordings, so they share a fold.
    dyads = target.items["dyad"].to_numpy(str)
    fold_ids = assign_group_folds(dyads, settings.max_folds, _get_strata(target))
    folds = pd.Series(fold_ids if fold_ids.max() > 0 else NEVER_HELD_OUT, index=target.speakers)
    folds = folds.groupby(level=0).max()
    is_test = folds != NEVER_HELD_OUT
    columns = {"role": np.where(is_test, "test", "train"), "fold": folds[is_test].astype("Int64")}
    return pd.DataFrame(columns, index=folds.index).rename_axis("speaker").reset_index()


def assign_item_folds(
    target: Target, split: pd.DataFrame, settings: TrainExperiment
) -> tuple[str, np.ndarray]:
    """Return the held-out unit and each item's fold.

    The unit is `speaker` if `split` has labels in two folds, or else `recording` or `segment`.
    """
    strata = _get_strata(target)
    speaker_folds = split.set_index("speaker")["fold"].fillna(NEVER_HELD_OUT).astype(int)
    fold_ids = speaker_folds[target.speakers].to_numpy()
    if len(np.unique(fold_ids[target.labelled_mask])) > 1:
        return "speaker", fold_ids
    fold_count = DEFAULT_FOLDS if settings.folds == "speakers" else settings.folds
    for unit in ("recording", "segment"):
        groups = target.items[unit]
        if "audio_group" in target.items:
            groups = groups.map(join_groups(groups, target.items["audio_group"]))
        if (fold_ids := assign_group_folds(groups.to_numpy(str), fold_count, strata)).max() > 0:
            return unit, fold_ids
    raise InputError(
        "all labelled segments overlap or are copies of each other, so none can be held out. "
        "Give segments that do not overlap, or add another recording."
    )


def _get_strata(target: Target) -> np.ndarray:
    """Return `target.compute_strata()`, or raise `InputError` for fewer than two classes."""
    strata, classes = target.compute_strata(), target.observed_classes
    if len(classes) < 2:
        actual = f"only '{classes[0]}'" if classes else "no labels"
        raise InputError(f"train needs two classes or more, and '{target.name}' has {actual}.")
    return strata
