"""`predict` with features from the tables that `--table` names."""

from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pytest

from affectflow.commands import predict as command
from affectflow.errors import InputError
from affectflow.features import table as table_files
from affectflow.model.predict import predict
from trained_models import COLUMNS, get_model_path, read_labels

pytestmark = pytest.mark.slow


def test_a_table_is_read_by_name_and_may_lack_a_file(tmp_path):
    units = pd.read_csv("units.csv").assign(other=1.0)[["lip", "other", "file", "brow"]][:0:-1]
    units.to_csv(tmp_path / "saved.csv", sep=";", decimal=",", index=False, encoding="utf-8-sig")
    table, skipped = predict(get_model_path("both"), "clips", {"units": tmp_path / "saved.csv"})
    np.testing.assert_allclose(table[COLUMNS], read_labels("both")[COLUMNS][1:], atol=1e-5)
    assert skipped["file"].tolist() == ["clips/00.wav"]

    units.drop(columns="lip").to_csv(tmp_path / "fewer.csv", index=False)
    with pytest.raises(InputError, match=r"lacks 1 of the 2 features .* 'lip'"):
        predict(get_model_path("both"), "clips/01.wav", {"units": tmp_path / "fewer.csv"})


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ([], "--table units=FILE"),
        (["units.csv"], "takes VIEW=FILE"),
        (["units=units.csv"] * 2, "twice"),
        (["face=units.csv"], "no view 'face'"),
        (["audio=units.csv"], "takes no table"),
        (["units=absent.csv"], "no such table"),
    ],
)
def test_wrong_tables_are_refused(tables, message):
    with pytest.raises(InputError, match=message):
        command.run_predict(get_model_path("both"), [Path("clips")], tables)


def test_a_table_with_times_cuts_the_file_and_may_have_a_blank_column(tmp_path):
    (tmp_path / "one.csv").write_text(
        "file,start,end,brow,lip\n03.wav,0,0.5,1,\n03.wav,0.5,1,-1,\n"
    )
    table, skipped = predict(
        get_model_path("both"), "clips/03.wav", {"units": tmp_path / "one.csv"}
    )
    assert table[["start", "end"]].to_numpy().tolist() == [[0, 0.5], [0.5, 1]] and skipped.empty
    np.testing.assert_allclose(table[COLUMNS].sum(axis=1), 1, atol=1e-5)


def test_a_table_is_read_once():
    with mock.patch.object(
        table_files, "read_user_table", wraps=table_files.read_user_table
    ) as read:
        assert len(predict(get_model_path("units"), "clips", {"units": "units.csv"}).table) == 18
    assert read.call_count == 1
