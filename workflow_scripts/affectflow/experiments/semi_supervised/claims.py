"""The tests of the claims of Zhang et al. (2018), over every case that the experiment ran."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import ndtr

from affectflow.evaluation.comparison import compute_seed_sign
from affectflow.experiments.semi_supervised.analysis import Analysis
from affectflow.experiments.semi_supervised.runs import SslRun
from affectflow.experiments.semi_supervised.settings import BASELINE_METHODS
from affectflow.learn.cotraining.settings import LOOP_METHODS

PROPOSED_METHOD = "multi_modality_model"
RunPairs = list[tuple[SslRun, SslRun]]


def evaluate_claims(analysis: Analysis) -> pd.DataFrame:
    """Return a row for each case of each `claim`, with signs that are 1 if they support it.

    `mean_sign` is that of the mean difference, `seed_sign` also needs the t-test over seeds, and
    `sign` is the verdict.
    """
    enhanced, variant_pairs = analysis.find_runs(enhanced=True), pair_loop_variants(analysis)
    multi_view, multi_model, proposed = (
        pair_methods(analysis, [method], ["self_training"])
        for method in ("multi_modality", "multi_model", PROPOSED_METHOD)
    )
    collaborative = multi_view + multi_model + proposed
    enhanced_rnn_pairs = [p for p in collaborative if p[0].enhanced and p[0].model == "rnn"]
    controls = [(run, analysis.find_longer_training_control(run)) for run in enhanced]
    fused = [(run._replace(views=analysis.all_views), run) for run in enhanced]
    partial_methods = ["multi_modality", "multi_model"]
    claims: dict[str, tuple[str, RunPairs]] = {
        "gain": ("score", [(run, run._replace(iteration=0)) for run in enhanced]),
        "longer_training": ("score", [(run, control) for run, control in controls if control]),
        "enhanced": ("score", variant_pairs),
        "enhanced_selection": ("selected_uar", variant_pairs),
        "multi_view": ("score", multi_view),
        "multi_model": ("score", multi_model),
        "combination": ("score", pair_methods(analysis, [PROPOSED_METHOD], partial_methods)),
        "stability": ("stability", proposed),
        "collaborative_selection": ("selected_uar", collaborative),
        "diversity": ("diversity", enhanced_rnn_pairs),
        "fusion": ("score", [(run, single) for run, single in fused if run != single]),
        "baselines": ("score", pair_methods(analysis, [PROPOSED_METHOD], BASELINE_METHODS)),
    }
    rows = []
    for claim, (quantity, pairs) in claims.items():
        for run, baseline in pairs:
            values, baseline_values = (_measure(analysis, r, quantity) for r in (run, baseline))
            if np.isnan(differences := values - baseline_values).any():
                continue
            if quantity == "score":
                sign = analysis.compare_runs(run, baseline).sign
            else:
                table, metric = analysis.table, analysis.metric
                sign = table.compute_seed_verdict(run, baseline, metric, differences)
            rows.append((claim, np.sign(differences.mean()), compute_seed_sign(differences), sign))
    return pd.DataFrame(rows, columns=["claim", "mean_sign", "seed_sign", "sign"])


def compute_majority_sign(signs: pd.Series) -> int:
    """Return 1 or -1 if more than half of `signs` have that value, and otherwise 0."""
    return int((signs > 0).mean() > 0.5) - int((signs < 0).mean() > 0.5)


def pair_loop_variants(analysis: Analysis) -> RunPairs:
    """Pair each enhanced loop with its plain variant, if that was run."""
    pairs = [(run, run._replace(enhanced=False)) for run in analysis.find_runs(enhanced=True)]
    return [pair for pair in pairs if pair[1] in analysis.table]


def pair_methods(analysis: Analysis, methods: Sequence[str], baselines: Sequence[str]) -> RunPairs:
    """Pair runs of `methods` and `baselines` with equal views and, for loops, model and variant."""
    return [
        (run, other)
        for run in analysis.find_primary_runs()
        for other in analysis.find_runs(views=run.views)
        if run.method in methods and other.method in baselines
        if other.method not in LOOP_METHODS
        or (run.model, run.enhanced) == (other.model, other.enhanced)
    ]


def compute_z_test_p_value(uar: float, baseline_uar: float, item_count: int) -> float:
    """Return the p of the paper's one-tailed z-test, which treats each UAR as a proportion."""
    pooled_uar = (uar + baseline_uar) / 2
    standard_error = np.sqrt(2 * pooled_uar * (1 - pooled_uar) / item_count)
    return float(ndtr((baseline_uar - uar) / standard_error)) if standard_error else 0.5


def _measure(analysis: Analysis, run: SslRun, quantity: str) -> np.ndarray:
    """Return by seed the `score`, its `stability`, or a selection column's mean over rounds."""
    if quantity not in ("score", "stability"):
        return np.asarray(analysis.get_learning_curve(run, quantity)[1:].mean(axis=0))
    scores = analysis.get_seed_scores(run)
    return scores if quantity == "score" else -np.abs(scores - scores.mean())
