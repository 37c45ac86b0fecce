"""A corpus's labelled segments, from its reader and its cuts."""

import numpy as np
import pandas as pd

from affectflow.config.corpora import CorpusSettings
from affectflow.core.scales import check_scale
from affectflow.core.types import Span
from affectflow.corpora.annotations.columns import add_answers
from affectflow.corpora.annotations.matching import SegmentIndex
from affectflow.corpora.inventory import Inventory
from affectflow.corpora.label_columns import find_rated_columns, get_long_ratings
from affectflow.corpora.registry import load_reader
from affectflow.corpora.schema import (
    LEADING_COLUMNS,
    TargetSpec,
    infer_target_specs,
    store_target_specs,
)
from affectflow.errors import InputError


def label_segments(
    settings: CorpusSettings, inventory: Inventory, cuts: pd.DataFrame
) -> pd.DataFrame:
    """Return the rows of segments.parquet, sorted by segment, with their `TargetSpec`s."""
    cuts = cuts.sort_values("segment", ignore_index=True)
    for name in cuts["segment"][cuts["segment"].duplicated()][:1]:
        raise InputError(f"{settings.path}: two segments would both be named '{name}'.")
    spans = cuts[["segment", "recording", "span", "start", "end"]]
    if settings.segmentation == "windows":
        spans = spans.assign(time=cuts.get("time", cuts["start"]))
    labels = load_reader(settings).annotate_segments(settings, inventory, spans)
    labels = labels.reset_index(drop=True)
    segments = pd.concat([spans, labels, spans.filter(["time"]), cuts["file"]], axis=1)
    segments = segments.loc[:, ~segments.columns.duplicated(keep="last")].drop(columns="span")
    page_specs, is_cut = dict[str, TargetSpec](), "sample_digest" in cuts
    if inventory.annotations:
        locations = spans.assign(**cuts[["file", "channel"]], speaker=labels["speaker"])
        index = SegmentIndex(locations, inventory.annotations, is_cut)
        segments, page_specs = add_answers(segments, index, settings, inventory)
    segments = segments[[*LEADING_COLUMNS, *segments.columns.drop(LEADING_COLUMNS)]]
    specs = infer_target_specs(segments, settings, page_specs)
    for name in filter(specs.get, find_rated_columns(segments) if is_cut else ()):
        ratings, spec = get_long_ratings(segments, name), specs[name]
        if conflict := check_scale(ratings, name, spec.value_range, settings.path):
            specs[name] = spec._replace(scale_conflict=conflict)
            inventory.notes += [conflict] * (spec.target_type == "ratings")
    return store_target_specs(segments, specs)


def list_uncut_spans(inventory: Inventory) -> pd.DataFrame:
    """Return provisional cuts from the inventory's spans, without opening any media."""
    rows = [
        (name, r.id, name, r.files.get("audio", ""), start, end or np.nan, r.channel)
        for r in inventory.recordings
        for name, start, end, *_ in r.spans or [Span(r.id, 0.0, None)]
    ]
    columns = ["segment", "recording", "span", "file", "start", "end", "channel"]
    cuts = pd.DataFrame(rows, columns=columns)
    # A recording's remainder spans share one name until VAD has segmented them.
    repeats = cuts[cuts.duplicated(["span", "recording"])]
    cuts.loc[repeats.index, "segment"] = repeats["span"] + "_rest_" + repeats["start"].astype("str")
    return cuts
