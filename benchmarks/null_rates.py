"""Measure the false positive rate of each report claim, with features independent of the labels.

Each draw makes a corpus, runs a whole protocol on it, and parses the report's text and tables.
A claim should be made, and a 95% interval should miss the truth, in about 5% of draws or fewer.
`intervals` and `kl` instead draw predictions with a known score. docs/verdicts.md has the results.
"""

import argparse
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import rel_entr, softmax

from affectflow.evaluation.intervals import Interval, compute_paired_p_value
from affectflow.evaluation.metrics import KL, UAR
from affectflow.evaluation.run_table import RunTable
from affectflow.experiments.registry import summarise_results
from affectflow.experiments.semi_supervised.analysis import Analysis
from affectflow.experiments.semi_supervised.settings import SslExperiment
from affectflow.experiments.soft_labels.settings import SoftLabelsExperiment
from affectflow.experiments.train.runs import Run
from affectflow.experiments.train.settings import TrainExperiment
from affectflow.report.sections.semi_supervised.unlabelled_data import UNLABELLED
from affectflow.report.summary import Summary
from affectflow.targets.base import to_one_hot
from affectflow.targets.votes import VoteTarget
from noise_corpora import DESIGNS, RATER_COUNT, CorpusDesign, run_on_noise

Claims = dict[str, float]
"""Whether each claim was made, or the fraction of a table's cells that made it."""
PROTOCOLS = ("train", "ssl", "soft_labels")
SOFT_LABELS_FACTOR = "learning from every rater"
FIRST_RUN, SECOND_RUN = Run("first"), Run("second")


def get_text(summary: Summary) -> str:
    return " ".join([summary.headline.sentence, *summary.caveats, *summary.answers])


def is_unclear(text: str, factor: str) -> bool:
    """Return whether `text` has the inconclusive prefix. Any other wording counts as a claim."""
    return text.startswith(f"It is not clear whether {factor}")


def get_true_score(design: CorpusDesign, single_corpus_score: float) -> float:
    """Return NaN for joined corpora, where a score on noise has no known true value."""
    return np.nan if design.joined else single_corpus_score


def excludes_truth(interval: Interval, truth: float) -> float:
    """Return whether `interval` excludes `truth`, or NaN if `truth` is unknown (NaN)."""
    if np.isnan(truth):
        return np.nan
    return interval.low > truth + 1e-9 or interval.high < truth - 1e-9


def check_train(design: CorpusDesign, rng: np.random.Generator) -> Claims:
    results = run_on_noise(design, rng, TrainExperiment(corpus="noise", prior="natural"))
    table = RunTable(results.labels, results.predictions, Run)
    score = table.estimate_score(Run(prior="natural"), UAR)
    text = get_text(summarise_results(results))
    return {
        "above chance": "may be guessing" not in text,
        "a balanced prior is better": "finds rare classes" in text,
        "UAR's interval misses": excludes_truth(score, get_true_score(design, 0.5)),
    }


def check_benchmark(design: CorpusDesign, rng: np.random.Generator) -> Claims:
    """Check the verdicts on views and learners, on noise and with two equally informative views."""
    settings, claims = TrainExperiment(corpus="noise"), {}
    for class_effect in (0, 1):
        summary = summarise_results(
            run_on_noise(design, rng, settings, with_baselines=True, class_effect=class_effect)
        )
        tables = [table.frame for table in summary.tables if "Verdict" in table.frame]
        # Where each fold has one class, there is no table of feature importance.
        conclusive = pd.concat(tables).reindex(columns=["Features", "Against", "View", "Verdict"])
        conclusive = conclusive.query("Verdict != 'unclear'")
        if class_effect:
            equal_views_mask = (
                conclusive[["Features", "Against"]].isin(["audio", "face"]).all(axis=1)
            )
            claims["one of two equal views is ahead"] = equal_views_mask.any()
            claims["the model leans on a view of noise"] = (conclusive["View"] == "hum").any()
        else:
            claims["any verdict on views or learners"] = len(conclusive) > 0
    return claims


def check_soft_labels(design: CorpusDesign, rng: np.random.Generator) -> Claims:
    settings = SoftLabelsExperiment(
        corpus="noise", seeds=1, folds=5, each_view=False, both_losses=False, elm={"units": 50}
    )
    summary = summarise_results(run_on_noise(design, rng, settings))
    tables = {table.name: table.frame for table in summary.tables}
    text = get_text(summary)
    conclusive = tables["hypotheses"]["Verdict"].isin(["supported", "contradicted"])
    by_name = conclusive.groupby(tables["hypotheses"]["Hypothesis"]).any()
    bounds = tables["accuracy"]["UAR (%)"].str.extract(r"\((.+) to (.+)\)").astype(float).values
    p = tables["table1_tests"][["CE p", "UAR p"]].to_numpy(dtype=float)
    chance_level = round(100 / (tables["recall"]["Items"] > 0).sum(), 1)
    return {
        "soft labels helped or hurt": not is_unclear(text, SOFT_LABELS_FACTOR),
        "UAR rose or fell": "did not clearly change how often" not in text,
        "auto beat the prior": "is not clearly better than the" not in text,
        **{f"{name} has a verdict in any row": is_made for name, is_made in by_name.items()},
        "Table 1 has any star": "*" in tables["table1"].to_csv(),
        "a p behind Table 1 is below 0.05": np.mean(p[~np.isnan(p)] < 0.05),
        "UAR's interval misses": np.mean(
            [
                excludes_truth(
                    Interval(chance_level, *endpoints), get_true_score(design, chance_level)
                )
                for endpoints in bounds[1:]
            ]
        ),
    }


def check_ssl(design: CorpusDesign, rng: np.random.Generator, **overrides: Any) -> Claims:
    test_speakers = [f"{speaker:02}" for speaker in range(design.speakers)]
    options = {"seeds": 5, "methods": ["auto"], "each_view": False} | overrides
    settings = SslExperiment(
        corpus="noise", test_speakers=test_speakers, labels_per_class=5, **options
    )
    results = run_on_noise(design, rng, settings, pool_size=design.pool_size)
    summary = summarise_results(results)
    tables = {table.name: table.frame for table in summary.tables}
    analysis = Analysis(results)
    table, runs = analysis.table, analysis.find_primary_runs(views=analysis.all_views)
    pairs = [(run, control) for run in runs if (control := analysis.find_supervised_control(run))]
    comparisons = [analysis.compare_runs(*pair) for pair in pairs]
    gains = [comparison.difference for comparison in comparisons]
    p_values = [compute_paired_p_value(comparison.seed_differences) for comparison in comparisons]
    scores = [table.estimate_score(run, UAR) for run in runs]
    true_uar, true_gain = get_true_score(design, 0.5), get_true_score(design, 0)
    verdicts = tables["gains"]["Unlabelled recordings"]
    claims: Claims = {
        "above chance": table.beats_chance(runs[0], UAR),
        "unlabelled data helped or hurt": not is_unclear(get_text(summary), UNLABELLED),
        "a row of gains has a verdict": (verdicts != "unclear").mean(),
        "UAR's interval misses": np.mean([excludes_truth(score, true_uar) for score in scores]),
        "a gain's interval misses": np.mean([excludes_truth(gain, true_gain) for gain in gains]),
        "(the t-test over seeds alone)": np.mean(np.less(p_values, 0.05)),
    }
    if "claims" in tables:
        paired = tables["paired_tests"]["Verdict"]
        claims["a row of paired_tests has a verdict"] = (paired != "unclear").mean()
        claims |= dict(tables["claims"].set_index("Claim")["Verdict"] != "not shown")
    return claims


def check_zhang(design: CorpusDesign, rng: np.random.Generator) -> Claims:
    rnn = {"units": 5, "epochs": 1, "min_steps": 20, "learning_rate": 0.02}
    reduced_settings = {"seeds": 3, "rounds": 2, "per_round": 10, "rnn": rnn}
    return check_ssl(
        design, rng, methods=["paper"], each_view=["self_training"], **reduced_settings
    )


def run_with_transfer(
    design: CorpusDesign,
    rng: np.random.Generator,
    protocol: str,
    ratings: bool,
    **rating_options: Any,
) -> str:
    """Return the summary text of a small experiment with `borrow_from`."""
    options: Any = {"corpus": "noise", "borrow_from": ["source"]}
    options |= {"target_type": "ratings"} if ratings else {}
    if protocol == "ssl":
        test_speakers = [f"{speaker:02}" for speaker in range(design.speakers)]
        options |= {
            "test_speakers": test_speakers,
            "labels_per_class": 10 if ratings else 5,
            "seeds": 5,
        }
        settings = SslExperiment(methods=["auto"], each_view=False, **options)
    elif protocol == "soft_labels":
        settings = SoftLabelsExperiment(
            methods=["auto"], each_view=False, seeds=1, folds=5, **options
        )
    else:
        settings = TrainExperiment(**options)
    pool_size = design.pool_size * (protocol == "ssl")
    results = run_on_noise(
        design, rng, settings, pool_size, with_baselines=ratings, **rating_options
    )
    return get_text(summarise_results(results))


def check_transfer(design: CorpusDesign, rng: np.random.Generator) -> Claims:
    """Check the transfer verdict of each protocol, on classes or, under `soft_labels`, on votes."""
    text = {p: run_with_transfer(design, rng, p, False) for p in PROTOCOLS}
    return {f"{p}: borrowing helped or hurt": has_transfer_verdict(text[p]) for p in text}


def check_ratings(design: CorpusDesign, rng: np.random.Generator, is_trace: bool = False) -> Claims:
    text = {p: run_with_transfer(design, rng, p, True, is_trace=is_trace) for p in PROTOCOLS}
    return {
        "train: above chance": "may be guessing" not in text["train"],
        "train: ahead of or behind ridge": "different from a tuned ridge" not in text["train"],
        "ssl: unlabelled data helped or hurt": not is_unclear(text["ssl"], UNLABELLED),
        "soft_labels: every rater helped or hurt": not is_unclear(
            text["soft_labels"], SOFT_LABELS_FACTOR
        ),
        "soft_labels: auto beat any constant": "is clearly better" in text["soft_labels"],
    } | {f"{p}: borrowing helped or hurt": has_transfer_verdict(text[p]) for p in text}


def check_constant_variance(design: CorpusDesign, rng: np.random.Generator) -> Claims:
    """Check the soft-label verdict for a predictable mean rating with constant variance."""
    text = run_with_transfer(design, rng, "soft_labels", True, signal=2)
    claimed, hurt = not is_unclear(text, SOFT_LABELS_FACTOR), " hurt:" in text.partition(". ")[0]
    return {"every rater helped": claimed and not hurt, "every rater hurt": claimed and hurt}


def has_transfer_verdict(text: str) -> bool:
    assert "borrowing" in text.lower()
    return "Borrowing helped" in text or "Borrowing hurt" in text


def check_interval(design: CorpusDesign, rng: np.random.Generator) -> Claims:
    """Check the coverage of UAR intervals, for methods with expected accuracies of 70% and 90%."""
    speakers, dyads = design.draw_speakers(rng, design.speakers)
    y = dyads % 2 if design.one_class else rng.binomial(1, 0.4, len(dyads))
    # With one class each, a speaker's accuracy is mostly close to 0 or 1.
    concentration = 0.5 if design.one_class else 10 if design.speaker_sd else 1000
    probabilities = []
    for rate in (0.7, 0.9):
        rates = rng.beta(concentration * rate, concentration * (1 - rate), dyads.max() + 1)[dyads]
        probabilities.append(to_one_hot(np.where(rng.random(len(y)) < rates, y, 1 - y), 2))
    table = build_run_table(speakers, dyads, to_one_hot(y, 2), probabilities)
    difference = table.estimate_contrast({SECOND_RUN: 1, FIRST_RUN: -1}, UAR)
    return {
        "a UAR of 70% is missed": excludes_truth(table.estimate_score(FIRST_RUN, UAR), 0.7),
        "a UAR of 90% is missed": excludes_truth(table.estimate_score(SECOND_RUN, UAR), 0.9),
        "their difference is missed": excludes_truth(difference, 0.2),
    }


def build_run_table(
    speakers: np.ndarray, dyads: np.ndarray, votes: np.ndarray, probabilities: list[np.ndarray]
) -> RunTable:
    """Return the two arrays of class `probabilities` as `FIRST_RUN` and `SECOND_RUN`."""
    items = pd.DataFrame({"segment": range(len(dyads)), "speaker": speakers, "dyad": dyads})
    target = VoteTarget(
        items.astype(str), "label", list("abcd")[: votes.shape[1]], votes, "manifest"
    )
    tables = (
        pd.DataFrame(p, target.items["segment"], target.classes).add_prefix("p_")
        for p in probabilities
    )
    predictions = pd.concat(tables, keys=["first", "second"], names=["method"]).reset_index()
    return RunTable(target, predictions, Run)


def draw_votes_and_predictions(
    design: CorpusDesign, rng: np.random.Generator, dyads: np.ndarray
) -> list[np.ndarray]:
    """Return votes and two models' probabilities, whose error variance depends on the speaker."""
    classes = np.eye(4)[dyads % 2 if design.one_class else rng.integers(4, size=len(dyads))]
    true_weights = rng.gamma(1 + 3 * classes)
    votes = rng.multinomial(
        RATER_COUNT, true_weights / true_weights.sum(axis=1, keepdims=True)
    ).astype(float)
    error_scales = rng.lognormal(0, 0.3 * design.speaker_sd, (dyads.max() + 1, 1))[dyads]
    errors = (size * error_scales * rng.standard_normal(votes.shape) for size in (1, 0.7))
    return [votes, *(softmax(np.log(true_weights) + error, axis=1) for error in errors)]


@cache
def compute_true_kl(design: CorpusDesign) -> list[float]:
    """Return each model's expected KL divergence, from 400,000 speakers."""
    votes, *models = draw_votes_and_predictions(
        design, np.random.default_rng(0), np.arange(400_000)
    )
    return [rel_entr(votes / RATER_COUNT, model).sum(axis=1).mean() for model in models]


def check_kl(design: CorpusDesign, rng: np.random.Generator) -> Claims:
    """Check the coverage of KL intervals in one fold, without the cross-validation correction."""
    speakers, dyads = design.draw_speakers(rng, design.speakers)
    votes, *models = draw_votes_and_predictions(design, rng, dyads)
    table, (first, second) = (
        build_run_table(speakers, dyads, votes, models),
        compute_true_kl(design),
    )
    difference = table.estimate_contrast({FIRST_RUN: 1, SECOND_RUN: -1}, KL)
    return {
        "a KL is missed": excludes_truth(table.estimate_score(FIRST_RUN, KL), first),
        "a difference is missed": excludes_truth(difference, first - second),
    }


# Each part with its default number of draws per design.
PARTS: dict[str, tuple[Callable[[CorpusDesign, np.random.Generator], Claims], int]] = {
    "intervals": (check_interval, 400),
    "kl": (check_kl, 200),
    "train": (check_train, 40),
    "benchmark": (check_benchmark, 10),
    "ssl": (check_ssl, 20),
    "soft_labels": (check_soft_labels, 20),
    "zhang": (check_zhang, 5),
    "borrowing": (check_transfer, 10),
    "ratings": (check_ratings, 20),
    "traces": (partial(check_ratings, is_trace=True), 10),
    "even_spread": (check_constant_variance, 20),
}


def compute_claim_rates(part: str, design_name: str, draws: int) -> pd.Series:
    seeds = ([list(DESIGNS).index(design_name), draw] for draw in range(draws))
    claims = [PARTS[part][0](DESIGNS[design_name], np.random.default_rng(seed)) for seed in seeds]
    return pd.DataFrame(claims).astype(float).mean()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=list(PARTS), default=list(PARTS))
    parser.add_argument("--worlds", nargs="+", choices=list(DESIGNS), default=list(DESIGNS))
    parser.add_argument("--draws", type=int, help="number of corpora per design")
    arguments = parser.parse_args()
    for part in arguments.parts:
        draws = arguments.draws or PARTS[part][1]
        table = 100 * pd.DataFrame(
            {name: compute_claim_rates(part, name, draws) for name in arguments.worlds}
        )
        table["all"] = table.mean(axis=1)
        print(f"\n{part}: % of {draws} draws per design\n{table.round(1).to_string()}", flush=True)


if __name__ == "__main__":
    main()
