"""Cross-validate `auto` for vote distributions on its development set, CREMA-D's training speakers.

Reads the tables that `benchmarks/cremad-votes.yaml` makes, and drops its test speakers first.
"""

from pathlib import Path

import numpy as np
from scipy.stats import entropy
from sklearn.metrics import balanced_accuracy_score

from affectflow.core.votes import find_majority
from affectflow.learn.elm import ElmClassifier
from affectflow.learn.kernel_votes import KernelVoteClassifier
from affectflow.storage import read_table
from timing import build_parser, measure_time

FOLD_COUNT = 5


def main() -> None:
    parser = build_parser(__doc__)
    parser.add_argument("--results", type=Path, default=Path("results"), help="results directory")
    corpus_directory = parser.parse_args().results / "corpora" / "cremad"
    segments = read_table(corpus_directory / "segments.parquet").set_index("segment")
    segments = segments[segments["speaker"].astype(int) % 4 != 0]
    tables = [
        read_table(corpus_directory / "features" / f"{view}.parquet")
        for view in ("audio", "speech")
    ]
    views = [table.set_index("segment").loc[segments.index].to_numpy() for table in tables]
    features, votes = np.hstack(views), segments.filter(regex="^votes_").to_numpy(dtype=float)
    speakers, y_true = np.unique(segments["speaker"], return_inverse=True)[1], find_majority(votes)
    soft_labels = votes / votes.sum(axis=1, keepdims=True)

    for model in ElmClassifier(), KernelVoteClassifier([view.shape[1] for view in views]):
        probabilities, y_pred = np.empty(votes.shape), np.empty(len(votes), dtype=int)
        with measure_time() as seconds:
            for fold in range(FOLD_COUNT):
                test_mask = speakers % FOLD_COUNT == fold
                model.fit(features[~test_mask], votes[~test_mask], groups=speakers[~test_mask])
                probabilities[test_mask] = model.predict_proba(features[test_mask])
                prior = soft_labels[~test_mask].mean(axis=0)
                y_pred[test_mask] = (probabilities[test_mask] / prior).argmax(axis=1)
        uar = balanced_accuracy_score(y_true[y_true >= 0], y_pred[y_true >= 0])
        print(
            f"{type(model).__name__}: KL {entropy(soft_labels, probabilities, axis=1).mean():.3f}, "
            f"balanced UAR {100 * uar:.1f}%, {seconds.cpu / FOLD_COUNT:.1f} CPU s a fit"
        )


if __name__ == "__main__":
    main()
