"""The entry points of the sections, and the methods paragraph."""

from collections.abc import Iterator
from functools import lru_cache

from affectflow.core.formatting import format_count, format_list
from affectflow.experiments.results import Results
from affectflow.experiments.semi_supervised.analysis import Analysis
from affectflow.experiments.semi_supervised.settings import SslExperiment
from affectflow.experiments.semi_supervised.split import get_pool_and_test_rows
from affectflow.report.sections import verdicts
from affectflow.report.sections.semi_supervised import (
    label_budget,
    loops,
    methods,
    replication,
    unlabelled_data,
    wording,
)
from affectflow.report.summary import CaptionedFigure, Summary


def build_summary(results: Results[SslExperiment]) -> Summary:
    analyses = _get_analyses(results)
    analysis = analyses[-1]
    ablations = analysis.compare_unlabelled_data()
    claims_sentence, claims_table = replication.summarise_claims(analysis)
    tables = [
        methods.build_methods_table(analysis),
        unlabelled_data.build_gains_table(analysis),
        label_budget.build_borrowing_table(analyses),
        label_budget.build_curve_table(analyses),
        claims_table,
        methods.build_views_table(analysis),
        replication.build_split_table(analysis),
        replication.build_loops_table(analysis),
        replication.build_baselines_table(analysis),
        replication.build_paired_tests_table(analysis),
    ]
    # Quartiles over methods would be meaningless, unlike those over speakers.
    tables = [table._replace(shows_all_rows=True) for table in tables]
    tables.append(methods.build_speakers_table(analysis))
    sentences = [
        *(unlabelled_data.describe_evidence(analysis, ablation) for ablation in ablations[:1]),
        verdicts.describe_borrowing(analysis.compare_borrowing()),
        *(unlabelled_data.describe_loop(analysis, ablation) for ablation in ablations[1:]),
        claims_sentence,
        methods.describe_baselines(analysis, includes_first_run=bool(ablations)),
    ]
    test_classes = analysis.test.scored_classes
    untested = [name for name in analysis.target.scored_classes if name not in test_classes]
    design = analysis.table.get_design(analysis.table.runs[0])
    caveats = [
        unlabelled_data.describe_missing_verdict(ablations),
        verdicts.CENTRING_CAVEAT * (analysis.settings.normalise == "speaker"),
        verdicts.CORPUS_CHANCE_CAVEAT * design.has_multiple_corpora,
        f"The score leaves out {format_list(untested)}, which no test speaker has."
        * bool(untested),
    ]
    headline = unlabelled_data.build_headline(analysis, ablations)
    return Summary(sentences, tables, _describe_procedure(analysis), headline, caveats).drop_empty()


def draw_figures(results: Results[SslExperiment]) -> Iterator[CaptionedFigure]:
    analyses = _get_analyses(results)
    analysis = analyses[-1]
    yield unlabelled_data.draw_main_result(analysis)
    yield methods.draw_scores(analysis)
    if len(analyses) > 1:
        yield label_budget.draw_curve(analyses)
    if analysis.settings.runs_loops:
        yield loops.draw_learning_curves(analysis)
    if analysis.target.scored_classes:
        yield methods.draw_confusions(analysis)
    for draw_loops in (loops.draw_variants, loops.draw_collaboration):
        yield from filter(None, (draw_loops(analysis, model) for model in analysis.settings.models))


@lru_cache(maxsize=1)
def _get_analyses(results: Results[SslExperiment]) -> list[Analysis]:
    return [Analysis(results, count) for count in results.settings.label_counts]


def _describe_procedure(analysis: Analysis) -> str:
    settings, target, table = analysis.settings, analysis.target, analysis.table
    terms, rnn = wording.get_terms(analysis), settings.rnn
    pool_speakers = target.speakers[get_pool_and_test_rows(target, analysis.split, settings)[0]]
    sentences = [
        f"We {terms.task.format(name=target.name, classes=', '.join(target.classes))} from "
        f"{analysis.all_views.replace('+', ' and ')} features. The training pool held "
        f"{len(pool_speakers):,} segments of {format_count(len(set(pool_speakers)), 'speaker')}, "
        f"and we tested on {len(table.test_rows):,} segments of "
        f"{format_count(len(table.speakers), 'other speaker')}."
    ]
    if analysis.split.query("role == 'partner'")["speaker"].isin(target.speakers).any():
        sentences.append("The test speakers' partners were left out of the pool.")
    if settings.normalise == "speaker":
        sentences.append(
            "Each speaker's mean was taken from their features, which uses the test speakers' "
            "recordings but not their labels."
        )
    sentences.append("Features were scaled on the pool alone.")
    if analysis.hides_labels:
        budgets = [*map(str, settings.label_counts[:-1]), wording.describe_budget(analysis)]
        sentences.append(
            f"In {format_count(table.seed_count, 'repetition')}, we drew {' or '.join(budgets)} "
            "from the pool at random, the same for every method, and hid the other labels."
        )
    method_names = [f"{wording.METHOD_NAMES[name]} ({name})" for name in settings.method_names]
    method_list = format_list(method_names).format(baseline=terms.detailed_baseline)
    sentences.append(f"We scored {method_list}.")
    if settings.runs_loops:
        models = format_list([f"{wording.MODEL_NAMES[name]} ({name})" for name in settings.models])
        sentences.append(
            f"The loops followed {wording.PAPER} with {models}, for "
            f"{format_count(settings.rounds, 'round')} of {settings.per_round} more items each."
        )
    if analysis.find_runs(model="rnn"):
        sentences.append(
            f"The recurrent neural network had {rnn.units} {rnn.cell} units and saw "
            f"{format_count(rnn.context, 'preceding segment')}; "
            f"Adam trained it at a rate of {rnn.learning_rate:g} on batches of {rnn.batch_size}, "
            f"for {rnn.epochs} epochs and at least {rnn.min_steps} steps."
        )
    sentences.append(f"We report the {terms.metric}, averaged over repetitions")
    if table.estimate_score(analysis.find_runs()[0], analysis.metric).has_bounds:
        sentences[-1] += ", with 95% intervals from resampling test speakers (partners together)"
    return " ".join(sentences) + "."
