"""Test-time feature perturbations: corrupted audio, and grouped permutation importance."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from affectflow.datasets.dataset import Dataset

CLEAN_CONDITION = "clean"
GROUP_SEPARATOR = ": "
"""Joins the name of a view to that of one of its feature groups."""
FEATURE_GROUP_PATTERNS = {
    "timing": r"PerSec|oicedSegmentLength",
    "voice quality": r"^(jitter|shimmer|logHNR|HNRdB|voicing|logRelF0)",
    "pitch": r"^(F0|pitch)",
    "formants": r"^F[123](frequency|bandwidth|amplitude)",
    "loudness": r"^(loudness|equivalentSoundLevel|energy__|pcm_RMSenergy|audspec.*L1norm)",
    "cepstrum (MFCC)": r"^(pcm_fftMag_)?mfcc",
    "frequency bands": r"^(audSpec_Rfilt|mel\d)",
    "spectral shape": r"^(pcm_fftMag|pcm_zcr|alphaRatio|hammarberg|slope|spectralFlux)",
    "brows": r"brow|^forehead\d|^AU0?[124](?!\d)|^(FH|[LR]BM|[LR]BRO)\d",
    "eyes": r"lid_height|^lid\d|^gaze_|^AU(0?[57]|4[35])(?!\d)|^[LR]LID_",
    "cheeks and nose": r"cheek|^nose|^AU(0?[69]|11)(?!\d)|^([LR]C\d|MH|[MT]NOSE|[LR]NSTRL)_",
    "mouth and jaw": r"^(mouth|jaw_|chin\d)|(^|_)lip_|^AU[12]\d|^(Mou|CH)\d",
    "head": r"^(yaw|roll|pose)_|^temple\d|^[LR]HD_",
    "optical flow": r"^flow_",
}
"""For the names of affectflow, openSMILE, OpenFace, py-feat and IEMOCAP. The first match wins."""


class Perturbation(NamedTuple):
    """A change to held-out features. `condition` and `shuffled` are fields of its `Run`."""

    row_mask: np.ndarray
    """The items to predict."""
    columns: np.ndarray = np.zeros(0, int)
    """The indices of the features to change. By default there are none."""
    values: np.ndarray | None = None
    """Their new values for `row_mask`. If None, they are permuted among the fold's items."""
    condition: str = ""
    shuffled: str = ""

    def apply(self, X: np.ndarray, test_mask: np.ndarray) -> np.ndarray:
        """Return a perturbed copy of `X[row_mask & test_mask]`."""
        X = X[self.row_mask & test_mask]
        if self.values is None:
            X[:, self.columns] = np.random.default_rng(0).permutation(X[:, self.columns])
        else:
            X[:, self.columns] = self.values[test_mask[self.row_mask]]
        return X


def iter_perturbations(
    dataset: Dataset, condition_mask: np.ndarray, permutation_mask: np.ndarray
) -> Iterator[Perturbation]:
    """Yield each test condition, then a permutation of each view and of each feature group.

    The masks select the items that may be tested in a condition, and those to permute.
    """
    ends = np.cumsum([len(view.columns) for view in dataset.views.values()])
    view_columns = dict(zip(dataset.views, np.split(np.arange(ends[-1]), ends[:-1]), strict=True))
    # All conditions get the same items, so that their scores are paired.
    for sample in dataset.test_conditions.values():
        condition_mask = condition_mask & np.isin(np.arange(len(condition_mask)), sample.rows)
    if dataset.test_conditions and condition_mask.any():
        yield Perturbation(condition_mask, condition=CLEAN_CONDITION)
        for condition, sample in dataset.test_conditions.items():
            order = np.argsort(sample.rows)
            values = np.hstack([*sample.views.values()])[order[condition_mask[sample.rows[order]]]]
            columns = np.concatenate([view_columns[name] for name in sample.views])
            yield Perturbation(condition_mask, columns, values, condition)

    groups = dict(view_columns) if len(view_columns) > 1 else {}
    for name, view in dataset.views.items():
        for group, indices in find_feature_groups(view.columns).items():
            groups[f"{name}{GROUP_SEPARATOR}{group}"] = view_columns[name][indices]
    for name, columns in groups.items():
        yield Perturbation(permutation_mask, columns, shuffled=name)


def find_feature_groups(columns: Sequence[str]) -> dict[str, np.ndarray]:
    """Return the indices of `columns` by feature group, or {} unless two named groups occur."""
    groups = np.full(len(columns), "other", object)
    for group, pattern in reversed(FEATURE_GROUP_PATTERNS.items()):
        search = re.compile(pattern, re.IGNORECASE).search
        groups[[bool(search(name)) for name in columns]] = group
    # Beside other head pose features, `pitch` is the rotation angle.
    if "head" in groups:
        is_angle = pd.Series(columns, dtype=object).str.match("pitch", case=False)
        groups[(groups == "pitch") & is_angle] = "head"
    names = [name for name in [*FEATURE_GROUP_PATTERNS, "other"] if name in groups]
    if len({*names} - {"other"}) < 2:
        return {}
    return {name: np.flatnonzero(groups == name) for name in names}
