"""Segment name suffixes, and the name-based item codes of earlier releases' labelling pages."""

import hashlib
import re

DETECTED_SEGMENT_SUFFIX = re.compile(r"_\d{8}$")
"""The name suffix of a window or of a segment that VAD detected."""


def item_code(segment: str) -> str:
    """Return the hash of the name `segment`, which such a page wrote in its `item` column."""
    return "i" + hashlib.sha256(segment.encode(errors="surrogateescape")).hexdigest()[:12]
