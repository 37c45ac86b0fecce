"""Join the feature tables of an experiment's corpora to its targets."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from affectflow.datasets.dataset import ConditionSample, Dataset, View
from affectflow.datasets.files import CorpusFiles, ExperimentFiles
from affectflow.datasets.label_leakage import reject_leaking_columns
from affectflow.datasets.labels import ExperimentTargets
from affectflow.datasets.views import align_view, read_view
from affectflow.errors import InputError
from affectflow.media.corruptions import TEST_CONDITIONS, format_condition_id
from affectflow.storage import read_segment_ids
from affectflow.targets.base import Target
from affectflow.targets.ratings import RatingTarget


def drop_incomplete_items(
    targets: ExperimentTargets, files: ExperimentFiles
) -> tuple[ExperimentTargets, dict[str, int]]:
    """Keep the items that have every view. Also return how many lack each view."""
    target, missing_counts = _select_complete_items(targets.labels, targets.sources)
    labelled_count = targets.labels.labelled_mask.sum()
    dropped_count = labelled_count - target.labelled_mask.sum()
    if dropped_count and isinstance(target, RatingTarget) and target.step:
        views = " or ".join(name for name, count in missing_counts.items() if count)
        targets.notes.append(
            f"{dropped_count:,} of the {labelled_count:,} rated windows lack the view {views} and "
            "are not scored, whereas AVEC scores every frame. To score them, leave that view out "
            "of `views`."
        )
    test_targets = {
        corpus.name: _select_complete_items(targets.tested[corpus.name], [corpus])[0]
        for corpus in files.tested
    }
    return targets._replace(labels=target, tested=test_targets), missing_counts


def read_dataset(
    targets: ExperimentTargets, split: pd.DataFrame, files: ExperimentFiles
) -> Dataset:
    """Read the features of `targets`, whose items must have every view."""
    target, corpora, test_targets, _ = targets
    views, test_sets = _read_views(target, corpora), {}
    for corpus in files.tested:
        test_views = _read_views(part := test_targets[corpus.name], [corpus], views)
        test_sets[corpus.name] = Dataset(part, test_views, split[:0], corpus.settings)
    # A model takes its segmentation from the corpora that it is adapted to, if there are any, and
    # prefers one that cuts long recordings.
    unlabelled_corpora = [corpus for corpus in corpora if corpus.name in target.unlabelled_corpora]
    corpus_settings = max(
        (corpus.settings for corpus in unlabelled_corpora or corpora),
        key=lambda settings: (settings.segmentation != "given", bool(settings.annotations)),
    )
    dataset = Dataset(target, views, split, corpus_settings, sources=corpora, tested=test_sets)
    return _attach_augmentation(dataset) if corpora[0].augmented else dataset


def _iter_corpora(
    target: Target, corpora: list[CorpusFiles]
) -> Iterator[tuple[CorpusFiles, np.ndarray, Target]]:
    """Yield each corpus with its row mask and its part of `target`."""
    for corpus in corpora:
        yield corpus, target.get_corpus_mask(corpus.name), target.select_corpus(corpus.name)


def _has_features(segments: pd.Series, path: Path) -> np.ndarray:
    return np.asarray(segments.isin(read_segment_ids(path)))


def _select_complete_items(
    target: Target, corpora: list[CorpusFiles]
) -> tuple[Target, dict[str, int]]:
    view_masks = {name: np.full(len(target.items), False) for name in corpora[0].tables}
    for corpus, corpus_mask, part in _iter_corpora(target, corpora):
        for name, path in corpus.tables.items():
            view_masks[name][corpus_mask] = _has_features(part.items["segment"], path)
        if not np.all([mask[corpus_mask] for mask in view_masks.values()], axis=0).any():
            raise InputError(
                f"no segment has all of the views {', '.join(view_masks)}; see the excluded.csv of "
                f"{corpus.name}."
            )
    missing_counts = {name: int((~mask).sum()) for name, mask in view_masks.items()}
    return target.select_rows(np.all(list(view_masks.values()), axis=0)), missing_counts


def _read_views(
    target: Target, corpora: list[CorpusFiles], reference_views: Mapping[str, View] | None = None
) -> dict[str, View]:
    """Read each view, aligned to `reference_views` or else to that of the first corpus."""
    views: dict[str, View] = {}
    for corpus, corpus_mask, part in _iter_corpora(target, corpora):
        for name, path in corpus.tables.items():
            view = read_view(path, part.items["segment"])
            reject_leaking_columns(name, view, part, corpus.segments)
            if reference := (reference_views or views).get(name):
                view = align_view(reference, view, f"the view '{name}' of {corpus.name}")
            if corpus_mask.all():
                views[name] = view
                continue
            if name not in views:
                shape = len(corpus_mask), len(view.columns)
                views[name] = view._replace(values=np.empty(shape, np.float32))
            views[name].values[corpus_mask] = view.values
    return views


def _attach_augmentation(dataset: Dataset) -> Dataset:
    """Add the inputs of `robust: true`. A table of augmented copies may have no rows."""
    names = dataset.sources[0].augmented
    augmented = {name: np.full_like(dataset.views[name].values, np.nan) for name in names}
    speech = np.ones(len(dataset.labels.items), np.float32)
    for corpus, corpus_mask, part in _iter_corpora(dataset.labels, dataset.sources):
        segments, rows = part.items["segment"], np.flatnonzero(corpus_mask)
        for name, path in corpus.augmented.items():
            if (has_copy := _has_features(segments, path)).any():
                augmented[name][rows[has_copy]] = read_view(path, segments[has_copy]).values
        if corpus.speech:
            speech[rows] = read_view(corpus.speech, segments).values[:, 0]
    samples = {name: sample for name in TEST_CONDITIONS if (sample := _read_sample(dataset, name))}
    return replace(dataset, augmented=augmented, speech=speech, test_conditions=samples)


def _read_sample(dataset: Dataset, condition: str) -> ConditionSample | None:
    """Return the items that have every audio view under `condition`, or None."""
    rows, views = [], defaultdict(list)
    corpora = [corpus for corpus in dataset.sources if corpus.test_conditions]
    for corpus, corpus_mask, part in _iter_corpora(dataset.labels, corpora):
        ids = part.items["segment"].map(partial(format_condition_id, condition))
        tables = corpus.test_conditions
        is_sampled = np.all([_has_features(ids, path) for path in tables.values()], axis=0)
        if is_sampled.any():
            rows += np.flatnonzero(corpus_mask)[is_sampled].tolist()
            for name, path in tables.items():
                views[name].append(read_view(path, ids[is_sampled]).values)
    values = {name: np.vstack(parts)[np.argsort(rows)] for name, parts in views.items()}
    return ConditionSample(np.sort(rows), values) if rows else None
