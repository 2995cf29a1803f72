"""How well each text fits its audio, by a judge that is estimated from a bounded part of the corpus."""

import json
import zlib
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tts_corpus.aligning import aligner
from tts_corpus.aligning.aligner import TimedLabel, TranscribedAudio
from tts_corpus.aligning.aligner.alignment import PAUSE_LABEL
from tts_corpus.aligning.aligner.cepstra import FRAME_SECONDS
from tts_corpus.aligning.aligner.script import UNKNOWN_SPEECH
from tts_corpus.audio.decode import Samples
from tts_corpus.auditing.clips import SPEECH_RATE, AuditedClip, index_rows
from tts_corpus.auditing.judge import FOLDS, NO_VERDICT, Judge, Lesson, estimate, verdict
from tts_corpus.auditing.norms import Doubles
from tts_corpus.auditing.words import script_of, words_of
from tts_corpus.corpus.reader import Reader
from tts_corpus.runtime.cache import Memo
from tts_corpus.runtime.errors import ClipError
from tts_corpus.runtime.hashing import digest_values
from tts_corpus.text.events import letter_tokens
from tts_corpus.text.marks import is_mark

REVISION = 5  # Raise it whenever the same clips would give another judge or other verdicts.

LEAST_SECONDS = 30
_SAMPLE_SECONDS = 1200
_ALIGNER_SECONDS = 600  # The aligner gives only the first, rough times, and more speech does not help it.
_LONGEST_SAMPLE_CLIP = 60
_SECONDS_FOR_A_VOICE = 15
_MOST_OUTDATED = 0.02  # Of the clips that a judge has learned from. With more, it is estimated again.


@dataclass(frozen=True)
class ExampleMaker:
    """A speaker outside ``voices`` is heard too briefly in the sample, and is normalised clip by clip."""

    letters: bool
    voices: frozenset[str]

    def example(self, clip: AuditedClip, samples: Samples) -> TranscribedAudio | None:
        """None for a clip that cannot be aligned."""
        return self.example_in(clip, clip.speech_band(samples))

    def example_in(self, clip: AuditedClip, speech_band: Samples) -> TranscribedAudio | None:
        with suppress(ClipError):
            voice = f"speaker {clip.speaker}"
            sound = aligner.features(speech_band, SPEECH_RATE)
            script = script_of(clip, self.letters)
            example = TranscribedAudio(sound, script, voice if voice in self.voices else clip.digest)
            aligner.check_fit(example)
            return example
        return None

    def key(self, clip: AuditedClip) -> str:
        return digest_values(
            clip.sound_key, clip.letters if self.letters else clip.joined_phones, clip.speaker
        )


class TimedText(NamedTuple):
    phones: list[TimedLabel]
    words: list[TimedLabel]


@dataclass(frozen=True)
class TextFitter:
    maker: ExampleMaker
    judge: Judge

    def verdict(self, clip: AuditedClip, example: TranscribedAudio | None) -> bytes:
        if example is None:
            return NO_VERDICT
        return verdict(self.judge.hear(example, _fold(clip)), float(self.judge.allowance))

    def align(self, clip: AuditedClip, samples: Samples) -> TimedText | None:
        """Where the judge finds each sound and each word. None for a clip that cannot be aligned."""
        if (example := self.maker.example(clip, samples)) is None:
            return None
        steps, script = self.judge.hear(example, _fold(clip)).steps, example.script
        ends = np.zeros(len(script.sounds) + 1)  # The spare last one takes the pauses.
        np.maximum.at(ends, steps.sounds, np.cumsum(steps.frames) * FRAME_SECONDS)
        starts = ends[:-1] - steps.lengths()[1] * FRAME_SECONDS
        phones = list(map(TimedLabel, starts.tolist(), ends.tolist(), script.sounds))
        words = words_of(clip, script, self.maker.letters)
        return TimedText(
            phones, [TimedLabel(phones[w.first].start, phones[w.end - 1].end, w.spelling) for w in words]
        )


def _fold(clip: AuditedClip) -> int:
    return zlib.crc32(clip.digest.encode()) % FOLDS


@dataclass(frozen=True)
class SpeechSample:
    """The clips that the judge learns from. ``times`` has the corpus's own times of their sounds, by place.

    ``key`` digests all that decides the judge, and is known before any audio is read. After a few
    corrections it is still that of the judge from before them.
    """

    clips: Sequence[AuditedClip]
    times: Mapping[int, Doubles]
    maker: ExampleMaker
    key: str

    @classmethod
    def draw(cls, reader: Reader, clips: Sequence[AuditedClip], letters: bool) -> "SpeechSample | None":
        """None where there is too little speech. An edit to a clip that is not drawn changes nothing."""
        drawn = sorted(
            (c for c in clips if c.seconds <= _LONGEST_SAMPLE_CLIP), key=lambda c: (c.digest, c.id)
        )
        drawn = drawn[: np.cumsum([clip.seconds for clip in drawn]).searchsorted(_SAMPLE_SECONDS)]
        heard = Counter[str]()
        for clip in drawn:
            heard[f"speaker {clip.speaker}"] += round(1000 * clip.seconds)
        if heard.total() < 1000 * LEAST_SECONDS:
            return None
        maker = ExampleMaker(letters, frozenset(s for s in heard if heard[s] >= 1000 * _SECONDS_FOR_A_VOICE))
        times = _stored_times(reader, drawn, letters)
        lessons = {
            clip.id: [
                clip.digest,
                digest_values(maker.key(clip), list(times.get(clip.place, np.zeros(0)).flat)),
            ]
            for clip in drawn
        }
        return cls(drawn, times, maker, _judge_key(reader.location, maker, lessons, clips))

    def estimate(self, examples: Mapping[int, TranscribedAudio | None]) -> Judge | None:
        """An aligner is trained only if the corpus has no times. None if no clip can be aligned."""
        usable = [(clip, example) for clip in self.clips if (example := examples[clip.place])]
        if not usable:
            return None
        times = self.times
        if 2 * sum(clip.place in times for clip, _ in usable) < len(usable):
            first = usable[: np.cumsum([clip.seconds for clip, _ in usable]).searchsorted(_ALIGNER_SECONDS)]
            model = aligner.train([example for _, example in first])
            times = {clip.place: _sound_times(aligner.align(model, example)) for clip, example in first}
        lessons = [Lesson(example, _fold(clip), times.get(clip.place)) for clip, example in usable]
        return estimate(lessons, self.maker.voices)


def _judge_key(
    location: str, maker: ExampleMaker, lessons: Mapping[str, list[str]], clips: Sequence[AuditedClip]
) -> str:
    """That of the corpus's last judge while it is fit to stay, and else that of these ``lessons``.

    They have, by id, the digest of each clip's audio and that of all that it teaches. A judge hears a clip
    with an estimate that is made without its audio, so its verdict on a corrected text is as good as a new
    judge's. Moved edges give other audio, which may fall to an estimate that has learned the clip.
    """
    settings = REVISION, aligner.REVISION, maker.letters
    key, judges = digest_values(*settings, list(lessons.values())), Memo("audit")
    last, name = Memo("audit", "last judge", *settings, sorted(maker.voices)), str(Path(location).resolve())
    if (stored := last.get([name])) and not judges.get([key]):
        earlier_key, learned = json.loads(stored[name])
        lost = sum(lessons.get(clip) != lesson for clip, lesson in learned.items())
        is_close = max(lost, len(lessons.keys() - learned.keys())) <= _MOST_OUTDATED * len(learned)
        is_recut = any(learned[clip.id][0] != clip.digest for clip in clips if clip.id in learned)
        if is_close and not is_recut and judges.get([earlier_key]):
            return str(earlier_key)
    last.put({name: json.dumps([key, lessons]).encode()})
    return key


def _sound_times(alignment: aligner.Alignment) -> Doubles:
    return np.array([(start, end) for start, end, label in alignment.phones if label != PAUSE_LABEL])


def _stored_times(reader: Reader, clips: Sequence[AuditedClip], letters: bool) -> dict[int, Doubles]:
    """The start and end of each sound, for those clips that have durations."""
    times = {}
    for clip, row in index_rows(reader, clips, ["token_ends", "span"]):
        ends, span = row["token_ends"], row["span"]
        tokens = letter_tokens(clip.letters) if letters else clip.phones
        spoken = [n for n, token in enumerate(tokens) if token == UNKNOWN_SPEECH or not is_mark(token)]
        if spoken and ends and len(ends) - reader.manifest.settings.eos <= len(tokens) <= len(ends):
            spans = np.stack([[(span or [0.0])[0], *ends[:-1]], ends], axis=1)[spoken]
            spans = (spans - clip.start_seconds).clip(min=0)
            with suppress(ClipError):
                if len(spans) == len(script_of(clip, letters).sounds):
                    times[clip.place] = spans
    return times
