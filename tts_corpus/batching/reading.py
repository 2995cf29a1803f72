"""What of a row the adapters give to a collator."""

from collections.abc import Mapping, Sequence
from typing import Any

from tts_corpus.batching.rows import Row
from tts_corpus.batching.settings import CollatorOptions
from tts_corpus.corpus.decoded_audio import SoundfileAudio


def columns_to_read(reader: CollatorOptions | None, available: Sequence[str]) -> list[str]:
    """Those that a Collator with these options needs; for any other callable, all."""
    return (reader.columns(available) if reader else []) or list(available)


def decoded(rows: Sequence[Row], features: Mapping[str, Any] | None) -> Sequence[Row]:
    """The rows with the samples that ``corpus.load(decode=True)`` promised."""
    for name, feature in (features or {}).items():
        if isinstance(feature, SoundfileAudio):
            rows = [{**row, name: row[name] and feature.decode_example(row[name])} for row in rows]
    return rows
