"""What can be measured in one clip's samples, with no text and no other clip."""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

Floats = NDArray[np.float32]

REVISION = 3  # Raise it whenever the same samples would give other numbers.

STEADY_DB = 6
_FLOOR_DB = -120.0
_FRAME_SECONDS = 0.032
_BLOCK_FRAMES = 128
_KEPT_FRAMES = 2048  # Of a longer clip, only so many spectra are held, evenly spaced.
_SPEECH_RANGE_DB = 35  # The weakest speech sounds lie about 30 dB below the vowels.
_SHORTEST_PAUSE_SECONDS = 0.15  # Longer than the closure of a stop.
_CLIFF_DB = 18
_MIRRORED = 0.22  # A correlation. Real speech stays near 0.1; a very regular synthetic voice can pass it.
_USUAL_RATES = (8000, 11025, 12000, 16000, 22050, 24000, 32000)

_PRINT_BAND_HERTZ = (120, 400, 900, 1800, 3400)  # Below what a telephone rate or a codec removes.
_PRINT_TIMES = 48
_PRINT_HERTZ = np.linspace(100, 2100, 64)
RHYTHM_SIZE = _PRINT_TIMES * (len(_PRINT_BAND_HERTZ) - 1)
PRINT_SIZE = RHYTHM_SIZE + len(_PRINT_HERTZ)


class Signal(NamedTuple):
    level_db: float  # What the loudest tenth of a second exceeds, so that a click does not count.
    loudness_lufs: float
    swing_db: float  # From the quieter frames to the louder. Speech rises and falls; hum and hiss do not.
    snr_db: float
    clipped_share: float
    bandwidth_hertz: float
    lead_seconds: float
    trail_seconds: float
    pause_seconds: float  # The longest pause inside the speech.
    pause_start_seconds: float
    speech_seconds: float
    spread_seconds: float  # The standard deviation of the energy in time. Padding leaves it as it is.


def measure(samples: Floats, rate: int) -> tuple[Signal, NDArray[np.int8]]:
    """Measure mono samples. The second value is a fingerprint that survives re-encoding, gain and padding."""
    size, hertz, window, weights = _tables(rate)
    hop, seconds = size // 2, len(samples) / rate
    padded = np.pad(samples, (0, max(0, size - len(samples))))
    bands, spectra = _analyse(sliding_window_view(padded, size)[::hop], window, weights)
    step, levels = hop / rate, _db(bands[:, 0])
    level = float(np.sort(levels)[-min(len(levels), round(0.1 / step))])

    # Digital silence is an editor's padding, and says nothing of the room.
    power = spectra @ weights[:, 0]
    spectra = spectra[power >= min(1e-10, power.max())]
    ordered = np.sort(spectra, axis=0)
    # Speech leaves each frequency now and then, even with no pause.
    # The lowest tenth of noise's power lies below 0.105 of its mean.
    noise = float(_db(ordered[len(ordered) // 10] @ weights[:, 0] / 0.105))
    sounding = _db(spectra @ weights[:, 0])
    swing = float(level - np.quantile(sounding, 0.1))
    active = levels >= min(max(level - _SPEECH_RANGE_DB, noise + 6), level - STEADY_DB)

    start, end, pauses = _pauses(active, step)
    longest = max(pauses, key=lambda pause: pause[1], default=(0.0, 0.0))
    spread, fingerprint = _fingerprint(bands[:, 2:], np.interp(_PRINT_HERTZ, hertz, spectra.mean(axis=0)))
    signal = Signal(
        level_db=level,
        loudness_lufs=_loudness(bands[:, 1], step),
        swing_db=swing,
        snr_db=float(_db(bands[active, 0].mean())) - noise,
        clipped_share=_clipped_share(samples, swing > STEADY_DB),
        bandwidth_hertz=min(_cliff(_db(ordered[len(ordered) * 19 // 20]), hertz), _mirror(spectra, hertz)),
        lead_seconds=start,
        trail_seconds=max(0.0, seconds - end),
        pause_seconds=longest[1],
        pause_start_seconds=longest[0],
        speech_seconds=end - start - sum(length for _, length in pauses),
        spread_seconds=spread * step,
    )
    return signal, fingerprint


def _db(power: Floats) -> Floats:
    decibels: Floats = 10 * np.log10(power + np.float32(1e-16))
    return decibels


@cache
def _tables(rate: int) -> tuple[int, NDArray[np.float64], Floats, Floats]:
    """The frame size, each bin's frequency, the window, and weights [bins, 6]: plain, K and four bands."""
    from scipy.fft import next_fast_len

    size = 2 * next_fast_len(max(16, round(rate * _FRAME_SECONDS / 2)))
    hertz = np.fft.rfftfreq(size, 1 / rate).astype(np.float64)
    window = np.kaiser(size, 9)  # It leaks little enough to show an empty band beside a full one.
    window *= np.sqrt(2 / size / np.square(window).sum())
    # The two filters of ITU-R BS.1770, which gives them for 48 kHz.
    z = np.exp(2j * np.pi * np.minimum(hertz, 24000) / 48000)
    shelf = np.polyval([1.53512486, -2.69169619, 1.19839281], z) / np.polyval([1, -1.69065929, 0.73248077], z)
    high_pass = np.polyval([1, -2, 1], z) / np.polyval([1, -1.99004745, 0.99007225], z)
    above = [np.clip((hertz - edge) / 100 + 0.5, 0, 1) for edge in _PRINT_BAND_HERTZ]
    weights = np.stack([hertz > 45, np.abs(shelf * high_pass) ** 2, *-np.diff(above, axis=0)], axis=1)
    return size, hertz, window.astype(np.float32), weights.astype(np.float32)


def _analyse(frames: Floats, window: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The weighted powers of every frame, and the power spectra of up to ``_KEPT_FRAMES`` of them."""
    from scipy.fft import rfft

    stride = -(-len(frames) // _KEPT_FRAMES)
    bands, spectra = [], []
    for start in range(0, len(frames), _BLOCK_FRAMES):
        block = frames[start : start + _BLOCK_FRAMES]
        block = (block - (block @ window)[:, None] / window.sum()) * window  # An offset is no sound.
        power = np.square(np.abs(rfft(block, overwrite_x=True)))
        bands.append(power @ weights)
        spectra.append(power[-start % stride :: stride].copy())
    return np.concatenate(bands), np.concatenate(spectra)


def _loudness(weighted: Floats, step: float) -> float:
    """Integrated loudness: blocks of 400 ms, gated 10 dB below their mean."""
    length = min(len(weighted), round(0.4 / step))
    blocks = np.convolve(weighted, np.full(length, 1 / length), mode="valid")
    return max(_FLOOR_DB, float(_db(blocks[blocks >= blocks.mean() / 10].mean())) - 0.691)


def _pauses(active: NDArray[np.bool_], step: float) -> tuple[float, float, list[tuple[float, float]]]:
    """When the speech starts and ends, and the start and length of each pause between."""
    runs = np.flatnonzero(np.diff(active, prepend=False, append=False)).reshape(-1, 2)
    lasting = runs[runs[:, 1] - runs[:, 0] > 3]  # A click does not end a pause.
    times = ((lasting if len(lasting) else runs) + 0.5) * step
    gaps = zip(times[:-1, 1].tolist(), (times[1:, 0] - times[:-1, 1]).tolist(), strict=True)
    return float(times[0, 0]), float(times[-1, 1]), [gap for gap in gaps if gap[1] >= _SHORTEST_PAUSE_SECONDS]


def _clipped_share(samples: Floats, varied: bool) -> float:
    """The share of samples at a ceiling of any height: a clipped take is often turned down later."""
    flat = piled = 0
    for side in (samples, -samples):
        if (peak := float(side.max())) < 0.004:  # So few steps of 16-bit audio repeat by chance.
            continue
        at_peak = side >= peak - 1e-5
        if (at_peak[2:] & at_peak[1:-1] & at_peak[:-2]).any():
            flat += int(np.count_nonzero(at_peak))
        # Resampling and codecs ripple a flat top, but leave a heap where higher samples should be rarer.
        counts = np.histogram(side[side > 0.4 * peak], 12, (0.4 * peak, peak))[0]
        heaps = np.flatnonzero(counts > 2 * np.minimum.accumulate(counts) + 50)
        if varied and len(heaps):
            piled += int(counts[heaps[0] :].sum())
    # One held vowel can make a small heap of its own.
    return (flat or (piled if piled > len(samples) / 200 else 0)) / len(samples)


def _cliff(spectrum_db: Floats, hertz: NDArray[np.float64]) -> float:
    """The lowest frequency at which the spectrum falls steeply and for good; else half the sample rate."""
    smooth = np.convolve(np.pad(spectrum_db, 2, mode="edge"), np.full(5, 0.2), mode="valid")
    beyond = np.maximum.accumulate(smooth[::-1])[::-1]
    bins = np.arange(np.searchsorted(hertz, 2500), len(hertz))
    drops = beyond[(bins * 0.88).astype(int)] - beyond[bins]
    if not len(bins) or drops.max() < _CLIFF_DB:
        return float(hertz[-1])
    foot = bins[drops.argmax()]
    return float(hertz[np.argmax(beyond <= beyond[foot] + 6)])


def _mirror(spectra: Floats, hertz: NDArray[np.float64]) -> float:
    """A crude resampler leaves no cliff, but mirrors the spectrum about half the old rate. Find that axis."""
    loudest = spectra[np.argsort(spectra.sum(axis=1))[-64:]]
    for rate in _USUAL_RATES:
        twice, width = round(rate / hertz[1]), round(1500 / hertz[1])
        if rate / 2 + 1600 > hertz[-1] or len(loudest) < 32:
            break
        above = np.arange(twice // 2 + 4, twice // 2 + width)
        ripples = [np.diff(np.sqrt(_shares(loudest[:, bins])), axis=1) for bins in (above, twice - above)]
        first, second = (_unit(ripple - ripple.mean(axis=0)) for ripple in ripples)
        if first @ second > _MIRRORED:
            return rate / 2
    return float(hertz[-1])


def _shares(power: Floats) -> Floats:
    shares: Floats = power / (power.sum(axis=1, keepdims=True) + np.float32(1e-20))
    return shares


def _fingerprint(bands: Floats, spectrum: NDArray[np.float64]) -> tuple[float, NDArray[np.int8]]:
    """The spread in frames; and the rhythm of four bands about the centre, then the voice's spectrum."""
    energy = bands.sum(axis=1, dtype=np.float64) + 1e-20
    frames = np.arange(len(energy))
    centre = np.average(frames, weights=energy)
    spread = float(np.sqrt(np.average((frames - centre) ** 2, weights=energy)))
    edges = centre + spread * np.linspace(-1.6, 1.6, _PRINT_TIMES + 1)
    totals = np.cumsum(np.sqrt(bands), axis=0, dtype=np.float64)
    rhythm = np.sqrt(np.abs(np.diff([np.interp(edges, frames + 0.5, total) for total in totals.T])))
    parts = (
        rhythm - rhythm.mean(axis=1, keepdims=True),
        np.diff(spectrum**0.25, prepend=spectrum[0] ** 0.25),
    )
    scaled = [part.ravel() * 127 / (np.abs(part).max() + 1e-20) for part in parts]
    return spread, np.round(np.concatenate(scaled)).astype(np.int8)


def _unit(values: Floats) -> Floats:
    unit: Floats = values.ravel() / (np.linalg.norm(values) + np.float32(1e-20))
    return unit
