import numpy as np
import pytest
from sklearn.preprocessing import MinMaxScaler, StandardScaler

from affectflow.learn.cotraining.ensemble import (
    build_paper_loops,
    build_trainers,
    fit_paper_scaler,
    split_into_pseudo_views,
)
from affectflow.learn.cotraining.loop import Loop, Member, Samples
from affectflow.learn.cotraining.settings import RnnSettings, SvmSettings


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["F0__min", "mfcc_sma[1]__min", "F0_de__min", "mfcc_sma[1]_de__min"], [(1, 3), (0, 2)]),
        (["AU01__min", "AU01_de__min", "yaw__min"], [(0, 2), (1,)]),
        (["mfcc1__min", "mfcc1_de__min", "mfcc2__min"], [(0, 2), (1,)]),
        (["a", "b", "c"], [(0, 1), (2,)]),
        (["a"], [(0,)]),
    ],
)
def test_split_into_pseudo_views(names, expected):
    assert split_into_pseudo_views(names) == expected


@pytest.mark.parametrize(
    ("method", "voters"),
    [
        ("self_training", [["r01"], ["s01"]]),
        ("co_training", [["r0", "r1"], ["s0", "s1"]]),
        ("multi_modality", [["r0", "r1"], ["s0", "s1"]]),
        ("multi_model", [["r01", "s01"]]),
        ("multi_modality_model", [["r0", "r1", "s0", "s1"]]),
    ],
)
def test_each_method_has_the_expected_voters(method, voters):
    def names(members):
        return [model + "".join(map(str, columns)) for model, columns in members]

    loops = build_paper_loops(method, [(0,), (1,)], ["r", "s"], enhanced=True)
    assert [names(loop.voters) for loop in loops] == voters
    assert [name for loop in loops for name in names(loop.scored)] == ["r01", "s01"]
    assert {(loop.joint, loop.enhanced) for loop in loops} == {(method != "co_training",) * 2}


@pytest.mark.parametrize(
    ("scaling", "reference"),
    [
        ("standard", StandardScaler()),
        ("zero_to_one", MinMaxScaler()),
        ("minus_one_to_one", MinMaxScaler((-1, 1))),
    ],
)
def test_the_papers_svm_is_scaled_on_the_pool(scaling, reference):
    pool, unseen = np.random.default_rng(0).gamma(2, size=(2, 20, 3))
    expected = reference.fit(pool).transform(unseen)
    assert np.allclose(fit_paper_scaler(pool, scaling)(unseen), expected, atol=1e-5)


def test_the_linear_svm_is_never_inverted():
    member, y = Member("svm", (0, 1, 2)), np.arange(6) % 2
    for seed in range(20):
        pool = Samples(np.random.default_rng(seed).normal(size=(6, 3)))
        loops = [Loop((member,), (), enhanced=True)]
        trainer = build_trainers(loops, pool, [3], RnnSettings(), SvmSettings())[member]
        chances = trainer.fit([y], ())[0](trainer.pool)[:, 1]
        assert chances[y == 1].mean() > chances[y == 0].mean()
