"""Parquet files that are hashed as they are written, and take their names only when they are whole."""

import io
import os
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, Self

import pyarrow as pa
import pyarrow.parquet as pq
import xxhash

from tts_corpus.corpus.manifest import StoredFile
from tts_corpus.runtime.files import PARTIAL_SUFFIX

# pyarrow's default of 1,024 values is only 13 frames of a mel.
_BATCH_VALUES = 1 << 16
_RELEASED_BYTES = 2 << 20


class _HashingFile(io.BufferedWriter):
    def __init__(self, path: Path) -> None:
        super().__init__(io.FileIO(path, "x"), 1 << 16)
        self.xxh3, self.size = xxhash.xxh3_128(), 0

    def write(self, data: Any, /) -> int:
        self.xxh3.update(data)
        self.size += (count := super().write(data))
        if self.size % _RELEASED_BYTES < count:
            self._release(self.size - self.size % _RELEASED_BYTES)
        return count

    def _release(self, size: int) -> None:
        """Start writing the first ``size`` bytes to the disk, and free the memory of those already there.

        Otherwise the system's cache takes new memory for the whole corpus. That pushes out the source, which
        a build reads twice, and in a virtual machine it can cost more than all the rest of the build.
        """
        if hasattr(os, "posix_fadvise"):
            with suppress(OSError):
                os.posix_fadvise(self.fileno(), 0, size, os.POSIX_FADV_DONTNEED)


class ParquetOutput:
    """A shard or an index. Leaving its ``with`` before ``finish`` removes the file.

    Audio and mels barely compress, so by default values are stored plain: that is fast, and open to the Hub's
    deduplication. The Hub's viewer wants the page index.
    """

    def __init__(
        self, folder: Path, schema: pa.Schema, compression: Literal["none", "zstd"] = "none"
    ) -> None:
        self._folder = folder
        self._path = folder / f"{uuid.uuid4().hex}{PARTIAL_SUFFIX}"  # A build removes these when it ends.
        self._file = _HashingFile(self._path)
        self._writer = pq.ParquetWriter(
            self._file,
            schema,
            compression=compression,
            use_dictionary=False,
            write_statistics=False,
            write_page_index=True,
            write_batch_size=_BATCH_VALUES,
        )

    def write(self, group: pa.Table) -> None:
        """One row group. The same rows give the same bytes, however a build has batched them."""
        columns = [
            # Audio goes clip by clip, so that pyarrow never copies two long clips into one page.
            pa.chunked_array(
                [clip for row in range(len(group)) for clip in cells.slice(row, 1).chunks], cells.type
            )
            if pa.types.is_struct(cells.type)
            else cells.combine_chunks()
            for cells in group.columns
        ]
        self._writer.write_table(pa.Table.from_arrays(columns, schema=group.schema))

    def finish(self, stem: str) -> StoredFile:
        """Move the file to ``<stem>-<digest>.parquet`` under the folder."""
        self._writer.close()
        self._file.close()
        digest = self._file.xxh3.hexdigest()
        name = f"{stem}-{digest[:16]}.parquet"
        (self._folder / name).parent.mkdir(exist_ok=True)
        os.replace(self._path, self._folder / name)
        return StoredFile(name, self._file.size, digest)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        # If the file is abandoned, the first error is the one to report.
        try:
            self._writer.close()
        except (OSError, ValueError):
            self._writer.is_open = False
        with suppress(OSError):
            self._file.close()
        self._path.unlink(missing_ok=True)  # Windows removes no open file.
