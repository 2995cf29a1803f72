"""Finding where in a whole book some seconds of speech lie, with a model that may be poor.

Each probe of speech is matched against the book, and against a decoy made of scraps of the book. The decoy
shows how well a wrong text fits by chance, so no limit depends on the model or the voice.
"""

from collections.abc import Sequence
from itertools import pairwise
from statistics import median
from typing import NamedTuple

import numpy as np
from numba import f4, u2
from numpy.typing import NDArray

from tts_corpus.aligning.aligner.cepstra import Floats
from tts_corpus.aligning.aligner.search import Ints, compiled
from tts_corpus.cutting.reading.book import Book

PHONES_A_FRAME = 0.13  # In reading of a usual speed, pauses included.

_STEP = 3  # Frames of 10 ms that are matched as one.
_LONGEST = 6  # The most steps that one phone lasts.
_PROBE_FRAMES = 1000
_DECOY_BLOCKS, _BLOCK, _LEAD_IN, _SCRAP = 24, 1000, 400, 3
# The log of how many wrong books of this size it would take for one to fit as well.
_SURE = 7.0
# A book may repeat a passage, so a probe keeps every place that is nearly as good as its best.
_NEARLY, _MOST_PLACES, _PLACE_WIDTH = 0.85, 512, 100
# The whole book is searched only if the text after the last probe has less than this share of the usual lead.
_AS_USUAL = 0.7
# Speech that is not in the text is always searched for everywhere, so a long book gets fewer probes.
_PHONES_FOR_EVERY_PROBE, _SPARSEST = 500_000, 3


class Probe(NamedTuple):
    """The speech from frame ``start`` ends at frame ``end`` with one of the phones in ``places``."""

    start: int
    end: int
    places: Ints


class Anchor(NamedTuple):
    """The frames from ``start`` to ``end`` are read just before ``phone``."""

    start: int
    end: int
    phone: int


def decoy_of(book: Book, length: int) -> NDArray[np.uint16]:
    """Phones that follow each other as the book's do, and say nothing."""
    starts = np.random.default_rng(0).integers(len(book.expected_phones), size=length // _SCRAP + 1)
    decoy: NDArray[np.uint16] = book.expected_phones[
        (starts[:, None] + np.arange(_SCRAP)).ravel() % len(book.expected_phones)
    ]
    return decoy[:length]


def probe(scores: Floats, speech: Ints, states: Ints, book: Book) -> list[Probe]:
    """The probes whose place is sure. ``speech`` lists the frames to use, and ``states`` is [sounds, 3]."""
    decoy, count = decoy_of(book, _LEAD_IN + _DECOY_BLOCKS * _BLOCK), len(book.expected_phones)
    # A probe may begin before the text or end after it, and then needs something to match there.
    phones = np.concatenate([decoy[-_LEAD_IN:], book.expected_phones, decoy[:_LEAD_IN]])
    chances = np.log((count + _PLACE_WIDTH) / _BLOCK)
    stride = min(_SPARSEST, 1 + count // _PHONES_FOR_EVERY_PROBE)
    probes, leads = list[Probe](), list[float]()
    for frames in np.array_split(speech, max(1, round(len(speech) / _PROBE_FRAMES)))[::stride]:
        if not (steps := len(frames) // _STEP):
            continue
        each = scores[frames[: steps * _STEP]][:, states].max(axis=2).reshape(steps, _STEP, -1).sum(axis=1)
        sums = np.zeros((len(states), steps + 1), np.float32)
        np.cumsum(each.T, axis=1, out=sums[:, 1:])
        # The best scores of equal blocks of a wrong text follow Gumbel's distribution.
        wrong = _end_scores(sums, decoy)[_LEAD_IN:].reshape(_DECOY_BLOCKS, _BLOCK).max(axis=1)
        scale = 0.78 * wrong.std() + 1e-3
        usual, sure = wrong.mean() - 0.577 * scale, scale * (_SURE + chances)
        searches = [(np.ones(len(phones), np.bool_), sure)]
        if probes:
            onward = _onward(probes[-1], int(frames[-1]), len(phones))
            searches.insert(0, (onward, max(sure, _AS_USUAL * median(leads))))
        for is_searched, least in searches:
            ends = np.full(len(phones), -np.inf, np.float32)
            ends[is_searched] = _end_scores(sums, phones[is_searched])
            if (lead := ends[_LEAD_IN:].max() - usual) >= least:
                places = _peaks(ends[_LEAD_IN:], usual + _NEARLY * lead)
                probes.append(Probe(int(frames[0]), int(frames[-1]), np.minimum(places + 1, count)))
                leads.append(float(lead))
                break
    return probes


def _onward(last: Probe, frame: int, count: int) -> NDArray[np.bool_]:
    """Which of the phones, after their lead-in, a reading that goes on from ``last`` has reached by then."""
    is_reached = np.zeros(count, np.bool_)
    for place in last.places.tolist():
        is_reached[place : place + 2 * _LEAD_IN + round(2 * PHONES_A_FRAME * (frame - last.end))] = True
    return is_reached


def _peaks(scores: Floats, least: float) -> Ints:
    high = np.flatnonzero(scores >= least)
    groups = np.split(high, np.flatnonzero(np.diff(high) > _PLACE_WIDTH) + 1)[:_MOST_PLACES]
    return np.array([group[scores[group].argmax()] for group in groups])


@compiled(f4[:, ::1], u2[::1])
def _end_scores(sums: Floats, phones: NDArray[np.uint16]) -> Floats:
    """For each phone, the score of the best match of the whole probe that ends with it.

    ``sums[sound, t]`` is the sound's score over the first t steps. Since a phone's length is bounded, a row
    depends on the row before alone, and the loops vectorise.
    """
    width = sums.shape[1]
    best = np.full(width, -1e9, np.float32)
    entered = np.full(width + _LONGEST, -1e9, np.float32)
    ends = np.empty(len(phones), np.float32)
    later, six, five, four = entered[_LONGEST:], entered[:width], entered[1:], entered[2:]
    three, two, one = entered[3:], entered[4:], entered[5:]
    for place in range(len(phones)):
        phone_sums = sums[phones[place]]
        best[0] = 0
        for step in range(width):
            later[step] = best[step] - phone_sums[step]
        for step in range(width):
            usual = two[step] if two[step] > three[step] else three[step]
            odd = one[step] if one[step] > four[step] else four[step]
            long = five[step] if five[step] > six[step] else six[step]
            odd, long = odd - np.float32(2), long - np.float32(6)
            odd = odd if odd > long else long
            best[step] = phone_sums[step] + (usual if usual > odd else odd)
        ends[place] = best[width - 1]
    return ends


def chain(probes: Sequence[Probe]) -> list[Anchor]:
    """One place for each probe, such that the reading moves through the book as steadily as it can."""
    if not probes:
        return []
    costs, origins = np.zeros(len(probes[0].places)), []
    for before, after in pairwise(probes):
        expected = before.places + PHONES_A_FRAME * (after.end - before.end)
        moves = costs + np.log1p(np.abs(after.places[:, None] - expected) / _PLACE_WIDTH)
        origins.append(moves.argmin(axis=1))
        costs = moves.min(axis=1)
    chosen = [int(costs.argmin())]
    for origin in reversed(origins):
        chosen.append(int(origin[chosen[-1]]))
    return [
        Anchor(probed.start, probed.end, int(probed.places[n]))
        for probed, n in zip(probes, chosen[::-1], strict=True)
    ]
