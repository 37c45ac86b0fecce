"""The synthetic demo corpora go through the real readers, VAD and face mesh."""

import numpy as np
import pandas as pd
import pytest

from affectflow import demo
from affectflow.config.corpora import IemocapCorpus, RecolaCorpus, VadSettings, WindowSettings
from affectflow.config.views import MeshView, MocapView
from affectflow.core.votes import AGREEMENT_LEVELS
from affectflow.corpora import iemocap, recola
from affectflow.corpora.recola.tables import read_ratings
from affectflow.demo.iemocap import generate_corpus as generate_iemocap
from affectflow.demo.recola import LAG
from affectflow.demo.recola import generate_corpus as generate_recola
from affectflow.features import mocap
from affectflow.features.face import mesh
from affectflow.media.audio import SAMPLE_RATE, read_audio
from affectflow.media.cuts import cut_recording

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def demo_corpora(tmp_path_factory):
    root = tmp_path_factory.mktemp("demo")
    generate_recola(root / "recola")
    generate_iemocap(root / "iemocap")
    return root


def test_the_vad_finds_each_turn_and_both_classes_occur(demo_corpora):
    settings = RecolaCorpus(path=demo_corpora / "recola", segmentation="given", lag=0)
    inventory = recola.scan_recordings(settings)
    assert not inventory.excluded
    for recording in inventory.recordings:
        cuts, _ = cut_recording(recording._replace(spans=()), VadSettings())
        turns = [span[1:3] for span in recording.spans]
        np.testing.assert_allclose([(cut.start, cut.end) for cut in cuts], turns, atol=0.3)
        counts = recola.annotate_segments(settings, inventory, pd.DataFrame(cuts))[
            "arousal"
        ].value_counts()
        assert counts.empty if recording.id == "P107" else len(counts) == 2 and counts.min() >= 8


@pytest.mark.filterwarnings("error:.*timestamps are used")
def test_the_mesh_finds_the_face(demo_corpora):
    recording = recola.scan_recordings(RecolaCorpus(path=demo_corpora / "recola")).recordings[0]
    frames = mesh.Extractor(MeshView(), None).extract_frames(recording.get_source_files("video"))
    assert np.isfinite(frames.values[:, 0]).mean() > 0.98


def test_every_speaker_has_mocap_and_the_raters_disagree(demo_corpora):
    settings = IemocapCorpus(path=demo_corpora / "iemocap")
    inventory = iemocap.scan_recordings(settings)
    recordings = [recording for recording in inventory.recordings if "mocap" in recording.files]
    segments = pd.DataFrame({"recording": [r.id for r in recordings], "start": 0.0, "end": np.nan})
    labels = iemocap.annotate_segments(settings, inventory, segments)
    assert labels["speaker"].value_counts().tolist() == [25] * 6
    assert set(labels["kind"]) == set(AGREEMENT_LEVELS)
    activation = labels.groupby("emotion")["activation"].mean()
    assert activation["anger"] > 4 and activation["sadness"] < 2
    features = mocap.summarise_markers(
        mocap.Extractor(MocapView()).extract_frames(recordings[0].files)
    )
    assert np.isfinite(features.values).sum() == 1320


def test_the_corpora_are_marked_synthetic_and_deterministic(demo_corpora, tmp_path):
    generate_recola(tmp_path / "recola")
    generate_iemocap(tmp_path / "iemocap")
    assert [path.read_text() for path in tmp_path.glob("*/SYNTHETIC.txt")] == [demo.NOTICE] * 2
    for path in filter(lambda path: path.is_file(), tmp_path.rglob("*")):
        assert path.read_bytes() == (demo_corpora / path.relative_to(tmp_path)).read_bytes(), path


def test_the_ratings_lag_the_voice_by_the_configured_lag(tmp_path):
    generate_recola(tmp_path, LAG, has_video=False)
    windows, loudness, traces = WindowSettings(length=2, step=0.4), [], []
    lags = windows.step * np.arange(8)
    for recording in recola.scan_recordings(RecolaCorpus(path=tmp_path)).recordings[:-1]:
        cuts, waveform = cut_recording(recording, windows)[0], read_audio(recording.files["audio"])
        loudness += [
            waveform[round(c.start * SAMPLE_RATE) : round(c.end * SAMPLE_RATE)].std() for c in cuts
        ]
        times, ratings, _ = read_ratings(next(tmp_path.rglob(f"arousal/{recording.id}.csv")))
        traces += [np.interp(cut.time + lags, times, ratings.mean(axis=1)) for cut in cuts]
    correlations = np.corrcoef(loudness, np.transpose(traces))[0, 1:]
    assert (
        lags[correlations.argmax()] == pytest.approx(LAG)
        and correlations.max() > correlations[0] + 0.2
    )
