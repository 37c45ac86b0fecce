import numpy as np
import opensmile
import pytest

from affectflow.config.views import CompareView
from affectflow.features import smile
from affectflow.features.compare import Extractor
from affectflow.media.audio import read_audio
from workflow_helpers import synthesise_speech

VOICING = ("F0final", "voicingFinalUnclipped", "jitterLocal", "jitterDDP", "shimmerLocal", "logHNR")


@pytest.fixture(scope="module")
def extractor():
    return Extractor(CompareView())


def run_opensmile(clip, level):
    package = opensmile.Smile(opensmile.FeatureSet.ComParE_2016, level)
    return package.process_signal(clip, 16000).astype(float)


def assert_matches_opensmile(extractor, clip):
    (features,) = extractor.describe([clip])
    actual = dict(zip(*features, strict=True))
    assert len(actual) == 650
    descriptors, value_count = run_opensmile(clip, "lld"), 0
    deltas = run_opensmile(clip, "lld_de").set_axis([f"{name}_de" for name in descriptors], axis=1)
    for name, frames in [*descriptors.items(), *deltas.iloc[:, len(VOICING) :].items()]:
        low, high = frames.min(), frames.max()
        expected = [low, high, high - low, frames.mean(), frames.var(ddof=0)]
        values = [
            actual[f"{name}__{functional}"] for functional in ("min", "max", "range", "mean", "var")
        ]
        np.testing.assert_allclose(values, expected, rtol=1e-6, atol=1e-12, err_msg=name)
        value_count += len(values)
    assert value_count == 620
    assert [name.removesuffix("_sma") for name in descriptors.columns[:6]] == list(VOICING)


# The longest outgrows openSMILE's ring buffers.
@pytest.mark.parametrize("seconds", [0.1, 0.1234, 0.905, 15])
def test_620_values_equal_stock_opensmile(extractor, seconds):
    assert_matches_opensmile(extractor, synthesise_speech(seconds))


def test_620_values_equal_stock_opensmile_on_real_speech(extractor, real_data):
    assert_matches_opensmile(extractor, read_audio(min((real_data / "ravdess").rglob("*.wav"))))


def test_the_pitch_delta_of_a_linear_glide_is_its_slope(extractor):
    # From 120 to 200 Hz in two seconds is 0.4 Hz a frame. Stock's delta fades along the clip.
    phase = np.cumsum(np.linspace(120, 200, 32000)) / 16000
    glide = sum(np.sin(2 * np.pi * k * phase) / k for k in range(1, 12)).astype(np.float32) / 8
    actual = dict(zip(*extractor.describe([glide])[0], strict=True))
    assert actual["F0final_sma_de__mean"] == pytest.approx(0.4, rel=0.1)
    assert run_opensmile(glide, "lld_de").iloc[:, 0].mean() < 0.1


def test_a_non_ascii_opensmile_path_is_supported(extractor, tmp_path, monkeypatch):
    expected = extractor.describe([synthesise_speech()])[0].values
    (tmp_path / "ma thèse").symlink_to(smile.CONFIG_DIRECTORY)
    monkeypatch.setattr(smile, "CONFIG_DIRECTORY", tmp_path / "ma thèse")
    np.testing.assert_array_equal(extractor.describe([synthesise_speech()])[0].values, expected)


def test_a_clip_does_not_depend_on_the_previous_one(extractor):
    second_in_batch = extractor.describe([synthesise_speech(1, seed=1), synthesise_speech(0.5)])[1]
    np.testing.assert_array_equal(
        second_in_batch.values, extractor.describe([synthesise_speech(0.5)])[0].values
    )


def test_the_shortest_clip_and_an_unvoiced_one_are_finite(extractor):
    noise = np.random.default_rng(0).normal(0, 0.01, 8000).astype(np.float32)
    for features in extractor.describe([synthesise_speech(1)[3000:4600], noise]):
        assert np.isfinite(features.values).all()


def test_full_scale_samples_do_not_overflow(extractor):
    loud = np.clip(synthesise_speech(0.5) * 40, -1, 1)
    clipped, in_range = extractor.describe([loud, np.minimum(loud, 32767 / 32768)])
    np.testing.assert_array_equal(clipped.values, in_range.values)
