"""A view as CSV, read back by Python's own reader and as a view."""

import csv
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from affectflow.config.views import TableView
from affectflow.features.table import export, read_table_view
from affectflow.storage import write_table
from affectflow.workflow.jobs import features_csv
from affectflow.workflow.tasks import Task
from annotated import build_ratings

IDS = ["-3g5y", "007", "c", "d"]
CSV = Path("v.csv")


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def export_rows(features, ids=IDS, **columns):
    metadata = {"segment": ids, "recording": ids, "speaker": "s", "start": 0.5, "end": 2.0}
    write_table(pd.DataFrame(metadata | columns | {"file": "a.wav"}), Path("segments.parquet"))
    write_table(features, Path("v.parquet"))
    features_csv.run(Task(), Path("segments.parquet"), Path("v.parquet"), CSV)
    with CSV.open(newline="") as file:
        return list(csv.reader(file))


def make_table(values, ids=IDS, names=None):
    return pd.DataFrame(np.float32(values), columns=names).rename(columns=str).assign(segment=ids)


def test_any_float32_round_trips_across_blocks(monkeypatch):
    monkeypatch.setattr(export, "MAX_VALUES_READ", 7000)
    monkeypatch.setattr(export, "MAX_VALUES_FORMATTED", 900)
    values = np.random.default_rng(0).integers(2**32, size=(300, 200), dtype="u4").view("f4")
    values[~np.isfinite(values)] = np.nan
    ids = [f"s{n}" for n in range(300)]
    rows = export_rows(make_table(values, ids)[::-1], ids)[1:]
    assert [row[0] for row in rows] == ids
    fields = np.array([row[-200:] for row in rows])
    np.testing.assert_array_equal(fields == "", np.isnan(values))
    np.testing.assert_array_equal(np.float32(np.where(fields == "", "nan", fields)), values)


def test_labels_come_first_stay_text_and_are_kept_apart_from_features():
    joy = np.array([[-1, 2], [1, np.nan], [np.nan, np.nan], [3, 3]])
    ratings = build_ratings("joy", joy, ["a", "b"])
    features = make_table([[1, 2], [3, 4], [5, 6], [7, 8]], [*IDS[:3], "a copy"], ["pitch", "=x"])
    label = ["=1+1", 'a "b",\nc\rd', None, "lost"]
    assert export_rows(features, label=label, Pitch=list("wxyz"), **ratings) == [
        [
            *["segment", "file", "speaker", "start", "end", "recording", "label", "Pitch_2"],
            *["joy", "joy_ratings", "joy_raters", "affectflow_view", "pitch", "'=x"],
        ],
        [
            *["'-3g5y", "a.wav", "s", "0.5", "2.0", "'-3g5y", "'=1+1", "w"],
            *["0.5", "'-1.0; 2.0", "a; b", "v", "1", "2"],
        ],
        ["007", "a.wav", "s", "0.5", "2.0", "007", label[1], "x", "1.0", "1.0", "a", "v", "3", "4"],
        ["c", "a.wav", "s", "0.5", "2.0", "c", "", "y", "", "", "", "v", "5", "6"],
    ]


@pytest.mark.parametrize("time", [np.nan, 1.2])
def test_reading_an_export_as_a_view_returns_only_its_features(time):
    features = make_table(np.random.default_rng(0).normal(size=(4, 2)), names=["pitch", "-x"])
    export_rows(features, mood=[0, 1, 1, 0], age=[31.5, 20, 44, 57], pitch=3, time=time)
    cuts = pd.DataFrame({"segment": IDS, "file": "a.wav", "time": time})
    actual, excluded = read_table_view(TableView(path=CSV), cuts)
    assert excluded == [] and list(actual) == ["segment", "pitch", "-x"]
    pd.testing.assert_frame_equal(actual, features[list(actual)], check_exact=True)
