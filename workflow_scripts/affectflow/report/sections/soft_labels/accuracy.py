"""Accuracy of each method, and of a single rater, against the raters' winning class."""

import textwrap

import numpy as np
import pandas as pd

from affectflow.core.formatting import PAGE_INCHES
from affectflow.evaluation.agreement import compute_nominal_alpha, compute_rater_confusion
from affectflow.evaluation.formulas import compute_mean_recall, divide_or_nan
from affectflow.experiments.soft_labels.analysis import SoftLabelAnalysis
from affectflow.report.formatting import format_heading, format_interval, format_number
from affectflow.report.plots import create_figure, draw_confusion
from affectflow.report.sections.soft_labels.paper import Contrast
from affectflow.report.sections.soft_labels.wording import STYLES, Row
from affectflow.report.summary import CaptionedFigure, Table


def describe_uar(analysis: SoftLabelAnalysis) -> str:
    """Return the main run's UAR on the test items with a majority, if there are any."""
    run, table = analysis.main_run, analysis.subsets["majority"]
    uar, balanced_uar = (table.compute_score(run, m) for m in (analysis.uar, analysis.balanced_uar))
    if np.isnan(uar):
        return ""
    return (
        f"On items where most raters agreed, the unweighted average recall (UAR) of "
        f"{STYLES[run.method].phrase} was {uar:.1%}, or {balanced_uar:.1%} if it was made to treat "
        "all classes as equally common."
    )


def describe_uar_change(contrast: Contrast) -> str:
    """Return the verdict on the ELM's UAR with soft and with plurality labels."""
    if not (comparison := contrast.comparison):
        return ""
    verb = {1: "raised", 0: "did not clearly change", -1: "lowered"}[comparison.sign]
    return (
        f"Learning from every vote {verb} how often the simple network named the winning class: "
        f"its unweighted average recall (UAR) was {comparison.score:.1%}, against "
        f"{comparison.baseline_score:.1%} when it learnt from that class alone."
    )


def build_accuracy_table(analysis: SoftLabelAnalysis) -> Table:
    rows, table, uar = [], analysis.subsets["majority"], analysis.uar
    for run in analysis.runs:
        row: Row = {"Method": run.method}
        for metric in (analysis.accuracy, uar, analysis.balanced_uar):
            row[format_heading(metric)] = format_interval(table.estimate_score(run, metric), metric)
        recalls = uar.compute_recalls(table.get_totals(run, uar))[:, analysis.scored_class_mask]
        if np.isfinite(recalls).all():
            row["Mean of the speakers' UARs (%)"] = format_number(recalls.mean(), True)
        rows.append(row)
    caption = (
        "How often each method names the class that most raters chose, on the test items that "
        "have such a majority, with 95% intervals. Accuracy counts every item alike, and "
        "unweighted average recall (UAR) every class. For the balanced UAR, the model is made to "
        "treat all classes as equally common."
    )
    return Table("accuracy", caption, pd.DataFrame(rows))


def build_recall_table(analysis: SoftLabelAnalysis) -> Table:
    table, uar = analysis.subsets["majority"], analysis.uar
    supports = [uar.split_totals(table.get_totals(run, uar))[0].sum(0) for run in analysis.runs]
    item_counts = np.max(supports, axis=0).round().astype(int)
    frame = pd.DataFrame({"Class": analysis.target.classes, "Items": item_counts})
    for run in (run for run in analysis.runs if run.method != "prior"):
        for suffix, metric in (("", uar), (", balanced", analysis.balanced_uar)):
            recalls = metric.compute_recalls(table.get_totals(run, metric).sum(axis=0))
            frame[run.method + suffix] = (100 * recalls).round(1)
    caption = (
        "The percentage of each class that a method recognised (its recall), on the test items "
        "with a majority. A balanced model is made to treat all classes as equally common."
    )
    return Table("recall", caption, frame[analysis.scored_class_mask].reset_index(drop=True))


def build_raters_table(analysis: SoftLabelAnalysis) -> Table:
    """Return the leave-one-rater-out accuracy and UAR of a rater and of each method."""
    votes, class_mask = analysis.test_target.votes, analysis.scored_class_mask
    confusions = {"one rater": compute_rater_confusion(votes)[0]}
    for run in analysis.runs:
        confusions[run.method] = analysis.compute_model_confusion(run, use_top_class=True)
    rows: list[Row] = []
    for name, confusion in confusions.items():
        hits, support = np.diag(confusion)[class_mask], confusion.sum(axis=1)[class_mask]
        rates = divide_or_nan(hits.sum(), support.sum()), compute_mean_recall(hits, support)
        accuracy, uar = (format_number(float(rate), True) for rate in rates)
        rows.append({"Answers of": name, "Accuracy (%)": accuracy, "UAR (%)": uar})
    alpha = format_number(compute_nominal_alpha(votes)) or "N/A"
    caption = (
        "The models beside a human. Each rater in turn is scored against the class that the other "
        "raters chose most, and each model against that same class, on the test items with two "
        f"raters or more. The raters' agreement there (Krippendorff's alpha) is {alpha}."
    )
    return Table("raters", caption, pd.DataFrame(rows))


def draw_confusions(analysis: SoftLabelAnalysis) -> CaptionedFigure | None:
    """Draw the confusions of a rater and of the featured runs, if any item has two raters."""
    confusions = {"One rater": compute_rater_confusion(analysis.test_target.votes)[0]}
    if not confusions["One rater"].any():
        return None
    for run in analysis.featured_runs:
        title = textwrap.fill(STYLES[run.method].label, 26)
        confusions[title] = analysis.compute_model_confusion(run, use_top_class=False)
    figure = create_figure(min(PAGE_INCHES, 2.6 * len(confusions)), 3)
    axes_row = figure.subplots(1, len(confusions), sharey=True)
    for axes, (title, confusion) in zip(axes_row, confusions.items(), strict=True):
        draw_confusion(axes, confusion, analysis.target.classes, title)
        axes.set_xlabel("Answer")
    axes_row[0].set_ylabel("What most other raters chose")
    caption = (
        "Whether the models confuse the same classes as people do. Each row shows, in percent, the "
        "answers for items that the other raters put in one class. A model answers at random "
        "according to its probabilities, as if it were one more rater."
    )
    return CaptionedFigure("confusions", caption, figure)
