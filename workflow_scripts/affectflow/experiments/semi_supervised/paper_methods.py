"""The pseudo-labelling loops of Zhang et al. (2018), and the four baselines of their Table III.

Throughout, `y` has a class index for each sampled label of the pool, and -1 elsewhere.
"""

from collections.abc import Iterator

import numpy as np

from affectflow.evaluation.formulas import compute_confusion_matrix, compute_uar
from affectflow.experiments.semi_supervised.problem import Problem, Views
from affectflow.experiments.semi_supervised.runs import SELECTION_COLUMNS, RunOutput, SslRun
from affectflow.experiments.semi_supervised.settings import LONGER_TRAINING_CONTROL
from affectflow.experiments.semi_supervised.split import count_final_training_items
from affectflow.learn._preprocessing import Standardiser
from affectflow.learn.cotraining.baselines import train_autoencoder, train_gan
from affectflow.learn.cotraining.batching import count_training_steps
from affectflow.learn.cotraining.ensemble import (
    Columns,
    build_paper_loops,
    build_trainers,
    split_into_pseudo_views,
    take_columns,
)
from affectflow.learn.cotraining.loop import Loop, run_loops
from affectflow.learn.cotraining.pairwise import PairwiseMatrix, compute_distances
from affectflow.learn.cotraining.rnn import RnnTrainer
from affectflow.learn.cotraining.settings import LOOP_METHODS
from affectflow.learn.semi_supervised.graph import NeighbourGraph, propagate_labels, spread_labels
from affectflow.targets.base import to_one_hot


def plan_loops(problem: Problem) -> dict[Loop, list[tuple[str, Views]]]:
    """Map each distinct loop to the methods and views that it implements."""
    settings = problem.settings
    variants = [True, False] if settings.enhanced == "both" else [settings.enhanced]
    plan: dict[Loop, list[tuple[str, Views]]] = {}
    for method, views in problem.iter_cases(LOOP_METHODS):
        columns = _get_voter_columns(problem, views)
        for is_enhanced in variants:
            for loop in build_paper_loops(method, columns, settings.models, is_enhanced):
                if (method, views) not in plan.setdefault(loop, []):
                    plan[loop].append((method, views))
    return plan


def run_loop_methods(problem: Problem, y: np.ndarray, seed: int) -> Iterator[RunOutput]:
    """Yield each round of each loop, and then each RNN's longer-training control."""
    if not (plan := plan_loops(problem)):
        return
    settings, view_sizes = problem.settings, problem.get_view_sizes(problem.view_columns)
    trainers = build_trainers(plan, problem.pool_inputs, view_sizes, settings.rnn, settings.svm)
    member_views = {member: cases[0][1] for loop, cases in plan.items() for member in loop.scored}
    test_inputs = {
        member: trainers[member].prepare(take_columns(problem.test_inputs, member.columns))
        for member in member_views
    }
    distance_tables = {}
    for views in set(member_views.values()):
        X_pool, _ = problem.get_features(views)
        X_scaled = Standardiser.fit(X_pool).transform(X_pool)
        distance_tables[views] = PairwiseMatrix(compute_distances, X_scaled, X_scaled)

    last_labels: dict[Loop, np.ndarray] = {}
    for loop, iteration, pseudo_labels, predictors in run_loops(
        plan, trainers, y, rounds=settings.rounds, per_round=settings.per_round, seed=seed
    ):
        previous_labels, last_labels[loop] = last_labels.get(loop, pseudo_labels), pseudo_labels
        distance_table = distance_tables[plan[loop][0][1]]
        statistics = _summarise_selection(problem, pseudo_labels, previous_labels, distance_table)
        for member, predictor in predictors.items():
            y_pred = predictor(test_inputs[member]).argmax(axis=1)
            for method, views in plan[loop]:
                run = SslRun(method, loop.enhanced, "+".join(views), member.model, iteration)
                yield RunOutput(run, y_pred, statistics)

    for member, views in member_views.items():
        if isinstance(trainer := trainers[member], RnnTrainer):
            [predictor] = trainer.fit([y], (seed, settings.rounds), count_final_steps(problem, y))
            y_pred = predictor(test_inputs[member]).argmax(axis=1)
            yield RunOutput(SslRun.from_method(LONGER_TRAINING_CONTROL, views, "rnn"), y_pred)


def run_graph_baselines(problem: Problem, y: np.ndarray) -> Iterator[RunOutput]:
    """Predict a test item by the weighted mean of its pool neighbours (Delalleau et al. 2005)."""
    y_one_hot, settings = to_one_hot(y, len(problem.pool.classes)), problem.settings.rivals
    cases = list(problem.iter_cases(["label_spreading", "label_propagation"]))
    for views in dict.fromkeys(views for _, views in cases):
        X_pool, X_test = problem.get_features(views)
        graph = NeighbourGraph(X_pool, settings.neighbours)
        test_weights = graph.compute_weights(X_test)
        for method in (method for method, case_views in cases if case_views == views):
            if method == "label_spreading":
                soft_labels = spread_labels(graph.weights, y_one_hot, settings.spreading_alpha)
            else:
                soft_labels = propagate_labels(graph.weights, y_one_hot)
            y_pred = (test_weights @ soft_labels).argmax(axis=1)
            yield RunOutput(SslRun.from_method(method, views, "graph"), y_pred)


def run_network_baselines(problem: Problem, y: np.ndarray, seed: int) -> Iterator[RunOutput]:
    settings = problem.settings
    for method, views in problem.iter_cases(["gan", "autoencoder"]):
        train_network, loss_weight = train_autoencoder, settings.rivals.reconstruction_weight
        if method == "gan":
            train_network, loss_weight = train_gan, settings.rivals.gan_label_weight
        X_pool, X_test = problem.get_features(views)
        standardise = Standardiser.fit(X_pool).transform
        network = train_network(standardise(X_pool), y, settings.rnn, loss_weight, seed)
        logits = network(standardise(X_test))[:, : len(problem.pool.classes)]
        yield RunOutput(SslRun.from_method(method, views, "network"), logits.argmax(axis=1))


def count_final_steps(problem: Problem, y: np.ndarray) -> int:
    """Return the number of gradient steps that the RNN takes in a loop's last round."""
    item_count = count_final_training_items(problem.settings, int((y >= 0).sum()), problem.pool)
    return count_training_steps(item_count, problem.settings.rnn)


def compute_diversity(distance_table: PairwiseMatrix, rows: np.ndarray) -> tuple[float, float]:
    """Return the mean pairwise distance of `rows`, and the paper's Equation 6 as printed."""
    if len(rows) < 2:
        return np.nan, np.nan
    total = sum_of_squares = 0.0
    for batch in np.array_split(rows, -(-len(rows) // 1024)):
        block = distance_table.get_block(batch, rows)
        total += float(block.sum())
        sum_of_squares += float((block * block).sum())
    return total / (len(rows) * (len(rows) - 1)), (sum_of_squares / len(rows)) ** 0.5


def _summarise_selection(
    problem: Problem,
    labels: np.ndarray,
    previous_labels: np.ndarray,
    distance_table: PairwiseMatrix,
) -> dict[str, float]:
    """Return `SELECTION_COLUMNS` for a round's pseudo-`labels`, which are -1 if not selected."""
    rows, pool = np.flatnonzero(labels >= 0), problem.pool
    uar = compute_uar(compute_confusion_matrix(pool.y[rows], labels[rows], len(pool.classes)))
    changed_count = ((previous_labels >= 0) & (previous_labels != labels))[rows].sum()
    values = len(rows), float(uar), float(changed_count), *compute_diversity(distance_table, rows)
    return dict(zip(SELECTION_COLUMNS, map(float, values), strict=True))


def _get_voter_columns(problem: Problem, views: Views) -> list[Columns]:
    """Return the column indices of each of several views, or of both halves of a single view."""
    if len(views) > 1:
        return [problem.get_column_indices((view,)) for view in views]
    offset = problem.get_column_indices(views)[0]
    halves = split_into_pseudo_views(problem.view_columns[views[0]])
    return [tuple(offset + int(index) for index in half) for half in halves]
