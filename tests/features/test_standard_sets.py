import numpy as np
import opensmile
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st

from affectflow.config.views import EgemapsView, FullCompareView
from affectflow.core.types import Cut
from affectflow.features import smile
from affectflow.features.extract import FeatureRows, extract_audio_features
from affectflow.features.registry import load_extractor
from affectflow.media.audio import read_audio
from affectflow.media.cuts import compute_sample_digest
from workflow_helpers import synthesise_speech

SETS = {"eGeMAPSv02": (EgemapsView(), 88), "ComParE_2016": (FullCompareView(), 6373)}


@pytest.fixture(scope="module", params=SETS)
def extractors(request):
    view, width = SETS[request.param]
    stock = opensmile.Smile(opensmile.FeatureSet[request.param])
    assert len(stock.feature_names) == width
    return load_extractor(view), stock


def assert_matches_opensmile(extractors, clips):
    """All in one call, so that anything left over from the clip before would show."""
    extractor, stock = extractors
    for clip, features in zip(clips, extractor.describe(clips), strict=True):
        expected = stock.process_signal(clip, 16000)
        assert list(features.names) == list(expected.columns)
        np.testing.assert_array_equal(features.values, expected.iloc[0])
        assert np.isfinite(features.values).all()


def test_names_order_and_values_equal_stock_opensmile(extractors):
    noise = np.random.default_rng(0).normal(0, 0.01, 8000).astype(np.float32)
    # The longest outgrows openSMILE's buffers, and the next is the shortest that is allowed.
    assert_matches_opensmile(
        extractors,
        [
            synthesise_speech(12),
            synthesise_speech(1)[3000:4599],
            noise,
            noise / 300,
            0 * noise,
            synthesise_speech(0.905),
        ],
    )


@settings(max_examples=5, deadline=None, derandomize=True)
@given(st.integers(1600, 16000), st.floats(0.001, 1), st.integers(0, 99))
def test_any_length_and_level_equals_stock_opensmile(extractors, length, gain, seed):
    assert_matches_opensmile(extractors, [gain * synthesise_speech(1, seed=seed)[-length:]])


def test_real_speech_equals_stock_opensmile(extractors, real_data):
    assert_matches_opensmile(
        extractors,
        [read_audio(file) for file in sorted((real_data / "ravdess").rglob("*.wav"))[:3]],
    )


def test_each_window_equals_stock_opensmile_and_silence_is_excluded(extractors, tmp_path):
    extractor, stock = extractors
    soundfile.write(tmp_path / "a.wav", np.r_[synthesise_speech(1)[:16000], np.zeros(8000)], 16000)
    waveform, rows = read_audio(tmp_path / "a.wav"), FeatureRows()
    parts = {start: waveform[round(start * 16000) :][:8000] for start in (0, 0.125, 0.25, 1)}
    window = Cut("", "a", "", str(tmp_path / "a.wav"), 0, 0, False, "", b"", 0.1)._replace(
        window=0.5, chunk_start=0, chunk_end=1.5
    )
    cuts = [
        window._replace(
            segment=f"at {start}",
            start=start,
            end=start + 0.5,
            sample_digest=compute_sample_digest(p),
        )
        for start, p in parts.items()
    ]
    extract_audio_features(extractor, cuts, rows)
    expected = [stock.process_signal(part, 16000).iloc[0] for part in list(parts.values())[:3]]
    np.testing.assert_array_equal(rows.to_table().iloc[:, 1:], expected)
    assert [(exclusion[0], exclusion[2][:17]) for exclusion in rows.excluded] == [
        ("at 1", "there is no sound")
    ]


@pytest.mark.parametrize("view", [EgemapsView(), FullCompareView()])
def test_a_non_ascii_opensmile_path_is_supported(view, tmp_path, monkeypatch):
    expected = load_extractor(view).describe([synthesise_speech()])[0].values
    (tmp_path / "ma thèse").symlink_to(smile.CONFIG_DIRECTORY)
    monkeypatch.setattr(smile, "CONFIG_DIRECTORY", tmp_path / "ma thèse")
    np.testing.assert_array_equal(
        load_extractor(view).describe([synthesise_speech()])[0].values, expected
    )
