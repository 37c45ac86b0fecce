"""Majorities and agreement from vote counts of shape `(n_items, n_classes)`.

A rater who names several classes splits one vote among them, so `votes` may be fractional. `named`
then counts the raters who name each class, and decides the majority.
"""

import numpy as np

AGREEMENT_LEVELS = ("prototypical", "non_prototypical", "no_majority")
# Thirds of a vote do not add up exactly.
VOTE_TOLERANCE = 1e-6


def normalise_rows(votes: np.ndarray) -> np.ndarray:
    """Return each row divided by its sum. A row of zeros stays zero."""
    return np.asarray(votes / np.maximum(votes.sum(axis=-1, keepdims=True), 1e-30))


def find_majority(votes: np.ndarray, named: np.ndarray | None = None) -> np.ndarray:
    """Return the index of the class that more than half of each row's raters name, or -1.

    Of two such classes, the one that more raters name wins, and then the one with more votes. A tie
    in both gives -1.
    """
    named = votes if named is None else named
    max_count = named.max(axis=1, keepdims=True)
    leading = np.where(named == max_count, votes, 0)
    is_unique = (leading > leading.max(axis=1, keepdims=True) - VOTE_TOLERANCE).sum(axis=1) == 1
    has_majority = max_count[:, 0] > votes.sum(axis=1) / 2 + VOTE_TOLERANCE
    return np.where(has_majority & is_unique, leading.argmax(axis=1), -1)


def find_majority_names(
    votes: np.ndarray, classes: list[str], named: np.ndarray | None = None
) -> np.ndarray:
    """Return the name of each row's majority class, or None."""
    return np.array([*classes, None], dtype=object)[find_majority(votes, named)]


def classify_agreement(votes: np.ndarray, named: np.ndarray | None = None) -> np.ndarray:
    """Return each row's index in `AGREEMENT_LEVELS`, or -1 for a row without votes."""
    rater_counts = votes.sum(axis=1)
    is_unanimous = (votes if named is None else named).max(axis=1) > rater_counts - VOTE_TOLERANCE
    return np.select(
        [rater_counts == 0, find_majority(votes, named) < 0, is_unanimous], [-1, 2, 0], default=1
    )


def compute_plurality_labels(votes: np.ndarray, named: np.ndarray | None = None) -> np.ndarray:
    """Return one-hot rows for majorities, and otherwise equal weights on the top classes."""
    winners = find_majority(votes, named)[:, None]
    is_maximum = votes > votes.max(axis=1, keepdims=True) - VOTE_TOLERANCE
    return normalise_rows(np.where(winners < 0, is_maximum, winners == np.arange(votes.shape[1])))
