"""Corpora of Gaussian features, stored as the workflow stores them, and its jobs in one process."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd

from affectflow.experiments.loading import load_experiment, load_labels, load_results
from affectflow.experiments.registry import join_runs
from affectflow.storage import read_table, write_table
from affectflow.workflow import paths
from affectflow.workflow.config import load_config
from affectflow.workflow.jobs import comparison, loans, scores, seed, selection, summary, train
from affectflow.workflow.sources import resolve_sources, to_canonical_source
from affectflow.workflow.tasks import ExperimentTask, SourceStatisticsTask

WIDTH = 12


class Lab:
    """Synthetic corpora and experiments on them, stored under the working directory."""

    def __init__(self):
        self.corpora = {}

    def add(self, name, classes, per_class=4, speakers=6, distance=3, shift=0, view="v", **columns):
        """Add `per_class` items per speaker and class. Class k is at `distance` along axis k."""
        rng, count = np.random.default_rng(len(self.corpora)), speakers * per_class * len(classes)
        y, ids = np.arange(count) % len(classes), [f"clip{n:04}" for n in range(count)]
        values = rng.standard_normal((count, WIDTH)) + distance * np.eye(WIDTH)[y] + shift
        speaker_ids = [f"{1 + n * speakers // count:02}" for n in range(count)]
        items = {"segment": ids, "recording": ids, "speaker": speaker_ids, "start": 0.0, "end": 1.0}
        labels = {"label": pd.Series(np.array(classes, object)[y], dtype="str"), "file": ""}
        extra_columns = {key: np.resize(cycle, count) for key, cycle in columns.items()}
        self.write_segments(name, pd.DataFrame(items | labels | extra_columns))
        cuts = pd.DataFrame({"segment": ids, "file": "", "sample_digest": "", "fingerprint": b""})
        write_table(cuts, Path(paths.CUTS.format(corpus=name, shard="s")))
        views = {view: {"extractor": "table", "path": f"{name}.csv"}}
        self.corpora[name] = {"format": "manifest", "path": f"{name}.csv", "views": views}
        features = pd.DataFrame(values.astype("f4")).add_prefix("f")
        self.write_features(name, features.assign(segment=ids))

    def segments(self, name):
        return read_table(Path(paths.SEGMENTS.format(corpus=name)))

    def write_segments(self, name, table):
        write_table(table, Path(paths.SEGMENTS.format(corpus=name)))

    def read_features(self, name):
        return read_table(self._get_feature_path(name))

    def write_features(self, name, table):
        (settings,) = self.corpora[name]["views"].values()
        write_table(table, self._get_feature_path(name), {"settings": settings})

    def copy_row(self, source, row, name, target_row):
        table = self.read_features(name)
        table.iloc[target_row, :WIDTH] = self.read_features(source).iloc[row, :WIDTH].to_numpy("f4")
        self.write_features(name, table)

    def prepare_task(self, name="e", **experiment):
        """Return the experiment's task, after running its selection and source statistics."""
        experiments = {name: {"protocol": "train"} | experiment}
        config = load_config({"corpora": self.corpora, "experiments": experiments})
        sources = resolve_sources(config, name, {key: {"audio": {"s": ""}} for key in self.corpora})
        settings = config.experiments[name].model_copy(update={"views": config.list_views(name)})
        task = ExperimentTask(sources=sources, experiment=settings)
        if sources.shared:
            selection.run(task, name, sources.shared)
        for lender, path in zip(sources.lenders, sources.statistics, strict=True):
            loans.run(
                SourceStatisticsTask(
                    source=to_canonical_source(lender),
                    target=settings.target,
                    target_type=settings.target_type,
                ),
                path,
            )
        return task

    def load_dataset(self, **experiment):
        task = self.prepare_task(**experiment)
        return load_experiment(task.sources, task.experiment)

    def run(self, name="e", **experiment):
        """With `compared=True`, `protocol: train` also runs its baselines."""
        compared = experiment.pop("compared", False)
        task, directory = self.prepare_task(name, **experiment), Path(name)
        count = experiment.get("seeds", 1 + compared)
        runs = [[directory / f"{n}.scores", directory / f"{n}.predictions"] for n in range(count)]
        if task.experiment.protocol == "train":
            train.run(
                task,
                directory / "model",
                directory / "labels.csv",
                directory / "next.csv",
                *runs[0],
            )
            if compared:
                comparison.run(task, paths.BASELINES, *runs[1])
        else:
            for number, run_paths in enumerate(runs):
                seed.run(task, number, number, *run_paths)
        score_paths, prediction_paths = zip(*runs, strict=True)
        published = [
            directory / file for file in ("scores.parquet", "predictions.parquet", "split.csv")
        ]
        scores.run(task, score_paths, prediction_paths, *published)
        loaded = load_labels(task.sources, task.experiment)
        results = load_results(task.experiment, loaded, published[0], prediction_paths)
        findings = summary.write_tables(task, loaded, results, directory / "tables")
        return SimpleNamespace(
            scores=read_table(directory / "scores.parquet"),
            predictions=join_runs(task.experiment, list(map(read_table, prediction_paths))),
            published=read_table(published[1]),
            prediction_paths=prediction_paths,
            report_text=" ".join(
                [findings.headline.sentence, *findings.answers, *findings.caveats]
            ),
            read_csv=lambda name: pd.read_csv(
                directory / f"{name}.csv", dtype=str, keep_default_na=False
            ),
        )

    def _get_feature_path(self, name):
        (view,) = self.corpora[name]["views"]
        return Path(paths.FEATURES.format(corpus=name, view=view))
