"""Inputs and stored results of the workflow run that tests/model/predict/ shares."""

from pathlib import Path

import numpy as np
import pandas as pd

from affectflow.demo.speech import utterance

RATE = 16000
COLUMNS = ["p_calm", "p_excited"]


def synthesise_speech(arousals, pause, voice=0):
    """A second of speech for each arousal, with that many seconds of faint noise around each."""
    rng = np.random.default_rng(voice)
    gap = np.zeros(round(pause * RATE))
    parts = [part for level in arousals for part in (utterance(1, level, voice, rng), gap)]
    samples = np.concatenate([gap, *parts])
    return samples + 1e-4 * rng.standard_normal(len(samples))


def get_model_path(name):
    return Path("results/experiments", name, "model")


def read_labels(name):
    return pd.read_csv(get_model_path(name).with_name("labels.csv"))
