"""Tokens with their times: in seconds, which serve every hop size, then in frames and as matrices."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tts_corpus.audio.recipe import Recipe
from tts_corpus.features.durations.labels import Interval
from tts_corpus.runtime.errors import ClipError, CorpusError, OptionError
from tts_corpus.text.events import is_tag, letter_tokens
from tts_corpus.text.marks import SILENCE, is_mark, is_pause

END_SLACK_SECONDS = 0.05
_UNKNOWN_SPEECH = "spn"


@dataclass(frozen=True, slots=True)
class Timing:
    """``ends[i]`` is when ``tokens[i]`` ends, counted from the start of the whole file.

    ``span`` is the part of the audio that is kept, once edge pauses are cut.
    """

    tokens: tuple[str, ...]
    ends: NDArray[np.float64]
    span: tuple[float, float] | None = None

    @classmethod
    def from_frames(cls, tokens: Sequence[str], frames: Sequence[int], hop_seconds: float) -> Self:
        tokens = letter_tokens(tokens)
        if len(frames) != len(tokens):
            raise ClipError("duration_count", f"there are {len(frames)} durations for {len(tokens)} tokens")
        if min(frames, default=0) < 0:
            raise ClipError("bad_alignment", f"a duration is {min(frames)}")
        return cls(tuple(tokens), np.cumsum(frames, dtype=np.float64) * hop_seconds)

    @classmethod
    def from_intervals(cls, intervals: Sequence[Interval], tokens: Sequence[str] | None) -> Self:
        """Give ``tokens`` the times of the labels; with no tokens, the labels are the tokens."""
        if tokens is None:
            tokens = [interval.label for interval in intervals if interval.label]
        timed = _match(intervals, letter_tokens(tokens))
        return cls(tuple(token for token, _ in timed), np.array([end for _, end in timed]))

    def check_end(self, seconds: float, recipe: Recipe) -> None:
        """Raise ClipError unless the last token ends with the audio, or with the recipe's padded frames."""
        hop = recipe.hop_length / recipe.sample_rate
        frames = recipe.num_frames(round(seconds * recipe.sample_rate))
        end = float(self.ends[-1]) if len(self.ends) else 0.0
        earliest = min(seconds - END_SLACK_SECONDS, frames * hop)
        latest = max(seconds + END_SLACK_SECONDS, frames * hop)
        if not (end > 0 and earliest - 1e-6 <= end <= latest + 1e-6):
            raise ClipError(
                "duration_mismatch",
                f"the durations end at {end:.3f} s ({round(end / hop)} frames of {recipe.name}) but the "
                f"audio at {seconds:.3f} s ({frames} frames); align it again, or check --duration-hop",
            )

    def moved(self, start_seconds: float, seconds: float) -> Self:
        """For the ``seconds`` of audio from ``start_seconds`` on, which may reach beyond the timed ones.

        The first and the last token that have any time take what is gained. Raises ClipError if a speech
        sound is cut away.
        """
        starts = np.append(0, self.ends[:-1])
        is_outside = (self.ends <= start_seconds) | (starts >= start_seconds + seconds)
        for place in np.flatnonzero(is_outside & (self.ends > starts)).tolist():
            if not is_mark(token := self.tokens[place]):
                raise ClipError(
                    "alignment_mismatch",
                    f"its moved edge cuts away the sound {token!r}; align it again",
                )
        ends = (self.ends - start_seconds).clip(0, seconds)
        ends[self.ends == 0], ends[self.ends == self.ends[-1]] = 0, seconds
        if not self.span:
            return type(self)(self.tokens, ends)
        first, last = (min(max(edge - start_seconds, 0), seconds) for edge in self.span)
        return type(self)(self.tokens, ends.clip(first, last), (first, last))

    def covering(self, start_seconds: float, end_seconds: float) -> tuple[float, float]:
        """That span, widened to hold every speech sound, and speech that the aligner had no phones for."""
        said = [token == _UNKNOWN_SPEECH or not is_mark(token) for token in self.tokens]
        starts, ends = np.append(0, self.ends[:-1])[said], self.ends[said]
        return float(starts.min(initial=start_seconds)), float(ends.max(initial=end_seconds))

    def without_edge_pauses(self) -> Self:
        """Pauses at the edges go. Other marks there, such as a full stop, stay and last no time."""
        spoken = [place for place, token in enumerate(self.tokens) if not is_mark(token)]
        if not spoken:
            raise ClipError("bad_alignment", "it holds nothing but pauses")
        first, last = spoken[0], spoken[-1]
        start, end = float(self.ends[first - 1]) if first else 0.0, float(self.ends[last])
        kept = [
            place
            for place, token in enumerate(self.tokens)
            if first <= place <= last or token == " " or not is_pause(token)
        ]
        return type(self)(
            tuple(self.tokens[place] for place in kept), self.ends[kept].clip(start, end), (start, end)
        )

    def without_empty_tokens(self) -> Self:
        kept = np.flatnonzero(np.diff(self.ends, prepend=self.span[0] if self.span else 0.0) > 0)
        return type(self)(tuple(self.tokens[place] for place in kept), self.ends[kept], self.span)


def frame_boundaries(ends: NDArray[np.float64], start_seconds: float, recipe: Recipe) -> NDArray[np.int64]:
    """Cumulative times are rounded, not lengths, so that errors never add up. Halves go to even."""
    frames = np.round(np.append(ends, start_seconds) * recipe.sample_rate / recipe.hop_length).astype(
        np.int64
    )
    boundaries: NDArray[np.int64] = frames[:-1] - frames[-1]
    return boundaries


def durations(boundaries: NDArray[np.int64], num_frames: int) -> NDArray[np.int32]:
    """Frames per token, summing to ``num_frames``: the last token that has frames absorbs the difference."""
    lengths = np.diff(boundaries.clip(0, num_frames), prepend=0).astype(np.int32)
    sounding = np.flatnonzero(lengths)
    lengths[sounding[-1] if len(sounding) else 0] += num_frames - lengths.sum()
    return lengths


def _same(token: str, label: str) -> bool:
    return token == label or unicodedata.normalize("NFC", token.lower()) == unicodedata.normalize(
        "NFC", label.lower()
    )


def _match(intervals: Sequence[Interval], tokens: Sequence[str]) -> list[tuple[str, float]]:
    timed: list[tuple[str, float]] = []
    pauses: list[Interval] = []
    place = 0
    for interval in [*intervals, None]:
        if interval is not None and is_pause(interval.label):
            pauses.append(interval)
            continue
        first_mark = place
        while place < len(tokens) and not (interval and _same(tokens[place], interval.label)):
            if not (is_mark(tokens[place]) or is_tag(tokens[place])):  # Other aligners write spn for a tag.
                raise _mismatch(place, repr(tokens[place]), interval)
            place += 1
        if pauses or place > first_mark:
            _share_pauses(pauses, list(tokens[first_mark:place]), timed)
            pauses = []
        if interval is not None:
            if place == len(tokens):
                raise _mismatch(place, "nothing", interval)
            timed.append((tokens[place], interval.end_seconds))
            place += 1
    return timed


def _share_pauses(pauses: list[Interval], marks: list[str], timed: list[tuple[str, float]]) -> None:
    """Append the marks and pauses that lie between two speech sounds.

    A pause goes to the mark of its own name, else to the first free mark, else it is inserted.
    """

    def pass_over(count: int) -> None:
        timed.extend([(mark, timed[-1][1] if timed else 0.0) for mark in marks[:count]])
        del marks[:count]

    after_silence = False
    for number, (label, end) in enumerate(pauses):
        later = {pause.label for pause in pauses[number + 1 :]}
        if label == _UNKNOWN_SPEECH and label not in marks:
            label = next(filter(is_tag, marks), label)
        if label in marks:
            pass_over(marks.index(label))
            timed.append((marks.pop(0), end))
        elif label == _UNKNOWN_SPEECH:
            timed.append((label, end))
        elif after_silence:
            timed[-1] = (timed[-1][0], end)
        elif marks and marks[0] not in later:
            timed.append((marks.pop(0), end))
        elif not marks or marks[0] == _UNKNOWN_SPEECH:
            timed.append((SILENCE, end))
        else:
            continue  # The next mark has a pause of its own, which takes this one's time too.
        after_silence = label != _UNKNOWN_SPEECH and not is_tag(label)
    pass_over(len(marks))


def _mismatch(place: int, found: str, interval: Interval | None) -> ClipError:
    label = f"{interval.label!r}, ending at {interval.end_seconds:.2f} s" if interval else "ended"
    return ClipError(
        "alignment_mismatch",
        f"token {place + 1} of the transcript is {found} where the alignment has {label}; "
        "align the clip again with this transcript",
    )


def frame_tokens(durations: ArrayLike) -> NDArray[np.intp]:
    """The index of the token that each frame belongs to: [frames].

    Raises CorpusError unless ``durations`` is a list of whole, non-negative frame counts.
    """
    counts = np.asarray(durations)
    if counts.ndim != 1 or (counts < 0).any() or (counts % 1 != 0).any():
        raise CorpusError(f"Durations must be a list of whole frame counts, none negative; found {counts}.")
    return np.repeat(np.arange(len(counts)), counts.astype(np.intp))


def duration_matrix(durations: ArrayLike) -> NDArray[np.float32]:
    """Hard attention: float32 [frames, tokens] with one 1 in each row. A zero duration is an empty column."""
    tokens = frame_tokens(durations)
    matrix = np.zeros((len(tokens), np.size(durations)), np.float32)
    matrix[np.arange(len(tokens)), tokens] = 1
    return matrix


def positions(durations: ArrayLike, *, fractional: bool = False) -> NDArray[np.float32]:
    """Each frame's place in its token: float32 [frames, 1].

    It counts from 0 to d - 1 in a token of d frames, and is divided by d if ``fractional``.
    """
    tokens = frame_tokens(durations)
    counts = np.asarray(durations, np.int64)
    places = np.arange(len(tokens)) - (np.cumsum(counts) - counts)[tokens]
    return np.asarray(places / counts[tokens] if fractional else places, np.float32)[:, None]


def attention_guide(num_tokens: int, num_frames: int, width: float = 0.2) -> NDArray[np.float32]:
    """The guided-attention penalty of Tachibana et al. (2018): float32 [tokens, frames].

    It is 0 on the diagonal and nears 1 away from it. Raises OptionError unless ``width`` is positive.
    """
    if not width > 0:
        raise OptionError(f"The width of an attention guide must be above 0; found {width}.")
    distance = np.arange(num_frames) / num_frames - (np.arange(num_tokens) / num_tokens)[:, None]
    return np.asarray(1 - np.exp(distance**2 / (-2 * width**2)), np.float32)
