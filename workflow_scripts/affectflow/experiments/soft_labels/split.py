"""The speaker-independent folds of `protocol: soft_labels`, and the validation of its target."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from affectflow.core.groups import assign_group_folds
from affectflow.core.names import find_speakers
from affectflow.datasets.selection import validate_speaker_normalisation
from affectflow.errors import InputError
from affectflow.experiments.soft_labels.settings import DEFAULT_METHODS, SoftLabelsExperiment
from affectflow.targets.base import Target
from affectflow.targets.ratings import RatingTarget

MAX_FOLDS = 1000


def split_speakers(target: Target, settings: SoftLabelsExperiment) -> pd.DataFrame:
    """Return `speaker, role, fold`. A `test` speaker is scored in its fold and trains the rest."""
    VALIDATORS[target.target_type](target, settings)
    noun = target.noun.removeprefix("raters' ")
    dyads = target.items[target.labelled_mask].groupby("speaker")["dyad"].first()
    if len(dyads) < 2:
        raise InputError(f"soft_labels needs {noun} on two speakers or more: one to leave out.")
    validate_speaker_normalisation(target, settings.normalise)

    table = pd.DataFrame({"role": "unused"}, index=np.unique(target.speakers))
    if settings.test_speakers:
        test_speakers = find_speakers(settings.test_speakers, target.speakers)
        if unlabelled := [name for name in test_speakers if name not in dyads.index]:
            raise InputError(f"test speaker {', '.join(unlabelled)} has no {noun} to score on.")
        train_speakers = dyads.index[~dyads.isin(dyads[test_speakers])]
        if train_speakers.empty:
            raise InputError(f"the test speakers and their partners leave no {noun} to train on.")
        table.loc[train_speakers, "role"] = "train"
        folds = pd.Series(0, test_speakers)
    elif settings.folds:
        if settings.folds > dyads.nunique():
            raise InputError(
                f"folds is {settings.folds}, but only {dyads.nunique()} speakers or pairs of "
                f"partners have {noun}."
            )
        rng = np.random.default_rng(settings.split_seed)
        folds = pd.Series(assign_group_folds(dyads.to_numpy(), settings.folds, rng), dyads.index)
    elif "paper" in settings.methods:
        folds = pd.Series(range(len(dyads)), dyads.index)
    elif dyads.nunique() > 1:
        folds = pd.Series(pd.factorize(dyads)[0], dyads.index)
    else:
        raise InputError(
            f"all speakers with {noun} are partners, or their turns overlap, so none can be left "
            "out. On votes, `methods: paper` separates them, as Kim and Kim did."
        )
    if folds.nunique() > MAX_FOLDS:
        raise InputError(f"{folds.nunique()} folds, and the limit is {MAX_FOLDS}. Set `folds: 10`.")
    table.loc[folds.index, "role"] = "test"
    table["fold"] = folds.astype("Int64")
    return table.rename_axis("speaker").reset_index()


def assign_item_folds(target: Target, split: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Return a mask of the labelled items in `split`, and each item's test fold or -1."""
    speakers = split.set_index("speaker").reindex(target.speakers)
    used_mask = speakers["role"].isin(["train", "test"]).to_numpy() & target.labelled_mask
    folds = np.where(used_mask, speakers["fold"].fillna(-1).to_numpy(dtype=int), -1)
    if len(np.unique(folds[used_mask])) < 2:
        raise InputError(
            f"too few items with {target.noun} have every view of the experiment: none is left to "
            f"{'train' if (folds >= 0).any() else 'test'} on. See the corpus's excluded.csv."
        )
    return used_mask, folds


def iter_block_folds(folds: np.ndarray, block_count: int) -> Iterator[np.ndarray]:
    """Group the folds round-robin into blocks, and yield `folds` with -1 outside each block."""
    fold_ids = np.unique(folds[folds >= 0])
    for block_index in range(min(block_count, len(fold_ids))):
        yield np.where(np.isin(folds, fold_ids[block_index::block_count]), folds, -1)


def _reject_target(target: Target, settings: SoftLabelsExperiment) -> None:
    location = "" if target.corpora is None else " in one of the corpora"
    raise InputError(
        f"soft_labels needs raters' votes, and '{target.name}' has none{location}. A manifest "
        "gives them in `votes_<class>` or `rater_<id>` columns."
    )


def _validate_votes(target: Target, settings: SoftLabelsExperiment) -> None:
    if not target.observed_classes:
        _reject_target(target, settings)
    if len(target.observed_classes) < 2:
        raise InputError("all votes name one class, so there is nothing to learn.")
    requested = [*(settings.accuracy_classes or []), *filter(None, [settings.noisy_class])]
    if unknown := [name for name in requested if name not in target.classes]:
        raise InputError(
            f"unknown class {', '.join(unknown)}. The votes have: {', '.join(target.classes)}."
        )


def _validate_ratings(target: RatingTarget, settings: SoftLabelsExperiment) -> None:
    target.validate_ratings()
    for corpus in target.labelled_corpora or ["the corpus"]:
        if target.matrix.counts[target.get_corpus_mask(corpus)].max() < 2:
            raise InputError(
                f"soft_labels compares every rater with their mean, and {corpus} has only one "
                f"number an item for '{target.name}'. Give each rater's, in `rater_<id>` columns "
                "or under `annotations`, or use `protocol: train` or `ssl`."
            )
    requested = set() if settings.methods == DEFAULT_METHODS else {*settings.methods}
    unsupported: list[str] = [*sorted(requested & {"paper", *settings.elm_methods})]
    unsupported += [key for key in ("accuracy_classes", "noisy_class") if getattr(settings, key)]
    if unsupported:
        raise InputError(
            f"'{target.name}' holds ratings, and these are only for classes: "
            f"{', '.join(unsupported)}. Remove them, or name a target that has votes."
        )
    if "auto" not in settings.methods:
        raise InputError(f"'{target.name}' holds ratings, so `methods` must include auto.")


VALIDATORS: dict[str, Any] = {
    "classes": _reject_target,
    "votes": _validate_votes,
    "ratings": _validate_ratings,
}
