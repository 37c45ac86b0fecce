"""Jobs give the same results through the fork server, and end when their client or it ends."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from affectflow.workflow import launch
from affectflow.workflow.scheduler import run_fork_server

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux has a fork server")

# Importing this module registers the job `stub`, so that no library has to be loaded.
STUB_JOB = """
import json, os, sys, tempfile, time
from pathlib import Path

IMPORTING_PID, CALLS = os.getpid(), []
sys.modules["affectflow.workflow.jobs.stub"] = sys.modules[__name__]

def run(action: str) -> None:
    CALLS.append(action)
    state = [os.getpid(), IMPORTING_PID, CALLS, os.getcwd(), tempfile.gettempdir()]
    state.append(os.environ["AFFECTFLOW_SAMPLE_CACHE"])
    print(json.dumps(state), flush=True)
    print("logged", file=sys.stderr)
    if action == "fail":
        raise ValueError("the cause")
    if action == "crash":
        os.kill(os.getpid(), 9)
    time.sleep(60 if action == "wait" else 0)
"""


@pytest.fixture
def start_job(tmp_path, monkeypatch):
    (tmp_path / "stub_job.py").write_text(STUB_JOB)
    task = tmp_path / "task.json"
    task.write_text('{"job": "stub", "modules": ["stub_job"], "libraries": []}')
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setenv("OMP_NUM_THREADS", "1")

    def start(action, directory=tmp_path, **environment):
        command = [sys.executable, "-P", launch.__file__, task, "--log=log", f"--action={action}"]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen(command, cwd=directory, env=os.environ | environment, **pipes)

    return start


def wait_until_dead(pid):
    deadline = time.monotonic() + 30
    while psutil.pid_exists(pid) and time.monotonic() < deadline:
        time.sleep(0.01)
    return not psutil.pid_exists(pid)


def test_jobs_share_imports_but_not_state(start_job, tmp_path):
    (other := tmp_path / "other").mkdir()
    with run_fork_server():
        outputs = [start_job("a").communicate(), start_job("b", other, TMPDIR=other).communicate()]
    first, second = (json.loads(stdout) for stdout, _ in outputs)
    assert first[1] == second[1] and len({first[0], second[0], first[1]}) == 3
    assert first[2] == ["a"] and second[2:5] == [["b"], str(other), str(other)]
    assert first[5] == second[5] and not Path(first[5]).exists()
    assert (other / "log").read_text() == "logged\n"
    assert launch.SOCKET_VARIABLE not in os.environ and not psutil.pid_exists(first[1])


def test_a_failed_or_killed_job_fails_its_client_and_leaves_the_server_running(start_job):
    with run_fork_server():
        jobs = [start_job(action) for action in ("fail", "crash", "succeed")]
        errors = [job.communicate()[1] for job in jobs]
    assert [job.returncode == 0 for job in jobs] == [False, False, True]
    assert "the cause" in errors[0] and errors[1:] == ["", ""]


def test_a_job_ends_with_its_client_and_with_the_run(start_job):
    with run_fork_server():
        clients = [start_job("wait"), start_job("wait")]
        first, second = (json.loads(client.stdout.readline())[0] for client in clients)
        clients[0].kill()
        assert wait_until_dead(first) and psutil.pid_exists(second)
    assert wait_until_dead(second)
    for client in clients:
        client.communicate()
        assert client.returncode != 0


@pytest.mark.parametrize(
    "environment", [{"OMP_NUM_THREADS": "2"}, {launch.SOCKET_VARIABLE: "no such socket"}]
)
def test_a_job_that_the_server_cannot_take_runs_in_its_own_process(start_job, environment):
    with run_fork_server():
        error = start_job("a", **environment).communicate()[1]
    # Only the server imports the task's `modules`, which register the stub.
    assert "No module named 'affectflow.workflow.jobs.stub'" in error
