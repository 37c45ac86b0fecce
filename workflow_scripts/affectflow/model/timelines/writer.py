"""Writes a directory of timelines, both for `predict` and for a training corpus."""

import os
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from affectflow.core.types import Recording
from affectflow.errors import UnusableError
from affectflow.media.audio import SAMPLE_RATE, stream_audio
from affectflow.media.containers import get_video_duration
from affectflow.media.soundtrack import NoAudioTrackError
from affectflow.model.timelines.intervals import DECIMALS, LabelledSegments, compute_totals
from affectflow.model.timelines.tier_files import build_tiers, write_eaf, write_textgrid
from affectflow.tables.writing import write_csv

if TYPE_CHECKING:
    from affectflow.core.figures import FallbackFontFigure

TIER_FILE_SUFFIXES = {"textgrid": ".TextGrid", "eaf": ".eaf"}
FIGURE_FILENAME = "timelines.pdf"


class TimelineWriter:
    """Writes the timelines of `files`. `recordings` maps each audio file to its video."""

    def __init__(
        self, segments: LabelledSegments, files: Iterable[str], recordings: Iterable[Recording] = ()
    ) -> None:
        self.segments, self.names = segments, make_unique_names(files)
        self.videos = {r.files.get("audio"): r.files.get("video") for r in recordings}
        ends = segments.rows.groupby("file")["end"].max().round(DECIMALS)
        # An annotated end time may slightly exceed the file's duration.
        self.get_duration = cache(lambda file: max(_measure_duration(file), float(ends[file])))

    def write_totals(self, directory: Path) -> None:
        name = "time_in_class.csv" if self.segments.classes else "mean_rating.csv"
        write_csv(compute_totals(self.segments), directory / name)

    def write_tiers(self, format: str, directory: Path, final_directory: Path) -> dict[Path, str]:
        """Write tier files to be moved to `final_directory`. Map each path to its recording."""
        segments, files_by_path = self.segments, {}
        intervals = segments.compute_intervals()
        for file, rows in intervals[intervals["file"].isin(list(self.names))].groupby("file"):
            name = Path(self.names[file] + TIER_FILE_SUFFIXES[format])
            (directory / name).parent.mkdir(parents=True, exist_ok=True)
            tiers = build_tiers(rows, segments.target, are_ratings=not segments.classes)
            if format == "eaf":
                # ELAN plays the first linked file.
                media = [self.videos.get(file) or file, file]
                write_eaf(tiers, media, (final_directory / name).parent, directory / name)
            else:
                write_textgrid(tiers, self.get_duration(file), directory / name)
            files_by_path[name] = file
        return files_by_path

    def write_figure(
        self, files: list[str], directory: Path, synthetic: bool
    ) -> FallbackFontFigure:
        """Write a multi-page PDF of `files`, and return its first page."""
        import matplotlib as mpl
        from matplotlib.backends.backend_pdf import PdfPages

        from affectflow.core.figures import PNG_DPI, add_synthetic_watermark
        from affectflow.model.timelines.figure import iter_pages

        first_page, titles = None, {file: self.names[file] for file in files}
        path, metadata = directory / FIGURE_FILENAME, {"CreationDate": None}
        # Any page may need a non-TrueType font, and a PDF has one font type for all pages.
        with mpl.rc_context({"pdf.fonttype": 3}), PdfPages(path, metadata=metadata) as document:
            for figure in iter_pages(self.segments, titles, self.get_duration):
                if synthetic:
                    add_synthetic_watermark(figure)
                document.savefig(figure, dpi=PNG_DPI)
                first_page = first_page or figure
        assert first_page
        return first_page


def select_timeline_files(rows: pd.DataFrame) -> list[str]:
    """Return all files if at least half have several segments, and otherwise only those."""
    has_several = rows.groupby("file", sort=False).size() > 1
    return list(has_several.index if has_several.mean() >= 0.5 else has_several.index[has_several])


def make_unique_names(files: Iterable[str]) -> dict[str, str]:
    """Map each file to its stem, with its directories or suffix where stems collide."""
    paths = {file: Path(os.path.abspath(file)) for file in files}  # noqa: PTH100 (links keep names)
    parents_by_stem = defaultdict(list)
    for path in paths.values():
        parents_by_stem[_fold_name(path.stem)].append(path.parent)
    roots = {stem: os.path.commonpath(parents) for stem, parents in parents_by_stem.items()}
    paths = {file: path.relative_to(roots[_fold_name(path.stem)]) for file, path in paths.items()}
    name_counts = Counter(_fold_name(str(path.with_suffix(""))) for path in paths.values())
    names, used_names = {}, set()
    for file, path in paths.items():
        name = str(path.with_suffix(""))
        name = name if name_counts[_fold_name(name)] == 1 else str(path)
        while _fold_name(name) in used_names:
            name += "_"
        names[file] = name
        used_names.add(_fold_name(name))
    return names


def _fold_name(name: str) -> str:
    """Normalise `name` as case-insensitive file systems do."""
    return unicodedata.normalize("NFC", name).casefold()


def _measure_duration(file: str) -> float:
    try:
        return sum(map(len, stream_audio(file))) / SAMPLE_RATE
    except NoAudioTrackError:
        return get_video_duration(Path(file))
    except UnusableError:
        return 0  # Some copies of a corpus have times and descriptors, but no media.
