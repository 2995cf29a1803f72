"""All that the audit needs from the audio, with each clip decoded once and every result cached."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tts_corpus.aligning.aligner import TranscribedAudio
from tts_corpus.audio import loudness, speech
from tts_corpus.audio.decode import Samples
from tts_corpus.auditing import cross_talk, signal, voices
from tts_corpus.auditing.clips import AuditedClip, CachedResults, ClipDecoder
from tts_corpus.auditing.fitting import ExampleMaker, SpeechSample, TextFitter
from tts_corpus.auditing.judge import VERDICT, Judge
from tts_corpus.runtime import progress
from tts_corpus.runtime.cache import Memo
from tts_corpus.runtime.hashing import digest_values
from tts_corpus.runtime.workers import chunks
from tts_corpus.voices import music

_Held = tuple[AuditedClip, TranscribedAudio | None]

_RECORD = np.dtype(
    [("signal", "<f8", len(signal.Signal._fields)), ("print", "i1", signal.PRINT_SIZE), cross_talk.FIELD]
)
_AHEAD_SECONDS = 5000  # Workers read so much more while the judge is estimated. It takes 40 MB to hold.
_HELD_CLIPS_A_JOB = 64


class Measurements(NamedTuple):
    """``sounds`` has a ``_RECORD`` for each clip, and ``verdicts`` a ``VERDICT`` if there is a
    ``fitter``. ``measured`` counts the clips whose sound was not in the cache."""

    sounds: NDArray[Any]
    measured: int
    fitter: TextFitter | None
    verdicts: NDArray[Any] | None


class _Sounds(CachedResults):
    """A clip's record is followed by the frames of its voice, which are too large to hold for all clips."""

    def save(self, results: Iterable[tuple[AuditedClip, bytes]]) -> None:
        measured = list(results)
        voices.save_frames((clip, data[_RECORD.itemsize :]) for clip, data in measured)
        super().save((clip, data[: _RECORD.itemsize]) for clip, data in measured)


def measure_clips(
    decoder: ClipDecoder, clips: Sequence[AuditedClip], sample: SpeechSample | None
) -> Measurements:
    """With no ``sample``, only the sound is measured."""
    revision = (
        f"{signal.REVISION}.{music.REVISION}.{speech.REVISION}.{loudness.REVISION}.{cross_talk.REVISION}"
    )
    sounds = _Sounds(clips, lambda clip: f"{revision}-{clip.sound_key}")
    measured, fitter, verdicts = sum(map(sounds.lacks, clips)), None, None
    if sample:
        verdicts = CachedResults(clips, lambda clip: digest_values(sample.key, sample.maker.key(clip)))
        fitter = _fitter(decoder, clips, sample, sounds, verdicts)
    if fitter and verdicts:
        for needs_sound in (False, True):
            pending = [clip for clip in clips if verdicts.lacks(clip) and sounds.lacks(clip) == needs_sound]
            job = partial(_verdict, fitter, needs_sound)
            for results in decoder.map(job, pending, "Checking the clips"):
                sounds.save((clip, sound) for clip, (sound, _) in results if sound)
                verdicts.save((clip, verdict) for clip, (_, verdict) in results)
    for measures in decoder.map(_measure, list(filter(sounds.lacks, clips)), "Checking the sound"):
        sounds.save(measures)
    return Measurements(
        _table(sounds, _RECORD), measured, fitter, _table(verdicts, VERDICT) if fitter and verdicts else None
    )


def _table(results: CachedResults, record: np.dtype[Any]) -> NDArray[Any]:
    return np.frombuffer(b"".join(results.values()), record)


def _fitter(
    decoder: ClipDecoder,
    clips: Sequence[AuditedClip],
    sample: SpeechSample,
    sounds: CachedResults,
    verdicts: CachedResults,
) -> TextFitter | None:
    """From the cache, or else estimated. The clips that are read for that get their results too."""
    if stored := Memo("audit").get([sample.key]):
        return TextFitter(sample.maker, Judge.from_bytes(stored[sample.key]))
    workers, drawn = decoder.workers_for(clips), {clip.place for clip in sample.clips}
    others = [clip for clip in clips if clip.place not in drawn]
    ahead = others[: np.cumsum([clip.seconds for clip in others]).searchsorted(_AHEAD_SECONDS)]
    unmeasured = frozenset(clip.place for clip in (*sample.clips, *ahead) if sounds.lacks(clip))
    job, held = partial(_example, sample.maker, unmeasured), list[_Held]()
    first, later = (workers.start(*decoder.jobs(job, group)) for group in (sample.clips, ahead))

    def hold(
        parts: Iterable[list[tuple[AuditedClip, tuple[bytes, TranscribedAudio | None]]]], count: int
    ) -> None:
        with progress.task("Reading speech", count) as advance:
            for results in parts:
                held.extend((clip, example) for clip, (_, example) in results)
                measures.extend((clip, sound) for clip, (sound, _) in results if sound)
                advance(len(results))

    measures: list[tuple[AuditedClip, bytes]] = []
    hold(first, len(sample.clips))
    judge = sample.estimate({clip.place: example for clip, example in held})
    if ahead:
        hold(later, len(ahead))
    sounds.save(measures)
    if judge is None:
        return None
    Memo("audit").put({sample.key: judge.to_bytes()})
    fitter = TextFitter(sample.maker, judge)
    with progress.task("Checking the text", len(held)) as advance:
        for results in workers.map(partial(_verdicts, fitter), chunks(held, _HELD_CLIPS_A_JOB)):
            verdicts.save(results)
            advance(len(results))
    return fitter


def _measure(clip: AuditedClip, samples: Samples) -> bytes:
    return _sound(clip, samples, clip.speech_band(samples))


def _sound(clip: AuditedClip, samples: Samples, speech_band: Samples) -> bytes:
    measures = signal.measure(samples, clip.sample_rate, clip.adjustment.span)
    record = np.array((*measures, cross_talk.measure(clip, samples)), _RECORD)
    return record.tobytes() + voices.frames_in(speech_band)


def _both(
    maker: ExampleMaker, needs_sound: bool, clip: AuditedClip, samples: Samples
) -> tuple[bytes, TranscribedAudio | None]:
    band = clip.speech_band(samples)
    return _sound(clip, samples, band) if needs_sound else b"", maker.example_in(clip, band)


def _example(
    maker: ExampleMaker, unmeasured: frozenset[int], clip: AuditedClip, samples: Samples
) -> tuple[bytes, TranscribedAudio | None]:
    return _both(maker, clip.place in unmeasured, clip, samples)


def _verdict(
    fitter: TextFitter, needs_sound: bool, clip: AuditedClip, samples: Samples
) -> tuple[bytes, bytes]:
    sound, example = _both(fitter.maker, needs_sound, clip, samples)
    return sound, fitter.verdict(clip, example)


def _verdicts(fitter: TextFitter, held: Sequence[_Held]) -> list[tuple[AuditedClip, bytes]]:
    return [(clip, fitter.verdict(clip, example)) for clip, example in held]
