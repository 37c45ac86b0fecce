"""Settings that all protocols share. Each protocol's `settings` module extends them."""

from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from affectflow.config.base import Name, Settings
from affectflow.core.names import normalise_label

UNBORROWED = "auto_unborrowed"
"""The control for transfer learning: `auto` on the same items, without `borrow_from`."""


def _to_list(raw_value: Any) -> Any:
    """Wrap a scalar in a list, and undo YAML's conversion of `yes` and `no` to booleans."""
    values = [] if raw_value is None else raw_value if isinstance(raw_value, list) else [raw_value]
    return [("no", "yes")[value] if isinstance(value, bool) else value for value in values]


StringList = Annotated[list[str], BeforeValidator(_to_list)]


class ExperimentSettings(Settings):
    """Base class of the settings of all protocols."""

    corpus: Name | Annotated[list[Name], Field(min_length=1)]
    """The corpus to learn from, or a list of them."""
    protocol: str
    target: str | None = None
    """A column of `segments.parquet`. By default the corpus's usual label, or its votes."""
    target_type: Literal["classes", "ratings"] | None = None
    """`classes` or `ratings`. It is needed only where a manifest's whole numbers are ratings."""
    views: list[Name] | None = None
    """The views to use. By default all that every corpus has."""
    classes: dict[str, StringList] | None = Field(None, min_length=2)
    """The classes to learn, each with its other names, as in `{angry: [anger, ANG], sad: []}`.
    Items of other classes leave the experiment. By default, those that every corpus has."""
    where: dict[str, Annotated[StringList, Field(min_length=1)]] = Field({})
    """Keeps only the segments that have one of these values, as in `{language: [en, de]}`."""
    borrow_from: StringList = Field([])
    """Corpora, or paths of stored models, that `auto` borrows from. Their classes may differ."""

    allows_unlabelled_corpora: ClassVar[bool] = False
    """Whether a corpus may have no label at all."""

    @property
    def corpus_names(self) -> list[str]:
        return [self.corpus] if isinstance(self.corpus, str) else self.corpus

    @property
    def tested_corpora(self) -> list[str]:
        return []

    @property
    def group_columns(self) -> list[str]:
        return []

    @property
    def uses_gpu(self) -> bool:
        return False

    @property
    def normalises_loudness(self) -> bool:
        """Whether it learns from loudness-normalised audio and augmented copies of it."""
        return False

    @field_validator("classes", mode="before")
    @classmethod
    def _allow_a_list_of_classes(cls, raw_value: Any) -> Any:
        if isinstance(raw_value, list) and all(
            isinstance(name, str | int | float) for name in raw_value
        ):
            raw_value = dict.fromkeys(raw_value)
        if isinstance(raw_value, dict):
            return dict(zip(_to_list(list(raw_value)), raw_value.values(), strict=True))
        return raw_value

    @model_validator(mode="after")
    def _check_unique_roles(self) -> Self:
        corpus_names = [*self.corpus_names, *self.borrow_from, *self.tested_corpora]
        for name in (name for name in corpus_names if corpus_names.count(name) > 1):
            raise ValueError(
                f"'{name}' is named twice. A corpus is learnt from, lends or is tested on, and one "
                "that did two of these would leak its labels into its scores"
            )
        owners: dict[str, str] = {}
        for name, aliases in (self.classes or {}).items():
            for alias in (name, *aliases):
                if (owner := owners.setdefault(normalise_label(alias), name)) != name:
                    raise ValueError(f"classes: '{alias}' belongs to both {owner} and {name}")
        return self


class SeededExperiment(ExperimentSettings):
    """A study that is repeated with several seeds, and keeps no model."""

    seeds: int

    @property
    def seeds_per_job(self) -> int:
        """Fast seeds share a job, since starting one takes longer than they do."""
        return 1


def add_transfer_control(methods: set[str], borrow_from: list[str]) -> set[str]:
    """Return `methods`, plus `UNBORROWED` if `borrow_from` is set, which requires `auto`."""
    if borrow_from and "auto" not in methods:
        raise ValueError("only `auto` borrows, so add it to `methods`, or drop `borrow_from`")
    if UNBORROWED in methods and not borrow_from:
        raise ValueError(f"{UNBORROWED} is the control of `borrow_from`, which is not given")
    return methods | {UNBORROWED} if borrow_from else methods


def apply_method_defaults(raw_value: Any, paper_defaults: dict[str, Any]) -> Any:
    """Wrap a scalar `methods` in a list, and apply `paper_defaults` if it includes `paper`."""
    methods = raw_value.get("methods") if isinstance(raw_value, dict) else None
    methods = [methods] if isinstance(methods, str) else methods
    if not isinstance(methods, list):
        return raw_value
    return {**(paper_defaults if "paper" in methods else {}), **raw_value, "methods": methods}
