"""Settings of each extractor."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeInt, field_validator

from affectflow.config.base import Settings, UserPath

MESH_RELEASE = "mediapipe==0.10.14"
DEVICE_PATTERN = r"^(cpu|cuda(:\d+)?)$"


class ViewSettings(Settings):
    """Base class of the settings of all extractors."""

    extractor: str

    @property
    def source(self) -> str:
        """The key of `Recording.files` that the extractor reads."""
        return "audio"

    @property
    def checkpoint(self) -> str | None:
        """The hub name or directory of the extractor's weights, if it has any."""
        return None

    @property
    def uses_gpu(self) -> bool:
        return getattr(self, "device", "cpu") != "cpu"


class AudioView(ViewSettings):
    """A view whose extractor maps a segment's waveform to a feature vector."""


class FrameView(ViewSettings):
    """A view that extracts frame-level descriptors per recording, then pools them per segment."""


class CompareView(AudioView):
    """ComParE's 65 descriptors and their deltas, by five functionals: 650 features."""

    extractor: Literal["compare"] = "compare"


class EgemapsView(AudioView):
    """The eGeMAPS set (v02), equal to stock openSMILE's: 88 features."""

    extractor: Literal["egemaps"] = "egemaps"


class FullCompareView(AudioView):
    """The whole ComParE 2016 set, equal to stock openSMILE's: 6,373 features."""

    extractor: Literal["compare_6373"] = "compare_6373"


class ProsodyView(AudioView):
    """Pitch, energy and 27 Mel bands, by eight functionals: 232 features."""

    extractor: Literal["prosody"] = "prosody"


class EncoderView(AudioView):
    """Hidden states of a pretrained speech encoder, averaged over time."""

    extractor: Literal["encoder"] = "encoder"
    model: str = Field("openai/whisper-small", min_length=1)
    """A Whisper, wav2vec2, HuBERT or WavLM checkpoint: a hub name or a folder."""
    approximate: bool | None = None
    """Whether Whisper [skips most of its arithmetic](encoder.md), and a segment's outer pauses,
    which changes the features. By default only a Whisper of `whisper-small`'s size does."""
    layers: list[NonNegativeInt] | None = Field(None, min_length=1)
    """The layers to average, where 0 is the first one's input. By default up to three, about
    halfway up."""
    precision: Literal["int8", "float32", "bf16"] | None = None
    """By default `int8` for Whisper on a CPU, and otherwise `float32`. `bf16` suits a GPU."""
    device: str = Field("cpu", pattern=DEVICE_PATTERN)
    """`cpu`, `cuda` or `cuda:N`."""

    @property
    def checkpoint(self) -> str:
        return self.model


class FaceView(FrameView):
    frame_rate: float = Field(4, gt=0)
    """About the most frames to measure a second. Of a faster video, every n-th is taken. The
    default is the highest rate that triples the speed at 720p; it [keeps the UAR](faces.md) of
    clips."""
    region: tuple[float, float, float, float] = (0, 0, 1, 1)
    """Where the speaker is, if others are in view: left, top, right, bottom, from 0 to 1."""
    split_videos: bool = True
    """Whether a long video may be measured in several jobs. If not, `mesh` follows the face from
    start to end, which gives slightly different values after the first 1,800 frames."""

    @field_validator("region")
    @classmethod
    def _check_region(cls, region: tuple[float, ...]) -> tuple[float, ...]:
        left, top, right, bottom = region
        if not (0 <= left < right <= 1 and 0 <= top < bottom <= 1):
            raise ValueError("give left, top, right, bottom from 0 to 1, such as [0, 0, 0.5, 1]")
        return region

    @property
    def source(self) -> str:
        return "video"


class MeshView(FaceView):
    """Geometric measures, head pose and optical flow from MediaPipe's face mesh: 200 features."""

    extractor: Literal["mesh"] = "mesh"
    descriptors: Literal["measures", "markers"] = "measures"
    """`markers` gives 55 points in three axes instead, by eight functionals: 1,320 features."""
    weights: str | None = Field(None, min_length=1)
    """A folder with the mesh's two networks. By default they are downloaded, once."""

    @property
    def checkpoint(self) -> str:
        return self.weights or MESH_RELEASE


class PyfeatView(FaceView):
    """15 action units and head pose from py-feat, and optical flow: 200 features."""

    extractor: Literal["pyfeat"] = "pyfeat"
    weights: str | None = Field(None, min_length=1)
    """A folder with py-feat's two weight files. By default they are fetched from the hub, once."""
    device: str = Field("cpu", pattern=DEVICE_PATTERN)
    """`cpu`, `cuda` or `cuda:N`."""
    detection_size: int | None = Field(None, ge=128)
    """A shortcut that changes values: look for faces in frames shrunk to this longer side."""

    @property
    def checkpoint(self) -> str:
        return self.weights or "py-feat/face_multitask_v2"


class MocapView(FrameView):
    """IEMOCAP's 55 face markers in three axes, by eight functionals: 1,320 features."""

    extractor: Literal["mocap"] = "mocap"

    @property
    def source(self) -> str:
        return "mocap"


class ShippedView(FrameView):
    """RECOLA's descriptor files, by five functionals: 650 or 200 features."""

    extractor: Literal["shipped"] = "shipped"
    modality: Literal["audio", "video"]
    """Which of RECOLA's descriptor files to read."""

    @property
    def source(self) -> str:
        return f"shipped_{self.modality}"


class TableView(ViewSettings):
    """Features that another tool made."""

    extractor: Literal["table"] = "table"
    path: UserPath
    """A table of features, or a folder of OpenFace or py-feat files."""
    frame_rate: float | None = Field(None, gt=0)
    """The video's frames a second, for files that have no times."""

    @property
    def source(self) -> str:
        return "table"


class CustomView(AudioView, serialize_by_alias=True):
    """An audio extractor in the user's code."""

    extractor: Literal["custom"] = "custom"
    class_name: str = Field(alias="class")
    """Your extractor, as in `my_module:MyExtractor`."""

    @field_validator("class_name")
    @classmethod
    def _check_class_name(cls, class_name: str) -> str:
        module, _, name = class_name.partition(":")
        if not all(map(str.isidentifier, [*module.split("."), name])) or module.endswith(".py"):
            raise ValueError(f"give module:Class, as in my_module:MyExtractor, not '{class_name}'")
        return class_name


class SpeechView(AudioView):
    """The speech probability of each segment. `protocol: train` requests it; configs cannot."""

    extractor: Literal["speech"] = "speech"


AnyView = Annotated[
    CompareView
    | EgemapsView
    | FullCompareView
    | ProsodyView
    | EncoderView
    | MeshView
    | PyfeatView
    | MocapView
    | ShippedView
    | TableView
    | CustomView,
    Field(discriminator="extractor"),
]


def dump_comparable_settings(view: ViewSettings) -> dict[str, Any]:
    """Return `view` as JSON, with None or no key for values that depend on the checkpoint."""
    settings = view.model_dump(mode="json")
    if isinstance(view, EncoderView):
        if Path(view.model).expanduser().is_dir():
            settings["model"] = None  # Two directories may contain the same weights.
        if not view.precision and (view.uses_gpu or view.model.startswith("openai/whisper")):
            settings["precision"] = "float32" if view.uses_gpu else "int8"
        if view.precision == "bf16" and not view.uses_gpu:
            settings["precision"] = None  # A CPU without bf16 computes in float32.
        if view.approximate is None:
            del settings["approximate"]
            if view.model.startswith("openai/whisper"):
                settings["approximate"] = view.model.startswith("openai/whisper-small")
    return settings


def migrate_view_settings(stored: dict[str, Any]) -> dict[str, Any]:
    """Add the settings that an earlier release did not store, with the values that it assumed."""
    is_encoder = stored.get("extractor") == "encoder"
    return {"approximate": False} | stored if is_encoder else stored
