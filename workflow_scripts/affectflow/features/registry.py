"""Map each `extractor` to its code, which is imported on first use, and to its resources."""

from importlib.util import find_spec
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, NamedTuple

from affectflow.config.views import FrameView, ViewSettings
from affectflow.errors import InputError
from affectflow.features.base import Fetcher, Summariser


class ExtractorEntry(NamedTuple):
    """Code is named as `module:attribute`, or as `module`."""

    extractor: str
    """A class that takes the view's settings and its weights directory."""
    description: str
    """What the methods paragraph calls the features. It may name settings in braces."""
    summariser: str = ""
    """A `Summariser`. It is named apart so that editing it tracks no face again."""
    fetcher: str = ""
    """A `Fetcher`, for a view with a checkpoint."""
    resolve_defaults: str = ""
    """A function that fills in the settings whose defaults depend on the checkpoint."""
    extra: tuple[str, str] | None = None
    """The package extra that it requires, and a module that this extra installs."""
    may_have_gain_response: bool = False
    """Whether the extractor may have a `gain_response`; see `get_gain_response`."""
    minutes_per_shard: int = 30
    memory_mb: int = 1000


FRAME_RATE_CLAUSE = ", at up to about {frame_rate:g} frames a second"
APPROXIMATION_CLAUSE = (
    ", in affectflow's approximation (half of the feed-forward units, pairs of frames averaged in "
    "the later layers, and each frame standardised; unless it was a window, a segment was trimmed "
    "of outer pauses and encoded at one level, and its own level was added as a linear term)"
)
EXTRACTORS = {
    "compare": ExtractorEntry(
        "affectflow.features.compare:Extractor",
        "five functionals of 65 ComParE descriptors and their deltas (openSMILE)",
    ),
    "egemaps": ExtractorEntry(
        "affectflow.features.standard_sets:Extractor",
        "the functionals of eGeMAPS v02 (openSMILE)",
        minutes_per_shard=120,  # Overlapping windows share no computation.
    ),
    "compare_6373": ExtractorEntry(
        "affectflow.features.standard_sets:Extractor",
        "the functionals of ComParE 2016 (openSMILE)",
        minutes_per_shard=120,
        memory_mb=3000,
    ),
    "prosody": ExtractorEntry(
        "affectflow.features.prosody:Extractor",
        "eight functionals of pitch, energy and 27 Mel bands",
    ),
    "encoder": ExtractorEntry(
        "affectflow.features.encoder:Extractor",
        "the mean over time of layers {layers} of {model}",
        fetcher="affectflow.features.encoder.weights",
        resolve_defaults="affectflow.features.encoder.weights:resolve_defaults",
        may_have_gain_response=True,
        minutes_per_shard=120,
        memory_mb=4000,
    ),
    "mesh": ExtractorEntry(
        "affectflow.features.face.mesh:Extractor",
        "functionals of geometric {descriptors} from MediaPipe's face mesh" + FRAME_RATE_CLAUSE,
        summariser="affectflow.features.face.summary:summarise_face",
        fetcher="affectflow.features.face.mesh.weights",
    ),
    "pyfeat": ExtractorEntry(
        "affectflow.features.face.pyfeat:Extractor",
        "five functionals of py-feat's action units, pose, flow and their deltas"
        + FRAME_RATE_CLAUSE,
        summariser="affectflow.features.face.summary:summarise_face",
        fetcher="affectflow.features.face.pyfeat.weights",
        extra=("pyfeat", "feat"),
        minutes_per_shard=480,
        memory_mb=4000,
    ),
    "mocap": ExtractorEntry(
        "affectflow.features.mocap:Extractor",
        "eight functionals of 55 facial markers in three axes",
        summariser="affectflow.features.mocap:summarise_markers",
    ),
    "shipped": ExtractorEntry(
        "affectflow.features.shipped:Extractor",
        "five functionals of the corpus's own {modality} descriptors",
        summariser="affectflow.features.shipped:summarise_descriptors",
    ),
    "table": ExtractorEntry("", "values computed beforehand by another tool"),
    "custom": ExtractorEntry(
        "affectflow.features.custom:Extractor",
        "the output of the extractor {class_name}",
        minutes_per_shard=120,
        memory_mb=4000,
    ),
    "speech": ExtractorEntry("affectflow.features.speech:Extractor", "the speech probability"),
}


def describe_extractor(view: ViewSettings, resolved_settings: dict[str, Any]) -> str:
    """Return what a methods paragraph calls the features of `view`."""
    settings = dict(view) | resolved_settings
    description = EXTRACTORS[view.extractor].description.format(**settings)
    return description + APPROXIMATION_CLAUSE * bool(settings.get("approximate"))


def load_extractor(view: ViewSettings, weights: Path | None = None) -> Any:
    """Build the `AudioExtractor` or `FrameExtractor` of `view`, from the directory `weights`."""
    return resolve_name(EXTRACTORS[view.extractor].extractor)(view, weights)


def load_summariser(view: FrameView) -> Summariser:
    return resolve_name(EXTRACTORS[view.extractor].summariser)


def load_fetcher(view: ViewSettings) -> Fetcher[Any]:
    return resolve_name(EXTRACTORS[view.extractor].fetcher)


def resolve_view_defaults[View: ViewSettings](view: View, weights: Path) -> View:
    """Return `view` with the defaults that depend on the checkpoint in `weights` filled in."""
    name = EXTRACTORS[view.extractor].resolve_defaults
    return resolve_name(name)(view, weights) if name else view


def check_extra_installed(view: ViewSettings, location: str) -> None:
    """Raise an `InputError` that starts with `location` if `view` requires a missing extra."""
    if (extra := EXTRACTORS[view.extractor].extra) and not find_spec(extra[1]):
        raise InputError(
            f"{location} needs the extra '{extra[0]}'. In a checkout of affectflow, run: "
            f"pip install '.[{extra[0]}]'"
        )
