"""Hearing some minutes of a reading with a model, which is fitted to the voice on the way."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tts_corpus.aligning.aligner.cepstra import DIMENSIONS, Floats
from tts_corpus.aligning.aligner.model import FIRST_STATE, PAUSE, STATES, AcousticModel
from tts_corpus.aligning.aligner.search import Ints, free_gains
from tts_corpus.cutting.reading.book import Book, Break
from tts_corpus.cutting.reading.following import IN_PAUSE, UNWRITTEN, Trail, follow
from tts_corpus.cutting.reading.locating import PHONES_A_FRAME, Anchor, Probe, decoy_of, probe
from tts_corpus.cutting.reading.pauses import quietest_place, stretches

# Lengths are in frames of 10 ms.
_WINDOW, _OVERLAP = 6000, 600
_BAND = 400  # For so long, the same words are searched.
_REACH = 6000  # How far from an anchor its part of the book is looked for.
_SPARE_PHONES, _FASTEST = 80, 1.5
_SHORT_BOOK = 1500  # In phones. It is searched whole.
_DECOY_FRAMES = 2000
_WORST_FRAME = -20  # A click must not outweigh a word.
_VOICE_PRIOR = 20  # A Gaussian moves halfway to a new voice with this many frames of it.
_QUIET, _SURE_PAUSE = -35, 12
_ENOUGH_TO_ADAPT = 1500
_MEASURED_RUN = 50
_ANY_SPEECH = 0.6  # The misfit beyond which speech is better taken to be outside the text.

# Each chain is in order of time. The book is searched near the anchors of all of them.
Chains = Sequence[Sequence[Anchor]]


class Contrast(NamedTuple):
    """The usual score of a frame of speech under the right text and under a wrong one. Both are negative."""

    right: float
    wrong: float

    @property
    def gap(self) -> float:
        return max(self.right - self.wrong, -0.1 * self.wrong, 1e-3)


class HeardFrames(NamedTuple):
    """For each frame: its word or a mark, and its misfit: about 0 for a right text and 1 for a wrong one."""

    words: NDArray[np.int32]
    misfits: Floats


@dataclass(frozen=True, eq=False)
class Listener:
    """``observed`` is [frames, 39]. ``loud`` is a first guess at the frames of speech.

    A model that has learned from few sentences fits those better than it will fit any other. ``slack`` is the
    misfit that is forgiven for this.
    """

    model: AcousticModel
    book: Book
    observed: Floats
    loud: NDArray[np.bool_]
    levels: Floats
    slack: float = 0.0

    @cached_property
    def _states(self) -> Ints:
        return self.model.states_of(self.book.sounds)

    @cached_property
    def _fits(self) -> Floats:
        """Each state's score against that of the best sequence of any sounds."""
        scores = self.model.scores(self.observed, np.arange(len(self.model.stay)))
        np.maximum(scores, _WORST_FRAME, out=scores)
        # A pause that the waveform shows is one, whatever noise the model has learned to expect there.
        for start, stop in stretches(self.levels < _QUIET).tolist():
            if stop - start >= _SURE_PAUSE:
                scores[start:stop, PAUSE] = 0
        scores -= free_gains(scores, FIRST_STATE, STATES).astype(np.float32)[:, None]
        return scores

    @cached_property
    def _speech(self) -> Ints:
        return np.flatnonzero(self.loud)

    def probes(self) -> list[Probe]:
        return probe(self._fits, self._speech, self._states, self.book)

    def hear(self, anchors: Chains, usual: Contrast | None = None) -> tuple[HeardFrames, Contrast]:
        """``usual`` is the contrast to expect where there is too little speech to measure it."""
        contrast = usual or Contrast(0.6 * self._wrong, self._wrong)
        listener, path = self, self._follow(anchors, contrast)
        if np.count_nonzero(path.words >= 0) >= _ENOUGH_TO_ADAPT:
            listener = self._adapted(path)
            path = path._replace(fits=listener._fits[np.arange(len(path.states)), path.states])
            path = listener._follow(anchors, listener._contrast(path))
            contrast = listener._contrast(path)
        elif not usual and np.count_nonzero(path.words >= 0) >= _MEASURED_RUN:
            contrast = self._contrast(path)
        misfits = np.where(
            path.words == UNWRITTEN, 1, (contrast.right - path.fits) / contrast.gap - self.slack
        )
        misfits = np.where(path.words == IN_PAUSE, np.maximum(misfits, 0), misfits)
        return HeardFrames(path.words, misfits.astype(np.float32)), contrast

    @cached_property
    def _wrong(self) -> float:
        middle = max(0, (len(self._speech) - _DECOY_FRAMES) // 2)
        fits = self._fits[self._speech[middle : middle + _DECOY_FRAMES]]
        if len(fits) < 2 * STATES:
            return _WORST_FRAME
        phones = decoy_of(self.book, _DECOY_FRAMES // 3)
        breaks = np.full(len(phones) + 1, Break.WORD, np.int8)
        decoy = Book(self.book.sounds, phones, np.arange(len(phones) + 1), breaks)
        # At such costs, the path never pauses or leaves the decoy.
        return float(follow(fits, self._states, decoy, [np.arange(len(decoy))], 100, -1e4).fits[1:].mean())

    def _contrast(self, path: Trail) -> Contrast:
        fits = path.fits[(path.words >= 0) & self.loud]
        runs = np.array_split(fits, max(1, len(fits) // _MEASURED_RUN))
        return Contrast(float(np.median([run.mean() for run in runs])) if len(fits) else 0.0, self._wrong)

    def _adapted(self, path: Trail) -> "Listener":
        """Move each Gaussian's mean towards the frames that the path gives it."""
        model, sums = self.model, np.zeros((*self.model.weights.shape, 1 + 2 * DIMENSIONS), np.float32)
        states = np.where((path.words >= 0) | ((path.words == IN_PAUSE) & ~self.loud), path.states, -1)
        for state in np.unique(states[states >= PAUSE]):
            frames = self.observed[states == state]
            sums[:, [state]] = model.moments(frames, np.array([state]), np.ones((len(frames), 1), np.float32))
        means = (sums[..., 1 : 1 + DIMENSIONS] + _VOICE_PRIOR * model.means) / (sums[..., :1] + _VOICE_PRIOR)
        return replace(self, model=replace(model, means=means))

    def _follow(self, anchors: Chains, contrast: Contrast) -> Trail:
        """A minute at a time, so that time and memory grow with the length alone and no error carries on."""
        paths = []
        for start, stop in self._windows():
            low, high = max(0, start - _OVERLAP), min(len(self.observed), stop + _OVERLAP)
            edges = np.linspace(low, high, 1 + max(1, (high - low) // _BAND)).astype(int).tolist()
            near = [
                np.concatenate([_words_near(self.book, chain, *span) for chain in anchors])
                for span in pairwise(edges)
            ]
            any_speech = contrast.right - (_ANY_SPEECH + self.slack) * contrast.gap
            path = follow(self._fits[low:high], self._states, self.book, near, contrast.gap, any_speech)
            paths.append([column[start - low : stop - low] for column in path])
        return Trail(*map(np.concatenate, zip(*paths, strict=True)))

    def _windows(self) -> Iterator[tuple[int, int]]:
        frames = len(self.observed)
        aims = np.linspace(0, frames, max(1, round(frames / _WINDOW)) + 1).astype(int)[1:-1]
        return pairwise([0, *(quietest_place(self.levels, aim - 500, aim + 500) for aim in aims), frames])


def _words_near(book: Book, anchors: Sequence[Anchor], low: int, high: int) -> Ints:
    """The words that may be read between two frames: those that each anchor has between its neighbours."""
    if len(book.expected_phones) <= _SHORT_BOOK:
        return np.arange(len(book))
    ranges = [np.zeros(0, np.int64)]
    for place, anchor in enumerate(anchors):
        since = max(anchors[place - 1].start if place else anchor.start - _REACH, anchor.start - _REACH, low)
        until = anchors[place + 1].end if place + 1 < len(anchors) else anchor.end + _REACH
        if since < (until := min(until, anchor.end + _REACH, high)):
            before = _FASTEST * PHONES_A_FRAME * max(0, anchor.end - since) + _SPARE_PHONES
            after = _FASTEST * PHONES_A_FRAME * max(0, until - anchor.end) + _SPARE_PHONES
            first, stop = np.searchsorted(
                book.phones_before[:-1], [anchor.phone - before, anchor.phone + after]
            )
            ranges.append(np.arange(first, stop))
    return np.concatenate(ranges)
