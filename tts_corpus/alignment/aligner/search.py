"""Compiled searches through a chain of states, in memory that grows with the frames alone.

A chain is five arrays over its states. State s emits with column ``column[s]`` of a [frames, columns]
table. It is reached from itself (``stay``), from s - 1 (``enter``) or, past an optional pause, from
``source[s]`` (``skip``; -1 where there is none). The first and last states are optional pauses.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Doubles = NDArray[np.float64]
Ints = NDArray[np.int64]
Function = TypeVar("Function", bound=Callable[..., Any])

# Every state in the band keeps this share, so that a wrong transcript cannot underflow the recursions.
_LEAST = 1e-140


class Chain(NamedTuple):
    column: Ints
    source: Ints
    stay: Doubles
    enter: Doubles
    skip: Doubles


def _compiled(function: Function) -> Function:
    # Not all of fastmath: the searches rely on infinities.
    compiled: Any = numba.njit(fastmath={"arcp", "contract", "reassoc", "nsz"}, error_model="numpy")(function)
    with suppress(RuntimeError):  # No folder is writable, so each process compiles for itself.
        compiled.enable_caching()
    return cast(Function, compiled)


def as_likelihoods(scores: Floats) -> Floats:
    """Exponentiate in place, keeping clear of zero and of denormal numbers, which are slow."""
    return np.exp(np.maximum(scores, -30, out=scores), out=scores)


@_compiled
def best_path(scores: Floats, chain: Chain, needed: Ints, width: int) -> Ints:
    """The likeliest state of each frame, given log likelihoods: a Viterbi search.

    ``needed[s]`` is the fewest frames that must follow one in state s. Only ``width`` states about
    the best one are searched, and only those that can still finish, so a path is always found.
    """
    frames, states = len(scores), len(chain.column)
    stay, enter, skip = np.log(chain.stay), np.log(chain.enter), np.log(chain.skip)
    origin = np.empty((frames, width), np.int8)
    lows = np.empty(frames, np.int64)
    total = np.full(states + 1, -np.inf)  # The spare last entry is what index -1 reads.
    total[0], low, leader = 0.0, 0, 0
    for frame in range(frames):
        old, low = low, min(max(low, leader - width // 2), states - width)
        lows[frame] = low
        best = -np.inf
        for state in range(low + width - 1, low - 1, -1):
            value, way = total[state] + stay[state], 0
            if total[state - 1] + enter[state] > value:
                value, way = total[state - 1] + enter[state], 1
            if total[chain.source[state]] + skip[state] > value:
                value, way = total[chain.source[state]] + skip[state], 2
            value = value + scores[frame, chain.column[state]] if needed[state] < frames - frame else -np.inf
            total[state], origin[frame, state - low] = value, way
            if value > best:
                best, leader = value, state
        for state in range(old, low):
            total[state] = -np.inf
    path = np.empty(frames, np.int64)
    state = leader
    for frame in range(frames - 1, -1, -1):
        path[frame] = state
        step = origin[frame, state - lows[frame]]
        state = chain.source[state] if step == 2 else state - step
    return path


@_compiled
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
        before, own, row, heard = mass[band], mass[1:][band], forward[frame], likelihoods[frame]
        for place in range(width):
            value = (
                own[place] * stay[place] + before[place] * enter[place] + mass[source[place]] * skip[place]
            )
            row[place] = (value + _LEAST) * heard[column[place]]
            total += row[place]
        mass[old + 1 : low + 1] = 0.0
        for place in range(width):
            own[place] = row[place] / total
            row[place] = own[place]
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
        before, own, row, heard = mass[band], mass[1:][band], forward[frame], likelihoods[frame]
        for place in range(width):
            row[place] *= own[place] + _LEAST
            total += row[place]
            backward[place] = (own[place] + _LEAST) * heard[column[place]]
            onward += backward[place]
        # Only the band before this one is read next.
        mass[lows[max(frame - 1, 0)] + 1 : low + 1] = 0.0
        for place in range(width):
            own[place] = backward[place] / onward * stay[place]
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


@_compiled
def free_gains(scores: Floats, first: int, length: int) -> Doubles:
    """What each frame adds to the log likelihood of the best sequence of any sounds at all.

    Columns before ``first`` are sounds of one state, and the rest are sounds of ``length`` states each.
    """
    total = np.full(scores.shape[1], -np.inf)
    gains = np.empty(len(scores))
    ended = 0.0
    for frame in range(len(scores)):
        ending = best = -np.inf
        place = length
        for state in range(len(total) - 1, -1, -1):
            place = place - 1 if place else length - 1
            before = ended if state < first or place == 0 else total[state - 1]
            total[state] = max(total[state], before) + scores[frame, state]
            best = max(best, total[state])
            if state < first or place == length - 1:
                ending = max(ending, total[state])
        gains[frame], ended = best, ending
    gains[1:] -= gains[:-1].copy()
    return gains
