import io
import re
import warnings

import numpy as np
import pytest
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen
from matplotlib import font_manager
from matplotlib.image import imread
from matplotlib.textpath import TextPath

from affectflow.core import figures
from affectflow.report.plots import create_figure, draw_confusion


@pytest.fixture
def single_glyph_font(tmp_path, monkeypatch):
    """The machine's only font has 怒, and Matplotlib has not listed it."""
    pen = TTGlyphPen(None)
    pen.moveTo((0, 0))
    pen.lineTo((400, 800))
    pen.lineTo((800, 0))
    pen.closePath()
    glyphs = dict.fromkeys([".notdef", "anger"], pen.glyph())
    font = FontBuilder(1000)
    font.setupGlyphOrder(list(glyphs))
    font.setupCharacterMap({ord("怒"): "anger"})
    font.setupGlyf(glyphs)
    font.setupHorizontalMetrics(dict.fromkeys(glyphs, (900, 0)))
    font.setupHorizontalHeader(ascent=800, descent=-200)
    font.setupNameTable({"familyName": "One", "styleName": "Regular", "psName": "One"})
    font.setupOS2()
    font.setupPost()
    font.save(tmp_path / "one.ttf")
    monkeypatch.setattr(font_manager, "findSystemFonts", lambda: [str(tmp_path / "one.ttf")])
    figures._find_font_family.cache_clear()
    yield
    figures._find_font_family.cache_clear()


def test_all_formats_have_one_size_which_includes_a_long_title():
    figure = create_figure(2, 2)
    figure.subplots().set_title(title := "wide " * 20)
    figure.savefig(png := io.BytesIO(), format="png", dpi=72)
    figure.savefig(svg := io.StringIO(), format="svg")
    pixels = imread(io.BytesIO(png.getvalue()))
    points = float(re.search(r'width="([\d.]+)pt"', svg.getvalue())[1])
    assert pixels.shape[1] == pytest.approx(points, abs=1)
    assert points > TextPath((0, 0), title.strip(), size=8).get_extents().width > 2 * 72
    assert (pixels[:, [0, -1]] == 1).all()


@pytest.mark.usefixtures("single_glyph_font")
def test_missing_glyphs_use_a_fallback_font_or_their_code_point():
    figure = create_figure()
    axes = figure.subplots()
    draw_confusion(axes, np.eye(3), ["怒", "喜", "гнев"], "喜 and 怒")
    with warnings.catch_warnings():
        # Matplotlib warns of each letter that it draws as a box.
        warnings.simplefilter("error", UserWarning)
        for file_format in ("pdf", "png", "svg"):
            figure.savefig(io.BytesIO(), format=file_format)
    assert [label.get_text() for label in axes.get_yticklabels()] == ["怒", "[U+559C]", "гнев"]
    assert axes.get_title() == "[U+559C] and 怒"
