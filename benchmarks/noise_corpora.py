"""Synthetic corpora of noise in nine designs, and a protocol's run on one, for null_rates.py."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.ndimage import uniform_filter1d

from affectflow.config.corpora import ManifestCorpus
from affectflow.datasets.dataset import Dataset, SourceCorpus, View
from affectflow.experiments.registry import join_runs, run_seed, split_speakers
from affectflow.experiments.results import Results
from affectflow.experiments.train.run import run_baselines, train_model
from affectflow.learn.continuous.rating_matrix import RatingMatrix
from affectflow.learn.lending import lend
from affectflow.targets.base import to_one_hot
from affectflow.targets.classes import ClassTarget
from affectflow.targets.ratings import RatingTarget, to_rank_votes
from affectflow.targets.votes import VoteTarget

FEATURE_COUNT, RATER_COUNT = 20, 5
FAMILY_MEMBERS, FAMILY_RECORDINGS = 2, 3


class CorpusDesign(NamedTuple):
    """The design of a synthetic corpus. `--worlds` selects among those in `DESIGNS`."""

    speakers: int = 12
    """The number of test speakers."""
    size_sd: float = 0
    """The standard deviation of the log of a speaker's item count."""
    speaker_sd: float = 1
    """The standard deviation of speakers' feature offsets, relative to that of an item."""
    one_class: bool = False
    """Each speaker has one class, or a speaker-specific mean rating."""
    partners: bool = False
    """Pairs of speakers share their features' offset and their classes."""
    families: bool = False
    """Each member of a family has another speaker id in each recording. The family is one `dyad`,
    and shares a feature offset and either a class prior or a mean rating."""
    joined: bool = False
    """Two corpora differ in their class priors or mean rating, and in every view except `face`."""

    @property
    def speakers_per_dyad(self) -> int:
        return FAMILY_MEMBERS * FAMILY_RECORDINGS if self.families else 1 + self.partners

    @property
    def pool_size(self) -> int:
        """The number of speaker ids in the pool of `protocol: ssl`."""
        return 4 * self.speakers_per_dyad if self.families else 8

    def draw_speakers(self, rng: np.random.Generator, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Return each item's speaker index and dyad index, for `count` speakers."""
        sizes = np.ceil((6 if self.families else 16) * rng.lognormal(0, self.size_sd, count))
        speakers = np.repeat(np.arange(count), sizes.clip(4, 400).astype(int))
        return speakers, speakers // self.speakers_per_dyad


DESIGNS = {
    "plain": CorpusDesign(speaker_sd=0),
    "speaker effects": CorpusDesign(),
    "five speakers": CorpusDesign(speakers=5),
    "uneven": CorpusDesign(size_sd=1.3),
    "one class each": CorpusDesign(one_class=True),
    "six, one class": CorpusDesign(speakers=6, one_class=True),
    "partners": CorpusDesign(one_class=True, partners=True),
    "families": CorpusDesign(speakers=36, families=True),
    "joined corpora": CorpusDesign(speakers=16, speaker_sd=0.3, joined=True),
}


def run_on_noise(
    design: CorpusDesign,
    rng: np.random.Generator,
    settings: Any,
    pool_size: int = 0,
    with_baselines: bool = False,
    class_effect: float = 0,
    **rating_options: Any,
) -> Results:
    """Run a protocol on the design's speakers, numbered from 00, and on `pool_size` more.

    `class_effect` shifts audio and face equally by class, and adds a third view of pure noise.
    """
    speakers, dyads = design.draw_speakers(rng, design.speakers + pool_size)
    names = {"segment": np.arange(len(speakers)), "speaker": speakers, "dyad": dyads}
    items = pd.DataFrame({key: np.char.mod("%02d", values) for key, values in names.items()})
    items = items.assign(recording=items["segment"], file=items["segment"], start=0.0, end=1.0)
    target_class, classes = ClassTarget, ["calm", "frustration"]
    corpus_indices = dyads % 2 * design.joined
    positive_rates = np.full(len(items), 0.4)
    if design.joined:
        items["corpus"] = np.array(["a", "b"])[corpus_indices]
        positive_rates = np.array([0.15, 0.8])[corpus_indices]
    if design.families:
        items["recording"] = np.char.mod("%02d", speakers // FAMILY_MEMBERS)
        positive_rates = rng.uniform(0.05, 0.95, dyads.max() + 1)[dyads]
    y = dyads % 2 if design.one_class else rng.binomial(1, positive_rates)
    votes = to_one_hot(y, 2)
    if settings.protocol == "soft_labels":
        classes += ["joy", "sadness"]
        follows_y = design.one_class or design.families or design.joined
        concentrations = 1 + 3 * np.eye(4)[y] if follows_y else np.tile([4, 2, 1, 1], (len(y), 1))
        votes = np.array(
            [rng.multinomial(RATER_COUNT, rng.dirichlet(row)) for row in concentrations], float
        )
        target_class = VoteTarget
    labels = target_class(items, "label", classes, votes, "manifest")

    views = {}
    for name in ("audio", "face", "hum")[: 3 if class_effect else 2]:
        values = rng.standard_normal((len(items), FEATURE_COUNT))
        values[:, :5] += class_effect * y[:, None] * (name != "hum")
        values += design.speaker_sd * rng.standard_normal((dyads.max() + 1, FEATURE_COUNT))[dyads]
        values += corpus_indices[:, None] * (name != "face")
        if design.families:
            person_indices = dyads * FAMILY_MEMBERS + speakers % FAMILY_MEMBERS
            values += rng.normal(0, 0.5, (person_indices.max() + 1, FEATURE_COUNT))[person_indices]
        metadata = {"settings": {"extractor": "table", "path": name}, "versions": {}}
        views[name] = View(
            values.astype("f4"), [f"{name}{n}" for n in range(FEATURE_COUNT)], metadata
        )
    if settings.target_type == "ratings":
        labels, views = draw_ratings(design, rng, items, dyads, views, **rating_options)
    data = Dataset(
        labels, views, split_speakers(settings, labels), ManifestCorpus(path="noise.csv")
    )
    if settings.borrow_from:
        data = replace(data, source_corpora=[draw_source_corpus(rng, list(views), labels.classes)])

    if settings.protocol == "train":
        runs = [train_model(data, settings).held_out]
        runs += [run_baselines(data, settings, view) for view in ["", *views] if with_baselines]
    else:
        runs = [run_seed(settings, data, seed) for seed in range(settings.seeds)]
    tables = (join_runs(settings, parts) for parts in zip(*runs, strict=True))
    return Results(settings, labels, data.split, *tables)


def draw_ratings(
    design: CorpusDesign,
    rng: np.random.Generator,
    items: pd.DataFrame,
    dyads: np.ndarray,
    views: dict[str, View],
    signal: float = 0,
    is_trace: bool = False,
) -> tuple[RatingTarget, dict[str, View]]:
    """Draw three raters' ratings from 1 to 7. `signal` adds their latent mean to the audio view.

    If `is_trace`, the items are windows, and features and latent values are autocorrelated.
    """

    def smooth_values(values: np.ndarray) -> np.ndarray:
        return uniform_filter1d(values, 5, axis=0) if is_trace else values

    latent = smooth_values(rng.standard_normal(len(items)))
    if design.one_class:
        latent = 0.3 * latent + rng.standard_normal(dyads.max() + 1)[dyads]
    if design.families:
        latent += rng.standard_normal(dyads.max() + 1)[dyads]
    views = {name: view._replace(values=smooth_values(view.values)) for name, view in views.items()}
    views["audio"].values[:, :5] += signal * latent[:, None]
    ratings = 4 + latent[:, None] + 0.7 * rng.standard_normal((len(items), 3))
    if design.joined:
        ratings += np.where(items["corpus"] == "a", -1, 1)[:, None]
    matrix = RatingMatrix.from_array(ratings if signal else ratings.round().clip(1, 7))
    if is_trace:
        items = items.assign(
            recording=items["speaker"], time=2.0 * items.groupby("speaker").cumcount()
        )
    classes = ["low", "high"], to_rank_votes(matrix.means)
    step = 2 if is_trace else None
    return RatingTarget(items, "arousal", *classes, "manifest", matrix=matrix, step=step), views


def draw_source_corpus(
    rng: np.random.Generator, views: list[str], classes: list[str]
) -> SourceCorpus:
    """Draw a source corpus whose `classes` differ along directions irrelevant to the target."""
    y, speakers = np.arange(200) % len(classes), np.arange(200) // 20
    statistics = {}
    for name in views:
        values = (
            rng.standard_normal((200, FEATURE_COUNT)) + rng.normal(0, 0.5, (4, FEATURE_COUNT))[y]
        )
        statistics[name] = lend(values.astype("f4"), to_one_hot(y, len(classes)), speakers)
    return SourceCorpus(statistics, classes, {})
