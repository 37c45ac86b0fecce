"""The `speech` view: the highest VAD probability that `MIN_SPEECH_FRAMES` frames reach."""

from collections.abc import Sequence

import numpy as np

from affectflow.config.views import SpeechView
from affectflow.features.base import Chunk, Features
from affectflow.media.audio import SAMPLE_RATE
from affectflow.media.vad import FRAME_SAMPLES, speech_probabilities

# A click or the onset of a tone causes false positives, but in fewer frames of 32 ms than this.
MIN_SPEECH_FRAMES = 5
# The VAD is most accurate with surrounding silence, which trimming has removed. In samples.
PADDING = SAMPLE_RATE // 2


class Extractor:
    def __init__(self, settings: SpeechView, weights: None = None) -> None:
        pass

    def describe(self, clips: Sequence[np.ndarray]) -> list[Features]:
        return [_score_speech(speech_probabilities([np.pad(clip, PADDING)])[0]) for clip in clips]

    def describe_windows(self, chunk: Chunk) -> list[Features]:
        probabilities, _ = speech_probabilities([chunk.waveform])
        return list(map(_score_speech, chunk.slice_frames(probabilities, FRAME_SAMPLES)))


def _score_speech(probabilities: np.ndarray) -> Features:
    return Features(("speech",), np.sort(probabilities)[-MIN_SPEECH_FRAMES:][:1])
