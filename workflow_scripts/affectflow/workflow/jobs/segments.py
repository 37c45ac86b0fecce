"""Join a corpus's cuts with its labels into segments.parquet."""

import json
from pathlib import Path

import pandas as pd

from affectflow.core.job_metadata import JobMetadata
from affectflow.core.types import check_usable_fraction
from affectflow.corpora.registry import scan_corpus
from affectflow.corpora.segments import label_segments
from affectflow.datasets.shared_audio import resolve_shared_audio
from affectflow.storage import TARGETS_KEY, read_job_metadata, read_table, write_table
from affectflow.workflow.file_checks import check_annotation_times
from affectflow.workflow.history import apply_history
from affectflow.workflow.tasks import CorpusTask


def run(task: CorpusTask, cuts: list[Path], segments: Path, metadata: Path) -> None:
    corpus, inventory = task.corpus, scan_corpus(task.corpus)
    cut_table = pd.concat(map(read_table, cuts), ignore_index=True)
    cut_metadata = JobMetadata().add(map(read_job_metadata, cuts))
    if inventory.annotations:
        apply_history(inventory, segments)
        min_durations = cut_table.groupby("file")["end"].max().to_dict()
        check_annotation_times(inventory.annotations, min_durations)
    # Counting VAD's segments would let one good recording hide many bad ones.
    failures = inventory.unusable + cut_metadata.excluded
    check_usable_fraction(corpus.path, cut_table["span"].nunique(), failures)
    labelled = label_segments(corpus, inventory, cut_table)
    table, duplicates, overlaps = resolve_shared_audio(labelled, cut_table)
    check_usable_fraction(corpus.path, len(table), duplicates)

    notes, versions = inventory.notes + overlaps, cut_metadata.versions | task.versions
    settings = corpus.model_dump(mode="json", exclude={"views"})
    targets = json.loads(labelled.attrs[TARGETS_KEY])
    write_table(table, segments, {"settings": settings, "versions": versions, TARGETS_KEY: targets})
    excluded = inventory.excluded + cut_metadata.excluded + duplicates
    JobMetadata(notes=notes, excluded=excluded, versions=versions).save(metadata)
    # A synthetic corpus's notes only say that it is smaller than the published one.
    for note in () if corpus.synthetic else notes:
        print(f"{corpus.path}: {note}")
