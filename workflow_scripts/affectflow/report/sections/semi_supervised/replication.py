"""Replication of Zhang et al.: their claims, significance tests and Tables I to III."""

from itertools import groupby

import numpy as np
import pandas as pd

from affectflow.evaluation.intervals import compute_paired_p_value
from affectflow.experiments.semi_supervised import claims
from affectflow.experiments.semi_supervised.analysis import Analysis
from affectflow.experiments.semi_supervised.claims import PROPOSED_METHOD
from affectflow.experiments.semi_supervised.runs import SslRun
from affectflow.experiments.semi_supervised.settings import BASELINE_METHODS
from affectflow.experiments.semi_supervised.split import get_pool_and_test_rows
from affectflow.learn.cotraining.settings import LOOP_METHODS
from affectflow.report.sections.semi_supervised import published, wording
from affectflow.report.sections.semi_supervised.wording import PAPER
from affectflow.report.summary import Table

CLAIM_TITLES = {
    "gain": "Enhanced loops beat the labels alone",
    "longer_training": "The neural network gains more than from longer training",
    "enhanced": "Enhanced loops beat plain ones",
    "enhanced_selection": "Enhanced loops pick better than plain",
    "multi_view": "Several views beat self-training",
    "multi_model": "Several models beat self-training",
    "combination": "Views and models together beat either",
    "stability": "Views and models together vary less between draws than self-training",
    "collaborative_selection": "Collaboration picks better than self-training",
    "diversity": "Collaboration picks more diverse items for the neural network",
    "fusion": "All views together beat each alone",
    "baselines": "Their method, ecSSL, beats its four rivals",
}
CLAIM_VERDICTS = {1: "held", -1: "contradicted", 0: "not shown"}
BEST_ROUND_NOTE = "*The best round is picked by its test score, so it is too optimistic."
PUBLISHED_NOTE = (
    " Figures marked (paper) are theirs. They come from 11 other test speakers, whose labels are "
    "not public, and from more training data, so compare only the direction of the differences."
)


def summarise_claims(analysis: Analysis) -> tuple[str, Table]:
    """Return a sentence and a table, both empty unless `methods` includes `paper`."""
    if "paper" not in analysis.settings.methods:
        return "", Table("claims", "", pd.DataFrame())
    rows = []
    for claim, cases in claims.evaluate_claims(analysis).groupby("claim", sort=False):
        signs = cases[["mean_sign", "seed_sign", "sign"]].to_numpy().T
        tallies = [f"{(row > 0).sum()} for, {(row < 0).sum()} against" for row in signs]
        verdict = CLAIM_VERDICTS[claims.compute_majority_sign(cases["sign"])]
        rows.append([CLAIM_TITLES[claim], len(cases), *tallies, verdict])
    counts = [sum(row[-1] == name for row in rows) or "none" for name in CLAIM_VERDICTS.values()]
    sentence = (
        f"Of the {len(rows)} claims of {PAPER} that were tested, the results bear out "
        f"{counts[0]}, contradict {counts[1]} and leave {counts[2]} open."
    )
    caption = (
        f"Whether the claims of {PAPER} held here. A case is one comparison, with one model and "
        "one set of views. It is clear if a paired t-test over the draws of labels gives p < 0.05, "
        "the better model beats chance and, for test scores, the 95% interval agrees. A verdict "
        "needs more than half of the cases to be clear. The counts by the mean and by the t-test "
        "alone can lean one way by accident."
    )
    columns = ["Claim", "Cases", "By the mean", "By the t-test", "Clear cases", "Verdict"]
    return sentence, Table("claims", caption, pd.DataFrame(rows, columns=columns))


def build_split_table(analysis: Analysis) -> Table:
    """Return Table I, which counts items by class and so is empty without classes."""
    target, classes, rows = analysis.target, analysis.target.scored_classes, []
    part_rows = get_pool_and_test_rows(target, analysis.split, analysis.settings)
    parts = map(target.select_rows, part_rows)
    for name, part in zip(("pool", "test"), parts, strict=True) if classes else ():
        counts = [(part.y == label).sum() for label in (*range(len(classes)), -1)]
        rows.append([name, len(set(part.speakers)), *counts, len(part.items)])
    if _is_published_task(analysis) and len(classes) == 2:
        for name, (speaker_count, positive, negative) in published.TABLE_1.items():
            counts = [positive if label == "positive" else negative for label in classes]
            rows.append([f"{name} (paper)", speaker_count, *counts, 0, positive + negative])
    caption = (
        "How many speakers and items were in the training pool and in the test set, as in Table I "
        f"of {PAPER}."
    )
    columns = ["Set", "Speakers", *(f"Class {name}" for name in classes), "No label", "Items"]
    return Table("table1", caption, pd.DataFrame(rows, columns=columns))


def build_loops_table(analysis: Analysis) -> Table:
    """Return Table II."""
    columns = ["Method", "Views", "Before", "Last round", "Best round*", "Mean of rounds"]
    loop_runs = [run for run in analysis.find_primary_runs() if run.method in LOOP_METHODS]
    rows = []
    for name, runs in groupby(loop_runs, key=wording.format_run_key):
        for run in runs:
            curve = analysis.get_learning_curve(run)
            scores = [curve[0], curve[-1], _get_best_round(curve), curve[1:].mean(axis=0)]
            row = [name, run.views, *(wording.format_mean_and_sd(analysis, s) for s in scores)]
            gain = wording.format_gain_cells(analysis.compare_runs(run, run._replace(iteration=0)))
            rows.append(dict(zip(columns, row, strict=True)) | gain)
        if _is_published_task(analysis) and run.enhanced:
            for views, *row in published.get_table_2_rows(run.method, run.model):
                rows.append(dict(zip(columns, [name, f"{views} (paper)", *row], strict=True)))
    caption = (
        "Each loop's UAR (%) before it used any unlabelled item and in its later rounds, as in "
        f"Table II of {PAPER}. The gain is from before to the last round. {BEST_ROUND_NOTE} "
        f"{wording.describe_conditions(analysis)}{PUBLISHED_NOTE * _is_published_task(analysis)}"
    )
    return Table("table2", caption, pd.DataFrame(rows))


def build_baselines_table(analysis: Analysis) -> Table:
    """Return Table III."""
    rows: dict[str, dict[str, str]] = {}

    def add_scores(name: str, run: SslRun, scores: np.ndarray, published_scores: list[str]) -> None:
        row = rows.setdefault(name, {"Method": name})
        row[f"UAR (%), {run.views}"] = wording.format_mean_and_sd(analysis, scores)
        if _is_published_task(analysis) and published_scores and run.views == analysis.all_views:
            for views, score in zip(published.VIEW_SETS, published_scores, strict=True):
                row[f"{views} (paper)"] = score

    for run in (run for run in analysis.find_runs() if run.method in BASELINE_METHODS):
        published_scores = published.split_cells(published.TABLE_3[run.method])
        add_scores(run.method, run, analysis.get_seed_scores(run), published_scores)
    for run in analysis.find_runs(method=PROPOSED_METHOD, enhanced=True) if rows else []:
        table_2 = published.get_table_2_rows(run.method, run.model)
        name, curve = f"ecSSL ({run.model})", analysis.get_learning_curve(run)
        add_scores(f"{name}, last round", run, curve[-1], [row[2] for row in table_2])
        add_scores(f"{name}, best round*", run, _get_best_round(curve), [row[3] for row in table_2])
    caption = (
        f"The method of {PAPER} and the rivals that they compared it with, as in their Table III. "
        "They call it ecSSL, for enhanced collaborative semi-supervised learning; in the other "
        f"tables it is {PROPOSED_METHOD}. {BEST_ROUND_NOTE} It is the one they print. "
        f"{wording.describe_conditions(analysis)}{PUBLISHED_NOTE * _is_published_task(analysis)}"
    )
    return Table("table3", caption, pd.DataFrame(list(rows.values())))


def build_paired_tests_table(analysis: Analysis) -> Table:
    """Return the paper's significance tests, or an empty table unless `methods` has `paper`."""
    pairs = claims.pair_loop_variants(analysis)
    pairs += claims.pair_methods(analysis, LOOP_METHODS[1:], ["self_training"])
    pairs += claims.pair_methods(analysis, [PROPOSED_METHOD], BASELINE_METHODS)
    rows, item_count = [], len(analysis.test.items)
    for run, baseline in pairs if "paper" in analysis.settings.methods else []:
        result = analysis.compare_runs(run, baseline)
        t_test_p = compute_paired_p_value(np.asarray(result.seed_differences))
        z_test_p = claims.compute_z_test_p_value(result.score, result.baseline_score, item_count)
        row = {
            "Method": wording.format_run_key(run),
            "Compared with": wording.format_run_key(baseline),
            "Views": run.views,
            **wording.format_gain_cells(result, "Difference"),
            "Verdict": {1: "ahead", 0: "unclear", -1: "behind"}[result.sign],
            "p of the paper's t-test": _format_p_value(t_test_p),
            "p of the paper's z-test": _format_p_value(z_test_p),
        }
        rows.append(row)
    caption = (
        f"The comparisons of {PAPER} at the last round, in percentage points of UAR. The two "
        "tests are the paper's own, for comparison with it: a paired t-test over draws of labels "
        "and a one-tailed z-test. They concern these test speakers, and the verdict new ones. "
        "The t-test is N/A where every draw gave the same difference."
    )
    return Table("paired_tests", caption, pd.DataFrame(rows))


def _is_published_task(analysis: Analysis) -> bool:
    return (analysis.target.corpus_format, analysis.target.name) == ("recola", "arousal")


def _get_best_round(curve: np.ndarray) -> np.ndarray:
    """Return the seeds' scores in the round after round 0 with the highest mean."""
    return np.asarray(curve[1 + curve[1:].mean(axis=1).argmax()])


def _format_p_value(p: float) -> str | None:
    if np.isnan(p):
        return None
    return "< 0.001" if p < 0.001 else f"{p:.3f}"
