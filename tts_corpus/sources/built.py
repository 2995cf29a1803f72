"""A built corpus as a source. building/clips/inheritance.py carries on the rest of what it holds."""

import os
import uuid
from collections.abc import Iterator
from itertools import islice
from typing import Any, Self

import pyarrow as pa

from tts_corpus.corpus.reader import Reader
from tts_corpus.errors import OptionError
from tts_corpus.format import arrow
from tts_corpus.format.arrow import Row
from tts_corpus.format.columns import COLUMNS, TEXT_COLUMNS
from tts_corpus.format.manifest import DEFAULT, MANIFEST
from tts_corpus.options.groups import Options
from tts_corpus.options.parsing import flag
from tts_corpus.sources.cells import ParquetCell, ParquetColumn
from tts_corpus.sources.source import BATCH_ROWS, EXTRA, Source

# The prefix of the columns that a build made, and that another takes over as they are.
STORED = "stored:"

_READ = ("id", "split", *(column.name for column in TEXT_COLUMNS))
_ORIGIN = ("source", "recording", "start", "end")
_STORED = ("text", "phones", "token_ids", "token_ends", "span")
_FOR_TRANSCRIPTS = ("audio_dir", "validation_transcript", "test_transcript")
_AUDIO_COLUMNS = {"path": pa.string(), "name": pa.string(), "reference": pa.binary(), "line": pa.int64()}


class BuiltSource(Source):
    layout = "built corpus"
    built: Reader

    def __init__(self, reader: Reader, options: Options) -> None:
        self.built, self.rejected, self._visit = reader, [], uuid.uuid4().hex
        stored = reader.manifest.features[DEFAULT]
        self.columns = [name for name in stored if name in (*_READ, "audio")]
        # A dry run shows the columns as a value of --columns, so that value is accepted.
        is_own = options.columns in (None, ",".join(self.columns), tuple(self.columns))
        if name := next(
            (name for name in _FOR_TRANSCRIPTS if getattr(options, name)), not is_own and "columns"
        ):
            raise OptionError(f"{flag(name)} does not apply to {reader.location}, which is already built.")
        self.extra_columns = [name for name in stored if name not in COLUMNS]
        # Whoever built it chose to publish these, so they stay unless --keep names others.
        keep = self.extra_columns if not options.keep or "all" in options.keep else options.keep
        self._kept = [name for name in self.extra_columns if name in keep]
        self._read = [*_READ, *(name for name in _ORIGIN if name in stored)]
        self.size = sum(split.clips for split in reader.manifest.splits.values())

    @classmethod
    def open(cls, location: Any, options: Options) -> Self | None:
        if location.name == MANIFEST:
            location = location.parent
        is_built = os.path.isfile(location / MANIFEST)
        return cls(Reader(location), options) if is_built and (location / DEFAULT).is_dir() else None

    def batches(self) -> Iterator[pa.Table]:
        """The index has all but the audio, in the order of the shards."""
        audio = self._audio()
        for group in self.built.index_groups(list(dict.fromkeys([*self._read, *self._kept, *_STORED]))):
            for start in range(0, len(group), BATCH_ROWS):
                index = group.slice(start, BATCH_ROWS)
                rows = list(islice(audio, len(index)))
                if [row["id"] for row in rows] != index["id"].to_pylist():
                    raise self.built.out_of_line()
                table = arrow.from_rows(rows, _AUDIO_COLUMNS)
                for prefix, names in {"": self._read, EXTRA: self._kept, STORED: _STORED}.items():
                    for name in names:
                        table = table.append_column(prefix + name, index[name])
                yield table

    def _audio(self) -> Iterator[Row]:
        shards, line = self.built.shards(DEFAULT), 0
        for shard, path in zip(shards, self.built.fetch(shards), strict=True):
            column = ParquetColumn(str(path), ("audio", "bytes"), self._visit)
            for group, table in enumerate(self.built.groups(shard, ["id", "audio.path"])):
                for place, row in enumerate(table.to_pylist()):
                    reference, line = ParquetCell(column, group, place).packed(), line + 1
                    name = row["audio"]["path"]
                    yield {
                        "id": row["id"],
                        "line": line,
                        "path": str(path),
                        "name": name,
                        "reference": reference,
                    }
