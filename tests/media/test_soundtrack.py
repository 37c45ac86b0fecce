"""Decoded audio follows presentation timestamps: a beep that is stamped 3 s starts at 3 s."""

from fractions import Fraction

import av
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from affectflow.core.types import Recording
from affectflow.errors import UnusableError
from affectflow.media.audio import SAMPLE_RATE, read_audio
from affectflow.media.cuts import cut_recording


def make_beep(rate):
    times = np.arange(6 * rate) / rate
    return (np.sin(2 * np.pi * 440 * times) * np.where(times >= 3, 0.6, 0.05)).astype("f4")


def find_beep_time(samples):
    return np.argmax(np.abs(samples) > 0.3) / SAMPLE_RATE


def add_video_track(container, codec):
    track = container.add_stream(codec, rate=25, width=32, height=32)
    track.codec_context.open()
    return track


def encode_video(track):
    frames = [av.VideoFrame.from_ndarray(np.zeros((32, 32, 3), "u1")) for _ in range(150)]
    return [packet for frame in (*frames, None) for packet in track.encode(frame)]


def encode_audio(track, samples):
    frame = av.AudioFrame.from_ndarray(samples[None], format="fltp", layout="mono")
    frame.sample_rate, frame.pts = track.codec_context.rate, 0
    return [*track.encode(frame), *track.encode(None)]


def write_beep(path, codec, map_time, video_codec=None):
    """Write 6 s, with each audio packet at `map_time(time)`, or dropped where that is None."""
    with av.open(str(path), "w") as container:
        track = container.add_stream(codec, rate=48000, layout="mono")
        packets = encode_video(add_video_track(container, video_codec)) if video_codec else []
        for packet in encode_audio(track, make_beep(48000)):
            if (time := map_time(float(packet.pts * packet.time_base))) is not None:
                packet.pts = packet.dts = round(Fraction(time) / packet.time_base)
                packets.append(packet)
        container.mux(sorted(packets, key=lambda packet: packet.dts * packet.time_base))
    return path


@pytest.mark.parametrize(
    "name, codec", [("a.webm", "libopus"), ("a.mp4", "aac"), ("a.mkv", "flac"), ("a.flv", "aac")]
)
def test_dropped_packets_become_silence(tmp_path, name, codec):
    samples = read_audio(write_beep(tmp_path / name, codec, lambda t: None if 1 < t < 2 else t))
    assert find_beep_time(samples) == pytest.approx(3, abs=0.025)
    assert not samples[round(1.2 * SAMPLE_RATE) : round(1.9 * SAMPLE_RATE)].any()


@settings(max_examples=10)
@given(st.sets(st.integers(1, 140)))
def test_random_packet_loss_preserves_timing(tmp_path_factory, dropped):
    path = tmp_path_factory.getbasetemp() / "scatter.webm"
    write_beep(path, "libopus", lambda t: None if round(t / 0.02) in dropped else t)
    assert find_beep_time(read_audio(path)) == pytest.approx(3, abs=0.005)


def test_jitter_changes_no_sample(tmp_path):
    rng = np.random.default_rng(0)
    without_jitter = write_beep(tmp_path / "a.mkv", "flac", lambda t: t)
    jittered = write_beep(tmp_path / "b.mkv", "flac", lambda t: t and t + rng.uniform(-0.04, 0.04))
    np.testing.assert_array_equal(read_audio(jittered), read_audio(without_jitter))


@pytest.mark.parametrize("speed", [0.97, 1.03])
def test_sample_clock_drift_is_corrected(tmp_path, speed):
    path = write_beep(tmp_path / "a.webm", "libopus", lambda t: t * speed)
    assert find_beep_time(read_audio(path)) == pytest.approx(3 * speed, abs=0.02)


@pytest.mark.parametrize("name, codec", [("a.mkv", "flac"), ("a.ts", "mp2"), ("a.asf", "mp2")])
def test_audio_may_start_after_the_video_and_end_before_it(tmp_path, name, codec):
    path = write_beep(
        tmp_path / name, codec, lambda t: t if 1 < t < 4 else None, video_codec="mpeg4"
    )
    assert find_beep_time(read_audio(path)) == pytest.approx(3, abs=0.02)


@pytest.mark.parametrize("name, codec, jump", [("a.mkv", "flac", 10**6), ("a.ts", "mp2", 600)])
def test_a_timestamp_reset_inserts_no_silence(tmp_path, name, codec, jump):
    path = write_beep(tmp_path / name, codec, lambda t: t + jump * (t > 2))
    assert find_beep_time(read_audio(path)) == pytest.approx(3, abs=0.02)


@pytest.mark.parametrize("default", [0, 1])
def test_the_default_track_is_read(tmp_path, default):
    with av.open(str(tmp_path / "a.mkv"), "w") as container:
        tracks = [container.add_stream("flac", rate=SAMPLE_RATE, layout="mono") for _ in range(2)]
        tracks[default].disposition = av.stream.Disposition.default.value
        for track, gain in zip(tracks, (1, 0.5), strict=True):
            container.mux(encode_audio(track, gain * make_beep(SAMPLE_RATE)))
    expected = (1, 0.5)[default] * make_beep(SAMPLE_RATE)
    np.testing.assert_allclose(read_audio(tmp_path / "a.mkv"), expected, atol=1e-4)


def test_a_video_without_audio_or_stated_duration_keeps_its_segment(tmp_path):
    path = str(tmp_path / "browser.webm")
    with av.open(path, "w", options={"live": "1"}) as container:
        container.mux(encode_video(add_video_track(container, "libvpx")))
    (cut,), _ = cut_recording(Recording("a", {"audio": path, "video": path}), None)
    assert (cut.start, cut.end) == pytest.approx((0, 6), abs=0.05)


def test_a_timecode_track_does_not_mask_truncation(tmp_path):
    path = tmp_path / "camera.mov"
    with av.open(str(path), "w", options={"movflags": "faststart"}) as container:
        container.metadata["timecode"] = "01:00:00:00"
        track = container.add_stream("aac", rate=48000, layout="mono")
        packets = encode_video(add_video_track(container, "mpeg4"))
        packets += encode_audio(track, make_beep(48000))
        container.mux(sorted(packets, key=lambda packet: packet.dts * packet.time_base))
    assert find_beep_time(read_audio(path)) == pytest.approx(3, abs=0.02)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(UnusableError, match="cut off"):
        read_audio(path)
