"""Hashing each clip's audio and reading its header: the only work that an unchanged clip costs a rebuild."""

from functools import partial

import pyarrow as pa

from tts_corpus.audio.decode import probe
from tts_corpus.building.clips.stage import Stage, each
from tts_corpus.errors import ClipError
from tts_corpus.format.arrow import Row
from tts_corpus.hashing import digest_bytes
from tts_corpus.options.groups import MAX_SECONDS
from tts_corpus.sources.references import REFERENCE, reference_of

_WRITES = {
    "audio_digest": pa.string(),
    "audio_bytes": pa.int64(),
    "sample_rate": pa.int32(),
    "channels": pa.int32(),
    "seconds": pa.float64(),
}


def probing(max_seconds: float | None) -> Stage:
    compute = each(partial(_probe, max_seconds))
    return Stage("Checking audio", ["name", *REFERENCE], compute, _WRITES, slow=True, parallel=True)


def _probe(max_seconds: float | None, clip: Row) -> Row:
    try:
        data = reference_of(clip).read(max_seconds or MAX_SECONDS)
        info = probe(data, max_seconds or MAX_SECONDS)
    except ClipError as error:
        reason = "max_seconds" if error.reason == "too_long" and max_seconds is not None else error.reason
        raise ClipError(reason, f"{clip['name']}: {error.detail}") from error
    return {
        "audio_digest": digest_bytes(data),
        "audio_bytes": len(data),
        "sample_rate": info.sample_rate,
        "channels": info.channels,
        "seconds": info.seconds,
    }
