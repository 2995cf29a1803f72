"""Bytes that need not be in memory: a file on disk, or stretches of other bytes joined end to end.

A recording of ten hours is inspected and mended through these, a slice at a time.
"""

import io
import os
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from itertools import accumulate
from typing import Any, BinaryIO, Protocol

_SEARCH_BYTES = 1 << 20
_PIECE_BYTES = 1 << 22


class Data(Protocol):
    """``bytes``, or anything that can be sliced like them."""

    def __len__(self) -> int: ...

    def __getitem__(self, part: slice, /) -> bytes: ...


Stretch = tuple[Data, int, int]


class FileBytes:
    """The bytes of an open file."""

    def __init__(self, file: BinaryIO) -> None:
        self.file = file
        self._size = os.fstat(file.fileno()).st_size

    def __len__(self) -> int:
        return self._size

    def __getitem__(self, part: slice) -> bytes:
        start, stop, _ = part.indices(self._size)
        self.file.seek(start)
        return self.file.read(max(stop - start, 0))


class Zeros:
    def __init__(self, size: int) -> None:
        self._size = size

    def __len__(self) -> int:
        return self._size

    def __getitem__(self, part: slice) -> bytes:
        return bytes(len(range(self._size)[part]))


class Splice:
    """Each part is some data, or a stretch ``(data, start, stop)`` of some."""

    def __init__(self, parts: Iterable[Data | Stretch]) -> None:
        self._parts = [part if isinstance(part, tuple) else (part, 0, len(part)) for part in parts]
        self._starts = [0, *accumulate(stop - start for _, start, stop in self._parts)]

    def __len__(self) -> int:
        return self._starts[-1]

    def __getitem__(self, part: slice) -> bytes:
        start, stop, _ = part.indices(len(self))
        found, place = [], bisect_right(self._starts, start) - 1
        while start < stop:
            data, first, last = self._parts[place]
            shift = first - self._starts[place]
            found.append(data[start + shift : min(stop + shift, last)])
            place += 1
            start = self._starts[place]
        return b"".join(found)


def stretch(data: Data, start: int, stop: int) -> Data:
    """``data`` itself where that is all of it, by which callers know that nothing was left out."""
    return data if (start, stop) == (0, len(data)) else Splice([(data, start, stop)])


def pieces(data: Data) -> Iterator[bytes]:
    """All of the data, with little of it in memory at a time. Short ``bytes`` are not copied."""
    return (data[start : start + _PIECE_BYTES] for start in range(0, len(data), _PIECE_BYTES))


def occurrences(data: Data, mark: bytes, start: int = 0) -> Iterator[int]:
    for offset in range(start, len(data), _SEARCH_BYTES):
        block, place = data[offset : offset + _SEARCH_BYTES + len(mark) - 1], -1
        while (place := block.find(mark, place + 1)) >= 0:
            yield offset + place


class DataFile(io.RawIOBase):
    """A file for a decoder to read. C code cannot pass an exception on, so it waits in ``failure``."""

    def __init__(self, data: Data) -> None:
        self._data, self._place = data, 0
        self.failure: OSError | None = None

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._place = max(0, offset + (0, self._place, len(self._data))[whence])
        return self._place

    def readinto(self, buffer: Any) -> int:
        try:
            found = self._data[self._place : self._place + len(buffer)]
        except OSError as error:
            self.failure = error
            return 0
        buffer[: len(found)] = found
        self._place += len(found)
        return len(found)
