"""Results of slow work, kept in the user's cache between runs and shared between processes."""

import json
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any

from tts_corpus import progress
from tts_corpus.errors import CorpusError
from tts_corpus.hashing import cache_folder, digest_values
from tts_corpus.workers import Workers, chunks

_BATCH_TEXTS = 1000  # Each batch is saved as it ends, so an interrupted run loses little.
_FEW_TEXTS = 200  # Fewer are done before each worker has loaded its own back end.
_LEAST_JOB_TEXTS = 32
_WAIT_SECONDS = 120

_workers: ContextVar[Workers | None] = ContextVar("workers", default=None)


class Memo:
    """Bytes by key, in one SQLite file of the cache folder ``name``.

    ``settings`` are the JSON-like values that decide a result besides its key, such as a revision. A memo
    holds no connection between calls, so it can be sent to a worker process or used from any thread.
    """

    def __init__(self, name: str, *settings: object) -> None:
        self._name = name
        self._file = f"{digest_values(*settings)}.sqlite"

    def get(self, keys: Iterable[str]) -> dict[str, bytes]:
        """The values of those keys that have one."""
        found: dict[str, bytes] = {}
        with self._transaction() as database:
            database.execute("BEGIN")  # One lock for all the reads.
            for key in keys:
                found.update(database.execute("SELECT key, value FROM memo WHERE key = ?", [key]))
        return found

    def put(self, values: Mapping[str, bytes]) -> None:
        """Save all the values or none. Each call waits for the disk, so give it many at a time."""
        with self._transaction() as database:
            database.executemany("INSERT OR REPLACE INTO memo VALUES (?, ?)", values.items())

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        path = cache_folder(self._name) / self._file
        try:
            with closing(sqlite3.connect(path, timeout=_WAIT_SECONDS)) as database, database:
                database.execute("CREATE TABLE IF NOT EXISTS memo (key TEXT PRIMARY KEY, value BLOB)")
                yield database
        except sqlite3.Error as error:
            raise CorpusError(
                f"Cannot use the cache {path}: {error}. Delete it, or set TTS_CORPUS_CACHE to another folder."
            ) from error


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
    found = memo.get(distinct)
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
    if (own := installed()) != wanted:
        raise CorpusError(
            f"A worker reads text with {own}, and this machine with {wanted}. Install the same on both."
        )
    results = zip(texts, compute(texts), strict=True)
    return {text: json.dumps(value).encode() for text, value in results if value is not None}
