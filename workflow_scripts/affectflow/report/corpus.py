"""The report's section on a corpus: its size, labels, views and exclusions."""

from collections import Counter
from collections.abc import Mapping

import numpy as np
import pandas as pd

from affectflow.config.corpora import CorpusSettings
from affectflow.core.formatting import format_count, format_list
from affectflow.core.job_metadata import JobMetadata
from affectflow.core.names import unify_labels
from affectflow.core.types import Exclusion, count_by_cause
from affectflow.core.votes import AGREEMENT_LEVELS, classify_agreement
from affectflow.corpora import label_columns
from affectflow.corpora.schema import get_target_specs
from affectflow.evaluation import agreement
from affectflow.report.summary import Table
from affectflow.targets.ratings import read_rating_matrix

MAX_LISTED_CAUSES = 12
LARGE_LOSS_FRACTION = 0.05
"""Excluding this fraction of the items earns a warning at the top of the report."""
CAPTIONS = {
    "classes": "How many segments each class has, and how many speakers they come from.",
    "agreement": (
        "How well the raters agree. Krippendorff's alpha is 1 for perfect agreement and 0 for "
        "chance. The last three columns count the segments on which all raters agree, on which "
        "more than half do, and on which no class has a majority."
    ),
    "ratings": (
        "The ratings, and how well the raters agree. The mean and the standard deviation (SD) are "
        "those of the segments' mean ratings. Krippendorff's alpha, and the concordance "
        "correlation (CCC) of one rater with the mean of the others, are 1 for perfect agreement "
        "and 0 for chance."
    ),
    "views": "The views, or sets of features, and how many segments each could be made for.",
    "left_out": (
        "The commonest reasons for leaving something out. The corpus's excluded.csv names every "
        "item that was left out, with its reason."
    ),
}


def describe_corpus(segments: pd.DataFrame, exclusions: list[Exclusion]) -> str:
    """Return a paragraph on the corpus's size and on the number of `exclusions`."""
    durations, counts = segments["end"] - segments["start"], segments["speaker"].value_counts()
    count_range = " to ".join(f"{count:,}" for count in sorted({counts.min(), counts.max()}))
    shortest, median, longest = (f"{seconds:.1f}" for seconds in durations.quantile([0, 0.5, 1]))
    duration_range = f"between {shortest} and {longest} seconds, with a median of {median}"
    losses = [
        f"{format_count(count, 'item')} " + (f"from the view {view}" if view else "altogether")
        for view, count in Counter(exclusion.view for exclusion in exclusions).items()
    ]
    return (
        f"It has {format_count(len(segments), 'segment')} from "
        f"{format_count(len(counts), 'speaker')} ({count_range} each), and "
        f"{_compute_minutes(segments).sum():,.1f} minutes in all. A segment lasts "
        f"{duration_range if shortest != longest else f'{median} seconds'}. "
        f"Left out: {format_list(losses) or 'nothing'}."
    )


def is_large_loss(excluded_count: int, remaining_count: int) -> bool:
    return excluded_count >= LARGE_LOSS_FRACTION * (excluded_count + remaining_count) > 0


def describe_exclusions(segments: pd.DataFrame, exclusions: list[Exclusion]) -> str:
    """Return a warning if many items are excluded from every view, or else ""."""
    exclusions = [exclusion for exclusion in exclusions if not exclusion.view]
    if not is_large_loss(len(exclusions), len(segments)):
        return ""
    example, count = count_by_cause(exclusions)[0]
    return (
        f"Its results rest on {format_count(len(segments), 'segment')}, and leave out "
        f"{format_count(len(exclusions), 'item')}. The commonest reason applies to {count:,}, such "
        f"as {example.item} ({example.reason.removesuffix('.')})."
    )


def build_corpus_tables(
    segments: pd.DataFrame,
    corpus: CorpusSettings,
    target_types: Mapping[str, str | None],
    views: Mapping[str, JobMetadata],
    exclusions: list[Exclusion],
) -> list[Table]:
    """Return the non-empty tables of `CAPTIONS`.

    `target_types` maps each column to the type as which an experiment learnt it, or to None for
    that of its `TargetSpec`. Class names are listed even if their raters' numbers were learnt.
    """
    specs, class_columns = get_target_specs(segments, corpus), list[str]()
    rating_columns = [*label_columns.find_rated_columns(segments)]
    for name in filter(specs.__contains__, target_types):
        is_ratings = (target_types[name] or specs[name].target_type) == "ratings"
        has_numbers = label_columns.parse_ratings(segments[name]).notna().any()
        (rating_columns if is_ratings and has_numbers else class_columns).append(name)
    frames = {
        "classes": _count_classes(segments, class_columns),
        "agreement": _summarise_votes(segments),
        "ratings": _summarise_ratings(segments, rating_columns),
        "views": _summarise_views(segments, corpus, views),
        "left_out": _count_exclusions(exclusions),
    }
    return [Table(name, CAPTIONS[name], frame) for name, frame in frames.items() if len(frame)]


def _compute_minutes(segments: pd.DataFrame) -> pd.Series:
    """Return each segment's duration. Windows overlap, so each counts only for its step."""
    seconds = segments["end"] - segments["start"]
    if "time" in segments:
        steps = segments.sort_values("time").groupby(["recording", "speaker"])["time"].diff()
        seconds = seconds.clip(upper=steps.median())
    return seconds / 60


def _count_classes(segments: pd.DataFrame, columns: list[str]) -> pd.DataFrame:
    rows, minutes = [], _compute_minutes(segments)
    for column in columns:
        labels = unify_labels(segments[column].astype("str"))
        for label, group in segments.groupby(labels, dropna=False):
            sizes = len(group), group["speaker"].nunique(), round(minutes[group.index].sum(), 1)
            rows.append((column, "(no label)" if pd.isna(label) else label, *sizes))
    return pd.DataFrame(rows, columns=["Target", "Class", "Segments", "Speakers", "Minutes"])


def _summarise_votes(segments: pd.DataFrame) -> pd.DataFrame:
    rows = []
    for prefix in dict.fromkeys(n.partition("votes_")[0] for n in segments if "votes_" in n):
        table = label_columns.get_vote_counts(segments, f"{prefix}votes_")
        if (votes := table.to_numpy(float)).any():
            levels = classify_agreement(votes, label_columns.get_rater_counts(segments, table))
            level_counts = np.bincount(levels[levels >= 0], minlength=len(AGREEMENT_LEVELS))
            rater_count = round(votes[levels >= 0].sum(axis=1).mean(), 1)
            alpha = round(agreement.compute_nominal_alpha(votes), 2)
            rows.append((prefix.rstrip("_") or "votes", rater_count, alpha, *level_counts))
    header = ["Votes on", "Raters per segment", "Alpha", "Unanimous", "Majority", "No majority"]
    return pd.DataFrame(rows, columns=header)


def _summarise_ratings(segments: pd.DataFrame, columns: list[str]) -> pd.DataFrame:
    rows = []
    for column in dict.fromkeys(columns):
        matrix = read_rating_matrix(segments, column)
        if (matrix := matrix.take(matrix.counts > 0)).counts.any():
            values, means = matrix.values, matrix.means
            statistics = np.nanmin(values), np.nanmax(values), means.mean(), means.std()
            scores = agreement.compute_interval_alpha(values), agreement.compute_rater_ccc(values)
            cells = *(f"{statistic:.3g}" for statistic in statistics), *np.round(scores, 2)
            rows.append((column, len(means), round(matrix.counts.mean(), 1), *cells))
    header = ["Ratings of", "Segments", "Ratings per segment", "Lowest", "Highest", "Mean", "SD"]
    return pd.DataFrame(rows, columns=[*header, "Alpha", "One rater's CCC"])


def _summarise_views(
    segments: pd.DataFrame, corpus: CorpusSettings, views: Mapping[str, JobMetadata]
) -> pd.DataFrame:
    rows = []
    for name, metadata in views.items():
        count = len({*segments["segment"]} - {exclusion.item for exclusion in metadata.excluded})
        face_rate = round(100 * metadata.faces / metadata.frames, 1) if metadata.frames else None
        rows.append((name, corpus.views[name].extractor, metadata.columns, count, face_rate))
    header = ["View", "Extractor", "Features", "Segments", "Frames with a face (%)"]
    return pd.DataFrame(rows, columns=header).dropna(axis=1, how="all")


def _count_exclusions(exclusions: list[Exclusion]) -> pd.DataFrame:
    rows = [
        (count, example.view or "all", example.item, example.reason)
        for example, count in count_by_cause(exclusions)[:MAX_LISTED_CAUSES]
    ]
    return pd.DataFrame(rows, columns=["Items", "View", "For example", "Reason"])
