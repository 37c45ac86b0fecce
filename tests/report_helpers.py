"""Open a report in a browser, and compile its LaTeX tables."""

import shutil
import subprocess
from contextlib import contextmanager

import pytest

OFFLINE_FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]


@contextmanager
def open_report(report):
    """Yield the page in Chromium, then assert that it logged no error and requested no URL."""
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium")
    events = []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium, args=OFFLINE_FLAGS).new_page()
        page.on("console", lambda message: events.append(message.text))
        page.on("pageerror", events.append)
        page.on("request", lambda request: events.append(request.url))
        page.goto(report.as_uri())
        yield page
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        for width in (1280, 375):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert [event for event in events if not str(event).startswith("data:")] == [report.as_uri()]


def get_point_estimates(axes):
    """Return the point estimates that one `Chart` plots."""
    return [line.get_xdata()[0] for line in axes.lines if line.get_marker() == "o"]


def compile_tables(results, directory):
    """Assert that pdflatex compiles every LaTeX table under `results`."""
    if not shutil.which("pdflatex"):
        pytest.skip("needs pdflatex")
    tables = [path.read_text() for path in sorted(results.glob("experiments/*/tables/*.tex"))]
    assert tables
    preamble = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
    (directory / "all.tex").write_text(preamble + "\\clearpage\n".join(tables) + r"\end{document}")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "all.tex"]
    process = subprocess.run(
        command, cwd=directory, capture_output=True, text=True, errors="replace"
    )
    assert process.returncode == 0, process.stdout[-2000:]
