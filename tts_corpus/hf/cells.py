"""The cells of other people's datasets, checked. Each function raises ClipError for an unusable one."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from tts_corpus.audio.decode import REVISION, Samples, audio_bytes, load, mixed_down, probe, resample
from tts_corpus.audio.storing import Decoded, encode, examine, glance, untagged
from tts_corpus.runtime.datasets_internals import open_url
from tts_corpus.runtime.errors import ClipError
from tts_corpus.runtime.hashing import digest_bytes


def text(cell: Any, column: str) -> str | Sequence[str]:
    if isinstance(cell, str) or (isinstance(cell, list) and all(isinstance(item, str) for item in cell)):
        return cell
    raise ClipError("empty_text", f"its {column} is {cell!r:.40}, not text")


def frame_counts(cell: Any) -> list[int]:
    if isinstance(cell, list) and all(isinstance(n, int | float) and n >= 0 and n % 1 == 0 for n in cell):
        return list(map(int, cell))
    raise ClipError("bad_alignment", f"its durations are {cell!r:.40}, not a list of whole numbers of frames")


def samples(cell: Any, sample_rate: int) -> tuple[Samples, float]:
    """Mono samples at ``sample_rate``, and the clip's length in seconds."""
    if not _is_decoded(cell):
        return load(data := _bytes(cell), sample_rate), probe(data).seconds
    array, rate = np.atleast_2d(np.array(cell["array"], np.float32)), cell["sampling_rate"]
    found = mixed_down(array.T if array.shape[0] <= array.shape[1] else array)
    return resample(found, rate, sample_rate), len(found) / rate


def audio_digest(cell: Any) -> object:
    """All that decides the cell's samples."""
    if _is_decoded(cell):
        return digest_bytes(np.array(cell["array"], np.float32).tobytes()), cell["sampling_rate"], REVISION
    return digest_bytes(_bytes(cell)), REVISION


def stored_digests(cell: Any) -> Iterator[str]:
    """Those of the file as it is, then as a build stores it. Bare samples and lost files have none."""
    with suppress(ClipError, FileNotFoundError):
        if not _is_decoded(cell):
            yield digest_bytes(data := _bytes(cell))
            kept = untagged(data, glance(data, None) or examine(data, None))
            yield digest_bytes(encode(kept) if isinstance(kept, Decoded) else kept)


def _is_decoded(cell: Any) -> bool:
    return isinstance(cell, dict) and cell.get("array") is not None and bool(cell.get("sampling_rate"))


def _bytes(cell: Any) -> bytes:
    found = (cell.get("bytes") or cell.get("path")) if isinstance(cell, dict) else cell
    if isinstance(found, bytes):
        return found
    if not isinstance(found, str):
        raise ClipError(
            "not_audio", f"its audio is {cell!r:.40}, not an Audio cell, a path or a file's bytes"
        )
    if "://" in found:  # A streamed dataset names files on the Hub or inside archives.
        with open_url(found) as file:
            return bytes(file.read())
    return audio_bytes(found)
