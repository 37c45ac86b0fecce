"""Print docs/config.md from the settings' docstrings and defaults."""

import json
from collections import defaultdict
from typing import Literal, get_args, get_origin

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from affectflow.config.corpora import AnyCorpus, CorpusSettings
from affectflow.config.experiments import ExperimentSettings
from affectflow.config.views import AnyView
from affectflow.workflow.config import AnyExperiment, Config

INTRODUCTION = """\
# Config reference

A config is a YAML file. Each setting is shown here with its default, if it has one, and `make docs`
writes this page from the code. Paths are relative to the folder in which you run affectflow. The
names that you choose may hold letters, digits, `_`, `-` and `.`. Indented settings are nested, so
`vad.min_gap` is written `vad: {min_gap: 0.3}`. [The glossary](glossary.md) explains the terms.
"""
DISCRIMINATORS = ("format", "extractor", "protocol")


def iter_entries(model, base=None):
    """Yield a list item for each setting of `model`, except those inherited from `base`."""
    for name, field in model.model_fields.items():
        name = field.alias or name
        inherited = base and base.model_fields.get(name)
        if name in DISCRIMINATORS or (inherited and inherited.description == field.description):
            continue
        if isinstance(field.default, BaseModel):
            nested = (f"  {item}" for item in iter_entries(type(field.default)))
            yield "\n".join([f"- `{name}`:", *nested])
        else:
            yield f"- {format_default(name, field)} {format_description(model, field)}"


def format_default(name, field):
    if field.is_required():
        return f"`{name}` (required)."
    default_text = json.dumps(to_jsonable_python(field.default)).replace('"', "")
    return f"`{name}`." if field.default in (None, [], {}) else f"`{name}: {default_text}`."


def format_description(model, field):
    """Return the docstring, and any choices that neither it, the default nor `methods` names."""
    text = " ".join(field.description.split())
    defaults = field.default if isinstance(field.default, list) else [field.default]
    methods = model.model_fields.get("methods")
    method_choices = (
        list(iter_choices(methods.annotation)) if methods and methods is not field else []
    )
    missing_choices = [
        f"`{choice}`"
        for choice in dict.fromkeys(iter_choices(field.annotation))
        if f"`{choice}`" not in text and choice not in [*defaults, *method_choices]
    ]
    prefix = "Choices" if field.is_required() else "Other choices"
    return f"{text} {prefix}: {', '.join(missing_choices)}." if missing_choices else text


def iter_choices(annotation):
    for part in get_args(annotation):
        yield from [part] if get_origin(annotation) is Literal else iter_choices(part)


def format_section(title, items):
    return "\n".join([title, "", *items, ""])


def iter_union_sections(union, discriminator, base=None):
    """Yield a section per member of `union` that has settings. A shared setting appears once."""
    models = {
        model.model_fields[discriminator].default: model for model in get_args(get_args(union)[0])
    }
    names_by_item = defaultdict(list)
    for name, model in models.items():
        for item in iter_entries(model, base):
            names_by_item[item].append(name)
    if without_settings := [
        name
        for name in models
        if not any(name in model_names for model_names in names_by_item.values())
    ]:
        heading = format_heading(discriminator, without_settings)
        yield f"With {heading}, there is nothing more to set.\n"
    for names in sorted(dict.fromkeys(map(tuple, names_by_item.values())), key=len):
        items = [item for item, model_names in names_by_item.items() if tuple(model_names) == names]
        purpose = (
            [models[names[0]].__doc__, ""] if discriminator == "protocol" and not names[1:] else []
        )
        yield format_section(f"### {format_heading(discriminator, names)}", [*purpose, *items])


def format_heading(discriminator, names):
    *first, last = [f"`{discriminator}: {names[0]}`", *(f"`{name}`" for name in names[1:])]
    return f"{', '.join(first)} or {last}" if first else last


def render_reference():
    parts = [
        INTRODUCTION,
        format_section("## Top level", iter_entries(Config)),
        format_section("## A corpus", iter_entries(CorpusSettings)),
        *iter_union_sections(AnyCorpus, "format", CorpusSettings),
        "## A view\n\n[Segments and features](features.md) describes the extractors.\n",
        *iter_union_sections(AnyView, "extractor"),
        format_section("## An experiment", iter_entries(ExperimentSettings)),
        *iter_union_sections(AnyExperiment, "protocol", ExperimentSettings),
    ]
    return "\n".join(parts)


if __name__ == "__main__":
    print(render_reference(), end="")
