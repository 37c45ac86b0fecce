"""Extract an audio view for one shard, reusing the cached rows of unchanged segments."""

from pathlib import Path

from affectflow.config.views import AudioView
from affectflow.core.types import Cut
from affectflow.features.extract import (
    FeatureRows,
    extract_audio_features,
    get_gain_response,
    normalise_features,
)
from affectflow.features.registry import load_extractor
from affectflow.media.augmentation_sample import is_augmented
from affectflow.storage import read_table, write_table
from affectflow.workflow.jobs.extraction import (
    cache_table,
    create_job_metadata,
    get_cache_key,
    get_weights_directory,
    iter_with_progress,
    read_cached_rows,
    read_rows,
)
from affectflow.workflow.listings import check_files_unchanged
from affectflow.workflow.tasks import ViewTask


def run(
    task: ViewTask,
    listing: Path,
    cuts: Path,
    weights: list[Path],
    recorded: list[Path],
    features: Path,
) -> None:
    """`recorded` may name the same shard as recorded, from which levelled rows are derived."""
    assert isinstance(task.view, AudioView)
    rows, metadata = FeatureRows(), create_job_metadata(task, weights)
    cached_rows, uncached_cuts = read_cached_rows(features, metadata), []
    for cut in map(Cut._make, read_table(cuts).to_numpy()):
        if task.condition == "degraded" and not is_augmented(cut):
            continue
        key = metadata.keys[cut.segment] = get_cache_key(cut)
        if key in cached_rows:
            rows.features[cut.segment] = cached_rows[key]
        else:
            uncached_cuts.append(cut)
    if uncached_cuts:
        extractor = load_extractor(task.view, get_weights_directory(weights))
        if recorded and (response := get_gain_response(extractor)) is not None:
            recorded_rows = read_rows(recorded[0])
            for cut in uncached_cuts:
                if not cut.window and (row := recorded_rows.get(cut.segment)):
                    rows.features[cut.segment] = normalise_features(row, response, cut.level)
            uncached_cuts = [cut for cut in uncached_cuts if cut.segment not in rows.features]
        pending_cuts = iter_with_progress(uncached_cuts, features)
        extract_audio_features(extractor, pending_cuts, rows, task.condition)
    check_files_unchanged(listing, "audio")
    metadata.excluded = rows.excluded
    write_table(rows.to_table(), features, metadata.model_dump())
    cache_table(features)
