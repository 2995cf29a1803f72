"""The fields of a batch: the axes of each, its type, and the columns that it is made from."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Literal, cast

from tts_corpus.errors import OptionError
from tts_corpus.format.columns import COLUMNS, CUT_COLUMNS, find_column

# "full" is frames before reduction.
PaddedAxis = Literal["tokens", "chars", "frames", "full", "samples"]


@dataclass(frozen=True)
class Field:
    """``axes`` are those that are padded; the batch axis comes before them and a fixed width may follow."""

    dtype: str
    axes: tuple[PaddedAxis, ...] = ()
    columns: tuple[str, ...] = ()


_GUIDE_COLUMNS = ("attention_guide", "attention_guide_shape")

# Every other field is a batched Column.
COMPUTED = {
    "linear": Field("float32", ("full",), ("audio",)),
    "waveform": Field("float32", ("samples",), ("audio",)),
    "duration_matrix": Field("float32", ("frames", "tokens"), ("durations",)),
    "positions": Field("float32", ("frames",), ("durations", "token_ids")),
    "attention_guide": Field("float32", ("tokens", "frames"), _GUIDE_COLUMNS),
    "voiced": Field("bool", ("frames",), ("pitch",)),
}
# The fields whose type in a batch is not that of their column.
_BATCH_TYPES = {"id": "str"} | dict.fromkeys(("speaker_id", "token_ids", "char_ids", "durations"), "int64")

# The keys that come with any field on an axis: its lengths, and its mask if it has one.
COMPANIONS: dict[PaddedAxis, tuple[str, str | None]] = {
    "tokens": ("token_lengths", "token_mask"),
    "chars": ("char_lengths", "char_mask"),
    "frames": ("mel_lengths", "mel_mask"),
    "samples": ("waveform_lengths", None),
}
_OWNERS = {"tokens": "token_ids", "chars": "char_ids", "frames": "mel", "samples": "waveform"}


def field(name: str) -> Field:
    """Raises OptionError for a name that is no field."""
    if name in COMPUTED:
        return COMPUTED[name]
    for axis, keys in COMPANIONS.items():
        if name in keys:
            raise OptionError(f"{name} comes with its field: ask for {_OWNERS[axis]!r} instead.")
    if (column := find_column(str(name))) and column.batched:
        axes = (cast(PaddedAxis, column.axis),) if column.axis else ()
        return Field(_BATCH_TYPES.get(name, column.dtype), axes, (name,))
    choices = [*(column.name for column in COLUMNS.values() if column.batched), *COMPUTED]
    raise OptionError(
        f"There is no field {name!r}. Choose from: {', '.join(choices)}, "
        "or an array of your own, whose name starts with token_ or frame_."
    )


def axes_of(names: Iterable[str]) -> set[PaddedAxis]:
    """The axes whose lengths a batch of these fields holds."""
    return {"frames" if axis == "full" else axis for name in names for axis in field(name).axes}


def padded_axes(key: str) -> tuple[PaddedAxis, ...]:
    """Those of any key of a batch, lengths and masks included."""
    for axis, (lengths, mask) in COMPANIONS.items():
        if key in (lengths, mask):
            return (axis,) if key == mask else ()
    return field(key).axes


def default_fields(columns: Collection[str]) -> list[str]:
    """The usual fields that rows with these columns can give."""
    held = {*columns, "speaker_id", *(["mel"] if "audio" in columns else [])}
    return [name for name in ("id", "speaker_id", "token_ids", "mel", "durations") if name in held]


def columns_for(names: Collection[str], available: Collection[str]) -> list[str]:
    """The columns to read. Audio is among them only where something must be computed from it."""
    wanted = {"id", "speaker_id", *(column for name in names for column in field(name).columns)}
    axes = axes_of(names)
    if "tokens" in axes:
        wanted.add("token_ids")
    if axes & {"frames", "samples"} or "durations" in wanted:
        counts = [column for column in ("num_frames", "mel", "audio", "durations") if column in available]
        wanted.update(counts[:1], ["token_ids"] if counts == ["durations"] else [])
    if any(name in names and name not in available for name in ("mel", "energy")):
        wanted.add("audio")
    if "audio" in wanted:
        wanted.update(column.name for column in CUT_COLUMNS)
    return [column for column in available if column in wanted]
