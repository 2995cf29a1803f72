"""tf.train.Example and SequenceExample through protobuf, so that writing and counting need no TensorFlow.

On the wire, an Example is a SequenceExample that has a context and no lists, so one message serves for both.
"""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, TypeVar

import numpy as np
from google.protobuf import descriptor_pb2, message, message_factory
from numpy.typing import NDArray

Value = TypeVar("Value")
# One string, one integer, an array of integers or a vector of floats.
Feature = bytes | int | NDArray[Any]

# Each message's fields, numbered from 1. Packed floats are declared as the bytes that they are on the wire,
# because protobuf converts floats one at a time, which makes writing a waveform sixty times slower.
_MESSAGES = {
    "BytesList": ["repeated bytes value"],
    "PackedFloatList": ["repeated bytes value"],
    "FloatList": ["repeated float value"],
    "Int64List": ["repeated int64 value"],
    "Feature": ["optional BytesList bytes", "optional PackedFloatList floats", "optional Int64List integers"],
    "FeatureList": ["repeated Feature steps"],
    "FeatureEntry": ["optional bytes key", "optional Feature value"],
    "ListEntry": ["optional bytes key", "optional FeatureList value"],
    "Features": ["repeated FeatureEntry entries"],
    "FeatureLists": ["repeated ListEntry entries"],
    "SequenceExample": ["optional Features context", "optional FeatureLists lists"],
}


def _message_classes(*names: str) -> list[Any]:
    file = descriptor_pb2.FileDescriptorProto(name="example.proto", syntax="proto3")
    for name, fields in _MESSAGES.items():
        add_field: Any = file.message_type.add(name=name).field.add
        for number, (label, kind, field) in enumerate(map(str.split, fields), 1):
            typed = {"type_name": kind} if kind in _MESSAGES else {"type": f"TYPE_{kind.upper()}"}
            add_field(name=field, number=number, label=f"LABEL_{label.upper()}", **typed)
    classes = message_factory.GetMessages([file])  # In a pool apart from TensorFlow's own definitions.
    return [classes[name] for name in names]


_SequenceExample, _FeatureList, _FloatList = _message_classes("SequenceExample", "FeatureList", "FloatList")


class MismatchError(Exception):
    """A record is not what it was read as. Whoever knows the file makes a CorpusError of it."""


def encode(features: Mapping[str, Feature], lists: Mapping[str, Any] | None = None) -> bytes:
    """An Example or, with ``lists``, a SequenceExample. A list is a sequence of tokens, or a matrix."""
    record = _SequenceExample()
    for key, value in features.items():
        _fill(record.context.entries.add(key=key.encode()).value, value)
    for key, steps in (lists or {}).items():
        feature_list = record.lists.entries.add(key=key.encode()).value
        feature_list.SetInParent()
        if isinstance(steps, np.ndarray) and steps.ndim == 2:
            feature_list.MergeFromString(_frame_list(steps))
        else:
            feature_list.MergeFromString(b"".join(map(_step, steps)))
    return bytes(record.SerializeToString())


@lru_cache(1 << 14)
def _step(token: bytes | int) -> bytes:
    """A serialised FeatureList of one token. Such lists can be joined, and the same tokens keep coming."""
    feature_list = _FeatureList()
    _fill(feature_list.steps.add(), token)
    return bytes(feature_list.SerializeToString())


def _frame_list(matrix: NDArray[Any]) -> bytes:
    """A serialised FeatureList. Every frame has the same few bytes before its values, which saves a loop."""
    values = np.ascontiguousarray(matrix, "<f4").view(np.uint8)
    first = _FeatureList(steps=[{"floats": {"value": [values[0].tobytes()]}}]).SerializeToString()
    head = np.frombuffer(first[: -values.shape[1]], np.uint8)
    return np.hstack([np.broadcast_to(head, (len(values), len(head))), values]).tobytes()


def _fill(feature: Any, value: Feature) -> None:
    if isinstance(value, bytes):
        feature.bytes.value.append(value)
    elif not isinstance(value, np.ndarray):
        feature.integers.value.append(value)
    elif value.dtype.kind == "f":
        feature.floats.value.append(value.astype("<f4", copy=False).tobytes())
    else:
        feature.integers.value.extend(value.tolist())


class ParsedRecord:
    """One record of either kind. Any fault raises MismatchError."""

    def __init__(self, record: bytes) -> None:
        try:
            parsed = _SequenceExample.FromString(record)
        except message.DecodeError as error:
            raise _not_an_example() from error
        self.features = {entry.key.decode(errors="replace"): entry.value for entry in parsed.context.entries}
        self.lists = {entry.key.decode(errors="replace"): entry.value.steps for entry in parsed.lists.entries}

    def raw(self, key: str) -> bytes:
        return bytes(_only(_values(self.features[key], "bytes", key), key))

    def floats(self, key: str) -> NDArray[np.float32]:
        return np.frombuffer(_packed_floats(self.features[key], key), "<f4")

    def integers(self, key: str) -> list[int]:
        return list(_values(self.features[key], "integers", key))

    def integer(self, key: str) -> int:
        return _only(self.integers(key), key)

    def steps(self, key: str, kind: str) -> list[Any]:
        """A list whose every step is one value of the ``kind`` bytes or integers."""
        return [_only(_values(step, kind, key), key) for step in self.lists[key]]

    def frames(self, key: str) -> NDArray[np.float32]:
        """[frames, width]; [0, 0] where there are none."""
        steps = self.lists[key]
        rows = [b"".join(step.floats.value[:]) or _packed_floats(step, key) for step in steps]
        if len(set(map(len, rows))) > 1 or (rows and len(rows[0]) % 4):
            raise MismatchError(f"the frames of {key} differ in width")
        return np.frombuffer(b"".join(rows), "<f4").reshape(len(rows), len(rows[0]) // 4 if rows else 0)


def _values(feature: Any, kind: str, key: str) -> Any:
    values = getattr(feature, kind).value
    if not values and (others := [field.name for field, _ in feature.ListFields() if field.name != kind]):
        raise MismatchError(f"{key} holds {others[0]}, and the schema has {kind} there")
    return values


def _packed_floats(feature: Any, key: str) -> bytes:
    if not (pieces := _values(feature, "floats", key)[:]):  # Empty, or from a writer that does not pack.
        return np.array(_FloatList.FromString(feature.floats.SerializeToString()).value, "<f4").tobytes()
    if len(packed := b"".join(pieces)) % 4:
        raise _not_an_example()
    return packed


def _only(values: Sequence[Value], key: str) -> Value:
    if len(values) != 1:
        raise MismatchError(f"{key} holds {len(values)} values where the schema has one")
    return values[0]


def _not_an_example() -> MismatchError:
    return MismatchError("it is neither a tf.train.Example nor a SequenceExample")
