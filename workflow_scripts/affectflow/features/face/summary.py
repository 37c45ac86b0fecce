"""Functionals of face descriptors. Separate from tracking, so that an edit here reruns none."""

import numpy as np

from affectflow.errors import UnusableError
from affectflow.features.base import MIN_FACE_FRAMES, Features, Frames
from affectflow.features.functionals import compute_eight_functionals, summarise_with_deltas

# With fewer face frames, range and variance would be biased towards those of a still face.
MIN_FRAME_FRACTION = 0.25
# Deltas are per frame of RECOLA's 25 a second, so that a faster camera does not shrink them.
DELTA_SECONDS = 0.04


def summarise_face(frames: Frames) -> Features:
    """Return Zhang et al.'s five functionals with deltas, or for markers Kim and Kim's eight."""
    times, names, values = frames
    face_count = int((~np.isnan(values[:, 0])).sum())
    min_count = max(MIN_FACE_FRAMES, MIN_FRAME_FRACTION * len(times))
    if face_count < min_count or times[0] == times[-1]:
        raise UnusableError(f"the face was found in {face_count} of {len(times)} video frames")
    if "flow_mean" not in names:
        return compute_eight_functionals(names, times, values)
    features = summarise_with_deltas(frames)
    scale = DELTA_SECONDS / np.median(np.diff(np.unique(times)))
    for index, name in enumerate(features.names):
        if "_de__" in name:
            features.values[index] *= scale**2 if name.endswith("__var") else scale
    return features
