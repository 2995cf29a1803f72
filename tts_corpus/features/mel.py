"""The extractor of a recipe's mel, pitch and energy, and the columns that count its frames by token."""

from collections.abc import Collection
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from tts_corpus.audio.decode import Samples
from tts_corpus.audio.pitch import in_voice_range, pitch, token_means, tracker_version
from tts_corpus.audio.recipe import Recipe
from tts_corpus.audio.waveform import AS_RECORDED, Adjustment, choose_cut
from tts_corpus.corpus.arrow import Row
from tts_corpus.corpus.columns import COLUMNS, CUT_COLUMNS, Column, named
from tts_corpus.features.durations.timing import durations, frame_boundaries
from tts_corpus.features.keyed import KeyedExtractor
from tts_corpus.runtime.extras import require
from tts_corpus.runtime.hashing import digest_values

if TYPE_CHECKING:
    from tts_corpus.features.torch_mel import MelModule


class MelExtractor(KeyedExtractor):
    """``adjusted`` says that the clips come with a span or a gain."""

    def __init__(self, recipe: Recipe, *, adjusted: bool = False) -> None:
        self.recipe, self.name, self.sample_rate = recipe, recipe.name, recipe.sample_rate
        self.key = digest_values(recipe._key(), tracker_version() if recipe.store_pitch else None)
        is_cut = adjusted or recipe.peak is not None or recipe.trim_db is not None
        self.columns = (
            replace(COLUMNS["mel"], width=recipe.n_mels, dtype=recipe.dtype),
            *named("num_frames", *["pitch"] * recipe.store_pitch, *["energy"] * recipe.store_energy),
            *CUT_COLUMNS * is_cut,
        )

    def extract(self, samples: Samples) -> Row:
        return self.extract_adjusted(samples, AS_RECORDED)

    def extract_adjusted(self, samples: Samples, adjustment: Adjustment) -> Row:
        recipe, (samples, row) = self.recipe, self.measure(samples, adjustment)
        frames, (mel, energy) = row["num_frames"], recipe._mel_and_energy(samples)
        row |= {"mel": mel[:frames].astype(recipe.dtype, copy=False), "energy": energy[:frames]}
        if recipe.store_pitch:
            centres = recipe._first_centre + recipe.hop_length * np.arange(frames)
            row["pitch"] = pitch(samples, recipe.sample_rate, centres)
        return row

    def measure(self, samples: Samples, adjustment: Adjustment) -> tuple[Samples, Row]:
        """The samples to analyse, and the cells that need no analysis. Raises ClipError for too few."""
        recipe = self.recipe
        cut = choose_cut(samples, recipe, adjustment)
        samples = recipe._checked(cut.apply(samples))
        frames = recipe.num_frames(len(samples))
        if adjustment.is_aligned and (span := adjustment.span) and recipe.frame_multiple == 1:
            # FastSpeech 2 keeps only as many frames as the durations add up to.
            frames = min(frames, max(1, int(frame_boundaries(np.array(span[1:]), span[0], recipe)[0])))
        return samples, {
            "num_frames": frames,
            **{column.name: getattr(cut, column.name) for column in CUT_COLUMNS},
        }


def warm_up(recipe: Recipe) -> None:
    """Load the compiled code, which takes half a second, while a worker would otherwise wait."""
    recipe.mel(np.zeros(2 * recipe.n_fft, np.float32))


def mel_module(recipe: Recipe | str) -> "MelModule":
    """A recipe's mel as a differentiable torch module, for a vocoder's loss.

    The module takes float samples at the recipe's rate, [..., samples], and gives [..., frames, n_mels].
    Given ``lengths`` too, with each clip's number of samples, it leaves a batch's padding out, and fills
    those frames with the recipe's ``pad_value``. It computes in float32 or float64, also under autocast.

    Args:
        recipe: A Recipe, such as ``corpus.recipes["hifigan"]``, or the name of a standard one.

    >>> import torch
    >>> mel_module("hifigan")(torch.zeros(4, 8192)).shape
    torch.Size([4, 32, 80])
    """
    require("torch", "torch")
    from tts_corpus.features.torch_mel import MelModule

    return MelModule(recipe if isinstance(recipe, Recipe) else Recipe.named(recipe))


def bounded_pitch(recipe: Recipe, clip: object, extracted: Row) -> Row:
    """Kept apart from the extractor and its key, so that rows of an earlier release need no new analysis."""
    if "pitch" not in extracted:
        return {}
    return {"pitch": in_voice_range(extracted["pitch"], recipe.hop_length / recipe.sample_rate)}


def timed_columns(extracted: Collection[str]) -> tuple[Column, ...]:
    return named("durations", *(f"token_{name}" for name in ("pitch", "energy") if name in extracted))


def timed_row(
    recipe: Recipe, ends: Any, span: NDArray[np.float64] | None, num_tokens: int, extracted: Row
) -> Row:
    """Frames for each of the clip's ``num_tokens``. An end token is not in ``ends``, and lasts none."""
    start = extracted.get("start_sample", 0) / recipe.sample_rate if span is None else span[0]
    lengths = np.zeros(num_tokens, np.int32)
    lengths[: len(ends)] = durations(frame_boundaries(ends, start, recipe), extracted["num_frames"])
    row: Row = {"durations": lengths}
    for name, stored in (("pitch", recipe.store_pitch), ("energy", recipe.store_energy)):
        if stored and name in extracted:
            values = np.asarray(extracted[name])
            row[f"token_{name}"] = token_means(values, lengths, fill_unvoiced=name == "pitch")
    return row
