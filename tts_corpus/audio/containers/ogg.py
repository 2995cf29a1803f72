"""Ogg. A file is whole if its last page is: browsers and call recorders never set the flag that ends it."""

import struct
import zlib
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from tts_corpus.audio.containers import flac
from tts_corpus.audio.containers.stream import Stream, truncated
from tts_corpus.audio.splice import Data, Splice, Stretch, occurrences, stretch

_BEGINS, _ENDS = 2, 4
_REVERSED_BITS = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))
# Samples at 48 kHz in an Opus frame, by the first five bits of its packet.
_OPUS_FRAMES = (480, 960, 1920, 2880) * 3 + (480, 960) * 2 + (120, 240, 480, 960) * 4


class _Page(NamedTuple):
    start: int
    body: int
    stop: int
    flags: int
    position: int  # The samples up to the end of this page, as the writer counted them; -1 for none.
    serial: int
    number: int


def streams(data: Data, start: int) -> Iterator[Stream]:
    links: list[list[_Page]] = []
    for page in _pages(data, start):
        if not links or (page.flags & _BEGINS and not links[-1][-1].flags & _BEGINS):
            links.append([])
        links[-1].append(page)
    for pages in links:
        first, last = pages[0], pages[-1]
        if not last.flags & _ENDS and data[last.body - 1 : last.body] == b"\xff":
            raise truncated("its last Ogg page is missing")
        codec = data[first.body : first.body + 8]
        link = stretch(data, first.start, last.stop if pages is not links[-1] else len(data))
        if any(page.serial != first.serial for page in pages):
            yield Stream(link, "Ogg with several tracks", "ogg", needs_media=True)
        elif codec.startswith(b"\x7fFLAC"):
            yield from flac.streams(Splice((data, page.body, page.stop) for page in pages), 9)
        elif codec == b"OpusHead":
            mended = _with_true_positions(data, pages)
            yield Stream(mended or link, "Ogg Opus", "ogg", doubtful=bool(mended) or not last.flags & _ENDS)
        else:
            positions = [page.position for page in pages if page.position != -1]
            is_counted = positions == sorted(positions) and last.position > 0
            is_read = codec.startswith(b"\x01vorbis") and (is_counted or len(pages) < 3)
            yield Stream(link, "Ogg", "ogg", needs_media=not is_read, doubtful=not last.flags & _ENDS)


def _pages(data: Data, start: int) -> Iterator[_Page]:
    place: int | None = start
    while place is not None:
        head = data[place : place + 282]
        if len(head) < 27:
            raise truncated("its last Ogg page is incomplete")
        body = place + 27 + head[26]
        stop = body + sum(head[27 : 27 + head[26]])
        if stop > len(data):
            raise truncated("its last Ogg page is incomplete")
        yield _Page(place, body, stop, *struct.unpack_from("<BqII", head, 5))
        follows = stop < len(data) and b"OggS".startswith(data[stop : stop + 4])
        place = stop if follows else next(occurrences(data, b"OggS\0", stop), None)


def _with_true_positions(data: Data, pages: list[_Page]) -> Data | None:
    """None if each page's position agrees with its packets.

    Recorders take positions from a clock. libsndfile stops at the last one, or at the first that is off.
    """
    for before, page in pairwise(pages[2:]):
        if page.number > before.number + 1:
            raise truncated("an Ogg page is missing from its middle")
    parts: list[Data | Stretch] = []
    total, offset, is_true = 0, None, True
    for page, samples in _opus_samples(data, pages):
        total += samples
        if not samples:
            parts.append((data, page.start, page.stop))
            continue
        if offset is None:  # A recording of a broadcast does not start at 0.
            offset = max(0, page.position - total)
        dropped = total + offset - page.position
        # The last page may end early, within its last packet, to drop the encoder's padding.
        is_padding = bool(page.flags & _ENDS) and 0 <= dropped <= min(samples, 5760)
        is_true &= dropped == 0 or is_padding
        if dropped == 0 or is_padding:
            parts.append((data, page.start, page.stop))
        else:
            parts += [_header_at(data, page, total + offset), (data, page.start + 26, page.stop)]
    return None if is_true else Splice(parts)


def _opus_samples(data: Data, pages: list[_Page]) -> Iterator[tuple[_Page, int]]:
    """Each page, with the samples in the packets that end on it. The first two packets are headers."""
    packets, opening = 0, None
    for page in pages:
        content = data[page.start + 27 : page.stop]
        place, samples = page.body - page.start - 27, 0
        for size in content[:place]:
            if opening is None:
                opening = content[place : place + min(size, 2)]
            place += size
            if size < 255:
                if packets >= 2 and opening:
                    samples += _OPUS_FRAMES[opening[0] >> 3] * (1, 2, 2, opening[-1] & 63)[opening[0] & 3]
                packets, opening = packets + 1, None
        yield page, samples


def _header_at(data: Data, page: _Page, position: int) -> bytes:
    """The first 26 bytes of the page, with another position and the checksum that goes with it."""
    content = bytearray(data[page.start : page.stop])
    content[6:14], content[22:26] = position.to_bytes(8, "little"), bytes(4)
    # Ogg's checksum is zlib's with every bit order reversed, and without its inversions.
    checksum = zlib.crc32(content.translate(_REVERSED_BITS), 0xFFFFFFFF) ^ 0xFFFFFFFF
    return bytes(content[:22]) + checksum.to_bytes(4).translate(_REVERSED_BITS)
