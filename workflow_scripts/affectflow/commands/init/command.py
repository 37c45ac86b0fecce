"""`affectflow init`: write a config with the experiments that a corpus's labels allow."""

import shlex
from argparse import Namespace
from collections.abc import Mapping
from contextlib import ExitStack

import pandas as pd

from affectflow import CONFIG
from affectflow.commands.init.config import (
    Entry,
    collect_used_names,
    find_unused_name,
    format_config,
    parse_corpus,
)
from affectflow.commands.init.corpora import (
    adopt_model_views,
    choose_views,
    resolve_borrow_from,
    scan_entry,
)
from affectflow.commands.init.corpus_summary import CorpusSummary
from affectflow.commands.init.snakefile import write_snakefile
from affectflow.commands.init.user_corpus import build_user_corpus
from affectflow.core.files import write_text
from affectflow.datasets.labels import build_targets
from affectflow.errors import InputError
from affectflow.experiments.registry import split_speakers
from affectflow.media.file_types import escape_path
from affectflow.workflow.config import load_config
from affectflow.workflow.paths import CORPUS_REPORT, LABELS, REPORT
from affectflow.workflow.sources import resolve_sources

# By experiment name, the settings to try. The first that passes validation is written.
CANDIDATES: dict[str, list[Entry]] = {
    "few_labels": [{"protocol": "ssl", "labels_per_class": count} for count in (20, 10, 5, 2)],
    "disagreement": [{"protocol": "soft_labels"}],
}


def write_config(flags: Namespace) -> str:
    """Write the config, the annotations directory, and any manifest and Snakefile.

    An error leaves none of them. cli.py defines the `flags`. Return the message for the user.
    """
    if flags.output.exists():
        raise InputError(f"{flags.output} exists already. Move it, or choose another --output.")
    with ExitStack() as rollback:
        messages = _write_files(flags, rollback)
        rollback.pop_all()
    return escape_path("\n".join(messages))


def _write_files(flags: Namespace, rollback: ExitStack) -> list[str]:
    used = collect_used_names(flags.output)
    name, corpus, inventory, messages = build_user_corpus(flags, used, rollback)
    default_views = choose_views(inventory.recordings)
    corpus["views"], is_robust = adopt_model_views(flags.borrow_from, default_views)
    reserved = used | {("corpora", name)}
    sources, models = resolve_borrow_from(flags.borrow_from, corpus["views"], reserved)
    corpora = {name: corpus, **sources}
    summary = CorpusSummary(name, corpus, inventory)
    tables = {name: summary.segments}
    for key, entry in sources.items():
        tables[key] = CorpusSummary(key, entry, scan_entry(entry)).segments
    target, shared = summary.choose_target(flags)
    messages += summary.describe_labels(target, shared.get("target_type") == "ratings")
    labels = summary.get_values(target)
    is_labelled = len(labels) > 0 or summary.settings.has_traces

    shared |= {"borrow_from": [*sources, *models]} if flags.borrow_from else {}
    if sources and not is_labelled:
        # The model is then fitted on the source corpora alone, so one must have all of its views.
        views = max((list(source["views"]) for source in sources.values()), key=len)
        shared |= {"views": views} if len(views) < len(corpus["views"]) else {}
    train: Entry = {"protocol": "train"} | ({} if is_robust else {"robust": False})
    feasible, rejections = _select_experiments(name, corpora, tables, shared, train)
    model = {find_unused_name("experiments", "model", used): {"corpus": name} | train | shared}
    experiments = {find_unused_name("experiments", key, used): feasible[key] for key in feasible}
    # The number of labelled segments is unknown until the recordings are segmented.
    may_be_feasible = summary.settings.segmentation != "given" and labels.nunique() > 1
    # `affectflow label` reads the classes from the experiment.
    if (may_be_feasible and not experiments) or (flags.classes and not (is_labelled or sources)):
        experiments = model
    elif not experiments and (sources or (flags.borrow_from and is_labelled)):
        raise InputError(rejections["model"])
    elif is_labelled:
        messages += rejections.values()
    rollback.callback(flags.output.unlink, missing_ok=True)
    write_text(flags.output, format_config(corpora, experiments, model))

    if used:
        messages.append(
            f"Another config is in use here, so this one's names are its own: "
            f"{', '.join([*corpora, *experiments])}. {REPORT} is of the config that ran last; "
            f"{CORPUS_REPORT.format(corpus=name)} will stay this one's."
        )
    messages.append(f"Wrote {flags.output}, for the format {corpus['format']}.")
    messages.append(write_snakefile(flags.output))
    option = "" if flags.output == CONFIG else f" --configfile {shlex.quote(str(flags.output))}"
    if sources and not is_labelled:
        labels_path = LABELS.format(experiment=[*experiments][-1])
        messages.append(f"There are no labels, so {labels_path} will be a first estimate.")
    if is_labelled or sources:
        messages.append("Run it with:")
    else:
        messages += _explain_labelling(flags, target, summary.other_columns, option)
    return [*messages, f"  affectflow run{option}"]


def _explain_labelling(flags: Namespace, target: str, columns: list[str], option: str) -> list[str]:
    """Tell the user how to get labels for `target`, or how to learn one of `columns` instead."""
    status = "There are no labels yet."
    if columns:
        status = (
            f"No column is named '{target}', but there are: {', '.join(columns)}. To learn one, "
            f"delete {flags.output} and start again with --target {shlex.quote(columns[0])}, "
            "adding --ratings for numbers on a scale."
        )
    question = f" --target {shlex.quote(flags.target)}" if flags.target else ""
    question += " --scale 1 9" if flags.ratings else " --classes angry happy neutral"
    return [
        f"{status} For a first estimate without any label, give `init` other corpora "
        "with --borrow-from. To label a sample by ear:",
        f"  affectflow label{option}{'' if flags.classes else question}",
        "Once the raters' tables are in:" if flags.classes else "To extract features meanwhile:",
    ]


def _select_experiments(
    name: str, corpora: Entry, tables: Mapping[str, pd.DataFrame], shared: Entry, train: Entry
) -> tuple[dict[str, Entry], dict[str, str]]:
    """Return the feasible experiments on the corpus `name`, and why each other one is rejected.

    `shared` has the settings of all experiments, and `train` those of the one that stores a model.
    """
    settings = parse_corpus(corpora[name])
    if settings.has_traces:
        # Traces label segments that do not exist yet, so nothing can be validated.
        is_rated = settings.segmentation == "windows" or shared.get("target_type") == "ratings"
        title, entry = ("model", train) if is_rated else ("few_labels", {"protocol": "ssl"})
        return {title: {"corpus": name} | entry | shared}, {}
    experiments, rejections = {}, {}
    for title, candidates in (CANDIDATES | {"model": [train]}).items():
        labels = None
        for entry in ({"corpus": name} | candidate | shared for candidate in candidates):
            margin = {}
            if settings.segmentation != "given" and "labels_per_class" in entry:
                # Some labelled intervals may turn out to contain no speech.
                margin = {"labels_per_class": int(entry["labels_per_class"]) + 2}
            try:
                config = load_config({"corpora": corpora, "experiments": {"tried": entry | margin}})
                experiment = config.experiments["tried"]
                # A title's candidates differ only in `labels_per_class`, so they share the labels.
                if labels is None:
                    sources = resolve_sources(config, "tried", {k: {"audio": {}} for k in corpora})
                    labels = build_targets(sources, tables, experiment).labels
                split_speakers(experiment, labels)
            except InputError as error:
                rejections[title] = f"No `protocol: {entry['protocol']}` experiment: {error}"
            else:
                experiments[title] = entry
                rejections.pop(title, None)
                break
    return experiments, rejections
