"""Speech whose phone times are known exactly, for the sample corpus and the alignment benchmarks."""

import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile
import soxr

VOICES = {"kal": "kal_diphone", "ked": "ked_diphone", "slt": "cmu_us_slt_arctic_hts"}

# A segment outside every word is a pause, or a phone that the voice added to the word before it.
_PROGRAM = r"""
(define (speak text file)
  (let ((utt (utt.synth (eval (list 'Utterance 'Text text)))))
    (utt.save.wave utt file 'riff)
    (mapcar
      (lambda (segment)
        (let ((word (item.relation segment 'SylStructure)))
          (if word (set! word (item.parent (item.parent word))))
          (format t "%s\t%f\t%s\t%s\t%s\n" (item.name segment) (item.feat segment "end")
            (if word (item.feat word "id") "")
            (if word (item.name word) "")
            (if (and word (string-equal (item.feat word "R:Token.n.pos") "punc"))
                (item.feat word "R:Token.n.name") ""))))
      (utt.relation.items utt 'Segment))
    (format t "\n")))
"""


class Span(NamedTuple):
    label: str
    start: float
    end: float


@dataclass(frozen=True)
class Speech:
    """One sentence. Times are in seconds, and ``samples`` is mono float32."""

    text: str
    samples: np.ndarray
    sample_rate: int
    phones: list[Span]  # Every moment of the audio, with pauses as "pau".
    words: list[Span]
    tokens: list[Span]  # Ophelia's phone string; a mark lasts as long as its pause, or no time.


def synthesize(sentences: Sequence[str], voice: str, *, sample_rate: int = 22050) -> list[Speech]:
    """Speak ASCII sentences in one of ``VOICES``."""
    with tempfile.TemporaryDirectory() as folder:
        quoted = (text.replace("\\", "\\\\").replace('"', '\\"') for text in sentences)
        calls = "".join(f'(speak "{text}" "{index}.wav")\n' for index, text in enumerate(quoted))
        Path(folder, "speak.scm").write_text(f"(voice_{VOICES[voice]}){_PROGRAM}{calls}", "ascii")
        listing = subprocess.check_output(["festival", "-b", "speak.scm"], cwd=folder, text=True)
        speeches = []
        for index, (text, block) in enumerate(zip(sentences, listing.split("\n\n")[:-1], strict=True)):
            samples, rate = soundfile.read(Path(folder, f"{index}.wav"), dtype="float32")
            samples = soxr.resample(samples, rate, sample_rate)
            speeches.append(Speech(text, samples, sample_rate, *_spans(block, len(samples) / sample_rate)))
        return speeches


def _spans(block: str, seconds: float) -> tuple[list[Span], list[Span], list[Span]]:
    rows = [line.split("\t") for line in block.split("\n")]
    # The diphone voices' audio runs a little past their last pause.
    ends = [float(row[1]) for row in rows[:-1]] + [seconds]
    phones = list(map(Span, [row[0] for row in rows], [0.0, *ends], ends))

    groups: list[tuple[str, str, list[Span]]] = []
    current = ""
    for phone, (_, _, identity, spelling, punctuation) in zip(phones, rows, strict=True):
        if identity not in ("", current):
            current = identity
            groups.append((spelling, punctuation, []))
        if phone.label != "pau":
            groups[-1][2].append(phone)

    words = [Span(spelling, group[0].start, group[-1].end) for spelling, _, group in groups]
    tokens = [Span("<_START_>", 0.0, words[0].start)]
    following = [word.start for word in words[1:]] + [seconds]
    for (_, punctuation, group), start in zip(groups, following, strict=True):
        tokens += [*group, Span(f"<{punctuation}>", group[-1].end, start)]
    return phones, words, [*tokens, Span("<_END_>", seconds, seconds)]
