#!/usr/bin/env bash
# Installs the Debian programs that the tests and benchmarks drive. The library itself needs none of them.
# It installs only as root, and never fails: tests/missing_programs.py skips the tests that lack a program.
set -uo pipefail

packages=(chromium espeak-ng festival festlex-cmu festlex-poslex festvox-kallpc16k festvox-kdlpc16k
          festvox-us-slt-hts ffmpeg firefox-esr flac fonts-noto-core lame praat sox)

if dpkg --status "${packages[@]}" >/dev/null 2>&1; then
    exit 0
fi
if [ "$(id -u)" = 0 ] && command -v apt-get >/dev/null; then
    export DEBIAN_FRONTEND=noninteractive
    apt-get update -qq && apt-get install -y -qq --no-install-recommends "${packages[@]}" >/dev/null && exit 0
fi
cat >&2 <<END
Some tests use programs that may be missing here. A test whose program is missing will be skipped.
To install them all on Debian, run: sudo scripts/install_programs.sh
Elsewhere, install what you can of: ${packages[*]}
END
