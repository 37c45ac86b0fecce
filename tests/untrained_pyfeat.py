"""py-feat's real networks with random weights, for tests and benchmarks. Values mean nothing."""

import json
from math import log
from unittest import mock

import torch
from feat import Detectorv2
from feat.face_detectors.Retinaface.Retinaface_model import RetinaFace
from feat.multitask import MEGraphAUv2, ModelV2Config
from safetensors.torch import save_file

from affectflow.features.face.pyfeat.weights import list_weight_files

# The shape that py-feat's source gives for its current model.
NETWORK = {
    "n_au": 20,
    "n_emotion": 7,
    "n_blendshape": 52,
    "drop_mefl": True,
    "use_head_v3": True,
    "mesh_normalized": True,
}


def write_untrained_weights(directory, face_pixels, **network):
    """The detector sees one "face" of that size in any frame up to a quarter as wide."""
    torch.manual_seed(0)
    detector = RetinaFace()
    with torch.no_grad():
        for norm in detector.modules():
            if isinstance(norm, torch.nn.BatchNorm2d):
                for values in (norm.weight, norm.bias, norm.running_mean, norm.running_var):
                    values += 0.2 * torch.rand_like(values) - 0.1
        for scores, boxes in zip(detector.ClassHead._convs, detector.BboxHead._convs, strict=True):
            scores.weight *= 1e-3
            scores.bias[:] = torch.tensor([9, 0, 9, 0])
            boxes.weight *= 1e-3
        # The coarsest level's first anchor, of 256 pixels, fires everywhere; overlaps are merged.
        scores.bias[0] = -1
        boxes.bias[:4] = torch.tensor([0, 0, 1, 1]) * 5 * log(face_pixels / 256)
    save_file(detector.state_dict(), directory / "model.safetensors")
    config = NETWORK | network
    weights = MEGraphAUv2(ModelV2Config(**config, pretrained=False)).state_dict()
    save_file(weights, directory / "face_multitask_v28.safetensors", {"config": json.dumps(config)})


def load_stock_detector(directory):
    """Stock Detectorv2 on the weights in `directory`, without its identity model."""
    detector_file, network_file = list_weight_files(directory)
    local_download = mock.patch(
        "feat.utils.hf_hub_download_with_fallback", return_value=detector_file
    )
    with local_download, torch.no_grad():
        return Detectorv2(identity_model=None, multitask_weights=network_file)
