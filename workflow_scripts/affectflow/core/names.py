"""Normalisation of spelling variants of label, speaker and rater names."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from functools import cache

import pandas as pd

from affectflow.errors import InputError

# R writes NA for a missing value, while to a rater None may well be a class.
MISSING_SPELLINGS = {"na", "n/a", "n.a", "nan", "none", "null", "?", "-", "--", "-99", "-999"}
# Placeholders such as `unknown` or `TBD`, which are neither a class nor a speaker.
PLACEHOLDER = re.compile(
    r"[<\[(]?(speaker[ _])?(unk(nown)?|unidentified|unlabell?ed|unassigned|undefined|tbd|todo"
    r"|\?\?+)([ _]speaker)?([ _]?\d+)?[>\])]?|<na>"
)
# An event marker, or a list or an object that a program wrote as JSON.
NO_CLASS = re.compile(r"""start|stop|begin|end|onset|offset|\[\s*["'{].*|\{\s*["'].*""")
BACKUP = re.compile(r"(?i)(?<![^\W_])(old|backups?|bak|archived?|previous|copy)(?![^\W\d_])")
INVISIBLE_CHARACTERS = "\u00ad\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufeff"
CHANNELS = {"": 0, "left": 1, "l": 1, "right": 2, "r": 2}


@cache
def normalise_label(label: str) -> str:
    """Return the key that spellings of a label share: `Happy.` and `happy`, `+1,50` and `1.5`."""
    key = re.sub(r"^\+(?=[\d.,]+$)", "", _normalise_text(label)).replace("\N{MINUS SIGN}", "-")
    if re.fullmatch(r"-?\d+[.,]\d+", key):
        return key.replace(",", ".").rstrip("0").rstrip(".")
    return key.removesuffix(".") or key


@cache
def normalise_speaker(name: str) -> str:
    """Return the key that spellings of a speaker share: `03`, `3` and `3.0`, `Anna ` and `anna`."""
    # Speakers 1.1 and 1.10 are two people.
    return re.sub(r"(?<!\d)0+(?=\d)", "", re.sub(r"^(\d+)[.,]0+$", r"\1", _normalise_text(name)))


def is_same_speaker(speaker: str, name: str) -> bool:
    """Return whether `name` is `speaker`, who may have a scope, as in `visit1/child`."""
    speaker_key, name_key = normalise_speaker(speaker), normalise_speaker(name)
    return speaker_key == name_key or speaker_key.endswith(f"/{name_key}")


def parse_channel(name: str) -> int | None:
    """Return the 1-based channel for `2`, `right` or `R`, 0 for a blank (all), or else None."""
    key = normalise_speaker(name)
    return int(key) if key.isdecimal() else CHANNELS.get(key)


def unify_labels(cells: pd.Series) -> pd.Series:
    """Map each label to its shortest lower-case spelling, and blanks to NaN."""
    return _unify_spellings(
        cells, normalise_label, lambda text: (len(text), text != text.lower(), text)
    )


def unify_speakers(cells: pd.Series) -> pd.Series:
    """Map each speaker to one spelling, preferring that with leading zeros."""
    return _unify_spellings(
        cells, normalise_speaker, lambda text: ("." in text, -text.count("0"), len(text), text)
    )


def refuse_backups(answers: pd.DataFrame) -> None:
    """Raise `InputError` if a path or a tier gives a `rater` a name such as `old`.

    A name in a table's column `rater` is a person's, such as Bak.
    """
    rows = answers[["rater", "source", "is_tier"]].drop_duplicates().itertuples(index=False)
    names = (rater for rater, source, is_tier in rows if is_tier or rater in source)
    for name in filter(BACKUP.search, names):
        raise InputError(
            f"the annotations in '{name}' would count as a rater's, but look like an earlier copy. "
            "Move them out of `annotations`, or rename them."
        )


def unify_raters(
    names: pd.Series, browser_ids: pd.Series, items: pd.Series
) -> tuple[pd.Series, list[str]]:
    """Return one name for each rater, and notes. Case is ignored, but `01` is not `1`.

    Two browsers in which one name answered the same item are two people: `anna` and `anna (2)`.
    """
    raters = _unify_spellings(
        names, lambda name: _normalise_text(name).removesuffix("."), lambda name: (name,)
    ).fillna("")
    pages = pd.DataFrame({"rater": raters, "id": browser_ids, "item": items})[browser_ids != ""]
    notes = []
    for rater, answers in pages.groupby("rater"):
        items_by_person: list[set[str]] = []
        for _, rows in answers.groupby("id"):
            answered = set(rows["item"])
            is_free = [answered.isdisjoint(person_items) for person_items in items_by_person]
            if (person := [*is_free, True].index(True)) == len(items_by_person):
                items_by_person.append(set())
            items_by_person[person] |= answered
            raters[rows.index] = f"{rater} ({person + 1})" if person else rater
        if len(items_by_person) > 1:
            notes.append(
                f"The name '{rater}' answered the same clips in {len(items_by_person)} browsers, "
                "so it counts as that many raters. If it is one person, keep only their last file."
            )
    return raters, notes


def find_speakers(requested: Iterable[str], available: Iterable[str]) -> list[str]:
    """Return the corpus's spelling of each `requested` speaker, or raise `InputError`."""
    by_key = {normalise_speaker(name): name for name in sorted(set(available))}
    if unmatched := [name for name in requested if normalise_speaker(name) not in by_key]:
        formatted = ", ".join(list(by_key.values())[:40])
        raise InputError(
            f"unknown test speaker {', '.join(unmatched)}. The corpus has: {formatted}."
        )
    return sorted({by_key[normalise_speaker(name)] for name in requested})


def find_missing_labels(
    texts: Iterable[str], missing_labels: list[str] | None
) -> tuple[list[str], list[str]]:
    """Return the `texts` that denote a missing label, and those that are ambiguous."""
    keys = {text: normalise_label(text) for text in texts}
    declared = {"", *map(normalise_label, missing_labels or ())}
    if missing_labels == []:
        return [text for text, key in keys.items() if not key], []
    missing = [text for text, key in keys.items() if key in declared or PLACEHOLDER.fullmatch(key)]
    return missing, [
        text
        for text, key in keys.items()
        if key not in declared
        and (NO_CLASS.fullmatch(key) or (missing_labels is None and key in MISSING_SPELLINGS))
    ]


def is_placeholder(speaker: str) -> bool:
    """Return whether an annotation's name for a speaker means that nobody was identified."""
    key = normalise_speaker(speaker)
    return key in MISSING_SPELLINGS or bool(PLACEHOLDER.fullmatch(key))


def describe_ambiguous_label(text: str) -> str:
    if NO_CLASS.fullmatch(normalise_label(text)):
        return (
            f"'{text[:80]}' looks like an event marker or JSON, and not like a class. Give each "
            "interval one row, with its `start`, `end` and plain label. If it is a class, give "
            "the corpus `missing_labels: []`."
        )
    return (
        f"'{text}' could be a name or a missing value. Give the corpus "
        f'`missing_labels: ["{text}"]` if it is missing, or `missing_labels: []` if it is a name. '
        "(For `affectflow init`: --missing-labels.)"
    )


def describe_invalid_channel(text: str) -> str:
    return (
        f"'{text}' is no channel. Write 1 for the first, or left and right. Rename the column if "
        "it is something else."
    )


def _normalise_text(text: str) -> str:
    visible = re.sub(f"[{INVISIBLE_CHARACTERS}]", "", unicodedata.normalize("NFKC", text))
    return " ".join(visible.split()).casefold()


def _unify_spellings(
    cells: pd.Series, key: Callable[[str], str], preference: Callable[[str], tuple]
) -> pd.Series:
    codes, uniques = cells.array.factorize()
    texts = uniques.tolist()
    spellings = sorted(filter(str.strip, texts), key=preference)
    by_key: dict[str, str] = {}
    spelling = {text: by_key.setdefault(key(text), text.strip()) for text in spellings}
    unified = pd.array([spelling.get(text) for text in texts], dtype="str")
    return pd.Series(unified.take(codes, allow_fill=True), cells.index, name=cells.name)
