"""Samples to spectra, before the logarithm: through the fused kernel where it serves, else through SciPy."""

from collections.abc import Hashable, Iterator
from functools import lru_cache
from typing import TYPE_CHECKING, Protocol

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from tts_corpus.audio import filters
from tts_corpus.audio.factors import suits_fft

if TYPE_CHECKING:
    from tts_corpus.audio.kernels.mel import Plan

Array = NDArray[np.float32]

_BLOCK_FRAMES = 64  # A block's frames and spectra stay in the processor's cache.


class SpectrumSettings(Hashable, Protocol):
    """What this module reads of a Recipe."""

    @property
    def n_fft(self) -> int: ...
    @property
    def hop_length(self) -> int: ...
    @property
    def win_length(self) -> int: ...
    @property
    def n_mels(self) -> int: ...
    @property
    def scale(self) -> float: ...
    @property
    def preemphasis(self) -> float: ...
    @property
    def padding(self) -> str: ...
    @property
    def window(self) -> str: ...
    @property
    def spectrum(self) -> str: ...
    @property
    def eps(self) -> float: ...
    @property
    def _edge_samples(self) -> int: ...
    def _filters(self) -> Array: ...


def mel_and_energy(recipe: SpectrumSettings, samples: Array) -> tuple[Array, Array]:
    """Filtered spectra [frames, n_mels], and the L2 norm of each frame's magnitudes [frames]."""
    if uses_kernel(recipe):
        return _fused(recipe, samples, filtered=True)
    weights = recipe._filters().T
    mels, energies = [], []
    for block in _spectra(recipe, samples):
        mels.append(block @ weights)
        squares = block.sum(axis=1) if recipe.spectrum == "power" else np.einsum("ij,ij->i", block, block)
        energies.append(np.sqrt(squares))
    return np.concatenate(mels), np.concatenate(energies)


def linear(recipe: SpectrumSettings, samples: Array) -> Array:
    """Magnitudes or powers, [frames, n_fft // 2 + 1]."""
    if uses_kernel(recipe):
        return _fused(recipe, samples, filtered=False)[0]
    return np.concatenate(list(_spectra(recipe, samples)))


def uses_kernel(recipe: SpectrumSettings) -> bool:
    return suits_fft(recipe.n_fft) and recipe.n_mels >= 8


def _padded_pieces(recipe: SpectrumSettings, samples: Array) -> list[Array]:
    if recipe.preemphasis and recipe.padding != "kaldi":
        samples = np.concatenate([samples[:1], samples[1:] - np.float32(recipe.preemphasis) * samples[:-1]])
    edge = recipe._edge_samples
    return [samples[edge:0:-1], samples, samples[-2 : -edge - 2 : -1]]


def _window(recipe: SpectrumSettings) -> Array:
    """As long as a frame (win_length for Kaldi, else n_fft), and scaled so that the samples need not be."""
    window = filters.window(recipe.window, recipe.win_length) * np.float32(recipe.scale)
    spare = 0 if recipe.padding == "kaldi" else recipe.n_fft - recipe.win_length
    return np.pad(window, (spare // 2, spare - spare // 2))


@lru_cache(maxsize=32)
def _plan(recipe: SpectrumSettings) -> tuple["Plan", int]:
    from tts_corpus.audio.kernels import mel

    window, magnitude = _window(recipe), recipe.spectrum == "magnitude"
    plan = mel.make_plan(
        np.pad(window, (0, recipe.n_fft - len(window))),
        recipe._filters(),
        hop=recipe.hop_length,
        kaldi_length=recipe.win_length if recipe.padding == "kaldi" else 0,
        emphasis=recipe.preemphasis,
        eps=recipe.eps if magnitude else 0.0,
        magnitude=magnitude,
    )
    return plan, len(window)


def _fused(recipe: SpectrumSettings, samples: Array, *, filtered: bool) -> tuple[Array, Array]:
    from tts_corpus.audio.kernels import mel  # Only now, since numba is slow to import.

    plan, frame_samples = _plan(recipe)
    pieces = _padded_pieces(recipe, samples)
    num_frames = 1 + (sum(map(len, pieces)) - frame_samples) // recipe.hop_length
    return mel.run(plan, pieces, num_frames, filtered=filtered)


def _spectra(recipe: SpectrumSettings, samples: Array) -> Iterator[Array]:
    from scipy.fft import rfft

    window = _window(recipe)
    padded = np.concatenate(_padded_pieces(recipe, samples))
    frames = sliding_window_view(padded, len(window))[:: recipe.hop_length]
    for start in range(0, len(frames), _BLOCK_FRAMES):
        block = frames[start : start + _BLOCK_FRAMES]
        if recipe.padding == "kaldi":
            block = block - block.mean(axis=1, keepdims=True)
            block -= np.float32(recipe.preemphasis) * np.concatenate([block[:, :1], block[:, :-1]], axis=1)
        parts = rfft(block * window, recipe.n_fft, overwrite_x=True).view(np.float32).ravel()
        np.square(parts, out=parts)
        power = (parts[::2] + parts[1::2]).reshape(len(block), -1)
        yield power if recipe.spectrum == "power" else np.sqrt(power + np.float32(recipe.eps))
