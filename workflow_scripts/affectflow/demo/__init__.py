"""Synthetic miniature corpora for end-to-end runs. Results on them say nothing about emotion."""

from pathlib import Path

NOTICE = (
    "This corpus is synthetic: affectflow generated its voices, faces and ratings.\n"
    "It shows that the plumbing works. Results on it say nothing about emotion.\n"
)


def ensure_parent(path: Path) -> Path:
    """Create the parent directory of `path`, and return `path`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    return path
