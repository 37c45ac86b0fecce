"""The demo scores the same installed, under conda and on a cluster: `make test-deployment`."""

import os
import shutil
import site
import subprocess
import sys
import venv
from pathlib import Path

import pandas as pd
import pytest

from workflow_helpers import ROOT, Project, write_clips

pytestmark = pytest.mark.slow

SLURM = ["bash", str(Path(__file__).with_name("slurm.sh"))]


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("local"))
    project.run()
    return project


def check_scores(project, local):
    for experiment in ("few_labels", "disagreement", "my_model"):
        path = f"experiments/{experiment}/scores.parquet"
        pd.testing.assert_frame_equal(
            project.read_table(path), local.read_table(path), check_exact=True
        )
    assert (project.results / "report.html").exists()


def skip_without_slurm():
    if os.geteuid() != 0 or not shutil.which("slurmctld"):
        pytest.skip("needs root and Debian's slurm-wlm")


@pytest.mark.deployment
def test_the_demo_scores_the_same_on_slurm(local, tmp_path):
    skip_without_slurm()
    project = Project(tmp_path)
    # The test cluster keeps no accounts, and nobody else waits for it.
    flags = ["--slurm-status-command=squeue", "--slurm-no-account", "--keep-going"]
    flags += ["--slurm-init-seconds-before-status-checks=2", "--seconds-between-status-checks=1"]
    project.run("--profile", str(ROOT / "profiles/slurm"), *flags, prefix=SLURM)
    log = max((tmp_path / ".snakemake/log").iterdir()).read_text()
    assert log.count("has been submitted with SLURM jobid") > 30
    check_scores(project, local)


@pytest.mark.deployment
def test_the_generic_profile_passes_resources_and_doubles_them_on_a_retry(tmp_path):
    # A scheduler that logs its arguments, and makes the first job fail.
    (tmp_path / "qsub").write_text(
        '#!/bin/bash\necho "$*" >> asked\n[ "$(wc -l < asked)" = 1 ] '
        '&& sed -i "s/-m snakemake/-m no_such_module/" "${@: -1}"\n'
        'bash "${@: -1}" >/dev/null\necho 1\n'
    )
    (tmp_path / "qstat").write_text(
        '#!/bin/bash\necho "job_state = F"; echo "Exit_status = $(($(wc -l < asked) == 1))"\n'
    )
    for name in ("qsub", "qstat"):
        (tmp_path / name).chmod(0o755)
    write_clips(tmp_path).to_csv(tmp_path / "list.csv", index=False)
    project = Project(tmp_path, {"corpora": {"c": {"format": "manifest", "path": "list.csv"}}})
    target, path = "results/corpora/c/segments.parquet", f"{tmp_path}:{os.environ['PATH']}"
    profile = ["--profile", str(ROOT / "profiles/generic"), "--seconds-between-status-checks=1"]
    project.run(target, *profile, PATH=path)
    first, retry, _ = (tmp_path / "asked").read_text().splitlines()
    assert "ncpus=1:mem=1000mb:ngpus=0 -l walltime=1800" in first
    assert "ncpus=1:mem=2000mb:ngpus=0 -l walltime=3600" in retry
    assert len(project.read_table("corpora/c/segments.parquet")) == 24


@pytest.mark.deployment
def test_the_demo_scores_the_same_under_conda(local, tmp_path):
    if not shutil.which("conda"):
        pytest.skip("needs conda")
    project = Project(tmp_path)
    project.run("--sdm=conda")
    assert list((tmp_path / ".snakemake/conda").glob("*/bin/python"))
    check_scores(project, local)


def install_package(tmp_path, source):
    """The `affectflow` command of a new environment."""
    # A new environment that uses this one's libraries, but not its editable affectflow.
    venv.create(tmp_path / "env")
    python = tmp_path / "env/bin/python"
    (libraries,) = (tmp_path / "env/lib").glob("*/site-packages")
    (libraries / "libraries.pth").write_text(site.getsitepackages()[0])
    pip, package = [sys.executable, "-m", "pip", "-q"], f"git+{ROOT.as_uri()}"
    if source == "wheel":
        subprocess.run(
            [*pip, "wheel", "--no-deps", "--no-build-isolation", "-w", tmp_path, ROOT], check=True
        )
        (package,) = tmp_path.glob("*.whl")
    subprocess.run([*pip, "--python", python, "install", "-I", "--no-deps", package], check=True)
    assert (libraries / "affectflow/bundled/Snakefile").exists()
    return python.with_name("affectflow")


def test_the_wheel_takes_recordings_to_a_report_and_a_prediction(tmp_path):
    command, project = install_package(tmp_path, "wheel"), Project(tmp_path / "elsewhere")
    write_clips(project.directory).to_csv(project.directory / "list.csv", index=False)
    corpora = "corpora={c: {format: manifest, path: list.csv}}"
    experiments = "experiments={x: {corpus: c, protocol: train}}"
    options = {"cwd": project.directory, "check": True, "env": os.environ | {"PYTHONPATH": ""}}
    subprocess.run([command, "run", "--config", corpora, experiments], **options)
    assert "it recognised the average class" in (project.results / "report.html").read_text()
    argv = [command, "predict", "results/experiments/x/model", "s0_lively_1.wav"]
    assert ",lively," in subprocess.run(argv, capture_output=True, text=True, **options).stdout


@pytest.mark.deployment
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_demo_scores_the_same_when_installed(local, tmp_path, source):
    project = Project(tmp_path / "elsewhere")
    subprocess.run([install_package(tmp_path, source), "run"], cwd=project.directory, check=True)
    check_scores(project, local)
