"""Every failed download from the hub says how to work offline. The hub's client is mocked."""

import json

import pytest

from affectflow.config.views import EncoderView, PyfeatView
from affectflow.errors import InputError
from affectflow.features.registry import load_fetcher


class TransportError(Exception):
    """Like the HTTP client's proxy errors and timeouts, it is no OSError."""


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.cached_assets_path", lambda *_: tmp_path)


@pytest.mark.parametrize("view", [EncoderView(), PyfeatView()], ids=["encoder", "pyfeat"])
@pytest.mark.parametrize(
    "error, cause",
    [
        (ConnectionError("No connection.\nAnd much more."), "No connection."),
        (TransportError("403 Forbidden"), "403 Forbidden"),
        (TransportError(), "TransportError"),
    ],
)
def test_a_failed_download_says_how_to_work_offline(monkeypatch, view, error, cause):
    def fail_download(*_, **__):
        raise error

    monkeypatch.setattr("huggingface_hub.snapshot_download", fail_download)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", fail_download)
    with pytest.raises(InputError, match=f"could not be downloaded.*To work offline.*{cause}$"):
        load_fetcher(view).fetch_weights(view)


@pytest.mark.parametrize("name", ["config.json", "model.safetensors", "pytorch_model.bin", "other"])
def test_a_corrupt_or_incomplete_download_says_how_to_work_offline(tmp_path, monkeypatch, name):
    config = {"model_type": "whisper", "encoder_layers": 4}
    (tmp_path / "config.json").write_text(json.dumps(config))
    (tmp_path / name).write_text("<html>Access denied</html>")
    monkeypatch.setattr("huggingface_hub.snapshot_download", lambda *_, **__: tmp_path)
    with pytest.raises(InputError, match="To work offline"):
        load_fetcher(EncoderView()).fetch_weights(EncoderView())
