import io

import av
import numpy as np
import pytest
import soundfile

from affectflow.errors import UnusableError
from affectflow.media.audio import SAMPLE_RATE, read_audio
from affectflow.media.containers import get_video_duration
from affectflow.media.video import VideoReader

DURATION_SECONDS = 4
SAMPLES = np.random.default_rng(0).uniform(-0.3, 0.3, DURATION_SECONDS * SAMPLE_RATE).astype("f4")


class UnseekableBuffer(io.BytesIO):
    def seekable(self):
        return False


def encode_audio(container_format, codec, buffer):
    with av.open(buffer, "w", container_format) as container:
        stream = container.add_stream(codec, rate=SAMPLE_RATE, layout="mono", bit_rate=32000)
        frame = av.AudioFrame.from_ndarray(SAMPLES[None], format="fltp", layout="mono")
        frame.sample_rate, frame.pts = SAMPLE_RATE, 0
        container.mux([*stream.encode(frame), *stream.encode(None)])
    return buffer.getvalue()


def assert_only_truncation_is_rejected(path):
    assert len(read_audio(path)) / SAMPLE_RATE == pytest.approx(DURATION_SECONDS, abs=0.15)
    content = path.read_bytes()
    for fraction in (0.5, 0.7):
        path.write_bytes(content[: int(fraction * len(content))])
        with pytest.raises(UnusableError, match="cut off"):
            read_audio(path)


@pytest.mark.parametrize(
    "container_format, codec",
    [
        ("caf", "pcm_s16be"),
        ("caf", "alac"),
        ("w64", "pcm_s24le"),
        ("asf", "wmav2"),
        ("sox", "pcm_s32le"),
        ("tta", "tta"),
        ("wv", "wavpack"),
    ],
)
def test_truncated_ffmpeg_output_is_rejected(tmp_path, container_format, codec):
    (tmp_path / "audio").write_bytes(encode_audio(container_format, codec, io.BytesIO()))
    assert_only_truncation_is_rejected(tmp_path / "audio")


@pytest.mark.parametrize(
    "container_format", ["CAF", "W64", "RF64", "AU", "SVX", "AVR", "VOC", "WAV", "NIST"]
)
def test_truncated_libsndfile_output_is_rejected(tmp_path, container_format):
    endian = "BIG" if container_format == "WAV" else "FILE"
    soundfile.write(tmp_path / "audio", SAMPLES, SAMPLE_RATE, "PCM_16", endian, container_format)
    assert_only_truncation_is_rejected(tmp_path / "audio")


@pytest.mark.parametrize(
    "container_format, codec", [("caf", "pcm_s16be"), ("au", "pcm_s16be"), ("asf", "wmav2")]
)
def test_a_placeholder_size_is_accepted(tmp_path, container_format, codec):
    (tmp_path / "audio").write_bytes(encode_audio(container_format, codec, UnseekableBuffer()))
    assert len(read_audio(tmp_path / "audio")) / SAMPLE_RATE == pytest.approx(
        DURATION_SECONDS, abs=0.15
    )


def test_a_wmv_may_lack_its_index_but_not_its_packets(tmp_path):
    path = tmp_path / "video.wmv"
    with av.open(path, "w") as container:
        stream = container.add_stream("wmv2", rate=25, width=64, height=48)
        for image in np.random.default_rng(0).integers(256, size=(50, 48, 64, 3), dtype=np.uint8):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image)))
        container.mux(stream.encode(None))
    content = path.read_bytes()
    path.write_bytes(content[: content.rindex(bytes.fromhex("90080033b1e5cf11"))])
    assert get_video_duration(path) == pytest.approx(2, abs=0.1)
    path.write_bytes(content[: len(content) // 2])
    with pytest.raises(UnusableError, match="cut off"):
        get_video_duration(path)
    with pytest.raises(UnusableError, match="cut off"):
        VideoReader({"video": str(path)}, 30)
