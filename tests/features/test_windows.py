"""Windows that share a chunk's frames, against each window extracted separately."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from affectflow.config.corpora import WindowSettings
from affectflow.config.views import CompareView, ProsodyView, SpeechView
from affectflow.core.types import Recording
from affectflow.features.base import Chunk, Features
from affectflow.features.encoder import average_overlaps, find_overlaps
from affectflow.features.extract import FeatureRows, extract_audio_features
from affectflow.features.registry import load_extractor
from affectflow.media.audio import SAMPLE_RATE, read_audio
from affectflow.media.cuts import cut_recording
from affectflow.media.loudness import TARGET_LEVEL, measure_level
from workflow_helpers import synthesise_speech

WINDOWS = WindowSettings(length=2, step=0.8)


def write_and_cut(file, waveform, windows=WINDOWS):
    soundfile.write(file, waveform, SAMPLE_RATE)
    return cut_recording(Recording("talk", {"audio": str(file)}), windows)[0]


@pytest.fixture(scope="module")
def cuts(tmp_path_factory):
    """Windows in two chunks, with speech across their boundary."""
    rng = np.random.default_rng(0)
    turns = [
        np.pad(synthesise_speech(rng.uniform(1, 3), rng.random(), n), SAMPLE_RATE // 4)
        for n in range(15)
    ]
    waveform = np.concatenate(turns)
    waveform += rng.normal(0, 1e-3, len(waveform))
    return write_and_cut(tmp_path_factory.mktemp("windows") / "talk.wav", waveform)


def extract_table(extractor, cuts, condition="recorded"):
    extract_audio_features(extractor, cuts, rows := FeatureRows(), condition)
    assert not rows.excluded
    return rows.to_table().set_index("segment")


def read_clips(cuts):
    waveform = read_audio(cuts[0].file)
    return [waveform[round(cut.start * SAMPLE_RATE) : round(cut.end * SAMPLE_RATE)] for cut in cuts]


def record_inputs(cuts, condition):
    """Return the clips that an extractor without `describe_windows` receives."""
    clips = []

    def describe(batch):
        clips.extend(batch)
        return [Features(("x",), np.zeros(1))] * len(batch)

    extract_table(SimpleNamespace(describe=describe), cuts, condition)
    return clips


@pytest.mark.slow
@pytest.mark.parametrize(
    ("view", "min_correlation"), [(CompareView(), 0.97), (ProsodyView(), 0.999)]
)
def test_shared_frames_agree_with_separate_extraction(cuts, view, min_correlation):
    extractor = load_extractor(view)
    shared, separate = extract_table(extractor, cuts), extractor.describe(read_clips(cuts))
    separate = pd.DataFrame([row.values for row in separate], shared.index, separate[0].names)
    assert len({cut.chunk_start for cut in cuts}) == 2
    varying = separate.columns[(separate.std() > 0) & (shared.std() > 0)]
    assert len(varying) > 0.95 * shared.shape[1]
    assert shared[varying].corrwith(separate[varying]).median() > min_correlation


@pytest.mark.parametrize("condition", ["recorded", "degraded"])
def test_a_window_is_independent_of_the_other_requested_windows(cuts, condition):
    extractor = load_extractor(ProsodyView())
    subset = extract_table(extractor, cuts[3::7], condition)
    expected = extract_table(extractor, cuts, condition).loc[subset.index]
    pd.testing.assert_frame_equal(subset, expected, check_exact=True)


def test_windows_that_overlap_by_half_equal_separate_extraction(tmp_path):
    cuts = write_and_cut(
        tmp_path / "a.wav", synthesise_speech(3), WindowSettings(length=1, step=0.5)
    )
    extractor = load_extractor(CompareView())
    expected = np.float32([row.values for row in extractor.describe(read_clips(cuts))])
    np.testing.assert_array_equal(extract_table(extractor, cuts), expected)


def test_a_window_is_normalised_by_its_recordings_gain_and_not_trimmed(cuts):
    gain = TARGET_LEVEL / measure_level(read_audio(cuts[0].file))
    triples = zip(
        read_clips(cuts),
        record_inputs(cuts, "levelled"),
        record_inputs(cuts, "degraded"),
        strict=True,
    )
    for clip, normalised, degraded in triples:
        np.testing.assert_allclose(normalised, gain * clip, atol=1e-4)
        assert (
            len(degraded) == len(clip) and (degraded - normalised).std() / normalised.std() > 0.02
        )


@pytest.mark.parametrize("view", [CompareView(), ProsodyView(), SpeechView()])
def test_the_shortest_windows_and_digital_silence_have_features(tmp_path, view):
    waveform = np.pad(synthesise_speech(1), (0, 30 * SAMPLE_RATE + 77))
    cuts = write_and_cut(tmp_path / "a.wav", waveform, WindowSettings(length=0.25, step=0.1))
    assert len(extract_table(load_extractor(view), cuts[:3] + cuts[-3:], "degraded")) == 6


def test_speech_is_detected_only_in_the_windows_that_contain_it(tmp_path):
    cuts = write_and_cut(tmp_path / "a.wav", np.pad(synthesise_speech(2), 5 * SAMPLE_RATE))
    probabilities = extract_table(load_extractor(SpeechView()), cuts, "levelled")[
        "speech"
    ].to_numpy()
    distances = np.abs([cut.time - 6 for cut in cuts])
    assert probabilities[distances < 1].min() > 0.5 > probabilities[distances > 2.5].max()


@given(st.integers(4000, 20000), st.integers(0, 50000), st.integers(1600, 20000))
def test_encoder_tiles_give_a_window_each_frame_and_position_once(length, first, after):
    """With a frame for each sample, whose state is its time and its position in its tile."""
    length += length % 2
    chunk = Chunk(np.zeros(first + length + after), [], length)
    overlaps = find_overlaps((first, first + length), chunk)
    frames = {s.tile: np.arange(*s.tile)[:, None] - [0, s.tile[0]] for s in overlaps}
    expected = np.array([first, 0]) + (length - 1) / 2
    np.testing.assert_allclose(average_overlaps(overlaps, frames), expected)
