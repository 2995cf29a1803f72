"""Windows and mel filter banks. Made here because importing librosa's takes longer than a small build."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

_SLANEY_STEP = np.log(6.4) / 27


@lru_cache(maxsize=32)
def window(kind: str, length: int) -> NDArray[np.float32]:
    period = length if kind == "hann" else length - 1
    hann = 0.5 - 0.5 * np.cos(2 * np.pi * np.arange(length) / period)
    return _frozen(hann**0.85 if kind == "povey" else hann)


@lru_cache(maxsize=32)
def mel_filters(
    sample_rate: int, n_fft: int, n_mels: int, fmin: float, fmax: float, scale: str, area: bool
) -> NDArray[np.float32]:
    """Triangles, [n_mels, n_fft // 2 + 1]. Kaldi's sides are straight in mel, the others' in Hz."""
    bins = np.arange(n_fft // 2 + 1) * sample_rate / n_fft
    low, high = _to_mel(np.array([fmin, fmax], dtype=np.float64), scale)
    mels = np.linspace(low, high, n_mels + 2)
    hertz = _to_hertz(mels, scale)
    corners, places = (mels, _to_mel(bins, scale)) if scale == "kaldi" else (hertz, bins)
    left, centre, right = corners[:-2, None], corners[1:-1, None], corners[2:, None]
    weights = np.maximum(
        0, np.minimum((places - left) / (centre - left), (right - places) / (right - centre))
    )
    if area:
        weights *= 2 / (hertz[2:] - hertz[:-2])[:, None]
    return _frozen(weights)


def _to_mel(hertz: NDArray[np.float64], scale: str) -> NDArray[np.float64]:
    if scale == "slaney":
        return np.where(
            hertz < 1000, hertz * 3 / 200, 15 + np.log(np.maximum(hertz, 1) / 1000) / _SLANEY_STEP
        )
    # HTK's scale and Kaldi's differ by a constant factor, which evenly spaced points do not feel.
    return np.log1p(hertz / 700)


def _to_hertz(mels: NDArray[np.float64], scale: str) -> NDArray[np.float64]:
    if scale == "slaney":
        return np.where(mels < 15, mels * 200 / 3, 1000 * np.exp((mels - 15) * _SLANEY_STEP))
    return 700 * np.expm1(mels)


def _frozen(values: NDArray[np.float64]) -> NDArray[np.float32]:
    """These arrays are cached and shared, so nobody may write to them."""
    single = values.astype(np.float32)
    single.flags.writeable = False
    return single
