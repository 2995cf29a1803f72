"""Users' own arrays: one .npy file a clip, with a row for each token or frame, or an attention guide."""

import io
import re
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from tts_corpus.alignment.labels import read_array
from tts_corpus.audio.recipe import Recipe
from tts_corpus.dataset.clip import Clip, sift
from tts_corpus.dataset.probing import read_unchanged
from tts_corpus.dataset.sidecars import Sidecars
from tts_corpus.errors import ClipError, CorpusError, OptionError, Rejection
from tts_corpus.hashing import digest_file

GUIDE = "attention_guide"

_SPEC = re.compile(rf"((?:token|frame)_[a-z0-9_]+|{GUIDE})(?::([1-9]\d*))?=(.+)", re.DOTALL)
_TAKEN = ("token_ids", "token_mask", "token_lengths", "token_pitch", "token_energy")
_MAX_REDUCTION = 8


@dataclass(frozen=True)
class ArraySpec:
    name: str
    folder: Path
    width: int | None

    @classmethod
    def parse(cls, text: str) -> Self:
        match = _SPEC.fullmatch(text)
        if not match:
            raise OptionError(
                f"The array {text!r} is not NAME=DIR or NAME:WIDTH=DIR, where NAME starts with token_ "
                f"(a row a token) or frame_ (a row a frame), or is {GUIDE}."
            )
        if match[1] in _TAKEN:
            raise OptionError(f"An array cannot be named {match[1]}: a column or a batch key has that name.")
        return cls(match[1], Path(match[3]), int(match[2]) if match[2] else None)

    @property
    def per_token(self) -> bool:
        """Only these fit every recipe. The others count frames, so they go with the first."""
        return self.name.startswith("token_")


def attach_array(
    spec: ArraySpec, clips: list[Clip], rejected: list[Rejection]
) -> tuple[ArraySpec, list[Clip]]:
    """Find and hash each clip's file. With no width given, the commonest is taken as the right one."""
    files = Sidecars(spec.folder, (".npy",), "array", [clip.name for clip in clips])
    widths: Counter[int] = Counter()

    def attach(clip: Clip) -> None:
        try:
            path = files.find(clip.id, clip.name)
        except ClipError as error:
            if spec.name == GUIDE and error.reason == "missing_array":
                return  # Ophelia writes guides for training clips only; the collator makes the rest.
            raise
        widths[_rows(read_array(path, "bad_array"), path.name).shape[1]] += 1
        clip.arrays[spec.name] = (str(path), digest_file(path))

    kept = sift(clips, attach, rejected)
    if clips and not widths:
        raise CorpusError(f"{spec.folder} holds no readable array for any clip. Name each <id>.npy.")
    return replace(spec, width=spec.width or max(widths, key=widths.__getitem__, default=1)), kept


def load_array(spec: ArraySpec, clip: Clip, num_frames: int, recipe: Recipe) -> NDArray[Any]:
    """The clip's array, with its width and length checked. Raises ClipError."""
    if spec.name not in clip.arrays:
        return np.zeros((0, 0), np.uint8)
    path, digest = clip.arrays[spec.name]
    name, num_tokens = Path(path).name, len(clip.token_ids) // 4
    array = _rows(np.load(io.BytesIO(read_unchanged(path, digest))), name)
    if spec.name == GUIDE:
        return _guide(array, name, num_tokens, num_frames)
    if array.shape[1] != spec.width:
        raise ClipError(
            "array_shape", f"{name} is {array.shape[1]} wide, but {spec.name} is {spec.width} wide"
        )
    if spec.per_token:
        wanted, slack, unit = num_tokens, num_tokens - len(clip.symbols), "tokens"  # An end token has no row.
    else:
        wanted, slack, unit = num_frames, recipe.frame_multiple - 1, f"frames of {recipe.name}"
    if not wanted - slack <= len(array) <= wanted:
        sounding = len(clip.timing.without_empty_tokens().tokens) if clip.timing and spec.per_token else None
        advice = "; --drop-empty-tokens would make them fit" if len(array) == sounding else ""
        raise ClipError(
            "array_shape", f"{name} of {spec.name} has {len(array)} rows for {wanted} {unit}{advice}"
        )
    if array.dtype == np.float64 and np.abs(array).max() > np.finfo(np.float32).max:
        raise ClipError("bad_array", f"{name} holds values too large for float32")
    return np.pad(array.astype(np.float32), ((0, wanted - len(array)), (0, 0)))


def _rows(array: NDArray[Any], name: str) -> NDArray[Any]:
    if array.ndim not in (1, 2) or array.size == 0:
        raise ClipError("array_shape", f"{name} has shape {array.shape}, not [rows] or [rows, width]")
    return array.reshape(len(array), -1)


def _guide(array: NDArray[Any], name: str, num_tokens: int, num_frames: int) -> NDArray[Any]:
    if array.dtype != np.uint8:
        raise ClipError("bad_array", f"{name} is {array.dtype}; store a guide as uint8, trunc(255 * weight)")
    coarse = [-(-num_frames // reduction) for reduction in range(1, _MAX_REDUCTION + 1)]
    if len(array) != num_tokens or array.shape[1] not in coarse:
        raise ClipError(
            "array_shape",
            f"{name} has shape {array.shape}, not [{num_tokens} tokens, {num_frames} frames / reduction]",
        )
    return array
