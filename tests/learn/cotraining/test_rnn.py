import numba
import numpy as np
import pytest
import torch

from affectflow.errors import InputError
from affectflow.learn.cotraining import compiled as kernels
from affectflow.learn.cotraining.loop import Samples
from affectflow.learn.cotraining.rnn import RnnTrainer
from affectflow.learn.cotraining.settings import RnnSettings
from ssl_reference import ReferenceRnn

RANDOM = np.random.default_rng(0)
POOL = Samples(
    RANDOM.normal(size=(30, 21)).astype("f4"), np.where(np.arange(30) % 10, range(-1, 29), -1)
)
LABELLINGS = [np.where(np.arange(30) < count, np.arange(30) % 3, -1) for count in (11, 30, 5)]
KINDS = [{}, {"batch_size": 5}, {"cell": "lstm"}, {"context": 2}, {"cell": "lstm", "context": 2}]


def build_settings(**kind):
    return RnnSettings(**{"units": 11, "epochs": 6, "min_steps": 10, "learning_rate": 3e-3} | kind)


def compute_probabilities(trainer, labellings):
    return np.array([predict(trainer.pool) for predict in trainer.fit(labellings, (4, 2))])


@pytest.mark.parametrize("kind", KINDS)
def test_it_matches_torch_from_the_same_weights_and_batches(kind):
    actual = compute_probabilities(RnnTrainer(POOL, build_settings(**kind)), LABELLINGS)
    assert (
        np.abs(
            actual - compute_probabilities(ReferenceRnn(POOL, build_settings(**kind)), LABELLINGS)
        ).max()
        < 1e-5
    )
    assert np.abs(actual[0] - actual[1]).max() > 0.05


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("kind", KINDS)
def test_a_gpu_matches_torch_on_a_cpu(kind):
    actual = compute_probabilities(
        RnnTrainer(POOL, build_settings(device="cuda", **kind)), LABELLINGS
    )
    assert (
        np.abs(
            actual - compute_probabilities(ReferenceRnn(POOL, build_settings(**kind)), LABELLINGS)
        ).max()
        < 1e-4
    )


@pytest.mark.parametrize("kind", [KINDS[0], KINDS[-1]])
def test_a_network_does_not_depend_on_those_beside_it(kind):
    trainer = RnnTrainer(POOL, build_settings(**kind))
    separate = np.concatenate(
        [compute_probabilities(trainer, [labelling]) for labelling in LABELLINGS]
    )
    assert np.abs(compute_probabilities(trainer, LABELLINGS) - separate).max() <= (
        1e-6 if kind else 0
    )


def test_each_epoch_holds_each_labelled_item_once():
    batches = RnnTrainer(POOL, build_settings()).draw_batches(LABELLINGS[0], (0, 0))
    epochs = batches.reshape(6, 16)
    assert (np.sort(epochs) == [-1] * 5 + list(range(11))).all()
    assert len(np.unique(epochs, axis=0)) == 6


def test_a_small_set_takes_min_steps():
    assert len(RnnTrainer(POOL, build_settings()).draw_batches(LABELLINGS[2], (0, 0))) == 10


def test_a_sequence_stops_at_the_start_of_its_recording():
    steps = RnnTrainer(POOL, build_settings(context=2)).pool.steps
    assert steps[9:13].tolist() == [[7, 8, 9], [-1, -1, 10], [-1, 10, 11], [10, 11, 12]]


def test_an_unavailable_device_is_named():
    with pytest.raises(InputError, match="cuda:99"):
        compute_probabilities(RnnTrainer(POOL, build_settings(device="cuda:99")), LABELLINGS)


def test_the_compiled_tanh_is_good_to_rounding():
    values = np.linspace(-30, 30, 6001, dtype="f4")
    assert np.abs([kernels._tanh(value) for value in values] - np.tanh(values)).max() < 4e-7


def test_code_compiles_where_no_cache_can_be_written(monkeypatch):
    monkeypatch.setattr(numba.core.caching.CacheImpl, "_locator_classes", [])
    assert kernels.compile_lazily(lambda value: value + 1)(1) == 2
