"""A recording as parts of a few minutes, each analysed once and kept on disk while the run lasts."""

import io
import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soxr

from tts_corpus.alignment.aligner.cepstra import HOP, NUM_CEPSTRA, SAMPLE_RATE, Features, Floats, features
from tts_corpus.alignment.reading.pauses import levels_of, quietest_place
from tts_corpus.audio.channels import mixed_down
from tts_corpus.audio.containers import find_streams
from tts_corpus.audio.containers.stream import check_rate
from tts_corpus.audio.sound import open_sound
from tts_corpus.audio.splice import FileBytes
from tts_corpus.audio.storing import MIN_SAMPLE_RATE
from tts_corpus.errors import ClipError
from tts_corpus.files import write_whole
from tts_corpus.progress import Advance

# In frames of 10 ms. A part is heard with a margin on each side, so that its neighbours agree with it.
_PART, _MARGIN, _LEEWAY = 30_000, 600, 1000
_SILENT, _NOISE = -100, -30  # Levels in dB.


@dataclass(frozen=True)
class Part:
    """The file holds the frames from ``first`` on. Those from ``start`` up to ``stop`` are the part's own."""

    file: Path
    first: int
    start: int
    stop: int

    @property
    def own(self) -> slice:
        return slice(self.start - self.first, self.stop - self.first)

    def read(self) -> tuple[Features, Floats]:
        """The features and the levels."""
        with np.load(self.file) as stored:
            cepstra, levels = (stored[name].astype(np.float32) for name in ("cepstra", "levels"))
            return Features(cepstra, stored["loud"], len(levels) * HOP / SAMPLE_RATE), levels


def signal_blocks(path: Path, advance: Advance = lambda _: None) -> Iterator[Floats]:
    """The recording in mono at 16 kHz, on the clock by which a build reads spans. Raises ClipError.

    ``advance`` is told the bytes that have been read.
    """
    with open(path, "rb") as file, open_sound(find_streams(FileBytes(file))) as sound:
        check_rate(sound.sample_rate, MIN_SAMPLE_RATE)
        resampler = soxr.ResampleStream(sound.sample_rate, SAMPLE_RATE, 1, quality="MQ")
        done = 0
        while len(block := sound.read(10 * sound.sample_rate)):
            advance(file.tell() - done)
            done = file.tell()
            yield resampler.resample_chunk(mixed_down(block))
        advance(path.stat().st_size - done)
        yield resampler.resample_chunk(np.zeros(0, np.float32), last=True)


def analyse(path: Path, stem: Path, advance: Advance) -> list[Part]:
    """The parts, in files whose names start as ``stem``. Raises ClipError."""
    listing = stem.with_suffix(".json")
    if not listing.exists():
        found = []
        for first, start, stop, arrays in _parts(signal_blocks(path, advance)):
            np.savez(data := io.BytesIO(), **arrays)  # type: ignore[arg-type]
            write_whole(_file(stem, start), data.getvalue())
            found.append((first, start, stop))
        if not found:
            raise ClipError("empty_audio", "the file has no sound")
        write_whole(listing, json.dumps(found).encode())
    return [Part(_file(stem, edges[1]), *edges) for edges in json.loads(listing.read_bytes())]


def _file(stem: Path, start: int) -> Path:
    return stem.with_name(f"{stem.name}-{start}.npz")


def _parts(blocks: Iterator[Floats]) -> Iterator[tuple[int, int, int, dict[str, np.ndarray]]]:
    held: list[Floats] = []
    first = start = 0
    for block in blocks:
        held.append(block)
        # A part is closed only once enough follows it for another, so the last is never a scrap.
        if sum(map(len, held)) >= HOP * (_PART + _PART // 3):
            signal, near = np.concatenate(held), _PART - _LEEWAY
            around = levels_of(signal[HOP * near :], 2 * _LEEWAY)
            length = near + quietest_place(around, 0, 2 * _LEEWAY)
            yield first, start, first + length, _measured(signal[: HOP * (length + _MARGIN)])
            held = [signal[HOP * (length - _MARGIN) :].copy()]
            first, start = first + length - _MARGIN, first + length
    if frames := sum(map(len, held)) // HOP:
        yield first, start, first + frames, _measured(np.concatenate(held)[: HOP * frames])


def _measured(signal: Floats) -> dict[str, np.ndarray]:
    frames = len(signal) // HOP
    try:
        found, levels = features(signal, SAMPLE_RATE), levels_of(signal, frames)
    except ClipError:  # A silent part is no fault of a recording.
        found = Features(np.zeros((frames, NUM_CEPSTRA), np.float32), np.zeros(frames, bool), 0)
        levels = np.full(frames, _SILENT, np.float32)
    return {
        "cepstra": found.cepstra.astype(np.float16),
        "loud": found.loud & (levels > _NOISE),
        "levels": levels.astype(np.float16),
    }
