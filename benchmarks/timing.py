"""Shared benchmark utilities: timers, corpus loading and speed-up formatting."""

import argparse
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import yaml

from affectflow.experiments.loading import load_single_corpus

CORPORA = ["ravdess", "crema-d", "nemo", "emotale", "urdu"]
FEATURE_TABLE = "results/corpora/c/features/audio.parquet"


@dataclass
class Timing:
    cpu: float = 0.0
    wall: float = 0.0


def _get_cpu_time() -> float:
    children = os.times()
    return time.process_time() + children.children_user + children.children_system


@contextmanager
def measure_time() -> Iterator[Timing]:
    """Measure a block's CPU and wall seconds, including the child processes that it waits for."""
    seconds = Timing()
    cpu, wall = _get_cpu_time(), time.perf_counter()
    yield seconds
    seconds.cpu, seconds.wall = _get_cpu_time() - cpu, time.perf_counter() - wall


def print_speedup(label: str, baseline: Timing, timing: Timing) -> None:
    print(f"{label}: baseline {baseline.cpu:.2f} CPU s, ours {timing.cpu:.2f} CPU s, ", end="")
    print(f"{baseline.cpu / timing.cpu:.1f}x", flush=True)


def build_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data", type=Path, default=Path("data"), help="directory of corpora")
    return parser


def load_results(results: Path, corpus, settings):
    """Load an experiment's dataset from the tables in the directory `results`."""
    directory = results / "corpora" / settings.corpus
    tables = {
        name: directory / f"features/{name}.parquet" for name in settings.views or corpus.views
    }
    return load_single_corpus(directory / "segments.parquet", tables, corpus, settings)


def load_clips(data: Path, corpus: str) -> pd.DataFrame:
    directory = (data / corpus).absolute()
    if (directory / "manifest.csv").exists():
        table = pd.read_csv(directory / "manifest.csv")
        return table.assign(file=[str(directory / file) for file in table["file"]])
    files = sorted(directory.glob("**/*.wav"))
    speaker, label = (6, 2) if corpus == "ravdess" else (0, 2)
    fields = [file.stem.replace("-", "_").split("_") for file in files]
    rows = [
        (str(file), f[speaker], f"is_{f[label]}") for file, f in zip(files, fields, strict=True)
    ]
    return pd.DataFrame(rows, columns=["file", "speaker", "label"])


def run_workflow(corpus: dict, directory: Path) -> Timing:
    (directory / "my.yaml").write_text(yaml.safe_dump({"corpora": {"c": corpus}}))
    command = [
        Path(sys.executable).with_name("affectflow"),
        "run",
        FEATURE_TABLE,
        "--configfile=my.yaml",
    ]
    with measure_time() as seconds:
        subprocess.run(command, cwd=directory, check=True, capture_output=True)
    return seconds
