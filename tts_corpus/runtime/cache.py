"""Results of slow work, kept in the user's cache between runs and shared between processes.

The cache only saves time. If it cannot be read or written, or is damaged, the work is done again.
"""

import json
import os
import re
import shutil
import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from pathlib import Path
from typing import Any

import xxhash

from tts_corpus.runtime import progress
from tts_corpus.runtime.cache_folder import (
    cache_folder,
    is_in_use,
    last_used,
    private_folder,
    size_of,
    step_folders,
)
from tts_corpus.runtime.errors import CorpusError, OptionError
from tts_corpus.runtime.hashing import digest_values
from tts_corpus.runtime.workers import Workers, chunks

KEPT_DAYS = 90
_DEFAULT_LIMIT = "10GB"
_UNITS = {"": 1, "K": 10**3, "M": 10**6, "G": 10**9, "T": 10**12}
_SHARE_AFTER_TRIM = 0.8  # Leaves room, so that the next write need not trim again.
_USE_SECONDS = 3600  # A read is noted only this often, so that most reads write nothing.
_DAY_SECONDS = 86_400

_DATABASE, _TRIMMED = "results.sqlite", "trimmed"
_TABLE = "CREATE TABLE IF NOT EXISTS results (key BLOB PRIMARY KEY, used REAL, checksum BLOB, value BLOB)"
_QUERY_KEYS = 900  # Old releases of SQLite take no more than 999 parameters.
_WAIT_SECONDS = 30
_NOT_DAMAGE = {sqlite3.SQLITE_BUSY, sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_TOOBIG}

_BATCH_TEXTS = 1000  # Each batch is saved as it ends, so an interrupted run loses little.
_FEW_TEXTS = 200  # Fewer are done before each worker has loaded its own back end.
_LEAST_JOB_TEXTS = 32

_workers: ContextVar[Workers | None] = ContextVar("workers", default=None)


class Memo:
    """Bytes by key. A value that was put may be gone later, but it never comes back changed.

    ``settings`` are the JSON-like values that decide a result besides its key, such as a revision. A memo
    holds no connection between calls, so it can be sent to a worker process or used from any thread.
    ``place`` is a folder to use instead of the user's cache.
    """

    def __init__(self, name: str, *settings: object, place: str | None = None) -> None:
        self._prefix, self._place = digest_values(name, *settings).encode(), place

    def get(self, keys: Iterable[str]) -> dict[str, bytes]:
        """The values of those keys that have one."""
        names, now = {self._hashed(key): key for key in keys}, time.time()
        found, aged = {}, []
        with suppress(OSError), _transaction(self.folder()) as database:
            for part in chunks(sorted(names), _QUERY_KEYS):
                query = "SELECT key, used > ?, checksum, value FROM results WHERE key IN ({})"
                rows = database.execute(query.format(",".join("?" * len(part))), [now - _USE_SECONDS, *part])
                for key, is_recent, checksum, value in rows:
                    if key in names and isinstance(value, bytes) and checksum == _checksum(key, value):
                        found[names[key]] = value
                        aged += [] if is_recent else [(now, key)]
            if aged:
                database.executemany("UPDATE results SET used = ? WHERE key = ?", aged)
        return found

    def put(self, values: Mapping[str, bytes]) -> None:
        """Each call takes the cache's lock, so give it many values at a time."""
        hashed, now = sorted((self._hashed(key), value) for key, value in values.items()), time.time()
        with suppress(OSError):
            before = size_of((folder := self.folder()) / _DATABASE)
            with _transaction(folder) as database:
                rows = ((key, now, _checksum(key, value), value) for key, value in hashed)
                database.executemany("INSERT OR REPLACE INTO results VALUES (?, ?, ?, ?)", rows)
            # Trimming measures every folder, which takes far longer than putting one text.
            if not before == size_of(folder / _DATABASE) <= size_limit() or _is_trim_due(folder):
                trim(folder)

    def folder(self) -> Path:
        """Raises OSError if it cannot be made."""
        return private_folder(Path(self._place)) if self._place else cache_folder()

    def _hashed(self, key: str) -> bytes:
        return xxhash.xxh3_128_digest(self._prefix + key.encode(errors="surrogatepass"))


def _checksum(key: bytes, value: bytes) -> bytes:
    return xxhash.xxh3_64_digest(value, seed=int.from_bytes(key[:8]))


@contextmanager
def _transaction(folder: Path) -> Iterator[sqlite3.Connection]:
    """Raises OSError for every failure, after deleting the database if it is damaged."""
    path = folder / _DATABASE
    with suppress(FileExistsError):  # Closing a file that exists would drop the locks of other threads.
        path.touch(0o600, exist_ok=False)
    try:
        with closing(sqlite3.connect(path, timeout=_WAIT_SECONDS)) as database, database:
            # No write waits for the disk, since the checksums find what a power cut has damaged.
            database.executescript("PRAGMA synchronous = OFF; PRAGMA secure_delete = ON")
            if not path.stat().st_size:
                database.execute("PRAGMA auto_vacuum = FULL")
            database.execute(_TABLE)
            yield database
    except (sqlite3.Error, UnicodeDecodeError) as error:
        if getattr(error, "sqlite_errorcode", 0) & 0xFF not in _NOT_DAMAGE:
            _delete_database(folder)
        raise OSError(f"Cannot use {path}: {error}") from error


def _delete_database(folder: Path) -> None:
    for path in folder.glob(f"{_DATABASE}*"):
        path.unlink(missing_ok=True)


def size_limit() -> int:
    """In bytes. Raises OptionError if TTS_CORPUS_CACHE_LIMIT is no size."""
    text = os.environ.get("TTS_CORPUS_CACHE_LIMIT") or _DEFAULT_LIMIT
    if not (match := re.fullmatch(r"\s*(\d{1,18}(?:\.\d+)?)\s*([KMGT]?)(?:I?B)?\s*", text.upper())):
        raise OptionError(f"TTS_CORPUS_CACHE_LIMIT is a size, such as 500MB or 20GB; found {text!r}.")
    return int(float(match[1]) * _UNITS[match[2]])


def trim(folder: Path) -> None:
    """Delete what has long been unused and, past the limit, what was used least recently. Raises OSError."""
    limit, now = size_limit(), time.time()
    sizes = {path: size_of(path) for path in step_folders(folder)}
    stored = size_of(folder / _DATABASE)
    total = stored + sum(sizes.values())
    # What is in use does not count, or one large dataset would push out every other result.
    total -= sum(sizes.pop(path) for path in list(sizes) if is_in_use(path))
    if total <= limit and not _is_trim_due(folder):
        return
    excess = total - limit * _SHARE_AFTER_TRIM if total > limit else 0
    with _transaction(folder) as database:
        rows = database.execute("SELECT ifnull(used + 0, 0), ifnull(length(value), 0), rowid FROM results")
        entries: list[tuple[float, float, int | Path]] = rows.fetchall()
        overhead = (stored - sum(size for _, size, _ in entries)) / max(len(entries), 1)
        entries += [(last_used(path), size - overhead, path) for path, size in sizes.items()]
        for used, size, entry in sorted(entries, key=lambda entry: entry[0]):
            if excess <= 0 and used > now - KEPT_DAYS * _DAY_SECONDS:
                break
            excess -= size + overhead
            if isinstance(entry, Path):
                shutil.rmtree(entry, ignore_errors=True)
            else:
                database.execute("DELETE FROM results WHERE rowid = ?", [entry])
    (folder / _TRIMMED).touch(0o600)


def _is_trim_due(folder: Path) -> bool:
    mark = folder / _TRIMMED
    return not mark.exists() or abs(time.time() - mark.stat().st_mtime) >= _DAY_SECONDS


def clear_results(folder: Path) -> None:
    """Delete every result, in use or not."""
    _delete_database(folder)
    for path in step_folders(folder):
        shutil.rmtree(path, ignore_errors=True)


@contextmanager
def computing_on(workers: Workers) -> Iterator[None]:
    """Meanwhile ``cached_map``, and so G2P and the normalisers, send their work to ``workers``.

    The cache stays with this process, since the machines of a cluster need not share one.
    """
    earlier = _workers.set(workers)
    try:
        yield
    finally:
        _workers.reset(earlier)


def cached_map(
    compute: Callable[[Sequence[str]], Sequence[object]],
    texts: Sequence[str],
    *,
    key: object,
    title: str,
    installed: Callable[[], object] = tuple,
) -> list[Any]:
    """``compute`` of each text, as it reads back from JSON. Only texts not seen before are computed.

    ``key`` holds everything besides the text that decides a result. None means failure, and is not kept.
    ``installed`` gives the releases that ``compute`` uses, which must be the same on every worker.
    """
    memo, distinct = Memo("text", key), dict.fromkeys(texts)
    found = memo.get(distinct) if distinct else {}
    if missing := [text for text in distinct if text not in found]:
        workers = (_workers.get() or Workers()).unless(len(missing) < _FEW_TEXTS)
        share = max(-(-len(missing) // (2 * workers.count)), _LEAST_JOB_TEXTS)
        batches = list(chunks(missing, min(share, _BATCH_TEXTS) if workers.executor else _BATCH_TEXTS))
        job = partial(_as_json, compute, installed, installed())
        with progress.task(title, len(missing)) as advance:
            for batch, new in zip(batches, workers.map(job, batches), strict=True):
                memo.put(new)
                found.update(new)
                advance(len(batch))
    return [json.loads(found[text].decode()) if text in found else None for text in texts]


def _as_json(
    compute: Callable[[Sequence[str]], Sequence[object]],
    installed: Callable[[], object],
    wanted: object,
    texts: Sequence[str],
) -> dict[str, bytes]:
    if (present := installed()) != wanted:
        raise CorpusError(
            f"A worker reads text with {present}, and this machine with {wanted}. Install the same on both."
        )
    results = zip(texts, compute(texts), strict=True)
    return {text: json.dumps(value).encode() for text, value in results if value is not None}
