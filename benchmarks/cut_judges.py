"""Judging clips of English speech that has no reference times, and ctc-segmentation as the peer."""

import re
from collections.abc import Sequence
from difflib import SequenceMatcher
from functools import cache
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import soundfile
import soxr

from benchmarks.harness import SCRATCH

MODEL = "facebook/wav2vec2-base-960h"
RATE, HOP = 16_000, 320
PIECE, CONTEXT = 20 * RATE, RATE
# An edge is in a sound if the 20 ms around it are within this of the chapter's loud parts.
SOUND_DB = -25
# The recogniser misspells names, so a few letters may differ. A whole word more or less may not.
MOST_LETTERS_INSIDE, MOST_LETTERS_AT_AN_EDGE = 4, 2


class Judged(NamedTuple):
    seconds: float
    is_in_a_sound: bool
    is_disputed: bool
    text: str
    heard: str


@cache
def vocabulary() -> list[str]:
    from transformers import AutoTokenizer

    places = AutoTokenizer.from_pretrained(MODEL).get_vocab()
    return sorted(places, key=places.get)


def letters(text: str) -> str:
    return " ".join(re.findall(r"[A-Z]+(?:'[A-Z]+)?", text.upper()))


class Chapter:
    def __init__(self, path: Path) -> None:
        samples, rate = soundfile.read(path, dtype="float32", always_2d=True)
        self.samples = soxr.resample(samples.mean(axis=1), rate, RATE)
        power = self.samples[: len(self.samples) // HOP * HOP].reshape(-1, HOP).var(axis=1)
        self.sound_level = np.quantile(power, 0.95) * 10 ** (SOUND_DB / 10)
        if not (stored := SCRATCH / f"wav2vec2-{path.stem}.npy").exists():
            np.save(stored, self._log_probabilities())
        self.log_probabilities = np.load(stored)

    def _log_probabilities(self) -> np.ndarray:
        import torch
        from transformers import AutoModelForCTC

        model, rows = AutoModelForCTC.from_pretrained(MODEL), []
        padded = np.pad(self.samples, CONTEXT)
        for start in range(0, len(self.samples), PIECE):
            piece = torch.from_numpy(padded[start : start + PIECE + 2 * CONTEXT])
            with torch.inference_mode():
                logits = model(((piece - piece.mean()) / piece.std())[None]).logits[0]
            rows.append(logits.log_softmax(-1)[CONTEXT // HOP : (CONTEXT + PIECE) // HOP].numpy())
        return np.concatenate(rows)

    def judge(self, start: float, end: float, text: str) -> Judged:
        edges = [self.samples[max(0, round(time * RATE) - HOP // 2) :][:HOP] for time in (start, end)]
        best = self.log_probabilities[round(start * RATE / HOP) : round(end * RATE / HOP)].argmax(axis=1)
        heard = "".join(vocabulary()[place] for place, _ in groupby(best) if place > 3).replace("|", " ")
        is_in_a_sound = any(edge.var() > self.sound_level for edge in edges)
        return Judged(end - start, bool(is_in_a_sound), _differ(letters(text), heard), text, heard)

    def peer_spans(self, texts: Sequence[str]) -> list[tuple[float, float]]:
        import ctc_segmentation as peer

        names = [name.replace("|", " ") for name in vocabulary()]
        settings: Any = peer.CtcSegmentationParameters(char_list=names, index_duration=HOP / RATE)
        spelled = [letters(text) for text in texts]
        tokens = [np.array([names.index(letter) for letter in text]) for text in spelled]
        truth, starts = peer.prepare_token_list(settings, tokens)
        times, chances, _ = peer.ctc_segmentation(settings, self.log_probabilities, truth)
        return [
            span[:2] for span in peer.determine_utterance_segments(settings, starts, chances, times, spelled)
        ]


def _differ(text: str, heard: str) -> bool:
    """Whether one run of letters differs too much, with spaces and apostrophes left out of account."""
    one, other = (re.sub(r"\W", "", own) for own in (text, heard))
    for kind, low, high, first, stop in SequenceMatcher(None, one, other, autojunk=False).get_opcodes():
        is_at_an_edge = (low == 0 or high == len(one)) and kind != "replace"
        most = MOST_LETTERS_AT_AN_EDGE if is_at_an_edge else MOST_LETTERS_INSIDE
        if kind != "equal" and max(high - low, stop - first) > most:
            return True
    return False
