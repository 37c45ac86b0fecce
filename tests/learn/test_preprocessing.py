"""Blockwise scaling must equal scaling in one pass."""

import tracemalloc

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from sklearn.preprocessing import StandardScaler

from affectflow.learn._preprocessing import Standardiser, ViewScaler, sample_validation_mask


@given(st.integers(0, 1000), st.integers(20, 60), st.sampled_from([1, 7, 5000]))
def test_it_equals_scikit_learns_scaler_with_nan_at_the_mean(seed, items, width):
    random = np.random.default_rng(seed)
    X = random.normal(100, 3, (items, width)).astype(np.float32)
    X[:10][random.random((10, width)) < 0.3] = np.nan
    expected = np.nan_to_num(StandardScaler().fit_transform(X.astype(float)))
    np.testing.assert_allclose(Standardiser.fit(X).transform(X), expected, atol=1e-5)


def test_peak_memory_is_near_the_size_of_the_result():
    X = np.random.default_rng(0).standard_normal((2000, 2000), np.float32)
    tracemalloc.start()
    ViewScaler.fit(X, None).transform(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.2 * X.nbytes


def test_a_single_speaker_is_split_by_row():
    assert sample_validation_mask(np.zeros(20), np.random.default_rng(0)).sum() == 5
