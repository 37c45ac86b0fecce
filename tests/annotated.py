"""Format TextGrid, EAF and RTTM files, and read an annotated corpus without any audio."""

from copy import deepcopy
from xml.sax.saxutils import escape

import numpy as np
import pandas as pd

from affectflow.config.corpora import ManifestCorpus
from affectflow.core.file_index import FileIndex
from affectflow.core.types import Span
from affectflow.corpora.annotations.files import list_annotation_files
from affectflow.corpora.annotations.tiers import TierEntry, read_tier_entries
from affectflow.corpora.label_columns import build_rating_columns, to_long_ratings
from affectflow.corpora.registry import scan_corpus
from affectflow.corpora.segments import label_segments, list_uncut_spans

SECONDS = 60


def format_textgrid(tiers, short=False):
    """`tiers` maps a name to (start, end, text) or (time, text) tuples. Gaps are filled."""
    fields = [("xmin", 0), ("xmax", SECONDS), ("tiers? <exists>", None), ("size", len(tiers))]
    fields.append(("item []:", None))
    for number, (name, entries) in enumerate(tiers.items(), start=1):
        is_points = bool(entries) and len(entries[0]) == 2
        kind, keys = ("points", ("number", "mark")) if is_points else ("intervals", None)
        entries = entries if is_points else _fill_gaps(entries)
        fields += [(f"item [{number}]:", None)]
        fields += [("class", "TextTier" if is_points else "IntervalTier"), ("name", name)]
        fields += [("xmin", 0), ("xmax", SECONDS), (f"{kind}: size", len(entries))]
        for index, entry in enumerate(entries, start=1):
            fields += [(f"{kind} [{index}]:", None)]
            fields += zip(keys or ("xmin", "xmax", "text"), entry, strict=True)
    lines = ['File type = "ooTextFile"', 'Object class = "TextGrid"', ""]
    for key, value in fields:
        formatted = '"' + value.replace('"', '""') + '"' if isinstance(value, str) else repr(value)
        if value is None:
            lines += ["<exists>"] * ("exists" in key) if short else [key]
        else:
            lines.append(formatted if short else f"{key} = {formatted} ")
    return "\n".join(lines) + "\n"


def _fill_gaps(intervals):
    filled, last = [], 0
    for start, end, text in intervals:
        filled += [(last, start, "")] * (start > last) + [(start, end, text)]
        last = end
    return filled + [(last, SECONDS, "")] * (last < SECONDS)


def format_eaf(slots, tiers, media=""):
    """`slots` are milliseconds or None. `tiers` has, by their attributes, (id, slot, slot, text)
    or (id, parent's id, previous id or None, text)."""
    order = "".join(
        f'<TIME_SLOT TIME_SLOT_ID="ts{n}"' + ("/>" if time is None else f' TIME_VALUE="{time}"/>')
        for n, time in enumerate(slots)
    )
    body = ""
    for attributes, annotations in tiers.items():
        body += f'<TIER LINGUISTIC_TYPE_REF="t" {attributes}>'
        for key, first_ref, second_ref, text in annotations:
            if isinstance(first_ref, int):
                tag, refs = (
                    "ALIGNABLE",
                    f'TIME_SLOT_REF1="ts{first_ref}" TIME_SLOT_REF2="ts{second_ref}"',
                )
            else:
                tag = "REF"
                refs = (
                    f'ANNOTATION_REF="{first_ref}"'
                    + f' PREVIOUS_ANNOTATION="{second_ref}"' * bool(second_ref)
                )
            body += (
                f'<ANNOTATION><{tag}_ANNOTATION ANNOTATION_ID="{key}" {refs}><ANNOTATION_VALUE>'
                f"{escape(text)}</ANNOTATION_VALUE></{tag}_ANNOTATION></ANNOTATION>"
            )
        body += "</TIER>"
    return (
        '<?xml version="1.0" encoding="UTF-8"?><ANNOTATION_DOCUMENT FORMAT="3.0" VERSION="3.0">'
        f'<HEADER TIME_UNITS="milliseconds">{media}</HEADER><TIME_ORDER>{order}</TIME_ORDER>'
        f"{body}</ANNOTATION_DOCUMENT>"
    )


def format_rttm(recording, *turns):
    return "".join(
        f"SPEAKER {recording} 1 {start} {end - start:.3f} <NA> <NA> {name} <NA> <NA>\n"
        for start, end, name in turns
    )


def write_files(directory, files):
    for name, content in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(content.encode() if isinstance(content, str) else content)


def write_corpus(directory, manifest, annotations, **settings):
    """The first column of `manifest` names the recordings, which are made as empty files."""
    write_files(
        directory, {line.split(",")[0]: "" for line in manifest.split()[1:]} | {"m.csv": manifest}
    )
    (directory / "annotations").mkdir(exist_ok=True)
    write_files(directory / "annotations", annotations)
    return ManifestCorpus(
        path=directory / "m.csv", annotations=directory / "annotations", **settings
    )


def read_corpus(corpus, speech=()):
    """Return the segments and the inventory. Files last `SECONDS`; `speech` is the VAD output."""
    inventory = scan_corpus(corpus)
    uncut_spans = list_uncut_spans(inventory)
    # Planning makes the same call to validate the corpus. It adds notes, so it gets a copy.
    label_segments(corpus, deepcopy(inventory), uncut_spans)
    spans = [
        s
        for recording in inventory.recordings
        for s in recording.spans or [Span(recording.id, 0, None)]
    ]
    cuts = []
    rows = uncut_spans.fillna({"end": SECONDS}).to_dict("records")
    for cut, span in zip(rows, spans, strict=True):
        start, end, time = cut["start"], cut["end"], np.nan
        if corpus.segmentation == "windows":
            half, times = corpus.windows.length / 2, np.arange(0, end + 1, corpus.windows.step)
            times = [t for t in times if start <= t < end or t == end == SECONDS]
            parts = [(t, max(t - half, start), min(t + half, end)) for t in times]
        elif span.is_remainder or (corpus.segmentation == "vad" and not span.is_annotated):
            parts = [(time, max(a, start), min(b, end)) for a, b in speech if a < end and b > start]
        else:
            cuts.append(cut)
            continue
        for time, first, last in parts:
            name = f"{cut['span']}_{round(1000 * (first if np.isnan(time) else time)):08d}"
            cuts.append(cut | {"segment": name, "start": first, "end": last, "time": time})
    segments = label_segments(corpus, inventory, pd.DataFrame(cuts).assign(sample_digest=""))
    return segments.sort_values(["recording", "start", "end"]).set_index("segment"), inventory


def list_rows(segments, *columns):
    return [tuple(row) for row in segments[list(columns)].astype(object).fillna("").to_numpy()]


def read_tiers(path, tiers=None, files=()):
    """Return a row for each annotation in a tier file, or in a directory of them."""
    entries, _ = read_tier_entries(list_annotation_files(path), tiers, FileIndex(files))
    rows = pd.DataFrame(entries, columns=TierEntry._fields).astype(TierEntry.__annotations__)
    return rows.dropna(subset="start").reset_index(drop=True)


def build_ratings(name, numbers, raters):
    """Return the mean, ratings and raters columns for `numbers` of shape (segments, raters)."""
    return build_rating_columns(name, to_long_ratings(numbers, raters), len(numbers))
