"""Reads a transcript."""

import os
from collections.abc import Sequence
from pathlib import Path

from tts_corpus.transcripts.lines import read_lines
from tts_corpus.transcripts.records import Transcript, Utterance

__all__ = ["Transcript", "Utterance", "read_transcript"]


def read_transcript(
    path: str | os.PathLike[str], columns: str | Sequence[str] | None = None, *, encoding: str | None = None
) -> Transcript:
    """Read a pipe-delimited transcript, or the metadata.csv of a folder."""
    path = Path(path)
    if path.is_dir():
        path = next(iter(sorted(path.glob("*.csv")) + sorted(path.glob("*.txt"))), path)
    rows = [(n, line.split("|")) for n, line in enumerate(read_lines(path, encoding), 1) if line.strip()]
    width = max(len(fields) for _, fields in rows)
    if columns:
        names = tuple(columns.split(",") if isinstance(columns, str) else columns)
    elif width == 4 and rows[0][1][2].startswith("{"):
        names = ("id", "speaker", "phones", "text")
    elif width == 2:
        names = ("id", "text")
    else:
        names = ("id", "raw_text", "text", "phones", "speaker", "durations")[:width]
    utterances = []
    for line, fields in rows:
        get = dict(zip(names, map(str.strip, fields), strict=False)).get
        utterances.append(
            Utterance(
                Path(fields[0]).name.removesuffix(".wav"),
                line,
                text=get("text"),
                raw_text=get("raw_text"),
                phones=tuple(get("phones", "").strip("{}").split()) or None,
                speaker=get("speaker") or None,
                durations=tuple(map(int, get("durations", "").split())) or None,
            )
        )
    return Transcript(path, "LJSpeech", names, utterances, [])
