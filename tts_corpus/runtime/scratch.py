"""Temporary files that the steps of one command, and its local workers, leave for each other."""

import os
import shutil
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

# Ten hours of samples at 22 kHz take 3.2 GB. The folder may lie in memory, or on the disk that is built on.
_MOST_BYTES, _SHARE_OF_FREE_SPACE = 4 * 10**9, 1 / 8


@dataclass
class ScratchSpace:
    """Each process has its own ``room``, in bytes."""

    folder: Path
    room: int

    def put(self, name: str, *parts: bytes | memoryview) -> None:
        """Does nothing once there is no more room."""
        self.room -= sum(memoryview(part).nbytes for part in parts)
        if self.room >= 0:
            draft = self.folder / f"draft-{os.getpid()}-{threading.get_ident()}"
            with suppress(OSError):
                with draft.open("wb") as file:
                    file.writelines(parts)
                draft.replace(self.folder / name)

    def find(self, name: str) -> Path | None:
        return path if (path := self.folder / name).exists() else None


_space: ContextVar[ScratchSpace | None] = ContextVar("scratch", default=None)


def scratch_space() -> ScratchSpace | None:
    return _space.get()


def use_scratch_space(space: ScratchSpace | None) -> None:
    """For a worker, as it starts."""
    _space.set(space)


@contextmanager
def sharing_scratch_space() -> Iterator[None]:
    """Meanwhile this process has a ``scratch_space``, and so do the local workers that it starts."""
    with TemporaryDirectory(prefix="tts-corpus-audio-", ignore_cleanup_errors=True) as folder:
        room = min(_MOST_BYTES, int(_SHARE_OF_FREE_SPACE * shutil.disk_usage(folder).free))
        earlier = _space.set(ScratchSpace(Path(folder), room))
        try:
            yield
        finally:
            _space.reset(earlier)
