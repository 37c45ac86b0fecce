"""The inputs of the semi-supervised methods: the features and targets of pool and test set."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from affectflow.datasets.dataset import Dataset
from affectflow.experiments.semi_supervised.settings import SslExperiment
from affectflow.experiments.semi_supervised.split import get_pool_and_test_rows
from affectflow.learn._preprocessing import centre_speakers
from affectflow.learn.cotraining.loop import Samples
from affectflow.targets.base import Target

Views = tuple[str, ...]


class Problem(NamedTuple):
    """The pool and the test set. The features of all views are concatenated column-wise."""

    settings: SslExperiment
    view_columns: dict[str, list[str]]
    pool: Target
    """With all of its labels, of which a method sees only a sample."""
    test: Target
    pool_inputs: Samples
    test_inputs: Samples

    def iter_cases(self, methods: Iterable[str]) -> Iterator[tuple[str, Views]]:
        """Yield each of `methods` that the settings request, with each of its sets of views."""
        each_view, all_views = self.settings.each_view, tuple(self.view_columns)
        for method in (name for name in methods if name in self.settings.method_names):
            names = {method, method.removesuffix("_labels_only")}
            runs_each_view = each_view if isinstance(each_view, bool) else names & {*each_view}
            if runs_each_view and len(all_views) > 1:
                yield from ((method, (view,)) for view in all_views)
            yield method, all_views

    def get_view_sizes(self, views: Iterable[str]) -> list[int]:
        return [len(self.view_columns[view]) for view in views]

    def get_column_indices(self, views: Views) -> tuple[int, ...]:
        column_views = np.repeat(list(self.view_columns), self.get_view_sizes(self.view_columns))
        return tuple(np.flatnonzero(np.isin(column_views, views)).tolist())

    def get_features(self, views: Views) -> tuple[np.ndarray, np.ndarray]:
        """Return `X_pool` and `X_test`, without copying. `views` is one view or all of them."""
        indices = self.get_column_indices(views)
        columns = slice(indices[0], indices[-1] + 1)
        return self.pool_inputs.features[:, columns], self.test_inputs.features[:, columns]


def make_problem(dataset: Dataset, settings: SslExperiment) -> Problem:
    target = dataset.labels.drop_unobserved_classes()
    X = np.hstack([view.values for view in dataset.views.values()])
    if settings.normalise == "speaker":
        X = centre_speakers(X, target.speakers)
    pool_rows, test_rows = get_pool_and_test_rows(target, dataset.split, settings)
    pool, test = target.select_rows(pool_rows), target.select_rows(test_rows)
    pool_inputs = Samples(X[pool_rows], find_previous_segments(pool.items))
    test_inputs = Samples(X[test_rows], find_previous_segments(test.items))
    view_columns = {name: view.columns for name, view in dataset.views.items()}
    return Problem(settings, view_columns, pool, test, pool_inputs, test_inputs)


def find_previous_segments(items: pd.DataFrame) -> np.ndarray:
    """Return for each item the row of its speaker's previous segment in the recording, or -1."""
    time_column = "dialog_start" if "dialog_start" in items else "start"
    ordered = items.reset_index(drop=True).reset_index().sort_values(time_column, kind="stable")
    previous_rows = ordered.groupby(["recording", "speaker"])["index"].shift(fill_value=-1)
    return np.asarray(previous_rows.sort_index(), dtype=np.intp)
