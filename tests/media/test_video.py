from contextlib import suppress
from fractions import Fraction
from functools import partial
from itertools import pairwise

import av
import numpy as np
import pytest
import soundfile

from affectflow.demo.face import write_video
from affectflow.errors import UnusableError
from affectflow.media import video as video_module
from affectflow.media.frame_times import resolve_frame_times
from affectflow.media.video import VideoReader

SIZE = (64, 48)


def make_numbered_images(count):
    """Return grey images whose level encodes their index."""
    return [np.full((48, 64, 3), 20 + 8 * n, np.uint8) for n in range(count)]


def decode_number(image):
    return None if image is None else round((image.mean() - 20) / 8)


def encode_video(path, images, prepare=None, audio_start=None, audio_seconds=1, **options):
    """25 frames a second from 0.4 s, with two B-frames in every three."""
    with av.open(str(path), "w", options=options) as container:
        codec_options = {"bf": "2", "b_strategy": "0", "sc_threshold": "0"}
        stream = container.add_stream("libx264", rate=25, options=codec_options)
        stream.codec_context.width, stream.codec_context.height = SIZE
        if prepare:
            prepare(stream)
        if audio_start is not None:
            audio = container.add_stream("pcm_s16le", rate=8000, layout="mono")
            samples = av.AudioFrame.from_ndarray(
                np.zeros((1, 8000 * audio_seconds), np.int16), layout="mono"
            )
            samples.sample_rate, samples.time_base = 8000, Fraction(1, 8000)
            samples.pts = round(audio_start * 8000)
            container.mux(audio.encode(samples))
        for index, image in enumerate(images):
            frame = av.VideoFrame.from_ndarray(image, format="rgb24")
            frame.pts = index + (0 if path.suffix == ".avi" else 10)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())


def read_video(path, frame_rate=30, region=(0, 0, 1, 1), **files):
    files["video"] = str(path)
    pairs = list(video := VideoReader(files, frame_rate, region))
    times, steps = resolve_frame_times(files, video.get_timestamps())
    return pairs, times[video.frame_indices], steps[video.frame_indices]


def test_dropped_frames_keep_their_real_times(tmp_path):
    times = np.array([0, 1, 2, 4, 5, 6, 12, 13]) / 25
    write_video(tmp_path / "v.mp4", make_numbered_images(8), times, SIZE)
    pairs, actual, steps = read_video(tmp_path / "v.mp4")
    assert [decode_number(image) for image, _ in pairs] == list(range(8))
    np.testing.assert_allclose(actual, times)
    np.testing.assert_allclose(steps, [np.nan, 0.04, 0.04, 0.08, 0.04, 0.04, np.nan, 0.04])


@pytest.mark.parametrize(
    ("rate", "frame_rate", "stride"),
    [(25, 5, 5), (25, 10, 3), (30, 30, 1), (30, 25, 1), (60, 30, 2)],
)
def test_frame_rate_selects_every_nth_frame_with_its_predecessor(
    tmp_path, rate, frame_rate, stride
):
    write_video(tmp_path / "v.mp4", make_numbered_images(20), np.arange(20) / rate, SIZE)
    pairs, times, steps = read_video(tmp_path / "v.mp4", frame_rate)
    expected = range(0, 20, stride)
    assert [tuple(map(decode_number, pair)) for pair in pairs] == [
        (n, n - 1 if n else None) for n in expected
    ]
    np.testing.assert_allclose(times, np.array(expected) / rate, atol=1e-3)
    np.testing.assert_allclose(steps[1:], 1 / rate, atol=1e-3)


@pytest.mark.parametrize("name", ["v.mp4", "v.avi", "v.mkv", "v.ts", "v.flv"])
def test_a_silent_video_starts_at_zero_and_stays_in_order(tmp_path, name):
    encode_video(tmp_path / name, make_numbered_images(20))
    pairs, times, _ = read_video(tmp_path / name)
    assert [decode_number(image) for image, _ in pairs] == list(range(20))
    np.testing.assert_allclose(times, np.arange(20) / 25, atol=1e-3)


@pytest.mark.parametrize("audio_start", [0, 0.3, 0.6])
def test_times_count_from_the_start_of_whichever_track_is_first(tmp_path, audio_start):
    encode_video(tmp_path / "v.mkv", make_numbered_images(5), audio_start=audio_start)
    assert read_video(tmp_path / "v.mkv")[1][0] == pytest.approx(max(0.4 - audio_start, 0))


def test_external_frame_times_replace_timestamps_if_the_counts_match(tmp_path):
    encode_video(tmp_path / "v.mp4", make_numbered_images(3))
    timing = tmp_path / "v.csv"
    timing.write_text("frame;time in seconds\n1;0.02\n2;0.06\n3;0.14\n")
    assert read_video(tmp_path / "v.mp4", frame_times=timing)[1].tolist() == [0.02, 0.06, 0.14]
    timing.write_text("frame;time in seconds\n1;0.02\n2;0.06\n")
    with pytest.warns(UserWarning, match="lists 2 frames but .* has 3"):
        np.testing.assert_allclose(
            read_video(tmp_path / "v.mp4", frame_times=timing)[1], [0, 0.04, 0.08]
        )


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("turns", [0, 1, 2, 3])
def test_a_phones_rotation_is_applied(tmp_path, turns, mirrored):
    stored = np.zeros((48, 64, 3), np.uint8)
    stored[:16, :32] = 255
    encode_video(
        tmp_path / "v.mov",
        [stored],
        lambda stream: stream.set_display_rotation(90 * turns, hflip=mirrored),
    )
    expected = np.rot90(stored, turns)[:, :: -1 if mirrored else 1]
    np.testing.assert_array_equal(read_video(tmp_path / "v.mov")[0][0][0] > 128, expected > 128)


def test_pixels_are_made_square_and_then_the_region_is_cut(tmp_path):
    def set_wide_pixels(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(3, 2)

    stored = np.zeros((48, 64, 3), np.uint8)
    stored[:24, 32:] = 255
    encode_video(tmp_path / "v.mp4", [stored], set_wide_pixels)
    image = read_video(tmp_path / "v.mp4", region=(0.5, 0, 1, 0.5))[0][0][0]
    assert image.shape == (24, 48, 3)
    assert image.mean() > 240


@pytest.mark.parametrize("name", ["v.mp4", "v.mkv", "v.avi", "v.flv"])
def test_a_truncated_video_is_rejected_before_decoding(tmp_path, name):
    noise = np.random.default_rng(0).integers(256, size=(100, 48, 64, 3), dtype=np.uint8)
    path = tmp_path / name
    encode_video(path, noise, **({"movflags": "faststart"} if name == "v.mp4" else {}))
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(UnusableError, match="cut off"):
        VideoReader({"video": str(path)}, 30)


@pytest.mark.parametrize("name", ["v.asf", "v.mkv", "v.mov"])
def test_video_that_ends_before_its_audio_is_not_truncated(tmp_path, name):
    encode_video(tmp_path / name, make_numbered_images(5), audio_start=0, audio_seconds=4)
    assert len(read_video(tmp_path / name)[0]) == 5


def test_a_header_need_not_state_a_length(tmp_path):
    encode_video(tmp_path / "v.mkv", make_numbered_images(20), live="1")
    np.testing.assert_allclose(read_video(tmp_path / "v.mkv")[1], np.arange(20) / 25, atol=1e-3)


def test_a_corrupt_packet_drops_only_its_frame(tmp_path):
    path = tmp_path / "v.mp4"
    encode_video(
        path, make_numbered_images(20), lambda stream: stream.codec_context.options.update(g="1")
    )
    with av.open(str(path)) as container:
        index = [packet.pos for packet in container.demux()][7]
    content = bytearray(path.read_bytes())
    content[index : index + 8] = b"\x7f" * 8
    path.write_bytes(content)
    pairs, times, _ = read_video(path)
    expected = [n for n in range(20) if n != 7]
    assert [decode_number(image) for image, _ in pairs] == expected
    np.testing.assert_allclose(times, np.array(expected) / 25, atol=1e-3)


def test_the_default_track_is_decoded(tmp_path):
    with av.open(str(tmp_path / "v.mkv"), "w") as container:
        tracks = [container.add_stream("libx264", rate=25, width=64, height=48) for _ in range(3)]
        tracks[1].disposition = av.stream.Disposition.default
        for track, image in zip(tracks, make_numbered_images(3), strict=True):
            frame = av.VideoFrame.from_ndarray(image, format="rgb24")
            container.mux([*track.encode(frame), *track.encode()])
    assert decode_number(read_video(tmp_path / "v.mkv")[0][0][0]) == 1


def test_concatenated_files_keep_their_own_frame_sizes(tmp_path):
    def set_wide_pixels(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(3, 2)

    def set_narrow_width(stream):
        stream.codec_context.width = 32

    with (tmp_path / "v.ts").open("wb") as joined:
        for prepare in (set_wide_pixels, set_narrow_width):
            encode_video(tmp_path / "part.ts", make_numbered_images(25) * 2, prepare)
            joined.write((tmp_path / "part.ts").read_bytes())
    pairs, times, _ = read_video(tmp_path / "v.ts")
    np.testing.assert_allclose(times, np.arange(100) / 25, atol=1e-3)
    assert [image.shape[1] for image, _ in pairs] == [96] * 50 + [32] * 50
    assert [n for n, (_, previous) in enumerate(pairs) if previous is None] == [0, 50]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "No such file"),
        (b"", "cannot be decoded"),
        (b"not a video" * 20, "cannot be decoded"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    ],
)
def test_an_invalid_file_raises_with_its_cause(tmp_path, content, cause):
    if content is not None:
        (tmp_path / "v.mp4").write_bytes(content)
    with pytest.raises(UnusableError, match=cause):
        read_video(tmp_path / "v.mp4")


def test_a_file_without_a_video_track_is_rejected(tmp_path):
    soundfile.write(tmp_path / "v.wav", np.zeros(800), 8000)
    with pytest.raises(UnusableError, match="no video track"):
        read_video(tmp_path / "v.wav")


def test_an_oversized_frame_is_rejected(tmp_path):
    write_video(tmp_path / "v.mp4", [np.zeros((16, 8208, 3), np.uint8)], np.zeros(1), (8208, 16))
    with pytest.raises(UnusableError, match="limit is 8192"):
        read_video(tmp_path / "v.mp4")


def assert_matches_full_decode(path, stride):
    with av.open(str(path)) as container:
        frames, origin = [], container.start_time / 1e6
        for packet in container.demux(video=0):
            with suppress(av.FFmpegError):
                frames += packet.decode()
    expected = [frame.to_ndarray(format="rgb24") for frame in frames]
    pairs, times, _ = read_video(path, 25 / stride)
    np.testing.assert_array_equal([image for image, _ in pairs], expected[::stride])
    np.testing.assert_array_equal(
        [previous for _, previous in pairs[1:]], expected[stride - 1 : -1 : stride]
    )
    if path.suffix != ".avi":
        np.testing.assert_allclose(times, [frame.time - origin for frame in frames[::stride]])


@pytest.mark.parametrize("stride", [3, 4, 6, 25])
@pytest.mark.parametrize("name", ["v.mp4", "v.mkv", "v.avi"])
def test_skipping_frames_changes_no_image_and_no_timestamp(tmp_path, name, stride):
    encode_video(tmp_path / name, make_numbered_images(28))
    assert_matches_full_decode(tmp_path / name, stride)


@pytest.fixture
def decoded_frames(monkeypatch):
    """The list of all frames that the decoder returns."""
    frames, decode = [], video_module._decode_frames
    monkeypatch.setattr(
        video_module, "_decode_frames", lambda *args: (frames.append(f) or f for f in decode(*args))
    )
    return frames


def test_unneeded_non_reference_frames_are_not_decoded(tmp_path, decoded_frames):
    def disable_b_pyramid(stream):
        stream.codec_context.options["b-pyramid"] = "none"

    encode_video(tmp_path / "v.mp4", make_numbered_images(28), disable_b_pyramid)
    assert len(read_video(tmp_path / "v.mp4", 25 / 6)[0]) == 5
    # Every third is a reference frame, and flow needs the rest. Frame 24 is the last one needed.
    decoded_numbers = [decode_number(frame.to_ndarray(format="rgb24")) for frame in decoded_frames]
    assert decoded_numbers == sorted([*range(0, 25, 3), 5, 11, 17, 23])


def copy_video(source_path, path, hidden=0, damaged=None):
    """Remux with `hidden` frames trimmed from the start, and with frame `damaged` overwritten."""
    with av.open(source_path) as source, av.open(path, "w") as copy:
        stream = copy.add_stream_from_template(source.streams.video[0])
        for packet in filter(lambda packet: packet.size, source.demux()):
            tick = round(1 / (25 * packet.time_base))
            if packet.pts // tick - 10 == damaged:
                packet.update(b"\xff" * packet.size)
            packet.pts -= (10 + hidden) * tick
            packet.dts -= (10 + hidden) * tick
            packet.stream = stream
            copy.mux(packet)


def test_a_trimmed_video_starts_at_its_first_visible_frame(tmp_path):
    encode_video(tmp_path / "whole.mp4", make_numbered_images(28))
    copy_video(tmp_path / "whole.mp4", tmp_path / "v.mp4", hidden=2)
    assert len(read_video(tmp_path / "v.mp4")[0]) == 26
    assert_matches_full_decode(tmp_path / "v.mp4", 6)


def test_a_lost_frame_does_not_shift_the_later_ones(tmp_path):
    encode_video(tmp_path / "whole.mp4", make_numbered_images(28))
    copy_video(tmp_path / "whole.mp4", tmp_path / "v.mp4", damaged=11)
    pairs, times, _ = read_video(tmp_path / "v.mp4", 25 / 6)
    numbers = [tuple(map(decode_number, pair)) for pair in pairs]
    assert numbers == [(0, None), (6, 5), (12, None), (18, 17), (24, 23)]
    np.testing.assert_allclose(times, np.arange(0, 28, 6) / 25)


def test_a_clip_shorter_than_the_stride_gives_two_frames(tmp_path):
    encode_video(tmp_path / "v.mp4", make_numbered_images(4))
    assert [decode_number(image) for image, _ in read_video(tmp_path / "v.mp4", 4)[0]] == [0, 3]


def write_moving_video(path, x264="", times=None, **options):
    """Write 60 frames of a moving texture, with a key frame in every 10."""
    texture = np.random.default_rng(0).integers(256, size=(12, 16, 3), dtype=np.uint8)
    images = [np.roll(texture.repeat(4, 0).repeat(4, 1), n, axis=1) for n in range(60)]
    if times is not None:
        return write_video(path, images, times, SIZE)
    settings = {"g": "10", "x264-params": x264}
    return encode_video(path, images, lambda s: s.codec_context.options.update(settings), **options)


def write_concatenated_video(path):
    write_moving_video(path)
    path.write_bytes(path.read_bytes() * 2)


def write_damaged_video(path):
    write_moving_video(path.with_stem("whole"))
    copy_video(path.with_stem("whole"), path, hidden=2, damaged=38)


VIDEO_WRITERS = {
    "closed_gop.mp4": write_moving_video,
    "open_gop.mp4": partial(write_moving_video, x264="open-gop=1"),
    "intra_refresh.mkv": partial(write_moving_video, x264="intra-refresh=1"),
    "interlaced.ts": partial(write_moving_video, x264="interlaced=1"),
    "no_index.mkv": partial(write_moving_video, live="1"),
    "late_start.mkv": partial(write_moving_video, audio_start=0),
    "variable_rate.mp4": partial(write_moving_video, times=np.cumsum([0.04, 0.04, 0.09] * 20)),
    "streamed.ts": write_moving_video,
    "flash.flv": write_moving_video,
    "storage_order.avi": write_moving_video,
    "timestamp_reset.ts": write_concatenated_video,
    "damaged.mp4": write_damaged_video,
}


@pytest.mark.parametrize("name", VIDEO_WRITERS)
def test_frame_ranges_concatenate_to_the_whole_video(tmp_path, name):
    VIDEO_WRITERS[name](tmp_path / name)

    def read_ranges(frame_rate, bounds):
        items, timestamps = [], []
        for start, stop in pairwise(bounds):
            video = VideoReader({"video": str(tmp_path / name)}, frame_rate, start=start, stop=stop)
            items += [(video.frame_indices[-1], *pair) for pair in video]
            timestamps += video.get_timestamps().tolist()
        return items, timestamps

    for frame_rate in (25, 4):
        expected = read_ranges(frame_rate, [0, None])
        assert len(expected[0]) >= 9
        np.testing.assert_equal(read_ranges(frame_rate, [0, 30, 37, 48, 500, None]), expected)


def test_a_frame_range_is_decoded_from_a_nearby_key_frame(tmp_path, decoded_frames):
    write_moving_video(tmp_path / "v.mp4")
    assert len(list(VideoReader({"video": str(tmp_path / "v.mp4")}, 25, start=55))) == 5
    first, second, *_ = (round(25 * frame.time) - 10 for frame in decoded_frames)
    assert (first, second) == (0, 40)
