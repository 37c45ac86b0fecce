"""The scheduler runs one job for each GPU, and wakes no more often as jobs finish."""

import subprocess
import sys
from itertools import combinations

import pytest

pytestmark = pytest.mark.slow

SNAKEFILE = """
from affectflow.workflow.scheduler import Scheduler, configure_snakemake

configure_snakemake(workflow)
DEVICES = ["cuda", "cuda:0", "cuda:0", "cuda:1", "cuda:1", "cpu", "cpu"]
select_jobs = Scheduler.job_selector

def log_selection(scheduler, jobs):
    selected = select_jobs(scheduler, jobs)
    with open("selections", "a") as log:
        print(*(job.output[0] for job in [*scheduler.running, *selected] if job.output), file=log)
    return selected

Scheduler.job_selector = log_selection

rule all:
    input: expand("gpu/{view}", view=range(len(DEVICES)))

rule gpu:
    output: "gpu/{view}"
    resources: device=lambda w: DEVICES[int(w.view)]
    shell: "touch {output}"

rule short:
    output: "short/{index}"
    priority: 1
    shell: "touch {output}"

rule long:
    output: "long/{index}"
    shell: "sleep 1.5; touch {output}"
"""


def list_selections(directory, *flags):
    """Return the outputs of the jobs that are running after each selection."""
    (directory / "Snakefile").write_text(SNAKEFILE)
    command = [sys.executable, "-m", "snakemake", *flags]
    subprocess.run(command, cwd=directory, check=True, capture_output=True)
    return [set(line.split()) for line in (directory / "selections").read_text().splitlines()]


def test_a_gpu_runs_one_job_at_a_time_beside_other_devices(tmp_path):
    selections = list_selections(tmp_path, "--cores=8")
    assert len(selections[0]) == 4 and {"gpu/5", "gpu/6"} < selections[0]
    exclusive = [*combinations(["gpu/0", "gpu/1", "gpu/2"], 2), ("gpu/3", "gpu/4")]
    assert not any({*pair} <= running for pair in exclusive for running in selections)


def test_finished_jobs_add_no_wake_ups(tmp_path):
    targets = [*(f"short/{index}" for index in range(30)), "long/0", "long/1"]
    selections = list_selections(tmp_path, *targets, "--cores=1")
    # Snakemake's own scheduler wakes 30 times a second here. Ours wakes once a second.
    assert sum(any("long" in path for path in running) for running in selections) < 12
    assert all("short" in path for running in selections[:30] for path in running)
