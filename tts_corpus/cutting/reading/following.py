"""Following a reading word by word through some stretches of its book: a Viterbi search with a way out.

Besides the words, the path may take "any speech", which scores a fixed amount less than the best sequence of
any sounds would. Between two sentences that is cheap, and so is passing over a sentence. From anywhere else
the path must leave the text, and it may come back at any word, which is how it finds retakes.
The book's links lead around words that may not be spoken, and into each way of reading a number.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numba import f4, i8, types, u1, u4
from numpy.typing import ArrayLike, NDArray

from tts_corpus.aligning.aligner.cepstra import Floats
from tts_corpus.aligning.aligner.model import PAUSE, STATES
from tts_corpus.aligning.aligner.search import Ints, compiled
from tts_corpus.cutting.reading.book import Book, Break
from tts_corpus.cutting.reading.pauses import stretches

# What a frame is, where it is in no word.
IN_PAUSE, UNWRITTEN = -1, -2
NEVER = np.float32(-1e9)

# Each cost is what so many frames of a wrong text lose against the right one.
_PAUSE_COST, _ASIDE_COST, _SKIP_COST, _UNPAUSED_COST = 2, 6, 8, 12
_LEAVE_AT_SENTENCE, _LEAVE_INSIDE = 12, 25
_REAL_PAUSE = 8  # Frames.
_STAY, _NEXT, _RETURN, _FIRST_ARC = range(4)
_MOST_ARCS = 256 - _FIRST_ARC  # Into one state.


class Trail(NamedTuple):
    """For each frame: its word or one of the two marks, its state in the model, and its score."""

    words: NDArray[np.int32]
    states: NDArray[np.int32]
    fits: Floats


class _Network(NamedTuple):
    """State s is reached from itself, from s - 1 at ``enter[s]``, and by the arcs and doors that lead to it.

    The path leaves the text from the states ``exits`` and comes back into ``entries``. Arcs are in the
    order of their targets, and ``arc_ways`` numbers those of each target.
    """

    columns: NDArray[np.uint32]
    enter: Floats
    arc_from: NDArray[np.uint32]
    arc_to: NDArray[np.uint32]
    arc_gains: Floats
    arc_ways: NDArray[np.uint8]
    exits: NDArray[np.uint32]
    exit_gains: Floats
    entries: NDArray[np.uint32]
    entry_gains: Floats


_NETWORK = types.NamedTuple([kind[::1] for kind in (u4, f4, u4, u4, f4, u1, u4, f4, u4, f4)], _Network)


def follow(
    fits: Floats, states: Ints, book: Book, near: Sequence[Ints], gap: float, any_speech: float
) -> Trail:
    """The likeliest path through the book. ``near`` has the words to try in each equal share of the frames.

    ``fits`` is [frames, model states], and ``states`` is [sounds, 3]. A frame of any speech scores
    ``any_speech``, and ``gap`` is the unit of the costs.
    """
    outside, silence = fits.shape[1] + 1, fits[:, PAUSE]
    # Without a toll for ending where no real pause is, a sentence could shed a last word that fits badly.
    toll = np.full(len(fits), _UNPAUSED_COST * gap, np.float32)
    for start, stop in stretches(np.pad(silence > any_speech, _REAL_PAUSE, constant_values=True)).tolist():
        if stop - start >= _REAL_PAUSE:
            toll[max(0, start - _REAL_PAUSE) : max(0, stop - _REAL_PAUSE)] = 0
    # Silence belongs to a pause if one can be had, so that unwritten speech is no longer than it sounds.
    table = np.column_stack([fits, silence - toll, np.maximum(silence - np.float32(0.05 * gap), any_speech)])
    words = np.unique(np.concatenate(near))
    network, owners = _network(states, book, words, outside, gap)
    of_words = np.searchsorted(words, [(w.min(), w.max() + 1) if len(w) else (0, 0) for w in near])
    of_states = np.append(network.entries, len(owners))[of_words]
    bands = np.hstack([of_states, of_words, np.searchsorted(network.arc_to, of_states)], dtype=np.int64)
    ways = np.empty((len(table), len(owners)), np.uint8)  # Unlike numba, NumPy asks for large pages.
    visited = _search(table.astype(np.float32, copy=False), network, bands, ways)
    columns = np.append(network.columns, outside)[visited].astype(np.int32)
    heard = np.append(owners, IN_PAUSE)[visited].astype(np.int32)
    is_outside = columns == outside
    heard[is_outside & (fits[:, PAUSE] < any_speech)] = UNWRITTEN
    columns[columns >= fits.shape[1]] = PAUSE
    return Trail(heard, columns, fits[np.arange(len(fits)), columns])


def _network(states: Ints, book: Book, words: Ints, outside: int, gap: float) -> tuple[_Network, Ints]:
    """Each word has three states a phone and then a pause. A sentence then has any speech and a pause.

    ``outside`` is the column of any speech, and the one before it is that of a pause between sentences.
    """
    counts = np.diff(book.first_phones)[words]
    opens, closes = book.breaks[words] >= Break.SENTENCE, book.breaks[words + 1] >= Break.SENTENCE
    sizes = STATES * counts + 1 + 2 * closes
    firsts = np.cumsum(sizes) - sizes
    pauses = firsts + STATES * counts
    owners = np.repeat(words, sizes)
    within = np.arange(len(owners)) - np.repeat(firsts, sizes)
    is_phone = within < np.repeat(STATES * counts, sizes)
    columns = np.full(len(owners), PAUSE)
    phones = book.phones[book.first_phones[owners[is_phone]] + within[is_phone] // STATES]
    columns[is_phone] = states[phones, within[is_phone] % STATES]
    owners[~is_phone] = IN_PAUSE
    asides = pauses[closes] + 1
    columns[asides - 1] = columns[asides + 1] = outside - 1
    columns[asides] = outside

    tolls = np.zeros(len(words))
    listed = np.isin(book.ways.tolls[:, 0], words)
    tolls[np.searchsorted(words, book.ways.tolls[listed, 0])] = book.ways.tolls[listed, 1]
    is_next = np.diff(words, prepend=-2) == 1
    joined = is_next & ~np.isin(words, book.ways.forks)
    enter = np.zeros(len(columns))
    enter[pauses[book.breaks[words + 1] <= Break.WORD]] = _PAUSE_COST
    enter[asides] = _ASIDE_COST
    enter[firsts] = tolls
    enter *= -gap
    enter[firsts[~joined]] = NEVER
    unbroken = np.diff(np.cumsum(~is_next)[closes]) == 0
    entry_costs = np.where(opens, _LEAVE_AT_SENTENCE, _LEAVE_INSIDE) + tolls
    # Each is the sources, the targets and the costs.
    arcs: list[tuple[Ints, Ints, ArrayLike]] = [
        (pauses[np.flatnonzero(joined) - 1] - 1, firsts[joined], tolls[joined]),  # No pause between words.
        (asides - 1, asides + 1, 0),  # No aside between two sentences.
        (asides[:-1][unbroken], asides[1:][unbroken], _SKIP_COST),
    ]

    links = book.ways.links[np.isin(book.ways.links[:, 1], np.union1d(words, words + 1))]
    from_edge, to_edge = book.breaks[links[:, :2]].T >= Break.SENTENCE
    # A link leaves from the word before its place. It ends in a word, or in the pause that ends a sentence.
    ends = links[:, 0] - 1, links[:, 1] - to_edge
    (has_source, has_target), (source, target) = (np.isin(ends, words), np.searchsorted(words, ends))
    costs = links[:, 2]
    kind = has_target & from_edge & ~to_edge
    entry_costs[target[kind]] = _LEAVE_AT_SENTENCE + costs[kind] + tolls[target[kind]]
    kind = has_source & has_target & ~to_edge
    onward = costs[kind] + tolls[target[kind]]
    arcs.append((pauses[source[kind]] + 2 * from_edge[kind], firsts[target[kind]], onward))
    kind &= ~from_edge
    arcs.append((pauses[source[kind]] - 1, firsts[target[kind]], costs[kind] + tolls[target[kind]]))
    kind = has_source & has_target & to_edge
    leaving = pauses[source[kind]] + np.where(from_edge[kind], 2, -1)
    arcs.append((leaving, pauses[target[kind]] + 2 * from_edge[kind], costs[kind]))

    arc_from, arc_to, arc_costs = (
        np.concatenate(column) for column in zip(*(np.broadcast_arrays(*arc) for arc in arcs), strict=True)
    )
    order = np.argsort(arc_to, kind="stable")
    ranks = np.arange(len(order)) - np.searchsorted(arc_to[order], arc_to[order])
    order, ranks = order[ranks < _MOST_ARCS], ranks[ranks < _MOST_ARCS]
    network = _Network(
        columns.astype(np.uint32),
        enter.astype(np.float32),
        arc_from[order].astype(np.uint32),
        arc_to[order].astype(np.uint32),
        (-gap * arc_costs[order]).astype(np.float32),
        (_FIRST_ARC + ranks).astype(np.uint8),
        pauses.astype(np.uint32),
        (-gap * np.where(closes, _LEAVE_AT_SENTENCE, _LEAVE_INSIDE)).astype(np.float32),
        firsts.astype(np.uint32),
        (-gap * entry_costs).astype(np.float32),
    )
    return network, owners


@compiled(f4[:, ::1], _NETWORK, i8[:, ::1], u1[:, ::1])
def _search(table: Floats, net: _Network, bands: Ints, ways: NDArray[np.uint8]) -> Ints:
    """The state of each frame. The path starts and ends outside the text, which is one state more.

    Each equal share of the frames has a row of ``bands``: where its states, words and arcs start and stop.
    ``ways`` is room to note how each state is reached at each frame.
    """
    frames, size = len(table), len(net.columns)
    left_from = np.empty(frames + 1, np.int64)
    # State s is at index s + 1, so that the first has a state before it.
    old, new = np.full(size + 1, NEVER), np.full(size + 1, NEVER)
    outside = np.float32(0)
    band, low, high, first_word, last_word, first_arc, last_arc = -1, 0, 0, 0, 0, 0, 0
    for frame in range(frames + 1):
        leaving, left_from[frame] = outside, size
        exits, exit_gains = net.exits[first_word:last_word], net.exit_gains[first_word:last_word]
        for door in range(len(exits)):
            # A recording may end with its last sound, and no pause.
            last = exits[door] + 1
            if frame == frames and old[last - 1] > old[last]:
                last -= 1
            if old[last] + exit_gains[door] > leaving:
                leaving, left_from[frame] = old[last] + exit_gains[door], last - 1
        if frame == frames:
            break
        if band != frame * len(bands) // frames:
            band = frame * len(bands) // frames
            low, high, first_word, last_word, first_arc, last_arc = bands[band]
            for state in range(size):
                if not low <= state < high:
                    old[state + 1] = new[state + 1] = NEVER
        way, heard, now, was = ways[frame], table[frame], new[1:], old[1:]
        # Loops over whole slices need no checks for negative indices, and so they vectorise.
        before, same, enter = old[low:high], was[low:high], net.enter[low:high]
        band_ways, band_now, columns = way[low:high], now[low:high], net.columns[low:high]
        for state in range(len(same)):
            onward = before[state] + enter[state]
            band_ways[state] = _NEXT if onward > same[state] else _STAY
            band_now[state] = onward if onward > same[state] else same[state]
        for arc in range(np.uint64(first_arc), np.uint64(last_arc)):
            if was[net.arc_from[arc]] + net.arc_gains[arc] > now[net.arc_to[arc]]:
                now[net.arc_to[arc]] = was[net.arc_from[arc]] + net.arc_gains[arc]
                way[net.arc_to[arc]] = net.arc_ways[arc]
        for door in range(np.uint64(first_word), np.uint64(last_word)):
            if outside + net.entry_gains[door] > now[net.entries[door]]:
                now[net.entries[door]], way[net.entries[door]] = outside + net.entry_gains[door], _RETURN
        for state in range(len(columns)):
            band_now[state] += heard[columns[state]]
        outside = leaving + heard[-1]
        old, new = new, old

    first_arcs, arc_from = np.zeros(size, np.int64), net.arc_from.astype(np.int64)
    for arc in range(len(net.arc_to) - 1, -1, -1):
        first_arcs[net.arc_to[arc]] = arc
    visited = np.empty(frames, np.int64)
    state = left_from[frames]
    for frame in range(frames - 1, -1, -1):
        visited[frame] = state
        if state == size:
            state = left_from[frame]
        elif ways[frame, state] == _RETURN:
            state = size
        elif ways[frame, state] >= _FIRST_ARC:
            sources = arc_from[first_arcs[state] :]
            state = sources[ways[frame, state] - _FIRST_ARC]
        elif ways[frame, state] == _NEXT:
            state -= 1
    return visited
