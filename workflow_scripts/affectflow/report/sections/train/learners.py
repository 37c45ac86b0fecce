"""Comparison of the recommended learner with the tuned baselines, on each view."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from affectflow.core.formatting import format_list
from affectflow.evaluation.comparison import Comparison
from affectflow.experiments.train.runs import Run
from affectflow.report.formatting import describe_score, format_heading
from affectflow.report.plots import Chart, Estimate, draw_estimates
from affectflow.report.sections.train.analysis import (
    LONG_VERDICTS,
    TOO_FEW_SPEAKERS,
    TrainAnalysis,
    describe_correction,
    format_comparison_cells,
    format_score_cells,
)
from affectflow.report.sections.train.views import ALL_VIEWS, ViewRanking
from affectflow.report.summary import CaptionedFigure, Table

BASELINE_TITLES = {
    "logistic": "tuned logistic regression",
    "svm": "tuned SVM",
    "supervised": "tuned ridge regression",
}
METHOD_TITLES = {"auto": "recommended (auto)"} | BASELINE_TITLES


def describe_baselines(analysis: TrainAnalysis[Any]) -> str:
    comparisons = _compare_with_baselines(analysis)
    if not comparisons or np.isnan(analysis.score.estimate):
        return ""
    scores = {t: describe_score(c.baseline_score, c.metric) for t, c in comparisons.items()}
    if not all(comparison.difference.has_bounds for comparison in comparisons.values()):
        clauses = [f"a {title} reached {score}" for title, score in scores.items()]
        return f"On the same features, {format_list(clauses)}. {TOO_FEW_SPEAKERS}"
    by_sign: dict[int, list[str]] = {}
    for title, comparison in comparisons.items():
        by_sign.setdefault(comparison.sign, []).append(f"a {title} ({scores[title]})")
    clauses = [
        f"{LONG_VERDICTS[sign]} {format_list(titles, conjunction='and' if sign else 'or')}"
        for sign, titles in by_sign.items()
    ]
    text = f"On the same features, the model was {', and '.join(clauses)}."
    # A weak view lowers a baseline's score on all views, which would favour the model.
    runs = [r for r in analysis.table.runs if r.prior == analysis.main.prior]
    runs = [run for run in runs if run.method in BASELINE_TITLES]
    best = max(runs, key=lambda run: analysis.table.compute_score(run, analysis.metric))
    if best.alone:
        text += (
            f" The best score of any baseline was {analysis.describe_score(best)}, from the "
            f"{BASELINE_TITLES[best.method]} on {best.alone} alone."
        )
    return text


def build_difference_table(analysis: TrainAnalysis[Any]) -> Table:
    rows = [
        {"Learner": METHOD_TITLES["auto"], "Against": title}
        | format_comparison_cells(comparison, "Difference")
        for title, comparison in _compare_with_baselines(analysis).items()
    ]
    caption = (
        f"Differences in {format_heading(analysis.metric)} between learners, on the model's "
        f"features. {describe_correction(len(rows))}"
    )
    return Table("learner_differences", caption, pd.DataFrame(rows))


def build_benchmark_table(analysis: TrainAnalysis[Any], views: ViewRanking) -> Table:
    rows = [
        ({"Features": view or ALL_VIEWS} if views.runs else {})
        | {"Learner": title}
        | format_score_cells(analysis.table, run, analysis.target.metrics)
        for view in ["", *views.runs]
        for method, title in METHOD_TITLES.items()
        if (run := analysis.main._replace(method=method, alone=view)) in analysis.table
    ]
    caption = (
        "Every learner on every set of features, with the same items held out in the same folds. "
        "The first row is the stored model's. Each 95% interval is of one score; two that overlap "
        "may still differ, so go by the tables of differences."
    )
    return Table("benchmark", caption, pd.DataFrame(rows), shows_all_rows=True)


def draw_benchmark(analysis: TrainAnalysis[Any], views: ViewRanking) -> Iterator[CaptionedFigure]:
    """Yield a chart of the views above one of the learners, if either has runs."""
    main, metric = analysis.main, analysis.metric

    def build_chart(title: str, main_label: str, runs: dict[str, Run]) -> Chart:
        rows = [
            Estimate(label, analysis.estimate_score(run), analysis.describe_score(run), run == main)
            for label, run in ({f"{main_label} (the stored model)": main} | runs).items()
        ]
        axis, scale = f"{format_heading(metric)} on held-out items", metric.display_scale
        return Chart(title, axis, rows if runs else [], (analysis.chance_level, "chance"), scale)

    view_runs = {f"{view} alone": run for view, run in views.runs.items()}
    baselines = {t[0].upper() + t[1:]: run for t, run in _find_baselines(analysis).items()}
    if np.isnan(analysis.score.estimate) or not (view_runs or baselines):
        return
    caption = (
        "Scores with their 95% intervals over speakers. Two intervals may overlap although one "
        "score is higher for nearly every speaker, so the tables of differences decide."
    )
    if not analysis.score.has_bounds:
        caption = "Scores on held-out items. There are too few speakers for intervals."
    if analysis.has_multiple_corpora:
        caption += (
            " In joined corpora each model has its own chance level; this is the stored one's."
        )
    figure = draw_estimates(
        build_chart("Which features work best?", "All together", view_runs),
        build_chart("Which learner works best?", "Recommended", baselines),
    )
    yield CaptionedFigure("benchmark", caption, figure)


def _find_baselines(analysis: TrainAnalysis[Any]) -> dict[str, Run]:
    runs = analysis.find_variants("method")
    return {title: runs[method] for method, title in BASELINE_TITLES.items() if method in runs}


def _compare_with_baselines(analysis: TrainAnalysis[Any]) -> dict[str, Comparison]:
    runs = _find_baselines(analysis)
    return {t: analysis.compare_runs(analysis.main, run, len(runs)) for t, run in runs.items()}
