import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import entropy
from sklearn.base import clone
from sklearn.metrics.pairwise import rbf_kernel

from affectflow.learn._linalg import NystroemMap
from affectflow.learn.kernel_votes import KernelVoteClassifier
from affectflow.learn.layers import GAMMA, compute_rbf_kernel
from voted_corpus import draw_votes

FEATURES, VOTES, SPEAKERS = draw_votes(speakers=10, items=40)
NEW, _, _ = draw_votes(seed=1)
TRUTH = softmax(1.5 * NEW[:, :4], axis=1)


def compute_kl(model, features=NEW, y_true=TRUTH):
    return entropy(y_true, model.predict_proba(features), axis=1).mean()


def test_kernel_features_give_the_kernel():
    kernel_matrix = compute_rbf_kernel(FEATURES / 3, FEATURES / 3)
    embedded = NystroemMap.fit(kernel_matrix, 1e-3).transform(kernel_matrix)
    expected = 1 + rbf_kernel(FEATURES / 3, gamma=GAMMA)
    np.testing.assert_allclose(embedded @ embedded.T, expected, atol=2e-3)


def test_it_recovers_the_distribution_that_generated_the_votes():
    model = KernelVoteClassifier().fit(FEATURES, VOTES, SPEAKERS)
    assert compute_kl(model) < 0.03
    assert entropy(TRUTH, TRUTH.mean(axis=0), axis=1).mean() > 0.4


def test_a_useless_view_gets_little_weight():
    noise = np.random.default_rng(2).standard_normal((580, 200))
    model = KernelVoteClassifier([8, 200])
    model.fit(np.hstack([FEATURES, noise[:400]]), VOTES, SPEAKERS)
    assert model.view_weights_[1] < 0.1
    assert compute_kl(model, np.hstack([NEW, noise[400:]])) < 0.04


@pytest.mark.parametrize("seed", range(3))
def test_wide_noise_leaves_it_near_the_prior(seed):
    noise = np.random.default_rng(seed).standard_normal((400, 1500))
    model = KernelVoteClassifier(random_state=seed).fit(noise[:200], VOTES[:200], SPEAKERS[:200])
    assert compute_kl(model, noise[200:], VOTES[:200].sum(axis=0)) < 0.03


def test_an_item_with_more_raters_weighs_more():
    votes = np.tile([[9, 0], [0, 1]], (100, 1))
    model = KernelVoteClassifier().fit(np.ones((200, 3)), votes, np.arange(200) // 20)
    # Nine raters are worth 9 / (1 + 8 x 0.1) = 5 independent ones.
    assert model.predict_proba(np.ones((1, 3)))[0] == pytest.approx([5 / 6, 1 / 6], abs=0.02)


def test_items_without_votes_and_other_test_items_change_nothing():
    model = KernelVoteClassifier([4, 4]).fit(FEATURES[:100], VOTES[:100], SPEAKERS[:100])
    more = clone(model).fit(FEATURES, VOTES * (np.arange(400) < 100)[:, None], SPEAKERS)
    np.testing.assert_allclose(model.predict_proba(NEW)[:1], more.predict_proba(NEW[:1]), atol=1e-3)


def test_view_sizes_must_sum_to_the_column_count():
    with pytest.raises(ValueError, match="8 columns"):
        KernelVoteClassifier([4, 5]).fit(FEATURES, VOTES)
