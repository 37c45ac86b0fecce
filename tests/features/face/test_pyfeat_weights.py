import huggingface_hub
import numpy as np
import pytest
from safetensors.numpy import save_file

from affectflow.config.views import PyfeatView
from affectflow.errors import InputError
from affectflow.features.face.pyfeat.weights import fetch_weights

NETWORK = "face_multitask_v28.safetensors"


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """The names of the files on a mock hub."""
    names = []

    def download(source, name, local_dir):
        if name not in names:
            raise FileNotFoundError(f"no {name} in {source}")
        save_file({"w": np.zeros(9)}, local_dir / name)

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    monkeypatch.setattr(huggingface_hub, "cached_assets_path", lambda *_: tmp_path)
    return names


@pytest.mark.parametrize("detector", ["model.safetensors", "retinaface_r34.safetensors"])
def test_weights_are_fetched_once(hub, tmp_path, detector):
    hub += [detector, NETWORK]
    assert fetch_weights(PyfeatView()) == tmp_path
    hub.clear()
    assert fetch_weights(PyfeatView()) == tmp_path


def test_a_failed_download_says_how_to_work_offline(hub):
    with pytest.raises(InputError, match=f"could not be downloaded.*{NETWORK}.*`weights`.*mesh"):
        fetch_weights(PyfeatView())


def test_a_directory_must_hold_both_files_intact(hub, tmp_path):
    settings = PyfeatView(weights=str(tmp_path))
    save_file({"w": np.zeros(9)}, tmp_path / "model.safetensors")
    with pytest.raises(InputError, match=f"{NETWORK}: no such file"):
        fetch_weights(settings)
    (tmp_path / NETWORK).write_bytes((tmp_path / "model.safetensors").read_bytes()[:-8])
    with pytest.raises(InputError, match="not a whole weight file"):
        fetch_weights(settings)
