"""The command of every rule: `launch.py TASK --log LOG --name PATH... --name PATH...`.

It passes the job to the run's fork server, or else runs it in this process. It is run by its path,
so that the Python of a conda environment can run this copy of the package. Each job starts it, so
it imports as little as it can.
"""

import marshal
import os
import socket
import sys

SOCKET_VARIABLE = "AFFECTFLOW_FORK_SERVER"


def main() -> int:
    # Containers often set PYTHONDONTWRITEBYTECODE, and every job would then compile its imports.
    sys.dont_write_bytecode = False
    if (status := _run_in_fork_server()) is not None:
        return status
    _import_this_package()
    if sys.argv[1] == "--serve":
        from affectflow.workflow.fork_server import serve_jobs

        return serve_jobs(socket.socket(fileno=int(sys.argv[2])))
    from affectflow.workflow.jobs.main import run_job

    return run_job(sys.argv[1:])


def _run_in_fork_server() -> int | None:
    """Return the job's exit status, or None if no server accepts it."""
    # The server's numerical libraries were loaded with one thread.
    if SOCKET_VARIABLE not in os.environ or os.environ.get("OMP_NUM_THREADS") != "1":
        return None
    with socket.socket(socket.AF_UNIX) as connection:
        try:
            connection.connect(os.environ[SOCKET_VARIABLE])
            socket.send_fds(connection, [b"\0"], [1, 2])
            request = sys.argv[1:], dict(os.environ), os.getcwd(), os.getpgrp()  # noqa: PTH109
            connection.sendall(marshal.dumps(request))
        except OSError:
            return None
        return int(connection.recv(8) or 1)


def _import_this_package() -> None:
    import importlib.util
    from pathlib import Path

    init = Path(__file__).parents[1] / "__init__.py"
    spec = importlib.util.spec_from_file_location("affectflow", init)
    assert spec and spec.loader
    sys.modules["affectflow"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules["affectflow"])


if __name__ == "__main__":
    sys.exit(main())
