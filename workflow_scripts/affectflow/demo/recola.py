"""A synthetic miniature corpus in the layout of RECOLA's public modules."""

from pathlib import Path

import numpy as np
import soundfile
import soxr

from affectflow.demo import NOTICE, ensure_parent
from affectflow.demo.face import write_face_video
from affectflow.demo.speech import utterance
from affectflow.media.audio import SAMPLE_RATE

# No real participant has these numbers. The last one is unrated, and joins the unlabelled pool.
SPEAKERS = range(101, 108)
TURN_COUNT = 20
TURN_SECONDS = 1.9  # From the start of one turn to the start of the next.
FRAME_RATE = 2
RATING_STEP, WAV_RATE = 0.04, 44100  # As in RECOLA.
LAG = 1.2  # The raters' reaction lag in seconds, in the demo of continuous ratings.


def generate_corpus(root: Path, lag: float = 0, has_video: bool = True) -> None:
    """Write three rated dyads and an unrated speaker. Ratings trail behaviour by `lag` seconds."""
    for number in SPEAKERS:
        _write_speaker(root, number, is_rated=number != SPEAKERS[-1], lag=lag, has_video=has_video)
    groups = [f"{number};{index // 2 + 1}\n" for index, number in enumerate(SPEAKERS)]
    metadata = ensure_parent(root / "RECOLA-Metadata/recola_user_info.csv")
    metadata.write_text("User;Group_id\n" + "".join(groups))
    (root / "SYNTHETIC.txt").write_text(NOTICE)


def write_audio(root: Path, name: str, samples: np.ndarray) -> None:
    """Write 16 kHz `samples` at RECOLA's sample rate."""
    path = ensure_parent(root / f"RECOLA-Audio-recordings/{name}.wav")
    soundfile.write(path, soxr.resample(samples, SAMPLE_RATE, WAV_RATE).clip(-1, 1), WAV_RATE)


def write_ratings(root: Path, name: str, target: str, ratings: np.ndarray) -> None:
    """Write `(n_steps, 6)` `ratings`, one row for each `RATING_STEP` from zero."""
    path = root / f"RECOLA-Annotation/emotional_behaviour/{target}/{name}.csv"
    rows = np.column_stack([np.arange(len(ratings)) * RATING_STEP, ratings.clip(-1, 1)])
    _write_rows(path, "time;FM1 ;FM2 ;FM3 ;FF1 ;FF2 ;FF3", rows)


def _write_speaker(root: Path, number: int, is_rated: bool, lag: float, has_video: bool) -> None:
    rng, name, seconds = np.random.default_rng(number), f"P{number}", TURN_COUNT * TURN_SECONDS
    starts = np.arange(TURN_COUNT) * TURN_SECONDS + 0.4
    lengths = rng.uniform(0.8, 1.05, TURN_COUNT)
    levels = np.resize([-1, 1], TURN_COUNT) * rng.uniform(0.15, 0.7, TURN_COUNT)
    truth = {"arousal": rng.permutation(levels), "valence": rng.permutation(levels)}

    def sample_at(by_turn: np.ndarray, times: np.ndarray) -> np.ndarray:
        return by_turn[(times / TURN_SECONDS).astype(int).clip(0, TURN_COUNT - 1)]

    def add_noise(emotion: np.ndarray) -> np.ndarray:
        """Map `emotion` to [0, 1] with noise, so that no learner is perfect."""
        return np.clip(0.5 + 0.6 * emotion + rng.normal(0, 0.15, TURN_COUNT), 0, 1)

    samples = rng.normal(0, 3e-4, round(seconds * SAMPLE_RATE)).astype(np.float32)
    for start, length, arousal in zip(starts, lengths, add_noise(truth["arousal"]), strict=True):
        speech = utterance(length, arousal, number, rng)
        samples[round(start * SAMPLE_RATE) :][: len(speech)] += speech
    write_audio(root, name, samples)
    turns = np.column_stack([starts, starts + lengths])
    _write_rows(root / f"RECOLA-Audio_timings/{name}.csv", "start;stop", turns)

    # A few frames are dropped, as in the real videos.
    times = np.delete(np.arange(0, seconds, 1 / FRAME_RATE), [11, 50, 51, 63])
    smile = sample_at(add_noise((truth["arousal"] + truth["valence"]) / 2), times)
    if has_video:
        video = ensure_parent(root / f"RECOLA-Video-recordings/{name}.mp4")
        write_face_video(video, smile, times, number)
        numbered = np.column_stack([np.arange(len(times)) + 1, times])
        timings = root / f"RECOLA-Video-timings/{name}.csv"
        _write_rows(timings, "frame;time in seconds", numbered, "%d;%.3f")

    for target, emotion in truth.items() if is_rated else ():
        ratings = emotion[:, None] + rng.normal(0, 0.3, (TURN_COUNT, 6))
        steps = np.arange(round(seconds / RATING_STEP) + 1) * RATING_STEP
        write_ratings(root, name, target, sample_at(ratings, steps - lag))


def _write_rows(path: Path, header: str, rows: np.ndarray, fmt: str = "%.2f") -> None:
    np.savetxt(ensure_parent(path), rows, fmt=fmt, delimiter=";", header=header, comments="")
