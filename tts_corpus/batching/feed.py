"""What both adapters are made of: batches of rows from a dataset or a stream, in the sampler's order."""

import logging
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import datasets
import numpy as np

from tts_corpus.audio.recipe import Recipe
from tts_corpus.batching.checked_row import Array
from tts_corpus.batching.checks import check_counts
from tts_corpus.batching.collator import Collator
from tts_corpus.batching.epochs import EpochBatch, ResumableBatches
from tts_corpus.batching.lengths import FRAME_COLUMNS, length_column, measure
from tts_corpus.batching.plan import BatchOptions, BatchPlan
from tts_corpus.batching.rows import Row, TableRows, as_rows
from tts_corpus.batching.sampler import BucketSampler
from tts_corpus.batching.settings import CollatorOptions
from tts_corpus.datasets_internals import is_split_by_node, table_places
from tts_corpus.errors import OptionError
from tts_corpus.format.provenance import made_by_another
from tts_corpus.hashing import digest_values

_ROWS_PER_READ = 64


def dataset_lengths(dataset: datasets.Dataset, column: str, recipe: Recipe | None) -> Array:
    return measure(dataset.data.table, column, recipe, table_places(dataset))


class DatasetRows:
    """A dataset as a DataLoader sees it. Pickled, a memory-mapped one is only the names of its files."""

    def __init__(self, dataset: datasets.Dataset, settings: CollatorOptions) -> None:
        self._dataset = dataset
        self._settings = settings

    def __reduce__(self) -> tuple[Any, ...]:
        return DatasetRows, (self._dataset, self._settings)

    def __len__(self) -> int:
        return len(self._dataset)

    def __getitem__(self, index: int) -> Row:
        row: Row = self.__getitems__([index])[0]
        return row

    def __getitems__(self, indices: Sequence[int]) -> EpochBatch:
        if self._dataset.format["type"] == "custom":  # The user's transform must run.
            rows = as_rows(self._dataset[list(indices)], self._settings.columns)
        else:
            table, places = self._opened
            rows = [table[place] for place in (indices if places is None else places[indices].tolist())]
        return EpochBatch(rows, getattr(indices, "epoch", 0))

    @cached_property
    def _opened(self) -> tuple[TableRows, Array | None]:
        columns = self._settings.columns(self._dataset.column_names)
        return TableRows(self._dataset.data.table, columns or self._dataset.column_names), table_places(
            self._dataset
        )


class StreamedRows:
    """Stands in for the dataset when the sampler's batches already hold the rows."""

    def __getitems__(self, rows: EpochBatch) -> EpochBatch:
        return rows


class StreamSampler(ResumableBatches):
    """Buckets a stream within a buffer, while a thread reads the next one.

    All ranks read the same stream and plan alike, which is how they get equally many batches without talking.
    """

    def __init__(
        self,
        stream: datasets.IterableDataset,
        settings: CollatorOptions,
        options: BatchOptions,
        by: str | None,
        buffer_size: int,
    ) -> None:
        if options.batch_size == "all":
            raise OptionError(
                'batch_size="all" would hold a whole stream in memory. Load it without streaming.'
            )
        if is_split_by_node(stream) and options.world_size > 1:
            raise OptionError(
                "This stream is already split by node, and sharing it among ranks again would leave clips "
                "out. Pass world_size=1, or the whole stream."
            )
        super().__init__(digest_values(options.shared(), by, int(buffer_size)))
        self._stream = stream
        self._collating = settings
        self._options = options
        self._by = by
        self._buffer_size = buffer_size

    def first_rows(self) -> list[Row]:
        return self._read(self._tables(0, 1), 1)[0]

    def _batches(self, epoch: int, skip: int) -> Iterator[EpochBatch]:
        for number, rows in enumerate(self._bucketed(epoch)):
            if number >= skip:
                yield EpochBatch(rows, epoch)

    def _bucketed(self, epoch: int) -> Iterator[list[Row]]:
        options = self._options
        tables = self._tables(epoch, min(_ROWS_PER_READ, self._buffer_size))
        rows: list[Row] = []
        lengths = np.zeros(0)
        with ThreadPoolExecutor(1) as reader:
            ahead = reader.submit(self._read, tables, self._buffer_size)
            number, last = 0, False
            while not last:
                new_rows, new_lengths = ahead.result()
                rows, lengths = rows + new_rows, np.append(lengths, new_lengths)
                number, last = number + 1, len(new_rows) < self._buffer_size
                if not last:
                    ahead = reader.submit(self._read, tables, self._buffer_size)
                plan = BatchPlan(lengths, options if last else replace(options, drop_last=True))
                steps = list(plan.steps(epoch, number))
                # Clips that fill no step wait for the next buffer. So does one whole step, which leaves
                # enough clips to share among the ranks however few the stream ends with.
                waiting = np.ones(len(rows), bool)
                for step in steps if last else steps[1:]:
                    waiting[np.concatenate(step)] = False
                    yield [rows[index] for index in step[options.rank]]
                rows, lengths = [rows[index] for index in np.flatnonzero(waiting)], lengths[waiting]

    def _tables(self, epoch: int, size: int) -> Iterator[Any]:
        stream = self._stream.with_format("arrow")  # A copy, so the user's stream keeps its own epoch.
        if self._options.shuffle:
            stream.set_epoch(epoch)
        yield from stream.iter(size)

    def _read(self, tables: Iterator[Any], count: int) -> tuple[list[Row], Array]:
        rows: list[Row] = []
        lengths = [np.zeros(0)]
        for table in tables:
            column = length_column(self._by, table.column_names)
            found = measure(table, column, self._collating.recipe)
            lengths.append(_budgeted(found, column, self._collating, self._options))
            rows += TableRows(table, self._collating.columns(table.column_names) or [column]).all()
            if len(rows) >= count:
                break
        return rows, np.concatenate(lengths)


@dataclass(frozen=True)
class BatchFeed:
    """``rows.__getitems__`` turns each of the sampler's batches into rows that know their epoch."""

    sampler: BucketSampler | StreamSampler
    rows: DatasetRows | StreamedRows


def open_feed(
    dataset: Any,
    collator: Collator,
    options: BatchOptions,
    *,
    by: str | None,
    buffer_size: int,
    initial_epoch: int,
) -> BatchFeed:
    """Raises OptionError for anything but one split, a Collator and sound options."""
    check_counts(least=1, buffer_size=buffer_size)
    if not isinstance(collator, Collator):
        raise OptionError(f"collator must be a tts_corpus.Collator; found {type(collator).__name__}.")
    settings = collator._settings
    if isinstance(dataset, datasets.IterableDataset):
        feed = BatchFeed(StreamSampler(dataset, settings, options, by, buffer_size), StreamedRows())
    elif isinstance(dataset, datasets.Dataset):
        column = length_column(by, dataset.column_names)
        lengths = _budgeted(dataset_lengths(dataset, column, settings.recipe), column, settings, options)
        feed = BatchFeed(BucketSampler(lengths, **vars(options)), DatasetRows(dataset, settings))
    else:
        raise OptionError(
            f'Pass one split, such as corpus.load("train", recipe=...); found {type(dataset).__name__}.'
        )
    if settings.recipe and made_by_another(dataset.info.description, settings.recipe):
        logging.getLogger(__name__).warning(
            "These mels were made with other settings than the collator's %s, so its padding and "
            "spectrograms may not fit them. Give it the recipe from corpus.recipes.",
            settings.recipe.name,
        )
    feed.sampler.set_epoch(initial_epoch)
    return feed


def _budgeted(lengths: Array, column: str, settings: CollatorOptions, options: BatchOptions) -> Array:
    """The lengths to plan with: a budget of frames has to pay for the collator's own padding too."""
    if column not in FRAME_COLUMNS:
        return lengths
    # Segments are equally long, so bucketing their clips would only make batches less random.
    return settings.padded_frames(lengths) if options.max_frames or settings.segment_frames else lengths
