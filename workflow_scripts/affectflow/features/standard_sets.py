"""The `egemaps` and `compare_6373` views: openSMILE's stock functionals, under their stock names.

The package's config files define both. Only components that no functional depends on are omitted.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from opensmile.core.lib import OpenSMILE

from affectflow.config.views import ViewSettings
from affectflow.features.base import Features
from affectflow.features.smile import open_smile, process_clip, read_stock_config
from affectflow.media.audio import validate_clip


class FeatureSet(NamedTuple):
    cores: tuple[str, ...]  # Path prefixes of pairs of descriptor and functional configs.
    levels: tuple[str, ...]  # The data memory levels that hold the functionals, in stock order.
    unused: str  # A regular expression for the components that feed none of these levels.


EGEMAPS = FeatureSet(
    ("gemaps/v01b/GeMAPSv01b_core", "egemaps/v02/eGeMAPSv02_core"),
    (
        "gemapsv01b_functionalsF0",
        "gemapsv01b_functionalsLoudness",
        "egemapsv02_functionalsMeanStddevZ",
        "egemapsv02_functionalsMeanStddevVoiced",
        "egemapsv02_functionalsMeanUnvoiced",
        "gemapsv01b_temporalSet",
        "egemapsv02_leq",
    ),
    r"\w+_(lldSetSelector[EF]|smoE|smoFnz)|gemapsv01b_(functionalsM\w+|smo(NoF0|Spectral)\w+"
    r"|logSpectral\w+oiced|lldSetSelector(NoF0|Spectral)\w+)",
)
COMPARE = FeatureSet(
    ("compare/ComParE_2016_core",),
    tuple(f"is13_functionals{part}" for part in ("A", "B", "Nz", "F0", "LLD", "Delta")),
    "is13_def0sel",
)
SINK = """
[componentInstances:cComponentManager]
instance[sink].type = cExternalSink
[sink:cExternalSink]
reader.dmLevel = {levels}
"""


class Extractor:
    """Shares no frames between windows, so each equals stock openSMILE on that window alone."""

    def __init__(self, settings: ViewSettings, weights: Path | None = None) -> None:
        cores, levels, unused = EGEMAPS if settings.extractor == "egemaps" else COMPARE
        files = [f"{core}.{part}.conf.inc" for part in ("lld", "func") for core in cores]
        components = "\n".join(read_stock_config(file, unused) for file in files)
        self._config = components + SINK.format(levels=";".join(levels))
        with open_smile(self._config) as (smile, _):
            indices = range(smile.external_sink_get_num_elements("sink"))
            self._names = tuple(smile.external_sink_get_element_name("sink", n) for n in indices)

    def describe(self, clips: Sequence[np.ndarray]) -> list[Features]:
        with open_smile(self._config) as (smile, _):
            return [self._describe_clip(smile, validate_clip(clip)) for clip in clips]

    def _describe_clip(self, smile: OpenSMILE, clip: np.ndarray) -> Features:
        values = np.full(len(self._names), np.nan, np.float32)
        smile.external_sink_set_callback("sink", lambda row: np.copyto(values, row))
        process_clip(smile, clip)
        smile.reset()
        return Features(self._names, values)
