"""Samples to spectra, before the logarithm."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from tts_corpus.audio import filters

if TYPE_CHECKING:
    from tts_corpus.audio.recipe import Recipe

Array = NDArray[np.float32]

_BLOCK_FRAMES = 64  # A block's frames and spectra stay in the processor's cache.


def mel_and_energy(recipe: "Recipe", samples: Array) -> tuple[Array, Array]:
    """Filtered spectra [frames, n_mels], and the L2 norm of each frame's magnitudes [frames]."""
    weights = recipe.filters().T
    mels, energies = [], []
    for block in _spectra(recipe, samples):
        mels.append(block @ weights)
        squares = block.sum(axis=1) if recipe.spectrum == "power" else np.einsum("ij,ij->i", block, block)
        energies.append(np.sqrt(squares))
    return np.concatenate(mels), np.concatenate(energies)


def linear(recipe: "Recipe", samples: Array) -> Array:
    """Magnitudes or powers, [frames, n_fft // 2 + 1]."""
    return np.concatenate(list(_spectra(recipe, samples)))


def _padded(recipe: "Recipe", samples: Array) -> Array:
    if recipe.scale != 1:
        samples = samples * np.float32(recipe.scale)
    if recipe.preemphasis and recipe.padding != "kaldi":
        samples = np.concatenate([samples[:1], samples[1:] - np.float32(recipe.preemphasis) * samples[:-1]])
    edge = recipe.edge_samples
    return np.concatenate([samples[edge:0:-1], samples, samples[-2 : -edge - 2 : -1]])


def _spectra(recipe: "Recipe", samples: Array) -> Iterator[Array]:
    from scipy.fft import rfft

    window = filters.window(recipe.window, recipe.win_length)
    if recipe.padding != "kaldi":
        left = (recipe.n_fft - recipe.win_length) // 2
        window = np.pad(window, (left, recipe.n_fft - recipe.win_length - left))
    frames = sliding_window_view(_padded(recipe, samples), len(window))[:: recipe.hop_length]
    for start in range(0, len(frames), _BLOCK_FRAMES):
        block = frames[start : start + _BLOCK_FRAMES]
        if recipe.padding == "kaldi":
            block = block - block.mean(axis=1, keepdims=True)
            block -= np.float32(recipe.preemphasis) * np.concatenate([block[:, :1], block[:, :-1]], axis=1)
        bins = rfft(block * window, recipe.n_fft, overwrite_x=True)
        power = np.square(bins.real) + np.square(bins.imag)
        yield power if recipe.spectrum == "power" else np.sqrt(power + np.float32(recipe.eps))
