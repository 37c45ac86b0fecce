"""`extractor: custom`: run a user's audio extractor, and validate its output."""

import sys
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import numpy as np

from affectflow.config.views import CustomView
from affectflow.errors import InputError
from affectflow.features.base import Features


def find_import_root(view: CustomView) -> Path:
    """Return the directory from which the module of `view` is imported, without importing it.

    The working directory is appended to `sys.path`, so that it shadows no installed library.
    """
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    module = view.class_name.partition(":")[0]
    spec = find_spec(module.partition(".")[0])
    for location in (spec.submodule_search_locations or [spec.origin or ""]) if spec else ():
        base = Path(location).absolute().parent.joinpath(*module.split("."))
        if base.with_suffix(".py").is_file() or (base / "__init__.py").is_file():
            return Path(location).absolute().parent
    raise InputError(
        f"class '{view.class_name}': there is no {module.replace('.', '/')}.py in {Path.cwd()} "
        "or among the installed packages. Put it there, or add its directory to PYTHONPATH."
    )


class Extractor:
    """Wrap the class that `settings.class_name` names, which is constructed without arguments."""

    def __init__(self, settings: CustomView, weights: None = None) -> None:
        self._class_name, root = settings.class_name, find_import_root(settings)
        self._feature_names: tuple[str, ...] = ()
        try:
            extractor_class = resolve_name(self._class_name)
            if not isinstance(extractor_class, type) or not hasattr(extractor_class, "describe"):
                raise TypeError("it must be a class with a method describe(self, clips)")
            self._extractor = extractor_class()
        except Exception as error:
            raise InputError(
                f"class '{self._class_name}' cannot be loaded from {root}: "
                f"{type(error).__name__}: {error}"
            ) from error

    def describe(self, clips: Sequence[np.ndarray]) -> list[Features]:
        try:
            # Overlapping windows share memory, and the user's code may modify a clip in place.
            outputs = list(self._extractor.describe([clip.copy() for clip in clips]))
            if len(outputs) != len(clips):
                raise ValueError(f"it returned {len(outputs)} results for {len(clips)} clips")
            return list(map(self._validate_output, outputs))
        except Exception as error:
            raise InputError(
                f"{self._class_name}.describe failed: {type(error).__name__}: {error}"
            ) from error

    def _validate_output(self, output: Any) -> Features:
        if isinstance(output, Mapping):
            output = Features(tuple(output), np.array(list(output.values()), object))
        if not isinstance(output, Features):
            raise TypeError(f"each result must be a dict of numbers, not {type(output).__name__}")
        names, values = tuple(output.names), np.asarray(output.values, np.float32)
        if values.shape != (len(names),):
            raise ValueError(f"each feature must be one number, but their shape is {values.shape}")
        if len({name for name in names if isinstance(name, str)} - {"segment"}) < len(names):
            raise ValueError("feature names must be distinct strings other than 'segment'")
        self._feature_names = self._feature_names or names
        if names and names != self._feature_names:
            raise ValueError("all clips must have the same feature names, in the same order")
        return Features(names, values)
