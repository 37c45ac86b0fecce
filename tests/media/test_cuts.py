from types import SimpleNamespace

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from affectflow.config.corpora import ManifestCorpus, VadSettings, WindowSettings
from affectflow.core.types import Recording, Span
from affectflow.corpora import manifest
from affectflow.demo.face import write_face_video
from affectflow.media.audio import SAMPLE_RATE
from affectflow.media.cuts import cut_recording, cut_with_settings
from affectflow.media.matching import find_matches
from workflow_helpers import synthesise_speech

WINDOWS = WindowSettings(length=3, step=1)


def write_recording(path, waveform, spans=()):
    soundfile.write(path, waveform, SAMPLE_RATE)
    return Recording(path.stem, {"audio": str(path)}, spans)


def list_times(cuts):
    return [(cut.segment, cut.time, cut.start, cut.end) for cut in cuts]


def test_windows_are_centred_on_their_time_and_clipped_at_the_ends(tmp_path):
    settings = SimpleNamespace(segmentation="windows", vad=VadSettings(), windows=WINDOWS)
    cuts, excluded = cut_with_settings(
        write_recording(tmp_path / "a.wav", synthesise_speech(4)), settings
    )
    assert not excluded and list_times(cuts) == [
        ("a_00000000", 0, 0, 1.5),
        ("a_00001000", 1, 0, 2.5),
        ("a_00002000", 2, 0.5, 3.5),
        ("a_00003000", 3, 1.5, 4),
        ("a_00004000", 4, 2.5, 4),
    ]


def test_windows_are_clipped_to_their_span(tmp_path):
    spans = Span("x", 0.5, 2), Span("y", 2, 3.2), Span("z", 3.2, 3.8), Span("ms", 0, 900)
    recording = write_recording(
        tmp_path / "a.wav", synthesise_speech(4), (*spans, Span("rest", 0.1, 0.5, True))
    )
    cuts, excluded = cut_recording(recording, WINDOWS)
    expected = [("x_00001000", 1, 0.5, 2), ("y_00002000", 2, 2, 3.2), ("y_00003000", 3, 2, 3.2)]
    assert list_times(cuts) == expected
    assert [exclusion.item for exclusion in excluded] == ["z", "ms"]
    assert "between two steps" in excluded[0].reason and "in seconds" in excluded[1].reason


@given(st.integers(25, 3000), st.integers(4, 3000), st.integers(10, 30000))
def test_every_step_has_one_window_inside_its_chunk(length, step, end):
    """In hundredths of a second, where the expected values are exact."""
    recording = Recording("a", {"shipped_audio": "a.arff"}, (Span("a", 0, end / 100),))
    cuts, _ = cut_recording(recording, WindowSettings(length=length / 100, step=step / 100))
    times = np.arange(0, end + 1, step)
    expected = np.transpose([times, times - length / 2, times + length / 2]).clip(0, end) / 100
    np.testing.assert_allclose([row[1:] for row in list_times(cuts)], expected, atol=1e-9)
    assert len({cut.segment for cut in cuts}) == len(cuts)
    assert all(c.chunk_start <= c.start < c.end <= c.chunk_end for c in cuts)


def test_silent_windows_are_kept_and_have_distinct_digests(tmp_path):
    cuts = []
    for seed, name in enumerate("ab"):
        waveform = np.pad(synthesise_speech(1, seed=seed), (0, 70 * SAMPLE_RATE))
        cuts += cut_recording(write_recording(tmp_path / f"{name}.wav", waveform), WINDOWS)[0]
    assert len({cut.sample_digest for cut in cuts} - {""}) == 2 * 72


def test_a_silent_file_is_excluded_once_unless_it_has_video(tmp_path):
    cuts, [exclusion] = cut_recording(
        write_recording(tmp_path / "a.wav", np.zeros(5 * SAMPLE_RATE)), WINDOWS
    )
    assert not cuts and "silent" in exclusion.reason
    write_face_video(video := tmp_path / "a.mp4", np.zeros(12), np.arange(12) / 5, 0)
    files = {"audio": str(video), "video": str(video)}
    cuts, _ = cut_recording(Recording("a", files), WINDOWS)
    assert [(cut.time, cut.sample_digest) for cut in cuts] == [(0, ""), (1, ""), (2, "")]


@pytest.mark.parametrize("step", [0.4, 3])
def test_the_first_windows_fingerprint_matches_a_copy_of_a_later_part(tmp_path, step):
    talk = np.concatenate([synthesise_speech(4, seed=seed) for seed in range(10)])
    waveforms = {
        "talk": talk,
        "copy": talk[25 * SAMPLE_RATE :] / 3,
        "other": synthesise_speech(10, seed=77),
    }
    recordings = (
        write_recording(tmp_path / f"{name}.wav", waveform) for name, waveform in waveforms.items()
    )
    runs = [cut_recording(recording, WindowSettings(step=step))[0] for recording in recordings]
    assert not any(cut.fingerprint for run in runs for cut in run[1:])
    matches = find_matches(run[0].fingerprint for run in runs)
    assert list(matches) == [(0, 1)] and matches[0, 1] > 0.9


def test_pauses_between_annotated_turns_are_not_exclusions(tmp_path):
    pause = np.zeros(32000)
    soundfile.write(tmp_path / "a.wav", np.concatenate([pause, synthesise_speech(2), pause]), 16000)
    (tmp_path / "m.csv").write_text("file,speaker,start,end,label\na.wav,s,1.8,4.3,sad\na.wav,s,,,")
    [recording] = manifest.scan_recordings(
        ManifestCorpus(path=tmp_path / "m.csv", segmentation="vad")
    ).recordings
    cuts, excluded = cut_recording(recording, VadSettings())
    assert (len(recording.spans), len(cuts), excluded) == (3, 1, [])


def test_a_silent_file_with_an_unknown_suffix_and_no_video_track_is_excluded(tmp_path):
    file = str(tmp_path / "a.caf")
    soundfile.write(file, np.zeros(16000), 16000)
    cuts, [excluded] = cut_recording(Recording("a", {"audio": file, "video": file}), None)
    assert not cuts and "silent" in excluded.reason
