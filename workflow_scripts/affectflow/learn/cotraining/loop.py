"""Algorithms 1 and 2 of Zhang et al. (2018), as one loop over any views, models and classes."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy.special import entr

Scale = Callable[[np.ndarray], np.ndarray]
Predictor = Callable[[Any], np.ndarray]
"""A fitted model, from its trainer's prepared samples to `(n_samples, n_classes)` probabilities."""


class Samples(NamedTuple):
    features: np.ndarray  # Raw values, which may be NaN.
    previous: np.ndarray | None = None  # The row of each one's preceding segment, or -1.


class Trainer(Protocol):
    """Fits one kind of model to one pool, which it preprocesses once."""

    pool: Any

    def prepare(self, samples: Samples) -> Any:
        """Preprocess other samples into the form of `pool`."""

    def fit(self, labellings: Sequence[np.ndarray], seed: Sequence[int]) -> list[Predictor]:
        """Fit a model to each labelling of the pool, in which every class from 0 occurs."""


class Member(NamedTuple):
    model: str
    columns: tuple[int, ...]


class Loop(NamedTuple):
    voters: tuple[Member, ...]
    scored: tuple[Member, ...]  # They train on the voters' pseudo-labels, and are evaluated.
    enhanced: bool  # Whether each round reselects all pseudo-labels, or only adds to them.
    joint: bool = True  # Whether the voters select jointly, or in turns as in classic co-training.


class Round(NamedTuple):
    loop: Loop
    iteration: int
    pseudo_labels: np.ndarray  # For each row of the pool; -1 if labelled or not selected.
    predictors: dict[Member, Predictor]  # The scored members, trained with `pseudo_labels`.


def run_loops(
    loops: Iterable[Loop],
    trainers: Mapping[Member, Trainer],
    y: np.ndarray,
    *,
    rounds: int,
    per_round: int,
    seed: int,
) -> Iterator[Round]:
    """Yield rounds 0 to `rounds` of each loop. The loops run in lockstep, to share fits.

    `y` holds the pool's class indices, with -1 where unlabelled.
    """
    quota = per_round // (y.max() + 1)
    selected = {loop: np.full_like(y, -1) for loop in loops}
    for iteration in range(rounds + 1):
        labellings = {loop: np.maximum(y, labels) for loop, labels in selected.items()}
        fitted = _fit_members(labellings, trainers, (seed, iteration), voting=iteration < rounds)
        for loop, predictors in fitted.items():
            scored = {member: predictors[member] for member in loop.scored}
            yield Round(loop, iteration, selected[loop], scored)
            if iteration == rounds:
                continue
            votes = np.array([predictors[voter](trainers[voter].pool) for voter in loop.voters])
            select = select_jointly if loop.joint else select_in_turns
            next_labels = np.full_like(y, -1) if loop.enhanced else selected[loop].copy()
            candidate_mask = (y < 0) & (next_labels < 0)
            count = quota * (iteration + 1) if loop.enhanced else quota
            next_labels[candidate_mask] = select(votes[:, candidate_mask], count)
            selected[loop] = next_labels


def _fit_members(
    labellings: dict[Loop, np.ndarray],
    trainers: Mapping[Member, Trainer],
    seed: Sequence[int],
    voting: bool,
) -> dict[Loop, dict[Member, Predictor]]:
    """Fit each member once for each distinct labelling, and all of a member's fits together."""
    loops_by_member: dict[Member, dict[bytes, list[Loop]]] = {}
    for loop, labelling in labellings.items():
        for member in (*loop.scored, *(loop.voters if voting else ())):
            loops_by_member.setdefault(member, {}).setdefault(labelling.tobytes(), []).append(loop)
    fitted: dict[Loop, dict[Member, Predictor]] = {loop: {} for loop in labellings}
    for member, groups in loops_by_member.items():
        distinct = [labellings[group[0]] for group in groups.values()]
        predictors = trainers[member].fit(distinct, seed)
        for group, predictor in zip(groups.values(), predictors, strict=True):
            for loop in group:
                fitted[loop][member] = predictor
    return fitted


def select_jointly(probabilities: np.ndarray, quota: int) -> np.ndarray:
    """Select up to `quota` rows per class, labelled by majority, with the lowest mean entropy.

    `probabilities` is `(n_voters, n_samples, n_classes)`. The result has each row's pseudo-label,
    or -1. Ties go to the earlier row.
    """
    entropies = entr(probabilities).sum(axis=2)
    votes = probabilities.argmax(axis=2)
    support = (votes[:, None] == votes).sum(axis=1)
    # Among tied majorities, the voter with the lowest entropy decides.
    decider = np.where(support == support.max(axis=0), entropies, np.inf).argmin(axis=0)
    labels = np.take_along_axis(votes, decider[None], axis=0)[0]
    return np.where(_rank_within_class(labels, entropies.mean(axis=0)) < quota, labels, -1)


def select_in_turns(probabilities: np.ndarray, quota: int) -> np.ndarray:
    """Like `select_jointly`, but the voters take turns to select their lowest-entropy rows.

    Within a turn, the voter with the lower entropy goes first. A row keeps its first label.
    """
    count, classes = probabilities.shape[1:]
    entropies = entr(probabilities).sum(axis=2)
    votes = probabilities.argmax(axis=2)
    ranks = np.array([_rank_within_class(*voter) for voter in zip(votes, entropies, strict=True)])
    pseudo_labels = np.full(count, -1)
    remaining = np.full(classes, quota)
    for candidate in np.lexsort((entropies.ravel(), ranks.ravel())):
        row, label = candidate % count, votes.flat[candidate]
        if pseudo_labels[row] < 0 and remaining[label]:
            pseudo_labels[row] = label
            remaining[label] -= 1
            if not remaining.any():
                break
    return pseudo_labels


def _rank_within_class(labels: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Return each row's rank by ascending `keys`, from 0, among the rows with its label."""
    order = np.lexsort((keys, labels))
    ranks = np.empty(len(labels), dtype=np.intp)
    ranks[order] = np.arange(len(labels)) - np.searchsorted(labels[order], labels[order])
    return ranks
