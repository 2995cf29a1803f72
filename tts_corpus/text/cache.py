"""Results of slow work on texts, kept between runs and shared between processes."""

import json
import sqlite3
from collections.abc import Callable, Sequence
from contextlib import closing
from typing import Any

from tts_corpus import progress
from tts_corpus.errors import CorpusError
from tts_corpus.hashing import cache_folder, digest_values

_BATCH_TEXTS = 1000  # Each batch is saved as it ends, so an interrupted run loses little.
_WAIT_SECONDS = 120


def cached_map(
    compute: Callable[[list[str]], Sequence[object]], texts: Sequence[str], *, key: object, title: str
) -> list[Any]:
    """``compute`` of each text, as it reads back from JSON. Only texts not seen before are computed.

    ``key`` holds everything besides the text that decides a result. None means failure, and is not kept.
    """
    path = cache_folder("text") / f"{digest_values(key)}.sqlite"
    found: dict[str, str] = {}
    try:
        with closing(sqlite3.connect(path, timeout=_WAIT_SECONDS)) as database:
            database.execute("CREATE TABLE IF NOT EXISTS results (text TEXT PRIMARY KEY, value TEXT)")
            with database:
                database.execute("BEGIN")  # One lock for all the reads.
                for text in set(texts):
                    found.update(database.execute("SELECT text, value FROM results WHERE text = ?", [text]))
            missing = [text for text in dict.fromkeys(texts) if text not in found]
            if missing:
                with progress.task(title, len(missing)) as advance:
                    for start in range(0, len(missing), _BATCH_TEXTS):
                        batch = missing[start : start + _BATCH_TEXTS]
                        results = zip(batch, compute(batch), strict=True)
                        rows = {text: json.dumps(value) for text, value in results if value is not None}
                        with database:
                            database.executemany("INSERT OR IGNORE INTO results VALUES (?, ?)", rows.items())
                        found.update(rows)
                        advance(len(batch))
    except sqlite3.Error as error:
        raise CorpusError(
            f"Cannot use the cache {path}: {error}. Delete it, or set TTS_CORPUS_CACHE to another folder."
        ) from error
    return [json.loads(found.get(text, "null")) for text in texts]
