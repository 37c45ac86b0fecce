"""A headline gives both RMSEs if the model's exceeds that of predicting the mean."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import root_mean_squared_error

from affectflow.experiments.registry import summarise_results
from affectflow.experiments.semi_supervised.settings import SslExperiment
from affectflow.experiments.soft_labels.settings import SoftLabelsExperiment
from affectflow.experiments.train.settings import TrainExperiment
from noise_corpora import CorpusDesign, run_on_noise

OPTIONS = {"corpus": "noise", "target_type": "ratings"}
SEEDED_OPTIONS = OPTIONS | {"seeds": 1, "methods": ["auto"], "each_view": False}


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [
        TrainExperiment(folds=2, **OPTIONS),
        SslExperiment(**SEEDED_OPTIONS),
        SoftLabelsExperiment(folds=2, **SEEDED_OPTIONS),
    ],
    ids=lambda settings: settings.protocol,
)
def test_headline_reports_an_rmse_above_that_of_the_mean(settings):
    results = run_on_noise(CorpusDesign(speakers=6), np.random.default_rng(0), settings, signal=2)
    ratings = dict(zip(results.labels.items["segment"], results.labels.means, strict=True))
    y_true = results.predictions["segment"].map(ratings).to_numpy(float)
    baseline_rmse = root_mean_squared_error(y_true, np.full(len(y_true), y_true.mean()))
    for error_ratio in (0.9, 1.1):
        model_rmse = error_ratio * baseline_rmse
        predictions = results.predictions.assign(predicted=y_true + model_rmse)
        scores = results.scores.assign(rmse=model_rmse)
        summary = summarise_results(replace(results, predictions=predictions, scores=scores))
        for value in (model_rmse, baseline_rmse):
            assert (f"{value:.3g})" in summary.headline.sentence) == (error_ratio > 1)
