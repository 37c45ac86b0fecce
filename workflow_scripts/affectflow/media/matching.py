"""Detection of duplicated and overlapping audio from fingerprints.

`find_matches` hashes groups of four peaks, sorts the hashes to find collisions, and verifies each
pair of clips with two collisions at one time shift. No step visits all pairs.

A sketch is the sorted hashes of all short runs of peaks in a corpus. It reveals neither clips nor
times, and so detects only about half of the re-encoded copies. Stored files depend on its hash.
"""

from collections.abc import Iterable, Iterator
from itertools import combinations

import numpy as np

from affectflow.media.fingerprint import BIN_COUNT

# Each peak is hashed with every three of the next seven, so a lost peak changes only some hashes.
PEAK_OFFSETS = tuple(combinations(range(1, 8), 3))
# A frequent hash pairs each occurrence with only this many others, which bounds the work.
MAX_NEIGHBOURS = 4
# Hashes quantise time differences to this many frames, so that a shift seldom changes them.
TIME_BIN_FRAMES = 3
MIN_COLLISIONS = 2
# A match needs this fraction of the overlap's peaks to agree, plus an allowance for chance. Two
# thirds or more agree in copies, and about a third in two takes of a sentence.
MIN_PEAK_FRACTION, CHANCE_PEAK_COUNT = 0.4, 8
# Peaks agree if they differ by at most one frame and one bin.
TOLERANCE_OFFSETS = np.add.outer([-BIN_COUNT, 0, BIN_COUNT], [-1, 0, 1]).reshape(-1, 1)
# A collision packs two clip indices and a shift in frames into one integer, with 21 bits each.
RADIX = 2**21
HASH_MULTIPLIER = 0x9E3779B97F4A7C15
# Peaks per hash of a sketch. Shorter runs recur in other takes of a sentence.
SKETCH_RUN_LENGTH = 6
MIN_HITS, MIN_HIT_FRACTION = 4, 0.03


def find_matches(fingerprints: Iterable[bytes]) -> dict[tuple[int, int], float]:
    """Map index pairs of clips that share audio to the overlap's fraction of the smaller clip.

    Many copies of one clip may be returned as a chain, and not as all pairs.
    """
    clips = [np.frombuffer(fingerprint, "<i4") for fingerprint in fingerprints]
    matches: dict[tuple[int, int], float] = {}
    for i, j, shift in _iter_candidates(clips) if clips else ():
        if (i, j) not in matches and (fraction := _measure_overlap(clips[i], clips[j], shift)):
            matches[i, j] = fraction
    return matches


def build_sketch(fingerprints: Iterable[bytes]) -> np.ndarray:
    """Return the sorted, unique uint32 hashes of all runs of peaks in `fingerprints`."""
    return np.unique(np.concatenate([np.zeros(0, np.uint32), *map(_hash_runs, fingerprints)]))


def query_sketch(fingerprints: Iterable[bytes], sketch: np.ndarray) -> np.ndarray:
    """Return a boolean mask of the `fingerprints` whose audio `sketch` was built from."""

    def is_member(hashes: np.ndarray) -> bool:
        return _count_members(hashes, sketch) >= max(MIN_HITS, MIN_HIT_FRACTION * len(hashes))

    return np.array([len(sketch) > 0 and is_member(_hash_runs(f)) for f in fingerprints], bool)


def _count_members(values: np.ndarray, sorted_set: np.ndarray) -> int:
    return int((sorted_set.take(sorted_set.searchsorted(values), mode="clip") == values).sum())


def _iter_candidates(clips: list[np.ndarray]) -> Iterator[tuple[int, int, int]]:
    """Yield two clip indices with hash collisions, and the first clip's lag in frames."""
    peaks = np.concatenate(clips)
    clip_ids = np.repeat(np.arange(len(clips), dtype=np.int32), [len(clip) for clip in clips])
    collisions = []
    for offsets in PEAK_OFFSETS:
        for i, j in _iter_collisions(peaks, offsets):
            shift = peaks[i] // BIN_COUNT - peaks[j] // BIN_COUNT + RADIX // 2
            packed = (clip_ids[i].astype(np.int64) * RADIX + clip_ids[j]) * RADIX + shift
            collisions.append(packed[clip_ids[i] != clip_ids[j]])
    codes, counts = np.unique(np.concatenate(collisions), return_counts=True)
    for code in codes[counts >= MIN_COLLISIONS].tolist():
        yield code // RADIX**2, code // RADIX % RADIX, code % RADIX - RADIX // 2


def _iter_collisions(peaks: np.ndarray, steps: tuple[int, ...]) -> Iterator[tuple[np.ndarray, ...]]:
    """Hash each peak with those `steps` after it. Yield two arrays of indices with equal hashes."""
    anchors = peaks[: -steps[-1]]
    keys = (anchors % BIN_COUNT).astype(np.uint64)
    for step in steps:
        frames, bins = np.divmod(peaks[step:][: len(keys)], BIN_COUNT)
        lags = (frames - anchors // BIN_COUNT + 1) // TIME_BIN_FRAMES
        keys *= HASH_MULTIPLIER
        keys += (lags * BIN_COUNT + bins).view(np.uint32)
    # With the index in a key's lowest bits, `sort` replaces the far slower `argsort`.
    index_bits = len(keys).bit_length()
    keys *= HASH_MULTIPLIER << index_bits & (2**64 - 1)
    keys += np.arange(len(keys), dtype=np.uint32)
    keys.sort()
    for step in range(1, MAX_NEIGHBOURS + 1):
        equal = np.flatnonzero(keys[step:] ^ keys[:-step] < 2**index_bits)
        yield keys[equal] % 2**index_bits, keys[equal + step] % 2**index_bits


def _measure_overlap(first: np.ndarray, second: np.ndarray, shift: int) -> float:
    """Return the overlap's fraction of the smaller clip at `shift`, or 0 if too few peaks agree."""
    second = second + shift * BIN_COUNT
    bounds = max(first[0], second[0]) - 2 * BIN_COUNT, min(first[-1], second[-1]) + 2 * BIN_COUNT
    a, b = (peaks[slice(*peaks.searchsorted(bounds))] for peaks in (first, second))
    min_count = CHANCE_PEAK_COUNT + MIN_PEAK_FRACTION * (len(a) + len(b)) / 2
    if _count_members(a + TOLERANCE_OFFSETS, second) < min_count:
        return 0
    return max(len(a) / len(first), len(b) / len(second))


def _hash_runs(fingerprint: bytes) -> np.ndarray:
    frames, bins = np.divmod(np.frombuffer(fingerprint, "<i4").astype(np.int64), BIN_COUNT)
    count = max(len(bins) - SKETCH_RUN_LENGTH + 1, 0)
    keys = np.zeros(count, np.uint64)
    for step in range(SKETCH_RUN_LENGTH):
        lags = (frames[step:][:count] - frames[:count] + 1) // TIME_BIN_FRAMES
        keys = (keys + (lags * BIN_COUNT + bins[step:][:count]).astype(np.uint64)) * HASH_MULTIPLIER
        keys ^= keys >> np.uint64(29)
    return np.unique((keys >> np.uint64(32)).astype(np.uint32))
