"""CREMA-D: the acted emotion from a clip's name, and the crowd's votes from its table."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from affectflow.config.corpora import CremadCorpus
from affectflow.core.file_index import VIDEO_SUFFIXES
from affectflow.core.types import Exclusion, Recording
from affectflow.core.votes import find_majority_names
from affectflow.corpora.clips import find_clips, has_clips
from affectflow.corpora.inventory import Inventory
from affectflow.errors import InputError
from affectflow.media.file_types import is_video
from affectflow.tables.cells import parse_number_columns
from affectflow.tables.reading import read_user_table

# actor_sentence_emotion_level. Older copies end one name in X where it should be XX.
NAME = re.compile(r"(?P<clip>\d{4}_[A-Z]{3}_(?:ANG|DIS|FEA|HAP|NEU|SAD)_(?:LO|MD|HI|X))X?")
EXAMPLE = "1001_IEO_HAP_LO.wav"
CLASSES = {"a": "anger", "d": "disgust", "f": "fear", "h": "happy", "n": "neutral", "s": "sad"}
VOTES_FILE = "tabulatedVotes.csv"
INTENSITY = "meanemoresp"
# The first digit of the table's unnamed first column.
STIMULUS = {"voice": "1", "face": "2", "both": "3"}


def recognise_path(path: Path) -> bool:
    return has_clips(path, NAME)


def scan_recordings(settings: CremadCorpus) -> Inventory:
    clips, excluded = find_clips(settings.path, NAME, EXAMPLE)
    recordings = []
    for forms in clips.values():
        # A file with an unknown suffix may be audio-only, so it is the last choice for video.
        paths = sorted(
            forms.values(), key=lambda path: (is_video(path), path.lower().endswith(VIDEO_SUFFIXES))
        )
        files = {"audio": forms.get("wav", paths[0])}
        if is_video(paths[-1]):
            files["video"] = forms.get("flv", paths[-1])
        recordings.append(Recording(Path(files["audio"]).stem, files))
    actor_count = len({clip[:4] for clip in clips})
    notes = [f"{len(clips):,} clips of {actor_count} actors (published: 7,442 of 91)."]

    # `path` is often AudioWAV, which is a sibling of the votes' directory.
    directories = ("processedResults", "", "../processedResults")
    candidates = (settings.path / directory / VOTES_FILE for directory in directories)
    tables = list(filter(Path.is_file, candidates))[:1]
    if not tables:
        notes.append(f"There is no processedResults/{VOTES_FILE}, so no votes and no `perceived`.")
        return Inventory(recordings, excluded, notes=notes)
    votes = _read_votes(tables[0], settings.votes)
    excluded += [
        Exclusion(re.sub("_X$", "_XX", clip), "", f"has votes in {VOTES_FILE}, but no recording")
        for clip in votes.index.difference(list(clips))
    ]
    return Inventory(recordings, excluded, label_files=tables, notes=notes, details=votes)


def annotate_segments(
    settings: CremadCorpus, inventory: Inventory, segments: pd.DataFrame
) -> pd.DataFrame:
    fields = segments["recording"].str.split("_", expand=True)
    labels = pd.DataFrame({"speaker": fields[0]})
    labels["emotion"] = fields[2].str[0].str.lower().map(CLASSES)
    labels["sentence"] = fields[1]
    labels["level"] = fields[3].map({"LO": "low", "MD": "medium", "HI": "high"})
    if inventory.details is not None:
        clips = segments["recording"].str.replace("_XX", "_X")
        rated = inventory.details.reindex(clips)
        votes = rated[list(CLASSES)].fillna(0).to_numpy()
        labels.insert(2, "perceived", find_majority_names(votes, list(CLASSES.values())))
        labels[[f"votes_{name}" for name in CLASSES.values()]] = votes
        if INTENSITY in rated:
            labels["intensity"] = rated[INTENSITY].to_numpy()
    return labels


def _read_votes(path: Path, stimulus: str) -> pd.DataFrame:
    expected = {*CLASSES, "filename"}
    table = read_user_table(path, {*expected, INTENSITY})
    if missing := expected - set(table.columns):
        raise InputError(f"{path} lacks the column {', '.join(sorted(missing))}.")
    table = table[table.iloc[:, 0].str.fullmatch(rf"{STIMULUS[stimulus]}\d{{5}}")]
    clips = table["filename"].str.replace("_XX", "_X")
    votes = parse_number_columns(table, list(CLASSES), path)
    if table.empty or clips.duplicated().any() or not np.all(votes >= 0):
        raise InputError(
            f"{path} is not as shipped: expected one row of counts a clip whose first column is "
            f"{STIMULUS[stimulus]}00001 and up, for the votes by {stimulus}."
        )
    rated = pd.DataFrame(votes, index=clips, columns=list(CLASSES))
    if INTENSITY in table:
        intensity = parse_number_columns(table, [INTENSITY], path)[:, 0]
        # The table writes -1 where nobody rated.
        rated[INTENSITY] = np.where(intensity < 0, np.nan, intensity)
    return rated
