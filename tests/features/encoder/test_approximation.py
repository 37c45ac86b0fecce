"""MLP pruning against a simulation, and frame merging against a loop over clips."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import ndtr

from affectflow.features.encoder.approximation import merge_frame_pairs, prune_mlp


def test_pruning_keeps_the_units_with_most_output_variance_in_a_simulation():
    rng = np.random.default_rng(0)
    norm = rng.lognormal(size=6), rng.normal(size=6)
    fc1 = rng.normal(size=(24, 6)) / 4, rng.normal(-1, 1, 24)
    fc2 = rng.normal(size=(6, 24)) * rng.lognormal(size=24), rng.normal(size=6)
    inputs = (rng.normal(size=(20_000, 6)) * norm[0] + norm[1]) @ fc1[0].T + fc1[1]
    variances = (inputs * ndtr(inputs)).var(axis=0) * (fc2[0] ** 2).sum(axis=0)
    kept_mask = variances > np.median(variances)
    expected = (fc1[0][kept_mask], fc1[1][kept_mask]), (fc2[0][:, kept_mask], fc2[1])
    np.testing.assert_equal(prune_mlp(norm, fc1, fc2), expected)


@settings(deadline=None, max_examples=20, derandomize=True)
@given(st.lists(st.integers(1, 6), min_size=1, max_size=5))
def test_frames_are_merged_in_pairs_within_each_clip(lengths):
    rng = np.random.default_rng(0)
    clips = [rng.normal(size=(length, 2)) for length in lengths]
    pairs = [clip[start : start + 2] for clip in clips for start in range(0, len(clip), 2)]
    merged, merged_lengths, rows = merge_frame_pairs(np.concatenate(clips), np.array(lengths))
    np.testing.assert_allclose(merged, [pair.mean(axis=0) for pair in pairs])
    assert merged_lengths.tolist() == [len(clip[::2]) for clip in clips]
    assert rows.tolist() == [row for row, pair in enumerate(pairs) for _ in pair]
