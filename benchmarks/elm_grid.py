"""Time Kim and Kim's Table 1, leave-one-speaker-out, against naive loops that refit each cell.

Reads the CREMA-D tables that `examples/cremad.yaml` makes. The first loop scales, projects, tunes
and fits for each fold, training set and label form. The second reuses the tuned penalties.
Neither refits for each test set. All three use the same seeds, so their outputs are comparable.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy.linalg import solve
from scipy.special import expit

from affectflow.experiments.soft_labels.elm import Block, BlockElm, build_label_forms
from affectflow.experiments.soft_labels.runs import SUBSETS, get_subset_masks
from affectflow.experiments.soft_labels.settings import SoftLabelsExperiment
from affectflow.experiments.soft_labels.split import iter_block_folds
from affectflow.learn._preprocessing import sample_validation_mask
from affectflow.learn.elm import HiddenLayer
from affectflow.storage import read_table
from affectflow.targets.votes import VoteTarget
from timing import build_parser, measure_time, print_speedup

SETTINGS = SoftLabelsExperiment(corpus="cremad")
ELM, SEED = SETTINGS.elm, 0


def fit_shared_grid(
    features: np.ndarray, blocks: list[Block], label_forms: np.ndarray
) -> np.ndarray:
    subset_masks = get_subset_masks(blocks[0].target)
    outputs = np.empty((len(SUBSETS), 2, *blocks[0].target.votes.shape))
    for block in blocks:
        grid = BlockElm(features, block, ELM, SEED).fit_grid(label_forms, subset_masks, "squared")
        outputs[:, :, block.test_mask] = grid.test_outputs
    return outputs


def iter_cells(blocks: list[Block]) -> Iterator[tuple[Block, np.ndarray, int, int]]:
    for block in blocks:
        for fold_mask in block.iter_fold_masks():
            for index, form in np.ndindex(len(SUBSETS), 2):
                yield block, fold_mask, index, form


def solve_ridge(hidden: np.ndarray, labels: np.ndarray, penalties: list[float]) -> list[np.ndarray]:
    gram, cross_products, identity = hidden.T @ hidden, hidden.T @ labels, np.eye(ELM.units)
    return [
        solve(gram + penalty * identity, cross_products, assume_a="pos") for penalty in penalties
    ]


def fit_each_cell(
    features: np.ndarray, blocks: list[Block], label_forms: np.ndarray, penalties: dict[int, float]
) -> np.ndarray:
    """Refit every cell from scratch, and tune those that are missing from `penalties`."""
    subset_masks = get_subset_masks(blocks[0].target)
    outputs = np.empty((len(SUBSETS), 2, *blocks[0].target.votes.shape))
    for cell, (block, fold_mask, index, form) in enumerate(iter_cells(blocks)):
        rng, train_mask = np.random.default_rng(SEED), ~block.test_mask
        layer = HiddenLayer.draw(features.shape[1], ELM.units, ELM.gain, rng)
        train_features = features[train_mask]
        mean, std = train_features.mean(axis=0), train_features.std(axis=0)
        std[std == 0] = np.inf
        subset_mask = subset_masks[:, index] & ~fold_mask
        hidden, test_hidden = (
            expit((features[mask] - mean) / std @ layer.weights + layer.biases).astype(float)
            for mask in (subset_mask, fold_mask)
        )
        labels = label_forms[subset_mask, form]
        if cell not in penalties:
            validation_mask, speakers = np.zeros_like(train_mask), block.target.speakers
            validation_mask[train_mask] = sample_validation_mask(speakers[train_mask], rng)
            fit_mask = (train_mask & ~validation_mask)[subset_mask]
            validation_mask = validation_mask[subset_mask]
            weight_path = solve_ridge(hidden[fit_mask], labels[fit_mask], ELM.penalties)
            inputs, y_true = hidden[validation_mask], labels[validation_mask]
            errors = [((inputs @ weights - y_true) ** 2).sum() for weights in weight_path]
            penalties[cell] = ELM.penalties[np.argmin(errors)]
        outputs[index, form, fold_mask] = (
            test_hidden @ solve_ridge(hidden, labels, [penalties[cell]])[0]
        )
    return outputs


def main() -> None:
    parser = build_parser(__doc__)
    parser.add_argument("--results", type=Path, default=Path("results"), help="results directory")
    corpus = parser.parse_args().results / "corpora" / "cremad"
    table = read_table(corpus / "features" / "audio.parquet").set_index("segment")
    segments = read_table(corpus / "segments.parquet").set_index("segment").loc[table.index]
    features = table.fillna(table.mean()).to_numpy(dtype=np.float32).copy()
    votes = segments.filter(regex="^votes_").to_numpy(dtype=float)
    speaker_ids, speakers = np.unique(segments["speaker"], return_inverse=True)
    labels = VoteTarget(segments, "votes", list(segments.filter(regex="^votes_")), votes, "cremad")
    blocks = [Block(labels, folds) for folds in iter_block_folds(speakers, SETTINGS.blocks)]
    label_forms = build_label_forms(labels, SETTINGS.ties, SEED)
    print(
        f"{len(features)} items, {features.shape[1]} features, "
        f"{len(speaker_ids)} speakers, one seed"
    )

    with measure_time() as grid_seconds:
        outputs = fit_shared_grid(features, blocks, label_forms)
    penalties: dict[int, float] = {}
    for description in ("Table 1, tuning each cell", "Table 1, the loop handed its penalties"):
        with measure_time() as baseline:
            expected = fit_each_cell(features, blocks, label_forms, penalties)
        print_speedup(description, baseline, grid_seconds)
        print(f"  largest difference of an output: {np.abs(outputs - expected).max():.0e}")
        np.testing.assert_allclose(outputs, expected, atol=1e-3)


if __name__ == "__main__":
    main()
