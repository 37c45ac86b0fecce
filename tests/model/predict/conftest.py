"""One run of the workflow, on synthetic speech and a drawn face, for all tests of `predict`."""

import numpy as np
import pandas as pd
import pytest
import soundfile
import soxr
import yaml

from affectflow.demo.face import write_face_video
from trained_models import RATE, synthesise_speech
from workflow_helpers import Project, build_once

CONFIG = """
corpora:
  clips:
    format: manifest
    path: clips.csv
    views: {audio: {extractor: compare}, units: {extractor: table, path: units.csv}}
  talks:
    format: manifest
    path: talks.csv
    segmentation: vad
    vad: {min_gap: 0.3}
    views: {audio: {extractor: prosody}, face: {extractor: mesh}}
  traces:
    format: manifest
    path: talks.csv
    segmentation: windows
    windows: {length: 1.5, step: 0.5}
    views: {audio: {extractor: prosody}}
  rated:
    format: manifest
    path: rated.csv
    annotations: trace.csv
    segmentation: windows
    windows: {length: 1.5, step: 0.5}
    views: {audio: {extractor: prosody}}
experiments:
  rated: {corpus: rated, protocol: train, target: arousal, robust: false}
  traces: {corpus: traces, protocol: train, robust: false}
  voice: {corpus: clips, protocol: train, views: [audio]}
  plain: {corpus: clips, protocol: train, views: [audio], robust: false}
  units: {corpus: clips, protocol: train, views: [units]}
  both: {corpus: clips, protocol: train, views: [units, audio]}
  talks: {corpus: talks, protocol: train}
"""


def train_models(root):
    rng = np.random.default_rng(0)
    for directory in ("clips", "audio", "video"):
        (root / directory).mkdir()
    clips = []
    for number, level in enumerate(rng.permutation(np.linspace(0, 1, 18))):
        file = f"clips/{number:02}.wav"
        soundfile.write(
            root / file, soxr.resample(synthesise_speech([level], 0.3, number), RATE, 22050), 22050
        )
        label = ["calm", "excited"][int(level > 0.5)] if number < 14 else ""
        clips.append((file, f"s{number % 3}", label, *(level + rng.standard_normal(2))))
    table = pd.DataFrame(clips, columns=["file", "speaker", "label", "brow", "lip"])
    table[["file", "speaker", "label"]].to_csv(root / "clips.csv", index=False)
    table[["file", "brow", "lip"]].to_csv(root / "units.csv", index=False)

    rows, times = ["file,video,speaker,label"], np.arange(0, 4, 0.2)
    for number, label in enumerate(["calm", "excited"] * 2):
        level = 0.4 + 0.2 * (label == "excited")
        soundfile.write(
            root / f"audio/{number}.wav", synthesise_speech([level] * 2, 0.6, number), RATE
        )
        write_face_video(root / f"video/{number}.mp4", rng.random(len(times)), times, number)
        rows.append(f"audio/{number}.wav,video/{number}.mp4,s{number // 2},{label}")
    (root / "talks.csv").write_text("\n".join(rows))

    # A rater follows each second of speech a second late.
    (root / "rated").mkdir()
    trace = ["file,time,rater,arousal"]
    for number, levels in enumerate(rng.random((4, 12))):
        soundfile.write(root / f"rated/{number}.wav", synthesise_speech(levels, 0, number), RATE)
        trace += [f"{number},{t / 2},ann,{levels[max(t - 2, 0) // 2]:.3f}" for t in range(25)]
    (root / "trace.csv").write_text("\n".join(trace))
    (root / "rated.csv").write_text(
        "file,speaker\n" + "".join(f"rated/{n}.wav,s{n}\n" for n in range(4))
    )

    config = yaml.safe_load(CONFIG)
    targets = [f"results/experiments/{name}/labels.csv" for name in config["experiments"]]
    targets += [
        f"results/experiments/{name}/timelines" for name in ("voice", "talks", "traces", "rated")
    ]
    Project(root, config).run(*targets)


@pytest.fixture(scope="session")
def project_directory(tmp_path_factory):
    return build_once(tmp_path_factory, train_models)


@pytest.fixture(autouse=True)
def _enter_project_directory(project_directory, monkeypatch):
    monkeypatch.chdir(project_directory)


@pytest.fixture
def long_talk(tmp_path):
    (tmp_path / "data").mkdir()
    soundfile.write(tmp_path / "data/talk.flac", synthesise_speech([0, 1, 1, 0], 2, voice=50), RATE)
    return tmp_path / "data/talk.flac"
