#!/usr/bin/env bash
# Make a virtual environment with Python 3.14, which uv fetches if the machine lacks it.
set -euo pipefail
version=3.14
version_check="import sys; sys.exit(not sys.version.startswith('$version.'))"

if [ -e "$1/pyvenv.cfg" ]; then
    "$1/bin/python" -c "$version_check" 2>/dev/null && exit
    echo "affectflow needs Python $version, and $1 has another. Delete $1 and run make again." >&2
    exit 1
fi

for python in ${PYTHON:-} python3 "python$version"; do
    if "$python" -c "import ensurepip; $version_check" 2>/dev/null; then
        exec "$python" -m venv "$1"
    fi
done

uv=$(command -v uv || true)
if [ -z "$uv" ]; then
    tools=$(mktemp -d)
    trap 'rm -rf "$tools"' EXIT
    python3 -m pip install --quiet --target "$tools" uv || {
        echo "affectflow needs Python $version. Install it, or install uv, which fetches it." >&2
        exit 1
    }
    uv=$tools/bin/uv
fi
"$uv" venv --seed --python "$version" "$1"
