"""A job's results besides its table, which are passed from job to job and into the report."""

import json
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, Field

from affectflow.core.files import write_text
from affectflow.core.types import Exclusion


class JobMetadata(BaseModel, validate_by_name=True, serialize_by_alias=True):
    """An alias is the field's key in stored tables."""

    versions: dict[str, str] = {}
    weights: str | None = None
    """A digest of the checkpoint that was run."""
    resolved_settings: dict[str, Any] = Field({}, alias="settled")
    """The view's settings, with the defaults that depend on that checkpoint."""
    task_digest: str = Field("", alias="recipe")
    keys: dict[str, str] = {}
    """A digest of each item's inputs. A row is reused if its key and `task_digest` match."""
    notes: list[str] = []
    excluded: list[Exclusion] = []
    absent: list[Exclusion] = []
    """Items that have no source for the view by design. They are reported, but are not failures."""
    unusable: dict[str, str] = {}
    """The failure reason of each recording that has no frames."""
    columns: int = 0
    frames: int = 0
    faces: int = 0

    def add(self, parts: Iterable[JobMetadata]) -> Self:
        for part in parts:
            self.versions |= part.versions
            self.weights = part.weights or self.weights
            self.resolved_settings |= part.resolved_settings
            self.notes += part.notes
            self.excluded += part.excluded
            self.absent += part.absent
            self.unusable |= part.unusable
            self.frames += part.frames
            self.faces += part.faces
        return self

    def save(self, path: Path) -> None:
        write_text(path, json.dumps(self.model_dump()))

    @contextmanager
    def record_warnings(self) -> Iterator[None]:
        """Add this package's warnings to `notes`, and discard those of libraries."""
        with warnings.catch_warnings(record=True) as raised:
            yield
        package = Path(__file__).parents[1]
        self.notes += [str(w.message) for w in raised if Path(w.filename).is_relative_to(package)]
