"""Write an experiment's tables and figures, and its findings for the report."""

import json
from pathlib import Path
from typing import Any

from affectflow.core.figures import add_synthetic_watermark, export_figure
from affectflow.core.files import replace_atomically, write_text
from affectflow.datasets.source_corpora import describe_missing_source_views
from affectflow.experiments.loading import ExperimentLabels, load_labels, load_results
from affectflow.experiments.registry import draw_figures, summarise_results
from affectflow.experiments.results import Results
from affectflow.report.corpus import is_large_loss
from affectflow.report.tables import Findings, format_cells, render_latex, to_page_table
from affectflow.storage import read_job_metadata
from affectflow.tables.writing import write_csv
from affectflow.workflow.tasks import ExperimentTask

SYNTHETIC_CAPTION = " Synthetic data: this shows that the plumbing works, and nothing more."


def run(
    task: ExperimentTask,
    scores: Path,
    predictions: list[Path],
    tables: Path,
    summary: Path,
    figures: Path,
    drawings: Path,
) -> None:
    loaded = load_labels(task.sources, task.experiment)
    results = load_results(task.experiment, loaded, scores, predictions)
    findings = write_tables(task, loaded, results, tables)
    findings.versions = read_job_metadata(scores).versions
    write_text(summary, findings.model_dump_json())
    write_text(drawings, json.dumps(write_figures(task, results, figures)))


def write_tables(
    task: ExperimentTask, loaded: ExperimentLabels, results: Results, tables: Path
) -> Findings:
    """Write each table as CSV and LaTeX, and return what the report says."""
    (labels, corpora, _, notes), _, missing_counts = loaded
    notes += describe_missing_source_views(task.sources, corpora)
    content = summarise_results(results)
    tables.mkdir(exist_ok=True)
    for table in content.tables:
        write_csv(table.frame, tables / f"{table.name}.csv")
        caption = table.caption + SYNTHETIC_CAPTION * task.synthetic
        write_text(tables / f"{table.name}.tex", render_latex(format_cells(table.frame), caption))
    notes += _describe_missing_views(missing_counts, len(labels.items))
    return Findings(
        headline=content.headline,
        caveats=[*content.caveats, *notes],
        answers=content.answers,
        corpora=[corpus.name for corpus in corpora],
        methods=content.methods,
        tables=list(map(to_page_table, content.tables)),
        target=labels.name,
        target_type=labels.target_type,
        segments=len(labels.items),
        lacking=missing_counts,
    )


def write_figures(task: ExperimentTask, results: Results, figures: Path) -> list[dict[str, Any]]:
    """Write each figure as PDF and PNG, and return the report's entries, which hold SVG."""
    figures.mkdir(exist_ok=True)
    exported = []
    for name, caption, figure in draw_figures(results):
        if task.synthetic:
            add_synthetic_watermark(figure)
        # Without a creation date, equal results give equal files.
        with replace_atomically(figures / f"{name}.pdf") as temporary_path:
            figure.savefig(temporary_path, metadata={"CreationDate": None})
        exported.append(export_figure(name, caption, figure, figures))
    return exported


def _describe_missing_views(missing_counts: dict[str, int], remaining_count: int) -> list[str]:
    return [
        f"{count:,} segments lack the view '{view}' and were left out, so the scores hold only "
        f"for segments like the {remaining_count:,} that remain."
        for view, count in missing_counts.items()
        if is_large_loss(count, remaining_count)
    ]
