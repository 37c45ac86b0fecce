"""Replication of Kim and Kim (2018): their three hypotheses and their Table 1."""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache, partial
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd

from affectflow.evaluation.comparison import Comparison, Inconclusive
from affectflow.evaluation.intervals import Interval
from affectflow.evaluation.metrics import CROSS_ENTROPY, KL, RECALL, Metric
from affectflow.experiments.soft_labels import runs
from affectflow.experiments.soft_labels.analysis import SoftLabelAnalysis
from affectflow.experiments.soft_labels.runs import SUBSETS, SoftLabelRun
from affectflow.report.formatting import format_difference_cells, format_heading, format_score
from affectflow.report.sections.soft_labels.wording import CITATION, SUBSET_NAMES, Row
from affectflow.report.sections.verdicts import explain_inconclusive
from affectflow.report.summary import Table

SOFT, PLURALITY = SoftLabelRun("elm_soft"), SoftLabelRun("elm_plurality")
MAJORITY_ONLY = SoftLabelRun("elm_soft", "majority")
NO_MAJORITY_ONLY = SoftLabelRun("elm_soft", "no_majority")
CALIBRATED = SOFT._replace(variant=runs.TEMPERED), PLURALITY._replace(variant=runs.TEMPERED)
CLAIMS = {
    "H1": "items without a majority are worth training on",
    "H2": "learning from every vote beats learning from the winning class",
    "H3": "learning from every vote helps to recognise a much-disputed class",
}
LABEL_FORMS = "every vote (A) against the winning class (B)"
NOISE_REASON = "random numbers in place of the features could give such a difference too"
TEST_SUBSETS = ("all", "prototypical", "non_prototypical", "no_majority")
TABLE1_HEADINGS = {"ce": "CE", "uar": "UAR (%)"}


class Contrast(NamedTuple):
    """A run against a baseline on a subset of the test items, or the reason why it is missing."""

    description: str
    runs: tuple[SoftLabelRun, SoftLabelRun]
    metric: Metric
    subset: str = "all"
    comparison: Comparison | None = None
    excess: Interval | None = None
    """The difference minus that of the noise controls, if the runs have such controls."""
    skip_reason: str = ""

    @property
    def sign(self) -> int:
        """The verdict, or 0 without a comparison."""
        return self.comparison.sign if self.comparison else 0


@lru_cache(maxsize=1)
def evaluate_hypotheses(analysis: SoftLabelAnalysis) -> dict[str, list[Contrast]]:
    """Return each hypothesis's deciding contrast, followed by its robustness checks."""
    contrasts = {"H1": _iter_h1(analysis), "H2": _iter_h2(analysis), "H3": _iter_h3(analysis)}
    return {name: list(iterator) for name, iterator in contrasts.items()}


def describe_hypotheses(analysis: SoftLabelAnalysis) -> list[str]:
    """Return a sentence with the verdict on each hypothesis, if any ELM was trained."""
    return [
        f"{f'Hypothesis H1 of {CITATION}' if name == 'H1' else f'Their {name}'}, that "
        f"{CLAIMS[name]}, is {_describe_verdict(contrasts[0])}."
        for name, contrasts in evaluate_hypotheses(analysis).items()
        if analysis.settings.elm_methods
    ]


def build_hypotheses_table(analysis: SoftLabelAnalysis) -> Table:
    rows, missing = [], Interval(np.nan)
    for name, contrasts in evaluate_hypotheses(analysis).items():
        for contrast in contrasts:
            metric, comparison = contrast.metric, contrast.comparison
            difference = comparison.difference if comparison else missing
            excess = contrast.excess or missing
            row: Row = {
                "Hypothesis": name,
                "Verdict": _describe_verdict(contrast),
                "Comparison": contrast.description,
                "Tested on": SUBSET_NAMES[contrast.subset],
                "Measure": format_heading(metric),
                "A": format_score(comparison.score, metric) if comparison else None,
                "B": format_score(comparison.baseline_score, metric) if comparison else None,
                **format_difference_cells(difference, metric, "A - B"),
                **format_difference_cells(excess, metric, "Beyond noise", "Its 95% interval"),
            }
            rows.append(row)
    claims = " ".join(f"{name}: {claim}." for name, claim in CLAIMS.items())
    caption = (
        f"The hypotheses of {CITATION}, tested with their simple network, an extreme learning "
        f"machine (ELM). {claims} The first row of each decides it, and the others are checks. "
        "Part of a difference appears even with random numbers for features; Beyond noise is the "
        "rest. A verdict needs both intervals on one side of zero, and the better model must beat "
        "guessing."
    )
    return Table("hypotheses", caption, pd.DataFrame(rows))


def build_table1(analysis: SoftLabelAnalysis) -> Table:
    """Return the paper's Table 1, with a star on each significant difference from `elm_soft`."""
    rows: dict[SoftLabelRun, Row] = {}
    significance = analysis.settings.significance
    for run, subset, metric in _iter_table1_cells(analysis):
        keys: Row = {"Trained on": SUBSET_NAMES[run.trained_on], "Method": run.method}
        row = rows.setdefault(run, keys)
        difference, _, p_value = analysis.run_paired_test(run, metric, subset)
        better_run = SOFT if difference * metric.direction > 0 else SoftLabelRun(run.method)
        star = "*" if p_value < significance and analysis.table.beats_chance(better_run, KL) else ""
        score = format_score(analysis.subsets[subset].compute_score(run, metric), metric)
        row[f"{SUBSET_NAMES[subset]}: {TABLE1_HEADINGS[metric.key]}"] = score and score + star
    caption = (
        f"Table 1 of {CITATION}, on this corpus: cross-entropy (CE, lower is better) and "
        "unweighted average recall (UAR) by the kind of item trained on (rows) and tested on "
        "(columns). They call unanimous items prototypical, and those with only a majority "
        "non-prototypical. Their network learns from every vote (elm_soft), from the majority's "
        "class (elm_onehot), or from the winning class even without a majority (elm_plurality). A "
        f"star marks a difference from elm_soft at p < {significance:g} in a paired t-test over "
        "speakers, if it also exceeds that with random features and the better model beats "
        "guessing. N/A means that there was nothing to train or test on."
    )
    return Table("table1", caption, pd.DataFrame(list(rows.values())))


def build_paired_tests_table(analysis: SoftLabelAnalysis) -> Table:
    rows: dict[tuple[SoftLabelRun, str], Row] = {}
    for run, subset, metric in _iter_table1_cells(analysis):
        if run.method == "elm_soft":
            continue
        difference, excess, p_value = analysis.run_paired_test(run, metric, subset)
        if not np.isnan(difference):
            keys: Row = {"Trained on": SUBSET_NAMES[run.trained_on], "Baseline": run.method}
            row = rows.setdefault((run, subset), keys | {"Tested on": SUBSET_NAMES[subset]})
            row[f"{TABLE1_HEADINGS[metric.key]} difference"] = format_score(difference, metric, "+")
            row[f"{metric.key.upper()} beyond noise"] = format_score(excess, metric, "+")
            row[f"{metric.key.upper()} p"] = None if np.isnan(p_value) else f"{p_value:.2g}"
    caption = (
        f"The tests behind the stars in Table 1 of {CITATION}, for cross-entropy (CE) and UAR. A "
        "difference is elm_soft minus the baseline, averaged over speakers. Beyond noise is what "
        "remains after subtracting the difference with random features. Each p is the larger from "
        "two-sided paired t-tests of the two, and is not corrected for the number of tests. "
        "Partners in one fold count once, and a speaker's UAR covers that speaker's classes."
    )
    return Table("table1_tests", caption, pd.DataFrame(list(rows.values())), shows_all_rows=True)


def build_sensitivity_table(analysis: SoftLabelAnalysis) -> Table:
    """Return each ELM's KL divergence under the alternative floors, calibration and loss."""
    settings, table = analysis.settings, analysis.table
    floor = f", {runs.FLOOR.format(settings.elm.floor)}" if settings.elm.loss == "squared" else ""
    floors = map(runs.FLOOR.format, runs.ALTERNATIVE_FLOORS)
    elm_runs = [run for run in analysis.runs if run.method in settings.elm_methods]
    rows: list[Row] = []
    for variant in ["", *floors, runs.TEMPERED, runs.LOSS.format(settings.other_loss)]:
        variant_runs = [run._replace(variant=variant) for run in elm_runs]
        if any(run in table for run in variant_runs):
            name = variant or runs.LOSS.format(settings.elm.loss) + floor
            scores = {r.method: format_score(table.compute_score(r, KL), KL) for r in variant_runs}
            rows.append({"The network": name, **scores})
    caption = (
        f"{CITATION} leave some details of their network (ELM) open, so this shows how its KL "
        "divergence depends on them. The first row is the network as it was run. Each other row "
        "changes one thing: the lowest probability that it may give (the floor), whether its "
        "confidence is calibrated (with a temperature), or what its training minimises (the loss)."
    )
    return Table("readings", caption, pd.DataFrame(rows))


def _iter_table1_cells(analysis: SoftLabelAnalysis) -> Iterator[tuple[SoftLabelRun, str, Metric]]:
    """Yield `(run, test subset, metric)`, without `elm_plurality` where it equals `elm_onehot`."""
    methods = analysis.settings.elm_methods
    for subset, method in product(SUBSETS, ("elm_soft", "elm_onehot", "elm_plurality")):
        has_majority = subset not in ("no_majority", "all")
        is_duplicate = method == "elm_plurality" and "elm_onehot" in methods and has_majority
        if method in methods and not is_duplicate:
            metrics = CROSS_ENTROPY, analysis.uar
            yield from product([SoftLabelRun(method, subset)], TEST_SUBSETS, metrics)


def _describe_verdict(contrast: Contrast) -> str:
    comparison = contrast.comparison
    if comparison is None:
        return f"not testable ({contrast.skip_reason})"
    if comparison.inconclusive_reason in (None, Inconclusive.INCLUDES_ZERO):
        return {1: "supported", -1: "contradicted", 0: "inconclusive"}[comparison.sign]
    return f"inconclusive ({explain_inconclusive(comparison, 'guessing', NOISE_REASON)})"


def _iter_h1(analysis: SoftLabelAnalysis) -> Iterator[Contrast]:
    skip_reason = ""
    if "elm_soft" not in analysis.settings.method_names:
        skip_reason = "`methods` lacks elm_soft"
    elif MAJORITY_ONLY not in analysis.table:
        skip_reason = "no training item has a majority"
    elif NO_MAJORITY_ONLY not in analysis.table:
        skip_reason = "no training item lacks a majority"
    description = "training with items that lack a majority (A) against without (B)"
    evaluate = partial(_evaluate, analysis, description, (SOFT, MAJORITY_ONLY))
    yield evaluate(KL, skip_reason=skip_reason)
    if not skip_reason:
        yield from (evaluate(KL, "no_majority"), evaluate(analysis.uar))
        equal_size = SOFT._replace(variant=runs.EQUAL_SIZE), MAJORITY_ONLY
        yield _evaluate(analysis, "the same, with equally many training items", equal_size, KL)


def _iter_h2(analysis: SoftLabelAnalysis) -> Iterator[Contrast]:
    skip_reason = _explain_missing_label_forms(analysis)
    yield _evaluate(analysis, f"{LABEL_FORMS}, both calibrated", CALIBRATED, KL, "all", skip_reason)
    if not skip_reason:
        evaluate = partial(_evaluate, analysis, LABEL_FORMS, (SOFT, PLURALITY))
        yield from map(evaluate, (analysis.uar, analysis.balanced_uar))
        yield evaluate(analysis.uar, "non_prototypical")


def _iter_h3(analysis: SoftLabelAnalysis) -> Iterator[Contrast]:
    name, classes = analysis.settings.noisy_class or "frustration", analysis.target.classes
    skip_reason = _explain_missing_label_forms(analysis)
    if name not in classes:
        skip_reason = f"there is no class {name}; name another in `noisy_class`"
    elif not analysis.scored_class_mask[classes.index(name)]:
        skip_reason = f"{name} is not in `accuracy_classes`"
    description = f"{LABEL_FORMS}, on {name}"
    recall = replace(RECALL, classes=(name,), splits_ties=True)
    yield _evaluate(analysis, description, (SOFT, PLURALITY), recall, "all", skip_reason)


def _explain_missing_label_forms(analysis: SoftLabelAnalysis) -> str:
    """Return why soft and plurality labels cannot be compared, or ""."""
    table = analysis.table
    if SOFT not in table or PLURALITY not in table:
        return "`methods` lacks elm_soft or elm_plurality"
    if SoftLabelRun("elm_soft", "non_prototypical") not in table and NO_MAJORITY_ONLY not in table:
        return "the raters agree on every training item"
    return ""


def _evaluate(
    analysis: SoftLabelAnalysis,
    description: str,
    pair: tuple[SoftLabelRun, SoftLabelRun],
    metric: Metric,
    subset: str = "all",
    skip_reason: str = "",
) -> Contrast:
    if not skip_reason:
        comparison, excess = analysis.compare_with_noise_control(*pair, metric, subset)
        if comparison.speaker_count:
            return Contrast(description, pair, metric, subset, comparison, excess)
    skip_reason = skip_reason or "there is no such test item"
    return Contrast(description, pair, metric, subset, skip_reason=skip_reason)
