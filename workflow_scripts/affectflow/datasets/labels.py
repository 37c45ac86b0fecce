"""Build an experiment's target from all its corpora, and the targets of those in `test_on`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from affectflow.config.corpora import CorpusSettings
from affectflow.config.experiments import ExperimentSettings
from affectflow.core.names import normalise_label
from affectflow.datasets import selection
from affectflow.datasets.files import CorpusFiles, ExperimentFiles
from affectflow.datasets.speaker_leakage import NO_DUPLICATES, drop_seen_speakers, merge_dyads
from affectflow.errors import InputError
from affectflow.targets.base import Target
from affectflow.targets.classes import read_classes, read_unlabelled
from affectflow.targets.ratings import RatingTarget, filter_by_first_scale, read_ratings
from affectflow.targets.votes import attach_votes, read_votes

DEFAULT_TARGET_COLUMNS = ("emotion", "label")
"""In a corpus that has only one of these columns, either name refers to it."""


class ExperimentTargets(NamedTuple):
    labels: Target
    sources: list[CorpusFiles]
    """The corpora of `labels`. They include source corpora if no other has a label."""
    tested: dict[str, Target]
    notes: list[str]
    """Messages for the user about what was left out."""


def build_targets(
    files: ExperimentFiles,
    tables: Mapping[str, pd.DataFrame],
    settings: ExperimentSettings,
    duplicates: pd.DataFrame = NO_DUPLICATES,
) -> ExperimentTargets:
    """Build the targets from each corpus's segments in `tables`, and the shared `duplicates`."""
    reader = _TargetReader(files, tables, settings)
    (corpora, parts), notes = reader.read_training_corpora(), reader.notes
    lenders = [name for name in settings.borrow_from if name not in parts]
    labelled_parts = {
        name: drop_seen_speakers(part, name, lenders, duplicates, notes)
        for name, part in parts.items()
        if name not in reader.unlabelled_names
    }
    if len(parts) > 1 and not labelled_parts:
        column = parts[corpora[0].name].name
        raise InputError(f"none of {', '.join(parts)} has labels in '{column}'.")
    parts |= labelled_parts
    aliases: dict[str, list[str]] = {}
    has_classes = any(part.classes for part in labelled_parts.values())
    if has_classes and (settings.classes or len(labelled_parts) > 1):
        aliases = selection.resolve_classes(labelled_parts, settings.classes, notes)
        parts |= {name: part.merge_classes(aliases) for name, part in labelled_parts.items()}
    target = parts[corpora[0].name]
    if len(parts) > 1:
        target = merge_dyads(_concatenate(parts, list(labelled_parts)), duplicates, notes)

    test_targets, original_parts = {}, [*labelled_parts.values()]
    classes = {name: aliases.get(name, []) for name in target.observed_classes}
    for corpus in files.tested if labelled_parts else ():
        name = corpus.name
        row_mask = selection.filter_test_segments(name, tables[name], settings.where, notes)
        part = reader.read(corpus, row_mask, as_classes=target.target_type == "classes")
        original_parts.append(part)
        part = drop_seen_speakers(part, name, [*parts, *lenders], duplicates, notes)
        test_targets[name] = _align_test_target(name, part, classes, notes) if classes else part
    class_keys = {normalise_label(name) for part in original_parts for name in part.classes}
    alias_names = [name for names in (settings.classes or {}).values() for name in names]
    if unused := [name for name in alias_names if normalise_label(name) not in class_keys]:
        names = ", ".join([*labelled_parts, *test_targets])
        notes.append(f"In `classes`, these names match no label of {names}: {', '.join(unused)}.")
    return ExperimentTargets(target, corpora, test_targets, notes)


def read_target(
    settings: ExperimentSettings, segments: pd.DataFrame, corpus: CorpusSettings
) -> Target:
    """Return the ratings, votes or classes in `segments` that the experiment learns."""
    name, target = settings.target, None
    if settings.target_type != "classes":
        ratings = read_ratings(segments, corpus, name, settings.target_type == "ratings")
        if ratings and settings.classes:
            raise InputError(f"'{ratings.name}' holds ratings, which have no `classes`.")
        if ratings:
            return ratings
    if settings.protocol == "soft_labels":
        target = read_votes(segments, corpus, name)
    elif settings.protocol == "train" and not name:
        target = read_votes(segments, corpus, None, prefer_labels=True)
    return target or read_classes(segments, corpus, name)


class _TargetReader:
    """Reads each corpus's part of the target, with `where` and `groups` applied."""

    def __init__(
        self,
        files: ExperimentFiles,
        tables: Mapping[str, pd.DataFrame],
        settings: ExperimentSettings,
    ) -> None:
        self._files, self._tables, self._settings = files, tables, settings
        self.notes: list[str] = []
        self.unlabelled_names: list[str] = []
        training_tables = {corpus.name: tables[corpus.name] for corpus in files.training}
        self._row_masks = selection.filter_segments(training_tables, settings.where, self.notes)
        columns = {column.casefold(): column for column in settings.group_columns}.values()
        self._groups = {
            selection.GROUP_PREFIX + column: selection.read_groups(files.training, tables, column)
            for column in columns
        }

    def read_training_corpora(self) -> tuple[list[CorpusFiles], dict[str, Target]]:
        """Return the corpora to learn from and their parts. All labelled parts have one type."""
        settings, corpora = self._settings, list(self._files.training)
        parts = {corpus.name: self.read(corpus) for corpus in corpora}
        self.unlabelled_names = [name for name in parts if not parts[name].labelled_mask.any()]
        for name in self.unlabelled_names if len(corpora) > 1 or settings.borrow_from else ():
            problem = f"{name} has no labels in '{parts[name].name}'"
            if not settings.allows_unlabelled_corpora:
                raise InputError(
                    f"{problem}. To label it from other corpora, use `protocol: train`."
                )
            self.notes.append(f"{problem}. If another column holds them, name it in `target`.")
        if len(self.unlabelled_names) == len(corpora) and settings.borrow_from:
            source_parts = self._read_source_corpora(corpora[0], parts[corpora[0].name].name)
            corpora += [corpus for corpus in self._files.lenders if corpus.name in source_parts]
            parts |= source_parts
        if any(part.target_type == "ratings" for part in parts.values()):
            # Integers are then ratings in the other corpora too.
            self._settings = settings.model_copy(update={"target_type": "ratings"})
            parts = {corpus.name: self.read(corpus) for corpus in corpora}
        types = {parts[name].target_type for name in parts if name not in self.unlabelled_names}
        # A model of votes stores some items' features, which would disclose a source corpus's.
        if "votes" in types and (len(types) > 1 or len(corpora) > len(self._files.training)):
            self.notes.append(
                "Each item's one label is learnt, and not the votes that some items have."
            )
            parts = {corpus.name: self.read(corpus, as_classes=True) for corpus in corpora}
        return corpora, parts

    def read(
        self, corpus: CorpusFiles, row_mask: np.ndarray | None = None, as_classes: bool = False
    ) -> Target:
        """With `as_classes`, read one label for each item even if the corpus has votes."""
        name, segments = corpus.name, self._tables[corpus.name]
        if len(self._files.corpora) + len(self._files.models) == 1:
            part = read_target(self._settings, segments, corpus.settings)
        else:
            part = self._read_or_leave_unlabelled(corpus, segments, as_classes)
        if self._settings.classes:
            part = attach_votes(part, segments, corpus.settings)
        if groups := {key: values[name] for key, values in self._groups.items() if name in values}:
            part = replace(part, items=part.items.assign(**groups))
        row_mask = self._row_masks.get(name) if row_mask is None else row_mask
        return part if row_mask is None or row_mask.all() else part.select_rows(row_mask)

    def _read_or_leave_unlabelled(
        self, corpus: CorpusFiles, segments: pd.DataFrame, as_classes: bool
    ) -> Target:
        default, name = corpus.settings.default_target, self._settings.target
        columns, key = {column.casefold() for column in segments}, (name or "").casefold()
        if key not in columns and {key, default} <= {*DEFAULT_TARGET_COLUMNS}:
            name = default
        try:
            if as_classes:
                return read_classes(segments, corpus.settings, name)
            settings = self._settings.model_copy(update={"target": name})
            return read_target(settings, segments, corpus.settings)
        except InputError as error:
            has_labels = default in segments and segments[default].notna().any()
            if has_labels or (name or default).casefold() in columns:
                raise InputError(f"{corpus.name}: {error}") from None
            return read_unlabelled(segments, corpus.settings, name or default)

    def _read_source_corpora(self, unlabelled: CorpusFiles, column: str) -> dict[str, Target]:
        """Return the parts of the source corpora that can supply the labels for `unlabelled`."""
        parts = {
            corpus.name: part
            for corpus in self._files.lenders
            if len(corpus.tables) == len(unlabelled.tables)
            if (part := self.read(corpus)).labelled_mask.any()
        }
        if not parts:
            raise InputError(
                f"{unlabelled.name} has no labels in '{column}', and no corpus in `borrow_from` "
                "has both those labels and all the views. Add such a corpus, or label a few items. "
                "A stored model labels recordings with `affectflow predict`."
            )
        parts = filter_by_first_scale(parts) or parts
        names = selection.find_compatible_corpora(parts, self._settings.classes)
        return {name: parts[name] for name in names}


def _concatenate(parts: Mapping[str, Target], labelled_names: list[str]) -> Target:
    template = parts[min(labelled_names)]
    converted_parts = {
        name: part if name in labelled_names else template.create_unlabelled(part.items)
        for name, part in parts.items()
    }
    formats = sorted({parts[name].corpus_format for name in labelled_names})
    return replace(template.concatenate(converted_parts), corpus_format="+".join(formats))


def _align_test_target(
    name: str, part: Target, classes: Mapping[str, list[str]], notes: list[str]
) -> Target:
    """Restrict the target of the `test_on` corpus `name` to the model's `classes`."""
    if isinstance(part, RatingTarget):
        part.validate_ratings(f"test_on: {name}: ")
    aligned = part.merge_classes(classes)
    if len(aligned.observed_classes) < 2:
        raise InputError(
            f"test_on: {name} has fewer than two of the model's classes, {', '.join(classes)}. "
            f"Its '{part.name}' has {', '.join(part.observed_classes) or 'no labels'}. "
            "`classes` says which names are the same."
        )
    if count := len(part.items) - len(aligned.items):
        notes.append(
            f"{count:,} items of {name} are not scored, since the model lacks their class."
        )
    return aligned
