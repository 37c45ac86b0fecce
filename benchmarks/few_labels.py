"""Score `auto` against the supervised baseline and scikit-learn's self-training, on test speakers.

Run the workflow on few-labels.yaml first. The variant `plain` reproduces its report's scores,
`speaker` centres the features by speaker, and `foreign` hides one class from the labels.
"""

import copy

import numpy as np
import pandas as pd
from sklearn.semi_supervised import SelfTrainingClassifier

from affectflow.learn.auto import AutoClassifier
from affectflow.learn.supervised import SupervisedClassifier, build_logistic_regression
from six_tasks import Task, build_parser
from timing import measure_time

VARIANTS = ["plain", "speaker", "foreign"]


def hide_class(task, seed):
    """Return `task` with one class unlabelled in the pool and unscored in the test set.

    In a binary task, one of the acted emotions that the classes merge is hidden instead.
    """
    partitions = (task.y_pool, task.y_test) if task.class_count > 2 else task.emotions
    names = np.unique(partitions[0])
    pool_mask, test_mask = (labels == names[seed % len(names)] for labels in partitions)
    task = copy.copy(task)
    task.y_pool = np.where(pool_mask, -1, task.y_pool)
    task.y_test = np.where(test_mask, -1, task.y_test)
    return task


def score_seed(task, seed):
    y = task.sample_labels(seed)
    labelled_mask = y >= 0
    supervised = SupervisedClassifier(task.view_sizes).fit(task.X_pool, y)
    self_training = SelfTrainingClassifier(build_logistic_regression())
    self_training.fit(supervised.scale_features(task.X_pool), y)
    labels_only = AutoClassifier(task.view_sizes)
    labels_only.fit(task.X_pool[labelled_mask], y[labelled_mask], task.speakers[labelled_mask])
    with measure_time() as seconds:
        auto = AutoClassifier(task.view_sizes).fit(task.X_pool, y, task.speakers)
    return {
        "supervised": task.compute_uar(supervised.predict(task.X_test)),
        "self_training": task.compute_uar(
            self_training.predict(supervised.scale_features(task.X_test))
        ),
        "auto_labels_only": task.compute_uar(labels_only.predict(task.X_test)),
        "auto": task.compute_uar(auto.predict(task.X_test)),
        "auto_cpu_s": seconds.cpu,
    }


def score_task(name, variant, options):
    full_task = Task(name, options.results, normalise="speaker" if variant == "speaker" else "none")
    reference_scores, rows = {}, []
    for seed in range(options.seeds):
        task = hide_class(full_task, seed) if variant == "foreign" else full_task
        if (key := task.y_pool.tobytes()) not in reference_scores:
            reference = SupervisedClassifier(task.view_sizes).fit(task.X_pool, task.y_pool)
            reference_scores[key] = task.compute_uar(reference.predict(task.X_test))
        rows.append({**score_seed(task, seed), "all_labels": reference_scores[key]})
    scores = pd.DataFrame(rows)
    means, gains = scores.mean(), scores["auto"] - scores["supervised"]
    means["gap_closed_%"] = 100 * gains.mean() / (means["all_labels"] - means["supervised"])
    means["draws_lost"], means["worst_draw"] = (gains < 0).sum(), gains.min()
    return means


def time_pool_sizes(name, options):
    """Time `auto` on noisy copies of the pool, each copy with distinct speakers."""
    task = Task(name, options.results)
    for size in options.pools:
        copy_indices, rows = np.divmod(np.arange(size), len(task.X_pool))
        pool = np.random.default_rng(0).standard_normal((size, task.X_pool.shape[1]), np.float32)
        pool = task.X_pool[rows] + 0.3 * np.nanstd(task.X_pool, axis=0) * pool
        y = np.where(copy_indices == 0, task.sample_labels(0)[rows], -1)
        speakers = np.char.add(task.speakers[rows], np.char.mod("-%d", copy_indices))
        with measure_time() as seconds:
            AutoClassifier(task.view_sizes).fit(pool, y, speakers)
        print(f"{name}, a pool of {size}: {seconds.cpu:.1f} CPU s", flush=True)


def main():
    parser = build_parser(__doc__)
    parser.add_argument("--variants", nargs="*", choices=VARIANTS, default=VARIANTS)
    parser.add_argument("--pools", nargs="+", type=int, default=[], help="sizes to time")
    options = parser.parse_args()
    for variant in options.variants:
        table = pd.DataFrame({name: score_task(name, variant, options) for name in options.tasks})
        table["mean"] = table.mean(axis=1)
        print(f"{variant}: UAR %", table.T.round(2).to_string(), sep="\n", flush=True)
    for name in options.tasks if options.pools else []:
        time_pool_sizes(name, options)


if __name__ == "__main__":
    main()
