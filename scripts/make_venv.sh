#!/usr/bin/env bash
# Builds .venv from pinned requirements, with the newest TFX that this machine can run.
# PYTHON names the interpreter to use, if the choice made here is not wanted, and VENV the folder.
set -euo pipefail
cd "$(dirname "$0")/.."

find_python() {
    for version in "$@"; do
        # A pyenv shim is on the path even when it cannot run, so each candidate is tried.
        # An active .venv is on it too, and must not be linked to itself.
        for candidate in "python$version" "${PYENV_ROOT:-$HOME/.pyenv}"/versions/"$version".*/bin/python; do
            "$candidate" -c 'import os, sys; print(os.path.realpath(sys.executable))' 2>/dev/null && return
        done
    done
    return 1
}

if [ "$(uname -sm)" != "Linux x86_64" ]; then
    echo "TFX needs Linux on x86-64. Here, 'pip install .' gives ingest and the tf.data helpers." >&2
    exit 1
fi
glibc=$(getconf GNU_LIBC_VERSION | cut -d. -f2)
usable=(3.10)
if [ "$glibc" -ge 39 ]; then
    usable=(3.13 3.12 3.11 3.10)
fi
if ! python=${PYTHON:-$(find_python "${usable[@]}")}; then
    scripts/uv.sh python install "${usable[0]}" && python=$(scripts/uv.sh python find "${usable[0]}") || {
        echo "With glibc 2.$glibc, TFX needs Python ${usable[*]}. Install it, or set PYTHON." >&2
        exit 1
    }
fi
tfx=$("$python" -c 'import sys; print("1.16" if sys.version_info < (3, 11) else "1.21")')

venv=${VENV:-.venv}
echo "Installing TFX $tfx for $python into $venv" >&2
scripts/uv.sh venv --quiet --allow-existing --python "$python" "$venv"
# Without bytecode, importing TFX takes three times as long.
scripts/uv.sh pip install --quiet --python "$venv/bin/python" --compile-bytecode \
    --requirements "requirements/tfx-$tfx.txt" --editable '.[tfx]' --reinstall-package tfx-audio
