"""The base class and field types of all settings."""

from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, StringConstraints, model_validator

# Names of corpora, views and experiments become file names and Snakemake wildcards.
NAME_PATTERN = r"\w[\w.-]*"
Name = Annotated[str, StringConstraints(pattern=f"^{NAME_PATTERN}$", max_length=100)]
UserPath = Annotated[Path, AfterValidator(Path.expanduser)]


def describe_unknown_name(kind: str, name: str, valid_names: Iterable[str]) -> str:
    """Return an error message for `name` that suggests the closest of `valid_names`."""
    matches = get_close_matches(name.lower(), list(valid_names), n=1)
    hint = f"Did you mean '{matches[0]}'?" if matches else f"Known: {', '.join(valid_names)}."
    return f"unknown {kind} '{name}'. {hint}"


class Settings(BaseModel):
    """Frozen settings. A docstring under a field is its entry in docs/config.md."""

    model_config = ConfigDict(
        frozen=True,
        # A job uses few of the models, and building them all is a tenth of its start-up time.
        defer_build=True,
        extra="forbid",
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        use_attribute_docstrings=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _reject_unknown_keys(cls, raw_settings: Any) -> Any:
        valid_keys = [field.alias or name for name, field in cls.model_fields.items()]
        for key in raw_settings if isinstance(raw_settings, dict) else ():
            if key not in valid_keys:
                raise ValueError(describe_unknown_name("key", str(key), valid_keys))
        return raw_settings
