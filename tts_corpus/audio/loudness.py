"""Loudness as ITU-R BS.1770 defines it, and the peaks that limit a gain."""

from functools import cache
from typing import NamedTuple

import numpy as np
import soxr
from numpy.typing import NDArray

from tts_corpus.audio.decode import Samples

REVISION = 1  # Raise it whenever the same samples would give other numbers.

# Mean squares of the K-weighted sound.
Powers = NDArray[np.float32]

_OFFSET_DB = -0.691
_ABSOLUTE_GATE = 10 ** ((-70 - _OFFSET_DB) / 10)
_RELATIVE_GATE = 0.1
_FRAME_SECONDS = 0.01
_BLOCK_FRAMES, _HOP_FRAMES = 40, 10
_CLICK_FRAMES = 4  # The loudest sound of a sentence lasts longer than this, and a click does not.
_CLICK_RATIO = 2  # Of a click's amplitude to that of the loudest lasting sound.
_OVERSAMPLED_FRAMES, _OVERSAMPLING = 8, 4
_FLOOR_FRAMES = 5
_DIGITAL_SILENCE = 1e-11


class Level(NamedTuple):
    """What levelling needs to know of a clip. Peaks are shares of full scale."""

    blocks: Powers  # Without the clicks.
    peak: float  # The true peak, which may lie between two samples.
    speech_peak: float  # The same, unless that is a click's.


def loudness(samples: Samples, rate: int) -> float:
    """The integrated loudness of mono samples in LUFS, or -inf if all of them are below the gate."""
    return gated_loudness(_blocks(frame_powers(samples, rate))) if len(samples) else -np.inf


def gated_loudness(blocks: Powers) -> float:
    """The loudness of these blocks, which may be those of many clips."""
    blocks = blocks[blocks > _ABSOLUTE_GATE]
    if not len(blocks):
        return -np.inf
    return _lufs(blocks[blocks > _RELATIVE_GATE * blocks.mean(dtype=np.float64)].mean(dtype=np.float64))


def frame_powers(samples: Samples, rate: int) -> Powers:
    """One for each 10 ms."""
    from tts_corpus.audio.kernels.biquads import filtered_energies  # Only now, since numba is slow to import.

    edges = np.append(_frame_starts(len(samples), rate), len(samples))
    return np.asarray(filtered_energies(samples, _k_weighting(rate), edges) / np.diff(edges), np.float32)


def noise_floor(powers: Powers) -> float:
    """The level in LUFS of the quietest 50 ms, apart from digital silence. -inf if there is nothing else."""
    spans = powers[: len(powers) // _FLOOR_FRAMES * _FLOOR_FRAMES].reshape(-1, _FLOOR_FRAMES)
    sounding = np.sort(spans[spans.min(axis=1) > _DIGITAL_SILENCE].mean(axis=1))
    return _lufs(sounding[len(sounding) // 20]) if len(sounding) else -np.inf


def measure_level(samples: Samples, rate: int, powers: Powers) -> Level:
    """``powers`` are the ``frame_powers`` of the samples."""
    starts = _frame_starts(len(samples), rate)
    peaks = np.maximum.reduceat(np.abs(samples), starts)
    peak = _true_peak(samples, starts[np.argsort(peaks)[-_OVERSAMPLED_FRAMES:]], rate)
    lasting_peak = _lasting(peaks)
    is_click = peaks.max() > _CLICK_RATIO * lasting_peak
    usual = _lasting(powers)
    blocks = _blocks(np.where(powers > _CLICK_RATIO**2 * usual, np.float32(usual), powers))
    return Level(blocks, peak, lasting_peak if is_click else peak)


def _lufs(power: float) -> float:
    return float(10 * np.log10(power) + _OFFSET_DB)


def _frame_starts(num_samples: int, rate: int) -> NDArray[np.intp]:
    """The last frame takes what is left over."""
    size = max(1.0, rate * _FRAME_SECONDS)
    return (np.arange(max(1, int(num_samples / size))) * size).astype(np.intp)


def _blocks(powers: Powers) -> Powers:
    """Of 400 ms, one every 100 ms. A shorter clip, which the standard leaves open, is one block."""
    length = min(len(powers), _BLOCK_FRAMES)
    means = np.convolve(powers, np.full(length, 1 / length, np.float32), mode="valid")
    return np.asarray(means[::_HOP_FRAMES], np.float32)


def _lasting(values: NDArray[np.float32]) -> float:
    """The highest of the frames' values that no click can account for."""
    return float(np.sort(values)[-_CLICK_FRAMES - 1] if len(values) > 2 * _CLICK_FRAMES else values.max())


def _true_peak(samples: Samples, starts: NDArray[np.intp], rate: int) -> float:
    """Of the frames at ``starts``, each oversampled with a frame on either side."""
    size = int(rate * _FRAME_SECONDS) + 1
    places = starts[:, None] + np.arange(-size, 3 * size)
    excerpts = samples.take(places, mode="clip") * ((places >= 0) & (places < len(samples)))
    finer = soxr.resample(excerpts.ravel(), 1, _OVERSAMPLING, quality="HQ").reshape(len(starts), 4, -1)
    return float(max(np.abs(finer[:, 1:3]).max(), np.abs(excerpts).max()))


@cache
def _k_weighting(rate: int) -> NDArray[np.float64]:
    """The shelf and the high-pass filter, from analogue ones that give the standard's numbers at 48 kHz."""

    def poles(hertz: float, quality: float) -> tuple[float, NDArray[np.float64]]:
        k = np.tan(np.pi * min(hertz / rate, 0.45))
        return k, np.array([1 + k / quality + k * k, 2 * (k * k - 1), 1 - k / quality + k * k])

    quality, high = 0.7071752369554196, 10 ** (3.999843853973347 / 20)
    (k, shelf), middle = poles(1681.974450955533, quality), high**0.4996667741545416
    zeros = [high + middle * k / quality + k * k, 2 * (k * k - high), high - middle * k / quality + k * k]
    _, high_pass = poles(38.13547087602444, 0.5003270373238773)
    return np.array([np.append(zeros, shelf) / shelf[0], [1, -2, 1, *high_pass / high_pass[0]]])
