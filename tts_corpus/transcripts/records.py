"""What reading gives: utterances, and the transcript that holds them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tts_corpus.errors import CorpusError, Rejection

# What holds lines and utterances: list, or Spool to keep them out of memory.
Holder = Callable[[Iterable[Any]], Sequence[Any]]


# Not frozen: a frozen dataclass is several times slower to make, and there may be a million.
@dataclass(slots=True)
class Utterance:
    """One line of a transcript. A field is None where the transcript does not give it.

    ``line`` counts from 1 and includes blank lines. ``audio`` is the path as written, and
    ``durations`` are frames for each token.
    """

    id: str
    line: int
    audio: str | None = None
    text: str | None = None
    raw_text: str | None = None
    phones: tuple[str, ...] | None = None
    speaker: str | None = None
    language: str | None = None
    seconds: float | None = None
    durations: tuple[int, ...] | None = None


@dataclass(frozen=True, slots=True)
class Transcript:
    """Every line of ``path``, as an utterance or a rejection, and the layout that it was read in."""

    path: Path
    layout: str
    columns: tuple[str, ...]
    utterances: Sequence[Utterance]
    rejected: list[Rejection]

    @property
    def folder(self) -> Path:
        """The folder that the audio paths start from."""
        return self.path if self.path.is_dir() else self.path.parent


@dataclass(frozen=True, slots=True)
class Reading:
    """How files are to be read."""

    columns: tuple[str, ...] | None
    encoding: str | None
    hold: Holder = list


class NoIdsError(CorpusError):
    """The file is empty or reads as prose: nothing on its lines names a clip."""
