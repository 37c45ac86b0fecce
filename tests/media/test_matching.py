import io

import numpy as np
import pytest
import soundfile
import soxr
from hypothesis import given, settings
from hypothesis import strategies as st

from affectflow.demo.speech import utterance
from affectflow.media.fingerprint import compute_fingerprint
from affectflow.media.matching import build_sketch, find_matches, query_sketch
from workflow_helpers import synthesise_speech

RATE = 16000
RNG = np.random.default_rng(0)
SPEECH, *DISTRACTORS = (utterance(3, 0.5, 1, RNG) for _ in range(4))


def match_clips(*clips):
    matches = find_matches(compute_fingerprint(np.asarray(clip, np.float32)) for clip in clips)
    return [(*pair, fraction) for pair, fraction in matches.items()]


def transcode_clip(clip, file_format, codec=None):
    soundfile.write(file := io.BytesIO(), clip, RATE, format=file_format, subtype=codec)
    file.seek(0)
    return soundfile.read(file, dtype="float32")[0]


COPIES = {
    "mp3": lambda: transcode_clip(SPEECH, "MP3"),
    "opus": lambda: transcode_clip(SPEECH, "OGG", "OPUS"),
    "telephone": lambda: soxr.resample(soxr.resample(SPEECH, RATE, 8000), 8000, RATE),
    "clipped": lambda: np.clip(4 * SPEECH, -1, 1),
    "inside a longer one": lambda: np.concatenate([DISTRACTORS[1][77:], SPEECH, DISTRACTORS[2]]),
}


@pytest.mark.parametrize("variant", COPIES)
def test_a_copy_matches_and_the_same_voice_does_not(variant):
    [(first, second, fraction)] = match_clips(SPEECH, DISTRACTORS[0], COPIES[variant]())
    assert (first, second) == (0, 2)
    assert fraction > 0.9


@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.floats(0.01, 3), st.integers(0, RATE), st.integers(0, RATE))
def test_matching_is_invariant_to_gain_trimming_and_padding(gain, trimmed, padded):
    [(_, _, fraction)] = match_clips(SPEECH, np.pad(gain * SPEECH[trimmed:], padded))
    assert fraction > 0.9


def test_a_partial_overlap_returns_its_fraction():
    [(_, _, fraction)] = match_clips(SPEECH[: 2 * RATE], SPEECH[RATE:])
    assert fraction == pytest.approx(0.5, abs=0.15)


def test_hum_noise_silence_and_short_babble_match_nothing():
    time = np.arange(3 * RATE) / RATE
    hums = [
        sum(np.sin(2 * np.pi * mains * k * time + k * phase) / k for k in range(1, harmonics))
        for mains in (50, 60, 440)
        for harmonics in (2, 15)
        for phase in (0, 1)
    ]
    noises = RNG.standard_normal((20, len(time)))
    noisy_hums = hums + 0.01 * RNG.standard_normal(np.shape(hums))
    babble = [utterance(0.7, 0.5, 1, RNG) for _ in range(60)]
    assert match_clips(*hums, *noisy_hums, *noises, *babble, time * 0, time * 0, time[:9]) == []
    assert match_clips() == match_clips(time[:9]) == []


def test_a_quiet_clip_matches_a_recording_that_is_loud_elsewhere():
    recording = np.concatenate([DISTRACTORS[0], np.zeros(2 * RATE), SPEECH / 100])
    [(_, _, fraction)] = match_clips(recording, SPEECH)
    assert fraction > 0.9


CLIPS = [synthesise_speech(2, seed % 2, seed).astype(np.float32) for seed in range(40)]
FINGERPRINTS = list(map(compute_fingerprint, CLIPS))
SKETCH = build_sketch(FINGERPRINTS[:20])


def test_a_sketch_contains_only_its_own_clips():
    assert query_sketch(FINGERPRINTS, SKETCH).tolist() == [True] * 20 + [False] * 20


def test_a_sketch_matches_most_attenuated_mp3_copies():
    copies = [compute_fingerprint(transcode_clip(clip / 3, "MP3")) for clip in CLIPS[:20]]
    assert query_sketch(copies, SKETCH).mean() > 0.5


def test_a_sketch_is_order_invariant_and_accepts_empty_fingerprints():
    np.testing.assert_array_equal(build_sketch([b"", *FINGERPRINTS[19::-1]]), SKETCH)
    assert (
        not query_sketch([b""], SKETCH)[0]
        and not query_sketch(FINGERPRINTS[:1], build_sketch([]))[0]
    )
