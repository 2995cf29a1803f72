"""Audio bytes to mono float32 samples: decoded, mixed down and resampled."""

import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import soxr
from numpy.typing import NDArray

from tts_corpus.audio import held
from tts_corpus.audio.containers import find_streams
from tts_corpus.audio.containers.stream import AudioInfo, Stream, check_rate
from tts_corpus.audio.decoders import BLOCK_SAMPLES, Block, Sound, open_sound
from tts_corpus.audio.splice import Data
from tts_corpus.runtime.errors import ClipError

__all__ = ["REVISION", "AudioInfo", "Samples", "audio_bytes", "decode", "load", "probe", "resample"]

# Raise it whenever the same file or span would give other samples, or be stored as other bytes.
REVISION = 2

_STREAMED_SAMPLES = 1 << 20  # Or bytes, where only a decoder can count the samples.
_MAX_VALUES = 10**9  # Samples times channels. A small file of silence can hold far more than memory does.

Samples = NDArray[np.float32]

# Float files may overshoot full scale a little. Far beyond it, they hold integers that nobody divided.
_MAX_PEAK = 16.0
# The power of the channels' sum, over the sum of their powers, is 2 for twins, 1 for strangers and 0 for
# a pair of which one is wired the wrong way round.
_CANCELLING, _NOT_OPPOSED = 0.25, 0.9
_AUDIBLE_POWER = 10 ** (-40 / 10)
_COMPARED_SAMPLES = 4096


def probe(data: Data, max_seconds: float | None = None) -> AudioInfo:
    """The length that ``decode`` gives, found without decoding where the file's structure tells it.

    Raises ClipError for data that is empty, cut short, too long or not audio.
    """
    streams = find_streams(data)
    if len(streams) == 1 and streams[0].info and not streams[0].needs_media:
        return checked(streams[0].info, max_seconds)
    with open_sound(streams) as sound:
        if sound.num_samples is not None:
            return checked(AudioInfo(sound.sample_rate, sound.channels, sound.num_samples), max_seconds)
        sound.skip(most_samples(sound.sample_rate, sound.channels, max_seconds) + 1)
        return checked(AudioInfo(sound.sample_rate, sound.channels, sound.position), max_seconds, whole=False)


def decode(data: Data) -> tuple[Samples, int]:
    """All the samples, in [-1, 1] at the file's own rate, with the channels mixed down. Raises ClipError."""
    return held.recall(data) or _mixed(data, find_streams(data))


def _mixed(data: Data, streams: list[Stream]) -> tuple[Samples, int]:
    block, sample_rate, _ = read_channels(streams)
    held.hold(data, samples := mixed_down(block), sample_rate)
    return samples, sample_rate


def check_flac(data: Data) -> None:
    """Raises ClipError for a FLAC file whose samples are damaged, which only decoding them all shows."""
    streams = find_streams(data)
    if streams[0].demuxer == "flac":
        with open_sound(streams) as sound:
            while len(sound.read(BLOCK_SAMPLES)):
                pass


def read_channels(streams: list[Stream], max_seconds: float | None = None) -> tuple[Block, int, int]:
    """All the samples, their rate and their depth in bits."""
    first = streams[0]
    if len(streams) == 1 and first.info and (start := first.pcm16_offset) is not None:
        info = checked(first.info, max_seconds)
        data, start = (first.data, start) if isinstance(first.data, bytes) else (first.data[start:], 0)
        values = np.frombuffer(data, "<i2", info.num_samples * info.channels, start)
        return values.reshape(-1, info.channels), info.sample_rate, 16
    with open_sound(streams) as sound:
        rate, channels = sound.sample_rate, sound.channels
        if sound.num_samples is not None:
            checked(AudioInfo(rate, channels, sound.num_samples), max_seconds)
        block = sound.read(sound.num_samples or most_samples(rate, channels, max_seconds) + 1)
    checked(AudioInfo(rate, channels, len(block)), max_seconds, whole=False)
    return block, rate, sound.bits


def resample(samples: Samples, rate: int, new_rate: int) -> Samples:
    if rate == new_rate:
        return samples
    resampled: Samples = soxr.resample(samples, rate, new_rate, quality="HQ")
    return resampled


def resample_blocks(blocks: Iterable[Samples], rate: int, new_rate: int, quality: str) -> Iterator[Samples]:
    """``resample`` for a sound that is never whole in memory. ``quality`` is soxr's."""
    resampler = soxr.ResampleStream(rate, new_rate, 1, quality=quality)
    yield from map(resampler.resample_chunk, blocks)
    yield resampler.resample_chunk(np.zeros(0, np.float32), last=True)


def load(data: Data, sample_rate: int) -> Samples:
    """``decode``, resampled to ``sample_rate``. Of a long clip, only the result is ever whole in memory."""
    if decoded := held.recall(data):
        return resample(*decoded, sample_rate)
    streams = find_streams(data)
    first = streams[0]
    if len(streams) == 1 and (first.info.num_samples if first.info else len(data)) > _STREAMED_SAMPLES:
        with open_sound(streams) as sound:
            found = _streamed(sound, sample_rate, None) if sound.num_samples else None
        if found and found[1] is not None:
            with open_sound(streams) as sound:
                found = _streamed(sound, sample_rate, found[1])
        if found:
            return found[0]
    return resample(*_mixed(data, streams), sample_rate)


def _streamed(sound: Sound, sample_rate: int, lone: int | None) -> tuple[Samples, int | None]:
    """The channel ``lone`` or the mean of all, and the lone channel that the sound turns out to have."""
    info = checked(AudioInfo(sound.sample_rate, sound.channels, sound.num_samples or 0), None)
    samples = np.empty(info.num_samples * sample_rate // info.sample_rate + 1, np.float32)
    compared, count = [], 0

    def blocks() -> Iterator[Samples]:
        for start in range(0, info.num_samples, BLOCK_SAMPLES):
            check_range(block := sound.read(BLOCK_SAMPLES))
            compared.append(compared_part(block, start, info.num_samples))
            yield mono(block, lone)

    is_at_rate = info.sample_rate == sample_rate
    for part in blocks() if is_at_rate else resample_blocks(blocks(), info.sample_rate, sample_rate, "HQ"):
        samples[count : count + len(part)] = part
        count += len(part)
    return samples[:count], lone_channel(np.concatenate(compared))


def audio_bytes(cell: Mapping[str, Any] | str | os.PathLike[str]) -> bytes:
    """The bytes of an undecoded ``Audio`` cell, which holds either them or a path."""
    if isinstance(cell, Mapping) and cell.get("bytes") is not None:
        return bytes(cell["bytes"])
    path = cell["path"] if isinstance(cell, Mapping) else cell
    try:
        with open(path, "rb") as file:
            return file.read()
    except OSError as error:
        raise ClipError("missing_audio", f"cannot read {path}: {error.strerror}") from error


def most_samples(sample_rate: int, channels: int, max_seconds: float | None) -> int:
    """The length of the longest clip that ``checked`` lets pass."""
    return int(
        min(_MAX_VALUES // channels, np.inf if max_seconds is None else max_seconds * sample_rate + 0.5)
    )


def checked(info: AudioInfo, max_seconds: float | None, *, whole: bool = True) -> AudioInfo:
    """``whole`` is False where decoding may have been stopped at the limit."""
    if info.num_samples == 0:
        raise ClipError("empty_audio", "the file has a header but no samples")
    check_rate(info.sample_rate)
    if max_seconds is not None and info.seconds > max_seconds:
        length = f"{info.seconds:.2f} s, " if whole else ""
        raise ClipError(
            "too_long",
            f"the clip is {length}over the limit of {max_seconds:g} s; "
            "split it with tts-corpus cut, or raise --max-seconds",
        )
    if info.num_samples * info.channels > _MAX_VALUES:
        raise ClipError("too_large", f"its channels hold over {_MAX_VALUES:,} samples in all; split it")
    return info


def mixed_down(block: Block) -> Samples:
    """The mean of the channels, or one of them where they cancel. Raises ClipError."""
    check_range(block)
    return mono(block, lone_channel(block))


def mono(block: Block, lone: int | None) -> Samples:
    """The channel ``lone``, or else the mean of all."""
    if lone is not None:
        block = block[:, lone : lone + 1]
    channels = block.shape[1]
    samples = block[:, 0].astype(np.float32)
    for channel in range(1, channels):
        samples += block[:, channel]
    samples *= np.float32(1 / channels / _full_scale(block))
    return samples


def check_range(block: Block) -> float:
    """The peak of floats, and 0 for integers. Raises ClipError for floats that are no sound."""
    peak = (
        float(np.maximum(block.max(initial=0), -block.min(initial=0))) if block.dtype == np.float32 else 0.0
    )
    if not np.isfinite(peak):
        raise ClipError("nan_samples", "the audio holds NaN or infinite samples; export it again")
    if peak > _MAX_PEAK:
        raise ClipError("out_of_range", f"the samples reach {peak:.0f}; scale them to [-1, 1]")
    return peak


def lone_channel(block: Block) -> int | None:
    """The channel to use if the mean would lose the sound: the first of those that are about the loudest."""
    if block.shape[1] == 1 or not len(block):
        return None
    each, together = _powers(block)
    return int(np.argmax(each > each.max() / 2)) if together < _CANCELLING * each.sum() else None


def compared_part(block: Block, start: int, num_samples: int) -> Block:
    """What ``lone_channel`` would look at in this block, which begins at ``start`` in a longer sound."""
    stride = _stride(num_samples)
    return block[-start % stride :: stride].copy()


def clearly_agree(excerpt: Block) -> bool:
    """Whether the channels hold sound here and do not oppose each other, as they would if miswired."""
    each, together = _powers(excerpt)
    return bool(each.max() > _AUDIBLE_POWER and together > _NOT_OPPOSED * each.sum())


def _powers(block: Block) -> tuple[NDArray[np.float64], float]:
    """Of each channel and of their sum, without any constant offset, from samples spread over the block."""
    spread = np.array(block[:: _stride(len(block))].T, np.float64, order="C")
    spread -= spread.mean(axis=1, keepdims=True)
    products = spread @ spread.T / (spread.shape[1] * _full_scale(block) ** 2)
    return products.diagonal(), float(products.sum())


def _stride(num_samples: int) -> int:
    return num_samples // _COMPARED_SAMPLES | 1


def _full_scale(block: Block) -> int:
    return 32768 if block.dtype == np.int16 else 1
