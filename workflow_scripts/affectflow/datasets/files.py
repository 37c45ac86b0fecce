"""The paths of an experiment's tables, by corpus and role. Planning imports this module."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel

from affectflow.config.corpora import AnyCorpus

LOCATION_SETTINGS = ("device", "path", "region", "weights")
"""These say where features are read or computed. The content of `weights` has its own digest."""
CHECKPOINT_DEPENDENT_SETTINGS = ("model", "layers", "precision")
"""For these, None means that the value is unknown until the checkpoint has been read."""


class CorpusFiles(BaseModel, defer_build=True):
    """The files of one corpus. Mappings are keyed by the experiment's names for the views."""

    name: str
    settings: AnyCorpus
    segments: Path
    tables: dict[str, Path]
    """The features that the experiment uses. A source corpus may lack some views."""
    recorded: dict[str, Path] = {}
    """For each view of loudness-normalised audio, the features of the audio as recorded."""
    augmented: dict[str, Path] = {}
    """The features of augmented copies, which only a training corpus has."""
    test_conditions: dict[str, Path] = {}
    """The features of a sample of segments under each of `TEST_CONDITIONS`."""
    speech: Path | None = None
    cuts: list[Path] = []
    user_tables: list[Path] = []
    """Those of `tables` that another tool made. Their rows identify recordings without audio."""


class ExperimentFiles(BaseModel, defer_build=True):
    """The corpora in an experiment's `corpus`, `borrow_from` and `test_on`."""

    training: list[CorpusFiles]
    lenders: list[CorpusFiles] = []
    tested: list[CorpusFiles] = []
    statistics: list[Path] = []
    """The source statistics of each of `lenders`."""
    models: dict[str, Path] = {}
    """The source statistics of each stored model in `borrow_from`, by its path in the config."""
    shared: Path | None = None
    """The table of duplicate recordings."""

    @property
    def corpora(self) -> list[CorpusFiles]:
        return [*self.training, *self.lenders, *self.tested]


def find_differing_settings(one: dict[str, Any], other: dict[str, Any]) -> list[str]:
    """Return the keys by which two views' features differ. Stored settings may lack a key."""
    ignored = [*LOCATION_SETTINGS, *["frame_rate"] * (one.get("extractor") == "table")]
    ignored += [k for k in CHECKPOINT_DEPENDENT_SETTINGS if None in (one.get(k), other.get(k))]
    return [key for key in one if key not in ignored and one[key] != other.get(key, one[key])]
