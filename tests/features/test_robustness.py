"""Test conditions: the corruptions, the sample of cuts, and its features, on synthetic speech."""

import numpy as np
import pandas as pd
import pytest
import soundfile
from scipy.signal import welch

from affectflow.config.corpora import WindowSettings
from affectflow.core.types import Cut, Recording, Span
from affectflow.features.base import Features
from affectflow.features.extract import FeatureRows, extract_audio_features
from affectflow.features.robustness import extract_corrupted_features, sample_cuts
from affectflow.media import corruptions
from affectflow.media.audio import SAMPLE_RATE
from affectflow.media.corruptions import TEST_CONDITIONS, format_condition_id
from affectflow.media.cuts import cut_recording, split_into_windows
from affectflow.media.loudness import TARGET_LEVEL, measure_level
from workflow_helpers import synthesise_speech


def to_decibels(ratio):
    return 20 * np.log10(ratio)


def test_every_test_condition_has_a_corruption():
    assert list(corruptions.CORRUPTIONS) == list(TEST_CONDITIONS)


def test_the_noise_has_the_stated_snr():
    assert to_decibels(
        TARGET_LEVEL / corruptions.add_white_noise(np.zeros(SAMPLE_RATE)).std()
    ) == pytest.approx(10, abs=0.2)


def test_the_room_has_the_stated_rt60():
    # Schroeder's backward integral, from 5 to 25 dB down, as in ISO 3382.
    energy = np.cumsum(corruptions.add_reverberation(np.eye(1, SAMPLE_RATE)[0])[::-1] ** 2)[::-1]
    samples = ((energy < energy[0] * 10**-0.5) & (energy > energy[0] * 10**-2.5)).sum()
    assert 3 * samples / SAMPLE_RATE == pytest.approx(0.4, abs=0.05)


def test_the_telephone_passes_the_stated_band_and_tolerates_clipping():
    noise = np.random.default_rng(0).normal(0, TARGET_LEVEL, 4 * SAMPLE_RATE + 1)
    output = corruptions.simulate_telephone(noise)
    (frequencies, before), (_, after) = (
        welch(signal, SAMPLE_RATE, nperseg=512, detrend=False) for signal in (noise, output)
    )
    gain = to_decibels(after / before) / 2
    assert (
        len(output) == len(noise)
        and abs(gain[(frequencies > 350) & (frequencies < 3300)]).max() < 2
    )
    assert gain[(frequencies < 100) | (frequencies > 4500)].max() < -25
    assert np.corrcoef(output, corruptions.simulate_telephone(40 * noise))[0, 1] > 0.9


def make_cuts(count, seconds=3.0, per_recording=1):
    return [
        Cut(
            f"c{n}",
            f"r{n // per_recording}",
            f"c{n}",
            "",
            n * seconds,
            (n + 1) * seconds,
            False,
            "ab",
        )
        for n in range(count)
    ]


def draw_sample(cuts):
    return sample_cuts(pd.DataFrame(cuts))


@pytest.mark.parametrize(
    "count, seconds, expected", [(20, 3, 20), (5000, 3, 180), (5000, 30, 30), (50, 600, 2)]
)
def test_the_sample_is_bounded_in_segments_and_in_seconds(count, seconds, expected):
    assert len(draw_sample(make_cuts(count, seconds))) == expected


@pytest.mark.slow
def test_the_sample_ignores_order_and_a_new_recording_changes_one_segment_at_most():
    cuts = make_cuts(401)
    names, reversed_names, subset_names = (
        [cut.segment for cut in draw_sample(variant)] for variant in (cuts, cuts[::-1], cuts[:-1])
    )
    assert names == reversed_names and len({*names} - {*subset_names}) <= 1


def test_sampling_is_round_robin_and_skips_silent_cuts():
    cuts = [
        cut._replace(sample_digest="ab" * (cut.recording != "r0"))
        for cut in make_cuts(6100, per_recording=100)
    ]
    counts = pd.DataFrame(draw_sample(cuts))["recording"].value_counts().to_dict()
    assert counts == {f"r{n}": 3 for n in range(1, 61)}
    assert draw_sample(cuts[:100]) == []


def test_windows_are_evenly_spaced_in_one_chunk_per_recording():
    settings = WindowSettings(length=4, step=0.4)
    cuts = [w for cut in make_cuts(40, 300) for w in split_into_windows(cut, settings, False)]
    sample = pd.DataFrame(draw_sample(cuts))
    chunks = sample.drop_duplicates(["recording", "chunk_start"])
    assert 150 <= len(sample) <= 180 and len(chunks) == sample["recording"].nunique()
    assert (chunks["chunk_end"] - chunks["chunk_start"]).sum() < 950
    assert sample.groupby("recording")["time"].diff().min() > 3.9


class LevelExtractor:
    def describe(self, waveforms):
        return [Features(("std", "length"), np.array([c.std(), len(c)])) for c in waveforms]


SPANS = Span("soft", 0.2, 1), Span("loud", 1.4, 2.2)


@pytest.mark.parametrize(
    "spans, method, channel, repeats",
    [
        ((), None, 0, 1),
        (SPANS, None, 2, 1),
        (SPANS, None, 0, 30),
        ((), WindowSettings(length=1, step=0.4), 0, 1),
    ],
)
def test_corrupted_features_match_those_of_a_corrupted_recording(
    tmp_path, spans, method, channel, repeats
):
    def write_and_cut(waveform):
        waveform = np.column_stack([waveform[::-1], waveform]) if channel else waveform
        soundfile.write(file := tmp_path / "a.wav", waveform, SAMPLE_RATE, "FLOAT")
        return cut_recording(Recording("a", {"audio": str(file)}, spans, channel=channel), method)[
            0
        ]

    pause = np.zeros(SAMPLE_RATE * 2 // 5)
    once = [pause[::2], synthesise_speech(0.8) / 4, pause, synthesise_speech(0.8, seed=1), pause]
    waveform = np.tile(np.concatenate(once), repeats)
    extract_corrupted_features(
        LevelExtractor(), write_and_cut(waveform / 3), corrupted := FeatureRows()
    )
    for condition, corrupt in corruptions.CORRUPTIONS.items():
        cuts = write_and_cut(corrupt(waveform * TARGET_LEVEL / measure_level(waveform)))
        extract_audio_features(LevelExtractor(), cuts, expected := FeatureRows(), "levelled")
        for segment, features in expected.features.items():
            actual = corrupted.features[format_condition_id(condition, segment)]
            assert actual.values == pytest.approx(features.values, rel=0.05), (condition, segment)
    assert len(corrupted.features) == 3 * len(cuts) > 0
