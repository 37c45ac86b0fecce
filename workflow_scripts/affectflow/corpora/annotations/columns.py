"""Conversion of raters' answers into label, vote and rating columns of segments.parquet."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from affectflow.config.corpora import CorpusSettings
from affectflow.core.names import normalise_label, refuse_backups, unify_labels, unify_raters
from affectflow.core.types import Exclusion
from affectflow.core.votes import find_majority_names
from affectflow.corpora.annotations.judgements import (
    aggregate_answers,
    parse_answers,
    read_page_spec,
)
from affectflow.corpora.annotations.matching import SegmentIndex
from affectflow.corpora.annotations.reading import Annotations
from affectflow.corpora.annotations.tiers import is_free_text
from affectflow.corpora.inventory import Inventory
from affectflow.corpora.label_columns import (
    RATINGS_SUFFIX,
    build_rating_columns,
    count_votes,
    get_long_ratings,
    get_rater_counts,
    get_vote_counts,
    parse_ratings,
)
from affectflow.corpora.schema import TargetSpec, may_be_class_codes
from affectflow.errors import InputError
from affectflow.tables.cells import format_cell, is_yes

CORPUS_RATER = "corpus"


def add_answers(
    segments: pd.DataFrame, index: SegmentIndex, settings: CorpusSettings, inventory: Inventory
) -> tuple[pd.DataFrame, dict[str, TargetSpec]]:
    """Return `segments` with the answers' columns, and the labelling pages' `TargetSpec`s.

    Notes and exclusions are appended to `inventory`.
    """
    annotations: Annotations = inventory.annotations
    refuse_backups(table := annotations.list_answers())
    raters, notes = unify_raters(table["rater"], table["browser_id"], table["item"])
    table = table.assign(rater=raters)
    columns = {name.lower(): name for name in segments}
    notes, unmatched, page_specs = annotations.notes + notes, [table[:0]], {}
    for raw_name, answers in table[table["name"] != ""].groupby("name", sort=False):
        name = columns.get(raw_name, raw_name)
        page_specs[name] = read_page_spec(answers, name)
        answers = parse_answers(answers, settings, page_specs[name])
        texts = answers["text"][answers["text"] != ""]
        if "value" not in answers:
            if not page_specs[name].classes and is_free_text(texts.tolist()):
                source = answers["source"].iloc[0]
                notes.append(f"The column '{name}' of {source} is free text, and is not read.")
                continue
            answers["text"] = _unify_classes(answers["text"], segments.get(name, texts[:0]))
        if texts.empty:
            continue
        judgements, unmatched_index, conflict_count = aggregate_answers(answers, index)
        unmatched.append(answers.loc[unmatched_index])
        if len(judgements):
            annotations.used_sources.update(answers["source"][texts.index].unique())
        writer = _ColumnWriter(segments, name, settings, name in inventory.explicit_targets)
        writer.add_suggested(judgements)
        if "value" in answers:
            writer.add_ratings(judgements, answers["is_tier"].all())
        else:
            # Until the audio is cut, many answers have no segment, but their classes are known.
            has_raters = not index.is_cut and answers["rater"].nunique() > 1
            writer.add_votes(judgements, answers["text"][texts.index] if has_raters else texts[:0])
            notes += _describe_overruled(writer.segments, name, judgements) if index.is_cut else []
        segments = writer.segments
        if conflict_count:
            notes.append(
                f"In {conflict_count:,} places one rater gave a segment different answers on "
                f"'{name}'. Numbers are averaged, and classes share one vote."
            )
    if index.is_cut and (excluded := _list_unused(annotations, pd.concat(unmatched))):
        notes.append(
            f"Annotations, or files of them, that are not used: {len(excluded):,}, all listed in "
            f"excluded.csv. The first is {excluded[0].item}: {excluded[0].reason.rstrip('.')}."
        )
        inventory.excluded += excluded
    inventory.notes += [note for note in notes if note not in inventory.notes]
    return segments, page_specs


def _list_unused(annotations: Annotations, unmatched: pd.DataFrame) -> list[Exclusion]:
    """Return an exclusion for each unused file and row. Raise `InputError` if none is used."""
    excluded = list(annotations.excluded)
    for row in unmatched.drop_duplicates(["source", "where", "speaker"]).itertuples():
        subject = row.file or row.segment or row.item or "it is blank"
        reason = "names no segment of the corpus"
        if row.item and not row.file:
            reason = "is about a recording that has left the corpus, or whose content has changed"
        elif row.file and not np.isnan(row.start) and annotations.find_audio(row.file):
            reason = "covers most of no segment"
            subject += "" if row.is_trace else f" from {row.start:g} to {row.end:g} s"
        detail = f"{row.speaker} in {subject}" if row.speaker else subject
        excluded.append(Exclusion(f"{row.source}, {row.where}", "", f"{reason} ({detail})"))
    sources = set(annotations.tables["source"]) - annotations.used_sources - {*unmatched["source"]}
    excluded += [Exclusion(source, "", "holds no answer or turn") for source in sorted(sources)]
    # A page's answers are valid even if all their recordings were removed from the corpus.
    if excluded and not annotations.used_sources and not annotations.tables["is_page"].any():
        item, _, reason = excluded[0]
        raise InputError(
            f"`annotations: {annotations.root}` gives no label, speaker or turn. The first of "
            f"{len(excluded):,} unused files and rows is {item}: {reason}"
        )
    return excluded


def _describe_overruled(segments: pd.DataFrame, name: str, judgements: pd.DataFrame) -> list[str]:
    labels = segments[name].to_numpy(object)[judgements["row"]]
    is_confirmed = [
        pd.isna(label) or normalise_label(label) in map(normalise_label, text.split(";"))
        for label, text in zip(labels, judgements["text"], strict=True)
    ]
    if not (rows := sorted(set(judgements["row"]).difference(judgements["row"][is_confirmed]))):
        return []
    return [
        f"The corpus's own '{name}' is kept for {len(rows):,} segments, such as "
        f"{segments['segment'][rows[0]]}, where every annotation says otherwise."
    ]


def _unify_classes(texts: pd.Series, corpus_labels: pd.Series) -> pd.Series:
    """Respell each `;`-separated class in `texts` as in `corpus_labels`, or else uniformly."""
    parts = {text: [part.strip() for part in text.split(";")] for text in texts.unique()}
    raw_labels = pd.Series([part for names in parts.values() for part in names], dtype="str")
    labels = [*unify_labels(raw_labels).dropna(), *corpus_labels.dropna().astype("str").unique()]
    spellings = {normalise_label(label): label for label in labels}
    return texts.map(lambda text: ";".join(spellings[normalise_label(p)] for p in parts[text] if p))


@dataclass
class _ColumnWriter:
    """Merges the judgements on the target `name` with the corpus reader's columns."""

    segments: pd.DataFrame
    name: str
    settings: CorpusSettings
    is_explicit: bool
    """Whether the column is in the manifest, so that a majority vote replaces no label."""

    def get_column(self, name: str) -> pd.Series:
        column = self.segments.get(name, pd.Series(np.nan, self.segments.index))
        return column.mask(column.isin([""]))

    def add_suggested(self, judgements: pd.DataFrame) -> None:
        """Set `suggested` where a segment has a label only because a model asked for it."""
        by_row = is_yes(judgements["suggested"]).groupby(judgements["row"]).all()
        is_new = self.get_column(self.name).isna()
        if (mask := by_row.reindex(is_new.index, fill_value=False) & is_new).any():
            suggested = self.get_column("suggested").astype("str").mask(mask, "yes")
            self.segments = self.segments.assign(suggested=suggested)

    def add_ratings(self, judgements: pd.DataFrame, is_tier: bool) -> None:
        """Add each rater's `value`. Their mean replaces the column, unless that holds classes."""
        segments, name, column = self.segments, self.name, self.get_column(self.name)
        numbers, new = parse_ratings(column), judgements[["row", "rater", "value"]]
        old = get_long_ratings(segments, name) if name + RATINGS_SUFFIX in segments else new[:0]
        # A corpus value without per-rater ratings counts as one rating by `CORPUS_RATER`.
        values = numbers.dropna().drop(index=old["row"], errors="ignore")
        extra = pd.DataFrame({"row": values.index, "rater": CORPUS_RATER, "value": values.array})
        ratings = pd.concat([old, extra, new]).drop_duplicates(["row", "rater"], keep="last")
        columns = build_rating_columns(name, ratings, len(segments))

        is_text = column.dtype.kind != "f" and column.notna().any()
        if (column.notna() & numbers.isna()).any():
            columns = columns.drop(columns=name)
        elif (is_text or is_tier) and may_be_class_codes(ratings["value"]):
            classes = _unify_classes(judgements["value"].map(format_cell).astype("str"), column)
            self.add_votes(judgements.assign(text=classes), classes[:0])
            columns = columns.drop(columns=name)
        else:
            prefix = self.settings.get_votes_prefix(name)
            vote_columns = prefix + get_vote_counts(segments, prefix).columns
            self.segments = segments.drop(columns=vote_columns)
        self.segments = self.segments.assign(**columns)

    def add_votes(self, judgements: pd.DataFrame, pending: pd.Series) -> None:
        """Count each rater's `text`. `pending` answers have no segment yet, but add classes."""
        segments, prefix = self.segments, self.settings.get_votes_prefix(self.name)
        old = get_vote_counts(segments, prefix)
        old_named = pd.DataFrame(get_rater_counts(segments, old), columns=old.columns)
        answers = judgements.set_index(["row", "rater"])["text"].str.split(";").explode()
        new, new_named = count_votes(_unify_classes(answers.astype("str"), old.columns.to_series()))
        extra = (part for text in pending.unique() for part in text.split(";"))
        classes = sorted({*old, *new, *extra}, key=normalise_label)

        def densify(counts: pd.DataFrame) -> np.ndarray:
            return np.asarray(counts.reindex(segments.index, columns=classes).fillna(0), float)

        labels = self.get_column(self.name).astype("str")
        columns = {self.name: labels}
        if classes:
            votes, named = densify(old) + densify(new), densify(old_named) + densify(new_named)
            was_majority = labels == find_majority_names(densify(old), classes, densify(old_named))
            is_derived = labels.isna() | (was_majority & (not self.is_explicit))
            majority = pd.Series(find_majority_names(votes, classes, named), dtype="str")
            columns[self.name] = labels.mask(is_derived, majority)
            is_split = not np.allclose(votes, named)
            if len(old.columns) or len(pending) or is_split or (votes.sum(axis=1) > 1.5).any():
                columns |= zip([prefix + label for label in classes], votes.T, strict=True)
                if is_split and prefix == "votes_":
                    columns |= zip([f"named_{label}" for label in classes], named.T, strict=True)
        self.segments = segments.assign(**columns)
