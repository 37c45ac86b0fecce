"""The `mesh` extractor: MediaPipe's face detector and face mesh, run without MediaPipe."""

from math import ceil, cos, pi
from pathlib import Path

import numpy as np

from affectflow.config.views import MeshView
from affectflow.features.face.extractor import FaceExtractor, Measurement
from affectflow.features.face.mesh import geometry
from affectflow.features.face.mesh.detector import FaceDetector
from affectflow.features.face.mesh.landmarks import INPUT_SIZE, Face, FaceMesh
from affectflow.features.face.mesh.weights import fetch_weights, list_weight_files
from affectflow.features.face.tracking import FaceTracker, RotatedBox, is_candidate

# The time between detector runs, while the mesh follows every candidate face by itself.
DETECTION_INTERVAL_SECONDS = 1
# Boxes that are at most this many sides apart show the same face.
MAX_DUPLICATE_DISTANCE = 0.5
# Clear faces reach presence logits of 20 to 31, but an upright fit to an inverted face reaches 22.
# So other rotations are tried below CONFIDENT_LOGIT, and again after each drop of LOGIT_MARGIN.
MIN_LOGIT, CONFIDENT_LOGIT, LOGIT_MARGIN = 10, 25, 3
# The chin, brows, and eye and mouth corners. Outside the image, they would be extrapolated.
REQUIRED_LANDMARKS = [152, 107, 336, 33, 263, 61, 291]


class Extractor(FaceExtractor):
    def __init__(self, settings: MeshView, weights: Path | None = None) -> None:
        is_markers = settings.descriptors == "markers"
        names = geometry.MARKER_NAMES if is_markers else geometry.MEASURE_NAMES
        super().__init__(settings, names, with_flow=not is_markers)
        self._compute = geometry.compute_markers if is_markers else geometry.compute_measures
        self._detection_interval = ceil(DETECTION_INTERVAL_SECONDS * min(settings.frame_rate, 30))
        detector_file, mesh_file = list_weight_files(weights or fetch_weights(settings))
        self._detector, self._mesh = FaceDetector(detector_file), FaceMesh(mesh_file)

    def _reset_state(self) -> None:
        # The box and the recheck logit of each face that the last frame measured.
        self._priors: list[tuple[RotatedBox, float]] = []
        self._tracker, self._frame_count = FaceTracker(), 0

    def _measure_faces(self, image: np.ndarray) -> list[Measurement]:
        faces: list[Face] = []
        recheck_logits: list[float] = []

        def add_face(box: RotatedBox, recheck_logit: float | None) -> None:
            threshold = CONFIDENT_LOGIT if recheck_logit is None else recheck_logit
            if (face := self._fit_face(image, box, threshold)) and _is_new_face(face.box, faces):
                if recheck_logit is None or face.presence_logit < recheck_logit:
                    recheck_logit = min(face.presence_logit - LOGIT_MARGIN, CONFIDENT_LOGIT)
                faces.append(face)
                recheck_logits.append(recheck_logit)

        for prior in self._priors:
            add_face(*prior)
        is_lost = len(faces) < max(len(self._priors), 1) or self._tracker.is_candidate_missing
        if is_lost or self._frame_count % self._detection_interval == 0:
            for box in self._detector.detect_faces(image):
                if _is_new_face(box, faces):
                    add_face(box, None)
        self._frame_count += 1
        boxes = [face.box for face in faces]
        self._tracker.select_face(boxes)
        priors = zip(boxes, recheck_logits, strict=True)
        self._priors = [(box, logit) for box, logit in priors if is_candidate(box, boxes)]
        return [(face.box, self._compute(face.points)) for face in faces]

    def _fit_face(self, image: np.ndarray, box: RotatedBox, recheck_logit: float) -> Face | None:
        """Return the face near `box`, unless it is inverted, cropped or badly fitted."""
        face = self._mesh.fit_face(image, box)
        if not face or face.presence_logit < MIN_LOGIT or cos(face.box.angle) < 0:
            return None
        positions = face.points[REQUIRED_LANDMARKS, :2]
        if ((positions < 0) | (positions > image.shape[1::-1])).any():
            return None
        needs_check = face.presence_logit < recheck_logit
        return None if needs_check and self._is_rotated(image, face) else face

    def _is_rotated(self, image: np.ndarray, face: Face) -> bool:
        """Return whether a fit at another orientation has a higher presence logit than `face`."""
        logit = face.presence_logit
        centre = RotatedBox(1.5 * INPUT_SIZE, 1.5 * INPUT_SIZE, INPUT_SIZE)
        for angle in (pi, pi / 2, -pi / 2):
            context = face.box.scale_side(3)._replace(angle=face.box.angle + angle)
            rotated = context.crop_image(image, 3 * INPUT_SIZE)
            for box in self._detector.detect_faces(rotated):
                fit = box.measure_distance(centre) < 1 and self._mesh.fit_face(rotated, box)
                if fit and fit.presence_logit > logit and cos(fit.box.angle + angle) < 0.7:
                    return True
        return False


def _is_new_face(box: RotatedBox, faces: list[Face]) -> bool:
    return all(box.measure_distance(face.box) > MAX_DUPLICATE_DISTANCE for face in faces)
