"""The top-level config, its cross-references, and its validation errors."""

import re
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, ValidationError, field_validator, model_validator

from affectflow.config.base import Name, Settings, describe_unknown_name
from affectflow.config.corpora import AnyCorpus
from affectflow.config.views import AudioView, SpeechView, ViewSettings, dump_comparable_settings
from affectflow.datasets.files import find_differing_settings
from affectflow.errors import InputError
from affectflow.experiments.semi_supervised.settings import SslExperiment
from affectflow.experiments.soft_labels.settings import SoftLabelsExperiment
from affectflow.experiments.train.settings import TrainExperiment
from affectflow.features.base import Condition
from affectflow.workflow.paths import MODEL
from affectflow.workflow.yaml_files import check_config_file

AnyExperiment = Annotated[
    SslExperiment | SoftLabelsExperiment | TrainExperiment, Field(discriminator="protocol")
]
SPEECH_VIEW = "voice~detected"
SYNTHETIC_FORMATS = ("recola", "iemocap")


class Config(Settings):
    """The top level."""

    corpora: dict[Name, AnyCorpus] = Field(min_length=1)
    """The corpora to read, by a name of your choice."""
    experiments: dict[Name, AnyExperiment] = Field({})
    """What to learn, by a name of your choice. With none, only the features are made."""

    def list_corpora(self, experiment: str) -> list[str]:
        """Return the experiment's training corpora, then its source and test corpora."""
        settings = self.experiments[experiment]
        source_names = [name for name in settings.borrow_from if name in self.corpora]
        return [*settings.corpus_names, *source_names, *settings.tested_corpora]

    def list_views(self, experiment: str) -> list[str]:
        """Return the experiment's views, by their names in its first corpus."""
        settings = self.experiments[experiment]
        first, *others = (self.corpora[name].views for name in settings.corpus_names)
        return settings.views or [
            name
            for name in first
            if all(name in views or _find_matching_view(name, first, views) for views in others)
        ]

    def match_views(self, experiment: str, corpus: str) -> dict[str, str]:
        """Map the experiment's views to their names in `corpus`, omitting those that it lacks."""
        first = self.corpora[self.experiments[experiment].corpus_names[0]].views
        views = self.corpora[corpus].views
        names = self.list_views(experiment)
        return {name: match for name in names if (match := _find_matching_view(name, first, views))}

    def list_robust_views(self, experiment: str) -> list[str]:
        """Return the views that the experiment extracts from normalised and augmented audio."""
        settings = self.experiments[experiment]
        views = self.corpora[settings.corpus_names[0]].views
        names = self.list_views(experiment) if settings.normalises_loudness else []
        return [name for name in names if isinstance(views[name], AudioView)]

    def get_prepared_views(self, corpus: str) -> dict[str, tuple[Any, Condition]]:
        """Return the additional tables that experiments need of `corpus`, by `view~condition`."""
        prepared: dict[str, tuple[Any, Condition]] = {}
        for experiment in (name for name in self.experiments if corpus in self.list_corpora(name)):
            names = self.match_views(experiment, corpus)
            for name in (names[key] for key in self.list_robust_views(experiment) if key in names):
                view = self.corpora[corpus].views[name]
                prepared[f"{name}~levelled"] = view, "levelled"
                if corpus in self.experiments[experiment].corpus_names:
                    prepared[f"{name}~degraded"] = view, "degraded"
                    prepared[SPEECH_VIEW] = SpeechView(), "levelled"
        return prepared

    def find_model_producer(self, model: str) -> str | None:
        """Return the experiment of this config that writes the path `model`, or None."""
        path = Path(model).expanduser().resolve()
        for name, settings in self.experiments.items():
            directory = Path(MODEL.format(experiment=name)).resolve()
            if isinstance(settings, TrainExperiment) and path.is_relative_to(directory.parent):
                return name if directory in (path, path.parent, path / directory.name) else None
        return None

    @field_validator("experiments", mode="before")
    @classmethod
    def _allow_an_empty_section(cls, raw_experiments: Any) -> Any:
        return {} if raw_experiments is None else raw_experiments

    @field_validator("corpora", mode="before")
    @classmethod
    def _set_synthetic_paths(cls, raw_corpora: Any) -> Any:
        if not isinstance(raw_corpora, dict):
            return raw_corpora
        corpora = dict(raw_corpora)
        for name, corpus in raw_corpora.items():
            if isinstance(corpus, dict) and corpus.get("synthetic"):
                path = f"results/demo/{name}"
                # Generating overwrites the directory, so it must never be a user's.
                has_other_path = corpus.get("path", path) != path
                if has_other_path or corpus.get("format") not in SYNTHETIC_FORMATS:
                    formats = " or ".join(SYNTHETIC_FORMATS)
                    raise ValueError(f"'{name}' is synthetic: it takes no path, and is {formats}")
                corpora[name] = {**corpus, "path": path}
        return corpora

    @model_validator(mode="after")
    def _check_references(self) -> Self:
        for name in (name for name, corpus in self.corpora.items() if not corpus.views):
            raise ValueError(f"corpora.{name}: views must name at least one view")
        for name in self.experiments:
            try:
                self._check_views(name)
                self._check_model_cycles([name])
            except ValueError as error:
                raise ValueError(f"experiments.{name}: {error}") from None
        return self

    def _check_views(self, name: str) -> None:
        experiment = self.experiments[name]
        for corpus in (key for key in self.list_corpora(name) if key not in self.corpora):
            raise ValueError(describe_unknown_name("corpus", corpus, self.corpora))
        first, *other_corpora = self.list_corpora(name)
        first_views, views = self.corpora[first].views, self.list_views(name)
        for view in (view for view in views if view not in first_views):
            raise ValueError(describe_unknown_name("view", view, first_views))
        if experiment.views == [] or len(set(views)) < len(views):
            raise ValueError("views must name at least one view, and each once")
        if not views:
            raise ValueError("its corpora have no view in common")
        for corpus in other_corpora:
            matches, corpus_views = self.match_views(name, corpus), self.corpora[corpus].views
            is_source = corpus in experiment.borrow_from
            for view in views if not (is_source and matches) else ():
                # A view that `corpus` lacks has no differences, and is reported below.
                expected, actual = first_views[view], corpus_views.get(view, first_views[view])
                for key in _list_differences(expected, actual)[:1]:
                    values = [dump_comparable_settings(v)[key] for v in (actual, expected)]
                    raise ValueError(
                        f"the view '{view}' has another {key} in {corpus} than in {first} "
                        f"({values[0]}, not {values[1]}). Give both the same `{key}`"
                    )
                if view not in matches:
                    advice = "" if is_source else ", or leave it out of `views`"
                    raise ValueError(f"{corpus} has no view like '{view}'. Give it one{advice}")

    def _check_model_cycles(self, chain: list[str]) -> None:
        models = self.experiments[chain[-1]].borrow_from
        for producer in filter(None, map(self.find_model_producer, models)):
            if producer in chain:
                raise ValueError(f"the model of {producer} would lend to itself")
            self._check_model_cycles([*chain, producer])


def _list_differences(one: ViewSettings, other: ViewSettings) -> list[str]:
    return find_differing_settings(dump_comparable_settings(one), dump_comparable_settings(other))


def _find_matching_view(
    name: str, first: Mapping[str, ViewSettings], views: Mapping[str, ViewSettings]
) -> str | None:
    """Return the name in `views` that matches `first[name]`. Jobs verify it on the tables."""
    view = first[name]
    matches = [key for key, other in views.items() if not _list_differences(view, other)]
    if view.source == "table" and name not in matches:
        # Settings do not identify a table's content, so another name must be unambiguous.
        unmatched = [key for key in first if first[key].source == "table" and key not in matches]
        matches = [key for key in matches if key not in first]
        matches = matches if len(matches) == len(unmatched) == 1 else []
    return min(matches, key=lambda key: (key != name, views[key] != view), default=None)


def load_config(raw_config: Mapping[str, Any], files: Iterable[Path | str] = ()) -> Config:
    """Validate the settings that Snakemake read from `files`. Raises `InputError`."""
    paths = [Path(file) for file in files]
    for path in paths:
        check_config_file(path)
    try:
        return Config.model_validate(dict(raw_config))
    except ValidationError as error:
        messages = dict.fromkeys(_format_error(detail, raw_config) for detail in error.errors())
        source = ", ".join(map(str, paths)) or "config"
        raise InputError(f"{source}: " + "\n  ".join(list(messages)[:8])) from None


def _format_error(detail: Any, raw_config: Any) -> str:
    keys = []
    for key in detail["loc"]:
        # Pydantic's path also names the member of a union that it tried, which users never wrote.
        if isinstance(raw_config, dict) and key in raw_config:
            keys.append(str(key))
            raw_config = raw_config[key]
    context, message = detail.get("ctx", {}), detail["msg"].removeprefix("Value error, ")
    kind = context.get("discriminator", "").strip("'")
    if detail["type"] == "missing":
        message = f"the key '{detail['loc'][-1]}' is missing"
    elif detail["type"] == "union_tag_not_found":
        misspellings = get_close_matches(kind, [str(key).lower() for key in raw_config or ()], n=1)
        message = f"the key '{kind}' is missing"
        message += "".join(f". Is '{key}' it?" for key in misspellings)
    elif detail["type"] == "union_tag_invalid":
        tags = re.findall("'(.*?)'", context["expected_tags"])
        message = describe_unknown_name(kind, context["tag"], tags)
    elif detail["loc"][-1:] == ("[key]",):
        message = "a name may hold only letters, digits, '_', '-' and '.'"
    elif detail["type"] != "value_error":
        message += f", not {detail['input']!r:.80}"
    return f"{'.'.join(keys)}: {message}" if keys else message
