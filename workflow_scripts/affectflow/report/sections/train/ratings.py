"""Agreement of predicted ratings with the raters', and prediction interval calibration."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from affectflow.core.formatting import COLOURS, PAGE_INCHES, format_list
from affectflow.evaluation.chance import compute_baseline_rmse
from affectflow.evaluation.formulas import compute_concordance
from affectflow.evaluation.metrics import CCC, CRPS, MEAN_COVERAGE, PEARSON, RMSE
from affectflow.experiments.train.runs import Run
from affectflow.learn.continuous.timing import MAX_LAG_SECONDS
from affectflow.report.formatting import describe_score, format_score
from affectflow.report.plots import create_figure
from affectflow.report.sections.train.analysis import TrainAnalysis, format_score_cells
from affectflow.report.sections.train.transfer import describe_transfer
from affectflow.report.sections.verdicts import CORPUS_CHANCE_CAVEAT
from affectflow.report.summary import CaptionedFigure, Table
from affectflow.targets.ratings import RatingTarget

METHOD_TITLES = {"auto": "auto (stored)", "supervised": "ridge regression"}
TABLE_METRICS = CCC, PEARSON, RMSE, CRPS, MEAN_COVERAGE
MAX_SCATTER_POINTS, MAX_TRACES = 1500, 3


class RatingAnalysis(TrainAnalysis[RatingTarget]):
    @property
    def scored_target(self) -> RatingTarget:
        """The items of `predictions`."""
        return self.target.select_rows(self.rows)

    @property
    def corrects_rater_bias(self) -> bool:
        return not np.allclose(self.predictions["rated"], self.target.means[self.rows])

    def describe_main_score(self) -> str:
        return (
            f"its ratings of {self.target.name} agreed with the raters' at a concordance (CCC) of "
            f"{self.describe_score(self.main)}, where 1 is perfect and guessing gives "
            f"{describe_score(self.chance_level, CCC) if self.chance_level else 0}"
        )

    def list_caveats(self) -> list[str]:
        if self.target.corpora is None or not self.has_multiple_corpora:
            return []
        score = self.table.score_by_group(self.main, CCC, self.target.corpora).mean()
        return [
            f"The corpora were taken to share one scale. {CORPUS_CHANCE_CAVEAT} Within a corpus, "
            f"the CCC was {describe_score(score, CCC)} on average."
        ]

    def describe_first_estimate(self) -> str:
        return (
            "has a rating, so labels.csv holds a first estimate. It comes from a model of "
            f"{format_list(self.target.labelled_corpora)} and is on that scale. It assumes that "
            "your items have the same mean rating, so use it only to compare your items with each "
            "other. The scores here are for those other speakers and not for yours. To get a score "
            "of your own, rate some items of several speakers."
        )

    def describe_test_scale(self, test: RatingTarget) -> str:
        test_range, train_range, text = test.format_range(), self.scored_target.format_range(), ""
        if not self.target.has_same_scale(test):
            text = (
                f"The corpus is rated from {test_range}, which looks like another scale, so it has "
                "no CCC."
            )
        elif test_range != train_range:
            text = (
                f"The ratings there run from {test_range}, and those that the model learnt from "
                f"{train_range}. If those are two scales, go by Pearson's r."
            )
        if test.step and not self.target.step:
            text += " A model of clips ignores that raters react late, which lowers its score."
        return text.strip()

    def list_findings(self) -> tuple[list[str], list[str]]:
        target, predictions = self.target, self.predictions
        rated_count = int(target.labelled_mask.sum())
        unrated_count = target.training_item_count - rated_count
        training = (
            f"The model learned '{target.name}' as a number, from {rated_count:,} rated "
            f"{f'and {unrated_count:,} unrated ' * bool(unrated_count)}"
            f"{'windows' if target.step else 'items'}. Its typical error (RMSE) was "
            f"{self.table.compute_score(self.main, RMSE):.3g}, on ratings from "
            f"{self.scored_target.format_range()}."
        )
        coverage = (
            "Each rating comes with a range that should hold the raters' mean 90% of the time. On "
            f"held-out items it did so {self.table.compute_score(self.main, MEAN_COVERAGE):.0%} of "
            f"the time, and was {(predictions['high'] - predictions['low']).mean():.3g} wide on "
            "average."
        )
        y_pred = predictions["predicted"].to_numpy()
        raw_score = compute_concordance(self.scored_target.means, y_pred)
        rater_bias = (
            "Raters saw different items, and some rate higher than others. So each one's tendency "
            "was estimated from the training speakers, and taken off before the model was scored. "
            f"Against the uncorrected means, its CCC was {describe_score(raw_score, CCC)}. The "
            "raters' agreement is uncorrected too."
        ) * self.corrects_rater_bias
        left_out = [run for run in self.table.runs if run.trained_on and not run.adapted]
        leading = [describe_transfer(self, run) for run in left_out]
        leading += [self._describe_rater_agreement(), self._describe_lag()]
        return leading, [training, coverage, rater_bias]

    def build_tables(self) -> list[Table]:
        tables = [self._build_estimate_table(), self._build_corpus_table()]
        return [*tables, self._build_speaker_table()]

    def draw_figures(self) -> Iterator[CaptionedFigure]:
        ratings, name = self.predictions[["rated", "predicted"]].to_numpy(), self.target.name
        sample = np.random.default_rng(0).permutation(len(ratings))[:MAX_SCATTER_POINTS]
        axes = (figure := create_figure(height=3.3)).subplots()
        axes.plot(*[[ratings.min(), ratings.max()]] * 2, color="0.6", linestyle="--", zorder=0)
        axes.scatter(ratings[sample, 0], ratings[sample, 1], 8, alpha=0.45, linewidths=0)
        axes.set(xlabel=f"The raters' {name}", ylabel=f"The model's {name}", aspect="equal")
        subset = f", for a random {len(sample):,} items" * (len(sample) < len(ratings))
        caption = (
            f"The model's ratings of held-out {self.unit}s against the raters' mean{subset}. CCC "
            "measures how near the dots lie to the dashed line."
        )
        yield CaptionedFigure("ratings", caption, figure)
        if self.target.step:
            yield self._draw_traces(self.target.step)

    def describe_methods(self, robustness: str, cross_validation: str) -> str:
        target, rated_count = self.target, int(self.target.labelled_mask.sum())
        lag = (
            f"The raters' lag (0 to {MAX_LAG_SECONDS:g} s) and the width of a moving average were "
            "chosen on each fold's training data, and the delayed outputs were scored against the "
            "unshifted ratings, over all windows joined. "
        ) * bool(target.step)
        rater_bias = (
            "Each rater's offset was estimated from the training speakers' ratings alone by a "
            "mixed model, and subtracted from that rater's ratings before any method was scored. "
        ) * self.corrects_rater_bias
        suggested = "Items that a model had suggested for rating were not scored. " * bool(
            np.any(target.items.get("suggested", False)) and len(self.rows) < rated_count
        )
        return (
            "We trained affectflow's Gaussian process regression (auto) on the mean ratings of "
            f"{rated_count:,} of {target.training_item_count:,} items. {robustness}Performance was "
            f"estimated by {cross_validation}, with a held-out {self.unit}'s unrated items also "
            "kept out of training, as Lin's concordance correlation coefficient (CCC) over all "
            f"folds joined. {lag}{rater_bias}{suggested}The outputs were scaled towards the "
            "variance of the ratings, and 90% intervals were set, by a further cross-validation "
            "within the training items. The baseline was ridge regression, tuned and scaled in "
            "that way too. The stored model was trained on all items."
        )

    def format_agreement(self, first: pd.DataFrame, second: pd.DataFrame) -> dict[str, str | None]:
        score = compute_concordance(first["predicted"].to_numpy(), second["predicted"].to_numpy())
        return {"Same rating (CCC)": format_score(score, CCC)}

    def _describe_rater_agreement(self) -> str:
        agreement = self.scored_target.compute_agreement()
        if np.isnan(agreement["alpha"]):
            return "No item has two ratings, so the model cannot say how far raters would differ."
        ccc, alpha = (describe_score(agreement[key], CCC) for key in ("rater_ccc", "alpha"))
        return (
            f"For comparison, one rater reaches a CCC of {ccc} with the mean of the others, which "
            "is a little harder to match than the mean of all. The raters' agreement "
            f"(Krippendorff's interval alpha) is {alpha}."
        )

    def _describe_lag(self) -> str:
        if not self.target.step:
            return ""
        scores, fold_lags = self.results.scores.iloc[0], self.predictions["lag"]
        smoothing = f"averages them over {scores['smoothing']:g} s to either side"
        text = (
            "The CCC is of all recordings joined end to end. Taken for each recording on its own, "
            f"it averaged {describe_score(scores['ccc_by_recording'], CCC)}. Raters react late, so "
            f"the stored model delays its ratings by {scores['lag']:g} s, and it "
            f"{smoothing if scores['smoothing'] else 'does not smooth them'}."
        )
        # Some lag fits best on noise too.
        if not self.table.beats_chance(self.main, CCC):
            return f"{text} The score is too uncertain to show that this is the raters' true lag."
        lags = " to ".join(f"{lag:g}" for lag in sorted({fold_lags.min(), fold_lags.max()}))
        return f"{text} Models of parts of the data put the raters' lag at {lags} s."

    def _build_estimate_table(self) -> Table:
        rows = [
            {"Method": METHOD_TITLES.get(run.method, run.method)}
            | format_score_cells(self.table, run, TABLE_METRICS)
            for run in (self.main, *self.find_variants("method").values())
        ]
        if rater_ccc := format_score(self.scored_target.compute_agreement()["rater_ccc"], CCC):
            rows.append({"Method": "one rater, against the others", "CCC": rater_ccc})
        y_true = self.predictions["rated"].to_numpy()
        rmse = compute_baseline_rmse(y_true, self.scored_target.corpora)
        caption = (
            f"Scores on held-out {self.unit}s, with a 95% interval that resamples speakers. The "
            "continuous ranked probability score (CRPS) is how far the predicted distribution lies "
            "from single raters' answers, so lower is better. Always answering with the "
            f"mean{' of each corpus' * self.has_multiple_corpora} would give an RMSE of {rmse:.3g}."
        )
        return Table("estimate", caption, pd.DataFrame(rows))

    def _build_corpus_table(self) -> Table:
        corpora = self.scored_target.labelled_corpora if self.has_multiple_corpora else []
        runs = [self.main] * len(corpora)
        runs += [Run(tested_on=c, adapted=a) for c in self.results.tested for a in (False, True)]
        rows = []
        for index, run in enumerate(runs + [run for run in self.table.runs if run.trained_on]):
            corpus, table = run.tested_on, self.get_table(run)
            model = (run.trained_on or "stored") + ", adapted" * run.adapted
            if run == self.main:
                corpus, model = corpora[index], "all together, held-out speakers"
                table = table.select_items(self.target.get_corpus_mask(corpus))
            cells = format_score_cells(table, run, TABLE_METRICS)
            if self.get_metric(run) == PEARSON:
                cells = dict.fromkeys(cells) | {PEARSON.name: cells[PEARSON.name]}
            item_count = table.count_items(run, CCC).sum()
            rows.append({"Corpus": corpus, "Model": model, "Items": item_count} | cells)
        caption = (
            "Scores by corpus. An adapted model has heard the corpus's audio but none of its "
            "ratings, and takes its mean rating to be that of the training items. On another "
            "scale, only Pearson's r has a meaning."
        )
        return Table("corpora", caption, pd.DataFrame(rows))

    def _build_speaker_table(self) -> Table:
        table, main = self.table, self.main
        frame = pd.DataFrame({"Speaker": table.speakers, "Items": table.count_items(main, CCC)})
        for metric in (CCC, PEARSON):
            frame[metric.name] = table.score_by_speaker(main, metric).round(3)
        frame[RMSE.name] = [float(f"{rmse:.3g}") for rmse in table.score_by_speaker(main, RMSE)]
        return Table("speakers", "Held-out scores by speaker.", frame.query("Items > 0"))

    def _draw_traces(self, step: float) -> CaptionedFigure:
        """Draw the traces of `MAX_TRACES` recordings, evenly spaced from best to worst."""
        names, times = self.target.trace_names, self.target.items["time"].to_numpy()[self.rows]
        scores = self.table.score_by_group(self.main, CCC, names)
        ranks = np.unique(np.linspace(0, len(scores) - 1, MAX_TRACES).round().astype(int))
        selected = scores.sort_values(ascending=False, kind="stable").iloc[ranks]
        figure = create_figure(PAGE_INCHES, 0.5 + 1.35 * len(ranks))
        panels = figure.subplots(len(ranks), sharey=True, squeeze=False)[:, 0]
        for axes, (name, score) in zip(panels, selected.items(), strict=True):
            trace_mask = names[self.rows] == name
            steps = np.rint(times[trace_mask] / step).astype(int)
            trace = self.predictions[trace_mask][["rated", "predicted", "low", "high"]]
            # Unrated windows become NaN, which leaves a gap in the lines.
            trace = trace.groupby(steps).mean().reindex(range(steps.min(), steps.max() + 1))
            seconds, colour = step * trace.index, COLOURS[0]
            axes.plot(seconds, trace["rated"], color="black", label="The raters' mean")
            axes.plot(seconds, trace["predicted"], color=colour, label="The model")
            band = {"color": colour, "alpha": 0.15, "linewidth": 0, "label": "Its 90% interval"}
            axes.fill_between(seconds, trace["low"], trace["high"], **band)
            axes.set(title=f"{name}: CCC {score:z.2f}", ylabel=self.target.name)
            axes.margins(x=0)
        panels[-1].set_xlabel("Seconds")
        figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=3)
        subset = "the best, the median and the worst" if len(scores) > MAX_TRACES else "each"
        caption = (
            f"Predicted and rated traces of {subset} of the {len(scores):,} held-out recordings."
        )
        return CaptionedFigure("traces", caption, figure)
