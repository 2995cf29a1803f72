"""Giving back the memory of a mapped file that has been read."""

import ctypes
import mmap
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import pyarrow as pa

_MAPPINGS = Path("/proc/self/maps")


def let_go(buffers: Iterable[pa.Buffer | None]) -> None:
    """Stop holding those of the buffers that are parts of read-only files. They can still be read.

    Linux counts every page that a process has read of a mapped file as the process's own, until memory runs
    short. The pages stay in the system's cache. Other systems have no such list, and nothing is done there.
    """
    spans = [(buffer.address, buffer.address + buffer.size) for buffer in buffers if buffer]
    with suppress(OSError):
        for addresses, rights, _, _, inode, *_ in map(bytes.split, _MAPPINGS.read_bytes().splitlines()):
            if b"w" in rights or inode == b"0":  # This memory is its own only copy.
                continue
            first, last = (int(address, 16) for address in addresses.split(b"-"))
            for start, end in (span for span in spans if first <= span[0] and span[1] <= last):
                page = start - start % mmap.PAGESIZE
                ctypes.CDLL(None).madvise(
                    ctypes.c_void_p(page), ctypes.c_size_t(end - page), mmap.MADV_DONTNEED
                )
