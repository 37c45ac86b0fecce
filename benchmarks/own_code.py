"""Time one seed of Zhang et al.'s grid with library solvers in place of the package's.

It needs the features that examples/ravdess-paper.yaml makes. scikit-learn's input validation
is disabled, which favours the baseline.
"""

from pathlib import Path
from unittest.mock import patch

import numpy as np
import sklearn
import torch
from sklearn.svm import SVC

from affectflow.experiments.registry import run_seed
from affectflow.experiments.semi_supervised import paper_methods
from affectflow.learn.cotraining import svm
from ssl_grid import load_arousal
from ssl_reference import train_reference_autoencoder, train_reference_gan
from timing import build_parser, measure_time


def solve_with_libsvm(kernel, signs, penalty):
    active_rows, weights = np.flatnonzero(signs), np.zeros(len(signs))
    submatrix = (
        kernel
        if len(active_rows) == len(signs)
        else kernel.take(active_rows, 0).take(active_rows, 1)
    )
    with sklearn.config_context(assume_finite=True, skip_parameter_validation=True):
        model = SVC(kernel="precomputed", C=penalty).fit(submatrix, signs[active_rows])
    weights[active_rows[model.support_]] = model.dual_coef_[0]
    return weights, model.intercept_[0]


def main():
    parser = build_parser(__doc__)
    parser.add_argument("--results", type=Path, default=Path("results"))
    data, settings = load_arousal(parser.parse_args().results, {})
    torch.set_num_threads(1)
    run_seed(settings.model_copy(update={"rounds": 1}), data, 0)  # Warm up the JIT compiler.
    with measure_time() as baseline:
        run_seed(settings, data, 0)
    print(f"ours: {baseline.cpu:.1f} CPU s")
    for name, patcher in {
        "LibSVM's solver": patch.object(svm, "solve_svm", solve_with_libsvm),
        "torch's gradients": patch.multiple(
            paper_methods,
            train_gan=train_reference_gan,
            train_autoencoder=train_reference_autoencoder,
        ),
    }.items():
        with patcher, measure_time() as replaced:
            run_seed(settings, data, 0)
        print(f"with {name}: {replaced.cpu:.1f} CPU s, {replaced.cpu / baseline.cpu - 1:+.0%}")


if __name__ == "__main__":
    main()
