"""The entry points of the soft-label report, and the order of its parts for each type of target."""

from collections.abc import Iterator
from functools import lru_cache

from affectflow.experiments.results import Results
from affectflow.experiments.soft_labels.analysis import SoftLabelAnalysis
from affectflow.experiments.soft_labels.settings import SoftLabelsExperiment
from affectflow.report.sections import verdicts
from affectflow.report.sections.soft_labels import (
    accuracy,
    breakdown,
    every_rater,
    model_fit,
    paper,
)
from affectflow.report.sections.soft_labels.methods import describe_methods
from affectflow.report.summary import CaptionedFigure, Summary

PARTNER_CAVEAT = (
    "Partners were on both sides of the split: a test speaker's partner in conversation stayed in "
    "training, which can raise the scores."
)
TABLES = {
    "votes": [
        model_fit.build_vote_metrics_table,
        accuracy.build_accuracy_table,
        paper.build_hypotheses_table,
        paper.build_table1,
        breakdown.build_vote_views_table,
        accuracy.build_raters_table,
        accuracy.build_recall_table,
        paper.build_sensitivity_table,
        paper.build_paired_tests_table,
    ],
    "ratings": [
        model_fit.build_rating_metrics_table,
        every_rater.build_gains_table,
        breakdown.build_rating_views_table,
    ],
}
FIGURES = {
    "votes": (accuracy.draw_confusions, model_fit.draw_calibration, model_fit.draw_examples),
    "ratings": (model_fit.draw_spread,),
}


def build_summary(results: Results[SoftLabelsExperiment]) -> Summary:
    analysis, target_type = _get_analysis(results), results.labels.target_type
    contrast = every_rater.evaluate_ablation(analysis)
    details, detail_caveat = DETAILS[target_type](analysis)
    sentences = [
        every_rater.describe_effect_size(contrast),
        verdicts.describe_borrowing(analysis.compare_borrowing()),
        # Without a comparison, `describe_fit` is the headline.
        (model_fit.describe_fit if contrast.comparison else model_fit.describe_margin)(analysis),
        *details,
    ]
    is_joined = analysis.table.get_design(analysis.main_run).has_multiple_corpora
    caveats = [
        every_rater.describe_missing_verdict(contrast),
        detail_caveat,
        PARTNER_CAVEAT * analysis.has_partner_leakage,
        verdicts.CENTRING_CAVEAT * (results.settings.normalise == "speaker"),
        verdicts.CORPUS_CHANCE_CAVEAT * is_joined,
    ]
    tables = [build(analysis) for build in (*TABLES[target_type], breakdown.build_speakers_table)]
    headline = every_rater.build_headline(analysis, contrast)
    return Summary(sentences, tables, describe_methods(analysis), headline, caveats).drop_empty()


def draw_figures(results: Results[SoftLabelsExperiment]) -> Iterator[CaptionedFigure]:
    analysis = _get_analysis(results)
    yield every_rater.draw_ablation(analysis)
    yield from filter(None, (draw(analysis) for draw in FIGURES[results.labels.target_type]))
    yield breakdown.draw_speakers(analysis)


@lru_cache(maxsize=1)
def _get_analysis(results: Results[SoftLabelsExperiment]) -> SoftLabelAnalysis:
    return SoftLabelAnalysis(results)


def _describe_vote_details(analysis: SoftLabelAnalysis) -> tuple[list[str], str]:
    """Return further sentences and a caveat: the change in UAR, if it opposes that in KL."""
    by_kl, *checks = paper.evaluate_hypotheses(analysis)["H2"]
    uar_change = accuracy.describe_uar_change(checks[0]) if checks else ""
    is_opposed = bool(checks) and checks[0].sign * by_kl.sign < 0
    sentences = [accuracy.describe_uar(analysis), uar_change * (not is_opposed)]
    sentences.append(model_fit.describe_auto_against_elm(analysis))
    return sentences + paper.describe_hypotheses(analysis), uar_change * is_opposed


def _describe_rating_details(analysis: SoftLabelAnalysis) -> tuple[list[str], str]:
    return [model_fit.describe_margin(analysis), model_fit.describe_coverage(analysis)], ""


DETAILS = {"votes": _describe_vote_details, "ratings": _describe_rating_details}
