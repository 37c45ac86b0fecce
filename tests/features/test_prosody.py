"""Praat itself, through parselmouth, gives the expected values."""

import numpy as np
import parselmouth
import pytest
from hypothesis import given
from hypothesis import strategies as st
from parselmouth.praat import call

from affectflow.config.views import ProsodyView
from affectflow.demo.speech import utterance
from affectflow.features.prosody import (
    Extractor,
    compute_intensity,
    compute_mel_bands,
    estimate_pitch,
    smooth_pitch,
)
from affectflow.media.audio import SAMPLE_RATE, read_audio


def make_babble(seconds, seed=0):
    return utterance(seconds, 0.5, seed, np.random.default_rng(seed))


def to_praat(clip):
    return parselmouth.Sound(clip.astype(float), SAMPLE_RATE)


def get_f0(track):
    values = track.selected_array["frequency"]
    return np.where(values > 0, values, np.nan)


def compute_features(clip):
    return dict(zip(*Extractor(ProsodyView()).describe([clip])[0], strict=True))


def assert_pitch_matches_praat(clips):
    actual = np.concatenate([estimate_pitch(clip) for clip in clips])
    expected = np.concatenate([get_f0(to_praat(clip).to_pitch_ac(0.025, 30)) for clip in clips])
    assert np.isfinite(expected).mean() > 0.2
    assert np.isclose(actual, expected, rtol=0.01, equal_nan=True).mean() > 0.99


@pytest.mark.parametrize("seconds", [0.31, 4.017])
def test_intensity_and_mel_bands_match_praat(seconds):
    clip = make_babble(seconds)
    np.testing.assert_allclose(
        compute_intensity(clip), to_praat(clip).to_intensity(100, 0.025, False).values[0], atol=0.1
    )
    bands = call(call(to_praat(clip), "To MelFilter...", 0.05, 0.025, 100, 100, 0), "To Matrix")
    np.testing.assert_allclose(compute_mel_bands(clip), bands.values.T, atol=0.1)


def test_pitch_matches_praat():
    noise = np.random.default_rng(0).normal(0, 0.02, 5000).astype(np.float32)
    assert_pitch_matches_praat(
        [np.concatenate([make_babble(2, n), noise, make_babble(2, n)]) for n in range(3)]
    )


def test_pitch_matches_praat_on_real_speech(real_data):
    files = sorted((real_data / "ravdess").rglob("*.wav"))[::71]
    clips = [read_audio(file) for file in files]
    # Where frames fit exactly, rounding decides whether Praat takes the last.
    assert_pitch_matches_praat([clip[:-1] if len(clip) % 400 == 0 else clip for clip in clips])


def test_smoothing_matches_praat_and_interpolates_gaps():
    time = np.arange(16100) / SAMPLE_RATE
    vibrato = np.sin(2 * np.pi * 150 * time + 3 * np.sin(2 * np.pi * 5 * time))
    track = to_praat(vibrato).to_pitch_ac(0.025, 30)
    np.testing.assert_allclose(smooth_pitch(get_f0(track)), get_f0(track.smooth(10)), atol=0.01)
    ramp = np.array([np.nan, *range(100, 110), np.nan, np.nan, *range(112, 122), np.nan])
    np.testing.assert_allclose(smooth_pitch(ramp), np.arange(100, 122), atol=0.4)


@given(st.floats(70, 550), st.integers(3200, 8000))
def test_a_tone_has_its_own_pitch_and_level(frequency, samples):
    tone = 0.1 * np.sin(2 * np.pi * frequency * np.arange(samples) / SAMPLE_RATE)
    features = compute_features(tone.astype(np.float32))
    assert len(features) == 232
    assert features["pitch__mean"] == pytest.approx(frequency, rel=0.005)
    assert features["energy__mean"] == pytest.approx(10 * np.log10(0.005 / 4e-10), abs=0.05)


@pytest.mark.filterwarnings("error")
def test_without_voice_only_the_pitch_is_missing():
    noise = np.random.default_rng(0).normal(0, 0.1, 8000).astype(np.float32)
    features = compute_features(np.concatenate([noise, np.zeros(8000, np.float32)]))
    assert {name[:5] for name, value in features.items() if np.isnan(value)} == {"pitch"}


def test_the_shortest_clip_has_levels():
    assert np.isfinite(compute_features(make_babble(0.1))["mel05__mean"])
