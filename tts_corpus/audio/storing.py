"""What a corpus stores for a clip: the file less its tags if soundfile decodes that whole, else a new one.

A span of a recording is always written anew.
"""

import io
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from importlib import metadata

import numpy as np
import soundfile

from tts_corpus.audio import held
from tts_corpus.audio.containers import find_streams, wav, without_tags
from tts_corpus.audio.containers.stream import AudioInfo, Stream, as_clip_errors, check_rate, truncated
from tts_corpus.audio.decode import (
    REVISION,
    Samples,
    check_range,
    checked,
    clearly_agree,
    compared_part,
    lone_channel,
    mixed_down,
    most_samples,
    read_channels,
    resample,
)
from tts_corpus.audio.decoders import BLOCK_SAMPLES, Block, Sound, as_file, open_sound, uninterrupted
from tts_corpus.audio.splice import Data
from tts_corpus.runtime.errors import ClipError, CorpusError

MIN_SAMPLE_RATE = 1000
_MP3_RATES = (8000, 11025, 12000, 16000, 22050, 24000, 32000, 44100, 48000)
_EXCERPT_SAMPLES = 2048
_TAGS_REVISION = 1  # Raise it whenever the same file would lose other bytes as its tags.

# Start and end in seconds. An end of None is the end of the recording.
Span = tuple[float, float | None]

_MAX_OVERSHOOT_SECONDS = 0.1  # Times are rounded, and decoders disagree on the padding of lossy audio.
_FOREVER_SECONDS = 1e12


@dataclass(frozen=True, slots=True)
class Decoded:
    """Audio that has to be written anew. ``bits`` is its source's depth."""

    block: Block
    sample_rate: int
    bits: int

    @property
    def info(self) -> AudioInfo:
        return AudioInfo(self.sample_rate, self.block.shape[1], len(self.block))


@dataclass(frozen=True, slots=True)
class Plain:
    """A file that soundfile decodes whole. ``channel`` is the one to use where its channels cancel."""

    info: AudioInfo
    channel: int | None


@cache
def revision() -> tuple[object, ...]:
    """All that decides the stored bytes, beside the source."""
    media = [found.version for found in metadata.distributions(name="av")]
    return REVISION, _TAGS_REVISION, soundfile.__version__, soundfile.__libsndfile_version__, media


def glance(data: Data, max_seconds: float | None) -> Plain | None:
    """What ``examine`` would say, where that takes no decoding: for ordinary WAV and mono FLAC."""
    if data[:4] not in (b"RIFF", b"fLaC"):
        return None
    streams = _whole_streams(data)
    if not _is_untouched(data, streams) or (info := streams[0].info) is None:
        return None
    _check(info, max_seconds)
    if info.channels == 1:
        return Plain(info, None)
    return None if streams[0].pcm16_offset is None else Plain(info, lone_channel(read_channels(streams)[0]))


@as_clip_errors()
def examine(data: Data, max_seconds: float | None) -> Plain | Decoded:
    """How a whole file is to be stored. Raises ClipError if it cannot be."""
    streams = _whole_streams(data)
    if header := _seekable_header(streams) if _is_untouched(data, streams) else None:
        _check(header, max_seconds)
        if header.channels == 1 or _channels_agree(data, header):
            return Plain(header, None)
        return Plain(header, _lone_channel(streams, header))
    decoded = Decoded(*read_channels(streams, max_seconds))
    _check(decoded.info, max_seconds)
    if not streams[0].misleading and _soundfile_reads(data, decoded.info):
        return Plain(decoded.info, lone_channel(decoded.block))
    return decoded


@as_clip_errors()
def untagged(data: Data, found: Plain | Decoded) -> bytes | Decoded:
    """What to store of a file in which ``examine`` has ``found`` this. Raises ClipError.

    A file is decoded, to be written anew, if its tags cannot be cut out or soundfile would then misread it.
    """
    if isinstance(found, Decoded):
        return found
    if (stripped := without_tags(data)) is data:
        return data[:]
    if stripped is not None and _holds(bare := stripped[:], found.info):
        return bare
    return Decoded(*read_channels(find_streams(data)))


@as_clip_errors()
def encode(decoded: Decoded) -> bytes:
    """FLAC, or WAV where FLAC cannot hold the sound. Raises ClipError for floats that are no sound."""
    block, rate = decoded.block, decoded.sample_rate
    would_clip = check_range(block) > 1 and decoded.bits == 32
    fits = block.shape[1] <= 8 and (rate < 65536 or (rate % 10 == 0 and rate <= 655350))
    if would_clip or not fits:
        return wav.pack(block, rate)
    file = io.BytesIO()
    subtype = {8: "PCM_S8", 16: "PCM_16"}.get(decoded.bits, "PCM_24")
    with (
        uninterrupted(),
        soundfile.SoundFile(file, "w", rate, block.shape[1], subtype, format="FLAC") as flac,
    ):
        for start in range(0, len(block), BLOCK_SAMPLES):
            part = block[start : start + BLOCK_SAMPLES]
            flac.write(_in_24_bits(part) if part.dtype == np.float32 else part)
    data = (without_tags(written := file.getvalue()) or written)[:]
    if subtype == "PCM_24" and block.dtype == np.float32 and held.has_room_for(len(block)):
        held.hold(data, mixed_down(_in_24_bits(block).astype(np.float32) * np.float32(2.0**-31)), rate)
    return data


def _in_24_bits(block: Block) -> Block:
    """Floats as the upper three bytes of integers, in which form libsndfile writes them unchanged."""
    integers: Block = np.rint(block * np.float32(2**23)).clip(-(2**23), 2**23 - 1).astype(np.int32) << 8
    return integers


class DamagedClipError(CorpusError):
    """The audio of a clip in a built corpus does not decode."""


@contextmanager
def naming_stored_clip(clip_id: str) -> Iterator[None]:
    """For reading the audio of a built corpus. One that an earlier release built may hold a damaged file."""
    try:
        with as_clip_errors():
            yield
    except ClipError as error:
        raise DamagedClipError(
            f"The stored audio of clip {clip_id} cannot be used: {error.detail}. Building the corpus again "
            "leaves out any file that is still damaged, and tts-corpus verify lists all such clips."
        ) from error


def _whole_streams(data: Data) -> list[Stream]:
    streams = find_streams(data)
    if streams[-1].ragged:
        raise truncated("its last MP3 frame is incomplete")
    if streams[0].demuxer == "flac" and not streams[0].needs_media:
        with open_sound(streams):  # Raises ClipError unless libsndfile accepts the header.
            pass
    return streams


def _holds(data: bytes, info: AudioInfo) -> bool:
    with suppress(ClipError):
        streams = _whole_streams(data)
        return (_is_untouched(data, streams) and _seekable_header(streams) == info) or _soundfile_reads(
            data, info
        )
    return False


def _check(info: AudioInfo, max_seconds: float | None) -> None:
    check_rate(checked(info, max_seconds).sample_rate, MIN_SAMPLE_RATE)


def _is_untouched(data: Data, streams: list[Stream]) -> bool:
    first = streams[0]
    return len(streams) == 1 and first.data is data and not (first.doubtful or first.needs_media)


def _seekable_header(streams: list[Stream]) -> AudioInfo | None:
    """None unless libsndfile knows the length and can seek, as soundfile takes for granted."""
    if streams[0].info:
        return streams[0].info
    with open_sound(streams) as sound:
        if sound.num_samples is None or not sound.is_seekable:
            return None
        return AudioInfo(sound.sample_rate, sound.channels, sound.num_samples)


def _channels_agree(data: Data, info: AudioInfo) -> bool:
    """A look at a few places, which spares nearly every lossless stereo file a second full decode."""
    with ExitStack() as stack, uninterrupted(), suppress(soundfile.LibsndfileError):
        file = stack.enter_context(soundfile.SoundFile(as_file(data, stack), closefd=False))
        # Lossy encoders keep no phase in high notes, so there even opposed channels can agree.
        if file.format in ("MP3", "OGG"):
            return False
        for part in (0.5, 0.3, 0.7):
            file.seek(int(info.num_samples * part))
            excerpt = file.read(_EXCERPT_SAMPLES, "float32")
            if len(excerpt) and clearly_agree(excerpt):
                return True
    return False


def _lone_channel(streams: list[Stream], info: AudioInfo) -> int | None:
    """``lone_channel`` of the whole sound, which is never in memory at once."""
    with open_sound(streams) as sound:
        starts = range(0, info.num_samples, BLOCK_SAMPLES)
        parts = [compared_part(sound.read(BLOCK_SAMPLES), start, info.num_samples) for start in starts]
    return lone_channel(np.concatenate(parts))


def _soundfile_reads(data: Data, info: AudioInfo) -> bool:
    """Whether a user who gives these bytes to soundfile gets the whole clip."""
    with ExitStack() as stack, uninterrupted(), suppress(soundfile.LibsndfileError):
        file = stack.enter_context(soundfile.SoundFile(as_file(data, stack), closefd=False))
        # soundfile allocates what the header claims. An MP3's guess may be too high, but not wildly so.
        is_credible = (
            info.num_samples <= file.frames <= info.num_samples * (50 if file.format == "MP3" else 1)
        )
        if (
            is_credible
            and file.seekable()
            and (file.samplerate, file.channels) == (info.sample_rate, info.channels)
        ):
            return len(file.read(dtype="int16")) == info.num_samples
    return False


def cut_spans(
    data: Data, spans: Sequence[Span], max_seconds: float | None
) -> Iterator[tuple[int, Decoded | ClipError]]:
    """Each span's place in ``spans`` with its samples or its fault, in the order of their starts.

    A span runs from the sample nearest to its start up to that nearest to its end. Memory holds about one
    span. Where the recording is damaged, the spans before that point are still cut.
    """
    order = sorted(range(len(spans)), key=lambda place: spans[place][0], reverse=True)
    try:
        with open_sound(find_streams(data)) as sound:
            check_rate(sound.sample_rate, MIN_SAMPLE_RATE)
            window = _Window(sound, max_seconds)
            while order:
                found = window.cut(*spans[order[-1]])
                yield order.pop(), found
    except ClipError as error:
        yield from ((place, error) for place in reversed(order))


class _Window:
    """Holds the samples up to the sound's position that a later, overlapping span may need."""

    def __init__(self, sound: Sound, max_seconds: float | None) -> None:
        self._sound, self._max_seconds = sound, max_seconds
        self._held = sound.read(0)

    def cut(self, start: float, end: float | None) -> Decoded | ClipError:
        """Returns a fault of the span, and raises one of the recording."""
        sound, rate = self._sound, self._sound.sample_rate
        first = round(min(start, _FOREVER_SECONDS) * rate)
        longest = most_samples(rate, sound.channels, self._max_seconds)
        count = longest + 1 if end is None else round(min(end, _FOREVER_SECONDS) * rate) - first
        if first < 0 or (end is not None and end <= start):
            return ClipError("bad_span", f"the span from {start:g} s to {end or 0:g} s is no stretch of time")
        if fault := self._past_the_end(start, end, sound.num_samples):
            return fault
        if end is not None and (fault := self._bad_length(count, whole=True)):
            return fault
        self._held = self._held[max(0, len(self._held) - (sound.position - first)) :]
        if first > sound.position:
            sound.skip(first - sound.position)
        if len(self._held) < count:
            more = sound.read(count - len(self._held))
            self._held = np.concatenate([self._held, more]) if len(self._held) else more
        block = self._held[:count]
        if len(block) < count and (fault := self._past_the_end(start, end, sound.position)):
            return fault
        return self._bad_length(len(block), whole=False) or Decoded(block, rate, sound.bits)

    def _past_the_end(self, start: float, end: float | None, num_samples: int | None) -> ClipError | None:
        if num_samples is None:
            return None
        seconds = num_samples / self._sound.sample_rate
        if start < seconds and (end or 0) <= seconds + _MAX_OVERSHOOT_SECONDS:
            return None
        edge = f"starts at {start:.10g}" if start >= seconds else f"ends at {end:.10g}"
        return ClipError(
            "bad_span",
            f"the span {edge} s, but the recording is {seconds:.3f} s long; "
            "check that the times are seconds, and belong to this file",
        )

    def _bad_length(self, count: int, *, whole: bool) -> ClipError | None:
        if count == 0:
            return ClipError("too_short", "the span is shorter than one sample")
        try:
            checked(
                AudioInfo(self._sound.sample_rate, self._sound.channels, count),
                self._max_seconds,
                whole=whole,
            )
        except ClipError as error:
            return error
        return None


def for_browser(samples: Samples, sample_rate: int) -> tuple[bytes, Samples, int]:
    """A small MP3 for a page to play, with the samples that it holds and their rate."""
    rate = min(_MP3_RATES, key=lambda rate: abs(rate - sample_rate))
    samples, file = resample(samples, sample_rate, rate), io.BytesIO()
    samples = np.pad(samples, (0, max(0, rate // 10 - len(samples))))
    soundfile.write(file, samples.clip(-1, 1), rate, format="MP3", compression_level=0.6)
    return file.getvalue(), samples, rate
