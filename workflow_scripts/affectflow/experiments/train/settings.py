"""Settings of `protocol: train`."""

import sys
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, field_validator, model_validator

from affectflow.config.experiments import ExperimentSettings, StringList

PRIORS = ("natural", "balanced")
DEFAULT_FOLDS = 5


class TrainExperiment(ExperimentSettings):
    """Learn from every label or vote there is and from all the rest, and keep the model."""

    protocol: Literal["train"] = "train"
    prior: Literal["natural", "balanced"] = "natural"
    """`natural` expects classes as often as the labels have them; `balanced` favours UAR."""
    folds: Annotated[int, Field(ge=2, le=100)] | Literal["speakers"] = DEFAULT_FOLDS
    """How many groups of speakers are held out in turn. `speakers` leaves each one out."""
    groups: StringList = Field([])
    """Columns of `segments.parquet` to score by too, as in `[sex]`."""
    label_next: int = Field(100, ge=0, le=10_000)
    """The most items that `label_next.csv` lists."""
    robust: bool = True
    """Ignore each recording's gain, learn from degraded copies too, and know unfamiliar sound.
    `false` takes the audio as recorded, for a calibrated microphone whose level is informative."""
    conditions: bool = False
    """Also score a sample of the segments with simulated noise, reverberation and a telephone.
    It needs `robust`, and extracts up to 180 segments three more times."""
    test_on: StringList = Field([])
    """Corpora to score the model on, as it is stored and as adapted to their unlabelled audio.
    They are never learnt from."""

    allows_unlabelled_corpora: ClassVar[bool] = True

    @property
    def tested_corpora(self) -> list[str]:
        return self.test_on

    @property
    def group_columns(self) -> list[str]:
        return self.groups

    @property
    def max_folds(self) -> int:
        return sys.maxsize if self.folds == "speakers" else self.folds

    @property
    def normalises_loudness(self) -> bool:
        return self.robust

    @model_validator(mode="after")
    def _check_conditions(self) -> Self:
        if self.conditions and not self.robust:
            raise ValueError("`conditions: true` needs `robust: true`")
        return self

    @field_validator("folds", mode="before")
    @classmethod
    def _parse_folds(cls, raw_folds: Any) -> Any:
        if not isinstance(raw_folds, str) or raw_folds.isdecimal():
            return raw_folds
        if raw_folds.casefold() not in ("speakers", "speaker", "loso"):
            raise ValueError("give a number, or `speakers` to leave each speaker out in turn")
        return "speakers"
