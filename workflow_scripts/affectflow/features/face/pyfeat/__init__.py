"""Zhang et al.'s video descriptors: py-feat's action units and head pose, and optical flow."""

from pathlib import Path

import numpy as np

from affectflow.config.views import PyfeatView
from affectflow.features.face.extractor import FaceExtractor, Measurement
from affectflow.features.face.tracking import RotatedBox, is_candidate


class Extractor(FaceExtractor):
    def __init__(self, settings: PyfeatView, weights: Path) -> None:
        # Importing py-feat takes seconds, and fetching the weights does not need it.
        from affectflow.features.face.pyfeat.networks import Networks

        self._networks = Networks(settings, weights)
        super().__init__(settings, self._networks.names)

    def _measure_faces(self, image: np.ndarray) -> list[Measurement]:
        bounds = self._networks.detect_faces(image)
        boxes = [
            RotatedBox((left + right) / 2, (top + bottom) / 2, max(right - left, bottom - top, 1))
            for left, top, right, bottom in bounds.tolist()
        ]
        return [
            (box, self._networks.measure_face(image, edges) if is_candidate(box, boxes) else None)
            for box, edges in zip(boxes, bounds, strict=True)
        ]
