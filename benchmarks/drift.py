"""Why Zhang et al.'s loop scores below the supervised baseline: an ablation study.

The loop selects informative items, but its pseudo-label errors cluster by speaker. They are
correlated across views, so majority voting does not cancel them. Per-speaker centring removes most
of this clustering, but wrong pseudo-labels still have the same weight as true labels.

It uses the pool's speakers only, in four folds. Run the workflow on few-labels.yaml first.
"""

import numpy as np
import pandas as pd

from affectflow.learn._preprocessing import centre_speakers
from affectflow.learn.collaborative import CollaborativeClassifier
from affectflow.learn.supervised import SupervisedClassifier
from affectflow.targets.classes import sample_labels
from six_tasks import Task, build_parser

FOLD_COUNT, ROUND_COUNT, PSEUDO_LABEL_COUNT = 4, 12, 480


def compute_pseudo_labels(task, features, y, rounds):
    """Return the pseudo-labels after `rounds` of co-training, with -1 for unselected rows."""
    loop = CollaborativeClassifier(
        task.view_sizes,
        "multi_modality",
        ["logistic"],
        rounds=rounds,
        per_round=PSEUDO_LABEL_COUNT // rounds,
    )
    return loop.fit(features, y).pseudo_labels_


def iter_ablations(task, test_mask, seed):
    pool, y_true, speakers = (a[~test_mask] for a in (task.X_pool, task.y_pool, task.speakers))
    y = sample_labels(y_true, task.labels_per_class, seed)
    pseudo_labels = compute_pseudo_labels(task, pool, y, ROUND_COUNT)
    for name, selected_labels in {
        "labels alone": np.full(len(y), -1),
        "the loop": pseudo_labels,
        "its items, with their true labels": np.where(pseudo_labels >= 0, y_true, -1),
        "as many items in one round": compute_pseudo_labels(task, pool, y, 1),
        "voters see centred speakers": compute_pseudo_labels(
            task, centre_speakers(pool, speakers), y, ROUND_COUNT
        ),
    }.items():
        model = SupervisedClassifier(task.view_sizes).fit(
            pool, np.where(y >= 0, y, selected_labels)
        )
        uar = task.compute_uar(model.predict(task.X_pool[test_mask]), task.y_pool[test_mask])
        row = {"case": name, "uar": uar}
        if (selected_mask := selected_labels >= 0).any():
            mode_counts = pd.crosstab(speakers[selected_mask], selected_labels[selected_mask]).max(
                axis=1
            )
            row["picks_right"] = 100 * np.mean(
                selected_labels[selected_mask] == y_true[selected_mask]
            )
            row["in_speakers_commonest_class"] = 100 * mode_counts.sum() / selected_mask.sum()
        yield row


def main():
    options = build_parser(
        __doc__, tasks=["ravdess_emotions", "ravdess_arousal"], seeds=12
    ).parse_args()
    for name in options.tasks:
        task = Task(name, options.results)
        # RAVDESS alternates male and female speaker ids, so assigning pairs balances the folds.
        folds = np.unique(task.speakers, return_inverse=True)[1] // 2 % FOLD_COUNT
        rows = [
            row
            for seed in range(options.seeds)
            for row in iter_ablations(task, folds == seed % FOLD_COUNT, seed)
        ]
        means = pd.DataFrame(rows).groupby("case", sort=False).mean()
        print(f"{name}, in %", means.round(1).to_string(), sep="\n", flush=True)


if __name__ == "__main__":
    main()
