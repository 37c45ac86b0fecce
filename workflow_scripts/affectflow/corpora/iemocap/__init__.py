"""IEMOCAP (Busso et al. 2008) as released: a recording a turn, with every outside rater's vote."""

import os
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from affectflow.config.corpora import IemocapCorpus
from affectflow.core.types import Exclusion, Recording
from affectflow.core.votes import AGREEMENT_LEVELS, classify_agreement, find_majority_names
from affectflow.corpora.iemocap.turns import CLASS_OF_CODE, DIMENSIONS, Turn, read_turns
from affectflow.corpora.inventory import Inventory
from affectflow.corpora.label_columns import build_rating_columns
from affectflow.errors import InputError

EVALUATIONS = "dialog/EmoEvaluation"
FOUR_CLASSES = {code: CLASS_OF_CODE[code] for code in ("ang", "hap", "neu", "sad")}
FOUR_CLASSES["exc"] = "happiness"


def recognise_path(path: Path) -> bool:
    return bool(_find_evaluation_files(path))


def scan_recordings(settings: IemocapCorpus) -> Inventory:
    root = settings.path
    inventory = Inventory(label_files=_find_evaluation_files(root))
    if not inventory.label_files:
        raise _build_missing_error(root, f"Session1/{EVALUATIONS}/Ses01F_impro01.txt")
    turns: dict[str, Turn] = {}
    source_paths: dict[str, Path] = {}
    # One listing per directory is much faster than 20,000 stat calls on a network drive.
    list_names = cache(_list_names)
    for path in inventory.label_files:
        sentences = path.parents[2] / "sentences"
        file_turns, excluded = read_turns(path)
        inventory.excluded += excluded
        for turn in file_turns:
            if turn.id in source_paths:
                raise InputError(
                    f"{turn.id} is described in both {source_paths[turn.id]} and {path}. "
                    "Point `path` at one copy of the corpus."
                )
            source_paths[turn.id] = path
            audio = f"{sentences}/wav/{turn.dialog}"
            mocap = f"{sentences}/MOCAP_rotated/{turn.dialog}"
            if f"{turn.id}.wav" not in list_names(audio):
                inventory.excluded.append(Exclusion(turn.id, "", f"has no wav in {audio}"))
                continue
            files = {"audio": f"{audio}/{turn.id}.wav"}
            if not turn.wears_markers:
                reason = "the markers were on the listener"
                inventory.excluded.append(Exclusion(turn.id, "mocap", reason))
            elif f"{turn.id}.txt" in list_names(mocap):
                files["mocap"] = f"{mocap}/{turn.id}.txt"
            else:
                inventory.excluded.append(Exclusion(turn.id, "mocap", f"has no file in {mocap}"))
            turns[turn.id] = turn
            inventory.recordings.append(Recording(turn.id, files))

    session = inventory.label_files[0].parents[2]
    if not source_paths:
        item, _, reason = inventory.excluded[0]
        raise InputError(f"{root}: no turn can be read. {item}: {reason}.")
    if not turns:
        raise _build_missing_error(session, "sentences/wav/<dialog>/<turn>.wav")
    needs_mocap = any(view.source == "mocap" for view in settings.views.values())
    if needs_mocap and not any("mocap" in recording.files for recording in inventory.recordings):
        raise _build_missing_error(session, "sentences/MOCAP_rotated/<dialog>/<turn>.txt")
    inventory.recordings.sort(key=lambda recording: recording.id)
    inventory.details = turns
    inventory.notes = _describe_counts(list(turns.values()), settings)
    if any(list_names(f"{path.parents[1]}/avi") for path in inventory.label_files):
        inventory.notes.append(
            "IEMOCAP's videos in dialog/avi are not read, since each shows both actors. "
            "For the face, use `extractor: mocap`."
        )
    return inventory


def annotate_segments(
    settings: IemocapCorpus, inventory: Inventory, segments: pd.DataFrame
) -> pd.DataFrame:
    turns: list[Turn] = [inventory.details[name] for name in segments["recording"]]
    classes, votes, named = _count_votes(turns, settings)
    columns = {
        "recording": [turn.dialog for turn in turns],
        "speaker": [turn.speaker for turn in turns],
        "dyad": [turn.session for turn in turns],
        "emotion": find_majority_names(votes, classes, named),
        "four_class": [FOUR_CLASSES.get(turn.code) for turn in turns],
        "shipped_emotion": [CLASS_OF_CODE.get(turn.code) for turn in turns],
        "kind": np.array([*AGREEMENT_LEVELS, None])[classify_agreement(votes, named)],
    }
    labels = pd.DataFrame(columns, index=segments.index, dtype="str")
    # `start` counts from the beginning of the turn's own file, so it cannot put turns in order.
    labels["dialog_start"] = segments["start"] + [turn.start for turn in turns]
    labels[[f"votes_{name}" for name in classes]] = votes
    labels[[f"named_{name}" for name in classes]] = named
    ratings = [(row, *rating) for row, turn in enumerate(turns) for rating in turn.ratings]
    long_ratings = pd.DataFrame(ratings, columns=["row", "rater", "name", "value"])
    for name in DIMENSIONS.values():
        rated = build_rating_columns(name, long_ratings[long_ratings["name"] == name], len(turns))
        labels = labels.join(rated.set_axis(labels.index))
    return labels


def _count_votes(
    turns: list[Turn], settings: IemocapCorpus
) -> tuple[list[str], np.ndarray, np.ndarray]:
    """Return the classes, each turn's votes, and how many of its raters name each class."""
    classes = [n for n in CLASS_OF_CODE.values() if n != "excited" or not settings.merge_excited]
    votes, named = np.zeros((2, len(turns), len(classes)))
    for row, turn in enumerate(turns):
        for answer in turn.get_rater_classes(settings.merge_excited):
            for column in map(classes.index, answer):
                votes[row, column] += 1 / len(answer)
                named[row, column] += 1
    return classes, votes, named


def _find_evaluation_files(root: Path) -> list[Path]:
    """Return the EmoEvaluation files below `root`: a session, the release or a parent directory."""
    for depth in range(4):
        # Subdirectories of EmoEvaluation are skipped: their per-rater files have similar names.
        if paths := sorted(root.glob(f"{'[!.]*/' * depth}{EVALUATIONS}/Ses*.txt")):
            return paths
    return []


def _list_names(directory: str) -> set[str]:
    try:
        return set(os.listdir(directory))  # noqa: PTH208
    except OSError:
        return set()


def _build_missing_error(directory: Path, example: str) -> InputError:
    if not directory.is_dir():
        return InputError(f"{directory}: no such folder (paths are relative to {Path.cwd()}).")
    entries = sorted(str(path.relative_to(directory)) for path in directory.glob("[!.]*/[!.]*"))
    contents = ", ".join((entries or sorted(_list_names(str(directory))))[:20]) or "nothing"
    return InputError(f"{directory}: found no file like {example}. The folder holds: {contents}.")


def _describe_counts(turns: list[Turn], settings: IemocapCorpus) -> list[str]:
    wearer_turns = [turn for turn in turns if turn.wears_markers]
    agreement = classify_agreement(*_count_votes(wearer_turns, settings)[1:])
    counts = np.bincount(agreement[agreement >= 0], minlength=len(AGREEMENT_LEVELS))
    return [
        f"IEMOCAP: {len({turn.speaker for turn in turns})} speakers (published: 10), "
        f"{len({turn.dialog for turn in turns})} dialogs (151), {len(turns):,} turns (10,039), "
        f"{sum(turn.code in FOUR_CLASSES for turn in turns):,} in the four-class task (5,531).",
        f"The marker wearer speaks {len(wearer_turns):,} turns (Kim and Kim: 5,041): "
        f"{counts[0]:,} unanimous (1,891), {counts[1]:,} with a majority (2,338), "
        f"{counts[2]:,} without (812).",
    ]
