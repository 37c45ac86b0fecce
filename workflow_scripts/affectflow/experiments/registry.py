"""Map each `protocol` to its steps, which are imported on first use, and to its resources."""

from collections.abc import Iterator, Sequence
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, NamedTuple

import pandas as pd

from affectflow.config.experiments import ExperimentSettings, SeededExperiment

if TYPE_CHECKING:
    from affectflow.datasets.dataset import Dataset
    from affectflow.experiments.results import Results, SeedResult
    from affectflow.report.summary import CaptionedFigure, Summary
    from affectflow.targets.base import Target


class ProtocolEntry(NamedTuple):
    """Each step is a function, named as `module:attribute`. Its caller below has its contract."""

    split: str
    summarise: str
    draw: str
    run_seed: str = ""
    join_runs: str = ""
    select_predictions: str = ""
    minutes_per_job: int = 30
    memory_mb: int = 2000


PROTOCOLS = {
    "train": ProtocolEntry(
        split="affectflow.experiments.train.splitting:split_speakers",
        select_predictions="affectflow.experiments.train.runs:select_published_rows",
        summarise="affectflow.report.sections.train.summary:build_summary",
        draw="affectflow.report.sections.train.summary:draw_figures",
    ),
    "ssl": ProtocolEntry(
        split="affectflow.experiments.semi_supervised.split:split_speakers",
        run_seed="affectflow.experiments.semi_supervised.run:run_seed",
        join_runs="affectflow.experiments.semi_supervised.runs:join_seeds",
        summarise="affectflow.report.sections.semi_supervised.summary:build_summary",
        draw="affectflow.report.sections.semi_supervised.summary:draw_figures",
        minutes_per_job=120,
    ),
    "soft_labels": ProtocolEntry(
        split="affectflow.experiments.soft_labels.split:split_speakers",
        run_seed="affectflow.experiments.soft_labels.run:run_seed",
        summarise="affectflow.report.sections.soft_labels.summary:build_summary",
        draw="affectflow.report.sections.soft_labels.summary:draw_figures",
        minutes_per_job=60,
        memory_mb=4000,
    ),
}


def split_speakers(settings: ExperimentSettings, target: Target) -> pd.DataFrame:
    """Return the rows of split.csv, or raise `InputError` if `target` cannot support `settings`.

    Planning calls this too, so the step must import nothing heavier than pandas.
    """
    return _load_step(settings, "split")(target, settings)


def run_seed(settings: SeededExperiment, dataset: Dataset, seed: int) -> SeedResult:
    """Run one seed. The result is independent of `settings.seeds`, and may need `join_runs`."""
    return _load_step(settings, "run_seed")(dataset, settings, seed)


def join_runs(settings: ExperimentSettings, tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Concatenate the scores, or the predictions, of all runs, given in order of seed."""
    if isinstance(settings, SeededExperiment) and (join := _load_step(settings, "join_runs")):
        return join(tables, settings.seeds)
    return pd.concat(tables, ignore_index=True)


def select_predictions(settings: ExperimentSettings, predictions: pd.DataFrame) -> pd.DataFrame:
    """Return the part of all runs' `predictions` that predictions.parquet publishes."""
    select = _load_step(settings, "select_predictions")
    return select(predictions, settings.views or []) if select else predictions


def summarise_results(results: Results[Any]) -> Summary:
    """Return the headline, sentences and tables of the experiment's report section."""
    return _load_step(results.settings, "summarise")(results)


def draw_figures(results: Results[Any]) -> Iterator[CaptionedFigure]:
    return _load_step(results.settings, "draw")(results)


def list_steps(settings: ExperimentSettings, *steps: str) -> list[str]:
    """Return the names of the functions that implement `steps` for `settings.protocol`."""
    return [name for step in steps if (name := getattr(PROTOCOLS[settings.protocol], step))]


def _load_step(settings: ExperimentSettings, step: str) -> Any:
    return next(map(resolve_name, list_steps(settings, step)), None)
