"""Augmented features and novelty detection, on synthetic features and synthetic laughs."""

import numpy as np
import pandas as pd
import pytest
import soundfile

from affectflow.config.corpora import ManifestCorpus
from affectflow.config.views import CompareView, SpeechView
from affectflow.core.types import Recording
from affectflow.core.votes import find_majority
from affectflow.datasets.dataset import Dataset, View
from affectflow.experiments.registry import summarise_results
from affectflow.experiments.train.classification import ClassifierTrainer
from affectflow.experiments.train.settings import TrainExperiment
from affectflow.features.extract import FeatureRows, extract_audio_features
from affectflow.features.registry import load_extractor
from affectflow.learn.layers import SPEECH_THRESHOLD
from affectflow.media.audio import SAMPLE_RATE
from affectflow.media.cuts import cut_recording
from affectflow.model.format import Model
from affectflow.model.predict import predict
from train_corpus import (
    make_blobs,
    make_labels,
    make_non_speech_sounds,
    make_speakers,
    make_table_view,
    run_experiment,
)


def make_wide_blobs(count, seed=0):
    y, X = make_blobs(count, distance=3, seed=seed)
    return y, np.c_[X, np.random.default_rng(seed + 100).normal(size=(count, 74))]


def add_noise(X, sd=0.1):
    return (X + np.random.default_rng(7).normal(0, sd, X.shape)).astype(np.float32)


def run_with_augmentation(directory, target, X, interval=4, **options):
    views, copies = {"voice": make_table_view(X)}, {"voice": add_noise(X)}
    copies["voice"][np.arange(len(X)) % interval > 0] = np.nan
    return run_experiment(directory, target, views, copies, **options)


def make_votes(y, speakers):
    votes = np.random.default_rng(0).multinomial(5, 0.1 + 0.7 * np.eye(3)[y]) * (y >= 0)[:, None]
    return make_labels(find_majority(votes), speakers, votes.astype(float))


def compute_mean_confidence(predictions):
    return predictions.filter(like="p_").max(axis=1).mean()


@pytest.mark.parametrize("make_target", [make_labels, make_votes])
def test_augmented_test_items_do_not_leak_into_their_fold(make_target):
    y, X = make_blobs(120)
    y[80:] = -1
    target, views = make_target(y, make_speakers(120, 6)), {"voice": make_table_view(X)}
    split = pd.DataFrame({"speaker": make_speakers(6), "fold": np.arange(6) % 3})

    def compute_outputs(augmented):
        dataset = Dataset(target, views, split, ManifestCorpus(path="m.csv"), {"voice": augmented})
        trainer = ClassifierTrainer(dataset, TrainExperiment(corpus="c"))
        logits = trainer.fold_outputs.filter(like="p_").reindex(range(120), fill_value=0)
        return np.column_stack([logits, trainer.novelty_scores[""]])

    test_mask = np.arange(120) % 3 == 0
    before = compute_outputs(add_noise(X))
    after = compute_outputs(np.where(test_mask[:, None], add_noise(X, 5), add_noise(X)))
    np.testing.assert_array_equal(before[test_mask], after[test_mask])
    assert np.abs(before - after)[~test_mask].mean() > 0.01


@pytest.mark.parametrize("speaker_count", [1, 10])
def test_augmented_noise_stays_at_chance(tmp_path, speaker_count):
    rng = np.random.default_rng(0)
    target = make_labels(rng.choice(3, 240), make_speakers(240, speaker_count))
    results = run_with_augmentation(tmp_path, target, rng.normal(size=(240, 300)), interval=1)
    assert results.scores["uar"].tolist() == pytest.approx([1 / 3] * 2, abs=0.09)


@pytest.mark.parametrize("speaker_count", [1, 10])
def test_augmented_noise_does_not_make_a_model_of_votes_confident(tmp_path, speaker_count):
    rng = np.random.default_rng(0)
    votes = rng.multinomial(5, rng.dirichlet([0.5] * 3, 150)).astype(float)
    target = make_labels(find_majority(votes), make_speakers(150, speaker_count), votes)
    run_with_augmentation(tmp_path, target, rng.normal(size=(150, 200)), interval=1, folds=2)
    predictions = Model.load(tmp_path).predict_table(rng.normal(size=(300, 200)))
    assert compute_mean_confidence(predictions) < 0.42


def test_augmentation_reduces_reliance_on_the_features_that_it_corrupts(tmp_path):
    def make_sample(seed):
        y, X = make_blobs(600, distance=2.5, seed=seed)
        return y, np.c_[X, add_noise(5 * np.eye(3)[y], 1)], np.c_[X, add_noise(X[:, :3] * 0, 8)]

    def compute_accuracy(copies):
        target = make_labels(y, make_speakers(600))
        run_experiment(tmp_path, target, {"voice": make_table_view(clean)}, copies, folds=2)
        y_true, _, X_test = make_sample(1)
        probabilities = Model.load(tmp_path).predict_table(X_test).filter(like="p_")
        return (probabilities.to_numpy().argmax(axis=1) == y_true).mean()

    y, clean, corrupted = make_sample(0)
    corrupted[np.arange(600) % 4 > 0] = np.nan
    assert compute_accuracy({"voice": corrupted}) > compute_accuracy(None) + 0.2


@pytest.mark.parametrize("make_target", [make_labels, make_votes])
def test_only_a_shift_of_audio_features_is_flagged_and_lowers_confidence(tmp_path, make_target):
    y, X = make_wide_blobs(300)
    views = {"face": make_table_view(make_blobs(300, seed=2)[1], "g"), "voice": make_table_view(X)}
    run_experiment(
        tmp_path, make_target(y, make_speakers(300)), views, {"voice": add_noise(X)}, folds=2
    )
    X_test = np.c_[make_blobs(500, seed=3)[1], make_wide_blobs(500, seed=1)[1]]
    shifts = 0, 2 * (np.arange(86) >= 12), 4 * (np.arange(86) < 6)
    original, voice, face = (Model.load(tmp_path).predict_table(X_test + shift) for shift in shifts)
    assert original["unfamiliar"].mean() < 0.03 and voice["unfamiliar"].all()
    assert compute_mean_confidence(voice) < compute_mean_confidence(original) - 0.1
    assert face["unfamiliar"].equals(original["unfamiliar"])


def test_novelty_thresholds_are_set_on_unlabelled_items_too(tmp_path):
    y, X = make_wide_blobs(400)
    y[pd.Series(y).groupby(y).cumcount() >= 2] = -1
    # The unlabelled items have a larger variance than the six labelled ones.
    X[y < 0] *= np.linspace(1, 1.5, 394)[:, None]
    run_with_augmentation(tmp_path, make_labels(y, make_speakers(400)), X)
    X_test = make_wide_blobs(500, seed=1)[1] * np.linspace(1, 1.5, 500)[:, None]
    assert Model.load(tmp_path).predict_table(X_test)["unfamiliar"].mean() < 0.03


def test_non_speech_is_rejected_although_unlabelled_items_contain_it(tmp_path):
    y, X = make_wide_blobs(300)
    y[150:], is_speech = -1, np.arange(300) < 295
    X[~is_speech] *= 3
    run_with_augmentation(tmp_path, make_labels(y, make_speakers(300)), X, speech=is_speech * 1.0)
    assert Model.load(tmp_path).should_reject(3 * make_wide_blobs(50, 1)[1], np.zeros(50)).all()


@pytest.mark.parametrize("make_target", [make_labels, make_votes])
@pytest.mark.parametrize(
    ("y", "speakers"), [([0, 1], "ab"), ([0, 1, 0, 1], "aaaa"), ([0, 1, 0, 1, -1, -1], "aabbcc")]
)
def test_very_few_items_give_normalised_probabilities(tmp_path, make_target, y, speakers):
    target = make_target(np.array(y), list(speakers))
    run_with_augmentation(tmp_path, target, make_wide_blobs(len(y))[1])
    predictions = Model.load(tmp_path).predict_table(make_wide_blobs(20, seed=1)[1])
    np.testing.assert_allclose(predictions.filter(like="p_").sum(axis=1), 1, atol=1e-5)


def test_without_audio_the_model_and_methods_have_no_augmentation(tmp_path):
    y, X = make_blobs(60)
    target = make_labels(y, make_speakers(60))
    results = run_experiment(tmp_path, target, {"voice": make_table_view(X)})
    assert "reverberation" not in summarise_results(results).methods
    model = Model.load(tmp_path)
    assert not (model.novelty_detector or model.description.normalises_loudness)
    assert "reverberation" in summarise_results(run_with_augmentation(tmp_path, target, X)).methods


def test_conditions_are_rejected_without_robust():
    with pytest.raises(ValueError, match="`conditions: true` needs `robust: true`"):
        TrainExperiment(corpus="c", conditions=True, robust=False)


def make_laugh(is_fast, seed):
    """Return one second of unvoiced noise bursts."""
    rng, time = np.random.default_rng(seed), np.arange(SAMPLE_RATE) / SAMPLE_RATE
    noise = np.convolve(rng.normal(size=SAMPLE_RATE), np.hanning(rng.integers(4, 8)), "same")
    envelope = np.sin(np.pi * time * rng.uniform(0.9, 1.1) * (12 if is_fast else 3)) ** 4
    return noise * (envelope + 0.01) * rng.uniform(0.01, 0.05)


@pytest.mark.slow
def test_a_model_of_laughs_labels_laughs_and_rejects_other_sounds(tmp_path):
    cuts, target = (
        [],
        make_labels(np.arange(24) % 2, make_speakers(24, 3), classes=["slow", "fast"]),
    )
    for index in range(24):
        soundfile.write(
            file := tmp_path / f"{index}.wav", make_laugh(index % 2, index), SAMPLE_RATE
        )
        cuts += cut_recording(Recording(str(index), {"audio": str(file)}), None)[0]

    def extract(view, condition):
        extract_audio_features(load_extractor(view), cuts, rows := FeatureRows(), condition)
        return rows.to_table().drop(columns="segment")

    table, speech = extract(CompareView(), "levelled"), extract(SpeechView(), "levelled")["speech"]
    assert (speech < SPEECH_THRESHOLD).all()
    views = {"voice": View(table.to_numpy(), list(table), {"settings": {"extractor": "compare"}})}
    copies = {"voice": extract(CompareView(), "degraded").to_numpy()}
    run_experiment(tmp_path, target, views, copies, speech.to_numpy())

    (directory := tmp_path / "new").mkdir()
    waveforms = make_non_speech_sounds() | {n: make_laugh(n % 2, 100 + n) for n in range(6)}
    for name, waveform in waveforms.items():
        soundfile.write(directory / f"{name}.wav", waveform, SAMPLE_RATE)
    labelled, skipped = predict(tmp_path, directory)
    assert labelled["label"].tolist() == ["slow", "fast"] * 3
    assert len(skipped) == len(make_non_speech_sounds())
