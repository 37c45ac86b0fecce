import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from affectflow.features.functionals import (
    compute_deltas,
    compute_eight_functionals,
    compute_five_functionals,
)

NAN = np.nan


@st.composite
def draw_frames(draw):
    rng = np.random.default_rng(draw(st.integers(0, 10**6)))
    values = rng.normal(5, 3, (draw(st.integers(8, 60)), 3))
    values[4:][rng.random(values[4:].shape) < draw(st.floats(0, 0.8))] = NAN
    return np.cumsum(rng.uniform(0.5, 1.5, len(values))), values


@given(draw_frames())
def test_five_functionals_equal_numpys(frames):
    _, values = frames
    low, high = np.nanmin(values, axis=0), np.nanmax(values, axis=0)
    expected = [low, high, high - low, np.nanmean(values, axis=0), np.nanvar(values, axis=0)]
    np.testing.assert_allclose(
        compute_five_functionals(tuple("abc"), values).values, np.ravel(expected, "F")
    )


@given(draw_frames())
def test_eight_functionals_equal_numpys(frames):
    times, values = frames
    actual = compute_eight_functionals(tuple("abc"), times, values).values.reshape(3, 8)
    scaled = (times - times[0]) / (times[-1] - times[0])
    for column, functionals in zip(values.T, actual, strict=True):
        mask = ~np.isnan(column)
        lower, upper = np.quantile(column[mask], [0.25, 0.75])
        cubic = np.polyfit(scaled[mask], column[mask], 3)[::-1][1:]
        expected = [column[mask].mean(), column[mask].std(), lower, upper, upper - lower, *cubic]
        np.testing.assert_allclose(functionals, expected, rtol=1e-6, atol=1e-6)


def test_an_all_nan_column_gives_nan():
    values = np.array([[1, NAN], [3, NAN]])
    features = compute_five_functionals(("a", "b"), values)
    assert features.names[:2] == ("a__min", "a__max")
    np.testing.assert_array_equal(features.values, [1, 3, 2, 2, 1] + [NAN] * 5)


def test_deltas_match_a_worked_example_with_a_gap():
    # (next - previous + 2 (second next - second previous)) / 10, with each run's edges repeated.
    values = np.array([0, 1, 2, 3, 4, NAN, 100, 100])[:, None]
    assert compute_deltas(values).ravel() == pytest.approx(
        [0.5, 0.8, 1, 0.8, 0.5, NAN, 0, 0], nan_ok=True
    )


def test_deltas_stop_where_frames_are_missing():
    values, times = np.array([0.0, 0, 0, 9, 9, 9])[:, None], np.array([0.0, 1, 2, 10, 11, 12])
    assert not compute_deltas(values, times).any()
