"""Replaces Snakemake's terminal output by progress, warnings and a summary. The log has it all."""

import logging
import os
import select
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue
from typing import Any

from snakemake.logging import logger
from snakemake.shell import shell

from affectflow.commands.run.progress import Progress
from affectflow.commands.run.summary import RUN_SUMMARY
from affectflow.commands.run.terminal import Console, StreamCapture, get_message_template
from affectflow.core.formatting import format_count
from affectflow.errors import ERROR_PREFIX
from affectflow.workflow.run_state import remove_snakemake_backups

POLL_SECONDS = 0.2
# Without a terminal there is no status line, so progress is printed this many times.
PROGRESS_LINE_COUNT = 5
# The warnings' part of `summary.MAX_ROWS`: during the run, after it, and for one warning.
MAX_IMMEDIATE_ROWS, MAX_DEFERRED_ROWS, MAX_WARNING_ROWS = 9, 7, 4


class WarningPrinter:
    """Prints distinct warnings at once up to a row limit, and the remainder grouped at the end."""

    def __init__(self, console: Console) -> None:
        self._console, self._free_rows, self._is_truncated = console, MAX_IMMEDIATE_ROWS, False
        self._seen: set[str] = set()
        self._deferred_by_template: dict[str, list[str]] = {}

    def add_warning(self, message: str) -> None:
        if message not in self._seen and not self._print_if_fits(message):
            self._deferred_by_template.setdefault(get_message_template(message), []).append(message)
        self._seen.add(message)

    def print_deferred(self, log_path: str) -> None:
        """Print the latest groups first, since the last job reports where a user's edits are."""
        self._free_rows, omitted_count = MAX_DEFERRED_ROWS, 0
        for first, *similar in reversed(self._deferred_by_template.values()):
            suffix = f" (and {len(similar):,} like it)" if similar else ""
            omitted_count += len(similar) + (not self._print_if_fits(first + suffix))
        if omitted_count or self._is_truncated:
            notes = format_count(omitted_count, "more note")
            hint = f"For {notes if omitted_count else 'the notes in full'}, see {log_path}"
            self._console.print_lines(self._console.layout.wrap_text(hint))

    def _print_if_fits(self, message: str) -> bool:
        layout = self._console.layout
        lines = layout.wrap_text(f"Note: {message}", MAX_WARNING_ROWS, "  ")
        if layout.count_rows(lines) > self._free_rows:
            return False
        self._free_rows -= layout.count_rows(lines)
        self._is_truncated |= lines != layout.wrap_text(f"Note: {message}", indent="  ")
        self._console.print_lines(lines)
        return True


class ConsoleReporter:
    """Snakemake's threads queue their log records. One thread drains the queue and prints.

    This is no logger plug-in, because a plug-in does not receive the jobs' output, learns the log
    file's path only at the end, and runs in a thread that cannot install signal handlers.
    """

    def __init__(self) -> None:
        self._stdout, self._stderr = StreamCapture(sys.stdout), StreamCapture(sys.stderr)
        self._console = Console(self._stdout.original, self._stderr.original)
        self._progress, self._warnings = Progress(), WarningPrinter(self._console)
        self._records: SimpleQueue[logging.LogRecord] = SimpleQueue()
        self._printed_keys: set[object] = set()
        self._log_path: Path | None = None
        self._signal_number, self._is_finished = 0, False

    def report_run(self, heading: str, run_snakemake: Callable[[], bool]) -> int:
        """Call `run_snakemake` while showing its progress, and return the exit status."""
        self._console.print_lines(self._console.layout.wrap_text(heading, max_rows=2))
        RUN_SUMMARY.prints_at_exit = False
        logger.addFilter(self._filter_log_record)
        poller = threading.Thread(target=self._poll_until_finished, daemon=True)
        poller.start()
        succeeded = False
        try:
            self._install_signal_handlers()
            with suppress(KeyboardInterrupt, SystemExit):
                succeeded = run_snakemake()
        finally:
            self._is_finished = True
            print(flush=True)  # Wakes the poller.
            poller.join()
            self._drain_queue()
            self._stdout.restore_stream()
            self._stderr.restore_stream()
            self._console.set_status("")
        return self._print_outcome(succeeded)

    def _print_outcome(self, succeeded: bool) -> int:
        """Print the results, the interruption or the errors, and return the exit status."""
        console, layout, progress = self._console, self._console.layout, self._progress
        log_path = os.path.relpath(self._log_path) if self._log_path else ""
        self._warnings.print_deferred(log_path)
        if succeeded:
            duration = f"Finished in {progress.elapsed}."
            message = duration if progress.job_count else "There was nothing to do."
            console.print_lines([layout.format_row(message)])
            RUN_SUMMARY.print_results(console)
            return 0
        if self._signal_number:
            if self._log_path and progress.job_count:
                remove_snakemake_backups(self._log_path.parents[2])
            # The user may have stopped the run because a job had failed.
            RUN_SUMMARY.print_logged_failures(console)
            message = "Stopped. Run the same command to go on from here."
            console.print_lines(layout.wrap_text(message), is_error=True)
            return 128 + self._signal_number
        # The log adds nothing to a config error.
        needs_log = log_path and (RUN_SUMMARY.failures or not RUN_SUMMARY.failures.stderr_causes)
        RUN_SUMMARY.print_failures(console, f"Snakemake's log is {log_path}" if needs_log else "")
        return 1

    def _filter_log_record(self, record: logging.LogRecord) -> bool:
        """Queue `record` and mute the stream handler. Snakemake would remove a handler of ours."""
        for handler in logger.handlers:
            if isinstance(handler, logging.FileHandler):
                self._log_path = Path(handler.baseFilename)
            else:
                handler.setLevel(sys.maxsize)
        if getattr(record, "event", None) == "run_info":
            # The scheduler has just installed a SIGTERM handler that waits for running jobs.
            self._install_signal_handlers()
        RUN_SUMMARY.failures.handle_record(record)
        self._records.put(record)
        return True

    def _install_signal_handlers(self) -> None:
        for signal_number in (signal.SIGINT, signal.SIGTERM):
            if signal.getsignal(signal_number) != signal.SIG_IGN:
                signal.signal(signal_number, self._handle_signal)

    def _handle_signal(self, signal_number: int, _: object) -> None:
        """On KeyboardInterrupt Snakemake cancels cluster jobs. The poller terminates local ones."""
        if not self._is_finished:
            self._signal_number = signal_number
            raise KeyboardInterrupt

    def _poll_until_finished(self) -> None:
        while not self._is_finished:
            select.select([self._stdout.read_fd, self._stderr.read_fd], [], [], POLL_SECONDS)
            self._drain_queue()
            for job_id in self._progress.running_jobs if self._signal_number else ():
                shell.terminate(job_id)
            activity = "Stopping" if self._signal_number else ""
            self._console.set_status(self._progress.format_status(activity))

    def _drain_queue(self) -> None:
        """Process the queued log records, and then the captured output of the jobs."""
        while not self._records.empty():
            self._handle_record(self._records.get())
        stdout, stderr = self._stdout.read_lines(), self._stderr.read_lines()
        if self._log_path and (stdout or stderr):
            # Snakemake logs only its own records.
            with suppress(OSError), self._log_path.open("a", encoding="utf-8") as log:
                log.writelines(f"{text}\n" for text in (stdout, stderr) if text)
        warnings, *causes = stderr.split(ERROR_PREFIX)
        RUN_SUMMARY.failures.stderr_causes += map(str.strip, causes)
        # After a signal, stderr only reports that the jobs were terminated.
        for line in f"{stdout}\n{'' if self._signal_number else warnings}".split("\n"):
            if line.strip() and not self._progress.parse_progress_line(line):
                self._warnings.add_warning(line)

    def _handle_record(self, record: Any) -> None:
        progress, event = self._progress, getattr(record, "event", None)
        if event == "job_error" and (job := progress.running_jobs.get(record.jobid)):
            # Other jobs may run for hours, so the user learns of a failure at once.
            self._print_status_once("failure", f"Failed: {job.activity}")
        progress.handle_record(record)
        if event == "job_info" and not self._console.is_interactive:
            job = progress.running_jobs[record.jobid]
            stage = int(PROGRESS_LINE_COUNT * progress.fraction)
            self._print_status_once("download" if job.rule == "weights" else stage, job.activity)
        elif record.levelno == logging.WARNING:
            self._warnings.add_warning(" ".join(str(record.msg).split()))

    def _print_status_once(self, key: object, activity: str) -> None:
        if key not in self._printed_keys and not self._signal_number:
            self._printed_keys.add(key)
            status = self._progress.format_status(activity)
            self._console.print_lines([self._console.layout.format_row(status)])
