"""The aligner over clips: a bounded sample to train on, and jobs for workers."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from tts_corpus.alignment.aligner.aligning import ScoredStretch, align
from tts_corpus.alignment.aligner.cepstra import (
    MAX_SECONDS,
    Floats,
    features,
    measure_voice,
    too_long,
)
from tts_corpus.alignment.aligner.graph import check_fit
from tts_corpus.alignment.aligner.model import AcousticModel, TranscribedAudio
from tts_corpus.alignment.aligner.script import Script
from tts_corpus.alignment.aligner.textgrid import textgrid
from tts_corpus.audio.decode import decode, probe
from tts_corpus.errors import ClipError
from tts_corpus.hashing import digest_bytes, digest_values
from tts_corpus.sources.references import AudioReference

VOICE_CLIPS = 30
_TIMES_EACH_SOUND = 5


@dataclass(frozen=True, slots=True)
class SpokenClip:
    """``symbols`` are phones, with the spelling of their ``words``, or else a string of letters."""

    id: str
    line: int
    name: str
    text: str | None
    speaker: str
    audio: AudioReference
    symbols: tuple[str, ...] | str
    words: tuple[str, ...] = ()

    def read(self) -> bytes:
        """The bytes that a build stores. Raises ClipError if they are no audio, or too long to align."""
        try:
            probe(data := self.audio.read(MAX_SECONDS), MAX_SECONDS)
        except ClipError as error:
            raise too_long() if error.reason == "too_long" else error from None
        return data

    def example(self, data: bytes | None = None) -> TranscribedAudio:
        """``data`` is the audio, if it has been read. Raises ClipError if the clip cannot be aligned."""
        symbols = self.symbols
        script = (
            Script.from_text(symbols) if isinstance(symbols, str) else Script.from_phones(symbols, self.words)
        )
        example = TranscribedAudio(features(*decode(data or self.read())), script, self.speaker)
        check_fit(example)
        return example


@dataclass(frozen=True, slots=True)
class AlignedClip:
    textgrid: str
    seconds: float
    score: float
    worst: ScoredStretch
    audio_digest: str


def by_speaker(clips: Iterable[SpokenClip]) -> dict[str, list[SpokenClip]]:
    """Each speaker's clips, shuffled by id, so that their order in the transcript does not matter."""
    groups = defaultdict(list)
    for clip in sorted(clips, key=lambda clip: digest_values(clip.id)):
        groups[clip.speaker].append(clip)
    return dict(groups)


def training_order(speakers: dict[str, list[SpokenClip]]) -> list[SpokenClip]:
    """The speakers take turns, and clips with rare sounds go first, so that a sample misses neither."""
    turns = sorted(
        ((turn, clip) for clips in speakers.values() for turn, clip in enumerate(clips)),
        key=lambda pair: pair[0],
    )
    seen: Counter[str] = Counter()
    common: set[str] = set()
    first, rest = [], []
    for _, clip in turns:
        if common.issuperset(clip.symbols):
            rest.append(clip)
        else:
            first.append(clip)
            seen.update(set(clip.symbols))
            common.update(symbol for symbol in clip.symbols if seen[symbol] >= _TIMES_EACH_SOUND)
    return first + rest


def read_example(clip: SpokenClip) -> TranscribedAudio | None:
    """None for a clip that cannot be aligned; ``align_clips`` gives the reason."""
    with suppress(ClipError):
        return clip.example()
    return None


def read_voice(clips: Sequence[SpokenClip]) -> Floats | None:
    """A speaker's statistics, from the first few clips that can be aligned. None if none can."""
    heard = [example.features for example in islice(filter(None, map(read_example, clips)), VOICE_CLIPS)]
    return measure_voice(heard) if heard else None


def align_clips(job: tuple[AcousticModel, Sequence[SpokenClip]]) -> list[AlignedClip | ClipError]:
    model, clips = job
    results: list[AlignedClip | ClipError] = []
    for clip in clips:
        try:
            found = align(model, clip.example(data := clip.read()))
            results.append(
                AlignedClip(
                    textgrid(found), found.phones[-1].end, found.score, found.worst, digest_bytes(data)
                )
            )
        except ClipError as error:
            results.append(ClipError(error.reason, error.detail))  # Its traceback would hold the audio.
    return results
