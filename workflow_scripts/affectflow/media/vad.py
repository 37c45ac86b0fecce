"""Voice activity detection with the Silero ONNX model from the `silero-vad` wheel."""

from collections.abc import Iterable
from functools import cache
from importlib.util import find_spec
from itertools import count, pairwise, takewhile
from pathlib import Path
from typing import Any

import numpy as np

from affectflow.config.corpora import VadSettings
from affectflow.media.audio import SAMPLE_RATE, SILENCE_THRESHOLD, cut_clips

FRAME_SAMPLES, CONTEXT_SAMPLES, BATCH_FRAMES = 512, 64, 512
FRAME_SECONDS = FRAME_SAMPLES / SAMPLE_RATE
# Both as in Silero's `get_speech_timestamps`.
HYSTERESIS, PAD_SECONDS = 0.15, 0.03
# Silero misses quiet speech, so the loudest 1% of frames are amplified to -35 dBFS or more. No
# frame is amplified beyond -20 dBFS.
MIN_LEVEL, MAX_AMPLIFIED_LEVEL = 10 ** (-35 / 20), 10 ** (-20 / 20)
# The gain depends on all earlier frames and about five minutes more, so a pause is not amplified.
LOOKAHEAD_SECONDS = 20 * BATCH_FRAMES * FRAME_SECONDS


def speech_probabilities(blocks: Iterable[np.ndarray]) -> tuple[np.ndarray, float]:
    """Run Silero VAD (https://github.com/snakers4/silero-vad) on a stream of audio.

    Parameters
    ----------
    blocks : iterable of ndarray
        Consecutive mono float32 samples at 16 kHz, as `stream_audio` yields them.

    Returns
    -------
    probabilities : ndarray of shape (n_frames,)
        The probability of speech in each frame of 32 ms.
    duration : float
        The length of the audio in seconds.

    Examples
    --------
    >>> probabilities, duration = speech_probabilities(stream_audio("talk.wav"))
    """
    state = [np.zeros((1, 1, 128), np.float32)] * 2
    probabilities, levels, sample_count = [np.zeros(0)], np.zeros(0), 0
    context, width = np.zeros(CONTEXT_SAMPLES, np.float32), CONTEXT_SAMPLES + FRAME_SAMPLES
    for chunk in takewhile(len, cut_clips(blocks, pairwise(count(0, LOOKAHEAD_SECONDS)))):
        sample_count += len(chunk)
        padded = np.concatenate([context, chunk, np.zeros(-len(chunk) % FRAME_SAMPLES, np.float32)])
        frames = np.lib.stride_tricks.sliding_window_view(padded, width)[::FRAME_SAMPLES]
        levels = np.append(levels, frames.std(axis=1))
        gains = _compute_gains(levels)[-len(frames) :, None]
        for first in range(0, len(frames), BATCH_FRAMES):
            batch = frames[first : first + BATCH_FRAMES] * gains[first : first + BATCH_FRAMES]
            output, *state = _load_model().run(None, {"input": batch, "h": state[0], "c": state[1]})
            probabilities.append(output.ravel())
        context = padded[-CONTEXT_SAMPLES:].copy()
    return np.concatenate(probabilities), sample_count / SAMPLE_RATE


def find_speech(
    probabilities: np.ndarray, start: float, end: float, settings: VadSettings
) -> list[tuple[float, float]]:
    """Threshold frame probabilities with hysteresis, like Silero's `get_speech_timestamps`.

    Parameters
    ----------
    probabilities : ndarray of shape (n_frames,)
        The first result of `speech_probabilities`.
    start, end : float
        The interval to search, in seconds.
    settings : VadSettings
        The threshold, the shortest gap, and the shortest and longest segment.

    Returns
    -------
    list of (float, float)
        The start and end of each speech segment in seconds, sorted and disjoint.

    Examples
    --------
    >>> spans = find_speech(probabilities, 0, duration, VadSettings(min_gap=0.3))
    """
    offset = int(start / FRAME_SECONDS)
    frames = probabilities[offset : int(np.ceil(end / FRAME_SECONDS))]
    max_frames = int((settings.max_length - 2 * PAD_SECONDS) / FRAME_SECONDS)
    spans = []
    for first, last in _find_speech_runs(frames, settings):
        if last - first < settings.min_length / FRAME_SECONDS:
            continue
        edges = (offset + np.array(_split_run(frames, first, last, max_frames))) * FRAME_SECONDS
        # Runs are at least two frames apart, so padded ones never overlap.
        edges[0], edges[-1] = max(edges[0] - PAD_SECONDS, start), min(edges[-1] + PAD_SECONDS, end)
        spans += list(pairwise(edges.tolist()))
    return spans


def _compute_gains(levels: np.ndarray) -> np.ndarray:
    """Return a common gain of at least 1, reduced for the frames that it would make too loud."""
    levels = np.maximum(levels, SILENCE_THRESHOLD / 10)
    gains = np.minimum(MIN_LEVEL / np.quantile(levels, 0.99), MAX_AMPLIFIED_LEVEL / levels)
    return np.asarray(np.maximum(gains, 1), np.float32)


def _find_speech_runs(probabilities: np.ndarray, settings: VadSettings) -> list[list[int]]:
    """Return frame ranges that start at the threshold and end at a pause of `min_gap` or more."""
    release = max(settings.threshold - HYSTERESIS, settings.threshold / 2)
    changes = np.flatnonzero(np.diff(probabilities >= release, prepend=False, append=False))
    min_gap_frames = max(settings.min_gap / FRAME_SECONDS, 2)
    runs: list[list[int]] = []
    for first, last in changes.reshape(-1, 2).tolist():
        if len(triggers := np.flatnonzero(probabilities[first:last] >= settings.threshold)):
            onset = first + int(triggers[0])
            if runs and onset - runs[-1][1] < min_gap_frames:
                runs[-1][1] = last
            else:
                runs.append([onset, last])
    return runs


def _split_run(probabilities: np.ndarray, first: int, last: int, max_frames: int) -> list[int]:
    """Return edges at probability minima, between `max_frames / 2` and `max_frames` apart."""
    edges, half = [first], (max_frames + 1) // 2
    while last - edges[-1] > max_frames:
        earliest, latest = edges[-1] + half, min(edges[-1] + max_frames, last - half)
        edges.append(earliest + int(probabilities[earliest : latest + 1].argmin()))
    return [*edges, last]


@cache
def _load_model() -> Any:
    import onnxruntime

    # Importing the package would load PyTorch, which takes longer than VAD on an hour of audio.
    package = find_spec("silero_vad")
    assert package and package.origin
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    path = Path(package.origin).parent / "data" / "silero_vad_16k_sequence.onnx"
    return onnxruntime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])
