"""The folder of the user's cache: where it is, who can read it, and which folders in it are in use."""

import atexit
import os
import re
import secrets
import shutil
import stat
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from filelock import BaseFileLock

# All of ours lies in this one folder, since TTS_CORPUS_CACHE may name a place that holds other things.
_NAME = "tts-corpus-cache"

_FIRST_RELEASE_FILES = {
    **dict.fromkeys(("text", "audit", "statistics", "cut", "audio"), r"[0-9a-f]{32}\.sqlite(-journal)?"),
    **dict.fromkeys(("seals", "files"), r"[0-9a-f]{32}"),
}


def cache_folder() -> Path:
    """The folder, which now exists and is private. Raises OSError if that cannot be."""
    root = cache_root()
    folder = private_folder(root)
    with suppress(OSError):
        if _FIRST_RELEASE_FILES.keys() & os.listdir(root):
            _remove_first_release(root)
        if stat.S_IMODE(root.stat().st_mode) & 0o077 and os.listdir(root) == [_NAME]:
            root.chmod(0o700)
    return folder


def cache_root() -> Path:
    """The place that the user has named, or the default. Raises OSError if there is no home folder."""
    try:
        if named := os.environ.get("TTS_CORPUS_CACHE"):
            return Path(named).expanduser().absolute()
        return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "tts-corpus"
    except RuntimeError as error:
        raise FileNotFoundError("There is no home folder") from error


def private_folder(parent: Path, name: str = _NAME) -> Path:
    """A folder that only this user can enter. Raises OSError if it cannot be made, or is another's."""
    folder = parent / name
    folder.mkdir(0o700, parents=True, exist_ok=True)
    status = folder.lstat()
    if not stat.S_ISDIR(status.st_mode) or status.st_uid != user_number():
        raise PermissionError(f"{folder} is a link, or belongs to another user")
    if stat.S_IMODE(status.st_mode) != 0o700:
        folder.chmod(0o700)
    return folder


def user_number() -> int:
    """0 on Windows, which gives that as the owner of every file."""
    return os.geteuid() if hasattr(os, "geteuid") else 0


def size_of(path: Path) -> int:
    """The bytes of a file, or of all files below a folder. Those that vanish meanwhile count as none."""
    total = 0
    for file in [path, *(Path(folder, name) for folder, _, names in os.walk(path) for name in names)]:
        with suppress(OSError):
            total += 0 if file.is_dir() else file.lstat().st_size
    return total


@cache
def temporary_folder() -> Path:
    """Stands in for a cache that cannot be written, until this process ends."""
    folder, owner = tempfile.mkdtemp(prefix="tts-corpus-cache-"), os.getpid()

    @atexit.register
    def remove() -> None:
        if os.getpid() == owner:  # Not when a forked child ends.
            shutil.rmtree(folder, ignore_errors=True)

    return Path(folder)


def step_folder(name: str) -> Path:
    """A folder of the cache for a map step's files. It is not evicted while this process lives.

    A dataset reads those files for as long as it is used, and a loader's workers open them by name.
    """
    root = cache_folder()
    folder = private_folder(private_folder(root, "steps"), name)
    lock = _process_lock(private_folder(root, "locks"))
    (folder / f"{Path(lock.lock_file).stem}.user").touch(0o600)
    (folder / "used").touch(0o600)
    return folder


def step_folders(root: Path) -> Iterator[Path]:
    return (path for path in root.glob("steps/*") if path.is_dir() and not path.is_symlink())


def last_used(folder: Path) -> float:
    with suppress(OSError):
        return (folder / "used").stat().st_mtime
    return folder.stat().st_mtime


def is_in_use(folder: Path) -> bool:
    """Whether a process that got this folder from ``step_folder`` still runs."""
    from filelock import FileLock, Timeout

    for user in folder.glob("*.user"):
        if (path := folder.parents[1] / "locks" / f"{user.stem}.lock").exists():
            try:
                FileLock(path, timeout=0, mode=0o600).acquire().lock.release()
            except Timeout:
                return True
            path.unlink(missing_ok=True)
        user.unlink(missing_ok=True)
    return False


@cache
def _process_lock(folder: Path) -> "BaseFileLock":
    from filelock import FileLock

    lock = FileLock(folder / f"{secrets.token_hex(8)}.lock", mode=0o600, thread_local=False)
    lock.acquire()
    return lock


def _remove_first_release(root: Path) -> None:
    """Release 0.1.0 kept seven folders here, which anyone could read."""
    old = [
        path
        for name, pattern in _FIRST_RELEASE_FILES.items()
        for path in (root / name).glob("*")
        if re.fullmatch(pattern, path.name) and path.is_file() and (name != "files" or _lists_files(path))
    ]
    for path in old:
        path.unlink(missing_ok=True)
    is_all_ours = old and set(os.listdir(root)) <= {_NAME, *_FIRST_RELEASE_FILES}
    for name in _FIRST_RELEASE_FILES if is_all_ours else {path.parent.name for path in old}:
        with suppress(OSError):  # It holds something of the user's.
            (root / name).rmdir()


def _lists_files(path: Path) -> bool:
    """Other programs also name files by a digest. Ours held a checksum, and then records of 76 bytes."""
    with path.open("rb") as file:
        return path.stat().st_size % 76 == 16 and bool(re.fullmatch(rb"[0-9a-f]{32}", file.read(64)[32:]))
