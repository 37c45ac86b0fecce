"""A run decodes a file once, and the cache never changes its samples."""

import shutil
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile

from affectflow.errors import InputError
from affectflow.media import audio, sample_cache
from affectflow.media.audio import read_audio, stream_audio


def write_stereo(path, seed=0):
    soundfile.write(path, np.random.default_rng(seed).uniform(-0.3, 0.3, (200_000, 2)), 8000)
    return path


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """An empty cache on a simulated file system, with the list of the files that were decoded."""
    directory, decoded, decode_audio = tmp_path / "cache", [], audio.decode_audio
    directory.mkdir()

    def get_usage(path):
        return SimpleNamespace(total=2**40, used=sum(f.stat().st_size for f in directory.iterdir()))

    def decode_and_log(path):
        decoded.append(path)
        return decode_audio(path)

    monkeypatch.setenv(sample_cache.DIRECTORY_VARIABLE, str(directory))
    monkeypatch.setattr(shutil, "disk_usage", get_usage)
    monkeypatch.setattr(audio, "decode_audio", decode_and_log)
    return SimpleNamespace(directory=directory, decoded=decoded)


def test_each_channel_is_decoded_once(cache, tmp_path):
    path = write_stereo(tmp_path / "a.flac")
    first = [read_audio(path, channel) for channel in range(3)]
    second = [read_audio(path, channel) for channel in range(3)]
    assert len(cache.decoded) == 3 and not np.array_equal(first[1], first[2])
    np.testing.assert_array_equal(second, first, strict=True)
    assert len(second[0]) == 400_000 > sample_cache.BLOCK_SAMPLES


def test_a_deleted_cache_directory_is_ignored(cache, tmp_path):
    cache.directory.rmdir()
    assert len(read_audio(write_stereo(tmp_path / "a.wav"))) == 400_000


def test_a_replaced_file_is_decoded_again(cache, tmp_path):
    old = read_audio(write_stereo(tmp_path / "a.wav"))
    new = read_audio(write_stereo(tmp_path / "b.wav", seed=1).replace(tmp_path / "a.wav"))
    assert not np.array_equal(old, new)


def test_a_partly_read_oversized_or_bad_file_is_not_cached(cache, tmp_path, monkeypatch):
    path = write_stereo(tmp_path / "a.wav")
    next(stream_audio(path))
    monkeypatch.setattr(sample_cache, "MAX_BYTES", 1_000_000)
    assert len(read_audio(path)) == 400_000
    soundfile.write(tmp_path / "empty.wav", [], 16000)
    for name in ("empty.wav", "missing.wav"):
        with pytest.raises(InputError):
            read_audio(tmp_path / name)
    assert not list(cache.directory.iterdir())
