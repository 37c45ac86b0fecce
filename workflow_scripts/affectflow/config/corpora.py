"""Settings of each corpus format."""

from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, model_validator

from affectflow.config.base import Name, Settings, UserPath
from affectflow.config.views import AnyView, CompareView

Segmentation = Literal["given", "vad", "windows"]


class VadSettings(Settings):
    """How `segmentation: vad` cuts a recording."""

    min_length: float = Field(0.25, ge=0.1)
    """Speech shorter than this many seconds is dropped."""
    max_length: float = Field(20, ge=1, le=600)
    """Longer speech is cut where it is least like speech."""
    min_gap: float = Field(0.5, ge=0)
    """A pause shorter than this many seconds does not end a segment."""
    threshold: float = Field(0.5, gt=0, lt=1)
    """The probability at which speech starts."""

    @model_validator(mode="after")
    def _check_lengths(self) -> Self:
        if self.max_length < 2 * self.min_length:
            raise ValueError("max_length must be at least twice min_length")
        return self


class WindowSettings(Settings):
    """How `segmentation: windows` cuts a recording."""

    length: float = Field(4, ge=0.25, le=30)
    """The seconds that a window spans."""
    step: float = Field(0.4, ge=0.04, le=30)
    """The seconds from one window to the next."""


class CorpusSettings(Settings):
    """Base class of the settings of all corpus formats."""

    format: str
    path: UserPath
    """The unpacked corpus, or the manifest's table."""
    segmentation: Segmentation = "given"
    """`given` takes the corpus's own times, or whole files; `vad` finds the speech; `windows`
    steps through each recording."""
    vad: VadSettings = VadSettings()
    """Settings of the voice activity detector."""
    windows: WindowSettings = WindowSettings()
    """The length and step of the windows."""
    annotations: UserPath | None = None
    """A file or a folder of long tables, traces, and ELAN, TextGrid, Audacity or RTTM files."""
    tiers: str | None = None
    """The tiers that hold the labels, such as `{speaker}_emotion`. `{rater}` and `*` work too."""
    without_speakers: list[Annotated[str, Field(coerce_numbers_to_str=True)]] = Field([])
    """Speakers whose annotated turns are left out, such as `[interviewer]`."""
    scales: dict[str, tuple[float, float]] = Field({})
    """The scale of each column of ratings, as in `{arousal: [1, 9]}`. Its whole numbers are then
    ratings, and a number outside it stops the run."""
    synthetic: bool = False
    """Generate a miniature corpus of this format, as the demo does. Give no `path` then."""
    views: dict[Name, AnyView] = Field({"audio": CompareView()})
    """The feature tables to make, by a name of your choice."""

    default_target: ClassVar[str]
    voted_target: ClassVar[str | None] = None
    """The column that the votes refer to, if that is not `default_target`."""
    has_traces: ClassVar[bool] = False
    """Whether labels are time-continuous, so that they depend on the segmentation."""
    published_scales: ClassVar[dict[str, tuple[float, float]]] = {}

    @model_validator(mode="after")
    def _check_scales(self) -> Self:
        for name in (name for name, (low, high) in self.scales.items() if low >= high):
            raise ValueError(f"scales: '{name}' must go from low to high, as in [1, 9]")
        return self

    def get_scale(self, column: str) -> tuple[float, float] | None:
        scales = {name.casefold(): scale for name, scale in self.scales.items()}
        return (self.published_scales | scales).get(column.casefold())

    def get_votes_prefix(self, column: str) -> str:
        """Return how the names of the columns that count the votes on `column` start."""
        is_default = column == (self.voted_target or self.default_target) and not self.has_traces
        return "votes_" if is_default else f"{column}_votes_"

    def drop_views(self) -> Self:
        """Return a copy without views, for jobs that must not rerun when these change."""
        return self.model_copy(update={"views": {}})


class RavdessCorpus(CorpusSettings):
    format: Literal["ravdess"] = "ravdess"
    default_target: ClassVar[str] = "emotion"


class CremadCorpus(CorpusSettings):
    format: Literal["cremad"] = "cremad"
    votes: Literal["voice", "face", "both"] = "voice"
    """What the raters were given."""
    default_target: ClassVar[str] = "emotion"
    voted_target: ClassVar[str | None] = "perceived"
    published_scales: ClassVar = {"intensity": (0, 100)}


class ManifestCorpus(CorpusSettings):
    format: Literal["manifest"] = "manifest"
    missing_labels: list[str] | None = None
    """Labels that mean unlabelled, such as `[NA]`. With `[]`, all are classes or groups."""
    default_target: ClassVar[str] = "label"


class RecolaCorpus(CorpusSettings):
    format: Literal["recola"] = "recola"
    segmentation: Segmentation = "vad"
    """`vad` finds the speech; `given` takes the shipped speech turns."""
    lag: float | None = Field(None, ge=0, le=30)
    """Seconds by which the ratings trail the behaviour. By default 3, and 0 under `windows`, where
    the experiment estimates it."""
    ratings: Literal["individual", "gold"] | None = None
    """`individual` takes the six raters, and is the default where they exist. `gold` takes AVEC's
    gold standard."""
    default_target: ClassVar[str] = "arousal"
    has_traces: ClassVar[bool] = True
    published_scales: ClassVar = dict.fromkeys(["arousal", "valence"], (-1, 1))

    def get_lag(self) -> float:
        """Return the lag in seconds. docs/recola.md gives the source of the default."""
        if self.lag is not None:
            return self.lag
        return 0 if self.segmentation == "windows" or self.synthetic else 3


class IemocapCorpus(CorpusSettings):
    format: Literal["iemocap"] = "iemocap"
    merge_excited: bool = True
    """Count a vote for excited as one for happiness."""
    default_target: ClassVar[str] = "emotion"


AnyCorpus = Annotated[
    ManifestCorpus | RavdessCorpus | CremadCorpus | RecolaCorpus | IemocapCorpus,
    Field(discriminator="format"),
]
