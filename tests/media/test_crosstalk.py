"""One channel per speaker, in synthetic conversations with known turns."""

import av
import numpy as np
import pytest
import soundfile
from scipy.signal import fftconvolve

from affectflow.config.corpora import VadSettings, WindowSettings
from affectflow.core.types import Recording
from affectflow.features.base import Features
from affectflow.features.extract import FeatureRows, extract_audio_features
from affectflow.media.audio import SAMPLE_RATE, read_audio, stream_channels
from affectflow.media.crosstalk import suppress_crosstalk
from affectflow.media.cuts import cut_recording
from affectflow.media.vad import FRAME_SAMPLES
from workflow_helpers import synthesise_speech

ALTERNATING = [[(1, 3), (8, 10)], [(4, 7), (11, 12)]]
OVERLAPPING = [[(1, 5), (10, 12)], [(3.5, 8)]]
ONE_SILENT = [[(1, 3), (5, 8)], []]


def mix_conversation(turns, crosstalk=-15, gain=0, delay=60, latency=0, echo=False):
    """Return `(n_samples, n_channels)`. The last channel has `gain` dB and `latency` samples."""
    rng, voices = np.random.default_rng(0), np.zeros((len(turns), 13 * SAMPLE_RATE))
    for speaker, spans in enumerate(turns):
        for start, end in spans:
            waveform = synthesise_speech(end - start, seed=round(10 * start)) / 5
            voices[speaker, round(start * SAMPLE_RATE) :][: len(waveform)] = waveform
    leakage = np.roll(voices.sum(axis=0) - voices, delay, axis=1)
    if echo:
        tail = rng.standard_normal(8000) * np.geomspace(1, 1e-3, 8000)
        leakage += fftconvolve(leakage, [tail / np.linalg.norm(tail)])[:, : 13 * SAMPLE_RATE]
    channels = voices + 10 ** (crosstalk / 20) * leakage + rng.normal(0, 1e-4, voices.shape)
    channels[-1] = 10 ** (gain / 20) * np.roll(channels[-1], latency)
    return channels.T


def cut_channel(file, channel, method=VadSettings()):  # noqa: B008
    return cut_recording(Recording("talk", {"audio": str(file)}, channel=channel), method)


def assert_turns(file, turns):
    for channel, spans in enumerate(turns, 1):
        cuts, excluded = cut_channel(file, channel)
        np.testing.assert_allclose([(c.start, c.end) for c in cuts], spans, atol=0.35)
        assert spans or "no speech" in excluded[0].reason


@pytest.mark.parametrize(
    ("turns", "options"),
    [
        (ALTERNATING, {}),
        (ALTERNATING, {"crosstalk": -8, "delay": 0}),
        (ALTERNATING, {"gain": 20}),
        (ALTERNATING, {"gain": -20, "delay": 0}),
        (ALTERNATING, {"gain": 20, "crosstalk": -10, "delay": 0}),
        (ALTERNATING, {"latency": -2400}),
        (ALTERNATING, {"echo": True}),
        (OVERLAPPING, {}),
        (OVERLAPPING, {"crosstalk": -200}),
        (ONE_SILENT, {"delay": 0}),
        (ONE_SILENT, {"gain": 15}),
        (ONE_SILENT, {"gain": 20, "delay": 0}),
        ([[(1, 4)], [], [(9, 12)], [(5, 8)]], {}),
    ],
)
def test_each_channel_has_only_its_speakers_turns(tmp_path, turns, options):
    soundfile.write(tmp_path / "a.wav", mix_conversation(turns, **options), SAMPLE_RATE)
    assert_turns(tmp_path / "a.wav", turns)


def test_vad_without_suppression_detects_crosstalk_as_speech(tmp_path):
    soundfile.write(tmp_path / "a.wav", mix_conversation(ALTERNATING)[:, 0], SAMPLE_RATE)
    assert len(cut_channel(tmp_path / "a.wav", 1)[0]) == 4


def test_silent_mixed_and_inverted_channels_do_not_affect_turns(tmp_path):
    left, right = mix_conversation(ALTERNATING).T
    soundfile.write(
        tmp_path / "a.wav", np.transpose([left, -right, 0 * left, left + right]), SAMPLE_RATE
    )
    assert_turns(tmp_path / "a.wav", [*ALTERNATING, []])


def test_a_gain_change_does_not_split_one_speaker(tmp_path):
    waveform = mix_conversation(ONE_SILENT)
    waveform[4 * SAMPLE_RATE :, 0] *= 5
    soundfile.write(tmp_path / "a.wav", waveform, SAMPLE_RATE)
    assert_turns(tmp_path / "a.wav", ONE_SILENT)


@pytest.mark.parametrize(("crosstalk", "delay"), [(0, 0), (-2, 5)])
def test_channels_without_speaker_separation_are_excluded(tmp_path, crosstalk, delay):
    soundfile.write(
        tmp_path / "a.wav", mix_conversation(ALTERNATING, crosstalk, delay=delay), SAMPLE_RATE
    )
    cuts, [exclusion] = cut_channel(tmp_path / "a.wav", 2)
    assert not cuts and "do not tell who speaks" in exclusion.reason


@pytest.mark.parametrize("method", [None, VadSettings(), WindowSettings()])
def test_a_missing_channel_is_excluded(tmp_path, method):
    soundfile.write(tmp_path / "a.wav", mix_conversation(ALTERNATING), SAMPLE_RATE)
    cuts, [exclusion] = cut_channel(tmp_path / "a.wav", 3, method)
    assert not cuts and "no channel 3: the sound has only 2" in exclusion.reason


def write_video(path, waveform, codec, layout):
    with av.open(str(path), "w") as container:
        video = container.add_stream("mpeg4", rate=1, width=32, height=32)
        track = container.add_stream(codec, rate=48000, layout=layout)
        packed = np.float32(waveform).reshape(1, -1)
        frame = av.AudioFrame.from_ndarray(packed, format="flt", layout=layout)
        frame.sample_rate, frame.pts = SAMPLE_RATE, 0
        black_frame = av.VideoFrame.from_ndarray(np.zeros((32, 32, 3), "u1"))
        container.mux([*video.encode(black_frame), *video.encode(None)])
        container.mux([*track.encode(frame), *track.encode(None)])
    return path


def test_the_channels_of_a_videos_compressed_soundtrack(tmp_path):
    assert_turns(
        write_video(tmp_path / "a.mp4", mix_conversation(ALTERNATING), "aac", "stereo"), ALTERNATING
    )


@pytest.mark.parametrize("name", ["a.wav", "a.mov"])
def test_eight_channels_are_decoded_in_order(tmp_path, name):
    frequencies = 200 * np.arange(1, 9)
    waveform = np.sin(2 * np.pi * np.outer(np.arange(SAMPLE_RATE) / SAMPLE_RATE, frequencies)) / 2
    if name == "a.wav":
        soundfile.write(tmp_path / name, waveform, SAMPLE_RATE)
    else:
        write_video(tmp_path / name, waveform, "pcm_s16le", "7.1")
    separate = np.transpose([read_audio(tmp_path / name, channel) for channel in range(1, 9)])
    for decoded in (separate, np.concatenate(list(stream_channels(tmp_path / name)))):
        assert (
            np.abs(np.fft.rfft(decoded, SAMPLE_RATE, axis=0)).argmax(axis=0).tolist()
            == frequencies.tolist()
        )


@pytest.mark.parametrize("method", [None, WindowSettings(length=30, step=14)])
def test_features_use_only_the_selected_channel(tmp_path, method):
    class StdExtractor:
        def describe(self, clips):
            return [Features(("spread",), np.array([clip.std()])) for clip in clips]

    soundfile.write(tmp_path / "a.wav", waveform := mix_conversation(ONE_SILENT), SAMPLE_RATE)
    cuts = [
        cut_channel(tmp_path / "a.wav", n, method)[0][0]._replace(segment=str(n)) for n in (1, 2)
    ]
    extract_audio_features(StdExtractor(), cuts, rows := FeatureRows())
    np.testing.assert_allclose(rows.to_table()["spread"], waveform.std(axis=0), rtol=1e-3)
    assert cuts[0].sample_digest != cuts[1].sample_digest


def test_shared_stationary_noise_is_not_crosstalk(tmp_path):
    waveform = mix_conversation(OVERLAPPING, crosstalk=-200)
    waveform += np.random.default_rng(1).normal(0, 5e-4, (len(waveform), 1))
    soundfile.write(tmp_path / "a.wav", waveform, SAMPLE_RATE)
    assert_turns(tmp_path / "a.wav", OVERLAPPING)
    probabilities = np.ones(len(waveform) // FRAME_SAMPLES)
    assert suppress_crosstalk(probabilities, str(tmp_path / "a.wav"), 1).all()
