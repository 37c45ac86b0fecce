"""envs/install.sh, with stubs for Python, uv and the C compiler that log their calls."""

import subprocess

import pytest

from workflow_helpers import ROOT

PYTHON_STUB = """
case $* in
    *immutables*) exit ${IMMUTABLES_STATUS:-1} ;;
    *get_config_var*) echo stub-cc -pthread ;;
    *get_path*) echo "$ENVIRONMENT/include" ;;
    *" uv") echo "pip uv" >> "$LOG"; exit 1 ;;
    *) echo "pip ${*: -1}" >> "$LOG" ;;
esac
"""
UV_STUB = 'echo "uv ${*: -1} ${UV_TORCH_BACKEND:-default}" >> "$LOG"; exit ${UV_STATUS:-0}'


@pytest.fixture
def environment(tmp_path):
    for name, text in {"python": PYTHON_STUB, "uv": UV_STUB, "stub-cc": "cat >/dev/null"}.items():
        (stub := tmp_path / "bin" / name).parent.mkdir(exist_ok=True)
        stub.write_text(f"#!/bin/bash\n{text}\n")
        stub.chmod(0o755)
    (tmp_path / "bin/cat").symlink_to("/bin/cat")
    (tmp_path / "include").mkdir()
    (tmp_path / "include/Python.h").touch()
    (tmp_path / "log").touch()
    return tmp_path


def run_install(environment, **variables):
    """Return the exit status, the installers' calls and the error output."""
    log = environment / "log"
    # No real installer is on this PATH.
    variables |= {"PATH": environment / "bin", "ENVIRONMENT": environment, "LOG": log}
    command = ["/bin/bash", ROOT / "envs/install.sh", environment, ".[dev]"]
    process = subprocess.run(command, env=variables, capture_output=True, text=True)
    return process.returncode, log.read_text().splitlines(), process.stderr


@pytest.mark.parametrize(
    ("variables", "expected_status", "expected_calls"),
    [
        ({}, 0, ["uv .[dev] default"]),
        ({"UV_STATUS": "2"}, 0, ["uv .[dev] default", "pip .[dev]"]),
        ({"UV_STATUS": "2", "UV_TORCH_BACKEND": "cpu"}, 1, ["uv .[dev] cpu"]),
    ],
)
def test_pip_replaces_a_failed_uv_unless_a_torch_backend_is_set(
    environment, variables, expected_status, expected_calls
):
    assert run_install(environment, **variables)[:2] == (expected_status, expected_calls)


def test_pip_installs_if_uv_is_unavailable(environment):
    (environment / "bin/uv").unlink()
    assert run_install(environment)[:2] == (0, ["pip uv", "pip .[dev]"])


def test_a_cpu_only_torch_stays_the_backend(environment):
    (environment / "lib/python3.14/site-packages/torch-2.16.0+cpu.dist-info").mkdir(parents=True)
    assert run_install(environment)[:2] == (0, ["uv .[dev] cpu"])


@pytest.mark.parametrize("missing", ["bin/stub-cc", "include/Python.h"])
def test_missing_build_tools_stop_the_download_unless_nothing_is_compiled(environment, missing):
    (environment / missing).unlink()
    status, calls, error = run_install(environment)
    assert (status, calls) == (1, []) and missing.partition("/")[2] in error
    assert run_install(environment, IMMUTABLES_STATUS="0")[0] == 0
