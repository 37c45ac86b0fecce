"""The target that holds several raters' votes for each item."""

from dataclasses import replace

import numpy as np
import pandas as pd

from affectflow.config.corpora import CorpusSettings
from affectflow.core.names import normalise_label
from affectflow.core.votes import find_majority_names
from affectflow.corpora.label_columns import get_rater_counts, get_vote_counts
from affectflow.targets.base import Target, read_items
from affectflow.targets.classes import CategoricalTarget, validate_class_count


class VoteTarget(CategoricalTarget):
    """Vote counts, which estimators learn as soft labels."""

    target_type, noun, is_self_calibrating = "votes", "raters' votes", True

    @property
    def estimator_labels(self) -> np.ndarray:
        return self.votes

    def get_lender_classes(self, rows: np.ndarray | slice = slice(None)) -> list[str]:
        return self.classes


def read_votes(
    segments: pd.DataFrame, corpus: CorpusSettings, name: str | None, prefer_labels: bool = False
) -> VoteTarget | None:
    """Read the votes on `name`, by default the corpus's usual target. Return None if it has none.

    With `prefer_labels`, a label that differs from the majority replaces the votes, as one vote.
    """
    name = name or corpus.default_target
    votes = get_vote_counts(segments, f"{name}_votes_")
    if votes.empty and name in (corpus.default_target, corpus.voted_target, "votes"):
        votes = get_vote_counts(segments, "votes_")
    if votes.empty:
        return None
    name = corpus.voted_target or name
    counts = pd.DataFrame(get_rater_counts(segments, votes), votes.index, votes.columns)
    if prefer_labels:
        labels = segments[name].mask(segments[name].isin([""]))
        majorities = find_majority_names(votes.to_numpy(), list(votes), counts.to_numpy())
        is_override = labels != pd.Series(majorities, labels.index)
        overrides = pd.get_dummies(labels[is_override].dropna(), dtype=float)
        classes = sorted({*votes, *overrides}, key=normalise_label)
        votes, counts = (
            pd.concat([table.drop(index=overrides.index), overrides])
            .reindex(index=labels.index, columns=classes)
            .fillna(0)
            for table in (votes, counts)
        )
    validate_class_count(name, classes := list(votes))
    items, rater_counts = read_items(segments), counts.to_numpy(float)
    return VoteTarget(items, name, classes, votes.to_numpy(float), corpus.format, rater_counts)


def attach_votes(target: Target, segments: pd.DataFrame, corpus: CorpusSettings) -> Target:
    """If the labels are majorities, attach their votes for `merge_classes` to recount."""
    if target.target_type != "classes" or not target.classes:
        return target
    voted = read_votes(segments, corpus, target.name, prefer_labels=True)
    if not voted or voted.name != target.name:
        return target
    label_keys = [
        np.array([*map(normalise_label, part.classes), ""])[part.y] for part in (target, voted)
    ]
    if not np.array_equal(*label_keys):
        return target
    counts = voted.multi_label_counts
    return replace(target, classes=voted.classes, votes=voted.votes, multi_label_counts=counts)
