"""A server that imports each module once for a whole local run, and forks a process for each job.

Importing takes longer than most jobs do. The server runs no job itself, so jobs share no state. Its
client is launch.py, which sends its output streams, arguments and environment, and then waits
for the exit status. A job is terminated if its client or Snakemake ends first.
"""

import json
import marshal
import multiprocessing
import os
import shutil
import socket
import sys
import tempfile
from contextlib import ExitStack, suppress
from importlib import import_module
from itertools import chain
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

from affectflow.core.collector import pause_garbage_collection
from affectflow.media.sample_cache import DIRECTORY_VARIABLE
from affectflow.workflow.jobs.main import run_job

# What the jobs that use a library import only once they run. None of these changes global state.
LAZY_IMPORTS = {
    "matplotlib": [f"matplotlib.backends.backend_{name}" for name in ("agg", "pdf", "svg")],
    "onnxruntime": ["onnxruntime"],
    "pyarrow": ["pyarrow.pandas_compat"],
    "scipy": ["scipy.fft", "scipy.ndimage"],
    "sklearn": ["sklearn.linear_model"],
}


def serve_jobs(listener: socket.socket) -> int:
    """Fork a job for each client of `listener`, until standard input is closed."""
    jobs: dict[socket.socket, BaseProcess] = {}
    while True:
        ready = wait([0, listener, *jobs, *(job.sentinel for job in jobs.values())])
        for client, job in list(jobs.items()):
            if job.sentinel in ready or client in ready or 0 in ready:
                if job.sentinel not in ready:
                    job.kill()
                job.join()
                with client, suppress(OSError):
                    client.sendall(b"%d" % (job.exitcode or 0))
                jobs.pop(client).close()
        if 0 in ready:
            shutil.rmtree(Path(listener.getsockname()).parent, ignore_errors=True)
            os._exit(0)  # Unloading the libraries would take as long as a small job.
        if listener in ready:
            client = listener.accept()[0]
            try:
                jobs[client] = _fork_job(client, [listener, client, *jobs])
            except OSError, EOFError:
                client.close()


def _fork_job(client: socket.socket, sockets: list[socket.socket]) -> BaseProcess:
    """Read the request of `client`, and start its job in a process that closes `sockets`."""
    with ExitStack() as stack:
        descriptors = socket.recv_fds(client, 1, 2)[1]
        for descriptor in descriptors:
            stack.callback(os.close, descriptor)
        request = stack.enter_context(client.makefile("rb"))
        argv, environment, directory, process_group = marshal.load(request)
        stack.enter_context(pause_garbage_collection())
        with suppress(Exception):  # The job will raise the same error, and report it.
            _import_modules(json.loads(Path(directory, argv[0]).read_bytes()))

        def run_in_child() -> None:
            os.setpgid(0, process_group)  # Ctrl-C and Ctrl-Z reach the job, as they do its client.
            environment[DIRECTORY_VARIABLE] = str(Path(client.getsockname()).parent)
            for stream, descriptor in enumerate(descriptors, start=1):
                os.dup2(descriptor, stream)
            stack.close()
            for inherited in sockets:
                inherited.close()
            os.environ.clear()
            os.environ.update(environment)
            os.chdir(directory)
            tempfile.tempdir = None
            sys.exit(run_job(argv))

        job = multiprocessing.get_context("fork").Process(target=run_in_child)
        job.start()
        return job


def _import_modules(task: dict[str, Any]) -> None:
    for module in chain(task["modules"], *(LAZY_IMPORTS.get(n, ()) for n in task["libraries"])):
        import_module(module)
