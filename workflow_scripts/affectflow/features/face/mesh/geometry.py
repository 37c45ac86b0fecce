"""Head pose and named measures from the face mesh's points. They are not action units.

Numbers are MediaPipe's landmark indices. Right and left are the subject's. In head coordinates, x
runs to their left, y up and z out of the face, from the bridge of the nose, and the unit is the
distance between the outer corners of the eyes.
"""

import numpy as np

# Points that expressions hardly move: the eyes' corners, the temples, the nose and the forehead.
RIGHT_SIDE, LEFT_SIDE = [33, 133, 127, 234], [263, 362, 356, 454]
ABOVE, BELOW = [10, 109, 338], [2, 98, 327]
ORIGIN = [168, 6, 133, 362]
OUTER_EYE_CORNERS = (33, 263)

X, Y, Z = 0, 1, 2
# Each measure is the mean of the first landmarks minus the mean of the second, along one axis.
MEASURES = {
    "inner_brow_height": (Y, [107, 55, 336, 285], [133, 362]),
    "outer_brow_height": (Y, [63, 53, 293, 283], [33, 263]),
    "brow_gap": (X, [336, 285], [107, 55]),
    "upper_lid_height": (Y, [159, 158, 386, 385], [33, 133, 263, 362]),
    "lower_lid_height": (Y, [145, 153, 374, 380], [33, 133, 263, 362]),
    "cheek_height": (Y, [50, 101, 205, 280, 330, 425], [33, 133, 263, 362]),
    "nose_width": (X, [358, 327], [129, 98]),
    "upper_lip_height": (Y, [37, 0, 267], [2]),
    "mouth_width": (X, [291], [61]),
    "mouth_corner_height": (Y, [61, 291], [2]),
    "mouth_opening": (Y, [82, 13, 312], [87, 14, 317]),
    "upper_lip_thickness": (Y, [37, 0, 267], [82, 13, 312]),
    "lower_lip_thickness": (Y, [87, 14, 317], [84, 17, 314]),
    "lip_protrusion": (Z, [0, 17], [61, 291]),
    "jaw_drop": (Y, [2], [148, 152, 377]),
}
MEASURE_NAMES = (*MEASURES, "yaw", "pitch", "roll")

# Each part of the face has as many points as IEMOCAP has markers. Temples replace its headband.
MARKERS = {
    "chin": [176, 152, 400],
    "forehead": [67, 10, 297],
    "left_cheek": [345, 347, 330, 280, 352, 425, 411, 434],
    "right_cheek": [116, 118, 101, 50, 123, 205, 187, 214],
    "lid": [386, 159],
    "nose": [168, 195, 358, 1, 129],
    "above_left_brow": [337, 299, 333, 298],
    "above_right_brow": [108, 69, 104, 68],
    "left_brow": [336, 296, 334, 300],
    "right_brow": [107, 66, 105, 70],
    "mouth": [61, 39, 0, 269, 291, 405, 17, 181],
    "temple": [251, 21],
}
MARKER_NAMES = tuple(
    f"{part}{number + 1}_{axis}"
    for part, points in MARKERS.items()
    for number in range(len(points))
    for axis in "xyz"
)
_MARKER_POINTS = [point for points in MARKERS.values() for point in points]


def _build_contrast(plus: list[int], minus: list[int]) -> np.ndarray:
    """Return weights over all landmarks that compute `mean(plus) - mean(minus)`."""
    weights = np.zeros(468)
    weights[plus] += 1 / len(plus)
    weights[minus] -= 1 / max(len(minus), 1)
    return weights


_FRAME_CONTRASTS = [(LEFT_SIDE, RIGHT_SIDE), (ABOVE, BELOW), (ORIGIN, [])]
_FRAME_WEIGHTS = np.stack([_build_contrast(plus, minus) for plus, minus in _FRAME_CONTRASTS])
_WEIGHTS = np.stack([_build_contrast(plus, minus) for _, plus, minus in MEASURES.values()])
_AXES = [axis for axis, _, _ in MEASURES.values()]


def to_head_coordinates(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return `points` without translation, rotation and scale, and the head's axes as rows."""
    x_axis, y_axis, origin = _FRAME_WEIGHTS @ points
    x_axis = x_axis / np.linalg.norm(x_axis)
    y_axis = y_axis - (y_axis @ x_axis) * x_axis
    y_axis /= np.linalg.norm(y_axis)
    # The cross product. For one pair, np.cross takes longer than the rest of this function.
    z_axis = x_axis[[Y, Z, X]] * y_axis[[Z, X, Y]] - x_axis[[Z, X, Y]] * y_axis[[Y, Z, X]]
    axes = np.array([x_axis, y_axis, z_axis])
    unit = np.linalg.norm(points[OUTER_EYE_CORNERS[0]] - points[OUTER_EYE_CORNERS[1]])
    return (points - origin) @ axes.T / unit, axes


def compute_measures(points: np.ndarray) -> np.ndarray:
    """Return the values of `MEASURE_NAMES` for `(468, 3)` points. Angles are in degrees, with
    py-feat's signs: positive when turned right, looking up and tilted right."""
    aligned, (x_axis, y_axis, z_axis) = to_head_coordinates(points)
    lengths = (_WEIGHTS @ aligned)[np.arange(len(_AXES)), _AXES]
    # Roll is about the camera's axis, so that tilting the camera changes it alone.
    yaw = np.arctan2(-x_axis[Z], np.hypot(x_axis[X], x_axis[Y]))
    pitch = np.arctan2(y_axis[Z], -z_axis[Z])
    roll = np.arctan2(-x_axis[Y], x_axis[X])
    return np.concatenate([lengths, np.degrees([yaw, pitch, roll])])


def compute_markers(points: np.ndarray) -> np.ndarray:
    """Return the values of `MARKER_NAMES` for `(468, 3)` points."""
    return to_head_coordinates(points)[0][_MARKER_POINTS].ravel()
