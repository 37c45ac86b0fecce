"""A model's labels of one recording, as a file for Praat or for ELAN."""

import mimetypes
import os
import re
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import quote

import pandas as pd

from affectflow.model.timelines.intervals import merge_adjacent_intervals

MODEL_SUFFIX = " (model)"
UNFAMILIAR = "unfamiliar"
# XML cannot represent most of these, and a tier's name must be one line.
UNPRINTABLE = re.compile("[\x00-\x1f\ufffe\uffff]")

Tiers = dict[str, tuple[str, list[tuple[float, float, str]]]]
"""By tier name, the speaker and the (start, end, text) entries."""


def build_tiers(intervals: pd.DataFrame, target: str, are_ratings: bool) -> Tiers:
    """Build one tier per speaker, and a second for any out-of-distribution intervals."""
    tiers: Tiers = {}

    def add_tier(name: str, speaker: object, rows: pd.DataFrame) -> None:
        while name + MODEL_SUFFIX in tiers:
            name += "'"
        if "step" in rows and rows["step"].notna().any():
            rows = merge_adjacent_intervals(rows)
        entries = list(zip(rows["start"], rows["end"], rows["value"], strict=True))
        tiers[name + MODEL_SUFFIX] = _sanitise_text(speaker), entries

    for speaker, rows in intervals.groupby("speaker"):
        # Unlike a class name, a rating does not identify its target.
        name = _sanitise_text(f"{speaker} {target}" if are_ratings or not speaker else speaker)
        texts = rows["value"].map("{:.3f}".format if are_ratings else _sanitise_text)
        add_tier(name, speaker, rows.assign(value=texts))
        if UNFAMILIAR in rows and rows[UNFAMILIAR].any():
            flagged = rows[rows[UNFAMILIAR]].assign(value=UNFAMILIAR)
            add_tier(f"{name} {UNFAMILIAR}", speaker, flagged)
    return tiers


def write_textgrid(tiers: Tiers, duration: float, path: Path) -> None:
    from praatio.textgrid import IntervalTier, Textgrid

    grid = Textgrid(0, duration)
    for name, (_, intervals) in tiers.items():
        grid.addTier(IntervalTier(name, intervals, 0, duration))
    grid.save(str(path), "long_textgrid", includeBlankSpaces=True)


def write_eaf(tiers: Tiers, media: Iterable[str], final_directory: Path, path: Path) -> None:
    """Write an ELAN file whose relative links to `media` resolve from `final_directory`."""
    from pympi.Elan import Eaf

    document = Eaf(author="affectflow")
    # A fixed date makes the file reproducible.
    document.adocument["DATE"] = "1970-01-01T00:00:00+00:00"
    document.header["TIME_UNITS"] = "milliseconds"
    document.remove_tier("default")
    for file in dict.fromkeys(p.parent.resolve() / p.name for p in map(Path, media)):
        relative = os.path.relpath(file, final_directory.resolve())
        relative = relative if relative.startswith("../") else f"./{relative}"
        urls = _escape_url(f"file://{file}"), _escape_url(relative)
        document.add_linked_file(*urls, _get_mime_type(file))
    for name, (speaker, intervals) in tiers.items():
        # No annotator is named, since that would become the rater once a person renames the tier.
        document.add_tier(name, part=speaker or None)
        for start, end, text in intervals:
            if (start_ms := round(1000 * start)) < (end_ms := round(1000 * end)):
                document.add_annotation(name, start_ms, end_ms, text)
    # ELAN numbers new annotations from this id.
    document.properties = [("lastUsedAnnotationId", document.maxaid)]
    document.to_file(path)


def _sanitise_text(text: object) -> str:
    return UNPRINTABLE.sub(" ", str(text)).strip()


def _escape_url(path: str) -> str:
    """Escape only the characters that the schema rejects, since ELAN escapes none."""
    return re.sub(r"[%#\[\]\x00-\x1f]", lambda match: quote(match[0]), path)


def _get_mime_type(file: Path) -> str:
    """Return ELAN's name for the media type. It draws a waveform only for `audio/x-wav`."""
    if file.suffix.lower() == ".wav":
        return "audio/x-wav"
    media_type = (mimetypes.guess_type(file.name)[0] or "").partition("/")[0]
    return f"{media_type}/*" if media_type in ("audio", "video") else "unknown"
