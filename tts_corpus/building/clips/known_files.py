"""This machine's record of the audio files that a build has hashed, so that a rebuild need not read them.

A file is known by its device, inode, size, modification time and change time. The kernel sets the last at
every write, and no program can set it back. Where that is not sure to hold, nothing is recorded and every
byte is hashed: on other systems than Linux, on network drives, on FAT, and in tmpfs, which misses writes
through a memory map. The record is only a cache, so it is no fault if it cannot be kept.
"""

import os
import struct
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import xxhash
from numpy.typing import NDArray

from tts_corpus.audio import storing
from tts_corpus.building.clips.table import ClipTable, Mask
from tts_corpus.errors import CorpusError
from tts_corpus.files import write_whole
from tts_corpus.format import arrow
from tts_corpus.hashing import cache_folder, digest_values
from tts_corpus.sources.source import BATCH_ROWS

REVISION = 1  # Raise it when a record changes its layout or its meaning.

_MOUNTS = Path("/proc/self/mountinfo")
_KEEP_CHANGE_TIMES = frozenset({"btrfs", "ext3", "ext4", "f2fs", "overlay", "xfs", "zfs"})
# Two writes in one tick of the kernel's clock get the same time, so a newer file is left unknown.
_SETTLED_NANOSECONDS = 500_000_000

_MEASURES = {"audio_bytes": "<i8", "sample_rate": "<i4", "channels": "<i4", "seconds": "<f8"}
_RECORD = np.dtype([("stamp", "S16"), ("audio_digest", "S32"), ("lone_channel", "<i4"), *_MEASURES.items()])
_NO_CHANNEL = -1

Records = NDArray[np.void]
Stamps = NDArray[np.bytes_]


class KnownFiles:
    """The files of the last build into ``corpus``. Only those that are stored whole and as they are count."""

    def __init__(self, corpus: Path, max_seconds: float | None) -> None:
        self._name = digest_values(str(corpus.resolve()))
        self._settings = digest_values(REVISION, storing.revision(), max_seconds).encode()
        self._devices = _trusted_devices()

    @property
    def exists(self) -> bool:
        with suppress(OSError):
            return self._path.exists()
        return False

    @contextmanager
    def forgotten_on_error(self) -> Iterator[None]:
        """A file that decays on the disk keeps its times. It fails one build, and the next hashes it anew."""
        try:
            yield
        except CorpusError:
            self._save(np.zeros(0, _RECORD))
            raise

    def probed(
        self, clips: ClipTable, probe: Callable[[ClipTable], ClipTable], types: Mapping[str, pa.DataType]
    ) -> ClipTable:
        """What ``probe`` gives for the clips, which is the columns ``types``. It sees only new files."""
        stamps, records = self._stamps(clips), self._load()
        places = records["stamp"].searchsorted(stamps).clip(max=len(records) - 1)
        is_known = records["stamp"][places] == stamps if len(records) else np.zeros(len(clips), bool)
        records = records[places[is_known]]

        fresh = probe(clips.only(~is_known))
        is_fresh = np.isin(clips.rows, fresh.rows)
        # A path that led to another file by the time that it was read must not lend its digest to the first.
        before, read = stamps[is_fresh], clips.only(is_fresh)
        is_still = (before != b"") & (self._stamps(read) == before) & ~fresh.filled("reference")
        self._save(np.concatenate([records, *_as_records(fresh.only(is_still), before[is_still])]))
        if not is_known.any():
            return fresh
        kept = replace(clips.only(is_known | is_fresh), rejected=fresh.rejected)
        return kept.with_columns(_merged(kept, is_known[is_known | is_fresh], records, fresh, types))

    @property
    def _path(self) -> Path:
        return cache_folder("files") / self._name

    def _stamps(self, clips: ClipTable) -> Stamps:
        """Empty for a clip that is no whole file, or whose times cannot be trusted."""
        stamps, settled = np.zeros(len(clips), "S16"), time.time_ns() - _SETTLED_NANOSECONDS
        files = np.flatnonzero(
            clips.filled("path") & ~clips.filled("reference") & ~clips.filled("audio_digest")
        )
        for start in range(0, len(files) if self._devices else 0, BATCH_ROWS):
            places = files[start : start + BATCH_ROWS]
            for place, path in zip(
                places.tolist(), clips.read(["path"], places)["path"].to_pylist(), strict=True
            ):
                try:
                    own = os.stat(path)
                except OSError:
                    continue
                if own.st_dev not in self._devices:
                    break  # Its neighbours are on that drive too, where asking may be slow.
                # A time in whole seconds shows a file system that keeps no finer ones.
                if own.st_ctime_ns < settled and own.st_ctime_ns % 10**9:
                    facts = own.st_dev, own.st_ino, own.st_size, own.st_ctime_ns, own.st_mtime
                    stamps[place] = xxhash.xxh3_128_digest(struct.pack("4Qd", *facts))
        return stamps

    def _load(self) -> Records:
        with suppress(OSError):
            data = memoryview(self._path.read_bytes())
            if data[:16] == self._checksum(data[16:]):
                return np.frombuffer(data[16:], _RECORD)
        return np.zeros(0, _RECORD)

    def _save(self, records: Records) -> None:
        with suppress(CorpusError, OSError):
            if len(records):
                data = records[np.argsort(records["stamp"])].tobytes()
                write_whole(self._path, self._checksum(data) + data)
            else:
                self._path.unlink(missing_ok=True)

    def _checksum(self, data: bytes | memoryview) -> bytes:
        hasher = xxhash.xxh3_128(self._settings)
        hasher.update(data)
        return hasher.digest()


def _trusted_devices() -> set[int]:
    try:
        mounts = [line.split(" ") for line in _MOUNTS.read_text("latin-1").split("\n") if line]
    except OSError:
        return set()
    trusted = (own[2] for own in mounts if own[own.index("-", 6) + 1] in _KEEP_CHANGE_TIMES)
    return {os.makedev(*map(int, device.split(":"))) for device in trusted}


def _as_records(clips: ClipTable, stamps: Stamps) -> Iterator[Records]:
    for number, batch in enumerate(clips.batches(["audio_digest", "lone_channel", *_MEASURES], BATCH_ROWS)):
        records = np.zeros(len(batch), _RECORD)
        records["stamp"] = stamps[number * BATCH_ROWS :][: len(batch)]
        records["audio_digest"] = batch["audio_digest"].to_pylist()
        records["lone_channel"] = [
            _NO_CHANNEL if own is None else own for own in batch["lone_channel"].to_pylist()
        ]
        for name in _MEASURES:
            records[name] = arrow.numbers(batch[name])
        yield records


def _merged(
    clips: ClipTable, is_known: Mask, records: Records, fresh: ClipTable, types: Mapping[str, pa.DataType]
) -> Iterator[pa.Table]:
    """``records`` has the known clips and ``fresh`` the others, each in their order."""
    before = 0
    for start in range(0, len(clips), BATCH_ROWS):
        mask = is_known[start : start + BATCH_ROWS]
        known, others = np.flatnonzero(mask), np.flatnonzero(~mask)
        own = records[before : before + len(known)]
        cells: dict[str, Any] = {name: own[name] for name in _MEASURES} | {
            "audio_digest": own["audio_digest"].astype(str).tolist(),
            "lone_channel": [None if one == _NO_CHANNEL else one for one in own["lone_channel"].tolist()],
            "is_recoded": np.zeros(len(own), bool),
            "name": clips.read(["name"], start + known)["name"].to_pylist(),
            "reference": [None] * len(own),
        }
        table = pa.Table.from_arrays([arrow.array(cells[name], types[name]) for name in types], list(types))
        if len(others):
            rest = fresh.read(types, slice(start - before, start - before + len(others)))
            table = arrow.take(pa.concat_tables([table, rest]), np.argsort(np.concatenate([known, others])))
        before += len(known)
        yield table
