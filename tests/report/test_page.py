import io
import re

import numpy as np
import pandas as pd
import pytest

from affectflow.core.types import Exclusion
from affectflow.evaluation.intervals import Interval
from affectflow.report.corpus import describe_exclusions
from affectflow.report.page import render_page
from affectflow.report.plots import Chart, Estimate, create_figure, draw_confusion, draw_estimates
from affectflow.report.summary import Headline, Table
from affectflow.report.tables import to_page_table
from report_helpers import get_point_estimates, open_report

SVG = '<svg xmlns="http://www.w3.org/2000/svg" width="40" height="20"><!-- CCC --></svg>'


@pytest.fixture
def report(tmp_path):
    frame = pd.DataFrame({"Speaker": ["a" * 30], **{f"Log loss {n}": 0.5 for n in range(20)}})
    experiment = {
        "name": "mood",
        "headline": Headline(
            "It worked.", "UAR (%)", "62.1 (57.0 to 66.8)", "16.7 by chance", "Worked"
        ),
        "caveats": ["Partners met."],
        "answers": ["A further answer."],
        "figures": [{"name": n, "caption": n, "svg": SVG, "inches": 7} for n in ("lead", "more")],
        "tables": [to_page_table(Table("speakers", "By speaker.", frame))],
        "methods": "We did it. " * 3000,
        "target": "label",
        "corpora": ["mine"],
        "involved": ["mine"],
        "segments": 10,
        "lacking": {},
    }
    path = tmp_path / "report.html"
    path.write_text(render_page([experiment], [], synthetic=[], versions={}, config=""))
    return path


@pytest.mark.slow
def test_details_are_collapsed_until_linked_or_printed(report):
    with open_report(report) as page:
        visible_text = page.inner_text("body")
        assert all(
            text in visible_text for text in ("62.1 (57.0 to 66.8)", "It worked.", "Partners met.")
        )
        assert "A further answer." not in visible_text and "By speaker." not in visible_text
        assert page.locator("img:visible").count() == 1
        # The methods alone fill more than four pages.
        assert len(re.findall(rb"/Type /Page\b", page.pdf())) > 4

        page.click(".key a")
        assert page.locator("#word-uar").is_visible()
        page.evaluate("location.hash = 'experiment-mood.table.speakers'")
        page.get_by_text("By speaker.").wait_for()
        page.evaluate("document.querySelectorAll('details').forEach(node => node.open = true)")


def test_only_the_terms_on_the_page_are_defined(report):
    terms = re.findall(r"<dt[^>]*>(.*?)</dt>", report.read_text())
    assert terms == ["Log loss", "Partners", "UAR"]


def test_an_incomplete_report_names_the_missing_results(report):
    page = render_page([], [], synthetic=[], versions={}, config="", omitted=["corpora/<a>"])
    assert "corpora/&lt;a&gt;" in page and 'id="incomplete"' in page
    assert 'id="incomplete"' not in report.read_text()


def test_exclusions_give_a_warning_from_one_item_in_twenty():
    exclusions = [Exclusion(f"{n}.wav", "", "it is silent") for n in range(5)]
    assert "to 5, such as 0.wav (it is silent)." in describe_exclusions(
        pd.DataFrame(index=range(95)), exclusions
    )
    assert not describe_exclusions(pd.DataFrame(index=range(96)), exclusions)
    assert not describe_exclusions(
        pd.DataFrame(index=range(5)), [Exclusion("a", "face", "no face")]
    )


def test_many_classes_get_a_subset_of_correctly_positioned_tick_labels():
    axes = create_figure().subplots()
    draw_confusion(axes, np.eye(50), [str(n) for n in range(50)], "")
    tick_values = [int(label.get_text()) for label in axes.get_yticklabels()]
    assert 10 < len(tick_values) <= 16 and tick_values == (axes.get_yticks() - 0.5).tolist()


@pytest.mark.filterwarnings("error")
def test_estimates_are_drawn_to_scale_with_their_reference_in_view():
    rows = [
        Estimate("A long name " * 9, Interval(0.6, 0.5, 0.7), "60%"),
        Estimate("$b", Interval(0.8), "80%"),
        Estimate("c", Interval(np.nan), "N/A"),
    ]
    figure = draw_estimates(Chart("", "UAR", rows, (0.25, "chance"), 100), Chart("", "", []))
    figure.savefig(io.BytesIO(), format="png", dpi=30)
    (axes,) = figure.axes
    assert get_point_estimates(axes)[:2] == [60, 80]
    assert [50, 70] in [list(line.get_xdata()) for line in axes.lines]
    assert axes.get_xlim()[0] < 25 and axes.get_xlim()[1] > 80
