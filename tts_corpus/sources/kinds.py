"""The kinds of source, in the order in which they are tried."""

from typing import Any

from tts_corpus.options.groups import Options
from tts_corpus.sources.source import Source
from tts_corpus.sources.transcripts import TranscriptSource

# Transcripts come last, as they take any path.
KINDS: list[type[Source]] = [TranscriptSource]


def open_source(location: Any, options: Options) -> Source:
    return next(source for kind in KINDS if (source := kind.open(location, options)) is not None)
