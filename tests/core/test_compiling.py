"""Processes that start together compile a kernel once."""

import subprocess
import sys

import pytest

pytestmark = pytest.mark.slow

KERNELS = """
from affectflow.core.compiling import compile_lazily

@compile_lazily
def square(x):
    return x * x

@compile_lazily
def add_squares(x, y):
    return square(x) + square(y)

print("ready", flush=True)
input()
print(add_squares(3, 4), len(add_squares.stats.cache_misses))
"""


def test_only_one_of_two_simultaneous_processes_compiles(tmp_path):
    (tmp_path / "kernels.py").write_text(KERNELS)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    command = [sys.executable, "-c", "import kernels"]
    processes = [subprocess.Popen(command, cwd=tmp_path, **pipes) for _ in range(2)]
    assert [process.stdout.readline() for process in processes] == ["ready\n"] * 2
    for process in processes:
        print(file=process.stdin, flush=True)
    assert sorted(process.communicate()[0] for process in processes) == ["25 0\n", "25 1\n"]
