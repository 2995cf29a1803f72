"""Results of slow work, kept in the user's cache between runs and shared between processes."""

import json
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from typing import Any

from tts_corpus import progress
from tts_corpus.errors import CorpusError
from tts_corpus.hashing import cache_folder, digest_values

_BATCH_TEXTS = 1000  # Each batch is saved as it ends, so an interrupted run loses little.
_WAIT_SECONDS = 120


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


def cached_map(
    compute: Callable[[list[str]], Sequence[object]], texts: Sequence[str], *, key: object, title: str
) -> list[Any]:
    """``compute`` of each text, as it reads back from JSON. Only texts not seen before are computed.

    ``key`` holds everything besides the text that decides a result. None means failure, and is not kept.
    """
    memo, distinct = Memo("text", key), dict.fromkeys(texts)
    found = memo.get(distinct)
    if missing := [text for text in distinct if text not in found]:
        with progress.task(title, len(missing)) as advance:
            for start in range(0, len(missing), _BATCH_TEXTS):
                batch = missing[start : start + _BATCH_TEXTS]
                results = zip(batch, compute(batch), strict=True)
                new = {text: json.dumps(value).encode() for text, value in results if value is not None}
                memo.put(new)
                found.update(new)
                advance(len(batch))
    return [json.loads(found[text].decode()) if text in found else None for text in texts]
