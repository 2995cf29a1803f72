"""Pitch on a recipe's own frames, and means of frame values over tokens."""

from functools import cache
from importlib.metadata import PackageNotFoundError, version
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tts_corpus.audio.decode import resample
from tts_corpus.errors import OptionError
from tts_corpus.extras import require

REVISION = 1  # Raise it when the same tracker would give other numbers, beyond rounding.

_VOICED_CONFIDENCE = 0.5  # The tracker is calibrated to this.
_TRACKER_STEP_SECONDS = 0.016
_PEAK = 0.5
_SILENT_PEAK = 1e-4  # Three steps of 16-bit audio.


@cache
def _tracker() -> Any:
    return require("swift_f0", "pitch").SwiftF0(threads=1, spin=False)


def _track(
    samples: NDArray[np.float32], sample_rate: int, gain: np.float32
) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """Hz and voicing at each of the tracker's steps."""
    from tts_corpus.audio import swift  # Only now, since numba is slow to import.

    if model := swift.installed_model():
        return model.track(resample(samples, sample_rate, swift.SAMPLE_RATE), gain)
    track = _tracker().detect(samples * gain, sample_rate)  # A later release may bring another model.
    return track.pitch_hz, track.confidence >= _VOICED_CONFIDENCE


def tracker_version() -> str:
    """What decides ``pitch`` besides its arguments, for cache keys. Raises CorpusError without the extra."""
    try:
        release = version("swift-f0")
    except PackageNotFoundError:
        release = require("swift_f0", "pitch").__version__
    return f"swift-f0 {release}, revision {REVISION}"


def pitch(samples: NDArray[np.float32], sample_rate: int, centres: ArrayLike) -> NDArray[np.float32]:
    """float32 Hz (47 to 2093) at each of the sample positions ``centres``, and 0 where it is unvoiced.

    ``samples`` is mono and finite. A centre outside the clip takes the value at the nearer end.
    """
    seconds = np.asarray(centres, np.float64) / sample_rate
    peak = max(samples.max(initial=0), -samples.min(initial=0))
    if len(samples) < _TRACKER_STEP_SECONDS * sample_rate or peak < _SILENT_PEAK:
        return np.zeros(len(seconds), np.float32)
    # The tracker calls anything below a fixed level silence, so a quiet recording would lose its voicing.
    hertz, voiced = _track(samples, sample_rate, np.float32(_PEAK / peak))
    steps = np.arange(len(hertz)) * _TRACKER_STEP_SECONDS
    # Weighting by voicing keeps an unvoiced neighbour's meaningless pitch out of the interpolation.
    weight = np.interp(seconds, steps, voiced)
    weighted = np.interp(seconds, steps, np.where(voiced, hertz, 0))
    return np.where(weight >= 0.5, weighted / np.maximum(weight, 0.5), 0).astype(np.float32)


def token_means(values: ArrayLike, durations: ArrayLike, *, fill_unvoiced: bool) -> NDArray[np.float32]:
    """float32 [tokens]: the mean of ``values`` [frames] over each token's frames, or 0 if it has none.

    With ``fill_unvoiced``, zeros are first filled linearly, holding the nearest other value at the ends.
    Raises OptionError unless the durations sum to the number of frames.
    """
    frames, lengths = np.asarray(values, np.float64), np.asarray(durations, np.int64)
    if lengths.sum() != len(frames) or (lengths < 0).any():
        raise OptionError(
            f"Durations must be at least 0 and sum to {len(frames)} frames, not {lengths.sum()}."
        )
    if fill_unvoiced and len(voiced := np.flatnonzero(frames)):
        frames = np.interp(np.arange(len(frames)), voiced, frames[voiced])
    sums = np.bincount(np.repeat(np.arange(len(lengths)), lengths), frames, len(lengths))
    return (sums / np.maximum(lengths, 1)).astype(np.float32)
