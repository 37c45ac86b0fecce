#!/usr/bin/env bash
# Usage: install.sh ENVIRONMENT REQUIREMENT. Install the editable REQUIREMENT, such as '.[dev]',
# at the tested versions: with uv, or with pip if uv cannot be installed or fails.
set -euo pipefail
python=$1/bin/python
arguments=(--quiet --constraint envs/requirements.txt --editable "$2")
pip_install=("$python" -m pip install --disable-pip-version-check)

exit_with_error() {
    echo "$*" >&2
    exit 1
}

# Installers compile after they have downloaded everything, so a failure there would come late.
check_compiler() {
    local compiler headers
    local reason="Snakemake's dependency immutables has no wheel for this Python"
    compiler=${CC:-$("$python" -c "import sysconfig; print(sysconfig.get_config_var('CC'))")}
    headers=$("$python" -c "import sysconfig; print(sysconfig.get_path('include'))")
    # $compiler is unquoted, since it may include flags.
    echo '#include <stdlib.h>' | $compiler -fsyntax-only -x c - 2>/dev/null ||
        exit_with_error "$reason, and the C compiler '$compiler' is missing or does not work." \
            "Install one (Debian, Ubuntu: build-essential; Fedora: gcc), or name yours in CC."
    [ -e "$headers/Python.h" ] ||
        exit_with_error "$reason, and $headers/Python.h is missing." \
            "Install Python's headers (Debian, Ubuntu: python3.14-dev; Fedora: python3.14-devel)."
}

install_with_uv() {
    local uv
    uv=$(PATH=$1/bin:$PATH command -v uv) || {
        "${pip_install[@]}" --quiet uv || return
        uv=$1/bin/uv
    }
    "$uv" pip install --python "$python" "${arguments[@]}"
}

"$python" -c "import immutables" 2>/dev/null || check_compiler

# Packages that are added later, such as torchvision, must match a CPU-only torch.
if compgen -G "$1/lib/python*/site-packages/torch-*+cpu.dist-info" >/dev/null; then
    export UV_TORCH_BACKEND=${UV_TORCH_BACKEND:-cpu}
fi

echo "Installing affectflow into $1. The first time, this downloads several GB."
install_with_uv "$1" && exit
[ -z "${UV_TORCH_BACKEND:-}" ] ||
    exit_with_error "uv failed, and pip cannot install torch for UV_TORCH_BACKEND=$UV_TORCH_BACKEND."
echo "uv failed, so pip installs instead." >&2
"${pip_install[@]}" "${arguments[@]}"
