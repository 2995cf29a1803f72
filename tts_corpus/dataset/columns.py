"""Column types, in the form that both ``datasets`` 3 and later read, and Arrow arrays of them.

A build never imports ``datasets``: that takes a second in each worker, longer than a small rebuild.
"""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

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
    array = column.combine_chunks()
    if feature["_type"] == "Value":
        return list(array.to_pylist())
    offsets = array.offsets.to_numpy()
    flat = array.flatten()
    if feature["_type"] == "Array2D":
        values = flat.flatten().to_numpy().reshape(-1, feature["shape"][1])
    else:
        values = flat.to_numpy()
    return list(np.split(values, offsets[1:-1] - offsets[0]))


def _array(cells: list[Any], feature: Feature) -> pa.Array:
    kind = feature["_type"]
    dtype = feature["feature"]["dtype"] if kind == "Sequence" else feature.get("dtype")
    if kind in ("Value", "Audio") or dtype == "string" or not cells:
        return pa.array(cells, arrow_type(feature))
    offsets = _offsets(np.cumsum([0, *map(len, cells)]))
    values = pa.array(np.concatenate(cells, dtype=dtype).reshape(-1))
    if kind == "Array2D":
        values = pa.ListArray.from_arrays(
            _offsets(np.arange(0, len(values) + 1, feature["shape"][1])), values
        )
    return pa.ListArray.from_arrays(offsets, values)


def _offsets(values: NDArray[np.int64]) -> pa.Array:
    return pa.array(values, pa.int32())  # Checked: an overflow raises.
