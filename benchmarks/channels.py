"""Accuracy of speaker attribution under crosstalk, in conversations mixed from real clips.

Each speaker's channel has crosstalk from the others. The ground truth is the VAD's output on each
speaker's clean track. A 10 ms frame is correct if it is attributed to exactly the active speakers.
The baseline is an independent VAD on each channel. The method was developed on `--corpus design`,
RAVDESS's actors 1 to 12; `ravdess` is the other twelve.
"""

import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import soundfile
from scipy.signal import butter, fftconvolve, sosfilt

from affectflow.config.corpora import VadSettings
from affectflow.core.types import Recording
from affectflow.media.audio import SAMPLE_RATE, read_audio
from affectflow.media.cuts import cut_recording
from affectflow.media.loudness import measure_level, trim_silence
from affectflow.media.vad import find_speech, speech_probabilities
from timing import CORPORA, build_parser, load_clips

TURN_COUNT, MASK_RATE, SPEECH_LEVEL = 16, 100, 0.01


class Scenario(NamedTuple):
    """The recording conditions of a simulated conversation."""

    crosstalk_db: float = -15
    gain_db: float = 0
    """The gain of the second channel, including its noise."""
    speaker_gain_db: float = 0
    """The level of the second speaker, relative to the others."""
    delay: float = 0.004
    """The propagation delay of the crosstalk, in seconds."""
    latency: float = 0
    """The seconds by which the second channel's recorder lags."""
    overlap: float = 0.25
    """The fraction of turns that begin before the previous turn has ended."""
    turn_fractions: tuple[float, ...] = (0.5, 0.5)
    """Each speaker's fraction of the turns."""
    rt60: float = 0
    """The crosstalk's RT60 in seconds, at a direct-to-reverberant ratio of 0 dB."""
    noise_db: float = -45
    """The level of each channel's independent noise."""
    common_noise_db: float = -200
    """The level of a noise that is identical in all channels."""


SCENARIOS = {
    "bleed at -15 dB": Scenario(),
    "bleed at -10 dB": Scenario(crosstalk_db=-10),
    "bleed at -20 dB": Scenario(crosstalk_db=-20),
    "no bleed": Scenario(crosstalk_db=-200),
    "no delay or noise": Scenario(delay=0, noise_db=-200),
    "one gain 20 dB higher": Scenario(gain_db=20),
    "one recorder 0.15 s late": Scenario(latency=0.15),
    "every turn overlaps": Scenario(overlap=1),
    "one voice 10 dB softer": Scenario(speaker_gain_db=-10),
    "one says little": Scenario(turn_fractions=(0.94, 0.06)),
    "one is silent": Scenario(turn_fractions=(1, 0)),
    "one is silent, at 20 dB more gain": Scenario(turn_fractions=(1, 0), gain_db=20),
    "an echoing, noisy room": Scenario(rt60=0.6, noise_db=-25),
    "a fan that both hear": Scenario(common_noise_db=-25),
    "four people": Scenario(turn_fractions=(0.25,) * 4),
}


def build_clean_tracks(
    clips: pd.DataFrame, scenario: Scenario, rng: np.random.Generator
) -> np.ndarray:
    speakers = rng.choice(clips["speaker"].unique(), len(scenario.turn_fractions), replace=False)
    order = np.repeat(
        range(len(speakers)), np.rint(TURN_COUNT * np.array(scenario.turn_fractions)).astype(int)
    )
    tracks, end_samples = (
        np.zeros((len(speakers), 20 * TURN_COUNT * SAMPLE_RATE)),
        np.full(len(speakers), SAMPLE_RATE),
    )
    for speaker in rng.permutation(order):
        clip = trim_silence(
            read_audio(rng.choice(clips["file"][clips["speaker"] == speakers[speaker]]))
        )
        pause = rng.uniform(-1.5, -0.5) if rng.random() < scenario.overlap else rng.uniform(0, 0.8)
        start = max(end_samples.max() + round(pause * SAMPLE_RATE), end_samples[speaker])
        tracks[speaker, start : start + len(clip)], end_samples[speaker] = clip, start + len(clip)
    # Each speaker gets one gain, which preserves the level differences between their turns.
    tracks *= [[SPEECH_LEVEL / (measure_level(track) or 1)] for track in tracks]
    return tracks[:, : end_samples.max() + SAMPLE_RATE]


def mix_channels(tracks: np.ndarray, scenario: Scenario, rng: np.random.Generator) -> np.ndarray:
    sources = tracks.copy()
    sources[1] *= 10 ** (scenario.speaker_gain_db / 20)
    channels = sources + SPEECH_LEVEL * 10 ** (scenario.noise_db / 20) * rng.standard_normal(
        sources.shape
    )
    channels += (
        SPEECH_LEVEL * 10 ** (scenario.common_noise_db / 20) * rng.standard_normal(sources.shape[1])
    )
    for target, source in np.argwhere(1 - np.eye(len(sources))):
        impulse_response = np.eye(1, SAMPLE_RATE // 2)[0]
        if scenario.rt60:
            tail = rng.standard_normal(len(impulse_response)) * 1e-3 ** (
                np.r_[: len(impulse_response)] / SAMPLE_RATE / scenario.rt60
            )
            impulse_response = sosfilt(
                butter(1, 2000, fs=SAMPLE_RATE, output="sos"),
                impulse_response + tail / np.linalg.norm(tail),
            )
        crosstalk = fftconvolve(
            sources[source], np.pad(impulse_response, (round(scenario.delay * SAMPLE_RATE), 0))
        )
        crosstalk *= (
            10 ** (scenario.crosstalk_db / 20) * sources[source].std() / (crosstalk.std() or 1)
        )
        channels[target] += crosstalk[: sources.shape[1]]
    channels[1] = 10 ** (scenario.gain_db / 20) * np.roll(
        channels[1], round(scenario.latency * SAMPLE_RATE)
    )
    return channels / max(np.abs(channels).max(), 1)


def to_mask(spans: list[tuple[float, float]], sample_count: int) -> np.ndarray:
    mask = np.zeros(sample_count * MASK_RATE // SAMPLE_RATE, bool)
    for start, end in spans:
        mask[round(start * MASK_RATE) : round(end * MASK_RATE)] = True
    return mask


def run_baseline_vad(waveform: np.ndarray) -> np.ndarray:
    probabilities, seconds = speech_probabilities([waveform.astype(np.float32)])
    return to_mask(find_speech(probabilities, 0, seconds, VadSettings()), len(waveform))


def score_scenario(
    clips: pd.DataFrame, scenario: Scenario, conversation_count: int, file: Path
) -> dict[str, float]:
    true_masks, predicted_masks, baseline_masks = [], [], []
    for seed in range(conversation_count):
        tracks = build_clean_tracks(clips, scenario, rng := np.random.default_rng(seed))
        soundfile.write(file, mix_channels(tracks, scenario, rng).T, SAMPLE_RATE)
        tracks[1] = np.roll(tracks[1], round(scenario.latency * SAMPLE_RATE))
        channel_numbers = range(1, len(tracks) + 1)
        recordings = (Recording("a", {"audio": str(file)}, channel=n) for n in channel_numbers)
        cuts = (cut_recording(recording, VadSettings())[0] for recording in recordings)
        predicted_masks.append(
            [
                to_mask([(c.start, c.end) for c in channel_cuts], tracks.shape[1])
                for channel_cuts in cuts
            ]
        )
        baseline_masks.append([run_baseline_vad(read_audio(file, n)) for n in channel_numbers])
        true_masks.append(list(map(run_baseline_vad, tracks)))
    true_masks, predicted_masks, baseline_masks = map(
        np.hstack, (true_masks, predicted_masks, baseline_masks)
    )
    speech_mask = true_masks.any(axis=0)
    return {
        "right": (predicted_masks == true_masks).all(axis=0)[speech_mask].mean(),
        "own speech kept": predicted_masks[true_masks].mean(),
        "given to another": (predicted_masks & ~true_masks).any(axis=0)[speech_mask].mean(),
        "right by plain VAD": (baseline_masks == true_masks).all(axis=0)[speech_mask].mean(),
    }


def select_clips(data: Path, corpus: str) -> pd.DataFrame:
    if corpus not in ("design", "ravdess"):
        return load_clips(data, corpus)
    clips = load_clips(data, "ravdess")
    return clips[(clips["speaker"].astype(int) <= 12) == (corpus == "design")]


if __name__ == "__main__":
    parser = build_parser(__doc__)
    parser.add_argument("--corpus", choices=["design", *CORPORA], default="ravdess")
    parser.add_argument("--conversations", type=int, default=12)
    args = parser.parse_args()
    clips = select_clips(args.data, args.corpus)
    with tempfile.TemporaryDirectory() as directory:
        file = Path(directory, "talk.wav")
        scores = {
            name: score_scenario(clips, scenario, args.conversations, file)
            for name, scenario in SCENARIOS.items()
        }
    print((100 * pd.DataFrame(scores).T).round(1).to_string())
