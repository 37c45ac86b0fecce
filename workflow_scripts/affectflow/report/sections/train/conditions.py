"""Robustness to noise, reverberation and a telephone channel."""

from typing import Any

import numpy as np
import pandas as pd

from affectflow.core.formatting import format_count, format_list
from affectflow.experiments.train.perturbations import CLEAN_CONDITION
from affectflow.media.corruptions import TEST_CONDITIONS
from affectflow.report.sections.train.analysis import (
    TrainAnalysis,
    describe_correction,
    format_comparison_cells,
    format_score_cells,
)
from affectflow.report.summary import Table

MIN_LABELLED_ITEMS = 30
"""A smaller sample gets the table but no sentence."""
PHRASES = {
    "noise": "in noise",
    "reverberation": "in an echoing room",
    "telephone": "over a telephone",
}


def summarise_conditions(analysis: TrainAnalysis[Any]) -> tuple[str, Table]:
    """Return the sentence and the table on each test condition against the clean sample."""
    runs, metric = analysis.find_variants("condition"), analysis.metric
    if not (clean := runs.pop(CLEAN_CONDITION, None)):
        return "", Table("conditions", "", pd.DataFrame())
    changes = {name: analysis.compare_runs(run, clean, len(runs)) for name, run in runs.items()}
    sample_rows, predictions = analysis.table.get_predictions(clean, labelled_only=False)
    rows = [{"Condition": "as recorded"} | format_score_cells(analysis.table, clean, [metric])] + [
        {"Condition": name}
        | format_score_cells(analysis.table, run, [metric])
        | format_comparison_cells(changes[name], "Change")
        | analysis.format_agreement(predictions, analysis.table.get_predictions(run, False)[1])
        for name, run in runs.items()
    ]
    labelled_count = int(analysis.target.labelled_mask[sample_rows].sum())
    caption = (
        f"A sample of {len(sample_rows):,} held-out items, {labelled_count:,} of them labelled, "
        f"simulated with {'; with '.join(TEST_CONDITIONS[name] for name in runs)}. The last column "
        f"sets the answers beside those for the items as recorded. {describe_correction(len(runs))}"
    )
    caption += " Traces are neither delayed nor smoothed here." * ("time" in analysis.target.items)
    table = Table("conditions", caption, pd.DataFrame(rows))
    if labelled_count < MIN_LABELLED_ITEMS or np.isnan(analysis.estimate_score(clean).estimate):
        return "", table
    scores = [f"{analysis.describe_score(run)} {PHRASES[name]}" for name, run in runs.items()]
    text = (
        f"On a sample of {format_count(labelled_count, 'item')}, the {metric.name} was "
        f"{analysis.describe_score(clean)} as recorded. In a simulation, it was "
        f"{format_list(scores)}."
    )
    if losses := [PHRASES[name] for name, change in changes.items() if change.sign < 0]:
        return f"{text} The loss is clear {format_list(losses)}.", table
    return f"{text} No loss is clear, but so small a sample shows only large ones.", table
