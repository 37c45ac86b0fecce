"""Compare the estimates of `protocol: train` with its model's scores on unseen speakers.

Reads the views audio and speech of RAVDESS and CREMA-D under `--results`. Actors whose number is
divisible by `TEST_SPEAKER_STRIDE` are withheld from training, then labelled by the stored model.
"""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import soundfile

from affectflow.config.corpora import CorpusSettings, CremadCorpus, RavdessCorpus
from affectflow.datasets.dataset import Dataset
from affectflow.evaluation.run_table import RunTable
from affectflow.experiments.train.run import train_model
from affectflow.experiments.train.runs import Run, compute_reliability, score_classifier
from affectflow.experiments.train.settings import TrainExperiment
from affectflow.experiments.train.splitting import split_speakers
from affectflow.experiments.train.trainer import concatenate_views
from affectflow.media.audio import SAMPLE_RATE, read_audio
from affectflow.model.predict import predict
from timing import build_parser, load_results, measure_time

RAVDESS, CREMAD = RavdessCorpus(path=Path()), CremadCorpus(path=Path())
TEST_SPEAKER_STRIDE = {"ravdess": 3, "cremad": 4}
# The corpus, the target (None for votes) and the number of labels to sample (None for all).
CASES = [
    (RAVDESS, "emotion", 80),
    (RAVDESS, "emotion", None),
    (CREMAD, "perceived", 300),
    (CREMAD, None, None),
]
SEED_COUNT = 3
TIMELINE_CLIP_COUNT = 240


def load_train_and_test(
    results: Path, corpus: CorpusSettings, settings: TrainExperiment
) -> tuple[Dataset, Dataset]:
    dataset = load_results(results, corpus, settings)
    test_mask = dataset.labels.speakers.astype(int) % TEST_SPEAKER_STRIDE[corpus.format] == 0

    def select_rows(rows: np.ndarray) -> Dataset:
        views = {name: v._replace(values=v.values[rows]) for name, v in dataset.views.items()}
        return replace(dataset, labels=dataset.labels.select_rows(rows), views=views)

    return select_rows(~test_mask), select_rows(test_mask)


def sample_labels(dataset: Dataset, settings: TrainExperiment, count: int, seed: int) -> Dataset:
    """Return `dataset` with only `count` random items labelled."""
    y = dataset.labels.y
    rows = np.random.default_rng(seed).permutation(np.flatnonzero(y >= 0))[:count]
    target = dataset.labels.hide_labels(np.isin(np.arange(len(y)), rows))
    return replace(dataset, labels=target, split=split_speakers(target, settings))


def evaluate_model(train: Dataset, test: Dataset, settings: TrainExperiment) -> dict[str, float]:
    """Return the cross-validated UAR on `train`, and the stored model's scores on `test`."""
    with measure_time() as seconds:
        result = train_model(train, settings)
    predictions = result.model.predict_table(concatenate_views(test))
    table = RunTable(test.labels, predictions.assign(segment=test.labels.items["segment"]), Run)
    scores, bins = score_classifier(table, Run()), compute_reliability(table, Run())
    return {
        "UAR estimated": 100 * result.held_out.scores["uar"].iloc[0],
        "UAR on test speakers": 100 * scores["uar"],
        "mean confidence": 100 * np.average(bins["confidence"], weights=bins["weight"]),
        "mean accuracy": 100 * np.average(bins["accuracy"], weights=bins["weight"]),
        "calibration error": 100 * scores["calibration_error"],
        "KL": scores["kl"],
        "CPU s": seconds.cpu,
    }


def evaluate_timeline(results: Path, data: Path, directory: Path) -> None:
    """Print the accuracy on test clips as separate files, and concatenated into one."""
    settings = TrainExperiment(corpus="ravdess", views=["audio"])
    train, test = load_train_and_test(results, RAVDESS, settings)
    train_model(train, settings).model.save(directory / "model")
    paths = {path.stem: path for path in (data / "ravdess").glob("**/*.wav")}
    rows = np.random.default_rng(0).permutation(len(test.labels.y))[:TIMELINE_CLIP_COUNT]
    files = [paths[segment] for segment in test.labels.items["segment"].iloc[rows]]
    y_true, clips = test.labels.format_labels()[rows], [read_audio(file) for file in files]
    ends = np.cumsum(list(map(len, clips))) / SAMPLE_RATE
    soundfile.write(directory / "joined.wav", np.concatenate(clips), SAMPLE_RATE)
    for name, inputs in (("separate", files), ("joined", [directory / "joined.wav"])):
        with measure_time() as seconds:
            table = predict(directory, inputs).table
        clip_indices = np.searchsorted(ends, (table["start"] + table["end"]) / 2)
        accuracy = (table["label"] == (y_true if inputs is files else y_true[clip_indices])).mean()
        speed = f"{ends[-1] / seconds.cpu:.0f} x real time"
        print(f"{name}: {len(table)} segments, accuracy {accuracy:.1%}, {speed}")


def main() -> None:
    parser = build_parser(__doc__)
    parser.add_argument("--results", type=Path, default=Path("results"))
    arguments = parser.parse_args()
    for corpus, target, count in CASES:
        settings = TrainExperiment(corpus=corpus.format, target=target, views=["audio", "speech"])
        train, test = load_train_and_test(arguments.results, corpus, settings)
        samples = [sample_labels(train, settings, count, s) for s in range(SEED_COUNT) if count]
        rows = [evaluate_model(sample, test, settings) for sample in samples or [train]]
        means = ", ".join(f"{k} {v:.3g}" for k, v in pd.DataFrame(rows).mean().items())
        print(f"{corpus.format}, {target or 'votes'}, {count or 'all'}: {means}", flush=True)
    with TemporaryDirectory() as directory:
        evaluate_timeline(arguments.results, arguments.data, Path(directory))


if __name__ == "__main__":
    main()
