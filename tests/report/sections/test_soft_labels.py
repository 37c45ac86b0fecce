import io
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import entropy, ttest_rel

from affectflow.report.sections.soft_labels.summary import build_summary, draw_figures
from report_helpers import get_point_estimates
from voted_corpus import CLASSES, draw_votes, make_labels, run_experiment

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("error::RuntimeWarning")]

FEATURES, VOTES, SPEAKERS = draw_votes()
COLUMNS = [f"p_{name}" for name in CLASSES]


@pytest.fixture(scope="module")
def results():
    return run_experiment(FEATURES, make_labels(VOTES, SPEAKERS), seeds=2, significance=0.05)


@pytest.fixture(scope="module")
def summary(results):
    return build_summary(results)


def get_tables(summary):
    return {table.name: table.frame for table in summary.tables}


def get_verdicts(summary):
    return get_tables(summary)["hypotheses"].groupby("Hypothesis")["Verdict"].first().to_dict()


def test_table1_has_the_pooled_scores_and_scipys_paired_test(results, summary):
    rows = results.scores.query("trained_on == 'all' and tested_on == 'all'")
    by_speaker = rows.groupby(["method", "fold"])["ce"].mean()
    control = results.predictions.query("trained_on == 'all' and variant == 'on noise'")
    items = control["segment"].str[4:].astype(int)
    losses = -(VOTES[items] / 5 * np.log(control[COLUMNS])).sum(axis=1)
    on_noise = losses.groupby([control["method"], control["fold"]]).mean()
    differences, noise_differences = (
        scores["elm_soft"] - scores["elm_onehot"] for scores in (by_speaker, on_noise)
    )
    p = max(
        ttest_rel(differences, 0 * differences).pvalue,
        ttest_rel(differences, noise_differences).pvalue,
    )
    assert p < 0.05
    tables = get_tables(summary)
    table = tables["table1"].set_index(["Trained on", "Method"])
    assert table.loc[("All", "elm_soft"), "All: CE"] == f"{by_speaker['elm_soft'].mean():.3f}"
    assert table.loc[("All", "elm_onehot"), "All: CE"] == f"{by_speaker['elm_onehot'].mean():.3f}*"
    assert table.loc["No majority", "elm_onehot"].isna().all()
    tests = tables["table1_tests"].set_index(["Trained on", "Baseline", "Tested on"])
    assert tests.loc[("All", "elm_onehot", "All"), "CE p"] == f"{p:.2g}"


def test_the_views_table_scores_each_view_and_their_fusion(summary):
    table = get_tables(summary)["views"].query("Method == 'auto'").set_index("View")
    kl = table["KL divergence"].astype(float)
    assert kl["noise"] > 0.65 > 0.4 > max(kl["voice"], kl["all views"])


def test_the_sentence_and_the_chart_give_autos_divergence(results, summary):
    rows = results.predictions.query("method == 'auto' and variant == ''")
    votes = VOTES[rows["segment"].str[4:].astype(int)]
    expected = entropy(votes, rows[COLUMNS], axis=1).mean()
    assert f"{expected:.3f}" in summary.answers[1] and "is clearly" in summary.answers[1]
    assert get_point_estimates(next(draw_figures(results)).figure.axes[0])[-1] == pytest.approx(
        expected
    )


@pytest.mark.parametrize(
    ("degraded_runs", "verdict", "effect"),
    [
        ("method == 'elm_plurality' or trained_on == 'majority'", "supported", "helped"),
        ("method == 'elm_soft' and trained_on == 'all'", "contradicted", "hurt"),
    ],
)
def test_verdicts_follow_the_predictions(results, degraded_runs, verdict, effect):
    predictions = results.predictions.copy()
    rows = predictions.eval(degraded_runs) & ~predictions["variant"].str.endswith("on noise")
    predictions.loc[rows, COLUMNS] = 0.25
    predictions.loc[rows, "predicted"] = "anger"
    summary = build_summary(replace(results, predictions=predictions))
    assert get_verdicts(summary) == dict.fromkeys(["H1", "H2", "H3"], verdict)
    headline = summary.headline
    assert f"{effect}:" in headline.sentence and headline.finding.endswith(effect)
    assert "not clear" not in headline.sentence


def test_a_difference_that_the_noise_control_shares_is_inconclusive(results):
    predictions = results.predictions.copy()
    predictions.loc[predictions["method"] == "elm_plurality", COLUMNS] = [0.97, 0.01, 0.01, 0.01]
    control = predictions["variant"].str.endswith("on noise")
    predictions = predictions[~control]
    controls = predictions.assign(
        variant=(predictions["variant"].astype(str) + " on noise").str.strip()
    )
    changed = replace(results, predictions=pd.concat([predictions, controls], ignore_index=True))
    summary = build_summary(changed)
    assert "random numbers" in get_verdicts(summary)["H2"]
    assert summary.headline.sentence.startswith("It is not clear")
    assert "random numbers" in summary.caveats[0]
    assert "*" not in get_tables(summary)["table1"].to_csv()


@pytest.mark.parametrize("are_separated", [True, False])
def test_the_report_states_whether_partners_were_separated(results, are_separated):
    dyads = np.array([f"d{int(name[1]) // 2}" for name in SPEAKERS])
    folds = np.arange(6) if are_separated else np.arange(6) // 2
    changed = replace(
        results,
        labels=make_labels(VOTES, SPEAKERS, dyads=dyads),
        split=results.split.assign(fold=folds),
        predictions=results.predictions.assign(fold=folds[results.predictions["fold"]]),
    )
    summary = build_summary(changed)
    assert ("Partners were on both sides" in " ".join(summary.caveats)) == are_separated
    assert ("partners never on both sides" in summary.methods) != are_separated
    assert (
        "each of 6 speakers in turn" if are_separated else "6 speakers in 3 folds"
    ) in summary.methods


def test_two_test_speakers_give_no_verdict():
    results = run_experiment(FEATURES, make_labels(VOTES, SPEAKERS), test_speakers=["s0", "s1"])
    reason = "it takes 5 test speakers to give an interval, not 2"
    summary = build_summary(results)
    assert set(get_verdicts(summary).values()) == {f"inconclusive ({reason})"}
    assert summary.headline.sentence.startswith("It is not clear") and reason in summary.caveats[0]


def test_unanimous_votes_make_the_hypotheses_untestable():
    results = run_experiment(FEATURES, make_labels(3 * np.eye(4)[VOTES.argmax(axis=1)], SPEAKERS))
    summary = build_summary(results)
    assert all(verdict.startswith("not testable") for verdict in get_verdicts(summary).values())
    assert summary.headline.finding == "Better than guessing"
    assert "the raters agree on every training item" in summary.caveats[0]
    table = get_tables(summary)["table1"]
    assert table["No majority: CE"].isna().all()
    assert table.query("`Trained on` == 'Majority'")["All: CE"].isna().all()


def test_h3_needs_its_class():
    labels, settings = make_labels(VOTES, SPEAKERS, "abcd"), {"folds": 2, "methods": "paper"}
    summary = build_summary(run_experiment(FEATURES, labels, **settings))
    assert "no class frustration" in get_verdicts(summary)["H3"]
    summary = build_summary(run_experiment(FEATURES, labels, noisy_class="b", **settings))
    assert get_verdicts(summary)["H3"] in ("supported", "inconclusive", "contradicted")


TINY_CORPORA = {
    "an item a speaker": ([[2, 1, 0, 0], [0, 3, 0, 0]], "ab", {}),
    "no majority at all": ([[1, 1, 0, 0], [0, 1, 1, 0], [1, 0, 1, 0], [1, 1, 1, 0]], "aabb", {}),
    "one rater, and no votes": ([[1, 0, 0, 0], [0] * 4, [0, 1, 0, 0], [0, 0, 0, 1]], "aabc", {}),
    "split votes": ([[1.5, 0.5, 0, 0], [1 / 3, 1 / 3, 4 / 3, 0], [0, 0, 2, 0]] * 2, "abcdef", {}),
    "the prior alone": (VOTES[:6], "aaabbb", {"methods": ["prior"]}),
    "one test speaker": (VOTES[:6], "aabbcc", {"test_speakers": ["a"], "methods": ["auto"]}),
    "cross-entropy": (VOTES[:6], "abcdef", {"blocks": 2, "elm": {"loss": "cross_entropy"}}),
}


@pytest.mark.parametrize(("votes", "speakers", "settings"), TINY_CORPORA.values(), ids=TINY_CORPORA)
def test_tiny_corpora_give_a_complete_report(votes, speakers, settings):
    features = FEATURES[: len(votes)].copy()
    features[0, 0], features[:, 4:] = np.nan, 1
    labels = make_labels(np.array(votes, dtype=float), list(speakers), ["$a", "b$", "_c", "d"])
    results = run_experiment(features, labels, **settings)
    assert np.isfinite(results.scores.query("items > 0")["kl"]).all()
    summary = build_summary(results)
    sentences = [*summary.headline, *summary.caveats, *summary.answers]
    text = " ".join([*sentences, *(t.frame.to_csv() + t.caption for t in summary.tables)])
    assert not {"nan", "nan%", "None", "inf"} & set(text.replace(",", " ").split())
    assert {"answer", "calibration", "examples", "speakers"} <= {
        figure.name for figure in draw_figures(results)
    }


def test_figures_plot_the_scores(results):
    figures = {name: figure for name, _, figure in draw_figures(results)}
    titles = [axes.get_title().split()[0] for axes in figures["confusions"].axes]
    assert titles == ["One", "Simple", "Recommended"]
    plotted = figures["speakers"].axes[0].lines[-1].get_ydata()
    scores = results.scores.query("method == 'auto' and tested_on == 'all'")
    np.testing.assert_allclose(plotted, np.sort(scores.groupby("fold")["kl"].mean()))
    predicted, observed = figures["calibration"].axes[0].lines[-1].get_data()
    assert np.abs(predicted - observed).mean() < 0.08
    figures["examples"].savefig(io.BytesIO(), format="pdf")


def test_partners_count_once_in_the_tests_behind_table1():
    features, votes, speakers = draw_votes(speakers=10)
    labels = make_labels(votes, speakers, dyads=np.repeat(list("abcde"), 60))
    results = run_experiment(features, labels, methods=["elm_soft", "elm_onehot"])
    rows = results.predictions.query("trained_on == 'all'")
    losses = -(votes[rows["segment"].str[4:].astype(int)] / 5 * np.log(rows[COLUMNS])).sum(axis=1)
    by_pair = losses.groupby([rows["variant"], rows["method"], rows["fold"]]).mean()
    differences, noise_differences = (
        by_pair[v]["elm_soft"] - by_pair[v]["elm_onehot"] for v in ("", "on noise")
    )
    p = max(
        ttest_rel(differences, 0 * differences).pvalue,
        ttest_rel(differences, noise_differences).pvalue,
    )
    tests = get_tables(build_summary(results))["table1_tests"].set_index(
        ["Trained on", "Baseline", "Tested on"]
    )
    assert len(differences) == 5
    assert tests.loc[("All", "elm_onehot", "All"), "CE p"] == f"{p:.2g}"
