"""Where a built corpus lives: a folder, or one commit of a Hub repository."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from tts_corpus.errors import CorpusError, OptionError
from tts_corpus.format.manifest import MANIFEST


class Store(Protocol):
    def fetch(self, names: Sequence[str]) -> list[Path]:
        """Local paths of these files, downloading only them. Raises CorpusError if one is missing."""

    def url(self, name: str) -> str:
        """Where ``datasets`` can stream the file from."""


@dataclass(frozen=True)
class FolderStore:
    folder: Path

    def fetch(self, names: Sequence[str]) -> list[Path]:
        paths = [self.folder / name for name in names]
        if missing := [path for path in paths if not path.is_file()]:
            raise CorpusError(f"{missing[0]} is missing. Run tts-corpus build again to restore it.")
        return paths

    def url(self, name: str) -> str:
        return str(self.fetch([name])[0])


def open_store(location: str | os.PathLike[str], revision: str | None = None) -> Store:
    """A folder that exists wins over a repository of the same name, as it does in ``load_dataset``."""
    folder = Path(location).expanduser()
    if folder.is_dir():
        if revision is not None:
            raise OptionError(f"{folder} is a folder, and only a Hub repository has revisions.")
        if not (folder / MANIFEST).is_file():
            raise CorpusError(
                f"{folder} is not a built corpus: it has no {MANIFEST}. Make one with tts-corpus build."
            )
        return FolderStore(folder.absolute())
    match = isinstance(location, str) and re.fullmatch(r"(\w[\w.-]*/\w[\w.-]*)(?:@(.+))?", location)
    if not match:
        raise CorpusError(f"{location} is neither a folder nor a Hub repository such as org/name@v1.0.0.")
    from tts_corpus.corpus.remote import HubStore

    return HubStore(match[1], revision or match[2])
