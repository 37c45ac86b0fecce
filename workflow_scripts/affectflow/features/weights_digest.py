"""Content hashes of checkpoints, to detect different weights under the same name."""

import hashlib
from itertools import combinations
from pathlib import Path

WEIGHT_SUFFIXES = {".safetensors", ".bin", ".pt", ".pth", ".onnx"}
# All subsets of up to this many unused files are tried: 4,096 hashes.
MAX_UNUSED_FILES = 12


def compute_weights_digest(files: list[Path]) -> str:
    """Return a SHA-256 of the contents of `files`, independent of their names and order."""
    return _combine_hashes([_hash_file(file) for file in files])


def has_weights_digest(directory: Path, files: list[Path], digest: str) -> bool:
    """Return whether `files`, which are loaded from `directory`, match a stored `digest`."""
    loaded = [_hash_file(file) for file in files]
    if _combine_hashes(loaded) == digest:
        return True
    # In older models, the digest also covers the unused weight files that the directory held.
    all_files = {f for f in directory.rglob("[!.]*") if f.suffix in WEIGHT_SUFFIXES and f.is_file()}
    unused = [_hash_file(file) for file in all_files - set(files)]
    sizes = range(len(unused) + 1) if len(unused) <= MAX_UNUSED_FILES else [len(unused)]
    subsets = (subset for size in sizes for subset in combinations(unused, size))
    return any(_combine_hashes([*loaded, *subset]) == digest for subset in subsets)


def _hash_file(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def _combine_hashes(hashes: list[bytes]) -> str:
    return hashlib.sha256(b"".join(sorted(hashes))).hexdigest()
