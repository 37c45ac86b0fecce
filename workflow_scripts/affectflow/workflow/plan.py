"""The rules' interface to the plan: their input functions, commands and resources."""

import os
import sys
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import cache
from itertools import batched
from pathlib import Path
from typing import Any

import yaml

from affectflow import CONFIG
from affectflow.config.base import describe_unknown_name
from affectflow.config.experiments import ExperimentSettings, SeededExperiment
from affectflow.config.views import TableView, ViewSettings
from affectflow.core.collector import pause_garbage_collection
from affectflow.core.files import iter_files
from affectflow.datasets.files import ExperimentFiles
from affectflow.errors import InputError
from affectflow.experiments.registry import PROTOCOLS, ProtocolEntry
from affectflow.features.registry import EXTRACTORS, ExtractorEntry
from affectflow.workflow import launch, paths
from affectflow.workflow.config import load_config
from affectflow.workflow.planning import TaskPlan, make_plan
from affectflow.workflow.publishing import (
    RESULTS_DIRECTORY,
    find_requested_csvs,
    is_any_result_deleted,
)
from affectflow.workflow.run_state import (
    clear_stale_locks,
    exit_on_input_error,
    mark_failed_jobs_incomplete,
    remove_stale_temporary_files,
)
from affectflow.workflow.scheduler import configure_snakemake, is_module
from affectflow.workflow.shards import is_overlapping
from affectflow.workflow.state import STATE_DIRECTORY, write_content_addressed
from affectflow.workflow.video_jobs import VideoJobs
from affectflow.workflow.yaml_files import check_config_file

PLAN_VARIABLE = "AFFECTFLOW_PLAN"

Wildcards = Any
InputFunction = Callable[[Wildcards], list[str]]
Amount = int | Callable[[Wildcards], float]


class Plan:
    """Plans the run in Snakemake's main process, and loads that plan in cluster jobs."""

    def __init__(self, workflow: Any, raw_config: Mapping[str, Any]) -> None:
        methods = workflow.deployment_settings.deployment_method
        in_conda = any(method.name == "CONDA" for method in methods)
        with exit_on_input_error(), pause_garbage_collection():
            if workflow.is_main_process:
                config = load_config(raw_config, workflow.configfiles)
                remove_stale_temporary_files(RESULTS_DIRECTORY, STATE_DIRECTORY)
                plan = make_plan(config, check_extras=not in_conda)
                # Cluster jobs read the Snakefile again, and must see this plan whatever changed.
                os.environ[PLAN_VARIABLE] = write_content_addressed("plan", plan.model_dump_json())
                workflow.register_envvars(PLAN_VARIABLE)
                clear_stale_locks()
                mark_failed_jobs_incomplete()
                configure_snakemake(workflow)
            else:
                plan = TaskPlan.model_validate_json(Path(os.environ[PLAN_VARIABLE]).read_bytes())
        self._plan, self.config, self._listings = plan, plan.config, plan.listings
        if workflow.is_main_process and is_any_result_deleted(map(Path, self.list_staged_paths())):
            Path(paths.PUBLISHED).unlink(missing_ok=True)
        os.environ["AFFECTFLOW_PYTHON"] = "python" if in_conda else sys.executable
        os.environ["AFFECTFLOW_LAUNCHER"] = launch.__file__

    def make_task_input(self, job: str) -> Callable[[Wildcards], str]:
        """Return an input function for the task file of `job`."""

        def get_task_file(w: Wildcards) -> str:
            names = [w.get(key) for key in ("corpus", "view", "statistics", "experiment")]
            key = f"{job} {'/'.join(filter(None, names)) or 'all'}"
            if key not in self._plan.task_files:
                with exit_on_input_error():
                    raise InputError(f"that path cannot be made: {self._describe_missing_task(w)}")
            return self._plan.task_files[key]

        return get_task_file

    def _describe_missing_task(self, w: Wildcards) -> str:
        corpus = self.config.corpora.get(w.get("corpus", ""))
        sections = {"corpus": [*self.config.corpora], "view": [*corpus.views] if corpus else []}
        for kind, names in [*sections.items(), ("experiment", [*self.config.experiments])]:
            if (name := w.get(kind)) and name not in names:
                return describe_unknown_name(kind, name, names)
        return "this config has no such result. Only `protocol: train` stores a model."

    # Jobs of a corpus

    def get_audio_listing(self, w: Wildcards) -> str:
        return self._listings[w.corpus]["audio"][w.shard]

    def list_audio_listings(self, w: Wildcards) -> list[str]:
        return list(self._listings[w.corpus]["audio"].values())

    def list_cuts(self, w: Wildcards) -> list[str]:
        return _expand(paths.CUTS, w, "shard", self._listings[w.corpus]["audio"])

    def list_view_metadata(self, w: Wildcards) -> list[str]:
        return _expand(paths.VIEW_METADATA, w, "view", self.config.corpora[w.corpus].views)

    # Jobs of a view

    def get_view(self, w: Wildcards) -> ViewSettings:
        view = self.config.corpora[w.corpus].views.get(w.view)
        return view or self.config.get_prepared_views(w.corpus)[w.view][0]

    def get_device(self, w: Wildcards) -> str:
        """Return `cpu`, `cuda` or `cuda:N` for a job of a view or of an experiment."""
        settings: Any = self.get_view(w) if w.get("view") else self.get_experiment(w)
        return getattr(settings, "rnn", settings).device if settings.uses_gpu else "cpu"

    def get_extractor(self, w: Wildcards) -> ExtractorEntry:
        return EXTRACTORS[self.get_view(w).extractor]

    def list_weights(self, w: Wildcards) -> list[str]:
        path = paths.WEIGHTS.format(corpus=w.corpus, view=w.view.partition("~")[0])
        return [path] if self.get_view(w).checkpoint else []

    def list_recorded_shard(self, w: Wildcards) -> list[str]:
        """Return the shard as recorded, if this one's levelled rows may be derived from it."""
        view, _, condition = w.view.partition("~")
        path = paths.AUDIO_FEATURES.format(corpus=w.corpus, view=view, shard=w.shard)
        return (
            [path]
            if condition == "levelled" and self.get_extractor(w).may_have_gain_response
            else []
        )

    def get_source_listing(self, w: Wildcards) -> str:
        return self._listings[w.corpus][self.get_view(w).source][w.shard]

    def list_table_listings(self, w: Wildcards) -> list[str]:
        return list(self._listings[w.corpus]["table"].values())

    def estimate_table_mb(self, w: Wildcards) -> float:
        """Return the size of a view's table, or of the largest in its directory."""
        view = self.get_view(w)
        assert isinstance(view, TableView)
        files = map(Path, iter_files(view.path)) if view.path.is_dir() else [view.path]
        return max(map(_estimate_mb, filter(Path.is_file, files)), default=0)

    def get_video_jobs(self, w: Wildcards) -> VideoJobs:
        return self._plan.video_jobs.get(f"{w.corpus}/{w.view}") or VideoJobs()

    def list_video_parts(self, w: Wildcards) -> list[str]:
        return _expand(paths.VIDEO_PART, w, "part", self.get_video_jobs(w).parts.get(w.shard, []))

    def get_video_minutes(self, w: Wildcards) -> int:
        default = self.get_extractor(w).minutes_per_shard
        return self.get_video_jobs(w).minutes.get(w.get("part") or w.shard, default)

    def list_frame_sources(self, w: Wildcards) -> list[str]:
        """Return the stored frames that may contain a shard's videos, or else its listing."""
        if self.get_view(w).source != "video":
            return [self.get_source_listing(w)]
        shards = [s for s in self._listings[w.corpus]["video"] if is_overlapping(s, w.shard)]
        return _expand(paths.VIDEO_FRAMES, w, "shard", shards)

    def list_feature_parts(self, w: Wildcards) -> list[str]:
        source = self.get_view(w).source
        if source == "table":
            return [paths.TABLE_FEATURES.format(**w)]
        pattern = paths.AUDIO_FEATURES if source == "audio" else paths.FRAME_FEATURES
        return _expand(pattern, w, "shard", self._listings[w.corpus]["audio"])

    # Jobs of an experiment

    def get_experiment(self, w: Wildcards) -> ExperimentSettings:
        return self.config.experiments[w.experiment]

    def get_protocol(self, w: Wildcards) -> ProtocolEntry:
        return PROTOCOLS[self.get_experiment(w).protocol]

    def make_table_inputs(self, names: str) -> dict[str, InputFunction]:
        """Return an input function for each of the space-separated keys of `_list_tables`."""

        def make_input(name: str) -> InputFunction:
            return lambda w: self._list_tables(name, w)

        return {name: make_input(name) for name in names.split()}

    def _list_tables(self, name: str, w: Wildcards) -> list[str]:
        """Return one kind of input of an experiment, or of a source corpus's statistics."""
        if w.get("statistics"):
            source = self._plan.source_corpora[f"{w.corpus}/{w.statistics}"]
            files = ExperimentFiles(training=[source])
        else:
            files = self._plan.experiment_files[w.experiment]
        corpora, is_trained = files.corpora, self.config.find_model_producer
        groups: dict[str, Iterable[Iterable[Path | str | None]]] = {
            "segments": ([corpus.segments] for corpus in corpora),
            "cuts": (corpus.cuts for corpus in corpora),
            "features": (corpus.tables.values() for corpus in corpora),
            "user_features": (corpus.user_tables for corpus in corpora),
            "augmented": (corpus.augmented.values() for corpus in corpora),
            "corrupted": (corpus.test_conditions.values() for corpus in corpora),
            "speech": ([corpus.speech] for corpus in corpora),
            # Source statistics also serve experiments that do not normalise loudness.
            "recorded": (c.recorded.values() for c in corpora if c not in files.tested),
            "listings": (self._listings[c.name]["audio"].values() for c in files.training),
            "shared": [[files.shared]],
            "statistics": [files.statistics],
            # The digests of models that this config does not train are in the task.
            "models": ([path.parent] for key, path in files.models.items() if is_trained(key)),
        }
        return [str(path) for group in groups[name] for path in group if path]

    def make_run_input(self, pattern: str) -> InputFunction:
        """Return an input function that expands `pattern` over an experiment's runs."""

        def list_runs(w: Wildcards) -> list[str]:
            settings, views = self.get_experiment(w), self.config.list_views(w.experiment)
            if isinstance(settings, SeededExperiment):
                batches = batched(range(settings.seeds), settings.seeds_per_job, strict=False)
                runs = [paths.SEEDS.format(first=seeds[0], last=seeds[-1]) for seeds in batches]
            else:
                runs = [paths.HELD_OUT, paths.BASELINES]
                runs += [paths.SINGLE_VIEW_PREFIX + view for view in views if len(views) > 1]
            return _expand(pattern, w, "run", runs)

        return list_runs

    # The whole run

    def expand_corpora(self, pattern: str) -> list[str]:
        return _expand(pattern, {}, "corpus", self.config.corpora)

    def expand_views(self, pattern: str) -> list[str]:
        corpora = self.config.corpora.items()
        return [pattern.format(corpus=name, view=view) for name, c in corpora for view in c.views]

    def expand_experiments(self, pattern: str, protocol: str | None = None) -> list[str]:
        """Expand `pattern` over all experiments, or over those of `protocol`."""
        experiments = self.config.experiments
        names = [name for name in experiments if protocol in (None, experiments[name].protocol)]
        return _expand(pattern, {}, "experiment", names)

    def list_requested_csvs(self) -> list[str]:
        return list(find_requested_csvs(self.config))

    def list_staged_paths(self) -> list[str]:
        """Return the results that are published together, once the report is complete."""
        published = [paths.REPORT, *self.expand_corpora(paths.CORPUS_REPORT)]
        published += self.expand_corpora(paths.CORPUS_TABLES)
        for pattern in (paths.SCORES, paths.PREDICTIONS, paths.SPLIT, paths.TABLES, paths.FIGURES):
            published += self.expand_experiments(pattern)
        for pattern in (paths.MODEL, paths.LABELS, paths.LABEL_NEXT, paths.TIMELINES):
            published += self.expand_experiments(pattern, "train")
        return list(map(paths.get_staging_path, published))

    def get_synthetic_listings(self) -> dict[str, list[str]]:
        """Return the listings that generating each synthetic corpus writes."""
        return {
            name: [path for shards in self._listings[name].values() for path in shards.values()]
            for name, corpus in self.config.corpora.items()
            if corpus.synthetic
        }


def _expand(pattern: str, wildcards: Wildcards, key: str, values: Iterable[str]) -> list[str]:
    return [pattern.format(**{**wildcards, key: value}) for value in values]


def find_default_config(workflow: Any, raw_config: Mapping[str, Any], demo: Path) -> Path | None:
    """Return the working directory's config, or else `demo`, unless a config was named."""
    if workflow.overwrite_configfiles or not workflow.is_main_process:
        return None
    if workflow.configfiles and not is_module(workflow):
        return None
    if not workflow.configfiles and os.path.lexists(CONFIG):
        with exit_on_input_error():
            check_config_file(CONFIG)
        return CONFIG
    # Snakemake merges configs, and the demo's corpora must not leak into a user's.
    return demo if is_demo(raw_config, demo) else None


def is_demo(raw_config: Mapping[str, Any], demo: Path) -> bool:
    """Return whether `raw_config`, from the command line, adds no corpus to the file `demo`."""
    corpora, demo_config = raw_config.get("corpora", {}), yaml.safe_load(demo.read_bytes())
    return isinstance(corpora, dict) and corpora.keys() <= demo_config["corpora"].keys()


def format_command(inputs: str = "", outputs: str = "", options: str = "", prefix: str = "") -> str:
    """Return a rule's command, which passes the named `inputs` and `outputs` to its task's job.

    Program paths come from the environment, since Snakemake reruns a job whose command changed.
    """
    arguments = [f"--{name} {{input.{name}:q}}" for name in inputs.split()]
    arguments += [f"--{name} {{output.{name}:q}}" for name in outputs.split()]
    command = 'exec "$AFFECTFLOW_PYTHON" -P "$AFFECTFLOW_LAUNCHER" {input.task:q} --log {log:q}'
    return " ".join([prefix, command, *arguments, options]).lstrip()


def double_on_retry(amount: Amount) -> Callable[[Wildcards, int], int]:
    """Return a resource function that requests `amount`, doubled with each retry."""

    def get_amount(wildcards: Wildcards, attempt: int) -> int:
        return int((amount(wildcards) if callable(amount) else amount) * 2 ** (attempt - 1))

    return get_amount


def request_memory(base_mb: Amount, **factors: int) -> Callable[[Wildcards, Any, int], int]:
    """Return a resource function for `base_mb`, plus each named input's size times its factor."""

    def get_memory_mb(wildcards: Wildcards, input: Any, attempt: int) -> int:
        input_mb = 0.0
        for name, factor in factors.items():
            files = [input[name]] if isinstance(input[name], str) else input[name]
            input_mb += factor * sum(_estimate_mb(Path(file)) for file in files)
        return sum(double_on_retry(mb)(wildcards, attempt) for mb in (base_mb, int(input_mb)))

    return get_memory_mb


def _estimate_mb(path: Path) -> float:
    """Return a file's size, or a Parquet table's size in memory if that is larger."""
    status = path.stat()
    return _estimate_version_mb(path, status.st_size, status.st_mtime_ns)


@cache
def _estimate_version_mb(path: Path, size: int, mtime_ns: int) -> float:
    if path.suffix.lower() == ".parquet":
        import pyarrow.parquet as pq

        with suppress(ValueError):  # The job will report a corrupt table.
            table = pq.read_metadata(path)
            if "fingerprint" in table.schema.names:
                # Fingerprints are most of a table of cuts, but jobs keep few copies of them.
                size = 64 * table.num_rows + size // 16
            size = max(size, 4 * table.num_rows * table.num_columns)
    return size / 2**20
