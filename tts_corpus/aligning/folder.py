"""The aligner's output folder: no half files, no stale ones, and nobody else's overwritten."""

import errno
import json
import os
from collections.abc import Iterable
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any

from tts_corpus.alignment.aligner.textgrid import SUFFIX, file_names
from tts_corpus.alignment.record import RECORD
from tts_corpus.errors import ClipError, CorpusError

MODEL, FAILED = "model.npz", "failed.jsonl"


def check_folder(folder: Path) -> None:
    if folder.exists() and not folder.is_dir():
        raise CorpusError(f"{folder} is a file. Give a folder for the TextGrids.")
    if not (folder / RECORD).exists() and any(
        path.suffix.lower() == SUFFIX.lower() for path in folder.rglob("*")
    ):
        raise CorpusError(
            f"{folder} holds TextGrids that tts-corpus align did not write, and they could be overwritten. "
            "Give another folder."
        )


def _identity(path: Path) -> tuple[int, int] | None:
    with suppress(OSError):
        status = path.lstat()
        return status.st_dev, status.st_ino
    return None


def write_once(path: Path, text: str, written: set[tuple[int, int] | None]) -> None:
    """Only the file system knows whether two names, such as A1 and a1, are one file."""
    if (old := _identity(path)) and old in written:
        raise ClipError("id_clash", "this file system cannot tell the id from an earlier one; rename either")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_file(path, text)
    except OSError as error:
        if error.errno != errno.ENAMETOOLONG:
            raise
        raise ClipError("id_too_long", "the id is too long for a file name; shorten it") from error
    written.add(_identity(path))


def remove_stale(folder: Path, failed: set[str], files: dict[str, str]) -> None:
    """A clip that failed keeps no TextGrid from an earlier run, and any other keeps just the new one."""
    kept = {_identity(folder / name) for name in files.values()}
    for clip_id in chain(failed, files):
        for name in set(file_names(clip_id)) - {files.get(clip_id)}:
            if (identity := _identity(folder / name)) and identity not in kept:
                (folder / name).unlink()


def write_file(path: Path, text: str) -> None:
    """Atomically, so that an interrupted run leaves no half of a file."""
    partial = path.with_name(f".{os.getpid()}.partial")
    try:
        partial.write_bytes(text.encode())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_lines(path: Path, rows: Iterable[dict[str, Any]]) -> None:
    write_file(path, "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows))
