"""The corpus and target of a labelling page, their current labels, and the earlier pages."""

import json
import subprocess
import sys
from argparse import Namespace
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import pandas as pd
import yaml

from affectflow.config.base import describe_unknown_name
from affectflow.config.corpora import CorpusSettings
from affectflow.config.experiments import ExperimentSettings
from affectflow.core.files import write_text
from affectflow.core.names import unify_labels
from affectflow.corpora.inventory import Inventory
from affectflow.corpora.label_columns import get_vote_counts
from affectflow.corpora.registry import scan_corpus
from affectflow.corpora.schema import TargetSpec, get_target_specs
from affectflow.datasets.labels import DEFAULT_TARGET_COLUMNS
from affectflow.datasets.selection import filter_segments
from affectflow.errors import ERROR_PREFIX, InputError
from affectflow.model.format import Model, ModelDescription
from affectflow.storage import read_metadata, read_table
from affectflow.workflow import paths
from affectflow.workflow.config import Config, load_config
from affectflow.workflow.state import is_modified_since
from affectflow.workflow.yaml_files import check_config_file


class PageRecord(NamedTuple):
    """A page whose answers may be outstanding. The field names are the keys in .pages.json."""

    target: str
    classes: list[str]
    scale: list[float] | None
    segments: list[str]


@dataclass(frozen=True)
class LabellingContext:
    corpus_name: str
    corpus: CorpusSettings
    inventory: Inventory
    segments: pd.DataFrame
    target: str
    experiment: str | None
    """The experiment that learns `target`, if any. The next two fields are its settings."""
    classes: list[str]
    target_type: str | None

    @property
    def label_next_path(self) -> Path | None:
        path = Path(paths.LABEL_NEXT.format(experiment=self.experiment))
        return path if self.experiment and path.is_file() else None

    @property
    def spec(self) -> TargetSpec:
        """The corpus's specification of the target, with the experiment's settings applied."""
        default = TargetSpec(self.target, "classes", value_range=self.corpus.get_scale(self.target))
        spec = get_target_specs(self.segments, self.corpus).get(self.target, default)
        if self.target_type == "classes" or self.classes:
            return spec._replace(target_type="classes")
        is_rated = self.target_type == "ratings" or (spec.value_range and not spec.classes)
        return spec._replace(target_type="ratings") if is_rated else spec

    @property
    def is_labelled(self) -> pd.Series:
        values = self.segments.get(self.target, pd.Series(np.nan, self.segments.index))
        votes = get_vote_counts(self.segments, self.corpus.get_votes_prefix(self.target))
        return unify_labels(values.astype("str")).notna() | votes.any(axis=1)

    def read_model(self) -> ModelDescription | None:
        """Read the experiment's model. Without labels it has its sources' classes or scale."""
        path = Path(paths.MODEL.format(experiment=self.experiment))
        return Model.load(path).description if path.is_dir() else None

    def read_page_records(self) -> list[PageRecord]:
        """Return the corpus's earlier pages for all targets, oldest first."""
        path = self._records_path
        return [PageRecord(**r) for r in json.loads(path.read_bytes())] if path.exists() else []

    def add_page_record(self, record: PageRecord) -> None:
        records = [*self.read_page_records(), record]
        write_text(self._records_path, json.dumps([page._asdict() for page in records]))

    @property
    def _records_path(self) -> Path:
        return Path(paths.SEGMENTS.format(corpus=self.corpus_name)).with_name(".pages.json")


def load_context(flags: Namespace, snakemake: Sequence[str]) -> LabellingContext:
    """Resolve the flags against the config, and run `snakemake` if the segments are outdated."""
    configfile, corpus = flags.configfile, flags.corpus
    if not configfile.is_file():
        raise InputError(
            f"there is no {configfile}. Name the config with --configfile, or write one with "
            "`affectflow init`."
        )
    check_config_file(configfile)
    raw_config = yaml.safe_load(configfile.read_text(encoding="utf-8"))
    config = load_config(raw_config if isinstance(raw_config, dict) else {}, [configfile])
    experiment = _select_experiment(config, flags.experiment, corpus, flags.target)
    settings = config.experiments[experiment] if experiment else None
    target = flags.target or (settings.target if settings else None)
    used = dict.fromkeys(name for e in config.experiments.values() for name in e.corpus_names)
    candidates = [corpus] if corpus else list(used or config.corpora)
    names = settings.corpus_names if settings else [_require_one(candidates, "corpus")]
    classes = list(settings.classes or ()) if settings else []
    experiment_fields = experiment, classes, settings.target_type if settings else None

    def load_corpus(name: str) -> LabellingContext:
        entry = config.corpora[name]
        inventory, table = scan_corpus(entry.drop_views()), Path(paths.SEGMENTS.format(corpus=name))
        if not _is_current(table, entry, inventory):
            _build_table(table, {"corpora": {name: raw_config["corpora"][name]}}, snakemake)
        segments = read_table(table)
        column = _find_target_column(segments, target, entry.default_target)
        return LabellingContext(name, entry, inventory, segments, column, *experiment_fields)

    contexts = {name: load_corpus(name) for name in names if corpus in (None, name)}
    unfinished = [name for name, context in contexts.items() if not context.is_labelled.all()]
    chosen = contexts[_require_one(unfinished or list(contexts), "corpus")]
    columns = {name.casefold() for name in chosen.segments}
    where = {k: v for k, v in settings.where.items() if k.casefold() in columns} if settings else {}
    row_mask = filter_segments({chosen.corpus_name: chosen.segments}, where, [])[chosen.corpus_name]
    return replace(chosen, segments=chosen.segments[row_mask])


def _select_experiment(
    config: Config, experiment: str | None, corpus: str | None, target: str | None
) -> str | None:
    """Return the experiment that matches the flags. Several may, if they give the same page."""
    if experiment and experiment not in config.experiments:
        raise InputError(describe_unknown_name("experiment", experiment, config.experiments))
    if corpus and corpus not in config.corpora:
        raise InputError(describe_unknown_name("corpus", corpus, config.corpora))
    matching = {
        name: entry
        for name, entry in config.experiments.items()
        if experiment in (None, name) and corpus in (None, *entry.corpus_names)
        if not target or target.casefold() == _get_target(entry, config)
    }
    if experiment and not matching:
        raise InputError(f"the experiment '{experiment}' has another corpus or target than that.")
    trained = {name: entry for name, entry in matching.items() if entry.protocol == "train"}
    # Skip experiments whose model is a transfer source for another.
    borrowed_paths = [path for entry in matching.values() for path in entry.borrow_from]
    sources = set(map(config.find_model_producer, borrowed_paths))
    distinct: dict[str, str] = {}
    for name, entry in (trained or matching).items():
        key = [entry.corpus_names, _get_target(entry, config), entry.classes, entry.where]
        if name not in sources:
            distinct.setdefault(str(key), name)
    return _require_one(distinct.values(), "experiment") if distinct else None


def _get_target(experiment: ExperimentSettings, config: Config) -> str:
    default = config.corpora[experiment.corpus_names[0]].default_target
    return (experiment.target or default).casefold()


def _require_one(names: Collection[str], flag: str) -> str:
    if len(names) > 1:
        raise InputError(f"it could be for any of {', '.join(names)}. Choose one with --{flag}.")
    return next(iter(names))


def _find_target_column(segments: pd.DataFrame, target: str | None, default: str) -> str:
    """Return the column of `segments` that `target` or `default` names, ignoring case."""
    columns = {name.casefold(): name for name in segments}
    folded = (target or default).casefold()
    is_default = {folded, default} <= {*DEFAULT_TARGET_COLUMNS} and default in columns
    return columns.get(folded) or (default if is_default else target or default)


def _is_current(table: Path, settings: CorpusSettings, inventory: Inventory) -> bool:
    if not table.exists():
        return False
    stored_settings, mtime = read_metadata(table).get("settings"), table.stat().st_mtime_ns
    # A page must not pair outdated segment times with a file's new content.
    media = [file for recording in inventory.recordings for file in recording.files.values()]
    files = map(str, [*inventory.label_files, *media])
    is_edited = any(is_modified_since(file, mtime) for file in files)
    return stored_settings == settings.model_dump(mode="json", exclude={"views"}) and not is_edited


def _build_table(table: Path, config: object, snakemake: Sequence[str]) -> None:
    """Build `table` with the workflow, so that the next run reuses the same segments.

    `config` must have no experiment, since one would reject a corpus without labels.
    """
    print(f"Bringing {table} up to date.", file=sys.stderr, flush=True)
    with TemporaryDirectory() as directory:
        (file := Path(directory, "corpus.yaml")).write_text(yaml.safe_dump(config, sort_keys=False))
        command = [*snakemake, str(table), "--cores=all", f"--configfile={file}"]
        process = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if process.returncode:
        _, separator, cause = process.stderr.rpartition(ERROR_PREFIX)
        raise InputError(cause.partition("\n")[0] if separator else process.stderr[-2000:])
