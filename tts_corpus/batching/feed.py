"""Batches of rows from a dataset or a stream, in the sampler's order. Both adapters are made of these."""

import logging
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, closing
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain, islice
from typing import Any

import datasets
import numpy as np
import pyarrow as pa

from tts_corpus.batching.checked_row import Array
from tts_corpus.batching.collator import Collator, check_recipe
from tts_corpus.batching.fields import no_such_column
from tts_corpus.batching.lengths import length_column, measure, planned_lengths
from tts_corpus.batching.plan import BatchOptions, BatchPlan
from tts_corpus.batching.references import DatasetReferences, StreamedClip, StreamReferences, naming_columns
from tts_corpus.batching.repeat_plan import clip_weights, numbered
from tts_corpus.batching.sampler import BucketSampler, DatasetSampler, EpochBatch, ResumableBatches
from tts_corpus.batching.settings import CollatorOptions, check_counts
from tts_corpus.corpus.decoded_audio import SoundfileAudio
from tts_corpus.corpus.provenance import SEVERAL_SPEAKERS
from tts_corpus.corpus.rows import Row, TableRows, as_rows
from tts_corpus.runtime.datasets_internals import is_split_by_node, table_places
from tts_corpus.runtime.errors import OptionError
from tts_corpus.runtime.hashing import digest_values
from tts_corpus.runtime.workers import reuse_freed_memory

_ROWS_PER_READ = 64


def columns_to_read(reader: CollatorOptions | None, available: Sequence[str]) -> list[str]:
    """Those that a Collator with these options needs; for any other callable, all."""
    return (reader.columns(available) if reader else []) or list(available)


def decoded(rows: Sequence[Row], features: Mapping[str, Any] | None) -> Sequence[Row]:
    """The rows with the samples that ``corpus.load(decode=True)`` promised."""
    for name, feature in (features or {}).items():
        if isinstance(feature, SoundfileAudio):
            rows = [{**row, name: row[name] and feature.decode_example(row[name])} for row in rows]
    return rows


@dataclass(frozen=True)
class StreamedRows:
    """Stands in for the dataset when the sampler's batches already hold the rows.

    ``features`` are given where the rows are to be decoded, which so happens in the workers.
    """

    features: Any = None
    note: str = ""
    reference: bool = False

    def __getitems__(self, clips: EpochBatch) -> EpochBatch:
        batch = EpochBatch(decoded([clip.row for clip in clips], self.features), clips.epoch, self.note)
        if self.reference:
            others = (clip.reference for clip in clips)
            batch.references = [one and (one[0], decoded([one[1]], self.features)[0]) for one in others]
        return batch


class _Buffers:
    """The clips of a stream, ``size`` at a time. A thread reads the next ones as earlier ones are released.

    New clips so take over the memory of old ones. Fresh memory can cost more time than the reading does.
    """

    def __init__(
        self, reads: Callable[[int], Iterator[list[StreamedClip]]], size: int, pairs: StreamReferences | None
    ) -> None:
        self._size, self._rows_per_read, self._pairs = size, min(_ROWS_PER_READ, size), pairs
        self._thread = ThreadPoolExecutor(1)
        self._read = partial(self._thread.submit, next, reads(self._rows_per_read), None)
        self._ahead: deque[Future[Any]] = deque()
        self._released, self.has_ended = 0, False

    def __iter__(self) -> Iterator[list[StreamedClip]]:
        while not self.has_ended:
            clips, self._released = self._filled(), 0
            clips = self._pairs.pair(clips, self.has_ended) if self._pairs else clips
            yield clips

    def _filled(self) -> list[StreamedClip]:
        clips: list[StreamedClip] = []
        while len(clips) < self._size and not self.has_ended:
            more = (self._ahead.popleft() if self._ahead else self._read()).result()
            clips += more or []
            self.has_ended = more is None
        return clips

    def release(self, count: int) -> None:
        """That many clips have been handed on. Reading keeps a quarter of a buffer ahead of them."""
        self._released += count
        while len(self._ahead) * self._rows_per_read < min(self._released + self._size // 4, self._size):
            self._ahead.append(self._read())

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)


class StreamSampler(ResumableBatches):
    """Buckets a stream within a buffer, while a thread reads the next one.

    All ranks read the same stream and plan alike, which is how they get equally many batches without talking.
    """

    def __init__(
        self,
        stream: datasets.IterableDataset,
        settings: CollatorOptions | None,
        reader: CollatorOptions | None,
        by: str | None,
        buffer_size: int,
        reference: bool,
        options: BatchOptions,
    ) -> None:
        if options.batch_size == "all":
            raise OptionError(
                'batch_size="all" would hold a whole stream in memory. Load it without streaming.'
            )
        # References change a stream's order, since a speaker's first clip waits for a second.
        super().__init__(digest_values(options.shared(), by, int(buffer_size), *["reference"] * reference))
        self._stream = stream
        self._collating, self._reader = settings, reader
        self._options = options
        self._by = by
        self._buffer_size = buffer_size
        self._reference, self._is_first_pass = reference, True
        if options.world_size > 1:
            self.check_unsplit()

    def check_unsplit(self) -> None:
        if is_split_by_node(self._stream):
            raise OptionError(
                "This stream is already split by node, and sharing it among ranks again would leave clips "
                "out. Pass the whole stream, or else world_size=1 and do not prepare the loader."
            )

    def first_rows(self, count: int) -> list[Row]:
        return [clip.row for clip in islice(chain.from_iterable(self._reads(0, count)), count)]

    def in_order(self) -> Iterator[StreamedClip]:
        """One pass without buckets. Only references move clips out of the stream's order."""
        with self._buffers(0) as buffers:
            for clips in buffers:
                clips.reverse()
                while clips:
                    buffers.release(1)
                    yield clips.pop()

    def _batches(self, epoch: int, skip: int, of_all_ranks: bool) -> Iterator[list[EpochBatch]]:
        for step in islice(self._bucketed(epoch), skip, None):
            yield [EpochBatch(rows, epoch) for rows in (step if of_all_ranks else [step[self._options.rank]])]

    def _bucketed(self, epoch: int) -> Iterator[list[list[StreamedClip]]]:
        rows: list[StreamedClip] = []
        with self._buffers(epoch) as buffers:
            for number, clips in enumerate(buffers, 1):
                steps, rows = self._planned(rows + clips, epoch, number, buffers.has_ended)
                clips.clear()  # Each clip is to be freed with its batch.
                while steps:
                    buffers.release(sum(map(len, steps[0])))
                    yield steps.popleft()

    def _planned(
        self, rows: list[StreamedClip], epoch: int, number: int, last: bool
    ) -> tuple[deque[list[list[StreamedClip]]], list[StreamedClip]]:
        """The steps of one buffer, and the clips that wait for the next."""
        options, lengths = self._options, [clip.length for clip in rows]
        plan = BatchPlan(lengths, options if last else replace(options, drop_last=True), pad=True)
        steps = list(plan.steps(epoch, number))
        if (repeats := sum(len(batch) for step in steps for batch in step) - len(rows)) > 0:
            logging.getLogger(__name__).warning(
                "%d ranks cannot share the end of this stream equally, so %d clips come twice. "
                "Use larger batches, or drop_last=True.",
                options.world_size,
                repeats,
            )
        # Clips that fill no step wait for the next buffer. So does one whole step, which leaves
        # enough clips to share among the ranks however few the stream ends with.
        waiting, ready = np.ones(len(rows), bool), deque[list[list[StreamedClip]]]()
        for step in steps if last else steps[1:]:
            waiting[np.concatenate(step)] = False
            ready.append([[rows[index] for index in batch.tolist()] for batch in step])
        return ready, [rows[index] for index in np.flatnonzero(waiting)]

    def _buffers(self, epoch: int) -> AbstractContextManager[_Buffers]:
        references = StreamReferences(self._options.seed, epoch, warn=self._is_first_pass)
        self._is_first_pass = False
        reads = partial(self._reads, epoch)
        return closing(_Buffers(reads, self._buffer_size, references if self._reference else None))

    def _reads(self, epoch: int, size: int) -> Iterator[list[StreamedClip]]:
        stream = self._stream.with_format("arrow")  # A copy, so the user's stream keeps its own epoch.
        if self._options.shuffle:
            stream.set_epoch(epoch)
        yield from map(self._clips, stream.iter(size))

    def _clips(self, table: pa.Table) -> list[StreamedClip]:
        column = length_column(self._by, table.column_names)
        lengths = planned_lengths(table, column, self._collating, self._options, self._by)
        rows = TableRows(table, columns_to_read(self._reader, table.column_names)).all()
        parts = [list(map(_with_copies, rows)), lengths.tolist()]
        if self._reference:
            naming = table.select(naming_columns(table.column_names, self._stream.info.description))
            names = [tuple(row.values()) for row in naming.to_pylist()]
            parts += [[str(name[0]) for name in names], [name[1:] for name in names]]
        return list(map(StreamedClip, *parts))


def _with_copies(row: Row) -> Row:
    """A view would keep its whole table in memory until the last of the table's clips had been used."""
    return {name: cell.copy() if isinstance(cell, np.ndarray) else cell for name, cell in row.items()}


class DatasetRows:
    """A dataset as a DataLoader sees it. Pickled, a memory-mapped one is only the names of its files.

    ``reader`` is the options of the Collator that reads the rows. None gives whole rows, for any callable.
    """

    def __init__(
        self,
        dataset: datasets.Dataset,
        reader: CollatorOptions | None,
        references: DatasetReferences | None = None,
    ) -> None:
        self.dataset = dataset
        self._reader, self._references = reader, references

    def __reduce__(self) -> tuple[Any, ...]:
        return DatasetRows, (self.dataset, self._reader, self._references)

    def __len__(self) -> int:
        return len(self.dataset)

    def __getitem__(self, index: int) -> Row:
        row: Row = self.__getitems__([index])[0]
        return row

    def __getitems__(self, indices: Sequence[int]) -> EpochBatch:
        epoch = getattr(indices, "epoch", 0)
        batch = EpochBatch(self._rows(indices), epoch, "" if self._reader else _note(self.dataset))
        if references := self._references:
            members = zip(indices, batch, strict=True)
            batch.references = [references.of(index, row, epoch, self._rows) for index, row in members]
        return batch

    def _rows(self, indices: Sequence[int]) -> Sequence[Row]:
        if self.is_transformed:
            return as_rows(self.dataset[list(indices)], partial(columns_to_read, self._reader))
        table, places = self._opened
        rows = [table[place] for place in (indices if places is None else places[indices].tolist())]
        return rows if self._reader else decoded(rows, self.dataset.info.features)

    @property
    def is_transformed(self) -> bool:
        """Whether the user has set a transform, which must run and can give any columns."""
        return bool(self.dataset.format["type"] == "custom")

    @cached_property
    def _opened(self) -> tuple[TableRows, Array | None]:
        columns = columns_to_read(self._reader, self.dataset.column_names)
        return TableRows(self.dataset.data.table, columns), table_places(self.dataset)


@dataclass(frozen=True)
class BatchFeed:
    """``rows.__getitems__`` turns each batch of a ``sampler`` into rows that know their epoch."""

    sampler: Callable[[BatchOptions], DatasetSampler | StreamSampler]
    rows: DatasetRows | StreamedRows


def open_feed(
    dataset: Any,
    collator: Callable[..., Any],
    options: BatchOptions,
    *,
    by: str | None,
    buffer_size: int,
    reference: bool,
    balance: str | None = None,
    temperature: float | None = None,
    weights: str | None = None,
) -> BatchFeed:
    """Raises OptionError for anything but one split, a callable and sound options."""
    check_counts(least=1, buffer_size=buffer_size)
    if not callable(collator) or (isinstance(collator, type) and issubclass(collator, Collator)):
        raise OptionError(f"collator must be a tts_corpus.Collator(...) or a function; found {collator!r}.")
    if not isinstance(dataset, datasets.Dataset | datasets.IterableDataset):
        raise OptionError(
            f'Pass one split, such as corpus.load("train", recipe=...); found {type(dataset).__name__}.'
        )
    if not isinstance(reference, bool):
        raise OptionError(f"reference must be True or False; found {reference!r}.")
    columns = dataset.column_names
    names = naming_columns(columns, dataset.info.description) if reference and columns else []
    reuse_freed_memory()  # Or each batch would be faulted in afresh.
    settings = collator._settings if isinstance(collator, Collator) else None
    reader = settings if type(collator) is Collator else None  # A subclass may read any column.
    check_recipe(_note(dataset), settings.recipe if settings else None)
    _check_speaker_ids(dataset, reader)
    if isinstance(dataset, datasets.IterableDataset):
        if any(option is not None for option in (balance, temperature, weights)):
            raise OptionError(
                "balance and weights draw from all clips, which a stream does not have at hand. Load it "
                "without streaming, or mix streams with datasets.interleave_datasets(probabilities=...)."
            )
        if dataset.column_names:
            columns_to_read(reader, dataset.column_names)
        sampler = partial(StreamSampler, dataset, settings, reader, by, buffer_size, reference)
        features, note = (None, "") if reader else (dataset.features, _note(dataset))
        return BatchFeed(sampler, StreamedRows(features, note, reference))
    cells = {name: _column(dataset, name, "reference") for name in names}
    rows = DatasetRows(dataset, reader, DatasetReferences(cells, options.seed) if cells else None)
    if not rows.is_transformed:
        columns_to_read(reader, dataset.column_names)  # A misspelt field is reported here, not in a worker.
    column = length_column(by, dataset.column_names)
    lengths = planned_lengths(dataset.data.table, column, settings, options, by, table_places(dataset))
    drawn = clip_weights(
        len(dataset), _column(dataset, balance, "balance"), temperature, _column(dataset, weights, "weights")
    )
    return BatchFeed(partial(DatasetSampler, lengths, drawn, _copies(dataset, lengths)), rows)


def _check_speaker_ids(dataset: Any, reader: CollatorOptions | None) -> None:
    """Rows without a speaker_id all get 0. A transform may still add it."""
    is_asked = reader and "speaker_id" in (reader.fields or ())
    is_transformed = isinstance(dataset, datasets.Dataset) and dataset.format["type"] == "custom"
    is_absent = dataset.column_names and "speaker_id" not in dataset.column_names and not is_transformed
    if is_asked and is_absent and SEVERAL_SPEAKERS in dataset.info.description:
        raise OptionError(
            "The collator asks for speaker_id, which these rows lack, and their corpus has several speakers. "
            "Name it in corpus.load(..., columns=[...])."
        )


def _note(dataset: Any) -> str:
    """The description, unless all that its recipe made has been removed."""
    columns = dataset.column_names or ["mel"]
    return str(dataset.info.description) if {"mel", "durations", "pitch", "energy"} & set(columns) else ""


def _column(dataset: datasets.Dataset, name: str | None, option: str) -> pa.ChunkedArray | None:
    if name is None:
        return None
    if not isinstance(name, str):
        raise OptionError(f"{option} must be the name of a column; found {type(name).__name__}.")
    if name not in dataset.column_names:
        raise OptionError(f"{option}={name!r} names no column. {no_such_column(name, dataset.column_names)}")
    cells, places = dataset.data.column(name), table_places(dataset)
    return cells if places is None else cells.take(places)


def _copies(dataset: datasets.Dataset, lengths: Array) -> Array | None:
    """The same number for rows that are one clip, as ``select`` and concatenation make. None if none are."""
    clips: Array | None = table_places(dataset)
    if "id" in dataset.column_names and not pa.types.is_nested(dataset.data.column("id").type):
        clips = numbered(_column(dataset, "id", "id"))
    if clips is None or np.bincount(clips := clips.astype(np.int64)).max(initial=0) < 2:
        return None
    # Joined corpora can give one id to different clips.
    distinct, clips = np.unique(np.stack([clips, lengths], 1), axis=0, return_inverse=True)
    return clips.ravel() if len(distinct) < len(clips) else None


def order_by_bucket(
    dataset: datasets.Dataset, *, batch_size: int, by: str | None = None, seed: int = 0, epoch: int = 0
) -> datasets.Dataset:
    """The same rows, ordered so that each run of ``batch_size`` is a batch of BucketSampler. None is copied.

    Call it before ``Dataset.to_tf_dataset(batch_size=..., collate_fn=collator)``, and leave that call's
    ``shuffle`` off. ``by`` is the column to bucket by: by default frames, or tokens where there is no audio.

    Raises OptionError for a stream, an unknown column or an option out of range.

    >>> train = tc.Corpus("out").load("train", recipe="hifigan")
    >>> frames = order_by_bucket(train, batch_size=4)[:4]["num_frames"]
    >>> max(frames) / min(frames) < 1.5
    True
    """
    if not isinstance(dataset, datasets.Dataset):
        raise OptionError(f"Only a datasets.Dataset can be ordered; found {type(dataset).__name__}.")
    check_counts(least=1, batch_size=batch_size)
    lengths = measure(
        dataset.data.table, length_column(by, dataset.column_names), None, table_places(dataset)
    )
    sampler = BucketSampler(lengths, batch_size=batch_size, seed=seed)
    sampler.set_epoch(epoch)
    # A short batch anywhere but last would shift every later one across two buckets.
    batches = sorted(sampler, key=lambda batch: len(batch) < batch_size)
    return dataset.select([index for batch in batches for index in batch])
