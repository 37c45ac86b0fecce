"""The ensemble members that co-training can use, and the paper's loops over them."""

from collections.abc import Iterable, Sequence
from functools import partial

import numpy as np

from affectflow.learn._preprocessing import Standardiser, ViewScaler
from affectflow.learn.cotraining.loop import Loop, Member, Predictor, Samples, Scale, Trainer
from affectflow.learn.cotraining.rnn import RnnTrainer
from affectflow.learn.cotraining.settings import RnnSettings, SvmSettings
from affectflow.learn.cotraining.svm import SvmTrainer, compute_cubic_kernel, compute_linear_kernel
from affectflow.learn.supervised import build_logistic_regression

Columns = tuple[int, ...]


def build_paper_loops(
    method: str, parts: Sequence[Columns], models: Sequence[str], enhanced: bool
) -> list[Loop]:
    """Return the loops of `method`, with `parts` as the views. Each model is scored in one loop."""
    all_columns = tuple(sorted(column for part in parts for column in part))
    views = [all_columns] if method in ("self_training", "multi_model") else parts
    ensembles = [models] if method.endswith("_model") else [[model] for model in models]
    joint, loops = method != "co_training", []
    for ensemble in ensembles:
        voters = tuple(Member(model, view) for model in ensemble for view in views)
        scored = tuple(Member(model, all_columns) for model in ensemble)
        loops.append(Loop(voters, scored, enhanced and joint, joint))
    return loops


def split_into_pseudo_views(names: Sequence[str]) -> list[Columns]:
    """Split one view's columns in two: by MFCC or not, else static or delta, else by position."""
    mfcc_mask = ["mfcc" in name.lower() for name in names]
    static_mask = ["_de__" not in name for name in names]
    first_half_mask = [index < len(names) / 2 for index in range(len(names))]
    for mask in np.array([mfcc_mask, static_mask, first_half_mask]):
        if mask.any() and not mask.all():
            return [tuple(np.flatnonzero(side).tolist()) for side in (mask, ~mask)]
    return [(0,)]


def build_trainers(
    loops: Iterable[Loop],
    pool: Samples,
    view_sizes: Sequence[int],
    rnn: RnnSettings,
    svm: SvmSettings,
) -> dict[Member, Trainer]:
    """Return a trainer for each member of `loops`."""
    view_of_column = np.repeat(range(len(view_sizes)), view_sizes)

    def build_trainer(member: Member) -> Trainer:
        samples = take_columns(pool, member.columns)
        if member.model == "rnn":
            return RnnTrainer(samples, rnn)
        if member.model == "svm_paper":
            scale = fit_paper_scaler(samples.features, svm.paper_scaling)
            return SvmTrainer(samples, scale, compute_cubic_kernel, svm.paper_c)
        _, sizes = np.unique(view_of_column[list(member.columns)], return_counts=True)
        scale = ViewScaler.fit(samples.features, sizes.tolist()).transform
        if member.model == "svm":
            return SvmTrainer(samples, scale, compute_linear_kernel, svm.linear_c)
        if member.model == "logistic":
            return LogisticTrainer(samples, scale)
        raise ValueError(f"unknown model '{member.model}'")

    members = dict.fromkeys(member for loop in loops for member in (*loop.voters, *loop.scored))
    return {member: build_trainer(member) for member in members}


def take_columns(samples: Samples, columns: Columns) -> Samples:
    return Samples(samples.features.take(columns, axis=1), samples.previous)


def fit_paper_scaler(pool: np.ndarray, scaling: str) -> Scale:
    """Return the `scaling` fitted to `pool`. NaN becomes the mean, and values are not clipped."""
    standardiser = Standardiser.fit(pool)
    if scaling == "standard":
        return standardiser.transform
    z_scores = standardiser.transform(pool)
    low, high = z_scores.min(axis=0), z_scores.max(axis=0)
    origin, unit = low, high - low
    if scaling == "minus_one_to_one":
        origin, unit = (low + high) / 2, unit / 2
    unit[unit == 0] = 1
    return partial(_rescale, standardiser.transform, origin, unit)  # A lambda cannot be pickled.


def _rescale(scale: Scale, origin: np.ndarray, unit: np.ndarray, values: np.ndarray) -> np.ndarray:
    return (scale(values) - origin) / unit


class LogisticTrainer:
    """The supervised baseline as an ensemble member."""

    def __init__(self, pool: Samples, scale: Scale) -> None:
        self.scale = scale
        self.pool = self.prepare(pool)

    def prepare(self, samples: Samples) -> np.ndarray:
        return self.scale(samples.features).astype(float)

    def fit(self, labellings: Sequence[np.ndarray], seed: Sequence[int]) -> list[Predictor]:
        fits = (build_logistic_regression().fit(self.pool[y >= 0], y[y >= 0]) for y in labellings)
        return [model.predict_proba for model in fits]
