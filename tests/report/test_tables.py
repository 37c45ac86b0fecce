import numpy as np
import pandas as pd

from affectflow.report.summary import Table
from affectflow.report.tables import to_page_table


def make_page_table(columns, **options):
    return to_page_table(Table("speakers", "", pd.DataFrame(columns), **options))


def test_many_speakers_are_shown_as_quantiles():
    scores = np.random.default_rng(0).permutation(1001) / 10
    table = make_page_table(
        {
            "Speaker": np.arange(1001) + 5000,
            "UAR": scores,
            "With bounds": [f"{score - 50:+.1f} (-60.0 to +60.0)" for score in scores],
            "Bounds alone": "1.0 to 2.0",
            "Sex": "F",
        }
    )
    assert table.cells.header == ["Speaker", "UAR", "With bounds"]
    assert table.cells.rows == [
        ["Lowest of 1,001", "0.0", "-50.0"],
        ["Lower quartile of 1,001", "25.0", "-25.0"],
        ["Median of 1,001", "50.0", "+0.0"],
        ["Upper quartile of 1,001", "75.0", "+25.0"],
        ["Highest of 1,001", "100.0", "+50.0"],
    ]
    assert "1,001 rows" in table.note


def test_a_small_group_keeps_its_rows_beside_a_large_one():
    table = make_page_table(
        {
            "Column": ["sex"] * 2 + ["age"] * 42,
            "Group": ["F", "M", *map(str, range(20, 62))],
            "UAR": [61.5, 70.0, np.nan, *range(41)],
        }
    )
    assert table.cells.rows[:2] == [["sex", "F", "61.5"], ["sex", "M", "70.0"]]
    assert table.cells.rows[4] == ["age", "Median of 42", "20.0"] and len(table.cells.rows) == 7


def test_short_tables_and_flagged_ones_show_all_rows():
    assert len(make_page_table({"Speaker": range(30), "UAR": 50.0}).cells.rows) == 30
    table = make_page_table({"Method": range(90), "UAR": 50.0}, shows_all_rows=True)
    assert len(table.cells.rows) == 90 and not table.note


def test_a_large_confusion_table_and_a_long_list_of_words_are_left_to_their_files():
    for columns in (np.eye(50), {"Speaker": range(50), "Role": "test"}):
        table = make_page_table(columns)
        assert table.cells.rows == [] and "50 rows" in table.note
