"""Settings of the loops' models, for the workflow and for `CollaborativeClassifier`."""

from typing import Literal, get_args

from pydantic import Field

from affectflow.config.base import Settings

LoopMethod = Literal[
    "self_training", "co_training", "multi_modality", "multi_model", "multi_modality_model"
]
LOOP_METHODS: tuple[str, ...] = get_args(LoopMethod)


class RnnSettings(Settings):
    """The recurrent network. The GAN and the autoencoder share its size and training."""

    units: int = Field(40, ge=1, le=2048)
    """The width of the hidden layer."""
    cell: Literal["tanh", "lstm"] = "tanh"
    """The kind of recurrent unit."""
    context: int = Field(0, ge=0, le=100)
    """How many of the speaker's preceding segments the network also sees."""
    epochs: int = Field(40, ge=1, le=10_000)
    """Passes over the training set."""
    min_steps: int = Field(2000, ge=1, le=1_000_000)
    """A small training set is repeated until it gives this many steps."""
    batch_size: int = Field(8, ge=1, le=4096)
    """Items in each of Adam's steps."""
    learning_rate: float = Field(1e-4, gt=0, le=1)
    """Adam's step size."""
    device: str = Field("cpu", pattern=r"^(cpu|mps|cuda(:\d+)?)$")
    """Where the RNN trains: `cpu`, `cuda`, `cuda:1` or `mps`."""


class SvmSettings(Settings):
    """The two support vector machines."""

    linear_c: float = Field(1, gt=0)
    """The penalty of `svm`, which is linear."""
    paper_c: float = Field(0.05, gt=0)
    """The penalty of `svm_paper`, which has LibSVM's default cubic kernel."""
    paper_scaling: Literal["standard", "zero_to_one", "minus_one_to_one"] = "minus_one_to_one"
    """How each feature is scaled for `svm_paper`, on the pool."""
