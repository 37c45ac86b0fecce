"""Every name in the registries resolves, and every settings class has an entry."""

from pkgutil import resolve_name
from typing import get_args, get_protocol_members

import pytest

from affectflow.config.corpora import AnyCorpus
from affectflow.config.views import AnyView
from affectflow.corpora.inventory import Reader
from affectflow.corpora.registry import READERS
from affectflow.experiments.registry import PROTOCOLS
from affectflow.features.base import Fetcher
from affectflow.features.registry import EXTRACTORS
from affectflow.workflow.config import AnyExperiment


def iter_names(value):
    if isinstance(value, dict | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from iter_names(item)
    elif str(value).startswith("affectflow."):
        yield value


@pytest.mark.parametrize("name", sorted(set(iter_names((READERS, EXTRACTORS, PROTOCOLS)))))
def test_name_resolves(name):
    implementation = resolve_name(name)
    if ":" in name:
        assert callable(implementation)
    else:
        protocol = Reader if name in READERS.values() else Fetcher
        assert get_protocol_members(protocol) <= set(dir(implementation))


@pytest.mark.parametrize(
    "union, registry", [(AnyCorpus, READERS), (AnyView, EXTRACTORS), (AnyExperiment, PROTOCOLS)]
)
def test_every_settings_class_has_an_entry(union, registry):
    classes, field = get_args(union)
    tags = {model.model_fields[field.discriminator].default for model in get_args(classes)}
    assert tags == registry.keys() - {"speech"}
