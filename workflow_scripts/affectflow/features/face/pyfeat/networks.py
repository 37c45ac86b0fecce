"""The two networks of py-feat's `Detectorv2`, with weights from a directory.

`Detectorv2` itself always asks the hub for its detector, measures every face in a frame, and builds
a table of two thousand columns for each. Frames are processed one at a time, as py-feat's values
have been seen to depend on the batch.
"""

from pathlib import Path

import cv2
import numpy as np
import torch
from feat.face_detectors.Retinaface.Retinaface_test import Retinaface
from feat.multitask.inference import CHIP_SIZE, EXPAND_BBOX, MultitaskModel
from feat.utils.image_operations import extract_face_square_pad_torch
from safetensors.torch import load_file

from affectflow.config.views import PyfeatView
from affectflow.errors import InputError
from affectflow.features.face.pyfeat.weights import ADVICE, list_weight_files

ACTION_UNITS = tuple(f"AU{n:02}" for n in (1, 2, 4, 5, 6, 7, 9, 11, 12, 15, 17, 20, 23, 24, 25))


class Networks:
    names = (*ACTION_UNITS, "yaw", "pitch", "roll")

    def __init__(self, settings: PyfeatView, weights: Path) -> None:
        self._detection_size = settings.detection_size
        self._device = device = torch.device(settings.device)
        if settings.uses_gpu:
            if (device.index or 0) >= torch.cuda.device_count():
                raise InputError(f"The view asks for {device}, but torch finds no such GPU.")
            # TF32 has a 10-bit mantissa, so values would depend on the GPU model.
            torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
        detector_file, network_file = list_weight_files(weights)
        try:
            # Retinaface switches gradients off for the process. Leaving the block restores them.
            with torch.no_grad():
                self._detector = Retinaface(device, pretrained="no")
            self._detector.net.load_state_dict(load_file(detector_file))
            self._network = MultitaskModel(device, network_file, amp=False)
        except RuntimeError as error:
            raise InputError(
                f"{weights}: py-feat cannot load these ({str(error)[:300]}). {ADVICE}"
            ) from error
        self._unit_indices = [self._network.au_names.index(unit) for unit in ACTION_UNITS]

    def detect_faces(self, image: np.ndarray) -> np.ndarray:
        """Return `(n_faces, 4)` left, top, right and bottom pixels in an RGB `image`."""
        height, width = image.shape[:2]
        if self._detection_size and (scale := self._detection_size / max(width, height)) < 1:
            size = (max(round(width * scale), 1), max(round(height * scale), 1))
            image = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
        boxes = np.array(self._detector(self._to_tensor(image))[0]).reshape(-1, 5)[:, :4]
        return boxes * ([width / image.shape[1], height / image.shape[0]] * 2)

    def measure_face(self, image: np.ndarray, box: np.ndarray) -> np.ndarray:
        """Return the values of `names` for the face in `box`."""
        pixels, boxes = self._to_tensor(image) / 255, torch.from_numpy(box[None])
        chip, _ = extract_face_square_pad_torch(pixels, boxes, CHIP_SIZE, EXPAND_BBOX)
        output = self._network(chip)
        # The order and signs that Detectorv2 gives the network's angles.
        pitch, yaw, roll = output.pose[0, :3]
        return np.array([*output.au[0, self._unit_indices], yaw, -pitch, -roll])

    def _to_tensor(self, image: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(image).to(self._device).permute(2, 0, 1)[None].float()
