"""Compare the RNN's step counts and the SVM's scalings, on four folds of RAVDESS's pool speakers.

Forty epochs over 40 labels are 200 steps, too few for a narrow view, so the RNN has `min_steps`.
With so few labels the SVM's decision values are small relative to its bias, which LibSVM's
unstratified folds distort. It needs the features of examples/ravdess-paper.yaml.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import balanced_accuracy_score
from sklearn.svm import SVC

from affectflow.experiments.semi_supervised.problem import make_problem
from affectflow.learn.cotraining.ensemble import fit_paper_scaler
from affectflow.learn.cotraining.loop import Samples
from affectflow.learn.cotraining.rnn import RnnTrainer
from affectflow.learn.cotraining.settings import RnnSettings
from affectflow.learn.cotraining.svm import SvmTrainer, compute_cubic_kernel
from affectflow.targets.classes import sample_labels
from ssl_grid import load_arousal


def iter_configurations(pool, y, test):
    """Yield each configuration's name and its class probabilities for `test`."""
    label_samples = [sample_labels(y, 20, seed) for seed in range(5)]
    network = RnnTrainer(pool, RnnSettings())
    for steps in (200, 1000, 2000):
        for seed, y_sampled in enumerate(label_samples):
            [predict] = network.fit([y_sampled], (seed, 0), steps)
            yield f"rnn, 40 labels, {steps} steps", predict(network.prepare(test))
    for epochs in (20, 40, 100):
        [predict] = network.fit([y], (0, 0), epochs * len(y) // 8)
        yield f"rnn, all labels, {epochs} epochs", predict(network.prepare(test))
    for scaling in ("standard", "zero_to_one", "minus_one_to_one"):
        scale = fit_paper_scaler(pool.features, scaling)
        svm = SvmTrainer(pool, scale, compute_cubic_kernel, 0.05)
        for predict in svm.fit(label_samples, ()):
            yield f"svm_paper, {scaling}", predict(svm.prepare(test))
    for seed, y_sampled in enumerate(label_samples):
        libsvm = SVC(kernel="poly", gamma="auto", C=0.05, probability=True, random_state=seed)
        with warnings.catch_warnings(action="ignore", category=FutureWarning):
            libsvm.fit(scale(pool.features[y_sampled >= 0]), y_sampled[y_sampled >= 0])
            probabilities = libsvm.predict_proba(scale(test.features))
        yield "the last, with LibSVM's own folds", probabilities


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--results", type=Path, default=Path("results"))
    problem = make_problem(*load_arousal(parser.parse_args().results, {}))
    fold_ids, rows = np.unique(problem.pool.speakers, return_inverse=True)[1] // 4, []
    for views in [("audio",), ("face",), ("audio", "face")]:
        X, y = problem.get_features(views)[0], problem.pool.y
        for test_mask in np.arange(4)[:, None] == fold_ids:
            pool, test = Samples(X[~test_mask]), Samples(X[test_mask])
            for name, probabilities in iter_configurations(pool, y[~test_mask], test):
                uar = balanced_accuracy_score(y[test_mask], probabilities.argmax(axis=1))
                rows.append({"choice": name, "views": "+".join(views), "uar": 100 * uar})
    print(pd.DataFrame(rows).pivot_table("uar", "choice", "views", sort=False).round(1))


if __name__ == "__main__":
    main()
