"""Read a view's features, and check that two corpora's views hold the same features."""

import json
from pathlib import Path

import numpy as np
import pandas as pd

from affectflow.datasets.dataset import View
from affectflow.datasets.files import find_differing_settings
from affectflow.errors import InputError
from affectflow.model.format import CHECKPOINT_SETTINGS
from affectflow.model.sources import SourceView
from affectflow.storage import read_matrix, read_metadata, read_segment_ids


def read_view(path: Path, segments: pd.Series) -> View:
    """Read the rows of the table at `path` for `segments`, in their order."""
    rows = pd.Index(read_segment_ids(path)).get_indexer(segments)
    return View(*read_matrix(path, rows), read_metadata(path))


def describe_view(view: View, name: str = "", is_shareable: bool = False) -> SourceView:
    """Return what identifies the view's features. `is_shareable` omits the user's paths."""
    metadata, settings = view.metadata, view.metadata.get("settings", {})
    if is_shareable:
        private_keys = ("path", *(CHECKPOINT_SETTINGS if metadata.get("weights") else ()))
        settings = {key: value for key, value in settings.items() if key not in private_keys}
    fields = {"settings": settings, "columns": view.columns, "name": name}
    return SourceView.model_validate(metadata | fields)


def find_view_mismatch(reference: SourceView, other: SourceView) -> str:
    """Return how `other` differs from `reference`, ignoring the order of columns, or ""."""
    digested_keys = CHECKPOINT_SETTINGS if reference.weights and other.weights else ()
    for key in find_differing_settings(reference.settings, other.settings):
        if key not in digested_keys:
            actual, expected = other.settings[key], reference.settings[key]
            hint = f"the two match if both have `{key}: {json.dumps(actual)}`"
            return f"its {key} is {actual} and not {expected} ({hint})"
    if digested_keys and reference.weights != other.weights:
        return "its weights differ"
    if unshared_columns := {*reference.columns} ^ {*other.columns}:
        return f"only one has '{min(unshared_columns)}'"
    if reference.condition != other.condition:
        return f"it is heard {other.condition}; see `robust`"
    return ""


def align_view(reference: View, view: View, location: str) -> View:
    """Return `view` in the column order of `reference`. Raise `InputError` on a mismatch."""
    if mismatch := find_view_mismatch(describe_view(reference), describe_view(view)):
        raise InputError(
            f"{location} must hold the same features as in the other corpora, but {mismatch}."
        )
    values = reorder_columns(view.values, view.columns, reference.columns)
    return View(values, reference.columns, view.metadata)


def reorder_columns(values: np.ndarray, columns: list[str], order: list[str]) -> np.ndarray:
    """Permute the last axis of `values` from the names `columns` to the names `order`."""
    if columns == order:
        return values
    return np.ascontiguousarray(values[..., pd.Index(columns).get_indexer(order)])
