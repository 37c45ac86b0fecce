"""The real library on untrained weights: this shows equality with stock, nothing about faces."""

import numpy as np
import pytest
import torch
from safetensors.torch import save_file

from affectflow.config.views import PyfeatView
from affectflow.demo.face import write_face_video
from affectflow.errors import InputError
from affectflow.features import pyfeat_check
from affectflow.features.face.pyfeat import Extractor
from affectflow.features.face.pyfeat.networks import Networks
from affectflow.features.face.summary import summarise_face
from affectflow.media.video import VideoReader
from untrained_pyfeat import load_stock_detector, write_untrained_weights

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    directory = tmp_path_factory.mktemp("weights")
    write_untrained_weights(directory, 800, backbone="convnextv2_atto")
    return directory


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    path = tmp_path_factory.mktemp("video") / "v.mp4"
    write_face_video(path, np.array([0, 0.5, 1, np.nan]), np.arange(4) / 25, 0)
    return {"video": str(path)}


@pytest.fixture(scope="module")
def extractor(weights):
    return Extractor(PyfeatView(frame_rate=30), weights)


@pytest.fixture(scope="module")
def stock(weights):
    return load_stock_detector(weights)


def test_units_and_pose_equal_stock_by_name(extractor, stock, files):
    frames = extractor.extract_frames(files)
    images = torch.from_numpy(np.stack([image for image, _ in VideoReader(files, 30)]))
    table = stock.detect(images.permute(0, 3, 1, 2), data_type="tensor", progress_bar=False)
    assert table["frame"].tolist() == [0, 1, 2, 3]
    units = [f"AU{n:02}" for n in (1, 2, 4, 5, 6, 7, 9, 11, 12, 15, 17, 20, 23, 24, 25)]
    assert frames.names == (*units, "yaw", "pitch", "roll", "flow_mean", "flow_std")
    expected = table[[*units, "Yaw", "Pitch", "Roll"]].to_numpy()
    np.testing.assert_allclose(frames.values[:, :18], expected, atol=1e-5)
    # The frames differ by far more than that, so a slip of one frame would show.
    assert np.abs(np.diff(expected, axis=0)).max(axis=1).min() > 1e-4
    assert len(set(summarise_face(frames).names)) == 200


def test_a_frame_without_a_face_is_a_gap(extractor, files, monkeypatch):
    face = [[[40, 30, 150, 170, 0.9]]]
    detections = iter([face, [[]], face, face])
    monkeypatch.setattr(extractor._networks, "_detector", lambda _: next(detections))
    values = extractor.extract_frames(files).values
    assert np.isnan(values[1]).all()
    assert np.isfinite(values[[0, 2, 3], :18]).all()


def test_detection_size_scales_boxes_back(weights, files, monkeypatch):
    networks = Networks(PyfeatView(detection_size=128), weights)
    assert torch.is_grad_enabled()
    monkeypatch.setattr(networks, "_detector", lambda x: [[[0, 16, x.shape[3], x.shape[2], 1]]])
    image, _ = next(iter(VideoReader(files, 30, (0, 0, 1, 0.5))))
    np.testing.assert_allclose(networks.detect_faces(image), [[0, 24, 192, 96]])


def test_wrong_weights_and_a_missing_gpu_raise_input_error(tmp_path):
    for name in ("model.safetensors", "face_multitask_v28.safetensors"):
        save_file({"other": torch.zeros(1)}, tmp_path / name)
    with pytest.raises(InputError, match="py-feat cannot load"):
        Extractor(PyfeatView(), tmp_path)
    with pytest.raises(InputError, match="no such GPU"):
        Extractor(PyfeatView(device="cuda:99"), tmp_path)


def test_tf32_is_switched_off_on_a_gpu(tmp_path, monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = True
    with pytest.raises(InputError, match="no such file"):  # This is before any use of the GPU.
        Networks(PyfeatView(device="cuda"), tmp_path)
    assert not torch.backends.cudnn.allow_tf32 and not torch.backends.cuda.matmul.allow_tf32


def test_the_check_passes_when_nothing_is_downscaled(weights, files, capsys, monkeypatch):
    monkeypatch.setattr(pyfeat_check, "MIN_FRAMES", 4)
    # A size over the video's shrinks nothing, so the values must agree.
    arguments = ["--weights", str(weights), "--frame-rate", "25", "--detection-size", "200"]
    assert pyfeat_check.main([files["video"], *arguments]) == 0
    assert capsys.readouterr().out.count("0.000  within") == 21


def test_the_check_fails_on_changed_values_lost_faces_or_too_few():
    exact = np.random.default_rng(0).normal(size=(100, 2))
    with_gaps = np.where(np.arange(100)[:, None] < 3, np.nan, exact)
    assert pyfeat_check.compare_descriptors("ab", exact, exact + 0.1)[0]
    assert not pyfeat_check.compare_descriptors("ab", exact, exact + np.array([0, 0.3]))[0]
    assert not pyfeat_check.compare_descriptors("ab", exact, with_gaps)[0]
    assert not pyfeat_check.compare_descriptors("ab", exact[:10], exact[:10])[0]
