"""Audio bytes to mono float32 samples."""

import io
import os
import re
import struct
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import soundfile
import soxr
from numpy.typing import NDArray

from tts_corpus.errors import ClipError

Samples = NDArray[np.float32]

# What recorders and pipes write for a length that they do not know yet.
_UNKNOWN_WAV_SIZES = (0x7FFFF000, 0x7FFFFFFF, 0x80000000, 0xFFFFFFFF)
_OTHER_CONTAINERS = ("RF64", "W64", "AIFF", "AU")
# Float files may overshoot full scale a little. Far beyond it, they hold integers that nobody divided.
_MAX_PEAK = 16.0


@dataclass(frozen=True, slots=True)
class AudioInfo:
    sample_rate: int
    channels: int
    num_samples: int

    @property
    def seconds(self) -> float:
        return self.num_samples / self.sample_rate


def probe(data: bytes, max_seconds: float | None = None) -> AudioInfo:
    """Read the header. Raises ClipError for bytes that are empty, cut short, too long or not audio."""
    if plain := _plain_wav(data):
        return _checked(plain[0], max_seconds)
    with _opened(data) as file:
        info = _checked(AudioInfo(file.samplerate, file.channels, file.frames), max_seconds)
        if _length_is_a_guess(file, data):
            info = _checked(AudioInfo(file.samplerate, file.channels, len(file.read(dtype="int16"))), None)
    return info


def refuse_long_file(path: str, max_seconds: float) -> None:
    """Raise ClipError if the header alone shows that the file is too long or not audio."""
    with _opened(path) as file:
        _checked(AudioInfo(file.samplerate, file.channels, file.frames), max_seconds)


def decode(data: bytes) -> tuple[Samples, int]:
    """Samples in [-1, 1] at the file's own rate, with the channels averaged. Raises ClipError."""
    if plain := _plain_wav(data):
        info, start = _checked(plain[0], None), plain[1]
        stored = np.frombuffer(data, "<i2", info.num_samples * info.channels, start)
        return mixed_down(stored.reshape(-1, info.channels)), info.sample_rate
    with _opened(data) as file:
        info = _checked(AudioInfo(file.samplerate, file.channels, file.frames), None)
        # libsndfile hands over 16-bit samples three times faster than it converts them.
        stored = file.read(dtype="int16" if file.subtype == "PCM_16" else "float32", always_2d=True)
        if len(stored) < info.num_samples and not _length_is_a_guess(file, data):
            raise _truncated(f"the header promises {info.num_samples} samples but {len(stored)} are there")
    return mixed_down(stored), info.sample_rate


def mixed_down(stored: NDArray[Any]) -> Samples:
    """The mean of [samples, channels] of int16 or float32. Raises ClipError for floats that are no sound."""
    if stored.dtype == np.float32:
        peak = float(np.abs(stored).max(initial=0))
        if not np.isfinite(peak):
            raise ClipError("nan_samples", "the audio holds NaN or infinite samples; export it again")
        if peak > _MAX_PEAK:
            raise ClipError("out_of_range", f"the samples reach {peak:.0f}; scale them to [-1, 1]")
    channels = stored.shape[1]
    samples = stored[:, 0].astype(np.float32)
    for channel in range(1, channels):
        samples += stored[:, channel]
    samples *= np.float32(1 / channels / (32768 if stored.dtype == np.int16 else 1))
    return samples


def resample(samples: Samples, rate: int, new_rate: int) -> Samples:
    if rate == new_rate:
        return samples
    resampled: Samples = soxr.resample(samples, rate, new_rate, quality="HQ")
    return resampled


def load(data: bytes, sample_rate: int) -> Samples:
    """``decode``, resampled to ``sample_rate``."""
    return resample(*decode(data), sample_rate)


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


def _checked(info: AudioInfo, max_seconds: float | None) -> AudioInfo:
    if info.num_samples == 0:
        raise ClipError("empty_audio", "the file has a header but no samples")
    if max_seconds is not None and info.seconds > max_seconds:
        raise ClipError(
            "too_long",
            f"the header gives {info.seconds:.2f} s, over the limit of {max_seconds:g} s; "
            "split the clip or raise --max-seconds",
        )
    return info


def _truncated(found: str) -> ClipError:
    return ClipError("truncated_audio", f"the file is cut short or damaged: {found}; copy it again")


@contextmanager
def _opened(source: bytes | str) -> Iterator[soundfile.SoundFile]:
    if not source:
        raise ClipError("empty_audio", "the file has 0 bytes")
    if isinstance(source, bytes) and source.startswith(b"OggS") and not _ogg_is_whole(source):
        raise _truncated("its last Ogg page is missing")
    try:
        file = soundfile.SoundFile(io.BytesIO(source) if isinstance(source, bytes) else source)
    except soundfile.LibsndfileError as error:
        raise ClipError("not_audio", "the file is not readable as WAV, FLAC, MP3 or Ogg") from error
    try:
        with file:
            if isinstance(source, bytes) and _holds_less_than_declared(file, source):
                raise _truncated("its header promises more samples than are there")
            yield file
    except soundfile.LibsndfileError as error:
        raise _truncated(f"decoding stopped ({error.error_string.rstrip('.')})") from error


def _holds_less_than_declared(file: soundfile.SoundFile, data: bytes) -> bool:
    """For other containers that get the name .wav. libsndfile only notes the shortfall in its log."""
    if file.format == "NIST":
        declared = re.search(rb"sample_count -i (\d+)", data[:1024])
        return declared is not None and int(declared[1]) > file.frames
    sizes = (
        re.findall(r"(\d+) \(should be (\d+)\)", file.extra_info) if file.format in _OTHER_CONTAINERS else []
    )
    return any(int(declared) > int(found) + 8 for declared, found in sizes)


def _length_is_a_guess(file: soundfile.SoundFile, data: bytes) -> bool:
    """An MP3 states its length only in an optional Xing or Info frame, just after its ID3 tag."""
    if file.format != "MP3":
        return False
    tag = sum(byte << 7 * (3 - place) for place, byte in enumerate(data[6:10])) if data[:3] == b"ID3" else 0
    first_frame = data[tag : tag + 128]
    return b"Xing" not in first_frame and b"Info" not in first_frame


def _ogg_is_whole(data: bytes) -> bool:
    start = 0
    while data[start : start + 4] == b"OggS" and start + 27 <= len(data):
        ends_stream, segments = data[start + 5] & 4, data[start + 26]
        start += 27 + segments + sum(data[start + 27 : start + 27 + segments])
        if ends_stream and data[start : start + 4] == b"OggS":
            raise ClipError("not_audio", "the file is several Ogg streams end to end; encode it as one")
        if ends_stream:
            return start <= len(data)
    return False


def _plain_wav(data: bytes) -> tuple[AudioInfo, int] | None:
    """The header and the offset of the samples of a 16-bit PCM WAV; None for any other file.

    libsndfile reads a cut WAV of any depth as a shorter clip, without a word, so the chunks are walked here.
    """
    if data[:4] != b"RIFF" or data[8:12] != b"WAVE":
        return None
    start, coding, channels, rate, bits = 12, 0, 0, 0, 0
    while start + 8 <= len(data):
        name, size = struct.unpack_from("<4sI", data, start)
        start += 8
        if name == b"fmt " and start + 16 <= len(data):
            coding, channels, rate, _, _, bits = struct.unpack_from("<HHIIHH", data, start)
        elif name == b"data":
            present = len(data) - start
            if size > present and size not in _UNKNOWN_WAV_SIZES:
                raise _truncated(f"the header promises {size} bytes of samples but {present} are there")
            if coding != 1 or bits != 16 or not (channels and rate and size):
                return None
            return AudioInfo(rate, channels, min(size, present) // (2 * channels)), start
        start += size + size % 2
    return None
