"""Writing a Parquet file that is hashed as it goes, and takes its name only when it is whole."""

import io
import os
import uuid
from pathlib import Path
from types import TracebackType
from typing import Any, Self

import pyarrow as pa
import pyarrow.parquet as pq
import xxhash

from tts_corpus.files import PARTIAL_SUFFIX
from tts_corpus.format.manifest import StoredFile


def partial_path(folder: Path) -> Path:
    """A new name for an unfinished file. Whatever has such a name is removed when a build ends."""
    return folder / f"{uuid.uuid4().hex}{PARTIAL_SUFFIX}"


class _HashingFile(io.BufferedWriter):
    def __init__(self, path: Path) -> None:
        super().__init__(io.FileIO(path, "x"))
        self.xxh3 = xxhash.xxh3_128()

    def write(self, data: Any, /) -> int:
        self.xxh3.update(data)
        return super().write(data)


class ParquetOutput:
    """Audio and mels barely compress, so they are stored plain: fast, and open to the Hub's deduplication."""

    def __init__(self, folder: Path, schema: pa.Schema, *, compress: bool = False) -> None:
        self._folder = folder
        self._path = partial_path(folder)
        self._file = _HashingFile(self._path)
        self._writer = pq.ParquetWriter(
            self._file,
            schema,
            compression="zstd" if compress else "none",
            use_dictionary=False,
            write_statistics=False,
            write_page_index=True,
            # Pages can only end between batches, and a page of audio should hold about one clip.
            write_batch_size=1 if "audio" in schema.names else 1 << 16,
        )

    def write(self, table: pa.Table) -> None:
        self._writer.write_table(table)

    def finish(self, stem: str) -> StoredFile:
        """Move the file to ``<stem>-<digest>.parquet`` under the folder."""
        self._writer.close()
        size = self._file.tell()
        self._file.close()
        digest = self._file.xxh3.hexdigest()
        name = f"{stem}-{digest[:16]}.parquet"
        (self._folder / name).parent.mkdir(exist_ok=True)
        os.replace(self._path, self._folder / name)
        return StoredFile(name, size, digest)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, error: object, trace: TracebackType | None) -> None:
        self._path.unlink(missing_ok=True)
        for stream in (self._writer, self._file):
            try:
                stream.close()
            except (OSError, ValueError):
                self._writer.is_open = False  # The file is abandoned; the first error is the one to report.
