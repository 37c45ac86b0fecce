"""Score `auto` leave-one-corpus-out, with few or no target labels and four source corpora.

Run the workflow on open-corpora.yaml first. Each corpus is scored on three folds of its speakers.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

from affectflow.core.formatting import PAGE_INCHES
from affectflow.core.groups import assign_group_folds
from affectflow.evaluation.formulas import compute_confusion_matrix, compute_uar
from affectflow.learn.auto import AutoClassifier
from affectflow.learn.label_next import label_next
from affectflow.learn.lending import Lender, lend
from affectflow.learn.supervised import SupervisedClassifier
from affectflow.report.plots import create_figure
from affectflow.storage import read_table
from affectflow.targets.base import match_classes
from affectflow.targets.classes import sample_labels

TITLES = {
    "ravdess": "RAVDESS",
    "cremad": "CREMA-D",
    "nemo": "nEMO",
    "urdu": "URDU",
    "emotale": "EmoTale",
}
BUDGETS = [1, 2, 5, 10, 20, 50]
ALL_LABELS = 10**6
COMMON_CLASSES = {name: [] for name in ("anger", "happiness", "neutral", "sadness")}


class Corpus:
    def __init__(self, directory, views):
        segments = read_table(directory / "segments.parquet").set_index("segment")
        tables = [read_table(directory / f"features/{view}.parquet") for view in views]
        tables = [table.set_index("segment").loc[segments.index] for table in tables]
        self.views = [table.to_numpy(np.float32) for table in tables]
        self.X, self.view_sizes = np.hstack(self.views), [table.shape[1] for table in tables]
        labels = segments["emotion" if "emotion" in segments else "label"]
        self.classes, self.y = np.unique(labels.to_numpy(str), return_inverse=True)
        self.speakers = np.char.add(directory.name, segments["speaker"].to_numpy(str))
        votes = np.eye(len(self.classes))[self.y]
        self.folds = assign_group_folds(self.speakers, 3, votes)
        self.statistics, self.shuffled_statistics = (
            [lend(view, source_votes, self.speakers) for view in self.views]
            for source_votes in (votes, np.random.default_rng(0).permutation(votes))
        )

    def get_lenders(self, corpora, field="statistics"):
        target_classes = {name: [] for name in self.classes}
        sources = [other for other in corpora.values() if other is not self]
        return [
            Lender(getattr(source, field), match_classes(source.classes, target_classes))
            for source in sources
        ]

    def compute_cv_uar(self, fit, budget, seed):
        """Return the out-of-fold UAR of the models that `fit` returns."""
        y_pred = np.empty(len(self.y), int)
        for fold in range(3):
            pool_mask = self.folds != fold
            y = sample_labels(self.y[pool_mask], budget, 3 * seed + fold)
            model = fit(self.X[pool_mask], y, self.speakers[pool_mask], self.y[pool_mask])
            y_pred[~pool_mask] = model.predict(self.X[~pool_mask])
        return compute_percent_uar(self.y, y_pred)

    def select_common_classes(self):
        y = match_classes(self.classes, COMMON_CLASSES)[self.y]
        return self.X[y >= 0], y[y >= 0], self.speakers[y >= 0]


def compute_percent_uar(y_true, y_pred):
    return 100 * float(compute_uar(compute_confusion_matrix(y_true, y_pred, y_true.max() + 1)))


def build_auto_fitter(corpus, lenders):
    return lambda X, y, speakers, _: AutoClassifier(corpus.view_sizes).fit(
        X, y, speakers, lenders=lenders
    )


def measure_learning_curve(corpus, corpora, options):
    methods = {
        "supervised": lambda X, y, *_: SupervisedClassifier(corpus.view_sizes).fit(X, y),
        "auto_unborrowed": build_auto_fitter(corpus, []),
        "auto": build_auto_fitter(corpus, corpus.get_lenders(corpora)),
    }
    for budget in [*options.budgets, ALL_LABELS]:
        for seed in range(1 if budget == ALL_LABELS else options.seeds):
            yield {"labels": budget} | {
                n: corpus.compute_cv_uar(fit, budget, seed) for n, fit in methods.items()
            }


def measure_shuffled_transfer(corpus, corpora, options):
    """Yield the UAR gain from source corpora with permuted labels, as a negative control."""
    lenders = corpus.get_lenders(corpora, "shuffled_statistics")
    for budget in [*options.budgets, ALL_LABELS]:
        transferred, baseline = (
            corpus.compute_cv_uar(build_auto_fitter(corpus, sources), budget, 0)
            for sources in (lenders, [])
        )
        yield {"labels": budget, "gain": transferred - baseline}


def measure_adaptation(corpus, corpora, _):
    """Yield the cross-corpus UAR on `COMMON_CLASSES`, before and after domain adaptation."""
    sources = [other.select_common_classes() for other in corpora.values() if other is not corpus]
    model = AutoClassifier(corpus.view_sizes).fit(*map(np.concatenate, zip(*sources, strict=True)))
    X, y, speakers = corpus.select_common_classes()
    stored, adapted = (
        compute_percent_uar(y, classifier.predict(X))
        for classifier in (model, model.adapted(X, speakers))
    )
    yield {"labels": 0, "stored": stored, "adapted": adapted, "gain": adapted - stored}


def measure_active_learning(corpus, corpora, options):
    """Yield the UAR after doubling five labels per class, at random or by `label_next`."""

    def build_doubling_fitter(fit, is_active):
        def fit_doubled(X, y, speakers, y_true):
            count = int((y >= 0).sum())
            rows = np.random.default_rng(np.flatnonzero(y >= 0)).permutation(np.flatnonzero(y < 0))[
                :count
            ]
            if is_active:
                rows = label_next(fit(X, y, speakers, y_true), X, y, speakers, count)
            y[rows] = y_true[rows]
            return fit(X, y, speakers, y_true)

        return fit_doubled

    fitters = {
        "alone": build_auto_fitter(corpus, []),
        "borrowing": build_auto_fitter(corpus, corpus.get_lenders(corpora)),
    }
    for seed in range(options.seeds):
        row = {"labels": 5}
        for name, fit in fitters.items():
            random_score, active_score = (
                corpus.compute_cv_uar(build_doubling_fitter(fit, active), 5, seed)
                for active in (False, True)
            )
            row |= {f"{name}, random": random_score, f"{name}, gain": active_score - random_score}
        yield row


def draw_learning_curves(means, path):
    figure = create_figure(PAGE_INCHES, 4.2)
    names = {"auto": "auto, borrowing", "auto_unborrowed": "auto", "supervised": "labels alone"}
    panels = figure.subplots(2, 3, sharex=True, sharey=True).ravel()
    for axes, (corpus, title) in zip(panels, {"mean": "Mean", **TITLES}.items(), strict=True):
        scores = means.loc[corpus]
        for method, name in names.items():
            axes.plot(scores[method].drop(ALL_LABELS), marker="o", label=name)
        axes.axhline(
            scores["supervised"][ALL_LABELS], color="grey", linestyle=":", label="all labels alone"
        )
        axes.set(xscale="log", title=title)
        axes.set_xticks(BUDGETS, BUDGETS)
        axes.minorticks_off()
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=4)
    figure.supxlabel("Labels for each class", size=8)
    figure.supylabel("UAR on new speakers (%)", size=8)
    figure.savefig(path, dpi=150)


def main():
    parts = {
        "curve": measure_learning_curve,
        "shuffled": measure_shuffled_transfer,
        "adapting": measure_adaptation,
        "next_labels": measure_active_learning,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--results", type=Path, default=Path("results"))
    parser.add_argument("--parts", nargs="+", choices=list(parts), default=list(parts))
    parser.add_argument("--views", nargs="+", default=["audio", "speech"])
    parser.add_argument("--budgets", nargs="+", type=int, default=BUDGETS)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--figure", type=Path, help="output path of the learning curves")
    options = parser.parse_args()
    corpora = {name: Corpus(options.results / "corpora" / name, options.views) for name in TITLES}
    for part in options.parts:
        rows = [
            {"corpus": name, **row}
            for name, corpus in corpora.items()
            for row in parts[part](corpus, corpora, options)
        ]
        grouped_scores = pd.DataFrame(rows).groupby(["corpus", "labels"], sort=False)
        means = grouped_scores.mean()
        means = pd.concat([means, pd.concat({"mean": means.groupby("labels").mean()})])
        if part == "curve":
            ceiling = means["supervised"].xs(ALL_LABELS, level=1).reindex(means.index, level=0)
            gap = ceiling - means["supervised"]
            for method in ("auto_unborrowed", "auto"):
                gain = means[method] - means["supervised"]
                means[f"gap closed, {method}"] = 100 * gain / gap.where(gap > 1)
            if options.figure:
                draw_learning_curves(means, options.figure)
        print(part, means.round(1).rename({ALL_LABELS: "all"}).to_string(), sep="\n", flush=True)
        variances = (grouped_scores.sem() ** 2).groupby("labels").sum(min_count=1)
        errors = variances**0.5 / len(corpora)
        print("Standard errors of the means over draws:", errors.dropna().round(1), sep="\n")


if __name__ == "__main__":
    main()
