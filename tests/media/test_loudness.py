import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from affectflow.core.types import Recording, Span
from affectflow.features.base import Features
from affectflow.features.extract import FeatureRows, extract_audio_features
from affectflow.media.audio import SAMPLE_RATE
from affectflow.media.cuts import cut_recording
from affectflow.media.loudness import LevelMeter, measure_level, normalise_loudness, trim_silence

SEEDS, GAINS = st.integers(0, 1000), st.floats(0.01, 10)
SILENCE = np.zeros(SAMPLE_RATE)
TONE = np.sin(2 * np.pi * 200 * np.arange(SAMPLE_RATE) / SAMPLE_RATE).astype(np.float32)


def preprocess_clip(clip):
    return normalise_loudness(trim_silence(clip), measure_level(clip))


def make_bursts(seed):
    """Return 1 s of noise whose level changes every 0.1 s."""
    rng = np.random.default_rng(seed)
    return np.float32(rng.normal(size=SAMPLE_RATE) * np.repeat(10 ** rng.uniform(-4, -1, 10), 1600))


@given(SEEDS, st.lists(st.integers(0, SAMPLE_RATE), max_size=8))
def test_the_meter_yields_its_blocks_and_is_independent_of_block_size(seed, edges):
    clip, meter = make_bursts(seed), LevelMeter()
    blocks = list(meter.measure_blocks(np.split(clip, sorted(edges))))
    np.testing.assert_array_equal(np.concatenate(blocks), clip)
    assert meter.level == pytest.approx(measure_level(clip))


@given(SEEDS, GAINS)
def test_level_scales_with_gain_and_normalisation_removes_it(seed, gain):
    clip, scaled = make_bursts(seed), gain * make_bursts(seed)
    assert measure_level(scaled) == pytest.approx(gain * measure_level(clip), rel=1e-5)
    np.testing.assert_allclose(preprocess_clip(scaled), preprocess_clip(clip), atol=1e-6)


@pytest.mark.parametrize("pause", [0, 1, 60])
def test_level_is_the_rms_excluding_pauses(pause):
    assert measure_level(np.append(TONE, np.zeros(pause * SAMPLE_RATE))) == pytest.approx(
        0.5**0.5, rel=1e-4
    )


def test_only_the_pauses_at_the_ends_are_trimmed():
    pause = np.random.default_rng(0).normal(0, 1e-4, SAMPLE_RATE)
    trimmed = trim_silence(np.concatenate([pause, TONE, pause, TONE, pause]))
    assert 3.5 <= len(trimmed) / SAMPLE_RATE < 3.6
    assert (trimmed**2).sum() == pytest.approx(2 * (TONE**2).sum(), rel=1e-4)


def test_background_voices_are_trimmed():
    background = TONE / 5 * (np.arange(SAMPLE_RATE) % 4000 < 2000)
    assert (
        1.5 <= len(trim_silence(np.concatenate([background, TONE, background]))) / SAMPLE_RATE < 1.6
    )


def test_a_click_does_not_cause_speech_to_be_trimmed():
    clip = np.concatenate([TONE, TONE]) / 100
    clip[:400] = TONE[:400]
    assert len(trim_silence(clip)) == len(clip)
    assert len(trim_silence(TONE)) == len(TONE)


def test_silence_stays_silence():
    assert LevelMeter().level == measure_level(SILENCE) == 0
    np.testing.assert_array_equal(preprocess_clip(SILENCE), SILENCE)


class PeakExtractor:
    def describe(self, clips):
        return [Features(("peak",), np.array([clip.max()])) for clip in clips]


@pytest.mark.parametrize("offset", [0, 0.02])
def test_dc_offset_is_removed_before_normalisation(tmp_path, offset):
    soundfile.write(tmp_path / "a.wav", TONE / 2000 + offset, SAMPLE_RATE, "FLOAT")
    cuts, _ = cut_recording(Recording("a", {"audio": str(tmp_path / "a.wav")}), None)
    extract_audio_features(PeakExtractor(), cuts, rows := FeatureRows(), "levelled")
    assert rows.to_table()["peak"][0] == pytest.approx(preprocess_clip(TONE).max(), rel=1e-3)


def test_level_differences_within_a_recording_are_preserved(tmp_path):
    peaks, spans = [], (Span("loud", 0, 1), Span("quiet", 1, 2))
    for gain in (0.8, 0.05):
        soundfile.write(tmp_path / "a.wav", gain * np.append(TONE, TONE / 10), SAMPLE_RATE, "FLOAT")
        cuts, _ = cut_recording(Recording("a", {"audio": str(tmp_path / "a.wav")}, spans), None)
        extract_audio_features(PeakExtractor(), cuts, rows := FeatureRows(), "levelled")
        peaks.append(rows.to_table()["peak"])
    np.testing.assert_allclose(*peaks, rtol=1e-4)
    assert peaks[0][0] / peaks[0][1] == pytest.approx(10, rel=1e-3)
