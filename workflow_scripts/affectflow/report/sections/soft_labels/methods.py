"""The methods paragraph of a soft-label experiment."""

from collections.abc import Iterator
from typing import cast

import numpy as np

from affectflow.core.formatting import format_count, format_list
from affectflow.experiments.soft_labels.analysis import AUTO, SoftLabelAnalysis
from affectflow.experiments.soft_labels.runs import SoftLabelRun, get_subset_masks
from affectflow.report.sections.soft_labels.wording import CITATION
from affectflow.targets.ratings import RatingTarget


def describe_methods(analysis: SoftLabelAnalysis) -> str:
    """Return the paragraph on the data, models, metric and intervals."""
    sentences = list(METHOD_SENTENCES[analysis.target.target_type](analysis))
    if analysis.table.estimate_score(analysis.runs[0], analysis.loss).has_bounds:
        widening = ", and were widened because the folds share training data"
        sentences.append(
            "The 95% intervals came from resampling speakers (partners in a fold together)"
            f"{widening * (analysis.fold_count > 1)}."
        )
    return " ".join(sentences)


def _describe_split(analysis: SoftLabelAnalysis) -> str:
    speaker_count, fold_count = len(analysis.table.speakers), analysis.fold_count
    speakers = format_count(speaker_count, "speaker")
    if fold_count == 1:
        return f"tested on {speakers} kept out of training"
    if fold_count < speaker_count:
        return f"tested on {speakers} in {fold_count} folds"
    return f"left out each of {speakers} in turn"


def _iter_vote_sentences(analysis: SoftLabelAnalysis) -> Iterator[str]:
    settings, elm, target = analysis.settings, analysis.settings.elm, analysis.target
    unanimous, majority, no_majority, _, item_count = get_subset_masks(target).sum(axis=0)
    counts = f"{unanimous:,} unanimous, {majority:,} more with a majority, {no_majority:,} without"
    if single_rater_count := (np.rint(target.votes.sum(axis=1)) == 1).sum():
        counts += f"; {single_rater_count:,} had one rater, whose single answer counts as unanimous"
    split = _describe_split(analysis)
    if target.items["dyad"].nunique() < target.items["speaker"].nunique():
        negation = "" if analysis.has_partner_leakage else "never "
        split += f", with partners {negation}on both sides of the split"
    yield (
        f"Following {CITATION}, we learnt the distribution of the raters' votes over "
        f"{len(target.classes)} classes for {format_count(item_count, 'item')} ({counts}), and "
        f"{split}."
    )
    yield (
        "Features were centred on each speaker's own mean, the test speakers' too, and "
        "standardised on training speakers."
        if settings.normalise == "speaker"
        else "Features were standardised on training speakers, with no per-speaker normalisation."
    )
    if any(run.method.startswith("elm") for run in analysis.runs):
        loss = f"least squares, its outputs floored at {elm.floor:g} and renormalised"
        yield (
            f"An extreme learning machine had {elm.units} random sigmoid units and a readout "
            f"fitted by {loss if elm.loss == 'squared' else 'the cross-entropy of a softmax'}; "
            "its penalty was chosen on a held-out quarter of the training speakers."
        )
    if SoftLabelRun("elm_soft").noise_control in analysis.table:
        yield (
            "As a control, the machines were also trained on random features. A difference counted "
            "only where it went beyond the control's, and the better model beat the class prior."
        )
    if AUTO in analysis.table:
        yield (
            "The recommended model (auto) averaged the logits of two Gaussian-kernel softmax "
            "regressions on the votes, one on the features and one on cross-fitted kernel ridge "
            "outputs, with items weighted by their number of raters and all tuning on held-out "
            "training speakers."
        )
        if item_count < len(target.items):
            yield "A linear model also learnt from the items without votes."
    if analysis.fold_count > settings.blocks:
        yield (
            f"The folds were dealt into {settings.blocks} blocks; scaling, tuning and the "
            "recommended model used only speakers outside a fold's block."
        )
    yield (
        "We measured the Kullback-Leibler (KL) divergence of the predictions from the shares of "
        "the votes, with natural logarithms. Accuracy was taken over "
        f"{format_list(list(analysis.accuracy.classes or ()))}, with a tied item's weight split "
        "among its top classes. Scores were pooled over test items and "
        f"{format_count(analysis.table.seed_count, 'seed')}."
    )


def _iter_rating_sentences(analysis: SoftLabelAnalysis) -> Iterator[str]:
    settings, target = analysis.settings, cast(RatingTarget, analysis.target)
    items = format_count(target.labelled_mask.sum(), "window" if target.step else "item")
    yield (
        f"We learnt the distribution of single ratings of {target.name} for {items} "
        f"({np.isfinite(target.ratings).sum():,} ratings), and {_describe_split(analysis)}."
    )
    if settings.normalise == "speaker":
        yield "Each speaker's mean was taken from their features, the test speakers' too."
    yield (
        "The recommended model (auto) was a Gaussian process regression of each item's mean rating "
        "and of its raters' variance. It weighed items by their number of raters, and allowed for "
        "strict raters where raters saw different items. Its control was the same model of the "
        "mean ratings alone, with one spread for all items of a corpus: its error on single "
        "ratings of held-out training speakers."
    )
    if settings.borrow_from:
        yield "That control borrowed too."
    if target.step:
        yield "The raters' lag and the smoothing were chosen on training speakers."
    if analysis.fold_count > settings.blocks:
        yield (
            f"The folds were dealt into {settings.blocks} blocks, each scored by models that had "
            "seen none of its speakers."
        )
    yield (
        "Each model predicted a normal distribution, which we scored against every rating as "
        "given by the continuous ranked probability score (CRPS; Gneiting and Raftery, 2007), "
        "averaged within items, then over test items and "
        f"{format_count(analysis.table.seed_count, 'seed')}."
    )


METHOD_SENTENCES = {"votes": _iter_vote_sentences, "ratings": _iter_rating_sentences}
