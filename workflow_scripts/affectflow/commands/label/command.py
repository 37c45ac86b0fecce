"""`affectflow label`: choose the segments and the question, and write the page."""

import itertools
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from affectflow.commands.label.clips import Clip, Item, encode_clips
from affectflow.commands.label.context import LabellingContext, PageRecord, load_context
from affectflow.commands.label.page import (
    Question,
    build_class_question,
    build_rating_question,
    infer_scale,
    render_page,
)
from affectflow.config.views import FaceView
from affectflow.core.scales import format_scale
from affectflow.core.types import Recording
from affectflow.corpora.annotations.long_tables import RESERVED_COLUMNS
from affectflow.corpora.schema import STRUCTURAL_COLUMNS
from affectflow.errors import InputError
from affectflow.media.file_types import escape_path
from affectflow.tables.cells import NUMBER
from affectflow.tables.reading import read_user_table
from affectflow.tables.times import is_timing_column

DEFAULT_CLIP_COUNT = 100
# In a long table, these columns identify the item, the rater and the time.
NON_TARGET_COLUMNS = {*STRUCTURAL_COLUMNS, *RESERVED_COLUMNS}
# A browser loads the page as one string, and Chromium limits strings to 512 MB.
MAX_PAGE_BYTES = 300 * 10**6


def write_page(flags: Namespace, snakemake: Sequence[str]) -> str:
    """Write the page for the `flags` that cli.py defines, and return the message for the user."""
    numbered = (Path(f"label-{number}.html") for number in itertools.count(1))
    output = flags.output or next(path for path in numbered if not path.exists())
    if output.exists():
        raise InputError(f"{output} exists already, and raters may be using it. Choose another.")
    if (flags.count is not None and flags.count < 1) or flags.seed < 0:
        raise InputError("--count must be 1 or more, and --seed 0 or more.")
    context = load_context(flags, snakemake)
    folded_target = context.target.casefold()
    records = [r for r in context.read_page_records() if r.target.casefold() == folded_target]
    question = _build_question(context, flags, records[-1] if records else None)
    sent_ids = set() if flags.labelled else {name for r in records for name in r.segments}
    rows = _sample_segments(context, flags, sent_ids)
    clips, errors = encode_clips(_locate_items(rows, context, not flags.no_video))
    if not clips:
        raise InputError(f"none of the {len(rows)} items can be played. {errors[0]}")
    page = render_page(question, clips).encode(errors="backslashreplace")
    if len(page) > MAX_PAGE_BYTES:
        raise InputError(f"a browser could not open {len(page) / 1e6:.0f} MB. Lower --count.")
    output.parent.mkdir(parents=True, exist_ok=True)
    with output.open("xb") as file:
        file.write(page)
    segments = [clip.item.segment for clip in clips]
    classes = [] if question.scale else [choice.text for choice in question.choices]
    scale = list(question.scale) if question.scale else None
    context.add_page_record(PageRecord(question.target, classes, scale, segments))
    contents = _describe_clips(clips, context, flags.labelled)
    summary = f"Wrote {output} ({len(page) / 1e6:.1f} MB), with {contents}."
    if sent_ids:
        overlap = "them too" if sent_ids & {*segments} else "none of them"
        summary += f" Earlier pages hold {overlap}."
    next_steps = _list_next_steps(context, flags.configfile)
    return escape_path("\n".join([*errors, summary, _describe_question(question), *next_steps]))


def _build_question(
    context: LabellingContext, flags: Namespace, previous: PageRecord | None
) -> Question:
    """Follow the flags, else the last page, else the corpus. Existing labels must stay valid."""
    target, spec, classes, scale = context.target, context.spec, flags.classes, flags.scale
    if target.casefold() in NON_TARGET_COLUMNS or is_timing_column(target) or "votes_" in target:
        raise InputError(f"'{target}' is no label. Ask for another --target.")
    has_labels, is_rated = context.is_labelled.any(), spec.target_type == "ratings"
    has_type = has_labels or context.target_type or context.classes or spec.value_range
    if has_type and (classes if is_rated else scale):
        actual, flag = ("ratings", "--classes") if is_rated else ("classes", "--scale")
        raise InputError(
            f"'{target}' holds {actual}, which the answers to {flag} would be mixed with. Give "
            "them a name of their own, as in --target arousal."
        )
    fixed_scale = spec.value_range or (previous.scale if previous and has_labels else None)
    if scale and fixed_scale and tuple(scale) != tuple(fixed_scale):
        raise InputError(
            f"'{target}' is rated from {format_scale(*fixed_scale)}. For another scale, give "
            "another --target."
        )
    if not (classes or scale) and previous and (not has_type or is_rated == bool(previous.scale)):
        classes, scale = previous.classes, list(fixed_scale or previous.scale or ())
    if not (classes or scale):
        model = None if has_labels else context.read_model()
        calibration = model.calibration if model and not context.classes else None
        ends = calibration.value_range if calibration else None
        if is_rated or ends:
            if not (fixed_scale or ends):
                raise InputError(
                    f"nothing states the scale of '{target}'. Give it, as in --scale 1 9."
                )
            scale = list(fixed_scale or infer_scale(np.array(ends)))
        classes = context.classes or list(spec.classes) or (model.classes if model else [])
    if scale:
        return build_rating_question(target, (scale[0], scale[1]), flags.question)
    # Numbers are classes only if the manifest already uses them as codes.
    if classes and all(map(NUMBER.fullmatch, classes)) and not has_labels:
        raise InputError(
            "numbers in a rater's table are read as ratings. Name the classes in words, or ask "
            "for ratings with --scale."
        )
    return build_class_question(target, classes or [], flags.question)


def _sample_segments(
    context: LabellingContext, flags: Namespace, sent_ids: set[str]
) -> pd.DataFrame:
    """Sample and shuffle segments, preferring those not yet sent, and then label_next.csv."""
    labelled, seed = flags.labelled, flags.seed
    pool = _shuffle_rows(context.segments[context.is_labelled == labelled], seed)
    if pool.empty:
        remedy = "Leave out --labelled" if labelled else "For another rater's view, add --labelled"
        cause = "no segment has" if labelled else "every segment has"
        raise InputError(f"in '{context.corpus_name}', {cause} a '{context.target}'. {remedy}.")
    if len(unsent := pool[~pool["segment"].isin(sent_ids)]):
        pool = unsent
    suggestions: list[str] = []
    if context.label_next_path and not (flags.random or labelled):
        ranking = read_user_table(context.label_next_path, ["segment"]).get("segment", pd.Series())
        suggestions = ranking[ranking.isin(pool["segment"])].drop_duplicates().tolist()
    count = flags.count or min(len(suggestions), DEFAULT_CLIP_COUNT) or DEFAULT_CLIP_COUNT
    pool = pool.assign(suggested=pool["segment"].isin(suggestions[:count]))
    sample = pool.sort_values("suggested", ascending=False, kind="stable")[:count]
    return _shuffle_rows(sample, seed)


def _shuffle_rows(rows: pd.DataFrame, seed: int) -> pd.DataFrame:
    return rows.iloc[np.random.default_rng(seed).permutation(len(rows))]


def _locate_items(rows: pd.DataFrame, context: LabellingContext, with_video: bool) -> list[Item]:
    """Look up the media files of the segments in `rows`, which has a `suggested` column."""
    by_id = {recording.id: recording for recording in context.inventory.recordings}
    # A reader may give a segment's recording another name.
    by_file = {r.files.get("audio"): r for r in context.inventory.recordings}
    regions = {view.region for view in context.corpus.views.values() if isinstance(view, FaceView)}
    region = regions.pop() if len(regions) == 1 else (0, 0, 1, 1)
    items = []
    columns = ["segment", "recording", "file", "start", "end", "suggested", "speaker"]
    for segment, name, file, start, end, *fields in rows[columns].itertuples(index=False):
        recording = by_id.get(name) or by_file.get(file) or Recording(name, {})
        audio = recording.files.get("audio")
        video = recording.files.get("video") if with_video else None
        items.append(Item(segment, start, end, audio, recording.channel, video, region, *fields))
    return items


def _describe_clips(clips: list[Clip], context: LabellingContext, labelled: bool) -> str:
    suggested = sum(clip.item.suggested for clip in clips)
    counts = {
        f"from the top of {context.label_next_path}": suggested,
        f"{'labelled' if labelled else 'unlabelled'} ones drawn at random": len(clips) - suggested,
    }
    video_count = sum(clip.media_type.startswith("video") for clip in clips)
    sources = " and ".join(f"{count} {kind}" for kind, count in counts.items() if count)
    videos = f". {video_count} have video" if video_count else ""
    return f"clips of '{context.corpus_name}': {sources}{videos}"


def _describe_question(question: Question) -> str:
    if question.scale:
        low, high = question.scale
        return f"It asks for '{question.target}' from {low:g} to {high:g}; --scale changes that."
    classes = ", ".join(choice.text for choice in question.choices)
    return f"It asks for '{question.target}', one of: {classes}; --classes changes those."


def _list_next_steps(context: LabellingContext, configfile: Path) -> list[str]:
    path = context.corpus.annotations
    if path and not path.is_file():
        instruction = f"Put the tables that they save in the folder {path}"
    else:
        moved = f", move {path} there too" if path else ""
        instruction = (
            f"Put the tables that they save in a new folder, such as annotations{moved}, give "
            f"'{context.corpus_name}' the line `annotations: annotations` in {configfile}"
        )
    hint = (
        f"No experiment learns '{context.target}' yet. Add one then, such as `{{corpus: "
        f"{context.corpus_name}, protocol: train, target: {context.target}}}`."
    )
    return [
        "It holds recordings, so send it only to raters who may have them. Several can get the "
        "same page.",
        f"{instruction}, and run again.",
        *([] if context.experiment else [hint]),
    ]
