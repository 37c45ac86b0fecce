"""Extract an audio view for a sample of a corpus, under each of `TEST_CONDITIONS`."""

from pathlib import Path

import pandas as pd

from affectflow.config.views import AudioView
from affectflow.core.types import Cut
from affectflow.features.extract import FeatureRows
from affectflow.features.registry import load_extractor
from affectflow.features.robustness import extract_corrupted_features, sample_cuts
from affectflow.media.corruptions import TEST_CONDITIONS, format_condition_id
from affectflow.storage import read_table, write_table
from affectflow.workflow.jobs.extraction import (
    cache_table,
    create_job_metadata,
    get_cache_key,
    get_weights_directory,
    iter_with_progress,
    read_cached_rows,
)
from affectflow.workflow.listings import check_files_unchanged
from affectflow.workflow.tasks import ViewTask


def run(
    task: ViewTask, listings: list[Path], cuts: list[Path], weights: list[Path], features: Path
) -> None:
    assert isinstance(task.view, AudioView)
    rows, metadata = FeatureRows(), create_job_metadata(task, weights)
    cached_rows, uncached_cuts = read_cached_rows(features, metadata), []
    columns = [name for name in Cut._fields if name != "fingerprint"]
    for cut in sample_cuts(pd.concat(read_table(path, columns) for path in cuts)):
        keys = {
            format_condition_id(condition, cut.segment): f"{get_cache_key(cut)} {condition}"
            for condition in TEST_CONDITIONS
        }
        metadata.keys |= keys
        if all(key in cached_rows for key in keys.values()):
            rows.features |= {row_id: cached_rows[key] for row_id, key in keys.items()}
        else:
            uncached_cuts.append(cut)
    if uncached_cuts:
        extractor = load_extractor(task.view, get_weights_directory(weights))
        extract_corrupted_features(extractor, iter_with_progress(uncached_cuts, features), rows)
        for listing in listings:
            check_files_unchanged(listing, "audio", {cut.recording for cut in uncached_cuts})
    metadata.excluded = rows.excluded
    write_table(rows.to_table().sort_values("segment"), features, metadata.model_dump())
    cache_table(features)
