"""The turns that one of IEMOCAP's EmoEvaluation files describes."""

import re
from pathlib import Path
from typing import NamedTuple

from affectflow.core.types import Exclusion
from affectflow.errors import InputError

CLASS_OF_CODE = {
    "ang": "anger",
    "dis": "disgust",
    "exc": "excited",
    "fea": "fear",
    "fru": "frustration",
    "hap": "happiness",
    "neu": "neutral",
    "oth": "other",
    "sad": "sadness",
    "sur": "surprise",
}
TURN_ID = re.compile(r"Ses\d\d[FM]_(impro\d\d[ab]?|script\d\d_\db?)_[FM]\d{3}")
HEADING = re.compile(r"\[\s*(\d+\.?\d*)\s*-\s*(\d+\.?\d*)\s*\]\s+(\S+)\s+(\w+)")
DIMENSIONS = {"act": "activation", "val": "valence", "dom": "dominance"}
RATING = re.compile(r"\b(act|val|dom) *(\d+\.?\d*)", re.IGNORECASE)


class Turn(NamedTuple):
    id: str
    start: float
    """Seconds into the dialog."""
    code: str
    """The corpus's consensus label, such as `fru`, or `xxx` if there is none."""
    answers: list[list[str]]
    """The classes that each outside rater named."""
    ratings: list[tuple[str, str, float]]
    """Each outside rater's name, dimension and number."""

    @property
    def dialog(self) -> str:
        return self.id[:-5]

    @property
    def session(self) -> str:
        return self.id[:5]

    @property
    def speaker(self) -> str:
        """`Ses01F_impro01_M000` is the man's turn. The first F says who wore the markers."""
        return self.session + self.id[-4]

    @property
    def wears_markers(self) -> bool:
        return self.id.startswith(self.speaker)

    def get_rater_classes(self, merge_excited: bool) -> list[set[str]]:
        merged = {"excited": "happiness"} if merge_excited else {}
        return [{merged.get(name, name) for name in answer} for answer in self.answers]


def read_turns(path: Path) -> tuple[list[Turn], list[Exclusion]]:
    """Return the file's turns, and exclusions for those that cannot be parsed."""
    try:
        text = path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    turns, excluded = [], []
    for block in re.split(r"^[ \t]*(?=\[)", text, flags=re.MULTILINE)[1:]:
        heading, *lines = block.strip().split("\n")
        try:
            turns.append(_parse_turn(heading, lines))
        except ValueError as error:
            item = match[0] if (match := TURN_ID.search(heading)) else heading[:80]
            excluded.append(Exclusion(item, "", f"{error} in {path.name}"))
    if not turns and not excluded:
        excluded.append(Exclusion(path.name, "", "holds no line like [start - end] turn emotion"))
    return turns, excluded


def _parse_turn(heading: str, lines: list[str]) -> Turn:
    match = HEADING.match(heading)
    if not match or not TURN_ID.fullmatch(match[3]):
        raise ValueError("its line is not like [1.0 - 2.5] Ses01F_impro01_F000 neu")
    # C-F1 and C-M1 are the actors' self-assessments. A parenthesised comment is free text.
    categorical = [line.partition(":")[2] for line in lines if line.lstrip().startswith("C-E")]
    answers = [
        [_parse_class(word) for word in text.partition("(")[0].split(";") if word.strip()]
        for text in categorical
    ]
    rated = [line.strip().partition(":") for line in lines if line.lstrip().startswith("A-E")]
    ratings = [
        (rater.removeprefix("A-"), DIMENSIONS[code.lower()], float(number))
        for rater, _, text in rated
        for code, number in RATING.findall(text.partition("(")[0])
    ]
    return Turn(match[3], float(match[1]), match[4].lower(), answers, ratings)


def _parse_class(word: str) -> str:
    if name := CLASS_OF_CODE.get(word.strip().lower()[:3]):
        return name
    raise ValueError(f"a rater names the unknown class '{word.strip()}'")
