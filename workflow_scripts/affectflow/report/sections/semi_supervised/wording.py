"""The names of methods, models and targets, and the phrases that several sections share."""

from typing import NamedTuple

import numpy as np

from affectflow.config.experiments import UNBORROWED
from affectflow.evaluation.comparison import Comparison
from affectflow.experiments.semi_supervised.analysis import Analysis
from affectflow.experiments.semi_supervised.runs import SslRun
from affectflow.experiments.semi_supervised.settings import LONGER_TRAINING_CONTROL
from affectflow.learn.cotraining.settings import LOOP_METHODS
from affectflow.report.formatting import describe_score, format_difference_cells, format_score

PAPER = "Zhang et al. (2018)"
METHOD_NAMES = {
    "supervised": "{baseline} on the few labels",
    "auto": "the recommended model with unlabelled recordings",
    UNBORROWED: "the recommended model without borrowing",
    "auto_labels_only": "the recommended model on the few labels alone",
    "all_labels": "{baseline} with no label hidden",
    "self_training": "self-training",
    "co_training": "co-training",
    "multi_modality": "collaborating views",
    "multi_model": "collaborating models",
    "multi_modality_model": "collaborating views and models",
    "label_spreading": "label spreading",
    "label_propagation": "label propagation",
    "gan": "a generative adversarial network",
    "autoencoder": "an autoencoder",
    LONGER_TRAINING_CONTROL: "the neural network on the few labels alone, trained longer",
}
MODEL_NAMES = {
    "rnn": "the neural network",
    "svm": "the support vector machine",
    "svm_paper": "the polynomial support vector machine",
    "logistic": "logistic regression",
}


class TargetTerms(NamedTuple):
    """The wording of a target type's task, primary metric and supervised baseline."""

    task: str
    metric: str
    informal_metric: str
    axis_label: str
    baseline: str
    detailed_baseline: str


TARGET_TERMS = {
    "classes": TargetTerms(
        task="classified {name} ({classes})",
        metric="unweighted average recall (UAR)",
        informal_metric="recognition rate (UAR)",
        axis_label="Unweighted average recall (UAR, %)",
        baseline="logistic regression",
        detailed_baseline="logistic regression with balanced classes",
    ),
    "ratings": TargetTerms(
        task="predicted the mean rating of {name}",
        metric="concordance correlation (CCC) with the raters' mean",
        informal_metric="agreement with the raters (CCC)",
        axis_label="Concordance with the raters' mean (CCC)",
        baseline="ridge regression",
        detailed_baseline="cross-validated ridge regression",
    ),
}


def get_terms(analysis: Analysis) -> TargetTerms:
    return TARGET_TERMS[analysis.target.target_type]


def format_run_key(run: SslRun) -> str:
    """Return the run's name in the terms of the config and of scores.parquet."""
    if run.method not in LOOP_METHODS:
        return run.method
    if run.iteration == 0:
        return f"{run.model} on the labels alone"
    return f"{run.method} ({run.model}, {'enhanced' if run.enhanced else 'plain'})"


def describe_run(analysis: Analysis, run: SslRun) -> str:
    """Return the run's name for use within a sentence."""
    method_name = METHOD_NAMES[run.method].format(baseline=get_terms(analysis).baseline)
    if run.method not in LOOP_METHODS:
        return method_name
    if run.iteration == 0:
        return f"{MODEL_NAMES[run.model]} on the few labels alone"
    return f"{method_name} ({MODEL_NAMES[run.model].removeprefix('the ')})"


def format_run_label(analysis: Analysis, run: SslRun) -> str:
    return describe_run(analysis, run).removeprefix("the ").capitalize()


def describe_run_score(analysis: Analysis, run: SslRun) -> str:
    return describe_score(analysis.table.compute_score(run, analysis.metric), analysis.metric)


def format_mean_and_sd(analysis: Analysis, seed_scores: np.ndarray) -> str:
    """Return `62.1 ± 1.4`, or the mean alone for a single seed."""
    statistics = [seed_scores.mean(), *([seed_scores.std(ddof=1)] if len(seed_scores) > 1 else [])]
    return " ± ".join(format_score(value, analysis.metric) or "N/A" for value in statistics)


def format_gain_cells(comparison: Comparison, heading: str = "Gain") -> dict[str, str | None]:
    return format_difference_cells(comparison.difference, comparison.metric, heading)


def format_win_count(comparison: Comparison) -> str:
    """Return `3 of 5` if the run was better than its baseline in 3 of 5 seeds."""
    differences = np.asarray(comparison.seed_differences)
    return f"{(differences > 0).sum()} of {len(differences)}"


def describe_budget(analysis: Analysis) -> str:
    """Return `20 labels per class`, `20 rated items` or `no label hidden`."""
    count, unit = analysis.label_count, analysis.target.budget_unit
    budget = f"{count:,} {unit.replace('labels', 'label') if count == 1 else unit}"
    return budget if analysis.hides_labels else "no label hidden"


def describe_conditions(analysis: Analysis) -> str:
    """Return the last sentence of a caption."""
    seed_count = analysis.table.seed_count
    draws = f"the mean of {seed_count} random draws" if seed_count > 1 else "from one random draw"
    sentence = f"Scores are {draws} of {describe_budget(analysis)}"
    if not analysis.hides_labels:
        sentence = "No label was hidden"
    is_centred = analysis.settings.normalise == "speaker"
    return sentence + ", with each speaker's features centred" * is_centred + "."
