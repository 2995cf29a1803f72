#!/usr/bin/env bash
# Installs the Debian programs that the tests and benchmarks drive. The library itself needs none of them.
set -euo pipefail

packages=(chromium espeak-ng festival festlex-cmu festlex-poslex festvox-kallpc16k festvox-kdlpc16k
          festvox-us-slt-hts ffmpeg flac fonts-noto-core lame praat sox)

if ! command -v apt-get >/dev/null; then
    echo "Some tests need these programs, which are installed only on Debian: ${packages[*]}" >&2
    exit 0
fi
if dpkg --status "${packages[@]}" >/dev/null 2>&1; then
    exit 0
fi
as_root=(env DEBIAN_FRONTEND=noninteractive)
if [ "$(id -u)" != 0 ]; then
    echo "Installing with sudo: ${packages[*]}"
    as_root=(sudo "${as_root[@]}")
fi
"${as_root[@]}" apt-get update -qq
"${as_root[@]}" apt-get install -y -qq --no-install-recommends "${packages[@]}" >/dev/null
