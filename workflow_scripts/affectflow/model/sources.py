"""The file of source corpora's statistics in a model's directory. `predict` never reads it."""

import hashlib
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
import safetensors.numpy
from pydantic import AfterValidator, BaseModel, TypeAdapter

from affectflow.config.views import migrate_view_settings
from affectflow.core.files import replace_atomically
from affectflow.errors import InputError
from affectflow.model.format import find_model_directory
from affectflow.model.validation import check_arrays, check_format_version, report_damage

# Format 3 has the layout of 2. Earlier releases must refuse it, as they ignore `approximate`.
FORMAT_VERSION = 3
SOURCES_FILE = "loans.safetensors"
STATISTICS_ARRAYS = {
    "class_means": ("class_means", "classes features"),
    "class_sizes": ("class_sizes", "classes"),
    "within_factor": ("within", "within_rank features"),
    "between_factor": ("speakers", "between_rank features"),
    "residual_variance": ("residual_variance", ""),
}
"""Each field of `SourceStatistics`, with its key after `<source>.<view>.` and its axes. Format 1
lacks `residual_variance`, and also has `scale`, which is ignored."""
FINGERPRINT_ARRAYS = {"digests": ("marks.digests", "digests"), "sketch": ("marks.sketch", "sketch")}
"""Each field of `FingerprintSet`, with its key after `<source>.` and its axes."""
METADATA_KEY = "terms"  # JSON, whose keys are the fields of `SourceMetadata` and `SourceView`.


class SourceView(BaseModel):
    """What must be equal for two tables to hold the same features."""

    settings: Annotated[dict[str, Any], AfterValidator(migrate_view_settings)]
    weights: str | None = None
    condition: str = "recorded"
    columns: list[str]
    name: str = ""  # Distinguishes tables whose columns have the same names.


class SourceMetadata(BaseModel):
    corpus: str
    target: str
    classes: list[str]
    items: int
    views: list[SourceView]


class FingerprintSet(NamedTuple):
    """Hashes that reveal only whether a recording belongs to a source corpus."""

    digests: np.ndarray
    sketch: np.ndarray


class StoredSource(NamedTuple):
    """One target of one source corpus."""

    metadata: SourceMetadata
    statistics: list[dict[str, np.ndarray]]  # The fields of `SourceStatistics`, for each view.
    fingerprints: FingerprintSet
    is_shareable: bool = True  # False for format 1, whose statistics span each speaker's mean.


def write_sources(sources: list[StoredSource], path: Path) -> None:
    """A source that is not `is_shareable` is written without its views."""
    arrays, all_metadata = {"format_version": np.array(FORMAT_VERSION)}, []
    for index, (metadata, statistics, fingerprints, is_shareable) in enumerate(sources):
        all_metadata.append(metadata if is_shareable else metadata.model_copy(update={"views": []}))
        for view_index, fields in enumerate(statistics if is_shareable else []):
            for field, (key, _) in STATISTICS_ARRAYS.items():
                arrays[f"{index}.{view_index}.{key}"] = np.array(fields[field], order="C")
        for field, (key, _) in FINGERPRINT_ARRAYS.items():
            arrays[f"{index}.{key}"] = np.array(getattr(fingerprints, field), order="C")
    metadata_json = TypeAdapter(list[SourceMetadata]).dump_json(all_metadata)
    arrays[METADATA_KEY] = np.frombuffer(metadata_json, np.uint8)
    arrays["sha256"] = np.frombuffer(_compute_array_digest(arrays), np.uint8)
    with replace_atomically(path) as partial:
        partial.write_bytes(safetensors.numpy.save(arrays))


def read_sources(path: Path) -> list[StoredSource]:
    """Raises `InputError` if the file is damaged or of a newer format."""

    def read_fields(prefix: str, keys: dict[str, tuple[str, str]], **sizes: int) -> dict[str, Any]:
        check_arrays(arrays, {f"{prefix}.{key}": axes for key, axes in keys.values()}, sizes)
        return {field: arrays[f"{prefix}.{key}"] for field, (key, _) in keys.items()}

    with report_damage(path):
        arrays = safetensors.numpy.load_file(path)
        version = arrays["format_version"].item()
        check_format_version(version, FORMAT_VERSION, path)
        if version == 1:
            prefixes = [name.removesuffix("within") for name in arrays if name.endswith(".within")]
            arrays |= {f"{prefix}residual_variance": np.array(0.0) for prefix in prefixes}
        sources, metadata_json = [], arrays[METADATA_KEY].tobytes()
        all_metadata = TypeAdapter(list[SourceMetadata]).validate_json(metadata_json)
        for index, metadata in enumerate(all_metadata):
            statistics = []
            for view_index, view in enumerate(metadata.views):
                sizes = {"classes": len(metadata.classes), "features": len(view.columns)}
                statistics.append(read_fields(f"{index}.{view_index}", STATISTICS_ARRAYS, **sizes))
            fingerprints = FingerprintSet(**read_fields(str(index), FINGERPRINT_ARRAYS))
            sources.append(StoredSource(metadata, statistics, fingerprints, version > 1))
        has_digest = version > 1 or "sha256" in arrays
        if has_digest and arrays["sha256"].tobytes() != _compute_array_digest(arrays):
            raise ValueError("its content differs from its sha256, so it was altered")
        return sources


def _compute_array_digest(arrays: dict[str, np.ndarray]) -> bytes:
    """The SHA-256 of the names, types, shapes and values of all arrays except `sha256`."""
    digest = hashlib.sha256()
    for name in sorted(arrays.keys() - {"sha256"}):
        array = arrays[name]
        digest.update(f"{name} {array.dtype.name} {array.shape}".encode() + array.tobytes())
    return digest.digest()


def find_sources_file(path: Path) -> Path:
    directory = find_model_directory(path)
    if not (directory / SOURCES_FILE).is_file():
        raise InputError(
            f"{directory} has no {SOURCES_FILE}, so it has nothing to lend. Earlier releases wrote "
            "none. Train it again, or list its corpora in `borrow_from`."
        )
    return directory / SOURCES_FILE
