#!/bin/sh
# install-peers.sh [FOLDER]
# Installs Dask, Ray and HyperQueue for `python -m benchmarks`, in an environment of their own.
# GNU parallel comes from the system: `apt-get install parallel`.
set -eu
folder=${1:-/opt/peers}
"${PYTHON:-python3}" -m venv "$folder"
"$folder/bin/pip" install --quiet \
    "dask[distributed]==2026.11.0" asyncssh==2.24.1 "ray[tune]==2.61.0" hyperqueue==0.27.0 \
    torch==2.13.0
command -v parallel >/dev/null || echo "GNU parallel is missing: install the package 'parallel'." >&2
