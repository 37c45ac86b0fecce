"""The tutorial's commands, as they stand, on synthetic clips that are named like nEMO's."""

import os
import re
import subprocess
import sys
from itertools import product
from pathlib import Path

import pandas as pd
import pytest
import soundfile
import torch
import transformers

from workflow_helpers import ROOT, synthesise_speech

pytestmark = pytest.mark.slow

SPEAKERS = ["EB0", "IC0", "KD0", "KS0", "MK0", "WR0"]
EMOTIONS = ["anger", "fear", "happiness", "neutral", "sadness", "surprised"]
TUTORIAL = (ROOT / "docs/tutorial.md").read_text()
SESSIONS = re.findall(r"^```console\n(.*?)^```", TUTORIAL, re.M | re.S)
STEPS = [step.partition("\n")[::2] for text in SESSIONS for step in f"\n{text}".split("\n$ ")[1:]]


@pytest.fixture
def environment(tmp_path):
    """An environment whose hub cache holds a tiny untrained Whisper under the real one's name."""
    model = tmp_path / "hub/models--openai--whisper-small"
    sizes = {"encoder_layers": 2, "decoder_layers": 1, "encoder_ffn_dim": 16, "decoder_ffn_dim": 8}
    heads = {"encoder_attention_heads": 2, "decoder_attention_heads": 2}
    torch.manual_seed(0)
    whisper = transformers.WhisperModel(transformers.WhisperConfig(d_model=16, **sizes, **heads))
    whisper.save_pretrained(model / "snapshots/0")
    transformers.WhisperFeatureExtractor().save_pretrained(model / "snapshots/0")
    (model / "refs").mkdir()
    (model / "refs/main").write_text("0")
    programs = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    return os.environ | {"HF_HUB_CACHE": str(model.parent), "HF_HUB_OFFLINE": "1", "PATH": programs}


def test_tutorial_commands_produce_a_report_and_predictions(tmp_path, environment):
    (samples := tmp_path / "nEMO/samples").mkdir(parents=True)
    for seed, (speaker, emotion, take) in enumerate(product(SPEAKERS, EMOTIONS, (10, 11))):
        waveform = synthesise_speech(0.6, EMOTIONS.index(emotion) / 5, seed)
        soundfile.write(samples / f"{speaker}_{emotion}_{take}.wav", waveform, 16000)

    printed = {}
    for command, expected in STEPS:
        process = subprocess.run(
            command, shell=True, cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert process.returncode == 0, (command, process.stdout, process.stderr)
        printed[command] = process.stdout + process.stderr
        # Scores depend on the recordings, but a table's header and a command's last line do not.
        if command.startswith("head"):
            assert printed[command].splitlines()[0] == expected.splitlines()[0]
        elif command.startswith("affectflow") and expected:
            assert printed[command].splitlines()[-1] == expected.splitlines()[-1]

    output = " ".join(printed["affectflow run"].split())
    assert "it recognised the average class" in output and "one set of features" in output
    assert len(printed["affectflow run"].splitlines()) < 60
    assert (tmp_path / "results/report.html").is_file()
    predicted = pd.read_csv(tmp_path / "predictions.csv")
    assert len(predicted) == 12 and set(predicted["label"]) <= set(EMOTIONS)
