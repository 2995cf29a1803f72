"""Padding the members' arrays into the arrays of one batch."""

import math
from collections.abc import Sequence

import numpy as np

from tts_corpus.batching.batch_member import BatchMember
from tts_corpus.batching.checked_row import Array, needed_recipe
from tts_corpus.batching.fields import COMPANIONS, Field, PaddedAxis, axes_of, field
from tts_corpus.batching.own_columns import collate_column
from tts_corpus.batching.rows import Row
from tts_corpus.batching.settings import CollatorOptions, round_up

_ALIGNMENT = 64


def _aligned_empty(shape: tuple[int, ...], dtype: str) -> Array:
    """TensorFlow adopts an array that starts on a cache line, and copies any other."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.empty(size + _ALIGNMENT, np.uint8)
    start = -memory.ctypes.data % _ALIGNMENT
    return memory[start : start + size].view(dtype).reshape(shape)


class BatchAssembly:
    def __init__(self, rows: Sequence[Row], settings: CollatorOptions, epoch: int) -> None:
        self._settings = settings
        self._fields = {name: field(name, rows[0]) for name in settings.fields_for(rows[0])}
        self._members = [BatchMember(row, place, settings, epoch) for place, row in enumerate(rows)]
        self._sizes: dict[PaddedAxis, int] = {}

    def batch(self) -> dict[str, Array]:
        batch: dict[str, Array] = {}
        for name, kind in self._fields.items():
            batch |= {name: self._field(name, kind)} if kind.dtype else collate_column(name, self._members)
        axes = axes_of(self._fields.values())
        for axis, (lengths, mask) in COMPANIONS.items():
            if axis in axes:
                batch[lengths] = np.array([member.length(axis) for member in self._members], np.int64)
                if mask:
                    batch[mask] = np.arange(self._size(axis)) < batch[lengths][:, None]
        return batch

    def _field(self, name: str, kind: Field) -> Array:
        sizes = [self._size(axis) for axis in kind.axes]
        if name == "duration_matrix":
            matrix = np.zeros((len(self._members), *sizes), kind.dtype)
            for rows, member in zip(matrix, self._members, strict=True):
                rows[np.arange(len(member.kept_tokens)), member.kept_tokens] = 1
            return matrix
        values = [member.values(name) for member in self._members]
        if not sizes:
            return np.array(values, kind.dtype)
        if name == "attention_guide":
            guides = np.zeros((len(values), *sizes), kind.dtype)
            for padded, guide in zip(guides, values, strict=True):
                corner = guide[: sizes[0], : sizes[1]]  # Only a global guide is larger than the batch.
                padded[: len(corner), : corner.shape[1]] = corner
            return guides
        return self._padded(name, values, sizes[0], str(kind.dtype))

    def _padded(self, name: str, values: list[Array], size: int, dtype: str) -> Array:
        silence = 0.0
        if name in ("mel", "linear"):
            recipe = needed_recipe(self._settings.recipe)
            silence = recipe.pad_value if name == "mel" else recipe._linear_pad_value
        width = values[0].shape[1:]
        batch = _aligned_empty((len(values), size, *width), dtype)  # Each cell is written once, below.
        for padded, array, member in zip(batch, values, self._members, strict=True):
            if array.shape[1:] != width:
                raise member.fault(
                    f"has a {name} of shape {array.shape}, but the first clip's is {width} wide."
                )
            padded[: len(array)] = array
            padded[len(array) :] = silence
        return batch

    def _size(self, axis: PaddedAxis) -> int:
        if axis not in self._sizes:
            self._sizes[axis] = self._measure(axis)
        return self._sizes[axis]

    def _measure(self, axis: PaddedAxis) -> int:
        settings = self._settings
        if axis == "full":
            return self._size("frames") * settings.reduction
        fixed = settings.fixed_size(axis)
        if axis == "samples" and (fixed or settings.frame_multiple > 1):
            return settings.samples_under(self._size("frames"))
        longest = max(self._members, key=lambda member: member.room(axis))
        needed = longest.room(axis)
        if fixed is None:
            multiples = {"frames": settings.frame_multiple, "codes": settings.frame_multiple, "samples": 1}
            return round_up(needed, multiples.get(axis, settings.token_multiple))
        if needed > fixed:
            option = "fixed_frames" if axis in ("frames", "codes") else "fixed_tokens"
            raise longest.fault(
                f"needs room for {needed} {axis}, but {option} is {fixed}. Raise it, or filter clips."
            )
        return fixed
