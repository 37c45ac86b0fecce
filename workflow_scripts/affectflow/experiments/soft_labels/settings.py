"""Settings of `protocol: soft_labels`."""

from typing import Annotated, Any, Literal, Self, get_args

from pydantic import Field, model_validator

from affectflow.config.base import Settings
from affectflow.config.experiments import (
    SeededExperiment,
    add_transfer_control,
    apply_method_defaults,
)

Method = Literal["prior", "elm_onehot", "elm_plurality", "elm_soft", "auto_unborrowed", "auto"]
METHODS: tuple[Method, ...] = get_args(Method)
DEFAULT_METHODS = [name for name in METHODS if name != "auto_unborrowed"]
MEAN_ONLY_CONTROL = "auto_mean"
"""The control on ratings: `auto` on each item's mean, with one variance for all items."""


class ElmSettings(Settings):
    """The extreme learning machine of Kim and Kim."""

    units: int = Field(500, ge=1, le=5000)
    """How many random sigmoid units."""
    gain: float = Field(1, gt=0)
    """The deviation of a unit's input. Far above 1, the units saturate."""
    loss: Literal["squared", "cross_entropy"] = "squared"
    """`squared` is the objective that the paper prints; `cross_entropy` the one that it names."""
    penalties: list[Annotated[float, Field(ge=1e-6)]] = Field(
        [0.1, 0.3, 1, 3, 10, 30, 100, 300, 1000], min_length=1, max_length=100
    )
    """The ridge penalties to choose from, on training speakers."""
    floor: float = Field(1e-3, ge=1e-12, le=0.1)
    """Least-squares outputs are raised to this, then renormalised."""


class SoftLabelsExperiment(SeededExperiment):
    """Learn the distribution of the raters' votes or ratings, and score on other speakers."""

    protocol: Literal["soft_labels"] = "soft_labels"
    test_speakers: list[str] | None = Field(None, min_length=1)
    """The speakers to score on. By default each in turn, together with any partner."""
    folds: int | None = Field(None, ge=2)
    """Leave out this many groups of speakers in turn, with partners in one group."""
    split_seed: int = Field(0, ge=0)
    """Deals the speakers into `folds`."""
    seeds: int = Field(5, ge=1, le=1000)
    """How many times to run with other random weights."""
    methods: list[Literal[Method, "paper"]] = Field(list(DEFAULT_METHODS), min_length=1)
    """`paper` runs all but `auto`, with `normalise: speaker`, and holds out single speakers even if
    they have partners. Ratings take `prior`, `auto` and its control `auto_mean`. Borrowing adds the
    control `auto_unborrowed`."""
    normalise: Literal["none", "speaker"] = "none"
    """`speaker` centres each speaker's features, the test speakers' too."""
    each_view: bool = True
    """Where there are several views, also score `elm_soft` and `auto` on each alone."""
    accuracy_classes: list[str] | None = Field(None, min_length=2)
    """The classes that accuracy is taken over. By default all, or the paper's five in IEMOCAP."""
    noisy_class: str | None = None
    """The class whose recall tests the paper's third hypothesis. By default `frustration`."""
    ties: Literal["random", "split"] = "random"
    """Where top classes tie, `elm_plurality` learns a `random` one, or a `split` between them."""
    significance: float = Field(0.001, gt=0, lt=1)
    """The p-value below which the paper's table marks a difference."""
    blocks: int = Field(10, ge=2)
    """With more folds than this, several share their tuning and their fit of `auto`, which then
    leave out all their speakers."""
    both_losses: bool = True
    """Also try the loss that `elm.loss` does not name."""
    elm: ElmSettings = ElmSettings()
    """Settings of the three `elm_` methods."""

    @property
    def other_loss(self) -> str:
        return "cross_entropy" if self.elm.loss == "squared" else "squared"

    @property
    def method_names(self) -> list[Method]:
        """The methods to run, in the order of the tables."""
        paper = "paper" in self.methods
        requested = add_transfer_control({*self.methods}, self.borrow_from)
        return [name for name in METHODS if name in requested or (paper and "auto" not in name)]

    @property
    def elm_methods(self) -> list[Method]:
        return [name for name in self.method_names if name.startswith("elm")]

    @model_validator(mode="before")
    @classmethod
    def _apply_paper_defaults(cls, raw_settings: Any) -> Any:
        return apply_method_defaults(raw_settings, paper_defaults={"normalise": "speaker"})

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        if self.test_speakers and self.folds:
            raise ValueError("give test_speakers or folds, not both")
        add_transfer_control({*self.methods}, self.borrow_from)
        return self
