# mypy: allow-untyped-defs, allow-untyped-calls, allow-untyped-decorators
"""Window, FFT, magnitudes and mel filters in one compiled pass, for power-of-two FFT sizes.

Eight frames ride in the lanes of one vector, so each step is the plain scalar algorithm, and a block of
frames never leaves the processor's cache. The vector is LLVM's, which becomes AVX, SSE or NEON as the
machine allows. Nothing compiled checks bounds: ``run`` sizes every array.

The vector type lives here too, because numba renews its cache only when this file changes.
"""

import operator
from functools import cache
from typing import NamedTuple

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numpy.typing import NDArray

Array = NDArray[np.float32]

LANES = 8
_VECTOR = ir.VectorType(ir.FloatType(), LANES)


class Plan(NamedTuple):
    """All that the kernel needs to know of a recipe."""

    hop: int
    window: Array
    start: int  # The window is zero outside start:end, which are multiples of eight.
    end: int
    kaldi_length: int  # If not 0, frames this long lose their mean and get pre-emphasis one by one.
    emphasis: float
    turns: Array  # For each FFT pass and butterfly, three complex twiddle factors.
    half_turns: Array  # Those that unmix the real FFT, halved.
    order: NDArray[np.intp]  # Where the FFT leaves each point.
    eps: float
    magnitude: bool
    bands: NDArray[np.intp]  # Each filter's first bin and the one past its last.
    weights: Array  # The filters within those bins, end to end.


class _Lanes(types.Type):  # type: ignore[misc]
    """numba's name for eight float32 in a register."""


_lanes = _Lanes("Lanes")
register_model(_Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _define(operation, instruction):
    type_callable(operation)(lambda _: lambda left, right: _lanes if left == right == _lanes else None)
    lower_builtin(operation, _Lanes, _Lanes)(
        lambda context, builder, signature, args: getattr(builder, instruction)(*args, flags=["contract"])
    )


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")


def _address(context, builder, signature, args):
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.bitcast(builder.gep(data, [args[1]]), _VECTOR.as_pointer())


def _shuffle(builder, left, right, order):
    return builder.shuffle_vector(left, right, ir.Constant(ir.VectorType(ir.IntType(32), LANES), order))


@intrinsic
def _load(typing, array, at):
    """The eight values from flat index ``at`` on."""
    return _lanes(array, types.intp), lambda *call: call[1].load(_address(*call), align=4)


@intrinsic
def _store(typing, array, at, value):
    def emit(context, builder, signature, args):
        builder.store(args[2], _address(context, builder, signature, args), align=4)

    return types.void(array, types.intp, _lanes), emit


@intrinsic
def _all(typing, value):
    """One number in every lane."""

    def emit(context, builder, signature, args):
        first = builder.insert_element(_VECTOR(None), args[0], ir.IntType(32)(0))
        return _shuffle(builder, first, first, [0] * LANES)

    return _lanes(types.float32), emit


@intrinsic
def _sqrt(typing, value):
    def emit(context, builder, signature, args):
        kind = ir.FunctionType(_VECTOR, [_VECTOR])
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, "llvm.sqrt.v8f32"), args)

    return _lanes(_lanes), emit


@intrinsic
def _transpose(typing, source, start, step, target, place, stride, factor):
    """Scale the 8 rows at ``start + i * step``, and store their columns at ``place + i * stride``."""

    def emit(context, builder, signature, args):
        def row(side, index):
            array, first, spacing = args[side : side + 3]
            at = builder.add(first, builder.mul(spacing, spacing.type(index)))
            return _address(context, builder, types.void(signature.args[side]), [array, at])

        rows = [builder.fmul(builder.load(row(0, index), align=4), args[6]) for index in range(LANES)]
        for bit in (4, 2, 1):  # Swap the off-diagonal squares of each size.
            low = [lane + LANES - bit if lane & bit else lane for lane in range(LANES)]
            high = [lane + bit for lane in low]
            rows = [
                _shuffle(builder, rows[index & ~bit], rows[index | bit], high if index & bit else low)
                for index in range(LANES)
            ]
        for index, values in enumerate(rows):
            builder.store(values, row(3, index), align=4)

    return types.void(source, types.intp, types.intp, target, types.intp, types.intp, _lanes), emit


_step = numba.njit(forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True)
_POINT = 2 * LANES  # A complex point: eight real parts, then eight imaginary ones.


@_step
def _spread(array, at):
    return _all(array[np.uintp(at)])  # Unsigned, to spare the test for a negative index.


@_step
def _get(work, at):
    return _load(work, at), _load(work, at + LANES)


@_step
def _put(work, at, point):
    _store(work, at, point[0])
    _store(work, at + LANES, point[1])


@_step
def _put_pair(work, at, a, b):
    _put(work, at, (a[0] + b[0], a[1] + b[1]))
    _put(work, at + _POINT, (a[0] - b[0], a[1] - b[1]))


@_step
def _turn(point, turns, at):
    (real, imag), cosine, sine = point, _spread(turns, at), _spread(turns, at + 1)
    return real * cosine - imag * sine, real * sine + imag * cosine


@_step
def _butterfly(work, at, gap):
    """The 4-point DFT of the points ``gap`` apart, in bit-reversed order: bins 0, 2, 1 and 3."""
    (ar, ai), (br, bi) = _get(work, at), _get(work, at + gap)
    (cr, ci), (dr, di) = _get(work, at + 2 * gap), _get(work, at + 3 * gap)
    ar, ai, cr, ci = ar + cr, ai + ci, ar - cr, ai - ci
    br, bi, dr, di = br + dr, bi + di, br - dr, bi - di
    return (ar + br, ai + bi), (ar - br, ai - bi), (cr + di, ci - dr), (cr - di, ci + dr)


@_step
def _fft(work, points, turns):
    """In place, by decimation in frequency, leaving the points in bit-reversed order."""
    size, table, end = points, 0, points * _POINT
    while size > 8:
        quarter = size // 4
        gap = quarter * _POINT
        for block in range(0, end, 4 * gap):
            for index in range(quarter):
                at, turn = block + index * _POINT, table + 6 * index
                a, b, c, d = _butterfly(work, at, gap)
                _put(work, at, a)
                _put(work, at + gap, _turn(b, turns, turn + 2))
                _put(work, at + 2 * gap, _turn(c, turns, turn))
                _put(work, at + 3 * gap, _turn(d, turns, turn + 4))
        size, table = quarter, table + 6 * quarter
    if size == 4:
        for at in range(0, end, 4 * _POINT):
            a, b, c, d = _butterfly(work, at, _POINT)
            _put(work, at, a)
            _put(work, at + _POINT, b)
            _put(work, at + 2 * _POINT, c)
            _put(work, at + 3 * _POINT, d)
    else:  # Radix 4 and radix 2 in one sweep.
        for at in range(0, end, 8 * _POINT):
            a, b, c, d = _butterfly(work, at, 2 * _POINT)
            e, f, g, h = _butterfly(work, at + _POINT, 2 * _POINT)
            _put_pair(work, at, a, e)
            _put_pair(work, at + 2 * _POINT, b, (f[1], _all(0) - f[0]))
            _put_pair(work, at + 4 * _POINT, c, _turn(g, turns, table + 6))
            _put_pair(work, at + 6 * _POINT, d, _turn(h, turns, table + 10))


@_step
def _write(rows, out, frame):
    """Rows of lanes to the frames of ``out`` from ``frame`` on."""
    width = out.shape[1]
    for tile in range(0, width, LANES):
        column = min(tile, width - LANES)
        _transpose(rows, column * LANES, LANES, out, frame * width + column, width, _all(1))


@_step
def _aligned(rows):
    """Room for so many vectors, starting on a cache line."""
    spare = np.empty((rows + 2) * LANES, np.float32)
    return spare[-(np.intp(spare.ctypes.data) // 4) % _POINT :]


@_step
def _window(signal, at, plan, work):
    """Fill ``work`` with eight windowed frames, the first of which starts at ``signal[at]``."""
    for sample in range(plan.start, plan.end, LANES):
        factor = _all(1) if plan.kaldi_length else _load(plan.window, sample)
        _transpose(signal, at + sample, plan.hop, work, sample * LANES, LANES, factor)
    if plan.kaldi_length:
        total = _load(work, (plan.kaldi_length - 1) * LANES) * _all(plan.kaldi_length % 2)
        for sample in range(0, plan.kaldi_length - 1, 2):  # In pairs, since each addition waits for the last.
            total = total + (_load(work, sample * LANES) + _load(work, (sample + 1) * LANES))
        mean, emphasis = total / _all(plan.kaldi_length), _all(plan.emphasis)
        before = _load(work, 0) - mean
        for sample in range(plan.end):
            value = _load(work, sample * LANES) - mean
            _store(work, sample * LANES, (value - emphasis * before) * _spread(plan.window, sample))
            before = value
    for sample in range(plan.start):
        _store(work, sample * LANES, _all(0))
    for sample in range(plan.end, len(plan.window)):
        _store(work, sample * LANES, _all(0))


@_step
def _unmix(work, plan, bins):
    """The real FFT's bins from the half-length complex one, as magnitudes or powers. Returns the energy."""
    points, total, half, eps = len(plan.order) - 1, _all(0), _all(0.5), _all(plan.eps)
    for low in range(points // 2, -1, -1):  # Speech is loudest low down, so the sum starts small.
        high = points - low
        (ar, ai), (br, bi) = _get(work, plan.order[np.uintp(low)]), _get(work, plan.order[np.uintp(high)])
        er, ei = (ar + br) * half, (ai - bi) * half
        dr, di = _turn((ai + bi, br - ar), plan.half_turns, 2 * low)
        lr, li, hr, hi = er + dr, ei + di, er - dr, ei - di
        lower, upper = eps + lr * lr + li * li, eps + hr * hr + hi * hi
        total = total + (lower if low == high else lower + upper)
        _store(bins, high * LANES, _sqrt(upper) if plan.magnitude else upper)
        _store(bins, low * LANES, _sqrt(lower) if plan.magnitude else lower)
    return _sqrt(total)


@_step
def _filter(bins, plan, mels):
    at = 0
    for band in range(len(plan.bands)):
        total = _all(0)
        for index in range(plan.bands[band, 0], plan.bands[band, 1]):
            total = total + _load(bins, index * LANES) * _spread(plan.weights, at)
            at += 1
        _store(mels, band * LANES, total)


def _transform(signal, plan, filtered, out, energy):
    points = len(plan.window) // 2
    work, bins, mels = _aligned(2 * points), _aligned(points + 1), _aligned(len(plan.bands))
    for frame in range(0, len(energy), LANES):
        _window(signal, frame * plan.hop, plan, work)
        _fft(work, points, plan.turns)  # Even samples are the real parts, and odd ones the imaginary.
        _store(energy, frame, _unmix(work, plan, bins))
        if filtered:
            _filter(bins, plan, mels)
        _write(mels if filtered else bins, out, frame)


def make_plan(
    window: Array,
    filters: Array,
    *,
    hop: int,
    kaldi_length: int,
    emphasis: float,
    eps: float,
    magnitude: bool,
) -> Plan:
    """``window`` is n_fft long, a power of two from 16 up, and ``filters`` has at least eight rows."""
    points = len(window) // 2
    sizes = [points >> shift for shift in range(0, points.bit_length() - 3, 2)]
    turns = [np.exp(-2j * np.pi * np.outer(range(size // 4), [1, 2, 3]) / size).ravel() for size in sizes]
    bits = points.bit_length() - 1
    order = [int(f"{index % points:0{bits}b}"[::-1], 2) * _POINT for index in range(points + 1)]
    bands = [_support(row) for row in filters]
    start, end = (0, kaldi_length) if kaldi_length else _support(window)
    return Plan(
        hop=hop,
        window=np.array(window, np.float32),
        start=start - start % LANES,
        end=end + -end % LANES,
        kaldi_length=kaldi_length,
        emphasis=emphasis,
        turns=_interleaved(np.concatenate(turns)),
        half_turns=_interleaved(0.5 * np.exp(-1j * np.pi * np.arange(points // 2 + 1) / points)),
        order=np.array(order, np.intp),
        eps=eps,
        magnitude=magnitude,
        bands=np.array(bands, np.intp),
        weights=np.concatenate([row[low:high] for row, (low, high) in zip(filters, bands, strict=True)]),
    )


def _support(values: Array) -> tuple[int, int]:
    used = np.flatnonzero(values)
    return (int(used[0]), int(used[-1]) + 1) if len(used) else (0, 0)


def _interleaved(values: NDArray[np.inexact]) -> Array:
    return values.astype(np.complex64).view(np.float32)


def run(plan: Plan, pieces: list[Array], num_frames: int, *, filtered: bool) -> tuple[Array, Array]:
    """Mel (or unfiltered) spectra and energies of the first frames of ``pieces``, laid end to end."""
    rounded = num_frames + -num_frames % LANES
    # The last block is filled up with frames of silence, which no other lane feels.
    missing = (rounded - 1) * plan.hop + len(plan.window) - sum(map(len, pieces))
    signal = np.concatenate([*pieces, np.zeros(max(missing, 0), np.float32)], dtype=np.float32)
    out = np.empty((rounded, len(plan.bands) if filtered else len(plan.order)), np.float32)
    energy = np.empty(rounded, np.float32)
    _compiled()(signal, plan, filtered, out, energy)
    return out[:num_frames], energy[:num_frames]


@cache
def _compiled():
    row, rows = types.float32[::1], types.float32[:, ::1]
    example = make_plan(
        np.ones(16, np.float32),
        np.ones((8, 9), np.float32),
        hop=1,
        kaldi_length=0,
        emphasis=0.0,
        eps=0.0,
        magnitude=True,
    )
    signature = types.void(row, numba.typeof(example), types.boolean, rows, row)
    try:
        return numba.njit(signature, nogil=True, cache=True)(_transform)
    except (RuntimeError, OSError):  # Neither the package's folder nor the user's cache can be written.
        return numba.njit(signature, nogil=True)(_transform)
