"""The causes of a failed run, from the jobs' logs, stderr and Snakemake's log records."""

import logging
import os
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

from affectflow.commands.run.terminal import get_message_template
from affectflow.core.files import FULL_DISK_MESSAGE, describe_full_disk
from affectflow.core.formatting import format_count
from affectflow.errors import ERROR_PREFIX

TEST_WRITE_BYTES = 2**20
UNKNOWN_CAUSE = (
    "a step ended without saying why. It may have been killed for lack of memory or time."
)
LOCKED_CAUSE = (
    "another run is using this folder. Wait for it to end. If it was killed, or ran on a machine "
    "that has since gone down, run once with --unlock."
)


def hide_full_disk_tracebacks() -> None:
    """Suppress the traceback that Snakemake prints for each failed write, including its log's."""
    logging.raiseExceptions = False
    logging.getLogger("snakemake.logging").addFilter(_replace_full_disk_traceback)


def _replace_full_disk_traceback(record: logging.LogRecord) -> bool:
    if getattr(record, "event", None) == "error" and (text := describe_full_disk(sys.exception())):
        record.msg, record.args = f"{ERROR_PREFIX}{text}", ()
    return True


class FailureCollector:
    """Collects a run's errors. It is truthy if a job failed."""

    def __init__(self) -> None:
        self.stderr_causes: list[str] = []
        """Config errors, and the errors of jobs that could not write their log."""
        self._failed_jobs: dict[int, tuple[Path, str]] = {}
        """By job id, the log path and the cluster scheduler's message."""
        self._snakemake_errors: list[str] = []

    def __bool__(self) -> bool:
        # A full disk can fail a job in Snakemake's own bookkeeping, with no `job_error` record.
        is_disk_full = FULL_DISK_MESSAGE.partition("{")[0] in " ".join(self._snakemake_errors[:-1])
        return bool(self._failed_jobs) or is_disk_full

    def handle_record(self, record: Any) -> bool:
        """Store any error in `record`. Return True, so that this can be a logging filter."""
        match getattr(record, "event", None):
            case "job_error":
                log_path = Path(record.log[0] if record.log else ".snakemake/log").absolute()
                self._failed_jobs[record.jobid] = log_path, (record.rule_msg or "").strip()
            case "job_finished":  # A retry succeeded.
                self._failed_jobs.pop(record.job_id, None)
            case "error" if getattr(record, "exception", "") == "LockException":
                self._snakemake_errors.append(LOCKED_CAUSE)
            case "error":
                self._snakemake_errors.append(str(record.msg).strip().removeprefix(ERROR_PREFIX))
        return True

    def list_logged_causes(self, directory: Path) -> list[str]:
        """List the causes in the failed jobs' logs, which Snakemake's own output lacks."""
        causes = [(_read_cause(path), path) for path, _ in self._failed_jobs.values()]
        return _prepend_disk_error(_merge_similar([pair for pair in causes if pair[0]]), directory)

    def list_causes(self, directory: Path) -> list[str]:
        """List each failed job's cause, else the last on stderr, else Snakemake's first error."""
        logged = {path: _read_cause(path) for path, _ in self._failed_jobs.values()}
        unlogged = [cause for cause in self.stderr_causes if cause not in logged.values()]
        job_causes = []
        for path, message in self._failed_jobs.values():
            fallback = UNKNOWN_CAUSE + (f" The scheduler said: {message}" if message else "")
            job_causes.append((logged[path] or (unlogged[-1] if unlogged else fallback), path))
        causes = _merge_similar(job_causes) or self.stderr_causes[-1:] or self._snakemake_errors[:1]
        return _prepend_disk_error(causes, directory)


def _read_cause(log_path: Path) -> str:
    """Return the last error message in a job's log, or an empty string."""
    with suppress(OSError):
        _, separator, cause = log_path.read_text(errors="replace").rpartition(ERROR_PREFIX)
        return cause.strip() if separator else ""
    return ""


def _merge_similar(causes: list[tuple[str, Path]]) -> list[str]:
    """Format the first (cause, log path) of each message template, with a count of the others."""
    groups: dict[str, list[str]] = {}
    for cause, path in causes:
        message = f"{cause} [{os.path.relpath(path)}]"
        groups.setdefault(get_message_template(cause), []).append(message)
    return [
        f"{first} {format_count(len(similar), 'more step')} failed like this." if similar else first
        for first, *similar in groups.values()
    ]


def _prepend_disk_error(causes: list[str], working_directory: Path) -> list[str]:
    """Prepend the error of a test write, since on a full disk no job could log its cause."""
    for path in filter(Path.is_dir, (working_directory / n for n in ("results", ".snakemake"))):
        try:
            with tempfile.TemporaryFile(dir=path) as file:
                file.write(os.urandom(TEST_WRITE_BYTES))
                os.fsync(file.fileno())
        except OSError as error:
            message = describe_full_disk(error) or (
                f"cannot write in {path}: {error.strerror}. Mend that, and run the same command."
            )
            return [message, *(cause for cause in causes if not cause.startswith(message))]
    return causes
