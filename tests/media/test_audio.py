import os

import av
import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from affectflow.config.views import CompareView, ProsodyView
from affectflow.errors import InputError, UnusableError
from affectflow.features import compare, prosody
from affectflow.media.audio import SAMPLE_RATE, cut_clips, read_audio, stream_audio


def make_tone(rate, seconds=1.0):
    return (0.3 * np.sin(2 * np.pi * 440 * np.arange(round(rate * seconds)) / rate)).astype("f4")


TONE = make_tone(SAMPLE_RATE)


def encode_tone(path, codec, rate=48000, seconds=1.0, layout="stereo"):
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, rate=rate, layout=layout)
        samples = np.tile(make_tone(rate, seconds), (av.AudioLayout(layout).nb_channels, 1))
        frame = av.AudioFrame.from_ndarray(samples, format="fltp", layout=layout)
        frame.sample_rate, frame.pts = rate, 0
        container.mux([*stream.encode(frame), *stream.encode(None)])


@pytest.mark.parametrize("rate", [8000, 16000, 22050, 44100, 96000])
@pytest.mark.parametrize("name, depth", [("a.WAV", "PCM_24"), ("a.wav", "FLOAT"), ("a.flac", None)])
def test_any_rate_and_bit_depth_decodes_to_the_same_tone(tmp_path, rate, name, depth):
    soundfile.write(tmp_path / name, make_tone(rate), rate, depth)
    np.testing.assert_allclose(read_audio(tmp_path / name)[200:-200], TONE[200:-200], atol=1e-3)


@pytest.mark.parametrize(
    "name, codec",
    [("a.mp3", "mp3"), ("a.ogg", "libopus"), ("a.m4a", "aac"), ("a.mkv", "flac"), ("a.mp4", "aac")],
)
def test_compressed_audio_keeps_its_pitch_level_and_length(tmp_path, name, codec):
    encode_tone(tmp_path / name, codec)
    samples = read_audio(tmp_path / name)
    assert len(samples) == pytest.approx(SAMPLE_RATE, rel=0.03)
    assert np.abs(np.fft.rfft(samples, SAMPLE_RATE)).argmax() == 440
    assert samples[2000:-2000].std() == pytest.approx(0.3 / np.sqrt(2), rel=0.08)


def test_an_mp3_named_wav_is_read(tmp_path):
    encode_tone(tmp_path / "a.mp3", "mp3")
    expected = read_audio(tmp_path / "a.mp3")
    np.testing.assert_array_equal(
        read_audio((tmp_path / "a.mp3").rename(tmp_path / "a.wav")), expected
    )


def test_downmix_omits_a_silent_channel(tmp_path):
    for left, expected in [(0, 1), (1e-4, 1), (0.5, 0.75)]:
        soundfile.write(tmp_path / "a.wav", np.outer(TONE, [left, 1]), SAMPLE_RATE, "FLOAT")
        np.testing.assert_allclose(read_audio(tmp_path / "a.wav"), expected * TONE, atol=1e-7)


@pytest.mark.parametrize(
    "name", ["a.wav", "a.flac", "a.aiff", "a.ogg", "a.mp3", "a.m4a", "a.mkv", "a.avi"]
)
def test_a_truncated_file_is_rejected(tmp_path, name):
    path = tmp_path / name
    if path.suffix in (".wav", ".flac", ".aiff", ".ogg"):
        soundfile.write(path, make_tone(SAMPLE_RATE, 4), SAMPLE_RATE)
    else:
        encode_tone(path, "aac" if name == "a.m4a" else "mp3", seconds=4)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(UnusableError, match=r"cut off|cannot be decoded"):
        read_audio(path)


def test_unscaled_integer_samples_are_rejected(tmp_path):
    soundfile.write(tmp_path / "a.wav", TONE * 32768, SAMPLE_RATE, "FLOAT")
    with pytest.raises(UnusableError, match="within -1 and 1"):
        read_audio(tmp_path / "a.wav")


@given(
    st.lists(st.integers(0, 5000), max_size=6),
    st.lists(st.tuples(st.integers(0, 6000), st.integers(1, 3000)), max_size=6),
)
def test_cutting_a_stream_equals_slicing_the_array(edges, spans):
    samples = np.arange(5000, dtype=np.float32)
    spans = [(first, first + length) for first, length in sorted(spans)]
    clips = cut_clips(np.split(samples, sorted(edges)), np.array(spans) / SAMPLE_RATE)
    for (first, last), clip in zip(spans, clips, strict=True):
        np.testing.assert_array_equal(clip, samples[first:last])


@pytest.mark.parametrize("seconds", [1, 300])
def test_downmix_weights_are_constant_over_time(tmp_path, seconds):
    stereo = np.outer(np.tile(TONE, seconds + 1), [1, 0])
    stereo[-SAMPLE_RATE:] = stereo[-SAMPLE_RATE:, ::-1]
    soundfile.write(tmp_path / "a.wav", stereo, SAMPLE_RATE)
    assert np.abs(read_audio(tmp_path / "a.wav") - stereo.sum(axis=1) / 2).max() < 1e-4


@pytest.mark.parametrize(
    "channel_gains, level", [([1, -1], 1), ([1, -0.8], 0.9), ([0, 1, -1, 1], 1)]
)
def test_channels_in_opposite_phase_do_not_cancel(tmp_path, channel_gains, level):
    soundfile.write(tmp_path / "a.wav", np.outer(TONE, channel_gains), SAMPLE_RATE, "FLOAT")
    np.testing.assert_allclose(read_audio(tmp_path / "a.wav"), level * TONE, atol=1e-6)


@pytest.mark.parametrize("suffix, codec", [("mp3", "mp3"), ("aac", "aac"), ("ts", "mp2")])
def test_concatenated_streams_may_change_rate_and_layout(tmp_path, suffix, codec):
    first, second = tmp_path / f"a.{suffix}", tmp_path / f"b.{suffix}"
    encode_tone(first, codec, 48000, 3, "mono")
    encode_tone(second, codec, 32000, 3, "stereo")
    first.write_bytes(first.read_bytes() + second.read_bytes() + bytes(2000))
    samples = read_audio(first)
    assert len(samples) / SAMPLE_RATE == pytest.approx(6, abs=0.15)
    for part in samples[SAMPLE_RATE : 2 * SAMPLE_RATE], samples[4 * SAMPLE_RATE : 5 * SAMPLE_RATE]:
        assert np.abs(np.fft.rfft(part)).argmax() == 440


@pytest.mark.parametrize(
    "suffix, codec", [("wav", "pcm_s16le"), ("flac", "flac"), ("ogg", "libopus"), ("ogg", "flac")]
)
def test_concatenated_files_with_one_header_each_are_decoded(tmp_path, suffix, codec):
    first, second = tmp_path / f"a.{suffix}", tmp_path / f"b.{suffix}"
    encode_tone(first, codec, 48000, 1, "mono")
    encode_tone(second, codec, 16000, 2, "stereo")
    expected = np.concatenate([read_audio(first), read_audio(second)])
    first.write_bytes(first.read_bytes() + second.read_bytes())
    np.testing.assert_allclose(read_audio(first), expected, atol=0.01)


def set_data_size(wav, size):
    offset = wav.index(b"data") + 4
    return wav[:offset] + size.to_bytes(4, "little") + wav[offset + 4 :]


@pytest.mark.parametrize(
    "change",
    [
        lambda wav: set_data_size(wav, 0),
        lambda wav: set_data_size(wav, 6400),
        lambda wav: set_data_size(wav, 2**32 - 1),
        lambda wav: wav[:4] + (10**6).to_bytes(4, "little") + wav[8:],
        lambda wav: wav + b"JUNK" + (5000).to_bytes(4, "little") + b"x" * 5000,
        lambda wav: wav + b"ID3\4" + b"x" * 5000,
        lambda wav: wav + bytes(5000),
    ],
    ids=["says 0", "says less", "piped", "outer size wrong", "chunk", "tag", "zeros"],
)
def test_a_wav_decodes_to_exactly_its_samples_whatever_its_stated_size(tmp_path, change):
    path = tmp_path / "a.wav"
    soundfile.write(path, TONE, SAMPLE_RATE)
    path.write_bytes(change(path.read_bytes()))
    np.testing.assert_allclose(read_audio(path), TONE, atol=1e-4)


@given(st.integers(0, 44), st.binary(max_size=8))
def test_a_corrupt_wav_header_is_decoded_or_raises_unusable_error(tmp_path_factory, offset, damage):
    path = tmp_path_factory.getbasetemp() / "damaged.wav"
    soundfile.write(path, make_tone(SAMPLE_RATE, 0.1), SAMPLE_RATE)
    wav = path.read_bytes()
    path.write_bytes(wav[:offset] + damage + wav[offset + len(damage) :])
    try:
        assert np.isfinite(next(stream_audio(path))).all()
    except UnusableError as error:
        assert str(error).startswith(("the file", "the audio", "samples reach"))


def test_an_invalid_sample_rate_is_rejected(tmp_path):
    soundfile.write(tmp_path / "a.wav", TONE, 16)
    with pytest.raises(UnusableError, match="16 Hz"):
        read_audio(tmp_path / "a.wav")


def test_ffmpeg_reads_what_libsndfile_cannot(tmp_path):
    encode_tone(tmp_path / "phone.wav", "g722", SAMPLE_RATE, layout="mono")
    assert np.abs(np.fft.rfft(read_audio(tmp_path / "phone.wav"), SAMPLE_RATE)).argmax() == 440

    path = tmp_path / "streamed.flac"
    soundfile.write(path, make_tone(SAMPLE_RATE, 20), SAMPLE_RATE)
    flac = path.read_bytes()
    path.write_bytes(flac[:22] + bytes(4) + flac[26:])  # The count of samples is left open.
    np.testing.assert_allclose(read_audio(path), make_tone(SAMPLE_RATE, 20), atol=1e-4)


def test_an_ogg_that_ends_on_a_whole_page_needs_no_end_flag(tmp_path):
    path = tmp_path / "a.ogg"
    encode_tone(path, "libopus", seconds=3.5)
    path.write_bytes(path.read_bytes().rpartition(b"OggS")[0])
    assert len(read_audio(path)) / SAMPLE_RATE == pytest.approx(3, abs=0.05)


@pytest.mark.parametrize("name, codec", [("a.wav", "pcm_s16le"), ("a.mp3", "mp3")])
def test_a_name_that_is_not_utf8_is_read(tmp_path, name, codec):
    encode_tone(tmp_path / name, codec)
    path = (tmp_path / name).rename(tmp_path / (os.fsdecode(b"Jos\xe9") + name))
    assert len(read_audio(path)) == SAMPLE_RATE


@pytest.mark.parametrize("module, view", [(compare, CompareView), (prosody, ProsodyView)])
def test_extractors_validate_their_clips(module, view):
    describe, clip = module.Extractor(view()).describe, TONE
    for clips, cause in [
        ([(clip * 32768).astype(np.int32)], "int32"),
        ([clip * 32768], "within -1 and 1"),
        ([np.stack([clip, clip], axis=1)], "mono"),
        (clip, "list of mono clips"),
        ([clip[:100]], "100 samples"),
        ([np.append(clip, np.nan)], "not finite"),
    ]:
        with pytest.raises(InputError, match=cause):
            describe(clips)
    flat, column = describe([clip, clip.astype(float)[:, None]])
    np.testing.assert_array_equal(column.values, flat.values)
