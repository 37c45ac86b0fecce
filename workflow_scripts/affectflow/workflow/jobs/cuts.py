"""Validate and segment one shard's recordings, reusing the cached cuts of unchanged files."""

import json
from collections import defaultdict
from pathlib import Path

import pandas as pd

from affectflow.core.types import Cut, Exclusion, Recording
from affectflow.media.cuts import cut_recording
from affectflow.storage import read_metadata, read_table, write_table
from affectflow.workflow.jobs.extraction import cache_table, create_job_metadata, iter_cached_tables
from affectflow.workflow.listings import check_files_unchanged, read_listing
from affectflow.workflow.state import hash_text
from affectflow.workflow.tasks import CutsTask


def run(task: CutsTask, listing: Path, cuts: Path) -> None:
    metadata, segmentation = create_job_metadata(task), task.vad or task.windows
    cache: dict[str, tuple[list[Cut], tuple[str, list[Exclusion]]]] = {}
    for path, cached_metadata in iter_cached_tables(cuts, metadata):
        by_recording, exclusions_by_recording = defaultdict(list), read_metadata(path)["exclusions"]
        for cut in map(Cut._make, read_table(path).to_numpy()):
            by_recording[cut.recording].append(cut)
        cache |= {
            key: (by_recording[name], exclusions_by_recording.get(name, ("", [])))
            for name, key in cached_metadata.keys.items()
        }

    all_cuts, exclusions_by_recording = [], {}
    for recording in read_listing(listing):
        key, file = _get_recording_key(recording), recording.files.get("audio", "")
        if file and key in cache:
            # The file may have moved.
            usable, (old_file, cached_exclusions) = cache[key]
            usable = [cut._replace(file=file) for cut in usable]
            exclusions = [
                Exclusion(item, view, reason.replace(old_file, file))
                for item, view, reason in cached_exclusions
            ]
        else:
            usable, exclusions = cut_recording(recording, segmentation, task.remainder_vad)
        all_cuts += usable
        metadata.excluded += exclusions
        if usable:
            metadata.keys[recording.id] = key
        if usable and exclusions:
            exclusions_by_recording[recording.id] = file, exclusions
    check_files_unchanged(listing, "audio")
    # NumPy's bytes would drop a fingerprint's trailing zeros.
    dtypes = Cut.__annotations__ | {"fingerprint": object}
    table = pd.DataFrame(all_cuts, columns=Cut._fields).astype(dtypes)
    write_table(table, cuts, metadata.model_dump() | {"exclusions": exclusions_by_recording})
    cache_table(cuts)


def _get_recording_key(recording: Recording) -> str:
    is_audio_file = [path == recording.files.get("audio") for path in recording.files.values()]
    return hash_text(json.dumps([*recording._replace(files={}), is_audio_file]))
