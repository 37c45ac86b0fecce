"""The entries of a new config, their names, and its text."""

import json
from contextlib import suppress
from itertools import chain, count
from pathlib import Path
from typing import Any

import yaml

from affectflow.config.corpora import CorpusSettings
from affectflow.errors import InputError
from affectflow.workflow import paths
from affectflow.workflow.config import load_config
from affectflow.workflow.yaml_files import check_config_file

HEADING = "# Written by `affectflow init`.\n"

Entry = dict[str, Any]
"""A corpus, a view or an experiment, as it is written in a config."""
UsedNames = set[tuple[str, str]]
"""Pairs of a section (corpora, experiments or annotations) and a lower-case name."""


def parse_corpus(corpus: Entry) -> CorpusSettings:
    return load_config({"corpora": {"corpus": corpus}}).corpora["corpus"]


def find_unused_name(section: str, name: str, used_names: UsedNames) -> str:
    """Return the first of name, name-2, name-3 and so on that is unused in `section`."""
    candidates = chain([name], (f"{name}-{number}" for number in count(2)))
    return next(candidate for candidate in candidates if (section, candidate) not in used_names)


def collect_used_names(output: Path) -> UsedNames:
    """Collect the names in results/ and in nearby configs, since results are stored by name.

    In subdirectories, only configs that `init` wrote count.
    """
    adjacent = [*Path().glob("*.y*ml"), *output.parent.glob("*.y*ml")]
    names = {(path.parent.name, path.name) for path in Path(paths.REPORT).parent.glob("*/*")}
    errors = InputError, OSError, yaml.YAMLError, AttributeError, LookupError, TypeError, ValueError
    for path in chain(adjacent, Path().glob("*/*.y*ml"), Path().glob("*/*/*.y*ml")):
        with suppress(*errors):
            if (text := path.read_bytes()).startswith(HEADING.strip().encode()) or path in adjacent:
                check_config_file(path)
                config = yaml.safe_load(text)
                for section in ("corpora", "experiments"):
                    names |= {(section, str(name)) for name in config.get(section) or ()}
                values = (corpus.get("annotations") for corpus in config["corpora"].values())
                names |= {("annotations", str(Path(value))) for value in values if value}
    # Some file systems ignore case.
    return {(section, name.lower()) for section, name in names}


def format_config(corpora: Entry, experiments: Entry, pending: Entry) -> str:
    """Return the config as YAML. Without `experiments`, the `pending` ones are a comment."""

    def dump(entry: Entry) -> str:
        # The copy shares no objects, so YAML writes no anchors.
        copy = json.loads(json.dumps(entry))
        return yaml.safe_dump(
            copy, sort_keys=False, default_flow_style=None, width=100, allow_unicode=True
        )

    if experiments:
        return HEADING + dump({"corpora": corpora, "experiments": experiments})
    hint = "Once there are labels, remove the # before what follows."
    comment = "".join(f"  # {line}\n" for line in [hint, *dump(pending).splitlines()])
    return f"{HEADING}{dump({'corpora': corpora})}experiments:\n{comment}"
