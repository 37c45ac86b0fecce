import numpy as np
import pandas as pd
import pytest

from affectflow.config.corpora import ManifestCorpus
from affectflow.datasets.label_leakage import find_leaking_columns
from affectflow.datasets.selection import validate_speaker_normalisation
from affectflow.errors import InputError
from affectflow.experiments.loading import load_single_corpus
from affectflow.experiments.train.settings import TrainExperiment
from affectflow.storage import write_table
from train_corpus import make_labels, make_table_view

RNG = np.random.default_rng(0)
VOTES = RNG.multinomial(9, RNG.dirichlet([1, 1, 1], 200))
Y, SPEAKERS = VOTES.argmax(axis=1), np.arange(200) // 20
NOISE = RNG.standard_normal((200, 3))
RANK = pd.Series(Y).rank(method="first").to_numpy()


def find_leaks(columns, y=Y, votes=None):
    view = make_table_view(np.column_stack([NOISE[: len(y)], columns]))
    labels = make_labels(y, SPEAKERS[: len(y)].astype(str))
    votes = np.zeros((len(y), 0)) if votes is None else votes
    return [name for name, _ in find_leaking_columns(view, labels, votes)]


LEAKS = {
    "one-hot": Y == 1,
    "one-hot with blanks": np.where(Y == 1, 1, np.nan),
    "code": np.array([0.7, -3, 0.2])[Y],
    "code that merges classes": np.array([1, -1, 1])[Y],
    "rating that the label was binned from": 2 * Y + np.arange(200) % 2,
    "rank": RANK,
    "scaled rank": -(RANK - RANK.mean()) / RANK.std(),
    "ids with gaps": np.cumsum(RNG.integers(1, 50, 200))[RANK.astype(int) - 1],
    "rank within a speaker": pd.Series(Y).groupby(SPEAKERS).rank(method="first"),
    "counts": VOTES,
    "shares": (VOTES / 9).round(2),
}


@pytest.mark.parametrize("kind", LEAKS)
@pytest.mark.parametrize("unlabelled_fraction", [0, 0.6])
def test_a_column_that_encodes_the_label_is_detected(kind, unlabelled_fraction):
    y = np.where(np.random.default_rng(1).random(200) < unlabelled_fraction, -1, Y)
    assert find_leaks(LEAKS[kind], y)[0] == "f3"


def test_one_column_of_the_corpus_votes_is_enough():
    assert find_leaks((VOTES[:, 2] / 9).round(2), votes=VOTES) == ["f3"]


def test_very_good_measurements_pass():
    separated = 100 + 80 * Y + 5 * NOISE[:, 0]
    noisy_code = np.where(np.arange(200) % 50, Y, (Y + 1) % 3)
    perfect_model = np.eye(3)[Y] * 0.7 + 0.3 * RNG.dirichlet([1, 1, 1], 200)
    measurements = [
        separated,
        separated.round(),
        separated.round(1),
        noisy_code,
        perfect_model,
        SPEAKERS,
        np.ones(200),
    ]
    assert find_leaks(np.column_stack([*measurements, np.full(200, np.nan)]), votes=VOTES) == []


@pytest.mark.parametrize("item_count", [2, 4, 8, 12, 20])
def test_tiny_samples_are_not_rejected_by_chance(item_count):
    rng = np.random.default_rng(item_count)
    ranks = rng.permuted(np.tile(np.arange(item_count), (30, 1)), axis=1).T
    columns = np.hstack([rng.integers(2, size=(item_count, 300)), ranks])
    assert find_leaks(columns, np.arange(item_count) % 2, VOTES[:item_count]) == []


def test_only_a_users_table_is_rejected_and_the_column_is_named(tmp_path):
    items = make_labels(Y, SPEAKERS.astype(str)).items
    write_table(items.assign(label=Y.astype(str)), tmp_path / "segments.parquet")
    for extractor in ("compare", "table"):
        path, settings = tmp_path / f"features/{extractor}.parquet", {"extractor": extractor}
        write_table(items[["segment"]].assign(x=RANK), path, {"settings": settings})

    def load_view(view):
        tables = {view: tmp_path / f"features/{view}.parquet"}
        settings = ManifestCorpus(path="m.csv"), TrainExperiment(corpus="c")
        return load_single_corpus(tmp_path / "segments.parquet", tables, *settings)

    assert load_view("compare").views
    with pytest.raises(InputError, match="'table', the column 'x' numbers the rows"):
        load_view("table")


def test_speakers_of_one_class_each_cannot_be_normalised():
    y = np.where(SPEAKERS < 8, SPEAKERS % 3, Y)
    validate_speaker_normalisation(make_labels(y, SPEAKERS), "none")
    with pytest.raises(InputError, match="8 of 10 speakers have one class"):
        validate_speaker_normalisation(make_labels(y, SPEAKERS), "speaker")
    # With two labels each and one common class, most speakers have one class by chance.
    sparse_y = (np.random.default_rng(0).random(200) < 0.2).astype(int)
    validate_speaker_normalisation(make_labels(sparse_y, np.arange(200) // 2), "speaker")
