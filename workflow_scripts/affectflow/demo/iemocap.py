"""A synthetic miniature corpus in the layout of IEMOCAP's release."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import soundfile

from affectflow.demo import NOTICE, ensure_parent
from affectflow.demo.speech import utterance
from affectflow.features.mocap import MARKERS, NAMES
from affectflow.media.audio import SAMPLE_RATE

SESSION_COUNT = 3
TURN_COUNT = 30  # Per dialog. The partner, who wears no markers, speaks every sixth turn.
MOCAP_RATE = 120
# Arousal and valence, from 0 to 1. Raters confuse the classes that lie close together.
CLASS_CENTRES = {
    "Anger": (0.95, 0.1),
    "Frustration": (0.6, 0.15),
    "Happiness": (0.7, 0.9),
    "Neutral": (0.35, 0.55),
    "Sadness": (0.05, 0.2),
}
# Of the three raters of valence, activation and dominance. Two of them rate each turn.
RATER_BIASES = np.array([-0.5, 0, 0.5])


def generate_corpus(root: Path) -> None:
    """Write three sessions of two dialogs, with speech, motion capture and raters' labels."""
    for session in range(1, SESSION_COUNT + 1):
        for wearer in "FM":
            _write_dialog(root / f"Session{session}", session, wearer)
    (root / "SYNTHETIC.txt").write_text(NOTICE)


def format_evaluation_block(turn: str, start: float, end: float, votes: Sequence[str]) -> str:
    """Return a turn's lines of an EmoEvaluation file. `votes` holds each rater's class."""
    top, count = Counter(votes).most_common(1)[0]
    code = top[:3].lower() if count > len(votes) / 2 else "xxx"
    heading = f"[{start:.4f} - {end:.4f}]\t{turn}\t{code}\t[3.0000, 3.0000, 3.0000]\n"
    return heading + "".join(f"C-E{n}:\t{vote};\t()\n" for n, vote in enumerate(votes, start=1))


def write_evaluation(session: Path, dialog: str, blocks: Sequence[str]) -> None:
    header = "% [START_TIME - END_TIME] TURN_NAME EMOTION [V, A, D]\n"
    path = ensure_parent(session / f"dialog/EmoEvaluation/{dialog}.txt")
    path.write_text("\n".join([header, *blocks]))


def write_mocap(path: Path, start: float, positions: np.ndarray) -> None:
    """Write `(n_frames, 165)` `positions` in millimetres, from `start` seconds into the dialog."""
    frames = round(start * MOCAP_RATE) + np.arange(len(positions))
    axes = " ".join(f"{axis}{n:02d}" for n in [*range(1, 54), 60, 61] for axis in "XYZ")
    line = "%d %.5f" + " %.5f" * len(NAMES) + "\n"
    rows = np.column_stack([frames, frames / MOCAP_RATE, positions]).tolist()
    body = "".join(line % tuple(row) for row in rows).replace("nan", "NaN")
    ensure_parent(path).write_text(f"Frame# Time {MARKERS}\n{axes}\n{body}")


def _format_ratings(perceived: np.ndarray, absent_rater: int) -> str:
    points = np.rint(1 + 4 * perceived + RATER_BIASES[:, None]).clip(1, 5).astype(int)
    return "".join(
        f"A-E{rater + 1}:\tval {valence}; act {arousal}; dom  {arousal};\t()\n"
        for rater, (arousal, valence) in enumerate(points)
        if rater != absent_rater
    )


def _write_dialog(root: Path, session: int, wearer: str) -> None:
    rng = np.random.default_rng([session, ord(wearer)])
    dialog, partner = f"Ses{session:02d}{wearer}_impro01", "M" if wearer == "F" else "F"
    classes, centres = list(CLASS_CENTRES), np.array(list(CLASS_CENTRES.values()))
    face, *movements = np.random.default_rng(0).normal(0, [[40], [3], [3]], (3, len(NAMES)))
    face += rng.normal(0, 0.5, len(NAMES))
    blocks = []
    for number in range(TURN_COUNT):
        sex = partner if number % 6 == 5 else wearer
        turn, start, seconds = f"{dialog}_{sex}{number:03d}", 2.0 * number, rng.uniform(0.6, 0.9)
        emotion = centres[number % len(classes)] + rng.normal(0, 0.1, 2)
        perceived = emotion + rng.normal(0, 0.2, (3, 2))
        nearest = np.linalg.norm(perceived[:, None] - centres, axis=2).argmin(axis=1)
        block = format_evaluation_block(turn, start, start + seconds, [classes[n] for n in nearest])
        blocks.append(block + _format_ratings(perceived, absent_rater=number % 3))

        speech = utterance(seconds, emotion[0].clip(0, 1), 2 * session + (sex == "F"), rng)
        path = ensure_parent(root / f"sentences/wav/{dialog}/{turn}.wav")
        soundfile.write(path, speech, SAMPLE_RATE)
        if sex == wearer:
            envelope = np.hanning(round(seconds * MOCAP_RATE))[:, None]
            positions = face + envelope * (emotion @ movements)
            positions += rng.normal(0, 0.2, positions.shape)
            positions[10:20, 3 * number : 3 * number + 3] = np.nan  # A brief marker dropout.
            write_mocap(root / f"sentences/MOCAP_rotated/{dialog}/{turn}.txt", start, positions)
    write_evaluation(root, dialog, blocks)
