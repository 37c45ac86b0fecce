"""Run the real workflow on a tiny corpus of synthetic speech."""

import fcntl
import os
import re
import shutil
import subprocess
import sys
from collections import Counter
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile
import yaml

from affectflow.demo.speech import utterance
from snakemake_server import TIMEOUT_SECONDS, SnakemakeServer

ROOT = Path(__file__).parents[1]


def synthesise_speech(seconds=0.6, arousal=0.5, seed=0):
    """Return a copy of the cached waveform, since tests modify theirs."""
    return _synthesise_cached(seconds, arousal, seed).copy()


@cache
def _synthesise_cached(seconds, arousal, seed):
    return utterance(seconds, arousal, seed, np.random.default_rng(seed))


def write_clips(directory, speakers=4, clips=6):
    """Write clips to `directory`, and return the rows of their manifest."""
    directory.mkdir(parents=True, exist_ok=True)
    rows = []
    for speaker in range(speakers):
        for clip in range(clips):
            label = ("calm", "lively")[clip % 2]
            name = f"s{speaker}_{label}_{clip}.wav"
            soundfile.write(
                directory / name, synthesise_speech(0.6, clip % 2, 100 * speaker + clip), 16000
            )
            rows.append({"file": name, "speaker": f"s{speaker}", "label": label})
    return pd.DataFrame(rows)


def build_once(tmp_path_factory, build):
    """Return a directory that `build` has filled, once for all the session's xdist workers."""
    root = tmp_path_factory.getbasetemp()
    root = root.parent if "PYTEST_XDIST_WORKER" in os.environ else root
    directory = root / f"shared-{build.__name__}"
    with directory.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (marker := directory.with_suffix(".done")).exists():
            shutil.rmtree(directory, ignore_errors=True)
            directory.mkdir()
            build(directory)
            marker.touch()
    return directory


def copy_source(directory):
    """Copy the workflow to `directory`, where a test may edit it."""
    for name in ("rules", "envs", "profiles", "workflow_scripts"):
        shutil.copytree(ROOT / name, directory / name)
    for name in ("Snakefile", "config.yaml"):
        shutil.copy(ROOT / name, directory)
    return directory


@cache
def get_server(index):
    """Return server 0 for a project's first run, and server 1 for its reruns.

    Forks share their server's hash seed, which would hide a plan that depends on set order.
    """
    return SnakemakeServer()


class Project:
    """A working directory. `config` is written before each run; with None, the demo runs."""

    def __init__(self, directory, config=None, source=ROOT):
        self.directory, self.config, self.source = directory, config, source
        self.results, self._has_run = directory / "results", False
        directory.mkdir(parents=True, exist_ok=True)

    def build_command(self, *flags):
        command = [sys.executable, "-m", "snakemake", *flags, "-s", str(self.source / "Snakefile")]
        if self.config is not None:
            (self.directory / "my.yaml").write_text(yaml.safe_dump(self.config, sort_keys=False))
            command.append("--configfile=my.yaml")
        return command if "--profile" in flags else [*command, "--cores=2"]

    def try_run(self, *flags, prefix=(), **environment):
        """Return the exit status and the terminal output."""
        command, environment = self.build_command(*flags), os.environ | environment
        server_index, self._has_run = int(self._has_run), True
        if not prefix:
            server = get_server(server_index)
            return server.run_snakemake(command[3:], self.directory.absolute(), environment)
        process = subprocess.run(
            [*prefix, *command],
            cwd=self.directory,
            env=environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=TIMEOUT_SECONDS,
        )
        return process.returncode, process.stdout

    def run(self, *flags, **options):
        """Return the number of jobs of each rule that ran, or with `-n` would run."""
        status, output = self.try_run(*flags, **options)
        assert status == 0, output[-4000:]
        rules = Counter(re.findall(r"^(?:local)?rule (\w+):", output, re.MULTILINE))
        del rules["all"]
        return dict(rules)

    def get_error(self, *flags, **options):
        """Return the last error message of a run that must fail."""
        status, output = self.try_run(*flags, **options)
        assert status != 0 and "Traceback" not in output, output[-4000:]
        return output.rpartition("affectflow: error: ")[2].splitlines()[0]

    def read_table(self, path):
        if path.endswith(".csv"):
            return pd.read_csv(self.results / path, dtype=str, keep_default_na=False)
        return pd.read_parquet(self.results / path)
