import numpy as np
import pytest

from affectflow.learn.cotraining.baselines import train_autoencoder, train_gan
from affectflow.learn.cotraining.settings import RnnSettings
from ssl_reference import train_reference_autoencoder, train_reference_gan


@pytest.mark.slow
@pytest.mark.parametrize(
    "pair", [(train_gan, train_reference_gan), (train_autoencoder, train_reference_autoencoder)]
)
def test_manual_gradients_match_autograd(pair):
    X = np.random.default_rng(0).normal(size=(29, 7)).astype("f4")
    y = np.where(np.arange(29) < 10, np.arange(29) % 3, -1)
    settings = RnnSettings(units=6, epochs=15, min_steps=1, learning_rate=0.01)
    actual, reference = (train(X, y, settings, 2.0, 5)(X) for train in pair)
    assert np.allclose(actual, reference, atol=1e-4)
    assert (actual[:10, :3].argmax(axis=1) == y[:10]).mean() >= 0.8
