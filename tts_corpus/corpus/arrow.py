"""Arrow tables of columns, and their cells as Python values and NumPy arrays."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tts_corpus.corpus.columns import Column, features_of
from tts_corpus.runtime.errors import CorpusError

Row = dict[str, Any]

_AUDIO = pa.struct([("bytes", pa.binary()), ("path", pa.string())])


def arrow_type(column: Column) -> pa.DataType:
    kind = _AUDIO if column.dtype == "audio" else pa.type_for_alias(column.dtype)
    if column.width is not None:
        return pa.list_(pa.list_(kind))
    return pa.list_(kind) if column.axis else kind


def schema(columns: Sequence[Column]) -> pa.Schema:
    return pa.schema(
        [(column.name, arrow_type(column)) for column in columns],
        metadata={"huggingface": json.dumps({"info": {"features": features_of(columns)}})},
    )


def table(rows: Sequence[Mapping[str, Any]], columns: Sequence[Column]) -> pa.Table:
    """These columns of ``rows``."""
    arrays = [array([row[column.name] for row in rows], arrow_type(column)) for column in columns]
    return pa.Table.from_arrays(arrays, schema=schema(columns))


def rows(source: pa.Table, names: Iterable[str] | None = None) -> list[Row]:
    """The reverse of ``table``."""
    columns = {name: cells(source[name]) for name in (source.column_names if names is None else names)}
    return [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]


def array(values: Sequence[Any] | NDArray[Any], kind: pa.DataType) -> pa.Array:
    """None is null. Numbers are cast as NumPy casts them, and lists of them are best given as its arrays."""
    if pa.types.is_primitive(kind) and isinstance(values, np.ndarray):
        return pa.array(values.astype(_dtype(kind), copy=False), kind)
    nulls = np.array([cell is None for cell in values], bool)
    if nulls.all():
        return pa.nulls(len(values), kind)
    if pa.types.is_primitive(kind):
        return pa.array(np.array([0 if cell is None else cell for cell in values], _dtype(kind)), kind, nulls)
    if not pa.types.is_list(kind) or kind.value_type == pa.string():
        return pa.array(values, kind)
    # ``pa.array`` would take a matrix apart frame by frame.
    inner, filled = kind.value_type, [cell for cell in values if cell is not None and len(cell)]
    if not filled:
        items = pa.array([], inner)
    elif pa.types.is_list(inner):
        frames = np.concatenate(filled, dtype=_dtype(inner.value_type))
        starts = _offsets(np.full(len(frames), frames.shape[1]))
        items = pa.ListArray.from_arrays(starts, pa.array(frames.reshape(-1)), inner)
    else:
        items = pa.array(np.concatenate(filled, dtype=_dtype(inner), casting="unsafe"))
    starts = _offsets([0 if cell is None else len(cell) for cell in values])
    return pa.ListArray.from_arrays(starts, items, kind, mask=pa.array(nulls) if nulls.any() else None)


def audio_array(values: Iterable[Mapping[str, Any]]) -> pa.ChunkedArray:
    """Audio cells, each a chunk that shares its bytes with the caller. None may be null."""
    chunks = []
    for cell in values:
        ends = np.array([0, len(cell["bytes"])], np.int32)
        data = pa.Array.from_buffers(pa.binary(), 1, [None, pa.py_buffer(ends), pa.py_buffer(cell["bytes"])])
        path = pa.array([cell["path"]], pa.string())
        chunks.append(pa.StructArray.from_arrays([data, path], fields=list(_AUDIO)))
    return pa.chunked_array(chunks, _AUDIO)


def cells(column: pa.Array | pa.ChunkedArray) -> list[Any]:
    """The reverse of ``array``. Lists and matrices of numbers are NumPy arrays."""
    if isinstance(column, pa.ChunkedArray):
        return [cell for chunk in column.chunks for cell in cells(chunk)]
    if column.null_count == len(column):
        return [None] * len(column)
    if not pa.types.is_list(column.type):
        return list(column.to_pylist())
    flat = column.flatten()
    if flat.type == pa.string():
        items = flat.to_numpy(zero_copy_only=False).tolist()  # Several times as fast as ``to_pylist``.
    elif pa.types.is_list(flat.type):
        items = numbers(flat.flatten()).reshape(len(flat), -1 if len(flat) else 0).copy()
    else:
        items = numbers(flat).copy()  # Arrow's memory is read-only, which torch warns of.
    spans = pairwise([0, *_lengths(column).cumsum().tolist()])
    valid = is_valid(column).tolist()
    return [items[start:end] if is_set else None for (start, end), is_set in zip(spans, valid, strict=True)]


def numbers(column: pa.Array | pa.ChunkedArray) -> NDArray[Any]:
    """A column of single numbers or truth values, with zero for null. That of an ``Array`` is read-only."""
    dtype = _dtype(column.type)
    if isinstance(column, pa.ChunkedArray):
        return np.concatenate([np.zeros(0, dtype), *map(numbers, column.chunks)])
    if not column.null_count:
        return np.asarray(column.to_numpy(zero_copy_only=False))
    found = np.zeros(len(column), dtype)
    found[is_valid(column)] = numbers(column.drop_null())
    return found


def is_valid(column: pa.Array | pa.ChunkedArray) -> NDArray[np.bool_]:
    return numbers(column.is_valid())


def is_filled(column: pa.ChunkedArray) -> NDArray[np.bool_]:
    """Which cells are neither null nor empty."""
    return _lengths(column) > 0 if _has_lengths(column.type) else is_valid(column)


def places_in(values: pa.ChunkedArray, among: pa.Array | pa.ChunkedArray) -> NDArray[np.int32]:
    """The first place of each value, or -1."""
    if not (len(values) and len(among)):
        return np.full(len(values), -1, np.int32)
    return numbers(pc.index_in(values, among).fill_null(-1))


def content(column: pa.Array | pa.ChunkedArray) -> Iterator[Any]:
    """Buffers to hash, which are the same for the same cells however they are sliced or chunked."""
    valid = is_valid(column)
    yield valid
    if not valid.any():
        return
    whole = (column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column).drop_null()
    if not _has_lengths(whole.type):
        yield numbers(whole)
        return
    yield _lengths(whole)
    if pa.types.is_list(whole.type):
        yield from content(whole.flatten())
    else:
        together = pa.ListArray.from_arrays([0, len(whole)], whole)
        yield pc.binary_join(together, pa.scalar("", whole.type))[0].as_buffer()


def take(source: Any, places: Sequence[int] | NDArray[Any]) -> Any:
    """Those rows of a table or an array."""
    return source.take(np.asarray(places, np.int64))


def _has_lengths(kind: pa.DataType) -> bool:
    return bool(kind in (pa.string(), pa.binary()) or pa.types.is_list(kind))


def _lengths(column: pa.Array | pa.ChunkedArray) -> NDArray[np.int32]:
    """In items or bytes, and zero for null."""
    return numbers(
        pc.list_value_length(column) if pa.types.is_list(column.type) else pc.binary_length(column)
    )


def _dtype(kind: pa.DataType) -> np.dtype[Any]:
    scalar: type[np.generic] = kind.to_pandas_dtype()  # For numbers it gives NumPy's types.
    return np.dtype(scalar)


def _offsets(lengths: Sequence[int] | NDArray[Any]) -> pa.Array:
    offsets = np.append(0, np.cumsum(lengths, dtype=np.int64))
    if offsets[-1] >= 1 << 31:
        raise CorpusError(
            "A batch holds more than Arrow's 32-bit offsets can count. Split the longest clips."
        )
    return pa.array(offsets.astype(np.int32))
