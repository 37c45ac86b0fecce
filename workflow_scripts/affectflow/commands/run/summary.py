"""The summary that ends a run, both under `affectflow run` and under plain Snakemake."""

import atexit
import csv
import os
import sys
import textwrap
from collections import deque
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, Self

from snakemake.logging import logger

from affectflow.commands.run.failures import FailureCollector
from affectflow.commands.run.terminal import Console, Layout
from affectflow.core.formatting import format_count
from affectflow.core.types import Exclusion, count_by_cause
from affectflow.errors import ERROR_PREFIX
from affectflow.report.tables import Findings
from affectflow.workflow import paths
from affectflow.workflow.config import Config
from affectflow.workflow.publishing import find_stale_csvs

# Keeps a run's output under 60 rows, including what `make` prints. The other limits apportion it.
MAX_ROWS = 55
MAX_CAVEAT_ROWS, MAX_EXCLUSION_ROWS, MAX_PARTIAL_SUMMARY_ROWS = 5, 6, 8
MAX_REASON_LENGTH, MAX_LIST_LENGTH = 120, 5


class ExperimentSummary(NamedTuple):
    name: str
    sentences: list[str]
    """The headline, and then the other findings in order of importance."""
    score: str
    caveats: str = ""

    @classmethod
    def from_findings(cls, name: str, findings: Findings) -> Self:
        head = findings.headline
        score = f"{head.measure} {head.score}" + f", against {head.against}" * bool(head.against)
        return cls(name, [head.sentence, *findings.answers], score, " ".join(findings.caveats))

    def format_headline(self, layout: Layout) -> list[str]:
        lines = layout.wrap_text(f"{self.name}: {self.sentences[0]}", indent="  ")
        if self.caveats:
            lines += layout.wrap_text(f"  Caution: {self.caveats}", MAX_CAVEAT_ROWS, "    ")
        return lines

    @property
    def flagged_name(self) -> str:
        """The name for the formats that omit the caveats."""
        return f"{self.name} (caveats in the report)" if self.caveats else self.name


def format_experiments(
    summaries: list[ExperimentSummary], layout: Layout, max_rows: int
) -> list[str]:
    """Use the first format that fits `max_rows`: findings, headlines, scores, or some scores."""
    blocks = [["", *summary.format_headline(layout)] for summary in summaries]
    free_rows = max_rows - sum(map(layout.count_rows, blocks))
    if free_rows >= 0 or not summaries:
        # Add findings round-robin. An experiment stops at its first finding that does not fit.
        queue = deque(zip(blocks, (summary.sentences[1:] for summary in summaries), strict=True))
        while queue:
            block, sentences = queue.popleft()
            lines = layout.wrap_text(f"  - {sentences[0]}", indent="    ") if sentences else []
            if lines and layout.count_rows(lines) <= free_rows:
                free_rows -= layout.count_rows(lines)
                block += lines
                queue.append((block, sentences[1:]))
        return [line for block in blocks for line in block]
    lines = [""]
    for summary in summaries:
        lines += layout.wrap_text(f"{summary.flagged_name}: {summary.sentences[0]}", indent="  ")
    if layout.count_rows(lines) <= max_rows:
        return lines
    lines = ["", *(layout.format_row(f"{s.flagged_name}: {s.score}") for s in summaries)]
    if len(lines) <= max_rows:
        return lines
    lines = lines[: max(max_rows - 1, 1)]
    omitted = format_count(len(summaries) - len(lines) + 1, "more experiment")
    return [*lines, layout.format_row(f"The report has {omitted}.")]


class RunSummary:
    """Prints the results or the errors of the workflow that the Snakefile attaches."""

    def __init__(self) -> None:
        self.failures = FailureCollector()
        self.prints_at_exit = True
        """False if `affectflow run` prints the summary, or if the exit hook is registered."""
        self.partial_summary = ""
        """After a failure, a message on which experiments finished."""
        self._workflow: Any = None
        self._directory = Path()

    def attach_workflow(self, workflow: Any, config: Config) -> None:
        self._workflow, self._config, self._directory = workflow, config, Path.cwd()
        if self.prints_at_exit and workflow.is_main_process:
            self.prints_at_exit = False
            # Snakemake's `onsuccess` is skipped when there is nothing to do.
            atexit.register(self._print_at_exit)
            logger.addFilter(self.failures.handle_record)

    def print_results(self, console: Console) -> None:
        """Print the results that this run produced or found to be up to date."""
        if not self._is_complete():
            return
        outputs = {str(path) for job in self._workflow.dag.jobs for path in job.output}
        outputs = {path for path in outputs if (self._directory / path).exists()}
        config, layout, summaries, has_synthetic = self._config, console.layout, [], False
        for name in config.experiments:
            if (path := paths.SUMMARY.format(experiment=name)) in outputs:
                findings = Findings.model_validate_json((self._directory / path).read_bytes())
                is_synthetic = any(config.corpora[c].synthetic for c in config.list_corpora(name))
                title = f"{name} (synthetic)" if is_synthetic else name
                summaries.append(ExperimentSummary.from_findings(title, findings))
                has_synthetic |= is_synthetic

        console.print_lines(self._format_exclusions(outputs, layout))
        stale_paths = find_stale_csvs(config, self._directory, outputs)[:MAX_LIST_LENGTH]
        relative_paths = map(self._format_path, stale_paths)
        messages = [f"{path} is out of date. A whole run renews it." for path in relative_paths]
        if has_synthetic:
            messages.append("Synthetic data shows that the plumbing works, and nothing more.")
        if paths.REPORT in outputs:
            messages.append(f"The report is {self._format_path(paths.REPORT)}")
        else:
            messages.append("That was part of the workflow, so the report was not renewed.")
        footer = ["", *(line for message in messages for line in layout.wrap_text(message))]
        free_rows = MAX_ROWS - console.row_count - layout.count_rows(footer)
        console.print_lines(format_experiments(summaries, layout, free_rows) + footer)

    def print_failures(self, console: Console, log_hint: str) -> None:
        """Print the causes of the failure, dividing the free rows among them, and `log_hint`."""
        layout, causes = console.layout, self.failures.list_causes(self._directory)
        footer = self._format_partial_summary(layout)
        footer += layout.wrap_text(log_hint) if log_hint else []
        if omitted_count := len(causes[MAX_LIST_LENGTH:]):
            omitted = format_count(omitted_count, "other way")
            footer.insert(0, layout.format_row(f"Steps also failed in {omitted}."))
        causes = causes[:MAX_LIST_LENGTH] or ["the run failed."]
        for index, cause in enumerate(causes):
            free_rows = MAX_ROWS - console.row_count - layout.count_rows(footer)
            _print_error(console, cause, max(free_rows // (len(causes) - index), 1))
        console.print_lines(footer, is_error=True)

    def print_logged_failures(self, console: Console) -> None:
        """Print the causes that failed jobs wrote to their logs."""
        for cause in self.failures.list_logged_causes(self._directory)[-MAX_LIST_LENGTH:]:
            _print_error(console, cause, MAX_ROWS)

    def _print_at_exit(self) -> None:
        console = Console(sys.stdout, sys.stderr)
        if self.failures:
            self.print_logged_failures(console)
            console.print_lines(self._format_partial_summary(console.layout), is_error=True)
        else:
            self.print_results(console)

    def _format_partial_summary(self, layout: Layout) -> list[str]:
        summary = self.partial_summary.replace("results/", f"{self._format_path('results')}/")
        return layout.wrap_text(summary, MAX_PARTIAL_SUMMARY_ROWS) if summary else []

    def _is_complete(self) -> bool:
        """Return whether all jobs ran. A `--list-*` flag or a lock error leaves no scheduler."""
        workflow = self._workflow
        if workflow is None or workflow.scheduler is None or workflow.dryrun or workflow.touch:
            return False
        has_pending_jobs = any(True for _ in workflow.dag.needrun_jobs())
        return not (has_pending_jobs or workflow.remote_execution_settings.immediate_submit)

    def _format_exclusions(self, outputs: set[str], layout: Layout) -> list[str]:
        """Format a note for each corpus with exclusions in `outputs`, the most affected first."""
        tables = [
            (corpus, path, exclusions)
            for corpus in self._config.corpora
            if (path := paths.EXCLUDED.format(corpus=corpus)) in outputs
            and (exclusions := _read_exclusions(self._directory / paths.get_staging_path(path)))
        ]
        tables.sort(key=lambda table: -len(table[2]))
        lines: list[str] = []
        for index, (corpus, path, exclusions) in enumerate(tables):
            details = f"{_describe_exclusions(exclusions)} See {self._format_path(path)}"
            note_lines = layout.wrap_text(f"Note: {corpus}: {details}", MAX_EXCLUSION_ROWS, "  ")
            if layout.count_rows(lines + note_lines) > MAX_EXCLUSION_ROWS:
                count = len(tables) - index
                omitted = f"{count:,} more corpora" if count > 1 else "one more corpus"
                note = f"Note: the report says what was left out of {omitted}."
                return [*lines, layout.format_row(note)]
            lines += note_lines
        return lines

    def _format_path(self, path: str) -> str:
        """Make `path` relative to the shell's directory, which differs under `--directory`."""
        return os.path.relpath(self._directory / path)


def _read_exclusions(staged_path: Path) -> list[Exclusion]:
    """Read the staged excluded.csv, since the user may have edited the published one."""
    with suppress(FileNotFoundError), staged_path.open(encoding="utf-8", newline="") as file:
        return [Exclusion(**row) for row in csv.DictReader(file)]
    return []


def _describe_exclusions(exclusions: list[Exclusion]) -> str:
    (_, view, reason), count = count_by_cause(exclusions)[0]
    items = format_count(len({exclusion.item for exclusion in exclusions}), "item")
    reason = textwrap.shorten(reason.partition(" (")[0], MAX_REASON_LENGTH, placeholder=" ...")
    reason += f" (for the view {view})" if view else ""
    heading = "Reason" if count == len(exclusions) else f"Commonest reason, for {count:,}"
    return f"{items} left out. {heading}: {reason}."


def _print_error(console: Console, cause: str, max_rows: int) -> None:
    """Print `cause` unwrapped, for copying and searching, unless it exceeds `max_rows`."""
    lines = [console.layout.escape_text(line) for line in f"{ERROR_PREFIX}{cause}".split("\n")]
    if console.layout.count_rows(lines) > max_rows:
        lines = console.layout.wrap_text(" ".join(lines), max_rows)
    console.print_lines(lines, is_error=True)


RUN_SUMMARY = RunSummary()
