"""Score `auto` against ridge regression on EmoTale's ratings, leave-one-speaker-out.

Run the workflow on ratings.yaml first.
"""

import argparse
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd
import yaml
from sklearn.linear_model import RidgeCV

from affectflow.evaluation.formulas import (
    compute_ccc,
    compute_crps,
    compute_pearson,
    compute_rmse,
    sum_rating_moments,
)
from affectflow.experiments.train.settings import TrainExperiment
from affectflow.experiments.train.trainer import concatenate_views
from affectflow.learn._preprocessing import ViewScaler
from affectflow.learn.lending import Lender, lend
from affectflow.learn.regression import AutoRegressor, RidgeRegressor
from affectflow.workflow.config import load_config
from timing import load_results

CONFIG = load_config(yaml.safe_load(Path(__file__).with_suffix(".yaml").read_text()))
LAST_DESIGN_SPEAKER = 11


def iter_lenders(results, names, shuffled=False):
    for name in names:
        corpus = CONFIG.corpora[name]
        data = load_results(
            results, corpus, TrainExperiment(corpus=name, target=corpus.default_target)
        )
        votes, speakers = data.labels.votes, data.labels.speakers
        votes = np.random.default_rng(0).permutation(votes) if shuffled else votes
        statistics = [lend(view.values, votes, speakers) for view in data.views.values()]
        yield Lender(statistics, np.full(votes.shape[1], -1))


def predict_reference_ridge(view_sizes, X, means, X_test):
    """Predict `X_test` with scikit-learn's `RidgeCV`, without calibrating its outputs."""
    scaler, labelled_mask = ViewScaler.fit(X, view_sizes), ~np.isnan(means)
    ridge = RidgeCV(np.logspace(-4, 3, 22)).fit(
        scaler.transform(X[labelled_mask]), means[labelled_mask]
    )
    return pd.DataFrame({"rating": ridge.predict(scaler.transform(X_test))})


def predict_fold(data, test_mask, lenders, budget, seed):
    X, speakers = concatenate_views(data), data.labels.speakers[~test_mask]
    X, X_test, y = X[~test_mask], X[test_mask], data.labels.matrix.values[~test_mask]
    view_sizes = [len(view.columns) for view in data.views.values()]
    labelled_mask = np.random.default_rng([seed, test_mask.argmax()]).permutation(len(y)) < (
        budget or len(y)
    )
    y = np.where(labelled_mask[:, None], y, np.nan)
    models = {
        "ridge, scaled": RidgeRegressor(view_sizes).fit(X, y, speakers),
        "auto": AutoRegressor(view_sizes).fit(X, y, speakers),
    }
    for name, sources in lenders.items():
        models[name] = AutoRegressor(view_sizes).fit(X, y, speakers, lenders=sources)
    if budget:
        models["auto, no pool"] = AutoRegressor(view_sizes).fit(
            X[labelled_mask], y[labelled_mask], speakers[labelled_mask]
        )
    tables = {name: model.predict_table(X_test) for name, model in models.items()}
    return {"ridge": predict_reference_ridge(view_sizes, X, y.mean(axis=1), X_test)} | tables


def compute_scores(labels, table):
    means, non_design_mask = labels.means, labels.speakers.astype(int) > LAST_DESIGN_SPEAKER
    rating = table["rating"].to_numpy()
    sums = sum_rating_moments(means, rating)
    values = {"CCC": compute_ccc(sums), "r": compute_pearson(sums), "RMSE": compute_rmse(sums)}
    values["CCC, other speakers"] = compute_ccc(
        sum_rating_moments(means[non_design_mask], rating[non_design_mask])
    )
    if "low" in table:
        values["coverage %"] = 100 * np.mean((table["low"] <= means) & (means <= table["high"]))
        values["CRPS"] = compute_crps(
            labels.matrix.values, *table[["expected", "sd"]].to_numpy().T
        ).mean()
    return {name: float(value) for name, value in values.items()}


def run_leave_one_speaker_out(data, lenders, budget=None, draws=1):
    rows, speakers = [], data.labels.speakers
    for seed in range(draws):
        tables_by_method = defaultdict(list)
        for test_mask in (speakers == name for name in np.unique(speakers)):
            for method, table in predict_fold(data, test_mask, lenders, budget, seed).items():
                tables_by_method[method].append(table.set_axis(np.flatnonzero(test_mask)))
        for method, tables in tables_by_method.items():
            rows.append(
                {"method": method} | compute_scores(data.labels, pd.concat(tables).sort_index())
            )
    return pd.DataFrame(rows).groupby("method", sort=False).mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--results", type=Path, default=Path("results"))
    parser.add_argument("--targets", nargs="+", default=list(CONFIG.experiments))
    parser.add_argument("--rated", type=int, default=30, help="label budget of the second table")
    parser.add_argument("--draws", type=int, default=3, help="label samples per test speaker")
    options = parser.parse_args()
    names = CONFIG.experiments["arousal"].borrow_from
    lenders = {
        "auto, borrowing": list(iter_lenders(options.results, names)),
        "auto, shuffled lenders": list(iter_lenders(options.results, names, shuffled=True)),
    }
    for target in options.targets:
        settings = CONFIG.experiments[target].model_copy(update={"borrow_from": []})
        data = load_results(options.results, CONFIG.corpora["emotale"], settings)
        full = run_leave_one_speaker_out(data, lenders)
        subsampled = run_leave_one_speaker_out(data, lenders, options.rated, options.draws)
        gap = full["CCC"]["ridge"] - subsampled["CCC"]["ridge"]
        subsampled["gap closed %"] = 100 * (subsampled["CCC"] - subsampled["CCC"]["ridge"]) / gap
        print(f"{target}: {pd.Series(data.labels.compute_agreement()).round(3).to_dict()}")
        print(full.round(3).to_string(), subsampled.round(3).to_string(), sep="\n", flush=True)


if __name__ == "__main__":
    main()
