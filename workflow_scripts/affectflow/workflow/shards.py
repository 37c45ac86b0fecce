"""Partition recordings into shards, each of which is one job's work.

A shard is named by a bit prefix, and contains the recordings whose id's hash starts with it. A
shard that costs too much splits in two, so a new, changed or removed file affects few shards.
"""

import hashlib
from collections.abc import Mapping, Sequence

from affectflow.core.types import Recording
from affectflow.media.file_types import VIDEO_SUFFIXES
from affectflow.workflow.state import FileContent

# Cost is in seconds of audio, estimated from the file size because planning opens no audio.
BYTES_PER_SECOND = {".wav": 48_000, ".aif": 48_000, ".aiff": 48_000, ".flac": 25_000}
COMPRESSED_BYTES_PER_SECOND = 12_000
VIDEO_BYTES_PER_SECOND = 250_000
FILE_OVERHEAD_SECONDS = 0.3
# The cost of starting a job. A shard's limit is the geometric mean of this and the total cost, so
# ten minutes of audio occupy two cores, and 300 hours make 64 to 128 jobs.
JOB_OVERHEAD_SECONDS = 400
MAX_SHARD_SECONDS = 4 * 3600
HASH_BITS = 40


def get_leaf_shard(recording_id: str) -> str:
    """Return the full-length shard name, of which the recording's shard is a prefix."""
    digest = hashlib.sha256(recording_id.encode(errors="surrogateescape")).digest()
    return f"s{int.from_bytes(digest[: HASH_BITS // 8]):0{HASH_BITS}b}"


def is_overlapping(shard: str, other_shard: str) -> bool:
    return shard.startswith(other_shard) or other_shard.startswith(shard)


def make_audio_shards(
    recordings: Sequence[Recording], contents: Mapping[str, FileContent]
) -> dict[str, list[Recording]]:
    costs = [_estimate_cost(recording.files.get("audio"), contents) for recording in recordings]
    return make_shards(recordings, costs, JOB_OVERHEAD_SECONDS, MAX_SHARD_SECONDS)


def make_shards(
    recordings: Sequence[Recording], costs: Sequence[float], job_overhead: float, max_cost: float
) -> dict[str, list[Recording]]:
    """Partition `recordings` by their `costs`. The other arguments have the same unit."""
    entries = [(get_leaf_shard(r.id), cost, r) for r, cost in zip(recordings, costs, strict=True)]
    max_cost = min((job_overhead * sum(costs)) ** 0.5, max_cost)
    shards, pending = {}, [("s", entries)]
    while pending:
        name, members = pending.pop()
        is_too_costly = sum(cost for _, cost, _ in members) > max_cost and len(members) > 1
        if is_too_costly and len(name) <= HASH_BITS:
            for bit in "10":
                pending.append((name + bit, [m for m in members if m[0][len(name)] == bit]))
        elif members:
            shards[name] = [recording for _, _, recording in members]
    return shards


def _estimate_cost(path: str | None, contents: Mapping[str, FileContent]) -> float:
    if path is None:
        return FILE_OVERHEAD_SECONDS
    suffix = path[path.rfind(".") :].lower()
    rate = BYTES_PER_SECOND.get(suffix, COMPRESSED_BYTES_PER_SECOND)
    if suffix in VIDEO_SUFFIXES:
        rate = VIDEO_BYTES_PER_SECOND
    return FILE_OVERHEAD_SECONDS + contents[path].size / rate
