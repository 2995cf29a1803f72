"""A recording's loudness over time, by which it is known again under any tags, format or sample rate.

A digest of the samples would not do: two decoders give one MP3 file different samples, and may start it at
different times.
"""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from itertools import islice
from pathlib import Path

import numpy as np
import soxr
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from tts_corpus.audio.containers import find_streams
from tts_corpus.audio.containers.stream import as_clip_errors, check_rate
from tts_corpus.audio.decode import Samples, mixed_down, resample_blocks
from tts_corpus.audio.decoders import BLOCK_SAMPLES, TIMED, Ffmpeg, open_sound, uninterrupted
from tts_corpus.audio.splice import FileBytes
from tts_corpus.audio.storing import MIN_SAMPLE_RATE
from tts_corpus.runtime.errors import ClipError
from tts_corpus.runtime.progress import Advance

# One byte for each 10 ms, in half decibels above _SILENCE_DB. The folders of cut store it, so it is fixed.
Envelope = NDArray[np.uint8]
FRAMES_PER_SECOND = 100

_SIGNAL_RATE, _BAND_RATE = 16_000, 4000  # Every codec keeps the band below 2 kHz.
_SILENCE_DB, _WINDOW_FRAMES = -110, 5
_COMPARED_DB = 35  # Below the loud parts. Lower down, codecs add and remove noise.
# A codec moves a level this far, and further only in a few frames out of any quarter of a second.
_CODEC_DB, _FEW_FRAMES, _STRETCH_FRAMES = 3, 7, 25
# With less speech than this, two takes may be as alike as two encodings, so only rounding is allowed for.
_TELLING_FRAMES, _ROUNDING_DB = 200, 0.5
# A pause is this far below the loud parts of a clip, and the clip's speech begins and ends this near to it.
_PAUSE_DB, _SPEECH_DB, _NEAR_FRAMES = 8, 25, 70
_BLOCK_SECONDS, _OPENING_BLOCKS = 10, 3
_AUDIBLE_DB = -50  # Of fainter sound, a codec may keep little.
_MISFIT_SHARE = 0.05  # A few pauses of a real reading are too short to show.


def signal_blocks(path: Path, advance: Advance = lambda _: None) -> Iterator[Samples]:
    """The recording in mono at 16 kHz, on the clock by which a build reads spans. Raises ClipError.

    ``advance`` is told the bytes that have been read.
    """
    with open(path, "rb") as file, open_sound(find_streams(FileBytes(file))) as sound:
        check_rate(sound.sample_rate, MIN_SAMPLE_RATE)

        def blocks() -> Iterator[Samples]:
            done = 0
            while len(block := sound.read(_BLOCK_SECONDS * sound.sample_rate)):
                advance(file.tell() - done)
                done = file.tell()
                yield mixed_down(block)
            advance(path.stat().st_size - done)

        yield from resample_blocks(blocks(), sound.sample_rate, _SIGNAL_RATE, "MQ")


def timeline_moves(path: Path) -> list[tuple[float, float]]:
    """Where the file's timeline moves its sound, in seconds of its packets laid end to end, and by how much.

    Release 0.1.0 counted time in that way. Of a damaged file, they are the moves before the damage.
    """
    moves, before = list[tuple[float, float]](), 0.0
    with suppress(ClipError), as_clip_errors(), open(path, "rb") as file:
        for stream in (stream for stream in find_streams(FileBytes(file)) if stream.demuxer in TIMED):
            with ExitStack() as stack:
                decoder, count = Ffmpeg(stream, stack), -1
                while count:
                    with uninterrupted():
                        count = len(decoder.read(BLOCK_SAMPLES))
                    moves += [(before + place, seconds) for place, seconds in decoder.timeline.moves]
                    decoder.timeline.moves.clear()
                before += decoder.timeline.num_decoded / decoder.sample_rate
    return moves


class EnvelopeMeter:
    """Measures the blocks of ``signal_blocks`` on their way to other work."""

    def __init__(self) -> None:
        self._resampler = soxr.ResampleStream(_SIGNAL_RATE, _BAND_RATE, 1, quality="MQ")
        self._held = np.zeros(0, np.float32)
        self._powers: list[Samples] = []

    def add(self, block: Samples, *, last: bool = False) -> Samples:
        band = np.concatenate([self._held, self._resampler.resample_chunk(block, last=last)])
        hop = _BAND_RATE // FRAMES_PER_SECOND
        whole, self._held = np.split(band, [len(band) // hop * hop])
        self._powers.append(whole.reshape(-1, hop).var(axis=1))
        return block

    def finish(self) -> Envelope:
        self.add(np.zeros(0, np.float32), last=True)
        if not len(powers := np.concatenate(self._powers)):
            return np.zeros(0, np.uint8)
        decibels = 10 * np.log10(_windows(powers, _WINDOW_FRAMES).mean(axis=1) + 1e-20)
        envelope: Envelope = (2 * (decibels - _SILENCE_DB)).round().clip(0, 255).astype(np.uint8)
        return envelope


def envelope_of(path: Path, advance: Advance = lambda _: None) -> Envelope:
    """Raises ClipError."""
    return _measured(signal_blocks(path, advance))


def opening_of(path: Path) -> Envelope:
    """The envelope of about the first half minute. Raises ClipError."""
    return _measured(islice(signal_blocks(path), _OPENING_BLOCKS))


def _measured(blocks: Iterator[Samples]) -> Envelope:
    meter = EnvelopeMeter()
    for block in blocks:
        meter.add(block)
    return meter.finish()


def open_differently(one: Envelope, other: Envelope, most_shift: int) -> bool:
    """Whether both openings hold sound that rises and falls, and plainly not the same."""
    length = min(len(one), len(other), _OPENING_BLOCKS * _BLOCK_SECONDS * FRAMES_PER_SECOND)
    if length < _TELLING_FRAMES + 2 * most_shift:
        return False
    levels = [envelope[:length] / 2 for envelope in (one, other)]
    if min(map(_loud_level, levels)) + _SILENCE_DB < _AUDIBLE_DB:
        return False
    first, second = (np.maximum(part, _loud_level(part) - _COMPARED_DB) for part in levels)
    first = first[most_shift : length - most_shift]
    differences = (sliding_window_view(second, len(first)) - first).std(axis=1)
    return bool(differences.min() > max(2 * _CODEC_DB, first.std() / 2))


def shift_between(old: Envelope, new: Envelope) -> int | None:
    """How many frames later the sound of ``old`` comes in ``new``, or None if ``new`` has other sound.

    ``new`` may be louder or softer, may lack the start or the end of ``old``, and may add silence there.
    """
    if not (len(old) and len(new)):
        return None
    if _is_same_sound(old, new, 0):
        return 0
    shift = _likeliest_shift(old, new)
    return shift if _is_same_sound(old, new, shift) else None


def lie_between_pauses(spans: Sequence[tuple[float, float]], envelope: Envelope) -> bool:
    """Whether nearly every span, in seconds, holds sound that starts and stops just inside its edges."""
    misfits = sum(not _lies_between_pauses(span, envelope) for span in spans)
    return misfits <= _MISFIT_SHARE * len(spans)


def _lies_between_pauses(span: tuple[float, float], envelope: Envelope) -> bool:
    start, end = (round(seconds * FRAMES_PER_SECOND) for seconds in span)
    if not len(levels := envelope[start:end] / 2):
        return False
    loud = _loud_level(levels)
    edges = [levels[0]] * (start > 0) + [levels[-1]] * (end < len(envelope) - 1)
    inside = min(levels[:_NEAR_FRAMES].max(), levels[-_NEAR_FRAMES:].max())
    return bool(inside >= loud - _SPEECH_DB) and all(level <= loud - _PAUSE_DB for level in edges)


def _is_same_sound(old: Envelope, new: Envelope, shift: int) -> bool:
    padded = np.pad(old, (max(shift, 0), len(new)))
    before, after = padded[max(-shift, 0) :][: len(new)] / 2, new / 2
    floor = _loud_level(old / 2) - _COMPARED_DB
    if not (is_loud := before > floor).any():
        return False
    gain = np.median((after - before)[is_loud])
    before, after = np.maximum(before, floor), np.maximum(after - gain, floor)
    # Each frame is compared with its neighbours too, since the true shift may lie between two frames.
    excess = np.maximum(before - _windows(after, 3).max(axis=1), after - _windows(before, 3).max(axis=1))
    allowed = _CODEC_DB if np.count_nonzero(is_loud) >= _TELLING_FRAMES else _ROUNDING_DB
    return bool(np.convolve(excess > allowed, np.ones(_STRETCH_FRAMES)).max() <= _FEW_FRAMES)


def _likeliest_shift(old: Envelope, new: Envelope) -> int:
    """The shift with the least squared difference over the length of ``new``."""
    before, after = (np.maximum(e / 2 - _loud_level(e / 2) + _COMPARED_DB, 0) for e in (old, new))
    before = np.pad(before, len(new))
    size = 1 << len(before).bit_length()
    products = np.fft.irfft(np.fft.rfft(before, size) * np.fft.rfft(after, size).conj())
    sums = np.cumsum(np.square(before))
    squares = sums[len(new) :] - sums[: -len(new)]  # Of the window that starts one frame later.
    return len(new) - 1 - int(np.argmin(squares - 2 * products[1 : len(squares) + 1]))


def _loud_level(levels: NDArray[np.floating]) -> float:
    """Among the frames with any sound, so that long silences do not lower it."""
    return float(np.quantile(levels[levels >= levels.max() - 2 * _COMPARED_DB], 0.95))


def _windows(values: np.ndarray, width: int) -> np.ndarray:
    """The ``width`` values around each."""
    return sliding_window_view(np.pad(values, width // 2, mode="edge"), width)
