"""Reusable openSMILE instances, configured from the files in the `opensmile` package."""

import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import opensmile
from opensmile.core.lib import OpenSMILE

CONFIG_DIRECTORY = Path(opensmile.__file__).parent / "core" / "config"
HEADER = """
[componentInstances:cComponentManager]
instance[dataMemory].type = cDataMemory
printLevelStats = 0
"""
SOURCE_CONFIG = "shared/standard_external_wave_input.conf.inc"


def read_stock_config(file: str, excluded: str = "") -> str:
    """Return a config file of the package, without the components that match `excluded`."""
    text = (CONFIG_DIRECTORY / file).read_text(encoding="latin-1")
    text = re.sub(rf"instance\[({excluded})\].*", "", text)
    return text.replace("{../", f"{{{(CONFIG_DIRECTORY / file).parent}/../")


@contextmanager
def open_smile(config: str) -> Iterator[tuple[OpenSMILE, Path]]:
    """Yield an initialised openSMILE, and the temporary directory that `config` calls SCRATCH."""
    # openSMILE opens a config only by an ASCII path.
    parent = None if tempfile.gettempdir().isascii() else "/tmp"
    with tempfile.TemporaryDirectory(dir=parent) as name:
        path, smile = Path(name, "steps.conf"), OpenSMILE()
        config = config.replace("= SCRATCH/", f"= {name}/")
        path.write_text(HEADER + read_stock_config(SOURCE_CONFIG) + config, encoding="utf-8")
        smile.initialize(str(path), options={}, loglevel=0)
        try:
            yield smile, path.parent
        finally:
            smile.free()


def process_clip(smile: OpenSMILE, clip: np.ndarray) -> None:
    """Run `smile` on `clip`. Call `smile.reset` afterwards, which is faster than reinitialising."""
    # The package's own conversion to int16 overflows at full scale.
    samples = np.clip(clip * 32768, -32768, 32767).astype(np.int16)
    smile.external_audio_source_write_data("extsource", samples.tobytes())
    smile.external_audio_source_set_eoi("extsource")
    smile.run()
