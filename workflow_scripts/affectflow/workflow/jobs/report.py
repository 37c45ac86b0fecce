"""Render report.html from the other jobs' metadata, findings and figures."""

import csv
import json
import platform
from pathlib import Path
from typing import Any

import yaml

from affectflow import __version__
from affectflow.core.files import write_text
from affectflow.core.job_metadata import JobMetadata
from affectflow.core.types import Exclusion
from affectflow.report.corpus import build_corpus_tables, describe_corpus, describe_exclusions
from affectflow.report.page import describe_features, describe_selection, render_page
from affectflow.report.tables import Findings, to_page_table
from affectflow.storage import read_job_metadata, read_table
from affectflow.tables.writing import write_csv
from affectflow.workflow.tasks import ReportTask

MAX_VIEW_NOTES = 20


def run(
    task: ReportTask,
    segments: list[Path],
    corpora: list[Path],
    excluded: list[Path],
    views: list[Path],
    summaries: list[Path],
    drawings: list[Path],
    timelines: list[Path],
    pages: list[Path],
    tables: list[Path],
) -> None:
    """Each list of paths is in the order of the config."""
    config, metadata_iterator = task.config, map(read_job_metadata, views)
    included_corpora = _filter_section(config.corpora, "corpora", task.omitted)
    included_experiments = _filter_section(config.experiments, "experiments", task.omitted)
    view_metadata = {
        name: {view: next(metadata_iterator) for view in corpus.views}
        for name, corpus in included_corpora.items()
    }
    job_metadata = JobMetadata().add(map(read_job_metadata, [*corpora, *views]))
    versions = task.versions | job_metadata.versions

    experiments: list[dict[str, Any]] = []
    for (name, settings), summary, figures_path in zip(
        included_experiments.items(), summaries, drawings, strict=True
    ):
        findings = Findings.model_validate_json(summary.read_bytes())
        used_views = {view: view_metadata[findings.corpora[0]][view] for view in findings.lacking}
        training_corpora = {corpus: config.corpora[corpus] for corpus in findings.corpora}
        source_names = [source for source in settings.borrow_from if source not in training_corpora]
        parts = (
            describe_features(training_corpora, used_views),
            describe_selection(settings.classes, settings.where, source_names),
            findings.methods,
        )
        findings.methods = " ".join(filter(None, parts))
        timeline_paths = [path for path in timelines if path.parent == figures_path.parent]
        figure_lists = [json.loads(path.read_bytes()) for path in (figures_path, *timeline_paths)]
        figures = [figure for figure_list in figure_lists for figure in figure_list]
        involved = config.list_corpora(name)
        experiments.append(dict(findings, name=name, involved=involved, figures=figures))
        versions |= findings.versions

    corpus_sections = []
    for (name, corpus), path, metadata_path, excluded_path, directory in zip(
        included_corpora.items(), segments, corpora, excluded, tables, strict=True
    ):
        rows = read_table(path)
        with excluded_path.open(encoding="utf-8", newline="") as file:
            exclusions = [Exclusion(**line) for line in csv.DictReader(file)]
        target_types = {corpus.default_target: None}
        target_types |= {e["target"]: e["target_type"] for e in experiments if name in e["corpora"]}
        by_view = view_metadata[name]
        corpus_tables = build_corpus_tables(rows, corpus, target_types, by_view, exclusions)
        directory.mkdir(exist_ok=True)
        for table in corpus_tables:
            write_csv(table.frame, directory / f"{table.name}.csv")
        section = {
            "name": name,
            "overview": describe_corpus(rows, exclusions),
            "warning": describe_exclusions(rows, exclusions),
            "notes": read_job_metadata(metadata_path).notes,
            "view_notes": [n for view in by_view.values() for n in view.notes[:MAX_VIEW_NOTES]],
            "tables": list(map(to_page_table, corpus_tables)),
        }
        corpus_sections.append(section)

    program_versions = {"affectflow": __version__, "Python": platform.python_version()}
    config_json = config.model_dump(mode="json")
    text = render_page(
        corpora=corpus_sections,
        experiments=experiments,
        omitted=task.omitted,
        synthetic=[name for name, corpus in config.corpora.items() if corpus.synthetic],
        versions=program_versions | dict(sorted(versions.items())),
        config=yaml.safe_dump(
            config_json, sort_keys=False, allow_unicode=True, default_flow_style=None
        ),
    )
    for page in pages:
        write_text(page, text)


def _filter_section[T](section: dict[str, T], key: str, omitted: list[str]) -> dict[str, T]:
    return {name: settings for name, settings in section.items() if f"{key}/{name}" not in omitted}
