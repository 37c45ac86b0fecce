"""The split of speakers into the training pool and the test set, and its validation."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from affectflow.core.names import find_speakers
from affectflow.datasets.selection import validate_speaker_normalisation
from affectflow.errors import InputError
from affectflow.experiments.semi_supervised.settings import LINEAR_METHODS, SslExperiment
from affectflow.targets.base import Target
from affectflow.targets.ratings import MIN_RATED_ITEMS, RatingTarget

MAX_SVM_ITEMS = 8000
"""An SVM stores the kernel matrix of its training set, which takes 0.5 GB at this size."""


def split_speakers(target: Target, settings: SslExperiment) -> pd.DataFrame:
    """Return each `speaker` with a `role`: `pool`, `test`, or a test speaker's unused `partner`."""
    dyads = target.items.groupby("speaker")["dyad"].first()
    labelled_dyads = dyads[np.unique(target.speakers[target.labelled_mask])]
    if labelled_dyads.nunique() < 2:
        raise InputError(
            f"ssl needs labels of '{target.name}' from two speakers or more who are not "
            "partners: one for training and one for testing."
        )
    if settings.test_speakers:
        test_speakers = find_speakers(settings.test_speakers, target.speakers)
        if unlabelled := [name for name in test_speakers if name not in labelled_dyads.index]:
            raise InputError(f"test speaker {', '.join(unlabelled)} has no labels to score on.")
    else:
        test_speakers = _sample_test_speakers(labelled_dyads, settings.split_seed)
    roles = pd.Series("pool", index=dyads.index, name="role")
    roles[dyads.isin(dyads[test_speakers])] = "partner"
    roles[test_speakers] = "test"
    split = roles.reset_index()
    validate_split(target, split, settings)
    return split


def get_pool_and_test_rows(
    target: Target, split: pd.DataFrame, settings: SslExperiment
) -> tuple[np.ndarray, np.ndarray]:
    """Return the row indices of the pool, and of all items of the test speakers."""
    roles = target.items["speaker"].map(split.set_index("speaker")["role"]).to_numpy()
    eligible_mask = target.labelled_mask | (settings.pool == "all")
    return np.flatnonzero((roles == "pool") & eligible_mask), np.flatnonzero(roles == "test")


def validate_split(target: Target, split: pd.DataFrame, settings: SslExperiment) -> None:
    """Raise `InputError` if the pool or the test set cannot support `settings`."""
    rows = get_pool_and_test_rows(target, split, settings)
    pool, test = map(target.drop_unobserved_classes().select_rows, rows)
    _VALIDATORS[target.target_type](pool, test, settings)
    validate_speaker_normalisation(target, settings.normalise)


def count_final_training_items(settings: SslExperiment, label_count: int, pool: Target) -> int:
    """Return the training set size in a loop's last round if every class fills its quota."""
    quota = settings.per_round // len(pool.classes)
    return min(len(pool.items), label_count + settings.rounds * quota * len(pool.classes))


def _validate_ratings(pool: RatingTarget, test: RatingTarget, settings: SslExperiment) -> None:
    if unsupported := [name for name in settings.methods if name not in LINEAR_METHODS]:
        raise InputError(
            f"'{pool.name}' holds ratings, and these methods learn only classes: "
            f"{', '.join(unsupported)}. Remove them from `methods`, or name a target with classes."
        )
    pool.validate_ratings("in the pool, ")
    test.validate_ratings("among the test speakers, ")
    unit_count = len(np.unique(pool.assign_label_units()[pool.labelled_mask]))
    if settings.label_counts[0] < MIN_RATED_ITEMS or settings.label_counts[-1] > unit_count:
        raise InputError(
            f"labels_per_class is {settings.labels_per_class}. For ratings it counts "
            f"{pool.budget_unit}, and must be at least {MIN_RATED_ITEMS} and at most the "
            f"{unit_count} that the pool has."
        )


def _validate_classes(pool: Target, test: Target, settings: SslExperiment) -> None:
    class_count, budget = len(pool.classes), settings.label_counts[-1]
    if class_count < 2:
        raise InputError(f"ssl needs two classes or more, and '{pool.name}' has one.")
    class_sizes = zip(pool.classes, pool.votes.sum(axis=0).astype(int), strict=True)
    if shortfalls := [f"{size} of '{name}'" for name, size in class_sizes if size < budget]:
        raise InputError(
            f"labels_per_class is {budget}, but the pool's speakers have {', '.join(shortfalls)}. "
            "Lower it, choose other test_speakers, or merge rare classes."
        )
    if len(test.observed_classes) < 2:
        raise InputError(
            "the test speakers' labels name fewer than two classes. "
            "Set test_speakers, or another split_seed."
        )
    if not settings.runs_loops:
        return
    if settings.per_round < class_count:
        raise InputError(f"per_round is {settings.per_round}, less than the {class_count} classes.")
    item_count = count_final_training_items(settings, budget * class_count, pool)
    if item_count > MAX_SVM_ITEMS and {"svm", "svm_paper"} & set(settings.models):
        raise InputError(
            f"the last round would train an SVM on {item_count} items, and the limit is "
            f"{MAX_SVM_ITEMS}. Lower rounds or per_round, or set `models: [rnn, logistic]`."
        )


def _sample_test_speakers(dyads: pd.Series, seed: int) -> list[str]:
    """Sample dyads until they contain a third of the speakers, leaving at least one dyad."""
    order = np.random.default_rng(seed).permutation(np.unique(dyads))
    dyad_count = np.searchsorted(dyads.value_counts()[order].cumsum(), round(len(dyads) / 3)) + 1
    return list(dyads.index[dyads.isin(order[: min(dyad_count, len(order) - 1)])])


_VALIDATORS: dict[str, Callable[..., None]] = {
    "classes": _validate_classes,
    "ratings": _validate_ratings,
}
