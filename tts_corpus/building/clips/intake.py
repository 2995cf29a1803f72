"""The first table of clips, from a source's records."""

import unicodedata
from collections.abc import Iterable
from dataclasses import replace

import pyarrow as pa

from tts_corpus.building.clips.stage import Stage, each
from tts_corpus.building.clips.table import ClipTable
from tts_corpus.format.arrow import Row
from tts_corpus.sources.source import Source


def read_lines(source: Source, language: str | None) -> ClipTable:
    """Every clip of the source, even if no audio was found for it."""
    clips = from_records(source.batches(), language)
    return replace(clips, rejected=tuple(source.rejected))


def with_audio(clips: ClipTable) -> ClipTable:
    """The source has already rejected the others."""
    return clips.only(clips.filled("name"))


def from_records(batches: Iterable[pa.Table], language: str | None) -> ClipTable:
    def label(clip: Row) -> Row:
        speaker = unicodedata.normalize("NFC", clip["speaker"]) if clip["speaker"] else None
        return {"speaker": speaker, "language": language or clip["language"] or None}

    labels = {"speaker": pa.string(), "language": pa.string()}
    return Stage("Reading labels", list(labels), each(label), labels).run(ClipTable.of(batches))


def with_speakers(clips: ClipTable) -> ClipTable:
    """Either every clip has a speaker, or none has."""
    named = clips.filled("speaker")
    if not named.any():
        return clips
    return clips.only(
        named, clips.rejections(~named, "no_speaker", "the line names no speaker, and others do")
    )
