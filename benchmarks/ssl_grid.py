"""One seed of Zhang et al.'s grid on RAVDESS, against a reference loop of torch.nn and SVC fits.

It needs the features of examples/ravdess-paper.yaml. The reference loop takes an hour.
"""

import argparse
import resource
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import yaml

from affectflow.evaluation.formulas import compute_confusion_matrix, compute_uar
from affectflow.experiments.semi_supervised.paper_methods import count_final_steps, plan_loops
from affectflow.experiments.semi_supervised.problem import make_problem
from affectflow.experiments.semi_supervised.run import run_seed
from affectflow.experiments.semi_supervised.runs import SslRun
from affectflow.experiments.semi_supervised.settings import LONGER_TRAINING_CONTROL
from affectflow.experiments.semi_supervised.split import get_pool_and_test_rows
from affectflow.learn._preprocessing import Standardiser
from affectflow.learn.cotraining.ensemble import take_columns
from affectflow.learn.cotraining.loop import run_loops
from affectflow.targets.classes import sample_labels
from affectflow.workflow.config import load_config
from timing import load_results, measure_time, print_speedup

CONFIG = Path(__file__).parents[1] / "examples/ravdess-paper.yaml"
SEED = 0


def run_reference_grid(problem, settings):
    """Yield each run's logits. The package's time also includes graphs, baselines and diversity."""
    import ssl_reference

    def make_trainer(member):
        pool = take_columns(problem.pool_inputs, member.columns)
        if member.model == "rnn":
            return ssl_reference.ReferenceRnn(pool, settings.rnn)
        return ssl_reference.ReferenceSvm(pool, settings.svm)

    y, controls = sample_labels(problem.pool.y, settings.labels_per_class, SEED), {}
    schedule = {"rounds": settings.rounds, "per_round": settings.per_round, "seed": SEED}
    for loop, [(method, views)] in plan_loops(problem).items():
        trainers = {member: make_trainer(member) for member in {*loop.voters, *loop.scored}}
        test = {
            m: trainers[m].prepare(take_columns(problem.test_inputs, m.columns))
            for m in loop.scored
        }
        for _, iteration, _, predictors in run_loops([loop], trainers, y, **schedule):
            for member, predictor in predictors.items():
                run = SslRun(method, loop.enhanced, "+".join(views), member.model, iteration)
                yield run, predictor(test[member])
                if member.model == "rnn":
                    controls[views] = trainers[member], test[member]
    for views, (network, test_inputs) in controls.items():
        [control] = network.fit([y], (SEED, settings.rounds), count_final_steps(problem, y))
        yield SslRun.from_method(LONGER_TRAINING_CONTROL, views, "rnn"), control(test_inputs)
        X_pool, X_test = problem.get_features(views)
        scale, weights = Standardiser.fit(X_pool).transform, settings.rivals
        for method, train, weight in [
            ("gan", ssl_reference.train_reference_gan, weights.gan_label_weight),
            (
                "autoencoder",
                ssl_reference.train_reference_autoencoder,
                weights.reconstruction_weight,
            ),
        ]:
            outputs = train(scale(X_pool), y, settings.rnn, weight, SEED)(scale(X_test))
            yield SslRun.from_method(method, views, "network"), outputs[:, : y.max() + 1]


def compare_with_reference(problem, scores, package_seconds):
    rows, test = [], problem.test
    with measure_time() as seconds:
        for run, outputs in run_reference_grid(problem, problem.settings):
            confusion = compute_confusion_matrix(test.y, outputs.argmax(axis=1), len(test.classes))
            rows.append({**run._asdict(), "reference": float(compute_uar(confusion))})
            if run.iteration == problem.settings.rounds:
                print(*run, f"{rows[-1]['reference']:.3f}", flush=True)
    print_speedup("one seed of the grid", seconds, package_seconds)
    table = pd.DataFrame(rows).merge(scores).eval("difference = abs(uar - reference)")
    means = table.groupby(["model", "method"])[["reference", "uar", "difference"]].mean()
    print("UAR %, mean over views, variants and rounds:", (100 * means).round(2), sep="\n")


def resize_dataset(dataset, settings, pool_size, face_width):
    """Add noisy copies of the pool's items and of the face's columns, for timing only."""
    rng, views = np.random.default_rng(0), {}
    pool, test = get_pool_and_test_rows(dataset.labels, dataset.split, settings)
    rows = np.concatenate([np.resize(pool, pool_size or len(pool)), test])
    target = dataset.labels.select_rows(rows)
    target.items["segment"] = [f"{row:07}" for row in range(len(rows))]
    for name, view in dataset.views.items():
        width = face_width if name == "face" and face_width else len(view.columns)
        columns = np.resize(np.arange(len(view.columns)), width)
        values = view.values[:, columns][rows]
        noise = rng.standard_normal(values.shape, dtype=np.float32)
        values += 0.3 * noise * np.nanstd(view.values, axis=0)[columns]
        views[name] = view._replace(values=values, columns=[view.columns[c] for c in columns])
    return replace(dataset, labels=target, views=views)


def load_arousal(results, overrides):
    raw_config = yaml.safe_load(CONFIG.read_text())
    raw_config["experiments"]["arousal"] |= overrides
    config = load_config(raw_config)
    settings = config.experiments["arousal"]
    return load_results(results, config.corpora["ravdess"], settings), settings


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--results", type=Path, default=Path("results"))
    parser.add_argument("--no-baseline", action="store_true", help="time only the package")
    parser.add_argument("--pool", type=int, help="grow the pool to this many items")
    parser.add_argument("--face", type=int, help="widen the face view; RECOLA's has 200")
    parser.add_argument("--set", type=yaml.safe_load, default={}, help="settings, as YAML")
    options = parser.parse_args()

    dataset, settings = load_arousal(options.results, options.set)
    if options.pool or options.face:
        dataset = resize_dataset(dataset, settings, options.pool, options.face)
    with measure_time() as seconds:
        scores = run_seed(dataset, settings, SEED).scores
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"affectflow: {seconds.cpu:.1f} CPU s, at most {peak_mb:.0f} MB", flush=True)
    if not options.no_baseline:
        compare_with_reference(make_problem(dataset, settings), scores, seconds)


if __name__ == "__main__":
    main()
