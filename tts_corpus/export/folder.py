"""The output folder: an export is written beside it and takes its place only when whole."""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from tts_corpus.errors import CorpusError

RECORD, VOCAB, CHAR_VOCAB, SPEAKERS = "export.json", "vocab.txt", "char_vocab.txt", "speakers.txt"
_WRITER = "tts-corpus export"


def write_json(path: Path, content: object) -> None:
    path.write_bytes(json.dumps(content, indent=1, ensure_ascii=False).encode() + b"\n")


def write_record(folder: Path, content: dict[str, Any]) -> None:
    """export.json, which says what the export holds and marks exactly these files as ours to replace."""
    write_json(folder / RECORD, {"written_by": _WRITER, **content, "files": sorted(_files(folder))})


def read_record(folder: Path) -> dict[str, Any]:
    """The export.json of one of our exports; empty for any other folder."""
    with suppress(OSError, ValueError):
        content = json.loads((folder / RECORD).read_bytes())
        if isinstance(content, dict) and content.get("written_by") == _WRITER:
            return content
    return {}


@contextmanager
def written_aside(target: Path) -> Iterator[Path]:
    """Yield an empty folder that becomes ``target`` if the block ends well, and vanishes otherwise."""
    _check_replaceable(target)
    work = target.with_name(f".{target.name}.exporting")
    work.mkdir(parents=True, exist_ok=True)
    lock = FileLock(work / "lock", blocking=False)
    try:
        lock.acquire()
    except (Timeout, FileNotFoundError) as error:
        raise CorpusError(
            f"Another export is writing to {target}. Wait, or choose another folder."
        ) from error
    new, old = work / "new", work / "old"

    def tidy() -> None:
        if old.exists() and not target.exists():  # Stopped between the two renames.
            old.rename(target)
        for folder in (new, old):
            shutil.rmtree(folder, ignore_errors=True)

    try:
        tidy()  # After an export that was killed.
        new.mkdir()
        yield new
        _check_replaceable(target)
        if target.exists():
            target.rename(old)
        new.rename(target)
    finally:
        tidy()
        lock.release()
        with suppress(OSError):
            (work / "lock").unlink(missing_ok=True)
            work.rmdir()


def _check_replaceable(target: Path) -> None:
    if not target.exists():
        return
    if not target.is_dir():
        raise CorpusError(f"{target} is a file. Give a new or empty folder as the output.")
    ours = {RECORD, *record.get("files", ())} if (record := read_record(target)) else set()
    if stranger := next((name for name in _files(target) if name not in ours), None):
        raise CorpusError(
            f"{target} holds files that no export wrote, such as {stranger}, and is left untouched. "
            "Give a new or empty folder as the output."
        )
    if os.path.ismount(target) or Path.cwd().is_relative_to(target):
        raise CorpusError(
            f"An export replaces its folder, and {target} is in use as the current folder or a mount point. "
            f"Give a new folder, such as {target / 'export'}."
        )


def _files(folder: Path) -> Iterator[str]:
    for root, folders, files in os.walk(folder):
        prefix = Path(root).relative_to(folder)
        links = [name for name in folders if os.path.islink(os.path.join(root, name))]
        yield from ((prefix / name).as_posix() for name in [*files, *links] if name != ".DS_Store")
