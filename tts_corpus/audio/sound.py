"""Sound: all the audio of a file, read once from front to back in bounded memory."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import numpy as np

from tts_corpus.audio.containers.stream import Stream, as_clip_errors, check_rate
from tts_corpus.audio.decoders import Block, Decoder, mixed_streams, open_decoder, uninterrupted

BLOCK_SAMPLES = 1 << 16


class Sound:
    """The streams of a file, one after the other. ``position`` counts the samples read or skipped."""

    def __init__(self, streams: list[Stream], stack: ExitStack) -> None:
        self._later, self._stack = iter(streams[1:]), stack
        with as_clip_errors(), uninterrupted():
            self._decoder = first = open_decoder(streams[0], stack)
        self.sample_rate, self.channels, self.bits = first.sample_rate, first.channels, first.bits
        check_rate(self.sample_rate)
        # None where only decoding tells.
        self.num_samples = first.num_samples if len(streams) == 1 else None
        self.is_seekable, self.position = first.is_seekable, 0

    def read(self, count: int) -> Block:
        """The next ``count`` samples, or all that are left. Raises ClipError."""
        blocks: list[Block] = []
        stop = self.position + count
        with as_clip_errors(), uninterrupted():
            while not blocks or self.position < stop:
                block = self._decoder.read(stop - self.position)
                self.position += len(block)
                if len(block) or not blocks:
                    blocks.append(block)
                if not len(block) and (self.position == stop or not self._open_next()):
                    break
        return blocks[0] if len(blocks) == 1 else np.concatenate(blocks)

    def skip(self, count: int) -> None:
        stop = self.position + count
        with as_clip_errors(), uninterrupted():
            self.position += self._decoder.jump(count)
        while self.position < stop and len(self.read(min(BLOCK_SAMPLES, stop - self.position))):
            pass

    def _open_next(self) -> bool:
        if (stream := next(self._later, None)) is None:
            return False
        self._stack.close()
        found: Decoder = open_decoder(stream, self._stack)
        if (found.sample_rate, found.channels, found.bits) != (self.sample_rate, self.channels, self.bits):
            raise mixed_streams()
        self._decoder = found
        return True


@contextmanager
def open_sound(streams: list[Stream]) -> Iterator[Sound]:
    with ExitStack() as stack:
        yield Sound(streams, stack)
