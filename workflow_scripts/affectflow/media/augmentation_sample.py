"""Which segments get an augmented copy. Importing this module loads no numerical library."""

import hashlib

from affectflow.core.types import Cut

SAMPLING_INTERVAL = 4
"""One segment in this many gets a copy. See docs/robustness.md for the UAR of each share."""


def is_augmented(cut: Cut) -> bool:
    """Return whether `cut` gets a copy, which depends on the audio and not on any name or label.

    The windows of a chunk are extracted together, so they share one decision.
    """
    # A window's `sample_digest` covers its times, whereas `level` is the whole recording's.
    chunk_key = f"{cut.level:.3e} {cut.chunk_start:.3f}".encode()
    digest = hashlib.sha256(chunk_key).hexdigest() if cut.window else cut.sample_digest
    return bool(cut.sample_digest) and int(digest, 16) % SAMPLING_INTERVAL == 0
