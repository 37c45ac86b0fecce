"""The question that a rater is asked, its keyboard shortcuts, and the HTML page."""

import base64
import math
import re
import secrets
import string
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import jinja2
import numpy as np
import pandas as pd

from affectflow.commands.label.clips import Clip
from affectflow.core.formatting import format_count
from affectflow.core.item_codes import compute_content_id, encode_item
from affectflow.core.names import unify_labels
from affectflow.corpora.schema import MAX_CLASSES
from affectflow.errors import InputError
from affectflow.tables.writing import FORMULA_START

SHORTCUT_KEYS = "1234567890" + string.ascii_lowercase

Scale = tuple[float, float]


class Button(NamedTuple):
    key: str
    text: str


class Question(NamedTuple):
    target: str
    text: str
    choices: list[Button]
    """A scale without choices gets a slider, which moves by `step`."""
    scale: Scale | None = None
    step: float = 1


def build_class_question(target: str, classes: Sequence[str], text: str | None) -> Question:
    """Build a question with one button per distinct class. `text` replaces the default wording."""
    names = list(unify_labels(pd.Series(classes, dtype="str")).dropna().unique())
    for name in (name for name in names if ";" in name):
        raise InputError(f"the class '{name}' has a semicolon, which would split a rater's vote.")
    if not 2 <= len(names) <= MAX_CLASSES:
        raise InputError(
            f"a rater needs 2 to {MAX_CLASSES} classes to choose from, and '{target}' has "
            f"{len(names)}. Name them, as in --classes angry happy neutral, or give a scale to "
            "rate on, as in --scale 1 9."
        )
    # An integer class is its own shortcut, and a digit is never the shortcut of another number.
    integers = {name for name in names if re.fullmatch(r"-?[0-9]+", name)}
    spare_keys = iter(string.ascii_lowercase if integers else SHORTCUT_KEYS)
    choices = [Button(name if name in integers else next(spare_keys, ""), name) for name in names]
    subject = "describes the speaker best" if target == "label" else f"{target} fits best"
    return Question(target, text or f"Which {subject}?", choices)


def build_rating_question(target: str, scale: Scale, text: str | None) -> Question:
    """Build a question with buttons for a short integer `scale`, and otherwise with a slider."""
    low, high = scale
    if not (low < high and math.isfinite(high - low)):
        raise InputError(f"a scale goes from low to high, as in --scale 1 9, not {low:g} {high:g}.")
    subject = "the speaker" if target == "label" else f"the speaker's {target}"
    text = text or f"Rate {subject} from {low:g} (lowest) to {high:g} (highest)."
    points = range(int(low), int(high) + 1)
    # From -1 to 1 is a continuum, and from 1 to 3 is not.
    if low % 1 == high % 1 == 0 and low > -10 and 1 < high <= 10 and 3 <= len(points) <= 11:
        return Question(target, text, [Button(str(point), str(point)) for point in points], scale)
    return Question(target, text, [], scale, 10.0 ** round(math.log10((high - low) / 100)))


def infer_scale(ratings: np.ndarray) -> Scale:
    """Return the conventional (low, high) scale that most plausibly contains `ratings`."""
    low, high = float(ratings.min()), float(ratings.max())
    if (ratings % 1 == 0).all() or (low >= 1 and high <= 10):
        if low < 0:
            high = max(-low, high)
            return (-high, high) if high <= 10 else (-_round_up(high), _round_up(high))
        if high <= 10:
            return min(math.floor(low), 1), max(math.ceil(high), 2)
    bound = _round_up(max(-low, high))
    return -bound if low < 0 else 0, bound


def _round_up(value: float) -> float:
    """Return the first of 1, 5, 10, 50, 100 and so on that is at least `value`."""
    bounds = (factor * 10**power for power in range(400) for factor in (1, 5))
    return next(bound for bound in bounds if bound >= value)


def render_page(question: Question, clips: Sequence[Clip]) -> str:
    """Return a self-contained page that reveals no file name, speaker, segment or label."""
    get_content_id = cache(compute_content_id)

    def serialise_clip(clip: Clip) -> dict[str, object]:
        item = clip.item
        content_id = get_content_id(item.audio or item.video)
        return {
            "item": encode_item(content_id, item.channel, item.speaker, item.start, item.end),
            "suggested": item.suggested,
            "seconds": round(item.end - item.start, 1),
            "type": clip.media_type,
            "media": base64.b64encode(clip.media).decode(),
        }

    study = {
        # Separates this page's answers from other pages', in localStorage and in file names.
        "name": secrets.token_hex(4),
        "target": question.target,
        "values": [choice.text for choice in question.choices],
        "scale": question.scale,
        "step": question.step,
        "formulaStart": FORMULA_START,
        "clips": [serialise_clip(clip) for clip in clips],
    }
    minutes = max(round(sum(clip.item.end - clip.item.start for clip in clips) / 60), 1)
    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    environment = jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
    )
    return environment.get_template("page.html").render(
        study=study,
        question=question,
        minutes=format_count(minutes, "minute"),
        has_video=any(clip.media_type.startswith("video") for clip in clips),
        nonce=secrets.token_hex(16),
    )
