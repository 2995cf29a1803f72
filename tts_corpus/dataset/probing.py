"""Hashing each audio file and reading its header: the only work that an unchanged clip costs a rebuild."""

import os
from collections.abc import Iterator, Sequence
from functools import partial
from typing import TypeVar

from tts_corpus import progress
from tts_corpus.audio.decode import probe, refuse_long_file
from tts_corpus.dataset.clip import Clip
from tts_corpus.dataset.options import MAX_SECONDS
from tts_corpus.errors import ClipError, CorpusError, Rejection
from tts_corpus.hashing import digest_bytes
from tts_corpus.workers import Workers

Item = TypeVar("Item")
Probed = tuple[str, int, int, int, int]

_HEADER_FIRST_BYTES = 16 << 20
_MAX_FILE_BYTES = 10**9  # Two in a row group are still under Arrow's 2 GiB.


def chunks(items: Sequence[Item], size: int = 256) -> Iterator[Sequence[Item]]:
    return (items[start : start + size] for start in range(0, len(items), size))


def probe_clips(
    clips: list[Clip], max_seconds: float | None, workers: Workers, rejected: list[Rejection]
) -> list[Clip]:
    """Fill in the digest and the header of each clip, and reject those that are unusable."""
    kept = []
    job = partial(_probe_files, max_seconds or MAX_SECONDS)
    with progress.task("Checking audio", len(clips)) as advance:
        results = workers.map(job, ([clip.path for clip in part] for part in chunks(clips)))
        for part, found in zip(chunks(clips), results, strict=True):
            for clip, result in zip(part, found, strict=True):
                if isinstance(result, ClipError):
                    asked = result.reason == "too_long" and max_seconds is not None
                    reason = "max_seconds" if asked else result.reason
                    rejected.append(clip.rejection(reason, f"{clip.name}: {result.detail}"))
                else:
                    clip.digest, clip.size, clip.sample_rate, clip.channels, clip.num_samples = result
                    kept.append(clip)
            advance(len(part))
    return kept


def read_unchanged(path: str, digest: str) -> bytes:
    """The bytes that were hashed earlier in this build, or CorpusError."""
    try:
        with open(path, "rb", buffering=0) as file:
            data = file.readall()
    except FileNotFoundError as error:
        raise _moved(path, "vanished") from error
    if digest_bytes(data) != digest:
        raise _moved(path, "changed")
    return data


def _moved(path: str, how: str) -> CorpusError:
    return CorpusError(
        f"{path} {how} during the build. Nothing is lost: build again once the source is still."
    )


def _probe_files(max_seconds: float, paths: list[str]) -> list[Probed | ClipError]:
    results: list[Probed | ClipError] = []
    for path in paths:
        try:
            results.append(_probe_file(path, max_seconds))
        except ClipError as error:
            results.append(ClipError(error.reason, error.detail))  # Its traceback would hold the bytes.
        except OSError as error:
            if not os.path.lexists(path):
                raise _moved(path, "vanished") from error
            results.append(ClipError("unreadable_audio", f"cannot be read: {error.strerror}"))
    return results


def _probe_file(path: str, max_seconds: float) -> Probed:
    with open(path, "rb", buffering=0) as file:
        size = os.fstat(file.fileno()).st_size
        if size > _HEADER_FIRST_BYTES:
            refuse_long_file(path, max_seconds)
        if size > _MAX_FILE_BYTES:
            raise ClipError("too_large", f"{size:,} bytes is over the limit of 1 GB; split or compress it")
        data = file.readall()
    info = probe(data, max_seconds)
    return digest_bytes(data), len(data), info.sample_rate, info.channels, info.num_samples
