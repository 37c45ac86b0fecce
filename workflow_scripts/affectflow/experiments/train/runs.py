"""The key that identifies a run's predictions, and the run's row of scores.parquet."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from affectflow.core.votes import normalise_rows
from affectflow.evaluation import metrics
from affectflow.evaluation.run_table import RunTable
from affectflow.learn.calibration import compute_class_prior
from affectflow.targets.base import Target
from affectflow.targets.ratings import RatingTarget

OTHER_CORPORA = "all others"
"""`Run.trained_on` in leave-one-corpus-out evaluation."""
BIN_COUNT = 10
"""The number of equal-width confidence bins of the expected calibration error."""


class Run(NamedTuple):
    """The defaults, with its `prior`, identify the cross-validation of the stored model."""

    method: str = "auto"
    prior: str = ""
    """Empty for ratings."""
    trained_on: str = ""
    tested_on: str = ""
    adapted: bool = False
    """Whether the model was adapted to the features of `tested_on`."""
    alone: str = ""
    """The only view, in a single-view run."""
    condition: str = ""
    """The simulated recording condition of the test items."""
    shuffled: str = ""
    """The view or feature group that was permuted among the test items."""


def drop_perturbed_rows(table: pd.DataFrame) -> pd.DataFrame:
    """Return the rows of `table` that have neither a `condition` nor `shuffled` features."""
    return table[table.filter(["condition", "shuffled"]).fillna("").eq("").all(axis=1)]


def select_published_rows(table: pd.DataFrame, views: list[str]) -> pd.DataFrame:
    """Return the unperturbed scores or predictions, with the column `views` in place of `alone`."""
    table = drop_perturbed_rows(table).reset_index(drop=True)
    run_views = table.get("alone", pd.Series("", table.index)).fillna("")
    table = table.drop(columns=["alone", "condition", "shuffled"], errors="ignore")
    if "adapted" in table:
        table["adapted"] = table["adapted"].eq(True)
    return table.assign(views=run_views.replace("", "+".join(views)))


def score_classifier(table: RunTable[Run, Target], run: Run) -> dict[str, float]:
    """Return the metrics of `run` for classes or votes, keyed by column of scores.parquet."""
    uar, bins = table.estimate_score(run, metrics.UAR), compute_reliability(table, run)
    errors = abs(bins["confidence"] - bins["accuracy"])
    return {
        "uar": uar.estimate,
        "accuracy": table.compute_score(run, metrics.ACCURACY),
        "kl": table.compute_score(run, table.target.loss_metric),
        "calibration_error": float(np.average(errors, weights=bins["weight"])),
        "uar_low": uar.low,
        "uar_high": uar.high,
        "macro_f1": table.compute_score(run, metrics.MACRO_F1),
    }


def compute_reliability(table: RunTable[Run, Target], run: Run) -> pd.DataFrame:
    """Return mean `confidence` and `accuracy`, total `weight` and `items` by bin of confidence."""
    rows, predictions = table.get_predictions(run)
    probabilities = metrics.get_probabilities(table.target, predictions)
    soft_labels = normalise_rows(table.target.votes[rows])
    # Balanced probabilities are calibrated for equally frequent classes, so items are reweighted.
    prior = compute_class_prior(soft_labels, run.prior == "balanced")
    weighted_labels = soft_labels * (prior / compute_class_prior(soft_labels, False))
    weights, confidence = weighted_labels.sum(axis=1), probabilities.max(axis=1)
    hits = weighted_labels[np.arange(len(rows)), probabilities.argmax(axis=1)]
    terms = {"confidence": weights * confidence, "accuracy": hits, "weight": weights, "items": 1}
    bins = pd.DataFrame(terms).groupby(np.minimum(confidence * BIN_COUNT, BIN_COUNT - 1) // 1).sum()
    return bins.assign(**bins[["confidence", "accuracy"]].div(bins["weight"], axis=0))


def score_regressor(
    table: RunTable[Run, RatingTarget], run: Run, is_same_scale: bool
) -> dict[str, float]:
    """Return the metrics of `run` for ratings. On another scale, only Pearson's r is defined."""
    target, ccc = table.target, table.estimate_score(run, metrics.CCC)
    scores = {"ccc": ccc.estimate, "ccc_low": ccc.low, "ccc_high": ccc.high}
    for metric in (metrics.PEARSON, metrics.RMSE, metrics.MEAN_COVERAGE, metrics.CRPS):
        scores[metric.key] = table.compute_score(run, metric)
    agreement = target.select_rows(table.get_predictions(run)[0]).compute_agreement()
    scores |= agreement
    if target.step:
        trace_scores = table.score_by_group(run, metrics.CCC, target.trace_names)
        scores["ccc_by_recording"] = trace_scores.mean()
    defined_keys = scores if is_same_scale else ["pearson", *agreement]
    return {key: score if key in defined_keys else np.nan for key, score in scores.items()}
