"""Audio references: where the sound of a clip is. Any process can read, hash and probe one."""

import os
import pickle
from abc import ABC, abstractmethod
from dataclasses import dataclass

from tts_corpus.audio.decode import refuse_long_file
from tts_corpus.errors import ClipError, CorpusError
from tts_corpus.format.arrow import Row
from tts_corpus.hashing import digest_bytes

# The columns of a source's record that ``reference_of`` reads.
REFERENCE = ("path", "reference")

_HEADER_FIRST_BYTES = 16 << 20
_MAX_FILE_BYTES = 10**9  # Two in a row group are still under Arrow's 2 GiB.


class AudioReference(ABC):
    """``str`` of a reference names it in messages."""

    @abstractmethod
    def read(self, max_seconds: float | None = None) -> bytes:
        """The bytes of an audio file. Raises ClipError, at once for a large file over ``max_seconds``."""

    def read_unchanged(self, digest: str) -> bytes:
        """The bytes that were hashed earlier in this build. Raises CorpusError if they are others now."""
        if digest_bytes(data := self.read()) != digest:
            raise self.moved("changed")
        return data

    def moved(self, how: str) -> CorpusError:
        return CorpusError(
            f"{self} {how} during the build. Nothing is lost: build again once the source is still."
        )

    def packed(self) -> bytes:
        """The cell of a record's ``reference`` column. Records never leave the run that made them."""
        return pickle.dumps(self)


@dataclass(frozen=True)
class WholeFile(AudioReference):
    path: str

    def __str__(self) -> str:
        return self.path

    def read(self, max_seconds: float | None = None) -> bytes:
        try:
            with open(self.path, "rb", buffering=0) as file:
                if max_seconds is not None:
                    self._refuse_large(os.fstat(file.fileno()).st_size, max_seconds)
                return file.readall()
        except OSError as error:
            if not os.path.lexists(self.path):
                raise self.moved("vanished") from error
            raise ClipError("unreadable_audio", f"cannot be read: {error.strerror}") from error

    def _refuse_large(self, size: int, max_seconds: float) -> None:
        if size > _HEADER_FIRST_BYTES:
            refuse_long_file(self.path, max_seconds)
        if size > _MAX_FILE_BYTES:
            raise ClipError("too_large", f"{size:,} bytes is over the limit of 1 GB; split or compress it")


def reference_of(record: Row) -> AudioReference:
    return pickle.loads(record["reference"]) if record["reference"] else WholeFile(record["path"])
