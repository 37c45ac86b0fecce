"""Changes to Snakemake's scheduler, none of which a setting or a plug-in can make."""

import heapq
import os
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

from snakemake.scheduling.job_scheduler import JobScheduler

from affectflow.workflow import launch

# Snakemake sets these to 1 for a job of one thread. Libraries read them when they are loaded.
THREAD_VARIABLES = (
    *(f"{library}_NUM_THREADS" for library in ("OMP", "GOTO", "OPENBLAS", "MKL", "NUMEXPR")),
    "VECLIB_MAXIMUM_THREADS",
)


def is_module(workflow: Any) -> bool:
    """Return whether the Snakefile is being read as a `module` of a user's workflow."""
    return len(workflow.modifier_stack) > 1


def configure_snakemake(workflow: Any) -> None:
    """Install `Scheduler`. Also set our defaults, unless this is a module of a user's workflow."""
    vars(sys.modules["snakemake.workflow"])["JobScheduler"] = Scheduler
    Scheduler.has_defaults = not is_module(workflow)
    build_dag = workflow._build_dag

    def build_dag_with_defaults() -> None:
        # After a kill, redo what was under way. These settings do not exist before this call.
        workflow.dag_settings.force_incomplete |= Scheduler.has_defaults
        build_dag()

    workflow._build_dag = build_dag_with_defaults


class Scheduler(JobScheduler):
    """A scheduler whose cost per job does not grow with the run, and that shares no GPU."""

    has_defaults = False
    _wake_up_time = 0.0

    def __init__(self, workflow: Any, *args: Any) -> None:
        super().__init__(workflow, *args)
        if self.has_defaults:
            # A failed job stops only the jobs that depend on it, so other experiments finish.
            self.keepgoing = True
            # All jobs take one thread, so the integer programme would only cost time.
            self._job_selector = self.job_selector_greedy

    def schedule(self) -> bool:
        workflow = self.workflow
        is_local = workflow.local_exec and workflow.is_main_process
        is_plain = not (self.dryrun or self.touch or workflow.deployment_settings.deployment_method)
        # macOS's system libraries are not safe to use after a fork.
        can_fork = is_local and is_plain and sys.platform == "linux"
        with run_fork_server() if can_fork else nullcontext():
            return bool(super().schedule())

    @property
    def remaining_jobs(self) -> list[Any]:
        """Snakemake lists these for each selection, but the greedy selector does not read them."""
        return [] if self.has_defaults else super().remaining_jobs

    def job_selector(self, jobs: Iterable[Any]) -> Any:
        """Select from a few candidates, since Snakemake would stat all inputs of all ready jobs."""
        slot_count = min(self.resources["_cores"], self.resources["_nodes"])
        similar_jobs = defaultdict(list)
        for job in jobs:
            similar_jobs[_get_resource_class(job)].append(job)
        candidates = []
        for group in similar_jobs.values():
            candidates += heapq.nlargest(max(slot_count, 1), group, key=lambda job: job.priority)
        if self.workflow.local_exec and "gpu" not in self.global_resources:
            candidates = exclude_busy_devices(candidates, self.running)
        return super().job_selector(candidates)

    def _schedule_reevalutation(self, delay: int) -> None:
        """Keep one timer. Snakemake starts one at each wake-up, so every job would add one."""
        if time.monotonic() >= self._wake_up_time:
            self._wake_up_time = time.monotonic() + delay
            timer = threading.Timer(delay, self._open_jobs.release)
            timer.daemon = True
            timer.start()


@contextmanager
def run_fork_server() -> Iterator[None]:
    """Serve the jobs that start in this block. Without a server, they run in their own process."""
    with ExitStack() as stack:
        with suppress(OSError), socket.socket(socket.AF_UNIX) as listener:
            # Only this user can enter the directory, which is in memory.
            directory = tempfile.TemporaryDirectory(prefix="affectflow.", dir="/dev/shm")
            path = Path(stack.enter_context(directory), "jobs")
            listener.bind(str(path))
            listener.listen(socket.SOMAXCONN)
            server = subprocess.Popen(
                [sys.executable, "-P", launch.__file__, "--serve", str(listener.fileno())],
                env=os.environ | dict.fromkeys(THREAD_VARIABLES, "1"),
                pass_fds=[listener.fileno()],
                # Outside the run's process group, it survives to delete the decoded audio.
                process_group=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            )
            stack.enter_context(server)  # On exit, this closes its standard input and waits.
            os.environ[launch.SOCKET_VARIABLE] = str(path)
            stack.callback(os.environ.pop, launch.SOCKET_VARIABLE)
        yield


def exclude_busy_devices(jobs: list[Any], running_jobs: Iterable[Any]) -> list[Any]:
    """Keep those `jobs` that need no GPU, and the first for each GPU that no running job uses."""
    busy_devices, allowed_jobs = set(map(_get_device, running_jobs)), []
    for job in jobs:
        if (device := _get_device(job)) == "cpu" or device not in busy_devices:
            busy_devices.add(device)
            allowed_jobs.append(job)
    return allowed_jobs


def _get_device(job: Any) -> str:
    device = job.resources.get("device", "cpu")
    return "cuda:0" if device == "cuda" else device


def _get_resource_class(job: Any) -> object:
    """Return a key that the shards of one view, or the seeds of one experiment, have in common."""
    if job.is_group():
        return job
    return job.name, *map(job.wildcards_dict.get, ("corpus", "view", "experiment"))
