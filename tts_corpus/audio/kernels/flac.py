# mypy: allow-untyped-defs, allow-untyped-calls, allow-untyped-decorators
"""Decoding ordinary FLAC (RFC 9639) faster than libsndfile, which would take half of a build's time.

It takes 16 or 24 bits in one or two channels, and checks each frame's number and checksum. At anything
unusual or damaged it gives up, so that libsndfile alone decides what is wrong with a file.
"""

from functools import cache

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from tts_corpus.audio.containers.stream import AudioInfo
from tts_corpus.audio.decoders import Block
from tts_corpus.audio.kernels.lanes import compiled, step

_FAILED = 1 << 60  # As a place, it is past the end of any file.
_FIXED_PREDICTORS = np.array([[0, 0, 0, 0], [1, 0, 0, 0], [2, -1, 0, 0], [3, -3, 1, 0], [4, -6, 4, -1]])
_LEFT_SIDE, _SIDE_RIGHT, _MID_SIDE = 8, 9, 10


def decode(data: bytes, info: AudioInfo) -> Block | None:
    """``data`` is one stream, and ``info`` what its header says. None leaves it to libsndfile."""
    bits, start, is_last = (int.from_bytes(data[20:22]) >> 4 & 31) + 1, 4, False
    while not is_last and start < len(data):
        is_last, start = data[start] >= 128, start + 4 + int.from_bytes(data[start + 1 : start + 4])
    if bits not in (16, 24) or info.channels > 2:
        return None
    frames = np.frombuffer(bytearray(data) + bytes(16), np.uint8)[min(start, len(data)) :]
    out = np.empty((info.channels, info.num_samples), np.int32)
    if not _compiled()(frames, bits, _checksum_tables(), np.zeros(32, np.int64), out):
        return None
    return out.T.astype(np.int16) if bits == 16 else out.T.astype(np.float32) * np.float32(2**-23)


@cache
def _checksum_tables():
    """Row i is what a byte adds to the CRC-16 if i more bytes follow it."""
    values, rows = np.arange(256) << 8, []
    for _ in range(64):
        values = (values << 1 ^ (values >> 15) * 0x8005) & 0xFFFF
        rows.append(values)
    return np.array(rows[7::8], np.uint16)


@intrinsic
def _word(typing, data, at):
    """The eight bytes from ``at`` on, with the first as the highest."""

    def emit(context, builder, signature, args):
        first = builder.gep(context.make_array(signature.args[0])(context, builder, args[0]).data, [args[1]])
        return builder.bswap(builder.load(builder.bitcast(first, ir.IntType(64).as_pointer()), align=1))

    return types.int64(data, types.int64), emit


@intrinsic
def _leading_zeros(typing, word):
    return types.int64(types.int64), lambda _, builder, __, args: builder.ctlz(args[0], ir.IntType(1)(0))


@step
def _peek(data, place):
    """At least 57 bits from the bit ``place`` on. Past the end it gives zeros, and never leaves ``data``."""
    return _word(data, min(place >> 3, len(data) - 8)) << (place & 7)


@step
def _signed(word, count):
    return word >> (64 - count) if count else 0


@step
def _unsigned(word, count):
    return word >> 1 >> (63 - count) & ((1 << count) - 1)


@step
def _residual(data, place, parameter):
    """A number in Rice's code, and the place after it."""
    word, high = _peek(data, place), 0
    while word >> 40 == 0:
        if place > 8 * len(data):
            return 0, _FAILED
        place, high = place + 24, high + 24
        word = _peek(data, place)
    zeros = _leading_zeros(word)
    folded = (high + zeros) << parameter | _unsigned(word << zeros << 1, parameter)
    return folded >> 1 ^ -(folded & 1), place + zeros + 1 + parameter


@step
def _weighted(out, at, weights, back):
    """What four earlier samples add to a prediction. The newest comes last, since it is waited for."""
    at, total = at - 1 - back, 0
    for older in range(3, -1, -1):
        total += weights[np.uintp(back + older)] * out[np.uintp(at - older)]
    return total


@step
def _predicted(data, place, out, order, weights, shift):
    """Fill ``out`` after its first ``order`` samples."""
    word = _peek(data, place)
    method, parts = word >> 62 & 3, 1 << (word >> 58 & 15)
    size, width, start, place = len(out) // parts, 4 + method, order, place + 6
    if method > 1 or len(out) % parts or size < order:
        return _FAILED
    for end in range(size, len(out) + 1, size):
        word = _peek(data, place)
        parameter, raw_bits = _unsigned(word, width), word << width >> 59 & 31
        is_raw = parameter == (1 << width) - 1
        place += width + 5 * is_raw
        for at in range(start, end):
            if is_raw:
                value, place = _signed(_peek(data, place), raw_bits), place + raw_bits
            else:
                value, place = _residual(data, place, parameter)
            total = 0
            if order <= 12 <= at:  # The usual orders, unrolled, which halves the time.
                total = _weighted(out, at, weights, 8) if order > 8 else 0
                total += _weighted(out, at, weights, 4) + _weighted(out, at, weights, 0)
            else:
                for back in range(order):
                    total += weights[back] * out[at - 1 - back]
            out[np.uintp(at)] = value + (total >> shift)
        start = end
    return place


@step
def _subframe(data, place, bits, weights, out):
    word = _peek(data, place)
    kind, wasted = word >> 57 & 127, _leading_zeros(word << 8) + 1 if word >> 56 & 1 else 0
    place, bits = place + 8 + wasted, bits - wasted
    is_fixed, is_linear = 8 <= kind <= 12, 32 <= kind < 64
    order = kind - 8 if is_fixed else kind - 31 if is_linear else len(out) if kind == 1 else 1
    if bits < 1 or order > len(out) or not (kind < 2 or is_fixed or is_linear):
        return _FAILED
    for at in range(order):
        out[at], place = _signed(_peek(data, place), bits), place + bits
    shift, weights[:] = 0, 0
    if is_linear:
        word = _peek(data, place)
        precision, shift, place = (word >> 60 & 15) + 1, word << 4 >> 59, place + 9
        if precision == 16 or shift < 0:
            return _FAILED
        for at in range(order):
            weights[at], place = _signed(_peek(data, place), precision), place + precision
    for at in range(order * is_fixed):
        weights[at] = _FIXED_PREDICTORS[order, at]
    if kind >= 2:
        place = _predicted(data, place, out, order, weights, shift)
    for at in range(len(out) * (kind == 0)):
        out[at] = out[0]
    for at in range(len(out) * (wasted > 0)):
        out[at] <<= wasted
    return place


@step
def _header(data, place, bits, frame, sample):
    """The frame's count of samples, its code for the channels, and the place after the header."""
    word = _peek(data, place)
    size_code, rate_code, channel_code = word >> 44 & 15, word >> 40 & 15, word >> 36 & 15
    is_known = word >> 49 == -4 and word >> 32 & 15 in (0, 8 if bits == 16 else 12)
    expected = sample if word >> 48 & 1 else frame
    word = _peek(data, place + 32)
    ones = min(_leading_zeros(~word), 7)  # The number is coded like a character in UTF-8.
    number = _unsigned(word << ones << 1, 7 - ones)
    for byte in range(1, ones):
        number = number << 6 | word >> (56 - 8 * byte) & 63
    place += 32 + 8 * max(ones, 1)
    size = 192 if size_code == 1 else 144 << size_code if size_code < 6 else 1 << size_code
    if size_code in (6, 7):
        width = 8 * (size_code - 5)
        size, place = _unsigned(_peek(data, place), width) + 1, place + width
    place += 8 + (8 if rate_code == 12 else 16 if rate_code > 12 else 0)
    return size * (is_known and size_code > 0 and rate_code < 15 and number == expected), channel_code, place


@step
def _checksum(data, start, end, tables):
    total, tail = 0, end - (end - start) % 8
    for at in range(start, tail, 8):
        word, total = _word(data, at) ^ total << 48, 0
        for byte in range(8):
            total ^= tables[byte, word >> 8 * byte & 255]
    for at in range(tail, end):
        total = total << 8 & 0xFFFF ^ tables[0, total >> 8 ^ data[at]]
    return total


def _frames(data, bits, tables, weights, out):
    """Whether the frames hold just as many samples as ``out`` has room for, and all are sound."""
    (channels, total), place, frame, done = out.shape, np.int64(0), np.int64(0), np.int64(0)
    while done < total:
        start = place >> 3
        size, code, place = _header(data, place, bits, frame, done)
        is_joint = channels == 2 and _LEFT_SIDE <= code <= _MID_SIDE
        if not (0 < size <= total - done and (is_joint or code == channels - 1)):
            return False
        for channel in range(channels):
            is_side = is_joint and channel == (code != _SIDE_RIGHT)
            place = _subframe(data, place, bits + is_side, weights, out[channel][done : done + size])
        end = (place + 7 >> 3) + 2
        if end > len(data) - 16 or _checksum(data, start, end, tables):
            return False
        left, right, spill = out[0][done : done + size], out[channels - 1][done : done + size], 0
        for at in range(size * is_joint):
            a, b = np.int64(left[at]), np.int64(right[at])
            side = a if code == _SIDE_RIGHT else b
            a = a if code == _LEFT_SIDE else a + b if code == _SIDE_RIGHT else a + (b + 1 >> 1)
            left[at], right[at] = a, a - side
        for at in range(size):
            spill |= left[at] + (1 << bits - 1) | right[at] + (1 << bits - 1)
        if spill >> bits:
            return False
        place, frame, done = 8 * end, frame + 1, done + size
    return True


@cache
def _compiled():
    data, weights, out = np.zeros(2, np.uint8), np.zeros(2, np.int64), np.zeros((2, 2), np.int32)
    return compiled(_frames, data, 16, _checksum_tables(), weights, out)
