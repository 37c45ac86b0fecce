"""MediaPipe's full-range face detector, with MediaPipe's thresholds."""

from collections.abc import Iterator
from math import atan2
from pathlib import Path

import cv2
import numpy as np

from affectflow.features.face.mesh.runtime import LiteNetwork
from affectflow.features.face.tracking import RotatedBox

INPUT_SIZE = 192
# The network predicts one box for each anchor, on a grid with this stride in pixels.
ANCHOR_STRIDE = 4
MIN_PROBABILITY = 0.6
MIN_MERGE_IOU = 0.3

_GRID_SHAPE = (INPUT_SIZE // ANCHOR_STRIDE,) * 2
_ANCHORS = ANCHOR_STRIDE * (np.indices(_GRID_SHAPE)[::-1].reshape(2, -1).T + 0.5)


class FaceDetector:
    def __init__(self, path: Path) -> None:
        self._network = LiteNetwork(path.read_bytes())

    def detect_faces(self, image: np.ndarray) -> list[RotatedBox]:
        """Return a box for each face, aligned with its eyes, in order of decreasing probability."""
        height, width = image.shape[:2]
        frame_box = RotatedBox(width / 2, height / 2, max(width, height))
        resized = frame_box.crop_image(image, INPUT_SIZE, cv2.BORDER_CONSTANT)
        proposals, logits = self._network.run(resized.astype(np.float32) / 127.5 - 1)
        # Each box is four pairs: its centre, its size, the right eye and the left eye.
        boxes = proposals[:, :8].reshape(-1, 4, 2).astype(np.float64)
        boxes[:, [0, 2, 3]] += _ANCHORS[:, None]
        probabilities = (1 + np.tanh(logits[:, 0] / 2)) / 2
        mask = (probabilities >= MIN_PROBABILITY) & (boxes[:, 1] > 0).all(axis=1)
        faces = []
        merged = _merge_boxes(boxes[mask] / INPUT_SIZE, probabilities[mask])
        for centre, size, right, left in merged:
            x, y = frame_box.to_affine() @ (*centre, 1)
            dx, dy = left - right
            faces.append(RotatedBox(x, y, frame_box.side * size.max(), atan2(dy, dx)))
        return faces


def _merge_boxes(boxes: np.ndarray, probabilities: np.ndarray) -> Iterator[np.ndarray]:
    """Weighted non-maximum suppression: average the best box with those that overlap it."""
    while len(boxes):
        best = probabilities.argmax()
        centres, sizes = boxes[:, 0], boxes[:, 1]
        low, high, areas = centres - sizes / 2, centres + sizes / 2, sizes.prod(axis=1)
        overlaps = (np.minimum(high, high[best]) - np.maximum(low, low[best])).clip(0).prod(axis=1)
        is_same = overlaps / (areas + areas[best] - overlaps) > MIN_MERGE_IOU
        yield np.average(boxes[is_same], axis=0, weights=probabilities[is_same])
        boxes, probabilities = boxes[~is_same], probabilities[~is_same]
