"""The Matplotlib figure with the report's style and font fallback, and its export."""

import io
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import matplotlib as mpl
from cycler import cycler
from fontTools import subset
from matplotlib import font_manager
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.ft2font import FT2Font
from matplotlib.text import Text
from matplotlib.transforms import Bbox

from affectflow.core.files import replace_atomically
from affectflow.core.formatting import COLOURS

PNG_DPI, PAD_INCHES = 200, 0.03
DEFAULT_FONT = "DejaVu Sans"

mpl.rcParams.update(
    {
        "axes.prop_cycle": cycler(color=COLOURS),
        "axes.spines.right": False,
        "axes.spines.top": False,
        "axes.titlesize": 8,
        # A fixed position saves measuring every axis's labels at each draw.
        "axes.titley": 1.0,
        "font.size": 8,
        "image.cmap": "Blues",
        "legend.frameon": False,
        "lines.linewidth": 1.2,
        "lines.markersize": 3.5,
        "pdf.fonttype": 42,
        "svg.hashsalt": "affectflow",
        # Unhinted text has the same extent in every format, so that they can share one layout.
        "text.hinting": "no_hinting",
        # Class names are user input, in which "$" starts no formula.
        "text.parse_math": False,
    }
)

# Text is already shaped when a PDF embeds its font. Subsetting these tables is half of a save.
getattr(subset.Options, "_drop_tables_default", []).extend(["GDEF", "GPOS", "GSUB", "MATH", "kern"])


class FallbackFontFigure(Figure):
    """A figure that finds a font for every character, and is laid out once for all formats.

    It must not be changed after it was first saved.
    """

    def savefig(self, *args: Any, **options: Any) -> None:
        # Fallback fonts are often not TrueType, and PDF readers reject those as type 42.
        with mpl.rc_context({"pdf.fonttype": 3} if self._has_fallback_font else {}):
            super().savefig(*args, bbox_inches=self._padded_bbox, **options)

    @cached_property
    def _has_fallback_font(self) -> bool:
        return apply_fallback_fonts(self)

    @cached_property
    def _padded_bbox(self) -> Bbox:
        """The extent of all artists in inches. A long title may exceed the figure's own size."""
        FigureCanvasAgg(self)
        if engine := self.get_layout_engine():
            engine.execute(self)
        # With any engine, even "none", every save would begin with an additional draw.
        self.set_layout_engine(None)
        return self.get_tightbbox().padded(PAD_INCHES)


def export_figure(name: str, caption: str, figure: Figure, directory: Path) -> dict[str, Any]:
    """Write `<name>.png` and return the page's entry with the SVG."""
    with replace_atomically(directory / f"{name}.png") as temporary_path:
        figure.savefig(temporary_path, dpi=PNG_DPI)
    svg = io.StringIO()
    # Without a date, the output is reproducible.
    figure.savefig(svg, format="svg", dpi=PNG_DPI, metadata={"Date": None, "Creator": None})
    inches = figure.get_figwidth()
    return {"name": name, "caption": caption, "svg": svg.getvalue(), "inches": inches}


def add_synthetic_watermark(figure: Figure) -> None:
    figure.text(1, 0, "synthetic data", ha="right", va="bottom", color=COLOURS[1], size=6)


def apply_fallback_fonts(figure: Figure) -> bool:
    """Give each text the font families that it needs. Return whether any needs a fallback."""
    for axes in figure.axes:
        for axis in (axes.xaxis, axes.yaxis):
            labels = [label.get_text() for label in axis.get_ticklabels()]
            # Tick labels are regenerated at each draw, so setting their text would not last.
            if (escaped_labels := list(map(_escape_missing_glyphs, labels))) != labels:
                axis.set_ticks(axis.get_ticklocs(), escaped_labels)
    needs_fallback = False
    for text in figure.findobj(Text):
        text.set_text(_escape_missing_glyphs(text.get_text()))
        families = dict.fromkeys([DEFAULT_FONT, *map(_find_font_family, text.get_text())])
        if len(families) > 1:
            text.set_fontfamily([name for name in families if name])
            needs_fallback = True
    return needs_fallback


def _escape_missing_glyphs(text: str) -> str:
    """Replace each character that no font has by its code point, which keeps classes distinct."""
    return "".join(char if _find_font_family(char) else f"[U+{ord(char):04X}]" for char in text)


@cache
def _find_font_family(character: str) -> str | None:
    default_font = font_manager.get_font(font_manager.findfont(DEFAULT_FONT))
    if character == "\n" or default_font.get_char_index(ord(character)):
        return DEFAULT_FONT
    # Matplotlib's font cache lacks the fonts that were installed after its first run.
    paths = font_manager.findSystemFonts()
    for path in sorted(paths, key=lambda path: ("Sans" not in path, "Regular" not in path, path)):
        try:
            font = FT2Font(path)
            if font.get_char_index(ord(character)) and "last" not in font.family_name.lower():
                font.load_char(ord(character))
                _register_font(path)
                return font.family_name
        except OSError, RuntimeError, NotImplementedError:
            continue  # For example a colour bitmap font, which Matplotlib cannot draw.
    return None


_register_font = cache(font_manager.fontManager.addfont)
