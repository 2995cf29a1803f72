"""tf.train.Example and SequenceExample on the wire, so that writing and counting need no TensorFlow.

Both hold a map of features in field 1, and a SequenceExample a map of feature lists in field 2.
A feature is a list of bytes, of floats or of integers, in field 1, 2 or 3.
"""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Value = TypeVar("Value")

_BYTES, _FLOATS, _INTEGERS = 1, 2, 3
_KINDS = {_BYTES: "bytes", _FLOATS: "floats", _INTEGERS: "integers"}
_VARINT, _SIZED, _FIXED32 = 0, 2, 5


class MismatchError(Exception):
    """A record is not what it was read as. Whoever knows the file makes a CorpusError of it."""


def bytes_feature(value: bytes) -> bytes:
    return _field(_BYTES, _field(1, value))


def float_feature(values: NDArray[Any]) -> bytes:
    return _field(_FLOATS, _field(1, values.astype("<f4", copy=False).tobytes()))


def integer_feature(*values: int) -> bytes:
    """The values must not be negative."""
    return _field(_INTEGERS, _field(1, b"".join(_varint(int(value)) for value in values)))


def feature_list(features: Iterable[bytes]) -> bytes:
    return b"".join(_field(1, feature) for feature in features)


def frame_list(matrix: NDArray[Any]) -> bytes:
    """A float feature for each row. All rows have the same few bytes before their values."""
    values = np.ascontiguousarray(matrix, "<f4").view(np.uint8)
    head = np.frombuffer(feature_list([float_feature(matrix[0])])[: -values.shape[1]], np.uint8)
    return np.hstack([np.broadcast_to(head, (len(values), len(head))), values]).tobytes()


def encode(features: Mapping[str, bytes], lists: Mapping[str, bytes] | None = None) -> bytes:
    """An Example or, with ``lists``, a SequenceExample."""
    maps = [
        b"".join(_field(1, _field(1, key.encode()) + _field(2, value)) for key, value in entries.items())
        for entries in (features, lists or {})
    ]
    return b"".join(_field(number, body) for number, body in enumerate(maps, 1) if body)


class Example:
    """One record of either kind. Values are decoded when asked for; any fault raises MismatchError."""

    def __init__(self, record: bytes) -> None:
        self.features: dict[str, memoryview] = {}
        self.lists: dict[str, memoryview] = {}
        for number, body in _fields(memoryview(record)):
            for _, entry in _fields(body):
                parts = dict(_fields(entry))
                key = bytes(parts.get(1, b"")).decode(errors="replace")
                (self.features if number == 1 else self.lists)[key] = parts.get(2, memoryview(b""))

    def raw(self, key: str) -> memoryview:
        return _only(_values(self.features[key], _BYTES, key), key)

    def floats(self, key: str) -> NDArray[np.float32]:
        return _floats(self.features[key], key)

    def integers(self, key: str) -> list[int]:
        return _integers(self.features[key], key)

    def integer(self, key: str) -> int:
        return _only(self.integers(key), key)

    def integer_steps(self, key: str) -> list[int]:
        return [_only(_integers(step, key), key) for _, step in _fields(self.lists[key])]

    def bytes_steps(self, key: str) -> list[bytes]:
        return [bytes(_only(_values(step, _BYTES, key), key)) for _, step in _fields(self.lists[key])]

    def frames(self, key: str) -> NDArray[np.float32]:
        """[frames, width]; [0, 0] where there are none."""
        body = self.lists[key]
        if not body:
            return np.zeros((0, 0), np.float32)
        first = _floats(next(_fields(body))[1], key)
        step = feature_list([float_feature(first)])
        head = len(step) - first.nbytes
        if len(body) % len(step) == 0:  # As every usual writer packs them, with no loop over frames.
            table = np.frombuffer(body, np.uint8).reshape(-1, len(step))
            if (table[:, :head] == np.frombuffer(step[:head], np.uint8)).all():
                return table[:, head:].copy().view("<f4")
        rows = [_floats(feature, key) for _, feature in _fields(body)]
        if any(len(row) != len(first) for row in rows):
            raise MismatchError(f"the frames of {key} differ in width")
        return np.stack(rows)


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + _varint(value >> 7)


def _field(number: int, body: bytes) -> bytes:
    return bytes([number << 3 | _SIZED]) + _varint(len(body)) + body


def _read_varint(data: memoryview, start: int) -> tuple[int, int]:
    value = 0
    for place, byte in enumerate(data[start : start + 10]):
        value |= (byte & 127) << 7 * place
        if byte < 128:
            return value, start + place + 1
    raise _not_an_example()


def _fields(data: memoryview) -> Iterator[tuple[int, memoryview]]:
    """Each field's number and bytes. Those of an unpacked number are what a packed list would hold."""
    end = 0
    while end < len(data):
        tag, start = data[end], end + 1
        if tag & 7 == _SIZED:
            size, start = _read_varint(data, start)
            end = start + size
        elif tag & 7 in (_VARINT, _FIXED32):
            end = start + 4 if tag & 7 else _read_varint(data, start)[1]
        else:
            raise _not_an_example()
        if end > len(data) or tag >> 3 not in _KINDS:
            raise _not_an_example()
        yield tag >> 3, data[start:end]


def _values(feature: memoryview, kind: int, key: str) -> list[memoryview]:
    values = []
    for found, body in _fields(feature):
        if found != kind:
            raise MismatchError(f"{key} holds {_KINDS[found]}, and the schema has {_KINDS[kind]} there")
        values += [value for _, value in _fields(body)]
    return values


def _floats(feature: memoryview, key: str) -> NDArray[np.float32]:
    packed = b"".join(_values(feature, _FLOATS, key))
    if len(packed) % 4:
        raise _not_an_example()
    return np.frombuffer(packed, "<f4")


def _integers(feature: memoryview, key: str) -> list[int]:
    numbers = []
    for packed in _values(feature, _INTEGERS, key):
        start = 0
        while start < len(packed):
            value, start = _read_varint(packed, start)
            numbers.append((value + (1 << 63)) % (1 << 64) - (1 << 63))
    return numbers


def _only(values: list[Value], key: str) -> Value:
    if len(values) != 1:
        raise MismatchError(f"{key} holds {len(values)} values where the schema has one")
    return values[0]


def _not_an_example() -> MismatchError:
    return MismatchError("it is neither a tf.train.Example nor a SequenceExample")
