import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import welch

from affectflow.core.types import Cut, Recording, Span
from affectflow.demo.speech import utterance
from affectflow.features.base import Features
from affectflow.features.extract import FeatureRows, extract_audio_features
from affectflow.media import augmentation
from affectflow.media.audio import SAMPLE_RATE
from affectflow.media.augmentation_sample import is_augmented
from affectflow.media.cuts import compute_sample_digest, cut_recording
from affectflow.media.loudness import measure_level

SPEECH = utterance(1, 0.5, 0, np.random.default_rng(0))


def augment_clip(clip, seed=0):
    return augmentation.augment_waveform(clip, np.random.default_rng(seed))


@given(st.integers(0, 10**6), st.integers(SAMPLE_RATE // 10, SAMPLE_RATE))
def test_augmentation_is_deterministic_and_preserves_length_and_level(seed, length):
    clip = SPEECH[:length]
    augmented = augment_clip(clip, seed)
    np.testing.assert_array_equal(augmented, augment_clip(clip, seed))
    assert augmented.shape == clip.shape and augmented.dtype == np.float32
    assert np.isfinite(augmented).all()
    assert measure_level(augmented) == pytest.approx(measure_level(clip), rel=1e-3)
    assert 0.1 < np.corrcoef(augmented, clip)[0, 1] < 0.9999


@given(st.integers(0, 10**6), st.sampled_from([0, 0.5]), st.integers(0, 1699))
def test_silence_and_a_click_stay_finite(seed, height, index):
    assert np.isfinite(augment_clip(height * np.eye(1, 1700, index, np.float32)[0], seed)).all()


@pytest.mark.parametrize("effect", ["room", "noise", "babble"])
def test_an_effect_fills_a_trailing_pause_below_the_speech_level(monkeypatch, effect):
    monkeypatch.setattr(augmentation, "EFFECT_COMBINATIONS", [[effect]])
    augmented = augment_clip(np.append(SPEECH, np.zeros(SAMPLE_RATE // 4, np.float32)))
    assert 0.003 < augmented[SAMPLE_RATE:].std() / augmented[:SAMPLE_RATE].std() < 1


def test_the_telephone_effect_is_a_band_pass(monkeypatch):
    monkeypatch.setattr(augmentation, "EFFECT_COMBINATIONS", [["telephone"]])
    noise = np.random.default_rng(0).normal(0, 0.1, SAMPLE_RATE)
    frequencies, power = welch(augment_clip(noise), SAMPLE_RATE, nperseg=1024)
    band = power[(frequencies > 600) & (frequencies < 2800)].mean()
    assert power[frequencies < 60].mean() < band / 10
    assert power[frequencies > 5000].mean() < band / 100


def test_a_quarter_of_the_segments_is_augmented_whatever_their_names():
    clips = np.random.default_rng(0).uniform(-1, 1, (1000, 50)).astype(np.float32)
    cuts = [Cut("a", "a", "a", "a.wav", 0, 1, True, compute_sample_digest(clip)) for clip in clips]
    decisions = list(map(is_augmented, cuts))
    assert np.mean(decisions) == pytest.approx(0.25, abs=0.04)
    renamed = [Cut("b", "b", "b", "b.wav", 2, 3, False, cut.sample_digest) for cut in cuts]
    assert list(map(is_augmented, renamed)) == decisions
    assert not is_augmented(cuts[0]._replace(sample_digest=""))


def test_the_windows_of_a_chunk_are_augmented_together():
    template = Cut("a", "a", "a", "a.wav", 0, 1, False, "", level=0.03, window=1)
    decisions = [
        {is_augmented(template._replace(chunk_start=start, sample_digest=d)) for d in "0123"}
        for start in range(0, 30_000, 30)
    ]
    assert decisions.count({True}) == pytest.approx(250, abs=40)
    assert {True, False} not in decisions


class SampleExtractor:
    def describe(self, clips):
        return [Features(("first", "spread"), np.array([clip[0], clip.std()])) for clip in clips]


def test_augmentation_of_a_segment_is_independent_of_other_segments(tmp_path):
    soundfile.write(tmp_path / "a.wav", SPEECH, SAMPLE_RATE)
    spans = Span("one", 0, 0.5), Span("two", 0.5, 1)
    cuts, _ = cut_recording(Recording("a", {"audio": str(tmp_path / "a.wav")}, spans), None)

    def extract_values(cuts, condition):
        extract_audio_features(SampleExtractor(), cuts, rows := FeatureRows(), condition)
        return rows.features["two"].values.tolist()

    expected = extract_values(cuts, "degraded")
    assert extract_values(cuts[1:], "degraded") == expected != extract_values(cuts, "levelled")
