"""How well each text fits its audio, by an aligner that trains on a bounded part of the corpus."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from filelock import FileLock

from tts_corpus.alignment import aligner
from tts_corpus.audio.decode import Samples
from tts_corpus.errors import ClipError, CorpusError
from tts_corpus.hashing import cache_folder, digest_values
from tts_corpus.report.audit.clips import AuditedClip, ClipDecoder
from tts_corpus.report.audit.norms import Doubles

REVISION = 1  # Raise it whenever the same alignment would give another Fit.

TRAINING_SECONDS = 1200
LEAST_SECONDS = 30
_LONGEST_TRAINING_CLIP = 60
_SECONDS_FOR_A_VOICE = 15


class Fit(NamedTuple):
    """The aligner's scores, which are 0 at best. All are NaN where the clip cannot be aligned."""

    score: float
    worst: float
    worst_start: float
    worst_end: float


def script_of(clip: AuditedClip, letters: bool) -> aligner.Script:
    """What the model will be told that the clip says. Raises ClipError if that holds no speech sound."""
    return aligner.Script.from_text(clip.letters) if letters else aligner.Script.from_phones(clip.phones)


@dataclass(frozen=True)
class _ExampleMaker:
    """A speaker outside ``voices`` is heard too briefly in training, and is normalised clip by clip."""

    letters: bool
    voices: frozenset[str]

    def example(self, clip: AuditedClip, samples: Samples) -> aligner.TranscribedAudio | None:
        with suppress(ClipError):
            voice = f"speaker {clip.speaker}" if clip.speaker in self.voices else clip.digest
            sound = aligner.features(samples, clip.sample_rate)
            example = aligner.TranscribedAudio(sound, script_of(clip, self.letters), voice)
            aligner.check_fit(example)
            return example
        return None

    def key(self, clip: AuditedClip) -> str:
        return digest_values(clip.digest, clip.letters if self.letters else clip.joined_phones, clip.speaker)


@dataclass(frozen=True)
class TextFitter:
    maker: _ExampleMaker
    model: aligner.AcousticModel
    key: str

    def align(self, clip: AuditedClip, samples: Samples) -> aligner.Alignment | None:
        example = self.maker.example(clip, samples)
        return aligner.align(self.model, example) if example else None

    def fits(self, decoder: ClipDecoder, clips: Sequence[AuditedClip]) -> Doubles:
        """A ``Fit`` in each row."""
        rows, _ = decoder.measure(
            partial(_fit, self),
            clips,
            key=lambda clip: digest_values(REVISION, self.key, self.maker.key(clip)),
            title="Checking the text",
        )
        return np.frombuffer(b"".join(rows), "<f8").reshape(-1, len(Fit._fields))


def _fit(fitter: TextFitter, clip: AuditedClip, samples: Samples) -> bytes:
    found = fitter.align(clip, samples)
    fit = Fit(found.score, found.worst.score, found.worst.start, found.worst.end) if found else [np.nan] * 4
    return np.array(fit, "<f8").tobytes()


def train_fitter(decoder: ClipDecoder, clips: Sequence[AuditedClip], letters: bool) -> TextFitter | None:
    """None where there is too little speech. The model is cached under the clips that it trains on."""
    drawn = sorted((c for c in clips if c.seconds <= _LONGEST_TRAINING_CLIP), key=lambda c: (c.digest, c.id))
    drawn = drawn[: np.cumsum([clip.seconds for clip in drawn]).searchsorted(TRAINING_SECONDS)]
    heard = Counter[str]()
    for clip in drawn:
        heard[clip.speaker] += round(1000 * clip.seconds)
    if heard.total() < 1000 * LEAST_SECONDS:
        return None
    maker = _ExampleMaker(letters, frozenset(s for s in heard if heard[s] >= 1000 * _SECONDS_FOR_A_VOICE))
    key = digest_values(REVISION, aligner.REVISION, letters, [maker.key(clip) for clip in drawn])
    path = cache_folder("audit") / f"{key}.npz"
    with FileLock(path.with_suffix(".lock")):
        with suppress(FileNotFoundError, CorpusError):
            return TextFitter(maker, aligner.AcousticModel.load(path), key)
        read = {c.place: e for part in decoder.map(maker.example, drawn, "Reading speech") for c, e in part}
        if not (examples := [example for clip in drawn if (example := read[clip.place])]):
            return None
        aligner.train(examples).save(path)
        return TextFitter(maker, aligner.AcousticModel.load(path), key)
