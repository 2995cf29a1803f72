"""Compiled searches through a chain of states, in memory that grows with the frames alone.

A chain is five arrays over its states. State s emits with column ``column[s]`` of a [frames, columns]
table. It is reached from itself (``stay``), from s - 1 (``enter``) or, past an optional pause, from
``source[s]`` (``skip``; -1 where there is none). The first and last states are optional pauses.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from typing import Any, NamedTuple, TypeVar, cast

import numba
import numpy as np
from numba import f4, f8, i8
from numpy.typing import NDArray

from tts_corpus.audio.kernels.caching import compile_cached, expect

Floats = NDArray[np.float32]
Doubles = NDArray[np.float64]
Ints = NDArray[np.int64]
Function = TypeVar("Function", bound=Callable[..., Any])

# Every state in the band keeps this share, so that a wrong transcript cannot underflow the recursions.
_LEAST = 1e-140
LEAST_SCORE = -30


class Chain(NamedTuple):
    column: Ints
    source: Ints
    stay: Doubles
    enter: Doubles
    skip: Doubles


_CHAIN = numba.types.NamedTuple((i8[::1], i8[::1], f8[::1], f8[::1], f8[::1]), Chain)


def compiled(*usual: Any) -> Callable[[Function], Function]:
    """Compile with numba at the first call with each kind of arguments, and keep the result on disk.

    ``usual`` are the numba types that a first run can compile for before that call comes.
    """
    fastmath = {"arcp", "contract", "reassoc", "nsz"}  # Not all of it: the searches rely on infinities.
    options = {"fastmath": fastmath, "error_model": "numpy", "no_cfunc_wrapper": True}

    def decorate(function: Function) -> Function:
        kernels: list[Any] = []
        expect(function, usual, **options)

        @wraps(function)
        def call(*arguments: Any) -> Any:
            for kernel in kernels:  # They check the types far sooner than numba.typeof finds them.
                with suppress(TypeError):
                    return kernel(*arguments)
            kernels.append(kernel := compile_cached(function, tuple(map(numba.typeof, arguments)), **options))
            return kernel(*arguments)

        return cast(Function, call)

    return decorate


def as_likelihoods(scores: Floats) -> Floats:
    """Exponentiate in place, keeping clear of zero and of denormal numbers, which are slow."""
    return np.exp(np.maximum(scores, LEAST_SCORE, out=scores), out=scores)


@compiled(f4[:, ::1], _CHAIN, i8[::1], i8)
def best_path(scores: Floats, chain: Chain, needed: Ints, width: int) -> Ints:
    """The likeliest state of each frame, given log likelihoods: a Viterbi search.

    ``needed[s]`` is the fewest frames that must follow one in state s. Only ``width`` states about
    the best one are searched, and only those that can still finish, so a path is always found.
    """
    frames, states = len(scores), len(chain.column)
    stay, enter, skip = np.log(chain.stay), np.log(chain.enter), np.log(chain.skip)
    columns, jumps = chain.column.astype(np.uint32), np.flatnonzero(chain.source >= 0)
    origin = np.empty((frames, width), np.int8)
    lows = np.empty(frames, np.int64)
    # State s is at totals[s + 1]. The two rows take turns, so that the loops over the band can be vectorised.
    totals, spare = np.full(states + 1, -np.inf), np.full(states + 1, -np.inf)
    totals[1] = 0.0
    low = leader = first = last = stale = first_jump = last_jump = 0
    for frame in range(frames):
        low = lows[frame] = min(max(low, leader - width // 2), states - width)
        # Only the states from first to last can have been reached, and can still finish.
        while last_jump < len(jumps) and chain.source[jumps[last_jump]] <= last:
            last_jump += 1
        last = min(max(last + 1, jumps[last_jump - 1] if last_jump else 0), low + width - 1)
        previous, first = first, max(first, low)
        while first < last and needed[first] >= frames - frame:
            first += 1
        while first_jump < last_jump and jumps[first_jump] < first:
            first_jump += 1
        band = slice(first, last + 1)
        current, before, values, ways = (
            totals[1:][band],
            totals[band],
            spare[1:][band],
            origin[frame, first - low :],
        )
        stays, enters, column, need, heard = (
            stay[band],
            enter[band],
            columns[band],
            needed[band],
            scores[frame],
        )
        for place in range(len(current)):
            stayed, entered = current[place] + stays[place], before[place] + enters[place]
            values[place] = entered if entered > stayed else stayed
            ways[place] = entered > stayed
        for state in jumps[first_jump:last_jump]:
            skipped = totals[chain.source[state] + 1] + skip[state]
            if state <= last and skipped > values[state - first]:
                values[state - first], ways[state - first] = skipped, 2
        for place in range(len(current)):
            value = values[place] + heard[column[place]]
            values[place] = value if need[place] < frames - frame else -np.inf
        spare[stale + 1 : first + 1] = -np.inf
        totals, spare, stale = spare, totals, previous
        if width < states or frame == frames - 1:
            best = -np.inf
            for place in range(len(current) - 1, -1, -1):
                if values[place] > best:
                    best, leader = values[place], first + place
    path = np.empty(frames, np.int64)
    state = leader
    for frame in range(frames - 1, -1, -1):
        path[frame] = state
        step = origin[frame, state - lows[frame]]
        state = chain.source[state] if step == 2 else state - step
    return path


@compiled(f4[:, ::1], _CHAIN, i8[::1], i8)
def posteriors(likelihoods: Floats, chain: Chain, lows: Ints, width: int) -> tuple[Floats, Doubles, Ints]:
    """Weigh every path that keeps to ``width`` states from ``lows[t]``: the forward-backward algorithm.

    Gives the chance of each column at each frame; the frames in each state, as a mean over the middle
    half of the paths, which a far-off rival cannot drag; and the likeliest state of each frame.
    ``lows`` must not fall, and must start at 0 and end at ``states - width``.
    """
    frames, states = len(likelihoods), len(chain.column)
    # Slices of the band and unsigned indices spare numba its tests for negative ones, and let it vectorise.
    # State s is at mass[s + 1], and mass[0] is what the source -1 reads.
    columns, sources = chain.column.astype(np.uint32), (chain.source + 1).astype(np.uint32)
    forward = np.empty((frames, width))
    mass = np.zeros(states + 1)
    mass[1], old = 1.0, 0
    for frame in range(frames):
        low, total = lows[frame], 0.0
        band = slice(low, low + width)
        column, source = columns[band], sources[band]
        stay, enter, skip = chain.stay[band], chain.enter[band], chain.skip[band]
        before, current, row, heard = mass[band], mass[1:][band], forward[frame], likelihoods[frame]
        for place in range(width):
            value = (
                current[place] * stay[place]
                + before[place] * enter[place]
                + mass[source[place]] * skip[place]
            )
            row[place] = (value + _LEAST) * heard[column[place]]
            total += row[place]
        mass[old + 1 : low + 1] = 0.0
        for place in range(width):
            current[place] = row[place] / total
            row[place] = current[place]
        old = low

    chances = np.zeros(likelihoods.shape, np.float32)
    stays = np.zeros(states)
    modes = np.empty(frames, np.int64)
    backward = np.empty(width)
    mass[:] = 0.0
    mass[-2:] = 1.0
    for frame in range(frames - 1, -1, -1):
        low, total, onward, best, below = lows[frame], 0.0, 0.0, -1.0, 0.0
        band = slice(low, low + width)
        column, source = columns[band], sources[band]
        stay, enter, skip = chain.stay[band], chain.enter[band], chain.skip[band]
        before, current, row, heard = mass[band], mass[1:][band], forward[frame], likelihoods[frame]
        for place in range(width):
            row[place] *= current[place] + _LEAST
            total += row[place]
            backward[place] = (current[place] + _LEAST) * heard[column[place]]
            onward += backward[place]
        # Only the band before this one is read next.
        mass[lows[max(frame - 1, 0)] + 1 : low + 1] = 0.0
        for place in range(width):
            current[place] = backward[place] / onward * stay[place]
        for place in range(width):
            before[place] += backward[place] / onward * enter[place]
        for place in range(width):
            if source[place]:
                mass[source[place]] += backward[place] / onward * skip[place]
            if row[place] > 1e-6 * total:
                chance = row[place] / total
                chances[frame, column[place]] += chance
                stays[low + place] += 2 * max(0.0, min(below + chance, 0.75) - max(below, 0.25))
                below += chance
                if chance > best:
                    best, modes[frame] = chance, low + place
    return chances, stays, modes


@compiled(f4[:, ::1], i8, i8)
def free_gains(scores: Floats, first: int, length: int) -> Doubles:
    """What each frame adds to the log likelihood of the best sequence of any sounds at all.

    Columns before ``first`` are sounds of one state, and the rest are sounds of ``length`` states each.
    """
    total = np.full(scores.shape[1], -np.inf)
    gains = np.empty(len(scores))
    ended = 0.0
    for frame in range(len(scores)):
        heard, ending, best = scores[frame], -np.inf, -np.inf
        for state in range(first):
            total[state] = max(total[state], ended) + heard[state]
            ending = max(ending, total[state])
        for sound in range((len(total) - first) // length):
            before, top = ended, -np.inf
            for place in range(length):
                column = np.uint32(first + length * sound + place)
                before, total[column] = total[column], max(total[column], before) + heard[column]
                top = max(top, total[column])
            best, ending = max(best, top), max(ending, total[column])
        gains[frame], ended = max(best, ending), ending
    for frame in range(len(gains) - 1, 0, -1):  # Assigning to a slice takes numba over a second to compile.
        gains[frame] -= gains[frame - 1]
    return gains
