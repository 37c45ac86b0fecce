import io

import av
import numpy as np
import pytest
import soundfile
import soxr

from affectflow.commands.label.clips import Item, encode_clips
from affectflow.demo.face import write_video
from affectflow.media import excerpts
from affectflow.media.audio import read_audio
from workflow_helpers import synthesise_speech


def make_tone(frequency_hz, seconds, rate=16000):
    return np.sin(2 * np.pi * frequency_hz * np.arange(seconds * rate) / rate)


def decode_audio(clip):
    with av.open(io.BytesIO(clip.media)) as container:
        return np.hstack([frame.to_ndarray()[0] for frame in container.decode(audio=0)])


def decode_frames(clip):
    with av.open(io.BytesIO(clip.media)) as container:
        return np.array([frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)])


@pytest.mark.parametrize(
    ("suffix", "codec", "is_seekable"),
    [
        ("wav", "pcm_s16le", True),
        ("flac", "flac", True),
        ("mp3", "mp3", True),
        ("m4a", "aac", True),
        ("webm", "libopus", True),
        ("ts", "mp2", False),
    ],
)
def test_a_late_excerpt_equals_decoding_from_the_start(
    tmp_path, monkeypatch, suffix, codec, is_seekable
):
    monkeypatch.setattr(excerpts, "MIN_SEEK_SECONDS", 1)
    stereo = soxr.resample(
        np.column_stack([synthesise_speech(6, seed=1), synthesise_speech(6, seed=2)]), 16000, 48000
    )
    with av.open(path := tmp_path / f"long.{suffix}", "w") as container:
        track = container.add_stream(codec, 48000, layout="stereo")
        frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(stereo.T, "f"), "fltp", "stereo")
        frame.sample_rate, frame.pts = 48000, 0
        container.mux(track.encode(frame) + track.encode())
    waveforms = {channel: read_audio(path, channel) for channel in (0, 2)}
    if is_seekable:
        monkeypatch.delattr(excerpts, "stream_audio")
    spans = [(0, 1), (3.21, 4.5), (4, 6)]
    for channel, samples in waveforms.items():
        for (start, end), excerpt in zip(
            spans, excerpts.read_audio_excerpts(path, spans, channel), strict=True
        ):
            assert len(excerpt) == pytest.approx(16000 * (end - start), abs=160)
            # Within 10 ms: Opus's own delay shows in Matroska's clock.
            inner, first = excerpt[320:-320], round(16000 * start)
            context = samples[first + 160 : first + len(excerpt) - 160]
            aligned = context[np.correlate(context, inner).argmax() :][: len(inner)]
            assert np.linalg.norm(inner - aligned) < 0.1 * np.linalg.norm(aligned)


def test_a_wav_longer_than_its_header_is_read_to_its_end(tmp_path):
    soundfile.write(path := tmp_path / "a.wav", np.zeros(16000), 16000)
    with path.open("ab") as file:
        file.write((9000 * make_tone(440, 40)).astype("<i2").tobytes())
    (excerpt,) = excerpts.read_audio_excerpts(path, [(35, 36)], 0)
    np.testing.assert_allclose(excerpt, 9000 / 32768 * make_tone(440, 1), atol=1e-3)


def test_only_the_speakers_channel_is_encoded(tmp_path):
    stereo = np.c_[make_tone(300, 1), make_tone(1100, 1)] / 4
    soundfile.write(path := tmp_path / "a.wav", stereo, 16000)
    clips, _ = encode_clips([Item("a", 0, 1, str(path), channel) for channel in (1, 2)])
    left, right = (np.abs(np.fft.rfft(decode_audio(clip), 16000))[[300, 1100]] for clip in clips)
    assert left[0] > 100 * left[1] and right[1] > 100 * right[0]


def test_quiet_clips_are_amplified_and_loud_ones_stay_louder(tmp_path):
    amplitudes = [0.01, 0.01, 0.01, 0.03, 0.0002, 0.9]
    waveform = np.outer(amplitudes, make_tone(300, 1)).ravel()
    soundfile.write(path := tmp_path / "a.wav", waveform, 16000)
    clips, _ = encode_clips([Item(str(n), n, n + 1, str(path)) for n in range(6)])
    median, _, _, loud, quiet, loudest = (np.abs(decode_audio(clip)).max() for clip in clips)
    assert median > 0.08 and loud / median == pytest.approx(3, rel=0.1)
    assert median / 6 < quiet < median and loudest <= 1


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "ts"])
def test_a_mute_video_shows_the_speakers_region_at_the_right_time(tmp_path, suffix):
    times = np.arange(0, 24, 0.1)
    images = np.zeros((len(times), 36, 1200, 3), np.uint8)
    for number, image in enumerate(images):
        image[:, :600] = image[:, 600 : 600 + 2 * number] = 255
    write_video(path := tmp_path / f"a.{suffix}", images, times, (1200, 36))
    (clip,), _ = encode_clips([Item("a", 20, 22, str(path), 0, str(path), (0.5, 0, 1, 1))])
    frames = decode_frames(clip)
    assert frames.shape[2] == 480
    numbers = (frames > 127).mean(axis=(1, 2, 3)) * 600 / 2
    np.testing.assert_allclose(numbers, 200 + np.arange(30) // 1.5, atol=0.6)


def test_a_clip_has_no_tags_and_a_corrupt_file_fails_only_its_item(tmp_path):
    with soundfile.SoundFile(good := tmp_path / "a.flac", "w", 16000, 1) as file:
        file.title = "furious take"
        file.write(synthesise_speech(1))
    (bad := tmp_path / "b.wav").write_text("no sound")
    items = [Item("b", 0, 1, str(bad)), Item("a", 0, 1, str(good), video=str(bad))]
    (clip,), (error,) = encode_clips(items)
    assert clip.media_type == "audio/mpeg" and b"furious" not in clip.media
    assert error.startswith("Left out b: the audio cannot be decoded") and str(bad) in error


def test_a_hundred_clips_of_maximum_length_fit_ten_megabytes(tmp_path):
    soundfile.write(path := tmp_path / "a.wav", synthesise_speech(20), 16000)
    (clip,), _ = encode_clips([Item("a", 0, 20, str(path))])
    assert 100 * len(clip.media) * 4 / 3 < 9.9e6
