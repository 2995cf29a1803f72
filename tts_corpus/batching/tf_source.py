"""A tf.data source that runs a Python generator once for each pass.

``Dataset.from_generator`` does that too, but it sets glibc's trim threshold for the whole process. From then
on every large array, ours and the user's, is mapped and faulted in afresh, which costs more than collating.
"""

from collections.abc import Callable, Iterator
from itertools import count
from typing import Any

import numpy as np

from tts_corpus.batching.checked_row import Array
from tts_corpus.errors import CorpusError

# TensorFlow does not say when an iterator is abandoned, so the least recently read ones are closed.
_OPEN_PASSES = 4


def from_passes(tf: Any, start: Callable[[], Iterator[dict[str, Array]]], signature: dict[str, Any]) -> Any:
    """A dataset whose every iterator calls ``start`` when it is first read, and yields what that yields."""
    passes: dict[int, Iterator[dict[str, Array]]] = {}
    numbers = count()
    types = [spec.dtype for spec in signature.values()]
    numpy_types = [kind.as_numpy_dtype for kind in types]
    end = [False, *(np.zeros(0, kind) for kind in numpy_types)]

    def begin() -> np.int64:
        for stale in list(passes)[: 1 - _OPEN_PASSES]:
            passes.pop(stale, None)
        number = next(numbers)
        passes[number] = start()
        return np.int64(number)

    def fetch(number: np.int64) -> list[Any]:
        batches = passes.pop(int(number), None)
        if batches is None:
            raise CorpusError(f"At most {_OPEN_PASSES} iterators of one dataset can be in use at once.")
        batch = next(batches, None)
        if batch is None:
            return end
        passes[int(number)] = batches
        return [True, *(_typed(batch[key], kind) for key, kind in zip(signature, numpy_types, strict=True))]

    def named(_: Any, *tensors: Any) -> dict[str, Any]:
        pairs = zip(signature.items(), tensors, strict=True)
        return {key: tf.ensure_shape(tensor, spec.shape) for (key, spec), tensor in pairs}

    def call(function: Callable[..., Any]) -> Any:
        # AutoGraph has no control flow to convert here, and warns about each lambda that it cannot parse.
        return tf.autograph.experimental.do_not_convert(function)

    return (
        tf.data.Dataset.range(1)
        .map(call(lambda _: tf.numpy_function(begin, [], tf.int64)))
        .flat_map(call(lambda number: tf.data.Dataset.from_tensors(number).repeat()))
        .map(call(lambda number: tuple(tf.numpy_function(fetch, [number], [tf.bool, *types]))))
        .take_while(call(lambda more, *_: tf.reshape(more, [])))
        .map(call(named))
    )


def _typed(array: Array, dtype: Any) -> Array:
    """A batch of empty lists, or of whole numbers where others have fractions, arrives in another type."""
    if array.dtype.kind == "U":
        return np.array([text.encode() for text in array.flat], object).reshape(array.shape)
    return array.astype(dtype, casting="same_kind" if array.size else "unsafe", copy=False)
