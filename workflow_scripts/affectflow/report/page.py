"""Render the report as one self-contained HTML page, and word its methods paragraphs."""

import base64
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import jinja2

from affectflow.config.corpora import CorpusSettings
from affectflow.core.job_metadata import JobMetadata
from affectflow.features.registry import describe_extractor
from affectflow.report.glossary import find_terms


def render_page(
    experiments: list[dict[str, Any]], corpora: list[dict[str, Any]], **context: Any
) -> str:
    """`context` has `synthetic`, `versions`, `config` and, after a failure, `omitted`."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["base64"] = lambda text: base64.b64encode(text.encode()).decode()
    headings = [experiment["headline"].measure for experiment in experiments]
    return environment.get_template("page.html").render(
        stylesheet="page.css",
        experiments=experiments,
        corpora=corpora,
        metric_terms=find_terms(" ".join(headings)),
        terms=find_terms(" ".join(_iter_texts([experiments, corpora]))),
        **context,
    )


def _iter_texts(content: object) -> Iterator[str]:
    """Yield every string nested in `content`, except SVG source."""
    if isinstance(content, str):
        yield content
    elif isinstance(content, dict):
        yield from _iter_texts([value for key, value in content.items() if key != "svg"])
    elif isinstance(content, list | tuple):
        for part in content:
            yield from _iter_texts(part)


def describe_features(
    corpora: Mapping[str, CorpusSettings], metadata: dict[str, JobMetadata]
) -> str:
    """Return how the segments and the views in `metadata` were made, for a methods paragraph."""
    corpus = next(iter(corpora.values()))
    segmentation = _describe_segmentation(corpus)
    if any(_describe_segmentation(other) != segmentation for other in corpora.values()):
        segmentation = " ".join(
            f"In {name}: {_describe_segmentation(other)}" for name, other in corpora.items()
        )
    elif len(corpora) > 1:
        segmentation = segmentation.replace("The corp", "Each corp")
        segmentation = f"The corpora were {', '.join(corpora)}. {segmentation}"
    descriptions = [
        f"{name} ({metadata[name].columns:,} features), "
        + describe_extractor(view, metadata[name].resolved_settings)
        for name, view in corpus.views.items()
        if name in metadata
    ]
    return f"{segmentation} The views were: {'; '.join(descriptions)}."


def describe_selection(
    classes: dict[str, list[str]] | None, where: dict[str, list[str]], lenders: list[str]
) -> str:
    """Return the sentences on an experiment's `where`, `classes` and `borrow_from`."""
    sentences = []
    if where:
        conditions = [f"whose {key} was {' or '.join(values)}" for key, values in where.items()]
        sentences.append(f"We kept the segments {' and '.join(conditions)}.")
    if classes:
        names = [f"{n} ({', '.join(aliases)})" if aliases else n for n, aliases in classes.items()]
        sentences.append(f"The classes were {', '.join(names)}; items of others were left out.")
    if lenders:
        sentences.append(
            f"The recommended model (auto) borrowed summaries of the labelled items of "
            f"{', '.join(lenders)}; as a control, it was also trained without them."
        )
    return " ".join(sentences)


def _describe_segmentation(corpus: CorpusSettings) -> str:
    vad, windows = corpus.vad, corpus.windows
    return {
        "given": "The corpus's own segments were used.",
        "vad": f"Recordings were cut by Silero's voice activity detector into segments of "
        f"{vad.min_length:g} to {vad.max_length:g} s, at pauses of {vad.min_gap:g} s or more.",
        "windows": f"Recordings were cut into windows of {windows.length:g} s, one every "
        f"{windows.step:g} s.",
    }[corpus.segmentation]
