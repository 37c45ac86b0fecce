import io
import re
from dataclasses import replace

import pytest

from affectflow.evaluation.comparison import Inconclusive
from affectflow.experiments.semi_supervised.analysis import Analysis
from affectflow.experiments.semi_supervised.runs import SslRun
from affectflow.report.sections.semi_supervised.summary import build_summary, draw_figures
from affectflow.report.sections.semi_supervised.unlabelled_data import FINDINGS
from report_helpers import get_point_estimates
from ssl_corpus import AUTO, LABELS_ONLY, make_results, make_scripted_results, make_settings

ROUNDS = [SslRun("self_training", True, "audio", "rnn", iteration) for iteration in range(3)]
CONTROL = SslRun("longer_training", False, "audio", "rnn", 0)


def get_tables(results):
    return {table.name: table.frame for table in build_summary(results).tables}


def get_inconclusive_reason(results):
    return Analysis(results).compare_unlabelled_data()[0].comparison.inconclusive_reason


@pytest.mark.parametrize(
    ("error_count", "sign", "scores", "difference"),
    [
        (2, 1, ["70.0", "90.0"], 20),
        (8, -1, ["70.0", "60.0"], -10),
        # Every seed agrees, but only one speaker gains.
        ([0, 6, 6, 6, 6, 6], 0, ["75.0", "70.0"], 5),
    ],
)
def test_headline_and_main_figure_show_the_comparison(error_count, sign, scores, difference):
    results = make_scripted_results({AUTO: error_count, LABELS_ONLY: 6})
    summary = build_summary(results)
    assert summary.headline.finding == FINDINGS[sign] and not summary.caveats
    assert ["not clear", "helped", "hurt"][sign] in summary.headline.sentence
    assert re.findall(r"([\d.]+)%", summary.headline.sentence) == scores
    assert f"{difference:+.1f} points (95%" in summary.answers[0]
    score_axes, difference_axes = next(draw_figures(results)).figure.axes
    assert get_point_estimates(score_axes) == pytest.approx([70, 70 + difference])
    assert get_point_estimates(difference_axes) == pytest.approx([difference])


@pytest.mark.parametrize(("control_errors", "sign"), [(6, 1), (2, 0)])
def test_a_loop_must_also_beat_longer_training(control_errors, sign):
    error_counts = dict(zip(ROUNDS, [6, 0, 2], strict=True)) | {CONTROL: control_errors}
    results = make_scripted_results(error_counts, methods="self_training")
    summary = build_summary(results)
    assert summary.headline.finding == FINDINGS[sign]
    assert ("longer training" in " ".join(summary.caveats)) == (sign == 0)
    row = get_tables(results)["table2"].iloc[0]
    expected = ["70.0 ± 0.0", "90.0 ± 0.0", "100.0 ± 0.0", "95.0 ± 0.0"]
    assert row[["Before", "Last round", "Best round*", "Mean of rounds"]].tolist() == expected


def test_a_gain_up_to_chance_gets_no_verdict():
    summary = build_summary(results := make_scripted_results({AUTO: 10, LABELS_ONLY: 16}))
    assert get_inconclusive_reason(results) == Inconclusive.NOT_ABOVE_CHANCE
    assert summary.headline.finding == FINDINGS[0] and "chance" in summary.caveats[0]


def test_four_speakers_get_no_interval_or_verdict():
    results = make_scripted_results({AUTO: 2, LABELS_ONLY: 6})
    results = replace(results, predictions=results.predictions.query("segment < '05'"))
    summary = build_summary(results)
    assert get_inconclusive_reason(results) == Inconclusive.NO_INTERVAL
    assert summary.headline.finding == FINDINGS[0] and summary.headline.score == "90.0"
    assert re.findall(r"\d", summary.caveats[0]) == ["5", "4"]


@pytest.mark.parametrize(("error_count", "beats_chance"), [(2, True), (10, False)])
def test_without_a_control_the_headline_compares_with_chance(error_count, beats_chance):
    supervised = SslRun("supervised", False, "audio", "logistic", 0)
    summary = build_summary(make_scripted_results({supervised: error_count}, methods="supervised"))
    assert ("not clearly" not in summary.headline.sentence) == beats_chance
    assert "(50.0%)" in summary.headline.sentence and "`auto`" in summary.caveats[0]


def test_speakers_are_scored_separately():
    tables = get_tables(make_scripted_results({AUTO: [0, 2, 4, 6, 8, 10], LABELS_ONLY: 6}))
    assert tables["speakers"]["auto"].tolist() == [100, 90, 80, 70, 60, 50]
    assert tables["speakers"]["Items"].tolist() == [20] * 6


@pytest.mark.slow
def test_published_results_are_shown_only_for_recola():
    results = make_results(make_settings(methods=["paper", "auto"], rounds=1, each_view=False))
    summary = build_summary(results)
    tables = {table.name: table.frame for table in summary.tables}
    assert tables["table1"].iloc[2].tolist() == ["pool (paper)", 23, 344, 623, 0, 967]
    assert tables["table3"].iloc[5]["audio+video (paper)"] == "74.8 ± 1.7"
    assert tables["table2"]["Views"].str.endswith("(paper)").sum() == 24
    assert len(tables["claims"]) == 11 and "11 claims" in " ".join(summary.answers)
    assert "co_training (rnn, plain)" in set(tables["paired_tests"]["Method"])
    results = replace(results, labels=replace(results.labels, corpus_format="ravdess"))
    assert not any("(paper)" in frame.to_csv() for frame in get_tables(results).values())


def test_p_values_are_not_exported_without_methods_paper():
    error_counts = dict(zip(ROUNDS, [6, 4, 2], strict=True))
    error_counts |= {run._replace(enhanced=False): 6 for run in ROUNDS}
    results = make_scripted_results(error_counts, methods="self_training", enhanced="both")
    tables = get_tables(results)
    assert "table2" in tables and "paired_tests" not in tables


@pytest.mark.parametrize("method", ["all_labels", "auto_labels_only", "gan", "co_training"])
def test_one_method_speaker_and_seed_suffice(method):
    options = {"seeds": 1, "test_speakers": [1], "labels_per_class": 1, "views": ["face"]}
    summary = build_summary(make_results(make_settings(methods=method, **options), classes="abc"))
    text = str([summary.headline, summary.answers, summary.caveats])
    assert method in summary.methods and method not in text and "nan" not in text
    hides_labels = method != "all_labels"
    assert ("1 label per" in summary.methods) == ("hid " in summary.methods) == hides_labels


@pytest.mark.slow
def test_the_papers_figures_plot_the_scores():
    results = make_results(make_settings(methods="paper", labels_per_class=[2, 3]))
    figures = {name: figure for name, _, figure in draw_figures(results)}
    assert list(figures) == [
        *["answer", "methods", "labels_curve", "learning_curves", "confusions"],
        *["figure2_rnn", "figure3_svm_paper", "figure4_rnn", "figure5_svm_paper"],
    ]
    rows = results.scores.query(
        "labels_per_class == 3 and method == 'multi_model' and views == 'face' and enhanced"
    )
    means = rows.groupby(["model", "iteration"])[["uar", "diversity"]].mean()
    enhanced_line = figures["figure2_rnn"].axes[7].lines[0]
    assert enhanced_line.get_ydata() == pytest.approx(100 * means["uar"]["rnn"].to_numpy())
    lines = {line.get_label(): line for line in figures["figure5_svm_paper"].axes[7].lines}
    expected = means["diversity"]["svm_paper"].to_numpy()
    assert lines["Collaborating models"].get_ydata()[1:] == pytest.approx(expected[1:])


@pytest.mark.filterwarnings("error")
def test_a_minimal_experiment_is_drawn_without_warnings():
    settings = make_settings(methods=["supervised", "multi_model"], seeds=1, test_speakers=[1])
    figures = list(draw_figures(make_results(settings, classes=["$a", "b$", "c"])))
    assert [name for name, *_ in figures] == ["answer", "methods", "learning_curves", "confusions"]
    for *_, figure in figures:
        figure.savefig(io.BytesIO(), format="png", dpi=30)
