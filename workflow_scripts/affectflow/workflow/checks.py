"""Validate corpora and experiments during planning, before any job starts."""

import json
import sys
from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from affectflow.config.corpora import CorpusSettings
from affectflow.config.views import TableView
from affectflow.core.names import find_speakers
from affectflow.core.types import check_usable_fraction
from affectflow.corpora.inventory import Inventory
from affectflow.corpora.registry import READERS
from affectflow.corpora.segments import label_segments, list_uncut_spans
from affectflow.datasets.files import ExperimentFiles
from affectflow.datasets.labels import build_targets
from affectflow.errors import InputError
from affectflow.experiments.registry import list_steps, split_speakers
from affectflow.workflow.code_digest import compute_code_digest
from affectflow.workflow.config import AnyExperiment
from affectflow.workflow.file_checks import describe_unlisted_files
from affectflow.workflow.history import apply_history, update_history
from affectflow.workflow.state import STATE_DIRECTORY, hash_text
from affectflow.workflow.tasks import ExperimentTask


def check_inventory(name: str, corpus: CorpusSettings, inventory: Inventory) -> None:
    usable = sum(len(recording.spans) or 1 for recording in inventory.recordings)
    check_usable_fraction(corpus.path, usable, inventory.unusable if usable else inventory.excluded)
    for view_name, view in corpus.views.items():
        location = f"corpora.{name}.views.{view_name}"
        if isinstance(view, TableView):
            if not view.path.exists():
                raise InputError(f"{location}: {view.path} does not exist.")
        elif not any(view.source in recording.files for recording in inventory.recordings):
            message = f"{location}: no recording in {corpus.path} has a {view.source} file."
            raise InputError(" ".join([message, *inventory.notes]))


def check_corpus(name: str, corpus: CorpusSettings, inventory: Inventory) -> None:
    """Check a corpus, and record the last run's segments while their digests are still cached."""
    check_inventory(name, corpus, inventory)
    if corpus.format == "manifest":
        update_history(name)
        if note := describe_unlisted_files(corpus, inventory):
            print(f"{corpus.path}: {note}", file=sys.stderr)


class ScannedCorpus:
    """A corpus as it is known before any media is opened."""

    def __init__(self, corpus: CorpusSettings, inventory: Inventory, state: object) -> None:
        self.corpus, self.inventory, self.state = corpus, inventory, state
        self._segments: pd.DataFrame | None = None

    @property
    def has_final_segments(self) -> bool:
        spans = (span for recording in self.inventory.recordings for span in recording.spans)
        return self.corpus.segmentation == "given" and not any(span.is_remainder for span in spans)

    def get_segments(self, segments_path: Path) -> pd.DataFrame:
        """Return the segments, before any cutting, that will be stored at `segments_path`."""
        if self._segments is None:
            apply_history(self.inventory, segments_path)
            cuts = list_uncut_spans(self.inventory)
            self._segments = label_segments(self.corpus, self.inventory, cuts)
        return self._segments


def check_experiment(
    name: str,
    experiment: AnyExperiment,
    files: ExperimentFiles,
    scanned: Mapping[str, ScannedCorpus],
) -> None:
    """Validate `experiment` against the labels, unless it passed with the same inputs and code."""
    if any(entry.name not in scanned for entry in files.corpora):
        return
    corpora = {entry.name: scanned[entry.name] for entry in files.corpora}
    states = [[entry.state, entry.corpus.model_dump_json()] for entry in corpora.values()]
    readers = [READERS[entry.corpus.format] for entry in corpora.values()]
    task = ExperimentTask(sources=files, experiment=experiment)
    code = compute_code_digest(__name__, *list_steps(experiment, "split"), *readers, task=task)
    digest = hash_text(json.dumps([states, experiment.model_dump_json(), code]))
    marker = STATE_DIRECTORY / f"checked.{name}.{digest}"
    if marker.exists():
        return

    # Class sizes may be known only after segmentation. The job `selection` then validates an
    # experiment that selects from its corpora.
    has_final_segments = all(entry.has_final_segments for entry in corpora.values())
    if has_final_segments or not files.shared:
        tables = {c.name: corpora[c.name].get_segments(c.segments) for c in files.corpora}
        try:
            labels = build_targets(files, tables, experiment).labels
            if has_final_segments:
                split_speakers(experiment, labels)
            else:
                find_speakers(getattr(experiment, "test_speakers", None) or (), labels.speakers)
        except InputError as error:
            raise InputError(f"experiments.{name}: {error}") from None
    marker.touch()
