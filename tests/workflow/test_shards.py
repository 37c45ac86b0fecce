from hypothesis import given
from hypothesis import strategies as st

from affectflow.core.types import Recording
from affectflow.workflow.code_digest import compute_code_digest
from affectflow.workflow.shards import get_leaf_shard, is_overlapping, make_audio_shards
from affectflow.workflow.state import FileContent

# Of a wav with 16 bits at 16 kHz.
BYTES_PER_SECOND = 32_000


def partition_recordings(seconds):
    """Return each shard's recording ids. `seconds` maps an id to its duration."""
    recordings = [Recording(name, {"audio": f"{name}.wav"}) for name in seconds]
    contents = {
        r.files["audio"]: FileContent(seconds[r.id] * BYTES_PER_SECOND, "") for r in recordings
    }
    shards = make_audio_shards(recordings, contents)
    return {shard: {recording.id for recording in members} for shard, members in shards.items()}


def make_durations(count, seconds):
    return {f"clip {number}": seconds for number in range(count)}


def test_jobs_are_sized_by_their_work():
    assert len(partition_recordings(make_durations(10, 3))) == 1
    assert 2 <= len(partition_recordings(make_durations(200, 3))) <= 4
    assert 48 <= len(partition_recordings(make_durations(300 * 120, 30))) <= 96


def test_an_oversized_recording_gets_a_separate_shard():
    assert {"long"} in partition_recordings({"long": 10**6, **make_durations(20, 3)}).values()


@given(st.dictionaries(st.text(), st.integers(0, 10**5), max_size=40))
def test_each_recording_is_in_exactly_the_shard_of_its_name(seconds):
    shards = partition_recordings(seconds)
    assert all(shards.values())
    for name in seconds:
        (shard_name,) = [shard for shard in shards if is_overlapping(shard, get_leaf_shard(name))]
        assert [shard for shard, members in shards.items() if name in members] == [shard_name]


@given(st.integers(100, 1500), st.text(min_size=1))
def test_a_new_recording_leaves_other_shards_unchanged_or_merges_them(count, new):
    before, after = (
        partition_recordings(make_durations(count, 3)),
        partition_recordings({new: 3, **make_durations(count, 3)}),
    )
    for shard, members in after.items():
        if shard in before:
            assert members - {new} == before[shard] - {new}
        else:
            # Its job finds all its older recordings in the tables of shards that it overlaps.
            assert members - {new} <= set().union(
                *(before[s] for s in before if is_overlapping(s, shard))
            )
    assert sum(after[shard] != before[shard] for shard in after.keys() & before.keys()) <= 1


def test_a_job_depends_on_the_libraries_that_it_imports():
    versions = compute_code_digest("affectflow.workflow.jobs.cuts").versions
    assert {"av", "onnxruntime", "silero-vad", "soxr"} <= set(versions)
    assert "opensmile" not in versions and "not installed" not in versions.values()
