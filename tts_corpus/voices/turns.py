"""Who speaks at each moment of one recording, given stretches that are mostly one person's."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from tts_corpus.voices.frames import NUM_CEPSTRA, PERIODICITY, PITCH, Floats, Frames

_COLUMNS = [*range(NUM_CEPSTRA), PITCH]
_VOICED = 0.4
_FOLDS, _ROUNDS = 4, 3
# In frames: the weight of what all the voices share, and the least from which a voice is learned.
_PRIOR, _FEWEST = 200, 30
_MOST_EVIDENCE = 4  # For one frame, so that a click or a cough decides nothing.
# Evidence for another person within a stretch, from which it is not one person's. A syllable has about this.
_INTRUSION = 22
_MOST_INTRUSIONS_A_SPAN = 5
_CHANCE = 0.6  # What a frame gives by chance to a voice that is much alike.


def voice_scores(
    timeline: Frames, is_speech: NDArray[np.bool_], spans: Sequence[slice], voices: Sequence[int]
) -> tuple[list[int], Floats]:
    """The voices that are heard, and how well each fits each frame, [frames, voices].

    A score is 0 for the best voice and for silence, and otherwise less. ``voices`` has a first guess for each
    span. Spans go to the voice that fits them best, and one that is left with none is not heard.
    """
    for _ in range(_ROUNDS):
        heard = sorted(set(voices))
        columns = list(map(heard.index, voices))
        scores = _held_out_scores(timeline, is_speech, spans, columns)
        _confine_scant_voices(scores, spans, columns)
        guessed, voices = list(voices), [heard[main_voice(scores[span])] for span in spans]
        if voices == guessed:
            break
    return heard, scores


def _held_out_scores(
    timeline: Frames, is_speech: NDArray[np.bool_], spans: Sequence[slice], voices: Sequence[int]
) -> Floats:
    """A voice is one Gaussian for its voiced frames and one for the others.

    No frame is judged by a model that learned from its span, unless that is all there is of the voice. So a
    span that has the wrong voice, or two voices, does not confirm itself.
    """
    owners, folds = np.full(len(timeline), -1), np.zeros(len(timeline), np.int8)
    seen = [0] * (max(voices) + 1)
    for span, voice in zip(spans, voices, strict=True):
        owners[span], folds[span] = voice, seen[voice] % _FOLDS
        seen[voice] += 1
    scores = np.zeros((len(timeline), len(seen)), np.float32)
    is_voiced = timeline[:, PERIODICITY] > _VOICED
    for kind in (is_speech & is_voiced, is_speech & ~is_voiced):
        if np.count_nonzero(is_known := kind & (owners >= 0)) < _FEWEST:
            continue
        shared = np.cov(_points(timeline, is_known).T) + 1e-4 * np.eye(len(_COLUMNS))
        for fold in range(_FOLDS):
            is_judged = kind & (folds == fold)
            points = _points(timeline, is_judged)
            for voice in range(len(seen)):
                is_its = kind & (owners == voice)
                choices = (is_its & ~is_judged, is_its, is_known)
                taught = next(some for some in choices if np.count_nonzero(some) >= _FEWEST)
                scores[is_judged, voice] = _log_likelihoods(points, _points(timeline, taught), shared)
    scores -= scores.max(axis=1, keepdims=True)
    return np.maximum(scores, -_MOST_EVIDENCE, out=scores)


def _confine_scant_voices(scores: Floats, spans: Sequence[slice], voices: Sequence[int]) -> None:
    """A voice that is learned from a phrase or two may fit some sounds of anybody.

    If it seems to break into far more spans than it has, it is heard in those that it has and nowhere else.
    """
    for voice in [voice for voice, count in Counter(voices).items() if count < _FOLDS]:
        pairs = list(zip(spans, voices, strict=True))
        intrusions = sum(has_second_voice(scores[span][:, [its, voice]]) for span, its in pairs)
        if intrusions > _MOST_INTRUSIONS_A_SPAN * voices.count(voice):
            is_elsewhere = scores.min(axis=1) < 0
            for span in (span for span, its in pairs if its == voice):
                is_elsewhere[span] = False
            scores[is_elsewhere, voice] = -2 * _MOST_EVIDENCE
            np.maximum(scores - scores.max(axis=1, keepdims=True), -_MOST_EVIDENCE, out=scores)


def _points(timeline: Frames, chosen: NDArray[np.bool_]) -> Floats:
    return timeline[chosen][:, _COLUMNS].astype(np.float32)


def _log_likelihoods(points: Floats, taught: Floats, shared: NDArray[np.float64]) -> Floats:
    centred = taught - (mean := taught.mean(axis=0))
    root = np.linalg.cholesky((centred.T @ centred + _PRIOR * shared) / (len(taught) + _PRIOR))
    distances = np.square((points - mean) @ np.linalg.inv(root).T.astype(np.float32)).sum(axis=1)
    found: Floats = -distances / 2 - np.log(root.diagonal()).sum()
    return found


def likeliest_voices(scores: Floats, costs: Sequence[float]) -> list[int]:
    """The voice of each of a row of words or other units, whose summed ``scores`` are [units, voices].

    ``costs`` has the evidence that a change of voice needs before each unit but the first.

    >>> likeliest_voices(np.array([[0, -9], [-3, 0], [0, -9], [-9, 0]]), [5, 5, 5])
    [0, 0, 0, 1]
    """
    totals, changes = scores[0].astype(np.float64), []
    for row, cost in zip(scores[1:], costs, strict=True):
        leader = int(totals.argmax())
        changes.append((leader, totals < totals[leader] - cost))
        totals = np.maximum(totals, totals[leader] - cost) + row
    voices = [int(totals.argmax())]
    for leader, has_changed in reversed(changes):
        voices.append(leader if has_changed[voices[-1]] else voices[-1])
    return voices[::-1]


def main_voice(scores: Floats) -> int:
    """Of a stretch whose frames have these scores."""
    return int(scores.sum(axis=0).argmax())


def has_second_voice(scores: Floats) -> bool:
    """Whether anywhere in a stretch the frames speak for another than its main voice."""
    chance = _CHANCE * scores.any(axis=1, keepdims=True)
    gains = np.cumsum(scores - scores[:, [main_voice(scores)]] - chance, axis=0)
    return bool((gains - np.minimum.accumulate(np.minimum(gains, 0))).max(initial=0) > _INTRUSION)
