"""`all_labels` is fitted only by seed 0, and the tables equal those of a fit in every seed."""

import pandas as pd
import pytest

from affectflow.experiments.registry import join_runs, run_seed
from affectflow.experiments.semi_supervised import runs
from affectflow.storage import read_table
from affectflow.workflow.jobs import seed as seed_job
from rated_corpus import add_rated_corpus
from several_corpora import Lab


@pytest.mark.parametrize(
    "options",
    [
        {"methods": ["supervised", "all_labels", "label_spreading"]},
        {"methods": ["all_labels"], "target": "arousal"},
    ],
)
def test_sharing_the_first_seeds_fit_changes_nothing(tmp_path, monkeypatch, options):
    monkeypatch.chdir(tmp_path)
    add_rated_corpus(lab := Lab())
    options = options | {"corpus": "c", "protocol": "ssl", "seeds": 3, "labels_per_class": [5, 8]}
    shared = lab.run(**options)
    assert "all_labels" not in set(read_table(tmp_path / "e/2.scores").get("method", []))

    task, batch_paths = lab.prepare_task(**options), (tmp_path / "scores", tmp_path / "predictions")
    seed_job.run(task, 0, 2, *batch_paths)
    for path, expected in zip(batch_paths, (shared.scores, shared.predictions), strict=True):
        assert join_runs(task.experiment, [read_table(path)]).to_csv() == expected.to_csv()

    monkeypatch.setattr(runs, "get_shared_methods", lambda seed: ["all_labels"])
    data, settings = lab.load_dataset(**options), lab.prepare_task(**options).experiment
    seed_results = zip(*(run_seed(settings, data, seed) for seed in range(3)), strict=True)
    for actual, parts in zip((shared.scores, shared.predictions), seed_results, strict=True):
        expected = pd.concat(parts, ignore_index=True)
        assert actual.to_csv() == expected.to_csv()
