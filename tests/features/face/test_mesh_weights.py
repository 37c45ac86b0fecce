"""The real pip downloads from a local directory, which replaces the user's package index."""

import os
import shutil
from zipfile import ZipFile

import pytest

from affectflow.config.views import MeshView
from affectflow.errors import InputError
from affectflow.features.face.mesh.weights import fetch_weights, list_weight_files

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def published():
    return list_weight_files(fetch_weights(MeshView()))


@pytest.fixture
def index(published, tmp_path, monkeypatch):
    """An empty index, with an empty cache."""
    (directory := tmp_path / "index").mkdir()
    monkeypatch.setattr("huggingface_hub.utils._cache_assets.HF_ASSETS_CACHE", tmp_path / "cache")
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(directory))
    return directory


def publish_wheel(index, files, version="0.10.14", tag="py3-none-any", extra_bytes=b""):
    with ZipFile(index / f"mediapipe-{version}-{tag}.whl", "w") as wheel:
        dist_info = f"mediapipe-{version}.dist-info"
        wheel.writestr(f"{dist_info}/METADATA", f"Name: mediapipe\nVersion: {version}\n")
        wheel.writestr(f"{dist_info}/WHEEL", "Wheel-Version: 1.0\n")
        for file in files:
            wheel.writestr(f"mediapipe/modules/{file.name}", file.read_bytes() + extra_bytes)


def test_any_release_with_the_same_hashes_is_accepted(published, index):
    publish_wheel(index, published, "0.10.21", extra_bytes=b"retrained")
    publish_wheel(index, published, "0.10.20", "cp312-cp312-manylinux_2_28_x86_64")
    files = list_weight_files(fetch_weights(MeshView()))
    assert [file.read_bytes() for file in files] == [file.read_bytes() for file in published]


def test_the_networks_are_downloaded_once_and_again_if_damaged(published, index, tmp_path):
    publish_wheel(index, published)
    directory = fetch_weights(MeshView())
    assert directory.is_relative_to(tmp_path)
    (directory / published[1].name).write_bytes(b"cut off")
    fetch_weights(MeshView())
    shutil.rmtree(index)
    files = list_weight_files(fetch_weights(MeshView()))
    assert [file.read_bytes() for file in files] == [file.read_bytes() for file in published]


def test_a_failed_download_says_how_to_work_offline(index):
    with pytest.raises(InputError, match=r"could not be downloaded.*`weights`.*mediapipe==0.10.14"):
        fetch_weights(MeshView())


def test_a_configured_directory_must_hold_the_published_files(published, index):
    settings = MeshView(weights=str(index))
    shutil.copy(published[0], index)
    with pytest.raises(InputError, match=f"{published[1].name}: no such file"):
        fetch_weights(settings)
    shutil.copy(published[0], index / published[1].name)
    with pytest.raises(InputError, match=f"{published[1].name}: is damaged"):
        fetch_weights(settings)
    shutil.copy(published[1], index)
    assert fetch_weights(settings) == index
