"""MediaPipe's face mesh "with attention", its only one that follows the width of the mouth.

A backbone predicts all landmarks coarsely, and three heads refine the lips and the eyes. The custom
operators between them exist only inside MediaPipe, so they are reimplemented here. The two iris
heads are not run, since no measure uses them.
"""

from math import atan2, sin
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from ai_edge_litert.schema_py_generated import ModelT
from flatbuffers import flexbuffers

from affectflow.features.face.mesh.runtime import extract_subgraph
from affectflow.features.face.tracking import RotatedBox

INPUT_SIZE = 192
# Tensor indices in the TFLite file, which its checksum fixes.
IMAGE, COARSE_POINTS, FEATURE_MAP, LOGIT = 0, 186, 35, 710
TRANSFORMS, PATCHES, FINE_POINTS = (196, 197, 198), (199, 200, 201), (684, 687, 693)
# The heads' patches are sampled from the backbone's feature map, and not from the image.
MAP_SIZE, PATCH_SIZE = 48, 16
MAP_STRIDE = INPUT_SIZE / MAP_SIZE
# The mesh was trained on crops of this many times the face's size. Patches have the same margin.
CROP_SCALE = 1.5
# Landmarks are biased in a misaligned crop, as after fast motion, so the fit is iterated.
CONVERGENCE_TOLERANCE, MAX_ITERATIONS = 0.06, 3
RIGHT_EYE, LEFT_EYE = 33, 263
# Standard deviations of a face's grey levels, of 255. Below the first, the mesh predicts a shorter
# chin with unchanged confidence, so contrast is raised. Below the second, the face is rejected.
TARGET_CONTRAST, MIN_CONTRAST = 24, 3

_PATCH_GRID = np.indices((PATCH_SIZE,) * 2)[::-1].reshape(2, -1).T + 0.5


class Face(NamedTuple):
    box: RotatedBox
    points: np.ndarray  # (468, 3) in pixels: x to the right, y down and z away from the camera
    presence_logit: float  # A probability would round to 1 even for poor fits.


class FaceMesh:
    def __init__(self, path: Path) -> None:
        model = ModelT.InitFromPackedBuf(path.read_bytes(), 0)
        self._backbone = extract_subgraph(model, [IMAGE], [COARSE_POINTS, FEATURE_MAP, LOGIT])
        self._heads = extract_subgraph(model, PATCHES, FINE_POINTS)
        operators = {operator.outputs[0]: operator for operator in model.subgraphs[0].operators}
        options = [flexbuffers.Loads(bytes(operators[index].customOptions)) for index in TRANSFORMS]
        self._subsets = [np.array(head["subset_idxs"]) for head in options]
        self._corners = [(o["left_rotation_idx"], o["right_rotation_idx"]) for o in options]

    def fit_face(self, image: np.ndarray, prior: RotatedBox) -> Face | None:
        """Fit the mesh, starting from the box `prior`. Return None if there is no face."""
        for _ in range(MAX_ITERATIONS):
            crop_box = prior.scale_side(CROP_SCALE)
            crop = _normalise_contrast(crop_box.crop_image(image, INPUT_SIZE))
            if crop is None or (prediction := self._predict_landmarks(crop)) is None:
                return None
            local, presence_logit = prediction[0].T, prediction[1]
            low, high = local[:2].min(axis=1), local[:2].max(axis=1)
            matrix = crop_box.to_affine()
            pixels = matrix[:, :2] @ local[:2] + matrix[:, 2:]
            points = np.vstack([pixels, crop_box.side * local[2]]).T
            dx, dy, _ = points[LEFT_EYE] - points[RIGHT_EYE]
            x, y = matrix @ (*(low + high) / 2, 1)
            box = RotatedBox(x, y, crop_box.side * (high - low).max(), atan2(dy, dx))
            change = box.measure_distance(prior) + abs(sin(box.angle - prior.angle))
            if change < CONVERGENCE_TOLERANCE:
                break
            prior = box
        return Face(box, points, presence_logit)

    def _predict_landmarks(self, crop: np.ndarray) -> tuple[np.ndarray, float] | None:
        """Return `(468, 3)` points in units of the crop's side and the presence logit, if > 0."""
        coarse, features, logit = self._backbone.run(np.divide(crop, 255, dtype=np.float32))
        if logit.item() <= 0:
            return None
        points = coarse.reshape(-1, 3).astype(np.float64) / INPUT_SIZE
        regions = [
            _align_patch(points[subset, :2], points[right, :2] - points[left, :2])
            for subset, (left, right) in zip(self._subsets, self._corners, strict=True)
        ]
        grids = np.stack([_PATCH_GRID @ axes + origin for axes, origin in regions])
        patches = _sample_bilinear(features, grids).reshape(len(grids), PATCH_SIZE, PATCH_SIZE, -1)
        refined = self._heads.run(*patches)
        for subset, fine, (axes, origin) in zip(self._subsets, refined, regions, strict=True):
            points[subset, :2] = fine.reshape(-1, 2) / MAP_STRIDE @ axes + origin
        return points, logit.item()


def _normalise_contrast(crop: np.ndarray) -> np.ndarray | None:
    """Raise the contrast of the crop's centre, which excludes any backlight, to the target."""
    centre = slice(INPUT_SIZE // 4, -INPUT_SIZE // 4, 4)
    grey = cv2.cvtColor(crop[centre, centre], cv2.COLOR_RGB2GRAY)
    mean, contrast = (value.item() for value in cv2.meanStdDev(grey))
    if contrast >= TARGET_CONTRAST:
        return crop
    if contrast < MIN_CONTRAST:
        return None
    gain = TARGET_CONTRAST / contrast
    # A dark face is brightened up to middle grey, and an overexposed one keeps its mean.
    offset = min(gain * mean, max(mean, 128)) - gain * mean
    return cv2.addWeighted(crop, gain, crop, 0, offset)


def _align_patch(points: np.ndarray, direction: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the cell axes and origin of a patch around `points`, with rows along `direction`."""
    x, y = direction / np.hypot(*direction)
    rotation = np.array([[x, y], [-y, x]])
    aligned = rotation @ points.T
    low, high = aligned.min(axis=1), aligned.max(axis=1)
    size = CROP_SCALE * (high - low)
    return rotation * (size[:, None] / PATCH_SIZE), (low + high - size) / 2 @ rotation


def _sample_bilinear(features: np.ndarray, grid: np.ndarray) -> np.ndarray:
    """Interpolate the feature map at `grid` coordinates from 0 to 1, with 0 outside the map."""
    positions = grid.reshape(-1, 2) * MAP_SIZE - 0.5
    corners = positions.astype(int).clip(0, MAP_SIZE - 2)
    dx, dy = (positions - corners).astype(np.float32).T
    weights = np.stack([(1 - dx) * (1 - dy), dx * (1 - dy), (1 - dx) * dy, dx * dy])
    weights[:, ((positions < 0) | (positions > MAP_SIZE - 1)).any(axis=1)] = 0
    indices = np.add.outer([0, 1, MAP_SIZE, MAP_SIZE + 1], corners @ (1, MAP_SIZE))
    return np.einsum("np,npc->pc", weights, features.reshape(MAP_SIZE**2, -1).take(indices, axis=0))
