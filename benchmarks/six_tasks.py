"""The tasks of few-labels.yaml, read from the feature tables of a finished run."""

import argparse
from pathlib import Path

import numpy as np
import yaml

from affectflow.evaluation.formulas import compute_confusion_matrix, compute_uar
from affectflow.experiments.semi_supervised.problem import make_problem
from affectflow.storage import read_table
from affectflow.targets.classes import sample_labels
from affectflow.workflow.config import load_config
from timing import load_results

CONFIG = load_config(yaml.safe_load(Path(__file__).with_name("few-labels.yaml").read_text()))


def build_parser(description, tasks=tuple(CONFIG.experiments), seeds=20):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--results", type=Path, default=Path("results"))
    parser.add_argument("--tasks", nargs="+", choices=CONFIG.experiments, default=tasks)
    parser.add_argument("--seeds", type=int, default=seeds)
    return parser


class Task:
    """One task's arrays, as `protocol: ssl` builds them."""

    def __init__(self, name, results, **overrides):
        settings = CONFIG.experiments[name].model_copy(update=overrides)
        dataset = load_results(results, CONFIG.corpora[settings.corpus], settings)
        problem, views = make_problem(dataset, settings), tuple(dataset.views)
        self.X_pool, self.X_test = problem.get_features(views)
        self.y_pool, self.y_test = problem.pool.y, problem.test.y
        self.view_sizes, self.speakers = problem.get_view_sizes(views), problem.pool.speakers
        self.class_count = len(problem.pool.classes)
        self.labels_per_class = settings.labels_per_class
        segments = read_table(results / "corpora" / settings.corpus / "segments.parquet")
        emotions, parts = segments.set_index("segment")["emotion"], (problem.pool, problem.test)
        self.emotions = [emotions[part.items["segment"]].to_numpy() for part in parts]

    def sample_labels(self, seed):
        return sample_labels(self.y_pool, self.labels_per_class, seed)

    def compute_uar(self, y_pred, y_true=None):
        """Return the UAR in per cent, by default on the test set."""
        y_true = self.y_test if y_true is None else y_true
        confusion = compute_confusion_matrix(y_true, np.asarray(y_pred), self.class_count)
        return 100 * float(compute_uar(confusion))
