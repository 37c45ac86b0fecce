"""Compute the statistics that a corpus in `borrow_from` lends, and match them to an experiment."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from affectflow.config.experiments import ExperimentSettings
from affectflow.corpora.label_columns import find_non_numeric, find_rated_columns, parse_ratings
from affectflow.corpora.schema import get_target_specs
from affectflow.datasets.dataset import Dataset, SourceCorpus
from affectflow.datasets.duplicates import compute_fingerprints
from affectflow.datasets.files import CorpusFiles, ExperimentFiles
from affectflow.datasets.labels import DEFAULT_TARGET_COLUMNS
from affectflow.datasets.views import describe_view, find_view_mismatch, read_view, reorder_columns
from affectflow.errors import InputError
from affectflow.learn.lending import Lender, SourceStatistics, lend
from affectflow.model.sources import SourceMetadata, SourceView, StoredSource, read_sources
from affectflow.storage import read_segment_ids, read_table
from affectflow.targets.base import Target, match_classes
from affectflow.targets.classes import read_classes, read_unlabelled
from affectflow.targets.ratings import to_rank_votes
from affectflow.targets.votes import read_votes

MIN_CLASS_SIZE = 3
"""The mean of fewer items would disclose them."""
RELATIVE_CLASSES = {"low", "medium", "high", "negative", "positive", "yes", "no"}
"""These match only between targets of the same name: high arousal is not high valence."""


def summarise_source_corpus(
    corpus: CorpusFiles, target: str | None, target_type: str | None = None
) -> list[StoredSource]:
    """Summarise the default target and the borrower's `target` or, without either, any ratings.

    A column holds ratings if its `TargetSpec` says so, or the borrower's `target_type` does.
    """
    segments, settings = read_table(corpus.segments), corpus.settings
    columns = {column.casefold(): column for column in segments}
    keys = [target.casefold()] if target else [settings.default_target, *DEFAULT_TARGET_COLUMNS]
    specs = get_target_specs(segments, settings).values()
    rating_columns = [spec.name for spec in specs if spec.target_type == "ratings"]
    if target_type == "ratings":
        rating_columns += [columns[key] for key in keys if key in columns]

    def read_column(name: str) -> Target:
        if name in rating_columns and find_non_numeric(segments[name]).empty:
            votes = to_rank_votes(parse_ratings(segments[name]).to_numpy())
            unlabelled = read_unlabelled(segments, settings, name)
            return replace(unlabelled, classes=["low", "high"], votes=votes)
        is_default = name == settings.default_target and not settings.voted_target
        voted = read_votes(segments, settings, None, prefer_labels=True) if is_default else None
        return voted or read_classes(segments, settings, name)

    requested_columns = [columns[key] for key in (settings.default_target, *keys) if key in columns]
    for names in (requested_columns, [*find_rated_columns(segments), *rating_columns]):
        targets = map(read_column, dict.fromkeys(names))
        if sources := [source for part in targets for source in summarise_target(corpus, part)]:
            return sources
    raise InputError(
        f"{corpus.name} has nothing to lend. It takes ratings, or two classes of {MIN_CLASS_SIZE} "
        f"items each in '{target or settings.default_target}'. If whole numbers are ratings, state "
        "their scale in the corpus's `scales`."
    )


def summarise_target(corpus: CorpusFiles, target: Target) -> Iterator[StoredSource]:
    """Yield the statistics of every view, also as recorded, unless too few items have labels."""
    tables = [*corpus.tables.items(), *corpus.recorded.items()]
    segments, votes = target.items["segment"], target.votes
    for _, path in tables:
        votes = votes * segments.isin(read_segment_ids(path)).to_numpy()[:, None]
    class_mask = (votes > 0).sum(axis=0) >= MIN_CLASS_SIZE
    if class_mask.sum() < 2:
        return
    row_mask = votes[:, class_mask].any(axis=1)
    votes, views, statistics = votes[row_mask][:, class_mask], [], []
    for name, path in tables:
        view = read_view(path, segments[row_mask])
        views.append(describe_view(view, name, is_shareable=True))
        statistics.append(lend(view.values, votes, target.speakers[row_mask])._asdict())
    classes = np.array(target.classes)[class_mask].tolist()
    metadata = SourceMetadata(
        corpus=corpus.name, target=target.name, classes=classes, items=len(votes), views=views
    )
    yield StoredSource(metadata, statistics, compute_fingerprints(corpus, segments))


def load_source_statistics(
    files: ExperimentFiles, skipped: Sequence[CorpusFiles] = ()
) -> dict[str, list[StoredSource]]:
    """Read the statistics of each entry of `borrow_from` except `skipped`, without duplicates."""
    paths = dict(zip((corpus.name for corpus in files.lenders), files.statistics, strict=True))
    sources_by_name: dict[str, list[StoredSource]] = {}
    seen_keys = set()
    for name, path in (paths | files.models).items():
        if not (sources := read_sources(path)):
            raise InputError(f"borrow_from: {name} had too few labels to have anything to lend.")
        for source in sources if all(corpus.name != name for corpus in skipped) else ():
            description = source.metadata.model_dump_json(exclude={"corpus"})
            key = description, source.fingerprints.digests.tobytes()
            if key not in seen_keys:
                sources_by_name.setdefault(name, []).append(source)
            seen_keys.add(key)
    return sources_by_name


def attach_source_corpora(
    dataset: Dataset,
    sources_by_name: Mapping[str, list[StoredSource]],
    settings: ExperimentSettings,
) -> Dataset:
    """Set `dataset.source_corpora`. Raise `InputError` if an entry shares no view with it."""
    views, source_corpora = [describe_view(view, name) for name, view in dataset.views.items()], []
    for name, sources in sources_by_name.items():
        matches = [(source.metadata, _match_views(views, source)) for source in sources]
        if not any(statistics for _, statistics in matches):
            reasons = _explain_mismatches(views, sources)
            raise InputError(f"borrow_from: {name} has none of the experiment's views: {reasons}.")
        for metadata, statistics in matches:
            classes = metadata.classes
            if metadata.target.casefold() != dataset.labels.name.casefold():
                classes = ["" if c.casefold() in RELATIVE_CLASSES else c for c in classes]
            if statistics:
                source_corpora.append(SourceCorpus(statistics, classes, settings.classes or {}))
    return replace(dataset, source_corpora=source_corpora)


def get_lenders(dataset: Dataset, classes: Sequence[str], views: Sequence[str]) -> list[Lender]:
    """Return the `lenders` for an estimator of `views` whose classes are named `classes`."""
    return [
        Lender(
            [source.statistics.get(view) for view in views],
            match_classes(source.classes, {name: source.aliases.get(name, []) for name in classes}),
        )
        for source in dataset.source_corpora
        if source.statistics.keys() & views
    ]


def describe_missing_source_views(files: ExperimentFiles, corpora: list[CorpusFiles]) -> list[str]:
    """Return a note for each source that lacks a view of the training `corpora`."""
    tables, notes = corpora[0].tables if files.statistics or files.models else {}, []
    views = [describe_view(read_view(path, pd.Series([])), name) for name, path in tables.items()]
    for name, sources in load_source_statistics(files, skipped=corpora).items():
        for source in sources:
            statistics = _match_views(views, source)
            if missing_views := [view for view in views if view.name not in statistics]:
                subject = f"{source.metadata.corpus} in {name}" if name in files.models else name
                source_views = f"only {', '.join(statistics)}" if statistics else "none"
                reasons = _explain_mismatches(missing_views, [source])
                note = f"Of the experiment's views, {subject} lends {source_views}: {reasons}."
                caveat = " That gives what it lends a head start in comparisons."
                notes.append(note + caveat if statistics else note)
    return list(dict.fromkeys(notes))


def _match_views(views: list[SourceView], source: StoredSource) -> dict[str, SourceStatistics]:
    """Return the source's statistics for those of `views` that it has, in their column order."""
    source_views, matches = source.metadata.views, {}
    for view in views:
        indices = [i for i, other in enumerate(source_views) if not find_view_mismatch(view, other)]
        # Two user tables with equal column names, such as 0 to 767, may hold different features.
        equal_count = sum(not find_view_mismatch(view, other) for other in views)
        if view.settings.get("extractor") == "table" and max(len(indices), equal_count) > 1:
            indices = [index for index in indices if source_views[index].name == view.name]
        for index in indices[:1]:
            arrays = {field: source.statistics[index][field] for field in SourceStatistics._fields}
            columns = source_views[index].columns
            for field in ("class_means", "within_factor", "between_factor"):
                arrays[field] = reorder_columns(arrays[field], columns, view.columns)
            matches[view.name] = SourceStatistics(**arrays)
    return matches


def _explain_mismatches(views: list[SourceView], sources: list[StoredSource]) -> str:
    def explain_mismatch(view: SourceView) -> str:
        mismatches = [
            find_view_mismatch(view, other)
            for source in sources
            for other in source.metadata.views
            if other.settings["extractor"] == view.settings["extractor"]
        ]
        shortest = min(mismatches, key=len, default="it has no view of that kind")
        return shortest or "it has no table of that name, and the columns do not tell"

    return "; ".join(f"for '{view.name}', {explain_mismatch(view)}" for view in views)
