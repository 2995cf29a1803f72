"""This machine's record of shards that nothing has written to since a build knew them whole.

It spares a rebuild from reading the whole corpus. A file's change time cannot be set back, so any write
breaks its seal. Decay on the disk does not: ``verify`` finds that and drops the seals, and a shard is always
hashed before features are copied from it. The record is only a cache, so it is no fault if it cannot be kept.
"""

import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from tts_corpus.hashing import cache_folder, digest_values

_CLOCK_TICK_SECONDS = 0.02


def seal_of(path: Path, xxh3: str) -> str | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return f"{xxh3}:{status.st_ino}:{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"


def read_seals(folder: Path) -> set[str]:
    with suppress(OSError, ValueError):
        return set(_record(folder).read_text("ascii").split())
    return set()


def write_seals(folder: Path, files: Iterable[tuple[Path, str]]) -> None:
    with suppress(OSError):
        _record(folder).write_text("\n".join(filter(None, (seal_of(*file) for file in files))), "ascii")
    time.sleep(_CLOCK_TICK_SECONDS)  # A write in the same tick as ours would get the same change time.


def drop_seals(folder: Path) -> None:
    with suppress(OSError):
        _record(folder).unlink()


def _record(folder: Path) -> Path:
    return cache_folder("seals") / digest_values(str(folder.resolve()))
