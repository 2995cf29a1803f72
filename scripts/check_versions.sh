#!/usr/bin/env bash
# check_versions.sh floors|newest [PYTEST ARGUMENTS]: runs the quick tests with every extra, in .venv-floors
# (the floors of pyproject.toml on Python 3.11) or in .venv-newest (the newest releases on Python 3.13).
set -euo pipefail
cd "$(dirname "$0")/.."
folder=$PWD/.venv-$1
install=(.venv/bin/uv pip install --quiet --python "$folder/bin/python")

# conda-forge has every Python, and builds of torch that come without several GB of CUDA.
create() {
    rm -rf "$folder"
    micromamba create --quiet --yes --prefix "$folder" --override-channels --channel conda-forge "$@"
}

if ! command -v micromamba >/dev/null; then
    echo "This check needs micromamba, to install Python and torch from conda-forge." >&2
    exit 1
fi
unset PYTHONDONTWRITEBYTECODE # uv compiles nothing, so each process of a test would compile what it imports.

case $1 in
floors)
    floors=$(.venv/bin/python scripts/floors.py --extras)
    create python=3.11 "pytorch-cpu=$(sed -n 's/^torch==//p' <<<"$floors")"
    # TensorFlow needs a later protobuf than we do, so records are written once before it is installed.
    "${install[@]}" --constraint <(.venv/bin/python scripts/floors.py) --editable .
    export=("$folder/bin/tts-corpus" export tests/releases/format-1 --format tfrecord --schema sequence --recipe hifigan)
    "${export[@]}" -o "$folder/records-before" >/dev/null
    "${install[@]}" --constraint <(echo "$floors") --group test-tools --editable ".[all]"
    "${export[@]}" -o "$folder/records-after" >/dev/null
    diff --recursive "$folder"/records-{before,after}
    ;;
newest)
    create python=3.13 pytorch-cpu
    "${install[@]}" --group test-tools --editable ".[all]"
    ;;
*)
    echo "Choose floors or newest." >&2
    exit 2
    ;;
esac

"$folder/bin/python" --version
.venv/bin/uv pip list --quiet --format freeze --python "$folder/bin/python" --exclude-editable | xargs
# conda-forge's torch needs its own C++ library, and a wheel that is imported earlier would load the system's.
LD_PRELOAD=$folder/lib/libstdc++.so.6 "$folder/bin/python" -m pytest --quiet -p no:cacheprovider -m "not slow" "${@:2}"
