"""Reader: the manifest, the index and the rows of a built corpus. ``Corpus`` is its public face.

Its files come from a Store: a folder, or one commit of a Hub repository.
"""

import difflib
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any, Protocol

import pyarrow as pa
import pyarrow.parquet as pq

from tts_corpus.audio.recipe import Recipe
from tts_corpus.corpus import arrow
from tts_corpus.corpus.columns import Column
from tts_corpus.corpus.copies import remember_shapes
from tts_corpus.corpus.manifest import DEFAULT, MANIFEST, Shard, StoredFile, read_manifest
from tts_corpus.runtime.errors import CorpusError, OptionError
from tts_corpus.runtime.hashing import digest_file
from tts_corpus.runtime.rate_limits import stream_patiently
from tts_corpus.text.front_end import FrontEnd, Tokens
from tts_corpus.text.vocab import Vocab

# Stands for the index wherever a config is named. No config can have this name.
INDEX = "<index>"

_JOINED_ROWS = 64
_BATCH_BYTES, _BUFFER_BYTES = 32 << 20, 1 << 20


class Store(Protocol):
    def fetch(self, names: Sequence[str]) -> list[Path]:
        """Local paths of these files, downloading only them. Raises CorpusError if one is missing."""

    def url(self, name: str) -> str:
        """Where ``datasets`` can stream the file from."""

    def open_stream(self, request: Callable[[], Any]) -> Any:
        """The stream that ``request`` makes of such addresses."""


@dataclass(frozen=True)
class FolderStore:
    """``manifest_digest`` tells the version that was opened from any later one."""

    folder: Path
    manifest_digest: str

    def fetch(self, names: Sequence[str]) -> list[Path]:
        paths = [self.folder / name for name in names]
        if missing := [path for path in paths if not path.is_file()]:
            check_not_rebuilt(self)
            raise CorpusError(f"{missing[0]} is missing. Run tts-corpus build again to restore it.")
        return paths

    def url(self, name: str) -> str:
        return str(self.fetch([name])[0])

    def open_stream(self, request: Callable[[], Any]) -> Any:
        return request()


def check_not_rebuilt(store: Store) -> None:
    """Call it when a file is missing, since a build deletes the files that it replaces."""
    if not isinstance(store, FolderStore):
        return
    if not (path := store.folder / MANIFEST).is_file() or digest_file(path) != store.manifest_digest:
        raise CorpusError(
            f"{store.folder} was {'rebuilt' if path.is_file() else 'moved or removed'} after it was opened, "
            "and the files of that version are gone. Reopen it: make a new Corpus and load from that, "
            "or run the command again."
        )


def read_stream(store: Store, tables: Callable[..., Iterator[Any]], /, **arguments: Any) -> Iterator[Any]:
    """The ``tables`` of a stream, which opens each of the store's files only when it gets there."""
    try:
        yield from stream_patiently(lambda: tables(**arguments))
    except FileNotFoundError:
        check_not_rebuilt(store)
        raise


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
        return FolderStore(folder.absolute(), digest_file(folder / MANIFEST))
    match = isinstance(location, str) and re.fullmatch(r"(\w[\w.-]*/\w[\w.-]*)(?:@(.+))?", location)
    if not match:
        raise CorpusError(f"{location} is neither a folder nor a Hub repository such as org/name@v1.0.0.")
    from tts_corpus.corpus.remote import HubStore

    return HubStore(match[1], revision or match[2])


@dataclass(frozen=True)
class RowGroup:
    """Some ``rows`` of a file that has been fetched. It can be sent to a worker and read there."""

    store: Store
    path: Path
    number: int
    rows: range
    bytes: int
    damaged: CorpusError

    def read(self, columns: Sequence[str]) -> pa.Table:
        with _opened(self.store, self.path, self.damaged) as parquet:
            return parquet.read_row_group(self.number, list(columns), use_threads=False)

    def batches(self, size: int, columns: Sequence[str] | None = None) -> Iterator[pa.RecordBatch]:
        """At most ``size`` rows at a time. Long clips come in fewer, to spare memory."""
        with _opened(self.store, self.path, self.damaged) as parquet:
            rows = min(size, max(1, len(self.rows) * _BATCH_BYTES // max(1, self.bytes)))
            yield from parquet.iter_batches(rows, [self.number], columns and list(columns), use_threads=False)


@contextmanager
def _opened(store: Store, path: Path, damaged: CorpusError) -> Iterator[pq.ParquetFile]:
    try:
        with pq.ParquetFile(path, pre_buffer=False, buffer_size=_BUFFER_BYTES) as parquet:
            yield parquet
    except (pa.ArrowException, OSError) as error:
        check_not_rebuilt(store)
        raise damaged from error


class Reader:
    """Reads straight from the files, a row group at a time, and downloads only those that it is asked for."""

    def __init__(
        self, location: str | os.PathLike[str], revision: str | None = None, *, store: Store | None = None
    ) -> None:
        self.location = str(location)
        self.store = store or open_store(location, revision)
        self.manifest = read_manifest(self.store.fetch([MANIFEST])[0])
        if isinstance(self.store, FolderStore):
            remember_shapes(self.store.folder, self.manifest)

    @cached_property
    def vocab(self) -> Vocab:
        if (tokens := self.manifest.settings.tokens) is None:
            raise CorpusError(f"{self.location} holds audio without text, so it has no vocabulary.")
        return self._vocab(tokens)

    @cached_property
    def char_vocab(self) -> Vocab:
        if "letters" not in self.manifest.vocabularies:
            raise CorpusError(f"{self.location} has no text, so it has no vocabulary of letters.")
        return self._vocab("letters")

    def _vocab(self, kind: Tokens) -> Vocab:
        manifest = self.manifest
        return FrontEnd(manifest.settings).vocab(manifest.vocabularies[kind], kind, manifest.languages)

    def names_for(self, column: Column) -> Sequence[str]:
        """The symbols, speakers or labels that a column of ids refers to."""
        if column.places_in == "labels":
            return self.manifest.labels.get(column.name.removesuffix("_id"), [])
        if column.places_in == "speakers":
            return self.manifest.speakers
        kind = self.manifest.settings.tokens if column.places_in == "tokens" else column.places_in
        return self.manifest.vocabularies.get(str(kind), [])

    def recipe(self, name: str | None) -> Recipe:
        """That recipe, or for None the first. Raises OptionError that lists the choices."""
        recipes = self.manifest.recipes
        if (name := name or next(iter(recipes))) not in recipes:
            raise OptionError(f"The corpus has no recipe {name!r}. It has: {', '.join(recipes)}.")
        return recipes[name]

    def codec(self, choice: str) -> str:
        """The config of the codec with that name or model. Raises OptionError that lists the choices."""
        codecs = self.manifest.codecs
        for name in (
            [choice] if choice in codecs else (config for config in codecs if codecs[config].model == choice)
        ):
            return name
        advice = f"It has: {', '.join(codecs)}." if codecs else "Build it with --codec MODEL."
        raise OptionError(f"The corpus has no codec {choice!r}. {advice}")

    def extractor(self, choice: object) -> str:
        """The config of a user's extractor, given as itself or by name. Raises OptionError."""
        names = self.manifest.extractors
        if (name := getattr(choice, "name", choice)) not in names:
            raise OptionError(f"The corpus has no extractor {name!r}. It has: {', '.join(names) or 'none'}.")
        return str(name)

    def shards(self, config: str, split: str | None = None) -> list[Shard]:
        """The shards of one split, or of all. Raises OptionError that lists the choices."""
        if config not in self.manifest.features:
            built = ", ".join(name for name in self.manifest.features if name != DEFAULT)
            raise OptionError(f"{self.location} has no recipe {config!r}. It has: {built}.")
        if not (shards := self.manifest.shards_of(config, split)):
            splits = ", ".join(dict.fromkeys(shard.split for shard in self.manifest.shards_of(config)))
            raise OptionError(f"{self.location} has no split {split!r} in {config}. It has: {splits}.")
        return shards

    def fetch(self, files: Sequence[StoredFile]) -> list[Path]:
        paths = self.store.fetch([file.path for file in files])
        for file, path in zip(files, paths, strict=True):
            if path.stat().st_size != file.bytes:
                raise self.damaged(file)
        return paths

    def damaged(self, file: StoredFile) -> CorpusError:
        return CorpusError(
            f"{file.path} of {self.location} is damaged. Run tts-corpus verify, then build again."
        )

    def groups(self, file: StoredFile, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
        """The row groups of one file."""
        with self._open(file) as parquet:
            for group in range(parquet.num_row_groups):
                yield parquet.read_row_group(group, columns and list(columns))

    def batches(
        self, file: StoredFile, size: int, columns: Sequence[str] | None = None
    ) -> Iterator[pa.RecordBatch]:
        """The rows of one file, at most ``size`` at a time. Long clips come in fewer, to spare memory."""
        for group in self.layout(file)[1]:
            yield from group.batches(size, columns)

    def layout(self, file: StoredFile) -> tuple[pa.Schema, list[RowGroup]]:
        """What the file's footer says. No row is read."""
        (path,), damaged = self.fetch([file]), self.damaged(file)
        with _opened(self.store, path, damaged) as parquet:
            groups = [parquet.metadata.row_group(number) for number in range(parquet.num_row_groups)]
            edges = enumerate(pairwise(accumulate((group.num_rows for group in groups), initial=0)))
            return parquet.schema_arrow, [
                RowGroup(self.store, path, n, range(*bounds), groups[n].total_byte_size, damaged)
                for n, bounds in edges
            ]

    def index_groups(self, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
        """The table of clips that corpus/index.py describes, a part at a time."""
        return self.groups(self.manifest.index, columns)

    def index(self, columns: Sequence[str] | None = None) -> pa.Table:
        return pa.concat_tables(self.index_groups(columns))

    def rows(self, split: str, columns: Mapping[str, Sequence[str]]) -> Iterator[arrow.Row]:
        """Each clip of a split as one row, with its id and the named columns of each config or of INDEX."""
        first, *others = (self._rows_of(config, split, names) for config, names in columns.items())
        for row in first:
            for other in others:
                if (part := next(other, {})).get("id") != row["id"]:
                    raise self.out_of_line()
                row |= part
            yield row

    def row(self, clip_id: str, columns: Mapping[str, Sequence[str]]) -> arrow.Row:
        """One clip, as ``rows`` gives it. Raises CorpusError that suggests similar ids."""
        index = self.index(list(dict.fromkeys(["id", "split", "shard", *columns.get(INDEX, ())])))
        if clip_id not in (ids := index["id"].to_pylist()):
            similar = difflib.get_close_matches(clip_id, ids[:50_000]) or ids[:3]
            raise CorpusError(f"The corpus has no clip {clip_id!r}. Its ids include: {', '.join(similar)}.")
        (row,) = arrow.rows(index.slice(ids.index(clip_id), 1))
        for config in columns.keys() - {INDEX}:
            shard = next(one for one in self.shards(config, row["split"]) if one.number == row["shard"])
            for group in self.groups(shard, ["id", *columns[config]]):
                if clip_id in (ids := group["id"].to_pylist()):
                    row |= arrow.rows(group.slice(ids.index(clip_id), 1))[0]
                    break
            else:
                raise self.damaged(shard)
        return row

    def out_of_line(self) -> CorpusError:
        return CorpusError(f"The configs of {self.location} hold different clips. Run tts-corpus verify.")

    def _open(self, file: StoredFile) -> AbstractContextManager[pq.ParquetFile]:
        return _opened(self.store, self.fetch([file])[0], self.damaged(file))

    def _rows_of(self, config: str, split: str, columns: Sequence[str]) -> Iterator[arrow.Row]:
        names = list(dict.fromkeys(["id", *columns]))
        if config == INDEX:
            groups = (
                arrow.take(
                    group, [place for place, name in enumerate(group["split"].to_pylist()) if name == split]
                )
                for group in self.index_groups(list(dict.fromkeys([*names, "split"])))
            )
        else:
            groups = (group for shard in self.shards(config, split) for group in self.groups(shard, names))
        for group in groups:
            for start in range(0, len(group), _JOINED_ROWS):
                yield from arrow.rows(group.slice(start, _JOINED_ROWS), names)
