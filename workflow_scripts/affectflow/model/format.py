"""The stored model: model.json describes it, and weights.safetensors holds its arrays.

learn/layers.py and learn/continuous/layers.py have its forward pass. `_migrate_description`
upgrades model.json from earlier formats; their arrays need no migration.
"""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
import safetensors.numpy
from pydantic import BaseModel, ConfigDict

from affectflow.config.corpora import Segmentation, VadSettings, WindowSettings
from affectflow.core.files import replace_atomically
from affectflow.errors import InputError
from affectflow.learn.continuous.layers import (
    KernelFeatureMap,
    KernelRegressionHead,
    RegressionCalibration,
    TraceFilter,
    WindowIndex,
)
from affectflow.learn.layers import (
    LINEAR_CLIP,
    KernelLayers,
    LinearLayer,
    NoveltyDetector,
    NoveltyThresholds,
    split_rows,
)
from affectflow.model.validation import (
    check_arrays,
    check_format_version,
    check_values,
    report_damage,
)

FORMAT_VERSION = 4
DESCRIPTION_FILE = "model.json"
WEIGHTS_FILE = "weights.safetensors"
DECIMALS = 6
PART_TYPES: dict[str, Any] = {
    "linear": LinearLayer,
    "kernel": KernelLayers,
    "novelty_detector": NoveltyDetector,
    "feature_map": KernelFeatureMap,
    "regression_head": KernelRegressionHead,
}
STORED_ARRAYS = {
    "mean": ("linear", "mean", "features"),
    "inverse_scale": ("linear", "inverse_scale", "features"),
    "coef": ("linear", "coef", "classes features"),
    "intercept": ("linear", "intercept", "classes"),
    "kernel.mean": ("kernel", "mean", "features"),
    "kernel.inverse_scale": ("kernel", "inverse_scale", "features"),
    "kernel.landmarks": ("kernel", "landmarks", "landmarks features"),
    "kernel.column_scales": ("kernel", "column_scales", "ridges features"),
    "kernel.ridge_weights": ("kernel", "ridge_weights", "ridges landmarks classes"),
    "kernel.direct_weights": ("kernel", "direct_weights", "landmarks classes"),
    "kernel.stack_landmarks": ("kernel", "stack_landmarks", "stack_landmarks ridge_outputs"),
    "kernel.stack_weights": ("kernel", "stack_weights", "stack_landmarks classes"),
    "familiarity.mean": ("novelty_detector", "mean", "features"),
    "familiarity.inverse_scale": ("novelty_detector", "inverse_scale", "features"),
    "familiarity.weights": ("novelty_detector", "weights", "features"),
    "familiarity.directions": ("novelty_detector", "directions", "components features"),
    "spaces.mean": ("feature_map", "mean", "features"),
    "spaces.inverse_scale": ("feature_map", "inverse_scale", "features"),
    "spaces.projection": ("feature_map", "projection", "features projections"),
    "spaces.scales": ("feature_map", "scales", "coordinates"),
    "spaces.widths": ("feature_map", "widths", "spaces"),
    "readout.amplitudes": ("regression_head", "amplitudes", "spaces"),
    "readout.landmarks": ("regression_head", "landmarks", "landmarks coordinates"),
    "readout.weights": ("regression_head", "weights", "landmarks outputs"),
    "readout.intercept": ("regression_head", "intercept", "outputs"),
}
"""For each key of weights.safetensors: the field of `Model`, that part's field, and the axes."""
DESCRIPTION_KEYS = {
    "class_frequencies": "class_shares",
    "has_speaker_turns": "in_turns",
    "normalises_loudness": "levelled",
    "novelty_thresholds": "limits",
    "class_prior": "expected_shares",
    "calibration": "gauge",
    "trace_filter": "timing",
}
"""The key in model.json of each field of `ModelDescription` that is stored under another name.
Named tuples are stored as lists, so the order of their fields is part of the format."""
CHECKPOINT_SETTINGS = ("model", "weights")
"""View settings that may hold a checkpoint's directory, which users correct after moving it."""


class ViewDescription(BaseModel):
    name: str
    settings: dict[str, Any]  # As in a config.
    versions: dict[str, Any] = {}
    weights: str | None = None  # A digest of the extractor's checkpoint.
    columns: list[str]


class ModelDescription(BaseModel):
    model_config = ConfigDict(
        alias_generator=lambda field: DESCRIPTION_KEYS.get(field, field),
        validate_by_name=True,
        serialize_by_alias=True,
    )

    target: str
    classes: list[str]  # Empty for ratings.
    prior: Literal["natural", "balanced"] = "natural"
    class_frequencies: list[float] = []  # Among the training labels.
    synthetic: bool
    segmentation: Segmentation
    vad: VadSettings
    windows: WindowSettings = WindowSettings()
    median_segment: float  # This and the next are training segments' durations, in seconds.
    longest_segment: float
    has_speaker_turns: bool = False  # Whether annotations separated speakers in one recording.
    views: list[ViewDescription]
    normalises_loudness: bool = False  # Whether audio is RMS-normalised and trimmed first.
    novelty_thresholds: NoveltyThresholds | None = None
    class_prior: list[float] = []  # Out-of-distribution predictions shrink towards it.
    calibration: RegressionCalibration | None = None
    trace_filter: TraceFilter = TraceFilter()


@dataclass(frozen=True)
class Model:
    """Classes need `linear`, votes add `kernel`, and ratings need the last two fields instead."""

    description: ModelDescription
    linear: LinearLayer | None = None
    kernel: KernelLayers | None = None
    novelty_detector: NoveltyDetector | None = None
    feature_map: KernelFeatureMap | None = None
    regression_head: KernelRegressionHead | None = None

    def predict_table(
        self, features: np.ndarray, window_index: WindowIndex | None = None
    ) -> pd.DataFrame:
        """Return `label` and `p_<class>` for raw `features`, the concatenated views.

        A model of ratings returns `rating`, `low`, `high` and `rater_sd` instead, filtered into
        traces if `window_index` is passed. A novelty detector adds the column `unfamiliar`.
        """
        description, thresholds = self.description, self.description.novelty_thresholds
        blocks, distances = split_rows(features), None
        if self.novelty_detector and thresholds:
            distances = np.concatenate(list(map(self.novelty_detector.compute_distances, blocks)))
        if self.feature_map and self.regression_head and description.calibration:
            outputs = self.regression_head.compute_outputs(self.feature_map, features)
            outputs = description.trace_filter.apply(outputs, window_index)
            table = pd.DataFrame(description.calibration.compute_columns(outputs)).round(DECIMALS)
        else:
            table = self._predict_classes(blocks, distances)
        if thresholds and distances is not None:
            table["unfamiliar"] = distances > thresholds.flag
        return table

    def should_reject(self, features: np.ndarray, speech: np.ndarray) -> np.ndarray:
        """Return a mask of the out-of-distribution rows. `speech` holds VAD probabilities."""
        thresholds = self.description.novelty_thresholds
        assert self.novelty_detector and thresholds
        if self.description.calibration and self.description.segmentation == "windows":
            return np.full(len(features), False)  # A trace includes the pauses.
        return thresholds.should_reject(self.novelty_detector.compute_distances(features), speech)

    def _predict_classes(
        self, blocks: list[np.ndarray], distances: np.ndarray | None
    ) -> pd.DataFrame:
        layers, classes = [x for x in (self.linear, self.kernel) if x], self.description.classes
        logits = np.vstack([sum(layer.compute_logits(X) for layer in layers) for X in blocks])
        if (thresholds := self.description.novelty_thresholds) and distances is not None:
            prior = np.array(self.description.class_prior)
            logits = thresholds.shrink_logits(logits, distances, prior)
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        probabilities = (odds / odds.sum(axis=1, keepdims=True)).round(DECIMALS)
        table = pd.DataFrame(probabilities, columns=[f"p_{name}" for name in classes])
        table.insert(0, "label", np.array(classes)[probabilities.argmax(axis=1)])
        return table

    def save(self, directory: Path) -> None:
        arrays = {
            key: np.ascontiguousarray(getattr(getattr(self, part), field))
            for key, (part, field, _) in STORED_ARRAYS.items()
            if getattr(self, part)
        }
        weights = safetensors.numpy.save(arrays)
        weights_digest = hashlib.sha256(weights).hexdigest()
        stored = {"format_version": FORMAT_VERSION, "weights_sha256": weights_digest}
        stored |= self.description.model_dump(mode="json")
        stored["description_sha256"] = _compute_description_digest(stored)
        with replace_atomically(directory / WEIGHTS_FILE) as partial:
            partial.write_bytes(weights)
        with replace_atomically(directory / DESCRIPTION_FILE) as partial:
            partial.write_text(json.dumps(stored, indent=1, ensure_ascii=False), encoding="utf-8")

    @classmethod
    def load(cls, path: Path | str) -> Self:
        """`path` is the model's directory, a file in it, or the experiment's directory."""
        directory = find_model_directory(Path(path))
        with report_damage(directory / DESCRIPTION_FILE):
            stored = json.loads((directory / DESCRIPTION_FILE).read_bytes())
            check_format_version(stored["format_version"], FORMAT_VERSION, directory)
            description, weights_digest = _parse_description(stored), stored["weights_sha256"]
        with report_damage(directory / WEIGHTS_FILE):
            weights = (directory / WEIGHTS_FILE).read_bytes()
            if hashlib.sha256(weights).hexdigest() != weights_digest:
                raise ValueError(f"its SHA-256 differs from weights_sha256 in {DESCRIPTION_FILE}")
            arrays = safetensors.numpy.load(weights)
        # With a matching digest, either file may be the one that was altered.
        with report_damage(directory / f"{DESCRIPTION_FILE} or {WEIGHTS_FILE}"):
            return cls(description, **_parse_parts(arrays, description))


def _compute_description_digest(stored: dict[str, Any]) -> str:
    """The SHA-256 of model.json's values, except for this digest and `CHECKPOINT_SETTINGS`."""
    # A JSON editor may rewrite 4.0 as 4.
    content = json.loads(json.dumps(stored), parse_int=float) | {"description_sha256": None}
    for view in content["views"]:
        view["settings"] |= {key: None for key in CHECKPOINT_SETTINGS if key in view["settings"]}
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def _migrate_description(stored: dict[str, Any]) -> dict[str, Any]:
    """Add the keys that the file's format lacked, with the values that its release assumed."""
    version, defaults = stored["format_version"], dict[str, Any]()
    robust_defaults: dict[str, Any] = {"levelled": False, "limits": None, "expected_shares": []}
    # Format 2 was written first without these three keys, and later with all of them.
    if version <= 2 and not robust_defaults.keys() & stored.keys():
        defaults |= robust_defaults
    if version <= 2:
        defaults |= {"windows": {"length": 4, "step": 0.4}, "gauge": None, "timing": [0, 0]}
    if version <= 3:
        defaults |= {"in_turns": False}
        if stored.get("clip", LINEAR_CLIP) != LINEAR_CLIP:
            raise ValueError(f"clip is {stored['clip']}, expected {LINEAR_CLIP}")
    return defaults | stored


def _parse_description(stored: dict[str, Any]) -> ModelDescription:
    migrated = _migrate_description(stored)
    description = ModelDescription.model_validate(migrated)
    check_values(description.model_dump(), migrated)
    prior = description.class_prior
    is_valid_prior = len(prior) == len(description.classes) and min(prior, default=1) > 0
    if description.novelty_thresholds and not is_valid_prior:
        raise ValueError(f"expected_shares is {prior}, expected a positive number for each class")
    has_digest = stored["format_version"] >= 4 or "description_sha256" in stored
    if has_digest and stored["description_sha256"] != _compute_description_digest(stored):
        raise ValueError("its content differs from description_sha256, so it was edited")
    return description


def _parse_parts(arrays: dict[str, np.ndarray], description: ModelDescription) -> dict[str, Any]:
    """Validate `arrays`, and return `Model`'s fields other than `description`."""
    part_names = {"feature_map", "regression_head"} if description.calibration else {"linear"}
    part_names |= {part for key, (part, _, _) in STORED_ARRAYS.items() if key in arrays}
    entries = {key: entry for key, entry in STORED_ARRAYS.items() if entry[0] in part_names}
    axes = {key: axis_names for key, (_, _, axis_names) in entries.items()}
    feature_count = sum(len(view.columns) for view in description.views)
    sizes = {"features": feature_count, "classes": len(description.classes), "outputs": 2}
    check_arrays(arrays, axes, sizes)
    fields: dict[str, dict[str, np.ndarray]] = {part: {} for part in part_names}
    for key, (part, field, _) in entries.items():
        fields[part][field] = arrays[key]
    parts = {part: PART_TYPES[part](**fields[part]) for part in part_names}
    if "novelty_detector" in parts and not description.novelty_thresholds:
        raise ValueError("limits is null, but the weights include familiarity arrays")
    if kernel := parts.get("kernel"):
        sizes["ridge_outputs"] = len(kernel.column_scales) * sizes["classes"]
    if feature_map := parts.get("feature_map"):
        sizes["coordinates"] = int(feature_map.widths.sum())
        sizes["projections"] = sizes["coordinates"] - feature_count
    check_arrays(arrays, axes, sizes)
    return parts


def find_model_directory(path: Path) -> Path:
    is_model_file = path.name in (DESCRIPTION_FILE, WEIGHTS_FILE)
    for directory in [path.parent] if is_model_file else [path, path / "model"]:
        if (directory / DESCRIPTION_FILE).is_file():
            return directory
    raise InputError(
        f"{path} is not a model: it holds no {DESCRIPTION_FILE}. "
        "`protocol: train` writes one to results/experiments/<name>/model."
    )
