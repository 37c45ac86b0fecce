"""The headline on the expected score for new speakers, and the order of all sections."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np

from affectflow.core.formatting import format_list
from affectflow.evaluation.intervals import MIN_SPEAKERS
from affectflow.experiments.results import Results
from affectflow.experiments.train.settings import TrainExperiment
from affectflow.media.augmentation_sample import SAMPLING_INTERVAL
from affectflow.report.formatting import format_heading, format_interval, format_score
from affectflow.report.sections.train import learners, transfer
from affectflow.report.sections.train.analysis import TrainAnalysis
from affectflow.report.sections.train.classes import ClassAnalysis, VoteAnalysis
from affectflow.report.sections.train.conditions import summarise_conditions
from affectflow.report.sections.train.groups import summarise_groups
from affectflow.report.sections.train.importance import PermutationImportance
from affectflow.report.sections.train.ratings import RatingAnalysis
from affectflow.report.sections.train.views import ViewRanking
from affectflow.report.sections.verdicts import add_rmse_warning
from affectflow.report.summary import CaptionedFigure, Headline, Summary

ANALYSES: dict[str, type[TrainAnalysis[Any]]] = {
    "classes": ClassAnalysis,
    "votes": VoteAnalysis,
    "ratings": RatingAnalysis,
}


def build_summary(results: Results[TrainExperiment]) -> Summary:
    analysis = _get_analysis(results)
    views, importance = ViewRanking(analysis), PermutationImportance(analysis)
    group_answers, group_table = summarise_groups(analysis)
    condition_answer, condition_table = summarise_conditions(analysis)
    leading_answers, last_answers = analysis.list_findings()
    answers = [views.describe_ranking()]
    for corpus in results.tested:
        answers += [transfer.describe_transfer(analysis, analysis.main._replace(tested_on=corpus))]
    answers += [*leading_answers, transfer.describe_borrowing(analysis)]
    answers += [learners.describe_baselines(analysis), *group_answers, condition_answer]
    answers += [importance.describe_losses(), *last_answers]
    tables = [learners.build_benchmark_table(analysis, views), views.build_table()]
    tables += [learners.build_difference_table(analysis), group_table, condition_table]
    tables += [importance.build_table(), *analysis.build_tables()]
    caveats = [_describe_speaker_shortage(analysis), *analysis.list_caveats()]
    if unlabelled := format_list(analysis.target.unlabelled_corpora):
        caveats.insert(0, f"Nothing in {unlabelled} {analysis.describe_first_estimate()}")
    methods = _describe_methods(analysis, views, importance)
    return Summary(answers, tables, methods, _build_headline(analysis, views), caveats).drop_empty()


def draw_figures(results: Results[TrainExperiment]) -> Iterator[CaptionedFigure]:
    """Yield the figures. The benchmark leads the report only if it compares views."""
    analysis = _get_analysis(results)
    views = ViewRanking(analysis)
    groups = [analysis.draw_figures(), learners.draw_benchmark(analysis, views)]
    for figures in reversed(groups) if views else groups:
        yield from figures
    yield from PermutationImportance(analysis).draw_losses()


@lru_cache(maxsize=1)
def _get_analysis(results: Results[TrainExperiment]) -> TrainAnalysis[Any]:
    return ANALYSES[results.labels.target_type](results)


def _build_headline(analysis: TrainAnalysis[Any], views: ViewRanking) -> Headline:
    score, metric, unit = analysis.score, analysis.metric, analysis.unit
    finding = verdict = "The model cannot be judged from so few speakers"
    if analysis.table.beats_chance(analysis.main, metric):
        finding, verdict = "Beats guessing", "The model beats guessing"
        if best_view := views.find_best_view():
            finding = f"Best features: {best_view}"
            verdict += f", and its best features are {best_view}"
        elif views.beats_chance:
            verdict += ", and no set of features is clearly the best"
    elif score.has_bounds:
        finding = verdict = "The model may be guessing"
    elif np.isnan(score.estimate):
        finding = verdict = "The model has no score"
    test_set = "new speakers" if unit == "speaker" else f"new {unit}s of the same speakers"
    test_set += " of the other corpora" * bool(analysis.target.unlabelled_corpora)
    sentence = f"{verdict}: on {test_set}, {analysis.describe_main_score()}."
    chance = format_score(analysis.chance_level, metric)
    cells = format_interval(score, metric) or "", f"{chance} by guessing" if chance else ""
    headline = Headline(sentence, format_heading(metric), *cells, finding)
    return add_rmse_warning(headline, analysis.table, analysis.main)


def _describe_speaker_shortage(analysis: TrainAnalysis[Any]) -> str:
    if analysis.unit != "speaker":
        return (
            f"One speaker, or one group of partners, has all the {analysis.target.noun}, so "
            "nothing is known about new speakers."
        )
    if analysis.score.has_bounds or np.isnan(analysis.score.estimate):
        return ""
    return f"The score may be luck. It takes {MIN_SPEAKERS} speakers to say how certain it is."


def _describe_methods(
    analysis: TrainAnalysis[Any], views: ViewRanking, importance: PermutationImportance
) -> str:
    settings, fold_count = analysis.settings, analysis.predictions["fold"].nunique()
    cross_validation = f"{fold_count}-fold cross-validation over {analysis.unit}s"
    if settings.folds == "speakers" and analysis.unit == "speaker":
        cross_validation = (
            f"leaving out each speaker, with any partners, in turn ({fold_count} folds)"
        )
    # The source corpora of a first estimate have no augmented features.
    augmentation = (
        f"With a chance of one in {SAMPLING_INTERVAL}, a training segment also got a copy with "
        "simulated noise or babble, and in some cases reverberation or a telephone band. Copies "
        "stayed in their fold, and held-out items were scored without them. "
    ) * {*settings.borrow_from}.isdisjoint(analysis.target.labelled_corpora)
    robustness = (
        "The audio was brought to one level for each recording and trimmed of pauses at a "
        f"segment's ends. {augmentation}"
    ) * bool(np.any(analysis.results.scores.get("robust")))
    text = (
        f"{analysis.describe_methods(robustness, cross_validation)} Differences have 95% intervals "
        "from resampling speakers, paired, with Bonferroni's correction for the comparisons of "
        "each kind."
    )
    if views:
        text += " Each view was also learnt from alone, on the same items and folds."
    if importance.view_changes or importance.group_changes:
        text += " Features' importance was the loss on permuting them within each fold."
    return text + transfer.describe_transfer_methods(analysis)
