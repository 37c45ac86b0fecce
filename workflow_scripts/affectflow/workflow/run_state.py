"""Recover from killed runs and failed jobs, and exit cleanly on an input error."""

import atexit
import os
import shutil
import socket
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any

import psutil
from snakemake.jobs import Job
from snakemake.persistence import PersistenceBase

from affectflow.core.files import HOST_ID, TEMPORARY_NAME, describe_full_disk
from affectflow.errors import ERROR_PREFIX, InputError

LOCK_DIRECTORY = Path(".snakemake/locks")
# Another host's processes cannot be inspected. No job leaves a file unwritten for this long.
OTHER_HOST_EXPIRY_SECONDS = 30 * 24 * 3600


@contextmanager
def exit_on_input_error() -> Iterator[None]:
    """Print the error and exit, in place of Snakemake's traceback through the Snakefile."""
    try:
        yield
    except (InputError, OSError) as error:
        print(f"{ERROR_PREFIX}{describe_full_disk(error) or error}", file=sys.stderr, flush=True)
        sys.exit(1)


@cache
def clear_stale_locks() -> None:
    """Remove Snakemake's locks if all their owners are dead, and record this process as an owner.

    Only owners on this host can be checked: on many clusters, `flock` is local to a node.
    """
    host = socket.gethostname()
    owners = [path.stem.rpartition(".") for path in LOCK_DIRECTORY.glob("*.run")]
    if owners and all(name == host and _is_process_dead(int(pid)) for name, _, pid in owners):
        shutil.rmtree(LOCK_DIRECTORY, ignore_errors=True)
        remove_snakemake_backups(Path())
    LOCK_DIRECTORY.mkdir(parents=True, exist_ok=True)
    owner_file = LOCK_DIRECTORY.absolute() / f"{host}.{os.getpid()}.run"
    owner_file.touch()
    atexit.register(owner_file.unlink, missing_ok=True)


def remove_stale_temporary_files(*directories: Path) -> None:
    """Delete the temporary files that `replace_atomically` left when its process was killed."""
    for parent, _, names in chain.from_iterable(directory.walk() for directory in directories):
        for match in filter(None, map(TEMPORARY_NAME.match, names)):
            path = parent / match.string
            with suppress(OSError):
                if match["host"] in (HOST_ID, None):
                    is_stale = _is_process_dead(int(match["pid"]))
                else:
                    is_stale = time.time() - path.lstat().st_ctime > OTHER_HOST_EXPIRY_SECONDS
                if is_stale:
                    path.unlink()


def remove_snakemake_backups(directory: Path) -> None:
    """Delete Snakemake's backups of `update()` outputs, which block a run after a kill."""
    shutil.rmtree(directory / ".snakemake/backups/results", ignore_errors=True)


def _is_process_dead(pid: int) -> bool:
    try:
        return pid == os.getpid() or psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.Error as error:
        return isinstance(error, psutil.NoSuchProcess)


@cache
def mark_failed_jobs_incomplete() -> None:
    """Patch Snakemake to treat a failed job like a killed one, so that it runs again.

    Snakemake records a failed job's inputs as if it had succeeded. If older results exist
    downstream, the next run then takes them for up to date. No setting changes this.
    """
    postprocess, finished, failed_jobs = Job.postprocess, PersistenceBase.finished, set()

    async def track_failure(job: Any, *args: Any, **kwargs: Any) -> None:
        if kwargs.get("error"):
            failed_jobs.add(job)
        try:
            await postprocess(job, *args, **kwargs)
        finally:
            failed_jobs.discard(job)

    async def record_success(persistence: Any, job: Any) -> None:
        if job not in failed_jobs:
            await finished(persistence, job)

    Job.postprocess, PersistenceBase.finished = track_failure, record_success
