"""Resolve the paths of the tables and stored models that an experiment reads."""

import json
from collections.abc import Iterable
from pathlib import Path

from affectflow.config.base import describe_unknown_name
from affectflow.config.experiments import ExperimentSettings
from affectflow.config.views import dump_comparable_settings
from affectflow.datasets.files import CorpusFiles, ExperimentFiles, find_differing_settings
from affectflow.errors import InputError
from affectflow.experiments.train.settings import TrainExperiment
from affectflow.workflow import paths
from affectflow.workflow.config import SPEECH_VIEW, Config
from affectflow.workflow.state import hash_text
from affectflow.workflow.tasks import Listings


def resolve_sources(
    config: Config, experiment: str, listings: dict[str, Listings]
) -> ExperimentFiles:
    """Return the input files of `experiment`. `listings` is keyed by corpus."""
    settings = config.experiments[experiment]
    corpora = {
        name: _resolve_corpus_files(config, experiment, name, listings[name]["audio"])
        for name in config.list_corpora(experiment)
    }
    source_corpora = [corpora[name] for name in settings.borrow_from if name in corpora]
    ids = {corpus.name: get_statistics_id(corpus, settings) for corpus in source_corpora}
    models = [name for name in settings.borrow_from if name not in corpora]
    has_selection = settings.borrow_from or settings.classes or settings.where or len(corpora) > 1
    shared = Path(paths.SHARED_RECORDINGS.format(experiment=experiment))
    return ExperimentFiles(
        training=[corpora[name] for name in settings.corpus_names],
        lenders=source_corpora,
        tested=[corpora[name] for name in settings.tested_corpora],
        statistics=[Path(paths.SOURCE_STATISTICS.format(corpus=n, statistics=ids[n])) for n in ids],
        models={model: _find_model_statistics(config, experiment, model) for model in models},
        shared=shared if has_selection else None,
    )


def _resolve_corpus_files(
    config: Config, experiment: str, corpus: str, shards: Iterable[str]
) -> CorpusFiles:
    def get_path(pattern: str, **wildcards: str) -> Path:
        return Path(pattern.format(corpus=corpus, **wildcards))

    def get_paths(pattern: str, views: dict[str, str], suffix: str = "") -> dict[str, Path]:
        return {view: get_path(pattern, view=name + suffix) for view, name in views.items()}

    settings, views = config.corpora[corpus], config.match_views(experiment, corpus)
    robust = {v: name for v, name in views.items() if v in config.list_robust_views(experiment)}
    options = config.experiments[experiment]
    augmented = robust if corpus in options.corpus_names else {}
    corrupted = augmented if isinstance(options, TrainExperiment) and options.conditions else {}
    tables = get_paths(paths.FEATURES, views)
    return CorpusFiles(
        name=corpus,
        settings=settings.drop_views(),
        segments=get_path(paths.SEGMENTS),
        tables=tables | get_paths(paths.PREPARED_FEATURES, robust, "~levelled"),
        recorded=get_paths(paths.FEATURES, robust),
        augmented=get_paths(paths.PREPARED_FEATURES, augmented, "~degraded"),
        test_conditions=get_paths(paths.PROBE_FEATURES, corrupted),
        speech=get_path(paths.PREPARED_FEATURES, view=SPEECH_VIEW) if augmented else None,
        cuts=[get_path(paths.CUTS, shard=shard) for shard in shards],
        user_tables=sorted(tables[v] for v in views if settings.views[views[v]].source == "table"),
    )


def to_canonical_source(source: CorpusFiles) -> CorpusFiles:
    """Key the tables by the corpus's view names, so that experiments can share its statistics."""
    names = {view: path.stem for view, path in (source.tables | source.recorded).items()}
    tables, recorded = (
        dict(sorted((names[view], path) for view, path in paths_by_view.items()))
        for paths_by_view in (source.tables, source.recorded)
    )
    return source.model_copy(update={"tables": tables, "recorded": recorded})


def get_statistics_id(source: CorpusFiles, settings: ExperimentSettings) -> str:
    """Return the wildcard that names the statistics of `source` for an experiment's target."""
    table_paths = list(map(str, to_canonical_source(source).tables.values()))
    return hash_text(json.dumps([table_paths, settings.target, settings.target_type]))


def _find_model_statistics(config: Config, experiment: str, model: str) -> Path:
    """Return the source statistics of the path `model`. Raise `InputError` if no view matches."""
    from affectflow.model.sources import SOURCES_FILE, find_sources_file, read_sources

    if producer := config.find_model_producer(model):
        return Path(paths.get_staging_path(paths.MODEL.format(experiment=producer))) / SOURCES_FILE
    location, path = f"experiments.{experiment}: borrow_from", Path(model).expanduser()
    if not path.exists():
        hint = describe_unknown_name("corpus", model, config.corpora)
        raise InputError(f"{location}: {hint} Nor is there a stored model at that path.")
    try:
        path = find_sources_file(path)
        source_views = [view for source in read_sources(path) for view in source.metadata.views]
    except InputError as error:
        raise InputError(f"{location}: {error}") from None
    # Weights and columns can be compared only once the features are made.
    views = config.corpora[config.experiments[experiment].corpus_names[0]].views
    hint = ""
    for view in config.list_views(experiment):
        condition = "levelled" if view in config.list_robust_views(experiment) else "recorded"
        settings = dump_comparable_settings(views[view])
        for source_view in source_views:
            keys = find_differing_settings(settings, source_view.settings)
            if source_view.condition == condition and not keys:
                return path
            if keys and "extractor" not in keys:
                value = json.dumps(source_view.settings[keys[0]])
                hint = f" For '{view}', it has `{keys[0]}: {value}`."
    labels = {f"{view.settings['extractor']} ({view.condition})" for view in source_views}
    available = ", ".join(sorted(labels))
    raise InputError(
        f"{location}: {model} lends none of the experiment's views. It has {available or 'none'}. "
        "Their settings must be the same, and only a `robust` model lends to a `robust` one."
        f"{hint}"
    )
