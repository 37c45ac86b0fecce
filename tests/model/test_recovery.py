"""Attempts to recover training segments and speakers from a stored model of synthetic features.

Segments and speakers that the model never saw are the control. A recovered vector would match to
nearly 1.
"""

import contextlib
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import load_file

from affectflow.learn._linalg import fit_within_speaker_pca
from affectflow.learn.lending import lend
from affectflow.model.format import WEIGHTS_FILE, Model
from affectflow.model.sources import SOURCES_FILE
from affectflow.workflow.jobs.train import describe_sharing_risk
from recovery import compute_nearest_match, measure_recovery
from several_corpora import Lab
from train_corpus import make_labels, make_table_view, run_experiment

FEATURE_COUNT, SPEAKER_COUNT, ROWS_PER_SPEAKER = 400, 16, 12
SPEAKERS = np.repeat(np.arange(2 * SPEAKER_COUNT), ROWS_PER_SPEAKER)
TRAINING_MASK = SPEAKERS < SPEAKER_COUNT
LABELS = np.arange(len(SPEAKERS)) % 3


def generate_features():
    """Class effects, speaker offsets and noise, in more columns than there are training rows."""
    rng = np.random.default_rng(0)
    class_effects = 0.4 * rng.normal(size=(3, FEATURE_COUNT))
    speaker_offsets = 0.7 * rng.normal(size=(2 * SPEAKER_COUNT, FEATURE_COUNT))
    noise = rng.normal(size=(len(SPEAKERS), FEATURE_COUNT))
    return (class_effects[LABELS] + speaker_offsets[SPEAKERS] + noise).astype(np.float32)


FEATURES = generate_features()
POINTS = (FEATURES - FEATURES[TRAINING_MASK].mean(axis=0)) / FEATURES[TRAINING_MASK].std(axis=0)


@pytest.fixture(scope="module", params=["classes", "votes", "ratings"])
def experiment_directory(request, tmp_path_factory):
    """The output of `protocol: train` on the training speakers, of whom the last has no labels."""
    directory, lab = tmp_path_factory.mktemp(request.param), Lab()
    with contextlib.chdir(directory):
        lab.add("c", ["angry", "calm", "sad"], ROWS_PER_SPEAKER // 3, SPEAKER_COUNT)
        lab.corpora["c"]["views"]["v"]["path"] = "/home/anna/private.csv"
        segments, rng = lab.segments("c"), np.random.default_rng(1)
        features = pd.DataFrame(FEATURES[TRAINING_MASK]).add_prefix("f")
        lab.write_features("c", features.assign(segment=segments["segment"]))
        segments["speaker"] = "person" + segments["speaker"]
        labels, labelled_mask = LABELS[TRAINING_MASK], SPEAKERS[TRAINING_MASK] < SPEAKER_COUNT - 1
        segments["label"] = segments["label"].where(labelled_mask)
        settings = {}
        if request.param == "votes":
            votes = rng.multinomial(7, 0.1 + 0.7 * np.eye(3)[labels]) * labelled_mask[:, None]
            segments[["votes_angry", "votes_calm", "votes_sad"]] = votes.astype(float)
        if request.param == "ratings":
            ratings = labels + 0.3 * rng.normal(size=len(labels))
            segments["arousal"] = np.where(labelled_mask, ratings, np.nan)
            settings = {"target": "arousal"}
        lab.write_segments("c", segments)
        lab.run(corpus="c", folds=2, **settings)
    return directory / "e"


def load_feature_vectors(directory):
    """Return every stored vector in the standardised feature space, from both files."""
    arrays = load_file(directory / WEIGHTS_FILE) | load_file(directory / SOURCES_FILE)
    if "readout.landmarks" in arrays:
        arrays["readout.landmarks"] = arrays["readout.landmarks"][:, :FEATURE_COUNT]
    matrices = [array for array in arrays.values() if array.ndim == 2]
    matrices += [matrix.T for matrix in matrices]
    return np.vstack([matrix for matrix in matrices if matrix.shape[1] == FEATURE_COUNT])


def assert_no_recovery(stored_vectors):
    matches = measure_recovery(stored_vectors, POINTS, SPEAKERS, TRAINING_MASK)
    excess = (
        matches.xs("training", level="role").groupby("unit").max()
        - matches.xs("unseen", level="role").groupby("unit").max()
    )
    assert excess["nearest"].max() < 0.2, excess
    # A basis always fits the rows that it was estimated from better than unseen ones.
    assert excess["span"].max() < 0.45, excess
    speaker_matches = matches.loc["speaker", "span"].groupby("role").mean()
    assert speaker_matches["training"] < speaker_matches["unseen"] + 0.25, speaker_matches


def test_no_stored_vector_or_span_matches_a_training_segment_or_speaker(experiment_directory):
    assert_no_recovery(load_feature_vectors(experiment_directory / "model"))


def test_stored_means_do_not_differ_by_the_unlabelled_speaker(experiment_directory):
    arrays = load_file(experiment_directory / "model" / WEIGHTS_FILE)
    means = [array for name, array in arrays.items() if name.endswith("mean")]
    for mean, other_mean in combinations(means, 2):
        np.testing.assert_array_equal(mean, other_mean)


def test_no_file_names_a_speaker_segment_or_table(experiment_directory):
    for path in (experiment_directory / "model").iterdir():
        for name in (b"person0", b"clip0", b"anna", b"private"):
            assert name not in path.read_bytes()


def test_labels_csv_holds_the_stored_models_predictions(experiment_directory):
    predicted = Model.load(experiment_directory).predict_table(FEATURES[TRAINING_MASK])
    expected = pd.read_csv(Path(experiment_directory, "labels.csv"))[predicted.columns]
    pd.testing.assert_frame_equal(predicted, expected, atol=1e-5)


def test_a_robust_models_novelty_detector_matches_no_segment_or_speaker(tmp_path):
    features = FEATURES[TRAINING_MASK]
    copies = features + np.random.default_rng(3).normal(0, 0.5, features.shape).astype(np.float32)
    labels = make_labels(LABELS[TRAINING_MASK], SPEAKERS[TRAINING_MASK].astype(str))
    run_experiment(
        tmp_path, labels, {"v": make_table_view(features)}, copies={"v": copies}, folds=2
    )
    assert_no_recovery(Model.load(tmp_path).novelty_detector.directions)


def test_an_outlier_does_not_become_a_principal_component():
    points = POINTS[TRAINING_MASK].copy()
    points[0] = 4 * np.random.default_rng(2).normal(size=FEATURE_COUNT)
    _, components = fit_within_speaker_pca(points, SPEAKERS[TRAINING_MASK], 32)
    assert len(components) > 8 and compute_nearest_match(components, points[:1]) < 0.05


@pytest.mark.parametrize("other_row_count", [0, 1, 3])
def test_the_mean_of_one_speakers_class_does_not_match_that_speaker(other_row_count):
    labels = np.where(SPEAKERS == 0, 3, LABELS)
    labels[ROWS_PER_SPEAKER * np.arange(1, 1 + other_row_count)] = 3
    statistics = lend(
        FEATURES[TRAINING_MASK], np.eye(4)[labels][TRAINING_MASK], SPEAKERS[TRAINING_MASK]
    )
    speaker_mean = POINTS[SPEAKERS == 0].mean(axis=0, keepdims=True)
    assert (
        statistics.class_means.any()
        and compute_nearest_match(statistics.class_means, speaker_mean) < 0.2
    )


@pytest.mark.parametrize(
    ("speakers", "annotations", "expected"),
    [
        ("abcabc", "xxxyyy", None),
        ("abcabc", ["x", "", "", "y", "", ""], None),
        ("aaaabc", "xxxyyy", "over half of the segments,"),
        ("abcabc", "xxxxxy", "over half of the segments of class 'y'"),
    ],
)
def test_a_speaker_who_dominates_the_corpus_or_a_class_is_reported(speakers, annotations, expected):
    labels = {"speaker": [*speakers], "given_label": [*annotations], "label": [*"xxxyyy"]}
    warning = describe_sharing_risk(pd.DataFrame(labels))
    assert expected in warning if expected else warning is None
