"""verify: whether a built corpus is whole, and keeps the promises that training relies on."""

import json
import logging
import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pyarrow as pa

from tts_corpus.corpus import arrow
from tts_corpus.corpus.card.metadata import loading_fault, loading_metadata, split_card, totals
from tts_corpus.corpus.card.render import render_card, with_repo
from tts_corpus.corpus.corpus import Corpus, reader_of
from tts_corpus.corpus.manifest import CARD, MANIFEST, REJECTED, Manifest, StoredFile
from tts_corpus.corpus.reader import FolderStore, Reader, Store, check_not_rebuilt
from tts_corpus.corpus.remote import HubStore, MissingFileError
from tts_corpus.corpus.unchanged_shards import drop_seals
from tts_corpus.options.keywords import with_keywords
from tts_corpus.publishing.consistency import Consistency, audio_faults
from tts_corpus.runtime import progress
from tts_corpus.runtime.errors import CorpusError
from tts_corpus.runtime.hashing import digest_file
from tts_corpus.runtime.workers import chunks

_FETCHED_TOGETHER = 16


@dataclass(frozen=True)
class Fault:
    """``repairable`` says that building into the same folder mends it."""

    file: str
    detail: str
    repairable: bool = True


@dataclass(frozen=True)
class Verdict:
    """``ok`` says that none of the ``files`` has a fault, and so does the verdict's own truth value.

    Each of the ``faults`` has a ``file`` and a ``detail``, and is ``repairable`` if building again mends it.
    """

    ok: bool
    files: int
    clips: int
    faults: list[Fault]

    def __bool__(self) -> bool:
        return self.ok

    @property
    def advice(self) -> str:
        if all(fault.repairable for fault in self.faults):
            advice = "Run tts-corpus build into the same folder: it makes again only what is damaged."
            has_card = any(fault.file == CARD for fault in self.faults)
            return advice + f" First move {CARD} away, since a build keeps what looks like edits." * has_card
        return "Run tts-corpus build into a new folder, with --base to keep the ids and splits."


@with_keywords()
def verify(corpus: Corpus | str | os.PathLike[str]) -> Verdict:
    """Check every file's digest, and that tokens, durations and frames agree.

    ``corpus`` is a Corpus, a built folder or ``org/name[@version]``. Faults are returned, one for a file at
    most. Raises CorpusError only if the manifest cannot be read or the Hub cannot be reached.

    >>> verify("out").ok
    True
    """
    return find_faults(reader_of(corpus))


def find_faults(reader: Reader) -> Verdict:
    store, manifest = reader.store, reader.manifest
    _check_columns(manifest)
    texts: dict[str, Callable[[Manifest, Path], str | None]] = {
        CARD: partial(_card_fault, on_hub=isinstance(store, HubStore)),
        REJECTED: _rejections_fault,
    }
    faults = [
        Fault(name, found)
        for name, check in texts.items()
        if isinstance(found := _checked(store, name, partial(check, manifest)), str)
    ]
    consistency = Consistency(reader)
    with progress.task("Verifying", sum(file.bytes for file in manifest.files)) as advance:
        for file in _downloaded(store, manifest.files):
            found = _checked(store, file.path, partial(_digest_fault, file))
            if isinstance(found, str):
                faults.append(Fault(file.path, found))
            elif detail := _first(consistency.faults(file)):
                faults.append(Fault(file.path, detail, repairable=False))
            elif detail := _first(audio_faults(reader, file)):
                faults.append(Fault(file.path, detail))
            advance(file.bytes)
    if detail := _first(consistency.manifest_faults()):
        faults.append(Fault(MANIFEST, detail))
    if faults and isinstance(store, FolderStore):
        check_not_rebuilt(store)
        drop_seals(store.folder)
    clips, _ = totals(manifest)
    return Verdict(not faults, len(manifest.files) + len(texts) + 1, clips, faults)


def _downloaded(store: Store, files: Sequence[StoredFile]) -> Iterator[StoredFile]:
    """The files, fetched from the Hub several at a time. One that cannot be had is left for its own check."""
    for several in chunks(files, _FETCHED_TOGETHER):
        if isinstance(store, HubStore):
            with suppress(MissingFileError, OSError):
                store.fetch([file.path for file in several])
        yield from several


def _check_columns(manifest: Manifest) -> None:
    try:
        for config in manifest.features:
            arrow.schema(manifest.columns(config))
        loading_metadata(manifest)
    except (LookupError, TypeError, ValueError) as error:
        raise CorpusError(
            f"{MANIFEST} is damaged: a column has no known type ({error!r}). Run tts-corpus build again."
        ) from error


def _checked(store: Store, name: str, check: Callable[[Path], str | None]) -> Path | str:
    """The file, or what is wrong with it."""
    if isinstance(store, FolderStore) and not (store.folder / name).is_file():
        return "missing"
    try:
        (path,) = store.fetch([name])
        fault = check(path)
        if fault and isinstance(store, HubStore):
            fault = check(path := store.fetch_again(name))
    except MissingFileError:
        return "missing"
    except OSError as error:
        return f"unreadable: {error.strerror}"
    return fault or path


def _first(faults: Iterator[str]) -> str | None:
    try:
        return next(faults, None)
    except (CorpusError, pa.ArrowException, LookupError) as error:
        return f"not the table that {MANIFEST} describes: {error.__cause__ or error}"


def _digest_fault(file: StoredFile, path: Path) -> str | None:
    if (size := path.stat().st_size) != file.bytes:
        return f"damaged: it has {size:,} bytes, not {file.bytes:,}"
    if digest_file(path) != file.xxh3:
        return f"damaged: its digest is not the one in {MANIFEST}"
    return None


def _card_fault(manifest: Manifest, path: Path, *, on_hub: bool) -> str | None:
    try:
        card = path.read_text("utf-8")
    except UnicodeDecodeError:
        return "damaged: it is not UTF-8"
    found, built = with_repo(card, None), with_repo(render_card(manifest), None)
    if found.splitlines() == built.splitlines():
        return None
    if fault := loading_fault(card, manifest):
        return fault
    if not on_hub or split_card(found)[1].split() == split_card(built)[1].split():
        return (
            None  # A build keeps the edits to a folder's card, and a push the keys that were set on the Hub.
        )
    logging.getLogger(__name__).warning(
        "%s is not the card that %s gives: one of them was edited, or written by another release. "
        "A push replaces text typed on the Hub, so keep yours in the folder's card or in corpus.toml.",
        *(CARD, MANIFEST),
    )
    return None


def _rejections_fault(manifest: Manifest, path: Path) -> str | None:
    reasons: Counter[str] = Counter()
    with path.open("rb") as lines:
        for number, line in enumerate(lines, 1):
            try:
                reasons[json.loads(line)["reason"]] += 1
            except (ValueError, TypeError, KeyError, RecursionError):
                return f"damaged: line {number} is not a rejection"
    if reasons != Counter(manifest.rejected):
        return f"damaged: it lists other rejections than {MANIFEST} counts"
    return None
