#!/usr/bin/env bash
# install.sh FOLDER: makes an environment with the trainers that `make trainers-check` runs.
set -euo pipefail
folder=$1

"${PYTHON:-python3}" -m venv --clear "$folder"
install=("$folder/bin/pip" install --quiet --no-deps --no-compile)
"${install[@]}" --requirement "$(dirname "$0")/requirements.txt"
"${install[@]}" --no-build-isolation matcha-tts==0.0.7.2
# These are optional, no loader uses them, and they fail to load beside a torch without CUDA.
rm -f "$folder"/lib/python*/site-packages/torchaudio/lib/*.so
