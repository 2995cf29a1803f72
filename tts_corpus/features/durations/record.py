"""The files that ``tts-corpus align`` leaves beside its TextGrids, which say what was aligned and how."""

import json
import os
import re
import unicodedata
from array import array
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import xxhash

from tts_corpus.runtime.errors import ClipError, CorpusError
from tts_corpus.runtime.owned import READY

RECORD, SCORES = "alignment.json", "scores.jsonl"
# Where a run keeps its lock and its files, and where release 0.1.0 had those wait while it moved them.
WORK = ".tts-corpus-align"
READY_OF_0_1 = f"{WORK}/ready"
_SIGNS = re.compile(r"[\W_]")


def aligner_text_settings(folder: Path) -> dict[str, Any]:
    """The TextSettings with which the aligner got its labels, so that ``encode`` can do likewise."""
    if not (path := folder / RECORD).is_file():
        return {}
    with _as_written(path):
        record = json.loads(path.read_bytes())
        found = {key: record[key] for key in ("g2p", "g2p_version", "language", "normalizer") if record[key]}
        if "g2p_revision" in record:  # The first release wrote neither.
            found |= {
                "g2p_revision": int(record["g2p_revision"]),
                "g2p_backends": dict(record["g2p_backends"]),
            }
        lexicon = {word: str(phones) for word, phones in (record.get("lexicon") or {}).items()}
        return {**found, "lexicon": lexicon, "spelled": record.get("tokens") == "letters"}


def read_scores(folder: Path) -> list[dict[str, Any]]:
    """The lines of scores.jsonl: one for each TextGrid. The first release wrote no ``audio_digest``."""
    if not (path := folder / SCORES).is_file():
        return []
    with path.open("rb") as lines, _as_written(path):
        return [_row(line) for line in lines if line.strip()]


class AlignedInputs:
    """The text and the audio that each of our TextGrids was made from. Other aligners' files have no record.

    A file's record is in the nearest folder above it that ``align`` wrote, wherever links lead.
    """

    def __init__(self) -> None:
        self._folders: dict[str, tuple[_ScoreIndex | None, str]] = {}

    def find(self, path: Path) -> dict[str, Any] | None:
        """The file's line of scores.jsonl. Raises CorpusError if ``align`` is changing its folder."""
        folder, name = _parts(path)
        index, prefix = self._index_for(folder)
        return index.find(prefix + name) if index else None

    def is_ours(self, path: Path) -> bool:
        """Whether ``align`` wrote the file's folder."""
        return self._index_for(_parts(path)[0])[0] is not None

    def check(
        self, path: Path, text: str | None, audio_digests: Iterable[str], *, labels_are_tokens: bool
    ) -> None:
        """Raises ClipError if the file was made from another text or other audio.

        ``audio_digests`` are those of the audio with and without its tags. What is not given is not compared.
        Where the clip has tokens of its own, they are matched with the labels later, so a change of
        punctuation or of case does no harm.
        """
        if not (row := self.find(path)):
            return
        form = _words if labels_are_tokens else bare_letters
        if text and (then := row["text"]) and then != text and form(then) != form(text):
            raise ClipError("alignment_mismatch", "it was aligned with another text; run align again")
        digests = iter(audio_digests if "audio_digest" in row else ())  # The second may take decoding.
        if (first := next(digests, None)) and row["audio_digest"] not in chain([first], digests):
            raise ClipError(
                "alignment_mismatch", "its audio has changed since it was aligned; run align again"
            )

    def check_unchanged(self) -> None:
        """Raises CorpusError if ``align`` has changed a folder since its first file was looked up."""
        for index in {index for index, _ in self._folders.values() if index}:
            index.check_unchanged()

    def _index_for(self, folder: str) -> tuple["_ScoreIndex | None", str]:
        """The index that covers a folder, and the folder's path inside the aligner's."""
        if folder not in self._folders:
            real = Path(os.path.realpath(folder))
            if str(real) != folder:
                found = self._index_for(str(real))
            elif _is_half_changed(real):
                raise _half_changed(real)
            elif os.path.isfile(real / RECORD) and os.path.isfile(real / SCORES):
                found = _ScoreIndex(real / SCORES), ""
            else:
                index, prefix = self._index_for(str(real.parent)) if real.name else (None, "")
                found = index, f"{prefix}{real.name}/" if index else ""
            self._folders[folder] = found
        return self._folders[folder]


class _ScoreIndex:
    """Where each file's line starts in scores.jsonl, in 16 bytes a line."""

    def __init__(self, path: Path) -> None:
        self._path, keys, starts, start = path, array("Q"), array("Q"), 0
        with path.open("rb") as file, _as_written(path):
            self._version = _version(file)
            for line in file:
                if line.strip():
                    keys.append(_key(_row(line)["file"]))
                    starts.append(start)
                start += len(line)
        order = np.argsort(keys)
        self._keys, self._starts = np.asarray(keys)[order], np.asarray(starts)[order]

    def find(self, name: str) -> dict[str, Any] | None:
        place = self._keys.searchsorted(key := np.uint64(_key(name)))
        if place == len(self._keys) or self._keys[place] != key:
            return None
        with self._open() as file:
            file.seek(int(self._starts[place]))
            return _row(file.readline())

    def check_unchanged(self) -> None:
        if _is_half_changed(self._path.parent):
            raise _half_changed(self._path.parent)
        with self._open():
            pass

    @contextmanager
    def _open(self) -> Iterator[BinaryIO]:
        with self._path.open("rb") as file:
            if _version(file) != self._version:
                raise CorpusError(
                    f"{self._path.parent} was aligned again while it was being read. Try again."
                )
            yield file


def _parts(path: Path) -> tuple[str, str]:
    return os.path.split(os.path.realpath(path) if path.is_symlink() else path)


def _is_half_changed(folder: Path) -> bool:
    return os.path.exists(folder / WORK / READY) or os.path.exists(folder / READY_OF_0_1)


def _half_changed(folder: Path) -> CorpusError:
    return CorpusError(
        f"tts-corpus align has replaced only some of the files in {folder}. If it is still running, wait for "
        "it. If it was killed, run it again."
    )


def _version(file: BinaryIO) -> tuple[int, int]:
    status = os.fstat(file.fileno())
    return status.st_mtime_ns, status.st_size


def _key(name: str) -> int:
    """Some file systems decompose the accents in a name."""
    return xxhash.xxh3_64_intdigest(unicodedata.normalize("NFC", name).encode(errors="replace"))


def _row(line: bytes) -> dict[str, Any]:
    match row := json.loads(line):
        case {"id": str(), "file": str(), "score": int() | float(), "text": str() | None}:
            return dict(row)
    raise ValueError("a field is missing")


def is_same_text(first: str, second: str) -> bool:
    return _words(first) == _words(second)


def _words(text: str) -> list[str]:
    return unicodedata.normalize("NFC", text).split()


def bare_letters(text: str) -> str:
    """The text without its case, spaces and punctuation."""
    letters = "".join(_words(text.casefold()))
    for sign in set(_SIGNS.findall(letters)):
        if unicodedata.category(sign) == "Cf" or unicodedata.category(sign)[0] == "P":
            letters = letters.replace(sign, "")
    return letters


@contextmanager
def _as_written(path: Path) -> Iterator[None]:
    try:
        yield
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise CorpusError(
            f"{path} is not as tts-corpus align writes it. Remove it and align again."
        ) from error
