"""The 8-bit backend, against integer arithmetic and against SciPy's floats."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import ndtr, softmax

from affectflow.features.encoder.int8_backend import Int8Backend


def build_linear(weight, **options):
    weight = np.asarray(weight, np.float32)
    return Int8Backend().build_linear(weight, np.zeros(len(weight), np.float32), **options)


def test_extreme_products_do_not_saturate():
    # Every weight and every input is at an end of its range, so that nothing is rounded.
    rng = np.random.default_rng(0)
    weights, frames = rng.choice([-1, 1], (64, 768)), rng.choice([0, 255], (40, 768))
    weights[0], weights[1], frames[0], frames[0, 0] = 1, -1, 255, 0
    products = build_linear(weights)(frames.astype(np.float32))
    np.testing.assert_array_equal(products.round(), frames @ weights.T)


@settings(deadline=None, max_examples=30, derandomize=True)
@given(st.integers(0, 99), st.floats(1e-4, 1e4), st.floats(-3, 3))
def test_quantisation_error_is_at_most_half_a_step(seed, scale, offset):
    frames = np.float32(scale * (offset + np.random.default_rng(seed).standard_normal((5, 48))))
    frames[0] = scale * offset
    step = np.ptp(frames, axis=1, keepdims=True) / 255
    assert (abs(build_linear(np.eye(48))(frames) - frames) <= step / 2 + 1e-5 * scale).all()


@pytest.mark.parametrize("float32", [False, True])
def test_the_activation_is_the_exact_gelu(float32):
    # 256 evenly spaced inputs are quantised without error.
    frames = np.float32([np.linspace(-8, 1, 256), np.linspace(-1, 8, 256)])
    actual = build_linear(np.eye(256), gelu=True, float32=float32)(frames)
    np.testing.assert_allclose(actual, frames * ndtr(frames), atol=1e-5)


def test_the_output_is_bitwise_independent_of_threads_and_other_frames(monkeypatch):
    rng = np.random.default_rng(0)
    weight, frames = rng.standard_normal((768, 768)), rng.standard_normal((50, 768), np.float32)
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    expected = build_linear(weight, gelu=True)(frames)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    linear = build_linear(weight, gelu=True)
    actual = [linear(part) for part in np.split(frames, [1, 3, 8])]
    np.testing.assert_array_equal(np.concatenate(actual), expected)


def test_attention_stays_within_each_clip():
    lengths = np.array([1, 7, 300])
    qkv = 3 * np.random.default_rng(0).standard_normal((lengths.sum(), 3, 3, 4), np.float32)
    expected = []
    for clip in np.split(qkv.astype(float), np.cumsum(lengths)[:-1]):
        weights = softmax(np.einsum("qhw,khw->qhk", clip[:, 0], clip[:, 1]) / 2, axis=2)
        expected.append(np.einsum("qhk,khw->qhw", weights, clip[:, 2]).reshape(-1, 12))
    actual = Int8Backend().compute_attention(qkv, lengths)
    np.testing.assert_allclose(actual, np.concatenate(expected), atol=1e-4)
