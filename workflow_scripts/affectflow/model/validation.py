"""Integrity checks of stored models and source statistics. Each raises `ValueError`."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError
from safetensors import SafetensorError

from affectflow.errors import InputError

READ_ERRORS = (OSError, ValueError, KeyError, TypeError, RecursionError, SafetensorError)


@contextmanager
def report_damage(path: Path) -> Iterator[None]:
    """Convert an error in reading or checking `path` to an `InputError` that names the file."""
    try:
        yield
    except READ_ERRORS as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
        if isinstance(error, ValidationError):
            first = error.errors()[0]
            cause = f"{'.'.join(map(str, first['loc'])) or error.title}: {first['msg']}"
        raise InputError(f"{path} is damaged: {cause}.") from error


def check_format_version(version: Any, latest_version: int, path: Path) -> None:
    """Raises `InputError` instead if `version` is valid but newer than `latest_version`."""
    if type(version) is not int or version < 1:
        raise ValueError(f"format_version is {version!r}, expected a positive integer")
    if version > latest_version:
        raise InputError(f"{path} was written by a newer affectflow. Upgrade to use it.")


def check_values(parsed: Any, stored: Any, location: str = "") -> None:
    """Check that `parsed` is finite, and that no default filled a gap in its JSON, `stored`."""
    if isinstance(parsed, float) and not math.isfinite(parsed):
        raise ValueError(f"{location} is {parsed}, expected a finite number")
    if isinstance(parsed, dict | list | tuple):
        stored_items = stored if isinstance(stored, dict) else dict(enumerate(stored))
        for key, value in parsed.items() if isinstance(parsed, dict) else enumerate(parsed):
            child_location = f"{location}.{key}".lstrip(".")
            if key not in stored_items:
                raise KeyError(child_location)
            check_values(value, stored_items[key], child_location)


def check_arrays(
    arrays: Mapping[str, np.ndarray], axes: Mapping[str, str], sizes: Mapping[str, int]
) -> None:
    """Check that each array in `axes` exists, is finite, and has the shape of its named axes.

    `axes` maps an array's name to space-separated axis names. An axis that is not in `sizes` takes
    its size from the first array that has it.
    """
    axis_sizes = dict(sizes)
    for name in axes:
        array, axis_names = arrays[name], axes[name].split()
        axis_sizes = dict(zip(axis_names, array.shape, strict=False)) | axis_sizes
        if array.shape != tuple(axis_sizes.get(axis) for axis in axis_names):
            expected = ", ".join(f"{axis}={axis_sizes.get(axis, '?')}" for axis in axis_names)
            raise ValueError(f"{name} has shape {array.shape}, expected ({expected})")
        if not np.isfinite(array).all():
            raise ValueError(f"{name} contains NaN or infinity")
