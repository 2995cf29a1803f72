"""The output folder: an export is written beside it and takes its place only when whole."""

import io
import json
import math
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout
from numpy.typing import NDArray

from tts_corpus.errors import CorpusError
from tts_corpus.files import delete_lock, is_litter, is_same_place
from tts_corpus.hashing import digest_file

RECORD, VOCAB, CHAR_VOCAB, SPEAKERS = "export.json", "vocab.txt", "char_vocab.txt", "speakers.txt"
_WRITER = "tts-corpus export"


def write_json(path: Path, content: object) -> None:
    path.write_bytes(json.dumps(content, indent=1, ensure_ascii=False).encode() + b"\n")


def json_line(content: dict[str, Any], *, ascii: bool = True) -> str:
    """Arrays become lists and NaN null. Some trainers read only ASCII safely, as they name no encoding."""
    return json.dumps(_plain(content), ensure_ascii=ascii, default=str) + "\n"


def _plain(value: Any) -> Any:
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, dict):
        return {key: _plain(cell) for key, cell in value.items()}
    if isinstance(value, list):
        return list(map(_plain, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value


def write_array(path: Path, array: NDArray[Any]) -> None:
    """NumPy reports a full disk as a count of bytes, or not at all, so Python does the writing."""
    buffer = io.BytesIO()
    np.save(buffer, array)
    path.parent.mkdir(exist_ok=True)
    with path.open("xb") as file:
        file.write(buffer.getvalue())


def write_record(folder: Path, content: dict[str, Any]) -> None:
    """export.json, which says what the export holds and marks exactly these files as ours to replace."""
    names = sorted(_files(folder))
    files = {"files": names, "xxh3": [digest_file(folder / name) for name in names]}
    write_json(folder / RECORD, {"written_by": _WRITER, **content, **files})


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
    started = time.time() - 2  # Some file systems round their times.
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
        _check_replaceable(target, started)
        if target.exists():
            target.rename(old)
        new.rename(target)
    finally:
        tidy()
        with suppress(OSError):
            delete_lock(lock)
            work.rmdir()
        lock.release()


def _check_replaceable(target: Path, since: float = float("-inf")) -> None:
    """Files that were last written before ``since`` are known to be unchanged."""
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
    if edited := next(_edited(target, record, since), None):
        raise CorpusError(
            f"{target / edited} was edited after it was exported, so the folder is left untouched. "
            "Give a new or empty folder as the output, or delete that file first."
        )
    if os.path.ismount(target) or any(is_same_place(target, up) for up in (Path.cwd(), *Path.cwd().parents)):
        raise CorpusError(
            f"An export replaces its folder, and {target} is in use as the current folder or a mount point. "
            f"Give a new folder, such as {target / 'export'}."
        )


def _edited(folder: Path, record: dict[str, Any], since: float) -> Iterator[str]:
    digests = dict(zip(record.get("files", ()), record.get("xxh3", ()), strict=False))
    for name in _files(folder):
        path = folder / name
        if name == RECORD or not path.is_file() or (written := path.stat().st_mtime) < since:
            continue
        if name in digests:
            if digest_file(path) != digests[name]:
                yield name
        elif written > (folder / RECORD).stat().st_mtime:  # The first release kept no digests.
            yield name


def _files(folder: Path) -> Iterator[str]:
    for root, folders, files in os.walk(folder):
        prefix = Path(root).relative_to(folder)
        links = [name for name in folders if os.path.islink(os.path.join(root, name))]
        yield from ((prefix / name).as_posix() for name in [*files, *links] if not is_litter(name))
