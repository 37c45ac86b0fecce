"""From raw emotion recordings to semi-supervised and soft-label results."""

import os
from pathlib import Path

__version__ = "0.1.0"
# What `init` writes, and the other commands take unless they are given another.
CONFIG = Path("affectflow.yaml")
# The Snakefile's directory: inside an installed package, or a checkout's root.
_bundled = Path(__file__).with_name("bundled")
WORKFLOW_DIRECTORY = _bundled if _bundled.is_dir() else Path(__file__).parents[2]

# Both are read when the library is imported, so they are set before any of our modules loads.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

# Sites behind a slow mirror set this to years, which overflows the hub client's wait for a socket.
_seconds = os.environ.get("HF_HUB_ETAG_TIMEOUT", "")
if _seconds.isdecimal():
    os.environ["HF_HUB_ETAG_TIMEOUT"] = str(min(int(_seconds), 1_000_000))
