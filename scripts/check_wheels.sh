#!/usr/bin/env bash
# Checks that a plain install needs no compiler on Windows or on either kind of Mac.
set -euo pipefail
cd "$(dirname "$0")/.."

check() {
    local resolve=(.venv/bin/uv pip compile --quiet --python-platform "$1" --python-version "$2") chosen
    # pip takes the newest release even if only an older one has a wheel. So the releases are chosen first,
    # and only then are their wheels looked for, in the lists of files that the first step cached.
    chosen=$("${resolve[@]}" pyproject.toml)
    "${resolve[@]}" --offline --only-binary :all: - <<<"$chosen" >/dev/null
    echo "Every core dependency has a wheel for Python $2 on $1."
}

checks=()
for platform in x86_64-pc-windows-msvc aarch64-apple-darwin x86_64-apple-darwin; do
    for python in 3.11 3.12 3.13; do
        check "$platform" "$python" &
        checks+=($!)
    done
done
status=0
for one in "${checks[@]}"; do
    wait "$one" || status=1
done
exit $status
