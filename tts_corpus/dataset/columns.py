"""Column types, in the form that both ``datasets`` 3 and later read, and Arrow arrays of them.

A build never imports ``datasets``, nor calls ``pyarrow.array``, which imports pandas. Either would cost each
worker more time than a small rebuild takes, so arrays are put together from their buffers.
"""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tts_corpus.errors import CorpusError

Feature = dict[str, Any]

AUDIO: Feature = {"_type": "Audio", "decode": False}
AUDIO_TYPE = pa.struct([("bytes", pa.binary()), ("path", pa.string())])


def value(dtype: str) -> Feature:
    return {"_type": "Value", "dtype": dtype}


def sequence(dtype: str) -> Feature:
    return {"_type": "Sequence", "feature": value(dtype)}


def matrix(width: int, dtype: str = "float32") -> Feature:
    return {"_type": "Array2D", "shape": [None, width], "dtype": dtype}


def arrow_type(feature: Feature) -> pa.DataType:
    if feature["_type"] == "Audio":
        return AUDIO_TYPE
    if feature["_type"] == "Sequence":
        return pa.list_(arrow_type(feature["feature"]))
    element = pa.type_for_alias(feature["dtype"])
    return pa.list_(pa.list_(element)) if feature["_type"] == "Array2D" else element


def schema(features: Mapping[str, Feature]) -> pa.Schema:
    return pa.schema(
        [(name, arrow_type(feature)) for name, feature in features.items()],
        metadata={"huggingface": json.dumps({"info": {"features": features}})},
    )


def table(rows: Sequence[Mapping[str, Any]], features: Mapping[str, Feature]) -> pa.Table:
    """The columns ``features`` of ``rows``. Sequences and matrices of numbers are given as NumPy arrays."""
    arrays = [_array([row[name] for row in rows], feature) for name, feature in features.items()]
    return pa.Table.from_arrays(arrays, schema=schema(features))


def split_rows(column: pa.ChunkedArray, feature: Feature) -> list[Any]:
    """The reverse of ``table`` for one column of numbers, without a Python object for each element."""
    if feature["_type"] == "Value":
        return list(column.to_pylist())
    rows: list[Any] = []
    for chunk in column.chunks:
        offsets, flat = np.from_dlpack(chunk.offsets), chunk.flatten()
        if feature["_type"] == "Array2D":
            values = np.from_dlpack(flat.flatten()).reshape(-1, feature["shape"][1])
        else:
            values = np.from_dlpack(flat)
        rows += np.split(values, offsets[1:-1] - offsets[0])[: len(chunk)]
    return rows


def _array(cells: Sequence[Any], feature: Feature) -> pa.Array:
    kind, arrow = feature["_type"], arrow_type(feature)
    if kind == "Audio":
        sounds = _blobs([cell["bytes"] for cell in cells], pa.binary())
        names = _array([cell["path"] for cell in cells], value("string"))
        return pa.Array.from_buffers(arrow, len(cells), [None], children=[sounds, names])
    if arrow == pa.string():
        return _blobs([None if cell is None else cell.encode() for cell in cells], arrow)
    if kind == "Value":
        return _numbers(np.array(cells, feature["dtype"]))
    present = [cell for cell in cells if cell is not None]
    dtype = feature.get("feature", feature)["dtype"]
    if dtype == "string":
        values = _array([item for cell in present for item in cell], value("string"))
    else:
        values = _numbers(np.concatenate(present, dtype=dtype) if present else np.zeros(0, dtype))
    if kind == "Array2D":
        frames = _offsets(np.arange(0, len(values) + 1, feature["shape"][1]))
        count = len(values) // feature["shape"][1]
        values = pa.Array.from_buffers(arrow.value_type, count, [None, frames], children=[values])
    return pa.Array.from_buffers(arrow, len(cells), _layout(cells), children=[values])


def _numbers(values: NDArray[Any]) -> pa.Array:
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), values.size, [None, pa.py_buffer(values)])


def _blobs(cells: Sequence[bytes | None], kind: pa.DataType) -> pa.Array:
    return pa.Array.from_buffers(
        kind, len(cells), [*_layout(cells), pa.py_buffer(b"".join(filter(None, cells)))]
    )


def _layout(cells: Sequence[Any]) -> list[pa.Buffer | None]:
    """The validity and the offsets of cells that have a length."""
    valid = [cell is not None for cell in cells]
    validity = None if all(valid) else pa.py_buffer(np.packbits(valid, bitorder="little"))
    return [validity, _offsets(np.cumsum([0, *(0 if cell is None else len(cell) for cell in cells)]))]


def _offsets(values: NDArray[np.int64]) -> pa.Buffer:
    if values[-1] >= 1 << 31:
        raise CorpusError(
            "A batch holds more than Arrow's 32-bit offsets can count. Split the longest clips."
        )
    return pa.py_buffer(values.astype(np.int32))
