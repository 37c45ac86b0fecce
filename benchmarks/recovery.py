"""How closely a stored model matches its training segments and speakers, against unseen ones.

Run the workflow on open-corpora.yaml and ratings.yaml first. Half of the speakers train a model
of CREMA-D's votes or EmoTale's arousal, and its source statistics. The other half are the control.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.preprocessing import normalize

from affectflow.learn.auto import AutoClassifier
from affectflow.learn.lending import lend
from affectflow.learn.regression import AutoRegressor
from affectflow.storage import read_table
from affectflow.targets.ratings import to_rank_votes


def compute_nearest_match(stored_vectors, targets):
    """Return the fraction of each target's squared norm that the closest stored vector explains."""
    return ((normalize(targets) @ normalize(stored_vectors).T) ** 2).max(axis=1)


def compute_span_match(stored_vectors, targets):
    """Return the fraction that a least-squares fit on all stored vectors explains."""
    _, singular_values, basis = np.linalg.svd(normalize(stored_vectors), full_matrices=False)
    basis = basis[singular_values > 1e-5 * singular_values[0]]
    return ((normalize(targets) @ basis.T) ** 2).sum(axis=1)


def measure_recovery(stored_vectors, points, speakers, training_mask):
    """Return both matches for each standardised row of `points` and for each speaker's mean."""
    rows = pd.DataFrame(points, index=np.where(training_mask, "training", "unseen"))
    speaker_means = rows.groupby([rows.index, speakers]).mean().droplevel(1)
    targets = pd.concat({"segment": rows, "speaker": speaker_means}, names=["unit", "role"])
    vectors, values = np.asarray(stored_vectors, float), targets.to_numpy(float)
    matches = {
        "nearest": compute_nearest_match(vectors, values),
        "span": compute_span_match(vectors, values),
    }
    return pd.DataFrame(matches, index=targets.index).sort_index()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--results", type=Path, default=Path("results"))
    parser.add_argument("--view", default="audio")
    options = parser.parse_args()
    for corpus in ("cremad", "emotale"):
        directory = options.results / "corpora" / corpus
        segments = read_table(directory / "segments.parquet").set_index("segment")
        table = read_table(directory / f"features/{options.view}.parquet").set_index("segment")
        features, speakers = table.loc[segments.index].to_numpy(), segments["speaker"].to_numpy()
        training_mask = np.unique(speakers, return_inverse=True)[1] % 2 == 0
        X, groups, segments = (part[training_mask] for part in (features, speakers, segments))
        if corpus == "cremad":
            votes = segments.filter(regex="^votes_").to_numpy(float)
            scaling = AutoClassifier().fit(X, votes, groups).kernel_
            vectors = [scaling.landmarks]
        else:
            votes = to_rank_votes(segments["arousal"].to_numpy(float))
            model = AutoRegressor().fit(X, segments["arousal"].to_numpy(float), groups)
            scaling = model.feature_map_
            vectors = [model.regression_head_.landmarks[:, : X.shape[1]], scaling.projection.T]
        statistics = lend(X, votes, groups)
        points = np.nan_to_num((features - scaling.mean) * scaling.inverse_scale).clip(-5, 5)
        for name, stored in (
            ("weights", vectors),
            (
                "loans",
                [statistics.class_means, statistics.within_factor, statistics.between_factor],
            ),
        ):
            matches = measure_recovery(np.vstack(stored), points, speakers, training_mask)
            summary = matches.groupby(["unit", "role"]).agg(["mean", "max"]).round(2)
            print(f"{corpus}, {name}", summary.to_string(), sep="\n", flush=True)


if __name__ == "__main__":
    main()
