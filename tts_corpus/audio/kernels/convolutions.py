# mypy: allow-untyped-defs, allow-untyped-calls, allow-untyped-decorators
"""A stack of narrow convolutions over a spectrogram, as the pitch tracker has them.

General runtimes are built for dozens of channels, and spend most of their time on 12 in copying and padding.
Here the lanes run along frequency, and the sums of six channels stay in registers. Four frames pass through
all layers before the next four enter, so everything stays in the cache however long the clip is.

A layer that spans three frames uses Winograd's F(4, 3), which gets four frames from six products in place of
twelve (Lavin and Gray, "Fast algorithms for convolutional neural networks").
"""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tts_corpus.audio.kernels import lanes
from tts_corpus.audio.kernels.lanes import Array, aligned, compiled, rectified, step, store

LANES, (load, every, spread) = lanes.WIDE_LANES, lanes.WIDE_SOURCES

BINS = 128
_CHANNELS, _GROUP, _WIDTH = 12, 6, 2 * LANES
# Zeros stand between the channels' rows, for the taps that reach past an end.
_ROW = BINS + _WIDTH
_FRAME = _CHANNELS * _ROW
_KEPT_FRAMES = 8  # A buffer is a ring of the latest frames.
_BUFFER = _KEPT_FRAMES * _FRAME
_MIXED, _PRODUCTS, _FIRST_BUFFER = _WIDTH, _WIDTH + 6 * _FRAME, _WIDTH + 12 * _FRAME
_WINOGRAD_WEIGHTS = np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24


class Layer(NamedTuple):
    """A convolution with zero padding, from one numbered buffer to another. The input is in buffer 0."""

    weights: Array  # [channels out, channels in, an odd number of bins, 1 or 3 frames]
    bias: Array
    dilation: int  # Along frequency.
    source: int
    target: int
    residual: int | None = None  # A buffer whose values are added to the result.
    bins: int = BINS  # Higher bins are not computed.
    rectify: bool = True


# A layer as the kernel reads it. Places count floats. ``delay`` is how many frames it lags behind the input.
_SHAPE = ("inputs", "outputs", "taps", "dilation", "spans_time", "delay")
_PLACES = ("source", "target", "residual", "weights", "bias")
_PASS = np.dtype([(name, np.intp) for name in (*_SHAPE, *_PLACES, "bins", "rectify")], align=True)


class Network(NamedTuple):
    passes: NDArray[np.void]
    numbers: Array
    room: int


def make_network(layers: Sequence[Layer]) -> Network:
    passes, numbers, delay = [], list[Array](), 0
    for layer in layers:
        outputs, inputs, taps, frames = layer.weights.shape
        spare, start = -outputs % _GROUP, sum(map(len, numbers))
        weights = layer.weights @ _WINOGRAD_WEIGHTS.T if frames == 3 else layer.weights
        groups = np.pad(weights, [(0, spare), (0, 0), (0, 0), (0, 0)]).reshape(-1, _GROUP, *weights.shape[1:])
        numbers += [groups.transpose(4, 0, 3, 2, 1).ravel(), layer.bias]
        delay += frames == 3
        buffers = layer.source, layer.target, layer.residual
        places = [0 if buffer is None else _FIRST_BUFFER + buffer * _BUFFER for buffer in buffers]
        shape = inputs, outputs, taps, layer.dilation, frames == 3, delay
        passes.append((*shape, *places, start, start + groups.size, layer.bins, layer.rectify))
    room = _FIRST_BUFFER + (max(layer.target for layer in layers) + 1) * _BUFFER
    return Network(np.array(passes, _PASS), np.concatenate(numbers, dtype=np.float32), room)


def run(network: Network, spectra: Array) -> Array:
    """[frames, channels, BINS] in and out. Bins that the last layer does not compute are 0."""
    out = np.empty((len(spectra), network.passes[-1]["outputs"], BINS), np.float32)
    _compiled()(network, np.ascontiguousarray(spectra, np.float32), out)
    return out


@step
def _place(buffer, frame):
    return buffer + (frame & (_KEPT_FRAMES - 1)) * _FRAME


@step
def _add(sums, low, high, weight):
    return sums[0] + low * weight, sums[1] + high * weight


@step
def _keep(room, at, sums):
    store(room, at, sums[0])
    store(room, at + LANES, sums[1])


@step
def _convolve(room, source, target, layer, numbers, weights):
    """One frame, along frequency and over the channels. Returns the place after the weights that it used."""
    inputs, taps, dilation = layer.inputs, layer.taps, layer.dilation
    for group in range(0, layer.outputs, _GROUP):
        for first in range(0, layer.bins, _WIDTH):
            a = b = c = d = e = f = every(0), every(0)
            for tap in range(taps):
                start = first + (tap - taps // 2) * dilation
                if -_WIDTH < start < BINS:
                    at, weight = source + start, weights + tap * inputs * _GROUP
                    for _ in range(inputs):
                        low, high = load(room, at), load(room, at + LANES)
                        a = _add(a, low, high, spread(numbers, weight))
                        b = _add(b, low, high, spread(numbers, weight + 1))
                        c = _add(c, low, high, spread(numbers, weight + 2))
                        d = _add(d, low, high, spread(numbers, weight + 3))
                        e = _add(e, low, high, spread(numbers, weight + 4))
                        f = _add(f, low, high, spread(numbers, weight + 5))
                        at, weight = at + _ROW, weight + _GROUP
            at = target + group * _ROW + first
            _keep(room, at, a)
            _keep(room, at + _ROW, b)
            _keep(room, at + 2 * _ROW, c)
            _keep(room, at + 3 * _ROW, d)
            _keep(room, at + 4 * _ROW, e)
            _keep(room, at + 5 * _ROW, f)
        weights += taps * inputs * _GROUP
    return weights


@step
def _mix(room, layer, frame):
    """Winograd's six combinations of the frames from ``frame - 1`` on."""
    two, four, five, source = every(2), every(4), every(5), layer.source
    for row in range(0, layer.inputs * _ROW, _ROW):
        for at in range(row, row + BINS, LANES):
            a, b = load(room, _place(source, frame - 1) + at), load(room, _place(source, frame) + at)
            c, d = load(room, _place(source, frame + 1) + at), load(room, _place(source, frame + 2) + at)
            e, f = load(room, _place(source, frame + 3) + at), load(room, _place(source, frame + 4) + at)
            store(room, _MIXED + at, four * a + (e - five * c))
            store(room, _MIXED + at + _FRAME, (e - four * c) + (d - four * b))
            store(room, _MIXED + at + 2 * _FRAME, (e - four * c) - (d - four * b))
            store(room, _MIXED + at + 3 * _FRAME, (e - c) + two * (d - b))
            store(room, _MIXED + at + 4 * _FRAME, (e - c) - two * (d - b))
            store(room, _MIXED + at + 5 * _FRAME, four * b + (f - five * d))


@step
def _finish(room, frame, at, value, ending):
    target, residual, rectify = ending
    if residual:
        value = value + load(room, _place(residual, frame) + at)
    store(room, _place(target, frame) + at, rectified(value) if rectify else value)


@step
def _four_frames(room, layer, numbers, frame):
    spans_time, ending = layer.spans_time, (layer.target, layer.residual, layer.rectify)
    if spans_time:
        _mix(room, layer, frame)
    weights = layer.weights
    for part in range(6 if spans_time else 4):
        source = _MIXED + part * _FRAME if spans_time else _place(layer.source, frame + part)
        end = _convolve(room, source, _PRODUCTS + part * _FRAME, layer, numbers, weights)
        weights = end if spans_time else weights
    for channel in range(layer.outputs):
        bias = spread(numbers, layer.bias + channel)
        for at in range(channel * _ROW, channel * _ROW + layer.bins, LANES):
            a, b = load(room, _PRODUCTS + at), load(room, _PRODUCTS + at + _FRAME)
            c, d = load(room, _PRODUCTS + at + 2 * _FRAME), load(room, _PRODUCTS + at + 3 * _FRAME)
            if spans_time:
                e, f = load(room, _PRODUCTS + at + 4 * _FRAME), load(room, _PRODUCTS + at + 5 * _FRAME)
                a, b, c, d = (
                    a + (b + c) + (d + e),
                    (b - c) + every(2) * (d - e),
                    (b + c) + every(4) * (d + e),
                    (b - c) + every(8) * (d - e) + f,
                )
            _finish(room, frame, at, a + bias, ending)
            _finish(room, frame + 1, at, b + bias, ending)
            _finish(room, frame + 2, at, c + bias, ending)
            _finish(room, frame + 3, at, d + bias, ending)


@step
def _clear(room, at, channels, first):
    """Zeros in one frame, from the bin ``first`` up."""
    for row in range(at, at + channels * _ROW, _ROW):
        for place in range(row + first, row + BINS, LANES):
            store(room, place, every(0))


@step
def _copy(source, start, source_row, target, place, target_row, channels):
    for channel in range(channels):
        for at in range(0, BINS, LANES):
            store(target, place + channel * target_row + at, load(source, start + channel * source_row + at))


def _forward(network, spectra, out):
    room, last = aligned(network.room // lanes.LANES), network.passes[-1]
    for at in range(0, network.room, LANES):
        store(room, at, every(0))
    frames, inputs, _ = spectra.shape
    for newest in range(0, frames + last.delay, 4):
        for frame in range(newest, newest + 4):
            if frame < frames:
                _copy(spectra, frame * inputs * BINS, BINS, room, _place(_FIRST_BUFFER, frame), _ROW, inputs)
            else:
                _clear(room, _place(_FIRST_BUFFER, frame), inputs, 0)
        for layer in network.passes:
            first = newest - layer.delay
            _four_frames(room, layer, network.numbers, first)
            for frame in range(first, first + 4):  # Outside the clip, the next layer must find its padding.
                _clear(room, _place(layer.target, frame), layer.outputs, layer.bins * (0 <= frame < frames))
        for frame in range(max(newest - last.delay, 0), min(newest - last.delay + 4, frames)):
            _copy(
                room, _place(last.target, frame), _ROW, out, frame * last.outputs * BINS, BINS, last.outputs
            )


@cache
def _compiled():
    spectra = np.zeros((2, 2, BINS), np.float32)
    return compiled(_forward, Network(np.zeros(2, _PASS), spectra[0, 0], 0), spectra, spectra)
