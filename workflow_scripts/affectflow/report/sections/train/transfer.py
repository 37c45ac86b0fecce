"""Cross-corpus transfer: `borrow_from`, `test_on` and domain adaptation."""

from typing import Any

import numpy as np

from affectflow.config.experiments import UNBORROWED
from affectflow.evaluation.intervals import MIN_SPEAKERS
from affectflow.experiments.train.runs import Run
from affectflow.report.formatting import describe_difference, describe_score, format_bounds
from affectflow.report.sections import verdicts
from affectflow.report.sections.train.analysis import TrainAnalysis

ADAPTATION_VERDICTS = {1: "a clear gain", 0: "no clear change", -1: "a clear loss"}


def describe_borrowing(analysis: TrainAnalysis[Any]) -> str:
    """Compare `auto` with its control, by the loss if no item has a majority."""
    main, control = analysis.main, analysis.main._replace(method=UNBORROWED)
    if control not in analysis.table:
        return ""
    metric = analysis.target.loss_metric if np.isnan(analysis.score.estimate) else analysis.metric
    return verdicts.describe_borrowing(analysis.table.compare_runs(main, control, metric))


def describe_transfer(analysis: TrainAnalysis[Any], run: Run) -> str:
    """Return the sentences on the corpus `run.tested_on`, before and after adaptation."""
    table, metric, corpus = analysis.get_table(run), analysis.get_metric(run), run.tested_on
    if not table.count_speakers(run, metric):
        return f"No item of {corpus} has a majority, so it has no {metric.name}."
    score, chance_level = analysis.estimate_score(run), table.compute_chance_level(run, metric)
    # If the corpus lacks some classes, a constant prediction exceeds uniform guessing.
    guessing = "guessing" + " among its classes" * (chance_level > 1 / len(table.target.classes))
    subject = f"the stored model's {metric.name}"
    if run.trained_on:
        subject = f"the {metric.name} of a model of the other corpora"
    uncertainty = f"It takes {MIN_SPEAKERS} speakers to say how certain that is."
    if bounds := format_bounds(score, metric.is_percentage):
        uncertainty = f"The 95% interval is {bounds}."
    adapted = run._replace(adapted=True)
    gain = analysis.compare_runs(adapted, run)
    sentences = [
        f"On {corpus}, which it never learnt from, {subject} was "
        f"{analysis.describe_score(run)}, where {guessing} gives "
        f"{describe_score(chance_level, metric)}.",
        "It may be guessing there." * bool(score.low <= chance_level),
        uncertainty,
        f"After the model was adapted to that corpus, without seeing its {table.target.noun}, the "
        f"score was {analysis.describe_score(adapted)}, which is {ADAPTATION_VERDICTS[gain.sign]}: "
        f"a difference of {describe_difference(gain)}.",
        "" if run.trained_on else analysis.describe_test_scale(table.target),
    ]
    return " ".join(filter(None, sentences))


def describe_transfer_methods(analysis: TrainAnalysis[Any]) -> str:
    unlabelled, tested = ", ".join(analysis.target.unlabelled_corpora), analysis.results.tested
    return (
        f" The items of {unlabelled} had no labels and were not trained on; the stored model was "
        "adapted to them afterwards."
    ) * bool(unlabelled) + (
        f" We scored the model on {', '.join(tested)}, as stored and after adapting it to that "
        "corpus's recordings without their labels."
    ) * bool(tested)
