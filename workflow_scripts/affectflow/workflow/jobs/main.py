"""Run the job of a task, with its output redirected and its error reported."""

import argparse
import faulthandler
import importlib
import inspect
import json
import os
import sys
import traceback
from contextlib import suppress
from pathlib import Path
from typing import Any, get_origin

from affectflow.core.collector import pause_garbage_collection
from affectflow.core.files import describe_full_disk
from affectflow.errors import ERROR_PREFIX, InputError


def run_job(argv: list[str]) -> int:
    """Return the exit status of the job whose task, log, inputs and outputs `argv` names."""
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("task", type=Path)
    parser.add_argument("--log", type=Path, required=True)
    arguments, job_argv = parser.parse_known_args(argv)
    job = json.loads(arguments.task.read_bytes())["job"]
    if job != "weights":
        os.environ["HF_HUB_OFFLINE"] = "1"

    # Standard error, where libraries log, goes to the log file. Standard output is for the user.
    sys.stdout = os.fdopen(1, "w", 1, sys.stdout.encoding, "backslashreplace", closefd=False)
    terminal = os.fdopen(os.dup(2), "w", errors="backslashreplace")
    try:
        os.dup2(os.open(arguments.log, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o666), 2)
        faulthandler.enable()
        with pause_garbage_collection():
            run = importlib.import_module(f"affectflow.workflow.jobs.{job}").run
            job_arguments = _parse_job_arguments(run, arguments.task, job_argv)
        run(**job_arguments)
    except Exception as error:
        cause = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
        cause = describe_full_disk(error) or cause
        print(f"{ERROR_PREFIX}{cause}", file=terminal, flush=True)
        with suppress(OSError):
            print(f"{traceback.format_exc()}{ERROR_PREFIX}{cause}", file=sys.stderr, flush=True)
        return 1
    return 0


def _parse_job_arguments(run: Any, task_path: Path, argv: list[str]) -> dict[str, Any]:
    """Return the arguments of `run`: its task, and an option of `argv` for each other parameter."""
    from affectflow.workflow.code_digest import get_versions

    parser, arguments = argparse.ArgumentParser(allow_abbrev=False), {}
    for name, parameter in inspect.signature(run).parameters.items():
        if name == "task":
            task = parameter.annotation.model_validate_json(task_path.read_bytes())
            arguments[name] = task
            if os.environ.get("AFFECTFLOW_PYTHON") != sys.executable:
                # The task has the versions of Snakemake's environment, but this is conda's.
                task.versions = get_versions(task.libraries)
        elif get_origin(parameter.annotation) is list:
            parser.add_argument(f"--{name}", type=Path, nargs="*", required=True)
        else:
            parser.add_argument(f"--{name}", type=parameter.annotation, required=True)
    return arguments | vars(parser.parse_args(argv))
