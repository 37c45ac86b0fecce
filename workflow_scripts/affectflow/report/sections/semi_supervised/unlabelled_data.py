"""The effect of unlabelled data: the headline, its evidence and the main figure."""

import pandas as pd

from affectflow.evaluation.metrics import RMSE
from affectflow.experiments.semi_supervised.analysis import Ablation, Analysis
from affectflow.experiments.semi_supervised.runs import SslRun
from affectflow.learn.cotraining.settings import LOOP_METHODS
from affectflow.report import formatting
from affectflow.report.plots import Chart, Estimate, describe_chart, draw_estimates
from affectflow.report.sections import verdicts
from affectflow.report.sections.semi_supervised import wording
from affectflow.report.summary import CaptionedFigure, Headline, Table

UNLABELLED = "learning also from the unlabelled recordings"
FINDINGS = {
    1: "Unlabelled recordings helped",
    0: "Not clear whether unlabelled recordings help",
    -1: "Unlabelled recordings hurt",
}


def build_headline(analysis: Analysis, ablations: list[Ablation]) -> Headline:
    """Report the first of `ablations` or, if there is none, the first run against chance."""
    run, metric = _get_main_run(analysis, ablations), analysis.metric
    sentence, reference, finding = (
        _describe_gain(analysis, ablations[0]) if ablations else _describe_chance(analysis, run)
    )
    score = formatting.format_interval(analysis.table.estimate_score(run, metric), metric) or "N/A"
    headline = Headline(sentence, formatting.format_heading(metric), score, reference, finding)
    return verdicts.add_rmse_warning(headline, analysis.table, run, RMSE.average_seeds())


def describe_evidence(analysis: Analysis, ablation: Ablation) -> str:
    """Return the size and the consistency over seeds of the headline's difference."""
    difference = formatting.describe_difference(ablation.comparison)
    sentence = f"The difference that the unlabelled recordings made was {difference}."
    if analysis.table.seed_count > 1:
        win_count = wording.format_win_count(ablation.comparison)
        sentence += f" The model was better with them in {win_count} draws of labels."
    return sentence + _describe_longer_training(analysis, ablation.run)


def describe_loop(analysis: Analysis, ablation: Ablation) -> str:
    """Return the verdict on a loop, for an experiment whose headline is about `auto`."""
    component = f"{UNLABELLED} by a method of {wording.PAPER}"
    model = wording.MODEL_NAMES[ablation.run.model]
    sentence = verdicts.describe_ablation(component, ablation.comparison, model)
    return sentence + _describe_longer_training(analysis, ablation.run)


def describe_missing_verdict(ablations: list[Ablation]) -> str:
    if ablations:
        control = "the longer training alone could explain the difference"
        return verdicts.describe_caveat(ablations[0].comparison, control=control)
    return (
        "No model was trained both with and without the unlabelled recordings, so this experiment "
        "cannot say whether they help. To find out, add `auto` to its `methods`."
    )


def build_gains_table(analysis: Analysis) -> Table:
    rows = []
    for run in analysis.find_primary_runs(views=analysis.all_views):
        controls = analysis.find_supervised_control(run), analysis.find_longer_training_control(run)
        for baseline in filter(None, controls):
            comparison = analysis.compare_runs(run, baseline)
            row = {
                "Method": wording.format_run_key(run),
                "Compared with": wording.format_run_key(baseline),
                **wording.format_gain_cells(comparison),
                "Draws with a gain": wording.format_win_count(comparison),
                "Unlabelled recordings": verdicts.VERDICTS[comparison.sign],
            }
            rows.append(row)
    caption = (
        "How much the unlabelled recordings changed each method's "
        f"{formatting.format_heading(analysis.metric)}. They count as having helped or hurt only "
        "if the interval excludes zero, a paired t-test over the draws of labels agrees, and the "
        f"better of the two models beats chance. {wording.describe_conditions(analysis)}"
    )
    return Table("gains", caption, pd.DataFrame(rows))


def draw_main_result(analysis: Analysis) -> CaptionedFigure:
    """Draw the headline's scores above their differences."""
    table, metric, ablations = analysis.table, analysis.metric, analysis.compare_unlabelled_data()
    runs, main_run = analysis.find_featured_runs(), _get_main_run(analysis, ablations)
    scores, differences = [], []
    if ablations:
        _, baseline, comparison = ablations[0]
        runs = [baseline, main_run, *(run for run in runs if run.method == "all_labels")]
        differences.append(verdicts.to_chart_row("Adding unlabelled recordings", comparison, True))
    if transfer_gain := analysis.compare_borrowing():
        differences.append(verdicts.to_chart_row("Adding borrowed data", transfer_gain))
    for run in runs:
        label = wording.format_run_label(analysis, run)
        text = wording.describe_run_score(analysis, run)
        if ablations and run == main_run and run.method in LOOP_METHODS:
            model = wording.MODEL_NAMES[run.model].removeprefix("the ").capitalize()
            label = f"{model} with unlabelled recordings"
        scores.append(Estimate(label, table.estimate_score(run, metric), text, run == main_run))
    chance, scale = table.compute_chance_level(main_run, metric), metric.display_scale
    score_axis = wording.get_terms(analysis).axis_label
    change_axis = f"Change in {metric.name}" + " (percentage points)" * metric.is_percentage
    figure = draw_estimates(
        Chart("Score on new speakers", score_axis, scores, (chance, "chance"), scale),
        Chart("The difference", change_axis, differences, (0, "no change"), scale),
    )
    main_score = table.estimate_score(main_run, metric)
    caption = describe_chart(main_score, len(table.speakers), bool(differences))
    return CaptionedFigure("answer", f"{caption} {wording.describe_conditions(analysis)}", figure)


def _get_main_run(analysis: Analysis, ablations: list[Ablation]) -> SslRun:
    return ablations[0].run if ablations else analysis.find_featured_runs()[0]


def _describe_gain(analysis: Analysis, ablation: Ablation) -> tuple[str, str, str]:
    """Return the headline's sentence, reference score and finding."""
    (run, baseline, comparison), inputs = ablation, wording.describe_budget(analysis)
    if run.method in LOOP_METHODS:
        inputs += f" and a method of {wording.PAPER}"
    elif analysis.settings.borrow_from:
        inputs += " and borrowed data"
    score, baseline_score = (wording.describe_run_score(analysis, key) for key in (run, baseline))
    change = f"was {score} with them and {baseline_score} without"
    if comparison.sign:
        change = f"{'rose' if comparison.sign > 0 else 'fell'} from {baseline_score} to {score}"
    return (
        f"{verdicts.describe_effect(UNLABELLED, comparison.sign)}: given {inputs}, the "
        f"{wording.get_terms(analysis).informal_metric} {change}.",
        f"{baseline_score.removesuffix('%')} without unlabelled recordings",
        FINDINGS[comparison.sign],
    )


def _describe_chance(analysis: Analysis, run: SslRun) -> tuple[str, str, str]:
    """Return the headline's sentence, reference score and finding."""
    table, metric = analysis.table, analysis.metric
    chance = formatting.describe_score(table.compute_chance_level(run, metric), metric)
    beats_chance = table.beats_chance(run, metric)
    verdict = f"which is {'' if beats_chance else 'not '}clearly above chance ({chance})"
    if not table.estimate_score(run, metric).has_bounds:
        reason = formatting.explain_missing_interval(len(table.speakers))
        verdict = f"where chance is {chance}, but {reason}"
    budget = wording.describe_budget(analysis)
    return (
        f"{'The' if run.method == 'all_labels' else f'Given {budget}, the'} "
        f"{wording.get_terms(analysis).informal_metric} on new speakers was "
        f"{wording.describe_run_score(analysis, run)} for {wording.describe_run(analysis, run)}, "
        f"{verdict}.",
        f"{chance.removesuffix('%')} by chance",
        "Better than chance" if beats_chance else "Not clearly better than chance",
    )


def _describe_longer_training(analysis: Analysis, run: SslRun) -> str:
    if not (control := analysis.find_longer_training_control(run)):
        return ""
    score = wording.describe_run_score(analysis, control)
    return f" Training as long on the few labels alone gave {score}."
