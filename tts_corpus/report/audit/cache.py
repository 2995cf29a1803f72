"""Measurements kept by clip in the user's cache, so that a second audit reads only new audio."""

import sqlite3
from collections.abc import Callable, Sequence
from contextlib import closing

from tts_corpus.audio.decode import Samples
from tts_corpus.errors import CorpusError
from tts_corpus.hashing import cache_folder
from tts_corpus.report.audit.clips import Clip, Listener

_WAIT_SECONDS = 120


def cached_measurements(
    listener: Listener,
    measure: Callable[[Clip, Samples], bytes],
    clips: Sequence[Clip],
    *,
    key: Callable[[Clip], str],
    title: str,
) -> tuple[list[bytes], int]:
    """``measure`` of each clip, and how many were not in the cache. ``key`` digests all that decides one."""
    path = cache_folder("audit") / "clips.sqlite"
    keys = {clip.place: key(clip) for clip in clips}
    found: dict[str, bytes] = {}
    try:
        with closing(sqlite3.connect(path, timeout=_WAIT_SECONDS)) as database:
            database.execute("CREATE TABLE IF NOT EXISTS clips (key TEXT PRIMARY KEY, value BLOB)")
            with database:
                database.execute("BEGIN")
                for own in keys.values():
                    found.update(database.execute("SELECT key, value FROM clips WHERE key = ?", [own]))
            missing = [clip for clip in clips if keys[clip.place] not in found]
            for results in listener.map(measure, missing, title):
                rows = {keys[clip.place]: value for clip, value in results}
                with database:  # Saved job by job, so that an interrupted audit resumes.
                    database.executemany("INSERT OR IGNORE INTO clips VALUES (?, ?)", rows.items())
                found.update(rows)
    except sqlite3.Error as error:
        raise CorpusError(f"The audit's cache is unusable ({error}). Delete {path} and run again.") from error
    return [found[own] for own in keys.values()], len(missing)
