"""A tf.data source that runs a Python generator once for each pass.

``Dataset.from_generator`` does that too, but it sets glibc's trim threshold for the whole process. From then
on every large array, ours and the user's, is mapped and faulted in afresh, which costs more than collating.
"""

from collections.abc import Callable, Iterator
from itertools import count, islice
from typing import Any

import numpy as np

from tts_corpus.batching.checked_row import Array
from tts_corpus.errors import CorpusError

# TensorFlow does not say when an iterator is abandoned, so the least recently read ones are closed.
_OPEN_PASSES = 4


def from_passes(
    tf: Any, start: Callable[[], Iterator[list[Array]]], signature: Any, size: int | None = None
) -> Any:
    """A dataset whose every iterator calls ``start`` when it is first read, and yields what that yields.

    That is the arrays of ``signature`` in the order of ``tf.nest.flatten``, ``size`` times if that is known.
    Each function of a pipeline costs every batch some hand-overs between threads, so there are few.
    """
    passes: dict[int, Iterator[list[Array]]] = {}
    numbers, specs = count(), tf.nest.flatten(signature)
    types = [spec.dtype for spec in specs]
    numpy_types = [kind.as_numpy_dtype for kind in types]
    end = [False, *(np.zeros(0, kind) for kind in numpy_types)]

    def begin() -> np.int64:
        for stale in list(passes)[: 1 - _OPEN_PASSES]:
            passes.pop(stale, None)
        number = next(numbers)
        passes[number] = start() if size is None else _ending_with_the_last(start(), size)
        return np.int64(number)

    def fetch(number: np.int64) -> list[Any]:
        batches = passes.pop(int(number), None)
        if batches is None:
            raise CorpusError(f"At most {_OPEN_PASSES} iterators of one dataset can be in use at once.")
        batch = next(batches, None)
        if batch is None:
            return end
        passes[int(number)] = batches
        return [True, *(_typed(array, kind) for array, kind in zip(batch, numpy_types, strict=True))]

    def fetched(number: Any) -> tuple[Any, ...]:
        return tuple(tf.numpy_function(fetch, [number], [tf.bool, *types]))

    def nested(_: Any, *tensors: Any) -> Any:
        shaped = [tf.ensure_shape(tensor, spec.shape) for tensor, spec in zip(tensors, specs, strict=True)]
        return tf.nest.pack_sequence_as(signature, shaped)

    def call(function: Callable[..., Any]) -> Any:
        # AutoGraph has no control flow to convert here, and warns about each lambda that it cannot parse.
        return tf.autograph.experimental.do_not_convert(function)

    def repeated_number(_: Any) -> Any:
        return tf.data.Dataset.from_tensors(tf.numpy_function(begin, [], tf.int64)).repeat(size)

    turns = tf.data.Dataset.range(1).flat_map(call(repeated_number))
    if size is None:
        return (
            turns.map(call(fetched)).take_while(call(lambda more, *_: tf.reshape(more, []))).map(call(nested))
        )
    batches = turns.map(call(lambda number: nested(*fetched(number))))
    return batches.apply(tf.data.experimental.assert_cardinality(size))


def _ending_with_the_last(batches: Iterator[list[Array]], size: int) -> Iterator[list[Array]]:
    """Nothing asks for a batch after the last, and a sampler goes on to its next epoch only when it ends."""
    yield from islice(batches, size - 1)
    yield from list(batches)


def _typed(array: Array, dtype: Any) -> Array:
    """A batch of empty lists, or of whole numbers where others have fractions, arrives in another type."""
    if array.dtype.kind == "U":
        return np.array([text.encode() for text in array.flat], object).reshape(array.shape)
    return array.astype(dtype, casting="same_kind" if array.size else "unsafe", copy=False)
