"""Raters who name several classes, from a manifest to the study's sets and labels."""

import numpy as np
import pandas as pd

from affectflow.config.corpora import ManifestCorpus
from affectflow.corpora import manifest
from affectflow.corpora.segments import label_segments, list_uncut_spans
from affectflow.datasets.labels import read_target
from affectflow.experiments.semi_supervised.problem import find_previous_segments
from affectflow.experiments.soft_labels.settings import SoftLabelsExperiment
from voted_corpus import run_experiment


def test_a_majority_of_raters_is_one_throughout_the_study(tmp_path):
    (tmp_path / "a.wav").touch()
    judgements = ["sad;a,sad;b,sad;c", "a;b;c,a;sad;d,e"]
    rows = [f"a.wav,s{n // 10},{n},{n + 1},{judgements[n % 2]}" for n in range(40)]
    header = "file,speaker,start,end,rater_1,rater_2,rater_3"
    (tmp_path / "m.csv").write_text("\n".join([header, *rows]))
    corpus = ManifestCorpus(path=tmp_path / "m.csv")
    inventory = manifest.scan_recordings(corpus)
    segments = label_segments(corpus, inventory, list_uncut_spans(inventory))
    assert set(segments["label"]) == {"sad", "a"}
    labels = read_target(SoftLabelsExperiment(corpus="c"), segments, corpus)
    features = np.float32(labels.y[:, None] + np.random.default_rng(0).normal(0, 0.1, (40, 8)))
    results = run_experiment(features, labels, methods=["elm_onehot"])
    assert set(results.predictions["predicted"]) == {"sad", "a"}
    assert "no_majority" not in set(results.scores.dropna(subset="kl")["tested_on"])


def test_context_follows_the_dialogs_clock():
    items = {"recording": "d", "speaker": "s", "start": 0.0, "dialog_start": [9.0, 2.0, 5.0]}
    assert find_previous_segments(pd.DataFrame(items)).tolist() == [2, -1, 1]
