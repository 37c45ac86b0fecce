"""Fetch a view's weights. No other job uses the network."""

import json
from pathlib import Path
from typing import Any

from affectflow.core.files import write_text
from affectflow.core.job_metadata import JobMetadata
from affectflow.features.base import Fetcher
from affectflow.features.registry import load_fetcher, resolve_view_defaults
from affectflow.features.weights_digest import compute_weights_digest
from affectflow.workflow.tasks import ViewTask


def run(task: ViewTask, weights: Path) -> None:
    fetcher: Fetcher[Any] = load_fetcher(task.view)
    directory = fetcher.fetch_weights(task.view)
    metadata = JobMetadata(weights=compute_weights_digest(fetcher.list_weight_files(directory)))
    with metadata.record_warnings():
        view = resolve_view_defaults(task.view, directory)
        metadata.resolved_settings = view.model_dump(mode="json")
    write_text(weights, json.dumps({"directory": str(directory), **metadata.model_dump()}))
