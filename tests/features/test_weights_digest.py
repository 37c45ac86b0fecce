"""Which of a checkpoint's files are hashed, and completion of a partial download."""

import hashlib
import json
import shutil

import pytest
from safetensors.numpy import save_file

from affectflow.config.views import EncoderView
from affectflow.errors import InputError
from affectflow.features.encoder.weights import fetch_weights, list_weight_files
from affectflow.features.weights_digest import compute_weights_digest, has_weights_digest

SHARDS = ["model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors"]


def write_checkpoint(directory, *names):
    directory.mkdir(exist_ok=True)
    for name in names:
        (directory / name).write_text(name)
    if SHARDS[0] in names:
        index = {"weight_map": dict(zip("ab", SHARDS, strict=True))}
        (directory / "model.safetensors.index.json").write_text(json.dumps(index))
    (directory / "config.json").write_text('{"model_type": "wavlm", "num_hidden_layers": 12}')


def hash_contents(*contents):
    hashes = sorted(hashlib.sha256(content.encode()).digest() for content in contents)
    return hashlib.sha256(b"".join(hashes)).hexdigest()


@pytest.mark.parametrize("loaded", [["model.safetensors"], SHARDS])
def test_only_loaded_files_count_and_older_digests_still_match(tmp_path, loaded):
    write_checkpoint(tmp_path, *loaded, "pytorch_model.bin", "added_later.onnx")
    files = list_weight_files(tmp_path)
    assert compute_weights_digest(files) == hash_contents(*loaded)
    stored = [hash_contents(*loaded), hash_contents(*loaded, "pytorch_model.bin")]
    assert all(has_weights_digest(tmp_path, files, digest) for digest in stored)
    assert not has_weights_digest(tmp_path, files, hash_contents("pytorch_model.bin"))
    (tmp_path / loaded[-1]).write_text("other weights")
    assert not any(has_weights_digest(tmp_path, files, digest) for digest in stored)


def test_a_partial_download_is_completed(tmp_path, monkeypatch):
    hub, cache = tmp_path / "hub", tmp_path / "cache"
    write_checkpoint(hub, *SHARDS)
    write_checkpoint(cache, SHARDS[0])
    for name in SHARDS:
        save_file({}, hub / name)
    with pytest.raises(InputError, match=SHARDS[1]):
        fetch_weights(EncoderView(model=str(cache)))

    def download(name, allow_patterns):
        for pattern in allow_patterns:
            for file in hub.glob(pattern):
                shutil.copy(file, cache)
        return cache

    monkeypatch.setattr("huggingface_hub.snapshot_download", download)
    assert (fetch_weights(EncoderView(model="someone/model")) / SHARDS[1]).exists()
