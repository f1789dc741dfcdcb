#!/usr/bin/env bash
# Runs uv, installing it under .cache on first use if the machine has none.
set -euo pipefail
if command -v uv >/dev/null; then
    exec uv "$@"
fi
home=$(cd "$(dirname "$0")/.." && pwd)/.cache/uv
if [ ! -x "$home/bin/uv" ]; then
    python3 -m venv "$home" >&2
    "$home/bin/pip" install --quiet uv >&2
fi
exec "$home/bin/uv" "$@"
