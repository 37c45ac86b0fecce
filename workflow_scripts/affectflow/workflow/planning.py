"""Scan the corpora and write every job's task. Only Snakemake's main process does this."""

import json
from pathlib import Path

from pydantic import BaseModel

from affectflow.config.corpora import AnyCorpus, CorpusSettings
from affectflow.config.experiments import SeededExperiment
from affectflow.config.views import AnyView, AudioView, CustomView, FrameView
from affectflow.core.types import Exclusion
from affectflow.corpora.inventory import Inventory
from affectflow.corpora.registry import READERS, scan_corpus
from affectflow.datasets.files import CorpusFiles, ExperimentFiles
from affectflow.experiments.registry import list_steps
from affectflow.features.base import Condition
from affectflow.features.custom import find_import_root
from affectflow.features.registry import EXTRACTORS, check_extra_installed
from affectflow.media.file_types import NOT_UTF8_REASON, escape_path
from affectflow.workflow import checks, tasks
from affectflow.workflow.code_digest import compute_code_digest
from affectflow.workflow.config import Config
from affectflow.workflow.listings import format_listing, get_input_contents
from affectflow.workflow.paths import SYNTHETIC_LISTING
from affectflow.workflow.shards import make_audio_shards
from affectflow.workflow.sources import get_statistics_id, resolve_sources, to_canonical_source
from affectflow.workflow.state import (
    get_file_contents,
    hash_path,
    hash_text,
    write_content_addressed,
)
from affectflow.workflow.tasks import Listings
from affectflow.workflow.video_jobs import VideoJobs, plan_video_jobs


class TaskPlan(BaseModel):
    config: Config
    task_files: dict[str, str] = {}
    """By `<job> <subject>`, where the subject is the job's wildcards, joined by slashes."""
    listings: dict[str, Listings] = {}
    """By corpus."""
    video_jobs: dict[str, VideoJobs] = {}
    """By `<corpus>/<view>`, unless the corpus has yet to be generated."""
    experiment_files: dict[str, ExperimentFiles] = {}
    source_corpora: dict[str, CorpusFiles] = {}
    """By `<corpus>/<statistics id>`."""

    def add_task(self, job: str, subject: str, task: tasks.Task, *implementations: str) -> None:
        """Write the task of `jobs/<job>.py`, which loads `implementations` from the registries."""
        roots = [f"affectflow.workflow.jobs.{job}", *filter(None, implementations)]
        modules, user_root = [root.partition(":")[0] for root in roots], None
        if EXTRACTORS["custom"].extractor in roots:
            assert isinstance(task, tasks.ViewTask) and isinstance(task.view, CustomView)
            roots.append(task.view.class_name)
            user_root = find_import_root(task.view)
        code, versions, libraries = compute_code_digest(*roots, task=task, user_root=user_root)
        update = {"job": job, "code": code, "versions": versions, "libraries": libraries}
        text = task.model_copy(update=update | {"modules": modules}).model_dump_json(indent=1)
        prefix = f"{job}.{subject.replace('/', '.')}"
        self.task_files[f"{job} {subject}"] = write_content_addressed(prefix, text)


def make_plan(config: Config, check_extras: bool) -> TaskPlan:
    """Validate the inputs of `config` as far as possible, and write all tasks and listings."""
    plan = TaskPlan(config=config)
    scanned: dict[str, checks.ScannedCorpus] = {}
    for name, corpus in config.corpora.items():
        for view_name, view in corpus.views.items():
            if check_extras:
                check_extra_installed(view, f"corpora.{name}.views.{view_name}")
            _add_view(plan, f"{name}/{view_name}", view)
        for view_name, (view, condition) in config.get_prepared_views(name).items():
            _add_prepared_view(plan, f"{name}/{view_name}", view, condition)
        scanned |= _add_corpus(plan, name, corpus)
    for name in config.experiments:
        _add_experiment(plan, name, scanned)
    plan.add_task("report", "all", tasks.ReportTask(config=config))
    plan.add_task("publish", "all", tasks.Task())
    return plan


def _add_corpus(plan: TaskPlan, name: str, corpus: AnyCorpus) -> dict[str, checks.ScannedCorpus]:
    """Return the scanned corpus by `name`, or nothing for one that has yet to be generated."""
    scanned, label_digest, non_utf8_paths = {}, "", []
    if corpus.synthetic:
        plan.listings[name] = _plan_synthetic_listings(name, corpus)
        task = tasks.CorpusTask(corpus=corpus.drop_views(), listings=plan.listings[name])
        plan.add_task("generate", name, task, READERS[corpus.format])
    else:
        inventory = scan_corpus(corpus)
        non_utf8_paths = _exclude_non_utf8_paths(inventory)
        checks.check_corpus(name, corpus, inventory)
        plan.listings[name] = _write_listings(plan, name, corpus, inventory)
        label_files = get_file_contents(f"{name}~labels", map(str, inventory.label_files))
        label_digest = hash_text(json.dumps([label_files, inventory.excluded, inventory.notes]))
        state = [label_digest, plan.listings[name]["audio"]]
        scanned[name] = checks.ScannedCorpus(corpus, inventory, state)
    cuts_task = tasks.CutsTask(
        vad=corpus.vad if corpus.segmentation == "vad" else None,
        windows=corpus.windows if corpus.segmentation == "windows" else None,
        remainder_vad=corpus.vad if corpus.segmentation == "given" else None,
    )
    plan.add_task("cuts", name, cuts_task)
    task = tasks.CorpusTask(corpus=corpus.drop_views(), state=label_digest)
    plan.add_task("segments", name, task, READERS[corpus.format])
    sources = {view_name: view.source for view_name, view in corpus.views.items()}
    excluded_task = tasks.ExcludedTask(sources=sources, non_utf8_paths=non_utf8_paths)
    plan.add_task("excluded", name, excluded_task)
    return scanned


def _exclude_non_utf8_paths(inventory: Inventory) -> list[Exclusion]:
    """No table can store a path that is not UTF-8, as in old archives from Windows."""
    exclusions = {
        recording.id: Exclusion(escape_path(path), "", NOT_UTF8_REASON)
        for recording in inventory.recordings
        for path in recording.files.values()
        if escape_path(path) != path
    }
    inventory.recordings = [r for r in inventory.recordings if r.id not in exclusions]
    inventory.excluded += exclusions.values()
    inventory.unusable += exclusions.values()
    return list(exclusions.values())


def _add_view(plan: TaskPlan, subject: str, view: AnyView) -> None:
    task = tasks.ViewTask(view=view, state=_hash_local_checkpoint(subject, view))
    entry = EXTRACTORS[view.extractor]
    if view.checkpoint:
        plan.add_task("weights", subject, task, entry.fetcher, entry.resolve_defaults)
    if isinstance(view, AudioView):
        plan.add_task("audio_features", subject, task, entry.extractor)
    elif not isinstance(view, FrameView):
        task = tasks.ViewTask(view=view, state=hash_path(subject, view.path))
        plan.add_task("table_features", subject, task)
    elif view.source == "video":
        plan.add_task("video_part", subject, task, entry.extractor)
        plan.add_task("video_frames", subject, task, entry.extractor)
        plan.add_task("frame_features", subject, task, entry.summariser)
    else:
        plan.add_task("frame_features", subject, task, entry.extractor, entry.summariser)
    plan.add_task("features", subject, tasks.ViewTask(view=view, name=subject))
    plan.add_task("features_csv", subject, tasks.Task())


def _add_prepared_view(plan: TaskPlan, subject: str, view: AnyView, condition: Condition) -> None:
    base_subject, extractor = subject.partition("~")[0], EXTRACTORS[view.extractor].extractor
    state = _hash_local_checkpoint(base_subject, view)
    task = tasks.ViewTask(view=view, condition=condition, state=state)
    plan.add_task("audio_features", subject, task, extractor)
    plan.add_task("features", subject, task.model_copy(update={"name": subject}))
    if condition == "degraded":
        task = tasks.ViewTask(view=view, state=state)
        plan.add_task("probe_features", base_subject, task, extractor)


def _hash_local_checkpoint(subject: str, view: AnyView) -> str:
    """Hash a whole checkpoint directory, whose config.json affects the features too."""
    if view.checkpoint and (directory := Path(view.checkpoint).expanduser()).is_dir():
        return hash_path(subject, directory)
    return ""


def _add_experiment(plan: TaskPlan, name: str, scanned: dict[str, checks.ScannedCorpus]) -> None:
    config = plan.config
    settings = config.experiments[name].model_copy(update={"views": config.list_views(name)})
    files = plan.experiment_files[name] = resolve_sources(config, name, plan.listings)
    checks.check_experiment(name, settings, files, scanned)
    stored = [str(path) for k, path in files.models.items() if not config.find_model_producer(k)]
    state = hash_text(json.dumps(get_file_contents(f"{name}~models", stored))) if stored else ""
    task = tasks.ExperimentTask(sources=files, experiment=settings, state=state)

    def add_job(job: str, task: tasks.Task, *steps: str) -> None:
        plan.add_task(job, name, task, *list_steps(settings, "split", *steps))

    # No run depends on the number of `seeds` or on `groups`, so editing these keeps finished runs.
    is_seeded = isinstance(settings, SeededExperiment)
    run_settings = settings.model_copy(update={"seeds": 1} if is_seeded else {"groups": []})
    run_task = task.model_copy(update={"experiment": run_settings})
    if is_seeded:
        add_job("seed", run_task, "run_seed")
    else:
        add_job("train", run_task)
        add_job("comparison", run_task)
        plan.add_task("timelines", name, run_task)
    if files.shared:
        add_job("selection", run_task)
    for corpus in files.lenders:
        subject = f"{corpus.name}/{get_statistics_id(corpus, settings)}"
        source = plan.source_corpora[subject] = to_canonical_source(corpus)
        source_task = tasks.SourceStatisticsTask(
            source=source, target=settings.target, target_type=settings.target_type
        )
        plan.add_task("loans", subject, source_task)
    add_job("scores", task, "join_runs", "select_predictions")
    add_job("summary", task, "join_runs", "summarise", "draw")


def _list_sources(corpus: CorpusSettings) -> list[str]:
    return sorted({"audio", *(view.source for view in corpus.views.values())})


def _write_listings(
    plan: TaskPlan, name: str, corpus: CorpusSettings, inventory: Inventory
) -> Listings:
    contents = get_input_contents(name, inventory.recordings, _list_sources(corpus))
    audio_shards = make_audio_shards(inventory.recordings, contents)
    listings: Listings = {source: {} for source in _list_sources(corpus)}
    for source in listings:
        shards = audio_shards
        if source == "video":
            # Face tracking costs far more per recording, and must survive changes to the audio.
            videos = [recording for recording in inventory.recordings if source in recording.files]
            shards, jobs = plan_video_jobs(corpus.views, videos, contents)
            plan.video_jobs |= {f"{name}/{view_name}": jobs[view_name] for view_name in jobs}
        for shard, recordings in shards.items():
            text = format_listing(recordings, source, contents)
            listings[source][shard] = write_content_addressed(f"{source}.{name}.{shard}", text)
    return listings


def _plan_synthetic_listings(name: str, corpus: CorpusSettings) -> Listings:
    """Return the paths at which the job `generate` will write one listing for each source."""
    return {
        source: {"s": SYNTHETIC_LISTING.format(corpus=name, source=source)}
        for source in _list_sources(corpus)
    }
