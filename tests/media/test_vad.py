from itertools import pairwise

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from affectflow.config.corpora import VadSettings
from affectflow.core.types import Recording, Span
from affectflow.media.cuts import cut_recording
from affectflow.media.vad import find_speech, speech_probabilities
from workflow_helpers import synthesise_speech


def make_two_utterances():
    pause = np.zeros(24000, np.float32)
    return np.concatenate(
        [pause, synthesise_speech(2), pause, synthesise_speech(1.5, seed=1), pause]
    )


def test_probabilities_equal_stock_silero_for_any_block_size():
    import silero_vad
    import torch

    samples = np.tile(make_two_utterances(), 3)
    expected = silero_vad.load_silero_vad(onnx=True).audio_forward(
        torch.from_numpy(samples), 16000
    )[0]
    probabilities, seconds = speech_probabilities(np.array_split(samples, 7))
    assert seconds == 24
    np.testing.assert_allclose(probabilities, expected, atol=1e-3)


def test_hysteresis_and_length_rules_match_a_worked_example():
    # Frames are 32 ms. 0.4 keeps speech going but does not start it; 5 frames are a short pause.
    frames = [0.4] * 10 + [0.9] * 20 + [0.1] * 5 + [0.9] * 5 + [0.4] * 10 + [0.1] * 30
    short_burst = [0.9] * 5 + [0.1] * 20
    spans = find_speech(np.array(frames + short_burst), 0, 10, VadSettings())
    assert spans == [pytest.approx((10 * 0.032 - 0.03, 50 * 0.032 + 0.03))]


def test_long_speech_is_split_at_the_probability_minimum():
    frames = np.full(100, 0.9)
    frames[40] = 0.6
    spans = find_speech(frames, 0, 3.2, VadSettings(max_length=2.2))
    assert spans == [pytest.approx((0, 1.28)), pytest.approx((1.28, 3.2))]


@given(
    st.lists(st.tuples(st.floats(0, 1), st.integers(1, 120)), min_size=1, max_size=30),
    st.floats(1, 5),
    st.floats(0, 1),
)
def test_segments_keep_their_limits_and_never_overlap(runs, max_length, gap):
    frames = np.repeat(*zip(*runs, strict=True))
    spans = find_speech(
        frames, 0, len(frames) * 0.032, VadSettings(max_length=max_length, min_gap=gap)
    )
    assert all(0.25 <= end - start <= max_length + 1e-9 for start, end in spans)
    assert all(before[1] <= after[0] for before, after in pairwise(spans))


def test_a_recording_is_cut_into_its_utterances(tmp_path):
    soundfile.write(tmp_path / "talk.wav", make_two_utterances(), 16000)
    files = {"audio": str(tmp_path / "talk.wav")}
    cuts, excluded = cut_recording(Recording("talk", files), VadSettings())
    times = [(cut.start, cut.end) for cut in cuts]
    assert times == [pytest.approx((1.5, 3.5), abs=0.2), pytest.approx((5, 6.5), abs=0.2)]
    assert not excluded

    spans = (Span("quiet", 0, 1), Span("second", 4, None), Span("in_ms", 0, 2500))
    cuts, excluded = cut_recording(Recording("talk", files, spans), VadSettings())
    assert [cut.span for cut in cuts] == ["second"]
    assert [exclusion.reason[:9] for exclusion in excluded] == ["no speech", "ends at 2"]


def test_annotated_times_are_validated_against_the_duration(tmp_path):
    soundfile.write(tmp_path / "a.wav", synthesise_speech(2), 16000)
    spans = (Span("inside", 0.2, 1.1), Span("rounded", 1, 2.2), Span("in_ms", 200, 1100))
    cuts, excluded = cut_recording(Recording("a", {"audio": str(tmp_path / "a.wav")}, spans), None)
    assert [(cut.segment, cut.end) for cut in cuts] == [("inside", 1.1), ("rounded", 2)]
    assert excluded[0].item == "in_ms" and "times are in seconds" in excluded[0].reason


def test_an_unsegmented_recording_over_the_limit_is_excluded(tmp_path):
    soundfile.write(tmp_path / "a.wav", np.tile(synthesise_speech(1), 602), 16000)
    cuts, excluded = cut_recording(Recording("a", {"audio": str(tmp_path / "a.wav")}), None)
    assert not cuts and "segmentation: vad" in excluded[0].reason


@pytest.mark.parametrize("decibels", [-40, -60])
def test_quiet_speech_is_detected_and_quiet_noise_is_not(decibels):
    def detect_speech(samples):
        probabilities, seconds = speech_probabilities([samples * 10 ** (decibels / 20)])
        return find_speech(probabilities, 0, seconds, VadSettings())

    noise = np.random.default_rng(0).normal(0, 0.001, len(make_two_utterances())).astype(np.float32)
    expected = [pytest.approx((1.5, 3.5), abs=0.2), pytest.approx((5, 6.5), abs=0.2)]
    assert detect_speech(make_two_utterances() + noise) == expected
    assert detect_speech(100 * noise) == []
