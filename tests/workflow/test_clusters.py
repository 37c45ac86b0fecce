"""What differs on a cluster: other hosts, killed jobs, stored plans and requests for memory."""

import os
import socket
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import yaml

from affectflow.workflow import run_state
from affectflow.workflow.plan import request_memory
from workflow_helpers import ROOT, Project, write_clips


def write_script(path, text):
    path.write_text(f"#!/bin/bash\n{text}\n")
    path.chmod(0o755)
    return path


@pytest.mark.parametrize(
    "owners, cleared",
    [
        (["{host}.{dead}"], True),
        (["{host}.{alive}"], False),
        (["other.node.{dead}"], False),
        (["{host}.{dead}", "other.{dead}"], False),
        ([], False),
    ],
)
def test_only_this_hosts_dead_locks_are_cleared(tmp_path, monkeypatch, owners, cleared):
    monkeypatch.chdir(tmp_path)
    with subprocess.Popen(["true"]) as ended:
        ended.wait()
    values = {"host": socket.gethostname(), "dead": ended.pid, "alive": os.getppid()}
    run_state.LOCK_DIRECTORY.mkdir(parents=True)
    for name in ["0.output.lock", *(f"{owner.format(**values)}.run" for owner in owners)]:
        (run_state.LOCK_DIRECTORY / name).touch()
    run_state.clear_stale_locks.__wrapped__()
    assert (run_state.LOCK_DIRECTORY / "0.output.lock").exists() != cleared


@pytest.mark.parametrize(
    "qstat, expected",
    [
        ("echo '  job_state = Q'", "running"),
        ("printf '  job_state = F\n  Exit_status = 0\n'", "success"),
        ("printf '  job_state = F\n  Exit_status = 271\n'", "failed"),
        ("echo '  job_state = F'", "failed"),
        ("echo 'qstat: cannot connect to server' >&2; exit 1", "running"),
        ("echo 'qstat: Unknown Job Id 7' >&2; exit 153", "success"),
        (None, "failed"),
    ],
)
def test_the_generic_profile_asks_the_scheduler_how_a_job_ended(tmp_path, qstat, expected):
    if qstat:
        write_script(tmp_path / "qstat", qstat)
    profile = yaml.safe_load((ROOT / "profiles/generic/config.yaml").read_text())
    command = profile["cluster-generic-status-cmd"] + " '7.server'"
    output = subprocess.check_output(command, shell=True, env={"PATH": str(tmp_path)}, text=True)
    assert output == f"{expected}\n"


@pytest.mark.slow
def test_as_a_module_cluster_jobs_get_the_plan_and_the_parent_keeps_strict_mode(tmp_path):
    pytest.importorskip("snakemake_executor_plugin_cluster_generic")
    write_clips(tmp_path).to_csv(tmp_path / "list.csv", index=False)
    (tmp_path / "own.yaml").write_text("corpora: {c: {format: manifest, path: list.csv}}")
    (tmp_path / "Snakefile").write_text(
        "configfile: 'own.yaml'\n"
        f"module affectflow:\n    snakefile: '{ROOT}/Snakefile'\n    config: config\n"
        "use rule * from affectflow\n"
        "rule mine:\n    output: 'mine.txt'\n    shell: 'false | cat > {output}'\n"
    )
    project = Project(tmp_path, source=tmp_path)
    assert "Error in rule mine" in project.try_run("mine.txt")[1]

    # A scheduler that does not pass the environment on, and a manifest that changes meanwhile.
    submit = write_script(
        tmp_path / "submit", 'rm list.csv; env -u AFFECTFLOW_PLAN bash "$1" >&2; echo 1'
    )
    cuts = "work/corpora/c/cuts/s.parquet"
    flags = ["--executor=cluster-generic", f"--cluster-generic-submit-cmd={submit}", "--jobs=1"]
    project.run(f"results/{cuts}", *flags, "--no-hooks", "--seconds-between-status-checks=1")
    assert len(project.read_table(cuts)) == 24


def test_memory_follows_the_named_inputs_as_they_are_once_read(tmp_path):
    zeros, text = tmp_path / "zeros.parquet", tmp_path / "a.json"
    pd.DataFrame({"x": np.zeros(2**20, "f4")}).to_parquet(zeros)
    text.write_bytes(bytes(2**20))
    inputs = {"tables": [str(zeros)] * 2, "listing": str(text), "unread": str(text)}
    request = request_memory(100, tables=10, listing=3)
    assert [request({}, inputs, attempt) for attempt in (1, 2)] == [183, 366]


def test_a_job_records_the_versions_of_its_own_environment(tmp_path):
    from affectflow.storage import read_metadata

    task = '{"job": "cuts", "vad": null, "versions": {"numpy": "0.1"}, "libraries": ["numpy"]}'
    (tmp_path / "task").write_text(task)
    (tmp_path / "listing").write_text("[]")
    launcher = ROOT / "workflow_scripts/affectflow/workflow/launch.py"
    argv = ["task", "--log=log", "--listing=listing", "--cuts=cuts"]
    subprocess.run([sys.executable, "-P", launcher, *argv], cwd=tmp_path, check=True)
    assert read_metadata(tmp_path / "cuts")["versions"] == {"numpy": np.__version__}
