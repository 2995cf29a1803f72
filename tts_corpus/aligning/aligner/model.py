"""The trained model: Gaussian mixtures for the states of each sound, and each speaker's statistics."""

import io
import json
import os
import zipfile
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import repeat
from pathlib import Path

import numpy as np
from numba import f4, i8
from numba.extending import register_jitable
from numpy.typing import NDArray

from tts_corpus.aligning.aligner.cepstra import DIMENSIONS, NUM_CEPSTRA, Features, Floats, measure_voice
from tts_corpus.aligning.aligner.script import Script, unit_of
from tts_corpus.aligning.aligner.search import LEAST_SCORE, Ints, compiled
from tts_corpus.runtime.errors import CorpusError
from tts_corpus.runtime.files import write_whole

# Raise this when a saved model would give other times: it refuses old models and belongs in cache keys.
REVISION = 1
STATES = 3
PAUSE, ANY_SOUND, FIRST_STATE = 0, 1, 2
_ARRAYS = ("means", "variances", "weights", "stay")

_BLOCK_FRAMES = 512


@dataclass(frozen=True)
class TranscribedAudio:
    """One clip. ``speaker`` is any name, and "" where the corpus has none."""

    features: Features
    script: Script
    speaker: str = ""


@dataclass(frozen=True, eq=False)
class StateLayout:
    """State 0 is the pause, state 1 stands in for any unknown sound, and then each unit has three.

    ``stay`` is each state's chance of lasting another frame, and ``speakers`` has each voice's statistics.
    That is enough to lay a script out as a chain of states, whatever then scores the frames.
    """

    units: tuple[str, ...]
    speakers: Mapping[str, Floats]
    stay: Floats

    def knows(self, sound: str) -> bool:
        return unit_of(sound) in self._first_states

    def states_of(self, sounds: Iterable[str]) -> NDArray[np.int64]:
        """The states of each sound, [sounds, 3]."""
        known = self._first_states
        first = np.fromiter(map(known.get, map(unit_of, sounds), repeat(0)), np.int64)[:, None]
        return np.where(first > 0, first + np.arange(STATES), ANY_SOUND)

    @cached_property
    def _first_states(self) -> dict[str, int]:
        return {unit: FIRST_STATE + STATES * index for index, unit in enumerate(self.units)}


@dataclass(frozen=True, eq=False)
class AcousticModel(StateLayout):
    """A layout with a mixture of Gaussians for each state. An unused Gaussian has no weight.

    ``means`` and ``variances`` are [Gaussians, states, 39], and ``weights`` is [Gaussians, states].
    """

    means: Floats
    variances: Floats
    weights: Floats
    training_seconds: float = 0.0

    def with_speakers(self, examples: Iterable[TranscribedAudio]) -> "AcousticModel":
        """Add the speakers that are new. Those already known stay as they are, and so do their alignments."""
        return replace(self, speakers={**measure_speakers(examples), **self.speakers})

    def scores(self, observed: Floats, states: NDArray[np.int64]) -> Floats:
        """The log likelihood of each frame in each of ``states``, less the frame's best: [frames, states]."""
        return log_densities(np.ascontiguousarray(observed, np.float32), self._coefficients[:, :, states])

    def moments(self, observed: Floats, states: NDArray[np.int64], chances: Floats) -> Floats:
        """Sums of [1, x, x²] for each Gaussian, [Gaussians, states, 79], weighted by ``chances``."""
        observed, chances = (np.ascontiguousarray(values, np.float32) for values in (observed, chances))
        states = states.astype(np.int64, copy=False)  # Each other type would be compiled too.
        return weighted_sums(observed, self._coefficients_by_state, states, chances).transpose(1, 0, 2)

    @cached_property
    def _coefficients(self) -> Floats:
        spread = (np.log(self.variances) + self.means**2 / self.variances).sum(axis=2)
        constant = np.log(self.weights + np.float32(1e-30)) - spread / 2
        terms = [constant[:, :, None], self.means / self.variances, -0.5 / self.variances]
        return np.ascontiguousarray(np.concatenate(terms, axis=2).transpose(0, 2, 1))

    @cached_property
    def _coefficients_by_state(self) -> Floats:
        return np.ascontiguousarray(self._coefficients.transpose(2, 0, 1))

    def save(self, path: str | os.PathLike[str]) -> None:
        write_whole(Path(path), self.to_bytes())

    def to_bytes(self) -> bytes:
        """A NumPy .npz file. Equal models give equal bytes."""
        names = sorted(self.speakers)
        header = json.dumps(
            {"revision": REVISION, "units": self.units, "speakers": names, "seconds": self.training_seconds}
        )
        arrays = {name: getattr(self, name) for name in _ARRAYS}
        arrays |= {"header": np.array(header), "voices": np.stack([self.speakers[name] for name in names])}
        np.savez(file := io.BytesIO(), **arrays)
        return file.getvalue()

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "AcousticModel":
        """Read what ``save`` wrote, without pickle. Raises CorpusError for any other file."""
        with open(path, "rb") as file:
            try:
                stored = np.load(file, allow_pickle=False)
                header = json.loads(str(stored["header"]))
                if header["revision"] != REVISION:
                    raise CorpusError(
                        f"{path} was made by another version of the aligner. Train a new model."
                    )
                voices = dict(zip(header["speakers"], stored["voices"].astype(np.float32), strict=True))
                arrays = {name: stored[name].astype(np.float32) for name in _ARRAYS}
                model = cls(
                    tuple(map(str, header["units"])),
                    voices,
                    training_seconds=float(header["seconds"]),
                    **arrays,
                )
                model._check()
            except (ValueError, TypeError, LookupError, EOFError, zipfile.BadZipFile, zlib.error) as error:
                raise CorpusError(
                    f"{path} is not an aligner model, or is damaged. Train a new one."
                ) from error
        return model

    def _check(self) -> None:
        states, size = FIRST_STATE + STATES * len(self.units), DIMENSIONS
        mixture = (len(self.weights), states)
        shapes = [(*mixture, size), (*mixture, size), mixture, (states,)]
        arrays = [*(getattr(self, name) for name in _ARRAYS), *self.speakers.values()]
        shapes += [(2, NUM_CEPSTRA)] * len(self.speakers)
        positive = [self.variances, self.weights + 1e-30, self.stay, 1 - self.stay]
        positive += [voice[1] for voice in self.speakers.values()]
        if [array.shape for array in arrays] != shapes or not all(np.isfinite(a).all() for a in arrays):
            raise ValueError("arrays of the wrong shape, or not finite")
        if min(array.min() for array in positive) <= 0:
            raise ValueError("a variance or a probability out of range")


def measure_speakers(examples: Iterable[TranscribedAudio]) -> dict[str, Floats]:
    clips: dict[str, list[Features]] = {}
    for example in examples:
        clips.setdefault(example.speaker, []).append(example.features)
    return {speaker: measure_voice(spoken) for speaker, spoken in clips.items()}


def log_densities(observed: Floats, coefficients: Floats) -> Floats:
    """[frames, states], less each frame's best. ``coefficients`` is [Gaussians, 79, states].

    A Gaussian's log density is linear in [1, x, x²].
    """
    scores = np.empty((len(observed), coefficients.shape[2]), np.float32)
    for start in range(0, len(observed), _BLOCK_FRAMES):
        block = slice(start, start + _BLOCK_FRAMES)
        parts, top = _expanded(observed[block]) @ coefficients, scores[block]
        if len(parts) == 1:
            top[:] = parts[0]
            continue
        _take_out_top(parts.reshape(len(parts), -1), top.reshape(-1))
        # NumPy's exp and log work on whole vectors, and numba's do not.
        total = np.exp(parts, out=parts).sum(axis=0)
        top += np.log(total, out=total)
    scores -= scores.max(axis=1, keepdims=True)
    return scores


@register_jitable  # type: ignore[untyped-decorator]
def _expand(observed: Floats) -> Floats:
    size = observed.shape[1]
    expanded = np.empty((len(observed), 1 + 2 * size), np.float32)
    for frame in range(len(observed)):
        row, values, squares = observed[frame], expanded[frame, 1:], expanded[frame, 1 + size :]
        expanded[frame, 0] = 1
        for place in range(size):
            values[place] = row[place]
            squares[place] = row[place] * row[place]
    return expanded


_expanded = compiled(f4[:, ::1])(_expand)  # For calls from Python.


@compiled(f4[:, ::1], f4[::1])
def _take_out_top(parts: Floats, top: Floats) -> None:
    """Move the largest of each column of ``parts`` into ``top``, so that the rest can be exponentiated."""
    for place in range(len(top)):
        top[place] = parts[0, place]
    for row in range(1, len(parts)):
        for place in range(len(top)):
            top[place] = max(top[place], parts[row, place])
    for row in range(len(parts)):
        for place in range(len(top)):
            parts[row, place] = max(parts[row, place] - top[place], np.float32(LEAST_SCORE))


@compiled(f4[:, ::1], f4[:, :, ::1], i8[::1], f4[:, ::1])
def weighted_sums(observed: Floats, coefficients: Floats, states: Ints, chances: Floats) -> Floats:
    """Sums of [1, x, x²], [states, Gaussians, 79]. ``coefficients`` is [all states, Gaussians, 79].

    A frame has a chance in only a few states, so this does far less work than a product of matrices.
    """
    _, gaussians, size = coefficients.shape
    sums = np.zeros((len(states), gaussians, size), np.float32)
    shares = np.ones(gaussians, np.float32)
    for start in range(0, len(observed), _BLOCK_FRAMES):
        expanded = _expand(observed[start : start + _BLOCK_FRAMES])
        for frame in range(len(expanded)):
            values, frame_chances = expanded[frame], chances[start + frame]
            for column in range(len(states)):
                if frame_chances[column] < 1e-3:
                    continue
                total = np.float32(1)
                if gaussians > 1:
                    state, top, total = states[column], np.float32(-np.inf), np.float32(0)
                    for gaussian in range(gaussians):
                        density = np.float32(0)
                        for place in range(size):
                            density += coefficients[state, gaussian, place] * values[place]
                        shares[gaussian], top = density, max(top, density)
                    for gaussian in range(gaussians):
                        shares[gaussian] = np.exp(max(shares[gaussian] - top, np.float32(LEAST_SCORE)))
                        total += shares[gaussian]
                for gaussian in range(gaussians):
                    weight = frame_chances[column] * shares[gaussian] / total
                    for place in range(size):
                        sums[column, gaussian, place] += weight * values[place]
    return sums
