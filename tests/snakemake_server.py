"""Run `python -m snakemake` in forks of a process that has already imported its libraries.

Those imports are most of a short run's CPU time. The server imports nothing of affectflow, so each
run loads the package that its Snakefile names.
"""

import atexit
import gc
import json
import os
import runpy
import signal
import subprocess
import sys
import tempfile
from importlib import import_module

PRELOADED_MODULES = (
    "snakemake.cli",
    "snakemake.workflow",
    "pandas",
    "pyarrow.parquet",
    "pydantic.main",
)
TIMEOUT_SECONDS = 1500


class SnakemakeServer:
    def __init__(self):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        self._process = subprocess.Popen([sys.executable, "-P", __file__], text=True, **pipes)
        # Waiting for the server also adds its CPU time to that of the test session.
        atexit.register(self._process.communicate)

    def run_snakemake(self, flags, directory, environment):
        """Return the exit status and the terminal output."""
        with tempfile.NamedTemporaryFile("r") as output:
            request = [flags, str(directory), environment, output.name]
            print(json.dumps(request), file=self._process.stdin, flush=True)
            return int(self._process.stdout.readline()), output.read()


def serve_requests():
    """Fork for each line of standard input, and print the child's exit status."""
    for module in PRELOADED_MODULES:
        import_module(module)
    gc.freeze()
    for line in sys.stdin:
        if not (pid := os.fork()):
            run_in_child(*json.loads(line))
            return
        print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), flush=True)


def run_in_child(flags, directory, environment, output_path):
    signal.alarm(TIMEOUT_SECONDS)
    output = os.open(output_path, os.O_WRONLY | os.O_APPEND)
    for stream, descriptor in enumerate([os.open(os.devnull, os.O_RDONLY), output, output]):
        os.dup2(descriptor, stream)
    os.chdir(directory)
    os.environ.clear()
    os.environ.update(environment)
    sys.argv[1:] = flags
    sys.path.insert(0, directory)  # As `python -m` does.
    runpy.run_module("snakemake", run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    serve_requests()
