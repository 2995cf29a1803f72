"""One row, read lazily and checked, and the frames of it that go into a batch."""

import functools
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from tts_corpus.audio.decode import audio_bytes, load, resample
from tts_corpus.audio.recipe import Recipe
from tts_corpus.audio.waveform import ADJUSTED_BY, Adjustment, Cut, choose_cut
from tts_corpus.batching.fields import counts_codes
from tts_corpus.corpus.columns import CUT_COLUMNS
from tts_corpus.corpus.rows import Row
from tts_corpus.features.durations.timing import frame_tokens
from tts_corpus.runtime.errors import ClipError, CorpusError, OptionError

Array = NDArray[Any]

_FEWEST_FRAMES, _FEWEST_BANDS = 10, 20
_ROUNDING = 0.02  # Of a mel stored as float16.
_WHISPER_SILENCE, _WHISPER_SPAN, _LOUDEST_MEAN = -1.5, 2, 6
_REMEDIES = {
    "audio": "Load it with corpus.load(..., audio=True).",
    "codes": "Load it with corpus.load(..., codec=NAME), or use add_codes.",
    "durations": "Build the corpus with --align, or with --alignments if you have them.",
    "id": "Random offsets and segments are drawn from it.",
    "pitch": "Build with a recipe that stores pitch, such as fastspeech2.",
    "token_ids": "Load a recipe's config, or use add_token_ids.",
}


class _Unlocked(functools.cached_property[Any]):
    """Python 3.11 takes one lock for all instances, so two batches could not be collated at once."""

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        if instance is None:
            return self
        value = instance.__dict__[self.attrname] = self.func(instance)
        return value


if TYPE_CHECKING:
    from functools import cached_property as cached_property
else:
    cached_property = _Unlocked


class AbsentColumnError(CorpusError):
    """A row lacks a column, perhaps because the caller dropped it. It holds the problem and a remedy."""


def needed_recipe(recipe: Recipe | None) -> Recipe:
    if recipe is None:
        raise OptionError(
            "Mels and waveforms need a recipe, and the collator has none. Give it one from corpus.recipes; "
            "it then still collates codes."
        )
    return recipe


@functools.lru_cache(maxsize=8)
def _silence(recipe: Recipe) -> float:
    return recipe.pad_value


def _misfit(mel: Array, recipe: Recipe) -> str | None:
    """What shows that a mel is on another recipe's scale. Outside an adapter, rows name no recipe."""
    low, high, silence = float(mel.min()), float(mel.max()), _silence(recipe)
    if recipe.log == "unit_db":
        fits = low >= 0 and high <= 1
    elif recipe.log == "whisper":  # An exact 0 is the floor of unit_db.
        fits = low >= silence - _ROUNDING and high - low <= _WHISPER_SPAN + _ROUNDING and not 0 <= low < 1e-7
    else:
        # Real sound spans far more in a plain logarithm, and only samples that were scaled up get so loud.
        is_squeezed = low >= _WHISPER_SILENCE and 0 < high - low <= _WHISPER_SPAN + _ROUNDING
        is_scaled_up = high > _LOUDEST_MEAN and float(mel[len(mel) // 2].mean()) > _LOUDEST_MEAN
        is_too_faint = recipe.scale > 1 and silence + 1 < low < 0 and high < _LOUDEST_MEAN
        fits = low >= silence - _ROUNDING and not (is_squeezed or is_too_faint)
        fits &= recipe.scale > 1 or not is_scaled_up
    return None if fits or not _is_of_sound(mel) else f"its values run from {low:.3g} to {high:.3g}"


def _is_of_sound(mel: Array) -> bool:
    """Sound changes little from frame to frame, unlike the random numbers with which people try a model."""
    if len(mel) < _FEWEST_FRAMES or mel.shape[1] < _FEWEST_BANDS:
        return False
    return bool(np.median(np.abs(np.diff(mel, axis=0))) < np.median(np.abs(mel - np.median(mel))))


class CheckedRow:
    """The arrays of a row at full rate. Each is checked against the row's token or frame count."""

    def __init__(self, row: Row, place: int, recipe: Recipe | None) -> None:
        self._row = row
        self._place = place
        self._given_recipe = recipe

    @property
    def _recipe(self) -> Recipe:
        return needed_recipe(self._given_recipe)

    def has(self, column: str) -> bool:
        return self._row.get(column) is not None

    def fault(self, problem: str) -> CorpusError:
        name = f"Clip {str(self._row['id'])!r}" if self.has("id") else f"Row {self._place} of the batch"
        return CorpusError(f"{name} {problem}")

    def lacking(self, problem: str, remedy: str) -> AbsentColumnError:
        return AbsentColumnError(str(self.fault(problem)), remedy)

    def cell(self, column: str) -> Any:
        if column not in self._row:
            raise self.lacking(f"has no {column}.", _REMEDIES.get(column, "Check the collator's fields."))
        if not self.has(column):
            remedy = _REMEDIES.get(column, "Fill the empty cells with map, or filter out those rows.")
            raise self.fault(f"has no {column}. {remedy}")
        return self._row[column]

    def any_array(self, column: str) -> Array:
        cell = self.cell(column)
        try:
            return np.asarray(cell)
        except ValueError as error:
            raise self.fault(f"has a {column} whose rows differ in width.") from error

    def array(self, column: str, *, axes: tuple[int, ...] = (1,), whole: bool = False) -> Array:
        array = self.any_array(column)
        if array.ndim not in axes or (array.size and array.dtype.kind not in ("iu" if whole else "biuf")):
            raise self.fault(
                f"has a {column} of {array.dtype} and shape {array.shape}, but it must hold "
                f"{'whole ' * whole}numbers on {' or '.join(map(str, axes))} axes."
            )
        return array

    def per_token(self, column: str, **kind: Any) -> Array:
        array = self.array(column, **kind)
        if len(array) != len(self.token_ids):
            raise self.fault(f"has {len(self.token_ids)} tokens, but {len(array)} rows of {column}.")
        return array

    def per_frame(self, column: str, **kind: Any) -> Array:
        return self._counted(column, self.array(column, **kind))

    @cached_property
    def token_ids(self) -> Array:
        return self.array("token_ids", whole=True)

    @cached_property
    def durations(self) -> Array:
        durations = self._stored_durations
        if durations.sum() != self.num_frames:
            raise self.fault(f"has {self.num_frames} frames, but its durations sum to {durations.sum()}.")
        return durations

    @cached_property
    def frame_tokens(self) -> Array:
        return frame_tokens(self.durations)

    @cached_property
    def num_frames(self) -> int:
        if self.has("num_frames") and not counts_codes(self._row):
            return int(self.cell("num_frames"))
        if self.has("mel"):
            return len(self.cell("mel"))
        if self.has("audio"):
            return self._recipe.num_frames(len(self._samples))
        if self.has("durations"):
            return int(self._stored_durations.sum())
        raise self.lacking("has no mel, audio or durations.", "For text alone, ask only for token_ids.")

    @cached_property
    def mel(self) -> Array:
        if not self.has("mel"):
            return self.computed("mel")
        mel = self.per_frame("mel", axes=(2,))
        if mel.shape[1] != self._recipe.n_mels:
            raise self.fault(
                f"has a mel {mel.shape[1]} wide, but the recipe {self._recipe.name} has "
                f"{self._recipe.n_mels} bands. Give the collator the recipe from corpus.recipes."
            )
        if mel.size and (misfit := _misfit(mel, self._recipe)):
            raise self.fault(
                f"has a mel that {self._recipe.name} did not make: {misfit}. "
                "Give the collator the recipe from corpus.recipes."
            )
        return mel

    @cached_property
    def samples(self) -> Array:
        """The audio that the frames were made from."""
        recipe = self._recipe
        frames = recipe.num_frames(len(self._samples))
        # Audio that was cut to an alignment can give a frame more than the durations cover.
        slack = recipe.frame_multiple if self.has("start_sample") else 0
        if not 0 <= frames - self.num_frames <= slack:
            problem = f"has {self.num_frames} frames, but its audio gives {frames} under {recipe.name}."
            remedy = "Give the collator the recipe from corpus.recipes."
            if frames > self.num_frames and not slack:
                raise self.lacking(
                    f"{problem} It has no start_sample, end_sample and gain to cut it by.", remedy
                )
            raise self.fault(f"{problem} {remedy}")
        return self._samples

    def computed(self, feature: str) -> Array:
        """The recipe's mel, linear or energy, from the audio."""
        if not self.has("audio"):
            raise self.lacking(f"has neither {feature} nor audio to compute it from.", _REMEDIES["audio"])
        try:
            values: Array = getattr(self._recipe, feature)(self.samples)
        except ClipError as error:
            raise self.fault(f"is too short: {error}") from error
        return values[: self.num_frames]

    @cached_property
    def _samples(self) -> Array:
        cell = self.cell("audio")
        cut = None
        if self.has("start_sample"):
            start, end, gain = (self.cell(column.name) for column in CUT_COLUMNS)
            cut = Cut(int(start), int(end), float(gain))
        try:
            if isinstance(cell, dict) and cell.get("array") is None:
                samples = load(audio_bytes(cell), self._recipe.sample_rate)
            else:
                samples = resample(*self._decoded(cell), self._recipe.sample_rate)
            adjustment = Adjustment.of({name: self.cell(name) for name in ADJUSTED_BY if self.has(name)})
            return (cut or choose_cut(samples, self._recipe, adjustment)).apply(samples)
        except ClipError as error:
            raise self.fault(f"has audio that cannot be read: {error}") from error

    def _decoded(self, cell: Any) -> tuple[Array, int]:
        """The cell is a dictionary, or the decoder that ``datasets`` makes with torchcodec."""
        try:
            channels, rate = np.atleast_2d(np.asarray(cell["array"], np.float32)), int(cell["sampling_rate"])
        except (KeyError, IndexError, TypeError) as error:
            raise self.fault("has audio with neither bytes nor an array and its sampling_rate.") from error
        return (channels.mean(0) if len(channels) <= channels.shape[1] else channels.mean(1)), rate

    @cached_property
    def _stored_durations(self) -> Array:
        durations = self.per_token("durations", whole=True)
        if durations.min(initial=0) < 0:
            raise self.fault(f"has a negative duration, {durations.min()}.")
        return durations

    def _counted(self, column: str, array: Array) -> Array:
        if len(array) != self.num_frames:
            raise self.fault(f"has {self.num_frames} frames, but {len(array)} rows of {column}.")
        return array


@dataclass(frozen=True, slots=True)
class FrameWindow:
    """The full-rate frames from ``start`` to ``stop``, of which every ``step``-th from ``first`` is kept."""

    start: int
    first: int
    stop: int
    step: int

    @property
    def kept(self) -> slice:
        return slice(self.first, self.stop, self.step)

    @property
    def num_kept(self) -> int:
        return len(range(self.first, self.stop, self.step))

    @property
    def num_steps(self) -> int:
        """The room that the clip takes in a batch. Unlike ``num_kept``, it is the same at every offset."""
        return len(range(self.start, self.stop, self.step))
