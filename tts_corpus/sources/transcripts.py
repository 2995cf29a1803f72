"""A transcript, or a folder of clips, as a source."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Self

import pyarrow as pa

from tts_corpus.format.arrow import Row
from tts_corpus.options.groups import Options
from tts_corpus.sources.extras import ExtraColumn
from tts_corpus.sources.source import EXTRA, Source, in_batches
from tts_corpus.transcripts.records import Utterance
from tts_corpus.transcripts.source import read_source


class TranscriptSource(Source):
    def __init__(self, path: Path, options: Options, parts: Mapping[str, Path] | None = None) -> None:
        """``parts`` are transcripts to read in place of ``path``. Each has a name that ends in its split."""
        held_out = {"validation": options.validation_transcript, "test": options.test_transcript}
        paths = {**(parts or {"train": path}), **held_out}
        # A file that an option names, such as --exclude, may lie in the source's folder.
        named = vars(options).values()
        self._read = read = read_source(
            {split: own for split, own in paths.items() if own},
            columns=options.columns,
            encoding=options.encoding,
            audio_dir=options.audio_dir,
            keep="all" if "all" in options.keep else options.keep,
            folder_speakers=options.folder_speakers,
            not_transcripts=[own for own in named if isinstance(own, Path) and own not in paths.values()],
        )
        first = next(iter(read.transcripts.values()))
        self.layout, self.columns = first.layout, first.columns
        self.size, self.rejected = len(read.recordings), read.rejected
        found = (name for own in read.transcripts.values() for name in own.extra_columns)
        self.extra_columns = list(dict.fromkeys(found))
        self._kept = [name for name in self.extra_columns if {name, "all"}.intersection(options.keep)]

    @classmethod
    def open(cls, location: Any, options: Options) -> Self | None:
        return cls(Path(location), options)

    def batches(self) -> Iterator[pa.Table]:
        transcripts = self._read.transcripts.values()
        is_json = all("JSON" in own.layout or own.path.suffix.startswith(".json") for own in transcripts)
        kept = {name: ExtraColumn(is_typed=is_json) for name in self._kept}
        for utterance in (utterance for own in transcripts for utterance in own.utterances) if kept else ():
            for name, cell in (utterance.extra or {}).items():
                kept[name].see(cell)
        types = {EXTRA + name: column.arrow_type for name, column in kept.items()}
        return in_batches(self._records(kept), types)

    def stamp(self) -> object:
        paths = (transcript.path for transcript in self._read.transcripts.values())
        return [path.stat().st_ctime_ns for path in paths if path.is_file()]

    def _records(self, kept: Mapping[str, ExtraColumn]) -> Iterator[Row]:
        recordings = iter(self._read.recordings)
        found = next(recordings, None)
        for split, transcript in self._read.transcripts.items():
            for utterance in transcript.utterances:
                record = record_of(utterance, split.split()[-1])
                for name, cell in (utterance.extra or {}).items():
                    record[EXTRA + name] = kept[name].converted(cell)
                if found and found.utterance.id == utterance.id:
                    record["path"], record["name"] = found.path, found.name
                    found = next(recordings, None)
                yield record


def record_of(utterance: Utterance, split: str) -> Row:
    return {
        "id": utterance.id,
        "line": utterance.line,
        "split": split,
        "text": utterance.text,
        "raw_text": utterance.raw_text,
        "phones": utterance.phones,
        "speaker": utterance.speaker,
        "language": utterance.language,
        "stated_seconds": utterance.seconds,
        "frame_counts": utterance.durations,
        "start": utterance.start,
        "end": utterance.end,
    }
