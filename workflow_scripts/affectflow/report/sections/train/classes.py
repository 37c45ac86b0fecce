"""Classification results by class and by corpus, and probability calibration."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from affectflow.core.formatting import format_count, format_list
from affectflow.core.votes import normalise_rows
from affectflow.evaluation.metrics import ACCURACY, UAR, get_predicted_classes
from affectflow.evaluation.run_table import RunTable
from affectflow.experiments.train.runs import (
    OTHER_CORPORA,
    Run,
    compute_reliability,
    score_classifier,
)
from affectflow.experiments.train.settings import PRIORS
from affectflow.learn.calibration import find_negligible_classes
from affectflow.report.formatting import format_interval, format_score
from affectflow.report.plots import create_figure, draw_confusion
from affectflow.report.sections.train.analysis import TrainAnalysis, format_score_cells
from affectflow.report.sections.verdicts import CORPUS_CHANCE_CAVEAT
from affectflow.report.summary import CaptionedFigure, Table
from affectflow.targets.base import Target

MAX_MARKER_AREA = 120
MIN_PRIOR_GAIN = 0.01
"""The gain in UAR above which the report suggests `prior: balanced`."""
ESTIMATE_HEADINGS = {
    "uar": "UAR (%)",
    "uar_low": "UAR from",
    "uar_high": "UAR to",
    "macro_f1": "Macro F1 (%)",
    "accuracy": "Accuracy (%)",
    "calibration_error": "Calibration error (%)",
}


class ClassAnalysis(TrainAnalysis[Target]):
    accuracy_label, accuracy_phrase = "Right", "was right {:.0%} of the time"

    def describe_main_score(self) -> str:
        if np.isnan(self.score.estimate):
            return "it cannot be called right or wrong, since no item has a majority"
        return (
            f"it recognised the average class {self.score.estimate:.1%} of the time, where "
            f"guessing gives {self.chance_level:.1%}"
        )

    def list_caveats(self) -> list[str]:
        fold_ids, votes = self.predictions["fold"].to_numpy(), self.target.votes[self.rows]
        fold_counts = np.array([len({*fold_ids[class_votes > 0]}) for class_votes in votes.T])
        untrained = np.array(self.target.classes)[fold_counts == 1].tolist()
        caveat = (
            f"All labels of {format_list(untrained)} were held out at once, so no example was left "
            "to learn from. That makes the score too low, and very uncertain. Label examples from "
            f"more {self.unit}s."
        )
        return [caveat * bool(untrained), CORPUS_CHANCE_CAVEAT * self.has_multiple_corpora]

    def describe_first_estimate(self) -> str:
        return (
            "has a label, so labels.csv holds a first estimate. It comes from a model of "
            f"{format_list(self.target.labelled_corpora)} that was adapted to your recordings. The "
            "scores here are for those other speakers and not for yours, where they are likely to "
            "be lower. To get a score of your own, label some items of several speakers."
        )

    def list_findings(self) -> tuple[list[str], list[str]]:
        labelled_count = int(self.target.labelled_mask.sum())
        unlabelled_count = self.target.training_item_count - labelled_count
        training = (
            f"The model learned {len(self.target.classes)} classes from {labelled_count:,} "
            f"labelled {f'and {unlabelled_count:,} unlabelled ' * bool(unlabelled_count)}items."
        )
        sampling = (
            "The score assumes that the labelled items are typical. Those in label_next.csv are "
            "the hardest, so copy the column `suggested` with their labels, and they will not be "
            "scored."
        ) * bool(unlabelled_count)
        if unscored_count := labelled_count - len(self.rows):
            sampling = (
                f"The score leaves out {format_count(unscored_count, 'item')} from label_next.csv, "
                "since that file suggests the hardest ones."
            )
        rare_mask = find_negligible_classes(normalise_rows(self.target.votes[self.rows]))
        rare_classes = (
            "These classes have too few labels for `prior: balanced` to boost: "
            f"{', '.join(np.array(self.target.classes)[rare_mask])}."
        ) * bool(self.main.prior == "balanced" and rare_mask.any())
        leading = [self._describe_corpus_gap(), self._describe_prior_gain()]
        return leading, [training, self._describe_calibration(), sampling, rare_classes]

    def build_tables(self) -> list[Table]:
        tables = [self._build_estimate_table(), *self._build_class_tables()]
        return [*tables, self._build_test_table(), self._build_corpus_table()]

    def draw_figures(self) -> Iterator[CaptionedFigure]:
        if (confusion := self.table.compute_confusion(self.main)).any():
            axes = (figure := create_figure(height=3.3)).subplots()
            draw_confusion(axes, confusion, self.target.classes, "")
            axes.set(xlabel="The model's label", ylabel="The given label")
            caption = (
                f"What the model answered for each class, on held-out {self.unit}s, in per cent of "
                "the row. The diagonal has the right answers."
            )
            yield CaptionedFigure("confusion", caption, figure)
        bins = compute_reliability(self.table, self.main)
        axes = (figure := create_figure(height=3.3)).subplots()
        axes.plot([0, 1], [0, 1], color="0.8", linestyle="--", zorder=0)
        areas = MAX_MARKER_AREA * bins["items"] / bins["items"].max()
        axes.scatter(bins["confidence"], bins["accuracy"], areas, clip_on=False)
        axes.set(xlabel="Probability of the model's label", ylabel=self.accuracy_label)
        axes.set_aspect("equal")
        caption = (
            f"Calibration on held-out {self.unit}s, in bins of 0.1; a dot's area shows its number "
            "of items. On the dashed line, a label is right as often as its probability says."
        )
        yield CaptionedFigure("calibration", caption, figure)

    def describe_methods(self, robustness: str, cross_validation: str) -> str:
        target = self.target
        calibration = (
            "A temperature and an offset for each class were fitted to the out-of-fold "
            "predictions; for the estimate, each fold was calibrated on the others. "
        ) * (not target.is_self_calibrating)
        return (
            f"We trained affectflow's semi-supervised classifier (auto) on the {target.noun} of "
            f"{target.labelled_mask.sum():,} of {target.training_item_count:,} items. {robustness}"
            f"Performance was estimated by {cross_validation}, with a held-out {self.unit}'s "
            "unlabelled items also kept out of training, and no normalisation of held-out items by "
            f"speaker. {calibration}The class prior was {self.main.prior}. The stored model was "
            "trained on all items. The baselines were a logistic regression and a support vector "
            "machine (SVM; linear or Gaussian), with balanced class weights, on the standardised "
            "features of the labelled items. Their settings were tuned within each fold's training "
            "data, and their outputs were calibrated in the same way."
        )

    def format_agreement(self, first: pd.DataFrame, second: pd.DataFrame) -> dict[str, str | None]:
        is_equal = np.equal(*(get_predicted_classes(self.target, run) for run in (first, second)))
        return {"Same label (%)": format_score(is_equal.mean(), ACCURACY)}

    def _describe_calibration(self) -> str:
        bins = compute_reliability(self.table, self.main)
        unlabelled = self.target.unlabelled_corpora
        confidence, accuracy = np.average(bins[["confidence", "accuracy"]], 0, bins["weight"])
        return (
            f"On average the model was {confidence:.0%} sure of its answer, and "
            f"{self.accuracy_phrase.format(accuracy)}"
            f"{', counting all classes alike' * (self.main.prior == 'balanced')}."
            f"{f' In {format_list(unlabelled)} it may be much too sure.' * bool(unlabelled)}"
        )

    def _describe_prior_gain(self) -> str:
        balanced = self.main._replace(prior="balanced")
        gain = self.compare_runs(balanced, self.main)
        is_significant = gain.difference.sign > 0 and gain.holds_within_corpora
        return (
            "The model favours the classes that are common among your labels. With `prior: "
            f"balanced` it finds rare classes more often, and its UAR is {gain.score:.1%}."
        ) * (is_significant and gain.difference.estimate > MIN_PRIOR_GAIN)

    def _describe_corpus_gap(self) -> str:
        """Compare each corpus's within-corpus UAR with its leave-one-corpus-out UAR."""
        scores = []
        for corpus in self.target.labelled_corpora:
            table = self.table.select_items(self.target.get_corpus_mask(corpus))
            left_out = Run(prior="balanced", trained_on=OTHER_CORPORA, tested_on=corpus)
            runs = Run(prior="balanced"), left_out, left_out._replace(adapted=True)
            scores.append([table.compute_score(run, UAR) for run in runs])
        if scores := [row for row in scores if np.isfinite(row).all()]:
            within_score, left_out_score, adapted_score = np.mean(scores, axis=0)
            return (
                "To show the drop between corpora, each was left out in turn. The UAR on a corpus "
                f"averaged {within_score:.1%} when the model had learnt from its other speakers, "
                f"and {left_out_score:.1%} when it had not. Adapting to the corpus, without its "
                f"labels, gave {adapted_score:.1%}."
            )
        advice = "With a second labelled corpus, we could show how far scores drop in a new one."
        return advice * bool(self.target.unlabelled_corpora)

    def _build_estimate_table(self) -> Table:
        rows, loss = [], self.target.loss_metric
        for prior in PRIORS:
            scores = score_classifier(self.table, Run(prior=prior))
            rows.append(
                {"Prior": prior + " (stored)" * (prior == self.main.prior)}
                | {heading: round(100 * scores[k], 1) for k, heading in ESTIMATE_HEADINGS.items()}
                | {loss.name: round(scores[loss.key], 3)}
            )
        caption = (
            f"The model on held-out {self.unit}s, with a 95% interval over speakers. The natural "
            "prior expects classes as often as the labels have them, and the balanced one equally "
            "often. In the last column lower is better, and always answering with the classes' "
            f"shares{' in each corpus' * self.has_multiple_corpora} gives "
            f"{self.table.compute_chance_level(self.main, loss):.3f}."
        )
        return Table("estimate", caption, pd.DataFrame(rows))

    def _build_class_tables(self) -> Iterator[Table]:
        """Yield the confusion matrix, and the scores by class and by speaker."""
        classes, counts = self.target.classes, pd.DataFrame(self.table.compute_confusion(self.main))
        confusion = counts.set_axis(classes, axis=1)
        confusion.insert(0, "Given label", classes, allow_duplicates=True)
        caption = "How many held-out items of each given label (rows) got each answer (columns)."
        yield Table("confusion", caption, confusion)

        hits, support, predicted = np.diagonal(counts), counts.sum(axis=1), counts.sum(axis=0)
        speaker_support = UAR.split_totals(self.table.get_totals(self.main, UAR))[0]
        columns = {
            "Class": classes,
            "Items": support,
            "Speakers": np.count_nonzero(speaker_support, axis=0),
            "Recall (%)": 100 * hits / support,
            "Precision (%)": 100 * hits / predicted,
            "F1 (%)": 200 * hits / (support + predicted),
        }
        caption = (
            "Held-out scores by class. Recall is the share of its items that were found, and "
            "precision the share of the answers with its name that were right."
        )
        yield Table("classes", caption, pd.DataFrame(columns).round(1))

        columns = {
            "Speaker": self.table.speakers,
            "Items": self.table.count_items(self.main, UAR),
            "Classes": np.count_nonzero(speaker_support, axis=1),
            "UAR (%)": (100 * self.table.score_by_speaker(self.main, UAR)).round(1),
        }
        caption = "Held-out UAR by speaker, over the classes that each has."
        yield Table("speakers", caption, pd.DataFrame(columns).query("Items > 0"))

    def _build_test_table(self) -> Table:
        rows, loss = [], self.target.loss_metric
        for corpus in self.results.tested:
            for adapted, model in ((False, "stored"), (True, "adapted")):
                run = self.main._replace(tested_on=corpus, adapted=adapted)
                confusion = (table := self.get_table(run)).compute_confusion(run)
                row = {"Corpus": corpus, "Model": model, "Items": confusion.sum()}
                row["Speakers"] = table.count_speakers(run, UAR)
                row["Classes"] = confusion.any(axis=1).sum()
                row |= format_score_cells(table, run, [UAR, ACCURACY])
                rows.append(row | {loss.name: round(table.compute_score(run, loss), 3)})
        caption = (
            "Scores on corpora that were never learnt from, with 95% intervals over speakers. Only "
            "items of the model's classes count, and it may answer with any of these. The adapted "
            "model has heard these items and any unlabelled ones, but was shown no label."
        )
        return Table("test_on", caption, pd.DataFrame(rows))

    def _build_corpus_table(self) -> Table:
        """Return the UAR by training corpus (rows) and test corpus (columns)."""
        trained, tested = self.target.labelled_corpora, list(self.results.tested)
        trained, base = trained or self.settings.corpus_names, Run(prior="balanced")

        def format_cell(table: RunTable[Run, Target], run: Run) -> str | None:
            return format_interval(table.estimate_score(run, UAR), UAR)

        def format_row(trained_on: str, adapted: bool = False) -> dict[str, str | None]:
            cells = {}
            for corpus in trained + tested:
                # For a `test_on` corpus, the model of all other corpora is the stored one.
                source = "" if trained_on == OTHER_CORPORA and corpus in tested else trained_on
                run = base._replace(trained_on=source, tested_on=corpus, adapted=adapted)
                cells[corpus] = format_cell(self.get_table(run), run)
            return cells

        rows = {OTHER_CORPORA: format_row(OTHER_CORPORA)}
        rows[f"{OTHER_CORPORA}, adapted"] = format_row(OTHER_CORPORA, adapted=True)
        stored_row = rows[OTHER_CORPORA] | {
            corpus: format_cell(self.table.select_items(self.target.get_corpus_mask(corpus)), base)
            for corpus in trained
        }
        if len(trained) > 1:
            rows = {name: format_row(name) for name in trained} | rows
            rows["all together"] = stored_row
        else:
            rows = {trained[0]: stored_row} | rows if tested else {}
        caption = (
            "UAR (%) on each column's corpus, under the balanced prior, with 95% intervals over "
            "speakers. Where that corpus was learnt from too, the score is on held-out speakers."
        )
        frame = pd.DataFrame([{"Trained on": title} | cells for title, cells in rows.items()])
        return Table("corpora", caption, frame)


class VoteAnalysis(ClassAnalysis):
    accuracy_label, accuracy_phrase = "Share of the votes", "{:.0%} of the raters gave that answer"
