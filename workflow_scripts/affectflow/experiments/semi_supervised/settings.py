"""Settings of `protocol: ssl`."""

from typing import Annotated, Any, Literal, Self, get_args

from pydantic import Field, PositiveInt, field_validator, model_validator

from affectflow.config.base import Settings
from affectflow.config.experiments import (
    SeededExperiment,
    add_transfer_control,
    apply_method_defaults,
)
from affectflow.learn.cotraining.settings import LOOP_METHODS, LoopMethod, RnnSettings, SvmSettings

LinearMethod = Literal["supervised", "auto", "auto_unborrowed", "auto_labels_only", "all_labels"]
BaselineMethod = Literal["label_spreading", "label_propagation", "gan", "autoencoder"]
Method = Literal[LinearMethod, LoopMethod, BaselineMethod]
Model = Literal["rnn", "svm", "svm_paper", "logistic"]

METHODS: tuple[Method, ...] = get_args(Method)
LINEAR_METHODS, BASELINE_METHODS = get_args(LinearMethod), get_args(BaselineMethod)
FEW_LABEL_METHODS = [name for name in LINEAR_METHODS if name != "all_labels"]
SINGLE_VIEW_METHODS: tuple[Method, ...] = ("supervised", "auto", "all_labels")
PAPER_METHODS = ("supervised", "all_labels", *LOOP_METHODS, *BASELINE_METHODS)
LONGER_TRAINING_CONTROL = "longer_training"
"""The RNN on the labels alone, for as many steps as a loop's last round takes."""


class BaselineSettings(Settings):
    """The four methods that the paper compares its own with."""

    neighbours: int = Field(20, ge=1, le=200)
    """How many nearest items each is joined to, in label spreading and propagation."""
    spreading_alpha: float = Field(0.6, gt=0, le=0.999)
    """How much of an item's label comes from its neighbours in label spreading."""
    gan_label_weight: float = Field(1, gt=0)
    """The weight of the labels' cross-entropy beside the GAN's entropies."""
    reconstruction_weight: float = Field(1, ge=0)
    """The weight of the autoencoder's mean squared error beside the labels' cross-entropy."""


class SslExperiment(SeededExperiment):
    """Hide all but a few of the pool's labels, and score on other speakers."""

    protocol: Literal["ssl"] = "ssl"
    test_speakers: list[str] | None = Field(None, min_length=1)
    """The speakers to score on. By default a third of the labelled ones, by `split_seed`."""
    split_seed: int = Field(0, ge=0)
    """Chooses the default test speakers."""
    seeds: int = Field(20, ge=1, le=1000)
    """How many random draws of labels to try."""
    labels_per_class: PositiveInt | Annotated[list[PositiveInt], Field(min_length=1)] = 20
    """How many labels of each class to reveal. A list gives a curve. For ratings, it counts rated
    items, or 10 s stretches of a trace."""
    normalise: Literal["none", "speaker"] = "none"
    """`speaker` centres each speaker's features, the test speakers' too."""
    pool: Literal["all", "labelled_only"] = "all"
    """Whether items that have no label stay in the unlabelled pool."""
    methods: list[Literal[Method, "paper"]] = Field(
        ["supervised", "auto", "auto_labels_only", "all_labels"], min_length=1
    )
    """`paper` stands for all the methods that Zhang et al. compare, with their settings. `auto`
    adds its controls, `auto_labels_only` and, when borrowing, `auto_unborrowed`."""
    each_view: bool | list[Method] = Field(list(SINGLE_VIEW_METHODS))
    """The methods that also run on each view alone, or `true` for all."""
    models: list[Model] = Field(["rnn", "svm"], min_length=1)
    """The models of the loops. Under `paper`, `rnn` and `svm_paper`."""
    enhanced: bool | Literal["both"] = True
    """Whether a loop picks all its items anew in each round. `paper` tries `both`."""
    rounds: int = Field(20, ge=1, le=1000)
    """How many rounds a loop runs."""
    per_round: int = Field(40, ge=2)
    """How many more items each round picks, split evenly among the classes."""
    rnn: RnnSettings = RnnSettings()
    """Settings of the `rnn` model."""
    svm: SvmSettings = SvmSettings()
    """Settings of the `svm` and `svm_paper` models."""
    rivals: BaselineSettings = BaselineSettings()
    """Settings of `label_spreading`, `label_propagation`, `gan` and `autoencoder`."""

    @property
    def uses_gpu(self) -> bool:
        return self.rnn.device != "cpu" and self.runs_loops and "rnn" in self.models

    @property
    def label_counts(self) -> list[int]:
        counts = self.labels_per_class
        return sorted(set(counts)) if isinstance(counts, list) else [counts]

    @property
    def method_names(self) -> list[Method]:
        """The methods to run, in the order of the tables."""
        requested = {*self.methods, *(PAPER_METHODS if "paper" in self.methods else ())}
        if "auto" in requested:
            requested.add("auto_labels_only")
        methods = add_transfer_control(requested, self.borrow_from)
        return [name for name in METHODS if name in methods]

    @property
    def runs_loops(self) -> bool:
        return any(name in LOOP_METHODS for name in self.method_names)

    @property
    def seeds_per_job(self) -> int:
        return 5 if {*self.method_names} <= {*LINEAR_METHODS} else 1

    @model_validator(mode="before")
    @classmethod
    def _apply_paper_defaults(cls, raw_settings: Any) -> Any:
        paper = {"each_view": True, "models": ["rnn", "svm_paper"], "enhanced": "both"}
        return apply_method_defaults(raw_settings, paper)

    @field_validator("models")
    @classmethod
    def _drop_duplicate_models(cls, models: list[Model]) -> list[Model]:
        return list(dict.fromkeys(models))

    @model_validator(mode="after")
    def _check_model_count(self) -> Self:
        for name in ("multi_model", "multi_modality_model"):
            if name in self.method_names and len(self.models) < 2:
                raise ValueError(f"{name} needs two models or more in `models`")
        return self
