"""Publish the experiments that finished, after a run in which other jobs failed.

The rules `report` and `publish` need every experiment, so Snakemake never starts them then. Their
jobs are run here instead, on the inputs that are up to date.
"""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from affectflow.workflow import paths
from affectflow.workflow.config import Config
from affectflow.workflow.state import write_content_addressed
from affectflow.workflow.tasks import ReportTask

OWNER_DIRECTORY = re.compile(r"results/(?:work/)?((?:corpora|experiments)/[^/]+)/")


def publish_partial_results(workflow: Any, config: Config) -> str:
    """Return a summary for the terminal, or '' if the run was interrupted or had other targets."""
    dag, scheduler = workflow.dag, workflow.scheduler
    jobs = {str(path): job for job in dag.jobs for path in job.output}
    report, publish = jobs.get(paths.get_staging_path(paths.REPORT)), jobs.get(paths.PUBLISHED)
    pending_jobs = set(dag.needrun_jobs())
    if not (report and publish) or scheduler.running:
        return ""
    if publish not in pending_jobs or publish in scheduler.failed:
        return ""

    inputs = [str(path) for path in [*report.input, *publish.input] if jobs.get(path) is not report]
    incomplete = {
        _get_owner(path)
        for path in inputs
        if jobs.get(path) in pending_jobs or not Path(path).exists()
    }
    unfinished = [name for name in config.experiments if f"experiments/{name}" in incomplete]
    finished = [name for name in config.experiments if name not in unfinished]
    summary = f"Did not finish: {', '.join(unfinished)}. " if unfinished else ""
    if not finished:
        return summary.strip()

    # The report describes an experiment together with all views of its corpora.
    omitted = incomplete | {
        f"experiments/{name}"
        for name in finished
        if any(f"corpora/{corpus}" in incomplete for corpus in config.list_corpora(name))
    }
    has_report = any(f"experiments/{name}" not in omitted for name in finished)
    files = _exclude(publish.input.finished, incomplete)
    try:
        # Without this marker, the next run publishes again even if it finds nothing else to do.
        Path(paths.PUBLISHED).unlink(missing_ok=True)
        has_report = has_report and report not in scheduler.failed and _run_report(report, omitted)
        files = [path for path in files if has_report or jobs[path] is not report]
        is_published = _run_job(publish.input.task, publish.log[0], {"finished": files})
    finally:
        Path(paths.get_staging_path(paths.REPORT)).unlink(missing_ok=True)
    if not is_published:
        return summary.strip()
    summary += f"Finished and saved in results/experiments: {', '.join(finished)}. "
    if has_report:
        return f"{summary}{paths.REPORT} shows what finished."
    return f"{summary}The report was not renewed."


def _get_owner(path: str) -> str:
    """Return `corpora/<name>` or `experiments/<name>`, or '' for a path of the whole run."""
    return match[1] if (match := OWNER_DIRECTORY.match(path)) else ""


def _exclude(files: Iterable[str], owners: set[str]) -> list[str]:
    return [str(path) for path in files if _get_owner(str(path)) not in owners]


def _run_report(job: Any, omitted: set[str]) -> bool:
    task = ReportTask.model_validate_json(Path(job.input.task).read_bytes())
    task.omitted = sorted(omitted)
    options = {key: _exclude(files, omitted) for key, files in job.input.items() if key != "task"}
    options["pages"] = [str(job.output.page), *_exclude(job.output.copies, omitted)]
    options["tables"] = _exclude(job.output.tables, omitted)
    for directory in options["tables"]:
        shutil.rmtree(directory, ignore_errors=True)
    task_path = write_content_addressed("report.incomplete", task.model_dump_json())
    return _run_job(task_path, job.log[0], options)


def _run_job(task: str, log: str, options: dict[str, list[str]]) -> bool:
    command = [sys.executable, "-P", os.environ["AFFECTFLOW_LAUNCHER"], task, f"--log={log}"]
    for name, files in options.items():
        command += [f"--{name}", *files]
    return subprocess.run(command).returncode == 0
