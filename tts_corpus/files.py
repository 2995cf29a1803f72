"""Writing a file whole or not at all."""

import errno
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tts_corpus.errors import CorpusError

PARTIAL_SUFFIX = ".partial"


@contextmanager
def explaining_write_errors(target: Path) -> Iterator[None]:
    """For a block that leaves ``target`` as it was if it fails. Raises CorpusError in place of OSError."""
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise CorpusError(
                f"No space is left for {target} ({error.strerror}). Nothing was changed. "
                "Free some space and run the same command again."
            ) from error
        raise CorpusError(f"Cannot write {target}: {error}") from error


def write_whole(path: Path, data: bytes) -> None:
    """An earlier file stays as it is until the new one is complete. Raises CorpusError."""
    with explaining_write_errors(path):
        if path.exists() and not path.is_file():  # A pipe or a device must not be replaced.
            path.write_bytes(data)
            return
        target = Path(os.path.realpath(path))
        target.parent.mkdir(parents=True, exist_ok=True)
        partial = target.with_name(f".{secrets.token_hex(8)}.partial")
        try:
            partial.write_bytes(data)
            if target.exists():
                shutil.copymode(target, partial)
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)
