"""The rows of ``Corpus.load``: finding the files that hold the columns, and joining them."""

import difflib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import datasets
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from filelock import FileLock

from tts_corpus.audio.waveform import ADJUSTED_BY
from tts_corpus.corpus.columns import COLUMNS, CUT_COLUMNS, GUIDE, Column, features_of
from tts_corpus.corpus.copies import copy_folder, corpus_key, made_in
from tts_corpus.corpus.decoded_audio import as_our_stream
from tts_corpus.corpus.index import frames_column
from tts_corpus.corpus.loaded import as_loaded
from tts_corpus.corpus.manifest import DEFAULT, PROMPTS, Manifest, StoredFile
from tts_corpus.corpus.provenance import corpus_note
from tts_corpus.corpus.reader import INDEX, FolderStore, Reader, RowGroup, read_stream
from tts_corpus.runtime.datasets_internals import open_url, read_through, table_stream
from tts_corpus.runtime.errors import CorpusError, OptionError
from tts_corpus.runtime.progress import task
from tts_corpus.runtime.workers import Workers

_STREAM_ROWS, _COPIED_ROWS = 16, 1000
_MOST_THREADS, _READ_AHEAD_BYTES = 4, 16 << 20  # More threads would only wait for the one that writes.
# Without these beside it, a column would be misread: audio at another level or length than its features.
_COMPANIONS = {"audio": (*ADJUSTED_BY, *(column.name for column in CUT_COLUMNS)), GUIDE: (f"{GUIDE}_shape",)}

# What to read of each config, or of INDEX: the columns, by the names under which they are stored there.
Parts = dict[str, dict[str, Column]]


def load_rows(
    reader: Reader, split: str, configs: Sequence[str], names: Sequence[str] | None, streaming: bool
) -> Any:
    """The columns ``names``, or else all of the ``configs``. Of a shared column, the first one's is kept."""
    for config in configs or [DEFAULT]:
        reader.shards(config, split)
    if PROMPTS in configs and len(configs) > 1:
        raise OptionError("Prompts have no audio.")
    zeros = {}
    if names is None:
        parts = _whole(reader.manifest, configs)
        names = [column.name for part in parts.values() for column in part.values()]
    else:
        # A corpus without speakers stores no speaker_id. It is 0, so that one program suits every corpus.
        is_stored = any("speaker_id" in stored for stored in reader.manifest.features.values())
        if "speaker_id" in names and not is_stored and not reader.manifest.speakers:
            zeros = {"speaker_id": COLUMNS["speaker_id"]}
        parts = _holding(reader, configs, [name for name in names if name not in zeros] or ["id"])
        names = [*["id"] * ("id" not in names), *names]
    columns = {column.name: column for part in [*parts.values(), zeros] for column in part.values()}
    ordered = [columns[name] for name in dict.fromkeys([*names, *columns])]
    rows = (_streamed if streaming else _mapped)(reader, split, parts, _features(ordered))
    store = reader.store
    key = corpus_key(store.folder) if isinstance(store, FolderStore) else f"hf://datasets/{reader.location}"
    rows.info.description = corpus_note(key)
    return rows


def _features(columns: Sequence[Column]) -> datasets.Features:
    """Those of the shards. The manifest's may mark the audio as decoded, which would need torchcodec."""
    return datasets.Features.from_dict(features_of(columns))


def _stored(manifest: Manifest, config: str) -> dict[str, Column]:
    return {column.name: column for column in manifest.columns(config)}


def _whole(manifest: Manifest, configs: Sequence[str]) -> Parts:
    parts: Parts = {}
    for config in configs:
        taken = {name for part in parts.values() for name in part} - {"id"}
        parts[config] = {name: one for name, one in _stored(manifest, config).items() if name not in taken}
    return parts


def _holding(reader: Reader, chosen: Sequence[str], names: Sequence[str]) -> Parts:
    """The fewest files that hold these columns and the id. The index spares the shards where it can."""
    manifest = reader.manifest
    every = [*manifest.recipes, *manifest.codecs, *manifest.extractors, DEFAULT]
    stored = {config: _stored(manifest, config) for config in ([PROMPTS] if PROMPTS in chosen else every)}
    holders = {name: _holders(manifest, stored, chosen, name) for name in names if name != "num_frames"}
    if "num_frames" in names:  # It counts the frames of the first config that is named or read.
        used = {*chosen, *(configs[0] for configs in holders.values() if len(configs) == 1)}
        in_order = [config for config in stored if config in used]
        holders["num_frames"] = _holders(manifest, stored, in_order, "num_frames")
    parts: Parts = {}
    in_index = {} if PROMPTS in chosen else _indexed(manifest, holders)
    # Those that only one config has come first, and the others then follow them where they can.
    for name in sorted(holders, key=lambda name: (name in in_index, len(holders[name]))):
        configs = holders[name]
        config, place = next((one for one in configs if one in parts), None), name
        if not config and name in in_index and in_index[name] in reader.layout(manifest.index)[0].names:
            config, place = INDEX, in_index[name]
        sizes = {one: sum(shard.bytes for shard in manifest.shards_of(one)) for one in configs}
        config = config or min(configs, key=lambda one: (one == DEFAULT, sizes[one]))
        column = stored[configs[0] if config == INDEX else config][name]
        parts.setdefault(config, {"id": stored[configs[0]]["id"]})[place] = column
    for companion in (one for name in names for one in _COMPANIONS.get(name, ())):
        if config := next((one for one in stored if one in parts and companion in stored[one]), None):
            parts[config][companion] = stored[config][companion]
    return parts


def _holders(manifest: Manifest, stored: Parts, chosen: Sequence[str], name: str) -> list[str]:
    """The configs that can give a column. Raises OptionError if none can, or if theirs differ."""
    configs = [config for config in stored if name in stored[config]]
    if not configs:
        known = list(dict.fromkeys(one for columns in stored.values() for one in columns))
        hint = "".join(f" Did you mean {one!r}?" for one in difflib.get_close_matches(name, known, 1))
        raise OptionError(f"The corpus has no column {name!r}.{hint} It has: {', '.join(known)}.")
    if DEFAULT in configs or stored[configs[0]][name].config:  # It is the same wherever it is stored.
        return configs
    if preferred := [config for config in chosen if config in configs]:
        return preferred[:1]
    if len(configs) > 1:
        choices = " or ".join(_choice(manifest, config) for config in configs)
        raise OptionError(f"The corpus has more than one {name}. Add {choices}.")
    if chosen and configs[0] in manifest.recipes and chosen[0] in manifest.recipes:
        raise OptionError(f"{chosen[0]} has no {name}. Load it with {_choice(manifest, configs[0])}.")
    return configs


def _choice(manifest: Manifest, config: str) -> str:
    if config in manifest.extractors:
        return f"extractors=[{config!r}]"
    return f"{'codec' if config in manifest.codecs else 'recipe'}={config!r}"


def _indexed(manifest: Manifest, holders: Mapping[str, Sequence[str]]) -> dict[str, str]:
    """The name in the index of each column that it may repeat. An early release's index has fewer."""
    repeated = {*manifest.features[DEFAULT], "token_ids"} - {"audio"}
    places = {name: name for name in holders if name in repeated}
    if "num_frames" in holders:
        places["num_frames"] = frames_column(holders["num_frames"][0])
    return places


def _mapped(reader: Reader, split: str, parts: Parts, features: datasets.Features) -> Any:
    rows, *others = (_copied(reader, split, config, columns) for config, columns in parts.items())
    for other in others:
        if not rows.data.column("id").equals(other.data.column("id")):
            raise reader.out_of_line()
        rows = datasets.concatenate_datasets([rows, other.remove_columns("id")], axis=1, split=rows.split)
    for name in [name for name in features if name not in rows.column_names]:
        rows = rows.add_column(name, _zeros(len(rows), features[name]))
    return as_loaded(rows if rows.column_names == list(features) else rows.select_columns(list(features)))


def _zeros(count: int, feature: datasets.Value) -> pa.Array:
    return pa.repeat(pa.scalar(0, feature.pa_type), count)


def _copied(reader: Reader, split: str, config: str, columns: Mapping[str, Column]) -> Any:
    """A ``Dataset`` maps an Arrow file into memory, so these columns are copied into one, in its cache.

    ``Dataset.from_parquet`` would spend as long again on rebuilding the schema for each row group.
    """
    files: Sequence[StoredFile] = [reader.manifest.index] if config == INDEX else reader.shards(config, split)
    sources, names = reader.fetch(files), list(columns)
    features = datasets.Features.from_dict({name: columns[name].feature for name in names})
    schema = features.arrow_schema

    def tables_of(group: RowGroup) -> Iterator[pa.Table]:
        for batch in group.batches(
            _COPIED_ROWS, list(dict.fromkeys([*names, *["split"] * (config == INDEX)]))
        ):
            batch = batch.filter(pc.field("split") == split) if config == INDEX else batch
            yield pa.Table.from_batches([batch.select(names)]).cast(schema)

    def tables() -> Iterator[pa.Table]:
        """Threads decode the next row groups while one is written. Those of long clips wait their turn."""
        count = min(pa.cpu_count(), _MOST_THREADS)
        with task(f"Loading {split}", len(files)) as advance, ThreadPoolExecutor(count) as threads:
            for file in files:
                groups = reader.layout(file)[1]
                parts: Iterable[Iterable[pa.Table]] = map(tables_of, groups)
                if all(group.bytes <= _READ_AHEAD_BYTES for group in groups):
                    parts = Workers(threads, count).map(list, parts)
                yield from chain.from_iterable(parts)
                advance(1)

    def load(folder: Path | None) -> Any:
        info = datasets.DatasetInfo(features=features)
        if not folder:
            return datasets.Dataset(pa.concat_tables(tables()), info, datasets.Split(split))
        _write_once(path := folder / f"rows-{split}.arrow", schema, tables())
        return datasets.Dataset.from_file(str(path), info, datasets.Split(split))

    key = [(str(path), path.stat().st_mtime_ns) for path in sources], split, names, datasets.__version__
    rows = made_in(partial(copy_folder, key), load, sources)
    renamed = {name: column.name for name, column in columns.items() if name != column.name}
    return rows.rename_columns(renamed) if renamed else rows


def _write_once(path: Path, schema: pa.Schema, tables: Iterator[pa.Table]) -> None:
    """Of several processes that load at once, as the ranks of a training do, one writes and the rest wait."""
    unfinished = path.with_stem(f"{path.stem}-of-unfinished")
    with FileLock(path.with_suffix(".lock"), mode=0o600):
        if path.is_file():
            return
        try:
            with pa.OSFile(str(unfinished), "wb") as file, pa.ipc.new_stream(file, schema) as writer:
                for table in tables:
                    writer.write_table(table)
            unfinished.replace(path)
        finally:
            unfinished.unlink(missing_ok=True)
    pa.default_memory_pool().release_unused()  # Arrow would keep the room of the longest clips.


@dataclass(frozen=True)
class _ShardPart:
    """The clips of one shard in one file. In the index, they are some ``rows`` of some row ``groups``."""

    url: str
    names: Mapping[str, str]
    groups: Sequence[int] | None = None
    rows: range | None = None

    def batches(self, stack: ExitStack, size: int | None) -> Iterator[Any]:
        """Without a ``size``, they are as long as the first row group."""
        is_remote = "://" in self.url
        source = stack.enter_context(open_url(self.url)) if is_remote else self.url
        file = stack.enter_context(pq.ParquetFile(source, pre_buffer=is_remote))
        size = size or file.metadata.row_group(0).num_rows
        if self.rows is None:
            yield from file.iter_batches(size, columns=list(self.names), use_threads=False)
            return
        table = file.read_row_groups(self.groups, list(self.names)).slice(self.rows.start, len(self.rows))
        table = table.rename_columns([self.names[name] for name in table.column_names])
        yield from table.combine_chunks().to_batches(size)


def _streamed(reader: Reader, split: str, parts: Parts, features: datasets.Features) -> Any:
    pieces = list(zip(*(_pieces(reader, split, *part) for part in parts.items()), strict=True))
    reader.store.open_stream(lambda: open_url(pieces[0][0].url).close())  # A refusal is explained here.
    rows = table_stream(_joined_tables, {"shards": pieces, "features": features}, features, split)
    read_through(rows, partial(read_stream, reader.store))
    return as_our_stream(rows)


def _pieces(reader: Reader, split: str, config: str, columns: Mapping[str, Column]) -> Iterator[_ShardPart]:
    names = {name: column.name for name, column in columns.items()}
    if config != INDEX:
        yield from (_ShardPart(reader.store.url(shard.path), names) for shard in reader.shards(config, split))
        return
    _, groups = reader.layout(reader.manifest.index)
    start = pc.index(reader.index(["split"])["split"], split).as_py()
    for shard in reader.shards(DEFAULT, split):
        stop = start + shard.rows
        held = [group for group in groups if group.rows.start < stop and start < group.rows.stop]
        if not held:
            raise reader.out_of_line()
        rows = range(start - held[0].rows.start, stop - held[0].rows.start)
        yield _ShardPart(str(held[0].path), names, [group.number for group in held], rows)
        start = stop


def _joined_tables(shards: list[tuple[_ShardPart, ...]], features: Any) -> Iterator[tuple[str, pa.Table]]:
    """``concatenate_datasets`` would join streams row by row, as one shard, and needs torchcodec to do it."""
    schema = features.arrow_schema
    for pieces in shards:
        size = _STREAM_ROWS if len(pieces) > 1 or pieces[0].rows else None
        unstored = set(features).difference(*(piece.names.values() for piece in pieces))
        with ExitStack() as stack:
            for parts in zip(*(piece.batches(stack, size) for piece in pieces), strict=True):
                if not all(part["id"].equals(parts[0]["id"]) for part in parts):
                    urls = " and ".join(piece.url for piece in pieces)
                    raise CorpusError(f"{urls} hold different clips. Run tts-corpus verify.")
                columns = {name: _zeros(len(parts[0]), features[name]) for name in unstored}
                columns |= {name: part[name] for part in reversed(parts) for name in part.schema.names}
                table = pa.table({name: columns[name] for name in features})
                yield parts[0]["id"][0].as_py(), table.cast(schema)
