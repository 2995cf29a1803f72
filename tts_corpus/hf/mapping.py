"""Adding columns to any dataset through ``map``, cached under a key made of content."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import datasets
import numpy as np
import pyarrow as pa
import xxhash
from numpy.typing import NDArray

from tts_corpus.corpus import arrow
from tts_corpus.corpus.arrow import Row
from tts_corpus.corpus.columns import Column, Feature, features_of
from tts_corpus.corpus.copies import made_in
from tts_corpus.corpus.decoded_audio import as_our_stream
from tts_corpus.corpus.loaded import as_loaded
from tts_corpus.features.keyed import ExtractorError
from tts_corpus.runtime.cache import trim
from tts_corpus.runtime.cache_folder import cache_folder, step_folder
from tts_corpus.runtime.datasets_internals import (
    selected_like,
    stream_format,
    table_places,
    without_selection,
)
from tts_corpus.runtime.errors import ClipError, CorpusError, OptionError
from tts_corpus.runtime.hashing import digest_values
from tts_corpus.runtime.mapped_files import let_go

Mask = NDArray[np.bool_]

_COPIED_BYTES, _BATCH_BYTES = 16 << 20, 128 << 20


@dataclass(frozen=True)
class RowCheck:
    """``run`` reads the ``inputs`` of one row, and raises ClipError to refuse it."""

    inputs: list[str]
    run: Callable[[Row], object]


@dataclass(frozen=True)
class Step:
    """``compute`` makes the ``columns`` of one row from its ``inputs``.

    ``identify`` gives all that the result depends on, beside ``settings``: for a path, the bytes behind it.
    ``check`` comes first. It may refuse a row, also by what its result is not made from.
    """

    name: str
    inputs: list[str]
    columns: Sequence[Column]
    settings: object
    compute: Callable[[Row], Row]
    identify: Callable[[Row], object] = dict
    batch_rows: int = 256
    outdates: tuple[str, ...] = ()
    map_rows: Callable[..., Iterable[Any]] = map
    check: RowCheck | None = None

    def each(
        self, function: Callable[[Row], Any], batch: pa.Table, mask: Mask | None = None, map_rows: Any = map
    ) -> list[Any]:
        """The results for the rows in ``mask``. Large rows are copied out of the table one at a time."""
        inputs = batch.select(self.inputs)
        rows = inputs.to_pylist() if inputs.nbytes < _COPIED_BYTES else None

        def explained(place: int) -> Any:
            try:
                return function(rows[place] if rows else _large_row(inputs, place))
            except (ClipError, ExtractorError) as error:
                name = batch["id"][place].as_py() if "id" in batch.column_names else None
                which = "a row" if name is None else repr(name)
                advice = ". Mend it or filter it out." * isinstance(error, ClipError)
                raise CorpusError(f"{self.name} failed on {which}: {error}{advice}") from error

        places = range(len(batch)) if mask is None else np.flatnonzero(mask).tolist()
        return list(map_rows(explained, places))

    def check_rows(self, batch: pa.Table, mask: Mask | None = None) -> None:
        if self.check:
            replace(self, inputs=self.check.inputs).each(self.check.run, batch, mask)

    @property
    def features(self) -> dict[str, Feature]:
        return features_of(self.columns)

    def made(self, batch: pa.Table, mask: Mask | None = None) -> pa.Table:
        return arrow.table(self.each(self.compute, batch, mask, self.map_rows), self.columns)


def _large_row(table: pa.Table, place: int) -> Row:
    cells = table.slice(place, 1)
    row: Row = cells.to_pylist()[0]
    if cells.nbytes >= _COPIED_BYTES:
        let_go([buffer for column in cells.columns for part in column.chunks for buffer in part.buffers()])
    return row


def each_split(splits: dict[Any, Any], add: Callable[[Any], Any]) -> Any:
    """A ``DatasetDict`` or ``IterableDatasetDict`` like ``splits``, with what ``add`` makes of each."""
    made = {}
    for name, rows in splits.items():
        try:
            made[name] = add(rows)
        except OptionError:
            raise
        except CorpusError as error:
            raise CorpusError(f"In the split {str(name)!r}: {error}") from error
    return type(splits)(made)


def column_names(dataset: Any) -> list[str]:
    if not isinstance(dataset, datasets.Dataset | datasets.IterableDataset):
        raise OptionError(
            f"The dataset is a {type(dataset).__name__}. Give a Dataset, an IterableDataset or a dictionary "
            "of their splits, as load_dataset and Corpus.load return them."
        )
    names = dataset.column_names
    return list(next(iter(dataset.with_format("arrow"))).column_names if names is None else names)


def apply(step: Step, dataset: Any, num_proc: int | None = None) -> Any:
    present = column_names(dataset)
    if missing := [name for name in step.inputs if name not in present]:
        raise CorpusError(
            f"{step.name} needs the column {missing[0]!r}. The dataset has: {', '.join(present)}."
        )
    kept = [name for name in present if name not in (*step.features, *step.outdates)]
    features = datasets.Features.from_dict(dict(step.features))
    if isinstance(dataset, datasets.IterableDataset):
        return _apply_lazily(step, dataset, kept, features)
    return _apply_cached(step, dataset, kept, features, num_proc)


def _extended(step: Step, kept: list[str], batch: pa.Table) -> pa.Table:
    step.check_rows(batch)
    made = step.made(batch)
    return pa.table({name: batch[name] for name in kept} | {name: made[name] for name in step.features})


def _apply_lazily(step: Step, dataset: Any, kept: list[str], features: Any) -> Any:
    extend = partial(_extended, step, kept)  # Unlike a closure, it can be sent to a loader's workers.
    known = dataset.features and datasets.Features(
        {**{name: dataset.features[name] for name in kept}, **features}
    )
    mapped = dataset.with_format("arrow").map(extend, batched=True, batch_size=step.batch_rows)
    # Release 3 cannot filter a stream whose ``map`` was given the features.
    return as_our_stream(mapped.cast(known) if known else mapped).with_format(stream_format(dataset))


def _apply_cached(step: Step, dataset: Any, kept: list[str], features: Any, num_proc: int | None) -> Any:
    """The new columns alone are cached, then set beside the old ones.

    After a select or a shuffle, joining would copy the audio to flatten the order. So the new columns are
    laid out like the underlying table, with nulls for rows not selected, and the order is put back on.
    """
    whole, places = without_selection(dataset), table_places(dataset)
    wanted = np.full(len(whole), places is None)
    if places is not None:
        wanted[places] = True
    source = whole.select_columns([name for name in whole.column_names if name in ("id", *step.inputs)])
    key = _content_key(step, whole.data.table, wanted)
    if not wanted.any():
        every = datasets.Features({**{name: dataset.features[name] for name in kept}, **features})
        return datasets.Dataset(every.arrow_schema.empty_table(), split=dataset.split)

    # The results of a batch are in memory together, and long clips give large ones.
    fitting = len(source) * _BATCH_BYTES // max(1, source.data.table.nbytes)

    def compute(folder: Path | None) -> Any:
        return source.with_format("arrow").map(
            _selected_columns,
            fn_kwargs={"step": step, "wanted": wanted},
            with_indices=True,
            batched=True,
            batch_size=min(step.batch_rows, max(1, fitting)),
            remove_columns=source.column_names,
            features=features,
            new_fingerprint=key,
            cache_file_name=folder and str(folder / f"{step.name}-{key}.arrow"),
            keep_in_memory=not folder,
            num_proc=num_proc,
            desc=step.name,
        )

    added = made_in(lambda: step_folder(key), compute)
    with suppress(OSError):
        trim(cache_folder())
    parts = [whole.select_columns(kept)] if kept else []
    joined = datasets.concatenate_datasets([*parts, added.with_format(None)], axis=1)
    result, style = selected_like(dataset, joined, key), dataset.format
    shown = None
    if style["columns"] != dataset.column_names:
        shown = [name for name in result.column_names if name in style["columns"] or name in step.features]
    result = result.with_format(style["type"], shown, style["output_all_columns"], **style["format_kwargs"])
    return as_loaded(result)


def _selected_columns(batch: pa.Table, places: list[int], step: Step, wanted: Mask) -> pa.Table:
    made = step.made(batch, mask := wanted[places])
    return made if mask.all() else made.take(pa.array(np.cumsum(mask) - 1, mask=~mask))


def _content_key(step: Step, table: pa.Table, wanted: Mask) -> str:
    hasher = xxhash.xxh3_128(
        digest_values(step.name, step.features, step.settings).encode() + wanted.tobytes()
    )
    for start in range(0, len(table), step.batch_rows):
        batch, mask = table.slice(start, step.batch_rows), wanted[start : start + step.batch_rows]
        step.check_rows(batch, mask)
        hasher.update(repr(step.each(step.identify, batch, mask)).encode())
    return hasher.hexdigest()
