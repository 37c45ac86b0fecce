"""Models and source statistics of every format must load completely and predict the same.

The fixtures were trained on synthetic features. format_2/votes was written by commit bd31f57,
format_2/robust_classes by 65d756c, format_3/ by 8c1fd78 and format_4/ by 279ef99. Each
predicted.csv holds query rows and that commit's predictions, and borrowed.csv its transfer
projection. Never regenerate these files.
"""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import load_file

from affectflow.learn.continuous.layers import WindowIndex
from affectflow.learn.lending import Lender, SourceStatistics
from affectflow.learn.transfer import fit_transfer_projection
from affectflow.model.format import DESCRIPTION_FILE, WEIGHTS_FILE, Model
from affectflow.model.sources import SOURCES_FILE, read_sources, write_sources

TESTS = Path(__file__).parents[1]
FROZEN_MODELS = [
    "format_2/votes",
    "format_2/robust_classes",
    "format_3/classes",
    "format_3/robust_votes",
    "format_3/ratings",
    "format_3/traces",
    "format_4/classes",
    "format_4/robust_votes",
    "format_4/robust_traces",
]


@pytest.mark.parametrize("name", FROZEN_MODELS)
def test_frozen_model_predicts_as_before_also_after_saving(name, tmp_path):
    expected = pd.read_csv(TESTS / name / "predicted.csv")
    queries = expected.filter(like="feature_")
    index = WindowIndex(np.zeros(8), np.arange(8), 0.4) if "traces" in name else None
    Model.load(TESTS / name).save(tmp_path)
    for directory in (TESTS / name, tmp_path):
        predicted = Model.load(directory).predict_table(queries.to_numpy(), index)
        pd.testing.assert_frame_equal(predicted, expected.drop(columns=queries.columns), atol=1e-5)
    np.testing.assert_equal(
        load_file(tmp_path / WEIGHTS_FILE), load_file(TESTS / name / WEIGHTS_FILE)
    )
    if name.startswith("format_4"):
        saved, frozen = (path / DESCRIPTION_FILE for path in (tmp_path, TESTS / name))
        assert saved.read_bytes() == frozen.read_bytes()


@pytest.mark.parametrize("name", ["format_3/classes", "format_4/classes"])
def test_frozen_sources_load_completely_and_give_the_same_projection(name):
    sources, arrays = (read(TESTS / name / SOURCES_FILE) for read in (read_sources, load_file))
    assert [source.metadata.corpus for source in sources] == ["mine", "lender"]
    statistics = [SourceStatistics(**source.statistics[0]) for source in sources]
    keys = ["0.class_means", "0.class_sizes", "0.within", "0.speakers"]
    for index, source in enumerate(sources):
        expected = [arrays[f"{index}.{key}"] for key in (*keys, "marks.digests", "marks.sketch")]
        np.testing.assert_equal([*statistics[index][:4], *source.fingerprints], expected)

    lenders = [Lender([view], [0, 1, 2]) for view in statistics]
    transfer = fit_transfer_projection(lenders, [statistics[0].class_means.shape[1]], 3)
    table = pd.read_csv(TESTS / name / "borrowed.csv")
    np.testing.assert_allclose(
        transfer.matched_class_weights, table.filter(like="class_"), atol=1e-3
    )
    # The sign of an eigenvector is arbitrary.
    np.testing.assert_allclose(
        abs(transfer.directions), table.filter(like="direction_").abs(), atol=1e-3
    )


def test_sources_are_written_back_unchanged_but_for_their_version(tmp_path):
    frozen = TESTS / "format_4/classes" / SOURCES_FILE
    write_sources(read_sources(frozen), tmp_path / SOURCES_FILE)
    written = load_file(tmp_path / SOURCES_FILE)
    changed = {"format_version": 3, "sha256": written["sha256"]}
    np.testing.assert_equal(written, load_file(frozen) | changed)
